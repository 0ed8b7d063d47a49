//! The result of a job. `--report` writes it as JSON, in which the field names of these types are the keys.

use serde::{Deserialize, Serialize};
use tdferry_table::{RunId, Watermark};

/// The minimum duration of a job whose summary reports the bottleneck.
const MIN_BOTTLENECK_SECONDS: f64 = 0.5;
/// The minimum skew at which an import's largest split is reported as the bottleneck.
const MIN_BOTTLENECK_SKEW: f64 = 2.0;

/// The final status of a job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    /// The job completed.
    Succeeded,
    /// An earlier run committed these rows, so this run loaded nothing.
    AlreadyPublished,
    /// The job was only planned, because of `--dry-run`.
    DryRun,
    /// The plan was written for other processes to execute, and nothing is committed yet.
    Planned,
    /// Another job of the same batch failed first.
    NotStarted,
    /// The job failed.
    #[default]
    Failed,
}

/// The counts of a successful validation.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ValidationReport {
    /// The number of rows, which is the same in the source and in the files.
    pub rows: u64,
    /// The number of columns.
    pub columns: usize,
    /// The number of aggregates, over all columns.
    pub measures: usize,
}

/// The export-specific counts. The three row counts sum to [`Report::rows_written`].
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct ExportCounts {
    /// The number of rows that were inserted.
    pub rows_inserted: u64,
    /// The number of rows that updated an existing row.
    pub rows_updated: u64,
    /// The number of rows of an update whose key matched no existing row.
    pub rows_unmatched: u64,
    /// The number of empty lines, titles and headers in the input.
    pub lines_skipped: u64,
    /// The number of strings that were truncated to their column's length.
    pub strings_truncated: u64,
}

/// The metrics of one split's last attempt. The three phases overlap, so their durations need not sum to `seconds`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SplitReport {
    /// The number of rows.
    pub rows: u64,
    /// The number of bytes written by an import, or read by an export.
    pub bytes: u64,
    /// The number of attempts, including the successful one.
    pub attempts: usize,
    /// The elapsed time.
    pub seconds: f64,
    /// The time spent in the driver, fetching or inserting.
    pub database_seconds: f64,
    /// The time spent encoding files, or reading and decoding them.
    pub encoding_seconds: f64,
    /// The time spent writing files.
    pub writing_seconds: f64,
    /// True if an earlier run executed the split.
    pub was_resumed: bool,
}

/// The result and the metrics of a job, or of a batch of jobs.
#[derive(Debug, Clone, Default, Serialize)]
pub struct JobReport {
    /// The job's name, if it is part of a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The final status of the job.
    pub status: JobStatus,
    /// The id of the run.
    pub run_id: Option<RunId>,
    /// The directory or the database table that was loaded.
    pub target: Option<String>,
    /// The name of the loaded table in the metastore.
    pub table: Option<String>,
    /// The number of partitions that received files.
    pub partitions: usize,
    /// The number of rows that were read from the source.
    pub rows_read: u64,
    /// The number of rows that were written to the target.
    pub rows_written: u64,
    /// The number of rows that were rejected under `--max-errors`.
    pub rows_rejected: u64,
    /// The number of existing rows that a merge removed.
    pub rows_replaced: u64,
    /// The data files that an import added, as paths relative to the target, or those that an export read.
    pub files: Vec<String>,
    /// The total size of `files`.
    pub bytes: u64,
    /// The elapsed time of the whole job.
    pub seconds: f64,
    /// The number of splits.
    pub splits: usize,
    /// The number of database sessions that executed splits concurrently.
    pub sessions: usize,
    /// The metrics of each split.
    pub split_reports: Vec<SplitReport>,
    /// The row count of the largest split, divided by the mean.
    pub skew: f64,
    /// The sum of [`SplitReport::database_seconds`] over the splits that this run executed.
    pub database_seconds: f64,
    /// The sum of [`SplitReport::encoding_seconds`] over the splits that this run executed.
    pub encoding_seconds: f64,
    /// The sum of [`SplitReport::writing_seconds`] over the splits that this run executed.
    pub writing_seconds: f64,
    /// The elapsed time of the merge.
    pub merge_seconds: f64,
    /// The elapsed time of the validation.
    pub validation_seconds: f64,
    /// The counts of the validation, if the job ran a validation.
    pub validation: Option<ValidationReport>,
    /// The watermark that an incremental import reached.
    pub watermark: Option<Watermark>,
    /// The number of retries after transient failures.
    pub retries: usize,
    /// The counts of an export. Their keys are at the top level of the JSON object.
    #[serde(flatten)]
    pub export: Option<ExportCounts>,
    /// The number of values that were written to text files in quotes.
    pub quoted_values: u64,
    /// The number of line breaks that were escaped in text files.
    pub escaped_line_breaks: u64,
    /// Additional notes on the result.
    pub notes: Vec<String>,
    /// The slowest phase, with a hint.
    pub bottleneck: Option<String>,
    /// The message of the error that ended a failed job.
    pub error: Option<String>,
    /// The reports of a batch's jobs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobReport>,
}

impl JobReport {
    /// Returns the report of a command that succeeded and has no metrics.
    pub fn new_succeeded() -> Self {
        Self { status: JobStatus::Succeeded, ..Self::default() }
    }

    /// Returns the report of a batch, with the totals of `jobs`.
    pub fn from_jobs(jobs: Vec<Self>) -> Self {
        let has_status = |status| jobs.iter().any(|job| job.status == status);
        let status = if has_status(JobStatus::Failed) || has_status(JobStatus::NotStarted) {
            JobStatus::Failed
        } else if has_status(JobStatus::DryRun) {
            JobStatus::DryRun
        } else {
            JobStatus::Succeeded
        };

        Self {
            status,
            rows_read: jobs.iter().map(|job| job.rows_read).sum(),
            rows_written: jobs.iter().map(|job| job.rows_written).sum(),
            rows_rejected: jobs.iter().map(|job| job.rows_rejected).sum(),
            bytes: jobs.iter().map(|job| job.bytes).sum(),
            retries: jobs.iter().map(|job| job.retries).sum(),
            jobs,
            ..Self::default()
        }
    }

    /// Returns the lines that end a summary: the notes and, unless the job was very short, the bottleneck.
    pub fn list_summary_notes(&self) -> impl Iterator<Item = &String> {
        let bottleneck = self.bottleneck.as_ref().filter(|_| self.seconds >= MIN_BOTTLENECK_SECONDS);
        self.notes.iter().chain(bottleneck)
    }

    /// Sets `split_reports`, and derives the skew and the phase durations from them.
    pub(crate) fn with_splits(self, split_reports: Vec<SplitReport>) -> Self {
        let row_count: u64 = split_reports.iter().map(|split| split.rows).sum();
        let max_row_count = split_reports.iter().map(|split| split.rows).max().unwrap_or(0);
        let skew =
            if row_count == 0 { 1.0 } else { max_row_count as f64 * split_reports.len() as f64 / row_count as f64 };

        // The sum of an empty float iterator is -0.0, and adding 0.0 removes the sign.
        let sum_seconds = |get_seconds: fn(&SplitReport) -> f64| {
            split_reports.iter().filter(|split| !split.was_resumed).map(get_seconds).sum::<f64>() + 0.0
        };
        Self {
            skew,
            database_seconds: sum_seconds(|split| split.database_seconds),
            encoding_seconds: sum_seconds(|split| split.encoding_seconds),
            writing_seconds: sum_seconds(|split| split.writing_seconds),
            split_reports,
            ..self
        }
    }

    /// Describes the slowest phase, with a hint. Returns `None` if this run executed no split.
    pub fn find_bottleneck(&self) -> Option<String> {
        let executed_splits = self.split_reports.iter().filter(|split| !split.was_resumed);
        let max_split_seconds = executed_splits.map(|split| split.seconds).reduce(f64::max)?;
        let splits_per_session = self.splits.div_ceil(self.sessions.max(1));

        let transfer_seconds = self.seconds - self.validation_seconds - self.merge_seconds;
        let is_mostly_overhead = 2.0 * max_split_seconds * splits_per_session as f64 <= transfer_seconds;
        let is_export = self.export.is_some();

        let (phase, hint) = if self.merge_seconds > transfer_seconds {
            ("merging", "With --partition-by, only the partitions that change are rewritten.")
        } else if self.validation_seconds > transfer_seconds {
            ("validating", "Validate fewer runs, or run tdferry validate afterwards.")
        } else if is_mostly_overhead && is_export {
            ("logging on and moving the staged rows", "Increasing --num-mappers has no effect.")
        } else if is_mostly_overhead {
            ("logging on, planning and publishing", "Increasing --num-mappers has no effect.")
        } else if self.skew >= MIN_BOTTLENECK_SKEW && !is_export {
            (
                &*format!("one split with {:.1} times the mean row count", self.skew),
                "Try another --split-by, or more --splits than mappers.",
            )
        } else if self.database_seconds >= self.encoding_seconds + self.writing_seconds {
            ("the database and its driver", "Increase --num-mappers.")
        } else if is_export {
            ("reading the files", "Increase --num-mappers, and use more files if they are compressed text.")
        } else if self.writing_seconds > self.encoding_seconds {
            ("writing the files", "Try a stronger --compression-codec, such as zstd.")
        } else {
            ("encoding", "Try more cores, or a faster --compression-codec, such as snappy.")
        };
        Some(format!("The bottleneck was {phase}. {hint}"))
    }
}
