//! The counters of a running job.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Counters that a job's threads update and a display may read. A failed attempt subtracts its row counts.
#[derive(Debug, Default)]
pub struct Progress {
    /// The number of rows that have been read, including rejected rows.
    pub row_count: AtomicU64,
    /// The number of rows that have been rejected.
    pub rejected_row_count: AtomicU64,
    /// The total number of splits.
    pub split_count: AtomicUsize,
    /// The number of splits that have finished.
    pub finished_split_count: AtomicUsize,
    /// The number of retries.
    pub retry_count: AtomicUsize,
}

impl Progress {
    /// Resets all counters except the retries, for a new pass over `split_count` splits.
    pub(crate) fn reset_counters(&self, split_count: usize) {
        self.row_count.store(0, Relaxed);
        self.rejected_row_count.store(0, Relaxed);
        self.split_count.store(split_count, Relaxed);
        self.finished_split_count.store(0, Relaxed);
    }

    /// Counts a retry unless `attempt_number` is 1.
    pub(crate) fn record_attempt(&self, attempt_number: usize) {
        if attempt_number > 1 {
            self.retry_count.fetch_add(1, Relaxed);
        }
    }

    /// Subtracts the rows of an attempt that has failed.
    pub(crate) fn subtract_rows(&self, row_count: u64, rejected_row_count: u64) {
        self.row_count.fetch_sub(row_count, Relaxed);
        self.rejected_row_count.fetch_sub(rejected_row_count, Relaxed);
    }
}
