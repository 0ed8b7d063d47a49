//! Classifies driver errors by their codes, and converts them to errors with a kind and a hint.

use std::fmt;

use tdferry_core::{Error, ErrorKind};

/// The environment variable that selects the ODBC driver for a JDBC URL.
pub const DRIVER_ENVIRONMENT_VARIABLE: &str = "TDFERRY_ODBC_DRIVER";

/// The first diagnostic record of a failed ODBC call.
#[derive(Debug, Clone)]
pub struct DriverError {
    /// The five-character SQLSTATE.
    pub state: String,
    /// The absolute value of the native error code, which on Teradata is the error number. Some drivers negate it.
    pub code: u32,
    /// The driver's message, including its vendor tags.
    pub message: String,
}

/// The error with which FastExport rejects a SELECT that involves only one AMP.
pub const SINGLE_AMP_SELECT_CODE: u32 = 3695;
const OUT_OF_SPOOL_CODE: u32 = 2646;
const TABLE_BEING_LOADED_CODE: u32 = 2652;
const INVALID_CREDENTIALS_CODE: u32 = 8017;
/// The smallest native error code that is a Teradata error number.
const MIN_TERADATA_CODE: u32 = 1000;

const GENERAL_ERROR_STATE: &str = "HY000";
const DATA_SOURCE_NOT_FOUND_STATE: &str = "IM002";
const CONNECTION_EXCEPTION_CLASS: &str = "08";
const DATA_EXCEPTION_CLASS: &str = "22";
const CONSTRAINT_VIOLATION_CLASS: &str = "23";
const INVALID_AUTHORIZATION_CLASS: &str = "28";

/// The codes after which a read can be retried: deadlocks, restarts, concurrent changes, and session or slot limits.
const TERADATA_TRANSIENT_CODES: [u32; 16] =
    [2631, 2633, 2639, 2641, 2825, 2826, 2828, 2835, 3111, 3120, 3598, 3603, 3897, 5991, 8018, 8024];

/// The codes of row errors: overflow, truncation, constraint violations, and invalid characters, dates, times,
/// intervals, periods, JSON and XML.
const TERADATA_ROW_ERROR_CODES: [u32; 26] = [
    2616, 2617, 2620, 2621, 2665, 2666, 2679, 2687, 2801, 2802, 2803, 3520, 3535, 3604, 3996, 5317, 5404, 5407, 6705,
    6706, 6760, 6761, 7453, 7548, 9104, 9134,
];

/// The SQLSTATE prefixes of a lost connection, a rollback, a connection limit, a server restart and a timeout.
const TRANSIENT_STATE_PREFIXES: [&str; 7] = ["08", "40001", "40P01", "53300", "57P0", "HYT00", "HYT01"];

/// psqlODBC reports every failed logon as a connection exception, so only the message identifies a refused logon.
const POSTGRES_LOGON_ERROR_MESSAGES: [&str; 5] = [
    "authentication failed",
    "no password supplied",
    "does not exist",
    "no pg_hba.conf entry",
    "not permitted to log in",
];

impl DriverError {
    /// Returns a general error without a native error code.
    pub fn from_message(message: impl Into<String>) -> Self {
        Self { state: GENERAL_ERROR_STATE.into(), code: 0, message: message.into() }
    }

    /// Returns true if the user lacks a privilege.
    pub fn is_permission_denied(&self) -> bool {
        matches!(self.code, 3523 | 3524 | 5315) || self.state == "42501"
    }

    /// Returns true if the SQL cannot be parsed.
    pub fn is_syntax_error(&self) -> bool {
        matches!(self.code, 3706 | 3707) || self.state == "42601"
    }

    /// Returns true if a table, a database or a schema does not exist.
    pub fn is_missing_table(&self) -> bool {
        matches!(self.code, 3802 | 3807) || ["42S02", "42P01", "3F000"].contains(&self.state.as_str())
    }

    /// Returns true if a Teradata load utility has locked the table.
    pub fn is_table_being_loaded(&self) -> bool {
        self.code == TABLE_BEING_LOADED_CODE
    }

    /// Returns true if a column does not exist.
    pub fn is_missing_column(&self) -> bool {
        matches!(self.code, 3810 | 3822 | 5628) || ["42S22", "42703"].contains(&self.state.as_str())
    }

    /// Returns true if a value is invalid or violates a constraint. Such an error is specific to one row.
    pub fn is_row_error(&self) -> bool {
        TERADATA_ROW_ERROR_CODES.contains(&self.code)
            || self.state.starts_with(DATA_EXCEPTION_CLASS)
            || self.state.starts_with(CONSTRAINT_VIOLATION_CLASS)
    }

    fn is_refused_logon(&self) -> bool {
        let is_refused_by_postgres = self.state.starts_with(CONNECTION_EXCEPTION_CLASS)
            && POSTGRES_LOGON_ERROR_MESSAGES.iter().any(|fragment| self.message.contains(fragment));

        self.code == INVALID_CREDENTIALS_CODE
            || self.state.starts_with(INVALID_AUTHORIZATION_CLASS)
            || is_refused_by_postgres
    }

    fn is_missing_driver(&self) -> bool {
        self.message.contains("Can't open lib") || ["IM003", "IM004"].contains(&self.state.as_str())
    }

    fn is_postgres_ansi_driver(&self) -> bool {
        self.message.contains("unsupported type from Postgres")
    }

    fn is_transient(&self) -> bool {
        TERADATA_TRANSIENT_CODES.contains(&self.code)
            || TRANSIENT_STATE_PREFIXES.iter().any(|prefix| self.state.starts_with(prefix))
    }
}

/// Writes the message on one line, without the leading vendor tags and with Teradata's error number.
impl fmt::Display for DriverError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut message = self.message.trim();
        while let Some(tagged_message) = message.strip_prefix('[')
            && let Some((_, remainder)) = tagged_message.split_once(']')
        {
            message = remainder.trim_start();
        }

        let line = message.trim_start_matches("ERROR:").split_whitespace().collect::<Vec<_>>().join(" ");
        formatter.write_str(&line)?;

        if self.code >= MIN_TERADATA_CODE && !line.contains(&self.code.to_string()) {
            write!(formatter, " (error {})", self.code)?;
        }
        Ok(())
    }
}

impl std::error::Error for DriverError {}

/// Classifies a Teradata error that was not reported by the ODBC driver, such as one from TPT.
pub fn build_teradata_error(code: u32, message: String) -> Error {
    DriverError { code, ..DriverError::from_message(message) }.into()
}

impl From<DriverError> for Error {
    fn from(cause: DriverError) -> Self {
        let error = Self::from_source(ErrorKind::Failed, cause.clone());

        if cause.is_refused_logon() {
            error.with_context("the logon was refused").with_hint(
                "Check the user name, the password and LOGMECH. The logon was not retried, to avoid an account \
                 lockout.",
            )
        } else if cause.is_missing_driver() {
            error.with_context("the ODBC driver cannot be loaded").with_hint(build_missing_driver_hint())
        } else if cause.state == DATA_SOURCE_NOT_FOUND_STATE {
            error.with_hint("Check the DSN against odbc.ini, or the Driver against odbcinst.ini.")
        } else if cause.is_postgres_ansi_driver() {
            error.with_hint("Use the driver PostgreSQL Unicode, not PostgreSQL ANSI.")
        } else if cause.is_transient() {
            error.with_kind(ErrorKind::Transient)
        } else if cause.is_permission_denied() {
            error.with_hint("Request the missing privilege from the database administrator.")
        } else if cause.is_syntax_error() {
            error.with_hint(
                "Check the SQL syntax. A reserved word used as an identifier, such as GROUP, must be double-quoted.",
            )
        } else if cause.code == OUT_OF_SPOOL_CODE {
            error.with_hint(
                "Each session spools one split. Set --splits above the mapper count, or request more spool space.",
            )
        } else if cause.is_table_being_loaded() {
            error.with_hint(
                "A running or terminated load utility holds a lock on the table. Complete or release that load.",
            )
        } else {
            error
        }
    }
}

/// Returns the hint for an ODBC driver that is not installed or cannot be loaded.
pub(crate) fn build_missing_driver_hint() -> String {
    format!(
        "Install the driver and list it in odbcinst.ini. For a JDBC URL, {DRIVER_ENVIRONMENT_VARIABLE} can specify \
         the driver's name or the path of its library."
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_temporary_failures_are_transient() {
        for (state, code, message, expected_kind) in [
            ("HY000", 2631, "deadlock", ErrorKind::Transient),
            ("08S01", 0, "connection reset", ErrorKind::Transient),
            ("08001", 101, "FATAL: password authentication failed for user", ErrorKind::Failed),
            ("08004", 8017, "invalid", ErrorKind::Failed),
            ("HY000", 2646, "no more spool", ErrorKind::Failed),
        ] {
            let error = Error::from(DriverError { state: state.into(), code, message: message.into() });

            assert_eq!(error.kind(), expected_kind, "{message}");
        }
    }
}
