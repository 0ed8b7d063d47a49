//! Fetches and decompresses one stream of a stripe on demand.

use std::{cell::RefCell, ops::Range};

use tdferry_core::{InputFile, Result};

use crate::{
    decode::{
        error::{build_truncated_column_error, wrap_corruption_error},
        input_stream::read_exact_range,
    },
    orc::chunk::{CHUNK_HEADER_BYTES, ChunkDecompressor, parse_chunk_length},
};

/// The number of bytes of an uncompressed stream that are made available at once.
const UNCOMPRESSED_CHUNK_BYTES: usize = 64 << 10;
/// The limit on the memory that is allocated before the bytes have been read.
const MAX_PREALLOCATED_BYTES: usize = 1 << 20;

/// A FIFO queue of bytes.
#[derive(Default)]
struct ByteQueue {
    bytes: Vec<u8>,
    consumed_count: usize,
}

impl ByteQueue {
    fn as_slice(&self) -> &[u8] {
        &self.bytes[self.consumed_count..]
    }

    fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.consumed_count));
        self.bytes.reserve_exact(bytes.len());
        self.bytes.extend_from_slice(bytes);
    }
}

/// Reads the uncompressed bytes of one stream.
pub struct StreamReader<'a> {
    file: &'a dyn InputFile,
    /// The chunk decompressor, or `None` for an uncompressed file, whose streams have no chunks.
    decompressor: Option<&'a RefCell<ChunkDecompressor>>,
    unread_range: Range<u64>,
    read_size: u64,
    stored: ByteQueue,
    decompressed: ByteQueue,
}

impl<'a> StreamReader<'a> {
    /// Creates a reader of `range` in `file`, which fetches at least `read_size` bytes at a time.
    pub fn new(
        file: &'a dyn InputFile,
        decompressor: Option<&'a RefCell<ChunkDecompressor>>,
        range: Range<u64>,
        read_size: u64,
    ) -> Self {
        Self {
            file,
            decompressor,
            unread_range: range,
            read_size,
            stored: ByteQueue::default(),
            decompressed: ByteQueue::default(),
        }
    }

    /// Returns true if part of the stream has not been fetched from the file.
    pub fn has_unread_bytes(&self) -> bool {
        !self.unread_range.is_empty()
    }

    /// Returns at least `min_length` bytes without consuming them, or fewer at the end of the stream.
    #[inline]
    pub fn peek_bytes(&mut self, min_length: usize) -> Result<&[u8]> {
        while self.decompressed.as_slice().len() < min_length && self.load_next_chunk()? {}
        Ok(self.decompressed.as_slice())
    }

    /// Consumes `byte_count` bytes that [`Self::peek_bytes`] has returned.
    #[inline]
    pub fn consume(&mut self, byte_count: usize) {
        self.decompressed.consumed_count += byte_count;
    }

    /// Reads exactly `length` bytes.
    #[inline]
    pub fn read_bytes(&mut self, length: usize) -> Result<&[u8]> {
        if self.peek_bytes(length)?.len() < length {
            return Err(build_truncated_column_error());
        }

        let start = self.decompressed.consumed_count;
        self.consume(length);
        Ok(&self.decompressed.bytes[start..start + length])
    }

    /// Reads up to `max_length` bytes. Memory is allocated incrementally, so a corrupt `max_length` is not
    /// preallocated.
    pub fn read_to_vec(&mut self, max_length: usize) -> Result<Vec<u8>> {
        let mut output = Vec::with_capacity(max_length.min(MAX_PREALLOCATED_BYTES));

        while output.len() < max_length {
            let available = self.peek_bytes(1)?;
            if available.is_empty() {
                break;
            }

            let length = available.len().min(max_length - output.len());
            output.extend_from_slice(&available[..length]);
            self.consume(length);
        }
        Ok(output)
    }

    /// Moves one chunk from `stored` to `decompressed`. Returns false at the end of the stream.
    fn load_next_chunk(&mut self) -> Result<bool> {
        if self.fetch_stored_bytes(1)?.is_empty() {
            return Ok(false);
        }

        let Some(decompressor) = self.decompressor else {
            let length = self.stored.as_slice().len().min(UNCOMPRESSED_CHUNK_BYTES);
            self.decompressed.push_bytes(&self.stored.as_slice()[..length]);
            self.stored.consumed_count += length;
            return Ok(true);
        };

        let length = parse_chunk_length(self.fetch_stored_bytes(CHUNK_HEADER_BYTES)?)
            .ok_or_else(build_truncated_column_error)?;
        self.fetch_stored_bytes(length)?;
        let chunk = self.stored.as_slice().get(..length).ok_or_else(build_truncated_column_error)?;
        self.decompressed.push_bytes(decompressor.borrow_mut().decompress_chunk(chunk).map_err(wrap_corruption_error)?);
        self.stored.consumed_count += length;
        Ok(true)
    }

    /// Returns at least `min_length` raw bytes, or fewer at the end of the stream.
    fn fetch_stored_bytes(&mut self, min_length: usize) -> Result<&[u8]> {
        let missing_bytes = min_length.saturating_sub(self.stored.as_slice().len()) as u64;

        if missing_bytes > 0 && self.has_unread_bytes() {
            let length = missing_bytes.max(self.read_size).min(self.unread_range.end - self.unread_range.start);
            let bytes = read_exact_range(self.file, self.unread_range.start, length)?;
            self.unread_range.start += length;

            if self.stored.as_slice().is_empty() {
                self.stored = ByteQueue { bytes, consumed_count: 0 };
            } else {
                self.stored.push_bytes(&bytes);
            }
        }
        Ok(self.stored.as_slice())
    }
}
