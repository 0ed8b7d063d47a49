//! Writes SequenceFiles, either uncompressed or block-compressed.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use tdferry_core::{Column, OutputFile, Result};

use super::{
    TEXT_CLASS, build_header_prefix, build_hive_header_prefix,
    container::{write_escaped_sync_marker, write_header_suffix},
};
use crate::{
    compression::{codec::Codec, compress::Compressor},
    dialect::TextDialect,
    encode::{FormatWriter, WriteMetrics, counting_writer::CountingWriter},
    primitives::writable::{get_prefixed_size, write_length, write_length_prefixed},
    text::writer::RowEncoder,
};

/// A `BytesWritable` of length zero.
const EMPTY_KEY: [u8; 4] = [0; 4];
/// Hadoop's default distance between the sync markers of an uncompressed file.
const SYNC_INTERVAL_BYTES: usize = 100 << 10;
/// Hadoop's default size for a block before compression.
const COMPRESSION_BLOCK_BYTES: usize = 1_000_000;

/// Writes one SequenceFile as Hive does.
pub struct SequenceFileWriter {
    encoder: RowEncoder,
    block_writer: BlockWriter,
}

impl SequenceFileWriter {
    pub fn new(dialect: &TextDialect, columns: &[Column], codec: Codec, file: Box<dyn OutputFile>) -> Result<Self> {
        let compressor = Compressor::new_unless_uncompressed(codec)?;

        // The two flags indicate compression and block compression.
        let mut header = build_hive_header_prefix();
        header.extend([u8::from(compressor.is_some()); 2]);
        write_header_suffix(codec, &[], &mut header);

        let mut file = CountingWriter::new(file);
        file.write_all(&header)?;

        let block_writer = BlockWriter {
            file,
            compressor,
            record_count: 0,
            has_written_block: false,
            block: Vec::new(),
            value_lengths: Vec::new(),
        };
        Ok(Self { encoder: RowEncoder::new(dialect, columns), block_writer })
    }
}

impl FormatWriter for SequenceFileWriter {
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encoder.encode_batch(batch, |text, row_ends| self.block_writer.append_rows(text, row_ends))
    }

    fn estimate_file_size(&self) -> u64 {
        self.block_writer.file.byte_count + (self.block_writer.block.len() + self.encoder.get_buffered_size()) as u64
    }

    fn finish_file(mut self: Box<Self>) -> Result<WriteMetrics> {
        self.encoder.flush_block(|text, row_ends| self.block_writer.append_rows(text, row_ends))?;
        self.block_writer.flush_block()?;

        let file = self.block_writer.file;
        file.inner.close()?;
        Ok(WriteMetrics { bytes: file.byte_count, ..self.encoder.metrics })
    }
}

/// Buffers records and writes them in blocks that sync markers separate.
struct BlockWriter {
    file: CountingWriter,
    compressor: Option<Compressor>,
    record_count: usize,
    has_written_block: bool,
    /// The complete records of an uncompressed file, or only the values of a compressed one.
    block: Vec<u8>,
    value_lengths: Vec<u8>,
}

impl BlockWriter {
    fn append_rows(&mut self, text: &[u8], row_ends: &[usize]) -> Result<()> {
        let mut row_start = 0;
        for &row_end in row_ends {
            self.append_row(&text[row_start..row_end])?;
            row_start = row_end;
        }
        Ok(())
    }

    fn append_row(&mut self, row: &[u8]) -> Result<()> {
        let value_size = get_prefixed_size(row.len());
        let block_limit = if self.compressor.is_some() {
            write_length(value_size, &mut self.value_lengths);
            COMPRESSION_BLOCK_BYTES
        } else {
            write_record_header(EMPTY_KEY.len(), value_size, &mut self.block);
            self.block.extend(EMPTY_KEY);
            SYNC_INTERVAL_BYTES
        };

        write_length_prefixed(row, &mut self.block);
        self.record_count += 1;

        if self.block.len() >= block_limit {
            self.flush_block()?;
        }
        Ok(())
    }

    fn flush_block(&mut self) -> Result<()> {
        if self.record_count == 0 {
            return Ok(());
        }

        // Impala rejects a sync marker between the header and the first uncompressed record.
        let mut output = Vec::new();
        if self.has_written_block || self.compressor.is_some() {
            write_escaped_sync_marker(&mut output);
        }
        self.has_written_block = true;

        if let Some(compressor) = &mut self.compressor {
            let key_lengths = vec![EMPTY_KEY.len() as u8; self.record_count];
            let keys = EMPTY_KEY.repeat(self.record_count);

            write_length(self.record_count, &mut output);
            for section in [&key_lengths, &keys, &self.value_lengths, &self.block] {
                let mut compressed = Vec::new();
                compressor.write_hadoop_stream(section, &mut compressed)?;
                write_length_prefixed(&compressed, &mut output);
            }
            self.file.write_all(&output)?;
        } else {
            self.file.write_all(&output)?;
            self.file.write_all(&self.block)?;
        }

        self.block.clear();
        self.value_lengths.clear();
        self.record_count = 0;
        Ok(())
    }
}

/// Writes `pairs` to `file` as an uncompressed SequenceFile whose keys and values are both `Text`.
pub fn write_text_pairs(
    file: &mut dyn Write,
    pairs: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> io::Result<()> {
    // Both compression flags are false.
    let mut block = build_header_prefix(TEXT_CLASS, TEXT_CLASS);
    block.extend([0; 2]);
    write_header_suffix(Codec::None, &[], &mut block);

    for (key, value) in pairs {
        if block.len() >= SYNC_INTERVAL_BYTES {
            file.write_all(&block)?;
            block.clear();
            write_escaped_sync_marker(&mut block);
        }

        let key = key.as_ref().as_bytes();
        let value = value.as_ref().as_bytes();
        write_record_header(get_prefixed_size(key.len()), get_prefixed_size(value.len()), &mut block);
        write_length_prefixed(key, &mut block);
        write_length_prefixed(value, &mut block);
    }
    file.write_all(&block)
}

/// Appends the record length and the key length of an uncompressed record.
#[inline]
fn write_record_header(key_size: usize, value_size: usize, output: &mut Vec<u8>) {
    output.extend(((key_size + value_size) as u32).to_be_bytes());
    output.extend((key_size as u32).to_be_bytes());
}
