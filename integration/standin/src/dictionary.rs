//! The views of DBC and Sys_Calendar and the result of HELP COLUMN, generated from the catalog for each query.

use serde_json::{Value, json};

use crate::{
    catalog::{self, CatalogObject, Column, ObjectKind, TIMECODE_COLUMN, is_same_name, quote_string},
    context::SessionContext,
    error::Result,
    row_hash::AMP_COUNT,
    types::{Charset, SqlType, StringKind, TextType},
};

/// One row for each day from 1900-01-01 to 2100-12-31.
const CALENDAR_SQL: &str =
    "SELECT date('1899-12-31', value || ' days') AS c0, value AS c1 FROM generate_series(1, 73414)";

const FIRST_COLUMN_ID: usize = 1025;
const PRIMARY_INDEX_NUMBER: usize = 1;

/// Secondary indexes are numbered 4, 8, 12 and so on.
const SECONDARY_INDEX_STEP: usize = 4;

/// HELP COLUMN truncates "Column Name" to this many characters.
const SHORT_NAME_LENGTH: usize = 30;

/// The name and type of a dictionary column.
type ColumnSpec = (&'static str, SqlType);

const VARCHAR: SqlType = SqlType::Text(TextType {
    kind: StringKind::Varying,
    length: 255,
    charset: Charset::Unicode,
    is_case_specific: false,
});

const fn build_char_type(length: usize) -> SqlType {
    SqlType::Text(TextType { kind: StringKind::Fixed, length, charset: Charset::Latin, is_case_specific: false })
}

const INFO_COLUMNS: &[ColumnSpec] = &[("InfoKey", VARCHAR), ("InfoData", VARCHAR)];

const DATABASES_COLUMNS: &[ColumnSpec] = &[("DatabaseName", VARCHAR)];

const SESSIONS_COLUMNS: &[ColumnSpec] = &[("SessionNo", SqlType::INTEGER), ("QueryBand", VARCHAR)];

const TABLE_SIZE_COLUMNS: &[ColumnSpec] =
    &[("DatabaseName", VARCHAR), ("TableName", VARCHAR), ("Vproc", SqlType::INTEGER)];

const TABLES_COLUMNS: &[ColumnSpec] = &[
    ("DatabaseName", VARCHAR),
    ("TableName", VARCHAR),
    ("TableKind", build_char_type(1)),
    ("PartitioningLevels", SqlType::INTEGER),
    ("CheckOpt", build_char_type(1)),
    ("CreatorName", VARCHAR),
];

const COLUMNS_COLUMNS: &[ColumnSpec] = &[
    ("DatabaseName", VARCHAR),
    ("TableName", VARCHAR),
    ("ColumnName", VARCHAR),
    ("ColumnId", SqlType::INTEGER),
    ("CommentString", VARCHAR),
    ("Nullable", build_char_type(1)),
    ("ColumnType", build_char_type(2)),
    ("ColumnLength", SqlType::INTEGER),
    ("DecimalTotalDigits", SqlType::INTEGER),
    ("DecimalFractionalDigits", SqlType::INTEGER),
    ("CharType", SqlType::INTEGER),
    ("ColumnUDTName", VARCHAR),
    ("DefaultValue", VARCHAR),
    ("IdColType", build_char_type(2)),
];

const INDICES_COLUMNS: &[ColumnSpec] = &[
    ("DatabaseName", VARCHAR),
    ("TableName", VARCHAR),
    ("IndexNumber", SqlType::INTEGER),
    ("ColumnName", VARCHAR),
    ("ColumnPosition", SqlType::INTEGER),
    ("UniqueFlag", build_char_type(1)),
];

const HELP_COLUMNS: &[ColumnSpec] = &[
    ("Column Name", build_char_type(SHORT_NAME_LENGTH)),
    ("Nullable", build_char_type(1)),
    ("Type", build_char_type(2)),
    ("Max Length", SqlType::INTEGER),
    ("Decimal Total Digits", SqlType::INTEGER),
    ("Decimal Fractional Digits", SqlType::INTEGER),
    ("Char Type", SqlType::INTEGER),
    ("UDT Name", VARCHAR),
    ("Column Dictionary Name", VARCHAR),
];

/// The contents of a system view.
pub struct SystemView {
    /// A SQLite query for the rows, whose columns are named `c0`, `c1` and so on.
    pub sql: String,
    /// The Teradata names and types of the columns.
    pub columns: Vec<Column>,
}

impl SystemView {
    /// Creates a view whose `rows` are JSON arrays. The missing elements of a short row are NULL.
    fn from_rows(column_specs: &[ColumnSpec], rows: impl IntoIterator<Item = Value>) -> Self {
        let columns = column_specs.iter().map(|(name, data_type)| Column::new(name, data_type.clone())).collect();
        let items: Vec<_> = (0..column_specs.len()).map(|index| format!("value ->> {index} AS c{index}")).collect();
        let rows_json = quote_string(&Value::from_iter(rows).to_string());

        Self { sql: format!("SELECT {} FROM json_each({rows_json})", items.join(", ")), columns }
    }
}

/// Returns the system view `database.name`, or `None` if there is no such view.
pub fn find_system_view(context: &SessionContext, database: &str, name: &str) -> Result<Option<SystemView>> {
    let name = name.to_uppercase();
    if database.eq_ignore_ascii_case("Sys_Calendar") && name == "CALENDAR" {
        let columns =
            vec![Column::new("calendar_date", SqlType::Date), Column::new("day_of_calendar", SqlType::INTEGER)];
        return Ok(Some(SystemView { sql: CALENDAR_SQL.into(), columns }));
    }
    if !database.eq_ignore_ascii_case("DBC") {
        return Ok(None);
    }

    let mut objects = catalog::list_objects(&context.sqlite)?;
    objects.extend(context.arrow_tables.list_objects(&context.default_database)?);
    let relations = objects.iter().filter(|object| !object.columns.is_empty());
    let tables = relations.clone().filter(|object| !object.is_view());

    // The stand-in has no access rights, so each restricted view, whose name ends in X, equals the unrestricted one.
    let view = match name.strip_suffix('X').unwrap_or(&name) {
        "DBCINFO" | "DBCINFOV" => SystemView::from_rows(INFO_COLUMNS, [json!(["VERSION", "17.20.00.00 (stand-in)"])]),
        "DATABASESV" => {
            SystemView::from_rows(DATABASES_COLUMNS, build_database_rows(&objects, &context.default_database))
        }
        "TABLESV" => SystemView::from_rows(TABLES_COLUMNS, relations.map(build_table_row)),
        "COLUMNSV" => SystemView::from_rows(COLUMNS_COLUMNS, relations.flat_map(build_column_rows)),
        "INDICESV" => SystemView::from_rows(INDICES_COLUMNS, tables.flat_map(build_index_rows)),
        "TABLESIZEV" => SystemView::from_rows(TABLE_SIZE_COLUMNS, tables.flat_map(build_table_size_rows)),
        "SESSIONINFOV" => {
            let numbered_bands = (1..).zip(context.registry.list_query_bands()?);
            let rows = numbered_bands.map(|(session_number, query_band)| json!([session_number, query_band]));
            SystemView::from_rows(SESSIONS_COLUMNS, rows)
        }
        _ => return Ok(None),
    };
    Ok(Some(view))
}

/// Returns the result of `HELP COLUMN object.*`.
pub fn describe_columns(object: &CatalogObject) -> SystemView {
    let rows = object.columns.iter().map(|column| {
        let short_name: String = column.name.chars().take(SHORT_NAME_LENGTH).collect();

        let mut fields = vec![json!(short_name)];
        fields.extend(build_type_fields(column));
        fields.push(json!(column.name));
        Value::Array(fields)
    });

    SystemView::from_rows(HELP_COLUMNS, rows)
}

fn build_database_rows(objects: &[CatalogObject], default_database: &str) -> Vec<Value> {
    let mut names: Vec<&str> = objects.iter().map(|object| object.database.as_str()).collect();
    names.extend(["DBC", default_database]);
    names.sort_by_key(|name| name.to_uppercase());
    names.dedup_by(|left, right| is_same_name(left, right));

    names.iter().map(|name| json!([name])).collect()
}

fn build_table_row(object: &CatalogObject) -> Value {
    let table_kind = if object.is_view() {
        "V"
    } else if object.primary_index().is_empty() {
        "O"
    } else {
        "T"
    };

    let ObjectKind::Table { partition_sql, drops_duplicates, creator, .. } = &object.kind else {
        return json!([object.database, object.name, table_kind, 0]);
    };
    let partitioning_levels = i32::from(partition_sql.is_some());
    let allows_duplicates = format_flag(!drops_duplicates);

    json!([object.database, object.name, table_kind, partitioning_levels, allows_duplicates, creator])
}

fn build_table_size_rows(table: &CatalogObject) -> impl Iterator<Item = Value> {
    (0..AMP_COUNT).map(|amp| json!([table.database, table.name, amp]))
}

fn build_index_rows(table: &CatalogObject) -> Vec<Value> {
    let mut rows = Vec::new();
    let mut add_index = |key: &[usize], index_number: usize, is_unique: bool| {
        for (position, &column_index) in (1..).zip(key) {
            let column_name = &table.columns[column_index].name;
            rows.push(json!([table.database, table.name, index_number, column_name, position, format_flag(is_unique)]));
        }
    };

    let primary_index = table.primary_index();
    add_index(primary_index, PRIMARY_INDEX_NUMBER, table.unique_keys().iter().any(|key| key == primary_index));

    let secondary_keys = table.unique_keys().iter().filter(|key| *key != primary_index);
    for (ordinal, key) in (1..).zip(secondary_keys) {
        add_index(key, ordinal * SECONDARY_INDEX_STEP, true);
    }
    rows
}

fn build_column_rows(object: &CatalogObject) -> impl Iterator<Item = Value> {
    let mut columns = object.columns.clone();
    if columns[0].name == TIMECODE_COLUMN {
        // The dictionary lists this column of a time series table, although no request may refer to it.
        columns.insert(0, Column { is_not_null: true, ..Column::new("TD_TIMEBUCKET", SqlType::BIGINT) });
    }

    (FIRST_COLUMN_ID..).zip(columns).map(|(column_id, column)| {
        let mut fields = vec![
            json!(object.database),
            json!(object.name),
            json!(column.name),
            json!(column_id),
            json!(column.comment),
        ];

        // The dictionary has no types for the columns of a view.
        if !object.is_view() {
            fields.extend(build_type_fields(&column));
            fields.push(json!(column.has_default.then_some("a value")));
            fields.push(json!(column.identity));
        }
        Value::Array(fields)
    })
}

/// Returns the fields from Nullable to the UDT name, which DBC.ColumnsV and HELP COLUMN have in common.
fn build_type_fields(column: &Column) -> [Value; 7] {
    let entry = column.data_type.to_dictionary_entry();
    let udt_name = match &column.data_type {
        SqlType::UserDefined { name, .. } => Some(name),
        _ => None,
    };

    [
        json!(format_flag(!column.is_not_null)),
        json!(entry.code),
        json!(entry.byte_length),
        json!(entry.total_digits),
        json!(entry.fraction_digits),
        json!(entry.char_type),
        json!(udt_name),
    ]
}

fn format_flag(is_set: bool) -> &'static str {
    if is_set { "Y" } else { "N" }
}
