//! Writes Avro object container files.

use std::io::Write;

use arrow_array::{Array, RecordBatch};
use arrow_buffer::NullBuffer;
use tdferry_core::{Column, Error, HiveType, OutputFile, Result, decimal, render::ColumnView};

use super::{CODEC_KEY, LEGACY_ZONE_KEY, MAGIC, PROLEPTIC_KEY, SCHEMA_KEY, TIME_ZONE_KEY, schema::build_schema};
use crate::{
    calendar::Calendar,
    compression::{codec::Codec, compress::Compressor},
    encode::{FormatWriter, WriteMetrics, counting_writer::CountingWriter},
    primitives::{time_units::MICROS_PER_MILLI, varint},
    sequence::container::SYNC_MARKER,
};

const BLOCK_BYTES: usize = 256 << 10;
/// The maximum capacity that the block buffer retains after a very large row.
const MAX_RETAINED_CAPACITY: usize = 4 * BLOCK_BYTES;
/// The zigzag-encoded indices of the branches of each field's union.
const NULL_BRANCH: u8 = 0;
const VALUE_BRANCH: u8 = 2;

/// Writes one Avro file.
pub struct AvroWriter {
    file: CountingWriter,
    codec: Codec,
    compressor: Compressor,
    column_types: Vec<HiveType>,
    block: Vec<u8>,
    block_row_count: usize,
}

impl AvroWriter {
    pub fn new(columns: &[Column], codec: Codec, calendar: Calendar, file: Box<dyn OutputFile>) -> Result<Self> {
        let mut file = CountingWriter::new(file);
        file.write_all(&build_header(columns, codec, calendar)?)?;

        Ok(Self {
            file,
            codec,
            compressor: Compressor::new(codec)?,
            column_types: columns.iter().map(|column| column.hive_type).collect(),
            block: Vec::new(),
            block_row_count: 0,
        })
    }

    fn flush_block(&mut self) -> Result<()> {
        let row_count = std::mem::take(&mut self.block_row_count);
        if row_count == 0 {
            return Ok(());
        }

        // A Snappy block ends with the CRC-32 of its uncompressed data.
        let mut block_suffix = Vec::new();
        if self.codec == Codec::Snappy {
            block_suffix.extend(libdeflater::crc32(&self.block).to_be_bytes());
        }
        let compressed = self.compressor.compress_block(&self.block)?;

        let mut block_prefix = Vec::new();
        write_long(row_count as i64, &mut block_prefix);
        write_long((compressed.len() + block_suffix.len()) as i64, &mut block_prefix);
        block_suffix.extend(SYNC_MARKER);

        self.file.write_all(&block_prefix)?;
        self.file.write_all(compressed)?;
        self.file.write_all(&block_suffix)?;

        self.block.clear();
        self.block.shrink_to(MAX_RETAINED_CAPACITY);
        Ok(())
    }
}

impl FormatWriter for AvroWriter {
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let typed_arrays = batch.columns().iter().zip(&self.column_types);
        let columns: Vec<_> = typed_arrays.map(|(array, &hive_type)| ColumnEncoder::new(array, hive_type)).collect();

        for row in 0..batch.num_rows() {
            for column in &columns {
                column.write_field(row, &mut self.block);
            }

            self.block_row_count += 1;
            if self.block.len() >= BLOCK_BYTES {
                self.flush_block()?;
            }
        }
        Ok(())
    }

    fn estimate_file_size(&self) -> u64 {
        self.file.byte_count + self.block.len() as u64
    }

    fn finish_file(mut self: Box<Self>) -> Result<WriteMetrics> {
        self.flush_block()?;
        self.file.inner.close()?;
        Ok(WriteMetrics { bytes: self.file.byte_count, ..WriteMetrics::default() })
    }
}

fn build_header(columns: &[Column], codec: Codec, calendar: Calendar) -> Result<Vec<u8>> {
    let codec_name = match codec {
        Codec::None => "null",
        Codec::Gzip | Codec::Zlib => "deflate",
        Codec::Bzip2 => "bzip2",
        Codec::Snappy => "snappy",
        Codec::Zstd => "zstandard",
        Codec::Lz4 | Codec::Lzop => {
            return Err(Error::new_usage(format!("Avro files cannot be compressed with {codec}")));
        }
    };
    let schema_json = build_schema(columns).to_string();
    let metadata = [
        (SCHEMA_KEY, schema_json.as_str()),
        (CODEC_KEY, codec_name),
        (TIME_ZONE_KEY, "UTC"),
        (PROLEPTIC_KEY, if calendar == Calendar::Hybrid { "false" } else { "true" }),
        (LEGACY_ZONE_KEY, "false"),
    ];

    // The metadata map is encoded as one block, followed by an empty terminator block.
    let mut header = MAGIC.to_vec();
    write_long(metadata.len() as i64, &mut header);
    for (key, value) in metadata {
        write_bytes(key.as_bytes(), &mut header);
        write_bytes(value.as_bytes(), &mut header);
    }
    write_long(0, &mut header);

    header.extend(SYNC_MARKER);
    Ok(header)
}

/// Encodes the values of one column of a batch.
struct ColumnEncoder<'a> {
    cells: ColumnView<'a>,
    nulls: Option<&'a NullBuffer>,
    /// Whether trailing spaces are removed. Hive stores CHAR without its padding.
    should_trim_padding: bool,
}

impl<'a> ColumnEncoder<'a> {
    fn new(array: &'a dyn Array, hive_type: HiveType) -> Self {
        let should_trim_padding = matches!(hive_type, HiveType::Char(_));
        Self { cells: ColumnView::new(array, hive_type), nulls: array.nulls(), should_trim_padding }
    }

    /// Appends the union branch and the value of `row`.
    #[inline(always)]
    fn write_field(&self, row: usize, output: &mut Vec<u8>) {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return output.push(NULL_BRANCH);
        }

        output.push(VALUE_BRANCH);
        match self.cells {
            ColumnView::Boolean(values) => output.push(values.value(row).into()),
            ColumnView::TinyInt(values) => write_long(values[row].into(), output),
            ColumnView::SmallInt(values) => write_long(values[row].into(), output),
            ColumnView::Int(values) | ColumnView::Date(values) => write_long(values[row].into(), output),
            ColumnView::BigInt(values) => write_long(values[row], output),
            ColumnView::Float(values) => output.extend_from_slice(&values[row].to_le_bytes()),
            ColumnView::Double(values) => output.extend_from_slice(&values[row].to_le_bytes()),
            ColumnView::Decimal(values, _) => {
                let bytes = values[row].to_be_bytes();
                write_bytes(&bytes[bytes.len() - decimal::count_significant_bytes(values[row])..], output);
            }
            ColumnView::Text(values) if self.should_trim_padding => {
                write_bytes(values.value(row).trim_end_matches(' ').as_bytes(), output);
            }
            ColumnView::Text(values) => write_bytes(values.value(row).as_bytes(), output),
            ColumnView::Binary(values) => write_bytes(values.value(row), output),
            ColumnView::Timestamp(values) => write_long(values[row] / MICROS_PER_MILLI, output),
        }
    }
}

#[inline(always)]
fn write_long(value: i64, output: &mut Vec<u8>) {
    varint::write_signed(value.into(), output);
}

#[inline(always)]
fn write_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    write_long(bytes.len() as i64, output);
    output.extend_from_slice(bytes);
}
