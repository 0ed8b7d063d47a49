//! Decodes one column of a stripe into arrays.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray,
    types::{
        Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
        TimestampMicrosecondType,
    },
};
use arrow_buffer::NullBuffer;
use orc_rust::proto::{
    self, column_encoding::Kind as EncodingKind, stream::Kind as StreamKind, r#type::Kind as TypeKind,
};
use tdferry_core::{BadValue, HiveType, Result, decimal};

use super::{
    byte_rle::ByteRleDecoder,
    dictionary::StripeDictionary,
    integer_rle::{IntegerRleDecoder, RleVersion},
    row_validity::RowValidity,
    stream::StreamReader,
};
use crate::{
    decode::{
        batch_builder::VALUE_OVERHEAD_BYTES,
        column_builder::{COPY_PADDING_BYTES, RejectedValue, decode_utf8_array},
        error::{build_corruption_error, build_truncated_column_error},
        normalize::normalize_array,
        timestamp_decoder::TimestampDecoder,
    },
    orc::{ORC_EPOCH, Signedness},
    primitives::{
        time_units::{EpochTime, NANOS_PER_MILLI, NANOS_PER_SECOND},
        varint::{self, MAX_VARINT_BYTES},
    },
};

/// The streams that store the non-null values of a column.
enum ValueDecoder<'a> {
    Bytes(ByteRleDecoder<'a>),
    Integers(IntegerRleDecoder<'a>),
    Floats(StreamReader<'a>),
    Decimals { unscaled: StreamReader<'a>, scales: IntegerRleDecoder<'a> },
    Timestamps { seconds: IntegerRleDecoder<'a>, nanos: IntegerRleDecoder<'a> },
    DirectStrings { data: StreamReader<'a>, lengths: IntegerRleDecoder<'a> },
    DictionaryStrings { dictionary: StripeDictionary, ids: IntegerRleDecoder<'a> },
}

impl<'a> ValueDecoder<'a> {
    fn new(
        type_kind: TypeKind,
        encoding: &proto::ColumnEncoding,
        open_stream: impl Fn(StreamKind) -> StreamReader<'a>,
    ) -> Result<Self> {
        let encoding_id = encoding.kind.unwrap_or(0);
        let encoding_kind = EncodingKind::try_from(encoding_id)
            .map_err(|_| build_corruption_error(format!("column encoding {encoding_id} is unknown")))?;
        let version = match encoding_kind {
            EncodingKind::Direct | EncodingKind::Dictionary => RleVersion::V1,
            EncodingKind::DirectV2 | EncodingKind::DictionaryV2 => RleVersion::V2,
        };
        let open_signed = |kind| IntegerRleDecoder::new(open_stream(kind), Signedness::Signed, version);
        let open_unsigned = |kind| IntegerRleDecoder::new(open_stream(kind), Signedness::Unsigned, version);

        Ok(match type_kind {
            TypeKind::Boolean | TypeKind::Byte => Self::Bytes(ByteRleDecoder::new(open_stream(StreamKind::Data))),
            TypeKind::Short | TypeKind::Int | TypeKind::Long | TypeKind::Date => {
                Self::Integers(open_signed(StreamKind::Data))
            }
            TypeKind::Float | TypeKind::Double => Self::Floats(open_stream(StreamKind::Data)),
            TypeKind::Decimal => {
                Self::Decimals { unscaled: open_stream(StreamKind::Data), scales: open_signed(StreamKind::Secondary) }
            }
            TypeKind::Timestamp | TypeKind::TimestampInstant => {
                Self::Timestamps { seconds: open_signed(StreamKind::Data), nanos: open_unsigned(StreamKind::Secondary) }
            }
            _ if matches!(encoding_kind, EncodingKind::Direct | EncodingKind::DirectV2) => {
                Self::DirectStrings { data: open_stream(StreamKind::Data), lengths: open_unsigned(StreamKind::Length) }
            }
            _ => {
                let entry_data = open_stream(StreamKind::DictionaryData);
                let entry_lengths = open_unsigned(StreamKind::Length);
                let entry_count = encoding.dictionary_size() as usize;
                let dictionary = StripeDictionary::read_from(entry_data, entry_lengths, entry_count)?;
                Self::DictionaryStrings { dictionary, ids: open_unsigned(StreamKind::Data) }
            }
        })
    }
}

/// Reads one column of a stripe.
pub struct ColumnReader<'a> {
    /// The index of the column in a batch.
    column_index: usize,
    hive_type: HiveType,
    timestamp_decoder: TimestampDecoder,
    /// The PRESENT stream, or `None` if the stripe has no NULL in this column.
    validity: Option<ByteRleDecoder<'a>>,
    values: ValueDecoder<'a>,
}

impl<'a> ColumnReader<'a> {
    /// Creates a reader. `open_stream` returns a stream of the column, which is empty if the stripe lacks it.
    pub fn new(
        column_index: usize,
        type_kind: TypeKind,
        hive_type: HiveType,
        encoding: &proto::ColumnEncoding,
        timestamp_decoder: TimestampDecoder,
        open_stream: impl Fn(StreamKind) -> StreamReader<'a>,
    ) -> Result<Self> {
        let values = ValueDecoder::new(type_kind, encoding, &open_stream)?;
        let validity_stream = open_stream(StreamKind::Present);
        let validity = validity_stream.has_unread_bytes().then(|| ByteRleDecoder::new(validity_stream));

        Ok(Self { column_index, hive_type, timestamp_decoder, validity, values })
    }

    /// Returns the approximate size of the next `row_count` rows, without consuming them.
    pub fn estimate_batch_size(&mut self, row_count: usize) -> Result<u64> {
        let mut count_values = || -> Result<usize> {
            match &mut self.validity {
                Some(validity) => Ok(validity.peek_bits(row_count)?.count_set_bits()),
                None => Ok(row_count),
            }
        };

        let string_bytes = match &mut self.values {
            ValueDecoder::DirectStrings { lengths, .. } => {
                let lengths = lengths.peek_values(count_values()?)?;
                lengths.iter().map(|length| length.cast_unsigned().min(u32::MAX.into())).sum()
            }
            ValueDecoder::DictionaryStrings { dictionary, .. } if dictionary.max_entry_length <= COPY_PADDING_BYTES => {
                (count_values()? * dictionary.max_entry_length) as u64
            }
            ValueDecoder::DictionaryStrings { dictionary, ids } => {
                ids.peek_values(count_values()?)?.iter().map(|&id| u64::from(dictionary.get_entry_length(id))).sum()
            }
            _ => 0,
        };
        Ok(string_bytes + (VALUE_OVERHEAD_BYTES * row_count) as u64)
    }

    /// Reads the next `row_count` rows, which must fit in one array according to [`Self::estimate_batch_size`].
    pub fn read_array(&mut self, row_count: usize, bad_values: &mut Vec<BadValue>) -> Result<ArrayRef> {
        let Self { column_index, hive_type, timestamp_decoder, .. } = *self;
        let rows = self.read_validity(row_count)?;
        let value_count = rows.count_values();
        let mut rejected_values = Vec::new();

        let array: ArrayRef = match &mut self.values {
            ValueDecoder::Bytes(decoder) if hive_type == HiveType::Boolean => {
                let bits = decoder.read_bits(value_count)?;
                let values = rows.scatter_values(|_, value_index| bits.value(value_index));
                Arc::new(BooleanArray::new(values.into(), rows.nulls))
            }
            ValueDecoder::Bytes(decoder) => {
                rows.scatter_to_array::<Int8Type, _>(decoder.read_bytes(value_count)?, u8::cast_signed)
            }
            ValueDecoder::Floats(stream) if hive_type == HiveType::Float => {
                let bytes = stream.read_bytes(size_of::<f32>() * value_count)?;
                rows.scatter_to_array::<Float32Type, _>(bytes.as_chunks().0, f32::from_le_bytes)
            }
            ValueDecoder::Floats(stream) => {
                let bytes = stream.read_bytes(size_of::<f64>() * value_count)?;
                rows.scatter_to_array::<Float64Type, _>(bytes.as_chunks().0, f64::from_le_bytes)
            }
            ValueDecoder::Integers(decoder) => {
                let array = build_integer_array(&rows, decoder.read_values(value_count)?, hive_type)?;
                normalize_array(&array, &timestamp_decoder, column_index, bad_values)?
            }
            ValueDecoder::Decimals { unscaled, scales } => {
                read_decimals(&rows, unscaled, scales.read_values(value_count)?, hive_type, &mut rejected_values)?
            }
            ValueDecoder::Timestamps { seconds, nanos } => {
                let seconds = seconds.read_values(value_count)?;
                let nanos = nanos.read_values(value_count)?;
                build_timestamp_array(&rows, seconds, nanos, timestamp_decoder, &mut rejected_values)
            }
            ValueDecoder::DirectStrings { data, lengths } => {
                let lengths = lengths.read_values(value_count)?;
                let offsets = rows.build_offsets(|value_index| lengths[value_index] as i32);
                let bytes = data.read_to_vec(offsets[row_count] as usize)?;
                let array = BinaryArray::try_new(offsets, bytes.into(), rows.nulls);
                Arc::new(array.map_err(|_| build_truncated_column_error())?)
            }
            ValueDecoder::DictionaryStrings { dictionary, ids } => {
                let ids = ids.read_values(value_count)?;
                let offsets = rows.build_offsets(|value_index| dictionary.get_entry_length(ids[value_index]) as i32);
                let bytes = dictionary.concatenate_entries(ids, offsets[row_count] as usize)?;
                Arc::new(BinaryArray::new(offsets, bytes.into(), rows.nulls))
            }
        };
        bad_values.extend(rejected_values.into_iter().map(|value| value.into_bad_value(column_index, hive_type)));

        match array.as_any().downcast_ref() {
            Some(binary_array) if hive_type.is_text() => {
                Ok(Arc::new(decode_utf8_array(binary_array, column_index, bad_values)))
            }
            _ => Ok(array),
        }
    }

    fn read_validity(&mut self, row_count: usize) -> Result<RowValidity> {
        let Some(validity) = &mut self.validity else { return Ok(RowValidity { row_count, nulls: None }) };

        let nulls = NullBuffer::new(validity.read_bits(row_count)?);
        Ok(RowValidity { row_count, nulls: (nulls.null_count() > 0).then_some(nulls) })
    }
}

/// Narrows `values` to the Arrow type of `hive_type`, and fails if any value is out of range.
fn build_integer_array(rows: &RowValidity, values: &[i64], hive_type: HiveType) -> Result<ArrayRef> {
    let (array, bit_width) = match hive_type {
        HiveType::SmallInt => (rows.scatter_to_array::<Int16Type, _>(values, |value| value as i16), i16::BITS),
        HiveType::Int => (rows.scatter_to_array::<Int32Type, _>(values, |value| value as i32), i32::BITS),
        HiveType::Date => (rows.scatter_to_array::<Date32Type, _>(values, |day| day as i32), i32::BITS),
        HiveType::Timestamp => {
            (rows.scatter_to_array::<TimestampMicrosecondType, _>(values, |micros| micros), i64::BITS)
        }
        _ => (rows.scatter_to_array::<Int64Type, _>(values, |value| value), i64::BITS),
    };

    let magnitude_bits = values.iter().fold(0, |bits, value| bits | (value ^ (value >> 63)));
    if magnitude_bits >> (bit_width - 1) != 0 {
        return Err(build_corruption_error(format!("a value is outside the range of {hive_type}")));
    }
    Ok(array)
}

/// Reads one varint for each of `stored_scales` from `stream`, and rescales the values to `hive_type`.
fn read_decimals(
    rows: &RowValidity,
    stream: &mut StreamReader<'_>,
    stored_scales: &[i64],
    hive_type: HiveType,
    rejected_values: &mut Vec<RejectedValue>,
) -> Result<ArrayRef> {
    let HiveType::Decimal { precision, scale } = hive_type else { unreachable!("a DECIMAL column has a decimal type") };
    let available = stream.peek_bytes(MAX_VARINT_BYTES * stored_scales.len())?;
    let mut input = available;
    let mut is_complete = true;

    let values = rows.scatter_values(|row, value_index| {
        let zigzag = varint::take_unsigned(&mut input);
        is_complete &= zigzag.is_some();

        let unscaled = zigzag.map_or(0, |zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        let stored_scale = stored_scales[value_index];
        decimal::rescale_decimal(unscaled, stored_scale, precision, scale).unwrap_or_else(|error| {
            rejected_values.push(RejectedValue::from_decimal(row, error, unscaled, stored_scale));
            0
        })
    });
    if !is_complete {
        return Err(build_truncated_column_error());
    }

    let consumed_bytes = available.len() - input.len();
    stream.consume(consumed_bytes);
    Ok(Arc::new(rows.build_array::<Decimal128Type>(values, rejected_values).with_data_type(hive_type.to_arrow_type())))
}

fn build_timestamp_array(
    rows: &RowValidity,
    stored_seconds: &[i64],
    stored_nanos: &[i64],
    decoder: TimestampDecoder,
    rejected_values: &mut Vec<RejectedValue>,
) -> ArrayRef {
    // The seconds are relative to the ORC epoch in the writer's zone.
    let epoch_seconds = ORC_EPOCH - decoder.zone.get_offset_seconds(ORC_EPOCH, false);

    let values = rows.scatter_values(|row, value_index| {
        let time = decode_instant(stored_seconds[value_index].saturating_add(epoch_seconds), stored_nanos[value_index]);
        decoder.decode_timestamp(time).unwrap_or_else(|error| {
            rejected_values.push(RejectedValue { row, error, text: decoder.format_timestamp(time) });
            0
        })
    });
    Arc::new(rows.build_array::<TimestampMicrosecondType>(values, rejected_values))
}

/// Combines `seconds` since 1970 with `stored_nanos`, whose low three bits encode the number of removed trailing zeros.
fn decode_instant(seconds: i64, stored_nanos: i64) -> EpochTime {
    const MULTIPLIERS: [i64; 8] = [1, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let nanos = (stored_nanos >> 3).saturating_mul(MULTIPLIERS[(stored_nanos & 0b111) as usize]);

    // Before 1970, Arrow's writer stores a negative fraction. Other writers encode it relative to the following second.
    if nanos < 0 {
        EpochTime { seconds: seconds.saturating_sub(1), nanos: nanos + NANOS_PER_SECOND }
    } else {
        EpochTime { seconds: seconds.saturating_sub((seconds < 0 && nanos >= NANOS_PER_MILLI).into()), nanos }
    }
}
