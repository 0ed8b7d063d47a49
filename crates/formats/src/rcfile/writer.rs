//! Writes RCFiles. The cells are text, which Impala also reads, unless an existing table declares binary cells.

use std::io::Write;

use arrow_array::{Array, RecordBatch};
use tdferry_core::{Column, HiveType, OutputFile, Result, render::ColumnView};

use super::{BINARY_CALENDAR_KEY, COLUMN_COUNT_KEY, HYBRID_CALENDAR_NAME, MAGIC, lazy_binary};
use crate::{
    calendar::Calendar,
    compression::{codec::Codec, compress::Compressor},
    dialect::TextDialect,
    encode::{FormatWriter, WriteMetrics, WriterResources, counting_writer::CountingWriter},
    primitives::writable::{write_length, write_length_prefixed, write_vint},
    sequence::container::{write_escaped_sync_marker, write_header_suffix},
    text::writer::FieldEncoder,
};

/// Hive's default size for a row group.
const MAX_ROW_GROUP_BYTES: usize = 4 << 20;

/// Writes one RCFile.
pub struct RcFileWriter {
    file: CountingWriter,
    compressor: Compressor,
    columns: Vec<ColumnBuffer>,
    /// The number of rows in the current row group.
    row_count: usize,
    row_group_limit: usize,
    has_written_row_group: bool,
}

impl RcFileWriter {
    /// Creates a writer of text cells in `dialect`, or of binary cells if `dialect` is `None`.
    pub fn new(
        dialect: Option<&TextDialect>,
        columns: &[Column],
        codec: Codec,
        calendar: Calendar,
        file: Box<dyn OutputFile>,
        resources: WriterResources,
    ) -> Result<Self> {
        let column_count = columns.len().to_string();
        let mut metadata = vec![(COLUMN_COUNT_KEY, column_count.as_str())];
        if dialect.is_none() {
            let calendar_name = if calendar == Calendar::Hybrid { HYBRID_CALENDAR_NAME } else { "proleptic" };
            metadata.push((BINARY_CALENDAR_KEY, calendar_name));
        }

        let mut header = MAGIC.to_vec();
        header.push((codec != Codec::None).into());
        write_header_suffix(codec, &metadata, &mut header);

        let mut file = CountingWriter::new(file);
        file.write_all(&header)?;

        Ok(Self {
            file,
            compressor: Compressor::new(codec)?,
            columns: columns.iter().map(|column| ColumnBuffer::new(column.hive_type, dialect)).collect(),
            row_count: 0,
            row_group_limit: MAX_ROW_GROUP_BYTES.min(resources.memory_limit / 2),
            has_written_row_group: false,
        })
    }

    /// Returns the size of the current row group, with one byte for the length of each cell.
    fn estimate_row_group_size(&self) -> usize {
        self.columns.iter().map(|column| column.cell_bytes.len()).sum::<usize>() + self.row_count * self.columns.len()
    }

    /// Writes the key section, which contains the lengths, followed by the cells of each column.
    fn flush_row_group(&mut self) -> Result<()> {
        let row_count = std::mem::take(&mut self.row_count);
        if row_count == 0 {
            return Ok(());
        }

        let mut key = Vec::new();
        let mut values = Vec::new();
        let mut encoded_lengths = Vec::new();
        write_length(row_count, &mut key);

        for column in &mut self.columns {
            let column_start = values.len();
            self.compressor.write_hadoop_stream(&column.cell_bytes, &mut values)?;
            write_length(values.len() - column_start, &mut key);
            write_length(column.cell_bytes.len(), &mut key);

            encoded_lengths.clear();
            write_length_runs(&column.cell_lengths, &mut encoded_lengths);
            write_length_prefixed(&encoded_lengths, &mut key);
            column.clear();
        }

        let mut compressed_key = Vec::new();
        self.compressor.write_hadoop_stream(&key, &mut compressed_key)?;

        // Impala rejects a sync marker directly after the header.
        let mut prefix = Vec::new();
        if self.has_written_row_group {
            write_escaped_sync_marker(&mut prefix);
        }
        self.has_written_row_group = true;

        for length in [key.len() + values.len(), key.len(), compressed_key.len()] {
            prefix.extend((length as u32).to_be_bytes());
        }
        prefix.extend_from_slice(&compressed_key);
        self.file.write_all(&prefix)?;
        self.file.write_all(&values)?;
        Ok(())
    }
}

impl FormatWriter for RcFileWriter {
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
            column.append_array(array)?;
        }
        self.row_count += batch.num_rows();

        if self.estimate_row_group_size() >= self.row_group_limit {
            self.flush_row_group()?;
        }
        Ok(())
    }

    fn estimate_file_size(&self) -> u64 {
        self.file.byte_count + self.estimate_row_group_size() as u64
    }

    fn finish_file(mut self: Box<Self>) -> Result<WriteMetrics> {
        self.flush_row_group()?;
        self.file.inner.close()?;
        Ok(WriteMetrics { bytes: self.file.byte_count, ..WriteMetrics::default() })
    }
}

/// One column of the current row group.
struct ColumnBuffer {
    hive_type: HiveType,
    /// The encoder of text cells, or `None` for binary cells.
    text_encoder: Option<FieldEncoder>,
    cell_bytes: Vec<u8>,
    cell_lengths: Vec<u32>,
}

impl ColumnBuffer {
    fn new(hive_type: HiveType, dialect: Option<&TextDialect>) -> Self {
        let text_encoder = dialect.map(|dialect| FieldEncoder::new(dialect, hive_type));
        Self { hive_type, text_encoder, cell_bytes: Vec::new(), cell_lengths: Vec::new() }
    }

    fn append_array(&mut self, array: &dyn Array) -> Result<()> {
        if let Some(encoder) = &self.text_encoder {
            encoder.scan_array(array).write_cells(array.len(), &mut self.cell_bytes, &mut self.cell_lengths)?;
            return Ok(());
        }

        let cells = ColumnView::new(array, self.hive_type);
        self.cell_lengths.extend((0..array.len()).map(|row| {
            let start = self.cell_bytes.len();
            if array.is_valid(row) {
                lazy_binary::encode_cell(&cells, row, &mut self.cell_bytes);
            }
            (self.cell_bytes.len() - start) as u32
        }));
        Ok(())
    }

    fn clear(&mut self) {
        self.cell_bytes.clear();
        self.cell_bytes.shrink_to(MAX_ROW_GROUP_BYTES);
        self.cell_lengths.clear();
    }
}

/// Appends `lengths` as VInts, in which a complemented count repeats the preceding length.
fn write_length_runs(lengths: &[u32], output: &mut Vec<u8>) {
    for run in lengths.chunk_by(|left, right| left == right) {
        write_vint(run[0].into(), output);
        if run.len() > 1 {
            write_vint(!(run.len() as i64 - 1), output);
        }
    }
}
