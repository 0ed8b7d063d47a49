//! Fetches blocks of rows into column buffers, and never returns a truncated value.

use std::{mem, ops::Range};

use odbc_api::{
    handles::{DiagnosticStream, SqlResult, Statement as _},
    sys::{self, NO_TOTAL, NULL_DATA},
};

use super::{
    buffer::{CType, ColumnBinding, ColumnValues, FetchBuffer},
    diagnostics::{OdbcResult, check_result, check_return_code},
    statement::Statement,
};
use crate::error::DriverError;

const MAX_BLOCK_ROWS: usize = 2048;
/// The maximum row count of a block with unbounded values, because the driver buffers an entire block in memory.
const MAX_LOB_BLOCK_ROWS: usize = 128;
/// The maximum ratio of the row counts of two consecutive blocks.
const MAX_BLOCK_GROWTH_FACTOR: usize = 4;
/// The slot size for a long value, if the driver can reread a value that exceeds its slot.
const LONG_SLOT_BYTES: usize = 1024;
/// The buffer size for the first `SQLGetData` call on a value.
const FIRST_CHUNK_BYTES: usize = 4 << 10;
/// The maximum size of a null terminator, which is the size in UTF-16.
const MAX_TERMINATOR_BYTES: usize = 2;

/// The SQLSTATE class of warnings.
const WARNING_CLASS: &[u8] = b"01";
/// The warnings "error in row" and "fractional truncation".
const DATA_LOSS_STATES: [[u8; 5]; 2] = [*b"01S01", *b"01S07"];

/// The location of the current values of a column.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueLocation {
    /// The values are in `bound_buffer`.
    Block,
    /// The value is in `single_value_buffer`. There is one current row.
    SingleValue,
    /// The value was not read, because it exceeds `max_value_length`. There is one current row.
    TooLarge,
}

struct ColumnState {
    /// The bound buffer, or `None` for an unbound column, which is read with `SQLGetData`.
    bound_buffer: Option<FetchBuffer>,
    /// Stores a value that was read with `SQLGetData`.
    single_value_buffer: FetchBuffer,
    value_location: ValueLocation,
    /// The next row of the block whose value is truncated in `bound_buffer`.
    next_truncated_row: Option<usize>,
}

impl ColumnState {
    fn new(c_type: CType, bound_buffer: Option<FetchBuffer>) -> Self {
        // The buffer for a value of variable length is resized for each value.
        let single_value_buffer = FetchBuffer::new(c_type, get_fixed_width(c_type).unwrap_or(0), 1);

        Self { bound_buffer, single_value_buffer, value_location: ValueLocation::Block, next_truncated_row: None }
    }
}

/// A cursor over the result of a statement, which yields ranges of rows whose values are all complete.
pub struct Rowset<'c> {
    // The statement is declared first, so that the driver releases the buffers before they are freed.
    statement: Statement<'c>,
    columns: Vec<ColumnState>,
    /// The number of rows in the current block, which the driver writes.
    fetched_row_count: Box<usize>,
    can_reread_values: bool,
    max_value_length: usize,
    buffer_bytes: usize,
    /// The number of rows that a fetch requests.
    block_rows: usize,
    /// The capacity of the bound buffers in rows.
    max_block_rows: usize,
    /// The total size of the values of the current block that were read with `SQLGetData`.
    overflow_bytes: usize,
    current_rows: Range<usize>,
}

impl<'c> Rowset<'c> {
    /// Binds the executed `statement` to buffers of about `buffer_bytes` in total.
    ///
    /// A value longer than `max_value_length` bytes, or characters for text, is not read.
    pub fn new(
        mut statement: Statement<'c>,
        bindings: &[ColumnBinding],
        buffer_bytes: usize,
        max_value_length: usize,
    ) -> OdbcResult<Self> {
        let can_reread_values = statement.connection.can_reread_values()?;

        // Most drivers return a LOB only after the last bound column.
        let slot_widths: Vec<_> =
            bindings.iter().map_while(|binding| choose_slot_width(binding, can_reread_values)).collect();
        let max_block_rows = choose_max_block_rows(bindings, &slot_widths, buffer_bytes);

        let mut columns = Vec::with_capacity(bindings.len());
        for (index, binding) in bindings.iter().enumerate() {
            let bound_buffer =
                slot_widths.get(index).map(|&slot_width| FetchBuffer::new(binding.c_type, slot_width, max_block_rows));
            columns.push(ColumnState::new(binding.c_type, bound_buffer));
        }
        let mut fetched_row_count = Box::new(0);

        let bound_buffers = columns.iter_mut().map_while(|column| column.bound_buffer.as_mut());
        for (column_number, buffer) in (1..).zip(bound_buffers) {
            // SAFETY: the buffer's memory never moves, outlives every fetch, and has `max_block_rows` slots.
            statement.call_driver(|handle| unsafe { handle.bind_col(column_number, &mut buffer.as_target(0)) })?;
        }
        // SAFETY: the box's memory never moves, and outlives every fetch.
        statement.call_driver(|handle| unsafe { handle.set_num_rows_fetched(&mut fetched_row_count) })?;

        let mut rowset = Self {
            statement,
            columns,
            fetched_row_count,
            can_reread_values,
            max_value_length,
            buffer_bytes,
            block_rows: 1,
            max_block_rows,
            overflow_bytes: 0,
            current_rows: 0..0,
        };

        // The driver buffers a block's long values in full, so the block size starts at 1 and grows while values are
        // short.
        let may_overflow = can_reread_values
            && bindings.iter().any(|binding| binding.max_bytes.is_none_or(|max_bytes| max_bytes > LONG_SLOT_BYTES));
        rowset.resize_block(if may_overflow { 1 } else { max_block_rows })?;
        Ok(rowset)
    }

    /// Advances to the next range of rows without truncated values. Returns the row count, which is zero at the end.
    pub fn advance_rows(&mut self) -> OdbcResult<usize> {
        if self.current_rows.end >= *self.fetched_row_count && !self.fetch_block()? {
            return Ok(0);
        }

        let first_row = self.current_rows.end;
        self.read_missing_values(first_row)?;

        let column_ends = self.columns.iter().filter_map(|column| match column.value_location {
            ValueLocation::Block => column.next_truncated_row,
            ValueLocation::SingleValue | ValueLocation::TooLarge => Some(first_row + 1),
        });
        self.current_rows = first_row..column_ends.min().unwrap_or(*self.fetched_row_count);
        Ok(self.current_rows.len())
    }

    /// Returns the current values of column `index`, or `None` for a single value that exceeds the length limit.
    pub fn get_column_values(&self, index: usize) -> Option<ColumnValues<'_>> {
        let column = &self.columns[index];

        match (column.value_location, &column.bound_buffer) {
            (ValueLocation::TooLarge, _) => None,
            (ValueLocation::Block, Some(bound_buffer)) => Some(bound_buffer.get_values(self.current_rows.clone())),
            _ => Some(column.single_value_buffer.get_values(0..1)),
        }
    }

    fn resize_block(&mut self, row_count: usize) -> OdbcResult<()> {
        let row_count = row_count.clamp(1, self.max_block_rows);

        if row_count != self.block_rows {
            self.block_rows = row_count;
            // SAFETY: every bound buffer has `max_block_rows` slots.
            self.statement.call_driver(|handle| unsafe { handle.set_row_array_size(row_count) })?;
        }
        Ok(())
    }

    /// Fetches the next block. Returns false at the end of the result set.
    fn fetch_block(&mut self) -> OdbcResult<bool> {
        if let Some(overflow_per_row) = mem::take(&mut self.overflow_bytes).checked_div(*self.fetched_row_count) {
            let row_count = self.buffer_bytes / overflow_per_row.max(1);
            self.resize_block(row_count.min(MAX_BLOCK_GROWTH_FACTOR * self.block_rows))?;
        }
        *self.fetched_row_count = 0;
        self.current_rows = 0..0;

        // SAFETY: the bound buffers and the row counter are alive, and nothing borrows them during this call.
        let result = unsafe { self.statement.handle.fetch() };
        if result == SqlResult::SuccessWithInfo(()) {
            self.check_warnings()?;
        }
        if check_result(result, &*self.statement.handle)?.is_none() {
            *self.fetched_row_count = 0;
            return Ok(false);
        }

        let row_count = *self.fetched_row_count;
        if !(1..=self.block_rows).contains(&row_count) {
            return Err(DriverError::from_message(format!(
                "the ODBC driver reported {row_count} fetched rows; expected 1 to {}",
                self.block_rows
            )));
        }

        for column in &mut self.columns {
            column.next_truncated_row =
                column.bound_buffer.as_ref().and_then(|buffer| buffer.find_truncated_row(0..row_count));
        }
        Ok(true)
    }

    /// Fails if the `SQL_SUCCESS_WITH_INFO` diagnostics of a fetch report a row error or fractional truncation.
    fn check_warnings(&self) -> OdbcResult<()> {
        let mut records = DiagnosticStream::new(&*self.statement.handle);

        while let Some(record) = records.next() {
            if !record.state.0.starts_with(WARNING_CLASS) || DATA_LOSS_STATES.contains(&record.state.0) {
                return Err(record.into());
            }
        }
        Ok(())
    }

    /// Reads each value of `row` that is unbound or truncated into the single-value buffer of its column.
    fn read_missing_values(&mut self, row: usize) -> OdbcResult<()> {
        let mut is_positioned = self.block_rows == 1;

        for index in 0..self.columns.len() {
            let column = &mut self.columns[index];
            column.value_location = ValueLocation::Block;

            if let Some(bound_buffer) = &column.bound_buffer {
                if column.next_truncated_row != Some(row) {
                    continue;
                }
                if !self.can_reread_values {
                    let message = format!("a value in column {} exceeds the column's declared size", index + 1);
                    return Err(DriverError::from_message(message));
                }
                column.next_truncated_row = bound_buffer.find_truncated_row(row + 1..*self.fetched_row_count);
            }

            if !is_positioned {
                self.position_cursor(row)?;
                is_positioned = true;
            }
            self.read_single_value(index)?;
        }
        Ok(())
    }

    /// Positions the cursor on `row` of the block for `SQLGetData`.
    fn position_cursor(&mut self, row: usize) -> OdbcResult<()> {
        let handle = self.statement.handle.as_sys();
        let row_number = row as sys::SetPosIRow + 1;

        // SAFETY: positioning reads and writes no buffer.
        let return_code = unsafe { sys::SQLSetPos(handle, row_number, sys::Operation::POSITION, sys::Lock::NO_CHANGE) };
        check_return_code(return_code, &*self.statement.handle)
    }

    /// Reads the current row's value of column `index`, in as many chunks as necessary.
    fn read_single_value(&mut self, index: usize) -> OdbcResult<()> {
        let column_number = index as u16 + 1;
        let column = &mut self.columns[index];
        let buffer = &mut column.single_value_buffer;
        column.value_location = ValueLocation::SingleValue;

        let Some(terminator_bytes) = buffer.c_type.get_terminator_bytes() else {
            self.statement.call_driver(|handle| handle.get_data(column_number, &mut buffer.as_target(0)))?;
            return Ok(());
        };
        let code_unit_bytes = terminator_bytes.max(1);
        let mut filled_bytes = 0;
        let mut slot_width = FIRST_CHUNK_BYTES;

        loop {
            buffer.resize_slot(slot_width);
            let capacity = slot_width - terminator_bytes;
            let chunk = self
                .statement
                .call_driver(|handle| handle.get_data(column_number, &mut buffer.as_target(filled_bytes)))?;

            let total_bytes = match buffer.indicators[0] {
                _ if chunk.is_none() => filled_bytes,
                NULL_DATA => return Ok(()),
                // The length is unknown but exceeds the capacity, so the buffer is doubled up to the limit.
                NO_TOTAL => (capacity + 1).max((2 * slot_width).min(self.max_value_length)),
                remaining_bytes => filled_bytes + remaining_bytes.unsigned_abs(),
            };

            let is_too_large = total_bytes / code_unit_bytes > self.max_value_length;
            if is_too_large {
                column.value_location = ValueLocation::TooLarge;
            }
            if is_too_large || total_bytes <= capacity {
                buffer.indicators[0] = total_bytes.cast_signed();
                self.overflow_bytes += total_bytes;
                return Ok(());
            }

            filled_bytes = capacity;
            slot_width = (total_bytes + terminator_bytes).next_multiple_of(size_of::<u64>());
        }
    }
}

/// Returns the size of a value of `c_type`, or `None` for a type of variable length.
fn get_fixed_width(c_type: CType) -> Option<usize> {
    match c_type {
        CType::Integer => Some(size_of::<i64>()),
        CType::Float => Some(size_of::<f32>()),
        CType::Double => Some(size_of::<f64>()),
        CType::Date => Some(size_of::<sys::Date>()),
        CType::Ascii | CType::Utf16 | CType::Binary => None,
    }
}

/// Returns the slot width for `binding`, or `None` for a column that cannot be bound.
fn choose_slot_width(binding: &ColumnBinding, can_reread_values: bool) -> Option<usize> {
    if let Some(fixed_width) = get_fixed_width(binding.c_type) {
        return Some(fixed_width);
    }

    let value_bytes = if can_reread_values {
        binding.max_bytes.map_or(LONG_SLOT_BYTES, |max_bytes| max_bytes.min(LONG_SLOT_BYTES))
    } else {
        binding.max_bytes?
    };
    Some((value_bytes + MAX_TERMINATOR_BYTES).next_multiple_of(size_of::<u16>()))
}

/// Returns the number of rows that fit in `buffer_bytes`. `slot_widths` has an entry for each bound column.
fn choose_max_block_rows(bindings: &[ColumnBinding], slot_widths: &[usize], buffer_bytes: usize) -> usize {
    // Most drivers return an unbound column only in a block of one row.
    if slot_widths.len() < bindings.len() {
        return 1;
    }

    let row_bytes: usize = slot_widths.iter().map(|slot_width| slot_width + size_of::<isize>()).sum();
    let has_lob = bindings.iter().any(|binding| binding.max_bytes.is_none());
    let row_limit = if has_lob { MAX_LOB_BLOCK_ROWS } else { MAX_BLOCK_ROWS };

    (buffer_bytes / row_bytes.max(1)).clamp(1, row_limit)
}
