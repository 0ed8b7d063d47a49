//! Inserts batches as parameter arrays, and isolates the rows that the database rejects.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, Int64Array, new_null_array};
use tdferry_core::{Error, HiveType, Result, SourceType};

use super::{
    parameter_buffer::{ParameterBuffer, estimate_request_bytes},
    sql_fragments::{ATTEMPT_COLUMN, FILE_COLUMN, LINE_COLUMN, SPLIT_COLUMN, build_column_list},
};
use crate::{
    catalog::TargetColumn,
    dialect::SqlDialect,
    odbc::{OdbcResult, Statement, TransactionEnd},
    session::Session,
    table_name::TableName,
};

/// The maximum request size in Teradata's driver, including the SQL text and the row data.
const MAX_REQUEST_BYTES: usize = 1_000_000;
/// The maximum number of rows in one request in Teradata releases before 16.0.
const MAX_REQUEST_ROWS: usize = 16_383;
/// A row range with a higher estimated request count is bisected, since one long value may inflate the estimate.
const MAX_EVEN_CHUNKS: usize = 8;

/// The split, attempt and file of a staged row. The line number is passed separately.
#[derive(Debug, Clone, Copy)]
pub struct RowOrigin {
    /// The index of the split.
    pub split_index: usize,
    /// The attempt number of the split.
    pub attempt_number: usize,
    /// The index of the input file.
    pub file_index: usize,
}

/// A row that the database has rejected.
pub struct RowError {
    /// The index of the row in its batch.
    pub row_index: usize,
    /// The index of the column, if a single value causes the error.
    pub column_index: Option<usize>,
    /// The database's error message.
    pub message: String,
}

type RowErrorHandler<'a> = &'a mut dyn FnMut(RowError) -> Result<()>;

/// Inserts batches into one table through a prepared statement.
pub struct Inserter<'a> {
    session: &'a Session,
    statement: Statement<'a>,
    parameters: Vec<ParameterColumn>,
    /// The last parameter is the line tracking column.
    has_tracking_columns: bool,
    /// The number of bytes per request that are available for row data.
    request_capacity: usize,
}

struct ParameterColumn {
    batch_type: HiveType,
    target_type: SourceType,
    buffer: ParameterBuffer,
}

impl ParameterColumn {
    fn new(batch_type: HiveType, target_type: SourceType) -> Self {
        Self { batch_type, target_type, buffer: ParameterBuffer::default() }
    }
}

impl TargetColumn {
    /// Returns the type of this column's array in the batches that are inserted.
    pub fn get_batch_type(&self) -> HiveType {
        match self.source_type.to_default_hive_type() {
            HiveType::Char(_) | HiveType::Varchar(_) => HiveType::String,
            hive_type => hive_type,
        }
    }
}

impl<'a> Inserter<'a> {
    /// Prepares an INSERT into `columns` of `table`. If `origin` is `Some`, it also sets the tracking columns.
    pub fn prepare_insert(
        session: &'a Session,
        table: &TableName,
        columns: &[TargetColumn],
        origin: Option<RowOrigin>,
    ) -> Result<Self> {
        let sql = build_insert_sql(session.dialect, table, columns, origin);
        tracing::debug!("{sql}");
        let mut statement = session.allocate_statement()?;
        statement.prepare(&sql)?;

        let has_tracking_columns = origin.is_some();
        let mut parameters: Vec<_> = columns
            .iter()
            .map(|column| ParameterColumn::new(column.get_batch_type(), column.source_type.clone()))
            .collect();
        if has_tracking_columns {
            parameters.push(ParameterColumn::new(HiveType::BigInt, SourceType::BigInt));
        }

        // A driver may reserve three bytes for each character of the SQL.
        let request_capacity = MAX_REQUEST_BYTES.saturating_sub(3 * sql.len());
        Ok(Self { session, statement, parameters, has_tracking_columns, request_capacity })
    }

    /// Inserts the rows, and calls `on_row_error` for each rejected row. An error from the callback aborts the insert.
    /// `lines` contains one line number per row.
    pub fn insert_rows(
        &mut self,
        columns: &[ArrayRef],
        lines: &Int64Array,
        on_row_error: RowErrorHandler<'_>,
    ) -> Result<()> {
        let mut arrays = columns.to_vec();
        if self.has_tracking_columns {
            arrays.push(Arc::new(lines.clone()));
        }

        self.send_rows(&arrays, 0..lines.len(), on_row_error)
    }

    /// Sends `rows` in requests within `request_capacity`, and bisects a failed request to isolate the rejected rows.
    fn send_rows(&mut self, arrays: &[ArrayRef], rows: Range<usize>, on_row_error: RowErrorHandler<'_>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }

        let row_bytes: usize = arrays
            .iter()
            .zip(&self.parameters)
            .map(|(array, parameter)| estimate_request_bytes(array, parameter.batch_type, &rows))
            .sum();
        let max_rows = (self.request_capacity / row_bytes).clamp(1, MAX_REQUEST_ROWS);
        if rows.len() > max_rows {
            let chunk_count = if rows.len() > MAX_EVEN_CHUNKS * max_rows { 2 } else { rows.len().div_ceil(max_rows) };
            return self.send_chunks(arrays, rows, chunk_count, on_row_error);
        }

        match self.execute_request(arrays, rows.clone(), TransactionEnd::Commit) {
            Ok(()) => Ok(()),
            Err(error) if !error.is_row_error() => Err(error.into()),
            Err(_) if rows.len() > 1 => self.send_chunks(arrays, rows, 2, on_row_error),
            Err(error) => {
                let column = self.find_failing_column(arrays, rows.start)?;
                on_row_error(RowError {
                    row_index: rows.start,
                    column_index: column,
                    message: Error::from(error).message(),
                })
            }
        }
    }

    fn send_chunks(
        &mut self,
        arrays: &[ArrayRef],
        rows: Range<usize>,
        chunk_count: usize,
        on_row_error: RowErrorHandler<'_>,
    ) -> Result<()> {
        let get_first_row = |index: usize| rows.start + rows.len() * index / chunk_count;

        for index in 0..chunk_count {
            self.send_rows(arrays, get_first_row(index)..get_first_row(index + 1), on_row_error)?;
        }
        Ok(())
    }

    /// Inserts `rows` atomically. `on_success` selects a commit or a rollback of the accepted rows.
    fn execute_request(
        &mut self,
        arrays: &[ArrayRef],
        rows: Range<usize>,
        on_success: TransactionEnd,
    ) -> OdbcResult<()> {
        let parameter_arrays: Vec<_> = self
            .parameters
            .iter_mut()
            .zip(arrays)
            .map(|(parameter, array)| {
                parameter.buffer.fill_parameter_array(array, parameter.batch_type, &parameter.target_type, rows.clone())
            })
            .collect();

        // Teradata rolls back a failed request atomically. Other drivers send a parameter array row by row.
        if matches!(on_success, TransactionEnd::Commit) && self.session.dialect == SqlDialect::Teradata {
            return self.statement.execute_rows(rows.len(), &parameter_arrays);
        }

        self.session.begin_transaction()?;
        let insert_result = self.statement.execute_rows(rows.len(), &parameter_arrays);
        let transaction_end = if insert_result.is_ok() { on_success } else { TransactionEnd::Rollback };
        let end_result = self.session.end_transaction(transaction_end);

        insert_result.and(end_result)
    }

    /// Inserts each value of `row` separately and rolls back. Returns the column index of the first rejected value.
    fn find_failing_column(&mut self, arrays: &[ArrayRef], row: usize) -> Result<Option<usize>> {
        // Only in a table that tdferry has created is every column known to be nullable.
        if !self.has_tracking_columns {
            return Ok(None);
        }

        let data_column_count = arrays.len() - 1;
        for index in (0..data_column_count).filter(|&index| arrays[index].is_valid(row)) {
            let mut single_value_row: Vec<_> =
                arrays.iter().map(|array| new_null_array(array.data_type(), 1)).collect();
            single_value_row[index] = arrays[index].slice(row, 1);

            match self.execute_request(&single_value_row, 0..1, TransactionEnd::Rollback) {
                Err(error) if error.is_row_error() => return Ok(Some(index)),
                result => result?,
            }
        }
        Ok(None)
    }
}

fn build_insert_sql(
    dialect: SqlDialect,
    table: &TableName,
    columns: &[TargetColumn],
    origin: Option<RowOrigin>,
) -> String {
    let table = table.to_sql(dialect);
    let names = build_column_list(dialect, "", columns);
    let markers = vec!["?"; columns.len()].join(", ");

    let Some(RowOrigin { split_index: split, attempt_number: attempt, file_index: file }) = origin else {
        return format!("INSERT INTO {table} ({names}) VALUES ({markers})");
    };
    format!(
        "INSERT INTO {table} ({names}, {LINE_COLUMN}, {SPLIT_COLUMN}, {ATTEMPT_COLUMN}, {FILE_COLUMN}) \
         VALUES ({markers}, ?, {split}, {attempt}, {file})"
    )
}
