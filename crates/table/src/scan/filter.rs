//! Selects partitions by comparisons of their keys, joined by AND.

use std::{cmp::Ordering, str::FromStr};

use tdferry_core::{Error, HiveType, Result, decimal, identifiers};
use tdferry_formats::read::FileField;

/// Each comparison operator, with the results of `value.cmp(literal)` that satisfy the operator.
const OPERATORS: [(&str, &[Ordering]); 8] = [
    ("=", &[Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    ("<>", &[Ordering::Less, Ordering::Greater]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
];
const OPERATOR_CHARACTERS: &str = "<>=!";
const QUOTE_CHARACTERS: &str = "'\"`";
const PUNCTUATION_CHARACTERS: &str = "(),";

/// The conditions that a partition must satisfy to be scanned. The default filter matches every partition.
#[derive(Debug, Clone, Default)]
pub struct PartitionFilter {
    predicates: Vec<Predicate>,
}

/// A predicate that is true if comparing the key's value with any of `literals` returns one of `accepted_orderings`.
#[derive(Debug, Clone)]
struct Predicate {
    key_name: String,
    accepted_orderings: &'static [Ordering],
    literals: Vec<Token>,
}

/// A word, operator, punctuation mark or quoted text, without its quotes.
#[derive(Debug, Clone, PartialEq)]
struct Token {
    text: String,
    is_quoted: bool,
}

impl PartitionFilter {
    /// Adds the condition that the key `key_name` equals `value`.
    pub fn add_equality(&mut self, key_name: String, value: String) {
        let literals = vec![Token { text: value, is_quoted: true }];

        self.predicates.push(Predicate { key_name, accepted_orderings: &[Ordering::Equal], literals });
    }

    /// Returns true if the filter has no conditions.
    pub(crate) fn is_empty(&self) -> bool {
        self.predicates.is_empty()
    }

    /// Fails if the filter names a key that is not among `keys`.
    pub(crate) fn check_keys(&self, keys: &[FileField]) -> Result<()> {
        for predicate in &self.predicates {
            predicate.find_key_index(keys)?;
        }
        Ok(())
    }

    /// Returns true if the partition that has `values` for `keys` satisfies every predicate. NULL never matches.
    pub(crate) fn matches_partition(&self, keys: &[FileField], values: &[Option<String>]) -> Result<bool> {
        let mut is_match = true;

        // The loop continues after a mismatch, so that an unknown key is always reported.
        for predicate in &self.predicates {
            let key_index = predicate.find_key_index(keys)?;
            is_match = is_match
                && values[key_index].as_ref().is_some_and(|value| predicate.matches_value(&keys[key_index], value));
        }
        Ok(is_match)
    }
}

impl Predicate {
    /// Creates a predicate on `key`. Returns `None` if `operator` is not a comparison operator.
    fn new(key: &Token, operator: &str, literals: Vec<Token>) -> Option<Self> {
        let &(_, accepted_orderings) = OPERATORS.iter().find(|(symbol, _)| *symbol == operator)?;

        Some(Self { key_name: key.text.clone(), accepted_orderings, literals })
    }

    fn find_key_index(&self, keys: &[FileField]) -> Result<usize> {
        let key_names = keys.iter().map(|key| key.name.as_str());

        identifiers::find_index(&self.key_name, key_names.clone()).ok_or_else(|| {
            Error::new_usage(format!("the table has no partition key {}", self.key_name))
                .with_hint(identifiers::suggest_names(&self.key_name, key_names))
        })
    }

    /// Compares two numbers numerically if `key` is numeric or the literal is unquoted, and anything else as text.
    fn matches_value(&self, key: &FileField, value: &str) -> bool {
        let is_numeric_key = key.hive_type.is_some_and(|hive_type| {
            !hive_type.is_text() && !matches!(hive_type, HiveType::Date | HiveType::Timestamp)
        });

        self.literals.iter().any(|literal| {
            let ordering = if (is_numeric_key || !literal.is_quoted)
                && let Some(value_number) = parse_number(value)
                && let Some(literal_number) = parse_number(&literal.text)
            {
                value_number.cmp(&literal_number)
            } else {
                value.cmp(&literal.text)
            };
            self.accepted_orderings.contains(&ordering)
        })
    }
}

/// Parses `text` as a DECIMAL(38,10), and returns its unscaled value.
fn parse_number(text: &str) -> Option<i128> {
    decimal::parse_unscaled(text.as_bytes(), 38, 10).ok()
}

impl FromStr for PartitionFilter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some(predicates) = split_tokens(text).and_then(|tokens| parse_conjunction(&tokens)) else {
            return Err(Error::new_usage(
                "specify comparisons joined by AND, \
                 such as dt BETWEEN '2027-01-01' AND '2027-01-31' AND region IN ('a', 'b')",
            ));
        };
        Ok(Self { predicates })
    }
}

impl Token {
    /// Returns true if the token is unquoted and equals `keyword` case-insensitively.
    fn is_keyword(&self, keyword: &str) -> bool {
        !self.is_quoted && self.text.eq_ignore_ascii_case(keyword)
    }
}

/// Splits `text` into tokens. Returns `None` if `text` has an unclosed quote.
fn split_tokens(text: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut remainder = text.trim_start();

    while let Some(first_character) = remainder.chars().next() {
        let is_quoted = QUOTE_CHARACTERS.contains(first_character);
        let (token_text, after_token) = if is_quoted {
            remainder[1..].split_once(first_character)?
        } else {
            remainder.split_at(measure_unquoted_token(remainder, first_character))
        };

        tokens.push(Token { text: token_text.into(), is_quoted });
        remainder = after_token.trim_start();
    }
    Some(tokens)
}

/// Returns the length in bytes of the token at the start of `text`, which begins with `first_character`.
fn measure_unquoted_token(text: &str, first_character: char) -> usize {
    if PUNCTUATION_CHARACTERS.contains(first_character) {
        return 1;
    }

    let is_operator = OPERATOR_CHARACTERS.contains(first_character);
    let ends_token = |character: char| {
        character.is_whitespace()
            || PUNCTUATION_CHARACTERS.contains(character)
            || QUOTE_CHARACTERS.contains(character)
            || OPERATOR_CHARACTERS.contains(character) != is_operator
    };
    text.find(ends_token).unwrap_or(text.len())
}

/// Parses one or more comparisons joined by AND. Returns `None` on a syntax error.
fn parse_conjunction(mut tokens: &[Token]) -> Option<Vec<Predicate>> {
    let mut predicates = Vec::new();

    loop {
        match parse_comparison(tokens, &mut predicates)? {
            [] => return Some(predicates),
            [and, remainder @ ..] if and.is_keyword("AND") => tokens = remainder,
            _ => return None,
        }
    }
}

/// Adds the comparison at the start of `tokens` to `predicates`, and returns the tokens after it.
fn parse_comparison<'a>(tokens: &'a [Token], predicates: &mut Vec<Predicate>) -> Option<&'a [Token]> {
    let [key, operator, operands @ ..] = tokens else {
        return None;
    };

    match operands {
        [lower, and, upper, remainder @ ..] if operator.is_keyword("BETWEEN") && and.is_keyword("AND") => {
            predicates.push(Predicate::new(key, ">=", vec![lower.clone()])?);
            predicates.push(Predicate::new(key, "<=", vec![upper.clone()])?);
            Some(remainder)
        }
        [opening, after_opening @ ..] if operator.is_keyword("IN") && opening.is_keyword("(") => {
            let closing_index = after_opening.iter().position(|token| token.is_keyword(")"))?;
            let list = &after_opening[..closing_index];
            if !list.iter().skip(1).step_by(2).all(|token| token.is_keyword(",")) {
                return None;
            }

            predicates.push(Predicate::new(key, "=", list.iter().step_by(2).cloned().collect())?);
            Some(&after_opening[closing_index + 1..])
        }
        [literal, remainder @ ..] => {
            predicates.push(Predicate::new(key, &operator.text, vec![literal.clone()])?);
            Some(remainder)
        }
        [] => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies `filter` to the partition `dt=2027-01-09/n=10`.
    fn evaluate_filter(filter: &str) -> Result<bool> {
        let keys = [("dt", HiveType::String), ("n", HiveType::Int)]
            .map(|(name, hive_type)| FileField { name: name.into(), hive_type: Some(hive_type) });

        filter.parse::<PartitionFilter>()?.matches_partition(&keys, &[Some("2027-01-09".into()), Some("10".into())])
    }

    #[test]
    fn numbers_compare_numerically_and_text_lexically() {
        for filter in
            ["DT>=2027-01-09", "n > '9' and dt <> 'x'", "n in (1, 010)", "`dt` BETWEEN '2027' AND \"2028\" AND n=10"]
        {
            assert!(evaluate_filter(filter).unwrap(), "{filter}");
        }
        for filter in ["n < 9", "n = 10 AND dt IN ('a,b')"] {
            assert!(!evaluate_filter(filter).unwrap(), "{filter}");
        }
    }

    #[test]
    fn syntax_error_or_unknown_key_is_rejected() {
        for filter in ["", "n", "n = 1 OR n = 2", "n LIKE 1", "n IN (1 2)", "dt = 'a", "day = 1"] {
            assert!(evaluate_filter(filter).is_err(), "{filter}");
        }
    }
}
