//! The state of a session that determines how a request is translated: the stored objects and the logon's settings.

use std::{fs, path::PathBuf};

use rusqlite::Connection;

use crate::{
    arrow::ArrowTableCache,
    catalog::{self, CatalogObject},
    counting_table::RowCounter,
    error::{Diagnostic, Result, code},
    session_registry::SessionRegistry,
};

/// A session's storage handles and logon settings.
pub struct SessionContext {
    /// The session's connection to the SQLite database that stores the catalog and the tables.
    pub sqlite: Connection,
    /// The Arrow files in `system_directory`.
    pub arrow_tables: ArrowTableCache,
    /// The directory that `TDFERRY_STANDIN_DIR` specifies.
    pub system_directory: PathBuf,
    /// The live sessions of all processes.
    pub registry: SessionRegistry,
    /// The name of the user who logged on.
    pub user: String,
    /// The database that unqualified names refer to.
    pub default_database: String,
    /// True in ANSI mode, which rejects the truncation of strings and compares them case-sensitively.
    pub is_ansi_mode: bool,
    /// True for the session of `tbuild`, which may use a table that is being loaded.
    pub is_loader: bool,
}

impl SessionContext {
    /// Looks up `database.name` in the catalog, and then among the Arrow tables, which belong to every database.
    pub fn find_object(&self, database: &str, name: &str) -> Result<Option<CatalogObject>> {
        if let Some(object) = catalog::find_object(&self.sqlite, database, name)? {
            return Ok(Some(object));
        }

        Ok(self.arrow_tables.open_table(name)?.map(|table| table.to_catalog_object(database)))
    }

    /// Returns the row counter of `table_name`, if that table is a counting table.
    pub fn find_row_counter(&self, table_name: &str) -> Option<RowCounter> {
        Some(RowCounter::new(&self.system_directory, table_name)).filter(RowCounter::exists)
    }

    /// Makes `table_name` a counting table.
    pub fn create_row_counter(&self, table_name: &str) -> Result<()> {
        Ok(RowCounter::new(&self.system_directory, table_name).add_rows(0)?)
    }

    /// Makes `table` unavailable to other sessions until its load succeeds or the table is dropped.
    pub fn acquire_load_lock(&self, table: &CatalogObject) -> Result<()> {
        Ok(fs::write(self.build_load_lock_path(table), "")?)
    }

    /// Removes the load lock of `table`, if there is one.
    pub fn release_load_lock(&self, table: &CatalogObject) -> Result<()> {
        let lock_path = self.build_load_lock_path(table);
        if lock_path.exists() {
            fs::remove_file(lock_path)?;
        }
        Ok(())
    }

    /// Fails if a load lock denies this session access to `table`.
    pub fn check_load_lock(&self, table: &CatalogObject) -> Result<()> {
        if !self.is_loader && self.build_load_lock_path(table).exists() {
            let message = format!("Operation not allowed: {} is being Loaded.", table.name);
            return Err(Diagnostic::from_database(code::TABLE_BEING_LOADED, message));
        }
        Ok(())
    }

    fn build_load_lock_path(&self, table: &CatalogObject) -> PathBuf {
        let file_stem = table.format_storage_name().replace(['"', '/'], "");
        self.system_directory.join(format!("{file_stem}.loading"))
    }
}
