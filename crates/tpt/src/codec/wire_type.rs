//! The binary representation of each field type, and the representation that tdferry's jobs choose for a column.

use std::fmt;

use serde::{Deserialize, Serialize};
use tdferry_core::{Column, HiveType, SourceType};

/// The number of bytes that a UTF8 session reserves for each UTF-16 code unit.
const BYTES_PER_CHARACTER: u32 = 3;
/// The maximum number of characters that are guaranteed to fit in a field.
pub(super) const MAX_FIELD_CHARACTERS: u32 = 21_333;
/// The character length that is sufficient for any NUMBER without an exponent, any PERIOD and any INTERVAL.
const TEXT_ENCODED_CHARACTERS: u32 = 190;
const MAX_LOB_FILE_NAME_BYTES: usize = 1024;
const MAX_INLINE_LOB_BYTES: usize = 64_000;
/// The maximum size of a NUMBER or of a PERIOD of timestamps, without the length prefix.
const MAX_PACKED_VALUE_BYTES: usize = 24;
/// The maximum precision of a DECIMAL of 1, 2, 4 and 8 bytes. Any higher precision requires 16 bytes.
const MAX_DECIMAL_PRECISIONS: [u8; 4] = [2, 4, 9, 18];

/// The binary representation of a field. It is displayed as a type in a TPT script's schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WireType {
    /// A signed integer of this number of bytes.
    Integer(u8),
    /// A 64-bit floating-point number.
    Float,
    /// An unscaled integer whose size depends on the precision.
    Decimal {
        /// The total number of digits.
        precision: u8,
        /// The number of digits after the decimal point.
        scale: u8,
    },
    /// A variable-length decimal with its own scale.
    Number,
    /// An integer date.
    Date,
    /// A time of day as fixed-length text.
    Time(TimeFormat),
    /// A timestamp as fixed-length text.
    Timestamp(TimeFormat),
    /// Text of exactly this number of bytes. It also represents GRAPHIC, INTERVAL and ANSI dates.
    Char(u32),
    /// Text of at most this number of bytes. It also represents VARGRAPHIC and ARRAY.
    Varchar(u32),
    /// Exactly this number of bytes.
    Byte(u32),
    /// At most this number of bytes.
    Varbyte(u32),
    /// The start and the end of a period.
    Period(PeriodElement),
    /// A large object.
    Lob {
        /// The type of the content.
        kind: LobKind,
        /// If true, the field contains the name of the LOB file instead of the content.
        is_deferred: bool,
    },
}

/// The precision and time zone of a TIME or TIMESTAMP. It is displayed as the suffix of the type name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeFormat {
    /// The number of fractional second digits.
    #[serde(rename = "digits")]
    pub fraction_digits: u8,
    /// True if values have a UTC offset.
    #[serde(rename = "is_zoned")]
    pub has_time_zone: bool,
}

/// The type of the start and the end of a PERIOD.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PeriodElement {
    /// A calendar date.
    Date,
    /// A time of day.
    Time(TimeFormat),
    /// A date and a time of day.
    Timestamp(TimeFormat),
}

/// The type of a large object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum LobKind {
    /// Bytes.
    Blob,
    /// Text.
    Clob,
    /// A JSON document.
    Json,
    /// An XML document.
    Xml,
}

/// How the size of a field is determined.
#[derive(Clone, Copy)]
pub(super) enum FieldSize {
    /// The field always has this number of bytes.
    Fixed(usize),
    /// The field starts with a length prefix of this number of bytes.
    Prefixed(usize),
}

impl TimeFormat {
    /// Returns the length of a time of day in this format.
    fn count_text_bytes(self) -> usize {
        let fraction_bytes = if self.fraction_digits > 0 { ".".len() + usize::from(self.fraction_digits) } else { 0 };
        let offset_bytes = if self.has_time_zone { "+HH:MM".len() } else { 0 };

        "HH:MM:SS".len() + fraction_bytes + offset_bytes
    }

    /// Returns the number of microseconds that the last fraction digit represents.
    pub(super) fn get_resolution_micros(self) -> u32 {
        10u32.pow(6 - u32::from(self.fraction_digits))
    }

    /// Parses a type name such as `TIME(3) WITH TIME ZONE`.
    fn from_time_type_name(type_name: &str) -> Option<Self> {
        let (precision, suffix) = type_name.strip_prefix("TIME(")?.split_once(')')?;

        Some(Self { fraction_digits: precision.parse().ok()?, has_time_zone: !suffix.is_empty() })
    }
}

impl WireType {
    /// The maximum-width VARCHAR. A value of that width may have been truncated.
    pub(super) const WIDEST_VARCHAR: Self = Self::Varchar(BYTES_PER_CHARACTER * MAX_FIELD_CHARACTERS);

    /// Returns the type in which the Export operator sends `column`, or `None` if the column type is unsupported.
    pub fn from_exported_column(column: &Column) -> Option<Self> {
        match &column.source.source_type {
            SourceType::Char(length) if *length >= MAX_FIELD_CHARACTERS => None,
            // A NUMBER(*,s) may exceed the range of its DECIMAL, in which case the user maps it to a string.
            SourceType::Decimal { precision: HiveType::MAX_PRECISION, .. } if column.hive_type.is_text() => {
                Some(Self::from_character_count(TEXT_ENCODED_CHARACTERS))
            }
            // A cast to text would format these two types by the column's FORMAT clause.
            &SourceType::ZonedTimestamp(fraction_digits) => {
                Some(Self::Timestamp(TimeFormat { fraction_digits, has_time_zone: true }))
            }
            SourceType::TextEncoded(type_name) if type_name.starts_with("TIME") => {
                TimeFormat::from_time_type_name(type_name).map(Self::Time)
            }
            source_type => Self::from_bounded_type(source_type),
        }
    }

    /// Returns the type in which values for a `target_type` column are sent to the Load or Stream operator, or `None`
    /// if they cannot be sent.
    pub fn from_load_target_type(target_type: &SourceType) -> Option<Self> {
        let kind = match target_type {
            SourceType::Blob => LobKind::Blob,
            SourceType::LongText(type_name) if type_name == "JSON" => LobKind::Json,
            SourceType::LongText(type_name) if type_name == "XML" => LobKind::Xml,
            SourceType::LongText(_) => LobKind::Clob,
            _ => return Self::from_bounded_type(target_type),
        };

        // An inline LOB could be no larger than a row.
        Some(Self::Lob { kind, is_deferred: true })
    }

    /// Returns the SQL cast type that forces this representation, or `None` if no cast is required.
    pub fn to_sql_cast_type(self) -> Option<String> {
        match self {
            // Without a cast, the width would depend on the column's character set and on the system's settings.
            Self::Varchar(byte_count) => {
                Some(format!("VARCHAR({}) CHARACTER SET UNICODE", byte_count / BYTES_PER_CHARACTER))
            }
            // A narrower integer is described as BIGINT if the driver does not report it as signed, as for a bare NULL.
            Self::Integer(8) | Self::Decimal { .. } | Self::Varbyte(_) => Some(self.to_string()),
            _ => None,
        }
    }

    pub(super) fn get_field_size(self) -> FieldSize {
        match self {
            Self::Integer(byte_count) => FieldSize::Fixed(byte_count.into()),
            Self::Float | Self::Period(PeriodElement::Date) => FieldSize::Fixed(8),
            Self::Decimal { precision, .. } => {
                let size_exponent = MAX_DECIMAL_PRECISIONS.iter().filter(|&&limit| precision > limit).count();
                FieldSize::Fixed(1 << size_exponent)
            }
            Self::Date => FieldSize::Fixed(4),
            Self::Time(format) => FieldSize::Fixed(format.count_text_bytes()),
            Self::Timestamp(format) => FieldSize::Fixed("YYYY-MM-DD ".len() + format.count_text_bytes()),
            Self::Char(byte_count) | Self::Byte(byte_count) => FieldSize::Fixed(byte_count as usize),
            Self::Period(PeriodElement::Time(format)) => FieldSize::Fixed(if format.has_time_zone { 16 } else { 12 }),
            Self::Number => FieldSize::Prefixed(1),
            Self::Lob { is_deferred: false, .. } => FieldSize::Prefixed(8),
            Self::Varchar(_)
            | Self::Varbyte(_)
            | Self::Period(PeriodElement::Timestamp(_))
            | Self::Lob { is_deferred: true, .. } => FieldSize::Prefixed(2),
        }
    }

    /// Returns the maximum size of the field, including any length prefix.
    pub(super) fn count_max_bytes(self) -> usize {
        let prefix_bytes = match self.get_field_size() {
            FieldSize::Fixed(byte_count) => return byte_count,
            FieldSize::Prefixed(prefix_bytes) => prefix_bytes,
        };

        let max_value_bytes = match self {
            Self::Varchar(byte_count) | Self::Varbyte(byte_count) => byte_count as usize,
            Self::Lob { is_deferred: true, .. } => MAX_LOB_FILE_NAME_BYTES,
            Self::Lob { is_deferred: false, .. } => MAX_INLINE_LOB_BYTES,
            _ => MAX_PACKED_VALUE_BYTES,
        };
        prefix_bytes + max_value_bytes
    }

    fn from_character_count(character_count: u32) -> Self {
        Self::Varchar(BYTES_PER_CHARACTER * character_count.min(MAX_FIELD_CHARACTERS))
    }

    /// Returns a binary representation for types that are verified against reference files, and text for other types.
    /// Returns `None` for a type whose text has no known maximum length.
    fn from_bounded_type(source_type: &SourceType) -> Option<Self> {
        let wire_type = match *source_type {
            SourceType::ByteInt => Self::Integer(1),
            SourceType::SmallInt => Self::Integer(2),
            SourceType::Integer => Self::Integer(4),
            SourceType::BigInt => Self::Integer(8),
            SourceType::Float => Self::Float,
            SourceType::Decimal { precision, scale } => Self::Decimal { precision, scale },
            SourceType::Date => Self::Date,
            SourceType::Timestamp(fraction_digits) => {
                Self::Timestamp(TimeFormat { fraction_digits, has_time_zone: false })
            }
            SourceType::Char(length) | SourceType::Varchar(length) => Self::from_character_count(length),
            SourceType::Bytes(byte_count) => Self::Varbyte(byte_count),
            SourceType::Number | SourceType::TextEncoded(_) | SourceType::ZonedTimestamp(_) => {
                Self::from_character_count(TEXT_ENCODED_CHARACTERS)
            }
            _ if source_type.is_array() => Self::WIDEST_VARCHAR,
            _ => return None,
        };
        Some(wire_type)
    }
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = if self.has_time_zone { " WITH TIME ZONE" } else { "" };

        write!(formatter, "({}){suffix}", self.fraction_digits)
    }
}

impl fmt::Display for WireType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(1) => formatter.write_str("BYTEINT"),
            Self::Integer(2) => formatter.write_str("SMALLINT"),
            Self::Integer(4) => formatter.write_str("INTEGER"),
            Self::Integer(_) => formatter.write_str("BIGINT"),
            Self::Float => formatter.write_str("FLOAT"),
            Self::Decimal { precision, scale } => write!(formatter, "DECIMAL({precision},{scale})"),
            Self::Number => formatter.write_str("NUMBER"),
            Self::Date => formatter.write_str("INTDATE"),
            Self::Time(format) => write!(formatter, "TIME{format}"),
            Self::Timestamp(format) => write!(formatter, "TIMESTAMP{format}"),
            Self::Char(byte_count) => write!(formatter, "CHAR({byte_count})"),
            Self::Varchar(byte_count) => write!(formatter, "VARCHAR({byte_count})"),
            Self::Byte(byte_count) => write!(formatter, "BYTE({byte_count})"),
            Self::Varbyte(byte_count) => write!(formatter, "VARBYTE({byte_count})"),
            Self::Period(PeriodElement::Date) => formatter.write_str("PERIOD(DATE)"),
            Self::Period(PeriodElement::Time(format)) => write!(formatter, "PERIOD(TIME{format})"),
            Self::Period(PeriodElement::Timestamp(format)) => write!(formatter, "PERIOD(TIMESTAMP{format})"),
            Self::Lob { kind, is_deferred } => {
                let type_name = match kind {
                    LobKind::Blob => "BLOB(2097088000)",
                    LobKind::Clob => "CLOB(2097088000)",
                    LobKind::Json => "JSON(16776192)",
                    LobKind::Xml => "XML",
                };
                let suffix = if is_deferred { " AS DEFERRED BY NAME" } else { "" };

                write!(formatter, "{type_name}{suffix}")
            }
        }
    }
}
