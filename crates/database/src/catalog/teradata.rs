//! Reads Teradata's data dictionary, which describes types more precisely than the ODBC driver does.

use tdferry_core::{SourceColumn, identifiers};

use super::{CatalogTable, extract_column, teradata_types::DictionaryColumn};
use crate::{dialect::SqlDialect, error::DriverError, odbc::OdbcResult, session::Session, table_name::TableName};

/// Selects tables with and without a primary index, queue tables and views.
const READABLE_KINDS_CONDITION: &str = "TableKind IN ('T', 'O', 'Q', 'V')";
/// Selects tables with and without a primary index. Queue tables are excluded from an import of all tables.
const BASE_TABLE_KINDS_CONDITION: &str = "TableKind IN ('T', 'O')";
/// The dictionary lists this column for a time series table, but it cannot be selected.
const TIME_BUCKET_COLUMN: &str = "TD_TIMEBUCKET";

/// Selects `select_list` from `DBC.{view}` with the trailing `clauses`.
///
/// If permission is denied, `DBC.{view}X` is queried instead, since some sites grant access only to the X views.
pub fn query_dictionary(
    session: &Session,
    select_list: &str,
    view: &str,
    clauses: &str,
) -> OdbcResult<Vec<Vec<String>>> {
    let query_view =
        |suffix| session.query_trimmed_rows(&format!("SELECT {select_list} FROM DBC.{view}{suffix} {clauses}"));

    match query_view("") {
        Err(error) if error.is_permission_denied() => query_view("X"),
        result => result,
    }
}

/// Returns the condition that `column` equals `name` case-insensitively. ANSI mode is case-sensitive by default.
pub fn build_name_condition(column: &str, name: &str) -> String {
    format!("{column} (NOT CASESPECIFIC) = {} (NOT CASESPECIFIC)", SqlDialect::Teradata.quote_literal(name))
}

/// Returns the WHERE clause that selects the dictionary rows of the table `name`.
pub fn build_where_clause(name: &TableName) -> String {
    let database_condition = build_name_condition("DatabaseName", name.database.as_deref().unwrap_or_default());
    let table_condition = build_name_condition("TableName", &name.table);

    format!("WHERE {database_condition} AND {table_condition}")
}

/// Returns `database`, or the session's default database.
fn resolve_database(session: &Session, database: Option<&str>) -> OdbcResult<String> {
    match database {
        Some(database) => Ok(database.into()),
        None => Ok(session.query_value("SELECT DATABASE")?.unwrap_or_default().trim_end().into()),
    }
}

/// Looks up `requested_name` in the dictionary, or else with `HELP COLUMN`.
pub fn find_table(session: &Session, requested_name: &TableName) -> OdbcResult<Option<CatalogTable>> {
    let database = resolve_database(session, requested_name.database.as_deref())?;
    let name = TableName { database: Some(database), table: requested_name.table.clone() };

    match find_in_dictionary(session, &name) {
        Ok(Some(table)) => return Ok(Some(table)),
        Err(error) if !error.is_permission_denied() => return Err(error),
        // The user may have the SELECT privilege on the object but not on the dictionary.
        Ok(None) | Err(_) => {}
    }

    match query_help_columns(session, &name) {
        Ok(columns) => {
            Ok(Some(CatalogTable { name, columns, key_columns: Vec::new(), is_view: true, is_partitioned: false }))
        }
        Err(error) if error.is_missing_table() => Ok(None),
        Err(error) => Err(error),
    }
}

fn find_in_dictionary(session: &Session, name: &TableName) -> OdbcResult<Option<CatalogTable>> {
    let where_clause = build_where_clause(name);

    let clauses = format!("{where_clause} AND {READABLE_KINDS_CONDITION}");
    let table_rows = query_dictionary(session, "TableKind, PartitioningLevels", "TablesV", &clauses)?;
    let Some([table_kind, partitioning_levels]) = table_rows.first().map(Vec::as_slice) else { return Ok(None) };
    let is_view = table_kind == "V";
    let is_partitioned = partitioning_levels.parse::<u32>().is_ok_and(|level_count| level_count > 0);

    let mut columns = query_columns(session, name, is_view)?;
    columns.retain(|column| !column.name.eq_ignore_ascii_case(TIME_BUCKET_COLUMN));

    let mut key_columns = Vec::new();
    if !is_view {
        let clauses = format!("{where_clause} AND IndexNumber = 1 ORDER BY ColumnPosition");
        key_columns = extract_column(query_dictionary(session, "ColumnName", "IndicesV", &clauses)?, 0);
        key_columns.retain(|column_name| !column_name.eq_ignore_ascii_case(TIME_BUCKET_COLUMN));
    }

    Ok(Some(CatalogTable { name: name.clone(), columns, key_columns, is_view, is_partitioned }))
}

/// Returns the columns of the table or view `name` with their comments.
fn query_columns(session: &Session, name: &TableName, is_view: bool) -> OdbcResult<Vec<SourceColumn>> {
    const NAME_INDEX: usize = 0;
    const COMMENT_INDEX: usize = 6;
    const USER_TYPE_NAME_INDEX: usize = 7;

    let select_list = "ColumnName, ColumnType, ColumnLength, DecimalTotalDigits, DecimalFractionalDigits, CharType, \
                       CommentString, ColumnUDTName";
    let clauses = format!("{} ORDER BY ColumnId", build_where_clause(name));
    let rows = query_dictionary(session, select_list, "ColumnsV", &clauses)?;

    let mut columns = if is_view {
        // The dictionary has the names and comments of a view's columns, but not their types.
        query_help_columns(session, name)?
    } else {
        rows.iter().map(|row| parse_column(row, &row[USER_TYPE_NAME_INDEX])).collect::<OdbcResult<_>>()?
    };

    for (column, row) in columns.iter_mut().zip(&rows) {
        if identifiers::eq_ignore_case(&row[NAME_INDEX], &column.name) && !row[COMMENT_INDEX].is_empty() {
            column.comment = Some(row[COMMENT_INDEX].clone());
        }
    }
    Ok(columns)
}

/// Returns the columns of `name` as `HELP COLUMN` describes them.
fn query_help_columns(session: &Session, name: &TableName) -> OdbcResult<Vec<SourceColumn>> {
    // The field "Column Name" is not used because it is truncated to 30 characters.
    const FIELD_TITLES: [&str; 6] = [
        "Column Dictionary Name",
        "Type",
        "Max Length",
        "Decimal Total Digits",
        "Decimal Fractional Digits",
        "Char Type",
    ];

    let reader = session.open_query(&format!("HELP COLUMN {}.*", name.to_sql(SqlDialect::Teradata)))?;
    let mut field_indices = Vec::new();
    for title in FIELD_TITLES {
        let index = identifiers::find_index(title, reader.columns.iter().map(|column| column.name.trim()))
            .ok_or_else(|| DriverError::from_message(format!("the result of HELP COLUMN has no column {title:?}")))?;
        field_indices.push(index);
    }

    let mut columns = Vec::new();
    for row in reader.into_trimmed_rows()? {
        let fields: Vec<_> = field_indices.iter().map(|&index| row[index].clone()).collect();
        columns.push(parse_column(&fields, "")?);
    }
    Ok(columns)
}

/// Parses `fields`, whose first six values are in the order of the fields of [`DictionaryColumn`].
fn parse_column(fields: &[String], user_type_name: &str) -> OdbcResult<SourceColumn> {
    let column = DictionaryColumn {
        name: &fields[0],
        type_code: &fields[1],
        byte_length: &fields[2],
        precision: &fields[3],
        scale: &fields[4],
        character_set: &fields[5],
        user_type_name,
    };

    column.to_source_column()
}

/// Returns the numbers of the AMPs that store the table `name`, in ascending order.
pub fn list_amps(session: &Session, name: &TableName) -> OdbcResult<Vec<u32>> {
    let clauses = format!("{} ORDER BY 1", build_where_clause(name));
    let rows = query_dictionary(session, "DISTINCT Vproc", "TableSizeV", &clauses)?;

    let parse_amp = |text: &String| {
        text.trim().parse().map_err(|_| DriverError::from_message(format!("the Vproc {text} is not an integer")))
    };
    extract_column(rows, 0).iter().map(parse_amp).collect()
}

/// Returns the names of the tables and views in `database`, or in the session's default database.
pub fn list_tables(session: &Session, database: Option<&str>) -> OdbcResult<Vec<String>> {
    list_tables_of_kinds(session, database, READABLE_KINDS_CONDITION)
}

/// Returns the names of the base tables in the session's default database.
pub fn list_base_tables(session: &Session) -> OdbcResult<Vec<String>> {
    list_tables_of_kinds(session, None, BASE_TABLE_KINDS_CONDITION)
}

fn list_tables_of_kinds(session: &Session, database: Option<&str>, kinds_condition: &str) -> OdbcResult<Vec<String>> {
    let database_condition = build_name_condition("DatabaseName", &resolve_database(session, database)?);
    let clauses = format!("WHERE {database_condition} AND {kinds_condition} ORDER BY 1");

    Ok(extract_column(query_dictionary(session, "TableName", "TablesV", &clauses)?, 0))
}

/// Returns the names of all databases.
pub fn list_databases(session: &Session) -> OdbcResult<Vec<String>> {
    Ok(extract_column(query_dictionary(session, "DatabaseName", "DatabasesV", "ORDER BY 1")?, 0))
}
