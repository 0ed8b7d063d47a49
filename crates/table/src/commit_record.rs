//! The record that a table stores for each committed load.

use serde::{Deserialize, Serialize};
use tdferry_storage::Location;

use crate::run_id::RunId;

/// One committed load. It is stored atomically with the rows that it describes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitRecord {
    /// The run that committed the load.
    pub run_id: RunId,
    /// The number of rows in the load's files.
    #[serde(rename = "rows")]
    pub row_count: u64,
    /// The names of the load's data files. Empty if the target is partitioned, because a load may write thousands of
    /// partitions.
    #[serde(rename = "files")]
    pub file_names: Vec<String>,
    /// The range of the check column that an incremental load covered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Watermark>,
    /// True if a later overwrite removed the load's rows, so that only `run_id` is still meaningful.
    #[serde(rename = "is_gone", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replaced: bool,
}

/// The range of a check column that an incremental load covered. Values are formatted as command-line arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    /// The source table with its filter, or the query. Later runs compare this text to find their watermark.
    pub source: String,
    /// The name of the check column.
    pub column: String,
    /// The exclusive lower bound of the range. `None` for a first load.
    #[serde(rename = "after")]
    pub lower_bound: Option<String>,
    /// The inclusive upper bound of the range.
    #[serde(rename = "through")]
    pub upper_bound: String,
    /// The `--last-value` for the next incremental load.
    pub last_value: String,
    /// The number of source rows whose value equalled `upper_bound`. `None` if the rows were not counted.
    #[serde(rename = "rows_at_end")]
    pub boundary_row_count: Option<u64>,
    /// The number of source rows whose check column was NULL.
    #[serde(rename = "rows_with_null")]
    pub null_row_count: u64,
    /// The directory that was loaded.
    pub target: Location,
}
