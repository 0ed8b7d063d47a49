//! The state of a statement handle: preparation, execution and fetching.

use std::{
    collections::BTreeMap,
    ptr::null_mut,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    buffer::{Binding, borrow_output, copy_with_terminator, write_output, write_statuses},
    column_writer::ColumnWriter,
    connection::Connection,
    constants::{c_type, parameter_status, row_status, statement_attribute},
    handle::CallStatus,
    parameters::ParameterSet,
};
use crate::{
    catalog::Column,
    counting_table::RowCounter,
    error::{Diagnostic, Result, sql_state},
    request_log,
    session::Response,
};

/// A statement.
pub struct Statement {
    connection: Connection,
    request: String,
    /// The number of parameter markers in the prepared request.
    pub parameter_count: usize,
    /// Set if the prepared request inserts into a counting table, in which case its parameters are never read.
    row_counter: Option<RowCounter>,
    /// The result of the last execution, or only the result columns after SQLPrepare.
    pub response: Response,
    /// The binding of each result column, by its number.
    pub column_bindings: BTreeMap<u16, Binding>,
    /// The bound parameters.
    pub parameters: ParameterSet,
    /// The maximum number of rows in a fetched block.
    row_array_size: usize,
    rows_fetched_output: *mut usize,
    row_statuses_output: *mut u16,
    parameters_processed_output: *mut usize,
    parameter_statuses_output: *mut u16,
    /// The value in the current row that SQLGetData last read.
    partial_value: Option<PartialValue>,
}

/// A value that SQLGetData returns in chunks.
struct PartialValue {
    column_number: u16,
    /// The complete encoded value. It is empty if the value was NULL or had a fixed size.
    bytes: Vec<u8>,
    /// The number of bytes that have been returned.
    offset: usize,
}

impl PartialValue {
    /// Copies the next chunk to `binding`, and sets its indicator to the number of bytes that remained before the call.
    #[allow(unsafe_code)]
    fn copy_next_chunk(&mut self, binding: Binding) -> CallStatus {
        // SAFETY: ODBC requires the application's buffer to have `buffer_length` bytes.
        let output = unsafe { borrow_output(binding.data, binding.buffer_length) };
        let remaining = &self.bytes[self.offset..];

        let copied_count = copy_with_terminator(remaining, binding.c_type, output);
        write_output(binding.indicator, remaining.len().cast_signed());
        self.offset += copied_count;

        if copied_count < remaining.len() {
            CallStatus::new_truncation_warning(sql_state::STRING_TRUNCATED)
        } else {
            CallStatus::Success
        }
    }
}

impl Statement {
    /// Creates a statement on `connection`, with ODBC's default attributes.
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            request: String::new(),
            parameter_count: 0,
            row_counter: None,
            response: Response::default(),
            column_bindings: BTreeMap::new(),
            parameters: ParameterSet::default(),
            row_array_size: 1,
            rows_fetched_output: null_mut(),
            row_statuses_output: null_mut(),
            parameters_processed_output: null_mut(),
            parameter_statuses_output: null_mut(),
            partial_value: None,
        }
    }

    /// Implements SQLSetStmtAttr. Depending on `attribute`, `value` is a pointer or an integer.
    pub fn set_attribute(&mut self, attribute: i32, value: *mut u8) -> Result<()> {
        match attribute {
            statement_attribute::PARAM_BIND_OFFSET_PTR => self.parameters.bind_offset = value.cast(),
            statement_attribute::PARAM_BIND_TYPE => self.parameters.row_size = value.addr(),
            statement_attribute::PARAM_STATUS_PTR => self.parameter_statuses_output = value.cast(),
            statement_attribute::PARAMS_PROCESSED_PTR => self.parameters_processed_output = value.cast(),
            statement_attribute::PARAMSET_SIZE => self.parameters.row_count = value.addr().max(1),
            statement_attribute::ROW_STATUS_PTR => self.row_statuses_output = value.cast(),
            statement_attribute::ROWS_FETCHED_PTR => self.rows_fetched_output = value.cast(),
            statement_attribute::ROW_ARRAY_SIZE => self.row_array_size = value.addr().max(1),
            statement_attribute::QUERY_TIMEOUT => {}
            // Other attributes, such as row-wise result binding and scrollable cursors, accept only their default of 0.
            _ if value.is_null() => {}
            _ => return Err(Diagnostic::new_unsupported(format!("Statement attribute {attribute} is not supported."))),
        }
        Ok(())
    }

    /// Implements SQLGetStmtAttr. All attributes except the two array sizes are reported as 0.
    pub fn get_attribute(&self, attribute: i32) -> usize {
        match attribute {
            statement_attribute::PARAMSET_SIZE => self.parameters.row_count,
            statement_attribute::ROW_ARRAY_SIZE => self.row_array_size,
            _ => 0,
        }
    }

    /// Returns the result column at the 1-based `column_number`.
    pub fn get_column(&self, column_number: u16) -> Result<&Column> {
        let column_index = usize::from(column_number).wrapping_sub(1);
        self.response.columns.get(column_index).ok_or_else(|| {
            let column_count = self.response.columns.len();
            let message = format!("Column number {column_number} is out of range: expected 1 to {column_count}.");
            Diagnostic::from_driver(sql_state::INVALID_DESCRIPTOR_INDEX, message)
        })
    }

    /// Implements SQLPrepare.
    pub fn prepare_request(&mut self, request: String) -> Result<()> {
        let prepared = self.connection.run_in_session(|session| session.prepare_request(&request))?;
        request_log::log_preparation(&request);

        self.request = request;
        self.parameter_count = prepared.parameter_count;
        self.row_counter = prepared.row_counter;
        self.response = Response { columns: prepared.columns, ..Response::default() };
        Ok(())
    }

    /// Implements SQLExecDirect.
    pub fn execute_direct(&mut self, request: String, cancel_flag: &Arc<AtomicBool>) -> Result<CallStatus> {
        self.request = request;
        self.row_counter = None;
        self.execute_prepared(cancel_flag)
    }

    /// Implements SQLExecute. With data-at-execution parameters, the request is not sent until all have their values.
    pub fn execute_prepared(&mut self, cancel_flag: &Arc<AtomicBool>) -> Result<CallStatus> {
        self.parameters.clear_streamed_values();
        cancel_flag.store(false, Ordering::SeqCst);

        if self.parameters.has_streamed_parameters() {
            return Ok(CallStatus::NeedData);
        }
        self.send_request(cancel_flag)?;
        Ok(CallStatus::Success)
    }

    /// Implements SQLParamData: identifies the next data-at-execution parameter, or sends the request if none remains.
    pub fn advance_streamed_parameter(
        &mut self,
        token_output: *mut *mut u8,
        cancel_flag: &Arc<AtomicBool>,
    ) -> Result<CallStatus> {
        if let Some(token) = self.parameters.start_next_streamed_value() {
            write_output(token_output, token);
            return Ok(CallStatus::NeedData);
        }
        self.send_request(cancel_flag)?;
        Ok(CallStatus::Success)
    }

    /// Implements SQLFetch.
    pub fn fetch_block(&mut self, cancel_flag: &AtomicBool) -> Result<CallStatus> {
        let cursor = self.response.cursor.as_mut().ok_or_else(build_no_cursor_error)?;
        let is_utf8_session = self.connection.run_in_session(|session| match cursor.get_pending_fault() {
            Some(fault) => Err(fault.inject_fault(cancel_flag)),
            None => Ok(session.is_utf8),
        })?;
        if cancel_flag.swap(false, Ordering::SeqCst) {
            return Err(Diagnostic::new_cancelled());
        }

        let row_count = cursor.fetch_block(self.row_array_size)?;
        self.partial_value = None;
        write_output(self.rows_fetched_output, row_count);
        write_statuses(self.row_statuses_output, self.row_array_size, |row_index| {
            if row_index < row_count { row_status::SUCCESS } else { row_status::NOROW }
        });

        let mut warning_state = None;
        for (&column_number, &binding) in &self.column_bindings {
            let mut writer = ColumnWriter::new(binding, &self.get_column(column_number)?.data_type, is_utf8_session);
            self.write_column(column_number, &mut writer)?;
            warning_state = warning_state.or(writer.warning_state);
        }

        if row_count == 0 {
            return Ok(CallStatus::NoData);
        }
        Ok(warning_state.map_or(CallStatus::Success, CallStatus::new_truncation_warning))
    }

    /// Implements SQLGetData. Consecutive calls for one column return consecutive chunks of a variable-length value.
    pub fn get_data(&mut self, column_number: u16, binding: Binding) -> Result<CallStatus> {
        if self.row_array_size > 1 || self.column_bindings.contains_key(&column_number) {
            return Err(Diagnostic::new_unsupported(format!(
                "SQLGetData requires column {column_number} to be unbound and SQL_ATTR_ROW_ARRAY_SIZE ({}) to be 1.",
                self.row_array_size
            )));
        }

        if let Some(value) = &mut self.partial_value
            && value.column_number == column_number
        {
            let is_exhausted = value.offset >= value.bytes.len();
            return Ok(if is_exhausted { CallStatus::NoData } else { value.copy_next_chunk(binding) });
        }
        self.partial_value = None;

        let is_utf8_session = self.connection.run_in_session(|session| Ok(session.is_utf8))?;
        let mut writer = ColumnWriter::new(binding, &self.get_column(column_number)?.data_type, is_utf8_session);
        if c_type::get_fixed_size(binding.c_type).is_none() {
            writer.captured_value = Some(Vec::new());
        }
        self.write_column(column_number, &mut writer)?;

        let mut value = PartialValue { column_number, bytes: Vec::new(), offset: 0 };
        let status = match writer.captured_value {
            Some(bytes) => {
                value.bytes = bytes;
                value.copy_next_chunk(binding)
            }
            None => writer.warning_state.map_or(CallStatus::Success, CallStatus::new_truncation_warning),
        };
        self.partial_value = Some(value);
        Ok(status)
    }

    /// Discards the open result, if there is one.
    pub fn close_cursor(&mut self) {
        self.response.cursor = None;
    }

    fn send_request(&mut self, cancel_flag: &Arc<AtomicBool>) -> Result<()> {
        if let Some(row_counter) = &self.row_counter {
            let row_count = self.parameters.row_count;
            self.report_parameter_statuses(None);
            self.response = Response { row_count, ..Response::default() };
            return Ok(row_counter.add_rows(row_count)?);
        }

        let rows = self.parameters.read_rows()?;
        let mut current_row_index = 0;
        let result = self.connection.run_in_session(|session| {
            session.execute_request(&self.request, &rows, &mut current_row_index, cancel_flag)
        });

        self.report_parameter_statuses(result.is_err().then_some(current_row_index));
        self.response = result?;
        Ok(())
    }

    /// Reports all parameter rows as processed. One failed row aborts all rows, but only that row has a diagnostic.
    fn report_parameter_statuses(&self, failed_row_index: Option<usize>) {
        write_output(self.parameters_processed_output, self.parameters.row_count);
        write_statuses(self.parameter_statuses_output, self.parameters.row_count, |row_index| match failed_row_index {
            None => parameter_status::SUCCESS,
            Some(failed_row_index) if row_index == failed_row_index => parameter_status::ERROR,
            Some(_) => parameter_status::DIAG_UNAVAILABLE,
        });
    }

    fn write_column(&self, column_number: u16, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let cursor = self.response.cursor.as_ref().ok_or_else(build_no_cursor_error)?;
        cursor.read_column(usize::from(column_number) - 1, writer)
    }
}

fn build_no_cursor_error() -> Diagnostic {
    Diagnostic::from_driver(sql_state::INVALID_CURSOR_STATE, "The statement has no open cursor.")
}
