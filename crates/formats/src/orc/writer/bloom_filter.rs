//! Builds one Bloom filter for each row group, with the hash functions that Apache ORC's readers use.

use std::f64::consts::LN_2;

use arrow_array::Array;
use orc_rust::proto;
use serde::{Deserialize, Serialize};
use tdferry_core::render::ColumnView;

use super::ROW_GROUP_ROWS;
use crate::{primitives::time_units::MICROS_PER_MILLI, properties::HiveProperties};

const DEFAULT_FALSE_POSITIVE_RATE: f64 = 0.01;
const MIN_FALSE_POSITIVE_RATE: f64 = 1e-9;
const MURMUR3_SEED: u64 = 104_729;

/// The columns that have Bloom filters, and the size of each filter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BloomFilterOptions {
    #[serde(rename = "columns")]
    column_names: Vec<String>,
    /// The size of a filter in 64-bit words.
    #[serde(rename = "words")]
    word_count: usize,
}

impl BloomFilterOptions {
    /// Returns the filters that a table's `properties` request, if any.
    pub(crate) fn from_properties(properties: &HiveProperties) -> Option<Self> {
        let column_list = properties.get("orc.bloom.filter.columns")?;
        let column_names = column_list.split(',').map(|name| name.trim().trim_matches('`').to_lowercase()).collect();

        let false_positive_rate = (properties.get("orc.bloom.filter.fpp"))
            .and_then(|text| text.trim().parse::<f64>().ok())
            .filter(|rate| (MIN_FALSE_POSITIVE_RATE..1.0).contains(rate))
            .unwrap_or(DEFAULT_FALSE_POSITIVE_RATE);
        let bit_count = -(ROW_GROUP_ROWS as f64) * false_positive_rate.ln() / (LN_2 * LN_2);

        Some(Self { column_names, word_count: bit_count as usize / 64 + 1 })
    }

    /// Returns a writer if Bloom filters are enabled for `column_name`.
    pub(super) fn create_writer(&self, column_name: &str) -> Option<BloomFilterWriter> {
        if !self.column_names.iter().any(|name| name == column_name || name == "*") {
            return None;
        }

        let bits_per_row = (64 * self.word_count) as f64 / ROW_GROUP_ROWS as f64;
        let hash_count = (bits_per_row * LN_2).round().max(1.0) as i32;
        Some(BloomFilterWriter { filter_bytes: 8 * self.word_count, hash_count, filters: Vec::new() })
    }
}

/// The Bloom filters of one column in the current stripe.
pub struct BloomFilterWriter {
    filter_bytes: usize,
    hash_count: i32,
    /// The bit set of each row group.
    filters: Vec<Vec<u8>>,
}

impl BloomFilterWriter {
    pub fn start_row_group(&mut self) {
        self.filters.push(vec![0; self.filter_bytes]);
    }

    pub fn get_byte_size(&self) -> usize {
        self.filters.len() * self.filter_bytes
    }

    /// Inserts the non-null values of `array` into the filter of the current row group. `cells` is a view of `array`.
    pub fn insert_values(&mut self, array: &dyn Array, cells: &ColumnView<'_>) {
        let hash_count = self.hash_count;
        let filter = self.filters.last_mut().expect("a row group is open");
        let bit_count = 8 * filter.len() as u32;
        let mut insert_hash = |hash: i64| {
            for round in 1..=hash_count {
                let combined = (hash as i32).wrapping_add(round.wrapping_mul((hash >> 32) as i32));
                let bit_index = (if combined < 0 { !combined } else { combined }).cast_unsigned() % bit_count;
                filter[bit_index as usize / 8] |= 1 << (bit_index % 8);
            }
        };

        let mut decimal_text = Vec::new();
        for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
            match *cells {
                ColumnView::Boolean(values) => insert_hash(hash_integer(values.value(row).into())),
                ColumnView::TinyInt(values) => insert_hash(hash_integer(values[row].into())),
                ColumnView::SmallInt(values) => insert_hash(hash_integer(values[row].into())),
                ColumnView::Int(values) | ColumnView::Date(values) => insert_hash(hash_integer(values[row].into())),
                ColumnView::BigInt(values) => insert_hash(hash_integer(values[row])),
                ColumnView::Timestamp(values) => insert_hash(hash_integer(values[row].div_euclid(MICROS_PER_MILLI))),
                ColumnView::Float(values) => hash_equal_doubles(values[row].into()).for_each(&mut insert_hash),
                ColumnView::Double(values) => hash_equal_doubles(values[row]).for_each(&mut insert_hash),
                ColumnView::Text(values) => insert_hash(hash_bytes(values.value(row).as_bytes())),
                ColumnView::Binary(values) => insert_hash(hash_bytes(values.value(row))),
                ColumnView::Decimal(..) => {
                    decimal_text.clear();
                    cells.append_normalized_value(row, &mut decimal_text);
                    insert_hash(hash_bytes(&decimal_text));
                }
            }
        }
    }

    pub fn finish_stripe(&mut self) -> proto::BloomFilterIndex {
        let filters = self.filters.drain(..).map(|bit_set| proto::BloomFilter {
            num_hash_functions: Some(self.hash_count.cast_unsigned()),
            utf8bitset: Some(bit_set),
            ..Default::default()
        });
        proto::BloomFilterIndex { bloom_filter: filters.collect() }
    }
}

/// Returns each hash with which a reader may probe for `value`. Zero has two signs, and Java has one canonical NaN.
fn hash_equal_doubles(value: f64) -> impl Iterator<Item = i64> {
    let canonical_value = if value.is_nan() { f64::NAN } else { value };
    let negated_zero = (value == 0.0).then_some(-value);

    std::iter::once(canonical_value).chain(negated_zero).map(|value| hash_integer(value.to_bits().cast_signed()))
}

/// Computes Thomas Wang's 64-bit hash, with the arithmetic shifts of ORC's Java implementation.
fn hash_integer(mut key: i64) -> i64 {
    key = (!key).wrapping_add(key << 21);
    key = (key ^ key >> 24).wrapping_mul(265);
    key = (key ^ key >> 14).wrapping_mul(21);
    (key ^ key >> 28).wrapping_mul(1 + (1 << 31))
}

/// Computes ORC's single-lane variant of Murmur3, which no library implements.
fn hash_bytes(bytes: &[u8]) -> i64 {
    let mix_word =
        |word: u64| word.wrapping_mul(0x87c3_7b91_1142_53d5).rotate_left(31).wrapping_mul(0x4cf5_ad43_2745_937f);
    let (words, remainder) = bytes.as_chunks();

    let mut hash = MURMUR3_SEED;
    for &word in words {
        hash = (hash ^ mix_word(u64::from_le_bytes(word))).rotate_left(27).wrapping_mul(5).wrapping_add(0x52dc_e729);
    }
    let last_word = remainder.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    hash ^= mix_word(last_word) ^ bytes.len() as u64;

    hash = (hash ^ hash >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
    hash = (hash ^ hash >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    (hash ^ hash >> 33).cast_signed()
}
