//! Splits a stream into blocks of whole records, which any thread can then decode.

use std::{io::Read, ops::Range};

use tdferry_core::{Error, Result};

use super::{layout::RecordFraming, primitives::decode_length};

/// The maximum record size. A longer record is treated as corrupt, because Teradata's row size limit is 1 MB.
pub(crate) const MAX_RECORD_BYTES: usize = 4 << 20;

/// Consecutive whole records of a stream.
pub struct RecordBlock {
    pub(super) bytes: Vec<u8>,
    /// The range of each record in `bytes`, without its length prefix and end mark.
    pub(super) records: Vec<Range<u32>>,
    /// The number of records that precede this block in the stream.
    pub(super) preceding_record_count: u64,
}

/// The location of one record in a buffer.
pub(crate) struct RecordBounds {
    /// The range of the record without its length prefix and end mark.
    pub(crate) content: Range<u32>,
    /// The offset at which the next record starts.
    pub(crate) next_offset: usize,
}

/// The reason why the bytes at an offset are not a valid record.
#[derive(Clone, Copy)]
enum FramingError {
    Truncated,
    TooLong,
    MissingEndMark,
}

/// Reads a stream as a sequence of blocks.
pub struct RecordSplitter<R> {
    source: R,
    framing: RecordFraming,
    block_bytes: usize,
    /// The start of an incomplete record, with which the next block begins.
    partial_record: Vec<u8>,
    /// The number of records that have been read.
    pub record_count: u64,
}

impl<R: Read> RecordSplitter<R> {
    /// Creates a splitter that reads `source` in blocks of about `block_bytes` bytes.
    pub fn new(source: R, framing: RecordFraming, block_bytes: usize) -> Self {
        Self { source, framing, block_bytes, partial_record: Vec::new(), record_count: 0 }
    }

    /// Returns the next block, which has at least one record, or `None` at the end of the stream.
    pub fn read_block(&mut self) -> Result<Option<RecordBlock>> {
        let preceding_record_count = self.record_count;
        let mut bytes = Vec::with_capacity(self.partial_record.len() + self.block_bytes);
        bytes.append(&mut self.partial_record);

        let mut records = Vec::new();
        let mut offset = 0;
        while records.is_empty() {
            let read_byte_count = (&mut self.source).take(self.block_bytes as u64).read_to_end(&mut bytes)?;

            while let Some(bounds) =
                find_record(&bytes, offset, self.framing).map_err(|error| self.build_error(error))?
            {
                records.push(bounds.content);
                offset = bounds.next_offset;
                self.record_count += 1;
            }

            if read_byte_count == 0 && records.is_empty() {
                return if bytes.is_empty() { Ok(None) } else { Err(self.build_error(FramingError::Truncated)) };
            }
        }

        self.partial_record = bytes.split_off(offset);
        Ok(Some(RecordBlock { bytes, records, preceding_record_count }))
    }

    /// Converts `framing_error` to an error that refers to the next record.
    #[cold]
    fn build_error(&self, framing_error: FramingError) -> Error {
        let reason = match framing_error {
            FramingError::Truncated => "is truncated",
            FramingError::TooLong => "has a length prefix that exceeds 4 MiB",
            FramingError::MissingEndMark => "has no end marker",
        };

        Error::new_failed(format!("record {} {reason}", self.record_count + 1))
    }
}

/// Returns the records that start in the first `sample_bytes` of `bytes`, up to the first corrupt or partial record.
pub(crate) fn sample_records(bytes: &[u8], framing: RecordFraming, sample_bytes: usize) -> Vec<RecordBounds> {
    let mut records = Vec::new();
    let mut offset = 0;

    while offset < sample_bytes
        && let Ok(Some(bounds)) = find_record(bytes, offset, framing)
    {
        offset = bounds.next_offset;
        records.push(bounds);
    }
    records
}

/// Returns the bounds of the record that starts at `offset`, or `None` if the record is incomplete in `bytes`.
#[inline]
fn find_record(bytes: &[u8], offset: usize, framing: RecordFraming) -> Result<Option<RecordBounds>, FramingError> {
    let start = offset + framing.count_prefix_bytes();
    let Some(length) = bytes.get(offset..start).map(decode_length) else {
        return Ok(None);
    };
    if length > MAX_RECORD_BYTES {
        return Err(FramingError::TooLong);
    }

    let end = start + length;
    let end_mark_bytes = match bytes.get(end..) {
        Some(_) if !framing.has_end_mark() => 0,
        Some([b'\n', ..]) => 1,
        Some([b'\r', b'\n', ..]) => 2,
        None | Some([] | [b'\r']) => return Ok(None),
        Some(_) => return Err(FramingError::MissingEndMark),
    };

    Ok(Some(RecordBounds { content: start as u32..end as u32, next_offset: end + end_mark_bytes }))
}
