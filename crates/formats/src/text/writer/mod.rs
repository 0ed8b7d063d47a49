//! Writes text files, and encodes the text rows and cells of SequenceFiles and RCFiles.

mod escape;
mod field_encoder;
mod row_encoder;
#[cfg(test)]
mod tests;
mod tile;

use std::io::{self, Write};

use arrow_array::RecordBatch;
use bzip2::write::BzEncoder;
pub use field_encoder::{FieldEncoder, find_unwritable_text};
use flate2::write::ZlibEncoder;
pub use row_encoder::RowEncoder;
use tdferry_core::{Column, OutputFile, Result};

use crate::{
    compression::{codec::Codec, compress::Compressor, lzop::LzopWriter},
    dialect::TextDialect,
    encode::{FormatWriter, WriteMetrics, counting_writer::CountingWriter},
};

const ZLIB_LEVEL: u32 = 2;

/// Writes one text file.
pub struct TextWriter {
    encoder: RowEncoder,
    output: CompressedOutput,
}

impl TextWriter {
    pub fn new(dialect: &TextDialect, columns: &[Column], codec: Codec, file: Box<dyn OutputFile>) -> Result<Self> {
        let output = CompressedOutput::new(codec, CountingWriter::new(file))?;
        Ok(Self { encoder: RowEncoder::new(dialect, columns), output })
    }
}

impl FormatWriter for TextWriter {
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encoder.encode_batch(batch, |text, _| Ok(self.output.write_block(text)?))
    }

    fn estimate_file_size(&self) -> u64 {
        self.output.get_file().byte_count + self.encoder.get_buffered_size() as u64
    }

    fn finish_file(mut self: Box<Self>) -> Result<WriteMetrics> {
        self.encoder.flush_block(|text, _| Ok(self.output.write_block(text)?))?;

        let file = self.output.finish_compression()?;
        file.inner.close()?;
        Ok(WriteMetrics { bytes: file.byte_count, ..self.encoder.metrics })
    }
}

/// An output file and the codec that compresses its data.
enum CompressedOutput {
    /// One stream for each block, for the codecs whose streams can be concatenated.
    Concatenated {
        compressor: Compressor,
        file: CountingWriter,
    },
    Zlib(ZlibEncoder<CountingWriter>),
    Bzip2(BzEncoder<CountingWriter>),
    Lzop(LzopWriter<CountingWriter>),
}

impl CompressedOutput {
    fn new(codec: Codec, file: CountingWriter) -> io::Result<Self> {
        Ok(match codec {
            Codec::Zlib => Self::Zlib(ZlibEncoder::new(file, flate2::Compression::new(ZLIB_LEVEL))),
            Codec::Bzip2 => Self::Bzip2(BzEncoder::new(file, bzip2::Compression::best())),
            Codec::Lzop => Self::Lzop(LzopWriter::new(file)?),
            _ => Self::Concatenated { compressor: Compressor::new(codec)?, file },
        })
    }

    fn write_block(&mut self, text: &[u8]) -> io::Result<()> {
        match self {
            Self::Concatenated { compressor, file } => compressor.write_hadoop_stream(text, file),
            Self::Zlib(encoder) => encoder.write_all(text),
            Self::Bzip2(encoder) => encoder.write_all(text),
            Self::Lzop(writer) => writer.write_blocks(text),
        }
    }

    fn get_file(&self) -> &CountingWriter {
        match self {
            Self::Concatenated { file, .. } => file,
            Self::Zlib(encoder) => encoder.get_ref(),
            Self::Bzip2(encoder) => encoder.get_ref(),
            Self::Lzop(writer) => writer.get_ref(),
        }
    }

    fn finish_compression(self) -> io::Result<CountingWriter> {
        match self {
            Self::Concatenated { file, .. } => Ok(file),
            Self::Zlib(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
            Self::Lzop(writer) => writer.finish_stream(),
        }
    }
}
