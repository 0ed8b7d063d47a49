//! The output of one attempt at a split: its valid rows in data files, and its bad rows in a reject file.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use arrow_array::RecordBatch;
use arrow_select::filter::filter_record_batch;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tdferry_core::{
    BadValue, Column, Context, Error, ErrorKind, OutputFile, Result,
    render::ColumnView,
    temporal::{GREGORIAN_CUTOVER_DAY, MICROS_PER_DAY},
};
use tdferry_storage::versioned_json::VersionedFormat;
use tdferry_table::write::{
    PartitionRouter, RollingFileWriter, SpillFile, SpilledPartition, StagedFileFactory, WrittenFiles,
};

use super::plan::ImportPlan;
use crate::{
    execution::SplitOutput,
    progress::Progress,
    rejects::{RejectLimit, json_lines::BadValueFormatter},
    report::SplitReport,
    row_hash::boundary::BoundaryRowHashes,
    source::{BatchSink, ReadTimes, SinkFactory},
};

/// The files and row counts that a finished attempt has staged.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct ImportSplitResult {
    pub written: WrittenFiles,
    #[serde(rename = "rejects_file")]
    pub reject_file: Option<PathBuf>,
    #[serde(rename = "rows_read")]
    pub read_row_count: u64,
    #[serde(rename = "rows_rejected")]
    pub rejected_row_count: u64,
    /// The number of skipped rows that the target already contains. They do not count as read.
    #[serde(rename = "rows_known")]
    pub boundary_row_count: u64,
    #[serde(rename = "figures")]
    pub metrics: SplitReport,
    /// True if a date is before the start of the Gregorian calendar.
    pub has_early_dates: bool,
    /// The partitions whose rows are still in this process's spill file.
    #[serde(skip)]
    pub spilled_partitions: Vec<SpilledPartition>,
}

impl VersionedFormat for ImportSplitResult {
    const VERSION: u32 = 1;
}

impl SplitOutput for ImportSplitResult {
    fn rejected_row_count(&self) -> u64 {
        self.rejected_row_count
    }
}

impl ImportSplitResult {
    /// Rebases the file paths of a stored result onto `staging_path`, because the directory may have been renamed.
    ///
    /// Returns `None` if a file is missing from `file_lengths`, or if a data file has a different length.
    pub fn relocate_files(mut self, staging_path: &Path, file_lengths: &HashMap<PathBuf, u64>) -> Option<Self> {
        for file in &mut self.written.files {
            file.path = staging_path.join(file.path.file_name()?);
            if file_lengths.get(&file.path) != Some(&file.byte_count) {
                return None;
            }
        }

        if let Some(path) = &mut self.reject_file {
            *path = staging_path.join(path.file_name()?);
            file_lengths.get(path)?;
        }
        Some(self)
    }
}

/// The state that the writers of one attempt share.
pub(super) struct AttemptOutput<'a> {
    plan: &'a ImportPlan,
    files: &'a StagedFileFactory<'a>,
    spill: Option<&'a SpillFile>,
    boundary_rows: Option<&'a BoundaryRowHashes>,
    progress: &'a Progress,
    reject_file: Mutex<Option<(PathBuf, Box<dyn OutputFile>)>>,
    /// The occurrence count in this attempt of each boundary row, by row hash.
    seen_boundary_rows: Mutex<foldhash::HashMap<u128, u32>>,
    /// The counts that this attempt has added to `progress`.
    read_row_count: AtomicU64,
    rejected_row_count: AtomicU64,
    /// The result of each finished writer, by its sink index.
    writer_results: Mutex<BTreeMap<usize, ImportSplitResult>>,
}

impl<'a> AttemptOutput<'a> {
    /// Returns an output that creates its files through `files`. `spill` is required for dynamic partitioning.
    pub fn new(
        plan: &'a ImportPlan,
        files: &'a StagedFileFactory<'a>,
        spill: Option<&'a SpillFile>,
        boundary_rows: Option<&'a BoundaryRowHashes>,
        progress: &'a Progress,
    ) -> Self {
        Self {
            plan,
            files,
            spill,
            boundary_rows,
            progress,
            reject_file: Mutex::default(),
            seen_boundary_rows: Mutex::default(),
            read_row_count: AtomicU64::new(0),
            rejected_row_count: AtomicU64::new(0),
            writer_results: Mutex::default(),
        }
    }

    /// Closes the reject file, and combines the results of the writers of an attempt that began at `start_time`.
    pub fn finish_attempt(self, start_time: Instant, times: ReadTimes) -> Result<ImportSplitResult> {
        let mut result = ImportSplitResult::default();

        let reject_file = self.reject_file.lock().take();
        if let Some((path, file)) = reject_file {
            if let Err(error) = file.close().context(|| self.files.format_error_context()) {
                self.discard_attempt();
                return Err(error);
            }
            result.reject_file = Some(path);
        }

        for writer_result in self.writer_results.into_inner().into_values() {
            result.written.extend(writer_result.written);
            result.spilled_partitions.extend(writer_result.spilled_partitions);
            result.boundary_row_count += writer_result.boundary_row_count;
            result.has_early_dates |= writer_result.has_early_dates;
        }
        result.read_row_count = self.read_row_count.into_inner();
        result.rejected_row_count = self.rejected_row_count.into_inner();

        let storage_time = self.files.get_storage_time();
        result.metrics = SplitReport {
            bytes: result.written.metrics.bytes,
            seconds: start_time.elapsed().as_secs_f64(),
            database_seconds: times.fetch_time.as_secs_f64(),
            encoding_seconds: times.sink_time.saturating_sub(storage_time).as_secs_f64(),
            writing_seconds: storage_time.as_secs_f64(),
            ..SplitReport::default()
        };
        Ok(result)
    }

    /// Deletes the attempt's files, and subtracts its rows from the job's progress.
    pub fn discard_attempt(self) {
        if let Some((_, file)) = self.reject_file.into_inner() {
            // Closing releases the file's lease. A close error is ignored, so that it does not mask the attempt's
            // error.
            let _ = file.close();
        }

        self.progress.subtract_rows(self.read_row_count.into_inner(), self.rejected_row_count.into_inner());
        self.files.delete_created_files();
    }

    /// Counts the rows of `bad_values`, which are sorted by row, against the job's limit, and writes them to the reject
    /// file. Returns the other rows of `batch`.
    fn reject_rows(&self, batch: &RecordBatch, bad_values: &[BadValue]) -> Result<RecordBatch> {
        let formatter = BadValueFormatter { source_name: &self.plan.source.name, spec: &self.plan.write_spec };
        let limit = RejectLimit::new(self.plan.limits.max_errors, self.progress);

        for row_values in bad_values.chunk_by(|first, second| first.row_index == second.row_index) {
            self.rejected_row_count.fetch_add(1, Relaxed);
            if !limit.try_count_row() {
                return Err(formatter.build_limit_error(&row_values[0], &limit));
            }
        }

        let mut reject_file = self.reject_file.lock();
        let (_, file) = match &mut *reject_file {
            Some(open_file) => open_file,
            none => none.insert(self.files.create_file().context(|| self.files.format_error_context())?),
        };
        formatter.write_rejected_rows(batch, bad_values, file).context(|| self.files.format_error_context())
    }
}

impl SinkFactory for AttemptOutput<'_> {
    fn open_sink(&self, sink_index: usize) -> Box<dyn BatchSink + '_> {
        let plan = self.plan;

        let data_writer = match self.spill {
            Some(spill) => DataWriter::Partitioned(Box::new(PartitionRouter::new(self.files, spill))),
            None => {
                let partition_values = plan.write_spec.partitioning.get_static_values().unwrap_or_default();
                let resources = plan.limits.to_writer_resources(plan.count_sessions());
                DataWriter::Single(Box::new(RollingFileWriter::with_resources(self.files, partition_values, resources)))
            }
        };
        Box::new(SplitWriter { output: self, sink_index, data_writer, result: ImportSplitResult::default() })
    }
}

/// Writes the batches of one thread.
struct SplitWriter<'a> {
    output: &'a AttemptOutput<'a>,
    sink_index: usize,
    data_writer: DataWriter<'a>,
    result: ImportSplitResult,
}

enum DataWriter<'a> {
    /// All rows are written to one directory.
    Single(Box<RollingFileWriter<'a>>),
    /// Each row is routed to the partition of its key values.
    Partitioned(Box<PartitionRouter<'a>>),
}

impl BatchSink for SplitWriter<'_> {
    fn write_batch(&mut self, mut batch: RecordBatch, mut bad_values: Vec<BadValue>) -> Result<()> {
        let output = self.output;
        let spec = &output.plan.write_spec;
        let mut read_row_count = batch.num_rows() as u64;

        spec.format.find_unwritable_values(
            &spec.columns,
            &project_file_columns(&batch, spec.get_file_columns())?,
            &mut bad_values,
        );
        let mut partition_ids = match &mut self.data_writer {
            DataWriter::Partitioned(router) => router.assign_partitions(&batch, &mut bad_values)?,
            DataWriter::Single(_) => Vec::new(),
        };

        if !bad_values.is_empty() {
            bad_values.sort_by_key(|value| (value.row_index, value.column_index));
            batch = output.reject_rows(&batch, &bad_values)?;
            retain_rows(&mut partition_ids, |row| {
                bad_values.binary_search_by_key(&row, |value| value.row_index).is_err()
            });
        }

        if let Some(boundary_rows) = output.boundary_rows {
            let is_new = boundary_rows.filter_new_rows(&spec.columns, &batch, &mut output.seen_boundary_rows.lock());
            batch =
                filter_record_batch(&batch, &is_new).map_err(|error| Error::from_source(ErrorKind::Failed, error))?;
            retain_rows(&mut partition_ids, |row| is_new.value(row));

            let skipped_count = is_new.false_count() as u64;
            read_row_count -= skipped_count;
            self.result.boundary_row_count += skipped_count;
        }

        output.progress.row_count.fetch_add(read_row_count, Relaxed);
        output.read_row_count.fetch_add(read_row_count, Relaxed);

        let batch = project_file_columns(&batch, spec.get_file_columns())?;
        self.result.has_early_dates = self.result.has_early_dates || has_pre_gregorian_dates(&spec.columns, &batch);
        match &mut self.data_writer {
            DataWriter::Single(writer) => writer.write_batch(&batch),
            DataWriter::Partitioned(router) => router.write_batch(batch, partition_ids),
        }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { output, sink_index, data_writer, mut result } = *self;

        // As in Sqoop, an empty split creates one file in a plain directory. For a Hive table it creates no file.
        let needs_file = sink_index == 0 && output.plan.target.as_hive().is_none();
        match data_writer {
            DataWriter::Single(writer) if needs_file => result.written = writer.finish_with_at_least_one_file()?,
            DataWriter::Single(writer) => result.written = writer.finish_files()?,
            DataWriter::Partitioned(router) => {
                (result.written, result.spilled_partitions) = router.finish_partitions()?
            }
        }

        output.writer_results.lock().insert(sink_index, result);
        Ok(())
    }
}

/// Returns `batch` without the partition columns that follow `file_columns`.
fn project_file_columns(batch: &RecordBatch, file_columns: &[Column]) -> Result<RecordBatch> {
    let indices: Vec<usize> = (0..file_columns.len()).collect();

    batch.project(&indices).map_err(|error| Error::from_source(ErrorKind::Failed, error))
}

/// Retains the entries of `partition_ids` whose row index satisfies `is_kept`.
fn retain_rows(partition_ids: &mut Vec<u32>, is_kept: impl Fn(usize) -> bool) {
    let mut row_index = 0;

    partition_ids.retain(|_| {
        row_index += 1;
        is_kept(row_index - 1)
    });
}

fn has_pre_gregorian_dates(columns: &[Column], batch: &RecordBatch) -> bool {
    let gregorian_start_micros = i64::from(GREGORIAN_CUTOVER_DAY) * MICROS_PER_DAY;

    columns.iter().zip(batch.columns()).any(|(column, array)| match ColumnView::new(array, column.hive_type) {
        ColumnView::Date(days) => days.iter().copied().min().is_some_and(|day| day < GREGORIAN_CUTOVER_DAY),
        ColumnView::Timestamp(timestamps) => timestamps.iter().any(|&micros| micros < gregorian_start_micros),
        _ => false,
    })
}
