//! The Hadoop integration: site configuration, Kerberos, HDFS, the Hive metastore and YARN.

mod config;
mod ddl;
mod delegation_token;
mod environment;
mod hdfs;
mod identity;
mod jceks;
mod kerberos;
pub mod metastore;
pub mod partition_name;
mod user;
pub mod yarn;

pub use config::read_configuration_file;
pub use ddl::build_create_table_script;
pub use environment::{HadoopEnvironment, HadoopOptions};
pub use kerberos::Keytab;
pub use metastore::HiveTableName;
