//! Hive column types and their Arrow representation.

use std::{fmt, str::FromStr};

use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Hive's default precision for a DECIMAL that is declared without a precision.
const DEFAULT_DECIMAL_PRECISION: u8 = 10;

/// The type of a column in Hive. It is displayed and serialized in Hive's DDL syntax.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum HiveType {
    /// True or false.
    Boolean,
    /// An 8-bit signed integer.
    TinyInt,
    /// A 16-bit signed integer.
    SmallInt,
    /// A 32-bit signed integer.
    Int,
    /// A 64-bit signed integer.
    BigInt,
    /// A 32-bit floating-point number.
    Float,
    /// A 64-bit floating-point number.
    Double,
    /// A fixed-point number.
    Decimal {
        /// The total number of digits.
        precision: u8,
        /// The number of digits after the decimal point.
        scale: u8,
    },
    /// Text that is padded with spaces to this number of characters.
    Char(u32),
    /// Text of at most this number of characters.
    Varchar(u32),
    /// Text of any length.
    String,
    /// Bytes of any length.
    Binary,
    /// A calendar date.
    Date,
    /// A date and a time of day, without a time zone.
    Timestamp,
}

impl HiveType {
    /// The maximum length of a CHAR, in characters.
    pub const MAX_CHAR_LENGTH: u32 = 255;
    /// The maximum length of a VARCHAR, in characters.
    pub const MAX_VARCHAR_LENGTH: u32 = 65_535;
    /// The maximum precision of a DECIMAL.
    pub const MAX_PRECISION: u8 = 38;

    /// Returns the Arrow type of this type in batches. Timestamps are microseconds, which cover the years 1 to 9999.
    pub fn to_arrow_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
            Self::Char(_) | Self::Varchar(_) | Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        }
    }

    /// Returns true for CHAR, VARCHAR and STRING.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Char(_) | Self::Varchar(_) | Self::String)
    }
}

impl fmt::Display for HiveType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => formatter.write_str("BOOLEAN"),
            Self::TinyInt => formatter.write_str("TINYINT"),
            Self::SmallInt => formatter.write_str("SMALLINT"),
            Self::Int => formatter.write_str("INT"),
            Self::BigInt => formatter.write_str("BIGINT"),
            Self::Float => formatter.write_str("FLOAT"),
            Self::Double => formatter.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(formatter, "DECIMAL({precision},{scale})"),
            Self::Char(length) => write!(formatter, "CHAR({length})"),
            Self::Varchar(length) => write!(formatter, "VARCHAR({length})"),
            Self::String => formatter.write_str("STRING"),
            Self::Binary => formatter.write_str("BINARY"),
            Self::Date => formatter.write_str("DATE"),
            Self::Timestamp => formatter.write_str("TIMESTAMP"),
        }
    }
}

impl FromStr for HiveType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_hive_type(text).ok_or_else(|| {
            Error::new_usage(format!("{text} is not a supported Hive type")).with_hint(
                "Use BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p,s) with s <= p <= 38, \
                 CHAR(1..255), VARCHAR(1..65535), STRING, BINARY, DATE or TIMESTAMP.",
            )
        })
    }
}

/// Parses a type in Hive's DDL syntax, ignoring whitespace and letter case.
fn parse_hive_type(text: &str) -> Option<HiveType> {
    let normalized_text = text.split_whitespace().collect::<String>().to_ascii_uppercase();
    let (type_name, arguments) = split_type_arguments(&normalized_text)?;

    let hive_type = match (type_name, arguments.as_slice()) {
        ("BOOLEAN", []) => HiveType::Boolean,
        ("TINYINT", []) => HiveType::TinyInt,
        ("SMALLINT", []) => HiveType::SmallInt,
        ("INT" | "INTEGER", []) => HiveType::Int,
        ("BIGINT", []) => HiveType::BigInt,
        ("FLOAT", []) => HiveType::Float,
        ("DOUBLE" | "DOUBLEPRECISION", []) => HiveType::Double,
        ("DECIMAL" | "NUMERIC", []) => HiveType::Decimal { precision: DEFAULT_DECIMAL_PRECISION, scale: 0 },
        ("DECIMAL" | "NUMERIC", &[precision]) => build_decimal_type(precision, 0)?,
        ("DECIMAL" | "NUMERIC", &[precision, scale]) => build_decimal_type(precision, scale)?,
        ("CHAR", &[length @ 1..=HiveType::MAX_CHAR_LENGTH]) => HiveType::Char(length),
        ("VARCHAR", &[length @ 1..=HiveType::MAX_VARCHAR_LENGTH]) => HiveType::Varchar(length),
        ("STRING", []) => HiveType::String,
        ("BINARY", []) => HiveType::Binary,
        ("DATE", []) => HiveType::Date,
        ("TIMESTAMP", []) => HiveType::Timestamp,
        _ => return None,
    };
    Some(hive_type)
}

/// Splits `NAME(1,2)` into the name and the numbers. Returns `None` if an argument is not a number.
fn split_type_arguments(text: &str) -> Option<(&str, Vec<u32>)> {
    let Some((type_name, argument_list)) = text.strip_suffix(')').and_then(|prefix| prefix.split_once('(')) else {
        return Some((text, Vec::new()));
    };

    let arguments = argument_list.split(',').map(|argument| argument.parse().ok()).collect::<Option<_>>()?;
    Some((type_name, arguments))
}

fn build_decimal_type(precision: u32, scale: u32) -> Option<HiveType> {
    let is_valid = (1..=u32::from(HiveType::MAX_PRECISION)).contains(&precision) && scale <= precision;

    is_valid.then_some(HiveType::Decimal { precision: precision as u8, scale: scale as u8 })
}

impl From<HiveType> for String {
    fn from(hive_type: HiveType) -> Self {
        hive_type.to_string()
    }
}

impl TryFrom<String> for HiveType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_are_displayed_in_canonical_form() {
        let cases = [("decimal(10, 2)", "DECIMAL(10,2)"), ("Integer", "INT"), ("decimal", "DECIMAL(10,0)")];

        for (text, expected) in cases {
            assert_eq!(text.parse::<HiveType>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn invalid_types_are_rejected() {
        let cases = ["", "DECIMAL(39,0)", "DECIMAL(2,3)", "CHAR(256)", "VARCHAR", "VARCHAR(0)", "INT(3)", "ARRAY<INT>"];

        for text in cases {
            assert!(text.parse::<HiveType>().is_err(), "{text}");
        }
    }
}
