//! Encodes the values of one column as text.
//!
//! Each batch is scanned once for special characters, so that most values are copied without a per-value check.

use std::borrow::Cow;

use arrow_array::{Array, RecordBatch, StringArray};
use base64::{Engine, prelude::BASE64_STANDARD};
use tdferry_core::{BadValue, BadValueKind, Column, HiveType, render::ColumnView};

use super::escape::{BYTE_ORDER_MARK_CHARACTER, EscapeError, write_escaped};
use crate::{
    dialect::{
        HIVE_FIELD_DELIMITER, HIVE_NULL_MARKER, ReaderConvention, TextDialect, is_parsable_as_value, is_value_character,
    },
    encode::WriteMetrics,
    primitives::non_null_values::for_each_set_bit,
};

/// The characters that `TextDialect::delimiter_replacement` replaces.
const HIVE_DELIMITERS: [char; 3] = ['\n', '\r', HIVE_FIELD_DELIMITER];

/// A dialect applied to the type of one column.
pub struct FieldEncoder {
    dialect: TextDialect,
    hive_type: HiveType,
    pub null_marker: String,
    /// The first byte of each character that may have to be escaped in a string.
    special_bytes: Vec<u8>,
    /// Whether every value must be checked, if the column is not a string column.
    must_check_non_strings: bool,
}

impl FieldEncoder {
    pub fn new(dialect: &TextDialect, hive_type: HiveType) -> Self {
        let null_marker = dialect.get_null_marker(hive_type).to_owned();
        let must_check_non_strings = dialect.iter_special_characters().any(is_value_character)
            || match hive_type {
                HiveType::Binary => dialect.is_for_hive() || null_marker.chars().all(is_value_character),
                _ => is_parsable_as_value(&null_marker),
            };

        let mut special_characters: Vec<char> = dialect.iter_special_characters().chain(['\n', '\r']).collect();
        if dialect.delimiter_replacement.is_some() {
            special_characters.extend(HIVE_DELIMITERS);
        }
        if dialect.convention == ReaderConvention::HiveLines {
            special_characters.push(BYTE_ORDER_MARK_CHARACTER);
        }

        let mut special_bytes: Vec<u8> =
            special_characters.iter().map(|character| character.encode_utf8(&mut [0; 4]).as_bytes()[0]).collect();
        special_bytes.sort_unstable();
        special_bytes.dedup();

        Self { dialect: dialect.clone(), hive_type, null_marker, special_bytes, must_check_non_strings }
    }

    /// Finds the rows of `array` that may need escaping.
    pub fn scan_array<'a>(&'a self, array: &'a dyn Array) -> ScannedColumn<'a> {
        let cells = ColumnView::new(array, self.hive_type);
        let mut verbatim_rows = collect_validity_words(array);
        let mut checked_rows = vec![0; verbatim_rows.len()];

        match cells {
            ColumnView::Text(strings) => {
                self.find_special_rows(strings, |row| checked_rows[row / 64] |= 1 << (row % 64))
            }
            _ if self.must_check_non_strings => checked_rows.fill(u64::MAX),
            _ => {}
        }

        for (verbatim_word, checked_word) in verbatim_rows.iter_mut().zip(&mut checked_rows) {
            *checked_word &= *verbatim_word;
            *verbatim_word &= !*checked_word;
        }
        ScannedColumn { encoder: self, cells, verbatim_rows, checked_rows }
    }

    /// Calls `mark_row` for each row that may contain a special character or equal the null marker.
    fn find_special_rows(&self, strings: &StringArray, mut mark_row: impl FnMut(usize)) {
        let offsets = strings.value_offsets();
        let first_offset = offsets[0] as usize;
        let data = &strings.value_data()[first_offset..offsets[strings.len()] as usize];

        let mut mark_rows_at = |byte_indices: &mut dyn Iterator<Item = usize>| {
            let mut row = 0;
            for byte_index in byte_indices {
                row += offsets[row + 1..].iter().take_while(|&&end| end as usize <= first_offset + byte_index).count();
                mark_row(row);
            }
        };

        for needles in self.special_bytes.chunks(3) {
            let get_needle = |index: usize| needles[index % needles.len()];
            mark_rows_at(&mut memchr::memchr3_iter(get_needle(0), get_needle(1), get_needle(2), data));
        }

        if let Some(last_index) = self.null_marker.len().checked_sub(1) {
            // A match that starts in the previous value can overlap a full-value match, but its last byte is in the
            // same row.
            mark_rows_at(&mut memchr::memmem::find_iter(data, &self.null_marker).map(|start| start + last_index));
            return;
        }

        for (row, length) in strings.offsets().lengths().enumerate() {
            if length == 0 {
                mark_row(row);
            }
        }
    }
}

/// Returns a bitmap of the non-null rows of `array`.
fn collect_validity_words(array: &dyn Array) -> Vec<u64> {
    if let Some(nulls) = array.nulls() {
        return nulls.inner().bit_chunks().iter_padded().collect();
    }

    let row_count = array.len();
    (0..row_count).step_by(64).map(|first_row| u64::MAX >> (first_row + 64).saturating_sub(row_count)).collect()
}

/// One column of one batch, with its rows classified. A row that is in neither bitmap is NULL.
pub struct ScannedColumn<'a> {
    encoder: &'a FieldEncoder,
    pub cells: ColumnView<'a>,
    /// A bitmap of the rows that are written without escaping.
    pub verbatim_rows: Vec<u64>,
    /// A bitmap of the rows that must be written with [`Self::write_checked_value`].
    pub checked_rows: Vec<u64>,
}

impl ScannedColumn<'_> {
    /// Returns the total length of the values of a string column, and 0 for any other column.
    pub fn get_string_size(&self) -> usize {
        let ColumnView::Text(strings) = self.cells else { return 0 };
        (strings.value_offsets()[strings.len()] - strings.value_offsets()[0]) as usize
    }

    /// Appends each of the `row_count` values to `output`, and its length to `lengths`.
    pub fn write_cells(
        &self,
        row_count: usize,
        output: &mut Vec<u8>,
        lengths: &mut Vec<u32>,
    ) -> Result<(), EscapeError> {
        let is_set = |bitmap: &[u64], row: usize| bitmap[row / 64] >> (row % 64) & 1 == 1;

        for row in 0..row_count {
            let start = output.len();
            if is_set(&self.verbatim_rows, row) {
                self.cells.append_value(row, output);
            } else if is_set(&self.checked_rows, row) {
                self.write_checked_value(row, output)?;
            } else {
                output.extend_from_slice(self.encoder.null_marker.as_bytes());
            }
            lengths.push((output.len() - start) as u32);
        }
        Ok(())
    }

    /// Appends the value of `row`, escaped and quoted as required.
    pub fn write_checked_value(&self, row: usize, output: &mut Vec<u8>) -> Result<WriteMetrics, EscapeError> {
        let FieldEncoder { dialect, hive_type, null_marker, .. } = self.encoder;
        let value = match &self.cells {
            ColumnView::Text(strings) => match &dialect.delimiter_replacement {
                Some(replacement) => strings.value(row).replace(HIVE_DELIMITERS, replacement).into(),
                None => Cow::Borrowed(strings.value(row)),
            },
            ColumnView::Binary(values) if dialect.is_for_hive() => BASE64_STANDARD.encode(values.value(row)).into(),
            cells => cells.format_value(row).into(),
        };

        write_escaped(dialect, &value, null_marker, hive_type.is_text(), output)
    }
}

/// Appends to `bad_values` the values of `batch` that `dialect` cannot represent.
///
/// `is_declared` is true if an existing table declares the dialect, and selects the wording.
pub fn find_unwritable_text(
    dialect: &TextDialect,
    is_declared: bool,
    columns: &[Column],
    batch: &RecordBatch,
    bad_values: &mut Vec<BadValue>,
) {
    let can_escape_any_value = dialect.escape == Some('\\')
        && dialect.null_string == HIVE_NULL_MARKER
        && dialect.null_non_string == HIVE_NULL_MARKER;
    if can_escape_any_value || dialect.get_optional_quote().is_some() {
        return;
    }

    let mut scratch_buffer = Vec::new();
    for (column_index, array) in batch.columns().iter().enumerate() {
        let encoder = FieldEncoder::new(dialect, columns[column_index].hive_type);
        let column = encoder.scan_array(array);

        for_each_set_bit(column.checked_rows.iter().copied(), |row| {
            scratch_buffer.clear();
            if let Err(error) = column.write_checked_value(row, &mut scratch_buffer) {
                bad_values.push(BadValue {
                    kind: BadValueKind::Invalid,
                    row_index: row,
                    column_index,
                    text: Some(column.cells.format_value(row)),
                    reason: error.describe_reason(is_declared).into(),
                    hint: Some(error.get_hint(is_declared)),
                });
            }
        });
    }
}
