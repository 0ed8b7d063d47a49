//! Compresses pages and serializes their headers.

use std::io;

use bytes::Bytes;
use parquet::{
    basic::Compression,
    column::page::{CompressedPage, Page, PageWriter},
    errors::Result,
    file::writer::{SerializedPageWriter, TrackedWrite},
};

use crate::compression::{codec::Codec, compress::Compressor};

/// The capacity that is reserved for a page header.
const PAGE_HEADER_BYTES: usize = 32;

/// A compressed page with its header.
pub struct SerializedPage {
    pub bytes: Vec<u8>,
    /// The length of the header and the uncompressed body.
    pub uncompressed_length: usize,
}

/// Compresses the pages of any column of a file.
pub struct PageCompressor {
    codec: Codec,
    compressor: Compressor,
}

impl PageCompressor {
    pub fn new(codec: Codec) -> io::Result<Self> {
        Ok(Self { codec, compressor: Compressor::new(codec)? })
    }

    /// Returns the codec as the footer declares it.
    pub fn get_compression(&self) -> Result<Compression> {
        match self.codec {
            Codec::None => Ok(Compression::UNCOMPRESSED),
            Codec::Snappy => Ok(Compression::SNAPPY),
            // The older LZ4 codec, in Hadoop's framing, is deprecated because its implementations are incompatible.
            Codec::Lz4 => Ok(Compression::LZ4_RAW),
            Codec::Zstd => Ok(Compression::ZSTD(Default::default())),
            Codec::Gzip => Ok(Compression::GZIP(Default::default())),
            Codec::Zlib | Codec::Bzip2 | Codec::Lzop => {
                Err(io::Error::other(format!("Parquet files cannot be compressed with {}", self.codec)).into())
            }
        }
    }

    /// Compresses `body`, and serializes the page that `build_page` creates from the compressed bytes.
    pub fn serialize_page(&mut self, body: &[u8], build_page: impl FnOnce(Bytes) -> Page) -> Result<SerializedPage> {
        let mut compressed = Vec::new();
        match self.codec {
            Codec::Snappy | Codec::Lz4 => compressed.extend_from_slice(self.compressor.compress_block(body)?),
            _ => self.compressor.write_hadoop_stream(body, &mut compressed)?,
        }

        let mut output = TrackedWrite::new(Vec::with_capacity(compressed.len() + PAGE_HEADER_BYTES));
        let page = CompressedPage::new(build_page(compressed.into()), body.len());
        let page_spec = SerializedPageWriter::new(&mut output).write_page(page)?;
        Ok(SerializedPage { bytes: output.into_inner()?, uncompressed_length: page_spec.uncompressed_size })
    }
}
