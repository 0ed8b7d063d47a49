//! Scans an Arrow table directly, without passing its rows through SQLite.

use std::{collections::VecDeque, sync::Arc};

use super::{filter::VectorExpression, table::ArrowTable};
use crate::{cell::CellConsumer, error::Result};

/// The maximum number of rows that are filtered at a time.
const CHUNK_ROWS: usize = 2048;

/// The maximum number of rows that are read between two releases of the file's pages.
const RELEASE_INTERVAL_ROWS: usize = 16 * CHUNK_ROWS;

/// The number of selected columns that add 1 to a row's weight in `rows_since_release`.
const COLUMNS_PER_ROW_WEIGHT: usize = 16;

/// A SELECT of unmodified columns from one Arrow table.
#[derive(Debug, Clone)]
pub struct ScanPlan {
    /// The name of the Arrow table.
    pub table_name: String,
    /// The index in the table of each selected column.
    pub column_indices: Vec<usize>,
    /// The WHERE clause, if the scan can evaluate it.
    pub filter: Option<VectorExpression>,
    /// For any other WHERE clause, a SQLite query for the numbers of the matching rows.
    pub row_numbers_sql: Option<String>,
}

/// The selected row indices of one record batch.
struct RowSelection {
    batch_index: usize,
    row_indices: Vec<u32>,
}

/// A [`ScanPlan`] in progress.
pub struct ArrowScan {
    table: Arc<ArrowTable>,
    column_indices: Vec<usize>,
    filter: Option<VectorExpression>,
    /// For each row of the table, whether SQLite selected it.
    row_mask: Option<Vec<bool>>,
    /// The row number of the first unfiltered row.
    next_row_number: usize,
    /// The matching rows that have not been fetched.
    pending_selections: VecDeque<RowSelection>,
    /// The rows of the current block.
    block: Vec<RowSelection>,
    /// The weighted number of rows that were read since the file's pages were last released.
    rows_since_release: usize,
}

impl ArrowScan {
    /// Starts a scan before the first row of `table`.
    pub fn new(table: Arc<ArrowTable>, plan: &ScanPlan) -> Self {
        Self {
            table,
            column_indices: plan.column_indices.clone(),
            filter: plan.filter.clone(),
            row_mask: None,
            next_row_number: 0,
            pending_selections: VecDeque::new(),
            block: Vec::new(),
            rows_since_release: 0,
        }
    }

    /// Restricts the scan to `row_numbers`, the result of [`ScanPlan::row_numbers_sql`].
    pub fn select_rows(&mut self, row_numbers: impl Iterator<Item = rusqlite::Result<usize>>) -> Result<()> {
        let mut row_mask = vec![false; self.table.get_row_count()];
        for row_number in row_numbers {
            row_mask[row_number?] = true;
        }

        self.row_mask = Some(row_mask);
        Ok(())
    }

    /// Advances to the next block of at most `max_rows` matching rows, and returns the block's row count.
    pub fn fetch_block(&mut self, max_rows: usize) -> usize {
        self.block.clear();

        let first_batch_rows = self.table.file.batches.first().map_or(0, |batch| batch.num_rows());
        if self.rows_since_release >= RELEASE_INTERVAL_ROWS.min(first_batch_rows) {
            self.release_pages();
        }

        let mut row_count = 0;
        while row_count < max_rows
            && let Some(mut selection) = self.pending_selections.pop_front().or_else(|| self.filter_next_chunk())
        {
            let remaining_capacity = max_rows - row_count;
            if selection.row_indices.len() > remaining_capacity {
                let row_indices = selection.row_indices.split_off(remaining_capacity);
                self.pending_selections.push_front(RowSelection { batch_index: selection.batch_index, row_indices });
            }

            row_count += selection.row_indices.len();
            self.block.push(selection);
        }
        row_count
    }

    /// Passes the current block's cells in result column `column_index` to `consumer`.
    pub fn read_column(&self, column_index: usize, consumer: &mut impl CellConsumer) -> Result<()> {
        for selection in &self.block {
            let table_column_index = self.column_indices[column_index];
            self.table.read_cells(selection.batch_index, table_column_index, &selection.row_indices, consumer)?;
        }
        Ok(())
    }

    /// Returns the matching rows of the next chunk, or `None` at the end of the table.
    fn filter_next_chunk(&mut self) -> Option<RowSelection> {
        let batch_index = self.table.find_batch_index(self.next_row_number);
        let batch_start = self.table.batch_offsets[batch_index];
        let batch_end = *self.table.batch_offsets.get(batch_index + 1)?;
        let chunk_end = batch_end.min(self.next_row_number + CHUNK_ROWS);

        let mut row_indices: Vec<u32> =
            ((self.next_row_number - batch_start) as u32..(chunk_end - batch_start) as u32).collect();
        self.rows_since_release += row_indices.len() * self.column_indices.len().div_ceil(COLUMNS_PER_ROW_WEIGHT);
        self.next_row_number = chunk_end;

        if let Some(filter) = &self.filter {
            // The loop is branchless because the rows that a hash condition matches are unpredictable.
            let mut match_count = 0;
            for (index, truth_value) in
                filter.evaluate_rows(&self.table, batch_index, &row_indices).into_iter().enumerate()
            {
                row_indices[match_count] = row_indices[index];
                match_count += usize::from(truth_value == Some(1));
            }
            row_indices.truncate(match_count);
        }

        // Without this release, a long range of rows without a match would remain resident.
        if row_indices.is_empty() && self.rows_since_release >= RELEASE_INTERVAL_ROWS {
            self.release_pages();
        }

        if let Some(row_mask) = &self.row_mask {
            row_indices.retain(|&row_index| row_mask[batch_start + row_index as usize]);
        }
        Some(RowSelection { batch_index, row_indices })
    }

    fn release_pages(&mut self) {
        self.rows_since_release = 0;
        self.table.file.release_pages();
    }
}
