//! Conversions of stored values. SQLite stores integers, floats and bytes natively, and all other types as
//! canonical text.

pub mod temporal;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use rusqlite::types::Value;

use crate::{
    error::{Diagnostic, Result, code},
    types::{Charset, SqlType, StringKind, TextType},
};

/// The limit on the exponent of a parsed number, which bounds the cost of arithmetic.
const EXPONENT_LIMIT: i64 = 400;

/// The number of significant digits in a floating NUMBER.
const NUMBER_SIGNIFICANT_DIGITS: u64 = 40;

/// The maximum number of digits before the decimal point in a NUMBER without a precision.
const NUMBER_INTEGER_DIGITS: i64 = 126;

/// The characters above U+00FF that Teradata's LATIN character set includes.
const EXTRA_LATIN_CHARACTERS: &str = "€ŒœŠšŽžŸ";

/// The truncation policy of a cast for a string that exceeds the length of the target type.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Truncation {
    /// Truncates the string without a warning, as Teradata mode does.
    Allow,
    /// Fails unless only trailing spaces are truncated, as ANSI mode does.
    Reject,
}

/// Converts `value`, a string or number, to text.
pub fn convert_to_text(value: &Value) -> Result<String> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Integer(integer) => Ok(integer.to_string()),
        Value::Real(float) => Ok(format!("{float:E}")),
        Value::Null | Value::Blob(_) => Err(build_byte_conversion_error()),
    }
}

/// Converts `value`, a string or number, to an exact decimal.
pub fn convert_to_decimal(value: &Value) -> Result<BigDecimal> {
    match convert_to_text(value)?.trim().parse::<BigDecimal>() {
        Ok(number) if number.fractional_digit_count().abs() < EXPONENT_LIMIT => Ok(number),
        _ => Err(Diagnostic::from_database(code::BAD_CHARACTER, "The format or data contains a bad character.")),
    }
}

/// Converts `value`, a string or number, to an integer in the range of a signed integer of `byte_width` bytes.
pub fn convert_to_integer(value: &Value, byte_width: u8) -> Result<i64> {
    let integer = match *value {
        Value::Integer(integer) => Some(integer),
        _ => convert_to_decimal(value)?.to_i64(),
    };

    integer.filter(|&integer| is_in_integer_range(integer, byte_width)).ok_or_else(Diagnostic::new_numeric_overflow)
}

/// Returns true if a signed integer of `byte_width` bytes can represent `integer`.
pub fn is_in_integer_range(integer: i64, byte_width: u8) -> bool {
    matches!(integer >> (8 * byte_width - 1), 0 | -1)
}

/// Converts `value` to the stored form of `target_type`.
pub fn cast_value(value: Value, target_type: &SqlType, truncation: Truncation) -> Result<Value> {
    if matches!(value, Value::Null) {
        return Ok(value);
    }

    match *target_type {
        SqlType::Unknown | SqlType::Condition => Ok(value),
        SqlType::Integer { byte_width } => convert_to_integer(&value, byte_width).map(Value::Integer),
        SqlType::Float => cast_to_float(&value).map(Value::Real),
        SqlType::Decimal { precision, scale } => cast_to_decimal(&value, Some(precision), Some(scale)).map(Value::Text),
        SqlType::Number { precision, scale } => cast_to_decimal(&value, precision, scale).map(Value::Text),
        SqlType::Bytes { kind, length } => cast_to_bytes(value, kind, length, truncation).map(Value::Blob),
        SqlType::Text(text_type) => cast_to_text(value, text_type, truncation).map(Value::Text),
        _ => temporal::normalize_text(convert_to_text(&value)?.trim(), target_type).map(Value::Text),
    }
}

fn cast_to_float(value: &Value) -> Result<f64> {
    if let Value::Real(float) = *value
        && float.is_finite()
    {
        return Ok(float);
    }

    match convert_to_decimal(value)?.to_string().parse::<f64>() {
        Ok(float) if float.is_finite() => Ok(float),
        _ => Err(Diagnostic::new_numeric_overflow()),
    }
}

fn cast_to_decimal(value: &Value, precision: Option<u8>, scale: Option<u8>) -> Result<String> {
    let number = convert_to_decimal(value)?;
    let rounded = match scale {
        Some(scale) => number.with_scale_round(scale.into(), RoundingMode::HalfEven),
        None => number.with_prec(NUMBER_SIGNIFICANT_DIGITS).normalized(),
    };

    let integer_digits = rounded.digits().cast_signed() - rounded.fractional_digit_count();
    let max_integer_digits =
        precision.map_or(NUMBER_INTEGER_DIGITS, |precision| i64::from(precision - scale.unwrap_or(0)));
    if integer_digits > max_integer_digits && !rounded.is_zero() {
        return Err(Diagnostic::new_numeric_overflow());
    }

    Ok(rounded.to_plain_string())
}

fn cast_to_bytes(value: Value, kind: StringKind, length: usize, truncation: Truncation) -> Result<Vec<u8>> {
    let Value::Blob(mut bytes) = value else { return Err(build_byte_conversion_error()) };
    if truncation == Truncation::Reject && bytes.len() > length {
        return Err(build_truncation_error());
    }

    if kind == StringKind::Fixed {
        bytes.resize(length, 0);
    } else {
        bytes.truncate(length);
    }
    Ok(bytes)
}

fn cast_to_text(value: Value, text_type: TextType, truncation: Truncation) -> Result<String> {
    let mut text = match value {
        Value::Text(text) => text,
        other => convert_to_text(&other)?,
    };

    let is_outside_latin = |character| character > '\u{ff}' && !EXTRA_LATIN_CHARACTERS.contains(character);
    if text_type.charset == Charset::Latin && text.contains(is_outside_latin) {
        let message = "The string contains an untranslatable character.";
        return Err(Diagnostic::from_database(code::UNTRANSLATABLE_CHARACTER, message));
    }

    let mut code_unit_count = 0;
    let excess_offset = text.find(|character: char| {
        code_unit_count += character.len_utf16();
        code_unit_count > text_type.length
    });
    if let Some(excess_offset) = excess_offset {
        if truncation == Truncation::Reject && !text[excess_offset..].trim_matches(' ').is_empty() {
            return Err(build_truncation_error());
        }
        text.truncate(excess_offset);
    }

    if text_type.kind == StringKind::Fixed {
        text.push_str(&" ".repeat(text_type.length.saturating_sub(code_unit_count)));
    }
    Ok(text)
}

fn build_byte_conversion_error() -> Diagnostic {
    Diagnostic::from_database(code::ILLEGAL_BYTE_CONVERSION, "Conversion between BYTE data and other types is illegal.")
}

fn build_truncation_error() -> Diagnostic {
    Diagnostic::from_database(code::RIGHT_TRUNCATION, "Right truncation of string data.")
}
