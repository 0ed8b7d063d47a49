//! Access to memory that the application owns.
#![allow(unsafe_code)]

use super::constants::c_type::{self, CHAR, WCHAR};

/// The buffers that the application has bound to a column or parameter: a value and an indicator for each row.
#[derive(Clone, Copy)]
pub struct Binding {
    /// The C type of the values.
    pub c_type: i16,
    /// The first row's value.
    pub data: *mut u8,
    /// The size in bytes of the buffer for one variable-length value.
    pub buffer_length: usize,
    /// The first row's length/indicator. May be null.
    pub indicator: *mut isize,
}

impl Binding {
    /// Creates a binding from the arguments of an ODBC call. A negative `buffer_length` is treated as 0.
    pub fn new(c_type: i16, data: *mut u8, buffer_length: isize, indicator: *mut isize) -> Self {
        Self { c_type, data, buffer_length: buffer_length.max(0) as usize, indicator }
    }

    /// Returns the distance in bytes between the values of consecutive rows in a column-wise array.
    pub fn get_value_stride(&self) -> usize {
        c_type::get_fixed_size(self.c_type).unwrap_or(self.buffer_length)
    }
}

/// Writes `value` through an output pointer, unless the application passed null.
pub fn write_output<T>(output: *mut T, value: T) {
    if !output.is_null() {
        // SAFETY: ODBC requires a non-null output pointer to be valid for a write of its type.
        unsafe { output.write_unaligned(value) };
    }
}

/// Fills a status array of `row_count` elements with `get_status(row_index)`, unless the application passed null.
pub fn write_statuses(statuses: *mut u16, row_count: usize, get_status: impl Fn(usize) -> u16) {
    if !statuses.is_null() {
        for row_index in 0..row_count {
            write_output(statuses.wrapping_add(row_index), get_status(row_index));
        }
    }
}

/// Borrows an input value. A variable-length value has `length` bytes, or is NUL-terminated if `length` is negative.
///
/// # Safety
/// `data` must be null or point to such a value of `c_type`.
pub unsafe fn borrow_input<'a>(data: *const u8, length: isize, c_type: i16) -> &'a [u8] {
    if data.is_null() {
        return &[];
    }

    let byte_count = match c_type::get_fixed_size(c_type) {
        Some(fixed_size) => fixed_size,
        None if length >= 0 => length.cast_unsigned(),
        None => {
            let unit_size = c_type::get_code_unit_size(c_type);
            // SAFETY: the caller guarantees that every byte up to and including the terminator is readable.
            let is_terminator = |offset: usize| (0..unit_size).all(|index| unsafe { *data.add(offset + index) } == 0);
            (0..).step_by(unit_size).find(|&offset| is_terminator(offset)).unwrap_or(0)
        }
    };

    // SAFETY: the caller guarantees that the value's `byte_count` bytes are readable.
    unsafe { std::slice::from_raw_parts(data, byte_count) }
}

/// Borrows an output buffer, which is empty if `data` is null.
///
/// # Safety
/// `data` must be null or point to `length` writable bytes that are not aliased during the borrow.
#[inline(always)]
pub unsafe fn borrow_output<'a>(data: *mut u8, length: usize) -> &'a mut [u8] {
    if data.is_null() {
        return &mut [];
    }

    // SAFETY: guaranteed by the caller.
    unsafe { std::slice::from_raw_parts_mut(data, length) }
}

/// Copies `bytes` to `output`, truncated to fit before the terminator of `c_type`. Returns the copied byte count.
#[inline(always)]
pub fn copy_with_terminator(bytes: &[u8], c_type: i16, output: &mut [u8]) -> usize {
    let terminator_size = match c_type {
        CHAR => 1,
        WCHAR => 2,
        _ => 0,
    };
    let Some(capacity) = output.len().checked_sub(terminator_size) else { return 0 };

    // A UTF-16 code unit is never split.
    let copied_count = bytes.len().min(if c_type == WCHAR { capacity & !1 } else { capacity });
    output[..copied_count].copy_from_slice(&bytes[..copied_count]);
    for byte in &mut output[copied_count..copied_count + terminator_size] {
        *byte = 0;
    }
    copied_count
}
