//! Loads a staging table through one TPT job.
//!
//! A row that cannot be encoded as a TPT record, or that TPT writes to its error table, is reread and sent over ODBC.
//! It is then either loaded or rejected with the database's error message.

use std::{
    collections::BTreeMap,
    sync::{OnceLock, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;
use tdferry_core::{Error, ErrorKind, Result, retry::retry_transient_errors, threads::map_in_parallel};
use tdferry_database::{Session, load::TptErrorRow};
use tdferry_tpt::job::{RecordWriter, RowCounter, TbuildProcess, TptOperator};

use super::{
    attempt::{ExportAttempt, ExportSplitResult},
    control_session::{ControlSession, warn_if_cleanup_failed},
    plan::ExportPlan,
    task::{ExportTask, insert_rows},
    tpt_load::{TptLoadPlan, TptRecordLayout, build_load_statement},
};
use crate::{
    execution::{JobContext, SplitAttempt, SplitTask},
    rejects::csv::RejectBuffer,
    transport::start_tbuild,
};

/// The margin added to the job's error limit for TPT, because ODBC may still load the rows that TPT rejects.
const EXTRA_ERROR_LIMIT: u64 = 1000;

/// Line numbers, by the index of their split.
type LinesBySplit = BTreeMap<usize, Vec<i64>>;

/// The outcome of a TPT job that ran to completion.
struct SentRows {
    results: Vec<ExportSplitResult>,
    /// The line numbers of the rows that could not be encoded as TPT records.
    unsent_lines: LinesBySplit,
    /// The number of rows that TPT reports to be in its error table.
    error_count: u64,
}

/// Runs the TPT job of an export.
pub(super) struct TptLoader<'a> {
    pub plan: &'a ExportPlan<'a>,
    pub tpt_plan: &'a TptLoadPlan,
    pub context: JobContext<'a>,
}

impl TptLoader<'_> {
    /// Loads the staging table. Returns each split's result, and the rows that the database rejected.
    pub fn load_staging(&self, control: &mut ControlSession) -> Result<(Vec<ExportSplitResult>, Vec<RejectBuffer>)> {
        let staging = &self.plan.staging;

        retry_transient_errors(control.max_retries, self.context.cancellation, |attempt_number| {
            self.context.progress.reset_counters(self.plan.splits.len());
            self.context.progress.record_attempt(attempt_number);

            if attempt_number > 1 {
                control.run_once(|session| {
                    staging.drop_work_tables(session)?;
                    self.recreate_staging(session)
                })?;
            }
            self.run_attempt(control, attempt_number)
        })
    }

    fn run_attempt(
        &self,
        control: &mut ControlSession,
        attempt_number: usize,
    ) -> Result<(Vec<ExportSplitResult>, Vec<RejectBuffer>)> {
        let staging = &self.plan.staging;
        let label = control.label.clone();

        // The Load operator accepts only an empty table, so the control row is removed now and added again afterwards.
        control.run_once(|session| staging.delete_rows(session))?;
        let send_result = self.send_splits(control, attempt_number);

        let is_stream = self.tpt_plan.settings.operator == TptOperator::Stream;
        let error_table = self.tpt_plan.error_table.as_ref();
        let refused_result = control.run_once(|session| staging.read_tpt_error_rows(session, is_stream, error_table));
        warn_if_cleanup_failed(control.run_uncancellable(|session| staging.drop_work_tables(session)));

        let (sent, refused_rows) = match (send_result, refused_result) {
            (Ok(sent), Ok(refused_rows)) => (sent, refused_rows),
            // TPT's error omits the reason for each rejected row, so the rows are resent over ODBC.
            (Err(error), Ok(refused_rows)) if refused_rows.len() as u64 > self.plan.job.options.limits.max_errors => {
                control.run_once(|session| {
                    self.recreate_staging(session)?;
                    self.resend_over_odbc(LinesBySplit::new(), &refused_rows, &label, session)
                })?;
                let code = &refused_rows[0].code;
                return Err(
                    error.with_hint(format!("The database rejected rows with error {code}. Try --transport odbc."))
                );
            }
            (Err(error), _) | (_, Err(error)) => return Err(error),
        };

        if sent.error_count != refused_rows.len() as u64 {
            let detail =
                format!("TPT rejected {} rows, but its error table has {}", sent.error_count, refused_rows.len());
            return Err(build_mismatch_error(&detail));
        }

        control.run_once(|session| staging.add_control_row(session))?;
        let reject_buffers =
            control.run_once(|session| self.resend_over_odbc(sent.unsent_lines, &refused_rows, &label, session))?;
        Ok((sent.results, reject_buffers))
    }

    /// Drops and recreates the staging table, because an aborted load leaves a table that can only be dropped.
    fn recreate_staging(&self, session: &Session) -> Result<()> {
        let staging = &self.plan.staging;

        staging.discard_table(session)?;
        staging.create_table(session)?;
        staging.clean_up_orphans(session)?;
        Ok(())
    }

    /// Starts `tbuild`, and sends it the records of all splits from several threads.
    fn send_splits(&self, control: &ControlSession, attempt_number: usize) -> Result<SentRows> {
        let task = ExportTask::new(self.plan, &control.label, self.context);
        let check_running = || {
            if task.is_stopped.load(Relaxed) {
                return Err(Error::new_cancelled());
            }
            self.context.cancellation.check_cancelled()
        };

        let error_limit = self.plan.job.options.limits.max_errors.saturating_add(EXTRA_ERROR_LIMIT);
        let work = build_load_statement(&self.plan.staging, error_limit);
        let mut record_layout = self.tpt_plan.record_layout.clone();
        let connection = control.session.get_connection_config()?;
        let tbuild = start_tbuild(&self.tpt_plan.settings, connection, &work, &record_layout.layout, &check_running)?;
        record_layout.layout.lob_directory = Some(tbuild.directory().into());
        let record_writer = Mutex::new(RecordWriter::new(tbuild));

        let first_error = OnceLock::new();
        let split_outcomes = map_in_parallel(&self.plan.splits, self.plan.count_sessions(), |split_index, split| {
            let attempt = task.create_attempt(split, SplitAttempt { split_index, number: attempt_number });
            let outcome = send_split(&attempt, &record_layout, &record_writer);
            self.context.progress.finished_split_count.fetch_add(1, Relaxed);

            outcome.inspect_err(|error| {
                if error.kind() != ErrorKind::Cancelled {
                    first_error.get_or_init(|| error.clone());
                }
                task.stop_attempts();
            })
        });

        let mut results = Vec::new();
        let mut unsent_lines = LinesBySplit::new();
        for (result, lines) in split_outcomes.map_err(|error| first_error.into_inner().unwrap_or(error))? {
            if !lines.is_empty() {
                unsent_lines.insert(results.len(), lines);
            }
            results.push(result);
        }

        let mut record_writer = record_writer.into_inner();
        record_writer.finish_records()?;

        let record_count =
            results.iter().map(ExportSplitResult::count_sent_rows).sum::<u64>() - count_lines(&unsent_lines);
        let error_count = check_tpt_counts(&record_writer.process, record_count)?;
        Ok(SentRows { results, unsent_lines, error_count })
    }

    /// Inserts `lines` and the rows of TPT's error table over `session`. Returns the rows that are rejected again.
    fn resend_over_odbc(
        &self,
        mut lines: LinesBySplit,
        refused_rows: &[TptErrorRow],
        session_label: &str,
        session: &Session,
    ) -> Result<Vec<RejectBuffer>> {
        let build_unknown_row_error = || build_mismatch_error("TPT's error table has a row that tdferry did not send");

        for refused_row in refused_rows {
            match self.tpt_plan.record_layout.decode_origin(&refused_row.record) {
                Some((split_index, line)) if split_index < self.plan.splits.len() => {
                    lines.entry(split_index).or_default().push(line);
                }
                _ => return Err(build_unknown_row_error()),
            }
        }
        if !lines.is_empty() {
            tracing::info!("TPT did not load {} row(s), so they are retried over ODBC.", count_lines(&lines));
        }

        let task = ExportTask::new(self.plan, session_label, self.context);
        let mut reject_buffers = Vec::new();
        for (split_index, mut split_lines) in lines {
            split_lines.sort_unstable();
            let attempt = task.create_attempt(&self.plan.splits[split_index], SplitAttempt { split_index, number: 1 });

            let result = insert_rows(&ExportAttempt { selected_lines: Some(&split_lines), ..attempt }, session)?;
            if result.read_row_count != split_lines.len() as u64 {
                return Err(build_unknown_row_error());
            }
            reject_buffers.push(result.rejected_rows);
        }
        Ok(reject_buffers)
    }
}

/// Encodes and sends the rows of one split. Also returns the line numbers of the rows that cannot be encoded.
fn send_split(
    attempt: &ExportAttempt<'_>,
    record_layout: &TptRecordLayout,
    record_writer: &Mutex<RecordWriter<'_>>,
) -> Result<(ExportSplitResult, Vec<i64>)> {
    let mut records = Vec::new();
    let mut unsent_lines = Vec::new();

    let mut result = attempt.send_rows(&mut |arrays, lines, _| {
        records.clear();
        let unsent_rows = record_layout.encode_rows(attempt.origin.split_index, arrays, lines, &mut records)?;
        unsent_lines.extend(unsent_rows.into_iter().map(|row_index| lines.value(row_index)));

        record_writer.lock().write_records(&records)
    })?;

    result.metrics.attempts = attempt.origin.attempt_number;
    Ok((result, unsent_lines))
}

/// Fails unless TPT's log accounts for all `record_count` records. Returns the number of rows in its error table.
fn check_tpt_counts(tbuild: &TbuildProcess<'_>, record_count: u64) -> Result<u64> {
    let get_count = |count| tbuild.get_row_count(count).unwrap_or(0);
    let applied_count = get_count(RowCounter::Applied);
    let error_count = get_count(RowCounter::Rejected);
    let duplicate_count = get_count(RowCounter::UniquenessViolations) + get_count(RowCounter::Duplicates);

    let has_received_all = tbuild.get_row_count(RowCounter::Sent).is_none_or(|sent_count| sent_count == record_count);
    if !has_received_all || applied_count + error_count != record_count || duplicate_count > 0 {
        return Err(build_mismatch_error(&format!(
            "sent {record_count}, applied {applied_count}, rejected {error_count}, dropped \
             {duplicate_count} as duplicates"
        )));
    }
    Ok(error_count)
}

fn count_lines(lines: &LinesBySplit) -> u64 {
    lines.values().map(|split_lines| split_lines.len() as u64).sum()
}

fn build_mismatch_error(detail: &str) -> Error {
    Error::new_failed(format!("TPT row count mismatch: {detail}"))
        .with_hint("The target is unchanged. --verbose shows TPT's log, and --transport odbc does not use TPT.")
}
