//! Literals and parameter markers, and their inferred types.

use rusqlite::types::Value;

use super::{expression::Expression, lexer::Token, parser::Parser};
use crate::{
    arrow::VectorExpression,
    catalog::quote_string,
    error::{Diagnostic, Result},
    types::{MAX_DECIMAL_PRECISION, MAX_FRACTION_DIGITS, MAX_INTERVAL_PRECISION, SqlType, StringKind, TimeAttributes},
    value::{Truncation, cast_value, convert_to_text, is_in_integer_range, temporal},
};

impl Parser<'_> {
    /// Consumes a string literal, a byte literal, a parameter marker or NULL, if one is next.
    pub fn accept_single_token_literal(&mut self) -> Option<Expression> {
        let literal = match self.peek_token(0)? {
            Token::Text(text) => {
                let data_type = SqlType::new_varchar(text.encode_utf16().count()).with_case_specific(self.is_ansi_mode);
                Expression::new(quote_string(text), data_type)
            }
            Token::Bytes(hex_digits) => {
                let data_type = SqlType::Bytes { kind: StringKind::Varying, length: (hex_digits.len() / 2).max(1) };
                Expression::new(format!("x'{hex_digits}'"), data_type)
            }
            Token::Parameter(number) => Expression::new(format!("?{number}"), SqlType::Unknown),
            _ if self.is_at("NULL") => Expression::new_null(),
            _ => return None,
        };

        self.position += 1;
        Some(literal)
    }

    /// Parses a DATE, TIME, TIMESTAMP, INTERVAL or PERIOD literal, if one is next.
    pub fn parse_optional_typed_literal(&mut self) -> Result<Option<Expression>> {
        let is_negated = self.is_at("INTERVAL -");
        if !is_negated && !matches!(self.peek_token(1), Some(Token::Text(_))) {
            return Ok(None);
        }
        let Some(keyword) = self.accept_any(&["DATE", "TIME", "TIMESTAMP", "INTERVAL -", "INTERVAL", "PERIOD"]) else {
            return Ok(None);
        };

        let sign = if is_negated { "-" } else { "" };
        let text = format!("{sign}{}", self.parse_string()?);
        let data_type = match keyword {
            "DATE" => SqlType::Date,
            "TIME" | "TIMESTAMP" => infer_temporal_type(&text),
            "PERIOD" => {
                let start_bound = text.trim_matches(['(', ')']).split(',').next().unwrap_or_default();
                SqlType::Period(Box::new(infer_temporal_type(start_bound)))
            }
            _ => self.parse_interval_qualifier(MAX_INTERVAL_PRECISION)?,
        };

        let canonical_text = convert_to_text(&cast_value(Value::Text(text), &data_type, Truncation::Reject)?)?;
        let vectorized =
            temporal::parse_date(&canonical_text).map(|date| VectorExpression::Constant(temporal::to_epoch_days(date)));
        Ok(Some(Expression::new(quote_string(&canonical_text), data_type).with_vectorized(vectorized)))
    }
}

/// Translates a numeric literal with an optional minus sign, and infers the narrowest type that can represent it.
pub fn translate_number(text: &str) -> Result<Expression> {
    if let Ok(integer) = text.parse::<i64>() {
        let byte_width = [1, 2, 4].into_iter().find(|&width| is_in_integer_range(integer, width)).unwrap_or(8);
        let literal = Expression::new(format!("({integer})"), SqlType::Integer { byte_width });
        return Ok(literal.with_vectorized(Some(VectorExpression::Constant(integer))));
    }

    let digit_count = text.trim_start_matches(['-', '0']).bytes().filter(u8::is_ascii_digit).count();
    let data_type = if text.contains(['e', 'E']) {
        SqlType::Float
    } else if digit_count <= MAX_DECIMAL_PRECISION.into() {
        let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        SqlType::Decimal { precision: digit_count.max(1) as u8, scale: scale as u8 }
    } else {
        return Err(Diagnostic::new_syntax_error(format!(
            "the number {text} has more than {MAX_DECIMAL_PRECISION} digits"
        )));
    };

    // The number is passed as a string because SQLite's parsing of a float can be wrong in the last digit.
    Ok(Expression::from_untyped(quote_string(text), &data_type))
}

/// Infers the DATE, TIME or TIMESTAMP type from the format of `text`.
fn infer_temporal_type(text: &str) -> SqlType {
    let Some((date_and_hour, after_hour)) = text.split_once(':') else { return SqlType::Date };

    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digit_count = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let attributes = TimeAttributes {
        fraction_digits: digit_count.min(MAX_FRACTION_DIGITS.into()) as u8,
        has_zone: after_hour.contains(['+', '-']),
    };

    if date_and_hour.contains('-') { SqlType::Timestamp(attributes) } else { SqlType::Time(attributes) }
}
