//! Converts the Arrow types that libraries return to the Arrow types of [`HiveType`].

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, TimestampMicrosecondArray,
    cast::AsArray,
    types::{Date32Type, Decimal128Type, Int64Type},
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use tdferry_core::{
    BadValue, HiveType, Result,
    temporal::{GREGORIAN_CUTOVER_DAY, MAX_EPOCH_DAY, MICROS_PER_SECOND},
};

use super::{
    column_builder::ColumnBuilder,
    error::{build_corruption_error, wrap_corruption_error},
    timestamp_decoder::TimestampDecoder,
};
use crate::primitives::time_units::{EpochTime, MILLIS_PER_SECOND, NANOS_PER_SECOND};

/// Returns the Hive type for `data_type`, or `None` if no database column type can store values of `data_type`.
pub fn convert_arrow_type(data_type: &DataType) -> Option<HiveType> {
    Some(match *data_type {
        DataType::Boolean => HiveType::Boolean,
        DataType::Int8 => HiveType::TinyInt,
        DataType::Int16 | DataType::UInt8 => HiveType::SmallInt,
        DataType::Int32 | DataType::UInt16 => HiveType::Int,
        DataType::Int64 | DataType::UInt32 => HiveType::BigInt,
        DataType::UInt64 => HiveType::Decimal { precision: 20, scale: 0 },
        DataType::Float16 | DataType::Float32 => HiveType::Float,
        DataType::Float64 => HiveType::Double,
        DataType::Decimal128(precision, scale) if scale >= 0 => HiveType::Decimal { precision, scale: scale as u8 },
        DataType::Utf8 | DataType::Time32(_) | DataType::Time64(_) | DataType::Decimal256(..) | DataType::Null => {
            HiveType::String
        }
        DataType::Binary | DataType::FixedSizeBinary(_) => HiveType::Binary,
        DataType::Date32 => HiveType::Date,
        DataType::Timestamp(..) => HiveType::Timestamp,
        _ => return None,
    })
}

/// Converts `array` to the Arrow type of its Hive type.
///
/// A date or timestamp that cannot be decoded becomes NULL, and is appended to `bad_values` under `column_index`.
pub fn normalize_array(
    array: &ArrayRef,
    decoder: &TimestampDecoder,
    column_index: usize,
    bad_values: &mut Vec<BadValue>,
) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Date32 => Ok(decode_dates(array, decoder, column_index, bad_values)),
        DataType::Timestamp(unit, _) => {
            let ticks_per_second = match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => MILLIS_PER_SECOND,
                TimeUnit::Microsecond => MICROS_PER_SECOND,
                TimeUnit::Nanosecond => NANOS_PER_SECOND,
            };
            let tick_array = cast_array_losslessly(array, &DataType::Int64)?;
            let tick_counts = tick_array.as_primitive::<Int64Type>().iter();
            let times = tick_counts.map(|ticks| Some(EpochTime::from_ticks(ticks?, ticks_per_second)));
            Ok(decode_timestamps(times, decoder, column_index, bad_values))
        }
        DataType::Decimal128(precision, _) => {
            let decimals = array.as_primitive::<Decimal128Type>();
            decimals.validate_decimal_precision(*precision).map_err(wrap_corruption_error)?;
            Ok(array.clone())
        }
        data_type => {
            let hive_type = convert_arrow_type(data_type)
                .ok_or_else(|| build_corruption_error(format!("a column has the unsupported type {data_type}")))?;
            cast_array_losslessly(array, &hive_type.to_arrow_type())
        }
    }
}

/// Decodes `times` to an array of local timestamps, and reports failures as [`normalize_array`] does.
pub fn decode_timestamps(
    times: impl Iterator<Item = Option<EpochTime>>,
    decoder: &TimestampDecoder,
    column_index: usize,
    bad_values: &mut Vec<BadValue>,
) -> ArrayRef {
    let timestamps = times.enumerate().map(|(row, time)| {
        let time = time?;
        match decoder.decode_timestamp(time) {
            Ok(micros) => Some(micros),
            Err(error) => {
                let text = decoder.format_timestamp(time);
                bad_values.push(error.to_bad_value(row, column_index, HiveType::Timestamp, Some(text)));
                None
            }
        }
    });

    Arc::new(timestamps.collect::<TimestampMicrosecondArray>())
}

fn decode_dates(
    array: &ArrayRef,
    decoder: &TimestampDecoder,
    column_index: usize,
    bad_values: &mut Vec<BadValue>,
) -> ArrayRef {
    let days = array.as_primitive::<Date32Type>();

    // A fold without an early exit is vectorized.
    let is_gregorian = |day| (GREGORIAN_CUTOVER_DAY..=MAX_EPOCH_DAY).contains(day);
    if days.values().iter().fold(true, |are_all_gregorian, day| are_all_gregorian & is_gregorian(day)) {
        return array.clone();
    }

    let mut builder = ColumnBuilder::new(HiveType::Date);
    for day in days {
        match day {
            Some(day) => builder.append_date(day.into(), decoder),
            None => builder.append_null(),
        }
    }
    builder.finish_array(column_index, bad_values)
}

fn cast_array_losslessly(array: &dyn Array, target_type: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, target_type, &options).map_err(wrap_corruption_error)
}
