//! The NUMBER type: a two-byte scale, followed by a two's complement integer of up to 17 bytes. Zero has no bytes.

use std::io::Write;

use arrow_buffer::i256;

const MAX_SIGNIFICAND_BYTES: usize = 17;
const I256_BYTES: usize = 32;

/// Appends `field` to `output` as text with an exponent. Returns `None` if `field` is not a valid NUMBER.
pub(super) fn decode_number(field: &[u8], output: &mut Vec<u8>) -> Option<()> {
    if field.is_empty() {
        output.push(b'0');
        return Some(());
    }

    let (&scale_bytes, significand_bytes) = field.split_first_chunk()?;
    if significand_bytes.len() > MAX_SIGNIFICAND_BYTES {
        return None;
    }

    let sign_extension = if significand_bytes.last()?.cast_signed() < 0 { 0xff } else { 0 };
    let mut extended_bytes = [sign_extension; I256_BYTES];
    extended_bytes[..significand_bytes.len()].copy_from_slice(significand_bytes);

    let significand = i256::from_le_bytes(extended_bytes);
    let exponent = -i32::from(i16::from_le_bytes(scale_bytes));
    write!(output, "{significand}E{exponent}").ok()
}

/// Appends `text`, a number without an exponent, to `output` as a NUMBER. Returns `None` if it has too many digits.
pub(super) fn encode_number(text: &str, output: &mut Vec<u8>) -> Option<()> {
    let (integer_text, fraction_digits) = text.split_once('.').unwrap_or((text, ""));
    let unscaled_text = [integer_text, fraction_digits].concat();
    let significant_digits = unscaled_text.trim_start_matches('-').trim_matches('0');
    if significant_digits.is_empty() {
        return Some(());
    }

    let trailing_zero_count = unscaled_text.len() - unscaled_text.trim_end_matches('0').len();
    let scale = i16::try_from(fraction_digits.len() as i64 - trailing_zero_count as i64).ok()?;

    let magnitude = i256::from_string(significant_digits)?;
    let significand = if unscaled_text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude };
    let significand_bytes = significand.to_le_bytes();
    let byte_count = count_significant_bytes(&significand_bytes);
    if byte_count > MAX_SIGNIFICAND_BYTES {
        return None;
    }

    output.extend_from_slice(&scale.to_le_bytes());
    output.extend_from_slice(&significand_bytes[..byte_count]);
    Some(())
}

/// Returns the length of the shortest prefix of the little-endian integer `bytes` that has the same signed value.
fn count_significant_bytes(bytes: &[u8; I256_BYTES]) -> usize {
    let sign_extension = bytes[I256_BYTES - 1];

    // A byte is significant if it is not a sign extension, or if the preceding byte's sign bit differs from the sign.
    (1..I256_BYTES)
        .rfind(|&index| bytes[index] != sign_extension || (bytes[index - 1] ^ sign_extension) >= 0x80)
        .map_or(1, |index| index + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn number_from_the_teradata_manual_decodes() {
        let mut text = Vec::new();

        decode_number(&[0x02, 0x00, 0xf8], &mut text).unwrap();

        assert_eq!(str::from_utf8(&text), Ok("-8E-2"));
    }
}
