//! Encodes the values of a column's current page as dictionary IDs, or as PLAIN if the cardinality is high.

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use parquet::basic::Encoding;
use tdferry_core::{HiveType, render::ColumnView, temporal::MICROS_PER_DAY};

use super::rle_hybrid::write_dictionary_ids;
use crate::{
    encode::{column_statistics::ValueAggregates, dictionary::Dictionary},
    parquet::schema::get_decimal_width,
    primitives::{
        non_null_values::{ValueSpan, collect_value_spans, drop_nulls},
        time_units::NANOS_PER_MICRO,
    },
};

const JULIAN_DAY_OF_1970: i64 = 2_440_588;
const INT32_BYTES: usize = 4;
const INT64_BYTES: usize = 8;
const INT96_BYTES: usize = 12;
/// The maximum capacity that the page buffer retains after a very large value.
const MAX_RETAINED_CAPACITY: usize = 1 << 20;

/// The body of a dictionary page.
pub struct EncodedDictionary {
    pub entries: Vec<u8>,
    pub entry_count: u32,
}

/// The non-null values of the current page, and the dictionary of the current row group.
pub struct PageValueEncoder {
    hive_type: HiveType,
    dictionary: Dictionary,
    /// Whether new values are added to the dictionary.
    is_dictionary_enabled: bool,
    /// The number of values of the row group that were looked up in the dictionary.
    dictionary_value_count: usize,
    dictionary_ids: Vec<u32>,
    plain_bytes: Vec<u8>,
    booleans: BooleanBufferBuilder,
}

impl PageValueEncoder {
    pub fn new(hive_type: HiveType) -> Self {
        Self {
            hive_type,
            dictionary: Dictionary::default(),
            is_dictionary_enabled: hive_type != HiveType::Boolean,
            dictionary_value_count: 0,
            dictionary_ids: Vec::new(),
            plain_bytes: Vec::new(),
            booleans: BooleanBufferBuilder::new(0),
        }
    }

    /// Appends the non-null values and returns their aggregates, except for dictionary-encoded strings.
    pub fn write_values(&mut self, cells: &ColumnView<'_>, nulls: Option<&NullBuffer>) -> ValueAggregates {
        match *cells {
            ColumnView::Boolean(array) => {
                let values: Vec<bool> = array.iter().flatten().collect();
                self.booleans.append_slice(&values);
                ValueAggregates::from_integers(&values)
            }
            ColumnView::TinyInt(values) => self.write_integers(&drop_nulls(values, nulls), INT32_BYTES),
            ColumnView::SmallInt(values) => self.write_integers(&drop_nulls(values, nulls), INT32_BYTES),
            ColumnView::Int(values) | ColumnView::Date(values) => {
                self.write_integers(&drop_nulls(values, nulls), INT32_BYTES)
            }
            ColumnView::BigInt(values) => self.write_integers(&drop_nulls(values, nulls), INT64_BYTES),
            ColumnView::Float(values) => {
                let values = drop_nulls(values, nulls);
                self.write_fixed_width(values.iter().map(|value| value.to_bits().into()), size_of::<f32>());
                ValueAggregates::from_floats(values.iter().map(|&value| value.into()))
            }
            ColumnView::Double(values) => {
                let values = drop_nulls(values, nulls);
                self.write_fixed_width(values.iter().map(|value| value.to_bits().into()), size_of::<f64>());
                ValueAggregates::from_floats(values.iter().copied())
            }
            ColumnView::Decimal(values, _) => {
                let values = drop_nulls(values, nulls);
                let width = get_decimal_width(self.hive_type);
                let to_big_endian = |value: &i128| value.cast_unsigned().swap_bytes() >> (128 - 8 * width);
                self.write_fixed_width(values.iter().map(to_big_endian), width);
                ValueAggregates::from_decimals(&values)
            }
            ColumnView::Timestamp(values) => {
                // INT96 has no defined order, so it has no bounds.
                self.write_fixed_width(
                    drop_nulls(values, nulls).iter().map(|&micros| encode_int96(micros)),
                    INT96_BYTES,
                );
                ValueAggregates::Empty
            }
            ColumnView::Text(array) => {
                self.write_byte_arrays(collect_value_spans(array.value_offsets(), nulls), array.value_data())
            }
            ColumnView::Binary(array) => {
                self.write_byte_arrays(collect_value_spans(array.value_offsets(), nulls), array.value_data())
            }
        }
    }

    /// Returns the bounds of the dictionary-encoded strings of the current page. Each distinct string is compared once.
    pub fn aggregate_dictionary_strings(&self) -> ValueAggregates {
        if !is_byte_array(self.hive_type) {
            return ValueAggregates::Empty;
        }

        let mut is_referenced = vec![false; self.dictionary.len()];
        for &id in &self.dictionary_ids {
            is_referenced[id as usize] = true;
        }

        let referenced_ids = (0..).zip(is_referenced).filter(|&(_, is_referenced)| is_referenced);
        ValueAggregates::from_bytes(referenced_ids.map(|(id, _)| self.dictionary.get_entry(id)), 0)
    }

    /// Returns the bytes that the current page occupies in memory.
    pub fn get_page_size(&self) -> usize {
        self.plain_bytes.len() + size_of_val(&self.dictionary_ids[..])
    }

    pub fn estimate_dictionary_memory(&self) -> usize {
        self.dictionary.estimate_memory()
    }

    /// Returns true if the entries of the dictionary exceed `max_bytes`, or if nearly every value is distinct.
    pub fn should_fall_back_to_plain(&self, max_bytes: usize) -> bool {
        self.is_dictionary_enabled
            && (self.dictionary.get_data_size() > max_bytes
                || self.dictionary.should_fall_back(self.dictionary_value_count))
    }

    /// Switches the current page and the following ones to PLAIN encoding.
    pub fn fall_back_to_plain(&mut self) {
        self.is_dictionary_enabled = false;
        for id in std::mem::take(&mut self.dictionary_ids) {
            write_plain_entry(self.hive_type, self.dictionary.get_entry(id), &mut self.plain_bytes);
        }
    }

    /// Moves the values of the current page to `output`, and returns their encoding.
    pub fn finish_page(&mut self, output: &mut Vec<u8>) -> Encoding {
        if self.dictionary_ids.is_empty() {
            output.append(&mut self.plain_bytes);
            output.extend_from_slice(self.booleans.finish().values());
            self.plain_bytes.shrink_to(MAX_RETAINED_CAPACITY);
            return Encoding::PLAIN;
        }

        write_dictionary_ids(&self.dictionary_ids, self.dictionary.len(), output);
        self.dictionary_ids.clear();
        Encoding::PLAIN_DICTIONARY
    }

    /// Resets the dictionary for the next row group, and returns its entries if it `is_referenced` by a page.
    pub fn take_dictionary(&mut self, is_referenced: bool) -> Option<EncodedDictionary> {
        let dictionary = std::mem::take(&mut self.dictionary);
        self.dictionary_value_count = 0;
        if !is_referenced {
            return None;
        }

        // Dictionary encoding is re-enabled if it was effective for some pages.
        self.is_dictionary_enabled = true;

        let entry_count = dictionary.len() as u32;
        let mut entries = Vec::new();
        for id in 0..entry_count {
            write_plain_entry(self.hive_type, dictionary.get_entry(id), &mut entries);
        }
        Some(EncodedDictionary { entries, entry_count })
    }

    fn write_integers<T: Copy + Ord + Into<i64>>(&mut self, values: &[T], width: usize) -> ValueAggregates {
        self.write_fixed_width(values.iter().map(|&value| value.into().cast_unsigned().into()), width);
        ValueAggregates::from_integers(values)
    }

    /// Appends the lowest `width` bytes of each value.
    fn write_fixed_width(&mut self, values: impl ExactSizeIterator<Item = u128>, width: usize) {
        if self.is_dictionary_enabled {
            self.dictionary_value_count += values.len();
            self.dictionary_ids.extend(values.map(|value| self.dictionary.intern_fixed(value, width)));
            return;
        }

        // Each value is written with a 16-byte store, and the next value overwrites the excess bytes.
        let start = self.plain_bytes.len();
        let end = start + values.len() * width;
        self.plain_bytes.resize(end + size_of::<u128>(), 0);
        for (index, value) in values.enumerate() {
            self.plain_bytes[start + index * width..][..size_of::<u128>()].copy_from_slice(&value.to_le_bytes());
        }
        self.plain_bytes.truncate(end);
    }

    fn write_byte_arrays(&mut self, mut spans: Vec<ValueSpan>, data: &[u8]) -> ValueAggregates {
        // Hive stores CHAR without its padding, and trims the constants of its filters to match.
        if matches!(self.hive_type, HiveType::Char(_)) {
            for span in &mut spans {
                span.end -= count_trailing_spaces(span.get_bytes(data));
            }
        }

        if self.is_dictionary_enabled {
            self.dictionary_value_count += spans.len();
            self.dictionary_ids.extend(spans.iter().map(|&span| self.dictionary.intern_bytes(data, span)));
            return ValueAggregates::Empty;
        }

        for span in &spans {
            write_byte_array(span.get_bytes(data), &mut self.plain_bytes);
        }
        ValueAggregates::from_bytes(spans.iter().map(|span| span.get_bytes(data)), 0)
    }
}

fn is_byte_array(hive_type: HiveType) -> bool {
    hive_type.is_text() || hive_type == HiveType::Binary
}

fn write_plain_entry(hive_type: HiveType, entry: &[u8], output: &mut Vec<u8>) {
    if is_byte_array(hive_type) { write_byte_array(entry, output) } else { output.extend_from_slice(entry) }
}

#[inline]
fn write_byte_array(value: &[u8], output: &mut Vec<u8>) {
    output.extend_from_slice(&(value.len() as u32).to_le_bytes());
    output.extend_from_slice(value);
}

/// Counts trailing spaces eight bytes at a time, because padding is often most of a CHAR value.
#[inline]
fn count_trailing_spaces(value: &[u8]) -> usize {
    const EIGHT_SPACES: u64 = u64::from_le_bytes([b' '; 8]);
    let mut prefix = value;

    while let Some((shorter_prefix, &last_word)) = prefix.split_last_chunk() {
        let difference = u64::from_le_bytes(last_word) ^ EIGHT_SPACES;
        if difference != 0 {
            return value.len() - prefix.len() + difference.leading_zeros() as usize / 8;
        }
        prefix = shorter_prefix;
    }
    value.len() - prefix.iter().rposition(|&byte| byte != b' ').map_or(0, |last_index| last_index + 1)
}

/// Returns the nanoseconds of the day in the low 64 bits, followed by the Julian day number.
#[inline]
fn encode_int96(micros: i64) -> u128 {
    let julian_day = micros.div_euclid(MICROS_PER_DAY) + JULIAN_DAY_OF_1970;
    let nanos_of_day = micros.rem_euclid(MICROS_PER_DAY) * NANOS_PER_MICRO;
    u128::from(julian_day.cast_unsigned()) << 64 | u128::from(nanos_of_day.cast_unsigned())
}
