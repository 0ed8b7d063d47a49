//! Parses and rescales exact numbers. No function in this module rounds.

use std::cmp::Ordering;

use crate::conversion_error::ConversionError;

/// The number of decimal digits that always fit in an `i128`.
const MAX_I128_DIGITS: usize = 38;
/// The number of decimal digits that always fit in an `i64`.
const MAX_I64_DIGITS: usize = 18;
/// The largest accepted exponent. It exceeds the range of a double, and prevents the expansion of `1e999999999`.
const MAX_EXPONENT: i64 = 1_000;

/// The powers of ten that fit in an `i128`, indexed by exponent.
pub const POWERS_OF_TEN: [i128; MAX_I128_DIGITS + 1] = {
    let mut powers = [1; MAX_I128_DIGITS + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Parses `text` as the unscaled value of a DECIMAL(`precision`, `scale`).
#[inline(always)]
pub fn parse_unscaled(text: &[u8], precision: u8, scale: u8) -> Result<i128, ConversionError> {
    let unscaled = match parse_canonical_i64(text, scale) {
        Some(unscaled) => i128::from(unscaled),
        None => parse_slow_path(text, scale)?,
    };

    if unscaled.abs() < POWERS_OF_TEN[usize::from(precision)] { Ok(unscaled) } else { Err(ConversionError::OutOfRange) }
}

#[inline(never)]
fn parse_slow_path(text: &[u8], scale: u8) -> Result<i128, ConversionError> {
    match parse_canonical_i128(text, scale) {
        Some(unscaled) => Ok(unscaled),
        None => NormalizedDecimal::parse(text)?.to_unscaled(scale),
    }
}

/// Parses the canonical driver format: up to 18 characters, with exactly `scale` digits after the point.
#[inline(always)]
fn parse_canonical_i64(text: &[u8], scale: u8) -> Option<i64> {
    let (is_negative, unsigned_text) = split_minus_sign(text);
    if unsigned_text.is_empty() || unsigned_text.len() > MAX_I64_DIGITS {
        return None;
    }

    let (integer_digits, fraction_digits) = split_at_scale(unsigned_text, scale)?;
    let integer_part = accumulate_digits(0, integer_digits)?;
    let magnitude = accumulate_digits(integer_part, fraction_digits)?;

    Some(if is_negative { -magnitude } else { magnitude })
}

/// Like [`parse_canonical_i64`], for up to 38 digits.
fn parse_canonical_i128(text: &[u8], scale: u8) -> Option<i128> {
    let (is_negative, unsigned_text) = split_minus_sign(text);
    let (integer_digits, fraction_digits) = split_at_scale(unsigned_text, scale)?;
    if !(1..=MAX_I128_DIGITS).contains(&(integer_digits.len() + fraction_digits.len())) {
        return None;
    }

    let mut magnitude = 0;
    for (chunks, remainder) in [integer_digits.as_chunks(), fraction_digits.as_chunks()] {
        for &chunk in chunks {
            magnitude = magnitude * POWERS_OF_TEN[8] + i128::from(parse_eight_digits(chunk)?);
        }
        magnitude = magnitude * POWERS_OF_TEN[remainder.len()] + i128::from(accumulate_digits(0, remainder)?);
    }

    Some(if is_negative { -magnitude } else { magnitude })
}

/// Returns whether `text` starts with a minus sign, and the text after that sign.
#[inline(always)]
fn split_minus_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', unsigned_text @ ..] => (true, unsigned_text),
        _ => (false, text),
    }
}

/// Splits `text` around a decimal point that is followed by exactly `scale` bytes. Scale 0 requires no point.
#[inline(always)]
fn split_at_scale(text: &[u8], scale: u8) -> Option<(&[u8], &[u8])> {
    let (prefix, fraction_digits) = text.split_at(text.len().checked_sub(usize::from(scale))?);
    let integer_digits = if scale == 0 { prefix } else { prefix.strip_suffix(b".")? };

    Some((integer_digits, fraction_digits))
}

/// Parses eight ASCII digits in parallel within one 64-bit word.
#[inline(always)]
fn parse_eight_digits(text: [u8; 8]) -> Option<u64> {
    const ONE_IN_EACH_BYTE: u64 = u64::MAX / 255;

    // A byte is from 0 to 9 if its high nibble is zero both before and after adding 6.
    let digits = u64::from_le_bytes(text) ^ (ONE_IN_EACH_BYTE * u64::from(b'0'));
    if (digits | digits.wrapping_add(ONE_IN_EACH_BYTE * 6)) & (ONE_IN_EACH_BYTE * 0xf0) != 0 {
        return None;
    }

    let two_digit_groups = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let four_digit_groups = (two_digit_groups * 100 + (two_digit_groups >> 16)) & 0x0000_ffff_0000_ffff;
    Some((four_digit_groups & 0xffff) * 10_000 + (four_digit_groups >> 32))
}

/// Appends ASCII `digits` to the number `prefix`. The caller must keep the total within 18 digits.
#[inline]
pub(crate) fn accumulate_digits(prefix: i64, digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(prefix, |value, digit| digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0')))
}

/// A number of any size, normalized to `0.DIGITS × 10^exponent`.
#[derive(Debug, PartialEq, Eq)]
pub struct NormalizedDecimal {
    is_negative: bool,
    /// The significant digits in ASCII, without leading or trailing zeros.
    digits: Vec<u8>,
    /// The position of the decimal point, as an index into `digits`. It may be outside the bounds of `digits`.
    exponent: i64,
}

impl NormalizedDecimal {
    /// Parses a number with an optional sign, decimal point, exponent and surrounding whitespace.
    pub fn parse(text: &[u8]) -> Result<Self, ConversionError> {
        let text = str::from_utf8(text.trim_ascii()).map_err(|_| ConversionError::Malformed)?;
        let (mantissa, exponent_text) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let explicit_exponent = i64::from(exponent_text.parse::<i32>().map_err(|_| ConversionError::Malformed)?);

        let unsigned_mantissa = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (integer_digits, fraction_digits) = unsigned_mantissa.split_once('.').unwrap_or((unsigned_mantissa, ""));
        let mut digits = [integer_digits.as_bytes(), fraction_digits.as_bytes()].concat();
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return Err(ConversionError::Malformed);
        }
        if explicit_exponent.abs() > MAX_EXPONENT {
            return Err(ConversionError::OutOfRange);
        }

        let Some(last_nonzero_index) = digits.iter().rposition(|&digit| digit != b'0') else {
            return Ok(Self { is_negative: false, digits: Vec::new(), exponent: 0 });
        };
        digits.truncate(last_nonzero_index + 1);
        let leading_zero_count = digits.iter().take_while(|&&digit| digit == b'0').count();
        digits.drain(..leading_zero_count);

        let exponent = integer_digits.len() as i64 - leading_zero_count as i64 + explicit_exponent;
        Ok(Self { is_negative: mantissa.starts_with('-'), digits, exponent })
    }

    /// Returns the number of digits from the first to the last nonzero digit.
    pub fn count_significant_digits(&self) -> usize {
        self.digits.len()
    }

    /// Appends the number to `output` without an exponent, and with at least `min_scale` digits after the point.
    pub fn write_plain_notation(&self, min_scale: u8, output: &mut Vec<u8>) {
        if self.is_negative {
            output.push(b'-');
        }

        let integer_start = (self.exponent - 1).min(0);
        output.extend((integer_start..self.exponent).map(|index| self.get_digit(index)));

        let fraction_end = (self.digits.len() as i64).max(self.exponent + i64::from(min_scale));
        if fraction_end > self.exponent {
            output.push(b'.');
            output.extend((self.exponent..fraction_end).map(|index| self.get_digit(index)));
        }
    }

    /// Returns the ASCII digit at `index`, which is zero outside the significant digits.
    #[inline]
    fn get_digit(&self, index: i64) -> u8 {
        usize::try_from(index).ok().and_then(|index| self.digits.get(index)).copied().unwrap_or(b'0')
    }

    fn to_unscaled(&self, scale: u8) -> Result<i128, ConversionError> {
        let digit_count = self.exponent + i64::from(scale);
        if digit_count > MAX_I128_DIGITS as i64 {
            return Err(ConversionError::OutOfRange);
        }

        let trailing_zero_count =
            usize::try_from(digit_count - self.digits.len() as i64).map_err(|_| ConversionError::PrecisionLoss)?;
        let significand = self.digits.iter().fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
        let magnitude = significand * POWERS_OF_TEN[trailing_zero_count];

        Ok(if self.is_negative { -magnitude } else { magnitude })
    }
}

/// Converts `unscaled`, which has the scale `source_scale`, to the unscaled value of a DECIMAL(`precision`, `scale`).
#[inline]
pub fn rescale_decimal(unscaled: i128, source_scale: i64, precision: u8, scale: u8) -> Result<i128, ConversionError> {
    let scale_difference = i64::from(scale).saturating_sub(source_scale);
    let factor = *POWERS_OF_TEN.get(scale_difference.unsigned_abs() as usize).ok_or(ConversionError::OutOfRange)?;

    let rescaled = match scale_difference.cmp(&0) {
        Ordering::Equal => unscaled,
        Ordering::Greater => unscaled.checked_mul(factor).ok_or(ConversionError::OutOfRange)?,
        Ordering::Less if unscaled % factor == 0 => unscaled / factor,
        Ordering::Less => return Err(ConversionError::PrecisionLoss),
    };

    if rescaled.unsigned_abs() >= POWERS_OF_TEN[usize::from(precision)].cast_unsigned() {
        return Err(ConversionError::OutOfRange);
    }
    Ok(rescaled)
}

/// Returns the number of bytes in the shortest two's complement representation of `unscaled`.
#[inline]
pub fn count_significant_bytes(unscaled: i128) -> usize {
    let sign_extension = unscaled >> (i128::BITS - 1);
    let redundant_sign_bits = (unscaled ^ sign_extension).leading_zeros() as usize - 1;

    size_of::<i128>() - redundant_sign_bits / 8
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn equivalent_notations_parse_to_the_same_value() {
        for text in ["3240.0000", "3240", "3240.", " +3240.00000 ", "3.24E3", "3.24e+003", "0003240", "32400e-1"] {
            assert_eq!(parse_unscaled(text.as_bytes(), 15, 4), Ok(32_400_000), "{text}");
        }
        assert_eq!(parse_unscaled(b"-.0001", 4, 4), Ok(-1));
        assert_eq!(parse_unscaled(b"0", 38, 38), Ok(0));
    }

    #[test]
    fn inexact_out_of_range_and_malformed_numbers_are_rejected() {
        assert_eq!(parse_unscaled(b"1.005", 10, 2), Err(ConversionError::PrecisionLoss));
        assert_eq!(parse_unscaled(b"100.00", 4, 2), Err(ConversionError::OutOfRange));
        assert_eq!(parse_unscaled(b"1e999999999", 38, 0), Err(ConversionError::OutOfRange));
        for text in ["", "-", ".", "1,5", "NaN", "1.2.3", "--1", "1e", "1 2"] {
            assert_eq!(parse_unscaled(text.as_bytes(), 10, 0), Err(ConversionError::Malformed), "{text}");
        }
    }

    #[test]
    fn plain_notation_expands_exponents() {
        for (text, min_scale, expected) in [
            ("1.5E3", 0, "1500"),
            ("-.5", 2, "-0.50"),
            ("1e-5", 0, "0.00001"),
            ("-0.0", 1, "0.0"),
            ("12.340", 0, "12.34"),
        ] {
            let mut output = Vec::new();
            NormalizedDecimal::parse(text.as_bytes()).unwrap().write_plain_notation(min_scale, &mut output);

            assert_eq!(str::from_utf8(&output), Ok(expected));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn i128_parser_matches_the_general_parser(
            integer_digits in "-?[0-9]{0,20}[/:0-9 a]?[0-9]{0,12}",
            fraction_digits in "[0-9]{0,20}",
        ) {
            let scale = fraction_digits.len() as u8;
            let text = format!("{integer_digits}.{fraction_digits}");
            let text = text.trim_end_matches('.').as_bytes();

            let expected = NormalizedDecimal::parse(text).and_then(|number| number.to_unscaled(scale));

            prop_assert_eq!(parse_slow_path(text, scale), expected);
        }
    }
}
