//! Reads the pages of one column chunk. Each page is validated, and decompressed to at most its declared size.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use parquet::{
    basic::{Compression, Encoding},
    column::page::{Page, PageMetadata, PageReader},
    errors::{ParquetError, Result as ParquetResult},
    file::metadata::ColumnChunkMetaData,
};
use tdferry_core::{Error, InputFile, Result};

use super::{
    catch_panic::run_callback,
    page_header::{DATA_PAGE, DATA_PAGE_V2, DICTIONARY_PAGE, PageHeader, build_page_error, v1_field, v2_field},
};
use crate::{
    compression::decompress::{BlockCodec, Decompressor, MAX_BLOCK_BYTES},
    decode::{
        error::{build_size_limit_error, build_unsupported_codec_error, wrap_corruption_error},
        input_stream::read_exact_range,
    },
    primitives::varint,
};

/// The read-ahead size after a page, which is sufficient for nearly any header.
const TYPICAL_HEADER_BYTES: u64 = 1 << 10;
const MAX_HEADER_BYTES: usize = 16 << 20;
/// The maximum value count of a delta-encoded page. The library preallocates memory for all value lengths.
const MAX_DELTA_VALUE_COUNT: u32 = 1 << 26;

/// Stores the first error of the page readers of a row group, because the library propagates only an error's message.
#[derive(Clone, Default)]
pub struct FirstError(Arc<OnceLock<Error>>);

impl FirstError {
    /// Records `error` unless an error is already recorded, and returns a `ParquetError` for the library.
    pub fn record_error(&self, error: Error) -> ParquetError {
        ParquetError::General(self.0.get_or_init(|| error).message())
    }

    /// Returns the recorded error, or else reports `library_error` as corruption.
    pub fn get_or_wrap_error(&self, library_error: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.0.get().cloned().unwrap_or_else(|| wrap_corruption_error(library_error))
    }
}

/// Reads the pages of one column chunk.
pub struct ChunkPageReader {
    file: Arc<dyn InputFile>,
    unread_range: Range<u64>,
    /// The bytes before `unread_range` that have been fetched and not consumed.
    buffer: Bytes,
    read_size: u64,
    codec: Option<BlockCodec>,
    has_definition_levels: bool,
    peeked_page: Option<Page>,
    first_error: FirstError,
}

impl ChunkPageReader {
    /// Creates a reader of `chunk`, which fetches at least `read_size` bytes at a time.
    pub fn new(
        file: &Arc<dyn InputFile>,
        chunk: &ColumnChunkMetaData,
        read_size: u64,
        first_error: FirstError,
    ) -> Result<Self> {
        let codec = match chunk.compression() {
            Compression::UNCOMPRESSED => None,
            Compression::SNAPPY => Some(BlockCodec::Snappy),
            Compression::GZIP(_) => Some(BlockCodec::Gzip),
            Compression::ZSTD(_) => Some(BlockCodec::Zstd),
            Compression::LZ4_RAW => Some(BlockCodec::Lz4),
            Compression::LZ4 => Some(BlockCodec::FramedLz4),
            other => return Err(build_unsupported_codec_error(other)),
        };
        let start = chunk.dictionary_page_offset().filter(|&offset| offset > 0).unwrap_or(chunk.data_page_offset());

        Ok(Self {
            file: file.clone(),
            unread_range: start.cast_unsigned()..start.saturating_add(chunk.compressed_size()).cast_unsigned(),
            buffer: Bytes::new(),
            read_size,
            codec,
            has_definition_levels: chunk.column_descr().max_def_level() > 0,
            peeked_page: None,
            first_error,
        })
    }

    /// Returns the first page without consuming it. No page may have been read before.
    pub fn peek_first_page(&mut self) -> Result<Option<&Page>> {
        self.peeked_page = self.read_page()?;
        Ok(self.peeked_page.as_ref())
    }

    /// Returns the next dictionary or data page. Pages of other types are skipped.
    fn read_page(&mut self) -> Result<Option<Page>> {
        if let Some(page) = self.peeked_page.take() {
            return Ok(Some(page));
        }

        while let Some(header) = self.peek_header()? {
            if header.uncompressed_size.max(header.compressed_size) > MAX_BLOCK_BYTES {
                return Err(build_size_limit_error("a page"));
            }

            let page_length = header.header_length + header.compressed_size;
            self.fill_buffer(page_length)?;
            if self.buffer.len() < page_length {
                return Err(build_page_error());
            }

            let body = self.buffer.split_to(page_length).slice(header.header_length..);
            match header.page_type {
                DICTIONARY_PAGE => return self.decode_dictionary_page(&header, body).map(Some),
                DATA_PAGE => return self.decode_v1_page(&header, body).map(Some),
                DATA_PAGE_V2 => return self.decode_v2_page(&header, body).map(Some),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Parses the header at the start of the buffer, and fetches more bytes until the header is complete.
    fn peek_header(&mut self) -> Result<Option<PageHeader>> {
        self.fill_buffer(1)?;

        while !self.buffer.is_empty() {
            if let Some(header) = PageHeader::parse(&self.buffer) {
                return Ok(Some(header));
            }
            if self.unread_range.is_empty() || self.buffer.len() > MAX_HEADER_BYTES {
                return Err(build_page_error());
            }
            self.fill_buffer(2 * self.buffer.len())?;
        }
        Ok(None)
    }

    /// Fills the buffer to at least `min_length` bytes, or to the end of the chunk.
    fn fill_buffer(&mut self, min_length: usize) -> Result<()> {
        if self.buffer.len() < min_length && !self.unread_range.is_empty() {
            let start = self.unread_range.start - self.buffer.len() as u64;
            let length = self.read_size.max(min_length as u64 + TYPICAL_HEADER_BYTES);
            self.unread_range.start = self.unread_range.end.min(start.saturating_add(length));
            self.buffer = read_exact_range(&*self.file, start, self.unread_range.start - start)?.into();
        }
        Ok(())
    }

    fn decode_dictionary_page(&self, header: &PageHeader, body: Bytes) -> Result<Page> {
        let entry_count = header.get_count(v1_field::VALUE_COUNT)?;
        if entry_count as usize > header.uncompressed_size {
            return Err(build_page_error());
        }

        let page = Page::DictionaryPage {
            buf: self.decompress_body(body, 0, header.uncompressed_size)?,
            num_values: entry_count,
            encoding: header.get_encoding(v1_field::ENCODING)?,
            is_sorted: false,
        };
        check_delta_value_count(page, 0)
    }

    fn decode_v1_page(&self, header: &PageHeader, body: Bytes) -> Result<Page> {
        let body = self.decompress_body(body, 0, header.uncompressed_size)?;
        let level_bytes = match body.first_chunk() {
            Some(&length) if self.has_definition_levels => length.len() + u32::from_le_bytes(length) as usize,
            _ => 0,
        };

        let page = Page::DataPage {
            buf: body,
            num_values: header.get_count(v1_field::VALUE_COUNT)?,
            encoding: header.get_encoding(v1_field::ENCODING)?,
            def_level_encoding: header.get_encoding(v1_field::DEFINITION_LEVEL_ENCODING)?,
            rep_level_encoding: header.get_encoding(v1_field::REPETITION_LEVEL_ENCODING)?,
            statistics: None,
        };
        check_delta_value_count(page, level_bytes)
    }

    fn decode_v2_page(&self, header: &PageHeader, mut body: Bytes) -> Result<Page> {
        let definition_level_bytes = header.get_count(v2_field::DEFINITION_LEVEL_BYTES)?;
        let repetition_level_bytes = header.get_count(v2_field::REPETITION_LEVEL_BYTES)?;
        let level_bytes = definition_level_bytes as usize + repetition_level_bytes as usize;
        if header.is_v2_page_compressed() {
            body = self.decompress_body(body, level_bytes, header.uncompressed_size)?;
        }

        let page = Page::DataPageV2 {
            buf: body,
            num_values: header.get_count(v2_field::VALUE_COUNT)?,
            num_nulls: header.get_count(v2_field::NULL_COUNT)?,
            num_rows: header.get_count(v2_field::ROW_COUNT)?,
            encoding: header.get_encoding(v2_field::ENCODING)?,
            def_levels_byte_len: definition_level_bytes,
            rep_levels_byte_len: repetition_level_bytes,
            is_compressed: false,
            statistics: None,
        };
        check_delta_value_count(page, level_bytes)
    }

    /// Decompresses `body` to exactly `uncompressed_size` bytes. Its first `prefix_length` bytes are not compressed.
    fn decompress_body(&self, body: Bytes, prefix_length: usize, uncompressed_size: usize) -> Result<Bytes> {
        // Writers store empty data either as zero bytes or as the compressed form of an empty input.
        let Some(codec) = self.codec.filter(|_| prefix_length < uncompressed_size) else {
            return Ok(body.slice(..uncompressed_size.min(body.len())));
        };

        let (prefix, compressed) = body.split_at_checked(prefix_length).ok_or_else(build_page_error)?;
        let mut output = vec![0; uncompressed_size];
        output[..prefix_length].copy_from_slice(prefix);

        let result = Decompressor::new(codec).decompress_into(compressed, &mut output[prefix_length..]);
        if prefix_length + result.map_err(wrap_corruption_error)? != uncompressed_size {
            return Err(build_page_error());
        }
        Ok(output.into())
    }
}

/// Fails if the delta encoding after the first `level_bytes` of `page` declares more values than the page can have.
fn check_delta_value_count(page: Page, level_bytes: usize) -> Result<Page> {
    if !matches!(page.encoding(), Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY) {
        return Ok(page);
    }

    // The value count follows the block size and the number of miniblocks.
    let mut input = page.buffer().get(level_bytes..).unwrap_or_default();
    let declared_count = std::iter::from_fn(|| varint::take_unsigned(&mut input)).nth(2);
    if declared_count > Some(page.num_values().min(MAX_DELTA_VALUE_COUNT).into()) {
        return Err(build_page_error());
    }
    Ok(page)
}

impl Iterator for ChunkPageReader {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// The library peeks at pages and skips them only for nested columns and row selections, which are never read.
impl PageReader for ChunkPageReader {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        run_callback(|| self.read_page().map_err(|error| self.first_error.record_error(error)))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Err(ParquetError::NYI("peek_next_page".into()))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        Err(ParquetError::NYI("skip_next_page".into()))
    }
}
