//! Looks up tables and their columns in the database's catalog.

mod ansi;
mod result_metadata;
mod target;
mod teradata;
mod teradata_types;

use tdferry_core::{Error, Result, SourceColumn, identifiers};

use crate::{dialect::SqlDialect, internal_tables::is_internal_table, session::Session, table_name::TableName};

pub use result_metadata::build_source_columns;
pub use target::{TableSignature, TargetColumn, TargetTable};
pub use teradata::{build_name_condition, list_amps, query_dictionary};

/// The catalog metadata of a table or view.
pub struct CatalogTable {
    /// The resolved name, which is valid as a quoted identifier.
    pub name: TableName,
    /// All columns, in order.
    pub columns: Vec<SourceColumn>,
    /// The column names of the primary index on Teradata, and of the primary key on other databases.
    pub key_columns: Vec<String>,
    /// The object is a Teradata view, or its kind is unknown because the dictionary does not list it.
    pub is_view: bool,
    /// The table is a partitioned Teradata table.
    pub is_partitioned: bool,
}

/// Returns the table or view `name`. If it does not exist, the error suggests similar names.
pub fn get_table(session: &Session, name: &TableName) -> Result<CatalogTable> {
    if let Some(table) = find_table(session, name)? {
        return Ok(table);
    }

    let existing_tables = list_tables(session, name.database.as_deref()).unwrap_or_default();
    let hint = if existing_tables.is_empty() {
        "Check the database in --connect, or specify DATABASE.TABLE. No tables are visible to this user.".into()
    } else {
        identifiers::suggest_names(&name.table, existing_tables.iter().map(String::as_str))
    };
    Err(Error::new_failed(format!("the table or view {name} does not exist")).with_hint(hint))
}

fn find_table(session: &Session, name: &TableName) -> Result<Option<CatalogTable>> {
    Ok(match session.dialect {
        SqlDialect::Teradata => teradata::find_table(session, name)?,
        SqlDialect::Postgres | SqlDialect::Ansi { .. } => ansi::find_table(session, name)?,
    })
}

/// Returns the names of the tables and views in `database`, or in the session's default database.
pub fn list_tables(session: &Session, database: Option<&str>) -> Result<Vec<String>> {
    Ok(match session.dialect {
        SqlDialect::Teradata => teradata::list_tables(session, database)?,
        SqlDialect::Postgres | SqlDialect::Ansi { .. } => ansi::list_tables(session, database)?,
    })
}

/// Returns the names of the base tables in the session's default database, except tdferry's internal tables.
pub fn list_base_tables(session: &Session) -> Result<Vec<String>> {
    let mut names = match session.dialect {
        SqlDialect::Teradata => teradata::list_base_tables(session)?,
        SqlDialect::Postgres => ansi::list_postgres_base_tables(session)?,
        SqlDialect::Ansi { .. } => ansi::list_base_tables(session)?,
    };

    names.retain(|name| !is_internal_table(name));
    Ok(names)
}

/// Returns the names of Teradata's databases, or of another system's schemas.
pub fn list_databases(session: &Session) -> Result<Vec<String>> {
    Ok(match session.dialect {
        SqlDialect::Teradata => teradata::list_databases(session)?,
        SqlDialect::Postgres | SqlDialect::Ansi { .. } => ansi::list_schemas(session)?,
    })
}

/// Returns the value at `index` in each of `rows`.
fn extract_column(rows: Vec<Vec<String>>, index: usize) -> Vec<String> {
    rows.into_iter().filter_map(|row| row.into_iter().nth(index)).collect()
}
