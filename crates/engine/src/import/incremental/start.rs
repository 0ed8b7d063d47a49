//! Resolves an increment's lower bound from the target's history, the saved job's watermarks and `--last-value`.

use tdferry_core::{Error, ErrorContext, Result};
use tdferry_table::{CommitRecord, Watermark, WriteMode};

use super::{
    codec::CheckColumnCodec,
    options::{IncrementalOptions, TargetPolicy},
};

/// The lower bound of an increment. The default value represents a first load.
#[derive(Debug, Default)]
pub(super) struct IncrementStart {
    /// The largest value that is already loaded. `None` for a first load.
    pub lower_bound: Option<i128>,
    /// The watermark that recorded `lower_bound`. `None` for a first load, or if the bound is from `--last-value`.
    pub watermark: Option<Watermark>,
    /// A note for the report, if the increment does not start at `--last-value`.
    pub note: Option<String>,
}

impl IncrementStart {
    /// Returns the number of rows that had the value `lower_bound` when it was recorded, if they were counted.
    pub fn get_boundary_row_count(&self) -> Option<u64> {
        self.watermark.as_ref()?.boundary_row_count
    }
}

/// The inputs that determine an [`IncrementStart`].
pub(super) struct StartResolver<'a> {
    /// The flags and the saved watermarks.
    pub options: &'a IncrementalOptions,
    /// The check column.
    pub column: &'a dyn CheckColumnCodec,
    /// The source identifier that is stored in watermarks.
    pub source: &'a str,
    /// The target directory and its write policy.
    pub target: TargetPolicy<'a>,
}

impl StartResolver<'_> {
    /// Returns the start of the increment. `commits` is the target's history, oldest first.
    ///
    /// The requested bound is the saved watermark or, if there is none, `--last-value`. If the target's latest
    /// watermark is greater, that watermark takes precedence to prevent duplicate rows, unless the import merges.
    pub fn resolve_start(&self, commits: &[CommitRecord]) -> Result<IncrementStart> {
        let saved_watermark = self
            .options
            .select_saved_watermark(self.target)
            .filter(|watermark| !self.options.ignores_watermark && watermark.column == self.column.name());
        let last_value_bound = self.parse_last_value()?;
        let requested = match saved_watermark {
            Some(watermark) => self.build_start_from_watermark(watermark)?,
            None => IncrementStart { lower_bound: last_value_bound, ..IncrementStart::default() },
        };

        let history = self.list_target_watermarks(commits);
        let Some(latest_watermark) = history.last() else {
            return Ok(requested);
        };
        let mut committed = self.build_start_from_watermark(latest_watermark)?;
        let (Some(requested_bound), Some(committed_bound)) = (requested.lower_bound, committed.lower_bound) else {
            return Ok(committed);
        };

        let repeats_rows = requested_bound < committed_bound;
        if requested_bound > committed_bound || (repeats_rows && self.target.has_merge_key) {
            return Ok(requested);
        }
        if repeats_rows && saved_watermark.is_none() {
            committed.note = Some(self.build_rerun_note(&history, requested_bound, committed_bound)?);
        }
        Ok(committed)
    }

    /// Converts `--last-value` to an exclusive bound. With `lastmodified`, Sqoop treats the flag's value as inclusive.
    fn parse_last_value(&self) -> Result<Option<i128>> {
        let Some(text) = &self.options.last_value else {
            return Ok(None);
        };
        let value = self
            .column
            .parse_value(text)
            .map_err(|error| error.with_context(ErrorContext::Flag("--last-value".into())))?;

        Ok(Some(self.column.round_down(value - i128::from(self.options.is_last_modified))))
    }

    fn build_start_from_watermark(&self, watermark: &Watermark) -> Result<IncrementStart> {
        let lower_bound = self.column.parse_value(&watermark.upper_bound)?;
        Ok(IncrementStart { lower_bound: Some(lower_bound), watermark: Some(watermark.clone()), note: None })
    }

    /// Returns the watermarks of this source and column whose rows are still in the target after this import.
    fn list_target_watermarks<'c>(&self, commits: &'c [CommitRecord]) -> Vec<&'c Watermark> {
        if self.target.mode != WriteMode::Append || self.options.ignores_watermark {
            return Vec::new();
        }

        commits
            .iter()
            .filter(|commit| !commit.is_replaced)
            .filter_map(|commit| commit.watermark.as_ref())
            .filter(|watermark| watermark.source == self.source && watermark.column == self.column.name())
            .collect()
    }

    /// Returns the note for `requested_bound` < `committed_bound`. Fails unless a watermark in `history` has
    /// `requested_bound` as its lower bound.
    fn build_rerun_note(&self, history: &[&Watermark], requested_bound: i128, committed_bound: i128) -> Result<String> {
        let requested_text = self.column.format_value(requested_bound);
        let committed_text = self.column.format_value(committed_bound);

        let is_rerun = history.iter().any(|watermark| watermark.lower_bound.as_ref() == Some(&requested_text));
        if !is_rerun {
            return Err(Error::new_failed(format!(
                "{} already has the rows up to {committed_text}, so --last-value would duplicate some of them",
                self.target.directory
            ))
            .with_hint(format!(
                "Omit --last-value to continue after {committed_text}. If those rows have been removed, add \
                 --ignore-watermark."
            )));
        }
        Ok(format!(
            "An earlier run began at the same --last-value and reached {committed_text}, so this run continued after \
             that value."
        ))
    }
}
