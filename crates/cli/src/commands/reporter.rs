//! Runs a job with its timeout and progress display, and writes its report after success or failure.

use std::{cell::Cell, sync::atomic::Ordering::Relaxed, time::Instant};

use tdferry_core::{CancellationToken, Result};
use tdferry_engine::{
    execution::{JobContext, run_with_timeout},
    progress::Progress,
    report::JobReport,
};
use tdferry_storage::Location;

use super::{CommandContext, metrics, output_file::OutputFile};
use crate::flags::run::MonitoringFlags;

/// Writes the `--report` and `--metrics-file` of one job.
pub struct Reporter<'a> {
    /// The cancellation token of this job, which is a child of the token in the command's context.
    pub cancellation: CancellationToken,
    /// The incomplete report that is written if the job fails.
    pub partial_report: Cell<JobReport>,
    report_file: OutputFile<'a>,
    metrics_file: OutputFile<'a>,
    progress: Progress,
    context: &'a CommandContext<'a>,
    command_name: String,
    /// The table or directory that the command operates on.
    subject: String,
    start_time: Instant,
}

impl<'a> Reporter<'a> {
    /// Runs `job` under the timeout of `flags`. If it fails, writes a report with its error.
    pub fn run_job(
        flags: &'a MonitoringFlags,
        command_name: &str,
        subject: &str,
        context: &'a CommandContext<'a>,
        job: impl FnOnce(&Self) -> Result<JobReport>,
    ) -> Result<JobReport> {
        let reporter = Self {
            report_file: OutputFile::prepare_path("--report", flags.report.as_deref())?,
            metrics_file: OutputFile::prepare_path("--metrics-file", flags.metrics_file.as_deref())?,
            cancellation: context.cancellation.create_child(),
            partial_report: Cell::default(),
            progress: Progress::default(),
            context,
            command_name: command_name.into(),
            subject: subject.into(),
            start_time: Instant::now(),
        };

        let result = run_with_timeout(flags.timeout, &reporter.cancellation, || job(&reporter));
        if let Err(error) = &result {
            let mut report = JobReport { error: Some(error.to_string()), ..reporter.partial_report.take() };
            report.retries += reporter.progress.retry_count.load(Relaxed);

            if let Err(write_error) = reporter.write_report(&mut report) {
                tracing::warn!("{write_error}");
            }
        }
        result
    }

    /// Returns the `JobContext` that the engine uses to run this job.
    pub fn build_job_context(&self) -> JobContext<'_> {
        JobContext { environment: self.context.environment, progress: &self.progress, cancellation: &self.cancellation }
    }

    /// Displays the job's progress while `operation` runs.
    pub fn show_progress<T>(&self, operation: impl FnOnce() -> T) -> T {
        self.context.console.show_progress(&self.progress, operation)
    }

    /// Fails if the report or the metrics would be written inside `target`.
    pub fn check_files_outside(&self, target: &Location) -> Result<()> {
        self.report_file.check_outside_target(target)?;
        self.metrics_file.check_outside_target(target)
    }

    /// Completes `report` with the elapsed time and the bottleneck, and writes the report and metrics files.
    pub fn write_report(&self, report: &mut JobReport) -> Result<()> {
        report.seconds = self.start_time.elapsed().as_secs_f64();
        report.bottleneck = report.find_bottleneck();

        self.report_file.write_with(|| format!("{:#}\n", serde_json::json!(report)))?;
        self.metrics_file.write_with(|| metrics::format_metrics(&self.command_name, &self.subject, report))
    }

    /// Completes `tdferry plan`. The notes of `report` are logged, because standard output contains only the split
    /// count.
    pub fn finish_plan(&self, mut report: JobReport, acknowledge: impl FnOnce() -> Result<()>) -> Result<JobReport> {
        for note in &report.notes {
            tracing::info!("{note}");
        }

        self.write_report(&mut report)?;
        acknowledge()?;
        Ok(report)
    }

    /// Calls `acknowledge` if `report_result` indicates that the commit was reported to the user.
    pub fn finish_commit(report_result: Result<()>, acknowledge: impl FnOnce() -> Result<()>) -> Result<()> {
        report_result.map_err(|error| {
            error.with_hint("The rows were published despite this error. Fix it, and run the same command again.")
        })?;

        if let Err(error) = acknowledge() {
            tracing::warn!("The next run may be treated as a retry of this one: {error}");
        }
        Ok(())
    }
}

/// Logs the row counters of a MapReduce job, as Sqoop does.
pub fn log_counters(report: &JobReport) {
    tracing::info!(target: "mapreduce.Job", "Map input records={}", report.rows_read);
    tracing::info!(target: "mapreduce.Job", "Map output records={}", report.rows_written);
}

/// Formats Sqoop's transfer rate log line for `report`.
pub fn format_transfer_rate(report: &JobReport) -> String {
    let megabytes = report.bytes as f64 / f64::from(1 << 20);
    let seconds = report.seconds;

    format!("Transferred {megabytes:.4} MB in {seconds:.4} seconds ({:.4} MB/sec)", megabytes / seconds)
}
