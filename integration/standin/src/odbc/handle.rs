//! ODBC handles, and the conversion of a call's result to a return code and a diagnostic record.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::AtomicBool},
};

use parking_lot::Mutex;

use super::{connection::Connection, constants::return_code, statement::Statement};
use crate::error::{Diagnostic, Result, sql_state};

/// The object that an ODBC handle points to.
pub struct Handle {
    /// The error or warning of the last call.
    pub diagnostic: Mutex<Option<Diagnostic>>,
    /// Set by SQLCancel on another thread, and therefore outside the lock of `resource`.
    pub cancel_flag: Arc<AtomicBool>,
    resource: Mutex<HandleState>,
}

/// The state that is specific to a type of handle.
pub enum HandleState {
    /// An environment, which has no state.
    Environment,
    /// A connection.
    Connection(Connection),
    /// A statement.
    Statement(Box<Statement>),
}

/// The status of a call that did not fail.
pub enum CallStatus {
    /// SQL_SUCCESS.
    Success,
    /// SQL_SUCCESS_WITH_INFO.
    Warning(Diagnostic),
    /// SQL_NEED_DATA.
    NeedData,
    /// SQL_NO_DATA.
    NoData,
}

impl CallStatus {
    /// Creates a truncation warning with `sql_state`.
    pub fn new_truncation_warning(sql_state: &str) -> Self {
        Self::Warning(Diagnostic::from_driver(sql_state, "Data was truncated."))
    }
}

impl From<()> for CallStatus {
    fn from((): ()) -> Self {
        Self::Success
    }
}

impl Handle {
    /// Creates a handle for `resource`.
    pub fn new(resource: HandleState) -> Self {
        Self { diagnostic: Mutex::default(), cancel_flag: Arc::default(), resource: Mutex::new(resource) }
    }

    /// Runs `operation` on the handle's connection, and returns the ODBC return code.
    pub fn run_on_connection<S: Into<CallStatus>>(&self, operation: impl FnOnce(&mut Connection) -> Result<S>) -> i16 {
        self.run_operation(|resource| match resource {
            HandleState::Connection(connection) => operation(connection),
            _ => Err(build_handle_type_error("SQL_HANDLE_DBC")),
        })
    }

    /// Runs `operation` on the handle's statement, and returns the ODBC return code.
    pub fn run_on_statement<S: Into<CallStatus>>(&self, operation: impl FnOnce(&mut Statement) -> Result<S>) -> i16 {
        self.run_operation(|resource| match resource {
            HandleState::Statement(statement) => operation(statement),
            _ => Err(build_handle_type_error("SQL_HANDLE_STMT")),
        })
    }

    /// Runs `operation` and records its diagnostic. A panic becomes an error, because it must not unwind into C.
    fn run_operation<S: Into<CallStatus>>(&self, operation: impl FnOnce(&mut HandleState) -> Result<S>) -> i16 {
        let result = catch_unwind(AssertUnwindSafe(|| operation(&mut self.resource.lock()).map(S::into)))
            .unwrap_or_else(|_| Err(Diagnostic::new_general_error("The stand-in panicked.")));

        let (return_code, diagnostic) = match result {
            Ok(CallStatus::Success) => (return_code::SUCCESS, None),
            Ok(CallStatus::Warning(warning)) => (return_code::SUCCESS_WITH_INFO, Some(warning)),
            Ok(CallStatus::NeedData) => (return_code::NEED_DATA, None),
            Ok(CallStatus::NoData) => (return_code::NO_DATA, None),
            Err(error) => (return_code::ERROR, Some(error)),
        };
        *self.diagnostic.lock() = diagnostic;
        return_code
    }
}

fn build_handle_type_error(expected_type: &str) -> Diagnostic {
    let message = format!("Invalid handle type: expected {expected_type}.");
    Diagnostic::from_driver(sql_state::INVALID_OPTION_IDENTIFIER, message)
}
