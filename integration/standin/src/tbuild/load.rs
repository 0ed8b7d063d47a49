//! The Load and Stream operators, which insert a file of records into a table.
//!
//! Their sessions are in Teradata mode, so they truncate long strings without an error.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    os::unix::fs::FileTypeExt,
};

use rusqlite::types::Value;

use super::{
    ExitStatus, build_tpt_error,
    job::{Job, OperatorKind},
    record::{END_OF_RECORD, is_null_bit_set},
    step::{Step, create_capture_file, inject_fault},
};
use crate::{
    catalog::CatalogObject,
    error::{Diagnostic, Result, code},
    faults::{FaultAction, InjectionPoint, NEVER_CANCELLED},
    sql,
};

/// A batch of records is inserted once it exceeds this size.
const BATCH_BYTES: usize = 200_000;
const READ_BUFFER_BYTES: usize = 1 << 18;

const LOAD_ERROR_COLUMNS: &str = "ErrorCode INTEGER, ErrorFieldName VARCHAR(120), DataParcel VARBYTE(64000)";
const STREAM_ERROR_COLUMNS: &str = "ErrorCode INTEGER, ErrorMsg VARCHAR(255), HostData VARBYTE(63677)";

/// The number of bytes of a rejected record that an error table stores.
const MAX_REJECTED_RECORD_BYTES: usize = 63_677;

#[derive(Default)]
struct RowCounts {
    sent: usize,
    applied: usize,
    rejected: usize,
    duplicate: usize,
}

/// Runs a Load or Stream step. If the step fails, its work tables and its load lock remain, as in Teradata.
pub fn run_load(step: &mut Step<'_>) -> Result<ExitStatus> {
    let is_load_operator = step.job.database_operator.kind == OperatorKind::Load;
    let locked_table = if is_load_operator { Some(check_load_target(step)?) } else { None };

    let error_table = step.get_attribute(if is_load_operator { "ErrorTable1" } else { "ErrorTable" });
    let mut work_tables = vec![step.get_attribute("LogTable")];
    if is_load_operator {
        work_tables.push(step.get_attribute("ErrorTable2"));
    }
    let columns = if is_load_operator { LOAD_ERROR_COLUMNS } else { STREAM_ERROR_COLUMNS };
    for table_name in work_tables.iter().chain([&error_table]) {
        step.execute_sql(&format!("CREATE MULTISET TABLE {table_name} ({columns}) NO PRIMARY INDEX"))?;
    }

    if let Some(table) = &locked_table {
        step.session.context.acquire_load_lock(table)?;
    }
    step.print_message("entering Acquisition Phase");
    let drops_duplicates = locked_table.as_ref().is_some_and(|table| !table.primary_index().is_empty());
    let counts = load_records(step, error_table, drops_duplicates)?;
    if let Some(table) = &locked_table {
        step.session.context.release_load_lock(table)?;
    }

    if counts.rejected == 0 {
        work_tables.push(error_table);
    }
    for table_name in work_tables {
        step.execute_sql(&format!("DROP TABLE {table_name}"))?;
    }

    if is_load_operator {
        step.print_count("Total Rows Sent To RDBMS", counts.sent);
        step.print_count("Total Rows Applied", counts.applied);
        step.print_count("Total Rows in Error Table 1", counts.rejected);
        step.print_count("Total Rows in Error Table 2", 0);
        step.print_count("Total Duplicate Rows", counts.duplicate);
    } else {
        step.print_count("Rows Inserted", counts.applied);
        step.print_count("Total Rows in Error Table", counts.rejected);
    }
    Ok(if counts.rejected + counts.duplicate > 0 { ExitStatus::Warning } else { ExitStatus::Success })
}

/// Returns the Load operator's target table, which must be empty and must not involve LOBs.
fn check_load_target(step: &mut Step<'_>) -> Result<CatalogObject> {
    let table_name = step.get_attribute("TargetTable");
    let table = sql::resolve_object_name(&step.session.context, table_name)?;

    if table.columns.iter().any(|column| column.data_type.is_lob()) || step.job.has_deferred_lobs() {
        return Err(build_tpt_error("the Load operator does not support LOBs"));
    }
    if step.execute_sql(&format!("SELECT TOP 1 1 FROM {table_name}"))?.row_count > 0 {
        let message = format!("{} must be empty for Fast Loading.", table.name);
        return Err(Diagnostic::from_database(code::TABLE_NOT_EMPTY, message));
    }
    Ok(table)
}

/// Reads and inserts all records. With `drops_duplicates`, duplicate records are counted but not inserted.
fn load_records(step: &mut Step<'_>, error_table: &str, drops_duplicates: bool) -> Result<RowCounts> {
    let prefix_size = step.job.get_length_prefix_size()?;
    let insert_sql = build_parameterized_insert(step.job)?;
    let mut reader = RecordReader::open(step.job, prefix_size)?;
    let row_counter = step.session.prepare_request(&insert_sql)?.row_counter;

    let mut inserter = BatchInserter { insert_sql, error_table, records: Vec::new(), counts: RowCounts::default() };
    let mut distinct_records = HashSet::new();
    let mut batch_bytes = 0;

    while let Some(record) = reader.read_record()? {
        let row_index = inserter.counts.sent;
        inserter.counts.sent += 1;

        match step.find_row_fault(row_index) {
            Some(fault) if fault.action == FaultAction::LoseRow => inserter.counts.applied += 1,
            Some(fault) => {
                inserter.flush_batch(step)?;
                inject_fault(fault)?;
            }
            None if row_counter.is_some() => inserter.counts.applied += 1,
            None if drops_duplicates && !distinct_records.insert(record.clone()) => inserter.counts.duplicate += 1,
            None => {
                batch_bytes += record.len();
                inserter.records.push(record);
            }
        }

        if batch_bytes > BATCH_BYTES {
            inserter.flush_batch(step)?;
            batch_bytes = 0;
        }
    }

    if let Some(row_counter) = &row_counter {
        row_counter.add_rows(inserter.counts.applied)?;
    }
    inserter.flush_batch(step)?;
    Ok(inserter.counts)
}

/// Returns the job's INSERT with a parameter marker in place of each `:field`.
fn build_parameterized_insert(job: &Job) -> Result<String> {
    let field_references: Vec<_> = job.schema.iter().map(|field| format!(":{}", field.name)).collect();
    let values_clause = format!("VALUES ({});", field_references.join(", "));
    let Some(insert_clause) = job.insert_statement.strip_suffix(&values_clause) else {
        return Err(build_tpt_error(format!("expected the INSERT to end with {values_clause}")));
    };

    Ok(format!("{insert_clause}VALUES ({})", vec!["?"; job.schema.len()].join(", ")))
}

fn decode_record(job: &Job, record: &[u8]) -> Result<Vec<Value>> {
    let (null_bitmap, mut remaining) = record.split_at(job.get_null_bitmap_size());

    let mut values = Vec::with_capacity(job.schema.len());
    for (field_index, field) in job.schema.iter().enumerate() {
        values.push(field.field_type.decode_value(&mut remaining, is_null_bit_set(null_bitmap, field_index))?);
    }

    if !remaining.is_empty() {
        return Err(build_tpt_error(format!("a record is too long: {} bytes follow the last field", remaining.len())));
    }
    Ok(values)
}

/// Reads the records of the job's input file or named pipe.
struct RecordReader {
    input: BufReader<File>,
    prefix_size: usize,
    capture_file: Option<File>,
}

impl RecordReader {
    fn open(job: &Job, prefix_size: usize) -> Result<Self> {
        let file = File::open(job.file_operator.get_attribute("FileName"))?;
        let is_named_pipe = file.metadata()?.file_type().is_fifo();
        if is_named_pipe && job.file_operator.get_attribute("AccessModuleName") != "np_axsmod.so" {
            return Err(build_tpt_error("a named pipe requires AccessModuleName 'np_axsmod.so'"));
        }

        let input = BufReader::with_capacity(READ_BUFFER_BYTES, file);
        Ok(Self { input, prefix_size, capture_file: create_capture_file()? })
    }

    /// Returns the next record without its length prefix and end marker, or `None` at the end of the input.
    fn read_record(&mut self) -> Result<Option<Vec<u8>>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }

        let mut length_bytes = [0; size_of::<usize>()];
        self.input.read_exact(&mut length_bytes[..self.prefix_size])?;
        let mut record = vec![0; usize::from_le_bytes(length_bytes) + 1];
        self.input.read_exact(&mut record)?;

        if let Some(capture_file) = &mut self.capture_file {
            capture_file.write_all(&[&length_bytes[..self.prefix_size], &record].concat())?;
        }
        if record.pop() != Some(END_OF_RECORD) {
            return Err(build_tpt_error("Invalid end-of-record marker"));
        }
        Ok(Some(record))
    }
}

/// Inserts batches of records, and writes those that the database rejects to the error table.
struct BatchInserter<'a> {
    insert_sql: String,
    error_table: &'a str,
    /// The records of the current batch.
    records: Vec<Vec<u8>>,
    counts: RowCounts,
}

impl BatchInserter<'_> {
    /// Inserts the current batch with one request if possible, and otherwise one record at a time.
    fn flush_batch(&mut self, step: &mut Step<'_>) -> Result<()> {
        let records = std::mem::take(&mut self.records);
        let rows = records.iter().map(|record| decode_record(step.job, record)).collect::<Result<Vec<_>>>()?;
        let reject_fault = step.find_fault(InjectionPoint::TbuildReject);

        let can_use_one_request = reject_fault.is_none() && !step.job.has_deferred_lobs();
        if can_use_one_request && step.execute_with_parameters(&self.insert_sql, &rows).is_ok() {
            self.counts.applied += rows.len();
            return Ok(());
        }

        for (record, row) in records.iter().zip(rows) {
            let result = match reject_fault.filter(|fault| String::from_utf8_lossy(record).contains(&fault.pattern)) {
                Some(fault) => Err(fault.inject_fault(&NEVER_CANCELLED)),
                None => step.execute_with_parameters(&self.insert_sql, &[row]),
            };
            match result {
                Ok(_) => self.counts.applied += 1,
                Err(error) => self.reject_record(step, record, &error)?,
            }
        }
        Ok(())
    }

    /// Writes `record` to the error table. Fails if that exceeds the operator's ErrorLimit.
    fn reject_record(&mut self, step: &mut Step<'_>, record: &[u8], error: &Diagnostic) -> Result<()> {
        let stored_bytes = &record[..record.len().min(MAX_REJECTED_RECORD_BYTES)];
        let row = vec![Value::Integer(error.native_code.abs().into()), Value::Null, Value::Blob(stored_bytes.into())];
        step.execute_with_parameters(&format!("INSERT INTO {} VALUES (?, ?, ?)", self.error_table), &[row])?;
        self.counts.rejected += 1;

        if step.get_attribute("ErrorLimit").parse().is_ok_and(|limit: usize| self.counts.rejected > limit) {
            let limit = step.get_attribute("ErrorLimit");
            return Err(build_tpt_error(format!("the error limit was exceeded: ErrorLimit = {limit}")));
        }
        Ok(())
    }
}
