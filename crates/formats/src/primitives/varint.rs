//! The variable-length integers of ORC, Parquet and Avro: seven bits in each byte, least significant first.

/// The encoded length of a 128-bit integer.
pub const MAX_VARINT_BYTES: usize = 19;

const CONTINUATION_BIT: u8 = 0x80;
const CONTINUATION_BITS: u64 = u64::from_le_bytes([CONTINUATION_BIT; 8]);

/// Appends `value` to `output`.
pub fn write_unsigned(mut value: u128, output: &mut Vec<u8>) {
    while value >= CONTINUATION_BIT.into() {
        output.push(value as u8 | CONTINUATION_BIT);
        value >>= 7;
    }
    output.push(value as u8);
}

/// Appends `value` to `output` in zigzag encoding.
#[inline]
pub fn write_signed(value: i128, output: &mut Vec<u8>) {
    let zigzag = ((value << 1) ^ (value >> 127)).cast_unsigned();
    if zigzag >= 1 << 56 {
        return write_unsigned(zigzag, output);
    }

    // Scatters the 7-bit groups to bytes without a branch, because lengths vary unpredictably.
    let bits = zigzag as u64;
    let halves = (bits & 0x0fff_ffff) | (bits >> 28) << 32;
    let quarters = (halves & 0x0000_3fff_0000_3fff) | (halves & 0x0fff_c000_0fff_c000) << 2;
    let groups = (quarters & 0x007f_007f_007f_007f) | (quarters & 0x3f80_3f80_3f80_3f80) << 1;

    let continuation_count = (groups | 1).ilog2() / 8;
    let continuation_bits = CONTINUATION_BITS & ((1 << (8 * continuation_count)) - 1);
    let end = output.len() + continuation_count as usize + 1;
    output.extend_from_slice(&(groups | continuation_bits).to_le_bytes());
    output.truncate(end);
}

/// Consumes one integer from the front of `input`. Returns `None` if it is truncated or overflows.
#[inline]
pub fn take_unsigned(input: &mut &[u8]) -> Option<u128> {
    // Gathers the 7-bit groups without a branch, because lengths vary unpredictably.
    if let Some(word) = input.first_chunk().map(|&bytes| u64::from_le_bytes(bytes))
        && let stop_bits @ 1.. = !word & CONTINUATION_BITS
    {
        let groups = word & (stop_bits ^ (stop_bits - 1));
        let quarters = (groups & 0x007f_007f_007f_007f) | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
        let halves = (quarters & 0x0000_3fff_0000_3fff) | (quarters & 0x3fff_0000_3fff_0000) >> 2;
        *input = &input[stop_bits.trailing_zeros() as usize / 8 + 1..];
        return Some(((halves & 0x0fff_ffff) | (halves >> 32) << 28).into());
    }

    let length = input.iter().take(MAX_VARINT_BYTES).position(|byte| *byte < CONTINUATION_BIT)? + 1;
    let bytes = input.split_off(..length)?;
    bytes.iter().try_rfold(0u128, |value, byte| Some(value.checked_mul(128)? | u128::from(byte & !CONTINUATION_BIT)))
}

/// Consumes one zigzag-encoded 64-bit integer from the front of `input`.
#[inline]
pub fn take_signed(input: &mut &[u8]) -> Option<i64> {
    u64::try_from(take_unsigned(input)?).ok().map(decode_zigzag)
}

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3 and so on.
#[inline]
pub fn encode_zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

/// Reverses [`encode_zigzag`].
#[inline]
pub fn decode_zigzag(zigzag: u64) -> i64 {
    (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn varint_round_trips_and_leaves_trailing_bytes(
            value: u128,
            shift in 0..128u32,
            trailing_bytes in prop::collection::vec(any::<u8>(), 0..9),
        ) {
            let mut encoded = Vec::new();
            write_unsigned(value >> shift, &mut encoded);
            encoded.extend(&trailing_bytes);

            let mut input = &encoded[..];
            prop_assert_eq!(take_unsigned(&mut input), Some(value >> shift));
            prop_assert_eq!(input, &trailing_bytes[..]);
        }
    }
}
