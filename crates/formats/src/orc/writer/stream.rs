//! Buffers one stream of a stripe as compressed chunks, and records where each row group starts.

use std::io;

use orc_rust::proto::stream::Kind as StreamKind;

use crate::{
    compression::{codec::Codec, compress::Compressor},
    orc::chunk::CHUNK_HEADER_BYTES,
};

/// The minimum size of a chunk to compress. Compressing a smaller chunk saves only a few bytes, and a small file has
/// hundreds of such chunks.
const MIN_COMPRESSED_CHUNK_BYTES: usize = 200;
/// A chunk is incompressible if compression saves less than its length divided by this constant.
const MIN_SAVINGS_DIVISOR: usize = 32;
/// The number of chunks after an incompressible one that are stored without an attempt to compress them.
const INCOMPRESSIBLE_SKIP_COUNT: u8 = 7;

/// Compresses the chunks of any stream of a file.
pub struct ChunkCompressor {
    /// The block compressor, or `None` for an uncompressed file, whose chunks have no headers.
    compressor: Option<Compressor>,
    pub chunk_size: usize,
}

impl ChunkCompressor {
    pub fn new(codec: Codec, chunk_size: usize) -> io::Result<Self> {
        Ok(Self { compressor: Compressor::new_unless_uncompressed(codec)?, chunk_size })
    }

    /// Returns the chunks of a footer or an index.
    pub fn compress_message(&mut self, message: &impl prost::Message) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        for chunk in message.encode_to_vec().chunks(self.chunk_size) {
            output.extend(self.encode_chunk(chunk, true)?);
        }
        Ok(output)
    }

    /// Returns `input` as a chunk with a header, compressed if `should_compress` is true and the result is smaller.
    fn encode_chunk(&mut self, input: &[u8], should_compress: bool) -> io::Result<Vec<u8>> {
        let Some(compressor) = &mut self.compressor else { return Ok(input.to_vec()) };

        let is_worth_compressing = should_compress && input.len() >= MIN_COMPRESSED_CHUNK_BYTES;
        let compressed = if is_worth_compressing { compressor.compress_block(input)? } else { input };
        let is_uncompressed = compressed.len() >= input.len();
        let body = if is_uncompressed { input } else { compressed };

        let header = (body.len() as u32) << 1 | u32::from(is_uncompressed);
        Ok([&header.to_le_bytes()[..CHUNK_HEADER_BYTES], body].concat())
    }
}

/// The fields of an index position after the byte offset, which depend on the encoding of the stream.
#[derive(Clone, Copy)]
pub enum PositionFormat {
    /// No further offset.
    Bytes,
    /// The offset within a run.
    Runs,
    /// The offset within a run, and the offset within a byte.
    Bits,
}

/// A complete stream of one stripe.
pub struct FinishedStream {
    pub kind: StreamKind,
    pub chunks: Vec<Vec<u8>>,
    /// The index position of each row group.
    pub positions: Vec<Vec<u64>>,
}

struct RowGroupStart {
    uncompressed_offset: usize,
    /// The number of bits of the first byte that belong to earlier rows.
    bit_offset: u8,
}

/// One stream of the current stripe.
#[derive(Default)]
pub struct StreamWriter {
    /// The encoded bytes that have not yet been compressed.
    pub buffer: Vec<u8>,
    chunks: Vec<Vec<u8>>,
    /// The size of `chunks` before and after compression.
    uncompressed_bytes: usize,
    compressed_bytes: usize,
    /// The number of following chunks to store without compression.
    remaining_skip_count: u8,
    row_group_starts: Vec<RowGroupStart>,
}

impl StreamWriter {
    /// Records that a row group starts `bit_offset` bits into the next byte.
    pub fn start_row_group(&mut self, bit_offset: u8) {
        let uncompressed_offset = self.uncompressed_bytes + self.buffer.len();
        self.row_group_starts.push(RowGroupStart { uncompressed_offset, bit_offset });
    }

    /// Appends `bytes` one chunk at a time, to avoid buffering a full copy of a large value.
    pub fn write_bytes(&mut self, mut bytes: &[u8], compressor: &mut ChunkCompressor) -> io::Result<()> {
        while self.buffer.len() + bytes.len() >= compressor.chunk_size {
            let (prefix, remainder) = bytes.split_at(compressor.chunk_size.saturating_sub(self.buffer.len()));
            self.buffer.extend_from_slice(prefix);
            self.compress_full_chunks(compressor)?;
            bytes = remainder;
        }

        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub fn compress_full_chunks(&mut self, compressor: &mut ChunkCompressor) -> io::Result<()> {
        self.compress_prefix(self.buffer.len() - self.buffer.len() % compressor.chunk_size, compressor)
    }

    pub fn get_byte_size(&self) -> usize {
        self.compressed_bytes + self.buffer.len()
    }

    /// Returns the stream and resets the writer for the next stripe.
    pub fn finish_stripe(
        &mut self,
        kind: StreamKind,
        position_format: PositionFormat,
        compressor: &mut ChunkCompressor,
    ) -> io::Result<FinishedStream> {
        self.compress_prefix(self.buffer.len(), compressor)?;
        let Self { chunks, row_group_starts, .. } = std::mem::take(self);

        let mut chunk_offsets = vec![0];
        let mut end_offset = 0;
        for chunk in &chunks {
            end_offset += chunk.len() as u64;
            chunk_offsets.push(end_offset);
        }

        let chunk_size = compressor.chunk_size;
        let positions = row_group_starts.into_iter().map(|RowGroupStart { uncompressed_offset, bit_offset }| {
            let mut position = if compressor.compressor.is_some() {
                vec![chunk_offsets[uncompressed_offset / chunk_size], (uncompressed_offset % chunk_size) as u64]
            } else {
                vec![uncompressed_offset as u64]
            };

            // The offset within a run is always zero, because runs end with their row group.
            match position_format {
                PositionFormat::Bytes => {}
                PositionFormat::Runs => position.push(0),
                PositionFormat::Bits => position.extend([0, bit_offset.into()]),
            }
            position
        });

        Ok(FinishedStream { kind, positions: positions.collect(), chunks })
    }

    /// Moves the first `length` bytes of `buffer` to `chunks`.
    fn compress_prefix(&mut self, length: usize, compressor: &mut ChunkCompressor) -> io::Result<()> {
        for input in self.buffer[..length].chunks(compressor.chunk_size) {
            let chunk = compressor.encode_chunk(input, self.remaining_skip_count == 0)?;
            if self.remaining_skip_count > 0 {
                self.remaining_skip_count -= 1;
            } else if chunk.len() > input.len() - input.len() / MIN_SAVINGS_DIVISOR {
                self.remaining_skip_count = INCOMPRESSIBLE_SKIP_COUNT;
            }

            self.compressed_bytes += chunk.len();
            self.chunks.push(chunk);
        }

        self.uncompressed_bytes += length;
        self.buffer.drain(..length);
        Ok(())
    }
}
