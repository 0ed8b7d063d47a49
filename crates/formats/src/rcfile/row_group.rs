//! Reads one row group of an RCFile and validates its cell lengths.

use tdferry_core::Result;

use crate::{
    compression::{codec::Codec, decompress::decompress_stream},
    decode::{
        column_builder::COPY_PADDING_BYTES,
        error::{build_corruption_error, wrap_corruption_error},
        input_stream::InputStream,
    },
    primitives::writable::{take_length, take_length_prefixed, take_vint},
};

/// The decompressed cells of one row group.
pub struct RowGroup {
    pub row_count: usize,
    /// For each column of the file, its cells if the column is projected.
    pub columns: Vec<Option<ColumnCells>>,
}

impl RowGroup {
    /// Reads the next row group from `stream`, and decompresses the columns whose index satisfies `is_projected`.
    pub fn read_from(
        stream: &mut InputStream,
        codec: Codec,
        column_count: usize,
        is_projected: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let offset = stream.position();
        let build_error =
            || build_corruption_error(format!("the row group at offset {offset} has inconsistent lengths"));
        let decompress = |compressed: &[u8]| decompress_stream(codec, compressed).map_err(wrap_corruption_error);

        let _record_length = stream.read_fixed_length()?;
        let _key_length = stream.read_fixed_length()?;
        let compressed_key_length = stream.read_fixed_length()?;
        let key_section = decompress(stream.read_bytes(compressed_key_length)?)?;
        let mut key = &key_section[..];
        let row_count = take_length(&mut key).ok_or_else(build_error)?;

        let mut columns = Vec::new();
        for column_index in 0..column_count {
            let compressed_length = take_length(&mut key).ok_or_else(build_error)?;
            let uncompressed_length = take_length(&mut key).ok_or_else(build_error)?;
            let encoded_lengths = take_length_prefixed(&mut key).ok_or_else(build_error)?;
            let compressed = stream.read_bytes(compressed_length)?;
            if !is_projected(column_index) {
                columns.push(None);
                continue;
            }

            let cell_bytes = if uncompressed_length == 0 { Vec::new() } else { decompress(compressed)? };
            if cell_bytes.len() != uncompressed_length {
                return Err(build_error());
            }
            columns.push(Some(ColumnCells::new(cell_bytes, encoded_lengths, row_count).ok_or_else(build_error)?));
        }

        if !key.is_empty() {
            return Err(build_error());
        }
        Ok(Self { row_count, columns })
    }
}

/// Consecutive cells of equal length.
struct LengthRun {
    cell_length: u32,
    cell_count: u32,
}

/// The cells of one column of a row group, with a cursor.
pub struct ColumnCells {
    /// The concatenated cells, followed by [`COPY_PADDING_BYTES`] of padding.
    pub bytes: Vec<u8>,
    runs: Vec<LengthRun>,
    next_run_index: usize,
    next_offset: usize,
}

impl ColumnCells {
    /// Creates the cells, or returns `None` unless `encoded_lengths` divides `bytes` into exactly `row_count` cells.
    fn new(mut bytes: Vec<u8>, encoded_lengths: &[u8], row_count: usize) -> Option<Self> {
        let runs = decode_length_runs(encoded_lengths)?;
        let total_length: u128 = runs.iter().map(|run| u128::from(run.cell_length) * u128::from(run.cell_count)).sum();
        let cell_count: usize = runs.iter().map(|run| run.cell_count as usize).sum();
        if total_length != bytes.len() as u128 || cell_count != row_count {
            return None;
        }

        bytes.reserve_exact(COPY_PADDING_BYTES);
        bytes.extend([0; COPY_PADDING_BYTES]);
        Some(Self { bytes, runs, next_run_index: 0, next_offset: 0 })
    }

    /// Returns all cells. The cursor must not have advanced.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let lengths =
            self.runs.iter().flat_map(|run| std::iter::repeat_n(run.cell_length as usize, run.cell_count as usize));
        lengths.scan(&self.bytes[..], |remaining, length| remaining.split_off(..length))
    }

    /// Advances by `cell_count` cells, and replaces `offsets` with their boundaries in `bytes`.
    pub fn take_offsets(&mut self, cell_count: usize, offsets: &mut Vec<usize>) {
        const CELLS_PER_STEP: usize = 4;

        let mut taken_count = 0;
        let mut end = self.next_offset;
        offsets.resize(cell_count + 1 + CELLS_PER_STEP, 0);
        offsets[0] = end;

        while taken_count < cell_count {
            let run = &mut self.runs[self.next_run_index];
            let cell_length = run.cell_length as usize;
            let step_count = (run.cell_count as usize).min(cell_count - taken_count).min(CELLS_PER_STEP);

            // Writing a fixed number of offsets, regardless of the run length, avoids an unpredictable branch.
            for (offset, multiple) in offsets[taken_count + 1..][..CELLS_PER_STEP].iter_mut().zip(1..) {
                *offset = end + multiple * cell_length;
            }

            taken_count += step_count;
            end += step_count * cell_length;
            run.cell_count -= step_count as u32;
            self.next_run_index += usize::from(run.cell_count == 0);
        }

        offsets.truncate(cell_count + 1);
        self.next_offset = end;
    }
}

/// Decodes VInt lengths, in which a complemented count repeats the preceding length.
fn decode_length_runs(mut input: &[u8]) -> Option<Vec<LengthRun>> {
    let mut runs = Vec::with_capacity(input.len());

    while !input.is_empty() {
        let value = i32::try_from(take_vint(&mut input)?).ok()?;
        if value >= 0 {
            runs.push(LengthRun { cell_length: value.cast_unsigned(), cell_count: 1 });
        } else {
            let last_run = runs.last_mut()?;
            last_run.cell_count = last_run.cell_count.checked_add((!value).cast_unsigned())?;
        }
    }
    Some(runs)
}
