//! The Export operator, which writes the result of a SELECT to a file of records.

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
    slice,
};

use super::{
    ExitStatus, build_tpt_error,
    job::{Job, SchemaField},
    record::{END_OF_RECORD, FieldType, set_null_bit},
    step::{Step, create_capture_file, inject_fault},
};
use crate::{
    catalog::Column,
    cell::{CellConsumer, CellValue},
    cursor::Cursor,
    error::Result,
    faults::FaultAction,
    types::SqlType,
};

/// The number of rows that are encoded at a time.
const BLOCK_ROWS: usize = 256;

const DEFAULT_MAX_DECIMAL_DIGITS: u8 = 18;

/// Runs an Export step.
pub fn run_export(step: &mut Step<'_>) -> Result<ExitStatus> {
    let prefix_size = step.job.get_length_prefix_size()?;
    let select_statement = step.get_attribute("SelectStmt");

    step.print_message("sending SELECT request");
    check_schema(step, &step.session.prepare_request(select_statement)?.columns)?;
    let mut output = BufWriter::new(File::create(step.job.file_operator.get_attribute("FileName"))?);

    if let Some(replay_path) = env::var_os("TDFERRY_STANDIN_REPLAY") {
        let row_count = replay_records(Path::new(&replay_path), &mut output)?;
        step.print_count("Total Rows Exported", row_count);
    } else {
        let response = step.execute_sql(select_statement)?;
        let cursor = response.cursor.ok_or_else(|| build_tpt_error("expected a SELECT in SelectStmt"))?;
        let row_count = write_records(step, cursor, prefix_size, &mut output)?;
        step.print_count("Total Rows Exported", row_count);
        step.print_count("Total Rows Discarded", 0);
    }

    output.flush()?;
    Ok(ExitStatus::Success)
}

/// Requires the job's schema to be exactly the encoding in which Teradata would send `columns`.
fn check_schema(step: &Step<'_>, columns: &[Column]) -> Result<()> {
    let max_precision = step.get_attribute("MaxDecimalDigits").parse().unwrap_or(DEFAULT_MAX_DECIMAL_DIGITS);
    let is_compatible = |column: &Column, field: &SchemaField| {
        FieldType::from_column_type(&column.data_type) == field.field_type
            && !matches!(column.data_type, SqlType::Decimal { precision, .. } if precision > max_precision)
    };

    let schema = &step.job.schema;
    let mismatch_index = columns.iter().zip(schema).position(|(column, field)| !is_compatible(column, field));
    if mismatch_index.is_some() || columns.len() != schema.len() {
        let message = format!("Output Schema does not match data from SELECT statement, in column {mismatch_index:?}");
        return Err(build_tpt_error(message));
    }
    Ok(())
}

/// Copies the records in `replay_path` to `output`, and returns the row count in the `.rows` file of the same name.
fn replay_records(replay_path: &Path, output: &mut BufWriter<File>) -> Result<usize> {
    io::copy(&mut File::open(replay_path)?, output)?;
    fs::read_to_string(replay_path.with_extension("rows"))?.trim().parse().map_err(build_tpt_error)
}

/// Writes the rows of `cursor` to `output`, and returns the row count, which includes a row that a fault discarded.
fn write_records(
    step: &Step<'_>,
    mut cursor: Cursor,
    prefix_size: usize,
    output: &mut BufWriter<File>,
) -> Result<usize> {
    let mut capture_file = create_capture_file()?.map(BufWriter::new);
    let mut row_count = 0;

    while let block_rows @ 1.. = cursor.fetch_block(BLOCK_ROWS)? {
        for record in encode_block(step.job, &cursor, block_rows)? {
            match step.find_row_fault(row_count) {
                Some(fault) if fault.action == FaultAction::LoseRow => {}
                Some(fault) => {
                    output.flush()?;
                    inject_fault(fault)?;
                }
                None => {
                    let framed_record =
                        [&record.len().to_le_bytes()[..prefix_size], &record, &[END_OF_RECORD]].concat();
                    if let Some(capture_file) = &mut capture_file {
                        capture_file.write_all(&framed_record)?;
                    }
                    output.write_all(&framed_record)?;
                }
            }
            row_count += 1;
        }
    }

    if let Some(fault) = cursor.get_pending_fault() {
        inject_fault(fault)?;
    }
    Ok(row_count)
}

/// Encodes the `row_count` rows of the cursor's current block, one column at a time.
fn encode_block(job: &Job, cursor: &Cursor, row_count: usize) -> Result<Vec<Vec<u8>>> {
    let mut records = vec![vec![0; job.get_null_bitmap_size()]; row_count];

    for (field_index, field) in job.schema.iter().enumerate() {
        let mut encoder = FieldEncoder { field_index, field_type: &field.field_type, records: records.iter_mut() };
        cursor.read_column(field_index, &mut encoder)?;
    }
    Ok(records)
}

/// Appends one field to each record of a block.
struct FieldEncoder<'a> {
    field_index: usize,
    field_type: &'a FieldType,
    records: slice::IterMut<'a, Vec<u8>>,
}

impl CellConsumer for FieldEncoder<'_> {
    fn consume_cell(&mut self, cell: CellValue<'_>) -> Result<()> {
        let Some(record) = self.records.next() else { return Ok(()) };
        if matches!(cell, CellValue::Null) {
            set_null_bit(record, self.field_index);
        }
        self.field_type.encode_cell(cell, record)
    }
}
