//! Converts the return codes and diagnostic records of ODBC calls to results.

use odbc_api::{
    handles::{DiagnosticStream, Diagnostics, Record, SqlResult},
    sys::SqlReturn,
};

use crate::error::DriverError;

/// The result of an operation that can only fail in the driver.
pub type OdbcResult<T> = Result<T, DriverError>;

impl From<&Record> for DriverError {
    fn from(record: &Record) -> Self {
        Self {
            state: String::from_utf8_lossy(&record.state.0).into(),
            code: record.native_error.unsigned_abs(),
            message: String::from_utf16_lossy(&record.message),
        }
    }
}

impl From<odbc_api::Error> for DriverError {
    fn from(error: odbc_api::Error) -> Self {
        match error {
            odbc_api::Error::Diagnostics { record, .. } => Self::from(&record),
            other_error => Self::from_message(other_error.to_string()),
        }
    }
}

/// Converts the `result` of a call on `handle`. Returns `None` for `SQL_NO_DATA`.
pub fn check_result<T>(result: SqlResult<T>, handle: &impl Diagnostics) -> OdbcResult<Option<T>> {
    match result {
        SqlResult::Success(value) | SqlResult::SuccessWithInfo(value) => Ok(Some(value)),
        SqlResult::NoData => Ok(None),
        SqlResult::Error { .. } | SqlResult::NeedData | SqlResult::StillExecuting => Err(read_first_diagnostic(handle)),
    }
}

/// Converts the `return_code` of a call on `handle` for which odbc-api has no wrapper.
pub fn check_return_code(return_code: SqlReturn, handle: &impl Diagnostics) -> OdbcResult<()> {
    match return_code {
        SqlReturn::SUCCESS | SqlReturn::SUCCESS_WITH_INFO => Ok(()),
        _ => Err(read_first_diagnostic(handle)),
    }
}

/// Returns the first diagnostic record of the last call on `handle`.
pub fn read_first_diagnostic(handle: &impl Diagnostics) -> DriverError {
    match DiagnosticStream::new(handle).next() {
        Some(record) => record.into(),
        None => DriverError::from_message("the ODBC driver failed without a diagnostic record"),
    }
}
