//! Buffered sequential reads from a random-access file.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use tdferry_core::{Error, InputFile, Result};

use super::error::build_corruption_error;
use crate::{
    compression::decompress::MAX_BLOCK_BYTES,
    primitives::{varint, writable},
};

const INITIAL_READ_BYTES: u64 = 64 << 10;
const MAX_READ_BYTES: u64 = 4 << 20;
const READ_GROWTH_FACTOR: u64 = 4;
const MIN_COLUMN_READ_BYTES: u64 = 32 << 10;
/// The total read buffer size of all columns, in batches. A lower value causes more HDFS requests.
const BUFFERED_BATCH_COUNT: u64 = 4;
/// The lookahead size, which is sufficient for any encoded 64-bit integer.
const MAX_INTEGER_BYTES: usize = 16;

/// Reads exactly `length` bytes at offset `start` of `file`. The range is validated before memory is allocated.
pub fn read_exact_range(file: &dyn InputFile, start: u64, length: u64) -> io::Result<Vec<u8>> {
    if let Some(end) = start.checked_add(length)
        && end <= file.get_length()
        && length <= MAX_BLOCK_BYTES as u64
    {
        let bytes = file.read_range(start..end)?;
        if bytes.len() as u64 == length {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(build_missing_range_error(start, length)))
}

/// Returns the read size for a column, in proportion to its `column_bytes` of the `total_bytes` read concurrently.
pub fn compute_column_read_size(column_bytes: u64, total_bytes: u64, batch_bytes: usize) -> u64 {
    let read_count = total_bytes.div_ceil(BUFFERED_BATCH_COUNT * batch_bytes as u64).max(1);
    column_bytes.div_ceil(read_count).max(MIN_COLUMN_READ_BYTES)
}

fn build_missing_range_error(start: u64, length: u64) -> Error {
    build_corruption_error(format!("cannot read {length} bytes at offset {start}"))
}

/// A buffered reader over an [`InputFile`], whose read size increases with each read.
pub struct InputStream {
    file: Arc<dyn InputFile>,
    buffer: Vec<u8>,
    /// The number of bytes of `buffer` that have been consumed.
    consumed_bytes: usize,
    /// The file offset of the end of `buffer`.
    buffer_end_offset: u64,
    next_read_bytes: u64,
}

impl InputStream {
    /// Creates a stream that starts at `start_offset` in `file`.
    pub fn new(file: &Arc<dyn InputFile>, start_offset: u64) -> Self {
        Self {
            file: file.clone(),
            buffer: Vec::new(),
            consumed_bytes: 0,
            buffer_end_offset: start_offset,
            next_read_bytes: INITIAL_READ_BYTES,
        }
    }

    /// Returns the file offset of the next byte.
    pub(crate) fn position(&self) -> u64 {
        self.buffer_end_offset - (self.buffer.len() - self.consumed_bytes) as u64
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.position() >= self.file.get_length()
    }

    /// Returns at least `min_length` buffered bytes without consuming them, or fewer at the end of the file.
    pub(crate) fn peek_bytes(&mut self, min_length: usize) -> io::Result<&[u8]> {
        let missing_bytes = min_length.saturating_sub(self.buffer.len() - self.consumed_bytes) as u64;

        if missing_bytes > 0 && self.buffer_end_offset < self.file.get_length() {
            let read_length =
                missing_bytes.max(self.next_read_bytes).min(self.file.get_length() - self.buffer_end_offset);
            let mut new_buffer = read_exact_range(&*self.file, self.buffer_end_offset, read_length)?;
            if self.consumed_bytes < self.buffer.len() {
                new_buffer.splice(..0, self.buffer[self.consumed_bytes..].iter().copied());
            }

            self.buffer = new_buffer;
            self.consumed_bytes = 0;
            self.buffer_end_offset += read_length;
            self.next_read_bytes = (READ_GROWTH_FACTOR * self.next_read_bytes).min(MAX_READ_BYTES);
        }
        Ok(&self.buffer[self.consumed_bytes..])
    }

    /// Reads exactly `length` bytes.
    pub(crate) fn read_bytes(&mut self, length: usize) -> Result<&[u8]> {
        let offset = self.position();
        if length as u64 > self.file.get_length().saturating_sub(offset) || self.peek_bytes(length)?.len() < length {
            return Err(build_missing_range_error(offset, length as u64));
        }

        self.consumed_bytes += length;
        Ok(&self.buffer[self.consumed_bytes - length..self.consumed_bytes])
    }

    /// Reads a one-byte boolean.
    pub(crate) fn read_bool(&mut self) -> Result<bool> {
        Ok(self.read_bytes(1)?[0] != 0)
    }

    /// Reads a big-endian unsigned 32-bit length.
    pub(crate) fn read_fixed_length(&mut self) -> Result<usize> {
        self.read_integer(writable::take_fixed_length)
    }

    /// Reads a length that is stored as Hadoop's VInt.
    pub(crate) fn read_vint_length(&mut self) -> Result<usize> {
        self.read_integer(writable::take_length)
    }

    /// Reads a byte string with a VInt length prefix.
    pub(crate) fn read_length_prefixed(&mut self) -> Result<&[u8]> {
        let length = self.read_vint_length()?;
        self.read_bytes(length)
    }

    /// Reads a zigzag-encoded varint.
    pub(crate) fn read_signed_varint(&mut self) -> Result<i64> {
        self.read_integer(varint::take_signed)
    }

    /// Advances to the first `marker` that starts at or after `min_offset`, or else to the end of the file.
    pub(crate) fn seek_marker(&mut self, marker: &[u8], min_offset: u64) -> Result<()> {
        *self = Self::new(&self.file, min_offset.max(self.position()));

        loop {
            let buffered = self.peek_bytes(2 * marker.len())?;
            let buffered_length = buffered.len();

            if let Some(marker_index) = memchr::memmem::find(buffered, marker) {
                self.consumed_bytes += marker_index;
                return Ok(());
            }
            if self.buffer_end_offset >= self.file.get_length() {
                self.consumed_bytes += buffered_length;
                return Ok(());
            }
            // `marker` may span the end of the buffer.
            self.consumed_bytes += buffered_length - marker.len();
        }
    }

    /// Reads `marker`, and fails if the next bytes differ from it.
    pub(crate) fn expect_marker(&mut self, marker: &[u8]) -> Result<()> {
        let offset = self.position();
        if self.read_bytes(marker.len())? != marker {
            return Err(build_corruption_error(format!("a sync marker is missing at offset {offset}")));
        }
        Ok(())
    }

    fn read_integer<T>(&mut self, take_integer: impl FnOnce(&mut &[u8]) -> Option<T>) -> Result<T> {
        let offset = self.position();
        let mut input = self.peek_bytes(MAX_INTEGER_BYTES)?;
        let initial_length = input.len();

        let value = take_integer(&mut input)
            .ok_or_else(|| build_corruption_error(format!("expected a valid length at offset {offset}")))?;
        self.consumed_bytes += initial_length - input.len();
        Ok(value)
    }
}

impl BufRead for InputStream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek_bytes(1)
    }

    fn consume(&mut self, byte_count: usize) {
        self.consumed_bytes += byte_count;
    }
}

impl Read for InputStream {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.fill_buf()?.read(output)?;
        self.consume(byte_count);
        Ok(byte_count)
    }
}
