//! Parses dates, times, timestamps, intervals and periods, and formats their canonical text.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate};

use crate::{
    error::{Diagnostic, Result, code},
    types::{DATE_LENGTH, INTERVAL_QUALIFIERS, SqlType, TimeAttributes},
};

/// The time of a timestamp that has only a date.
pub const MIDNIGHT: &str = "00:00:00";

const MINUTES_PER_DAY: i64 = 24 * 60;

/// The maximum value of the seconds field. Teradata accepts two leap seconds.
const MAX_SECOND: u32 = 61;

/// The valid zone offsets in minutes: -12:59 to +14:00.
const ZONE_OFFSET_RANGE: RangeInclusive<i64> = -779..=840;

/// A parsed time of day.
pub struct TimeOfDay<'a> {
    /// The hour, from 0 to 23.
    pub hour: u32,
    /// The minute, from 0 to 59.
    pub minute: u32,
    /// The second, from 0 to `MAX_SECOND`.
    pub second: u32,
    /// The digits after the decimal point, as written.
    pub fraction: &'a str,
    offset_minutes: i64,
}

impl<'a> TimeOfDay<'a> {
    /// Parses `HH:MI:SS` with an optional fraction and an optional zone offset.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (time, zone) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        let time = time.trim();
        let (fields, fraction) = time.split_once('.').unwrap_or((time, ""));
        let [hour, minute, second] = parse_colon_separated(fields)?;
        let offset_minutes = parse_zone_offset(zone)?;

        let is_valid = hour < 24
            && minute < 60
            && second <= MAX_SECOND
            && ZONE_OFFSET_RANGE.contains(&offset_minutes)
            && fraction.bytes().all(|byte| byte.is_ascii_digit());
        is_valid.then_some(Self { hour, minute, second, fraction, offset_minutes })
    }

    fn format_as(&self, attributes: TimeAttributes) -> Result<String> {
        let Self { hour, minute, second, fraction, offset_minutes } = *self;
        let fraction = format_fraction(fraction, attributes.fraction_digits.into())
            .ok_or_else(|| Diagnostic::from_database(code::DATETIME_OVERFLOW, "Datetime field overflow."))?;

        let mut text = format!("{hour:02}:{minute:02}:{second:02}{fraction}");
        if attributes.has_zone {
            let sign = if offset_minutes < 0 { '-' } else { '+' };
            text += &format!("{sign}{:02}:{:02}", offset_minutes.abs() / 60, offset_minutes.abs() % 60);
        }
        Ok(text)
    }
}

/// The sort key of a time or timestamp. Seconds are separate from minutes so that leap seconds sort correctly.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct InstantKey<'a> {
    utc_minutes: i64,
    second: u32,
    fraction: &'a str,
}

impl<'a> InstantKey<'a> {
    /// Parses the text of a time, a timestamp or a date.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (epoch_days, time_text) = match parse_date_prefix(text) {
            Some(date) => (to_epoch_days(date), text.get(DATE_LENGTH + 1..).unwrap_or(MIDNIGHT)),
            None => (0, text),
        };
        let time = TimeOfDay::parse(time_text)?;

        Some(Self {
            utc_minutes: epoch_days * MINUTES_PER_DAY + i64::from(time.hour * 60 + time.minute) - time.offset_minutes,
            second: time.second,
            fraction: time.fraction.trim_end_matches('0'),
        })
    }
}

/// Parses exactly `YYYY-MM-DD`, with a minimum year of 1.
pub fn parse_date(text: &str) -> Option<NaiveDate> {
    text.parse::<NaiveDate>().ok().filter(|date| text.len() == DATE_LENGTH && date.year() >= 1)
}

/// Parses the date at the start of `text`.
pub fn parse_date_prefix(text: &str) -> Option<NaiveDate> {
    parse_date(text.get(..DATE_LENGTH)?)
}

/// Returns the number of days from 1970-01-01 to `date`.
pub fn to_epoch_days(date: NaiveDate) -> i64 {
    (date - NaiveDate::default()).num_days()
}

/// Returns the canonical text of a value of `target_type`. The text of a user-defined type is returned unchanged.
pub fn normalize_text(text: &str, target_type: &SqlType) -> Result<String> {
    let build_error = |error_code, type_name| Diagnostic::from_database(error_code, format!("Invalid {type_name}."));

    match *target_type {
        SqlType::Date => {
            let date = parse_date_prefix(text).ok_or_else(|| build_error(code::INVALID_DATE, "date"))?;
            Ok(date.to_string())
        }
        SqlType::Time(attributes) => {
            let time_text = if parse_date_prefix(text).is_some() { text[DATE_LENGTH..].trim() } else { text };
            let time = TimeOfDay::parse(time_text).ok_or_else(|| build_error(code::INVALID_TIME, "time"))?;
            time.format_as(attributes)
        }
        SqlType::Timestamp(attributes) => {
            let (date_text, time_text) = text.split_once(' ').unwrap_or((text, MIDNIGHT));
            let (date, time) = parse_date(date_text)
                .zip(TimeOfDay::parse(time_text))
                .ok_or_else(|| build_error(code::INVALID_TIMESTAMP, "timestamp"))?;
            Ok(format!("{date} {}", time.format_as(attributes)?))
        }
        SqlType::Interval { qualifier_index, precision, fraction_digits } => {
            let separators = INTERVAL_QUALIFIERS[qualifier_index].separators;
            normalize_interval(text, separators, precision.into(), fraction_digits.into())
                .ok_or_else(|| build_error(code::INVALID_INTERVAL, "interval"))
        }
        SqlType::Period(ref bound_type) => {
            let bounds = text.trim_matches(['(', ')']);
            let (start, end) = bounds.split_once(',').ok_or_else(|| build_error(code::INVALID_PERIOD, "period"))?;
            let normalize_bound = |bound: &str| normalize_text(bound.trim_matches([' ', '\'']), bound_type);
            Ok(format!("('{}', '{}')", normalize_bound(start)?, normalize_bound(end)?))
        }
        _ => Ok(text.into()),
    }
}

fn normalize_interval(text: &str, separators: &str, precision: usize, fraction_digits: usize) -> Option<String> {
    let unsigned_text = text.trim_start_matches(['-', '+']).trim();
    let (fields_text, fraction) = unsigned_text.split_once('.').unwrap_or((unsigned_text, ""));
    let fields: Vec<u32> = fields_text.split(['-', ' ', ':']).map(|field| field.parse().ok()).collect::<Option<_>>()?;
    if fields.len() != separators.len() + 1 || fields[0].to_string().len() > precision {
        return None;
    }

    let sign = if text.starts_with('-') { "-" } else { "" };
    let leading_field = format!("{sign}{}", fields[0]);
    let leading_width = precision + 1;
    let trailing_fields: String =
        separators.chars().zip(&fields[1..]).map(|(separator, field)| format!("{separator}{field:02}")).collect();
    let fraction = format_fraction(fraction, fraction_digits)?;

    Some(format!("{leading_field:>leading_width$}{trailing_fields}{fraction}"))
}

/// Formats `fraction` as a decimal point and `digit_count` digits. Returns `None` if a nonzero digit would be lost.
fn format_fraction(fraction: &str, digit_count: usize) -> Option<String> {
    let significant_digits = fraction.trim_end_matches('0');

    if significant_digits.len() > digit_count {
        None
    } else if digit_count == 0 {
        Some(String::new())
    } else {
        Some(format!(".{significant_digits:0<digit_count$}"))
    }
}

/// Parses `+HH:MI` or `-HH:MI` as minutes. An empty `zone` is UTC.
fn parse_zone_offset(zone: &str) -> Option<i64> {
    if zone.is_empty() {
        return Some(0);
    }

    let [hours, minutes] = parse_colon_separated(&zone[1..])?;
    let magnitude = i64::from(hours) * 60 + i64::from(minutes);
    Some(if zone.starts_with('-') { -magnitude } else { magnitude })
}

fn parse_colon_separated<const N: usize>(text: &str) -> Option<[u32; N]> {
    let fields: Vec<u32> = text.split(':').map(|field| field.parse().ok()).collect::<Option<_>>()?;
    fields.try_into().ok()
}
