//! The cells of Hive's LazyBinaryColumnarSerDe, the default for `STORED AS RCFILE`. An empty cell is NULL.

use tdferry_core::{HiveType, decimal, render::ColumnView, temporal::MICROS_PER_SECOND};

use crate::{
    decode::{column_builder::ColumnBuilder, timestamp_decoder::TimestampDecoder},
    primitives::{
        time_units::EpochTime,
        writable::{take_big_endian, take_length_prefixed, take_vint, write_length_prefixed, write_vint},
    },
};

/// The cell of an empty STRING, which is not valid UTF-8. VARCHAR and BINARY have no such marker.
pub const EMPTY_STRING_MARKER: u8 = 0xbf;

/// The number of bits of a timestamp's seconds in its first word. The top bit is a continuation flag.
const LOW_SECONDS_BITS: u32 = 31;
const LOW_SECONDS_MASK: u32 = (1 << LOW_SECONDS_BITS) - 1;
const NANOSECOND_DIGITS: usize = 9;

/// Appends the non-null value of `row`.
pub fn encode_cell(cells: &ColumnView<'_>, row: usize, output: &mut Vec<u8>) {
    match *cells {
        ColumnView::Boolean(values) => output.push(values.value(row).into()),
        ColumnView::TinyInt(values) => output.push(values[row].cast_unsigned()),
        ColumnView::SmallInt(values) => output.extend(values[row].to_be_bytes()),
        ColumnView::Int(values) | ColumnView::Date(values) => write_vint(values[row].into(), output),
        ColumnView::BigInt(values) => write_vint(values[row], output),
        ColumnView::Float(values) => output.extend(values[row].to_be_bytes()),
        ColumnView::Double(values) => output.extend(values[row].to_be_bytes()),
        ColumnView::Decimal(values, scale) => {
            let bytes = values[row].to_be_bytes();
            write_vint(scale.into(), output);
            write_length_prefixed(&bytes[bytes.len() - decimal::count_significant_bytes(values[row])..], output);
        }
        ColumnView::Text(values) if values.value(row).is_empty() => output.push(EMPTY_STRING_MARKER),
        ColumnView::Text(values) => output.extend_from_slice(values.value(row).as_bytes()),
        ColumnView::Binary(values) => output.extend_from_slice(values.value(row)),
        ColumnView::Timestamp(values) => write_timestamp(values[row], output),
    }
}

/// Appends `cell` to `builder`. Returns `None` if the cell is not a value of the builder's type.
#[inline]
pub fn decode_cell(mut cell: &[u8], decoder: &TimestampDecoder, builder: &mut ColumnBuilder) -> Option<()> {
    let input = &mut cell;

    match builder.hive_type {
        _ if input.is_empty() => builder.append_null(),
        HiveType::Boolean | HiveType::TinyInt => builder.append_integer(take_big_endian(input, 1)?),
        HiveType::SmallInt => builder.append_integer(take_big_endian(input, 2)?),
        HiveType::Int | HiveType::BigInt => builder.append_integer(take_vint(input)?),
        HiveType::Float => builder.append_integer(take_big_endian(input, 4)?),
        HiveType::Double => builder.append_integer(take_big_endian(input, 8)?),
        HiveType::Decimal { .. } => {
            let scale = take_vint(input)?;
            builder.append_decimal(take_length_prefixed(input)?, scale);
        }
        HiveType::Date => builder.append_date(take_vint(input)?, decoder),
        HiveType::Timestamp => builder.append_timestamp(take_timestamp(input)?, decoder),
        hive_type @ (HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String | HiveType::Binary) => {
            let bytes = std::mem::take(input);
            let is_empty_string = hive_type.is_text() && bytes == [EMPTY_STRING_MARKER];
            builder.append_bytes(if is_empty_string { &[] } else { bytes });
        }
    }

    input.is_empty().then_some(())
}

/// Appends the low bits of the seconds and, if needed, the digit-reversed nanoseconds and the high bits.
///
/// The nanoseconds are complemented if the high bits follow.
fn write_timestamp(micros: i64, output: &mut Vec<u8>) {
    let time = EpochTime::from_ticks(micros, MICROS_PER_SECOND);
    let reversed_nanos = reverse_digits(time.nanos);
    let high_seconds = time.seconds >> LOW_SECONDS_BITS;
    let has_suffix = reversed_nanos != 0 || high_seconds != 0;

    output.extend((time.seconds as u32 & LOW_SECONDS_MASK | u32::from(has_suffix) << LOW_SECONDS_BITS).to_be_bytes());
    if high_seconds != 0 {
        write_vint(!reversed_nanos, output);
        write_vint(high_seconds, output);
    } else if has_suffix {
        write_vint(reversed_nanos, output);
    }
}

#[inline]
fn take_timestamp(input: &mut &[u8]) -> Option<EpochTime> {
    let first_word = take_big_endian(input, 4)?;
    let mut seconds = first_word & i64::from(LOW_SECONDS_MASK);
    let mut reversed_nanos = if first_word < 0 { take_vint(input)? } else { 0 };

    if reversed_nanos < 0 {
        reversed_nanos = !reversed_nanos;
        seconds |= take_vint(input)? << LOW_SECONDS_BITS;
    }
    Some(EpochTime { seconds, nanos: reverse_digits(reversed_nanos) })
}

fn reverse_digits(mut nanos: i64) -> i64 {
    let mut reversed = 0;
    for _ in 0..NANOSECOND_DIGITS {
        reversed = 10 * reversed + nanos % 10;
        nanos /= 10;
    }
    reversed
}
