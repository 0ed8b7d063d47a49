//! Renders integers, decimals, floating-point numbers, booleans and bytes.

use std::ops::Range;

use super::buffer::{RenderBuffer, append_rendered, store_eight_digits, unpack_eight_digits};

/// The smallest number that has more than eight digits.
const EIGHT_DIGIT_LIMIT: u128 = 100_000_000;
/// The number of bytes that are preset to `0` for a long decimal. It exceeds the length of any decimal.
const ZERO_FILL_BYTES: usize = 48;
/// The magnitudes that Java prints without an exponent.
const PLAIN_FLOAT_RANGE: Range<f64> = 1e-3..1e7;

/// Appends `value` in decimal digits.
pub fn append_integer(value: i64, output: &mut Vec<u8>) {
    append_rendered(output, |buffer| render_decimal(value.into(), 0, buffer));
}

/// Appends the decimal `unscaled` without an exponent, and with exactly `scale` digits after the point.
pub fn append_decimal(unscaled: i128, scale: u8, output: &mut Vec<u8>) {
    append_rendered(output, |buffer| render_decimal(unscaled, scale, buffer));
}

/// Writes the decimal `unscaled` at the start of `buffer`, and returns the length of the text.
#[inline(always)]
pub(super) fn render_decimal(unscaled: i128, scale: u8, buffer: &mut RenderBuffer) -> usize {
    let magnitude = unscaled.unsigned_abs();
    let scale = usize::from(scale);

    // The first digit of a non-negative number overwrites the sign, which avoids a branch.
    let sign_length = usize::from(unscaled < 0);
    buffer[0] = b'-';
    if magnitude >= EIGHT_DIGIT_LIMIT || scale >= 8 {
        return sign_length + render_long_decimal(magnitude, scale, &mut buffer[sign_length..]);
    }

    // A sentinel bit stops the leading zero count at the units digit, so that at least one digit precedes the point.
    let digits = unpack_eight_digits(magnitude as u64);
    let leading_zero_count = (digits | (1 << (8 * (7 - scale)))).trailing_zeros() as usize / 8;
    store_eight_digits(digits >> (8 * leading_zero_count), sign_length, buffer);

    let point_offset = sign_length + 8 - scale - leading_zero_count;
    if scale == 0 {
        return point_offset;
    }

    buffer[point_offset] = b'.';
    store_eight_digits(digits >> (8 * (8 - scale)), point_offset + 1, buffer);
    point_offset + 1 + scale
}

/// Like [`render_decimal`], for a `magnitude` or a `scale` of any size, and without a sign.
fn render_long_decimal(magnitude: u128, scale: usize, buffer: &mut [u8]) -> usize {
    let mut digit_buffer = itoa::Buffer::new();
    let digits = match u64::try_from(magnitude) {
        Ok(narrow_magnitude) => digit_buffer.format(narrow_magnitude),
        Err(_) => digit_buffer.format(magnitude),
    };
    let (integer_digits, fraction_digits) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));

    buffer[..ZERO_FILL_BYTES].fill(b'0');
    buffer[..integer_digits.len()].copy_from_slice(integer_digits);
    let point_offset = integer_digits.len().max(1);
    if scale == 0 {
        return point_offset;
    }

    let end = point_offset + 1 + scale;
    buffer[point_offset] = b'.';
    buffer[end - fraction_digits.len()..end].copy_from_slice(fraction_digits);
    end
}

/// Appends the shortest digits that parse back to `value`: plain from 0.001 to below 10^7, otherwise like `1.0E10`.
pub(crate) fn append_float<F: zmij::Float + Into<f64> + Copy>(value: F, output: &mut Vec<u8>) {
    let widened_value: f64 = value.into();
    if !widened_value.is_finite() {
        output.extend_from_slice(format_non_finite(widened_value).as_bytes());
        return;
    }

    let mut buffer = zmij::Buffer::new();
    let shortest_text = buffer.format_finite(value);
    if widened_value == 0.0 || PLAIN_FLOAT_RANGE.contains(&widened_value.abs()) {
        output.extend_from_slice(shortest_text.as_bytes());
    } else {
        append_scientific(shortest_text, output);
    }
}

fn format_non_finite(value: f64) -> &'static str {
    if value.is_nan() {
        "NaN"
    } else if value > 0.0 {
        "Infinity"
    } else {
        "-Infinity"
    }
}

/// Appends the nonzero number `text`, which may have an exponent, in Java's scientific notation.
#[inline]
fn append_scientific(text: &str, output: &mut Vec<u8>) {
    let (signed_mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let mantissa = signed_mantissa.trim_start_matches('-');
    let integer_digit_count = mantissa.find('.').unwrap_or(mantissa.len());
    let leading_zero_count = mantissa.bytes().filter(|&byte| byte != b'.').take_while(|&byte| byte == b'0').count();

    if signed_mantissa.starts_with('-') {
        output.push(b'-');
    }

    let mut significant_digits = mantissa.trim_matches(['0', '.']).bytes().filter(|&byte| byte != b'.');
    output.extend(significant_digits.next());
    output.extend([b'.', significant_digits.next().unwrap_or(b'0')]);
    output.extend(significant_digits);

    let exponent_shift = integer_digit_count as i64 - leading_zero_count as i64 - 1;
    output.push(b'E');
    append_integer(exponent.parse::<i64>().unwrap_or(0) + exponent_shift, output);
}

/// Appends `true` or `false`.
pub(crate) fn append_boolean(value: bool, output: &mut Vec<u8>) {
    output.extend_from_slice(if value { b"true" } else { b"false" });
}

/// Appends `bytes` as pairs of hexadecimal digits that are separated by spaces.
pub(crate) fn append_hex(bytes: &[u8], output: &mut Vec<u8>) {
    const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

    let text =
        bytes.iter().flat_map(|byte| [b' ', HEX_DIGITS[usize::from(byte >> 4)], HEX_DIGITS[usize::from(byte & 0xf)]]);
    output.extend(text.skip(1));
}
