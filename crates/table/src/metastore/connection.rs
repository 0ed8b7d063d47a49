//! Metastore access for operations that require a metastore.

use tdferry_core::{Error, Result};
use tdferry_hadoop::{HadoopEnvironment, HiveTableName, metastore::Metastore};

/// Returns the metastore, or fails if none is configured. The work may have been planned by another process.
pub fn require_metastore(environment: &HadoopEnvironment) -> Result<&dyn Metastore> {
    environment.get_metastore()?.ok_or_else(|| {
        Error::new_failed("this operation requires a Hive metastore, but no metastore URI is configured")
            .with_hint("Set HIVE_CONF_DIR, or specify --metastore.")
    })
}

/// Creates the database of `table_name` unless it exists.
pub fn create_database_if_missing(environment: &HadoopEnvironment, table_name: &HiveTableName) -> Result<()> {
    let metastore = require_metastore(environment)?;
    let database = table_name.database_or_default();
    if metastore.get_database_location(database)?.is_some() {
        return Ok(());
    }

    // The call can fail although the database exists: another job created it first, or the response was lost.
    let result = metastore.create_database(database, &environment.resolve_user_name()?);
    if result.is_err() && metastore.get_database_location(database)?.is_some() {
        return Ok(());
    }
    result
}
