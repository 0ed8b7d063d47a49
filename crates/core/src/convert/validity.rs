//! Tracks which rows of a column are NULL and which failed to convert.

use arrow_buffer::{BooleanBuffer, NullBuffer};

use crate::conversion_error::ConversionError;

/// A value that failed to convert.
pub(super) struct FailedValue {
    pub(super) row_index: usize,
    pub(super) error: ConversionError,
    /// The value as text, if it could be read.
    pub(super) text: Option<String>,
}

/// The NULL and failed rows of the batch that is being built.
#[derive(Default)]
pub(super) struct RowValidity {
    /// The indices of the NULL rows, which include the failed rows.
    pub(super) null_rows: Vec<u32>,
    pub(super) failed_values: Vec<FailedValue>,
}

impl RowValidity {
    /// Records that the value `text` at `row_index` failed with `error`, and marks the row as NULL.
    #[cold]
    pub(super) fn reject_value(&mut self, row_index: usize, error: ConversionError, text: &[u8]) {
        let text = Some(String::from_utf8_lossy(text).into_owned());

        self.null_rows.push(row_index as u32);
        self.failed_values.push(FailedValue { row_index, error, text });
    }

    /// Appends each of `inputs` to `values` through `convert`. `append_text` renders an input that fails.
    #[inline]
    pub(super) fn convert_values<Input: Copy, Value: Default>(
        &mut self,
        values: &mut Vec<Value>,
        inputs: impl Iterator<Item = Option<Input>>,
        convert: impl Fn(Input) -> Result<Value, ConversionError>,
        append_text: impl Fn(Input, &mut Vec<u8>),
    ) {
        let first_row_index = values.len();

        values.extend(inputs.enumerate().map(|(index, input)| {
            let Some(input) = input else {
                self.null_rows.push((first_row_index + index) as u32);
                return Value::default();
            };

            convert(input).unwrap_or_else(|error| {
                let mut text = Vec::new();
                append_text(input, &mut text);
                self.reject_value(first_row_index + index, error, &text);
                Value::default()
            })
        }));
    }

    /// Returns the validity bitmap of `row_count` rows, or `None` if no row is NULL, and clears the NULL rows.
    pub(super) fn take_null_buffer(&mut self, row_count: usize) -> Option<NullBuffer> {
        if self.null_rows.is_empty() {
            return None;
        }

        // One byte per row is set first, because successive bit updates in one byte would form a dependency chain.
        let mut validity_bytes = vec![1u8; row_count.next_multiple_of(8)];
        for row_index in self.null_rows.drain(..) {
            validity_bytes[row_index as usize] = 0;
        }

        let (chunks, _) = validity_bytes.as_chunks();
        let bitmap: Vec<u8> = chunks.iter().map(|&chunk| pack_bits(chunk)).collect();
        Some(NullBuffer::new(BooleanBuffer::new(bitmap.into(), 0, row_count)))
    }
}

/// Packs eight bytes that are each 0 or 1 into one byte, with the first in the least significant bit.
#[inline]
fn pack_bits(bytes: [u8; 8]) -> u8 {
    /// Multiplying by this value moves the low bit of each byte into the most significant byte.
    const GATHER_MULTIPLIER: u64 = 0x0102_0408_1020_4080;

    (u64::from_le_bytes(bytes).wrapping_mul(GATHER_MULTIPLIER) >> 56) as u8
}
