//! Formats cells as Teradata's driver does, without allocating for each value.

use std::{io::Write, ops::Range};

use chrono::{Datelike, NaiveDate};

use crate::{cell::CellValue, types::DATE_LENGTH};

/// The size of the buffer for [`format_decimal`]: enough for 39 digits, a sign and a decimal point.
pub const DECIMAL_BUFFER_BYTES: usize = 48;

/// The length of `YYYY-MM-DD HH:MI:SS.ffffff`.
pub const TIMESTAMP_LENGTH: usize = 26;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// The day number of 1970-01-01 if 0001-01-01 is day 1.
const EPOCH_DAYS_FROM_CE: i32 = 719_163;

/// The calendar fields of a date.
#[derive(Clone, Copy)]
pub struct CivilDate {
    /// The year of the common era.
    pub year: u32,
    /// The month, from 1 to 12.
    pub month: u32,
    /// The day of the month, from 1 to 31.
    pub day: u32,
}

impl CivilDate {
    /// Converts `epoch_days`, the number of days since 1970-01-01, to calendar fields.
    #[inline]
    pub fn from_epoch_days(epoch_days: i32) -> Self {
        NaiveDate::from_num_days_from_ce_opt(epoch_days + EPOCH_DAYS_FROM_CE).unwrap_or_default().into()
    }
}

impl From<NaiveDate> for CivilDate {
    #[inline]
    fn from(date: NaiveDate) -> Self {
        Self { year: date.year().cast_unsigned(), month: date.month(), day: date.day() }
    }
}

/// The calendar and clock fields of a timestamp.
#[derive(Clone, Copy)]
pub struct CivilTimestamp {
    /// The date.
    pub date: CivilDate,
    /// The hour, from 0 to 23.
    pub hour: u32,
    /// The minute, from 0 to 59.
    pub minute: u32,
    /// The second, from 0 to 59.
    pub second: u32,
    /// The fractional seconds, in microseconds.
    pub microsecond: u32,
}

impl CivilTimestamp {
    /// Converts `epoch_micros`, the number of microseconds since 1970-01-01, to calendar and clock fields.
    #[inline]
    pub fn from_epoch_micros(epoch_micros: i64) -> Self {
        let micros_of_day = epoch_micros.rem_euclid(MICROS_PER_DAY);
        let seconds_of_day = (micros_of_day / MICROS_PER_SECOND) as u32;

        Self {
            date: CivilDate::from_epoch_days(epoch_micros.div_euclid(MICROS_PER_DAY) as i32),
            hour: seconds_of_day / 3600,
            minute: seconds_of_day / 60 % 60,
            second: seconds_of_day % 60,
            microsecond: (micros_of_day % MICROS_PER_SECOND) as u32,
        }
    }
}

/// Formats `unscaled` / 10^`scale` at the end of `buffer` and returns the text.
///
/// As in Teradata, the leading zero before the decimal point is omitted.
#[inline]
pub fn format_decimal(unscaled: i128, scale: u8, buffer: &mut [u8; DECIMAL_BUFFER_BYTES]) -> &[u8] {
    let mut start = buffer.len();
    let mut prepend = |byte| {
        start -= 1;
        buffer[start] = byte;
    };

    // 64-bit division is much faster than 128-bit division.
    if let Ok(mut remainder) = u64::try_from(unscaled.unsigned_abs()) {
        for _ in 0..scale {
            prepend(b'0' + (remainder % 10) as u8);
            remainder /= 10;
        }
        if scale > 0 {
            prepend(b'.');
        } else if remainder == 0 {
            prepend(b'0');
        }
        while remainder > 0 {
            prepend(b'0' + (remainder % 10) as u8);
            remainder /= 10;
        }
    } else {
        let mut digit_buffer = itoa::Buffer::new();
        let mut digits = digit_buffer.format(unscaled.unsigned_abs()).bytes().rev();
        for _ in 0..scale {
            prepend(digits.next().unwrap_or(b'0'));
        }
        if scale > 0 {
            prepend(b'.');
        }
        digits.for_each(&mut prepend);
    }

    if unscaled < 0 {
        prepend(b'-');
    }
    &buffer[start..]
}

/// Formats `epoch_micros` as `YYYY-MM-DD HH:MI:SS.ffffff`.
#[inline]
pub fn format_timestamp(epoch_micros: i64) -> [u8; TIMESTAMP_LENGTH] {
    let timestamp = CivilTimestamp::from_epoch_micros(epoch_micros);
    let mut text = *b"0000-00-00 00:00:00.000000";

    write_digits(&mut text, 0..4, timestamp.date.year);
    write_digits(&mut text, 5..7, timestamp.date.month);
    write_digits(&mut text, 8..10, timestamp.date.day);
    write_digits(&mut text, 11..13, timestamp.hour);
    write_digits(&mut text, 14..16, timestamp.minute);
    write_digits(&mut text, 17..19, timestamp.second);
    write_digits(&mut text, 20..26, timestamp.microsecond);
    text
}

/// Fills `range` of `text` with the least significant decimal digits of `value`.
#[inline(always)]
fn write_digits(text: &mut [u8; TIMESTAMP_LENGTH], range: Range<usize>, mut value: u32) {
    for index in range.rev() {
        text[index] = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

/// Returns the text of `cell`, which is written to `buffer` unless the cell is already text. NULL is empty.
pub fn format_cell<'a>(cell: CellValue<'a>, buffer: &'a mut Vec<u8>) -> &'a str {
    buffer.clear();

    // Writing to a `Vec` cannot fail.
    let _ = match cell {
        CellValue::Text(text) => return text,
        CellValue::Null => Ok(()),
        CellValue::Integer(integer) => buffer.write_all(itoa::Buffer::new().format(integer).as_bytes()),
        CellValue::Float(float) => write!(buffer, "{float:E}"),
        CellValue::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(buffer, "{byte:02X}")),
        CellValue::Decimal { unscaled, scale } => {
            buffer.write_all(format_decimal(unscaled, scale, &mut [0; DECIMAL_BUFFER_BYTES]))
        }
        CellValue::Date(epoch_days) => {
            buffer.write_all(&format_timestamp(i64::from(epoch_days) * MICROS_PER_DAY)[..DATE_LENGTH])
        }
        CellValue::Timestamp(epoch_micros) => buffer.write_all(&format_timestamp(epoch_micros)),
    };

    str::from_utf8(buffer).unwrap_or_default()
}
