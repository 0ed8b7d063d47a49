//! The binary encoding of fields in a record. Only encodings that real files or the manuals confirm are supported.
//!
//! A record is a null bitmap followed by its fields. In a file, each record has a length prefix and an end marker.

use std::fs;

use rusqlite::types::Value;

use super::build_tpt_error;
use crate::{
    cell::CellValue,
    error::{Diagnostic, Result, code},
    text_format::format_cell,
    types::{MAX_STRING_BYTES, SqlType, StringKind, TimeAttributes},
};

/// The byte that follows each record.
pub const END_OF_RECORD: u8 = b'\n';

/// The size of the length prefix of a variable-length field.
const FIELD_LENGTH_BYTES: usize = size_of::<u16>();

/// The maximum length of the path in a deferred LOB field.
const MAX_LOB_PATH_BYTES: usize = 1024;

/// An integer date is `YYYYMMDD` minus this offset.
const INTEGER_DATE_OFFSET: i128 = 19_000_000;

/// The encoding of one field.
#[derive(Debug, Clone, PartialEq)]
pub enum FieldType {
    /// An integer, float, decimal, date, time or timestamp.
    Fixed(SqlType),
    /// UTF-8 text of at most this many bytes.
    Varchar(usize),
    /// A byte string of at most this many bytes.
    Varbyte(usize),
    /// The path of a file that contains a LOB.
    DeferredLob {
        /// True for CLOB, JSON and XML.
        is_text: bool,
    },
}

impl FieldType {
    /// Returns the encoding that a schema declares as `type_name(arguments)`, or `None` if it is not supported.
    pub fn from_declaration(type_name: &str, arguments: &[usize], has_zone: bool) -> Option<Self> {
        let build_time_attributes =
            |digit_count: usize| TimeAttributes { fraction_digits: digit_count as u8, has_zone };

        Some(match (type_name, arguments) {
            ("BYTEINT", []) => Self::Fixed(SqlType::BYTEINT),
            ("SMALLINT", []) => Self::Fixed(SqlType::SMALLINT),
            ("INTEGER", []) => Self::Fixed(SqlType::INTEGER),
            ("BIGINT", []) => Self::Fixed(SqlType::BIGINT),
            ("FLOAT", []) => Self::Fixed(SqlType::Float),
            ("DECIMAL", &[precision @ 1..=38, scale]) => {
                Self::Fixed(SqlType::Decimal { precision: precision as u8, scale: scale as u8 })
            }
            ("INTDATE", []) => Self::Fixed(SqlType::Date),
            ("TIME", &[digit_count @ 0..=6]) => Self::Fixed(SqlType::Time(build_time_attributes(digit_count))),
            ("TIMESTAMP", &[digit_count @ 0..=6]) => {
                Self::Fixed(SqlType::Timestamp(build_time_attributes(digit_count)))
            }
            ("VARCHAR", &[max_bytes @ 1..=MAX_STRING_BYTES]) => Self::Varchar(max_bytes),
            ("VARBYTE", &[max_bytes @ 1..=MAX_STRING_BYTES]) => Self::Varbyte(max_bytes),
            _ => return None,
        })
    }

    /// Returns the encoding of `type_name(arguments) AS DEFERRED BY NAME`, or `None` if that is not a LOB type.
    pub fn from_deferred_declaration(type_name: &str, arguments: &[usize]) -> Option<Self> {
        match (type_name, arguments) {
            ("BLOB", [_]) => Some(Self::DeferredLob { is_text: false }),
            ("CLOB" | "JSON", [_]) | ("XML", []) => Some(Self::DeferredLob { is_text: true }),
            _ => None,
        }
    }

    /// Returns the encoding in which a UTF8 session receives a column of `data_type`.
    pub fn from_column_type(data_type: &SqlType) -> Self {
        match *data_type {
            SqlType::Text(text_type) if text_type.kind == StringKind::Varying => {
                Self::Varchar(text_type.get_utf8_export_width())
            }
            SqlType::Bytes { kind: StringKind::Varying, length } => Self::Varbyte(length),
            SqlType::Unknown => Self::Fixed(SqlType::INTEGER),
            _ => Self::Fixed(data_type.clone()),
        }
    }

    /// Returns the maximum encoded size in bytes, including the length prefix of a variable-length field.
    pub fn get_max_size(&self) -> usize {
        match self {
            Self::Fixed(data_type) => data_type.to_dictionary_entry().byte_length,
            Self::Varchar(max_bytes) | Self::Varbyte(max_bytes) => FIELD_LENGTH_BYTES + max_bytes,
            Self::DeferredLob { .. } => FIELD_LENGTH_BYTES + MAX_LOB_PATH_BYTES,
        }
    }

    /// Appends the encoding of `cell` to `record`.
    pub fn encode_cell(&self, cell: CellValue<'_>, record: &mut Vec<u8>) -> Result<()> {
        let text_buffer = &mut Vec::new();

        let Self::Fixed(data_type) = self else {
            let bytes = match cell {
                CellValue::Bytes(bytes) => bytes,
                _ => format_cell(cell, text_buffer).as_bytes(),
            };
            record.extend((bytes.len() as u16).to_le_bytes());
            record.extend(bytes);
            return Ok(());
        };

        // Numbers are written as 128-bit little-endian integers, and then truncated to the size of the field.
        let field_end = record.len() + self.get_max_size();
        let parse_digits = |text: &str| text.replace('.', "").parse::<i128>().map_err(build_tpt_error);
        match (data_type, cell) {
            (SqlType::Time(_) | SqlType::Timestamp(_), CellValue::Null) => record.resize(field_end, b' '),
            (_, CellValue::Null) => record.extend(0_i128.to_le_bytes()),
            (SqlType::Float, CellValue::Float(float)) => record.extend(float.to_le_bytes()),
            (SqlType::Integer { .. } | SqlType::Decimal { .. }, _) => {
                record.extend(parse_digits(format_cell(cell, text_buffer))?.to_le_bytes());
            }
            (SqlType::Date, _) => {
                let date_digits = parse_digits(&format_cell(cell, text_buffer).replace('-', ""))?;
                record.extend((date_digits - INTEGER_DATE_OFFSET).to_le_bytes());
            }
            _ => record.extend(format_cell(cell, text_buffer).bytes()),
        }
        record.truncate(field_end);
        Ok(())
    }

    /// Removes the field from the start of `record` and decodes it. Decoding a deferred LOB deletes its file.
    pub fn decode_value(&self, record: &mut &[u8], is_null: bool) -> Result<Value> {
        let bytes = self.split_off_field(record).ok_or_else(|| {
            let message = "The source parcel length does not match data that was defined.";
            Diagnostic::from_database(code::PARCEL_LENGTH_MISMATCH, message)
        })?;
        if is_null {
            return Ok(Value::Null);
        }

        Ok(match self {
            Self::Fixed(SqlType::Integer { .. }) => Value::Integer(decode_integer(bytes) as i64),
            Self::Fixed(SqlType::Float) => Value::Real(f64::from_bits(decode_integer(bytes) as u64)),
            Self::Fixed(SqlType::Decimal { scale, .. }) => Value::Text(format!("{}E-{scale}", decode_integer(bytes))),
            Self::Fixed(SqlType::Date) => {
                let date_digits = decode_integer(bytes) + INTEGER_DATE_OFFSET;
                let year = date_digits.div_euclid(10_000);
                let month_and_day = date_digits.rem_euclid(10_000);
                Value::Text(format!("{year:04}-{:02}-{:02}", month_and_day / 100, month_and_day % 100))
            }
            Self::Fixed(_) | Self::Varchar(_) => Value::Text(decode_utf8(bytes.into())?),
            Self::Varbyte(_) => Value::Blob(bytes.into()),
            Self::DeferredLob { is_text } => {
                let path = decode_utf8(bytes.into())?;
                let contents = fs::read(&path)?;
                fs::remove_file(&path)?;
                if *is_text { Value::Text(decode_utf8(contents)?) } else { Value::Blob(contents) }
            }
        })
    }

    /// Removes the field from the start of `record`, and returns its bytes. Returns `None` if its length is invalid.
    fn split_off_field<'a>(&self, record: &mut &'a [u8]) -> Option<&'a [u8]> {
        if matches!(self, Self::Fixed(_)) {
            return record.split_off(..self.get_max_size());
        }

        let length = usize::from(u16::from_le_bytes(record.split_off(..FIELD_LENGTH_BYTES)?.try_into().ok()?));
        record.split_off(..length).filter(|_| FIELD_LENGTH_BYTES + length <= self.get_max_size())
    }
}

/// Marks field `field_index` as NULL in the bitmap at the start of `record`. The most significant bit comes first.
pub fn set_null_bit(record: &mut [u8], field_index: usize) {
    record[field_index / 8] |= 0x80 >> (field_index % 8);
}

/// Returns true if `null_bitmap` marks field `field_index` as NULL.
pub fn is_null_bit_set(null_bitmap: &[u8], field_index: usize) -> bool {
    null_bitmap[field_index / 8] & (0x80 >> (field_index % 8)) != 0
}

/// Decodes a little-endian two's complement integer of 1 to 16 bytes.
fn decode_integer(bytes: &[u8]) -> i128 {
    let most_significant = i128::from(bytes[bytes.len() - 1].cast_signed());
    bytes.iter().rev().skip(1).fold(most_significant, |integer, &byte| integer << 8 | i128::from(byte))
}

fn decode_utf8(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Diagnostic::new_malformed_string())
}
