//! Executes a prepared statement with parameter arrays.

use std::ptr::null_mut;

use odbc_api::{
    handles::Statement as _,
    sys::{self, CDataType, SqlDataType, StatementAttribute},
};

use super::{
    diagnostics::{OdbcResult, check_return_code, read_first_diagnostic},
    statement::Statement,
};
use crate::error::DriverError;

/// `SQL_PARAM_SUCCESS` and `SQL_PARAM_SUCCESS_WITH_INFO`.
const SUCCESS_STATUSES: [u16; 2] = [0, 6];

/// The values of one parameter for all rows of a request, in slots of equal width.
pub struct ParameterArray<'a> {
    /// The representation of the values in `slots`.
    pub c_type: CDataType,
    /// The SQL type to which the driver converts the values.
    pub sql_type: SqlDataType,
    /// The precision or length of `sql_type`.
    pub column_size: usize,
    /// The scale of `sql_type`, or its number of fractional digits of a second.
    pub decimal_digits: i16,
    /// The size of each slot in bytes.
    pub slot_width: usize,
    /// One slot for each row.
    pub slots: &'a [u8],
    /// The length of each value in bytes, or `SQL_NULL_DATA`.
    pub lengths: &'a [isize],
}

impl ParameterArray<'_> {
    /// Returns true if `slots` and `lengths` each have `row_count` entries, and no length exceeds `slot_width`.
    fn is_valid_for(&self, row_count: usize) -> bool {
        let slot_width = self.slot_width.cast_signed();

        // The fold has no early exit, so it is vectorized. Any excessive length sets the sign bit.
        self.lengths.len() == row_count
            && self.slots.len() >= row_count * self.slot_width
            && self.lengths.iter().fold(0, |bits, &length| bits | (slot_width - length)) >= 0
    }
}

impl Statement<'_> {
    /// Executes the prepared statement for `row_count` rows.
    ///
    /// Fails unless the driver reports success for every row, since some drivers report a rejected row as a warning.
    pub fn execute_rows(&mut self, row_count: usize, parameters: &[ParameterArray<'_>]) -> OdbcResult<()> {
        assert!(
            parameters.iter().all(|parameter| parameter.is_valid_for(row_count)),
            "a parameter buffer is too small for row_count = {row_count}"
        );
        let mut statuses = vec![0u16; row_count];
        let mut processed_count = 0usize;

        // SAFETY: every buffer contains `row_count` values, as asserted above, and is unbound before this block ends.
        let warning = unsafe {
            let result = self.bind_and_execute(row_count, parameters, statuses.as_mut_ptr(), &raw mut processed_count);
            let _ = self.handle.reset_parameters();
            let _ = self.set_attribute(StatementAttribute::ParamStatusPtr, null_mut());
            let _ = self.set_attribute(StatementAttribute::ParamsProcessedPtr, null_mut());
            result?
        };

        if processed_count == row_count && statuses.iter().all(|status| SUCCESS_STATUSES.contains(status)) {
            return Ok(());
        }
        Err(warning
            .unwrap_or_else(|| DriverError::from_message("the ODBC driver skipped rows without a diagnostic record")))
    }

    /// Sets a statement attribute whose value is a pointer or an integer.
    ///
    /// # Safety
    /// `value` must have the type that `attribute` requires, and stay valid until `attribute` is set again.
    unsafe fn set_attribute(&mut self, attribute: StatementAttribute, value: sys::Pointer) -> OdbcResult<()> {
        // SAFETY: the caller guarantees that `value` is valid for `attribute`.
        let return_code = unsafe { sys::SQLSetStmtAttrW(self.handle.as_sys(), attribute, value, 0) };

        check_return_code(return_code, &*self.handle)
    }

    /// Binds the buffers and executes the statement. Returns the driver's warning, if there is one.
    ///
    /// # Safety
    /// `parameters` and `statuses` must contain `row_count` items. They and `processed_count` must stay valid until
    /// they are unbound.
    unsafe fn bind_and_execute(
        &mut self,
        row_count: usize,
        parameters: &[ParameterArray<'_>],
        statuses: *mut u16,
        processed_count: *mut usize,
    ) -> OdbcResult<Option<DriverError>> {
        // SAFETY: the set size is passed by value, and the caller guarantees that both pointers stay valid.
        unsafe {
            self.set_attribute(StatementAttribute::ParamsetSize, row_count as sys::Pointer)?;
            self.set_attribute(StatementAttribute::ParamStatusPtr, statuses.cast())?;
            self.set_attribute(StatementAttribute::ParamsProcessedPtr, processed_count.cast())?;
        }

        for (parameter_number, parameter) in (1..).zip(parameters) {
            // SAFETY: the caller guarantees that the buffers stay valid. The driver does not write to an input
            // parameter, although ODBC declares the pointers as mutable.
            let return_code = unsafe {
                sys::SQLBindParameter(
                    self.handle.as_sys(),
                    parameter_number,
                    sys::ParamType::Input,
                    parameter.c_type,
                    parameter.sql_type,
                    parameter.column_size,
                    parameter.decimal_digits,
                    parameter.slots.as_ptr().cast_mut().cast(),
                    parameter.slot_width.cast_signed(),
                    parameter.lengths.as_ptr().cast_mut(),
                )
            };
            check_return_code(return_code, &*self.handle)?;
        }

        // SAFETY: the caller guarantees that every bound buffer contains `row_count` items.
        let return_code = unsafe { sys::SQLExecute(self.handle.as_sys()) };
        check_return_code(return_code, &*self.handle)?;

        Ok((return_code == sys::SqlReturn::SUCCESS_WITH_INFO).then(|| read_first_diagnostic(&*self.handle)))
    }
}
