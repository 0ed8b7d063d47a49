//! Deduplicates rows at the watermark's value by content hash, to distinguish late rows from already loaded rows.

use std::slice;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, cast::AsArray};
use foldhash::HashMap;
use parking_lot::Mutex;
use tdferry_core::{
    CancellationToken, Column, Error, HiveType, Result, convert::ColumnBuilder, decimal, temporal,
    threads::map_in_parallel,
};
use tdferry_table::{Watermark, scan::TableScan};

use super::hash::hash_rows;
use crate::{
    limits::ResourceLimits,
    mapping::{InputOptions, StrictReader},
};

/// The size of a serialized entry: a hash and a row count, both little-endian.
const ENTRY_BYTES: usize = size_of::<u128>() + size_of::<u32>();
/// The precision with which a NUMBER in a text column is compared.
const NUMBER_PRECISION: u8 = 38;
/// The scale with which a NUMBER in a text column is compared.
const NUMBER_SCALE: u8 = 9;

/// The parameters of a search for the loaded rows that have a watermark's value.
pub struct BoundaryScan<'a> {
    /// The name of the source, for messages.
    pub source_name: &'a str,
    /// The imported columns.
    pub columns: &'a [Column],
    /// The limits of the job.
    pub limits: &'a ResourceLimits,
    /// The watermark whose upper bound is searched for.
    pub watermark: &'a Watermark,
    /// False if the watermark was recorded for a directory other than the current target.
    pub is_same_target: bool,
}

/// Finds the rows whose check column has a watermark's value.
pub struct WatermarkMatcher<'a> {
    /// The index of the check column.
    pub column_index: usize,
    column: &'a Column,
    /// The comparison key of the watermark's upper bound.
    watermark_key: u128,
}

impl<'a> WatermarkMatcher<'a> {
    /// Fails unless `columns` contains the check column of `watermark` with its default Hive type.
    pub fn new(columns: &'a [Column], watermark: &Watermark) -> Result<Self> {
        let column_index = columns.iter().position(|column| {
            column.source.name == watermark.column
                && column.hive_type == column.source.source_type.to_default_hive_type()
        });
        let Some(column_index) = column_index else {
            let reason = format!("{} is not imported with its default type", watermark.column);
            return Err(build_late_rows_error(watermark, &reason));
        };

        let column = &columns[column_index];
        let mut builder = ColumnBuilder::new(0, column);
        builder.push_text([Some(watermark.upper_bound.as_bytes())].into_iter());
        let watermark_key = compute_comparison_keys(&builder.finish_array(&mut Vec::new()), column.hive_type)[0];

        Ok(Self { column_index, column, watermark_key })
    }

    /// Returns, for each of the check column's `values`, whether it equals the watermark's value.
    pub fn match_values(&self, values: &ArrayRef) -> Vec<bool> {
        let keys = compute_comparison_keys(values, self.column.hive_type);
        keys.into_iter().map(|key| key == self.watermark_key).collect()
    }
}

/// Returns a key for each of `values`, such that equal values have equal keys.
///
/// Text is parsed first, because a zoned timestamp or a NUMBER has many representations.
fn compute_comparison_keys(values: &ArrayRef, hive_type: HiveType) -> Vec<u128> {
    let Some(texts) = values.as_string_opt::<i32>() else {
        return hash_rows(slice::from_ref(values), [hive_type].into_iter());
    };

    texts.iter().map(|text| text.and_then(parse_timestamp_or_number).unwrap_or(i128::MIN).cast_unsigned()).collect()
}

fn parse_timestamp_or_number(text: &str) -> Option<i128> {
    match temporal::parse_timestamp(text.as_bytes()) {
        Ok(micros) => Some(micros.into()),
        Err(_) => decimal::parse_unscaled(text.as_bytes(), NUMBER_PRECISION, NUMBER_SCALE).ok(),
    }
}

fn build_late_rows_error(watermark: &Watermark, reason: &str) -> Error {
    Error::new_failed(format!(
        "more rows were inserted with {} = {}, and cannot be distinguished from the loaded rows: {reason}",
        watermark.column, watermark.upper_bound
    ))
    .with_hint(
        "Add --merge-key. Or, to continue without the late rows, specify the watermark as --last-value with \
         --ignore-watermark.",
    )
}

/// The multiset of the hashes of the loaded rows that have a watermark's value.
#[derive(Default)]
pub struct BoundaryRowHashes {
    row_counts_by_hash: HashMap<u128, u32>,
}

impl BoundaryRowHashes {
    /// Reads the files that `list_files` returns, and hashes the rows that have the value of `scan.watermark`.
    pub fn read_from_files(
        scan: &BoundaryScan<'_>,
        list_files: impl FnOnce() -> Result<TableScan>,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let watermark = scan.watermark;
        let matcher = WatermarkMatcher::new(scan.columns, watermark)?;
        let reader =
            StrictReader::with_hive_types(scan.source_name, scan.columns, InputOptions::default(), scan.limits);
        let inputs = list_files().map_err(|error| build_late_rows_error(watermark, &error.message()))?;

        let hashes = Mutex::new(Self::default());
        map_in_parallel(&inputs.files, scan.limits.mapper_count, |_, file| {
            // Most files have no row with the watermark's value. Reading only the check column detects that case.
            let mut has_boundary_rows = false;
            reader.read_file(file, &inputs.partition_keys, &[matcher.column_index], &mut |arrays| {
                has_boundary_rows |= matcher.match_values(&arrays[0]).contains(&true);
                cancellation.check_cancelled()
            })?;

            if has_boundary_rows {
                reader.read_file(file, &inputs.partition_keys, reader.column_indices(), &mut |arrays| {
                    let row_hashes = hash_rows(&arrays, scan.columns.iter().map(|column| column.hive_type));
                    let is_boundary_row = matcher.match_values(&arrays[matcher.column_index]);
                    hashes.lock().insert_rows(&row_hashes, &is_boundary_row);
                    cancellation.check_cancelled()
                })?;
            }
            Ok(())
        })?;
        let hashes = hashes.into_inner();

        let lacks_rows = watermark.boundary_row_count.is_some_and(|row_count| hashes.count_rows() < row_count);
        if lacks_rows && !scan.is_same_target {
            let reason = format!("not all of the loaded rows are in {}", watermark.target);
            return Err(build_late_rows_error(watermark, &reason));
        }
        Ok(hashes)
    }

    /// Parses the output of `to_bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let decode_entry = |&[hash @ .., byte0, byte1, byte2, byte3]: &[u8; ENTRY_BYTES]| {
            (u128::from_le_bytes(hash), u32::from_le_bytes([byte0, byte1, byte2, byte3]))
        };
        let (entries, _) = bytes.as_chunks();

        Self { row_counts_by_hash: entries.iter().map(decode_entry).collect() }
    }

    /// Serializes the hashes for worker processes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.row_counts_by_hash.len() * ENTRY_BYTES);
        for (hash, row_count) in &self.row_counts_by_hash {
            bytes.extend(hash.to_le_bytes());
            bytes.extend(row_count.to_le_bytes());
        }
        bytes
    }

    /// Returns the mask of the rows of `batch` that are not loaded yet.
    ///
    /// `seen_counts` counts the occurrences of each loaded row across the batches of one attempt.
    pub fn filter_new_rows(
        &self,
        columns: &[Column],
        batch: &RecordBatch,
        seen_counts: &mut HashMap<u128, u32>,
    ) -> BooleanArray {
        let is_new_row = |hash: u128| {
            let Some(&loaded_count) = self.row_counts_by_hash.get(&hash) else {
                return true;
            };
            let seen_count = seen_counts.entry(hash).or_default();
            *seen_count += 1;
            *seen_count > loaded_count
        };

        let row_hashes = hash_rows(batch.columns(), columns.iter().map(|column| column.hive_type));
        let mask: Vec<_> = row_hashes.into_iter().map(is_new_row).collect();
        mask.into()
    }

    /// Fails unless the import re-read every loaded boundary row from the source.
    ///
    /// A loaded row that is missing from the source may have been updated, and would then be duplicated in the target.
    pub fn check_all_rows_seen(&self, seen_row_count: u64, watermark: &Watermark) -> Result<()> {
        let loaded_row_count = self.count_rows();
        if seen_row_count != loaded_row_count {
            let reason = format!("the source no longer has exactly the {loaded_row_count} loaded rows");
            return Err(build_late_rows_error(watermark, &reason));
        }
        Ok(())
    }

    fn insert_rows(&mut self, row_hashes: &[u128], is_boundary_row: &[bool]) {
        for (&hash, &is_boundary_row) in row_hashes.iter().zip(is_boundary_row) {
            if is_boundary_row {
                *self.row_counts_by_hash.entry(hash).or_default() += 1;
            }
        }
    }

    fn count_rows(&self) -> u64 {
        self.row_counts_by_hash.values().copied().map(u64::from).sum()
    }
}
