//! An ODBC statement handle, and the metadata of its result columns.

use std::{mem::ManuallyDrop, sync::Arc};

use odbc_api::{
    handles::{AnyHandle, SqlResult, SqlText, Statement as _, StatementImpl},
    sys,
};

use super::{
    cancel::StatementCanceller,
    connection::OdbcConnection,
    diagnostics::{OdbcResult, check_result, check_return_code},
};

/// The length of a buffer for a name in UTF-16 code units, which exceeds the limit of every database.
const NAME_BUFFER_UNITS: usize = 1024;

/// A statement that its connection's cancellation token can interrupt.
pub struct Statement<'c> {
    pub(super) handle: ManuallyDrop<StatementImpl<'c>>,
    pub(super) connection: &'c OdbcConnection,
    canceller: Arc<StatementCanceller>,
}

/// The driver's metadata for a result column.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnMetadata {
    /// The name or alias of the column.
    pub name: String,
    /// The ODBC type code.
    pub sql_type: sys::SqlDataType,
    /// The database's name for the type, in upper case.
    pub type_name: String,
    /// The precision of a number, or the length of any other value.
    pub column_size: usize,
    /// The scale of a number, or the number of fractional digits of a second.
    pub decimal_digits: i16,
    /// The maximum number of characters needed to display a value.
    pub display_size: usize,
    /// True if the type is unsigned.
    pub is_unsigned: bool,
}

impl<'c> Statement<'c> {
    pub(super) fn new(handle: StatementImpl<'c>, connection: &'c OdbcConnection) -> Self {
        let canceller = StatementCanceller::subscribe_to_token(handle.as_sys(), &connection.cancellation);

        Self { handle: ManuallyDrop::new(handle), connection, canceller }
    }

    /// Calls `function` with the handle and converts its result. Returns `None` for `SQL_NO_DATA`.
    pub(super) fn call_driver<T>(
        &mut self,
        function: impl FnOnce(&mut StatementImpl<'c>) -> SqlResult<T>,
    ) -> OdbcResult<Option<T>> {
        let result = function(&mut self.handle);

        check_result(result, &*self.handle)
    }

    /// Prepares `sql` without executing it.
    pub fn prepare(&mut self, sql: &str) -> OdbcResult<()> {
        self.call_driver(|handle| handle.prepare(&SqlText::new(sql)))?;
        Ok(())
    }

    /// Executes `sql` without preparing it.
    pub fn execute(&mut self, sql: &str) -> OdbcResult<()> {
        // SAFETY: parameters are bound only while `execute_rows` runs, so the driver dereferences no parameter pointer.
        self.call_driver(|handle| unsafe { handle.exec_direct(&SqlText::new(sql)) })?;
        Ok(())
    }

    /// Prepares `sql`, and then executes it.
    pub fn prepare_and_execute(&mut self, sql: &str) -> OdbcResult<()> {
        self.prepare(sql)?;

        // SAFETY: parameters are bound only while `execute_rows` runs, so the driver dereferences no parameter pointer.
        self.call_driver(|handle| unsafe { handle.execute() })?;
        Ok(())
    }

    /// Opens the result of `SQLTables` for the tables and views of all schemas.
    pub fn list_tables(&mut self) -> OdbcResult<()> {
        self.search_tables("%", "TABLE,VIEW")
    }

    /// Opens the result of `SQLTables` with one row for each schema.
    pub fn list_schemas(&mut self) -> OdbcResult<()> {
        self.search_tables("", "")
    }

    fn search_tables(&mut self, table_pattern: &str, table_types: &str) -> OdbcResult<()> {
        let catalog = SqlText::new("");
        let schema_pattern = SqlText::new("%");

        self.call_driver(|handle| {
            handle.tables(&catalog, &schema_pattern, &SqlText::new(table_pattern), &SqlText::new(table_types))
        })?;
        Ok(())
    }

    /// Opens the result of `SQLPrimaryKeys` for `table`.
    pub fn list_primary_key(&mut self, schema: Option<&str>, table: &str) -> OdbcResult<()> {
        let schema = schema.map(SqlText::new);

        self.call_driver(|handle| handle.primary_keys(None, schema.as_ref(), &SqlText::new(table)))?;
        Ok(())
    }

    /// Returns the affected row count, or zero if the driver does not report it.
    pub fn get_affected_row_count(&mut self) -> OdbcResult<u64> {
        let row_count = self.call_driver(StatementImpl::row_count)?.unwrap_or(0);

        Ok(row_count.try_into().unwrap_or(0))
    }

    /// Returns the metadata of the result columns, which is empty if the statement has no result set.
    pub fn describe_columns(&mut self) -> OdbcResult<Vec<ColumnMetadata>> {
        let column_count = self.call_driver(StatementImpl::num_result_cols)?.unwrap_or(0);

        (1..=column_count.cast_unsigned()).map(|column_number| self.describe_column(column_number)).collect()
    }

    fn describe_column(&mut self, column_number: u16) -> OdbcResult<ColumnMetadata> {
        let mut name = [0; NAME_BUFFER_UNITS];
        let mut name_length = 0;
        let mut sql_type = sys::SqlDataType::UNKNOWN_TYPE;
        let mut column_size = 0;
        let mut decimal_digits = 0;
        let mut nullability = sys::Nullability::UNKNOWN;

        // SAFETY: every pointer is to a local of the type that ODBC specifies, and the buffer length is in code units.
        let return_code = unsafe {
            sys::SQLDescribeColW(
                self.handle.as_sys(),
                column_number,
                name.as_mut_ptr(),
                NAME_BUFFER_UNITS as i16,
                &raw mut name_length,
                &raw mut sql_type,
                &raw mut column_size,
                &raw mut decimal_digits,
                &raw mut nullability,
            )
        };
        check_return_code(return_code, &*self.handle)?;

        let type_name = self.get_type_name(column_number)?;
        let display_size = self.call_driver(|handle| handle.col_display_size(column_number))?.unwrap_or(0);
        let is_unsigned = self.call_driver(|handle| handle.is_unsigned_column(column_number))?.unwrap_or(false);

        Ok(ColumnMetadata {
            name: decode_null_terminated(&name),
            sql_type,
            type_name: type_name.to_uppercase(),
            column_size,
            decimal_digits,
            display_size: display_size.max(0).cast_unsigned(),
            is_unsigned,
        })
    }

    fn get_type_name(&mut self, column_number: u16) -> OdbcResult<String> {
        let mut type_name = [0u16; NAME_BUFFER_UNITS];
        let mut type_name_length = 0;
        let mut numeric_attribute = 0;

        // SAFETY: every pointer is to a local of the type that ODBC specifies, and the buffer length is in bytes.
        let return_code = unsafe {
            sys::SQLColAttributeW(
                self.handle.as_sys(),
                column_number,
                sys::Desc::TypeName,
                type_name.as_mut_ptr().cast(),
                size_of::<[u16; NAME_BUFFER_UNITS]>() as i16,
                &raw mut type_name_length,
                &raw mut numeric_attribute,
            )
        };
        check_return_code(return_code, &*self.handle)?;

        Ok(decode_null_terminated(&type_name))
    }
}

impl Drop for Statement<'_> {
    fn drop(&mut self) {
        self.canceller.release_handle();

        // SAFETY: this statement owns the handle, the canceller no longer refers to it, and odbc-api never drops it.
        let _ = unsafe { sys::SQLFreeHandle(sys::HandleType::Stmt, self.handle.as_handle()) };
    }
}

fn decode_null_terminated(code_units: &[u16]) -> String {
    let length = code_units.iter().position(|&unit| unit == 0).unwrap_or(code_units.len());

    String::from_utf16_lossy(&code_units[..length])
}
