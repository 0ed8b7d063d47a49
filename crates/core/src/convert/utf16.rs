//! Transcodes the UTF-16 text that ODBC drivers return.

use crate::conversion_error::ConversionError;

const MAX_UTF8_BYTES_PER_CODE_UNIT: usize = 3;

/// Appends `code_units` as UTF-8. Invalid text is an error, but is still appended, with replacement characters.
#[inline]
pub(super) fn append_utf16(code_units: &[u16], output: &mut Vec<u8>) -> Result<(), ConversionError> {
    let start = output.len();

    // The text is optimistically copied as ASCII, in a loop that the compiler vectorizes.
    let mut combined_bits = 0;
    output.extend(code_units.iter().map(|&code_unit| {
        combined_bits |= code_unit;
        code_unit as u8
    }));
    if combined_bits < 0x80 {
        return Ok(());
    }

    output.truncate(start);
    append_non_ascii_utf16(code_units, output)
}

fn append_non_ascii_utf16(code_units: &[u16], output: &mut Vec<u8>) -> Result<(), ConversionError> {
    let start = output.len();
    output.resize(start + MAX_UTF8_BYTES_PER_CODE_UNIT * code_units.len(), 0);
    let byte_count = encoding_rs::mem::convert_utf16_to_utf8(code_units, &mut output[start..]);
    output.truncate(start + byte_count);

    if encoding_rs::mem::utf16_valid_up_to(code_units) == code_units.len() {
        Ok(())
    } else {
        Err(ConversionError::InvalidUnicode)
    }
}

/// Truncates `code_units` to `width` if only spaces follow, to avoid transcoding the padding.
#[inline]
pub(super) fn trim_excess_padding(code_units: &[u16], width: usize) -> &[u16] {
    let (value, excess) = code_units.split_at(width.min(code_units.len()));
    let non_space_bits = excess.iter().fold(0, |bits, code_unit| bits | (code_unit ^ u16::from(b' ')));

    if non_space_bits == 0 { value } else { code_units }
}
