//! `tdferry eval`. The result is printed in Sqoop's table layout, which scripts split on `|`.

use tdferry_core::{CancellationToken, Result};
use tdferry_database::{Session, StatementResult};

use crate::console::{print_output, try_print_output};

/// The maximum width to which a cell is padded. A longer value is never truncated.
const MAX_COLUMN_WIDTH: usize = 20;

const CELL_SEPARATOR: &str = " | ";

/// Executes `sql`, and prints the result set or the affected row count.
pub fn evaluate_statement(session: &Session, sql: &str, cancellation: &CancellationToken) -> Result<()> {
    let mut rows = match session.execute_statement(sql)? {
        StatementResult::AffectedRowCount(count) => return print_output(format_args!("{count} row(s) updated.\n")),
        StatementResult::Rows(rows) => rows,
    };

    let widths: Vec<usize> = rows
        .iter_column_headers()
        .map(|(name, display_size)| display_size.max(name.chars().count()).min(MAX_COLUMN_WIDTH))
        .collect();
    let border = "-".repeat(1 + widths.iter().map(|width| width + CELL_SEPARATOR.len()).sum::<usize>());
    let header = format_row(rows.iter_column_headers().map(|(name, _)| name), &widths);

    let mut is_output_open = try_print_output(format_args!("{border}\n{header}{border}\n"))?;
    while is_output_open && let Some(row) = rows.next_row()? {
        cancellation.check_cancelled()?;
        let cells = row.iter().map(|cell| cell.as_deref().unwrap_or("(null)"));
        is_output_open = try_print_output(format_row(cells, &widths))?;
    }

    cancellation.check_cancelled()?;
    print_output(format_args!("{border}\n"))
}

fn format_row<'a>(cells: impl Iterator<Item = &'a str>, widths: &[usize]) -> String {
    let padded_cells: String =
        cells.zip(widths).map(|(cell, width)| format!("{cell:width$}{CELL_SEPARATOR}")).collect();

    format!("| {padded_cells}\n")
}
