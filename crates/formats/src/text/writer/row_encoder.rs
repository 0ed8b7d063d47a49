//! Encodes rows as delimited text, one tile of rows at a time.
//!
//! The values of a tile are first rendered column by column, with one loop for each type that skips NULLs. They are
//! then copied into row order by a loop that does not depend on their types.

use std::ops::Range;

use arrow_array::RecordBatch;
use tdferry_core::{Column, Error, Result};

use super::{
    field_encoder::{FieldEncoder, ScannedColumn},
    tile::{Tile, VerbatimRenderer},
};
use crate::{
    dialect::{ReaderConvention, TextDialect},
    encode::WriteMetrics,
    primitives::non_null_values::for_each_set_bit,
};

/// The limits on cell count and string bytes that keep a tile in the CPU cache.
const MAX_TILE_CELLS: usize = 16_384;
const MAX_TILE_STRING_BYTES: usize = 128 << 10;
/// The size at which a block of text is passed to the consumer.
const BLOCK_BYTES: usize = 128 << 10;
/// The maximum length and capacity that a buffer retains after a flush.
const MAX_RETAINED_LENGTH: usize = 64 * BLOCK_BYTES;
const MAX_RETAINED_CAPACITY: usize = 128 * BLOCK_BYTES;
/// A copy of one of these fixed sizes compiles to a few instructions, whereas a variable size calls `memcpy`.
const WIDE_COPY_BYTES: usize = 48;
const NARROW_COPY_BYTES: usize = 16;

/// Converts batches to blocks of complete rows.
pub struct RowEncoder {
    field_encoders: Vec<FieldEncoder>,
    /// The prefix of a row: the quote if quoting is required, and empty otherwise.
    row_prefix: Separator,
    /// For each column, the text after its value: the delimiter and any required quotes.
    separators: Vec<Separator>,
    tile: Tile,
    /// Complete rows up to the last of `row_ends`, followed by spare capacity.
    block: Vec<u8>,
    row_ends: Vec<usize>,
    pub metrics: WriteMetrics,
}

impl RowEncoder {
    pub fn new(dialect: &TextDialect, columns: &[Column]) -> Self {
        let quote = dialect.get_required_quote();
        let line_delimiter = (dialect.convention != ReaderConvention::HiveRecords).then_some(dialect.line_delimiter);
        let mut separators: Vec<_> =
            (1..columns.len()).map(|_| Separator::new([quote, Some(dialect.field_delimiter), quote])).collect();
        separators.push(Separator::new([quote, line_delimiter]));

        let field_encoders: Vec<_> =
            columns.iter().map(|column| FieldEncoder::new(dialect, column.hive_type)).collect();
        let tile = Tile::new(field_encoders.iter().map(|encoder| encoder.null_marker.as_str()));

        Self {
            field_encoders,
            row_prefix: Separator::new([quote]),
            separators,
            tile,
            block: Vec::new(),
            row_ends: Vec::new(),
            metrics: WriteMetrics::default(),
        }
    }

    /// Encodes `batch`. Whenever a block is full, `consume_block` receives its text and the end offset of each row.
    pub fn encode_batch(
        &mut self,
        batch: &RecordBatch,
        mut consume_block: impl FnMut(&[u8], &[usize]) -> Result<()>,
    ) -> Result<()> {
        let field_encoders = std::mem::take(&mut self.field_encoders);
        let columns: Vec<_> =
            field_encoders.iter().zip(batch.columns()).map(|(encoder, array)| encoder.scan_array(array)).collect();

        // A tile starts at a word boundary of the columns' bitmaps.
        let row_count = batch.num_rows();
        let string_bytes: usize = columns.iter().map(ScannedColumn::get_string_size).sum();
        let max_rows = (MAX_TILE_CELLS / columns.len()).min(MAX_TILE_STRING_BYTES * row_count / string_bytes.max(1));
        let tile_rows = max_rows.max(1).next_multiple_of(64);

        for first_row in (0..row_count).step_by(tile_rows) {
            self.render_tile(&columns, first_row..row_count.min(first_row + tile_rows))?;
            self.append_tile_to_block();
            if self.get_buffered_size() >= BLOCK_BYTES {
                self.flush_block(&mut consume_block)?;
            }
        }

        self.field_encoders = field_encoders;
        Ok(())
    }

    /// Returns the number of encoded bytes that have not been passed to a consumer.
    pub fn get_buffered_size(&self) -> usize {
        self.row_ends.last().copied().unwrap_or(0)
    }

    /// Passes the buffered text and the end offset of each row to `consume_block`.
    pub fn flush_block(&mut self, consume_block: impl FnOnce(&[u8], &[usize]) -> Result<()>) -> Result<()> {
        consume_block(&self.block[..self.get_buffered_size()], &self.row_ends)?;
        self.row_ends.clear();

        // Shrinks oversized buffers, so that the memory for a very large value is not retained for the rest of the job.
        for buffer in [&mut self.block, &mut self.tile.text, &mut self.tile.scratch_buffer] {
            buffer.truncate(self.tile.null_row_length + MAX_RETAINED_LENGTH);
            buffer.shrink_to(MAX_RETAINED_CAPACITY);
        }
        Ok(())
    }

    fn render_tile(&mut self, columns: &[ScannedColumn<'_>], rows: Range<usize>) -> Result<()> {
        let tile = &mut self.tile;
        let word_range = rows.start / 64..rows.end.div_ceil(64);
        let mut escape_error = None;
        tile.reset_rows(rows.len());

        for (column_index, column) in columns.iter().enumerate() {
            tile.length_bits = 0;
            let selected_rows = &column.verbatim_rows[word_range.clone()];
            column.cells.accept_visitor(VerbatimRenderer { tile, column_index, rows: rows.clone(), selected_rows });

            for_each_set_bit(column.checked_rows[word_range.clone()].iter().copied(), |row| {
                tile.set_cell(row, column_index, |output| match column.write_checked_value(rows.start + row, output) {
                    Ok(metrics) => self.metrics += metrics,
                    Err(error) => escape_error = Some(error),
                });
            });

            let length_bits = tile.length_bits | tile.null_row[column_index].length;
            self.separators[column_index].follows_narrow_values = length_bits < NARROW_COPY_BYTES as u32;
        }

        if let Some(error) = escape_error {
            return Err(error.into());
        }
        if tile.text_length > i32::MAX as usize {
            return Err(Error::new_failed("a text-encoded row exceeds the limit of 2 GiB"));
        }
        Ok(())
    }

    fn append_tile_to_block(&mut self) {
        self.tile.reserve_text(WIDE_COPY_BYTES);
        let tile = &self.tile;
        let mut end = self.get_buffered_size();

        let row_count = tile.cells.len() / tile.null_row.len();
        let separator_bytes: usize = self.separators.iter().map(|separator| separator.length).sum();
        let max_row_overhead = tile.null_row_length + self.row_prefix.length + separator_bytes;
        let max_end = end + tile.text_length + row_count * max_row_overhead + WIDE_COPY_BYTES;
        self.block.resize(max_end.max(self.block.len()), 0);

        let text = &tile.text[..];
        let block = &mut self.block[..];
        for row_cells in tile.cells.chunks_exact(tile.null_row.len()) {
            end = self.row_prefix.write_at(end, block);

            for (cell, separator) in row_cells.iter().zip(&self.separators) {
                let start = cell.start as usize;
                let length = cell.length as usize;
                if separator.follows_narrow_values {
                    block[end..end + NARROW_COPY_BYTES].copy_from_slice(&text[start..start + NARROW_COPY_BYTES]);
                } else if length <= WIDE_COPY_BYTES {
                    block[end..end + WIDE_COPY_BYTES].copy_from_slice(&text[start..start + WIDE_COPY_BYTES]);
                } else {
                    copy_long_value(&text[start..start + length], &mut block[end..]);
                }
                end = separator.write_at(end + length, block);
            }
            self.row_ends.push(end);
        }
    }
}

/// Up to three characters, padded for a fixed-size copy.
struct Separator {
    bytes: [u8; NARROW_COPY_BYTES],
    length: usize,
    /// Whether every value before the separator in the current tile is shorter than [`NARROW_COPY_BYTES`].
    follows_narrow_values: bool,
}

impl Separator {
    fn new(characters: impl IntoIterator<Item = Option<char>>) -> Self {
        let text: String = characters.into_iter().flatten().collect();
        let mut bytes = [0; NARROW_COPY_BYTES];
        bytes[..text.len()].copy_from_slice(text.as_bytes());

        Self { bytes, length: text.len(), follows_narrow_values: false }
    }

    /// Writes the separator and its padding at `offset`, and returns the offset at which the separator ends.
    #[inline(always)]
    fn write_at(&self, offset: usize, output: &mut [u8]) -> usize {
        output[offset..offset + NARROW_COPY_BYTES].copy_from_slice(&self.bytes);
        offset + self.length
    }
}

/// Copies `value` to the start of `output`. Inlining would merge the fixed-size copies into this `memcpy` call.
#[inline(never)]
fn copy_long_value(value: &[u8], output: &mut [u8]) {
    output[..value.len()].copy_from_slice(value);
}
