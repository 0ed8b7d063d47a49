//! The encodings of lengths and dates, which several field types share.

/// An integer date is the decimal number `YYYYMMDD` minus this value, so it is negative before 1900.
const INTEGER_DATE_BIAS: i32 = 19_000_000;

/// Decodes a little-endian length of up to eight bytes.
#[inline(always)]
pub(super) fn decode_length(bytes: &[u8]) -> usize {
    match *bytes {
        [low_byte, high_byte] => u16::from_le_bytes([low_byte, high_byte]).into(),
        _ => bytes.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte)),
    }
}

/// Returns the year, month and day of an integer date, without validating them.
#[inline]
pub(super) fn decode_date(bytes: [u8; 4]) -> (i32, u32, u32) {
    let digits = i32::from_le_bytes(bytes).wrapping_add(INTEGER_DATE_BIAS);

    (digits / 10_000, (digits / 100 % 100).cast_unsigned(), (digits % 100).cast_unsigned())
}

/// Encodes a year, month and day as an integer date.
#[inline]
pub(super) fn encode_date((year, month, day): (u32, u32, u32)) -> [u8; 4] {
    let digits = (year * 10_000 + month * 100 + day).cast_signed();

    (digits - INTEGER_DATE_BIAS).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_from_the_teradata_manual_decode() {
        assert_eq!(decode_date([0x07, 0xb2, 0x01, 0x00]), (1911, 11, 11));
        assert_eq!(decode_date([0x65, 0x3d, 0xe7, 0xfe]), (60, 1, 1));
    }
}
