//! Resolves Hive's default location for a new table, and its partition value for NULL.

use tdferry_core::Result;
use tdferry_storage::Location;

use super::HadoopEnvironment;
use crate::{metastore::DEFAULT_DATABASE, partition_name::DEFAULT_NULL_VALUE};

impl HadoopEnvironment {
    /// Returns Hive's default directory for the external table `table` in `database`.
    ///
    /// `database_uri` is the location of the database, or `None` if the database does not exist yet.
    pub fn resolve_table_location(&self, database: &str, database_uri: Option<&str>, table: &str) -> Result<Location> {
        let external_root = self.resolve_warehouse_root("warehouse.external.dir")?;
        let managed_root = self.resolve_warehouse_root("warehouse.dir")?;

        let Some(database_uri) = database_uri else {
            let root = match external_root.or(managed_root) {
                Some(root) => root,
                None => self.resolve_default_database_location()?,
            };
            return build_database_location(&root, database)?.join_sanitized(table);
        };
        let database_location = self.resolve_location(database_uri)?;

        // If both warehouse roots are set, Hive 3 and 4 create external tables outside `managed_root`.
        if let (Some(external_root), Some(managed_root)) = (external_root, managed_root)
            && managed_root.contains(&database_location)
            && !external_root.contains(&database_location)
        {
            return build_database_location(&external_root, database)?.join_sanitized(table);
        }
        database_location.join_sanitized(table)
    }

    /// Returns the value that represents NULL in a partition name.
    pub fn get_null_partition_value(&self) -> Result<String> {
        Ok(self.config.hive()?.get("hive.exec.default.partition.name").unwrap_or_else(|| DEFAULT_NULL_VALUE.into()))
    }

    fn resolve_warehouse_root(&self, property_suffix: &str) -> Result<Option<Location>> {
        let root_uri = self.config.hive()?.get_metastore_property(property_suffix);

        root_uri.map(|root_uri| self.resolve_location(&root_uri)).transpose()
    }

    /// Queries the metastore for the location of the default database, which is the root of the warehouse.
    fn resolve_default_database_location(&self) -> Result<Location> {
        let database_uri = match self.get_metastore()? {
            Some(metastore) => metastore.get_database_location(DEFAULT_DATABASE)?,
            None => None,
        };

        self.resolve_location(&database_uri.unwrap_or_default())
    }
}

/// Returns Hive's default directory for `database` in the warehouse at `root`.
fn build_database_location(root: &Location, database: &str) -> Result<Location> {
    if database == DEFAULT_DATABASE {
        return Ok(root.clone());
    }
    root.join_sanitized(&format!("{database}.db"))
}
