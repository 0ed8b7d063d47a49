//! The exported ODBC functions. The ODBC specification documents their parameters.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

/// Exports each function twice: under its narrow name for UTF-8 strings, and under its wide name for UTF-16 strings.
///
/// In `fn Narrow | Wide<encoding>(parameters) { body }`, the body has a [`StringEncoding`] named `encoding` and
/// returns an ODBC return code.
macro_rules! export_narrow_and_wide {
    ($(fn $narrow_name:ident | $wide_name:ident <$encoding:ident> ($($parameters:tt)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $narrow_name($($parameters)*) -> i16 {
            let $encoding = super::StringEncoding::NARROW;
            $body
        }

        #[unsafe(no_mangle)]
        extern "C" fn $wide_name($($parameters)*) -> i16 {
            let $encoding = super::StringEncoding::WIDE;
            $body
        }
    )*};
}

mod connections;
mod handles;
mod requests;
mod results;

use super::{
    buffer::{borrow_input, borrow_output, copy_with_terminator, write_output},
    constants::c_type::{self, CHAR, WCHAR},
    handle::CallStatus,
    parameters::decode_string,
};
use crate::error::{Result, sql_state};

/// ODBC's SQLPOINTER, and the type of string arguments in either encoding.
type Pointer = *mut u8;

/// The encoding of a function's string arguments.
#[derive(Clone, Copy)]
struct StringEncoding {
    c_type: i16,
}

impl StringEncoding {
    const NARROW: Self = Self { c_type: CHAR };
    const WIDE: Self = Self { c_type: WCHAR };

    /// Reads a string argument of `length` code units, or a NUL-terminated string if `length` is negative.
    fn read_string(self, data: Pointer, length: impl Into<i32>) -> Result<String> {
        let byte_length = length.into() as isize * c_type::get_code_unit_size(self.c_type).cast_signed();
        // SAFETY: ODBC requires the string to have that length, or to be NUL-terminated if the length is negative.
        decode_string(unsafe { borrow_input(data, byte_length, self.c_type) }, self.c_type)
    }

    /// Writes `text` to `output`, and its untruncated length to `length_output`. Lengths are in code units.
    fn write_string(self, text: &str, output: Pointer, capacity: i16, length_output: *mut i16) -> CallStatus {
        self.write_string_with_unit_size(text, output, capacity, length_output, c_type::get_code_unit_size(self.c_type))
    }

    /// Writes a string attribute, which differs from [`Self::write_string`] in that lengths are in bytes.
    fn write_attribute(self, text: &str, output: Pointer, capacity: i16, length_output: *mut i16) -> CallStatus {
        self.write_string_with_unit_size(text, output, capacity, length_output, 1)
    }

    fn write_string_with_unit_size(
        self,
        text: &str,
        output: Pointer,
        capacity: i16,
        length_output: *mut i16,
        unit_size: usize,
    ) -> CallStatus {
        let encoded = if self.c_type == WCHAR {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else {
            text.as_bytes().to_vec()
        };
        write_output(length_output, (encoded.len() / unit_size).try_into().unwrap_or(i16::MAX));

        // SAFETY: ODBC requires the application's buffer to have `capacity` units.
        let buffer = unsafe { borrow_output(output, capacity.max(0) as usize * unit_size) };
        if !output.is_null() && copy_with_terminator(&encoded, self.c_type, buffer) < encoded.len() {
            return CallStatus::new_truncation_warning(sql_state::STRING_TRUNCATED);
        }
        CallStatus::Success
    }
}
