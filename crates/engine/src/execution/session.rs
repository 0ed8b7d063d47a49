//! A database session that logs on when it is first needed, and again after a failure.

use tdferry_core::{CancellationToken, Error, Result, retry::retry_transient_errors};
use tdferry_database::{ConnectionConfig, Session};

/// Opens a session on demand and reuses it until an operation fails.
pub(crate) struct LazySession {
    /// `None` for a job that reads files and has no database connection.
    connection: Option<ConnectionConfig>,
    cancellation: CancellationToken,
    open_session: Option<Session>,
}

impl LazySession {
    /// Returns a session that has not logged on yet.
    pub fn new(connection: Option<&ConnectionConfig>, cancellation: &CancellationToken) -> Self {
        Self { connection: connection.cloned(), cancellation: cancellation.clone(), open_session: None }
    }

    /// Returns another session for the same connection, which has not logged on yet.
    pub fn clone_disconnected(&self) -> Self {
        Self::new(self.connection.as_ref(), &self.cancellation)
    }

    /// Returns the connection settings.
    pub fn get_connection_config(&self) -> Result<&ConnectionConfig> {
        require_connection(self.connection.as_ref())
    }

    /// Calls `operation` once, logging on first if necessary. The session is closed if `operation` fails.
    pub fn run_operation<T>(&mut self, operation: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let session = match self.open_session.take() {
            Some(session) => session,
            None => Session::open(self.get_connection_config()?, &self.cancellation)?,
        };

        let value = operation(&session)?;
        self.open_session = Some(session);
        Ok(value)
    }

    /// Calls `operation`, which must be idempotent, and retries it up to `max_retries` times.
    pub fn run_with_retries<T>(
        &mut self,
        max_retries: usize,
        mut operation: impl FnMut(&Session) -> Result<T>,
    ) -> Result<T> {
        let cancellation = self.cancellation.clone();

        retry_transient_errors(max_retries, &cancellation, |_| self.run_operation(&mut operation))
    }

    /// As [`Self::run_with_retries`], but also runs after the job has been cancelled.
    pub fn run_uncancellable<T>(
        &mut self,
        max_retries: usize,
        operation: impl FnMut(&Session) -> Result<T>,
    ) -> Result<T> {
        // A session stays bound to its logon's cancellation token, and would reject further requests.
        if self.cancellation.is_cancelled() {
            self.close();
        }

        let job_cancellation = std::mem::take(&mut self.cancellation);
        let result = self.run_with_retries(max_retries, operation);
        self.cancellation = job_cancellation;
        result
    }

    /// Logs off, so that an idle session does not count against the user's limit. The next call logs on again.
    pub fn close(&mut self) {
        self.open_session = None;
    }
}

/// Returns `connection`, or an error if it is `None`.
pub(crate) fn require_connection(connection: Option<&ConnectionConfig>) -> Result<&ConnectionConfig> {
    connection.ok_or_else(|| {
        Error::new_usage("--connect is empty")
            .with_hint("Check whether the argument expands an unset or empty shell variable.")
    })
}
