//! Decompresses the chunks of the streams and footers of a compressed file.

use std::io;

use orc_rust::proto::{CompressionKind, PostScript};

use crate::compression::decompress::{BlockCodec, Decompressor};

/// A chunk header is a little-endian integer: the length of the body, and a low bit that is set if it is uncompressed.
pub const CHUNK_HEADER_BYTES: usize = 3;
/// Apache ORC's default and maximum size of an uncompressed chunk.
const DEFAULT_CHUNK_BYTES: u64 = 256 << 10;
const MAX_CHUNK_BYTES: u64 = 8 << 20;

/// A codec and a buffer of the file's maximum chunk size.
pub struct ChunkDecompressor {
    decompressor: Decompressor,
    buffer: Vec<u8>,
}

impl ChunkDecompressor {
    /// Creates a decompressor for the codec in `postscript`, or returns `None` for an uncompressed file.
    pub fn from_postscript(postscript: &PostScript) -> io::Result<Option<Self>> {
        let codec_id = postscript.compression.unwrap_or(0);
        let codec = match CompressionKind::try_from(codec_id) {
            Ok(CompressionKind::None) => return Ok(None),
            Ok(CompressionKind::Zlib) => BlockCodec::Deflate,
            Ok(CompressionKind::Snappy) => BlockCodec::Snappy,
            Ok(CompressionKind::Lzo) => BlockCodec::Lzo,
            Ok(CompressionKind::Lz4) => BlockCodec::Lz4,
            Ok(CompressionKind::Zstd) => BlockCodec::Zstd,
            Err(_) => {
                let description = format!("the file is compressed with the unsupported ORC codec {codec_id}");
                return Err(io::Error::other(description));
            }
        };

        let buffer_length = postscript.compression_block_size().clamp(DEFAULT_CHUNK_BYTES, MAX_CHUNK_BYTES);
        Ok(Some(Self { decompressor: Decompressor::new(codec), buffer: vec![0; buffer_length as usize] }))
    }

    /// Returns the contents of `chunk`, which includes its header.
    pub fn decompress_chunk<'a>(&'a mut self, chunk: &'a [u8]) -> io::Result<&'a [u8]> {
        let body = &chunk[CHUNK_HEADER_BYTES..];
        let is_uncompressed = chunk[0] & 1 == 1;
        if is_uncompressed {
            return Ok(body);
        }

        let length = self.decompressor.decompress_into(body, &mut self.buffer)?;
        Ok(&self.buffer[..length])
    }
}

/// Returns the length, including the header, of the chunk at the start of `input`.
pub fn parse_chunk_length(input: &[u8]) -> Option<usize> {
    let &[low, middle, high] = input.first_chunk()?;
    Some(CHUNK_HEADER_BYTES + (u32::from_le_bytes([low, middle, high, 0]) >> 1) as usize)
}
