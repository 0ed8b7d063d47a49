//! Date and time patterns that users supply.

use std::{fmt, str::FromStr};

use chrono::{
    DateTime,
    format::{Item, Parsed, StrftimeItems, parse_and_remainder},
};
use serde::{Deserialize, Serialize};

use super::datetime::normalize_time;
use crate::{
    error::{Error, Result},
    temporal,
};

/// The strftime specifiers for a decimal point that is followed by 3, 6 and 9 digits.
const FRACTION_SPECIFIERS: [&str; 3] = ["%.3f", "%.6f", "%.9f"];

/// The format of a date or time, in the syntax of Java, Teradata or strftime.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DateTimePattern {
    /// The pattern as the user specified it.
    #[serde(rename = "typed")]
    original: String,
    /// The equivalent in strftime syntax.
    strftime: String,
}

impl DateTimePattern {
    /// Formats `sql_text`, which is a date, time or timestamp in SQL format. Returns `None` if it is invalid.
    pub(super) fn format_sql_text(&self, sql_text: &str) -> Option<String> {
        let is_time = sql_text.get(2..3) == Some(":");
        let timestamp_text = if is_time { format!("1970-01-01 {sql_text}") } else { sql_text.into() };
        let micros = temporal::parse_timestamp(timestamp_text.as_bytes()).ok()?;
        let timestamp = DateTime::from_timestamp_micros(micros)?.naive_utc();

        let mut formatted_text = String::new();
        timestamp.format(&self.strftime).write_to(&mut formatted_text).ok()?;
        Some(formatted_text)
    }

    /// Normalizes `text` to `YYYY-MM-DD HH:MM:SS.fraction+HH:MM`, omitting absent fields. Returns `None` if `text`
    /// does not match. If the pattern has only a date, a time may follow the date.
    pub fn normalize_text(&self, text: &str) -> Option<String> {
        let mut fields = Parsed::new();
        let lenient_strftime = self.to_lenient_strftime();
        let remainder = parse_and_remainder(&mut fields, text.trim(), StrftimeItems::new(&lenient_strftime)).ok()?;

        // chrono would accept 27 as the year 0027.
        if fields.year().is_some_and(|year| !text.contains(&format!("{year:04}"))) {
            return None;
        }

        let mut parts = Vec::new();
        if fields.day().is_some() || fields.ordinal().is_some() {
            parts.push(fields.to_naive_date().ok()?.to_string());
        }

        if fields.hour_mod_12().is_some() {
            if !remainder.is_empty() {
                return None;
            }
            parts.push(format_parsed_time(&fields)?);
        } else if !remainder.is_empty() {
            parts.push(normalize_time(remainder.strip_prefix([' ', 'T'])?)?);
        }

        (!parts.is_empty()).then(|| parts.join(" "))
    }

    /// Returns a strftime pattern that accepts any number of fraction digits and any notation of a UTC offset.
    fn to_lenient_strftime(&self) -> String {
        let mut strftime = self.strftime.replace("%:z", "%#z");
        for specifier in FRACTION_SPECIFIERS {
            strftime = strftime.replace(specifier, "%.f");
        }
        strftime
    }
}

/// Returns the time in `fields`, followed by the UTC offset if there is one.
fn format_parsed_time(fields: &Parsed) -> Option<String> {
    let mut text = fields.to_naive_time().ok()?.to_string();
    if fields.offset().is_some() {
        text += &fields.to_fixed_offset().ok()?.to_string();
    }
    Some(text)
}

impl fmt::Display for DateTimePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.original)
    }
}

impl FromStr for DateTimePattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let strftime = if text.contains('%') { Some(text.to_owned()) } else { translate_to_strftime(text) };

        match strftime {
            Some(strftime) if is_valid_strftime(&strftime) => Ok(Self { original: text.into(), strftime }),
            _ => Err(Error::new_usage("expected a pattern such as dd/MM/yyyy, HH:mm:ss.SSS or %d/%m/%Y")),
        }
    }
}

fn is_valid_strftime(strftime: &str) -> bool {
    strftime.contains('%') && !StrftimeItems::new(strftime).any(|item| item == Item::Error)
}

/// Translates a Java or Teradata `pattern`. Returns `None` for an unknown letter or an unterminated quote.
fn translate_to_strftime(pattern: &str) -> Option<String> {
    let has_meridiem = pattern.split('\'').step_by(2).any(|unquoted_part| unquoted_part.contains('a'));
    let mut strftime = String::new();
    let mut remaining = pattern;
    // The letter M means minutes directly after the hour, and the month anywhere else.
    let mut follows_hour = false;

    while let Some(letter) = remaining.chars().next() {
        let length = measure_token(remaining, letter)?;
        let token = &remaining[..length];
        remaining = &remaining[length..];

        let translation = match (letter, length) {
            ('\'', _) => &token[1..length - 1],
            ('y' | 'Y' | 'u', 2) => "%y",
            ('y' | 'Y' | 'u', _) => "%Y",
            ('M' | 'm', ..=2) if follows_hour => "%M",
            ('M' | 'm', ..=2) => "%m",
            ('M' | 'm', 3) => "%b",
            ('M' | 'm', _) => "%B",
            ('d' | 'D', ..=2) => "%d",
            ('E', ..=3) => "%a",
            ('E', _) => "%A",
            ('h', _) if has_meridiem => "%I",
            ('H' | 'h', _) => "%H",
            ('S', _) if strftime.ends_with('.') && strftime.contains("%S") => {
                // The specifier includes the decimal point.
                strftime.pop();
                FRACTION_SPECIFIERS[(length.min(9) - 1) / 3]
            }
            ('s' | 'S', 1 | 2) => "%S",
            ('S', 3) => "%3f",
            ('S', 6) => "%6f",
            ('a', _) => "%p",
            ('X' | 'x' | 'Z', _) => "%:z",
            _ if letter == 'T' || !letter.is_ascii_alphabetic() => token,
            _ => return None,
        };

        if translation.starts_with('%') {
            follows_hour = matches!(translation, "%H" | "%I");
        }
        strftime += translation;
    }
    Some(strftime)
}

/// Returns the byte length of the first token of `pattern`: quoted text, `MI`, `MON`, or a run of `first_character`.
fn measure_token(pattern: &str, first_character: char) -> Option<usize> {
    if let Some(quoted_text) = pattern.strip_prefix('\'') {
        return Some(quoted_text.find('\'')? + "''".len());
    }
    if let Some(keyword) = ["MI", "MON"].into_iter().find(|keyword| pattern.starts_with(keyword)) {
        return Some(keyword.len());
    }
    Some(pattern.len() - pattern.trim_start_matches(first_character).len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn java_teradata_and_strftime_patterns_normalize_matching_text() {
        for (pattern, text, expected) in [
            ("dd/MM/yyyy", "3/4/2027", "2027-04-03"),
            ("mm/dd/yy", "03/04/27 5:06", "2027-03-04 05:06:00"),
            ("DD-MON-YYYY HH:MI:SS", "03-APR-2027 05:06:07", "2027-04-03 05:06:07"),
            ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2027-04-03T05:06:07.25+05:30", "2027-04-03 05:06:07.250+05:30"),
            ("yyyyMMddHHmmss", "20270403050607", "2027-04-03 05:06:07"),
            ("h:mm a", "5:06 PM", "17:06:00"),
            ("%d.%m.%Y", "03.04.2027", "2027-04-03"),
            ("dd/MM/yyyy", "3/4/27", ""),
            ("dd/MM/yy", "3/4/2027", ""),
            ("dd/MM/yyyy", "31/4/2027", ""),
        ] {
            let normalized_text = pattern.parse::<DateTimePattern>().unwrap().normalize_text(text);

            assert_eq!(normalized_text.unwrap_or_default(), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn invalid_patterns_are_rejected() {
        for pattern in ["", "qq", "%Q", "dd 'of"] {
            assert!(pattern.parse::<DateTimePattern>().is_err(), "{pattern}");
        }
    }
}
