//! The error type that all crates share.

use std::{fmt, io, path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an error, which determines whether the operation is retried and which exit code the process returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The command line or the job file is invalid.
    Usage,
    /// The operation would fail in the same way if it were retried.
    Failed,
    /// The operation may succeed if it is retried.
    Transient,
    /// A change was requested, and no response confirms whether it was applied.
    InDoubt,
    /// The operation was stopped by a signal, a timeout, or the failure of another part of the job.
    Cancelled,
}

/// One entry in the context chain of an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ErrorContext {
    /// The operation that failed, such as `cannot create table T`.
    Operation(String),
    /// The flag or setting whose value caused the error, such as `--merge-key`.
    Flag(String),
    /// The path or URI of a file or directory.
    Path(String),
    /// The name of a column.
    Column(String),
    /// A line number, starting at 1.
    Line(u64),
    /// A record number, starting at 1.
    Record(u64),
    /// The index of a split.
    Split(usize),
}

impl fmt::Display for ErrorContext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operation(text) | Self::Flag(text) | Self::Path(text) => formatter.write_str(text),
            Self::Column(name) => write!(formatter, "column {name}"),
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Record(number) => write!(formatter, "record {number}"),
            Self::Split(index) => write!(formatter, "split {index}"),
        }
    }
}

impl From<String> for ErrorContext {
    fn from(operation: String) -> Self {
        Self::Operation(operation)
    }
}

impl From<&str> for ErrorContext {
    fn from(operation: &str) -> Self {
        Self::Operation(operation.to_owned())
    }
}

impl From<&Path> for ErrorContext {
    fn from(path: &Path) -> Self {
        Self::Path(path.display().to_string())
    }
}

/// A failure with its kind, its context, an optional hint for the user and an optional typed source.
///
/// Callers branch on [`Error::kind`] and [`Error::find_source`], never on the message.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "StoredError", into = "StoredError")]
pub struct Error(Box<ErrorDetails>);

#[derive(Debug, Clone)]
struct ErrorDetails {
    kind: ErrorKind,
    description: String,
    /// The innermost entry comes first.
    context: Vec<ErrorContext>,
    hint: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Creates an error of `kind`. `description` is a lower-case clause that names the invalid values.
    pub fn new(kind: ErrorKind, description: impl Into<String>) -> Self {
        let details =
            ErrorDetails { kind, description: description.into(), context: Vec::new(), hint: None, source: None };

        Self(Box::new(details))
    }

    /// Creates an [`ErrorKind::Usage`] error.
    pub fn new_usage(description: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, description)
    }

    /// Creates an [`ErrorKind::Failed`] error.
    pub fn new_failed(description: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, description)
    }

    /// Creates an [`ErrorKind::Cancelled`] error.
    pub fn new_cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the job was interrupted")
    }

    /// Creates an error of `kind` that is described by `source`, which [`Error::find_source`] can recover.
    pub fn from_source(kind: ErrorKind, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::new(kind, source.to_string()).with_source(source)
    }

    /// Returns the class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the context, outermost entry first, followed by the description. The hint is not included.
    pub fn message(&self) -> String {
        let mut parts: Vec<String> = self.0.context.iter().rev().map(ErrorContext::to_string).collect();
        parts.push(self.0.description.clone());

        parts.join(": ")
    }

    /// Returns the hint, which describes the corrective action, if there is one.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Returns the first error of type `T` in the chain of sources.
    pub fn find_source<T: std::error::Error + 'static>(&self) -> Option<&T> {
        let mut sources = std::iter::successors(std::error::Error::source(self), |source| source.source());

        sources.find_map(|source| source.downcast_ref())
    }

    /// Replaces the kind.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Replaces the hint, which is one or more complete sentences that describe the corrective action.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds `context` as the outermost entry, so that it is displayed first.
    #[must_use]
    pub fn with_context(mut self, context: impl Into<ErrorContext>) -> Self {
        self.0.context.push(context.into());
        self
    }

    /// Records `source` as the cause. `source` is not displayed, so the description must be self-contained.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message())?;

        if let Some(hint) = self.hint() {
            write!(formatter, "\n  {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(io_error: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let is_out_of_space = matches!(io_error.kind(), StorageFull | QuotaExceeded | FileTooLarge);

        // Storage backends wrap an `Error` in an `io::Error` to pass it through `Read` and `Write`.
        let error = match io_error.downcast::<Self>() {
            Ok(wrapped_error) => wrapped_error,
            Err(io_error) => Self::from_source(ErrorKind::Failed, io_error),
        };

        if is_out_of_space {
            return error.with_hint("Free disk space or increase the quota, then run the same command again.");
        }
        error
    }
}

/// The serialized form of an [`Error`], which a worker process writes for its coordinator. It omits the source.
#[derive(Serialize, Deserialize)]
struct StoredError {
    kind: ErrorKind,
    message: String,
    #[serde(rename = "advice")]
    hint: Option<String>,
}

impl From<Error> for StoredError {
    fn from(error: Error) -> Self {
        Self { kind: error.kind(), message: error.message(), hint: error.0.hint }
    }
}

impl From<StoredError> for Error {
    fn from(stored_error: StoredError) -> Self {
        let mut error = Self::new(stored_error.kind, stored_error.message);
        error.0.hint = stored_error.hint;
        error
    }
}

/// Adds context to the error of a [`Result`].
pub trait Context<T> {
    /// Converts the error to [`Error`] and adds the entry that `build_context` returns.
    fn context<C: Into<ErrorContext>>(self, build_context: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<C: Into<ErrorContext>>(self, build_context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|error| error.into().with_context(build_context()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_lists_outermost_context_first_and_the_hint_last() {
        let error = Error::new_failed("value 300 exceeds TINYINT")
            .with_context(ErrorContext::Column("AGE".into()))
            .with_context(ErrorContext::Line(7))
            .with_context(Path::new("/data/a.csv"))
            .with_hint("Widen the column.");

        assert_eq!(
            error.to_string(),
            "/data/a.csv: line 7: column AGE: value 300 exceeds TINYINT\n  Widen the column."
        );
    }

    #[test]
    fn typed_source_is_preserved_by_context_and_io_error_round_trip() {
        let parse_error = "x".parse::<u8>().unwrap_err();
        let inner_error = Error::from_source(ErrorKind::Transient, parse_error.clone()).with_context("cannot parse");

        let error = Error::from(io::Error::other(inner_error));

        assert_eq!(error.kind(), ErrorKind::Transient);
        assert_eq!(error.find_source(), Some(&parse_error));
        assert!(error.find_source::<fmt::Error>().is_none());
    }
}
