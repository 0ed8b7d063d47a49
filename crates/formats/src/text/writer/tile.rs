//! A tile: the rendered values of as many rows as fit in the CPU cache.

use std::ops::Range;

use tdferry_core::render::{ColumnVisitor, RenderBuffer};

use crate::primitives::non_null_values::for_each_set_bit;

/// The position of one cell's text in [`Tile::text`].
#[derive(Clone, Copy)]
pub struct CellSpan {
    pub start: u32,
    pub length: u32,
}

/// The text of some rows, stored column by column.
#[derive(Default)]
pub struct Tile {
    /// Each column's null marker, followed by the values. The bytes after the first `text_length` are spare capacity.
    pub text: Vec<u8>,
    pub text_length: usize,
    /// The cells of a row of NULLs.
    pub null_row: Vec<CellSpan>,
    /// The total length of the null markers.
    pub null_row_length: usize,
    /// The cells in row-major order.
    pub cells: Vec<CellSpan>,
    /// The bitwise OR of the value lengths of the last rendered column.
    pub length_bits: u32,
    pub scratch_buffer: Vec<u8>,
}

impl Tile {
    /// Creates a tile with one column for each of `null_markers`.
    pub fn new<'a>(null_markers: impl Iterator<Item = &'a str>) -> Self {
        let mut tile = Self::default();
        tile.null_row = null_markers.map(|marker| tile.append_text(marker.as_bytes())).collect();
        tile.null_row_length = tile.text_length;
        tile
    }

    /// Replaces the contents with `row_count` rows of NULLs.
    pub fn reset_rows(&mut self, row_count: usize) {
        self.text_length = self.null_row_length;
        self.cells.clear();
        for _ in 0..row_count {
            self.cells.extend_from_slice(&self.null_row);
        }
    }

    /// Ensures that `text` has `byte_count` bytes after `text_length`.
    pub fn reserve_text(&mut self, byte_count: usize) {
        self.text.resize(self.text.len().max(self.text_length + byte_count), 0);
    }

    /// Sets one cell to the text that `write_value` appends.
    pub fn set_cell(&mut self, row: usize, column_index: usize, write_value: impl FnOnce(&mut Vec<u8>)) {
        let mut value = std::mem::take(&mut self.scratch_buffer);
        value.clear();
        write_value(&mut value);

        self.cells[row * self.null_row.len() + column_index] = self.append_text(&value);
        self.length_bits |= value.len() as u32;
        self.scratch_buffer = value;
    }

    fn append_text(&mut self, bytes: &[u8]) -> CellSpan {
        let start = self.text_length;
        self.reserve_text(bytes.len());
        self.text[start..][..bytes.len()].copy_from_slice(bytes);
        self.text_length += bytes.len();

        CellSpan { start: start as u32, length: bytes.len() as u32 }
    }
}

/// Renders the values of one column that need no escaping into a tile.
pub struct VerbatimRenderer<'a> {
    pub tile: &'a mut Tile,
    pub column_index: usize,
    /// The range of batch rows that the tile contains.
    pub rows: Range<usize>,
    /// A bitmap of the tile's rows to render.
    pub selected_rows: &'a [u64],
}

impl ColumnVisitor for VerbatimRenderer<'_> {
    #[inline(never)]
    fn visit_bounded(self, render: impl Fn(usize, &mut RenderBuffer) -> usize) {
        self.tile.reserve_text(self.rows.len() * size_of::<RenderBuffer>());
        let column_count = self.tile.null_row.len();
        let first_row = self.rows.start;
        let text = &mut self.tile.text[..];
        let cells = &mut self.tile.cells[self.column_index..];
        let mut end = self.tile.text_length;
        let mut length_bits = 0;

        for_each_set_bit(self.selected_rows.iter().copied(), |row| {
            let window = text[end..].first_chunk_mut().expect("a window was reserved for each row");
            let length = render(first_row + row, window);
            cells[row * column_count] = CellSpan { start: end as u32, length: length as u32 };
            end += length;
            length_bits |= length;
        });

        self.tile.text_length = end;
        self.tile.length_bits = length_bits as u32;
    }

    fn visit_unbounded(self, render: impl Fn(usize, &mut Vec<u8>)) {
        for_each_set_bit(self.selected_rows.iter().copied(), |row| {
            self.tile.set_cell(row, self.column_index, |output| render(self.rows.start + row, output));
        });
    }

    fn visit_text(self, offsets: &[i32], data: &[u8]) {
        let offsets = &offsets[self.rows.start..=self.rows.end];
        let text_start = self.tile.append_text(&data[offsets[0] as usize..offsets[self.rows.len()] as usize]).start;
        let column_count = self.tile.null_row.len();
        let cells = &mut self.tile.cells[self.column_index..];
        let mut length_bits = 0;

        for_each_set_bit(self.selected_rows.iter().copied(), |row| {
            let length = (offsets[row + 1] - offsets[row]) as u32;
            cells[row * column_count] = CellSpan { start: text_start + (offsets[row] - offsets[0]) as u32, length };
            length_bits |= length;
        });

        self.tile.length_bits = length_bits;
    }
}
