//! Decodes the record classes that Sqoop generates.
//!
//! Each field is a null flag, followed by the value as Java's `DataOutput` writes it.

use tdferry_core::{HiveType, convert::ConversionError, decimal, render, temporal::MICROS_PER_DAY};

use crate::{
    decode::{batch_builder::BatchBuilder, column_builder::ColumnBuilder, timestamp_decoder::TimestampDecoder},
    primitives::{
        time_units::{EpochTime, MILLIS_PER_SECOND},
        writable::{take_big_endian, take_fixed_length, take_length_prefixed},
    },
};

/// Returns the output type for `declared_type`. A decimal is returned as text, because the scale varies by value.
pub fn get_output_type(declared_type: HiveType) -> HiveType {
    match declared_type {
        HiveType::Decimal { .. } => HiveType::String,
        other => other,
    }
}

/// Appends the fields of `record` to `batch`. Returns `None` unless the fields match `field_types` exactly.
pub fn decode_record(
    mut record: &[u8],
    field_types: &[HiveType],
    decoder: &TimestampDecoder,
    batch: &mut BatchBuilder<'_>,
) -> Option<()> {
    for (field_index, &hive_type) in field_types.iter().enumerate() {
        let mut discarding_builder = None;
        let builder = match batch.get_builder(field_index) {
            Some(builder) => builder,
            None => discarding_builder.insert(ColumnBuilder::new(get_output_type(hive_type))),
        };

        match record.split_off_first()? {
            0 => decode_value(&mut record, hive_type, decoder, builder)?,
            1 => builder.append_null(),
            _ => return None,
        }
    }

    record.is_empty().then_some(())
}

#[inline]
fn decode_value(
    input: &mut &[u8],
    hive_type: HiveType,
    decoder: &TimestampDecoder,
    builder: &mut ColumnBuilder,
) -> Option<()> {
    match hive_type {
        HiveType::Boolean => builder.append_integer(take_big_endian(input, 1)?),
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::Float => {
            builder.append_integer(take_big_endian(input, 4)?);
        }
        HiveType::BigInt | HiveType::Double => builder.append_integer(take_big_endian(input, 8)?),
        HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String => {
            builder.append_bytes(take_length_prefixed(input)?);
        }
        HiveType::Binary => {
            let length = take_fixed_length(input)?;
            builder.append_bytes(input.split_off(..length)?);
        }
        HiveType::Decimal { .. } => decode_decimal(input, builder)?,
        HiveType::Date => {
            let time = EpochTime { seconds: take_big_endian(input, 8)?.div_euclid(MILLIS_PER_SECOND), nanos: 0 };
            let day = match decoder.decode_timestamp(time) {
                Ok(micros) if micros % MICROS_PER_DAY == 0 => Ok(micros / MICROS_PER_DAY),
                Ok(_) => Err(ConversionError::TimeOfDayLoss),
                Err(error) => Err(error),
            };
            builder.append_result(day, || decoder.format_timestamp(time));
        }
        HiveType::Timestamp => {
            let seconds = take_big_endian(input, 8)?.div_euclid(MILLIS_PER_SECOND);
            let nanos = take_big_endian(input, 4)?;
            builder.append_timestamp(EpochTime { seconds, nanos }, decoder);
        }
    }
    Some(())
}

/// Decodes a scale, a flag, and the unscaled value as either a string or a `long`.
fn decode_decimal(input: &mut &[u8], builder: &mut ColumnBuilder) -> Option<()> {
    let scale = take_big_endian(input, 4)?;
    let is_string = *input.split_off_first()? == 0;

    let mut text = Vec::new();
    if is_string {
        text.extend(take_length_prefixed(input)?);
    } else {
        render::append_integer(take_big_endian(input, 8)?, &mut text);
    }
    text.extend(format!("E{}", -scale).bytes());

    let output_scale = scale.clamp(0, u8::MAX.into()) as u8;
    decimal::NormalizedDecimal::parse(&text).ok()?.write_plain_notation(output_scale, &mut builder.value_bytes);
    builder.finish_value();
    Some(())
}
