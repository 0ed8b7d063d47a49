//! Encodes Arrow arrays as records. The record sizes are computed first, and then the fields are written by column.

use std::{iter, path::Path};

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use tdferry_core::{HiveType, Result};

use super::{
    field_values::FieldValues,
    layout::RecordLayout,
    record_splitter::MAX_RECORD_BYTES,
    wire_type::{FieldSize, WireType},
};

/// The number of records in a chunk, which stays in the CPU cache while each column is written to it.
const CHUNK_ROWS: usize = 256;

/// Encodes batches as records that share one layout.
pub struct RecordEncoder<'a> {
    layout: &'a RecordLayout,
    hive_types: &'a [HiveType],
}

/// The sizes of the records of a batch.
struct RecordSizes {
    /// The fixed size of every record: null indicators, fixed-size fields and the length prefixes of other fields.
    fixed_bytes: usize,
    /// For each row, the total length of its variable-length values.
    variable_bytes: Vec<usize>,
    /// For each row, whether each of its values fits its field.
    encodable_rows: Vec<bool>,
}

/// The write position in the record of one row.
struct RecordCursor {
    row_index: usize,
    /// The offset in the output of the record's null indicators.
    record_offset: usize,
    /// The offset in the output of the next field.
    field_offset: usize,
}

impl<'a> RecordEncoder<'a> {
    /// Creates an encoder for arrays of `hive_types`, which correspond to the fields of `layout`.
    pub fn new(layout: &'a RecordLayout, hive_types: &'a [HiveType]) -> Self {
        Self { layout, hive_types }
    }

    /// Appends a record to `output` for each row of `arrays`, except for rows that do not fit the layout. Returns the
    /// indices of those skipped rows.
    pub fn encode_rows(&self, arrays: &[ArrayRef], output: &mut Vec<u8>) -> Result<Vec<usize>> {
        let row_count = arrays.first().map_or(0, |array| array.len());
        let lob_directory = self.layout.lob_directory.as_deref().unwrap_or(Path::new(""));
        let mut sizes = RecordSizes::new(self.layout, row_count);

        let mut columns = Vec::new();
        for ((array, &hive_type), &wire_type) in arrays.iter().zip(self.hive_types).zip(&self.layout.wire_types) {
            let values =
                FieldValues::from_array(array, hive_type, wire_type, lob_directory, &mut sizes.encodable_rows)?;
            sizes.add_column(array, &values, wire_type);
            columns.push(values);
        }

        let has_short_prefix = self.layout.framing.count_prefix_bytes() == size_of::<u16>();
        let max_record_bytes = if has_short_prefix { u16::MAX.into() } else { MAX_RECORD_BYTES };
        let (encoded_rows, skipped_rows): (Vec<_>, Vec<_>) = (0..row_count)
            .partition(|&row| sizes.encodable_rows[row] && sizes.count_record_bytes(row) <= max_record_bytes);

        let mut cursors = self.allocate_records(&encoded_rows, &sizes, output);
        for chunk_cursors in cursors.chunks_mut(CHUNK_ROWS) {
            for (field_index, (values, array)) in iter::zip(&columns, arrays).enumerate() {
                self.write_field(field_index, values, array, chunk_cursors, output);
            }
        }
        Ok(skipped_rows)
    }

    /// Appends a zeroed record with its length prefix and end mark for each of `row_indices`.
    fn allocate_records(&self, row_indices: &[usize], sizes: &RecordSizes, output: &mut Vec<u8>) -> Vec<RecordCursor> {
        let prefix_bytes = self.layout.framing.count_prefix_bytes();
        let end_mark_bytes = usize::from(self.layout.framing.has_end_mark());
        let indicator_bytes = self.layout.count_indicator_bytes();

        let mut offset = output.len();
        let total_bytes: usize =
            row_indices.iter().map(|&row| prefix_bytes + sizes.count_record_bytes(row) + end_mark_bytes).sum();
        output.resize(offset + total_bytes, 0);

        let mut cursors = Vec::with_capacity(row_indices.len());
        for &row_index in row_indices {
            let record_bytes = sizes.count_record_bytes(row_index);
            let record_offset = offset + prefix_bytes;
            output[offset..record_offset].copy_from_slice(&record_bytes.to_le_bytes()[..prefix_bytes]);

            offset = record_offset + record_bytes + end_mark_bytes;
            output[offset - end_mark_bytes..offset].fill(b'\n');

            cursors.push(RecordCursor { row_index, record_offset, field_offset: record_offset + indicator_bytes });
        }
        cursors
    }

    /// Writes the field at `field_index` and its null indicator to each record. Unwritten bytes must still be zero.
    fn write_field(
        &self,
        field_index: usize,
        values: &FieldValues<'_>,
        array: &ArrayRef,
        cursors: &mut [RecordCursor],
        output: &mut [u8],
    ) {
        let wire_type = self.layout.wire_types[field_index];
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);

        match values {
            FieldValues::Strided { bytes, stride } => {
                let write_values = match wire_type.get_field_size() {
                    FieldSize::Fixed(1) => write_strided_values::<1>,
                    FieldSize::Fixed(2) => write_strided_values::<2>,
                    FieldSize::Fixed(4) => write_strided_values::<4>,
                    FieldSize::Fixed(8) => write_strided_values::<8>,
                    _ => write_strided_values::<16>,
                };
                write_values(bytes, *stride, nulls, cursors, output);
            }
            FieldValues::Variable { offsets, bytes } => {
                write_variable_values(offsets, bytes, wire_type, nulls, cursors, output);
            }
        }

        if let Some(nulls) = nulls
            && self.layout.has_indicators
        {
            for cursor in cursors {
                let indicator = u8::from(nulls.is_null(cursor.row_index)) << (7 - field_index % 8);
                output[cursor.record_offset + field_index / 8] |= indicator;
            }
        }
    }
}

impl RecordSizes {
    fn new(layout: &RecordLayout, row_count: usize) -> Self {
        Self {
            fixed_bytes: layout.count_indicator_bytes(),
            variable_bytes: vec![0; row_count],
            encodable_rows: vec![true; row_count],
        }
    }

    /// Adds the size of each of `values` to its record, and marks the rows whose value exceeds `wire_type`.
    fn add_column(&mut self, array: &ArrayRef, values: &FieldValues<'_>, wire_type: WireType) {
        let prefix_bytes = match wire_type.get_field_size() {
            FieldSize::Fixed(_) => 0,
            FieldSize::Prefixed(prefix_bytes) => prefix_bytes,
        };
        let is_prefixed = prefix_bytes > 0;
        let max_value_bytes = wire_type.count_max_bytes() - prefix_bytes;
        self.fixed_bytes += if is_prefixed { prefix_bytes } else { max_value_bytes };

        let FieldValues::Variable { offsets, .. } = values else {
            return;
        };
        for (row_index, &[start, end]) in offsets.array_windows().enumerate() {
            if array.is_valid(row_index) {
                let length = (end - start) as usize;
                self.encodable_rows[row_index] &= length <= max_value_bytes;
                self.variable_bytes[row_index] += if is_prefixed { length } else { 0 };
            }
        }
    }

    /// Returns the size of the record of `row_index`, without its length prefix and end mark.
    #[inline]
    fn count_record_bytes(&self, row_index: usize) -> usize {
        self.fixed_bytes + self.variable_bytes[row_index]
    }
}

/// Copies the first `N` bytes of each row's slot in `bytes` to its record. The field of a NULL stays zero.
fn write_strided_values<const N: usize>(
    bytes: &[u8],
    stride: usize,
    nulls: Option<&NullBuffer>,
    cursors: &mut [RecordCursor],
    output: &mut [u8],
) {
    for RecordCursor { row_index, field_offset, .. } in cursors {
        if nulls.is_none_or(|nulls| nulls.is_valid(*row_index)) {
            output[*field_offset..][..N].copy_from_slice(&bytes[*row_index * stride..][..N]);
        }
        *field_offset += N;
    }
}

/// Copies each row's value to its record, with the padding or the length prefix of `wire_type`. A NULL is empty.
fn write_variable_values(
    offsets: &[i32],
    bytes: &[u8],
    wire_type: WireType,
    nulls: Option<&NullBuffer>,
    cursors: &mut [RecordCursor],
    output: &mut [u8],
) {
    let field_size = wire_type.get_field_size();
    let padding_byte = if matches!(wire_type, WireType::Byte(_) | WireType::Period(_)) { 0 } else { b' ' };

    for cursor in cursors {
        let RecordCursor { row_index, field_offset, .. } = *cursor;
        let is_null = nulls.is_some_and(|nulls| nulls.is_null(row_index));
        let value = if is_null { &[] } else { &bytes[offsets[row_index] as usize..offsets[row_index + 1] as usize] };

        let value_offset = match field_size {
            FieldSize::Fixed(field_bytes) => {
                cursor.field_offset += field_bytes;
                output[field_offset + value.len()..cursor.field_offset].fill(padding_byte);
                field_offset
            }
            FieldSize::Prefixed(prefix_bytes) => {
                cursor.field_offset += prefix_bytes + value.len();
                let prefix = &mut output[field_offset..field_offset + prefix_bytes];
                for (prefix_byte, length_byte) in iter::zip(prefix, value.len().to_le_bytes()) {
                    *prefix_byte = length_byte;
                }
                field_offset + prefix_bytes
            }
        };
        output[value_offset..value_offset + value.len()].copy_from_slice(value);
    }
}
