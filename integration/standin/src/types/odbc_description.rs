//! The result column metadata that Teradata's ODBC driver reports for each type.

use super::{
    Charset, DATE_LENGTH, INTERVAL_QUALIFIERS, MAX_STRING_BYTES, SqlType, StringKind, TextType, TimeAttributes,
};

/// ODBC's SQL type codes, named as in `sqlext.h` without the `SQL_` prefix.
pub mod type_code {
    pub const CHAR: i16 = 1;
    pub const DECIMAL: i16 = 3;
    pub const INTEGER: i16 = 4;
    pub const SMALLINT: i16 = 5;
    pub const FLOAT: i16 = 6;
    pub const DOUBLE: i16 = 8;
    pub const VARCHAR: i16 = 12;
    pub const TYPE_DATE: i16 = 91;
    pub const TYPE_TIME: i16 = 92;
    pub const TYPE_TIMESTAMP: i16 = 93;
    pub const INTERVAL_YEAR: i16 = 101;
    pub const LONGVARCHAR: i16 = -1;
    pub const BINARY: i16 = -2;
    pub const VARBINARY: i16 = -3;
    pub const LONGVARBINARY: i16 = -4;
    pub const BIGINT: i16 = -5;
    pub const TINYINT: i16 = -6;
    pub const WCHAR: i16 = -8;
    pub const WVARCHAR: i16 = -9;
    pub const WLONGVARCHAR: i16 = -10;
}

/// The attributes that SQLDescribeCol and SQLColAttribute report for a type.
pub struct OdbcDescription {
    /// One of the [`type_code`] constants.
    pub type_code: i16,
    /// Teradata's name for the type.
    pub type_name: String,
    /// The precision of a number, or the length of any other value.
    pub column_size: usize,
    /// The number of digits after the decimal point.
    pub decimal_digits: i16,
    /// The maximum number of characters in a value's text.
    pub display_size: usize,
}

impl OdbcDescription {
    fn new(type_code: i16, type_name: &str, column_size: usize) -> Self {
        Self { type_code, type_name: type_name.into(), column_size, decimal_digits: 0, display_size: column_size }
    }

    fn with_display_size(self, display_size: usize) -> Self {
        Self { display_size, ..self }
    }

    fn with_decimal_digits(self, decimal_digits: u8) -> Self {
        Self { decimal_digits: decimal_digits.into(), ..self }
    }

    fn from_decimal_type(type_name: &str, precision: u8, scale: u8) -> Self {
        let display_size = usize::from(precision) + "-.".len();
        Self::new(type_code::DECIMAL, type_name, precision.into())
            .with_decimal_digits(scale)
            .with_display_size(display_size)
    }

    fn from_text_type(text_type: TextType) -> Self {
        let (latin_code, unicode_code, type_name) = match text_type.kind {
            StringKind::Fixed => (type_code::CHAR, type_code::WCHAR, "CHAR"),
            StringKind::Varying => (type_code::VARCHAR, type_code::WVARCHAR, "VARCHAR"),
            StringKind::Lob => (type_code::LONGVARCHAR, type_code::WLONGVARCHAR, "CLOB"),
            StringKind::Json => (type_code::LONGVARCHAR, type_code::WLONGVARCHAR, "JSON"),
            StringKind::Xml => (type_code::LONGVARCHAR, type_code::WLONGVARCHAR, "XML"),
        };
        let type_code = if text_type.charset == Charset::Latin { latin_code } else { unicode_code };

        Self::new(type_code, type_name, text_type.length)
    }

    fn from_bytes_type(kind: StringKind, length: usize) -> Self {
        let description = match kind {
            StringKind::Fixed => Self::new(type_code::BINARY, "BYTE", length),
            StringKind::Varying => Self::new(type_code::VARBINARY, "VARBYTE", length),
            _ => Self::new(type_code::LONGVARBINARY, "BLOB", length),
        };

        // Each byte is displayed as two hexadecimal digits.
        description.with_display_size(2 * length)
    }
}

impl SqlType {
    /// Returns the driver's description of the type.
    pub fn to_odbc_description(&self) -> OdbcDescription {
        let describe = OdbcDescription::new;
        let describe_time = |type_code, base_name: &str, attributes: TimeAttributes| {
            let suffix = if attributes.has_zone { " WITH TIME ZONE" } else { "" };
            OdbcDescription::new(type_code, &format!("{base_name}{suffix}"), self.get_temporal_length())
                .with_decimal_digits(attributes.fraction_digits)
        };

        match *self {
            Self::Integer { byte_width: 1 } => describe(type_code::TINYINT, "BYTEINT", 3).with_display_size(4),
            Self::Integer { byte_width: 2 } => describe(type_code::SMALLINT, "SMALLINT", 5).with_display_size(6),
            Self::Integer { byte_width: 8 } => describe(type_code::BIGINT, "BIGINT", 19).with_display_size(20),
            Self::Integer { .. } | Self::Unknown | Self::Condition => {
                describe(type_code::INTEGER, "INTEGER", 10).with_display_size(11)
            }
            Self::Float => describe(type_code::FLOAT, "FLOAT", 15).with_display_size(24),
            Self::Decimal { precision, scale } => OdbcDescription::from_decimal_type("DECIMAL", precision, scale),
            Self::Number { precision: Some(precision), scale } => {
                OdbcDescription::from_decimal_type("NUMBER", precision, scale.unwrap_or(0))
            }
            // A client that fetches the column as a double, as described here, loses precision.
            Self::Number { .. } => describe(type_code::DOUBLE, "NUMBER", 15).with_display_size(47),
            Self::Text(text_type) => OdbcDescription::from_text_type(text_type),
            Self::Bytes { kind, length } => OdbcDescription::from_bytes_type(kind, length),
            Self::Date => describe(type_code::TYPE_DATE, "DATE", DATE_LENGTH),
            Self::Time(attributes) => describe_time(type_code::TYPE_TIME, "TIME", attributes),
            Self::Timestamp(attributes) => describe_time(type_code::TYPE_TIMESTAMP, "TIMESTAMP", attributes),
            Self::Interval { qualifier_index, fraction_digits, .. } => {
                let type_code = type_code::INTERVAL_YEAR + qualifier_index as i16;
                let type_name = format!("INTERVAL {}", INTERVAL_QUALIFIERS[qualifier_index].name);
                describe(type_code, &type_name, self.get_temporal_length()).with_decimal_digits(fraction_digits)
            }
            // Teradata's type codes for periods are not public, so a period is a VARCHAR with its own type name.
            Self::Period(ref bound_type) => {
                let type_name = format!("PERIOD({})", bound_type.to_odbc_description().type_name);
                describe(type_code::VARCHAR, &type_name, self.get_temporal_length())
            }
            Self::UserDefined { ref name, .. } => describe(type_code::WLONGVARCHAR, name, MAX_STRING_BYTES),
        }
    }
}
