//! The metastore operations of a load: validation of the target table, and registration of new files.

mod change;
mod connection;
mod registered_table;
mod registration;
mod statistics;
pub mod table_schema;

pub use change::TableChange;
pub use connection::{create_database_if_missing, require_metastore};
pub(crate) use registered_table::RegisteredTable;
pub(crate) use registration::LoadedPartition;
pub use registration::Registration;
pub(crate) use statistics::TableStatistics;
pub use table_schema::{DeclaredColumn, HiveTableSchema};
