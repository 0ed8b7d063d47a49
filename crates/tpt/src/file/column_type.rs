//! Parses the data type in a Teradata column definition.

use std::ops::RangeInclusive;

use tdferry_core::{HiveType, SourceType, sql_lexer::SqlToken};

use super::tokens::TokenCursor;
use crate::codec::{LobKind, PeriodElement, TimeFormat, WireType};

const MAX_FIELD_BYTES: u32 = 64_000;
const DEFAULT_DECIMAL_PRECISION: u32 = 5;
/// The default and the maximum number of fractional second digits.
const MAX_FRACTION_DIGITS: u32 = 6;
const DEFAULT_INTERVAL_PRECISION: u32 = 2;
const MAX_INTERVAL_PRECISION: u32 = 4;
const INTERVAL_UNITS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
const MULTI_WORD_TYPE_NAMES: [&str; 10] = [
    "DOUBLE PRECISION",
    "PERIOD ( DATE",
    "PERIOD ( TIME",
    "PERIOD ( TIMESTAMP",
    "BINARY LARGE OBJECT",
    "CHARACTER LARGE OBJECT",
    "LONG VARCHAR",
    "LONG VARGRAPHIC",
    "CHARACTER VARYING",
    "CHAR VARYING",
];

/// The settings of the exporting session that affect the representation of fields.
#[derive(Clone, Copy)]
pub(super) struct SessionSettings {
    pub(super) character_widths: CharacterWidths,
    /// If true, dates are `YYYY-MM-DD` text instead of integers.
    pub(super) has_ansi_dates: bool,
    /// If true, LOB fields contain file names.
    pub(super) has_deferred_lobs: bool,
}

/// The bytes per character of a CHAR field, by the column's character set.
#[derive(Clone, Copy)]
pub(super) struct CharacterWidths {
    pub(super) latin: u32,
    pub(super) unicode: u32,
}

/// The representation of a field, as far as the DDL determines it.
#[derive(Debug, Clone, Copy)]
pub(super) enum DeclaredField {
    /// A CHAR of `length` characters, whose size in bytes depends on the session.
    Char { length: u32, is_unicode: bool },
    /// Any other type, as a session with integer dates and inline LOBs sends it.
    Other(WireType),
}

impl DeclaredField {
    /// Returns the representation in which a session with `settings` sends the field.
    pub(super) fn to_wire_type(self, settings: SessionSettings) -> WireType {
        match self {
            Self::Char { length, is_unicode } => {
                let widths = settings.character_widths;
                let bytes_per_character = if is_unicode { widths.unicode } else { widths.latin };
                WireType::Char((length * bytes_per_character).min(MAX_FIELD_BYTES))
            }
            Self::Other(WireType::Date) if settings.has_ansi_dates => WireType::Char("YYYY-MM-DD".len() as u32),
            Self::Other(WireType::Lob { kind, .. }) => WireType::Lob { kind, is_deferred: settings.has_deferred_lobs },
            Self::Other(wire_type) => wire_type,
        }
    }
}

/// The logical type of a column and the representation of its field.
pub(super) struct ColumnType {
    pub(super) source_type: SourceType,
    pub(super) field: DeclaredField,
}

impl ColumnType {
    fn new(source_type: SourceType, wire_type: WireType) -> Self {
        Self { source_type, field: DeclaredField::Other(wire_type) }
    }

    fn from_text_encoded(wire_type: WireType) -> Self {
        Self::new(SourceType::TextEncoded(wire_type.to_string()), wire_type)
    }

    fn from_lob(source_type: SourceType, kind: LobKind) -> Self {
        Self::new(source_type, WireType::Lob { kind, is_deferred: false })
    }

    fn from_varchar_length(length: u32) -> Self {
        Self::new(SourceType::Varchar(length), WireType::Varchar(MAX_FIELD_BYTES))
    }
}

/// One of the parenthesized arguments of a type.
#[derive(Clone, Copy)]
enum TypeArgument {
    Absent,
    Asterisk,
    Number(u32),
}

impl TypeArgument {
    /// Returns the number, or `None` if the argument is absent or an asterisk.
    fn as_number(self) -> Option<u32> {
        match self {
            Self::Number(number) => Some(number),
            Self::Absent | Self::Asterisk => None,
        }
    }

    /// Returns the number, or `default` if the argument is absent. Returns `None` for an asterisk, which is invalid.
    fn to_number_or(self, default: u32) -> Option<u32> {
        match self {
            Self::Absent => Some(default),
            _ => self.as_number(),
        }
    }
}

/// Parses the `tokens` that follow a column's name. Returns `None` for an unsupported or invalid type.
pub(super) fn parse_column_type(tokens: &[SqlToken]) -> Option<ColumnType> {
    let cursor = &mut TokenCursor::new(tokens);
    let is_unicode = cursor.contains("CHARACTER SET UNICODE") || cursor.contains("CHARACTER SET GRAPHIC");

    cursor.consume_phrase("SYSUDTLIB .");
    let type_name = match cursor.consume_any_phrase(&MULTI_WORD_TYPE_NAMES) {
        Some(index) => MULTI_WORD_TYPE_NAMES[index].to_owned(),
        None => cursor.consume_keyword()?,
    };

    let column_type = match type_name.as_str() {
        "BYTEINT" => ColumnType::new(SourceType::ByteInt, WireType::Integer(1)),
        "SMALLINT" => ColumnType::new(SourceType::SmallInt, WireType::Integer(2)),
        "INTEGER" | "INT" => ColumnType::new(SourceType::Integer, WireType::Integer(4)),
        "BIGINT" => ColumnType::new(SourceType::BigInt, WireType::Integer(8)),
        "FLOAT" | "REAL" | "DOUBLE PRECISION" => ColumnType::new(SourceType::Float, WireType::Float),
        "DECIMAL" | "DEC" | "NUMERIC" => parse_decimal(cursor)?,
        "NUMBER" => parse_number(cursor)?,
        "DATE" => ColumnType::new(SourceType::Date, WireType::Date),
        "TIME" => ColumnType::from_text_encoded(WireType::Time(parse_time_format(cursor)?)),
        "TIMESTAMP" => parse_timestamp(cursor)?,
        "PERIOD ( DATE" => ColumnType::from_text_encoded(WireType::Period(PeriodElement::Date)),
        "PERIOD ( TIME" => {
            ColumnType::from_text_encoded(WireType::Period(PeriodElement::Time(parse_time_format(cursor)?)))
        }
        "PERIOD ( TIMESTAMP" => {
            ColumnType::from_text_encoded(WireType::Period(PeriodElement::Timestamp(parse_time_format(cursor)?)))
        }
        "INTERVAL" => parse_interval(cursor)?,
        "BLOB" | "BINARY LARGE OBJECT" => ColumnType::from_lob(SourceType::Blob, LobKind::Blob),
        "CLOB" | "CHARACTER LARGE OBJECT" => ColumnType::from_lob(SourceType::LongText("CLOB".into()), LobKind::Clob),
        "JSON" => ColumnType::from_lob(SourceType::LongText("JSON".into()), LobKind::Json),
        "XML" => ColumnType::from_lob(SourceType::LongText("XML".into()), LobKind::Xml),
        _ => parse_string_type(&type_name, is_unicode, cursor)?,
    };
    Some(column_type)
}

/// Parses the arguments of the byte or character string type `type_name`.
fn parse_string_type(type_name: &str, is_unicode: bool, cursor: &mut TokenCursor<'_>) -> Option<ColumnType> {
    // The default length 0 is outside this range, so it makes the length mandatory.
    const ALLOWED_LENGTHS: RangeInclusive<u32> = 1..=MAX_FIELD_BYTES;
    let is_unicode = is_unicode || type_name.ends_with("GRAPHIC");

    let column_type = match type_name {
        "BYTE" => {
            let length = parse_size(cursor, 1, ALLOWED_LENGTHS)?;
            ColumnType::new(SourceType::Bytes(length), WireType::Byte(length))
        }
        "VARBYTE" => {
            let length = parse_size(cursor, 0, ALLOWED_LENGTHS)?;
            ColumnType::new(SourceType::Bytes(length), WireType::Varbyte(length))
        }
        "LONG VARCHAR" | "LONG VARGRAPHIC" => {
            ColumnType::from_varchar_length(if is_unicode { MAX_FIELD_BYTES / 2 } else { MAX_FIELD_BYTES })
        }
        "VARCHAR" | "VARGRAPHIC" | "CHARACTER VARYING" | "CHAR VARYING" => {
            ColumnType::from_varchar_length(parse_size(cursor, 0, ALLOWED_LENGTHS)?)
        }
        "CHARACTER" | "CHAR" | "GRAPHIC" => {
            let length = parse_size(cursor, 1, ALLOWED_LENGTHS)?;
            ColumnType { source_type: SourceType::Char(length), field: DeclaredField::Char { length, is_unicode } }
        }
        _ => return None,
    };
    Some(column_type)
}

fn parse_decimal(cursor: &mut TokenCursor<'_>) -> Option<ColumnType> {
    let [precision, scale] = parse_arguments(cursor)?;
    let source_type = SourceType::from_precision_and_scale(
        precision.to_number_or(DEFAULT_DECIMAL_PRECISION)?.into(),
        scale.to_number_or(0)?.into(),
    );

    let SourceType::Decimal { precision, scale } = source_type else {
        return None;
    };
    Some(ColumnType::new(source_type, WireType::Decimal { precision, scale }))
}

fn parse_number(cursor: &mut TokenCursor<'_>) -> Option<ColumnType> {
    let source_type = match parse_arguments(cursor)?.map(TypeArgument::as_number) {
        [None, None] => SourceType::Number,
        [precision, scale] => SourceType::from_precision_and_scale(
            precision.map_or(HiveType::MAX_PRECISION.into(), i64::from),
            scale.map_or(0, i64::from),
        ),
    };

    Some(ColumnType::new(source_type, WireType::Number))
}

fn parse_timestamp(cursor: &mut TokenCursor<'_>) -> Option<ColumnType> {
    let format = parse_time_format(cursor)?;
    let source_type = if format.has_time_zone {
        SourceType::ZonedTimestamp(format.fraction_digits)
    } else {
        SourceType::Timestamp(format.fraction_digits)
    };

    Some(ColumnType::new(source_type, WireType::Timestamp(format)))
}

/// Parses `[(precision)] [WITH TIME ZONE]`.
fn parse_time_format(cursor: &mut TokenCursor<'_>) -> Option<TimeFormat> {
    let fraction_digits = parse_size(cursor, MAX_FRACTION_DIGITS, 0..=MAX_FRACTION_DIGITS)? as u8;

    Some(TimeFormat { fraction_digits, has_time_zone: cursor.consume_phrase("WITH TIME ZONE") })
}

/// Parses `unit [(precision[, fraction digits])] [TO unit [(fraction digits)]]`.
fn parse_interval(cursor: &mut TokenCursor<'_>) -> Option<ColumnType> {
    let first_index = cursor.consume_any_phrase(&INTERVAL_UNITS)?;
    let [precision, fraction_digits] = parse_arguments(cursor)?.map(TypeArgument::as_number);
    let last_index =
        if cursor.consume_phrase("TO") { cursor.consume_any_phrase(&INTERVAL_UNITS)? } else { first_index };

    let precision = precision.unwrap_or(DEFAULT_INTERVAL_PRECISION);
    if precision > MAX_INTERVAL_PRECISION || last_index < first_index {
        return None;
    }

    let first_unit = INTERVAL_UNITS[first_index];
    let last_unit = INTERVAL_UNITS[last_index];
    let fraction_digits = if last_unit == "SECOND" {
        parse_size(cursor, fraction_digits.unwrap_or(MAX_FRACTION_DIGITS), 0..=MAX_FRACTION_DIGITS)?
    } else {
        0
    };

    // The field is text: a sign, the leading unit, a separator and two digits for each further unit, and a fraction.
    let fraction_bytes = if fraction_digits > 0 { 1 + fraction_digits } else { 0 };
    let field_bytes = 1 + precision + 3 * (last_index - first_index) as u32 + fraction_bytes;

    let type_name = if first_index == last_index {
        format!("INTERVAL {first_unit}")
    } else {
        format!("INTERVAL {first_unit} TO {last_unit}")
    };
    Some(ColumnType::new(SourceType::TextEncoded(type_name), WireType::Char(field_bytes)))
}

/// Returns the first argument, or `default` if there is none. Returns `None` unless the result is in `allowed_sizes`.
fn parse_size(cursor: &mut TokenCursor<'_>, default: u32, allowed_sizes: RangeInclusive<u32>) -> Option<u32> {
    let [size, _] = parse_arguments(cursor)?;

    size.to_number_or(default).filter(|size| allowed_sizes.contains(size))
}

/// Parses up to two parenthesized arguments, if the next token is a parenthesis. Returns `None` on a syntax error.
fn parse_arguments(cursor: &mut TokenCursor<'_>) -> Option<[TypeArgument; 2]> {
    if !cursor.consume_phrase("(") {
        return Some([TypeArgument::Absent; 2]);
    }

    let first_argument = parse_argument(cursor)?;
    let second_argument = if cursor.consume_phrase(",") { parse_argument(cursor)? } else { TypeArgument::Absent };

    cursor.consume_phrase(")").then_some([first_argument, second_argument])
}

fn parse_argument(cursor: &mut TokenCursor<'_>) -> Option<TypeArgument> {
    if cursor.consume_phrase("*") {
        return Some(TypeArgument::Asterisk);
    }
    cursor.consume_token()?.text.parse().ok().map(TypeArgument::Number)
}
