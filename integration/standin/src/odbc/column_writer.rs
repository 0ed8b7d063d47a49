//! Converts the cells of a result column and writes them to the application's buffers.
//!
//! This is the hot path of the benchmarks. The common pairs of cell and C type are inlined and do not allocate; all
//! other pairs are converted through the cell's text.
#![allow(unsafe_code)]

use std::borrow::Cow;

use bigdecimal::BigDecimal;
use rusqlite::types::Value;

use super::{
    buffer::{Binding, borrow_output, copy_with_terminator},
    constants::{
        c_type::{self, BINARY, CHAR, DATE, DOUBLE, FLOAT, SBIGINT, SLONG, SSHORT, TIME, TIMESTAMP, WCHAR},
        indicator::NULL_DATA,
    },
};
use crate::{
    cell::{CellConsumer, CellValue},
    error::{Diagnostic, Result, sql_state},
    text_format::{CivilDate, CivilTimestamp, DECIMAL_BUFFER_BYTES, format_cell, format_decimal, format_timestamp},
    types::{MAX_STRING_BYTES, SqlType, StringKind},
    value::{
        convert_to_integer,
        temporal::{MIDNIGHT, TimeOfDay, parse_date_prefix},
    },
};

/// A floating NUMBER whose plain notation is longer than this is returned in scientific notation.
const MAX_PLAIN_NUMBER_LENGTH: usize = 42;

/// Writes consecutive cells to consecutive rows of a binding.
pub struct ColumnWriter<'a> {
    /// The pointers advance to the next row after each cell.
    binding: Binding,
    value_stride: usize,
    data_type: &'a SqlType,
    /// The number of UTF-8 bytes that a CHAR value is padded to, or 0 if values are not padded.
    export_width: usize,
    encoding_buffer: Vec<u8>,
    /// The SQLSTATE of a warning, if a value was truncated or lost fractional seconds.
    pub warning_state: Option<&'static str>,
    /// If `Some`, receives a complete variable-length value instead of `binding`. A NULL cell resets the field.
    pub captured_value: Option<Vec<u8>>,
}

impl<'a> ColumnWriter<'a> {
    /// Creates a writer for a column of `data_type`, starting at the first row of `binding`.
    pub fn new(binding: Binding, data_type: &'a SqlType, is_utf8_session: bool) -> Self {
        let export_width = match data_type {
            SqlType::Text(text_type) if is_utf8_session && text_type.kind == StringKind::Fixed => {
                text_type.get_utf8_export_width()
            }
            _ => 0,
        };

        Self {
            binding,
            value_stride: binding.get_value_stride(),
            data_type,
            export_width,
            encoding_buffer: Vec::new(),
            warning_state: None,
            captured_value: None,
        }
    }

    #[inline(always)]
    fn borrow_row_buffer(&mut self) -> &mut [u8] {
        // SAFETY: the application provides `value_stride` bytes for each row of the block, and the cursor passes at
        // most one cell for each row.
        unsafe { borrow_output(self.binding.data, self.value_stride) }
    }

    /// Writes the current row's `indicator` and advances to the next row.
    #[inline(always)]
    fn finish_row(&mut self, indicator: isize) -> Result<()> {
        if !self.binding.indicator.is_null() {
            // SAFETY: a non-null indicator array has an element for each row of the block.
            unsafe { self.binding.indicator.write_unaligned(indicator) };
            self.binding.indicator = self.binding.indicator.wrapping_add(1);
        } else if indicator == NULL_DATA {
            let message = "Cannot return NULL: StrLen_or_IndPtr is a null pointer.";
            return Err(Diagnostic::from_driver(sql_state::INDICATOR_REQUIRED, message));
        }

        self.binding.data = self.binding.data.wrapping_add(self.value_stride);
        Ok(())
    }

    #[inline(always)]
    fn write_fixed_length_value(&mut self, bytes: &[u8]) -> Result<()> {
        self.borrow_row_buffer()[..bytes.len()].copy_from_slice(bytes);
        self.finish_row(bytes.len().cast_signed())
    }

    /// Writes a variable-length value whose `bytes` are already in the binding's encoding.
    #[inline(always)]
    fn write_variable_length_value(&mut self, bytes: &[u8]) -> Result<()> {
        if let Some(captured_value) = &mut self.captured_value {
            captured_value.extend_from_slice(bytes);
            return Ok(());
        }

        let c_type = self.binding.c_type;
        if copy_with_terminator(bytes, c_type, self.borrow_row_buffer()) < bytes.len() {
            self.warning_state = Some(sql_state::STRING_TRUNCATED);
        }
        self.finish_row(bytes.len().cast_signed())
    }

    #[inline(always)]
    fn write_text(&mut self, text: &str) -> Result<()> {
        let can_write_directly = self.captured_value.is_none() && text.len() <= MAX_STRING_BYTES;
        let padded_length = text.len().max(self.export_width);
        let is_wide = self.binding.c_type == WCHAR;

        // ASCII is widened to UTF-16 in the row's buffer, if the buffer has capacity for the padding and the
        // terminator.
        if is_wide && can_write_directly && 2 * padded_length + 2 <= self.value_stride && text.is_ascii() {
            let (code_units, _) = self.borrow_row_buffer().as_chunks_mut::<2>();
            code_units.iter_mut().zip(text.bytes()).for_each(|(code_unit, byte)| *code_unit = [byte, 0]);
            code_units[text.len()..padded_length].fill([b' ', 0]);
            code_units[padded_length] = [0, 0];
            return self.finish_row(2 * padded_length.cast_signed());
        }
        if !is_wide && can_write_directly && padded_length == text.len() {
            return self.write_variable_length_value(text.as_bytes());
        }
        self.write_buffered_text(text)
    }

    /// Truncates `text` at the export limit, pads and encodes it in an intermediate buffer, and writes the result.
    fn write_buffered_text(&mut self, text: &str) -> Result<()> {
        let text = if self.data_type.is_opaque() { text } else { &text[..text.floor_char_boundary(MAX_STRING_BYTES)] };
        let padding = std::iter::repeat_n(b' ', self.export_width.saturating_sub(text.len()));

        let mut encoded = std::mem::take(&mut self.encoding_buffer);
        encoded.clear();
        if self.binding.c_type == WCHAR {
            let code_units = text.encode_utf16().chain(padding.map(u16::from));
            code_units.for_each(|code_unit| encoded.extend_from_slice(&code_unit.to_le_bytes()));
        } else {
            encoded.extend(text.bytes().chain(padding));
        }

        let result = self.write_variable_length_value(&encoded);
        self.encoding_buffer = encoded;
        result
    }

    /// Writes `cell` as the binding's C type, by formatting `cell` and parsing the text.
    fn write_converted_cell(&mut self, cell: CellValue<'_>) -> Result<()> {
        let mut text_buffer = Vec::new();
        let text = format_cell(cell, &mut text_buffer);

        let c_type = self.binding.c_type;
        let build_error = || {
            let message = format!("'{text}' cannot be converted to C type {c_type}.");
            Diagnostic::from_driver(sql_state::RESTRICTED_DATA_TYPE, message)
        };

        match c_type {
            CHAR | WCHAR | BINARY if self.data_type.is_decimal() => {
                self.write_text(&format_teradata_number(text, self.data_type))
            }
            CHAR | WCHAR | BINARY => self.write_text(text),
            DOUBLE => self.write_fixed_length_value(&text.parse::<f64>().map_err(|_| build_error())?.to_le_bytes()),
            FLOAT => self.write_fixed_length_value(&text.parse::<f32>().map_err(|_| build_error())?.to_le_bytes()),
            DATE => {
                let date = parse_date_prefix(text).ok_or_else(build_error)?;
                self.write_fixed_length_value(encode_date(date.into()).as_flattened())
            }
            TIME => {
                let time = parse_time_suffix(text).ok_or_else(build_error)?;
                if time.fraction.contains(|digit| digit != '0') {
                    self.warning_state.get_or_insert(sql_state::FRACTIONAL_TRUNCATION);
                }
                self.write_fixed_length_value(encode_u16_fields([time.hour, time.minute, time.second]).as_flattened())
            }
            // The zone offset is discarded without a warning.
            TIMESTAMP => {
                let (date, time) = parse_date_prefix(text).zip(parse_time_suffix(text)).ok_or_else(build_error)?;
                let nanoseconds = format!("{:0<9}", time.fraction).parse().map_err(|_| build_error())?;
                let time_fields = [time.hour, time.minute, time.second];
                self.write_fixed_length_value(encode_timestamp(date.into(), time_fields, nanoseconds).as_flattened())
            }
            _ => {
                let byte_width = c_type::get_integer_size(c_type).ok_or_else(build_error)?;
                let integer = convert_to_integer(&Value::Text(text.into()), byte_width as u8)?;
                self.write_fixed_length_value(&integer.to_le_bytes()[..byte_width])
            }
        }
    }
}

impl CellConsumer for ColumnWriter<'_> {
    #[inline(always)]
    fn consume_cell(&mut self, cell: CellValue<'_>) -> Result<()> {
        match (cell, self.binding.c_type) {
            (CellValue::Null, _) => {
                self.captured_value = None;
                self.finish_row(NULL_DATA)
            }
            (CellValue::Integer(integer), SBIGINT) => self.write_fixed_length_value(&integer.to_le_bytes()),
            (CellValue::Integer(integer), SLONG) if i32::try_from(integer).is_ok() => {
                self.write_fixed_length_value(&(integer as i32).to_le_bytes())
            }
            (CellValue::Integer(integer), SSHORT) if i16::try_from(integer).is_ok() => {
                self.write_fixed_length_value(&(integer as i16).to_le_bytes())
            }
            (CellValue::Float(float), DOUBLE) => self.write_fixed_length_value(&float.to_le_bytes()),
            (CellValue::Text(text), CHAR | WCHAR) if !self.data_type.is_decimal() => self.write_text(text),
            (CellValue::Bytes(bytes), BINARY) => self.write_variable_length_value(bytes),
            (CellValue::Decimal { unscaled, scale }, CHAR) => {
                self.write_variable_length_value(format_decimal(unscaled, scale, &mut [0; DECIMAL_BUFFER_BYTES]))
            }
            (CellValue::Date(epoch_days), DATE) => {
                self.write_fixed_length_value(encode_date(CivilDate::from_epoch_days(epoch_days)).as_flattened())
            }
            (CellValue::Timestamp(epoch_micros), CHAR) => {
                self.write_variable_length_value(&format_timestamp(epoch_micros))
            }
            (CellValue::Timestamp(epoch_micros), TIMESTAMP) => {
                let CivilTimestamp { date, hour, minute, second, microsecond } =
                    CivilTimestamp::from_epoch_micros(epoch_micros);
                self.write_fixed_length_value(
                    encode_timestamp(date, [hour, minute, second], microsecond * 1000).as_flattened(),
                )
            }
            _ => self.write_converted_cell(cell),
        }
    }
}

#[inline(always)]
fn encode_u16_fields(fields: [u32; 3]) -> [[u8; 2]; 3] {
    fields.map(|field| (field as u16).to_le_bytes())
}

/// Encodes a SQL_DATE_STRUCT.
#[inline(always)]
fn encode_date(date: CivilDate) -> [[u8; 2]; 3] {
    encode_u16_fields([date.year, date.month, date.day])
}

/// Encodes a SQL_TIMESTAMP_STRUCT, with its six 16-bit fields packed into three 32-bit words.
#[inline(always)]
fn encode_timestamp(date: CivilDate, [hour, minute, second]: [u32; 3], nanoseconds: u32) -> [[u8; 4]; 4] {
    [date.year | date.month << 16, date.day | hour << 16, minute | second << 16, nanoseconds].map(u32::to_le_bytes)
}

/// Parses the time at the end of `text`. Text without a time, such as a date, yields midnight.
fn parse_time_suffix(text: &str) -> Option<TimeOfDay<'_>> {
    TimeOfDay::parse(text.rsplit(' ').next().filter(|suffix| suffix.contains(':')).unwrap_or(MIDNIGHT))
}

/// Formats a decimal as Teradata does: with no leading zero, and with an exponent for a long floating NUMBER.
fn format_teradata_number<'a>(plain_text: &'a str, data_type: &SqlType) -> Cow<'a, str> {
    if *data_type == SqlType::NUMBER
        && plain_text.len() > MAX_PLAIN_NUMBER_LENGTH
        && let Ok(number) = plain_text.parse::<BigDecimal>()
    {
        return number.normalized().to_scientific_notation().to_uppercase().into();
    }

    match plain_text.split_once("0.") {
        Some((sign @ ("" | "-"), fraction)) => format!("{sign}.{fraction}").into(),
        _ => plain_text.into(),
    }
}
