//! The row hash that distributes rows among AMPs. It differs from Teradata's, which is not public.

use rusqlite::types::ValueRef;

/// The number of AMPs in the system.
pub const AMP_COUNT: u32 = 12;

/// A hash bucket is the row hash shifted right by this many bits.
pub const BUCKET_SHIFT: u32 = 12;

/// The highest hash bucket.
pub const MAX_BUCKET: u32 = u32::MAX >> BUCKET_SHIFT;

/// Returns the 32-bit row hash of `values`.
pub fn hash_values<'a>(values: impl Iterator<Item = ValueRef<'a>>) -> i64 {
    values.fold(0, |hash, value| update_hash(hash, to_hash_input(value)))
}

/// Mixes `input` into `hash`, which is 0 before the first input.
#[inline]
pub fn update_hash(hash: i64, input: i64) -> i64 {
    let mixed = (input ^ hash.rotate_left(29)).cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32).cast_signed()
}

/// Reduces `value` to an integer. NULL, zero and whitespace all become 0, and the case of text is ignored.
fn to_hash_input(value: ValueRef<'_>) -> i64 {
    match value {
        ValueRef::Null => 0,
        ValueRef::Integer(integer) => integer,
        // The addition normalizes negative zero.
        ValueRef::Real(float) => (float + 0.0).to_bits().cast_signed(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            bytes.trim_ascii_end().iter().fold(0, |hash, byte| update_hash(hash, byte.to_ascii_uppercase().into()))
        }
    }
}
