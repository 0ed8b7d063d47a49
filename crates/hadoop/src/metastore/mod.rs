//! A Thrift client for the Hive metastore, versions 2.3 to 4.x.

mod client;
mod connection;
mod connector;
mod field_ids;
mod objects;
mod sasl;
mod socket;
mod table_name;
mod thrift_value;

use tdferry_core::Result;

pub(crate) use self::{client::ThriftMetastore, objects::EXTERNAL_PARAMETER};
pub use self::{
    objects::{FieldSchema, MetastorePartition, MetastoreTable, ParameterMap, StorageDescriptor},
    table_name::{DEFAULT_DATABASE, HiveTableName},
};

/// The number of partitions to send or request in one call. Hive's client uses the same batch size.
pub const PARTITIONS_PER_CALL: usize = 300;

/// The metastore operations that a transfer needs.
///
/// A mutation that fails with [`tdferry_core::ErrorKind::InDoubt`] may have been applied. After any other error
/// the mutation was not applied.
pub trait Metastore: Send + Sync {
    /// Returns the URI of the directory of `database`, or `None` if the database does not exist.
    fn get_database_location(&self, database: &str) -> Result<Option<String>>;

    /// Creates `database` in the default location, owned by the user `owner`.
    fn create_database(&self, database: &str, owner: &str) -> Result<()>;

    /// Returns the definition of `table_name`, or `None` if the table does not exist.
    fn get_table(&self, table_name: &HiveTableName) -> Result<Option<MetastoreTable>>;

    /// Creates `table`.
    fn create_table(&self, table: &MetastoreTable) -> Result<()>;

    /// Replaces the whole definition. If `table` was read from the metastore, its unknown fields are sent back
    /// unchanged.
    fn alter_table(&self, table: &MetastoreTable) -> Result<()>;

    /// Drops `table_name` without deleting its files.
    fn drop_table(&self, table_name: &HiveTableName) -> Result<()>;

    /// Returns the names of all partitions of `table_name`.
    fn list_partition_names(&self, table_name: &HiveTableName) -> Result<Vec<String>>;

    /// Returns the partitions among `partition_names` that exist, in any order.
    fn get_partitions(&self, table_name: &HiveTableName, partition_names: &[String])
    -> Result<Vec<MetastorePartition>>;

    /// Adds `partitions` atomically, skipping those that exist.
    fn add_partitions(&self, table_name: &HiveTableName, partitions: &[MetastorePartition]) -> Result<()>;

    /// Replaces the definitions of `partitions`, which must exist.
    fn alter_partitions(&self, table_name: &HiveTableName, partitions: &[MetastorePartition]) -> Result<()>;
}
