//! Reads the values of a statement's parameters from the application's buffers.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use rusqlite::types::Value;

use super::{
    buffer::{Binding, borrow_input},
    constants::{
        c_type::{self, BINARY, CHAR, DATE, DOUBLE, FLOAT, TIME, TIMESTAMP, WCHAR},
        indicator::{DATA_AT_EXEC, LEN_DATA_AT_EXEC_OFFSET, NTS, NULL_DATA},
    },
};
use crate::error::{Diagnostic, Result, sql_state};

/// A statement's parameter bindings, with the attributes that describe their layout.
pub struct ParameterSet {
    /// The binding of each parameter, by its number.
    pub bindings: BTreeMap<u16, Binding>,
    /// The number of parameter rows.
    pub row_count: usize,
    /// The size in bytes of a row for row-wise binding, or 0 for column-wise binding.
    pub row_size: usize,
    /// Points to an offset that is added to every bound address. May be null.
    pub bind_offset: *const usize,
    /// The values that SQLPutData has supplied, in order. The last value may be incomplete.
    streamed_values: Vec<StreamedValue>,
}

/// The value of a data-at-execution parameter.
struct StreamedValue {
    parameter_number: u16,
    bytes: Vec<u8>,
}

impl Default for ParameterSet {
    fn default() -> Self {
        Self {
            bindings: BTreeMap::new(),
            row_count: 1,
            row_size: 0,
            bind_offset: std::ptr::null(),
            streamed_values: Vec::new(),
        }
    }
}

impl ParameterSet {
    /// Discards the values that SQLPutData supplied for the previous execution.
    pub fn clear_streamed_values(&mut self) {
        self.streamed_values.clear();
    }

    /// Returns true if any parameter is a data-at-execution parameter.
    pub fn has_streamed_parameters(&self) -> bool {
        self.iter_streamed_parameters().next().is_some()
    }

    /// Starts the value of the next data-at-execution parameter, and returns the token of its binding.
    ///
    /// Returns `None` if all values have been supplied.
    pub fn start_next_streamed_value(&mut self) -> Option<*mut u8> {
        let (&parameter_number, binding) = self.iter_streamed_parameters().nth(self.streamed_values.len())?;
        let token = binding.data;

        self.streamed_values.push(StreamedValue { parameter_number, bytes: Vec::new() });
        Some(token)
    }

    /// Appends the chunk that `data` and `length` describe to the last of `streamed_values`.
    pub fn append_streamed_chunk(&mut self, data: *const u8, length: isize) -> Result<()> {
        let Some(value) = self.streamed_values.last_mut() else {
            let message = "SQLPutData was called before SQLParamData selected a parameter.";
            return Err(Diagnostic::from_driver(sql_state::FUNCTION_SEQUENCE_ERROR, message));
        };

        let c_type = self.bindings[&value.parameter_number].c_type;
        // SAFETY: ODBC requires the chunk to have `length` bytes, or to be NUL-terminated.
        value.bytes.extend_from_slice(unsafe { borrow_input(data, length, c_type) });
        Ok(())
    }

    /// Returns the values of all parameters for each row.
    pub fn read_rows(&self) -> Result<Vec<Vec<Value>>> {
        let read_row = |row_index| {
            self.bindings.iter().map(|(&number, binding)| self.read_value(number, binding, row_index)).collect()
        };
        (0..self.row_count).map(read_row).collect()
    }

    fn read_value(&self, parameter_number: u16, binding: &Binding, row_index: usize) -> Result<Value> {
        if let Some(value) = self.streamed_values.iter().find(|value| value.parameter_number == parameter_number) {
            return decode_value(&value.bytes, binding.c_type);
        }

        let row_binding = self.get_row_binding(binding, row_index);
        match read_indicator(&row_binding) {
            NULL_DATA => Ok(Value::Null),
            // SAFETY: ODBC requires each row's buffer to contain a value of the length that its indicator specifies.
            length => decode_value(unsafe { borrow_input(row_binding.data, length, binding.c_type) }, binding.c_type),
        }
    }

    fn iter_streamed_parameters(&self) -> impl Iterator<Item = (&u16, &Binding)> {
        self.bindings.iter().filter(|(_, binding)| {
            matches!(read_indicator(&self.get_row_binding(binding, 0)), DATA_AT_EXEC | ..=LEN_DATA_AT_EXEC_OFFSET)
        })
    }

    /// Returns `binding` with its pointers moved to the value and indicator of row `row_index`.
    fn get_row_binding(&self, binding: &Binding, row_index: usize) -> Binding {
        // SAFETY: ODBC requires the offset to remain valid while the attribute points to it.
        let bind_offset = unsafe { self.bind_offset.as_ref() }.copied().unwrap_or(0);

        let locate = |base: *mut u8, column_wise_stride: usize| {
            let stride = if self.row_size == 0 { column_wise_stride } else { self.row_size };
            if base.is_null() { base } else { base.wrapping_add(bind_offset.wrapping_add(row_index * stride)) }
        };

        Binding {
            data: locate(binding.data, binding.get_value_stride()),
            indicator: locate(binding.indicator.cast(), size_of::<isize>()).cast(),
            ..*binding
        }
    }
}

/// Returns the indicator of one row's parameter. A parameter without an indicator is NUL-terminated.
fn read_indicator(row_binding: &Binding) -> isize {
    if row_binding.indicator.is_null() {
        return NTS;
    }

    // SAFETY: ODBC requires a non-null indicator array to have an element for each row.
    unsafe { row_binding.indicator.read_unaligned() }
}

/// Decodes `bytes` as UTF-16 if `c_type` is WCHAR, and as UTF-8 otherwise.
pub fn decode_string(bytes: &[u8], c_type: i16) -> Result<String> {
    if c_type == WCHAR {
        String::from_utf16(&decode_u16_fields(bytes)).map_err(|_| Diagnostic::new_malformed_string())
    } else {
        String::from_utf8(bytes.into()).map_err(|_| Diagnostic::new_malformed_string())
    }
}

/// Converts one value of `c_type` to the form that SQLite stores.
fn decode_value(bytes: &[u8], c_type: i16) -> Result<Value> {
    let format_date = |fields: &[u16]| format!("{:04}-{:02}-{:02}", fields[0], fields[1], fields[2]);
    let format_time = |fields: &[u16]| format!("{:02}:{:02}:{:02}", fields[0], fields[1], fields[2]);

    Ok(match c_type {
        CHAR | WCHAR => Value::Text(decode_string(bytes, c_type)?),
        BINARY => Value::Blob(bytes.into()),
        DOUBLE => Value::Real(f64::from_bits(decode_u64(bytes))),
        FLOAT => Value::Real(f32::from_bits(decode_u64(bytes) as u32).into()),
        DATE => Value::Text(format_date(&decode_u16_fields(bytes))),
        TIME => Value::Text(format_time(&decode_u16_fields(bytes))),
        TIMESTAMP => {
            // SQL_TIMESTAMP_STRUCT has six 16-bit fields and a 32-bit number of nanoseconds.
            let fields = decode_u16_fields(bytes);
            let nanoseconds = u32::from(fields[6]) | u32::from(fields[7]) << 16;
            Value::Text(format!("{} {}.{nanoseconds:09}", format_date(&fields), format_time(&fields[3..])))
        }
        _ => {
            let Some(byte_width) = c_type::get_integer_size(c_type) else {
                return Err(Diagnostic::new_unsupported(format!("Parameters of C type {c_type} are not supported.")));
            };
            // The two shifts extend the sign.
            let unused_bits = 64 - 8 * byte_width;
            Value::Integer(decode_u64(bytes).cast_signed() << unused_bits >> unused_bits)
        }
    })
}

fn decode_u16_fields(bytes: &[u8]) -> Vec<u16> {
    bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect()
}

/// Decodes the first eight of `bytes`, or all of them if there are fewer, as a little-endian integer.
fn decode_u64(bytes: &[u8]) -> u64 {
    let mut padded = [0; size_of::<u64>()];
    for (output, byte) in padded.iter_mut().zip(bytes) {
        *output = *byte;
    }
    u64::from_le_bytes(padded)
}
