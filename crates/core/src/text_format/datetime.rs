//! Normalizes dates and times in common regional formats, without a pattern.

use std::ops::RangeInclusive;

use super::interpretation::Interpretations;
use crate::temporal;

const MONTH_NAMES: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const MIN_MONTH_ABBREVIATION_LENGTH: usize = 3;

/// The unparsed fields of a date.
#[derive(Clone, Copy)]
struct DateFields<'a> {
    year: &'a str,
    month: &'a str,
    day: &'a str,
}

/// Normalizes a date with a four-digit year and an optional time to `YYYY-MM-DD[ HH:MM:SS...]`.
///
/// The first interpretation assumes that the day precedes the month, and the second that the month precedes the day.
pub fn normalize_datetime(text: &str) -> Interpretations {
    let (date_text, time_text) = split_date_and_time(text.trim());

    let time_suffix = if time_text.is_empty() {
        String::new()
    } else if let Some(time) = normalize_time(time_text) {
        format!(" {time}")
    } else {
        return [None, None];
    };

    let Some(field_orders) = split_date_fields(date_text) else {
        return [None, None];
    };
    field_orders.map(|fields| normalize_date(fields).map(|date| date + &time_suffix))
}

/// Splits `text` before the digits that precede its first colon, and removes the `T` separator of ISO 8601.
fn split_date_and_time(text: &str) -> (&str, &str) {
    let is_digit = |character: char| character.is_ascii_digit();

    let time_start = text.find(':').map_or(text.len(), |colon| text[..colon].trim_end_matches(is_digit).len());
    let (date_text, time_text) = text.split_at(time_start);
    let date_text = date_text.strip_suffix('T').filter(|prefix| prefix.ends_with(is_digit)).unwrap_or(date_text);

    (date_text, time_text)
}

/// Returns the fields of `date_text` under the day-first and under the month-first convention.
fn split_date_fields(date_text: &str) -> Option<[DateFields<'_>; 2]> {
    let is_name = |field: &str| field.starts_with(|character: char| character.is_ascii_alphabetic());
    let fields: Vec<_> = date_text.split(['-', '/', '.', ',', ' ']).filter(|field| !field.is_empty()).collect();

    let unambiguous_fields = match fields[..] {
        [digits] if digits.len() == "YYYYMMDD".len() && digits.is_ascii() => {
            DateFields { year: &digits[..4], month: &digits[4..6], day: &digits[6..] }
        }
        [year, month, day] if year.len() == 4 && !is_name(year) => DateFields { year, month, day },
        [month, day, year] if is_name(month) => DateFields { year, month, day },
        // No locale that separates the fields with periods puts the month first.
        [day, month, year] if is_name(month) || date_text.contains('.') => DateFields { year, month, day },
        [first, second, year] => {
            let day_first = DateFields { year, month: second, day: first };
            let month_first = DateFields { year, month: first, day: second };
            return Some([day_first, month_first]);
        }
        _ => return None,
    };
    Some([unambiguous_fields; 2])
}

/// Returns `fields` as `YYYY-MM-DD`, or `None` if they are not a valid date.
fn normalize_date(fields: DateFields<'_>) -> Option<String> {
    let year = parse_digits(fields.year, 4..=4)?;
    let month = parse_digits(fields.month, 1..=2).or_else(|| parse_month_name(fields.month))?;
    let day = parse_digits(fields.day, 1..=2)?;

    let is_valid = temporal::to_epoch_day(year.cast_signed(), month, day).is_ok();
    is_valid.then(|| format!("{year:04}-{month:02}-{day:02}"))
}

/// Returns the number of the month whose English name starts with `text`.
fn parse_month_name(text: &str) -> Option<u32> {
    if text.len() < MIN_MONTH_ABBREVIATION_LENGTH {
        return None;
    }

    let prefix = text.to_ascii_lowercase();
    let month_index = MONTH_NAMES.iter().position(|name| name.starts_with(&prefix))?;
    Some(month_index as u32 + 1)
}

/// Normalizes `H:MM[:SS[.fraction]][ AM|PM][offset]` to `HH:MM:SS[.fraction][+HH:MM]`.
pub fn normalize_time(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_uppercase();
    let suffix_start = text.find(|character| !matches!(character, '0'..='9' | ':' | '.' | ',')).unwrap_or(text.len());
    let (time_text, suffix) = text.split_at(suffix_start);

    let (field_text, fraction) = match time_text.split_once(['.', ',']) {
        Some((field_text, fraction_digits)) => (field_text, format!(".{fraction_digits}")),
        None => (time_text, String::new()),
    };
    let fields: Vec<_> = field_text.split(':').collect();
    let second_text = match fields[..] {
        [_, _] if fraction.is_empty() => "00",
        [_, _, second_text] => second_text,
        _ => return None,
    };

    let hour = parse_digits(fields[0], 1..=2)?;
    let minute = parse_digits(fields[1], 2..=2)?;
    let second = parse_digits(second_text, 2..=2)?;
    let (hour, offset_text) = apply_meridiem(hour, suffix.trim_start())?;
    let offset = normalize_offset(offset_text)?;

    Some(format!("{hour:02}:{minute:02}:{second:02}{fraction}{offset}"))
}

/// Returns `hour` on the 24-hour clock, and `suffix` without a leading `AM` or `PM`.
fn apply_meridiem(hour: u32, suffix: &str) -> Option<(u32, &str)> {
    let Some((meridiem @ ("AM" | "PM"), remainder)) = suffix.split_at_checked(2) else {
        return Some((hour, suffix));
    };
    if !(1..=12).contains(&hour) {
        return None;
    }

    let first_hour = if meridiem == "PM" { 12 } else { 0 };
    Some((first_hour + hour % 12, remainder.trim_start()))
}

/// Normalizes a UTC offset to `+HH:MM`. An empty `text` stays empty.
fn normalize_offset(text: &str) -> Option<String> {
    if text.is_empty() {
        return Some(String::new());
    }
    if matches!(text, "Z" | "UTC" | "GMT") {
        return Some("+00:00".into());
    }

    let (sign @ ("+" | "-"), magnitude) = text.split_at_checked(1)? else {
        return None;
    };
    let (hours_text, minutes_text) = magnitude.split_once(':').or(magnitude.split_at_checked(2))?;
    let hours = parse_digits(hours_text, 2..=2)?;
    let minutes = if minutes_text.is_empty() { 0 } else { parse_digits(minutes_text, 2..=2)? };

    Some(format!("{sign}{hours:02}:{minutes:02}"))
}

/// Parses an unsigned number whose number of digits is in `allowed_lengths`.
fn parse_digits(text: &str, allowed_lengths: RangeInclusive<usize>) -> Option<u32> {
    if !allowed_lengths.contains(&text.len()) || text.starts_with('+') {
        return None;
    }
    text.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text_format::number::normalize_number;

    #[test]
    fn unambiguous_dates_have_equal_interpretations() {
        for text in ["2027/10/3", "20271003", "3.10.2027", "03-OCT-2027", "October 3, 2027", "3 Oct 2027"] {
            assert_eq!(normalize_datetime(text).map(Option::unwrap), ["2027-10-03"; 2], "{text}");
        }
    }

    #[test]
    fn only_valid_interpretations_are_returned() {
        for (text, day_first, month_first) in [
            ("3/10/2027", "2027-10-03", "2027-03-10"),
            ("13/10/2027 7:05 pm", "2027-10-13 19:05:00", ""),
            ("10/13/2027 12:05:06.5 AM -0330", "", "2027-10-13 00:05:06.5-03:30"),
            ("2027-01-02T03:04Z", "2027-01-02 03:04:00+00:00", "2027-01-02 03:04:00+00:00"),
            ("3/10/27", "", ""),
            ("2027-01-02 03:04 EST", "", ""),
        ] {
            assert_eq!(normalize_datetime(text).map(Option::unwrap_or_default), [day_first, month_first], "{text}");
        }
    }

    proptest! {
        #[test]
        fn normalization_is_idempotent_and_never_panics(text in "[0-9:./ ,+TAPMé€-]{0,24}") {
            normalize_number(&text);

            for interpretation in normalize_datetime(&text).into_iter().flatten() {
                let [day_first, _] = normalize_datetime(&interpretation);
                prop_assert_eq!(day_first, Some(interpretation));
            }
        }
    }
}
