//! Database column types and the Hive types that they can be converted to.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hive_type::HiveType;

/// The type of a database column. The `Display` output is persisted, so it must stay stable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceType {
    /// True or false.
    Boolean,
    /// An 8-bit signed integer.
    ByteInt,
    /// A 16-bit signed integer.
    SmallInt,
    /// A 32-bit signed integer.
    Integer,
    /// A 64-bit signed integer.
    BigInt,
    /// A 32-bit floating-point number. Teradata's REAL has 64 bits, so it is a [`Self::Float`].
    Real,
    /// A 64-bit floating-point number.
    Float,
    /// A fixed-point number that a Hive DECIMAL can represent.
    Decimal {
        /// The total number of digits.
        precision: u8,
        /// The number of digits after the decimal point.
        scale: u8,
    },
    /// An exact number that may exceed the range or precision of a Hive DECIMAL.
    Number,
    /// Text that is padded with spaces to this number of characters.
    Char(u32),
    /// Text of at most this number of characters.
    Varchar(u32),
    /// Text of effectively unbounded length. The field is the database's type name, such as CLOB, JSON or XML.
    LongText(String),
    /// A binary string of at most this number of bytes.
    Bytes(u32),
    /// A binary large object.
    Blob,
    /// A calendar date.
    Date,
    /// A timestamp with this number of fractional second digits.
    Timestamp(u8),
    /// A timestamp with a UTC offset and this number of fractional second digits.
    ZonedTimestamp(u8),
    /// A short value that has no Hive type and is kept in the database's text format. The field is the database's type
    /// name, such as TIME, INTERVAL or PERIOD.
    #[serde(rename = "Spelled")]
    TextEncoded(String),
    /// An ARRAY or another user-defined type, which is kept in its external text form. The field is the type name.
    UserDefined(String),
}

impl SourceType {
    /// Returns a [`Self::Decimal`] if Hive supports `precision` and `scale`, and otherwise a [`Self::Number`].
    pub fn from_precision_and_scale(precision: i64, scale: i64) -> Self {
        if (1..=i64::from(HiveType::MAX_PRECISION)).contains(&precision) && (0..=precision).contains(&scale) {
            Self::Decimal { precision: precision as u8, scale: scale as u8 }
        } else {
            Self::Number
        }
    }

    /// Returns the ARRAY type called `type_name`, which may be empty.
    pub fn from_array_name(type_name: &str) -> Self {
        Self::UserDefined(format!("ARRAY {type_name}").trim_end().into())
    }

    /// Returns true for an ARRAY type.
    pub fn is_array(&self) -> bool {
        matches!(self, Self::UserDefined(type_name) if type_name.split(' ').next() == Some("ARRAY"))
    }

    /// Returns the Hive type that can represent every value of this type.
    pub fn to_default_hive_type(&self) -> HiveType {
        match *self {
            Self::Boolean => HiveType::Boolean,
            Self::ByteInt => HiveType::TinyInt,
            Self::SmallInt => HiveType::SmallInt,
            Self::Integer => HiveType::Int,
            Self::BigInt => HiveType::BigInt,
            Self::Real => HiveType::Float,
            Self::Float => HiveType::Double,
            Self::Decimal { precision, scale } => HiveType::Decimal { precision, scale },
            Self::Char(length @ 1..=HiveType::MAX_CHAR_LENGTH) => HiveType::Char(length),
            Self::Char(length @ 1..=HiveType::MAX_VARCHAR_LENGTH)
            | Self::Varchar(length @ 1..=HiveType::MAX_VARCHAR_LENGTH) => HiveType::Varchar(length),
            Self::Bytes(_) | Self::Blob => HiveType::Binary,
            Self::Date => HiveType::Date,
            Self::Timestamp(0..=6) => HiveType::Timestamp,
            Self::Number
            | Self::Char(_)
            | Self::Varchar(_)
            | Self::LongText(_)
            | Self::Timestamp(_)
            | Self::ZonedTimestamp(_)
            | Self::TextEncoded(_)
            | Self::UserDefined(_) => HiveType::String,
        }
    }

    /// Returns true if a conversion to `target_type` is defined. Each value is still checked when it is converted.
    pub fn is_convertible_to(&self, target_type: HiveType) -> bool {
        if target_type.is_text() {
            return true;
        }

        let is_temporal_target = matches!(target_type, HiveType::Date | HiveType::Timestamp);
        match self {
            Self::Boolean
            | Self::ByteInt
            | Self::SmallInt
            | Self::Integer
            | Self::BigInt
            | Self::Real
            | Self::Float
            | Self::Decimal { .. }
            | Self::Number => !is_temporal_target && target_type != HiveType::Binary,
            Self::Char(_) | Self::Varchar(_) | Self::LongText(_) | Self::UserDefined(_) => true,
            Self::Bytes(_) | Self::Blob => target_type == HiveType::Binary,
            Self::Date | Self::Timestamp(_) | Self::ZonedTimestamp(_) => is_temporal_target,
            Self::TextEncoded(_) => false,
        }
    }

    /// Returns true if a mapping to `target_type` requests rounding to the nearest floating-point number.
    pub fn is_rounded_by(&self, target_type: HiveType) -> bool {
        matches!(self, Self::Decimal { .. } | Self::Number) && matches!(target_type, HiveType::Float | HiveType::Double)
    }
}

impl fmt::Display for SourceType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => formatter.write_str("BOOLEAN"),
            Self::ByteInt => formatter.write_str("BYTEINT"),
            Self::SmallInt => formatter.write_str("SMALLINT"),
            Self::Integer => formatter.write_str("INTEGER"),
            Self::BigInt => formatter.write_str("BIGINT"),
            Self::Real => formatter.write_str("REAL"),
            Self::Float => formatter.write_str("FLOAT"),
            Self::Decimal { precision, scale } => write!(formatter, "DECIMAL({precision},{scale})"),
            Self::Number => formatter.write_str("NUMBER"),
            Self::Char(length) => write!(formatter, "CHAR({length})"),
            Self::Varchar(length) => write!(formatter, "VARCHAR({length})"),
            Self::Bytes(length) => write!(formatter, "VARBYTE({length})"),
            Self::Blob => formatter.write_str("BLOB"),
            Self::Date => formatter.write_str("DATE"),
            Self::Timestamp(precision) => write!(formatter, "TIMESTAMP({precision})"),
            Self::ZonedTimestamp(precision) => write!(formatter, "TIMESTAMP({precision}) WITH TIME ZONE"),
            Self::LongText(type_name) | Self::TextEncoded(type_name) | Self::UserDefined(type_name) => {
                formatter.write_str(type_name)
            }
        }
    }
}
