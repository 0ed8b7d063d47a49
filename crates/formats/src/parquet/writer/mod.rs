//! Writes Parquet as Hive 2.3 to 4 read it: version 1 pages, INT96 timestamps and fixed-length decimals.
//!
//! The `parquet` crate writes the page headers, the indexes and the footer. The values are encoded here, because the
//! crate's Arrow writer does not support INT96 and takes as long as the rest of an import.

mod column_chunk;
mod page_compressor;
mod page_list;
mod rle_hybrid;
mod statistics;
#[cfg(test)]
mod tests;
mod value_encoder;

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use arrow_array::RecordBatch;
use column_chunk::ColumnChunkWriter;
use page_compressor::PageCompressor;
use parquet::{
    errors::ParquetError,
    file::{metadata::KeyValue, properties::WriterProperties, writer::SerializedFileWriter},
};
use tdferry_core::{Column, OutputFile, Result};

use super::{
    LEGACY_ZONE_KEY, PROLEPTIC_DATE_KEY, SPARK_LEGACY_DATE_KEY, SPARK_LEGACY_INT96_KEY, SPARK_VERSION_KEY,
    TIME_ZONE_KEY, convert_parquet_error, schema::build_schema,
};
use crate::{
    calendar::Calendar,
    compression::codec::Codec,
    encode::{FormatWriter, WriteMetrics, WriterResources, parallel_encode::encode_columns},
};

const MAX_ROW_GROUP_BYTES: usize = 128 << 20;
const MIN_PAGE_BYTES: usize = 8 << 10;
const MAX_PAGE_BYTES: usize = 256 << 10;
const FILE_BUFFER_BYTES: usize = 256 << 10;
/// Hive shifts INT96 values by a zone offset if the name of the writer starts with `parquet-mr`.
const CREATED_BY: &str = concat!("tdferry version ", env!("CARGO_PKG_VERSION"), " (build release)");

/// Writes one Parquet file.
pub struct ParquetWriter {
    file: SerializedFileWriter<BufWriter<Box<dyn OutputFile>>>,
    /// One compressor for each thread.
    compressors: Vec<PageCompressor>,
    columns: Vec<ColumnChunkWriter>,
    row_group_memory_limit: usize,
    row_group_row_count: usize,
}

impl ParquetWriter {
    pub fn new(
        columns: &[Column],
        codec: Codec,
        calendar: Calendar,
        file: Box<dyn OutputFile>,
        resources: WriterResources,
    ) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(CREATED_BY.into())
            .set_key_value_metadata(Some(build_footer_metadata(calendar)))
            .build();
        let schema = build_schema(columns).map_err(convert_parquet_error)?;
        let file = BufWriter::with_capacity(FILE_BUFFER_BYTES, file);
        let file = SerializedFileWriter::new(file, schema, Arc::new(properties)).map_err(convert_parquet_error)?;

        // Each column buffers a page and a dictionary at the same time.
        let page_size = (resources.memory_limit / 8 / columns.len().max(1)).clamp(MIN_PAGE_BYTES, MAX_PAGE_BYTES);
        let compressors = (0..resources.thread_count).map(|_| PageCompressor::new(codec));
        let column_writers = (columns.iter().zip(file.schema_descr().columns()))
            .map(|(column, descriptor)| ColumnChunkWriter::new(column.hive_type, descriptor.clone(), page_size));

        Ok(Self {
            columns: column_writers.collect(),
            compressors: compressors.collect::<io::Result<_>>()?,
            file,
            // 25% of `memory_limit` is reserved for the heap fragmentation that variable-size pages cause.
            row_group_memory_limit: (resources.memory_limit / 4 * 3).min(MAX_ROW_GROUP_BYTES),
            row_group_row_count: 0,
        })
    }

    fn flush_row_group(&mut self) -> Result<(), ParquetError> {
        if std::mem::take(&mut self.row_group_row_count) == 0 {
            return Ok(());
        }

        let mut row_group = self.file.next_row_group()?;
        for column in &mut self.columns {
            let chunk = column.finish_chunk(&mut self.compressors[0])?;
            row_group.append_column(&chunk.pages, chunk.metadata)?;
        }
        row_group.close()?;
        Ok(())
    }
}

impl FormatWriter for ParquetWriter {
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let columns = self.columns.iter_mut().zip(batch.columns());
            let batch_bytes = batch.get_array_memory_size();
            encode_columns(columns, batch_bytes, &mut self.compressors, |(column, array), compressor| {
                column.write_array(array, compressor)
            })
            .map_err(convert_parquet_error)?;
        }
        self.row_group_row_count += batch.num_rows();

        let memory_bytes: usize = self.columns.iter().map(|column| column.estimate_size().memory_bytes).sum();
        if memory_bytes >= self.row_group_memory_limit {
            self.flush_row_group().map_err(convert_parquet_error)?;
        }
        Ok(())
    }

    fn estimate_file_size(&self) -> u64 {
        let buffered_bytes: usize = self.columns.iter().map(|column| column.estimate_size().file_bytes).sum();
        (self.file.bytes_written() + buffered_bytes) as u64
    }

    fn finish_file(mut self: Box<Self>) -> Result<WriteMetrics> {
        self.flush_row_group().map_err(convert_parquet_error)?;
        self.file.finish().map_err(convert_parquet_error)?;
        let byte_count = self.file.bytes_written() as u64;

        // A finished `SerializedFileWriter` does not return its inner writer, so the file is swapped out to be closed.
        let buffered_file = self.file.inner_mut();
        buffered_file.flush()?;
        std::mem::replace(buffered_file.get_mut(), Box::new(io::sink())).close()?;
        Ok(WriteMetrics { bytes: byte_count, ..WriteMetrics::default() })
    }
}

/// Returns the footer entries that declare `calendar` and disable time zone conversion in Hive and Spark.
fn build_footer_metadata(calendar: Calendar) -> Vec<KeyValue> {
    let mut entries = vec![(TIME_ZONE_KEY, "UTC"), (LEGACY_ZONE_KEY, "false")];

    if calendar == Calendar::Hybrid {
        entries.extend([(PROLEPTIC_DATE_KEY, "false"), (SPARK_LEGACY_DATE_KEY, "")]);
    } else {
        entries.push((PROLEPTIC_DATE_KEY, "true"));
    }
    if calendar != Calendar::Proleptic {
        entries.extend([
            (SPARK_VERSION_KEY, "3.1.0"),
            (SPARK_LEGACY_INT96_KEY, ""),
            ("org.apache.spark.timeZone", "UTC"),
        ]);
    }

    entries.into_iter().map(|(key, value)| KeyValue::new(key.into(), value.to_owned())).collect()
}
