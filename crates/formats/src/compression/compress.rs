//! Compresses blocks and Hadoop codec streams.

use std::io::{self, Write};

use libdeflater::CompressionLvl;
use zstd::zstd_safe::{CParameter, ParamSwitch};

use super::codec::Codec;

/// Hadoop's Snappy and LZ4 readers have a 256 KiB buffer, in which a chunk must fit even after worst-case expansion.
const HADOOP_CHUNK_BYTES: usize = 128 << 10;
/// The deflate and zstd compression level: the fastest level, which Apache ORC's writers also use.
const COMPRESSION_LEVEL: i32 = 1;
/// The minimum block size at which zstd searches only for long matches.
const ZSTD_LARGE_BLOCK_BYTES: usize = 64 << 10;

/// A codec with working memory that is reused from block to block.
pub struct Compressor {
    state: CodecState,
    buffer: Vec<u8>,
}

enum CodecState {
    None,
    Gzip(libdeflater::Compressor),
    Zlib(libdeflater::Compressor),
    Bzip2,
    Snappy(Box<snap::raw::Encoder>),
    Lz4,
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    /// Creates a compressor. Fails for lzop, which has its own writer.
    pub fn new(codec: Codec) -> io::Result<Self> {
        let deflate_level = CompressionLvl::new(COMPRESSION_LEVEL).expect("COMPRESSION_LEVEL is a valid level");
        let state = match codec {
            Codec::None => CodecState::None,
            Codec::Gzip => CodecState::Gzip(libdeflater::Compressor::new(deflate_level)),
            Codec::Zlib => CodecState::Zlib(libdeflater::Compressor::new(deflate_level)),
            Codec::Bzip2 => CodecState::Bzip2,
            Codec::Snappy => CodecState::Snappy(Box::new(snap::raw::Encoder::new())),
            Codec::Lz4 => CodecState::Lz4,
            Codec::Zstd => CodecState::Zstd(zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?),
            Codec::Lzop => return Err(io::Error::other("the lzop codec requires the TEXTFILE format")),
        };

        Ok(Self { state, buffer: Vec::new() })
    }

    /// Creates a compressor, or returns `None` for [`Codec::None`].
    pub fn new_unless_uncompressed(codec: Codec) -> io::Result<Option<Self>> {
        if codec == Codec::None { Ok(None) } else { Self::new(codec).map(Some) }
    }

    /// Compresses `input` as one block without framing: raw deflate, raw Snappy, a raw LZ4 block or a zstd frame.
    pub fn compress_block<'a>(&'a mut self, input: &'a [u8]) -> io::Result<&'a [u8]> {
        let output = reserve_max_output(&mut self.buffer, input);
        let length = match &mut self.state {
            CodecState::None => return Ok(input),
            CodecState::Gzip(deflate) | CodecState::Zlib(deflate) => {
                deflate.deflate_compress(input, output).map_err(io::Error::other)?
            }
            CodecState::Bzip2 => {
                let mut encoder = bzip2::bufread::BzEncoder::new(input, bzip2::Compression::best());
                self.buffer.clear();
                io::copy(&mut encoder, &mut self.buffer)? as usize
            }
            CodecState::Snappy(snappy) => snappy.compress(input, output)?,
            CodecState::Lz4 => lz4_flex::block::compress_into(input, output).map_err(io::Error::other)?,
            CodecState::Zstd(zstd) => {
                configure_zstd(zstd, input.len())?;
                zstd.compress_to_buffer(input, output)?
            }
        };

        Ok(&self.buffer[..length])
    }

    /// Writes `input` to `output` as one complete stream of Hadoop's codec class.
    pub fn write_hadoop_stream(&mut self, input: &[u8], output: &mut impl Write) -> io::Result<()> {
        let result = match &mut self.state {
            CodecState::Gzip(deflate) => deflate.gzip_compress(input, reserve_max_output(&mut self.buffer, input)),
            CodecState::Zlib(deflate) => deflate.zlib_compress(input, reserve_max_output(&mut self.buffer, input)),
            CodecState::Snappy(_) | CodecState::Lz4 => return self.write_framed_chunks(input, output),
            CodecState::None | CodecState::Bzip2 | CodecState::Zstd(_) => {
                return output.write_all(self.compress_block(input)?);
            }
        };

        output.write_all(&self.buffer[..result.map_err(io::Error::other)?])
    }

    /// Writes each chunk of `input`, prefixed with its uncompressed and compressed lengths.
    fn write_framed_chunks(&mut self, input: &[u8], output: &mut impl Write) -> io::Result<()> {
        for chunk in input.chunks(HADOOP_CHUNK_BYTES) {
            let compressed = self.compress_block(chunk)?;
            let lengths = [chunk.len(), compressed.len()].map(|length| (length as u32).to_be_bytes());
            output.write_all(lengths.as_flattened())?;
            output.write_all(compressed)?;
        }
        Ok(())
    }
}

/// Configures zstd's match finder for a block of `block_length` bytes. A value of 0 selects the level's default.
///
/// For a large block, searching only for long matches is 20% faster, and the output is 3% larger.
fn configure_zstd(zstd: &mut zstd::bulk::Compressor<'_>, block_length: usize) -> io::Result<()> {
    let is_large = block_length >= ZSTD_LARGE_BLOCK_BYTES;

    zstd.set_parameter(CParameter::MinMatch(if is_large { 7 } else { 0 }))?;
    zstd.set_parameter(CParameter::HashLog(if is_large { 16 } else { 0 }))?;
    zstd.set_parameter(CParameter::TargetLength(if is_large { 5 } else { 0 }))?;
    zstd.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))
}

/// Grows `buffer` to the worst-case compressed size of `input` for any codec.
fn reserve_max_output<'a>(buffer: &'a mut Vec<u8>, input: &[u8]) -> &'a mut [u8] {
    let worst_case_length = input.len() + input.len() / 5 + 1024;
    buffer.resize(buffer.len().max(worst_case_length), 0);
    buffer
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;

    use super::*;

    const HADOOP_BUFFER_BYTES: usize = 256 << 10;

    fn decompress_framed(mut framed: &[u8], decompress_chunk: impl Fn(&[u8], usize) -> Vec<u8>) -> Vec<u8> {
        let mut output = Vec::new();

        while let Some((header, remaining)) = framed.split_first_chunk::<8>() {
            let uncompressed_length = u32::from_be_bytes(header[..4].try_into().unwrap()) as usize;
            let compressed_length = u32::from_be_bytes(header[4..].try_into().unwrap()) as usize;
            assert!(compressed_length <= HADOOP_BUFFER_BYTES);

            output.extend(decompress_chunk(&remaining[..compressed_length], uncompressed_length));
            framed = &remaining[compressed_length..];
        }
        output
    }

    fn decompress_with_library(codec: Codec, compressed: &[u8]) -> Vec<u8> {
        let mut reader: Box<dyn Read> = match codec {
            Codec::None => Box::new(compressed),
            Codec::Gzip => Box::new(flate2::read::GzDecoder::new(compressed)),
            Codec::Zlib => Box::new(flate2::read::ZlibDecoder::new(compressed)),
            Codec::Bzip2 => Box::new(bzip2::read::BzDecoder::new(compressed)),
            Codec::Zstd => Box::new(zstd::Decoder::new(compressed).unwrap()),
            Codec::Snappy => {
                return decompress_framed(compressed, |chunk, _| {
                    snap::raw::Decoder::new().decompress_vec(chunk).unwrap()
                });
            }
            Codec::Lz4 => {
                return decompress_framed(compressed, |chunk, size| lz4_flex::block::decompress(chunk, size).unwrap());
            }
            Codec::Lzop => unreachable!("Compressor does not support lzop"),
        };

        let mut output = Vec::new();
        reader.read_to_end(&mut output).unwrap();
        output
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4))]
        #[test]
        fn hadoop_stream_decompresses_to_its_input(
            seed: u64,
            length in 0..300_000usize,
            max_byte in prop::sample::select(&[3u8, 255]),
        ) {
            let mut random = fastrand::Rng::with_seed(seed);
            let input: Vec<u8> = (0..length).map(|_| random.u8(..=max_byte)).collect();

            for codec in Codec::ALL.into_iter().filter(|codec| *codec != Codec::Lzop) {
                let mut compressed = Vec::new();
                Compressor::new(codec).unwrap().write_hadoop_stream(&input, &mut compressed).unwrap();
                prop_assert!(decompress_with_library(codec, &compressed) == input, "{codec}");
            }
        }
    }
}
