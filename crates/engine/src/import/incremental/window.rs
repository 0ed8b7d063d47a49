//! Computes an increment's row range and new watermark from its lower bound and the source statistics.

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use tdferry_table::{RunId, Watermark};

use super::{codec::CheckColumnCodec, options::TargetPolicy, start::IncrementStart};

const NO_ROWS_CONDITION: &str = "(1 = 0)";

/// The rows that an incremental import reads. It is stored in plans and checkpoints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncrementWindow {
    /// The SQL condition that selects the rows. `None` if no row is new.
    pub condition: Option<String>,
    /// The watermark to record. `None` if there is no earlier bound and the check column has no value.
    pub watermark: Option<Watermark>,
    /// The previous watermark, if late rows have arrived with its value. `condition` then includes that value.
    #[serde(rename = "reopened")]
    pub reopened_watermark: Option<Watermark>,
    /// `condition` without the value of `reopened_watermark`. `None` if no watermark is reopened.
    #[serde(rename = "beyond")]
    pub exclusive_condition: Option<String>,
    /// The id of the target's latest run when the window was computed.
    #[serde(rename = "basis")]
    pub base_run_id: Option<RunId>,
    /// Notes for the job's report.
    pub notes: Vec<String>,
}

impl IncrementWindow {
    /// Returns `condition`, or a condition that selects nothing if no row is new.
    pub(crate) fn to_sql_condition(&self) -> String {
        self.condition.as_deref().unwrap_or(NO_ROWS_CONDITION).to_owned()
    }
}

/// The results of the queries on the check column.
#[derive(Debug, Default)]
pub(super) struct SourceStatistics {
    /// The largest value that is at least the lower bound. `None` if there is no such value.
    pub max_value: Option<i128>,
    /// The number of rows whose value is the lower bound, if they were counted.
    pub lower_bound_row_count: Option<u64>,
    /// The number of rows whose value is the upper bound, if they were counted.
    pub upper_bound_row_count: Option<u64>,
    /// The number of rows whose value is NULL.
    pub null_row_count: u64,
}

/// The inputs of a window that are known before the source is queried.
pub(super) struct WindowBuilder<'a> {
    /// The check column.
    pub column: &'a dyn CheckColumnCodec,
    /// The source identifier that is stored in watermarks.
    pub source: String,
    /// The target directory and its write policy.
    pub target: TargetPolicy<'a>,
    /// True for `--incremental lastmodified`.
    pub is_last_modified: bool,
    /// The lower bound of the increment.
    pub start: IncrementStart,
    /// The id of the target's latest run.
    pub base_run_id: Option<RunId>,
}

impl WindowBuilder<'_> {
    /// Returns the largest value that the window includes, or `None` if it is empty.
    pub fn find_upper_bound(&self, statistics: &SourceStatistics) -> Option<i128> {
        let has_new_value = statistics.max_value > self.start.lower_bound;
        if has_new_value || self.includes_lower_bound(statistics) { statistics.max_value } else { None }
    }

    /// Returns the window for a source with `statistics`.
    pub fn build_window(self, statistics: &SourceStatistics) -> IncrementWindow {
        let upper_bound = self.find_upper_bound(statistics);
        let build_condition = |lower_bound| Some(self.column.build_range_condition(lower_bound, upper_bound?));

        let condition = build_condition(match self.start.lower_bound {
            None => Bound::Unbounded,
            Some(value) if self.includes_lower_bound(statistics) => Bound::Included(value),
            Some(value) => Bound::Excluded(value),
        });
        let reopened_watermark = if self.has_late_rows(statistics) { self.start.watermark.clone() } else { None };
        let exclusive_condition = match self.start.lower_bound {
            Some(value) if reopened_watermark.is_some() => build_condition(Bound::Excluded(value)),
            _ => None,
        };

        let watermark = match (upper_bound, &self.start.watermark) {
            (Some(upper_bound), _) => Some(self.build_watermark(upper_bound, statistics)),
            (None, Some(previous_watermark)) => Some(previous_watermark.clone()),
            (None, None) => self.start.lower_bound.map(|lower_bound| self.build_watermark(lower_bound, statistics)),
        };

        let null_note = self.describe_skipped_nulls(upper_bound, statistics);
        let notes = self.start.note.into_iter().chain(null_note).collect();
        IncrementWindow {
            condition,
            watermark,
            reopened_watermark,
            exclusive_condition,
            base_run_id: self.base_run_id,
            notes,
        }
    }

    /// Returns true if more rows have the previous watermark's value now than when it was recorded.
    fn has_late_rows(&self, statistics: &SourceStatistics) -> bool {
        match (statistics.lower_bound_row_count, self.start.get_boundary_row_count()) {
            (Some(current_count), Some(recorded_count)) => current_count > recorded_count,
            _ => false,
        }
    }

    /// Returns true if the rows with the previous watermark's value are read again.
    fn includes_lower_bound(&self, statistics: &SourceStatistics) -> bool {
        // A merge deduplicates rows, and an update within the same day or second does not change the row count.
        let merges_after_watermark = self.target.has_merge_key && self.start.watermark.is_some();
        merges_after_watermark || self.has_late_rows(statistics)
    }

    fn build_watermark(&self, upper_bound: i128, statistics: &SourceStatistics) -> Watermark {
        Watermark {
            source: self.source.clone(),
            column: self.column.name().to_owned(),
            lower_bound: self.start.lower_bound.map(|value| self.column.format_value(value)),
            upper_bound: self.column.format_value(upper_bound),
            // With `lastmodified`, Sqoop treats `--last-value` as inclusive.
            last_value: self.column.format_value(upper_bound + i128::from(self.is_last_modified)),
            boundary_row_count: statistics.upper_bound_row_count,
            null_row_count: statistics.null_row_count,
            target: self.target.directory.clone(),
        }
    }

    /// Returns a note if the source has new rows with NULL in the check column, and the window excludes them.
    fn describe_skipped_nulls(&self, upper_bound: Option<i128>, statistics: &SourceStatistics) -> Option<String> {
        let recorded_count = self.start.watermark.as_ref().map_or(0, |watermark| watermark.null_row_count);
        let new_count = statistics.null_row_count.saturating_sub(recorded_count);
        let includes_nulls = self.start.lower_bound.is_none() && upper_bound.is_some();
        if new_count == 0 || includes_nulls {
            return None;
        }

        Some(format!(
            "{new_count} row(s) have NULL in {}, so no increment includes them. Only the initial load includes them.",
            self.column.name()
        ))
    }
}
