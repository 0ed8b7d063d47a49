//! Normalizes numbers that have digit grouping, currency symbols or accounting signs.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::interpretation::Interpretations;
use crate::error::{Error, Result};

const CURRENCY_SYMBOLS: [char; 4] = ['$', '€', '£', '¥'];
/// The characters that may group digits under either decimal mark: apostrophes, and ordinary and no-break spaces.
const COMMON_GROUP_SEPARATORS: [char; 5] = ['\'', '’', ' ', '\u{a0}', '\u{202f}'];
const UNICODE_MINUS_SIGN: char = '\u{2212}';

/// The decimal separator. The other mark, a space or an apostrophe may group the integer digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    /// A period, as in `1,234.5`.
    Point,
    /// A comma, as in `1.234,5`.
    Comma,
}

impl DecimalMark {
    fn to_char(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn is_group_separator(self, character: char) -> bool {
        let other_mark = match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        };

        character == other_mark.to_char() || COMMON_GROUP_SEPARATORS.contains(&character)
    }
}

impl FromStr for DecimalMark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "." | "point" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err(Error::new_usage(format!("the decimal mark must be '.' or ',', not {text:?}"))),
        }
    }
}

/// Normalizes a number or a boolean keyword to SQL format. The interpretations are indexed by [`DecimalMark`].
pub fn normalize_number(text: &str) -> Interpretations {
    let text = text.trim();
    for (keyword, digit) in [("false", "0"), ("true", "1")] {
        if text.eq_ignore_ascii_case(keyword) {
            return [Some(digit.into()), Some(digit.into())];
        }
    }

    let signed_text = trim_currency(text).replace(UNICODE_MINUS_SIGN, "-");
    let (sign, unsigned_text) = split_sign(&signed_text);
    let unsigned_text = trim_currency(unsigned_text);
    let (mantissa, exponent) = unsigned_text.split_at(unsigned_text.find(['e', 'E']).unwrap_or(unsigned_text.len()));

    [DecimalMark::Point, DecimalMark::Comma].map(|decimal_mark| {
        let (integer_digits, fraction_digits) = split_mantissa(mantissa, decimal_mark)?;
        let point = if fraction_digits.is_empty() { "" } else { "." };

        Some(format!("{sign}{integer_digits}{point}{fraction_digits}{exponent}"))
    })
}

/// Removes whitespace and currency symbols from both ends of `text`.
fn trim_currency(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || CURRENCY_SYMBOLS.contains(&character))
}

/// Returns `-` or an empty sign, and the unsigned text. Parentheses and a trailing minus also mark a negative number.
fn split_sign(text: &str) -> (&'static str, &str) {
    let parenthesized_text = text.strip_prefix('(').and_then(|remainder| remainder.strip_suffix(')'));

    match parenthesized_text.or(text.strip_prefix('-')).or(text.strip_suffix('-')) {
        Some(unsigned_text) => ("-", unsigned_text),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Returns the ungrouped integer digits and the fraction digits, or `None` if `mantissa` is not a valid number.
fn split_mantissa(mantissa: &str, decimal_mark: DecimalMark) -> Option<(String, &str)> {
    let (integer_text, fraction_digits) = mantissa.split_once(decimal_mark.to_char()).unwrap_or((mantissa, ""));
    let groups: Vec<_> = integer_text.split(|character| decimal_mark.is_group_separator(character)).collect();
    let integer_digits = groups.concat();

    let has_digits = !integer_digits.is_empty() || !fraction_digits.is_empty();
    let has_only_digits = integer_digits.bytes().chain(fraction_digits.bytes()).all(|byte| byte.is_ascii_digit());

    (has_digits && has_only_digits && is_valid_grouping(&groups)).then_some((integer_digits, fraction_digits))
}

/// Returns true for ungrouped digits, groups of three, and the Indian system's groups of two above the thousands.
fn is_valid_grouping(groups: &[&str]) -> bool {
    let [first_group, middle_groups @ .., last_group] = groups else {
        return true;
    };

    (1..=3).contains(&first_group.len())
        && !first_group.starts_with('0')
        && last_group.len() == 3
        && [2, 3].iter().any(|&length| middle_groups.iter().all(|group| group.len() == length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_valid_interpretations_are_returned() {
        for (text, with_decimal_point, with_decimal_comma) in [
            ("1,234.50", "1234.50", ""),
            ("1.234,50 €", "", "1234.50"),
            ("1\u{202f}234,5", "", "1234.5"),
            ("1,234", "1234", "1.234"),
            ("0,123", "", "0.123"),
            ("($1,23,456.7)", "-123456.7", ""),
            ("12.5-", "-12.5", ""),
            ("1,5E+3", "", "1.5E+3"),
            ("TRUE", "1", "1"),
            ("1,2,3", "", ""),
            ("12%", "", ""),
            ("-", "", ""),
        ] {
            assert_eq!(
                normalize_number(text).map(Option::unwrap_or_default),
                [with_decimal_point, with_decimal_comma],
                "{text}"
            );
        }
    }
}
