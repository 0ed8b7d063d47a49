//! Parsers for flag values: delimiters, null markers, type overrides, durations and sizes, in Sqoop's syntax.

use std::time::Duration;

use bytesize::ByteSize;
use percent_encoding::percent_decode_str;
use tdferry_core::{Context, Error, ErrorContext, HiveType, Result};
use tdferry_database::split_identifiers;

const MAX_OCTAL_DIGITS: usize = 3;
const UNICODE_ESCAPE_DIGITS: usize = 4;

/// Parses one character: a literal, an escape such as `\t`, `\0` with octal digits, or `\0x`, `\x` or `\u` with
/// hexadecimal digits.
pub fn parse_delimiter(text: &str) -> Result<char> {
    let delimiter = text.parse().ok().or_else(|| decode_delimiter_escape(text.strip_prefix('\\')?));

    delimiter
        .ok_or_else(|| Error::new_usage(r"expected one character, or an escape such as '\t', '\001', '\0x7c' or '\\'"))
}

/// Decodes `escape`, the text after the backslash of a delimiter.
fn decode_delimiter_escape(escape: &str) -> Option<char> {
    if let Some(digits) = ["0x", "0X", "x", "u"].iter().find_map(|prefix| escape.strip_prefix(prefix)) {
        decode_code_point(digits, 16)
    } else if escape.starts_with('0') {
        decode_code_point(escape, 8)
    } else {
        decode_simple_escape(escape.parse().ok()?)
    }
}

fn decode_code_point(digits: &str, radix: u32) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}

fn decode_simple_escape(character: char) -> Option<char> {
    match character {
        't' => Some('\t'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        'b' => Some('\u{8}'),
        '\\' | '"' | '\'' => Some(character),
        _ => None,
    }
}

/// Decodes the content of a Java string literal, as Sqoop does, so that `\\N` is `\N`.
///
/// An invalid escape such as `\N`, which Sqoop rejects, is kept literally.
pub fn parse_java_string(text: &str) -> Result<String> {
    let mut value = String::new();
    let mut remaining = text;

    while let Some((literal, escape)) = remaining.split_once('\\') {
        let (character, escape_length) = decode_java_escape(escape).unwrap_or(('\\', 0));
        value.push_str(literal);
        value.push(character);
        remaining = &escape[escape_length..];
    }
    Ok(value + remaining)
}

/// Decodes the escape at the start of `text`, which follows a backslash. Also returns its length in bytes.
fn decode_java_escape(text: &str) -> Option<(char, usize)> {
    if let Some(character) = decode_simple_escape(text.chars().next()?) {
        return Some((character, 1));
    }
    if let Some(digits) = text.strip_prefix('u') {
        return Some((decode_code_point(digits.get(..UNICODE_ESCAPE_DIGITS)?, 16)?, 1 + UNICODE_ESCAPE_DIGITS));
    }

    let digit_count = text.bytes().take(MAX_OCTAL_DIGITS).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    Some((decode_code_point(&text[..digit_count], 8)?, digit_count))
}

/// Parses the `COLUMN=TYPE,...` of `--map-column-hive`. `COLUMN` and `TYPE` may be URL-encoded.
pub fn parse_type_overrides(text: &str) -> Result<Vec<(String, HiveType)>> {
    let decode_part = |part: &str| percent_decode_str(part.trim()).decode_utf8_lossy().into_owned();
    let mut overrides = Vec::new();

    for item in split_top_level_items(text) {
        let Some((column, type_name)) = item.rsplit_once('=') else {
            return Err(Error::new_usage(format!("--map-column-hive has {item:?}; expected COLUMN=TYPE")));
        };
        let hive_type = decode_part(type_name)
            .parse::<HiveType>()
            .context(|| ErrorContext::Flag(format!("--map-column-hive {}", column.trim())))?;

        overrides.push((decode_part(column).trim_matches('"').to_owned(), hive_type));
    }
    Ok(overrides)
}

/// Parses `name TYPE,...`, as in Hive's DDL. A name may be enclosed in backticks.
pub fn parse_hive_schema(text: &str) -> Result<Vec<(String, HiveType)>> {
    let mut columns = Vec::new();

    for item in split_top_level_items(text).map(str::trim) {
        let name_and_type = match item.strip_prefix('`') {
            Some(after_backtick) => after_backtick.split_once('`'),
            None => item.split_once(char::is_whitespace),
        };
        let Some((name, type_name)) = name_and_type else {
            return Err(Error::new_usage(format!("{item:?} is not a column definition; expected NAME TYPE")));
        };

        columns.push((name.to_owned(), type_name.trim().parse::<HiveType>().context(|| name)?));
    }
    Ok(columns)
}

/// Splits `text` at the commas outside parentheses and angle brackets, and skips empty items.
fn split_top_level_items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |character| {
        match character {
            '(' | '<' => depth += 1,
            ')' | '>' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    };

    text.split(is_separator).filter(|item| !item.trim().is_empty())
}

/// Splits the optional `value` of the flag `flag_name` into comma-separated identifiers, which may be quoted.
pub fn parse_name_list(flag_name: &str, value: Option<&str>) -> Result<Option<Vec<String>>> {
    value.map(|value| split_identifiers(value, ',')).transpose().context(|| ErrorContext::Flag(flag_name.into()))
}

/// Parses `NAME=VALUE`.
pub fn parse_key_value(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or_else(|| Error::new_usage("expected NAME=VALUE"))?;

    Ok((name.into(), value.into()))
}

/// Parses a positive duration: a number of seconds, or a number with a unit.
pub fn parse_duration(text: &str) -> Result<Duration> {
    match text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text)) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => Err(Error::new_usage("expected a duration such as 45s, 90m or 2h")),
    }
}

/// Parses a positive size in bytes. `K`, `M` and `G` are powers of 1024, as in Java and Hadoop.
pub fn parse_size(text: &str) -> Result<u64> {
    let has_short_unit = text.ends_with(['k', 'K', 'm', 'M', 'g', 'G']);
    let size = if has_short_unit { format!("{text}iB").parse() } else { text.parse() };

    match size {
        Ok(ByteSize(byte_count)) if byte_count > 0 => Ok(byte_count),
        _ => Err(Error::new_usage("expected a size such as 512M or 2GiB")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delimiters_use_sqoop_escapes() {
        for (text, expected) in [
            ("|", '|'),
            (r"\0174", '|'),
            (r"\001", '\u{1}'),
            (r"\0x01", '\u{1}'),
            (r"\0", '\0'),
            (r"\\", '\\'),
            (r"\", '\\'),
            (r"\t", '\t'),
        ] {
            assert_eq!(parse_delimiter(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn invalid_delimiters_are_rejected() {
        for text in ["", "^A", r"\174", r"\\001", r"\q"] {
            assert!(parse_delimiter(text).is_err(), "{text}");
        }
    }

    #[test]
    fn null_markers_use_java_escapes() {
        for (text, expected) in
            [(r"\\N", r"\N"), (r"\N", r"\N"), (r"\\\\N", r"\\N"), ("", ""), (r"a\tb\u00e9\002", "a\tbé\u{2}")]
        {
            assert_eq!(parse_java_string(text).unwrap(), expected);
        }
    }

    #[test]
    fn size_units_are_powers_of_1024() {
        for text in ["512m", "512MiB", "536870912"] {
            assert_eq!(parse_size(text).unwrap(), 512 << 20, "{text}");
        }
    }
}
