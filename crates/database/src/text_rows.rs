//! Reads a result set row by row as text. It is intended for catalog queries and `tdferry eval`, not bulk data.

use tdferry_core::Result;

use crate::{
    error::DriverError,
    odbc::{CType, ColumnBinding, ColumnMetadata, OdbcResult, Rowset, Statement},
};

const BUFFER_BYTES: usize = 1 << 20;
const MAX_VALUE_LENGTH: usize = 256 << 20;

/// The values of one row. `None` is NULL.
pub type TextRow = Vec<Option<String>>;

/// Reads a result set with every value in the driver's text format.
pub struct TextRowReader<'s> {
    pub(crate) columns: Vec<ColumnMetadata>,
    rowset: Rowset<'s>,
    buffered_rows: std::vec::IntoIter<TextRow>,
}

impl<'s> TextRowReader<'s> {
    /// Binds the executed `statement`, whose result has `columns`.
    pub(crate) fn new(statement: Statement<'s>, columns: Vec<ColumnMetadata>) -> OdbcResult<Self> {
        let bindings = vec![ColumnBinding { c_type: CType::Utf16, max_bytes: None }; columns.len()];
        let rowset = Rowset::new(statement, &bindings, BUFFER_BYTES, MAX_VALUE_LENGTH)?;

        Ok(Self { columns, rowset, buffered_rows: Vec::new().into_iter() })
    }

    /// Describes and binds the executed `statement`.
    pub(crate) fn from_statement(mut statement: Statement<'s>) -> OdbcResult<Self> {
        let columns = statement.describe_columns()?;

        Self::new(statement, columns)
    }

    /// Returns the name of each column with its display size in characters.
    pub fn iter_column_headers(&self) -> impl Iterator<Item = (&str, usize)> {
        self.columns.iter().map(|column| (column.name.as_str(), column.display_size))
    }

    /// Returns the next row, or `None` at the end of the result set.
    pub fn next_row(&mut self) -> Result<Option<TextRow>> {
        Ok(self.read_row()?)
    }

    /// Returns the next row like [`Self::next_row`], but returns an error as a `DriverError`.
    pub(crate) fn read_row(&mut self) -> OdbcResult<Option<TextRow>> {
        if self.buffered_rows.len() == 0 {
            self.buffered_rows = self.fetch_rows()?.into_iter();
        }
        Ok(self.buffered_rows.next())
    }

    /// Returns all remaining rows, with NULL as an empty string and with trailing padding trimmed.
    pub(crate) fn into_trimmed_rows(mut self) -> OdbcResult<Vec<Vec<String>>> {
        let mut rows = Vec::new();

        while let Some(row) = self.read_row()? {
            rows.push(row.into_iter().map(|value| value.unwrap_or_default().trim_end().to_owned()).collect());
        }
        Ok(rows)
    }

    /// Fetches the next rows from the driver. Returns no rows at the end of the result set.
    fn fetch_rows(&mut self) -> OdbcResult<Vec<TextRow>> {
        let mut rows = vec![TextRow::new(); self.rowset.advance_rows()?];
        if rows.is_empty() {
            return Ok(rows);
        }

        for (index, column) in self.columns.iter().enumerate() {
            let Some(values) = self.rowset.get_column_values(index) else {
                let message = format!("a value of column {} exceeds {MAX_VALUE_LENGTH} characters", column.name);
                return Err(DriverError::from_message(message));
            };

            for (row, value) in rows.iter_mut().zip(values.iter_variable()) {
                row.push(value.map(String::from_utf16_lossy));
            }
        }
        Ok(rows)
    }
}
