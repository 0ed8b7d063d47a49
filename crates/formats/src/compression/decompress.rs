//! Decompresses blocks and streams. Allocations are bounded by the maximum decompressed size of the input.

use std::io::{self, BufRead, Cursor, Read};

use super::{codec::Codec, lzop::LzopReader};

/// The size limit of a record, block or page, regardless of its declared size. A large hexadecimal LOB fits.
pub const MAX_BLOCK_BYTES: usize = 1 << 30;
/// The maximum length of a decompressed stream prefix, which is sufficient for any first row.
const PREFIX_BYTES: u64 = 8 << 20;
/// The highest compression ratio that Snappy and LZ4 can reach.
const MAX_COMPRESSION_RATIO: usize = 256;
/// The ratio from which the initial capacity of an output buffer is estimated.
const TYPICAL_COMPRESSION_RATIO: usize = 4;
/// The largest buffer that is allocated at its exact size.
const MAX_EXACT_CAPACITY: usize = 4 << 20;

/// The codecs of ORC chunks and Parquet pages, whose maximum uncompressed size is known in advance.
#[derive(Clone, Copy)]
pub enum BlockCodec {
    Deflate,
    Gzip,
    Snappy,
    Lzo,
    Lz4,
    /// LZ4 in Hadoop's framing. Early Parquet writers used the same codec name for the LZ4 frame format or raw blocks.
    FramedLz4,
    Zstd,
}

/// A block codec with working memory that is reused from block to block.
pub struct Decompressor {
    codec: BlockCodec,
    inflater: Option<libdeflater::Decompressor>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Decompressor {
    pub fn new(codec: BlockCodec) -> Self {
        Self { codec, inflater: None, zstd: None }
    }

    /// Decompresses `input` into `output` and returns the length. Fails if `output` is too small.
    pub fn decompress_into(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<usize> {
        match self.codec {
            BlockCodec::Deflate => {
                self.inflater.get_or_insert_default().deflate_decompress(input, output).map_err(build_data_error)
            }
            BlockCodec::Gzip => copy_to_slice(open_decompressed_stream(Codec::Gzip, input)?, output),
            BlockCodec::Snappy => Ok(snap::raw::Decoder::new().decompress(input, output)?),
            BlockCodec::Lzo => lzokay::decompress::decompress(input, output).map_err(build_data_error),
            BlockCodec::Lz4 => lz4_flex::block::decompress_into(input, output).map_err(build_data_error),
            BlockCodec::FramedLz4 => copy_to_slice(open_decompressed_stream(Codec::Lz4, input)?, output)
                .or_else(|_| copy_to_slice(lz4_flex::frame::FrameDecoder::new(input), output))
                .or_else(|_| lz4_flex::block::decompress_into(input, output).map_err(build_data_error)),
            BlockCodec::Zstd => self.zstd.get_or_insert_default().decompress_to_buffer(input, output),
        }
    }
}

/// Returns a reader that decompresses `input`, a stream of Hadoop's `codec` that may have several members.
pub fn open_decompressed_stream<'a>(codec: Codec, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match codec {
        Codec::None => Box::new(input),
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Codec::Lzop => Box::new(LzopReader::new(input)),
        Codec::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        Codec::Zlib | Codec::Snappy | Codec::Lz4 => Box::new(MultiMemberReader::new(codec, input)),
    })
}

/// Decompresses one block without framing, as Avro stores it.
pub fn decompress_block(codec: Codec, input: &[u8]) -> io::Result<Vec<u8>> {
    match codec {
        Codec::Snappy => {
            let max_length = input.len().saturating_mul(MAX_COMPRESSION_RATIO).min(MAX_BLOCK_BYTES);
            let declared_length = snap::raw::decompress_len(input)?;
            if declared_length > max_length {
                return Err(build_data_error(format!(
                    "a Snappy block declares an uncompressed size of {declared_length} bytes, expected at most \
                     {max_length}"
                )));
            }
            Ok(snap::raw::Decoder::new().decompress_vec(input)?)
        }
        Codec::Zlib => read_to_limit(flate2::bufread::DeflateDecoder::new(input), input.len()),
        _ => decompress_stream(codec, input),
    }
}

/// Decompresses a complete stream of Hadoop's `codec`.
pub fn decompress_stream(codec: Codec, input: &[u8]) -> io::Result<Vec<u8>> {
    if codec == Codec::None {
        return Ok(input.into());
    }
    read_to_limit(open_decompressed_stream(codec, input)?, input.len())
}

/// Decompresses the first bytes of a stream of Hadoop's `codec`. `input` may be truncated.
pub fn decompress_stream_prefix(codec: Codec, input: &[u8]) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();

    match open_decompressed_stream(codec, input)?.take(PREFIX_BYTES).read_to_end(&mut output) {
        Err(error) if output.is_empty() => Err(error),
        _ => Ok(output),
    }
}

/// Appends up to `byte_count` bytes to `buffer`, which never exceeds [`MAX_BLOCK_BYTES`]. Returns true at end of input.
///
/// A large buffer grows eightfold: unused capacity is not resident, and each reallocation needs two buffers at once.
pub fn append_from_reader(reader: impl Read, buffer: &mut Vec<u8>, byte_count: usize) -> io::Result<bool> {
    let byte_count = byte_count.min(MAX_BLOCK_BYTES - buffer.len());
    let new_length = buffer.len() + byte_count;
    let capacity = if new_length > MAX_EXACT_CAPACITY { 8usize.pow((new_length - 1).ilog(8) + 1) } else { new_length };

    buffer.try_reserve_exact(capacity - buffer.len())?;
    Ok(reader.take(byte_count as u64).read_to_end(buffer)? < byte_count)
}

/// Reads all of a decompressing `reader`, and fails if the output reaches [`MAX_BLOCK_BYTES`].
fn read_to_limit(mut reader: impl Read, compressed_length: usize) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();

    loop {
        let byte_count = output.len().max(TYPICAL_COMPRESSION_RATIO * compressed_length + 1);
        if append_from_reader(&mut reader, &mut output, byte_count)? {
            return Ok(output);
        }
        if output.len() == MAX_BLOCK_BYTES {
            return Err(build_data_error("a block decompresses to 1 GiB or more"));
        }
    }
}

fn copy_to_slice(mut reader: impl Read, mut output: &mut [u8]) -> io::Result<usize> {
    Ok(io::copy(&mut reader, &mut output)? as usize)
}

fn build_data_error(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Reads Snappy or LZ4 in Hadoop's framing, or concatenated zlib streams.
struct MultiMemberReader<R> {
    codec: Codec,
    input: R,
    /// The number of uncompressed bytes in the unread chunks of the current frame.
    remaining_frame_bytes: usize,
    /// The last decompressed chunk.
    chunk: Cursor<Vec<u8>>,
    /// The state of the current zlib stream, or `None` between streams.
    inflater: Option<flate2::Decompress>,
}

impl<R: BufRead> MultiMemberReader<R> {
    fn new(codec: Codec, input: R) -> Self {
        Self { codec, input, remaining_frame_bytes: 0, chunk: Cursor::default(), inflater: None }
    }

    fn read_length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    /// Reads the next frame header, or decompresses the next chunk of the current frame.
    fn advance_frame(&mut self) -> io::Result<()> {
        if self.remaining_frame_bytes == 0 {
            self.remaining_frame_bytes = self.read_length()?;
            return Ok(());
        }

        let compressed_length = self.read_length()?;
        let mut compressed = Vec::new();
        if (&mut self.input).take(compressed_length as u64).read_to_end(&mut compressed)? < compressed_length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }

        let chunk = if self.codec == Codec::Lz4 {
            let max_length =
                self.remaining_frame_bytes.min(MAX_COMPRESSION_RATIO * compressed_length).min(MAX_BLOCK_BYTES);
            lz4_flex::block::decompress(&compressed, max_length).map_err(build_data_error)?
        } else {
            decompress_block(self.codec, &compressed)?
        };

        self.remaining_frame_bytes = (self.remaining_frame_bytes.checked_sub(chunk.len()))
            .ok_or_else(|| build_data_error("a block is longer than its frame header declares"))?;
        self.chunk = Cursor::new(chunk);
        Ok(())
    }

    /// Decompresses part of the current zlib stream into `output`, and returns the length.
    fn inflate_into(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let inflater = self.inflater.get_or_insert_with(|| flate2::Decompress::new(true));
        let previous_total_in = inflater.total_in();
        let previous_total_out = inflater.total_out();

        let status = inflater.decompress(self.input.fill_buf()?, output, flate2::FlushDecompress::None)?;
        let consumed_bytes = (inflater.total_in() - previous_total_in) as usize;
        let produced_bytes = (inflater.total_out() - previous_total_out) as usize;
        self.input.consume(consumed_bytes);

        if status == flate2::Status::StreamEnd {
            self.inflater = None;
        } else if consumed_bytes + produced_bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(produced_bytes)
    }
}

impl<R: BufRead> Read for MultiMemberReader<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let byte_count = self.chunk.read(output)?;
            let is_between_members = self.remaining_frame_bytes == 0 && self.inflater.is_none();
            if byte_count > 0 || output.is_empty() || is_between_members && self.input.fill_buf()?.is_empty() {
                return Ok(byte_count);
            }

            if self.codec != Codec::Zlib {
                self.advance_frame()?;
            } else if let byte_count @ 1.. = self.inflate_into(output)? {
                return Ok(byte_count);
            }
        }
    }
}
