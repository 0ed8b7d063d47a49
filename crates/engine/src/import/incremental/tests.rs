//! Tests of an increment's lower bound and window, without a database.

use std::{ops::Bound, sync::LazyLock};

use tdferry_core::{Error, Result};
use tdferry_database::{SourceRelation, TableName};
use tdferry_storage::Location;
use tdferry_table::{CommitRecord, Watermark, WriteMode};

use super::{
    codec::CheckColumnCodec,
    format_watermark_source,
    options::{IncrementalOptions, TargetPolicy},
    start::{IncrementStart, StartResolver},
    window::{IncrementWindow, SourceStatistics, WindowBuilder},
};
use crate::saved_job::SavedWatermarks;

const SOURCE: &str = "sales.orders";
static DIRECTORY: LazyLock<Location> = LazyLock::new(|| Location { cluster: None, path: "/warehouse/orders".into() });

/// An integer check column whose conditions are written as intervals.
struct IntegerColumn;

impl CheckColumnCodec for IntegerColumn {
    fn name(&self) -> &str {
        "id"
    }

    fn parse_value(&self, text: &str) -> Result<i128> {
        text.parse().map_err(|_| Error::new_usage("not an integer"))
    }

    fn format_value(&self, value: i128) -> String {
        value.to_string()
    }

    fn round_down(&self, value: i128) -> i128 {
        value
    }

    fn build_range_condition(&self, lower_bound: Bound<i128>, upper_bound: i128) -> String {
        match lower_bound {
            Bound::Included(value) => format!("[{value}, {upper_bound}]"),
            Bound::Excluded(value) => format!("({value}, {upper_bound}]"),
            Bound::Unbounded => format!("(.., {upper_bound}]"),
        }
    }
}

fn build_watermark(lower_bound: Option<i128>, upper_bound: i128) -> Watermark {
    Watermark {
        source: SOURCE.into(),
        column: "id".into(),
        lower_bound: lower_bound.map(|value| value.to_string()),
        upper_bound: upper_bound.to_string(),
        last_value: upper_bound.to_string(),
        boundary_row_count: Some(2),
        null_row_count: 0,
        target: DIRECTORY.clone(),
    }
}

fn build_commit(watermark: Watermark) -> CommitRecord {
    let run_id = serde_json::from_str(r#""run-1""#).unwrap();
    CommitRecord { run_id, row_count: 1, file_names: Vec::new(), watermark: Some(watermark), is_replaced: false }
}

struct IncrementFixture {
    options: IncrementalOptions,
    target: TargetPolicy<'static>,
    commits: Vec<CommitRecord>,
}

impl IncrementFixture {
    fn with_empty_target(last_value: Option<&str>) -> Self {
        let options = IncrementalOptions {
            is_last_modified: false,
            check_column: "id".into(),
            last_value: last_value.map(str::to_owned),
            ignores_watermark: false,
            saved_watermarks: SavedWatermarks::default(),
        };
        let target = TargetPolicy { directory: &DIRECTORY, mode: WriteMode::Append, has_merge_key: false };

        Self { options, target, commits: Vec::new() }
    }

    /// Returns a fixture whose target has two commits, with the upper bounds 10 and 20.
    fn with_history(last_value: Option<&str>) -> Self {
        let commits = vec![build_commit(build_watermark(None, 10)), build_commit(build_watermark(Some(10), 20))];
        Self { commits, ..Self::with_empty_target(last_value) }
    }

    fn resolve_start(&self) -> Result<IncrementStart> {
        StartResolver { options: &self.options, column: &IntegerColumn, source: SOURCE, target: self.target }
            .resolve_start(&self.commits)
    }

    fn resolve_lower_bound(&self) -> Option<i128> {
        self.resolve_start().unwrap().lower_bound
    }

    fn build_window(&self, statistics: &SourceStatistics) -> IncrementWindow {
        let builder = WindowBuilder {
            column: &IntegerColumn,
            source: SOURCE.into(),
            target: self.target,
            is_last_modified: self.options.is_last_modified,
            start: self.resolve_start().unwrap(),
            base_run_id: None,
        };
        builder.build_window(statistics)
    }
}

fn build_statistics(max_value: i128) -> SourceStatistics {
    SourceStatistics { max_value: Some(max_value), ..SourceStatistics::default() }
}

#[test]
fn empty_target_starts_at_last_value() {
    assert_eq!(IncrementFixture::with_empty_target(None).resolve_lower_bound(), None);
    assert_eq!(IncrementFixture::with_empty_target(Some("5")).resolve_lower_bound(), Some(5));
}

#[test]
fn invalid_last_value_error_names_the_flag() {
    let error = IncrementFixture::with_empty_target(Some("x")).resolve_start().unwrap_err();

    assert_eq!(error.message(), "--last-value: not an integer");
}

#[test]
fn latest_watermark_applies_unless_last_value_is_larger() {
    for last_value in [None, Some("20")] {
        let start = IncrementFixture::with_history(last_value).resolve_start().unwrap();

        assert_eq!(start.watermark, Some(build_watermark(Some(10), 20)));
        assert_eq!(start.note, None);
    }
    assert_eq!(IncrementFixture::with_history(Some("25")).resolve_lower_bound(), Some(25));
}

#[test]
fn rerun_with_an_earlier_last_value_continues_from_the_watermark() {
    let start = IncrementFixture::with_history(Some("10")).resolve_start().unwrap();

    assert_eq!(start.lower_bound, Some(20));
    assert!(start.note.unwrap().contains("reached 20"));
}

#[test]
fn last_value_that_would_repeat_rows_fails_unless_the_import_merges() {
    let mut fixture = IncrementFixture::with_history(Some("15"));
    assert!(fixture.resolve_start().unwrap_err().message().contains("already has the rows up to 20"));

    fixture.target.has_merge_key = true;
    assert_eq!(fixture.resolve_lower_bound(), Some(15));
}

#[test]
fn history_ignores_replaced_loads_and_other_sources_and_columns() {
    let mut fixture = IncrementFixture::with_history(None);
    fixture.commits.extend([
        CommitRecord { is_replaced: true, ..build_commit(build_watermark(None, 30)) },
        build_commit(Watermark { source: "sales.refunds".into(), ..build_watermark(None, 40) }),
        build_commit(Watermark { column: "number".into(), ..build_watermark(None, 50) }),
    ]);

    assert_eq!(fixture.resolve_lower_bound(), Some(20));
}

#[test]
fn ignore_watermark_leaves_only_last_value() {
    let mut fixture = IncrementFixture::with_history(Some("5"));
    fixture.options.saved_watermarks.acknowledged = Some(build_watermark(None, 30));
    fixture.options.ignores_watermark = true;

    assert_eq!(fixture.resolve_lower_bound(), Some(5));
}

#[test]
fn saved_watermark_replaces_last_value_but_not_a_later_target_watermark() {
    let mut fixture = IncrementFixture::with_history(Some("99"));

    fixture.options.saved_watermarks.acknowledged = Some(build_watermark(None, 30));
    assert_eq!(fixture.resolve_lower_bound(), Some(30));

    fixture.options.saved_watermarks.acknowledged = Some(build_watermark(None, 15));
    assert_eq!(fixture.resolve_lower_bound(), Some(20));
}

#[test]
fn unacknowledged_watermark_applies_unless_its_rows_are_overwritten() {
    let mut fixture = IncrementFixture::with_history(None);
    fixture.options.saved_watermarks = SavedWatermarks {
        acknowledged: Some(build_watermark(None, 10)),
        unacknowledged: Some(build_watermark(Some(10), 30)),
    };
    assert_eq!(fixture.resolve_lower_bound(), Some(30));

    fixture.target.mode = WriteMode::Overwrite;
    assert_eq!(fixture.resolve_lower_bound(), Some(10));

    fixture.options.saved_watermarks.unacknowledged.as_mut().unwrap().target = DIRECTORY.join("other");
    assert_eq!(fixture.resolve_lower_bound(), Some(30));
}

#[test]
fn window_covers_the_values_above_the_watermark() {
    let statistics =
        SourceStatistics { lower_bound_row_count: Some(2), upper_bound_row_count: Some(2), ..build_statistics(30) };

    let window = IncrementFixture::with_history(None).build_window(&statistics);

    assert_eq!(window.condition.as_deref(), Some("(20, 30]"));
    assert_eq!(window.watermark, Some(build_watermark(Some(20), 30)));
    assert_eq!(window.reopened_watermark, None);
}

#[test]
fn empty_window_keeps_the_previous_watermark() {
    let window = IncrementFixture::with_history(None).build_window(&build_statistics(20));

    assert_eq!(window.to_sql_condition(), "(1 = 0)");
    assert_eq!(window.watermark, Some(build_watermark(Some(10), 20)));
}

#[test]
fn late_rows_reopen_the_watermark() {
    let statistics = SourceStatistics { lower_bound_row_count: Some(3), ..build_statistics(30) };

    let window = IncrementFixture::with_history(None).build_window(&statistics);

    assert_eq!(window.condition.as_deref(), Some("[20, 30]"));
    assert_eq!(window.exclusive_condition.as_deref(), Some("(20, 30]"));
    assert_eq!(window.reopened_watermark, Some(build_watermark(Some(10), 20)));
}

#[test]
fn merge_reads_the_watermark_value_again() {
    let mut fixture = IncrementFixture::with_history(None);
    fixture.target.has_merge_key = true;

    let window = fixture.build_window(&build_statistics(20));

    assert_eq!(window.condition.as_deref(), Some("[20, 20]"));
    assert_eq!(window.reopened_watermark, None);
}

#[test]
fn last_value_is_inclusive_with_lastmodified() {
    let mut fixture = IncrementFixture::with_empty_target(Some("5"));
    fixture.options.is_last_modified = true;

    let window = fixture.build_window(&build_statistics(9));

    assert_eq!(window.condition.as_deref(), Some("(4, 9]"));
    assert_eq!(window.watermark.unwrap().last_value, "10");
}

#[test]
fn null_values_are_noted_except_in_a_first_load() {
    let statistics = SourceStatistics { null_row_count: 3, ..build_statistics(30) };

    let first_window = IncrementFixture::with_empty_target(None).build_window(&statistics);
    let later_window = IncrementFixture::with_history(None).build_window(&statistics);

    assert!(first_window.notes.is_empty());
    assert!(later_window.notes[0].starts_with("3 row(s) have NULL in id"));
}

#[test]
fn watermark_source_lowercases_only_the_table_name() {
    let name = TableName { database: Some("Sales".into()), table: "Orders".into() };
    let table = SourceRelation::Table { name, filter: Some("Region = 'EU'".into()) };

    assert_eq!(format_watermark_source(&table), "sales.orders WHERE Region = 'EU'");
    assert_eq!(format_watermark_source(&SourceRelation::Query("SELECT 1".into())), "SELECT 1");
}
