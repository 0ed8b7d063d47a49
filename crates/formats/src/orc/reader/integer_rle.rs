//! Decodes both versions of the run-length encoding of integers.

use tdferry_core::Result;

use super::stream::StreamReader;
use crate::{
    decode::error::build_truncated_column_error,
    orc::{MIN_RUN_LENGTH, Signedness},
    primitives::varint::{self, decode_zigzag},
};

/// The size of the largest run: a header, 512 values of eight bytes, and 31 patches.
const MAX_RUN_BYTES: usize = 4400;

/// The encodings of a version 2 run, in the top two bits of its header. The fourth encoding is DELTA.
const SHORT_REPEAT_ENCODING: u8 = 0;
const DIRECT_ENCODING: u8 = 1;
const PATCHED_BASE_ENCODING: u8 = 2;
/// Selects a five-bit field of a header: a width code or a patch count.
const FIVE_BIT_MASK: u8 = 0b1_1111;

/// The version of the encoding.
#[derive(Clone, Copy)]
pub enum RleVersion {
    V1,
    V2,
}

/// Decodes a stream of integers, with lookahead so that the size of a batch is known before the batch is built.
pub struct IntegerRleDecoder<'a> {
    stream: StreamReader<'a>,
    signedness: Signedness,
    version: RleVersion,
    values: Vec<i64>,
    consumed_count: usize,
}

impl<'a> IntegerRleDecoder<'a> {
    pub(in crate::orc) fn new(stream: StreamReader<'a>, signedness: Signedness, version: RleVersion) -> Self {
        Self { stream, signedness, version, values: Vec::new(), consumed_count: 0 }
    }

    /// Returns the next `value_count` values without consuming them.
    pub fn peek_values(&mut self, value_count: usize) -> Result<&[i64]> {
        self.values.drain(..std::mem::take(&mut self.consumed_count));

        while self.values.len() < value_count {
            let input = self.stream.peek_bytes(MAX_RUN_BYTES)?;
            let mut decoder = RunDecoder { input, signedness: self.signedness, output: &mut self.values };
            let result = match self.version {
                RleVersion::V1 => decoder.decode_v1_run(),
                RleVersion::V2 => decoder.decode_v2_run(),
            };
            result.ok_or_else(build_truncated_column_error)?;

            let run_bytes = input.len() - decoder.input.len();
            self.stream.consume(run_bytes);
        }
        Ok(&self.values[..value_count])
    }

    pub fn read_values(&mut self, value_count: usize) -> Result<&[i64]> {
        self.peek_values(value_count)?;
        self.consumed_count = value_count;
        Ok(&self.values[..value_count])
    }
}

/// Decodes one run from the front of `input`. Each method returns `None` if the run is truncated or invalid.
struct RunDecoder<'a> {
    input: &'a [u8],
    signedness: Signedness,
    output: &'a mut Vec<i64>,
}

impl RunDecoder<'_> {
    fn decode_v1_run(&mut self) -> Option<()> {
        let header = self.take_byte()?.cast_signed();

        if header >= 0 {
            let delta = self.take_byte()?.cast_signed();
            let first_value = self.take_varint()?;
            self.append_sequence(first_value, delta.into(), header as usize + MIN_RUN_LENGTH);
        } else {
            for _ in 0..header.unsigned_abs() {
                let literal = self.take_varint()?;
                self.output.push(literal);
            }
        }
        Some(())
    }

    fn decode_v2_run(&mut self) -> Option<()> {
        let header = self.take_byte()?;
        let encoding = header >> 6;

        if encoding == SHORT_REPEAT_ENCODING {
            let stored_value = self.take_big_endian(usize::from(header >> 3) + 1)?;
            self.append_sequence(self.decode_value(stored_value), 0, usize::from(header & 0b111) + MIN_RUN_LENGTH);
            return Some(());
        }

        let width_code = header >> 1 & FIVE_BIT_MASK;
        let value_count = (usize::from(header & 1) << 8 | usize::from(self.take_byte()?)) + 1;
        match encoding {
            DIRECT_ENCODING => self.decode_direct_run(decode_bit_width(width_code), value_count),
            PATCHED_BASE_ENCODING => self.decode_patched_run(decode_bit_width(width_code), value_count),
            _ => self.decode_delta_run(width_code, value_count),
        }
    }

    fn decode_direct_run(&mut self, bit_width: usize, value_count: usize) -> Option<()> {
        let start = self.output.len();
        self.unpack_bits(bit_width, value_count)?;

        if self.signedness == Signedness::Signed {
            for value in &mut self.output[start..] {
                *value = decode_zigzag(value.cast_unsigned());
            }
        }
        Some(())
    }

    fn decode_delta_run(&mut self, width_code: u8, value_count: usize) -> Option<()> {
        let first_value = self.take_varint()?;
        let first_delta = varint::take_signed(&mut self.input)?;

        // A width code of zero means that all deltas are equal.
        if width_code == 0 {
            self.append_sequence(first_value, first_delta, value_count);
            return Some(());
        }

        self.append_sequence(first_value, first_delta, 2);
        let start = self.output.len();
        self.unpack_bits(decode_bit_width(width_code), value_count.checked_sub(2)?)?;

        let mut previous = first_value.wrapping_add(first_delta);
        for value in &mut self.output[start..] {
            previous = if first_delta < 0 { previous.wrapping_sub(*value) } else { previous.wrapping_add(*value) };
            *value = previous;
        }
        Some(())
    }

    /// Decodes offsets from a base, followed by patches with the high bits of the offsets that exceed `bit_width`.
    fn decode_patched_run(&mut self, bit_width: usize, value_count: usize) -> Option<()> {
        let third_byte = self.take_byte()?;
        let fourth_byte = self.take_byte()?;
        let base_bytes = usize::from(third_byte >> 5) + 1;
        let patch_width = decode_bit_width(third_byte & FIVE_BIT_MASK);
        let gap_width = usize::from(fourth_byte >> 5) + 1;
        let patch_count = usize::from(fourth_byte & FIVE_BIT_MASK);

        // The base is stored as a sign and a magnitude.
        let stored_base = self.take_big_endian(base_bytes)?;
        let sign_bit = 1 << (8 * base_bytes - 1);
        let base = (stored_base & !sign_bit).cast_signed() * if stored_base & sign_bit == 0 { 1 } else { -1 };

        let entry_width = (0..=FIVE_BIT_MASK).map(decode_bit_width).find(|&width| width >= patch_width + gap_width)?;
        let start = self.output.len();
        self.unpack_bits(bit_width, value_count)?;
        self.unpack_bits(entry_width, patch_count)?;

        let (values, patch_entries) = self.output[start..].split_at_mut(value_count);
        let mut index = 0;
        for entry in patch_entries.iter().map(|entry| entry.cast_unsigned()) {
            index += (entry >> patch_width) as usize;
            let patch = entry & ((1 << patch_width) - 1);
            *values.get_mut(index)? |= patch.checked_shl(bit_width as u32)?.cast_signed();
        }
        for value in values {
            *value = value.wrapping_add(base);
        }

        self.output.truncate(start + value_count);
        Some(())
    }

    fn take_byte(&mut self) -> Option<u8> {
        self.input.split_off_first().copied()
    }

    fn take_varint(&mut self) -> Option<i64> {
        let stored_value = varint::take_unsigned(&mut self.input)? as u64;
        Some(self.decode_value(stored_value))
    }

    fn take_big_endian(&mut self, byte_count: usize) -> Option<u64> {
        Some(self.input.split_off(..byte_count)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn decode_value(&self, stored_value: u64) -> i64 {
        match self.signedness {
            Signedness::Signed => decode_zigzag(stored_value),
            Signedness::Unsigned => stored_value.cast_signed(),
        }
    }

    fn append_sequence(&mut self, first_value: i64, delta: i64, value_count: usize) {
        self.output.extend((0..value_count as i64).map(|index| first_value.wrapping_add(delta.wrapping_mul(index))));
    }

    fn unpack_bits(&mut self, bit_width: usize, value_count: usize) -> Option<()> {
        let byte_count = (bit_width * value_count).div_ceil(8);

        // Each value is loaded as eight bytes, so the end of a stream must be padded.
        let padded_input;
        let bytes = if let Some(bytes) = self.input.get(..byte_count + 8) {
            bytes
        } else {
            padded_input = [self.input, &[0; 8]].concat();
            &padded_input
        };
        self.input.split_off(..byte_count)?;

        self.output.extend((0..value_count).map(|index| {
            let bit_offset = index * bit_width;
            let mut word = [0; 8];
            word.copy_from_slice(&bytes[bit_offset / 8..bit_offset / 8 + 8]);
            (u64::from_be_bytes(word) << (bit_offset % 8) >> (64 - bit_width)).cast_signed()
        }));
        Some(())
    }
}

fn decode_bit_width(width_code: u8) -> usize {
    const FIRST_WIDE_CODE: usize = 24;
    const WIDE_WIDTHS: [usize; 8] = [26, 28, 30, 32, 40, 48, 56, 64];

    let code = usize::from(width_code);
    if code < FIRST_WIDE_CODE { code + 1 } else { WIDE_WIDTHS[code - FIRST_WIDE_CODE] }
}
