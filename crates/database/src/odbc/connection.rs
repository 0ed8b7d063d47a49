//! An ODBC connection handle.

use std::{mem::ManuallyDrop, ptr::null_mut};

use odbc_api::{ConnectionOptions, handles, sys};
use tdferry_core::CancellationToken;

use super::{
    diagnostics::{OdbcResult, check_result, check_return_code},
    statement::Statement,
};
use crate::error::DriverError;

/// The flags `SQL_GD_BLOCK` and `SQL_GD_BOUND`.
const GET_DATA_IN_BOUND_BLOCKS: u32 = 0x4 | 0x8;
const PRODUCT_NAME_CAPACITY: usize = 64;

/// A connection to a driver.
pub struct OdbcConnection {
    handle: ManuallyDrop<handles::Connection<'static>>,
    /// Interrupts the statements of this connection.
    pub cancellation: CancellationToken,
    /// True if the driver is known to support `SQLGetData` with a forward-only block cursor, which ODBC forbids.
    pub allows_data_in_blocks: bool,
}

/// The completion type of a transaction.
#[derive(Clone, Copy)]
pub enum TransactionEnd {
    /// Persists the changes.
    Commit,
    /// Discards the changes.
    Rollback,
}

impl OdbcConnection {
    /// Logs on with `connection_string`.
    pub fn open(connection_string: &str, cancellation: &CancellationToken) -> OdbcResult<Self> {
        let connection =
            odbc_api::environment()?.connect_with_connection_string(connection_string, ConnectionOptions::default())?;

        Ok(Self {
            handle: ManuallyDrop::new(connection.into_handle()),
            cancellation: cancellation.clone(),
            allows_data_in_blocks: false,
        })
    }

    /// Allocates a statement handle.
    pub fn allocate_statement(&self) -> OdbcResult<Statement<'_>> {
        let Some(statement_handle) = check_result(self.handle.allocate_statement(), &*self.handle)? else {
            return Err(DriverError::from_message("the ODBC driver returned no statement handle"));
        };

        Ok(Statement::new(statement_handle, self))
    }

    /// Enables or disables autocommit.
    pub fn set_autocommit(&self, is_enabled: bool) -> OdbcResult<()> {
        check_result(self.handle.set_autocommit(is_enabled), &*self.handle)?;
        Ok(())
    }

    /// Commits or rolls back the open transaction.
    pub fn end_transaction(&self, transaction_end: TransactionEnd) -> OdbcResult<()> {
        let result = match transaction_end {
            TransactionEnd::Commit => self.handle.commit(),
            TransactionEnd::Rollback => self.handle.rollback(),
        };

        check_result(result, &*self.handle)?;
        Ok(())
    }

    /// Returns the name of the database management system.
    pub fn get_product_name(&self) -> OdbcResult<String> {
        let mut name = Vec::with_capacity(PRODUCT_NAME_CAPACITY);
        check_result(self.handle.fetch_database_management_system_name(&mut name), &*self.handle)?;

        Ok(String::from_utf16_lossy(&name))
    }

    /// Returns the character that encloses an identifier, or a double quote if the driver reports none.
    pub fn get_identifier_quote(&self) -> OdbcResult<char> {
        let quote = check_result(self.handle.identifier_quote_char(), &*self.handle)?;

        Ok(quote.flatten().unwrap_or('"'))
    }

    /// Returns true if a value that was truncated in a block of rows can be read again in full.
    pub(super) fn can_reread_values(&self) -> OdbcResult<bool> {
        let mut extensions = 0u32;

        // SAFETY: this information type is one 32-bit integer, and ODBC allows a null pointer for the output length.
        let return_code = unsafe {
            sys::SQLGetInfoW(
                self.handle.as_sys(),
                sys::InfoType::GetDataExtensions,
                (&raw mut extensions).cast(),
                size_of::<u32>() as i16,
                null_mut(),
            )
        };
        check_return_code(return_code, &*self.handle)?;

        Ok(self.allows_data_in_blocks && extensions & GET_DATA_IN_BOUND_BLOCKS == GET_DATA_IN_BOUND_BLOCKS)
    }

    /// Disconnects, and returns true on success.
    fn try_disconnect(&mut self) -> bool {
        if !self.handle.disconnect().is_err() {
            return true;
        }

        // A failed commit may have left its transaction open, which holds locks and prevents the disconnect.
        !self.handle.rollback().is_err() && !self.handle.disconnect().is_err()
    }
}

impl Drop for OdbcConnection {
    fn drop(&mut self) {
        // A handle that is still connected cannot be freed, so it is leaked until the process exits.
        if self.try_disconnect() {
            // SAFETY: the handle is not used again.
            unsafe { ManuallyDrop::drop(&mut self.handle) };
        }
    }
}
