//! Strict parsers for booleans, integers and floating-point numbers.

use std::ops::RangeInclusive;

use crate::{
    conversion_error::ConversionError,
    decimal::{self, NormalizedDecimal},
    hive_type::HiveType,
    render,
};

/// The number of decimal digits in the largest `i64`.
const I64_PRECISION: u8 = 19;

/// Returns the value range of `target_type`, or `None` unless it is BOOLEAN or an integer type.
pub(super) fn get_integer_range(target_type: HiveType) -> Option<RangeInclusive<i64>> {
    match target_type {
        HiveType::Boolean => Some(0..=1),
        HiveType::TinyInt => Some(i8::MIN.into()..=i8::MAX.into()),
        HiveType::SmallInt => Some(i16::MIN.into()..=i16::MAX.into()),
        HiveType::Int => Some(i32::MIN.into()..=i32::MAX.into()),
        HiveType::BigInt => Some(i64::MIN..=i64::MAX),
        _ => None,
    }
}

/// Parses an integer in the range of `target_type`.
pub(super) fn parse_integer(text: &[u8], target_type: HiveType) -> Result<i64, ConversionError> {
    let value =
        i64::try_from(decimal::parse_unscaled(text, I64_PRECISION, 0)?).map_err(|_| ConversionError::OutOfRange)?;
    let is_in_range = get_integer_range(target_type).is_some_and(|range| range.contains(&value));

    if is_in_range { Ok(value) } else { Err(ConversionError::OutOfRange) }
}

/// Parses a boolean keyword or number as 0 or 1.
pub(super) fn parse_boolean(text: &[u8]) -> Result<i64, ConversionError> {
    match text.trim_ascii().to_ascii_lowercase().as_slice() {
        b"true" | b"t" | b"yes" | b"y" => Ok(1),
        b"false" | b"f" | b"no" | b"n" => Ok(0),
        _ => parse_integer(text, HiveType::Boolean).map_err(|_| ConversionError::Malformed),
    }
}

/// Parses a FLOAT or a DOUBLE. Unless `allows_rounding` is set, the result must render as the same number as `text`.
pub(super) fn parse_float(text: &[u8], target_type: HiveType, allows_rounding: bool) -> Result<f64, ConversionError> {
    let trimmed_text = str::from_utf8(text.trim_ascii()).map_err(|_| ConversionError::Malformed)?;
    let is_single_precision = target_type == HiveType::Float;
    let parse_result =
        if is_single_precision { trimmed_text.parse::<f32>().map(f64::from) } else { trimmed_text.parse() };
    let value = parse_result.map_err(|_| ConversionError::Malformed)?;

    if !value.is_finite() {
        // The keywords `NaN` and `Infinity` have no digits.
        let has_overflowed = text.iter().any(u8::is_ascii_digit);
        return if has_overflowed { Err(ConversionError::OutOfRange) } else { Ok(value) };
    }
    if allows_rounding {
        return Ok(value);
    }

    let mut rendered_text = Vec::new();
    if is_single_precision {
        render::append_float(value as f32, &mut rendered_text);
    } else {
        render::append_float(value, &mut rendered_text);
    }

    if NormalizedDecimal::parse(&rendered_text)? == NormalizedDecimal::parse(text)? {
        Ok(value)
    } else {
        Err(ConversionError::PrecisionLoss)
    }
}
