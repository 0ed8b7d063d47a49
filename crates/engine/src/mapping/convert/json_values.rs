//! Normalizes JSON values to SQL's format.
//!
//! Nothing is inferred from other messages, so each value must be unambiguous by itself.

use std::{borrow::Cow, sync::Arc};

use arrow_array::{ArrayRef, StringArray, cast::AsArray};
use chrono::DateTime;
use tdferry_core::{BadValue, SourceType, convert::ConversionError, text_format};

use super::{
    column_converter::{ColumnConverter, DATE_LENGTH, is_integer_type},
    format_inference::ValueCategory,
};
use crate::mapping::json::JsonOptions;

/// The number of digits of Unix milliseconds from 2001 to 2286. Other numbers may be seconds, or a date without
/// separators.
const EPOCH_MILLISECOND_DIGITS: usize = 13;
/// The length of a time of day with seconds, and of the separator before it.
const TIME_SUFFIX_LENGTH: usize = "THH:MM:SS".len();

impl ColumnConverter<'_> {
    /// Returns the shredded values of `array` in SQL's format.
    pub(super) fn normalize_json_values(
        &self,
        array: &ArrayRef,
        json_options: &JsonOptions,
        bad_values: &mut Vec<BadValue>,
    ) -> ArrayRef {
        let Some(texts) = array.as_string_opt::<i32>().filter(|_| !self.is_constant) else { return array.clone() };
        let truncates_values = json_options.truncates_values;

        match (self.get_category(), &self.column.source_type) {
            (Some(ValueCategory::DateTime), source_type) => {
                let is_parsable = self.get_input_pattern().is_some()
                    || (!self.is_parsed_by_database() && texts.iter().flatten().all(has_sql_datetime_format));
                if is_parsable {
                    return array.clone();
                }
                let is_zoned = matches!(source_type, SourceType::ZonedTimestamp(_));
                self.normalize_texts(texts, &|text| normalize_datetime(text, is_zoned), bad_values)
            }
            (Some(ValueCategory::Number), _) if truncates_values && is_integer_type(self.column.get_batch_type()) => {
                self.normalize_texts(texts, &|text| Some(truncate_fraction(normalize_boolean(text)).into()), bad_values)
            }
            // Both `true` and `false` contain an `e`.
            (Some(ValueCategory::Number), _) if memchr::memchr(b'e', texts.value_data()).is_some() => {
                self.normalize_texts(texts, &|text| Some(normalize_boolean(text).into()), bad_values)
            }
            (_, &SourceType::Bytes(max_length)) if truncates_values => {
                self.normalize_texts(texts, &|text| Some(truncate_hex(text, max_length as usize).into()), bad_values)
            }
            _ => array.clone(),
        }
    }

    /// Applies `normalize` to each of `texts`. A text for which it returns `None` is malformed.
    fn normalize_texts(
        &self,
        texts: &StringArray,
        normalize: &dyn Fn(&str) -> Option<Cow<'_, str>>,
        bad_values: &mut Vec<BadValue>,
    ) -> ArrayRef {
        let normalized_texts = texts.iter().enumerate().map(|(row_index, text)| {
            let text = text?;
            let normalized = normalize(text);
            if normalized.is_none() {
                bad_values.push(BadValue {
                    hint: Some("If the value has another format, specify it with --date-format or --timestamp-format."),
                    ..self.describe_failure(row_index, text, ConversionError::Malformed)
                });
            }
            normalized
        });
        Arc::new(normalized_texts.collect::<StringArray>())
    }
}

/// Returns true if `text` has the format `YYYY-MM-DD`, optionally followed by a time with seconds.
fn has_sql_datetime_format(text: &str) -> bool {
    match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] => time.is_empty() || time.len() >= TIME_SUFFIX_LENGTH,
        _ => false,
    }
}

fn normalize_boolean(text: &str) -> &str {
    match text {
        "true" => "1",
        "false" => "0",
        _ => text,
    }
}

/// Returns the integer part of the number `text`, unless the number has an exponent.
fn truncate_fraction(text: &str) -> &str {
    match text.split_once('.') {
        Some((integer_part, fraction)) if fraction.bytes().all(|digit| digit.is_ascii_digit()) => integer_part,
        _ => text,
    }
}

/// Returns the digits of the first `max_bytes` bytes, if `text` is hexadecimal.
fn truncate_hex(text: &str, max_bytes: usize) -> &str {
    let is_hex = text.len().is_multiple_of(2) && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_hex { &text[..text.len().min(2 * max_bytes)] } else { text }
}

/// Returns Unix milliseconds, or a date or timestamp that starts with the year, in SQL's format.
///
/// If `is_zoned` is true, the UTC offset is appended to a value that has no offset.
fn normalize_datetime(text: &str, is_zoned: bool) -> Option<Cow<'_, str>> {
    let mut normalized = match text.as_bytes() {
        [] => return Some(text.into()),
        digits if digits.len() == EPOCH_MILLISECOND_DIGITS && digits.iter().all(u8::is_ascii_digit) => {
            DateTime::from_timestamp_millis(text.parse().ok()?)?.naive_utc().to_string()
        }
        [_, _, _, _, b'-' | b'/', ..] => {
            let date = text.split([' ', 'T']).next()?;
            let day = date.rsplit(['-', '/']).next()?;
            if day.len() != "DD".len() {
                return None;
            }
            let [interpretation, _] = text_format::normalize_datetime(text);
            interpretation?
        }
        _ => return None,
    };

    if is_zoned
        && let Some(time) = normalized.get(DATE_LENGTH..)
        && !time.contains(['+', '-'])
    {
        let suffix = if time.is_empty() { " 00:00:00+00:00" } else { "+00:00" };
        normalized.push_str(suffix);
    }
    Some(normalized.into())
}
