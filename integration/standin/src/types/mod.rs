//! Teradata's data types. Their serialized form is part of the stored catalog.

mod dictionary_entry;
mod odbc_description;

pub use odbc_description::type_code;
use serde::{Deserialize, Serialize};

/// The maximum size of a string that is not a LOB, both in a column and in a result.
pub const MAX_STRING_BYTES: usize = 64_000;

/// The maximum length of a UNICODE VARCHAR.
pub const MAX_VARCHAR_LENGTH: usize = MAX_STRING_BYTES / 2;

/// The maximum size of a BLOB or CLOB.
pub const MAX_LOB_BYTES: usize = 2_097_088_000;

/// The maximum precision of a DECIMAL or NUMBER.
pub const MAX_DECIMAL_PRECISION: u8 = 38;

/// The maximum, and default, number of fractional-second digits.
pub const MAX_FRACTION_DIGITS: u8 = 6;

/// The maximum number of digits in an interval's leading field.
pub const MAX_INTERVAL_PRECISION: u8 = 4;

/// The length of `YYYY-MM-DD`.
pub const DATE_LENGTH: usize = 10;

/// The type of a column or expression.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SqlType {
    /// The type of a NULL literal or a parameter.
    Unknown,
    /// The type of a search condition, which cannot be used as a value.
    Condition,
    /// BYTEINT, SMALLINT, INTEGER or BIGINT.
    Integer {
        /// The size in bytes: 1, 2, 4 or 8.
        #[serde(rename = "bytes")]
        byte_width: u8,
    },
    /// A 64-bit FLOAT.
    Float,
    /// DECIMAL.
    Decimal {
        /// The total number of digits.
        precision: u8,
        /// The number of digits after the decimal point.
        scale: u8,
    },
    /// NUMBER.
    Number {
        /// The total number of digits, if declared.
        precision: Option<u8>,
        /// The number of digits after the decimal point, or `None` for a floating NUMBER.
        scale: Option<u8>,
    },
    /// A character string.
    Text(TextType),
    /// BYTE, VARBYTE or BLOB.
    Bytes {
        /// `Fixed`, `Varying` or `Lob`.
        #[serde(rename = "shape")]
        kind: StringKind,
        /// The maximum number of bytes.
        length: usize,
    },
    /// DATE.
    Date,
    /// TIME.
    Time(TimeAttributes),
    /// TIMESTAMP.
    Timestamp(TimeAttributes),
    /// INTERVAL.
    Interval {
        /// An index into [`INTERVAL_QUALIFIERS`].
        #[serde(rename = "kind")]
        qualifier_index: usize,
        /// The number of digits in the leading field.
        precision: u8,
        /// The number of fractional-second digits.
        #[serde(rename = "digits")]
        fraction_digits: u8,
    },
    /// PERIOD, with the type of its bounds.
    Period(Box<SqlType>),
    /// A user-defined type, whose values are stored as text.
    UserDefined {
        /// The name of the type.
        name: String,
        /// True for an ARRAY type.
        is_array: bool,
    },
}

/// The attributes of a character string type.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TextType {
    /// Distinguishes CHAR, VARCHAR, CLOB, JSON and XML.
    #[serde(rename = "shape")]
    pub kind: StringKind,
    /// The maximum number of UTF-16 code units.
    pub length: usize,
    /// The server character set.
    pub charset: Charset,
    /// True if comparisons are case-sensitive.
    #[serde(rename = "case_specific")]
    pub is_case_specific: bool,
}

/// The attributes of a TIME or TIMESTAMP type.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TimeAttributes {
    /// The number of fractional-second digits.
    #[serde(rename = "digits")]
    pub fraction_digits: u8,
    /// True for WITH TIME ZONE.
    #[serde(rename = "zoned")]
    pub has_zone: bool,
}

/// The variants of character and byte strings.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum StringKind {
    /// CHAR or BYTE, padded to the declared length.
    Fixed,
    /// VARCHAR or VARBYTE.
    Varying,
    /// CLOB or BLOB.
    #[serde(rename = "Large")]
    Lob,
    /// JSON.
    Json,
    /// XML.
    Xml,
}

/// A server character set. The discriminant is the dictionary's CharType.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Charset {
    /// One byte for each character.
    Latin = 1,
    /// UTF-16.
    Unicode = 2,
    /// Treated as UNICODE, except in the dictionary.
    Graphic = 4,
}

/// The fields of an interval type.
pub struct IntervalQualifier {
    /// The qualifier in SQL, such as `DAY TO HOUR`.
    pub name: &'static str,
    /// The dictionary's ColumnType.
    pub dictionary_code: &'static str,
    /// The character that precedes each field after the leading one.
    pub separators: &'static str,
}

/// All interval qualifiers, in the order of their ODBC type codes.
pub const INTERVAL_QUALIFIERS: [IntervalQualifier; 13] = [
    IntervalQualifier { name: "YEAR", dictionary_code: "YR", separators: "" },
    IntervalQualifier { name: "MONTH", dictionary_code: "MO", separators: "" },
    IntervalQualifier { name: "DAY", dictionary_code: "DY", separators: "" },
    IntervalQualifier { name: "HOUR", dictionary_code: "HR", separators: "" },
    IntervalQualifier { name: "MINUTE", dictionary_code: "MI", separators: "" },
    IntervalQualifier { name: "SECOND", dictionary_code: "SC", separators: "" },
    IntervalQualifier { name: "YEAR TO MONTH", dictionary_code: "YM", separators: "-" },
    IntervalQualifier { name: "DAY TO HOUR", dictionary_code: "DH", separators: " " },
    IntervalQualifier { name: "DAY TO MINUTE", dictionary_code: "DM", separators: " :" },
    IntervalQualifier { name: "DAY TO SECOND", dictionary_code: "DS", separators: " ::" },
    IntervalQualifier { name: "HOUR TO MINUTE", dictionary_code: "HM", separators: ":" },
    IntervalQualifier { name: "HOUR TO SECOND", dictionary_code: "HS", separators: "::" },
    IntervalQualifier { name: "MINUTE TO SECOND", dictionary_code: "MS", separators: ":" },
];

impl SqlType {
    /// BYTEINT.
    pub const BYTEINT: Self = Self::Integer { byte_width: 1 };
    /// SMALLINT.
    pub const SMALLINT: Self = Self::Integer { byte_width: 2 };
    /// INTEGER.
    pub const INTEGER: Self = Self::Integer { byte_width: 4 };
    /// BIGINT.
    pub const BIGINT: Self = Self::Integer { byte_width: 8 };
    /// A floating NUMBER.
    pub const NUMBER: Self = Self::Number { precision: None, scale: None };

    /// Creates the type `VARCHAR(length) CHARACTER SET UNICODE NOT CASESPECIFIC`.
    pub fn new_varchar(length: usize) -> Self {
        Self::Text(TextType::new_varchar(length))
    }

    /// Creates the DECIMAL type with `scale` and the maximum precision.
    pub fn new_max_precision_decimal(scale: u8) -> Self {
        Self::Decimal { precision: MAX_DECIMAL_PRECISION, scale }
    }

    /// Creates the type `TIMESTAMP(6)`.
    pub fn new_max_precision_timestamp(has_zone: bool) -> Self {
        Self::Timestamp(TimeAttributes { fraction_digits: MAX_FRACTION_DIGITS, has_zone })
    }

    /// Returns the type with its case sensitivity changed, if it is a character string type.
    pub fn with_case_specific(mut self, is_case_specific: bool) -> Self {
        self.set_case_specific(is_case_specific);
        self
    }

    /// Changes the case sensitivity of a character string type, and leaves other types unchanged.
    pub fn set_case_specific(&mut self, is_case_specific: bool) {
        if let Self::Text(text_type) = self {
            text_type.is_case_specific = is_case_specific;
        }
    }

    /// Returns true for BYTEINT, SMALLINT, INTEGER and BIGINT.
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Integer { .. })
    }

    /// Returns true for DECIMAL and NUMBER.
    pub fn is_decimal(&self) -> bool {
        matches!(self, Self::Decimal { .. } | Self::Number { .. })
    }

    /// Returns true for the integer, decimal and floating-point types.
    pub fn is_numeric(&self) -> bool {
        self.is_decimal() || matches!(self, Self::Integer { .. } | Self::Float)
    }

    /// Returns true for BLOB, CLOB, JSON and XML.
    pub fn is_lob(&self) -> bool {
        match self {
            Self::Text(TextType { kind, .. }) | Self::Bytes { kind, .. } => {
                !matches!(kind, StringKind::Fixed | StringKind::Varying)
            }
            _ => false,
        }
    }

    /// Returns true for LOBs and user-defined types, which cannot be hashed, compared or sorted.
    pub fn is_opaque(&self) -> bool {
        self.is_lob() || matches!(self, Self::UserDefined { .. })
    }

    /// Returns the SQLite collation that orders stored values as Teradata does.
    pub fn get_collation(&self) -> &'static str {
        match self {
            Self::Decimal { .. } | Self::Number { .. } => "td_number",
            Self::Text(TextType { is_case_specific: true, .. }) => "RTRIM",
            Self::Text(_) => "td_any_case",
            Self::Time(_) | Self::Timestamp(_) => "td_instant",
            _ => "BINARY",
        }
    }

    /// Returns the FORMAT phrase that displays a complete value. The stand-in supports no other format.
    pub fn build_lossless_format(&self) -> String {
        match self {
            Self::Period(bound_type) => bound_type.build_lossless_format(),
            Self::Time(attributes) => attributes.build_time_format(),
            Self::Timestamp(attributes) => format!("YYYY-MM-DDB{}", attributes.build_time_format()),
            Self::Decimal { .. } | Self::Number { .. } => "FN9".into(),
            _ => "YYYY-MM-DD".into(),
        }
    }

    /// Returns the length of the canonical text of a date, time, timestamp, interval or period.
    fn get_temporal_length(&self) -> usize {
        match *self {
            Self::Time(attributes) => "HH:MI:SS".len() + attributes.get_suffix_length(),
            Self::Timestamp(attributes) => "YYYY-MM-DD HH:MI:SS".len() + attributes.get_suffix_length(),
            Self::Interval { qualifier_index, precision, fraction_digits } => {
                let leading_length = "-".len() + usize::from(precision);
                let trailing_length = ":00".len() * INTERVAL_QUALIFIERS[qualifier_index].separators.len();
                leading_length + trailing_length + get_fraction_length(fraction_digits)
            }
            Self::Period(ref bound_type) => 2 * bound_type.get_temporal_length() + "('', '')".len(),
            _ => DATE_LENGTH,
        }
    }
}

impl TextType {
    /// Creates a case-insensitive UNICODE VARCHAR of `length`, or of length 1 if `length` is 0.
    pub fn new_varchar(length: usize) -> Self {
        Self { kind: StringKind::Varying, length: length.max(1), charset: Charset::Unicode, is_case_specific: false }
    }

    /// Returns the number of bytes that a UTF8 session reserves for a value.
    pub fn get_utf8_export_width(&self) -> usize {
        let bytes_per_character = if self.charset == Charset::Latin { 2 } else { 3 };
        (self.length * bytes_per_character).min(MAX_STRING_BYTES)
    }
}

impl TimeAttributes {
    fn build_time_format(self) -> String {
        let fraction = if self.fraction_digits > 0 { ".S(F)" } else { "" };
        let zone = if self.has_zone { "Z" } else { "" };
        format!("HH:MI:SS{fraction}{zone}")
    }

    /// Returns the length of the suffix after the integer seconds.
    fn get_suffix_length(self) -> usize {
        let zone_length = if self.has_zone { "+00:00".len() } else { 0 };
        get_fraction_length(self.fraction_digits) + zone_length
    }
}

/// Returns the length of the fractional seconds, including the decimal point.
fn get_fraction_length(fraction_digits: u8) -> usize {
    if fraction_digits == 0 { 0 } else { 1 + usize::from(fraction_digits) }
}
