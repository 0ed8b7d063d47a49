//! Builds the arrays of the formats that are decoded one value at a time.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int64Array,
    StringArray, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use tdferry_core::{BadValue, BadValueKind, HiveType, convert::ConversionError, decimal, utf8};

use super::timestamp_decoder::TimestampDecoder;
use crate::primitives::time_units::EpochTime;

/// The trailing padding of a buffer, which allows a fixed-size copy of a short value.
pub const COPY_PADDING_BYTES: usize = 32;
/// The limit on the string capacity that is reserved for the next batch.
const MAX_RESERVED_STRING_BYTES: usize = 2 << 20;

/// A value that could not be decoded.
pub struct RejectedValue {
    pub row: usize,
    pub error: ConversionError,
    /// The value, formatted for an error message.
    pub text: String,
}

impl RejectedValue {
    /// Creates the rejected value for a decimal in `row` with the unscaled value `unscaled` and `scale`.
    pub fn from_decimal(row: usize, error: ConversionError, unscaled: i128, scale: i64) -> Self {
        Self { row, error, text: format!("{unscaled}E{}", scale.saturating_neg()) }
    }

    pub fn into_bad_value(self, column_index: usize, hive_type: HiveType) -> BadValue {
        self.error.to_bad_value(self.row, column_index, hive_type, Some(self.text))
    }
}

/// Accumulates the values of one column. Integers of every width become BIGINT.
pub struct ColumnBuilder {
    pub hive_type: HiveType,
    validity: Vec<bool>,
    integers: Vec<i64>,
    decimals: Vec<i128>,
    offsets: Vec<i32>,
    /// The concatenated string or binary values.
    pub value_bytes: Vec<u8>,
    rejected_values: Vec<RejectedValue>,
}

impl ColumnBuilder {
    pub fn new(hive_type: HiveType) -> Self {
        Self {
            hive_type,
            validity: Vec::new(),
            integers: Vec::new(),
            decimals: Vec::new(),
            offsets: vec![0],
            value_bytes: Vec::new(),
            rejected_values: Vec::new(),
        }
    }

    /// Returns the number of rows.
    pub fn len(&self) -> usize {
        self.validity.len()
    }

    /// Returns the size of the accumulated values in bytes.
    pub fn get_byte_size(&self) -> usize {
        size_of_val(&self.integers[..])
            + size_of_val(&self.decimals[..])
            + size_of_val(&self.offsets[..])
            + self.value_bytes.len()
    }

    #[inline]
    pub fn append_null(&mut self) {
        self.validity.push(false);
        match self.hive_type {
            HiveType::Decimal { .. } => self.decimals.push(0),
            HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String | HiveType::Binary => {
                self.offsets.push(self.value_bytes.len() as i32);
            }
            _ => self.integers.push(0),
        }
    }

    /// Appends an integer, a boolean, a day number, a count of microseconds, or the bits of a float.
    #[inline]
    pub fn append_integer(&mut self, value: i64) {
        self.validity.push(true);
        self.integers.push(value);
    }

    /// Appends the integer in `result`, or rejects the value with the text that `format_value` returns.
    #[inline]
    pub fn append_result(&mut self, result: Result<i64, ConversionError>, format_value: impl FnOnce() -> String) {
        match result {
            Ok(value) => self.append_integer(value),
            Err(error) => self.append_rejected_value(RejectedValue { row: self.len(), error, text: format_value() }),
        }
    }

    #[inline]
    pub fn append_date(&mut self, stored_day: i64, decoder: &TimestampDecoder) {
        self.append_result(decoder.decode_date(stored_day).map(i64::from), || format!("epoch day {stored_day}"));
    }

    #[inline]
    pub fn append_timestamp(&mut self, time: EpochTime, decoder: &TimestampDecoder) {
        self.append_result(decoder.decode_timestamp(time), || decoder.format_timestamp(time));
    }

    /// Appends a decimal with `stored_scale`, whose unscaled value is `bytes` in big-endian two's complement.
    #[inline]
    pub fn append_decimal(&mut self, bytes: &[u8], stored_scale: i64) {
        let HiveType::Decimal { precision, scale } = self.hive_type else { return self.append_null() };

        let sign = i128::from(bytes.first().unwrap_or(&0).cast_signed() >> 7);
        let (high_bytes, low_bytes) = bytes.split_at(bytes.len().saturating_sub(size_of::<i128>()));
        let unscaled = low_bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte));
        let is_in_range = high_bytes.iter().all(|&byte| byte == sign as u8) && unscaled >> 127 == sign;
        let result = if is_in_range {
            decimal::rescale_decimal(unscaled, stored_scale, precision, scale)
        } else {
            Err(ConversionError::OutOfRange)
        };

        match result {
            Ok(value) => {
                self.validity.push(true);
                self.decimals.push(value);
            }
            Err(error) => {
                self.append_rejected_value(RejectedValue::from_decimal(self.len(), error, unscaled, stored_scale))
            }
        }
    }

    /// Appends a string or binary value.
    #[inline]
    pub fn append_bytes(&mut self, bytes: &[u8]) {
        self.value_bytes.extend_from_slice(bytes);
        self.finish_value();
    }

    /// Completes a value that the caller appended directly to `value_bytes`.
    #[inline]
    pub fn finish_value(&mut self) {
        self.validity.push(true);
        self.offsets.push(self.value_bytes.len() as i32);
    }

    /// Appends the `spans` of `source`, which ends with [`COPY_PADDING_BYTES`] of padding.
    ///
    /// A value that equals `null_marker` is NULL.
    #[inline]
    pub fn append_spans(
        &mut self,
        source: &[u8],
        spans: impl ExactSizeIterator<Item = Range<usize>> + Clone,
        null_marker: &[u8],
    ) {
        let first_row = self.len();
        let mut end = self.value_bytes.len();
        let total_length: usize = spans.clone().map(|span| span.len()).sum();
        self.value_bytes.resize(end + total_length + COPY_PADDING_BYTES, 0);
        self.validity.resize(first_row + spans.len(), true);
        self.offsets.resize(first_row + 1 + spans.len(), 0);

        // The first eight bytes of the marker are compared as one integer, without a branch.
        let (marker_prefix, marker_suffix) = null_marker.split_at(null_marker.len().min(8));
        let prefix_word = marker_prefix.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let prefix_mask = marker_prefix.iter().fold(0u64, |mask, _| mask << 8 | 0xff);

        let output = &mut self.value_bytes[..];
        let rows = spans.zip(&mut self.validity[first_row..]).zip(&mut self.offsets[first_row + 1..]);
        for ((span, is_valid), end_offset) in rows {
            let window = &source[span.start..span.start + COPY_PADDING_BYTES];
            let length = span.end - span.start;
            let has_marker_prefix =
                window.first_chunk().is_some_and(|&prefix| u64::from_le_bytes(prefix) & prefix_mask == prefix_word);
            *is_valid = !(has_marker_prefix
                & (length == null_marker.len())
                & (marker_suffix.is_empty() || source[span.clone()] == *null_marker));

            if length <= COPY_PADDING_BYTES {
                output[end..end + COPY_PADDING_BYTES].copy_from_slice(window);
            } else {
                output[end..end + length].copy_from_slice(&source[span]);
            }
            end += length * usize::from(*is_valid);
            *end_offset = end as i32;
        }
        self.value_bytes.truncate(end);
    }

    /// Truncates a string or binary column to `row_count` values.
    pub fn truncate_strings(&mut self, row_count: usize) {
        self.validity.truncate(row_count);
        self.offsets.truncate(row_count + 1);
        self.value_bytes.truncate(self.offsets[row_count] as usize);
    }

    /// Returns the array and resets the builder. Rejected values are appended to `bad_values` under `column_index`.
    pub fn finish_array(&mut self, column_index: usize, bad_values: &mut Vec<BadValue>) -> ArrayRef {
        let hive_type = self.hive_type;
        let nulls = self.take_nulls();
        bad_values.extend(self.rejected_values.drain(..).map(|value| value.into_bad_value(column_index, hive_type)));

        let integers = self.integers.iter().copied();
        let array: ArrayRef = match hive_type {
            HiveType::Boolean => Arc::new(BooleanArray::new(integers.map(|value| value != 0).collect(), nulls)),
            HiveType::Float => {
                Arc::new(Float32Array::new(integers.map(|bits| f32::from_bits(bits as u32)).collect(), nulls))
            }
            HiveType::Double => {
                Arc::new(Float64Array::new(integers.map(|bits| f64::from_bits(bits as u64)).collect(), nulls))
            }
            HiveType::Date => Arc::new(Date32Array::new(integers.map(|day| day as i32).collect(), nulls)),
            HiveType::Timestamp => Arc::new(TimestampMicrosecondArray::new(integers.collect(), nulls)),
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt => {
                Arc::new(Int64Array::new(integers.collect(), nulls))
            }
            HiveType::Decimal { .. } => Arc::new(
                Decimal128Array::new(self.decimals.drain(..).collect(), nulls)
                    .with_data_type(hive_type.to_arrow_type()),
            ),
            HiveType::Binary => Arc::new(self.take_binary_array(nulls)),
            HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String => {
                Arc::new(decode_utf8_array(&self.take_binary_array(nulls), column_index, bad_values))
            }
        };

        self.integers.clear();
        array
    }

    #[cold]
    fn append_rejected_value(&mut self, value: RejectedValue) {
        self.rejected_values.push(value);
        self.append_null();
    }

    fn take_nulls(&mut self) -> Option<NullBuffer> {
        let bitmap: Vec<u8> = self.validity.chunks(8).map(pack_flags).collect();
        let nulls = NullBuffer::new(BooleanBuffer::new(bitmap.into(), 0, self.len()));
        self.validity.clear();

        (nulls.null_count() > 0).then_some(nulls)
    }

    fn take_binary_array(&mut self, nulls: Option<NullBuffer>) -> BinaryArray {
        let offsets = OffsetBuffer::new(self.offsets.clone().into());
        self.offsets.truncate(1);

        let expected_bytes = self.value_bytes.len().min(MAX_RESERVED_STRING_BYTES);
        let next_buffer = Vec::with_capacity(expected_bytes + expected_bytes / 8);
        BinaryArray::new(offsets, std::mem::replace(&mut self.value_bytes, next_buffer).into(), nulls)
    }
}

/// Packs up to eight `flags` into a byte, least significant bit first.
fn pack_flags(flags: &[bool]) -> u8 {
    /// Multiplying by this constant gathers the low bit of each byte in the top byte.
    const GATHER_MULTIPLIER: u64 = 0x0102_0408_1020_4080;

    match flags.first_chunk::<8>() {
        Some(flags) => (u64::from_le_bytes(flags.map(u8::from)).wrapping_mul(GATHER_MULTIPLIER) >> 56) as u8,
        None => flags.iter().rfold(0, |bits, &flag| bits << 1 | u8::from(flag)),
    }
}

/// Converts `values` to strings. A value that is not UTF-8 becomes NULL and is appended to `bad_values`.
pub fn decode_utf8_array(values: &BinaryArray, column_index: usize, bad_values: &mut Vec<BadValue>) -> StringArray {
    if let Some(strings) = utf8::to_string_array(values) {
        return strings;
    }

    let strings = values.iter().enumerate().map(|(row, value)| {
        let bytes = value?;
        let text = str::from_utf8(bytes).ok();
        if text.is_none() {
            bad_values.push(BadValue {
                kind: BadValueKind::Invalid,
                row_index: row,
                column_index,
                text: Some(String::from_utf8_lossy(bytes).into()),
                reason: "is not valid UTF-8".into(),
                hint: Some("If the file is text, specify its encoding with --input-encoding."),
            });
        }
        text
    });
    strings.collect()
}
