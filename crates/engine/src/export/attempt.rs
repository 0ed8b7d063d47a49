//! One attempt at one split of an export: reads and converts on one thread, and sends the rows on the calling thread.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, cast::AsArray};
use serde::{Deserialize, Serialize};
use tdferry_core::{BadValue, BadValueKind, Context, Error, ErrorKind, Result, render::ColumnView};
use tdferry_database::{
    TargetColumn,
    load::{RowError, RowOrigin, StagingTable},
};
use tdferry_formats::read::{DecodedBatch, ReadSummary};
use tdferry_storage::versioned_json::VersionedFormat;

use super::{input_mapping::InputMapping, plan::FileSplit};
use crate::{
    execution::{
        JobContext, SplitOutput,
        pipeline::{Producer, create_channel, run_concurrently},
    },
    mapping::{BatchConverter, MappedFileReader},
    progress::Progress,
    rejects::{
        RejectLimit,
        csv::{BadRow, RejectBuffer, RejectCollector},
    },
    report::SplitReport,
};

/// The counts and rejected rows of a finished attempt.
#[derive(Serialize, Deserialize)]
pub(super) struct ExportSplitResult {
    /// The id that identifies this attempt's rows in the staging table.
    #[serde(rename = "attempt")]
    pub attempt_id: usize,
    #[serde(rename = "figures")]
    pub metrics: SplitReport,
    #[serde(rename = "extent")]
    pub read_summary: ReadSummary,
    #[serde(rename = "rows_read")]
    pub read_row_count: u64,
    #[serde(rename = "rejected")]
    pub rejected_rows: RejectBuffer,
    /// The number of strings that were truncated because the job enables truncation.
    #[serde(rename = "truncated")]
    pub truncated_string_count: u64,
    /// The JSON fields that map to no column.
    #[serde(rename = "left_out")]
    pub unmapped_fields: Vec<String>,
}

impl VersionedFormat for ExportSplitResult {
    const VERSION: u32 = 1;
}

impl SplitOutput for ExportSplitResult {
    fn rejected_row_count(&self) -> u64 {
        self.rejected_rows.row_count
    }
}

impl ExportSplitResult {
    /// Returns the number of rows that the attempt sent.
    pub fn count_sent_rows(&self) -> u64 {
        self.read_row_count - self.rejected_rows.row_count
    }
}

/// Sends the columns and line numbers of a batch, and calls its third argument for each rejected row.
pub(super) type RowSender<'a> =
    &'a mut dyn FnMut(&[ArrayRef], &Int64Array, &mut dyn FnMut(RowError) -> Result<()>) -> Result<()>;

/// The parameters of one attempt.
pub(super) struct ExportAttempt<'a> {
    pub split: &'a FileSplit,
    pub origin: RowOrigin,
    pub input_mapping: &'a InputMapping,
    pub staging: &'a StagingTable,
    pub temp_directory: &'a Path,
    pub context: JobContext<'a>,
    pub is_stopped: &'a AtomicBool,
    /// If set, only these lines are sent. They are sorted, and an earlier attempt has counted but not loaded them.
    pub selected_lines: Option<&'a [i64]>,
}

impl ExportAttempt<'_> {
    /// Passes the split's valid rows to `send_batch`. A failed attempt subtracts its rows from the job's progress.
    pub fn send_rows(&self, send_batch: RowSender<'_>) -> Result<ExportSplitResult> {
        let start_time = Instant::now();
        let InputMapping { input_options, limits, .. } = self.input_mapping;
        let StagingTable { columns, target, .. } = self.staging;
        let progress = self.context.progress;

        let file = self.split.resolve_file(self.context.environment)?;
        let reader = &self.input_mapping.open_reader(&file, target)?;
        let mut converter = BatchConverter::new(reader, columns, target.dialect, input_options, limits.max_value_bytes);
        let limit = RejectLimit::new(limits.max_errors, progress);
        let rejects = RejectCollector::new(limit, reader, self.split.range.start, self.temp_directory);
        let mut loader =
            BatchLoader { columns, reader, selected_lines: self.selected_lines, rejects, progress, read_row_count: 0 };

        let (producer, consumer) = create_channel(1);
        let range = self.split.range.clone();
        let (read_result, send_result) = run_concurrently(
            || read_batches(reader, range, &mut converter, producer),
            || {
                consumer.consume_items(|rows| {
                    if self.is_stopped.load(Relaxed) {
                        return Err(Error::new_cancelled());
                    }
                    loader.load_batch(rows, send_batch)
                })
            },
        );

        // A send error takes precedence, because the reader then only reports a cancellation.
        let BatchLoader { read_row_count, rejects, .. } = loader;
        let (send_time, (read_summary, read_time)) = match (send_result, read_result.context(|| &file.location)) {
            (Ok(send_time), Ok(read_outcome)) => (send_time, read_outcome),
            (Err(error), _) | (_, Err(error)) => {
                let counted_rows = if self.selected_lines.is_none() { read_row_count } else { 0 };
                progress.subtract_rows(counted_rows, rejects.buffer.row_count);
                return Err(error);
            }
        };

        Ok(ExportSplitResult {
            attempt_id: self.origin.attempt_number,
            metrics: SplitReport {
                rows: read_row_count,
                bytes: self.split.count_bytes(),
                attempts: 1,
                seconds: start_time.elapsed().as_secs_f64(),
                database_seconds: send_time.as_secs_f64(),
                encoding_seconds: read_time.as_secs_f64(),
                ..SplitReport::default()
            },
            read_summary,
            read_row_count,
            rejected_rows: rejects.buffer,
            truncated_string_count: converter.truncated_string_count,
            unmapped_fields: reader.unmapped_fields.get().cloned().unwrap_or_default(),
        })
    }
}

/// Reads and converts the byte range `range`. Returns the read summary and the elapsed time, excluding the time blocked
/// on `producer`.
fn read_batches(
    reader: &MappedFileReader<'_>,
    range: std::ops::Range<u64>,
    converter: &mut BatchConverter<'_>,
    mut producer: Producer<DecodedBatch>,
) -> Result<(ReadSummary, Duration)> {
    let start_time = Instant::now();
    let result = reader.read_batches(range, &mut |mut rows| {
        converter.convert_batch(&mut rows);
        producer.send(rows)
    });
    let read_time = start_time.elapsed().saturating_sub(producer.finish_sending());

    // A concurrent modification of the file can cause any read error, so this check takes precedence.
    reader.input.check_unchanged()?;
    Ok((result?, read_time))
}

/// Rejects the bad rows of each batch, and sends the valid rows.
struct BatchLoader<'a> {
    columns: &'a [TargetColumn],
    reader: &'a MappedFileReader<'a>,
    selected_lines: Option<&'a [i64]>,
    rejects: RejectCollector<'a>,
    progress: &'a Progress,
    read_row_count: u64,
}

impl BatchLoader<'_> {
    fn load_batch(&mut self, mut rows: DecodedBatch, send_batch: RowSender<'_>) -> Result<()> {
        let mut is_sent = vec![true; rows.line_numbers.len()];

        if let Some(selected_lines) = self.selected_lines {
            is_sent = rows.line_numbers.iter().map(|line| selected_lines.binary_search(line).is_ok()).collect();
            rows.bad_values.retain(|bad_value| is_sent[bad_value.row_index]);
            rows.malformed_records.clear();
            self.read_row_count += is_sent.iter().filter(|&&is_selected| is_selected).count() as u64;
        } else {
            let row_count = (rows.line_numbers.len() + rows.malformed_records.len()) as u64;
            self.read_row_count += row_count;
            self.progress.row_count.fetch_add(row_count, Relaxed);
        }
        self.reject_bad_rows(&rows)?;

        let mut arrays = rows.arrays;
        let mut lines = Int64Array::from(rows.line_numbers);
        if !rows.bad_values.is_empty() || self.selected_lines.is_some() {
            for bad_value in &rows.bad_values {
                is_sent[bad_value.row_index] = false;
            }
            (arrays, lines) = filter_rows(&arrays, &lines, is_sent)?;
        }

        send_batch(&arrays, &lines, &mut |refusal| {
            let line = lines.value(refusal.row_index);
            self.rejects.add_row(build_rejected_row(self.columns, &arrays, line, &refusal))
        })
    }

    /// Rejects the rows with bad values and the malformed records of `rows`, in the order of their lines.
    fn reject_bad_rows(&mut self, rows: &DecodedBatch) -> Result<()> {
        let mut bad_rows = Vec::new();
        for row_values in rows.bad_values.chunk_by(|first, second| first.row_index == second.row_index) {
            let row_index = row_values[0].row_index;
            let cells = format_cells(self.columns, &rows.arrays, row_index);
            bad_rows.push(BadRow::from_bad_values(self.columns, rows.line_numbers[row_index], row_values, cells));
        }
        for (line, cells) in &rows.malformed_records {
            bad_rows.push(BadRow::from_malformed_record(self.reader, *line, cells));
        }

        bad_rows.sort_by_key(|bad_row| bad_row.line);
        for bad_row in bad_rows {
            self.rejects.add_row(bad_row)?;
        }
        Ok(())
    }
}

fn build_rejected_row(columns: &[TargetColumn], arrays: &[ArrayRef], line: i64, refusal: &RowError) -> BadRow {
    let cells = format_cells(columns, arrays, refusal.row_index);
    let problem = format!("was rejected by the database: {}", refusal.message.trim_end_matches('.'));

    let Some(column) = refusal.column_index else {
        return BadRow { line, problem: format!("the row {problem}"), remedy: None, cells };
    };
    let text = cells[column].clone();
    let bad_value = BadValue {
        kind: BadValueKind::Invalid,
        row_index: refusal.row_index,
        column_index: column,
        text,
        reason: problem,
        hint: None,
    };
    BadRow::from_bad_values(columns, line, &[bad_value], cells)
}

/// Returns the text of each value in the row `row_index`, or `None` for NULL.
fn format_cells(columns: &[TargetColumn], arrays: &[ArrayRef], row_index: usize) -> Vec<Option<String>> {
    let format_cell = |(array, column): (&ArrayRef, &TargetColumn)| {
        array.is_valid(row_index).then(|| ColumnView::new(array, column.get_batch_type()).format_value(row_index))
    };

    arrays.iter().zip(columns).map(format_cell).collect()
}

/// Returns the rows of `arrays` and `lines` for which `is_kept` is true.
pub(super) fn filter_rows(
    arrays: &[ArrayRef],
    lines: &Int64Array,
    is_kept: Vec<bool>,
) -> Result<(Vec<ArrayRef>, Int64Array)> {
    let mask = BooleanArray::from(is_kept);
    let filter_array = |array: &dyn Array| {
        arrow_select::filter::filter(array, &mask).map_err(|error| Error::from_source(ErrorKind::Failed, error))
    };

    let filtered_arrays = arrays.iter().map(|array| filter_array(array)).collect::<Result<_>>()?;
    Ok((filtered_arrays, filter_array(lines)?.as_primitive().clone()))
}
