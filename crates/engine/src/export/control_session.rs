//! The session that creates, checks and commits an export's staging table.

use tdferry_core::{CancellationToken, Result};
use tdferry_database::{ConnectionConfig, Session};

use crate::execution::LazySession;

/// A session that reconnects after a connection loss.
pub(super) struct ControlSession {
    pub session: LazySession,
    /// The label in the database's session list, by which other runs detect that this run is active.
    pub label: String,
    pub max_retries: usize,
}

impl ControlSession {
    /// Returns a session with the `label` of a planned run, or with a new label.
    pub fn new(
        connection: &ConnectionConfig,
        label: Option<String>,
        max_retries: usize,
        cancellation: &CancellationToken,
    ) -> Self {
        let label = label.unwrap_or_else(|| format!("{:012x}", fastrand::u64(..1 << 48)));
        let session = LazySession::new(Some(&connection.to_load_config(&label)), cancellation);

        Self { session, label, max_retries }
    }

    /// Calls `operation` once.
    pub fn run_once<T>(&mut self, operation: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        self.session.run_operation(operation)
    }

    /// Calls `operation`, which must be idempotent, and retries it after a transient failure.
    pub fn run_with_retries<T>(&mut self, operation: impl FnMut(&Session) -> Result<T>) -> Result<T> {
        self.session.run_with_retries(self.max_retries, operation)
    }

    /// As [`Self::run_with_retries`], but also runs after the job has been cancelled.
    pub fn run_uncancellable<T>(&mut self, operation: impl FnMut(&Session) -> Result<T>) -> Result<T> {
        self.session.run_uncancellable(self.max_retries, operation)
    }
}

/// Logs the error of a cleanup step as a warning, so that it does not mask the job's result.
pub(super) fn warn_if_cleanup_failed<T>(result: Result<T>) {
    if let Err(error) = result {
        tracing::warn!("Export cleanup failed: {}", error.message());
    }
}
