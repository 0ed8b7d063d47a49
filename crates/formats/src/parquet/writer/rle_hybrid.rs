//! Parquet's hybrid of run-length encoding and bit packing, for dictionary IDs and definition levels.

use crate::primitives::varint;

/// Bit-packed values are stored in groups of this size.
const GROUP_SIZE: usize = 8;
/// The longest bit-packed run whose header is one byte.
const MAX_GROUP_COUNT: usize = 63;

/// Appends the bit width, followed by `ids`, which are less than `dictionary_length`.
pub fn write_dictionary_ids(ids: &[u32], dictionary_length: usize, output: &mut Vec<u8>) {
    let bit_width = dictionary_length.max(2).next_power_of_two().ilog2() as usize;
    output.push(bit_width as u8);

    for run in ids.chunks(MAX_GROUP_COUNT * GROUP_SIZE) {
        if run.iter().all(|&id| id == run[0]) {
            write_repeat_header(run.len(), output);
            output.extend_from_slice(&run[0].to_le_bytes()[..bit_width.div_ceil(8)]);
        } else {
            write_bit_packed_run(run, bit_width, output);
        }
    }
}

/// Appends the definition levels of `row_count` rows, prefixed with their length in bytes.
///
/// Arrow's `validity` bitmap already is the bit-packed form of the levels.
pub fn write_definition_levels(validity: &[u8], row_count: usize, null_count: usize, output: &mut Vec<u8>) {
    let mut levels = Vec::new();
    if null_count == 0 || null_count == row_count {
        write_repeat_header(row_count, &mut levels);
        levels.push((null_count == 0).into());
    } else {
        for groups in validity[..row_count.div_ceil(GROUP_SIZE)].chunks(MAX_GROUP_COUNT) {
            write_bit_packed_header(groups.len(), &mut levels);
            levels.extend_from_slice(groups);
        }
    }

    output.extend((levels.len() as u32).to_le_bytes());
    output.extend(levels);
}

#[inline]
fn write_bit_packed_run(values: &[u32], bit_width: usize, output: &mut Vec<u8>) {
    let group_count = values.len().div_ceil(GROUP_SIZE);
    write_bit_packed_header(group_count, output);

    let mut offset = output.len();
    let end = offset + group_count * bit_width;
    output.resize(end + size_of::<u64>(), 0);

    // Each iteration stores a whole word, and advances by the number of complete bytes in that word.
    let mut word = 0u64;
    let mut bit_count = 0;
    for &value in values {
        word |= u64::from(value) << bit_count;
        output[offset..offset + size_of::<u64>()].copy_from_slice(&word.to_le_bytes());
        bit_count += bit_width;
        offset += bit_count / 8;
        word >>= bit_count & !7;
        bit_count %= 8;
    }
    output.truncate(end);
}

fn write_repeat_header(value_count: usize, output: &mut Vec<u8>) {
    varint::write_unsigned((value_count as u128) << 1, output);
}

fn write_bit_packed_header(group_count: usize, output: &mut Vec<u8>) {
    output.push((group_count << 1 | 1) as u8);
}
