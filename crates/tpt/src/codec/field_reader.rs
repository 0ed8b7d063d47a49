//! Indexes the field offsets in a chunk of records, and reads the chunk by column.

use std::ops::Range;

use tdferry_core::{Error, Result, convert::TextSpan};

use super::{layout::RecordLayout, primitives::decode_length, wire_type::FieldSize};

/// Consecutive fixed-size fields and the variable-length field that follows them. The offsets within a segment are the
/// same in every record.
#[derive(Clone, Copy)]
struct Segment {
    /// The total size of the fixed-size fields. The first segment includes the null indicators.
    fixed_bytes: usize,
    /// The size of the variable-length field's length prefix. It is 0 for the last segment, which has no such field.
    prefix_bytes: usize,
}

/// The position of a field in any record.
#[derive(Clone, Copy)]
struct FieldPosition {
    segment_index: usize,
    offset_in_segment: usize,
    /// The record offset of the byte that contains the field's null indicator.
    indicator_offset: usize,
    /// The field's bit in that byte, or 0 if records have no indicators.
    indicator_mask: u8,
}

/// The offsets of the fields in a chunk of records.
pub(super) struct FieldIndex {
    indicator_bytes: usize,
    /// The mask of the unused bits in the last indicator byte, which must be zero.
    unused_indicator_mask: u8,
    segments: Vec<Segment>,
    field_positions: Vec<FieldPosition>,
    /// For each record of the current chunk, the offset of each of its segments.
    segment_offsets: Vec<u32>,
}

impl FieldIndex {
    pub(super) fn new(layout: &RecordLayout) -> Self {
        let indicator_bytes = layout.count_indicator_bytes();
        let mut segments = Vec::new();
        let mut field_positions = Vec::new();
        let mut fixed_bytes = indicator_bytes;

        for (field_index, wire_type) in layout.wire_types.iter().enumerate() {
            field_positions.push(FieldPosition {
                segment_index: segments.len(),
                offset_in_segment: fixed_bytes,
                indicator_offset: if layout.has_indicators { field_index / 8 } else { 0 },
                indicator_mask: if layout.has_indicators { 0x80 >> (field_index % 8) } else { 0 },
            });

            match wire_type.get_field_size() {
                FieldSize::Fixed(byte_count) => fixed_bytes += byte_count,
                FieldSize::Prefixed(prefix_bytes) => {
                    segments.push(Segment { fixed_bytes, prefix_bytes });
                    fixed_bytes = 0;
                }
            }
        }
        segments.push(Segment { fixed_bytes, prefix_bytes: 0 });

        // Indicators are assigned from the most significant bit, so the bits below the last field's are unused.
        let unused_indicator_mask = field_positions.last().map_or(0, |last| last.indicator_mask.saturating_sub(1));
        Self { indicator_bytes, unused_indicator_mask, segments, field_positions, segment_offsets: Vec::new() }
    }

    /// Indexes `records`, which are ranges of `bytes`, as the current chunk. On success, every field is guaranteed to
    /// be within its record. `first_record_number` is used in the error message.
    pub(super) fn index_records(
        &mut self,
        bytes: &[u8],
        records: &[Range<u32>],
        first_record_number: u64,
    ) -> Result<()> {
        self.segment_offsets.resize(records.len() * self.segments.len(), 0);
        let records_with_offsets = records.iter().zip(self.segment_offsets.chunks_mut(self.segments.len()));

        for (record_number, (record, segment_offsets)) in (first_record_number..).zip(records_with_offsets) {
            let start = record.start as usize;
            let bytes = &bytes[..record.end as usize];

            let is_valid = locate_segments(&self.segments, bytes, start, segment_offsets) == Some(bytes.len())
                && (self.indicator_bytes == 0
                    || bytes[start + self.indicator_bytes - 1] & self.unused_indicator_mask == 0);
            if !is_valid {
                let length = record.len();
                return Err(Error::new_failed(format!(
                    "record {record_number}, of {length} bytes, does not match the column layout"
                )));
            }
        }
        Ok(())
    }

    /// Returns the number of records in the current chunk.
    pub(super) fn count_records(&self) -> usize {
        self.segment_offsets.len() / self.segments.len()
    }

    /// Returns a reader of the field at `field_index` in the current chunk, which must have been indexed in `bytes`.
    pub(super) fn get_field<'a>(&'a self, field_index: usize, bytes: &'a [u8]) -> FieldReader<'a> {
        FieldReader {
            bytes,
            segment_offsets: &self.segment_offsets,
            segment_count: self.segments.len(),
            position: self.field_positions[field_index],
        }
    }
}

/// Fills `segment_offsets` for the record at `start`. Returns the end of its last field, or `None` if a field extends
/// past the end of `bytes`.
#[inline(always)]
fn locate_segments(segments: &[Segment], bytes: &[u8], start: usize, segment_offsets: &mut [u32]) -> Option<usize> {
    let mut offset = start;

    for (segment, segment_offset) in segments.iter().zip(segment_offsets) {
        *segment_offset = offset as u32;

        let prefix_offset = offset + segment.fixed_bytes;
        let value_offset = prefix_offset + segment.prefix_bytes;
        offset = value_offset.checked_add(decode_length(bytes.get(prefix_offset..value_offset)?))?;
        if offset > bytes.len() {
            return None;
        }
    }
    Some(offset)
}

/// Reads one field of each record in a chunk. Its iterators yield `None` for NULL.
#[derive(Clone, Copy)]
pub(super) struct FieldReader<'a> {
    bytes: &'a [u8],
    segment_offsets: &'a [u32],
    segment_count: usize,
    position: FieldPosition,
}

impl<'a> FieldReader<'a> {
    /// Returns the locations of the values of a field that has a two-byte length prefix.
    #[inline(always)]
    pub(super) fn iter_spans(self) -> impl ExactSizeIterator<Item = TextSpan> + Clone {
        self.segment_offsets.chunks_exact(self.segment_count).map(move |record_offsets| {
            let prefix_offset = self.get_field_offset(record_offsets);
            let start = prefix_offset + size_of::<u16>();

            TextSpan {
                start,
                length: decode_length(&self.bytes[prefix_offset..start]),
                is_null: self.is_null(record_offsets),
            }
        })
    }

    /// Returns the values of a field of `N` bytes.
    #[inline(always)]
    pub(super) fn iter_arrays<const N: usize>(self) -> impl Iterator<Item = Option<[u8; N]>> {
        self.iter_suffixes().map(|suffix| suffix?.first_chunk().copied())
    }

    /// Returns the values of a field of `N` bytes, converted by `decode` and then widened.
    #[inline(always)]
    pub(super) fn iter_decoded<const N: usize, Narrow: Into<Wide>, Wide>(
        self,
        decode: impl Fn([u8; N]) -> Narrow,
    ) -> impl Iterator<Item = Option<Wide>> {
        self.iter_arrays().map(move |value| value.map(|bytes| decode(bytes).into()))
    }

    /// Returns the values of a field of `field_size`, without any length prefix.
    #[inline(always)]
    pub(super) fn iter_slices(self, field_size: FieldSize) -> impl Iterator<Item = Option<&'a [u8]>> {
        self.iter_suffixes().map(move |suffix| {
            suffix.map(|suffix| match field_size {
                FieldSize::Fixed(byte_count) => &suffix[..byte_count],
                FieldSize::Prefixed(prefix_bytes) => &suffix[prefix_bytes..][..decode_length(&suffix[..prefix_bytes])],
            })
        })
    }

    /// Returns the bytes from the start of each record's field to the end of the block.
    #[inline(always)]
    fn iter_suffixes(self) -> impl Iterator<Item = Option<&'a [u8]>> {
        self.segment_offsets.chunks_exact(self.segment_count).map(move |record_offsets| {
            if self.is_null(record_offsets) { None } else { Some(&self.bytes[self.get_field_offset(record_offsets)..]) }
        })
    }

    #[inline(always)]
    fn get_field_offset(&self, record_offsets: &[u32]) -> usize {
        record_offsets[self.position.segment_index] as usize + self.position.offset_in_segment
    }

    #[inline(always)]
    fn is_null(&self, record_offsets: &[u32]) -> bool {
        self.bytes[record_offsets[0] as usize + self.position.indicator_offset] & self.position.indicator_mask != 0
    }
}
