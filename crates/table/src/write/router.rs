//! Routes the rows of one attempt to their partitions.
//!
//! A writer for each partition would need too much memory and would create many small files. Rows are therefore
//! buffered, grouped by partition and spilled. Only a partition that receives most of the rows is written directly.

use std::mem;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_row::Rows;
use arrow_select::filter::filter_record_batch;
use foldhash::HashMap;
use tdferry_core::{BadValue, BadValueKind, Error, Result, render::ColumnView};
use tdferry_formats::WriterResources;

use super::{
    rolling_writer::RollingFileWriter,
    spill::{BlockChain, SpillFile},
    staged_files::{StagedFileFactory, WrittenFiles},
};
use crate::{
    partitioning::{MAX_PARTITION_NAME_CHARS, check_partition_count},
    write_spec::WriteSpec,
};

/// Represents NULL in the encoded key of a row. The byte never occurs in UTF-8.
const NULL_BYTE: u8 = 0xfe;
/// Ends each value in the encoded key of a row. The byte never occurs in UTF-8.
const TERMINATOR_BYTE: u8 = 0xff;
/// The memory for the [`RowPosition`] of a buffered row, including the spare capacity of its vector.
const ROW_OVERHEAD_BYTES: usize = 12;

/// The rows of one partition that an attempt has written to the spill file.
#[derive(Debug, Clone)]
pub struct SpilledPartition {
    pub(super) values: Vec<String>,
    pub(super) chain: BlockChain,
}

/// Assigns rows to partitions, and writes or spills them within the memory limit of one writer.
pub struct PartitionRouter<'a> {
    factory: &'a StagedFileFactory<'a>,
    spill_file: &'a SpillFile,
    /// Maps the encoded key of a row to its partition id, which is an index in `partitions`.
    partition_ids_by_key: HashMap<Vec<u8>, Result<u32, InvalidPartitionValue>>,
    partitions: Vec<PartitionState>,
    buffered_batches: Vec<Rows>,
    buffered_bytes: usize,
    direct_writer: Option<DirectWriter<'a>>,
    written: WrittenFiles,
}

/// The rows of one partition that have not been written to a data file yet.
struct PartitionState {
    values: Vec<String>,
    buffered_rows: Vec<RowPosition>,
    spilled_rows: BlockChain,
}

/// The position of a row in the router's buffered batches.
struct RowPosition {
    batch_index: u32,
    row_index: u32,
}

/// The writer of the one partition whose rows bypass the buffer and the spill file.
struct DirectWriter<'a> {
    partition_id: u32,
    writer: RollingFileWriter<'a>,
}

/// An invalid partition value.
struct InvalidPartitionValue {
    column_index: usize,
    /// A clause that completes "The value ...".
    reason: String,
}

impl<'a> PartitionRouter<'a> {
    /// Returns a router that creates data files with `factory` and spills rows to `spill_file`.
    pub fn new(factory: &'a StagedFileFactory<'a>, spill_file: &'a SpillFile) -> Self {
        Self {
            factory,
            spill_file,
            partition_ids_by_key: HashMap::default(),
            partitions: Vec::new(),
            buffered_batches: Vec::new(),
            buffered_bytes: 0,
            direct_writer: None,
            written: WrittenFiles::default(),
        }
    }

    /// Returns the partition id of each row of `batch`, which has all columns of the write.
    ///
    /// An invalid partition value is added to `bad_values`, and the id of its row is unspecified.
    pub fn assign_partitions(&mut self, batch: &RecordBatch, bad_values: &mut Vec<BadValue>) -> Result<Vec<u32>> {
        let spec = self.factory.spec;
        let mut key_columns = Vec::new();
        for key in &spec.partitioning.keys {
            if let Some(column_index) = key.column_index {
                let array = batch.column(column_index);
                key_columns.push((ColumnView::new(array, key.hive_type), array.nulls()));
            }
        }

        let mut encoded_key = Vec::new();
        let mut partition_ids = Vec::with_capacity(batch.num_rows());
        for row_index in 0..batch.num_rows() {
            encoded_key.clear();
            for (column, nulls) in &key_columns {
                if nulls.is_some_and(|nulls| nulls.is_null(row_index)) {
                    encoded_key.push(NULL_BYTE);
                } else {
                    column.append_value(row_index, &mut encoded_key);
                }
                encoded_key.push(TERMINATOR_BYTE);
            }

            let assignment = match self.partition_ids_by_key.get(&encoded_key) {
                Some(assignment) => assignment,
                None => {
                    check_partition_count(self.partition_ids_by_key.len() + 1)?;
                    let assignment = self.add_partition(batch, row_index);
                    &*self.partition_ids_by_key.entry(encoded_key.clone()).or_insert(assignment)
                }
            };
            match assignment {
                Ok(partition_id) => partition_ids.push(*partition_id),
                Err(invalid_value) => {
                    partition_ids.push(0);
                    bad_values.push(invalid_value.to_bad_value(spec, batch, row_index));
                }
            }
        }
        Ok(partition_ids)
    }

    /// Adds the partition of the row at `row_index` of `batch`, and returns its id.
    fn add_partition(&mut self, batch: &RecordBatch, row_index: usize) -> Result<u32, InvalidPartitionValue> {
        let partitioning = &self.factory.spec.partitioning;
        let mut values = Vec::new();

        for key in &partitioning.keys {
            let Some(column_index) = key.column_index else {
                values.extend(key.static_value.clone());
                continue;
            };
            let reject_value = |reason: &str| Err(InvalidPartitionValue { column_index, reason: reason.into() });

            let array = batch.column(column_index);
            let text =
                array.is_valid(row_index).then(|| key.format_value(&ColumnView::new(array, key.hive_type), row_index));
            if text.as_ref() == Some(&partitioning.null_marker) {
                return reject_value("equals the null marker for partition names");
            }

            let value = text.unwrap_or_else(|| partitioning.null_marker.clone());
            if let Some(static_value) = &key.static_value
                && *static_value != value
            {
                return reject_value(&format!("does not match the static partition {}={static_value}", key.name));
            }
            if let Some(reason) = key.find_invalid_reason(&value) {
                return reject_value(&reason);
            }

            values.push(value);
            if partitioning.format_partition_name(&values).chars().count() > MAX_PARTITION_NAME_CHARS {
                return reject_value(&format!(
                    "makes the partition name exceed the metastore's limit of {MAX_PARTITION_NAME_CHARS} characters"
                ));
            }
        }

        self.partitions.push(PartitionState { values, buffered_rows: Vec::new(), spilled_rows: BlockChain::default() });
        Ok(self.partitions.len() as u32 - 1)
    }

    /// Writes or buffers `batch`, which has the file columns of the write and one row for each of `partition_ids`.
    pub fn write_batch(&mut self, mut batch: RecordBatch, mut partition_ids: Vec<u32>) -> Result<()> {
        if let Some(DirectWriter { partition_id: direct_id, writer }) = &mut self.direct_writer {
            let direct_id = *direct_id;

            writer.write_batch(&filter_rows(&batch, &partition_ids, |partition_id| partition_id == direct_id)?)?;
            batch = filter_rows(&batch, &partition_ids, |partition_id| partition_id != direct_id)?;
            partition_ids.retain(|&partition_id| partition_id != direct_id);
        }
        if partition_ids.is_empty() {
            return Ok(());
        }

        let batch_index = self.buffered_batches.len() as u32;
        for (row_index, &partition_id) in (0..).zip(&partition_ids) {
            self.partitions[partition_id as usize].buffered_rows.push(RowPosition { batch_index, row_index });
        }

        let encoded_rows = self.spill_file.encode_rows(&batch)?;
        self.buffered_bytes += encoded_rows.size() + ROW_OVERHEAD_BYTES * partition_ids.len();
        self.buffered_batches.push(encoded_rows);

        if self.buffered_bytes >= self.get_memory_share_bytes() {
            let direct_candidate = self.find_direct_candidate();
            self.spill_buffered_rows()?;
            self.write_large_partitions(direct_candidate)?;
        }
        Ok(())
    }

    /// Spills the buffered rows. Returns the finished files, and the partitions that have rows in the spill file.
    pub fn finish_partitions(mut self) -> Result<(WrittenFiles, Vec<SpilledPartition>)> {
        self.spill_buffered_rows()?;
        self.write_large_partitions(None)?;
        if let Some(DirectWriter { writer, .. }) = self.direct_writer {
            self.written.extend(writer.finish_files()?);
        }

        let spilled_partitions = self
            .partitions
            .into_iter()
            .filter(|partition| partition.spilled_rows.byte_count > 0)
            .map(|partition| SpilledPartition { values: partition.values, chain: partition.spilled_rows })
            .collect();
        Ok((self.written, spilled_partitions))
    }

    /// Returns the memory limit of the buffer and of a writer, which share the limit of an unpartitioned writer.
    fn get_memory_share_bytes(&self) -> usize {
        self.factory.limits.memory_bytes / 2
    }

    /// Returns the index of the partition with more than half of the buffered rows, unless a direct writer exists.
    fn find_direct_candidate(&self) -> Option<usize> {
        if self.direct_writer.is_some() {
            return None;
        }

        let buffered_row_count: usize = self.buffered_batches.iter().map(Rows::num_rows).sum();
        self.partitions.iter().position(|partition| 2 * partition.buffered_rows.len() > buffered_row_count)
    }

    /// Moves all buffered rows to the spill file, and frees the buffer.
    fn spill_buffered_rows(&mut self) -> Result<()> {
        let batches = mem::take(&mut self.buffered_batches);
        let mut block_buffer = Vec::new();

        for partition in &mut self.partitions {
            let rows = mem::take(&mut partition.buffered_rows)
                .into_iter()
                .map(|position| batches[position.batch_index as usize].row(position.row_index as usize));
            self.spill_file.append_rows(&mut partition.spilled_rows, rows, &mut block_buffer)?;
        }
        self.buffered_bytes = 0;
        Ok(())
    }

    /// Writes the spilled rows of each partition that has enough rows for a full file, which frees their disk space
    /// early.
    ///
    /// The partition at `direct_index` is written regardless of its size, and its writer becomes the direct writer.
    fn write_large_partitions(&mut self, direct_index: Option<usize>) -> Result<()> {
        let memory_bytes = self.get_memory_share_bytes();

        for (index, partition) in self.partitions.iter_mut().enumerate() {
            let becomes_direct = direct_index == Some(index);
            if !becomes_direct && partition.spilled_rows.byte_count < self.factory.limits.max_file_bytes {
                continue;
            }

            let mut writer = RollingFileWriter::with_resources(
                self.factory,
                partition.values.clone(),
                WriterResources::new_single_threaded(memory_bytes),
            );
            self.spill_file
                .drain_chains(&[mem::take(&mut partition.spilled_rows)], |batch| writer.write_batch(&batch))?;

            if becomes_direct {
                self.direct_writer = Some(DirectWriter { partition_id: index as u32, writer });
            } else {
                self.written.extend(writer.finish_files()?);
            }
        }
        Ok(())
    }
}

impl InvalidPartitionValue {
    fn to_bad_value(&self, spec: &WriteSpec, batch: &RecordBatch, row_index: usize) -> BadValue {
        let array = batch.column(self.column_index);
        let hive_type = spec.columns[self.column_index].hive_type;

        BadValue {
            kind: BadValueKind::Invalid,
            row_index,
            column_index: self.column_index,
            text: array.is_valid(row_index).then(|| ColumnView::new(array, hive_type).format_value(row_index)),
            reason: self.reason.clone(),
            hint: Some("Exclude these rows with --where, or change the key in a --query."),
        }
    }
}

/// Returns the rows of `batch` whose entry in `partition_ids` satisfies `is_selected`.
fn filter_rows(batch: &RecordBatch, partition_ids: &[u32], is_selected: impl Fn(u32) -> bool) -> Result<RecordBatch> {
    let mask = BooleanBuffer::collect_bool(partition_ids.len(), |row_index| is_selected(partition_ids[row_index]));

    filter_record_batch(batch, &mask.into()).map_err(|error| Error::new_failed(error.to_string()))
}
