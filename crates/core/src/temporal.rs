//! Dates and timestamps as days and microseconds since 1970 in the proleptic Gregorian calendar, without time zones.

use std::ops::Range;

use crate::{conversion_error::ConversionError, decimal::accumulate_digits};

pub(crate) const SECONDS_PER_MINUTE: i64 = 60;
pub(crate) const SECONDS_PER_HOUR: i64 = 3600;
pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
/// The number of microseconds in a second.
pub const MICROS_PER_SECOND: i64 = 1_000_000;
/// The number of microseconds in a day.
pub const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;

/// The epoch day of 0001-01-01, the earliest supported date.
pub const MIN_EPOCH_DAY: i32 = -719_162;
/// The epoch day of 9999-12-31, the latest supported date.
pub const MAX_EPOCH_DAY: i32 = 2_932_896;
/// The epoch day of 1582-10-15. Readers that use the hybrid Julian and Gregorian calendar shift earlier dates.
pub const GREGORIAN_CUTOVER_DAY: i32 = -141_427;
/// The supported timestamps, in microseconds.
pub(crate) const TIMESTAMP_RANGE: Range<i64> =
    MIN_EPOCH_DAY as i64 * MICROS_PER_DAY..(MAX_EPOCH_DAY as i64 + 1) * MICROS_PER_DAY;

pub(crate) const DAYS_PER_4_YEARS: u32 = 1461;
pub(crate) const DAYS_PER_400_YEARS: u32 = 146_097;
/// The number of days in the repeating five-month cycle of month lengths: March to July, and August to December.
const DAYS_PER_5_MONTHS: u32 = 153;
/// The number of days from 0000-03-01 to 1970-01-01. In a year that starts in March, the leap day comes last.
const DAYS_FROM_MARCH_OF_YEAR_0: i32 = 719_468;
/// The length of each month of a common year, indexed from 1.
const DAYS_PER_MONTH: [u32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/// The number of fractional second digits in a microsecond timestamp.
const FRACTION_DIGITS: usize = 6;

/// Returns the number of days from 1970-01-01 to a date in the years 1 to 9999.
#[inline]
pub fn to_epoch_day(year: i32, month: u32, day: u32) -> Result<i32, ConversionError> {
    if !(1..=9999).contains(&year) {
        return Err(ConversionError::OutOfRange);
    }

    let year = year.cast_unsigned();
    let month_length = DAYS_PER_MONTH.get(month as usize).copied().unwrap_or(0);
    if day.wrapping_sub(1) >= month_length && !(month == 2 && day == 29 && is_leap_year(year)) {
        return Err(ConversionError::Malformed);
    }

    let year_borrow = u32::from(month <= 2);
    let march_year = year - year_borrow;
    let months_since_march = month + 12 * year_borrow - 3;
    let days_before_year = march_year * DAYS_PER_4_YEARS / 4 - march_year / 100 + march_year / 400;
    let days = days_before_year + count_days_before_month(months_since_march) + day - 1;

    Ok(days.cast_signed() - DAYS_FROM_MARCH_OF_YEAR_0)
}

/// Returns the year, month and day of an `epoch_day` from `MIN_EPOCH_DAY` to `MAX_EPOCH_DAY`.
#[inline]
pub const fn to_year_month_day(epoch_day: i32) -> (u32, u32, u32) {
    let quarter_days = 4 * (epoch_day + DAYS_FROM_MARCH_OF_YEAR_0).cast_unsigned() + 3;
    let century = quarter_days / DAYS_PER_400_YEARS;
    let quarter_days_of_century = (quarter_days % DAYS_PER_400_YEARS) | 3;

    let march_year = 100 * century + quarter_days_of_century / DAYS_PER_4_YEARS;
    let days_since_march = quarter_days_of_century % DAYS_PER_4_YEARS / 4;
    let months_since_march = (5 * days_since_march + 2) / DAYS_PER_5_MONTHS;

    let year_carry = (months_since_march >= 10) as u32;
    let month = months_since_march + 3 - 12 * year_carry;
    let day = days_since_march - count_days_before_month(months_since_march) + 1;

    (march_year + year_carry, month, day)
}

#[inline(always)]
const fn count_days_before_month(months_since_march: u32) -> u32 {
    (DAYS_PER_5_MONTHS * months_since_march + 2) / 5
}

#[inline]
fn is_leap_year(year: u32) -> bool {
    year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))
}

/// Parses `YYYY-MM-DD`, or a timestamp at exactly midnight, as an epoch day.
#[inline]
pub fn parse_date(text: &[u8]) -> Result<i32, ConversionError> {
    if let Ok(date_text) = text.try_into() {
        return parse_iso_date(date_text);
    }

    let micros = parse_timestamp(text)?;
    if micros % MICROS_PER_DAY != 0 {
        return Err(ConversionError::TimeOfDayLoss);
    }
    Ok((micros / MICROS_PER_DAY) as i32)
}

/// Parses `YYYY-MM-DD[ HH:MM:SS[.fraction][offset]]` as microseconds. A value with an offset is converted to UTC.
#[inline]
pub fn parse_timestamp(text: &[u8]) -> Result<i64, ConversionError> {
    let (date_text, time_text) = text.trim_ascii().split_first_chunk().ok_or(ConversionError::Malformed)?;
    let midnight_micros = i64::from(parse_iso_date(date_text)?) * MICROS_PER_DAY;
    if time_text.is_empty() {
        return Ok(midnight_micros);
    }

    let Some((&[b' ' | b'T', _, _, b':', _, _, b':', _, _], suffix)) = time_text.split_first_chunk() else {
        return Err(ConversionError::Malformed);
    };
    let hour = parse_digits(&time_text[1..3])?;
    let minute = parse_digits(&time_text[4..6])?;
    let second = parse_digits(&time_text[7..9])?;
    if hour > 23 || minute > 59 || second > 61 {
        return Err(ConversionError::Malformed);
    }
    if second > 59 {
        return Err(ConversionError::LeapSecond);
    }

    let (fraction, offset_text) = split_fraction(suffix);
    let (micro_digits, excess_digits) = fraction.split_at(fraction.len().min(FRACTION_DIGITS));
    if excess_digits.iter().any(|&digit| digit != b'0') {
        return Err(ConversionError::PrecisionLoss);
    }

    let seconds = hour * SECONDS_PER_HOUR + minute * SECONDS_PER_MINUTE + second - parse_offset_seconds(offset_text)?;
    let fraction_micros = parse_digits(micro_digits)? * 10i64.pow((FRACTION_DIGITS - micro_digits.len()) as u32);
    let micros = midnight_micros + seconds * MICROS_PER_SECOND + fraction_micros;

    if TIMESTAMP_RANGE.contains(&micros) { Ok(micros) } else { Err(ConversionError::OutOfRange) }
}

/// Splits the text after the seconds into the digits that follow a decimal point, if any, and the remainder.
#[inline]
fn split_fraction(text: &[u8]) -> (&[u8], &[u8]) {
    let [b'.', after_point @ ..] = text else {
        return (&[], text);
    };

    let digit_count = after_point.iter().take_while(|byte| byte.is_ascii_digit()).count();
    after_point.split_at(digit_count)
}

/// Parses `YYYY-MM-DD` as an epoch day.
#[inline]
fn parse_iso_date(text: &[u8; 10]) -> Result<i32, ConversionError> {
    if text[4] != b'-' || text[7] != b'-' {
        return Err(ConversionError::Malformed);
    }

    let year = parse_digits(&text[..4])?;
    let month = parse_digits(&text[5..7])?;
    let day = parse_digits(&text[8..])?;
    to_epoch_day(year as i32, month as u32, day as u32)
}

/// Parses a UTC offset: an empty string, `Z`, or a sign followed by `HH[:MM[:SS]]`.
#[inline]
fn parse_offset_seconds(text: &[u8]) -> Result<i64, ConversionError> {
    let (sign, fields) = match text.trim_ascii_start() {
        [] | [b'Z'] => return Ok(0),
        [b'+', fields @ ..] => (1, fields),
        [b'-', fields @ ..] => (-1, fields),
        _ => return Err(ConversionError::Malformed),
    };

    let mut units = [SECONDS_PER_HOUR, SECONDS_PER_MINUTE, 1].into_iter();
    let mut seconds = 0;
    for field in fields.split(|&byte| byte == b':') {
        let unit = units.next().ok_or(ConversionError::Malformed)?;
        if field.len() != 2 {
            return Err(ConversionError::Malformed);
        }
        seconds += unit * parse_digits(field)?;
    }
    Ok(sign * seconds)
}

#[inline]
fn parse_digits(digits: &[u8]) -> Result<i64, ConversionError> {
    accumulate_digits(0, digits).ok_or(ConversionError::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_dates_have_consecutive_epoch_days() {
        let mut expected_epoch_day = MIN_EPOCH_DAY;

        for year in 1..=9999 {
            for month in 1..=12 {
                for day in 1..=31 {
                    let Ok(epoch_day) = to_epoch_day(year, month, day) else { continue };

                    assert_eq!(epoch_day, expected_epoch_day);
                    assert_eq!(to_year_month_day(epoch_day), (year.cast_unsigned(), month, day));
                    expected_epoch_day += 1;
                }
            }
        }

        assert_eq!(expected_epoch_day, MAX_EPOCH_DAY + 1);
        assert_eq!(to_epoch_day(1970, 1, 1), Ok(0));
        assert_eq!(to_epoch_day(1582, 10, 15), Ok(GREGORIAN_CUTOVER_DAY));
    }

    #[test]
    fn timestamps_with_offsets_are_converted_to_utc() {
        let expected = parse_timestamp(b"2022-03-24 12:39:42.5");

        for text in ["2022-03-24 18:09:42.500000+05:30", "2022-03-24T04:39:42.5-08", "2022-03-24 12:39:42.5Z"] {
            assert_eq!(parse_timestamp(text.as_bytes()), expected, "{text}");
        }
    }

    #[test]
    fn invalid_timestamps_return_the_specific_error() {
        for (text, expected_error) in [
            ("2016-12-31 23:59:60", ConversionError::LeapSecond),
            ("2020-01-01 00:00:00.1234567", ConversionError::PrecisionLoss),
            ("0001-01-01 00:00:00+01:00", ConversionError::OutOfRange),
            ("2023-02-29 00:00:00", ConversionError::Malformed),
            ("0044-03-15 00:00:00 BC", ConversionError::Malformed),
            ("infinity", ConversionError::Malformed),
        ] {
            assert_eq!(parse_timestamp(text.as_bytes()), Err(expected_error), "{text}");
        }
        assert_eq!(parse_date(b"2020-01-01 00:00:01"), Err(ConversionError::TimeOfDayLoss));
    }
}
