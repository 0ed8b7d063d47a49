//! Writes the streams, the row index and the statistics of one column.

use std::io;

use arrow_array::Array;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use orc_rust::proto::{self, column_encoding::Kind as EncodingKind, stream::Kind as StreamKind};
use tdferry_core::{HiveType, render::ColumnView, temporal::MICROS_PER_SECOND};

use super::{
    bloom_filter::BloomFilterWriter,
    byte_rle::ByteRleEncoder,
    integer_rle::IntegerRleEncoder,
    statistics::OrcStatistics,
    stream::{ChunkCompressor, FinishedStream, PositionFormat, StreamWriter},
    strings::StringEncoder,
};
use crate::{
    encode::{BufferedSize, column_statistics::ValueAggregates},
    orc::{ORC_EPOCH, Signedness},
    primitives::{
        non_null_values::{collect_value_spans, drop_nulls},
        time_units::MICROS_PER_MILLI,
        varint,
    },
};

/// The version of Bloom filters that hashes strings in UTF-8 and timestamps in UTC.
const BLOOM_ENCODING_UTF8_UTC: u32 = 1;
/// The approximate memory of the statistics and index positions of one row group.
const ROW_GROUP_OVERHEAD_BYTES: usize = 4 * size_of::<OrcStatistics>();

/// One column of a finished stripe.
pub struct FinishedColumn {
    pub streams: Vec<FinishedStream>,
    pub encoding: proto::ColumnEncoding,
    pub row_index: proto::RowIndex,
    pub bloom_filters: Option<proto::BloomFilterIndex>,
    pub statistics: proto::ColumnStatistics,
}

/// Writes one column of a file.
pub struct ColumnWriter {
    hive_type: HiveType,
    /// The PRESENT stream, which has one bit for each row.
    validity: ByteRleEncoder,
    values: ValueEncoder,
    row_group_statistics: Vec<OrcStatistics>,
    file_statistics: OrcStatistics,
    bloom_filter: Option<BloomFilterWriter>,
}

impl ColumnWriter {
    pub fn new(hive_type: HiveType, bloom_filter: Option<BloomFilterWriter>) -> Self {
        Self {
            hive_type,
            validity: ByteRleEncoder::new(PositionFormat::Bits),
            values: ValueEncoder::new(hive_type),
            row_group_statistics: Vec::new(),
            file_statistics: OrcStatistics::default(),
            bloom_filter,
        }
    }

    pub fn start_row_group(&mut self, compressor: &mut ChunkCompressor) -> io::Result<()> {
        self.row_group_statistics.push(OrcStatistics::default());
        if let Some(bloom_filter) = &mut self.bloom_filter {
            bloom_filter.start_row_group();
        }

        self.values.start_row_group(compressor)?;
        self.validity.start_row_group(compressor)
    }

    /// Appends `array` to the current row group.
    pub fn write_array(&mut self, array: &dyn Array, compressor: &mut ChunkCompressor) -> io::Result<()> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        match nulls {
            Some(nulls) => self.validity.write_bits(nulls.inner()),
            None => self.validity.write_set_bits(array.len()),
        }

        let cells = ColumnView::new(array, self.hive_type);
        if let Some(bloom_filter) = &mut self.bloom_filter {
            bloom_filter.insert_values(array, &cells);
        }

        let statistics = OrcStatistics {
            non_null_count: (array.len() - array.null_count()) as u64,
            has_null: nulls.is_some(),
            aggregates: self.values.write_values(&cells, nulls, compressor)?,
        };
        self.row_group_statistics.last_mut().expect("a row group is open").merge_statistics(statistics);
        Ok(())
    }

    pub fn estimate_size(&self) -> BufferedSize {
        let value_size = self.values.estimate_size();
        let bloom_filter_bytes = self.bloom_filter.as_ref().map_or(0, BloomFilterWriter::get_byte_size);
        let encoded_bytes = self.validity.get_byte_size() + bloom_filter_bytes;
        let index_bytes = self.row_group_statistics.len() * ROW_GROUP_OVERHEAD_BYTES;

        BufferedSize {
            memory_bytes: value_size.memory_bytes + encoded_bytes + index_bytes,
            file_bytes: value_size.file_bytes + encoded_bytes,
        }
    }

    pub fn finish_stripe(&mut self, compressor: &mut ChunkCompressor) -> io::Result<FinishedColumn> {
        let mut row_groups = std::mem::take(&mut self.row_group_statistics);
        let validity_stream = self.validity.finish_stripe(StreamKind::Present, compressor)?;
        let mut streams = Vec::new();
        if row_groups.iter().any(|row_group| row_group.has_null) {
            streams.push(validity_stream);
        }

        let mut encoding = self.values.finish_stripe(&mut streams, compressor)?;
        let bloom_filters = self.bloom_filter.as_mut().map(BloomFilterWriter::finish_stripe);
        encoding.bloom_encoding = bloom_filters.is_some().then_some(BLOOM_ENCODING_UTF8_UTC);

        if let ValueEncoder::Strings(encoder) = &mut self.values {
            for (row_group, aggregates) in row_groups.iter_mut().zip(encoder.take_row_group_aggregates()) {
                row_group.aggregates = aggregates;
            }
        }

        let mut row_index = proto::RowIndex::default();
        let mut stripe_statistics = OrcStatistics::default();
        for (row_group_index, row_group) in row_groups.into_iter().enumerate() {
            let positions = streams.iter().filter_map(|stream| stream.positions.get(row_group_index)).flatten();
            row_index.entry.push(proto::RowIndexEntry {
                positions: positions.copied().collect(),
                statistics: Some(row_group.to_proto(self.hive_type)),
            });
            stripe_statistics.merge_statistics(row_group);
        }

        let statistics = stripe_statistics.to_proto(self.hive_type);
        self.file_statistics.merge_statistics(stripe_statistics);
        Ok(FinishedColumn { streams, encoding, row_index, bloom_filters, statistics })
    }

    pub fn build_file_statistics(&self) -> proto::ColumnStatistics {
        self.file_statistics.to_proto(self.hive_type)
    }
}

/// The streams that store the non-null values of a column.
enum ValueEncoder {
    Bytes(ByteRleEncoder),
    Integers(IntegerRleEncoder),
    Floats(StreamWriter),
    Decimals { unscaled: StreamWriter, scales: IntegerRleEncoder },
    Timestamps { seconds: IntegerRleEncoder, nanos: IntegerRleEncoder },
    Strings(Box<StringEncoder>),
}

impl ValueEncoder {
    fn new(hive_type: HiveType) -> Self {
        match hive_type {
            HiveType::Boolean => Self::Bytes(ByteRleEncoder::new(PositionFormat::Bits)),
            HiveType::TinyInt => Self::Bytes(ByteRleEncoder::new(PositionFormat::Runs)),
            HiveType::SmallInt | HiveType::Int | HiveType::BigInt | HiveType::Date => {
                Self::Integers(IntegerRleEncoder::new(Signedness::Signed))
            }
            HiveType::Float | HiveType::Double => Self::Floats(StreamWriter::default()),
            HiveType::Decimal { .. } => {
                Self::Decimals { unscaled: StreamWriter::default(), scales: IntegerRleEncoder::new(Signedness::Signed) }
            }
            HiveType::Timestamp => Self::Timestamps {
                seconds: IntegerRleEncoder::new(Signedness::Signed),
                nanos: IntegerRleEncoder::new(Signedness::Unsigned),
            },
            HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String | HiveType::Binary => {
                Self::Strings(Box::new(StringEncoder::new(hive_type)))
            }
        }
    }

    fn start_row_group(&mut self, compressor: &mut ChunkCompressor) -> io::Result<()> {
        match self {
            Self::Bytes(encoder) => encoder.start_row_group(compressor)?,
            Self::Integers(encoder) => encoder.start_row_group(),
            Self::Floats(stream) => stream.start_row_group(0),
            Self::Decimals { unscaled, scales } => {
                unscaled.start_row_group(0);
                scales.start_row_group();
            }
            Self::Timestamps { seconds, nanos } => {
                seconds.start_row_group();
                nanos.start_row_group();
            }
            Self::Strings(encoder) => encoder.start_row_group(),
        }
        Ok(())
    }

    fn estimate_size(&self) -> BufferedSize {
        BufferedSize::from_encoded(match self {
            Self::Bytes(encoder) => encoder.get_byte_size(),
            Self::Integers(encoder) => encoder.get_byte_size(),
            Self::Floats(stream) => stream.get_byte_size(),
            Self::Decimals { unscaled, scales } => unscaled.get_byte_size() + scales.get_byte_size(),
            Self::Timestamps { seconds, nanos } => seconds.get_byte_size() + nanos.get_byte_size(),
            Self::Strings(encoder) => return encoder.estimate_size(),
        })
    }

    /// Appends the non-null values and returns their aggregates. The string encoder tracks its own aggregates.
    fn write_values(
        &mut self,
        cells: &ColumnView<'_>,
        nulls: Option<&NullBuffer>,
        compressor: &mut ChunkCompressor,
    ) -> io::Result<ValueAggregates> {
        match (self, cells) {
            (Self::Bytes(encoder), ColumnView::Boolean(array)) => {
                let values: Vec<bool> = array.iter().flatten().collect();
                encoder.write_bits(&BooleanBuffer::from(&values[..]));
                Ok(ValueAggregates::from_integers(&values))
            }
            (Self::Bytes(encoder), ColumnView::TinyInt(values)) => {
                let values = drop_nulls(values, nulls);
                encoder.write_bytes(values.iter().map(|value| value.cast_unsigned()));
                Ok(ValueAggregates::from_integers(&values))
            }
            (Self::Integers(encoder), ColumnView::SmallInt(values)) => {
                write_integers(values, nulls, encoder, compressor)
            }
            (Self::Integers(encoder), ColumnView::Int(values) | ColumnView::Date(values)) => {
                write_integers(values, nulls, encoder, compressor)
            }
            (Self::Integers(encoder), ColumnView::BigInt(values)) => write_integers(values, nulls, encoder, compressor),
            (Self::Floats(stream), ColumnView::Float(values)) => {
                write_floats(&drop_nulls(values, nulls), f32::to_le_bytes, stream, compressor)
            }
            (Self::Floats(stream), ColumnView::Double(values)) => {
                write_floats(&drop_nulls(values, nulls), f64::to_le_bytes, stream, compressor)
            }
            (Self::Decimals { unscaled, scales }, ColumnView::Decimal(values, scale)) => {
                let values = drop_nulls(values, nulls);
                for &value in values.iter() {
                    varint::write_signed(value, &mut unscaled.buffer);
                }
                unscaled.compress_full_chunks(compressor)?;
                scales.write_values(std::iter::repeat_n(i64::from(*scale), values.len()), compressor)?;
                Ok(ValueAggregates::from_decimals(&values))
            }
            (Self::Timestamps { seconds, nanos }, ColumnView::Timestamp(values)) => {
                let values = drop_nulls(values, nulls);
                seconds.write_values(values.iter().map(|&micros| encode_seconds(micros)), compressor)?;
                nanos.write_values(values.iter().map(|&micros| encode_nanos(micros)), compressor)?;
                Ok(ValueAggregates::from_integers(&values))
            }
            (Self::Strings(encoder), ColumnView::Text(array)) => {
                let spans = collect_value_spans(array.value_offsets(), nulls);
                encoder.write_values(&spans, array.value_data(), compressor)?;
                Ok(ValueAggregates::Empty)
            }
            (Self::Strings(encoder), ColumnView::Binary(array)) => {
                let spans = collect_value_spans(array.value_offsets(), nulls);
                encoder.write_values(&spans, array.value_data(), compressor)?;
                Ok(ValueAggregates::Empty)
            }
            _ => unreachable!("the encoder and the cells are created from the same Hive type"),
        }
    }

    /// Appends the streams of the stripe to `streams`, and returns their encoding.
    fn finish_stripe(
        &mut self,
        streams: &mut Vec<FinishedStream>,
        compressor: &mut ChunkCompressor,
    ) -> io::Result<proto::ColumnEncoding> {
        let mut dictionary_size = None;
        match self {
            Self::Bytes(encoder) => streams.push(encoder.finish_stripe(StreamKind::Data, compressor)?),
            Self::Integers(encoder) => streams.push(encoder.finish_stripe(StreamKind::Data, compressor)?),
            Self::Floats(stream) => {
                streams.push(stream.finish_stripe(StreamKind::Data, PositionFormat::Bytes, compressor)?);
            }
            Self::Decimals { unscaled, scales } => {
                streams.push(unscaled.finish_stripe(StreamKind::Data, PositionFormat::Bytes, compressor)?);
                streams.push(scales.finish_stripe(StreamKind::Secondary, compressor)?);
            }
            Self::Timestamps { seconds, nanos } => {
                streams.push(seconds.finish_stripe(StreamKind::Data, compressor)?);
                streams.push(nanos.finish_stripe(StreamKind::Secondary, compressor)?);
            }
            Self::Strings(encoder) => dictionary_size = encoder.finish_stripe(streams, compressor)?,
        }

        let kind = match self {
            Self::Bytes(_) | Self::Floats(_) => EncodingKind::Direct,
            _ if dictionary_size.is_some() => EncodingKind::DictionaryV2,
            _ => EncodingKind::DirectV2,
        };
        Ok(proto::ColumnEncoding { kind: Some(kind.into()), dictionary_size, bloom_encoding: None })
    }
}

fn write_integers<T: Copy + Default + Ord + Into<i64>>(
    values: &[T],
    nulls: Option<&NullBuffer>,
    encoder: &mut IntegerRleEncoder,
    compressor: &mut ChunkCompressor,
) -> io::Result<ValueAggregates> {
    let values = drop_nulls(values, nulls);
    encoder.write_values(values.iter().map(|&value| value.into()), compressor)?;
    Ok(ValueAggregates::from_integers(&values))
}

fn write_floats<T: Copy + Into<f64>, const WIDTH: usize>(
    non_null_values: &[T],
    to_bytes: impl Fn(T) -> [u8; WIDTH],
    stream: &mut StreamWriter,
    compressor: &mut ChunkCompressor,
) -> io::Result<ValueAggregates> {
    stream.buffer.extend(non_null_values.iter().flat_map(|&value| to_bytes(value)));
    stream.compress_full_chunks(compressor)?;
    Ok(ValueAggregates::from_floats(non_null_values.iter().map(|&value| value.into())))
}

/// Returns the seconds since [`ORC_EPOCH`].
///
/// Before 1970, readers subtract one second if the fraction is at least a millisecond, so that second is added here.
fn encode_seconds(micros: i64) -> i64 {
    let seconds = micros.div_euclid(MICROS_PER_SECOND);
    let fraction = micros.rem_euclid(MICROS_PER_SECOND);
    seconds + i64::from(seconds < 0 && fraction >= MICROS_PER_MILLI) - ORC_EPOCH
}

/// Returns the nanoseconds without trailing zeros. The low three bits encode the number of removed zeros minus one.
fn encode_nanos(micros: i64) -> i64 {
    let mut digits = micros.rem_euclid(MICROS_PER_SECOND) as u32;
    if digits == 0 {
        return 0;
    }

    // Nanoseconds have three more zeros than microseconds.
    let mut zero_count = 3;
    while digits.is_multiple_of(10) {
        digits /= 10;
        zero_count += 1;
    }
    i64::from(digits << 3 | (zero_count - 1))
}
