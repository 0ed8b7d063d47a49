//! The fast path for simple records, which have no quotes, no escaped delimiter and the expected number of fields.
//!
//! Delimiters are found with SIMD comparisons, and the fields of many records are then copied column by column. Every
//! other record is handled by the [`FieldSplitter`].

use tdferry_core::Result;
use wide::u8x16;

use super::splitter::FieldSplitter;
use crate::{
    decode::{batch_builder::BatchBuilder, column_builder::COPY_PADDING_BYTES},
    dialect::parse_rules::{TextParseRules, TextProducer},
};

/// The size of a block, which must remain in the CPU cache during the pass for each column.
const BLOCK_BYTES: usize = 128 << 10;
/// The number of bytes that one bit mask covers.
const CHUNK_BYTES: usize = 64;
/// The padding byte for the last chunk of a record. A non-ASCII byte cannot equal a special character.
const FILLER_BYTE: u8 = 0x80;

/// Buffers simple records together with the offsets of their fields.
pub struct SimdSplitter {
    /// The field delimiter, or `None` if the parse rules do not allow the fast path.
    delimiter: Option<u8>,
    quote: Option<u8>,
    escape: Option<u8>,
    should_skip_blank_rows: bool,
    field_count: usize,
    /// The records, each followed by a field delimiter.
    block: Vec<u8>,
    /// The offset of each field in `block`, followed by the offset at which the next field would start.
    field_offsets: Vec<u32>,
    line_numbers: Vec<i64>,
}

impl SimdSplitter {
    /// Creates a splitter for records with the field count that `rules` requires, or else `default_field_count`.
    pub fn new(rules: &TextParseRules, default_field_count: usize) -> Self {
        let dialect = &rules.dialect;
        let is_ascii = dialect.iter_special_characters().all(|character| character.is_ascii());
        let to_byte = |character: Option<char>| character.filter(|_| is_ascii).map(|character| character as u8);

        Self {
            delimiter: to_byte(Some(dialect.field_delimiter)).filter(|_| !rules.has_space_after_delimiter),
            quote: to_byte(dialect.get_quote()),
            escape: to_byte(dialect.escape),
            should_skip_blank_rows: rules.producer == TextProducer::Csv,
            field_count: rules.expected_field_count.unwrap_or(default_field_count),
            block: Vec::new(),
            field_offsets: vec![0],
            line_numbers: Vec::new(),
        }
    }

    /// Buffers `record`, which excludes its line delimiter. Returns false without side effects if it is not simple.
    #[inline]
    pub fn try_push_record(&mut self, record: &[u8], line_number: i64) -> bool {
        let Some(delimiter) = self.delimiter else { return false };
        let may_be_blank = || record.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace());
        if record.len() > BLOCK_BYTES || self.should_skip_blank_rows && may_be_blank() {
            return false;
        }

        let record_start = self.block.len();
        let previous_offset_count = self.field_offsets.len();
        self.block.extend_from_slice(record);
        self.block.push(delimiter);
        let record_end = self.block.len();
        self.block.extend_from_slice(&[FILLER_BYTE; CHUNK_BYTES]);

        let mut unsupported_mask = 0;
        let mut escape_carry = 0;
        for (chunk_index, chunk) in self.block[record_start..].as_chunks().0.iter().enumerate() {
            let mut delimiter_mask = match_byte(chunk, Some(delimiter));
            let escape_mask = match_byte(chunk, self.escape);
            unsupported_mask |= match_byte(chunk, self.quote) | delimiter_mask & (escape_mask << 1 | escape_carry);
            escape_carry = escape_mask >> (CHUNK_BYTES - 1);

            let base_offset = (record_start + CHUNK_BYTES * chunk_index + 1) as u32;
            self.field_offsets.extend((0..delimiter_mask.count_ones()).map(|_| {
                let delimiter_index = delimiter_mask.trailing_zeros();
                delimiter_mask &= delimiter_mask.wrapping_sub(1);
                base_offset + delimiter_index
            }));
        }

        if unsupported_mask != 0 || self.field_offsets.len() - previous_offset_count != self.field_count {
            self.block.truncate(record_start);
            self.field_offsets.truncate(previous_offset_count);
            return false;
        }

        self.block.truncate(record_end);
        self.line_numbers.push(line_number);
        true
    }

    pub fn is_full(&self) -> bool {
        self.block.len() >= BLOCK_BYTES
    }

    /// Moves the buffered records to `batch`. `splitter` supplies the null markers and removes escapes.
    pub fn drain_into(&mut self, splitter: &FieldSplitter<'_>, batch: &mut BatchBuilder<'_>) -> Result<()> {
        if self.line_numbers.is_empty() {
            return Ok(());
        }

        let block_length = self.block.len();
        self.block.extend_from_slice(&[0; COPY_PADDING_BYTES]);

        for field_index in 0..self.field_count {
            let Some(builder) = batch.get_builder(field_index) else { continue };
            let spans = (0..self.line_numbers.len()).map(|row| {
                let offsets = &self.field_offsets[row * self.field_count + field_index..][..2];
                offsets[0] as usize..offsets[1] as usize - 1
            });
            splitter.append_column(&self.block, spans, field_index, builder);
        }

        self.block.clear();
        self.field_offsets.truncate(1);
        batch.pending.line_numbers.append(&mut self.line_numbers);
        batch.flush_if_full(block_length)
    }
}

/// Returns a mask with a bit for each position at which `chunk` contains `byte`.
#[inline(always)]
fn match_byte(chunk: &[u8; CHUNK_BYTES], byte: Option<u8>) -> u64 {
    let Some(needle) = byte.map(u8x16::splat) else { return 0 };

    let vectors = chunk.as_chunks::<16>().0.iter().rev();
    vectors.fold(0, |mask, &vector| mask << 16 | u64::from(u8x16::from_array(vector).simd_eq(needle).to_bitmask()))
}
