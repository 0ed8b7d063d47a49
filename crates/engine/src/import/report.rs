//! Builds the report of an import from the results of its splits.

use std::collections::HashSet;

use tdferry_core::{Error, Result};
use tdferry_formats::Calendar;
use tdferry_table::{DirectoryFormat, RunId, TargetSpec, partitioning::check_partition_count, write::WrittenFiles};

use super::{plan::ImportPlan, split_writer::ImportSplitResult};
use crate::report::{JobReport, JobStatus, SplitReport};

/// Returns a report with `run_id`, `status` and the target of `plan`, but without counts.
pub(super) fn build_empty_report(plan: &ImportPlan, status: JobStatus, run_id: &RunId) -> JobReport {
    JobReport {
        status,
        run_id: Some(run_id.clone()),
        target: Some(plan.get_load_directory().to_string()),
        table: plan.target.as_hive().map(|hive| hive.definition.name.to_string()),
        ..JobReport::default()
    }
}

/// Sums `results`, whose files are in `written`. Fails unless every row that was read is written or rejected.
pub(super) fn build_report(
    plan: &ImportPlan,
    results: &[ImportSplitResult],
    written: &WrittenFiles,
    run_id: &RunId,
) -> Result<JobReport> {
    let rows_read: u64 = results.iter().map(|result| result.read_row_count).sum();
    let rows_rejected: u64 = results.iter().map(|result| result.rejected_row_count).sum();
    let rows_written: u64 = written.files.iter().map(|file| file.row_count).sum();
    if rows_read != rows_written + rows_rejected {
        return Err(Error::new_failed(format!(
            "{rows_read} rows were read, but {rows_written} written and {rows_rejected} rejected"
        )));
    }

    let partitions: HashSet<_> =
        written.files.iter().map(|file| &file.partition_values).filter(|values| !values.is_empty()).collect();
    check_partition_count(partitions.len())?;

    let split_reports =
        results.iter().map(|result| SplitReport { rows: result.read_row_count, ..result.metrics.clone() }).collect();
    let report = JobReport {
        rows_read,
        rows_written,
        rows_rejected,
        bytes: written.metrics.bytes,
        splits: results.len(),
        sessions: plan.count_sessions(),
        partitions: partitions.len(),
        quoted_values: written.metrics.quoted_values,
        escaped_line_breaks: written.metrics.escaped_line_breaks,
        notes: collect_notes(plan, results, written),
        watermark: plan.source.window.as_ref().and_then(|window| window.watermark.clone()),
        ..build_empty_report(plan, JobStatus::Succeeded, run_id)
    };
    Ok(report.with_splits(split_reports))
}

/// Returns the report's notes about the files in `results`, such as reader compatibility warnings.
fn collect_notes(plan: &ImportPlan, results: &[ImportSplitResult], written: &WrittenFiles) -> Vec<String> {
    let mut notes = Vec::new();

    let quoted_count = written.metrics.quoted_values;
    if quoted_count > 0 {
        notes.push(format!(
            "{quoted_count} value(s) are in quotes, as in CSV. Hive's default SerDe does not parse quotes, and \
             requires --escaped-by."
        ));
    }

    let escaped_count = written.metrics.escaped_line_breaks;
    if escaped_count > 0 {
        notes.push(format!(
            "{escaped_count} value(s) have an escaped line break, which Hive and Spark decode but \
             Impala and Trino do not."
        ));
    }

    let format = &plan.write_spec.format;
    let stores_proleptic_days = format.dialect().is_none() && format.calendar != Calendar::Hybrid;
    if stores_proleptic_days && results.iter().any(|result| result.has_early_dates) {
        notes.push(
            "Some dates are before 1582-10-15. Hive 2.3 reads them in the hybrid Julian/Gregorian calendar and \
             returns different dates, unless you specify --calendar hybrid."
                .into(),
        );
    }

    if let TargetSpec::Directory(DirectoryFormat { hive_definition: Some(table), writes_ddl_file: true, .. }) =
        &plan.target
    {
        notes.push(format!(
            "No table was registered in a metastore. To create {}, run {}/{}.",
            table.name,
            plan.get_load_directory().path.display(),
            DirectoryFormat::DDL_FILE
        ));
    }

    if let Some(window) = &plan.source.window {
        notes.extend(window.notes.iter().cloned());
    }
    notes
}
