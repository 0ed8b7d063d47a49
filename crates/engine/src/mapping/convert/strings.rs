//! Checks values that are sent as text or bytes, which a database might silently truncate, round or translate.

use std::{borrow::Cow, sync::Arc};

use arrow_array::{Array, ArrayRef, BinaryArray, StringArray};
use base64::{Engine, engine::general_purpose::STANDARD};
use tdferry_core::{
    BadValue, BadValueKind, HiveType, SourceType, convert::ConversionError, decimal::NormalizedDecimal,
};

use super::column_converter::{ColumnConverter, collect_failure};
use crate::mapping::target_schema::DialectRules;

/// The characters that Teradata's LATIN has beyond ISO 8859-1: those of ISO 8859-15 and of Windows-1252.
const LATIN_EXTRA_CHARACTERS: &str = "€ŒœŠšŽžŸ‚ƒ„…†‡ˆ‰‹‘’“”•–—˜™›";
/// The maximum number of significant digits of Teradata's NUMBER.
const MAX_NUMBER_DIGITS: usize = 40;
const POSTGRES_NON_FINITE_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

impl ColumnConverter<'_> {
    /// Converts `texts`, which were formatted from `input_type` values, to strings that the database stores losslessly.
    pub(super) fn convert_strings(
        &self,
        texts: &StringArray,
        input_type: HiveType,
        truncated_count: &mut u64,
        bad_values: &mut Vec<BadValue>,
    ) -> ArrayRef {
        if self.is_loadable_unchanged(texts) {
            return Arc::new(texts.clone());
        }

        let converted = texts.iter().enumerate().map(|(row_index, text)| {
            let text = text?;
            let result = match self.column.source_type {
                SourceType::Number => {
                    if self.is_null_text(text) {
                        return None;
                    }
                    self.convert_number(row_index, text)
                }
                SourceType::TextEncoded(_) | SourceType::ZonedTimestamp(_) | SourceType::Timestamp(_) => {
                    if self.is_null_text(text) {
                        return None;
                    }
                    self.convert_temporal(row_index, text.trim(), input_type)
                }
                _ if self.has_non_text_input() && self.is_null_text(text) => return None,
                _ => self.convert_characters(row_index, text, truncated_count).map(Cow::from),
            };
            collect_failure(result, bad_values)
        });
        Arc::new(converted.collect::<StringArray>())
    }

    fn has_non_text_input(&self) -> bool {
        self.declared_type.is_some_and(|declared| !declared.is_text())
    }

    /// Returns the column's maximum length in characters.
    fn get_max_length(&self) -> usize {
        match self.column.source_type {
            SourceType::Char(length) | SourceType::Varchar(length) => length as usize,
            _ => usize::MAX,
        }
    }

    /// Returns true if a scan of the buffers of `texts` proves every value valid. This is the common fast path.
    fn is_loadable_unchanged(&self, texts: &StringArray) -> bool {
        if !self.is_character_column() || self.has_non_text_input() {
            return false;
        }

        let offsets = texts.value_offsets();
        let bytes = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
        let max_byte_length = offsets.windows(2).fold(0, |max, bounds| max.max(bounds[1] - bounds[0]));

        max_byte_length as usize <= self.get_max_length()
            && (!self.column.is_latin || bytes.is_ascii())
            && (self.dialect_rules != DialectRules::Postgres || memchr::memchr(0, bytes).is_none())
    }

    /// Validates the characters and the length of `text`, and truncates `text` if truncation is enabled.
    fn convert_characters<'t>(
        &self,
        row_index: usize,
        text: &'t str,
        truncated_count: &mut u64,
    ) -> Result<&'t str, BadValue> {
        if self.column.is_latin
            && let Some(character) = text.chars().find(|&character| !is_teradata_latin(character))
        {
            let reason = format!("has {character:?}, which is not in CHARACTER SET LATIN");
            return Err(BadValue {
                hint: Some("Make the column CHARACTER SET UNICODE."),
                ..self.build_bad_value(row_index, Some(text), reason)
            });
        }
        if self.dialect_rules == DialectRules::Postgres && text.contains('\0') {
            let reason = "has a NUL character, which PostgreSQL cannot store";
            return Err(self.build_bad_value(row_index, Some(text), reason));
        }

        let Some(overflow_offset) = self.find_overflow_offset(text) else { return Ok(text) };
        let (prefix, overflow) = text.split_at(overflow_offset);

        let is_padded = matches!(self.column.source_type, SourceType::Char(_))
            || matches!(self.declared_type, Some(HiveType::Char(_)));
        if is_padded && overflow.bytes().all(|byte| byte == b' ') {
            return Ok(prefix);
        }

        if !self.options.truncates_strings {
            return Err(BadValue {
                kind: BadValueKind::Invalid,
                hint: Some("Widen the column, or specify --truncate-strings."),
                ..self.describe_failure(row_index, text, ConversionError::TooLong)
            });
        }
        *truncated_count += 1;
        Ok(prefix)
    }

    /// Returns the byte offset of the first character of `text` that exceeds the column's length.
    fn find_overflow_offset(&self, text: &str) -> Option<usize> {
        let max_length = self.get_max_length();
        if text.len() <= max_length {
            return None;
        }

        let mut length = 0;
        text.find(|character: char| {
            // Teradata counts a character outside the Basic Multilingual Plane as two.
            length += if self.dialect_rules == DialectRules::Teradata { character.len_utf16() } else { 1 };
            length > max_length
        })
    }

    /// Returns the number `text` without an exponent, and with at least as many fractional digits as `text` has.
    fn convert_number<'t>(&self, row_index: usize, text: &'t str) -> Result<Cow<'t, str>, BadValue> {
        let decimal = match NormalizedDecimal::parse(text.as_bytes()) {
            Ok(decimal) => decimal,
            Err(_) if self.dialect_rules == DialectRules::Postgres && POSTGRES_NON_FINITE_NUMBERS.contains(&text) => {
                return Ok(text.into());
            }
            Err(error) => return Err(self.describe_failure(row_index, text, error)),
        };
        if self.dialect_rules == DialectRules::Teradata && decimal.count_significant_digits() > MAX_NUMBER_DIGITS {
            return Err(self.describe_failure(row_index, text, ConversionError::PrecisionLoss));
        }

        let digit_count = text.split_once('.').map_or(0, |(_, fraction)| count_leading_digits(fraction));
        let mut formatted = Vec::new();
        decimal.write_plain_notation(u8::try_from(digit_count).unwrap_or(u8::MAX), &mut formatted);
        Ok(String::from_utf8_lossy(&formatted).into_owned().into())
    }

    /// Checks a time, a timestamp, an interval or a period, which the database parses but must not round.
    fn convert_temporal<'t>(
        &self,
        row_index: usize,
        text: &'t str,
        input_type: HiveType,
    ) -> Result<Cow<'t, str>, BadValue> {
        let is_timestamp = input_type == HiveType::Timestamp || self.declared_type == Some(HiveType::Timestamp);
        let text: Cow<'t, str> = match self.column.source_type {
            // An import stores a zoned timestamp in UTC.
            SourceType::ZonedTimestamp(_) if is_timestamp => Cow::from(text) + "+00:00",
            // Sqoop stores a time as a timestamp on the first day of 1970.
            SourceType::TextEncoded(_) if is_timestamp => text.trim_start_matches("1970-01-01 ").into(),
            _ => text.into(),
        };

        if let SourceType::TextEncoded(type_name) = &self.column.source_type
            && type_name.starts_with("TIME")
        {
            let has_date = text.get(4..5) == Some("-");
            let keeps_offset = type_name.contains("ZONE") || type_name.ends_with("TZ");
            if has_date || (!keeps_offset && text.contains(['+', '-', 'Z'])) {
                let reason = format!("would lose its date or its offset as {type_name}");
                return Err(self.build_bad_value(row_index, Some(&text), reason));
            }
        }

        if !text.contains('.') {
            return Ok(text);
        }
        let max_digits = self.column.fractional_second_digits.map_or(usize::MAX, usize::from);
        match trim_fractions(&text, max_digits) {
            Some(trimmed) => Ok(trimmed.into()),
            None => Err(self.describe_failure(row_index, &text, ConversionError::PrecisionLoss)),
        }
    }

    /// Decodes `texts` as bytes.
    ///
    /// Hive writes a BINARY in base64, and reads invalid base64 as raw bytes. All other writers use hexadecimal.
    pub(super) fn decode_bytes(&self, texts: &StringArray, bad_values: &mut Vec<BadValue>) -> ArrayRef {
        let is_base64 = self.is_hive_text && self.declared_type.is_none_or(|declared| declared == HiveType::Binary);

        let decoded = texts.iter().enumerate().map(|(row_index, text)| {
            let text = text?;

            // Sqoop's space-separated hex bytes may occur in text that otherwise uses Hive's Base64 encoding.
            let is_sqoop_hex = self.declared_type.is_none() && text.split(' ').all(|pair| pair.len() == 2);
            if is_base64 && !is_sqoop_hex {
                return Some(STANDARD.decode(text).unwrap_or_else(|_| text.into()));
            }

            let bytes = decode_hex(text);
            if bytes.is_none() {
                bad_values.push(self.build_bad_value(row_index, Some(text), "is not a valid hexadecimal byte string"));
            }
            bytes
        });
        Arc::new(decoded.collect::<BinaryArray>())
    }
}

fn is_teradata_latin(character: char) -> bool {
    character <= '\u{ff}' || LATIN_EXTRA_CHARACTERS.contains(character)
}

fn count_leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Truncates each fraction in `text` to `max_digits`. Returns `None` if a nonzero digit would be lost.
fn trim_fractions(text: &str, max_digits: usize) -> Option<String> {
    let mut segments = text.split('.');
    let mut trimmed = segments.next().unwrap_or_default().to_owned();

    for segment in segments {
        let (fraction, suffix) = segment.split_at(count_leading_digits(segment));
        let (retained_digits, dropped_digits) = fraction.split_at(fraction.len().min(max_digits));
        if dropped_digits.bytes().any(|digit| digit != b'0') {
            return None;
        }

        let drops_whole_fraction = retained_digits.is_empty() && !dropped_digits.is_empty();
        if !drops_whole_fraction {
            trimmed.push('.');
        }
        trimmed.push_str(retained_digits);
        trimmed.push_str(suffix);
    }
    Some(trimmed)
}

/// Decodes hexadecimal `text`, which may contain spaces and start with `0x` or `\x`.
fn decode_hex(text: &str) -> Option<Vec<u8>> {
    let text = text.strip_prefix("0x").or(text.strip_prefix("\\x")).unwrap_or(text);
    let mut digits = text.bytes().filter(|&byte| byte != b' ').map(|byte| char::from(byte).to_digit(16));

    let mut bytes = Vec::new();
    while let Some(high_digit) = digits.next() {
        let low_digit = digits.next()?;
        bytes.push(((high_digit? << 4) | low_digit?) as u8);
    }
    Some(bytes)
}
