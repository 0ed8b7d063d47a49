//! Reads the catalog of a database other than Teradata, through ODBC's catalog functions and PostgreSQL's tables.

use tdferry_core::{SourceColumn, SourceType, identifiers};

use super::{CatalogTable, extract_column, result_metadata::build_source_columns};
use crate::{dialect::SqlDialect, odbc::OdbcResult, session::Session, table_name::TableName, text_rows::TextRowReader};

// Column indices in the result of `SQLTables`.
const SCHEMA_NAME_INDEX: usize = 1;
const TABLE_NAME_INDEX: usize = 2;
const TABLE_TYPE_INDEX: usize = 3;
/// The index of the column name in the result of `SQLPrimaryKeys`.
const KEY_COLUMN_NAME_INDEX: usize = 3;

/// Looks up `requested_name` verbatim, then in lower case, then in upper case.
pub fn find_table(session: &Session, requested_name: &TableName) -> OdbcResult<Option<CatalogTable>> {
    // Every name is quoted, so the database does not fold its case as it would for an unquoted name.
    for fold_case in [str::to_owned, str::to_lowercase, str::to_uppercase] {
        let name = TableName {
            database: requested_name.database.as_deref().map(fold_case),
            table: fold_case(&requested_name.table),
        };

        let sql = format!("SELECT * FROM {} WHERE 1 = 0", name.to_sql(session.dialect));
        let mut columns = match session.describe_query(&sql) {
            Ok(metadata) => build_source_columns(&metadata, session.dialect),
            Err(error) if error.is_missing_table() => continue,
            Err(error) => return Err(error),
        };

        let key_columns = match session.dialect {
            SqlDialect::Postgres => complete_postgres_columns(session, &name, &mut columns)?,
            _ => list_primary_key(session, &name)?,
        };
        return Ok(Some(CatalogTable { name, columns, key_columns, is_view: false, is_partitioned: false }));
    }
    Ok(None)
}

fn list_primary_key(session: &Session, name: &TableName) -> OdbcResult<Vec<String>> {
    let mut statement = session.allocate_statement()?;

    // Not every driver can list keys, and a table without a key can still be read.
    if statement.list_primary_key(name.database.as_deref(), &name.table).is_err() {
        return Ok(Vec::new());
    }

    let rows = TextRowReader::from_statement(statement)?.into_trimmed_rows()?;
    Ok(extract_column(rows, KEY_COLUMN_NAME_INDEX))
}

/// Adds the metadata that psqlODBC omits to `columns`: comments, and whether `NUMERIC(28,6)` is the declared type.
///
/// Returns the first column of the primary key, if there is one.
fn complete_postgres_columns(
    session: &Session,
    name: &TableName,
    columns: &mut [SourceColumn],
) -> OdbcResult<Vec<String>> {
    let sql = format!(
        "SELECT attname, format_type(atttypid, atttypmod), col_description(attrelid, attnum), \
         (SELECT 1 FROM pg_index WHERE indrelid = attrelid AND indisprimary AND indkey[0] = attnum) \
         FROM pg_attribute WHERE attrelid = CAST({} AS regclass) AND attnum > 0",
        session.dialect.quote_literal(&name.to_sql(session.dialect))
    );
    let mut key_columns = Vec::new();

    for row in session.query_trimmed_rows(&sql)? {
        let [column_name, declared_type, comment, key_flag] = &row[..] else { continue };
        let Some(column) = columns.iter_mut().find(|column| column.name == *column_name) else { continue };

        column.comment = (!comment.is_empty()).then(|| comment.clone());
        if declared_type == "numeric(28,6)" {
            column.source_type = SourceType::from_precision_and_scale(28, 6);
        }
        if !key_flag.is_empty() {
            key_columns.push(column_name.clone());
        }
    }
    Ok(key_columns)
}

/// Returns the names of the tables and views in `schema`, or in all schemas.
pub fn list_tables(session: &Session, schema: Option<&str>) -> OdbcResult<Vec<String>> {
    let mut rows = query_table_rows(session)?;

    if let Some(schema) = schema {
        rows.retain(|row| row.get(SCHEMA_NAME_INDEX).is_some_and(|name| identifiers::eq_ignore_case(name, schema)));
    }
    Ok(extract_column(rows, TABLE_NAME_INDEX))
}

/// Returns the names of the objects whose type the driver reports as `TABLE`.
pub fn list_base_tables(session: &Session) -> OdbcResult<Vec<String>> {
    let mut rows = query_table_rows(session)?;
    rows.retain(|row| row.get(TABLE_TYPE_INDEX).is_some_and(|table_type| table_type == "TABLE"));

    Ok(extract_column(rows, TABLE_NAME_INDEX))
}

/// Returns the names of the tables in the current schema, except partitions, whose rows their parent also returns.
pub fn list_postgres_base_tables(session: &Session) -> OdbcResult<Vec<String>> {
    let sql = "SELECT relname FROM pg_class \
               WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) \
               AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY 1";

    Ok(extract_column(session.query_trimmed_rows(sql)?, 0))
}

/// Returns the names of the schemas, which correspond to Teradata's databases.
pub fn list_schemas(session: &Session) -> OdbcResult<Vec<String>> {
    let mut statement = session.allocate_statement()?;
    statement.list_schemas()?;

    let rows = TextRowReader::from_statement(statement)?.into_trimmed_rows()?;
    Ok(extract_column(rows, SCHEMA_NAME_INDEX))
}

fn query_table_rows(session: &Session) -> OdbcResult<Vec<Vec<String>>> {
    let mut statement = session.allocate_statement()?;
    statement.list_tables()?;

    TextRowReader::from_statement(statement)?.into_trimmed_rows()
}
