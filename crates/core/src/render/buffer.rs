//! The fixed-size buffer that short values are rendered into, and the table-driven digit conversion that fills it.

/// The bitwise OR mask that converts eight unpacked digits to ASCII.
pub(super) const ASCII_ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

/// The four decimal digits of each number, one per byte, with the most significant digit in the lowest byte.
pub(super) static UNPACKED_FOUR_DIGITS: [u32; 10_000] = {
    let mut table = [0; 10_000];
    let mut number = 0;
    while number < table.len() {
        table[number] = u32::from_le_bytes([
            (number / 1000) as u8,
            (number / 100 % 10) as u8,
            (number / 10 % 10) as u8,
            (number % 10) as u8,
        ]);
        number += 1;
    }
    table
};

/// A buffer that is large enough for any number, date or timestamp, and for stores that extend past the text's end.
pub type RenderBuffer = [u8; 64];

/// Appends to `output` the text that `render` writes at the start of a buffer. `render` returns the text's length.
pub(super) fn append_rendered(output: &mut Vec<u8>, render: impl FnOnce(&mut RenderBuffer) -> usize) {
    let mut buffer = [0; size_of::<RenderBuffer>()];
    let length = render(&mut buffer);

    output.extend_from_slice(&buffer[..length]);
}

/// Returns the eight decimal digits of `value`, which must be below 10^8, laid out as in [`UNPACKED_FOUR_DIGITS`].
#[inline(always)]
pub(super) fn unpack_eight_digits(value: u64) -> u64 {
    // The `min` lets the compiler remove the bounds check.
    let high_half = (value as u32 / 10_000).min(9999);
    let low_half = value as u32 % 10_000;

    u64::from(UNPACKED_FOUR_DIGITS[high_half as usize]) | u64::from(UNPACKED_FOUR_DIGITS[low_half as usize]) << 32
}

/// Stores all eight unpacked `digits` as ASCII at `offset`, which is cheaper than storing only the significant digits.
#[inline(always)]
pub(super) fn store_eight_digits(digits: u64, offset: usize, buffer: &mut RenderBuffer) {
    buffer[offset..offset + 8].copy_from_slice(&(digits | ASCII_ZEROS).to_le_bytes());
}
