//! The fast path for text values that are stored in one buffer: a branch-free copy, followed by one validation of all
//! values.

use super::{text_rule::TextRule, values::ValueBuffers};
use crate::utf8;

/// A copy of this fixed size takes a few instructions, so shorter values are copied at this size and then truncated.
const FIXED_COPY_BYTES: usize = 64;

/// The location of one text value in a buffer.
#[derive(Clone, Copy)]
pub struct TextSpan {
    /// The offset of the value's first byte.
    pub start: usize,
    /// The length of the value in bytes. It is ignored if the value is NULL.
    pub length: usize,
    /// True if the value is NULL.
    pub is_null: bool,
}

impl TextSpan {
    /// Returns the bytes of the value in `buffer`, or `None` if the value is NULL.
    #[inline]
    pub(super) fn get_value(self, buffer: &[u8]) -> Option<&[u8]> {
        if self.is_null { None } else { Some(&buffer[self.start..][..self.length]) }
    }
}

/// The minimum and maximum byte length of the non-NULL values that were copied.
struct LengthBounds {
    min: usize,
    max: usize,
}

/// Appends the values of `spans` and returns true if all are UTF-8 and guaranteed to satisfy `text_rule` unchanged.
/// Otherwise restores `values` and `null_rows`, and returns false.
#[inline]
pub(super) fn try_copy_spans(
    buffer: &[u8],
    spans: impl ExactSizeIterator<Item = TextSpan>,
    text_rule: &TextRule,
    values: &mut ValueBuffers,
    null_rows: &mut Vec<u32>,
) -> bool {
    let initial_byte_count = values.bytes.len();
    let initial_offset_count = values.offsets.len();
    let initial_null_count = null_rows.len();

    let lengths = copy_spans(buffer, spans, values, null_rows);
    let is_ascii = values.bytes[initial_byte_count..].is_ascii();

    if let Some(conforming_lengths) = text_rule.get_conforming_lengths(is_ascii)
        && lengths.min >= *conforming_lengths.start()
        && lengths.max <= *conforming_lengths.end()
        && (is_ascii || utf8::are_values_valid(&values.bytes, &values.offsets[initial_offset_count - 1..]))
    {
        return true;
    }

    values.bytes.truncate(initial_byte_count);
    values.offsets.truncate(initial_offset_count);
    null_rows.truncate(initial_null_count);
    false
}

/// Appends the values of `spans` without validating them.
#[inline]
fn copy_spans(
    buffer: &[u8],
    spans: impl ExactSizeIterator<Item = TextSpan>,
    values: &mut ValueBuffers,
    null_rows: &mut Vec<u32>,
) -> LengthBounds {
    let ValueBuffers { offsets, bytes, .. } = values;
    let mut row_index = offsets.len() as u32 - 1;
    let mut lengths = LengthBounds { min: usize::MAX, max: 0 };

    let mut null_count = null_rows.len();
    null_rows.resize(null_count + spans.len(), 0);

    offsets.extend(spans.map(|span| {
        let length = span.length * usize::from(!span.is_null);
        let end = bytes.len() + length;
        match buffer[span.start..].first_chunk::<FIXED_COPY_BYTES>() {
            Some(chunk) if length <= FIXED_COPY_BYTES => bytes.extend_from_slice(chunk),
            _ => bytes.extend_from_slice(&buffer[span.start..][..length]),
        }
        bytes.truncate(end);

        // `row_index` is stored unconditionally, but `null_count` advances only for a NULL, which avoids a branch.
        null_rows[null_count] = row_index;
        null_count += usize::from(span.is_null);
        row_index += 1;

        // All bits of the mask are set for a NULL, so that a NULL does not lower the minimum.
        let null_mask = usize::from(span.is_null).wrapping_neg();
        lengths.min = lengths.min.min(length | null_mask);
        lengths.max = lengths.max.max(length);

        end as i32
    }));

    null_rows.truncate(null_count);
    lengths
}
