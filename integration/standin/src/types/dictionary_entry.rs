//! The metadata that DBC.ColumnsV and HELP COLUMN report for each type.

use super::{Charset, INTERVAL_QUALIFIERS, MAX_STRING_BYTES, SqlType, StringKind, TextType};

/// The dictionary's value for a precision or scale that a NUMBER does not declare.
const UNDECLARED_DIGITS: i64 = -128;

const NUMBER_BYTES: usize = 18;

/// The columns of DBC.ColumnsV that depend only on the type.
pub struct DictionaryEntry {
    /// ColumnType.
    pub code: &'static str,
    /// ColumnLength.
    pub byte_length: usize,
    /// DecimalTotalDigits.
    pub total_digits: Option<i64>,
    /// DecimalFractionalDigits.
    pub fraction_digits: Option<i64>,
    /// CharType, which is 0 unless the type is a character string.
    pub char_type: i64,
}

impl DictionaryEntry {
    fn new(code: &'static str, byte_length: usize) -> Self {
        Self { code, byte_length, total_digits: None, fraction_digits: None, char_type: 0 }
    }

    fn from_text_type(text_type: TextType) -> Self {
        let code = match text_type.kind {
            StringKind::Fixed => "CF",
            StringKind::Varying => "CV",
            StringKind::Lob => "CO",
            StringKind::Json => "JN",
            StringKind::Xml => "XM",
        };
        let bytes_per_character = if text_type.charset == Charset::Latin { 1 } else { 2 };

        Self { char_type: text_type.charset as i64, ..Self::new(code, bytes_per_character * text_type.length) }
    }
}

impl SqlType {
    /// Returns the dictionary's description of the type.
    pub fn to_dictionary_entry(&self) -> DictionaryEntry {
        let build_temporal_entry = |code, fraction_digits: u8| DictionaryEntry {
            fraction_digits: Some(fraction_digits.into()),
            ..DictionaryEntry::new(code, self.get_temporal_length())
        };

        match *self {
            Self::Integer { byte_width: 1 } => DictionaryEntry::new("I1", 1),
            Self::Integer { byte_width: 2 } => DictionaryEntry::new("I2", 2),
            Self::Integer { byte_width: 8 } => DictionaryEntry::new("I8", 8),
            Self::Integer { .. } | Self::Unknown | Self::Condition => DictionaryEntry::new("I ", 4),
            Self::Float => DictionaryEntry::new("F ", 8),
            Self::Decimal { precision, scale } => DictionaryEntry {
                total_digits: Some(precision.into()),
                fraction_digits: Some(scale.into()),
                ..DictionaryEntry::new("D ", get_decimal_byte_width(precision))
            },
            Self::Number { precision, scale } => DictionaryEntry {
                total_digits: Some(precision.map_or(UNDECLARED_DIGITS, i64::from)),
                fraction_digits: Some(scale.map_or(UNDECLARED_DIGITS, i64::from)),
                ..DictionaryEntry::new("N ", NUMBER_BYTES)
            },
            Self::Text(text_type) => DictionaryEntry::from_text_type(text_type),
            Self::Bytes { kind: StringKind::Fixed, length } => DictionaryEntry::new("BF", length),
            Self::Bytes { kind: StringKind::Varying, length } => DictionaryEntry::new("BV", length),
            Self::Bytes { length, .. } => DictionaryEntry::new("BO", length),
            Self::Date => DictionaryEntry::new("DA", 4),
            Self::Time(time) => build_temporal_entry(if time.has_zone { "TZ" } else { "AT" }, time.fraction_digits),
            Self::Timestamp(time) => {
                build_temporal_entry(if time.has_zone { "SZ" } else { "TS" }, time.fraction_digits)
            }
            Self::Interval { qualifier_index, precision, fraction_digits } => DictionaryEntry {
                total_digits: Some(precision.into()),
                ..build_temporal_entry(INTERVAL_QUALIFIERS[qualifier_index].dictionary_code, fraction_digits)
            },
            Self::Period(ref bound_type) => match **bound_type {
                Self::Time(time) => build_temporal_entry(if time.has_zone { "PZ" } else { "PT" }, time.fraction_digits),
                Self::Timestamp(time) => {
                    build_temporal_entry(if time.has_zone { "PM" } else { "PS" }, time.fraction_digits)
                }
                _ => DictionaryEntry::new("PD", 8),
            },
            Self::UserDefined { is_array: true, .. } => DictionaryEntry::new("A1", MAX_STRING_BYTES),
            Self::UserDefined { is_array: false, .. } => DictionaryEntry::new("UT", MAX_STRING_BYTES),
        }
    }
}

fn get_decimal_byte_width(precision: u8) -> usize {
    match precision {
        0..=2 => 1,
        3..=4 => 2,
        5..=9 => 4,
        10..=18 => 8,
        _ => 16,
    }
}
