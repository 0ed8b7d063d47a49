//! UTF-8 validation and byte order marks. Arrow's own validation is slower on non-ASCII text.
#![allow(unsafe_code)]

use arrow_array::{BinaryArray, StringArray};

/// The UTF-8 byte order mark, which some editors write at the start of a file.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Returns `bytes` without a leading byte order mark.
pub fn strip_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes)
}

/// Returns a string array that shares the buffers of `values`, or `None` if any value is not valid UTF-8.
pub fn to_string_array(values: &BinaryArray) -> Option<StringArray> {
    if !are_values_valid(values.value_data(), values.value_offsets()) {
        return None;
    }

    let (offsets, bytes, nulls) = values.clone().into_parts();
    // SAFETY: the parts come from a valid binary array, and each value has just been validated as UTF-8.
    Some(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
}

/// Returns true if the part of `bytes` that `offsets` cover is UTF-8, and each offset is on a character boundary.
pub(crate) fn are_values_valid(bytes: &[u8], offsets: &[i32]) -> bool {
    let (Some(&start), Some(&end)) = (offsets.first(), offsets.last()) else {
        return true;
    };

    let value_bytes = &bytes[start as usize..end as usize];
    if value_bytes.is_ascii() {
        return true;
    }

    simdutf8::basic::from_utf8(value_bytes).is_ok()
        && offsets.iter().all(|&offset| offset == end || is_character_start(bytes[offset as usize]))
}

/// Returns true unless `byte` is a UTF-8 continuation byte.
#[inline(always)]
pub(crate) fn is_character_start(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn validation_agrees_with_the_standard_library(text in "[aé東😀]{0,6}", indices: [prop::sample::Index; 4]) {
            let mut offsets = indices.map(|index| index.index(text.len() + 1));
            offsets.sort_unstable();
            let values: Vec<_> = offsets.array_windows().map(|&[start, end]| &text.as_bytes()[start..end]).collect();

            let is_valid = values[1..].iter().all(|value| str::from_utf8(value).is_ok());

            prop_assert_eq!(to_string_array(&BinaryArray::from(values).slice(1, 2)).is_some(), is_valid);
        }
    }
}
