//! The PERIOD type: two bounds, each of which is either an integer date or a sequence of these fields.
//!
//! | Field | Bytes |
//! |---|---|
//! | Microseconds of the minute | 4 |
//! | Year, month and day, for a timestamp | 2, 1, 1 |
//! | Hour and minute | 1, 1 |
//! | Hours and minutes of the UTC offset, for a type with a time zone | 1, 1 |

use std::io::Write;

use tdferry_core::temporal;

use super::{
    primitives::{decode_date, encode_date},
    wire_type::{PeriodElement, TimeFormat},
};

const MICROS_PER_SECOND: u32 = temporal::MICROS_PER_SECOND as u32;
/// A minute has up to two leap seconds.
const MAX_MICROS_PER_MINUTE: u32 = 62 * MICROS_PER_SECOND;
/// This value is added to the hours of a positive UTC offset. The hours of a negative offset are stored unchanged.
const POSITIVE_OFFSET_BIAS: u8 = 16;

/// The text of a period is `('start', 'end')`.
const TEXT_PREFIX: &str = "('";
const TEXT_SEPARATOR: &str = "', '";
const TEXT_SUFFIX: &str = "')";

/// Appends `field` to `output` in Teradata's text format. Returns `None` if `field` is not a valid PERIOD.
pub(super) fn decode_period(element: PeriodElement, field: &[u8], output: &mut Vec<u8>) -> Option<()> {
    let (start, end) = field.split_at(field.len() / 2);

    output.extend_from_slice(TEXT_PREFIX.as_bytes());
    decode_bound(element, start, output)?;
    output.extend_from_slice(TEXT_SEPARATOR.as_bytes());
    decode_bound(element, end, output)?;
    output.extend_from_slice(TEXT_SUFFIX.as_bytes());
    Some(())
}

fn decode_bound(element: PeriodElement, bound: &[u8], output: &mut Vec<u8>) -> Option<()> {
    match element {
        PeriodElement::Date => append_date(decode_date(bound.try_into().ok()?), output),
        PeriodElement::Time(format) => {
            let (&micros_bytes, time_bytes) = bound.split_first_chunk()?;
            append_time(format, u32::from_le_bytes(micros_bytes), time_bytes, output)
        }
        PeriodElement::Timestamp(format) => {
            let (&micros_bytes, remainder) = bound.split_first_chunk()?;
            let (&year_bytes, remainder) = remainder.split_first_chunk()?;
            let (&[month, day], time_bytes) = remainder.split_first_chunk()?;

            append_date((i16::from_le_bytes(year_bytes).into(), month.into(), day.into()), output)?;
            output.push(b' ');
            append_time(format, u32::from_le_bytes(micros_bytes), time_bytes, output)
        }
    }
}

/// Appends `YYYY-MM-DD`. Returns `None` if the date is invalid.
fn append_date((year, month, day): (i32, u32, u32), output: &mut Vec<u8>) -> Option<()> {
    temporal::to_epoch_day(year, month, day).ok()?;

    write!(output, "{year:04}-{month:02}-{day:02}").ok()
}

/// Appends a time in `format`, or returns `None` if the time is invalid. `time_bytes` contains the hour, the minute and
/// any UTC offset.
fn append_time(format: TimeFormat, micros_of_minute: u32, time_bytes: &[u8], output: &mut Vec<u8>) -> Option<()> {
    let (&[hour @ ..24, minute @ ..60], offset_bytes) = time_bytes.split_first_chunk()? else {
        return None;
    };
    let resolution_micros = format.get_resolution_micros();
    if micros_of_minute >= MAX_MICROS_PER_MINUTE || !micros_of_minute.is_multiple_of(resolution_micros) {
        return None;
    }

    let second = micros_of_minute / MICROS_PER_SECOND;
    write!(output, "{hour:02}:{minute:02}:{second:02}").ok()?;
    if format.fraction_digits > 0 {
        let fraction = micros_of_minute % MICROS_PER_SECOND / resolution_micros;
        write!(output, ".{fraction:0width$}", width = usize::from(format.fraction_digits)).ok()?;
    }

    match (format.has_time_zone, offset_bytes) {
        (false, []) => Some(()),
        (true, &[hours @ ..=12, minutes @ ..60]) => write!(output, "-{hours:02}:{minutes:02}").ok(),
        (true, &[biased_hours @ POSITIVE_OFFSET_BIAS..=30, minutes @ ..60]) => {
            write!(output, "+{:02}:{minutes:02}", biased_hours - POSITIVE_OFFSET_BIAS).ok()
        }
        _ => None,
    }
}

/// Appends `text` to `output` as a PERIOD. Returns `None` unless [`decode_period`] would reproduce `text` exactly.
pub(super) fn encode_period(element: PeriodElement, text: &str, output: &mut Vec<u8>) -> Option<()> {
    let (start, end) = text.strip_prefix(TEXT_PREFIX)?.strip_suffix(TEXT_SUFFIX)?.split_once(TEXT_SEPARATOR)?;

    let field_offset = output.len();
    encode_bound(element, start, output)?;
    encode_bound(element, end, output)?;

    let mut decoded_text = Vec::new();
    decode_period(element, &output[field_offset..], &mut decoded_text)?;
    (decoded_text == text.as_bytes()).then_some(())
}

fn encode_bound(element: PeriodElement, text: &str, output: &mut Vec<u8>) -> Option<()> {
    match element {
        PeriodElement::Date => {
            output.extend(encode_date(parse_date_prefix(text)?));
            Some(())
        }
        PeriodElement::Time(_) => encode_time(text, &[], output),
        PeriodElement::Timestamp(_) => {
            let (year, month, day) = parse_date_prefix(text)?;
            let date_bytes = [year as u8, (year >> 8) as u8, month as u8, day as u8];

            encode_time(text.get("YYYY-MM-DD ".len()..)?, &date_bytes, output)
        }
    }
}

/// Returns the year, month and day that `text` starts with.
fn parse_date_prefix(text: &str) -> Option<(u32, u32, u32)> {
    let date_text = text.get(.."YYYY-MM-DD".len())?;

    temporal::parse_date(date_text.as_bytes()).ok().map(temporal::to_year_month_day)
}

/// Encodes `HH:MM:SS[.fraction][+HH:MM]`, with `date_bytes` between the microseconds and the hour.
fn encode_time(text: &str, date_bytes: &[u8], output: &mut Vec<u8>) -> Option<()> {
    let (time_text, offset_text) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));

    let fraction_digits = time_text.get("HH:MM:SS.".len()..).unwrap_or_default();
    let fraction_micros: u32 = format!("{fraction_digits:0<6}").parse().ok()?;
    let second = parse_two_digits(time_text, "HH:MM:".len())?;
    let micros_of_minute = (u32::from(second) * MICROS_PER_SECOND).checked_add(fraction_micros)?;
    output.extend(micros_of_minute.to_le_bytes());

    let hour = parse_two_digits(time_text, 0)?;
    let minute = parse_two_digits(time_text, "HH:".len())?;
    output.extend_from_slice(date_bytes);
    output.extend([hour, minute]);

    if !offset_text.is_empty() {
        let bias = if offset_text.starts_with('+') { POSITIVE_OFFSET_BIAS } else { 0 };
        let offset_hours = parse_two_digits(offset_text, "+".len())?;
        let offset_minutes = parse_two_digits(offset_text, "+HH:".len())?;
        output.extend([offset_hours + bias, offset_minutes]);
    }
    Some(())
}

fn parse_two_digits(text: &str, start: usize) -> Option<u8> {
    text.get(start..start + 2)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn period_from_the_teradata_manual_decodes() {
        let element = PeriodElement::Time(TimeFormat { fraction_digits: 2, has_time_zone: true });
        let micros_bytes = 12_560_000u32.to_le_bytes();
        let field = [micros_bytes, [1, 2, 20, 0], micros_bytes, [1, 2, 10, 0]].concat();
        let mut text = Vec::new();

        decode_period(element, &field, &mut text).unwrap();

        assert_eq!(str::from_utf8(&text), Ok("('01:02:12.56+04:00', '01:02:12.56-10:00')"));
    }
}
