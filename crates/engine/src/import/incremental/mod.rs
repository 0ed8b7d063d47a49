//! Determines which rows an incremental import reads.
//!
//! The upper bound is the largest value that the check column has in the source, so it does not depend on any clock.
//! The bound and the number of rows with that value are recorded in the target's manifest, which is committed
//! atomically with the rows.
//!
//! This module runs the queries. [`start`] and [`window`] compute the bounds, without I/O.

mod codec;
mod options;
mod start;
#[cfg(test)]
mod tests;
mod window;

use std::time::SystemTime;

use tdferry_core::{Error, Result};
use tdferry_database::{CheckColumn, Session, SourceRelation, SourceSelection, SqlDialect};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::{CommitRecord, TargetSpec, Watermark, WriteMode};

pub use self::{options::IncrementalOptions, window::IncrementWindow};
use self::{
    options::TargetPolicy,
    start::StartResolver,
    window::{SourceStatistics, WindowBuilder},
};

/// The maximum UTC offset of a time zone, plus one hour. A later time is a sentinel such as 9999-12-31.
const MAX_CLOCK_OFFSET_MICROS: i128 = 15 * 3600 * 1_000_000;

/// The properties of an incremental import's target that determine the lower bound.
#[derive(Clone, Copy)]
pub(super) struct IncrementTarget<'a> {
    /// The table or directory that is loaded.
    pub spec: &'a TargetSpec,
    /// The write mode, which determines whether the target's existing rows are kept.
    pub mode: WriteMode,
    /// True if the import merges by key, so that reading a row twice creates no duplicate.
    pub has_merge_key: bool,
}

impl<'a> IncrementTarget<'a> {
    fn to_policy(self) -> TargetPolicy<'a> {
        let directory = self.spec.get_location().get_load_directory();
        TargetPolicy { directory, mode: self.mode, has_merge_key: self.has_merge_key }
    }

    /// Returns the target's commits, oldest first. Read errors are ignored for an overwrite, which needs no history.
    fn load_history(self, environment: &HadoopEnvironment) -> Result<Vec<CommitRecord>> {
        match self.spec.as_format().load_history(environment) {
            Err(_) if self.mode == WriteMode::Overwrite => Ok(Vec::new()),
            result => result,
        }
    }
}

impl IncrementalOptions {
    /// Returns the saved job's watermark from which an import into `target` continues.
    pub(super) fn find_saved_watermark(&self, target: IncrementTarget<'_>) -> Option<&Watermark> {
        self.select_saved_watermark(target.to_policy())
    }

    /// Reads the target's history and queries the source, to find the rows of `selection` that are new.
    pub(super) fn query_window(
        &self,
        selection: &SourceSelection,
        target: IncrementTarget<'_>,
        session: &Session,
        environment: &HadoopEnvironment,
    ) -> Result<IncrementWindow> {
        let column = CheckColumn::new(session, selection, &self.check_column)?;
        self.check_column_type(&column, session.dialect)?;

        let source = format_watermark_source(&selection.source);
        let commits = target.load_history(environment)?;
        let policy = target.to_policy();
        let start = StartResolver { options: self, column: &column, source: &source, target: policy }
            .resolve_start(&commits)?;

        let builder = WindowBuilder {
            column: &column,
            source,
            target: policy,
            is_last_modified: self.is_last_modified,
            start,
            base_run_id: commits.last().map(|commit| commit.run_id.clone()),
        };
        let statistics = query_statistics(&column, &builder)?;
        Ok(builder.build_window(&statistics))
    }

    /// Fails if the type of `column` is invalid for the incremental mode. Warns if its values may arrive out of order.
    fn check_column_type(&self, column: &CheckColumn<'_>, dialect: SqlDialect) -> Result<()> {
        let name = &column.column.name;

        if self.is_last_modified && !column.is_temporal() {
            return Err(Error::new_usage(format!(
                "--incremental lastmodified requires a date or timestamp, and {name} is {}",
                column.column.source_type
            ))
            .with_hint("Specify --incremental append."));
        }
        if column.is_identity && dialect == SqlDialect::Teradata {
            tracing::warn!(
                "{name} is an identity column. Teradata does not generate identity values in order, so later rows may \
                 fall below the watermark and be missed. Use a timestamp as the check column."
            );
        }
        Ok(())
    }
}

/// Returns the text that identifies `source` in a watermark. It is stored and compared, so it must never change.
fn format_watermark_source(source: &SourceRelation) -> String {
    match source {
        SourceRelation::Table { name, filter: None } => name.to_string().to_lowercase(),
        SourceRelation::Table { name, filter: Some(filter) } => {
            format!("{} WHERE {filter}", name.to_string().to_lowercase())
        }
        SourceRelation::Query(query) => query.clone(),
    }
}

/// Runs only those queries on `column` whose results `builder` needs.
fn query_statistics(column: &CheckColumn<'_>, builder: &WindowBuilder<'_>) -> Result<SourceStatistics> {
    let lower_bound = builder.start.lower_bound;
    let now_micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().cast_signed();
    let latest_plausible_time = builder.is_last_modified.then_some(now_micros + MAX_CLOCK_OFFSET_MICROS);
    let max_value = column.query_max_value(lower_bound, latest_plausible_time)?;

    // A late row cannot have the watermark's value if the column is unique, and a merge reads that value again anyway.
    let counts_boundary_rows = !column.is_unique && !builder.target.has_merge_key;

    let mut statistics = SourceStatistics { max_value, ..SourceStatistics::default() };
    if counts_boundary_rows && max_value.is_some() && builder.start.get_boundary_row_count().is_some() {
        statistics.lower_bound_row_count = Some(column.count_rows_with_value(lower_bound)?);
    }
    if !column.is_required {
        statistics.null_row_count = column.count_rows_with_value(None)?;
    }
    if counts_boundary_rows && let Some(upper_bound) = builder.find_upper_bound(&statistics) {
        statistics.upper_bound_row_count = Some(column.count_rows_with_value(Some(upper_bound))?);
    }
    Ok(statistics)
}
