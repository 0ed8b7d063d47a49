//! The limit that `--max-errors` sets on the bad rows of a whole job.

use std::sync::atomic::Ordering::Relaxed;

use tdferry_core::{Error, Result};

use crate::progress::Progress;

/// Counts the bad rows of all threads of a job against `--max-errors`.
#[derive(Clone, Copy)]
pub(crate) struct RejectLimit<'a> {
    max_errors: u64,
    progress: &'a Progress,
}

impl<'a> RejectLimit<'a> {
    /// Returns a limit of `max_errors` rows, which are counted in `progress`.
    pub fn new(max_errors: u64, progress: &'a Progress) -> Self {
        Self { max_errors, progress }
    }

    /// Counts one bad row. Returns false if that row exceeds the limit.
    pub fn try_count_row(&self) -> bool {
        self.progress.rejected_row_count.fetch_add(1, Relaxed) < self.max_errors
    }

    /// Fails if `rejected_row_count`, the total of splits that ran in different processes, exceeds the limit.
    pub fn check_total(&self, rejected_row_count: u64) -> Result<()> {
        if rejected_row_count > self.max_errors {
            return Err(Error::new_failed(format!("the splits have {rejected_row_count} bad rows in total"))
                .with_hint(self.build_hint()));
        }
        Ok(())
    }

    /// Returns the hint for a job that has exceeded the limit.
    pub fn build_hint(&self) -> String {
        if self.max_errors == 0 {
            return "To reject such rows and continue, specify --max-errors and --reject-dir.".into();
        }

        format!("The job has more bad rows than the {} that --max-errors allows.", self.max_errors)
    }
}
