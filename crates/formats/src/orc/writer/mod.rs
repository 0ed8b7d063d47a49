//! Writes ORC files.
//!
//! Columns are encoded one batch at a time and compressed whenever they fill a chunk, so the memory use of a buffered
//! stripe is about its size on disk. Runs end with each row group, so every index position is a plain offset.

mod bloom_filter;
mod byte_rle;
mod column;
mod integer_rle;
mod statistics;
mod stream;
mod strings;
#[cfg(test)]
mod tests;

use std::io::{self, BufWriter, Write};

use arrow_array::RecordBatch;
pub use bloom_filter::BloomFilterOptions;
use column::{ColumnWriter, FinishedColumn};
use orc_rust::proto::{self, CalendarKind, CompressionKind, stream::Kind as StreamKind};
use prost::Message;
use statistics::build_root_statistics;
use stream::ChunkCompressor;
use tdferry_core::{Column, Error, HiveType, OutputFile, Result};

use super::{MAGIC, schema::build_types};
use crate::{
    calendar::Calendar,
    compression::codec::Codec,
    encode::{
        FormatWriter, WriteMetrics, WriterResources, counting_writer::CountingWriter, parallel_encode::encode_columns,
    },
};

/// The number of rows in a row group, which is the stride of the row index.
const ROW_GROUP_ROWS: usize = 10_000;
const MAX_STRIPE_BYTES: usize = 64 << 20;
const MIN_CHUNK_BYTES: usize = 4 << 10;
const MAX_CHUNK_BYTES: usize = 256 << 10;
const FILE_BUFFER_BYTES: usize = 64 << 10;

/// An unregistered writer ID, for which readers apply none of their workarounds for old writers.
const WRITER_ID: u32 = 99;
/// The first version that writers other than Java's may use, and the last version that ORC 1.3 supports.
const WRITER_VERSION: u32 = 6;
const FILE_VERSION: [u32; 2] = [0, 12];

/// Writes one ORC file.
pub struct OrcWriter {
    file: CountingWriter<BufWriter<Box<dyn OutputFile>>>,
    compression: CompressionKind,
    calendar: CalendarKind,
    /// One compressor for each thread.
    compressors: Vec<ChunkCompressor>,
    types: Vec<proto::Type>,
    columns: Vec<ColumnWriter>,
    stripe_memory_limit: usize,
    stripe_row_count: usize,
    stripes: Vec<proto::StripeInformation>,
    stripe_statistics: Vec<proto::StripeStatistics>,
}

impl OrcWriter {
    pub fn new(
        columns: &[Column],
        codec: Codec,
        calendar: Calendar,
        bloom_filters: Option<&BloomFilterOptions>,
        file: Box<dyn OutputFile>,
        resources: WriterResources,
    ) -> Result<Self> {
        let compression = get_compression_kind(codec)?;

        // The writer and every reader buffer one chunk per stream, so wide tables use smaller chunks.
        let memory_limit = resources.memory_limit.min(MAX_STRIPE_BYTES);
        let max_chunk_size = (memory_limit / (4 * columns.len().max(1))).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        let chunk_size = 1 << max_chunk_size.ilog2();

        // The unused capacity of the current chunks counts toward `memory_limit`, but not toward the size of a stripe.
        let spare_capacity = 3 * columns.len() * chunk_size / 2;
        let stripe_memory_limit = memory_limit.saturating_sub(spare_capacity).max(memory_limit / 2);

        let column_writers = columns.iter().map(|column| {
            // Readers probe a Bloom filter with the proleptic day number, regardless of the file's calendar.
            let is_rebased =
                calendar == Calendar::Hybrid && matches!(column.hive_type, HiveType::Date | HiveType::Timestamp);
            let filter_options = bloom_filters.filter(|_| !is_rebased);
            ColumnWriter::new(column.hive_type, filter_options.and_then(|options| options.create_writer(&column.name)))
        });

        let mut file = CountingWriter::new(BufWriter::with_capacity(FILE_BUFFER_BYTES, file));
        file.write_all(MAGIC.as_bytes())?;

        let compressors = (0..resources.thread_count).map(|_| ChunkCompressor::new(codec, chunk_size));
        Ok(Self {
            file,
            compression,
            calendar: match calendar {
                Calendar::Hive4 | Calendar::Proleptic => CalendarKind::ProlepticGregorian,
                Calendar::Hybrid => CalendarKind::JulianGregorian,
            },
            compressors: compressors.collect::<io::Result<_>>()?,
            types: build_types(columns),
            columns: column_writers.collect(),
            stripe_memory_limit,
            stripe_row_count: 0,
            stripes: Vec::new(),
            stripe_statistics: Vec::new(),
        })
    }

    fn estimate_stripe_memory(&self) -> usize {
        self.columns.iter().map(|column| column.estimate_size().memory_bytes).sum()
    }

    fn flush_stripe(&mut self) -> io::Result<()> {
        let row_count = std::mem::take(&mut self.stripe_row_count);
        if row_count == 0 {
            return Ok(());
        }

        let stripe_bytes = self.estimate_stripe_memory();
        let finished_columns =
            encode_columns(self.columns.iter_mut(), stripe_bytes, &mut self.compressors, ColumnWriter::finish_stripe)?;

        let stripe_offset = self.file.byte_count;
        let mut footer = proto::StripeFooter {
            streams: self.write_index_streams(&finished_columns, row_count)?,
            columns: vec![proto::ColumnEncoding { kind: Some(0), ..Default::default() }],
            writer_timezone: Some("UTC".into()),
            ..Default::default()
        };

        let data_offset = self.file.byte_count;
        let mut column_statistics = vec![build_root_statistics(row_count as u64)];
        for (column_id, column) in (1..).zip(finished_columns) {
            for stream in column.streams {
                let stream_offset = self.file.byte_count;
                for chunk in &stream.chunks {
                    self.file.write_all(chunk)?;
                }
                footer.streams.push(describe_stream(stream.kind, column_id, self.file.byte_count - stream_offset));
            }
            footer.columns.push(column.encoding);
            column_statistics.push(column.statistics);
        }

        let data_length = self.file.byte_count - data_offset;
        let footer_length = self.write_message(&footer)?;
        self.stripe_statistics.push(proto::StripeStatistics { col_stats: column_statistics });
        self.stripes.push(proto::StripeInformation {
            offset: Some(stripe_offset),
            index_length: Some(data_offset - stripe_offset),
            data_length: Some(data_length),
            footer_length: Some(footer_length),
            number_of_rows: Some(row_count as u64),
            ..Default::default()
        });
        Ok(())
    }

    /// Writes the row indexes and Bloom filters of a stripe, and returns their entries for the stripe footer.
    fn write_index_streams(&mut self, columns: &[FinishedColumn], row_count: usize) -> io::Result<Vec<proto::Stream>> {
        let root_index_length = self.write_message(&build_root_index(row_count))?;
        let mut streams = vec![describe_stream(StreamKind::RowIndex, 0, root_index_length)];

        for (column_id, column) in (1..).zip(columns) {
            streams.push(describe_stream(StreamKind::RowIndex, column_id, self.write_message(&column.row_index)?));
            if let Some(filters) = &column.bloom_filters {
                streams.push(describe_stream(StreamKind::BloomFilterUtf8, column_id, self.write_message(filters)?));
            }
        }
        Ok(streams)
    }

    /// Compresses and writes `message`, and returns its length in the file.
    fn write_message(&mut self, message: &impl Message) -> io::Result<u64> {
        let compressed = self.compressors[0].compress_message(message)?;
        self.file.write_all(&compressed)?;
        Ok(compressed.len() as u64)
    }

    fn write_tail(&mut self) -> io::Result<()> {
        let row_count = self.stripes.iter().map(proto::StripeInformation::number_of_rows).sum();
        let column_statistics = self.columns.iter().map(ColumnWriter::build_file_statistics);
        let footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.file.byte_count),
            stripes: std::mem::take(&mut self.stripes),
            types: std::mem::take(&mut self.types),
            number_of_rows: Some(row_count),
            statistics: std::iter::once(build_root_statistics(row_count)).chain(column_statistics).collect(),
            row_index_stride: Some(ROW_GROUP_ROWS as u32),
            writer: Some(WRITER_ID),
            calendar: Some(self.calendar.into()),
            software_version: Some(concat!("tdferry ", env!("CARGO_PKG_VERSION")).into()),
            ..Default::default()
        };

        let metadata = proto::Metadata { stripe_stats: std::mem::take(&mut self.stripe_statistics) };
        let metadata_length = self.write_message(&metadata)?;
        let footer_length = self.write_message(&footer)?;

        let postscript = proto::PostScript {
            metadata_length: Some(metadata_length),
            footer_length: Some(footer_length),
            compression: Some(self.compression.into()),
            compression_block_size: Some(self.compressors[0].chunk_size as u64),
            version: FILE_VERSION.into(),
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.into()),
            ..Default::default()
        };
        self.file.write_all(&postscript.encode_to_vec())?;
        self.file.write_all(&[postscript.encoded_len() as u8])
    }
}

impl FormatWriter for OrcWriter {
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut first_row = 0;

        while first_row < batch.num_rows() {
            let rows_in_open_group = self.stripe_row_count % ROW_GROUP_ROWS;
            let row_count = (ROW_GROUP_ROWS - rows_in_open_group).min(batch.num_rows() - first_row);

            let columns = self.columns.iter_mut().zip(batch.columns());
            let batch_bytes = batch.get_array_memory_size();
            encode_columns(columns, batch_bytes, &mut self.compressors, |(column, array), compressor| {
                if rows_in_open_group == 0 {
                    column.start_row_group(compressor)?;
                }
                let slice = (row_count < array.len()).then(|| array.slice(first_row, row_count));
                column.write_array(slice.as_ref().unwrap_or(array), compressor)
            })?;

            first_row += row_count;
            self.stripe_row_count += row_count;
            if self.estimate_stripe_memory() >= self.stripe_memory_limit {
                self.flush_stripe()?;
            }
        }
        Ok(())
    }

    fn estimate_file_size(&self) -> u64 {
        self.file.byte_count + self.columns.iter().map(|column| column.estimate_size().file_bytes as u64).sum::<u64>()
    }

    fn finish_file(mut self: Box<Self>) -> Result<WriteMetrics> {
        self.flush_stripe()?;
        self.write_tail()?;
        self.file.inner.into_inner().map_err(io::IntoInnerError::into_error)?.close()?;
        Ok(WriteMetrics { bytes: self.file.byte_count, ..WriteMetrics::default() })
    }
}

fn get_compression_kind(codec: Codec) -> Result<CompressionKind> {
    match codec {
        Codec::None => Ok(CompressionKind::None),
        Codec::Gzip | Codec::Zlib => Ok(CompressionKind::Zlib),
        Codec::Snappy => Ok(CompressionKind::Snappy),
        Codec::Lz4 => Ok(CompressionKind::Lz4),
        Codec::Zstd => Ok(CompressionKind::Zstd),
        Codec::Bzip2 | Codec::Lzop => Err(Error::new_usage(format!("ORC files cannot be compressed with {codec}"))),
    }
}

fn describe_stream(kind: StreamKind, column_id: u32, length: u64) -> proto::Stream {
    proto::Stream { kind: Some(kind.into()), column: Some(column_id), length: Some(length) }
}

/// Returns the row index of the root struct of a stripe with `row_count` rows.
fn build_root_index(row_count: usize) -> proto::RowIndex {
    let entries = (0..row_count).step_by(ROW_GROUP_ROWS).map(|first_row| proto::RowIndexEntry {
        positions: Vec::new(),
        statistics: Some(build_root_statistics((row_count - first_row).min(ROW_GROUP_ROWS) as u64)),
    });
    proto::RowIndex { entry: entries.collect() }
}
