//! Version 2 of the run-length encoding of integers.
//!
//! Patched-base runs are never written: detecting them is slow, and the size reduction after compression is small.

use std::io;

use orc_rust::proto::stream::Kind as StreamKind;

use super::stream::{ChunkCompressor, FinishedStream, PositionFormat, StreamWriter};
use crate::{
    orc::{MIN_RUN_LENGTH, Signedness},
    primitives::varint::{self, encode_zigzag},
};

const MAX_RUN_LENGTH: usize = 512;
/// The minimum length of a repeat run. For a shorter run, the header size and encoding time exceed the savings.
const MIN_REPEAT_LENGTH: usize = 12;
/// A block is searched for repeats only if its runs of equal values are longer than this on average.
const MIN_AVERAGE_REPEAT_LENGTH: usize = 8;
/// The minimum number of literals that are checked for monotonicity.
const MIN_DELTA_LENGTH: usize = 16;

const DIRECT_ENCODING: u8 = 0b0100_0000;
const DELTA_ENCODING: u8 = 0b1100_0000;
/// The width code of a delta run in which all deltas are equal.
const FIXED_DELTA_CODE: u8 = 0;

/// Encodes a stream of integers.
pub struct IntegerRleEncoder {
    stream: StreamWriter,
    signedness: Signedness,
    pending_values: Vec<i64>,
}

impl IntegerRleEncoder {
    pub(in crate::orc) fn new(signedness: Signedness) -> Self {
        Self { stream: StreamWriter::default(), signedness, pending_values: Vec::new() }
    }

    #[inline]
    pub fn write_values(
        &mut self,
        values: impl Iterator<Item = i64>,
        compressor: &mut ChunkCompressor,
    ) -> io::Result<()> {
        self.pending_values.extend(values);
        self.encode_pending_values(self.pending_values.len() - self.pending_values.len() % MAX_RUN_LENGTH);
        self.stream.compress_full_chunks(compressor)
    }

    pub fn start_row_group(&mut self) {
        self.encode_pending_values(self.pending_values.len());
        self.stream.start_row_group(0);
    }

    pub fn get_byte_size(&self) -> usize {
        self.stream.get_byte_size()
    }

    pub fn finish_stripe(&mut self, kind: StreamKind, compressor: &mut ChunkCompressor) -> io::Result<FinishedStream> {
        self.encode_pending_values(self.pending_values.len());
        self.stream.finish_stripe(kind, PositionFormat::Runs, compressor)
    }

    /// Encodes the first `value_count` pending values.
    fn encode_pending_values(&mut self, value_count: usize) {
        for block in self.pending_values[..value_count].chunks(MAX_RUN_LENGTH) {
            encode_block(block, self.signedness, &mut self.stream.buffer);
        }
        self.pending_values.drain(..value_count);
    }
}

fn encode_block(block: &[i64], signedness: Signedness, output: &mut Vec<u8>) {
    let change_count = block.iter().zip(&block[1..]).filter(|(value, next)| value != next).count();
    if change_count == 0 {
        return write_repeat(block[0], block.len(), signedness, output);
    }

    let mut literal_start = 0;
    if change_count * MIN_AVERAGE_REPEAT_LENGTH < block.len() {
        let mut run_start = 0;
        for run in block.chunk_by(|value, next| value == next) {
            if run.len() >= MIN_REPEAT_LENGTH {
                write_literals(&block[literal_start..run_start], signedness, output);
                write_repeat(run[0], run.len(), signedness, output);
                literal_start = run_start + run.len();
            }
            run_start += run.len();
        }
    }
    write_literals(&block[literal_start..], signedness, output);
}

/// Writes `count` copies of `value` as a delta run with a delta of zero.
fn write_repeat(value: i64, count: usize, signedness: Signedness, output: &mut Vec<u8>) {
    if count < MIN_RUN_LENGTH {
        return write_direct_run(&[value; MIN_RUN_LENGTH][..count], signedness, output);
    }

    write_run_header(DELTA_ENCODING, FIXED_DELTA_CODE, count, output);
    varint::write_unsigned(encode_value(value, signedness).into(), output);
    varint::write_unsigned(0, output);
}

/// Writes `values` as a delta run if they are monotonic, and as a direct run otherwise.
fn write_literals(values: &[i64], signedness: Signedness, output: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let Some(delta_start) = find_delta_start(values) else { return write_direct_run(values, signedness, output) };

    if delta_start > 0 {
        write_repeat(values[0], delta_start, signedness, output);
    }
    write_delta_run(&values[delta_start..], signedness, output);
}

/// Returns the index from which non-empty `values` form a delta run, or `None` if there is no delta run.
///
/// The first delta determines the direction of a run, so the run starts at the last of any equal leading values.
#[inline]
fn find_delta_start(values: &[i64]) -> Option<usize> {
    let first = values[0];
    let last = values[values.len() - 1];
    if values.len() < MIN_DELTA_LENGTH || last.checked_sub(first)? == i64::MIN {
        return None;
    }

    let is_monotonic = if first < last { values.is_sorted() } else { values.iter().rev().is_sorted() };
    if !is_monotonic {
        return None;
    }

    let equal_count = values.iter().take_while(|&&value| value == first).count();
    (values.len() - equal_count >= MIN_RUN_LENGTH).then_some(equal_count - 1)
}

fn write_direct_run(values: &[i64], signedness: Signedness, output: &mut Vec<u8>) {
    let mut buffer = [0; MAX_RUN_LENGTH];
    let encoded_values = &mut buffer[..values.len()];
    for (encoded, &value) in encoded_values.iter_mut().zip(values) {
        *encoded = encode_value(value, signedness);
    }

    let bit_width = choose_bit_width(encoded_values, 1);
    write_run_header(DIRECT_ENCODING, encode_bit_width(bit_width), values.len(), output);
    pack_bits(encoded_values, bit_width, output);
}

fn write_delta_run(values: &[i64], signedness: Signedness, output: &mut Vec<u8>) {
    let first_delta = values[1] - values[0];
    let mut buffer = [0; MAX_RUN_LENGTH];
    let deltas = &mut buffer[..values.len() - 2];
    for (delta, (value, next)) in deltas.iter_mut().zip(values[1..].iter().zip(&values[2..])) {
        *delta = value.abs_diff(*next);
    }

    // The code for a width of one bit denotes a fixed delta here, so the minimum width is two.
    let is_fixed = deltas.iter().all(|&delta| delta == first_delta.unsigned_abs());
    let bit_width = choose_bit_width(deltas, 2);
    let width_code = if is_fixed { FIXED_DELTA_CODE } else { encode_bit_width(bit_width) };

    write_run_header(DELTA_ENCODING, width_code, values.len(), output);
    varint::write_unsigned(encode_value(values[0], signedness).into(), output);
    varint::write_unsigned(encode_zigzag(first_delta).into(), output);
    if !is_fixed {
        pack_bits(deltas, bit_width, output);
    }
}

/// Writes two bits of `encoding`, five bits of `width_code`, and nine bits of `value_count` minus one.
fn write_run_header(encoding: u8, width_code: u8, value_count: usize, output: &mut Vec<u8>) {
    let last_index = value_count - 1;
    output.extend_from_slice(&[encoding | width_code << 1 | (last_index >> 8) as u8, last_index as u8]);
}

#[inline]
fn encode_value(value: i64, signedness: Signedness) -> u64 {
    match signedness {
        Signedness::Signed => encode_zigzag(value),
        Signedness::Unsigned => value.cast_unsigned(),
    }
}

/// Returns a bit width of at least `min_width` for `values`. Byte alignment preserves patterns for the codec.
fn choose_bit_width(values: &[u64], min_width: u32) -> u32 {
    let bit_count = u64::BITS - values.iter().fold(0, |bits, value| bits | value).leading_zeros();
    if bit_count <= 8 { bit_count.max(min_width).next_power_of_two() } else { bit_count.next_multiple_of(8) }
}

/// Returns the five-bit code of a width from [`choose_bit_width`].
fn encode_bit_width(bit_width: u32) -> u8 {
    let code = if bit_width <= 24 { bit_width - 1 } else { 23 + bit_width / 8 };
    code as u8
}

fn pack_bits(values: &[u64], bit_width: u32, output: &mut Vec<u8>) {
    match bit_width {
        1 => pack_into_bytes::<8>(values, output),
        2 => pack_into_bytes::<4>(values, output),
        4 => pack_into_bytes::<2>(values, output),
        8 => output.extend(values.iter().map(|&value| value as u8)),
        16 => output.extend(values.iter().flat_map(|&value| (value as u16).to_be_bytes())),
        _ => {
            // Each value is written with an 8-byte store, and the next value overwrites the excess bytes.
            let start = output.len();
            let byte_width = bit_width as usize / 8;
            output.resize(start + values.len() * byte_width + 8, 0);
            for (index, value) in values.iter().enumerate() {
                output[start + index * byte_width..][..8].copy_from_slice(&(value << (64 - bit_width)).to_be_bytes());
            }
            output.truncate(start + values.len() * byte_width);
        }
    }
}

fn pack_into_bytes<const VALUES_PER_BYTE: usize>(values: &[u64], output: &mut Vec<u8>) {
    let pack_group = |group: &[u64]| group.iter().fold(0, |byte, value| byte << (8 / VALUES_PER_BYTE) | value);
    let (groups, remainder) = values.as_chunks::<VALUES_PER_BYTE>();

    output.extend(groups.iter().map(|group| pack_group(group) as u8));
    if !remainder.is_empty() {
        let padding_bits = 8 / VALUES_PER_BYTE * (VALUES_PER_BYTE - remainder.len());
        output.push((pack_group(remainder) << padding_bits) as u8);
    }
}
