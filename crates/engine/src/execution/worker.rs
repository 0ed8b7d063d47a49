//! Executes splits that another process has planned.

use std::{io, sync::atomic::Ordering::Relaxed, time::Duration};

use tdferry_core::{ErrorContext, ErrorKind, Result, threads::run_with_ticker};

use super::{
    heartbeat::Heartbeat, options::JobContext, plan_directory::DistributedPlan, session::LazySession, task::SplitTask,
    thread_pool::run_with_retries,
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// Executes splits of a [`DistributedPlan`] sequentially, on one session.
pub(crate) struct Worker<'a, T> {
    pub task: &'a T,
    pub plan: &'a DistributedPlan,
    pub session: LazySession,
    pub max_retries: usize,
    pub context: JobContext<'a>,
}

impl<T: SplitTask> Worker<'_, T> {
    /// Executes the splits `split_indices`. Returns how many of them this worker was the first to finish.
    pub fn run_splits(&mut self, split_indices: &[usize]) -> Result<usize> {
        self.context.progress.split_count.store(split_indices.len(), Relaxed);

        let mut stored_count = 0;
        for &split_index in split_indices {
            if self.run_with_heartbeat(split_index)? {
                stored_count += 1;
            }
        }
        Ok(stored_count)
    }

    /// Executes the split `split_index` with a heartbeat. Returns true if this attempt's output was stored.
    fn run_with_heartbeat(&mut self, split_index: usize) -> Result<bool> {
        let JobContext { progress, cancellation, .. } = self.context;
        let mut heartbeat = Heartbeat::start_thread(self.plan, split_index)?;

        let initial_row_count = progress.row_count.load(Relaxed);
        let count_rows = || progress.row_count.load(Relaxed).saturating_sub(initial_row_count);
        let send_heartbeat = || {
            if heartbeat.report_running(count_rows()).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                cancellation.cancel();
            }
        };
        let result = run_with_ticker(HEARTBEAT_INTERVAL, send_heartbeat, || self.run_and_store(split_index));

        // The final heartbeat is only informational, so a failure to update it is ignored.
        match result {
            // After another attempt stores its output, the job may move the files that this attempt uses.
            Err(error) if !self.is_split_done(split_index).unwrap_or(false) => {
                let error = error.with_context(ErrorContext::Split(split_index));

                // A cancelled task is run again, so it is not reported as failed.
                if error.kind() != ErrorKind::Cancelled {
                    let _ = heartbeat.report_failure(&error);
                }
                Err(error)
            }
            result => {
                let _ = heartbeat.report_done(count_rows());
                Ok(result.unwrap_or(false))
            }
        }
    }

    fn run_and_store(&mut self, split_index: usize) -> Result<bool> {
        if self.is_split_done(split_index)? {
            return Ok(false);
        }

        let split = self.plan.read_split(split_index)?;
        let output =
            run_with_retries(self.task, &split, split_index, self.max_retries, &mut self.session, self.context)?;

        self.task.store_output(self.plan, split_index, output)
    }

    fn is_split_done(&self, split_index: usize) -> Result<bool> {
        Ok(self.task.has_output(self.plan, split_index)? || self.plan.directory.is_published()?)
    }
}
