//! The encodings of integers and strings in Hadoop's `Writable` classes.
//!
//! Each `take_` function consumes a value from the front of `input`, and returns `None` if the value is truncated.

/// The smallest one-byte VInt. The eight prefixes below it encode the byte count of a positive value.
const POSITIVE_PREFIX_BASE: i8 = -112;
/// The eight prefixes below this value encode the byte count of a negative value.
const NEGATIVE_PREFIX_BASE: i8 = -120;

/// Appends Hadoop's VInt, which is not a protobuf varint: one byte from -112 to 127, or a prefix and big-endian bytes.
#[inline]
pub fn write_vint(value: i64, output: &mut Vec<u8>) {
    if (POSITIVE_PREFIX_BASE.into()..=i8::MAX.into()).contains(&value) {
        return output.push(value as u8);
    }

    let magnitude = if value < 0 { !value } else { value };
    let prefix_base = if value < 0 { NEGATIVE_PREFIX_BASE } else { POSITIVE_PREFIX_BASE };
    let byte_count = 1 + magnitude.ilog2() as usize / 8;
    output.push((prefix_base - byte_count as i8).cast_unsigned());
    output.extend_from_slice(&magnitude.to_be_bytes()[8 - byte_count..]);
}

/// Appends `length` as a VInt.
#[inline]
pub fn write_length(length: usize, output: &mut Vec<u8>) {
    write_vint(length as i64, output);
}

/// Appends the length of `bytes` as a VInt, followed by `bytes`.
pub fn write_length_prefixed(bytes: &[u8], output: &mut Vec<u8>) {
    write_length(bytes.len(), output);
    output.extend_from_slice(bytes);
}

/// Returns the number of bytes that [`write_length_prefixed`] appends for a value of `length` bytes.
pub fn get_prefixed_size(length: usize) -> usize {
    let prefix_size = if length < 128 { 1 } else { 2 + length.ilog2() as usize / 8 };
    prefix_size + length
}

/// Consumes a big-endian unsigned 32-bit length.
pub fn take_fixed_length(input: &mut &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?) as usize)
}

/// Consumes a big-endian two's complement integer of `byte_count` bytes.
#[inline]
pub fn take_big_endian(input: &mut &[u8], byte_count: usize) -> Option<i64> {
    let bytes = input.split_off(..byte_count)?;
    let sign_extension = i64::from(bytes[0].cast_signed() >> 7);
    Some(bytes.iter().fold(sign_extension, |value, &byte| value << 8 | i64::from(byte)))
}

/// Consumes a VInt.
#[inline]
pub fn take_vint(input: &mut &[u8]) -> Option<i64> {
    let (byte_count, sign_mask) = match input.split_off_first()?.cast_signed() {
        value @ POSITIVE_PREFIX_BASE.. => return Some(value.into()),
        prefix @ NEGATIVE_PREFIX_BASE.. => (POSITIVE_PREFIX_BASE - prefix, 0),
        prefix => (NEGATIVE_PREFIX_BASE - prefix, -1),
    };

    let bytes = input.split_off(..byte_count as usize)?;
    Some(bytes.iter().fold(0, |value, &byte| value << 8 | i64::from(byte)) ^ sign_mask)
}

/// Consumes a VInt that must be within the range of `u32`.
#[inline]
pub fn take_length(input: &mut &[u8]) -> Option<usize> {
    Some(u32::try_from(take_vint(input)?).ok()? as usize)
}

/// Consumes a value that [`write_length_prefixed`] wrote.
pub fn take_length_prefixed<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length(input)?;
    input.split_off(..length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn vint_encoding_matches_hadoop() {
        let cases = [
            (127, &b"\x7f"[..]),
            (128, b"\x8f\x80"),
            (256, b"\x8e\x01\x00"),
            (-112, b"\x90"),
            (-113, b"\x87\x70"),
            (-300, b"\x86\x01\x2b"),
        ];

        for (value, expected_bytes) in cases {
            let mut encoded = Vec::new();
            write_vint(value, &mut encoded);

            assert_eq!(encoded, expected_bytes);
            assert_eq!(take_vint(&mut &encoded[..]), Some(value));
        }
    }

    proptest! {
        #[test]
        fn length_round_trips_and_has_the_predicted_size(value: u32, shift in 0..32u32) {
            let length = (value >> shift) as usize;
            let mut encoded = Vec::new();
            write_length(length, &mut encoded);

            prop_assert_eq!(take_length(&mut &encoded[..]), Some(length));
            prop_assert_eq!(encoded.len() + length, get_prefixed_size(length));
        }
    }
}
