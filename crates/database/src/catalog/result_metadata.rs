//! Derives column types from result set metadata, which is the only metadata available for a query.

use std::ops::RangeInclusive;

use odbc_api::sys::SqlDataType as Sql;
use tdferry_core::{HiveType, SourceColumn, SourceType};

use crate::{dialect::SqlDialect, odbc::ColumnMetadata};

/// The precision and scale that psqlODBC reports for a `numeric` that declares neither.
const POSTGRES_UNCONSTRAINED_NUMERIC: (usize, i16) = (28, 6);
const INTERVAL_TYPE_CODES: RangeInclusive<i16> = 101..=113;
const SQL_SERVER_TIME: Sql = Sql(-154);
const SQL_SERVER_DATETIMEOFFSET: Sql = Sql(-155);
const MAX_FRACTIONAL_DIGITS: i16 = 12;
const UNSIGNED_BIGINT_DIGITS: i64 = 20;

/// Converts the result set metadata in `columns` to source columns.
pub fn build_source_columns(columns: &[ColumnMetadata], dialect: SqlDialect) -> Vec<SourceColumn> {
    columns.iter().map(|column| build_source_column(column, dialect)).collect()
}

fn build_source_column(column: &ColumnMetadata, dialect: SqlDialect) -> SourceColumn {
    let dialect_type = match dialect {
        SqlDialect::Teradata => map_teradata_type(column),
        SqlDialect::Postgres => map_postgres_type(column),
        SqlDialect::Ansi { .. } => None,
    };
    let source_type = dialect_type.unwrap_or_else(|| map_standard_type(column, dialect));

    SourceColumn { name: column.name.clone(), source_type, comment: None }
}

/// Returns the type of `column` where psqlODBC deviates from the standard mapping.
fn map_postgres_type(column: &ColumnMetadata) -> Option<SourceType> {
    let type_name = column.type_name.as_str();

    Some(match (type_name, column.sql_type) {
        ("MONEY", _) => SourceType::Number,
        ("TIMETZ" | "INTERVAL", _) => SourceType::TextEncoded(type_name.into()),
        (_, Sql::NUMERIC) if (column.column_size, column.decimal_digits) == POSTGRES_UNCONSTRAINED_NUMERIC => {
            SourceType::Number
        }
        ("TEXT", _) => SourceType::LongText(type_name.into()),
        ("VARCHAR" | "BPCHAR", _) => return None,
        // The driver reports every unsupported type as text, with an arbitrary length.
        (_, Sql::EXT_W_VARCHAR | Sql::EXT_W_LONG_VARCHAR) => SourceType::UserDefined(type_name.into()),
        _ => return None,
    })
}

/// Returns the type of `column` where Teradata's driver deviates from the standard mapping.
fn map_teradata_type(column: &ColumnMetadata) -> Option<SourceType> {
    let type_name = column.type_name.as_str();

    Some(match column.sql_type {
        // The driver describes a NUMBER without a scale as a double, so only the type name identifies a float.
        Sql::DOUBLE if !matches!(type_name, "FLOAT" | "REAL" | "DOUBLE PRECISION") => SourceType::Number,
        Sql::REAL => SourceType::Float,
        _ if type_name.starts_with("PERIOD") => SourceType::TextEncoded(type_name.into()),
        Sql::TIME => {
            let zone_clause = if has_time_zone(column, SqlDialect::Teradata) { " WITH TIME ZONE" } else { "" };
            SourceType::TextEncoded(format!("TIME({}){zone_clause}", get_fractional_digits(column)))
        }
        Sql::EXT_TINY_INT => SourceType::ByteInt,
        Sql::EXT_LONG_VARCHAR | Sql::EXT_W_LONG_VARCHAR if type_name.starts_with("LONG VAR") => {
            map_text_type(column, SourceType::Varchar)
        }
        _ => return None,
    })
}

fn map_standard_type(column: &ColumnMetadata, dialect: SqlDialect) -> SourceType {
    let type_name = column.type_name.as_str();

    match column.sql_type {
        Sql::EXT_BIT => SourceType::Boolean,
        Sql::EXT_TINY_INT if column.is_unsigned => SourceType::SmallInt,
        Sql::EXT_TINY_INT => SourceType::ByteInt,
        Sql::SMALLINT if column.is_unsigned => SourceType::Integer,
        Sql::SMALLINT => SourceType::SmallInt,
        Sql::INTEGER if column.is_unsigned => SourceType::BigInt,
        Sql::INTEGER => SourceType::Integer,
        Sql::EXT_BIG_INT if column.is_unsigned => SourceType::from_precision_and_scale(UNSIGNED_BIGINT_DIGITS, 0),
        Sql::EXT_BIG_INT => SourceType::BigInt,
        Sql::REAL => SourceType::Real,
        Sql::FLOAT | Sql::DOUBLE if type_name == "NUMBER" => SourceType::Number,
        Sql::FLOAT | Sql::DOUBLE => SourceType::Float,
        Sql::DECIMAL | Sql::NUMERIC => {
            let precision = column.column_size.try_into().unwrap_or(0);
            SourceType::from_precision_and_scale(precision, column.decimal_digits.into())
        }
        Sql::CHAR | Sql::EXT_W_CHAR => map_text_type(column, SourceType::Char),
        Sql::VARCHAR | Sql::EXT_W_VARCHAR => map_text_type(column, SourceType::Varchar),
        Sql::EXT_LONG_VARCHAR | Sql::EXT_W_LONG_VARCHAR => SourceType::LongText(type_name.into()),
        Sql::EXT_BINARY | Sql::EXT_VAR_BINARY => get_bounded_length(column).map_or(SourceType::Blob, SourceType::Bytes),
        Sql::EXT_LONG_VAR_BINARY => SourceType::Blob,
        Sql::DATE => SourceType::Date,
        Sql::TIMESTAMP if !has_time_zone(column, dialect) => SourceType::Timestamp(get_fractional_digits(column)),
        Sql::TIMESTAMP | SQL_SERVER_DATETIMEOFFSET => SourceType::ZonedTimestamp(get_fractional_digits(column)),
        Sql::TIME | SQL_SERVER_TIME | Sql::EXT_GUID => SourceType::TextEncoded(type_name.into()),
        Sql(type_code) if INTERVAL_TYPE_CODES.contains(&type_code) => SourceType::TextEncoded(type_name.into()),
        _ if matches!(type_name, "XML" | "JSON") => SourceType::LongText(type_name.into()),
        _ => SourceType::UserDefined(type_name.into()),
    }
}

/// Calls `build_bounded_type` with the length of `column`, or returns the long text type if `column` is unbounded.
fn map_text_type(column: &ColumnMetadata, build_bounded_type: fn(u32) -> SourceType) -> SourceType {
    match get_bounded_length(column) {
        Some(length) => build_bounded_type(length),
        None => SourceType::LongText(column.type_name.clone()),
    }
}

/// Returns the length of `column` if it is positive and below Hive's limit for a VARCHAR.
fn get_bounded_length(column: &ColumnMetadata) -> Option<u32> {
    u32::try_from(column.column_size).ok().filter(|length| (1..HiveType::MAX_VARCHAR_LENGTH).contains(length))
}

fn get_fractional_digits(column: &ColumnMetadata) -> u8 {
    column.decimal_digits.clamp(0, MAX_FRACTIONAL_DIGITS) as u8
}

/// Returns true if the type name or the size of `column` indicates a time zone. `sql_type` does not indicate one.
fn has_time_zone(column: &ColumnMetadata, dialect: SqlDialect) -> bool {
    let pattern = if column.sql_type == Sql::TIME { "HH:MM:SS" } else { "YYYY-MM-DD HH:MM:SS" };
    let fraction_length = if column.decimal_digits > 0 { 1 + column.decimal_digits as usize } else { 0 };
    let size_includes_offset =
        dialect == SqlDialect::Teradata && column.column_size == pattern.len() + fraction_length + "+HH:MM".len();

    size_includes_offset || column.type_name.contains("WITH TIME ZONE") || column.type_name.ends_with("TZ")
}
