//! Stages the rows of existing files that no new row supersedes.

use std::{collections::BTreeSet, path::Path};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use tdferry_core::{
    CancellationToken, Column, Context, Error, ErrorContext, ErrorKind, Result, build_arrow_schema, identifiers,
    threads::map_in_parallel,
};
use tdferry_formats::FormatKind;
use tdferry_table::{
    WriteMode,
    scan::{DataFile, TableScan},
    write::{RollingFileWriter, StagedFile, StagedFileFactory},
};

use crate::{
    limits::ResourceLimits,
    mapping::{InputOptions, StrictReader},
    row_hash::merge_keys::{DeletionBitmap, KeyComparison, MergeInput},
};

/// Returns the index in `columns` of each of `key_names`.
pub(crate) fn find_key_indices(columns: &[Column], key_names: &[String]) -> Result<Vec<usize>> {
    let column_names = columns.iter().map(|column| column.source.name.as_str());

    let mut key_indices = Vec::new();
    for key_name in key_names {
        let Some(index) = identifiers::find_normalized_index(key_name, column_names.clone()) else {
            return Err(Error::new_usage(format!("--merge-key specifies {key_name}, which is not among the columns"))
                .with_hint(identifiers::suggest_names(key_name, column_names)));
        };
        key_indices.push(index);
    }
    Ok(key_indices)
}

/// Compares the keys of new and old files, and writes the retained rows to a staging directory.
pub(crate) struct FileMerger<'a> {
    /// The name of the new rows' source, for messages.
    pub source_name: &'a str,
    /// The indices of the key among the columns of the write.
    pub key_indices: &'a [usize],
    pub files: &'a StagedFileFactory<'a>,
    pub input_options: InputOptions,
    pub limits: &'a ResourceLimits,
    pub temp_directory: &'a Path,
    pub cancellation: &'a CancellationToken,
}

/// The result of a merge, which determines how the import's files are committed.
pub(crate) struct MergeOutcome {
    pub mode: WriteMode,
    /// The number of old rows that new rows supersede.
    pub replaced_row_count: u64,
}

/// The result of merging two sets of files into a third.
pub(super) struct MergedFiles {
    pub files: Vec<StagedFile>,
    /// The rows that were omitted, including `duplicate_row_count`.
    pub replaced_row_count: u64,
    /// The new rows that a later new row superseded.
    pub duplicate_row_count: u64,
}

/// One input file with the rows that are deleted from it.
struct ComparedFile<'a> {
    input: MergeInput<'a>,
    deletions: DeletionBitmap,
}

impl FileMerger<'_> {
    /// Appends the retained rows of each modified directory to `staged_files`. `new_files` is a scan of `staged_files`.
    pub fn merge_into_target(
        &self,
        new_files: &TableScan,
        old_files: &TableScan,
        staged_files: &mut Vec<StagedFile>,
    ) -> Result<MergeOutcome> {
        let compared_files = self.compare_keys(new_files, old_files)?;
        let (compared_new, compared_old) = compared_files.split_at(new_files.files.len());
        self.check_unique_keys(count_deleted_rows(compared_new))?;

        let replaced_row_count = count_deleted_rows(compared_old);
        if replaced_row_count == 0 {
            return Ok(MergeOutcome { mode: WriteMode::Append, replaced_row_count });
        }

        let mut old_with_partitions: Vec<_> =
            compared_old.iter().map(|file| (file, self.normalize_partition_values(file.input.input))).collect();
        let mut changed_partitions: BTreeSet<_> =
            staged_files.iter().map(|file| file.partition_values.clone()).collect();
        for (file, partition_values) in &old_with_partitions {
            if file.deletions.count_superseded_rows() > 0 {
                changed_partitions.insert(partition_values.clone());
            }
        }

        old_with_partitions.retain(|(_, partition_values)| changed_partitions.contains(partition_values));
        let retained_files =
            map_in_parallel(&old_with_partitions, self.limits.mapper_count, |_, (file, partition_values)| {
                self.copy_retained_rows(file, partition_values)
            })?;
        staged_files.extend(retained_files.into_iter().flatten());

        // A partition is replaced only if a file is staged for it, so an empty file is staged for an empty partition.
        for file in staged_files.iter() {
            changed_partitions.remove(&file.partition_values);
        }
        for partition_values in changed_partitions {
            staged_files
                .extend(RollingFileWriter::new(self.files, partition_values).finish_with_at_least_one_file()?.files);
        }

        let has_single_directory = self.files.spec.partitioning.get_static_values().is_some();
        let mode = if has_single_directory { WriteMode::Overwrite } else { WriteMode::OverwritePartitions };
        Ok(MergeOutcome { mode, replaced_row_count })
    }

    /// Stages the retained rows of both unpartitioned scans. Of new rows with equal keys, the last is retained.
    pub(super) fn merge_scans(&self, new_files: &TableScan, old_files: &TableScan) -> Result<MergedFiles> {
        let compared_files = self.compare_keys(new_files, old_files)?;
        let retained_files =
            map_in_parallel(&compared_files, self.limits.mapper_count, |_, file| self.copy_retained_rows(file, &[]))?;

        Ok(MergedFiles {
            files: retained_files.into_iter().flatten().collect(),
            replaced_row_count: count_deleted_rows(&compared_files),
            duplicate_row_count: count_deleted_rows(&compared_files[..new_files.files.len()]),
        })
    }

    /// Returns the new files followed by the old files, each with its superseded rows.
    fn compare_keys<'s>(&self, new_files: &'s TableScan, old_files: &'s TableScan) -> Result<Vec<ComparedFile<'s>>> {
        let mut inputs = Vec::new();
        for (scan, is_new) in [(new_files, true), (old_files, false)] {
            inputs.extend(scan.files.iter().map(|input| MergeInput { input, keys: &scan.partition_keys, is_new }));
        }

        let comparison = KeyComparison {
            reader: &self.create_reader(),
            columns: &self.files.spec.columns,
            key_indices: self.key_indices,
            thread_count: self.limits.mapper_count,
            temp_directory: self.temp_directory,
        };
        let bitmaps = comparison.find_superseded_rows(&inputs, self.cancellation)?;

        Ok(inputs.into_iter().zip(bitmaps).map(|(input, deletions)| ComparedFile { input, deletions }).collect())
    }

    fn check_unique_keys(&self, duplicate_row_count: u64) -> Result<()> {
        if duplicate_row_count == 0 {
            return Ok(());
        }

        let columns = &self.files.spec.columns;
        let key_names: Vec<&str> = self.key_indices.iter().map(|&index| columns[index].source.name.as_str()).collect();
        Err(Error::new_failed(format!(
            "{duplicate_row_count} new row(s) of {} have the same {} as another, so merging would lose them",
            self.source_name,
            key_names.join(", ")
        ))
        .with_hint(
            "Set --merge-key to all the columns of a unique key, or specify a --query that selects one row \
            for each key.",
        ))
    }

    fn normalize_partition_values(&self, file: &DataFile) -> Vec<String> {
        let partitioning = &self.files.spec.partitioning;
        let values: Vec<String> =
            file.partition_values.iter().map(|value| partitioning.encode_null(value.as_deref())).collect();

        partitioning.normalize_values(&values)
    }

    /// Stages the retained rows of `file`. A file in the output format without superseded rows is copied unchanged.
    fn copy_retained_rows(&self, file: &ComparedFile<'_>, partition_values: &[String]) -> Result<Vec<StagedFile>> {
        let data_file = file.input.input;
        let deleted_count = file.deletions.count_superseded_rows();
        if deleted_count == file.deletions.row_count {
            return Ok(Vec::new());
        }
        if deleted_count > 0 || !self.has_output_format(data_file)? {
            return self.rewrite_retained_rows(file, partition_values);
        }

        let error_context = || self.files.format_error_context();
        let (path, mut output) = self.files.create_file().context(error_context)?;
        data_file.copy_to(&mut output).context(error_context)?;
        output.close().context(error_context)?;

        let partition_values = partition_values.to_vec();
        Ok(vec![StagedFile {
            path,
            partition_values,
            row_count: file.deletions.row_count,
            byte_count: data_file.length,
        }])
    }

    fn has_output_format(&self, file: &DataFile) -> Result<bool> {
        let format = &self.files.spec.format;
        let has_same_layout =
            file.schema.as_ref().is_some_and(|schema| schema.layout == format.layout && schema.header_line_count == 0);

        // Only a text file's codec is determined by its name, which the commit replaces.
        Ok(has_same_layout && (format.layout.get_kind() != FormatKind::Text || file.open()?.codec == format.codec))
    }

    fn rewrite_retained_rows(&self, file: &ComparedFile<'_>, partition_values: &[String]) -> Result<Vec<StagedFile>> {
        let MergeInput { input: data_file, keys: partition_keys, .. } = file.input;
        let file_columns = self.files.spec.get_file_columns();
        let schema = build_arrow_schema(file_columns);
        let reader = self.create_reader();

        let mut writer = RollingFileWriter::new(self.files, partition_values.to_vec());
        let mut next_row_number = 0;
        let mut write_retained = |arrays: Vec<ArrayRef>| {
            let to_error = |error| Error::from_source(ErrorKind::Failed, error);
            let batch = RecordBatch::try_new(schema.clone(), arrays).map_err(to_error)?;

            let row_numbers = next_row_number..next_row_number + batch.num_rows() as u64;
            next_row_number = row_numbers.end;
            let is_retained: Vec<bool> =
                row_numbers.map(|row| row < file.deletions.row_count && !file.deletions.is_superseded(row)).collect();
            let batch = filter_record_batch(&batch, &BooleanArray::from(is_retained)).map_err(to_error)?;

            self.check_writable(&batch)?;
            self.cancellation.check_cancelled()?;
            writer.write_batch(&batch)
        };
        reader.read_file(
            data_file,
            partition_keys,
            &reader.column_indices()[..file_columns.len()],
            &mut write_retained,
        )?;

        data_file.check_unchanged().context(|| &data_file.location)?;
        Ok(writer.finish_files()?.files)
    }

    /// Fails if the output format cannot represent a value of `batch`.
    fn check_writable(&self, batch: &RecordBatch) -> Result<()> {
        let spec = self.files.spec;
        let mut bad_values = Vec::new();
        spec.format.find_unwritable_values(&spec.columns, batch, &mut bad_values);

        match bad_values.first() {
            Some(bad_value) => {
                Err(Error::new_failed(format!("{} {}", bad_value.format_for_message(), bad_value.reason))
                    .with_context(ErrorContext::Column(spec.columns[bad_value.column_index].name.clone())))
            }
            None => Ok(()),
        }
    }

    fn create_reader(&self) -> StrictReader<'_> {
        StrictReader::with_hive_types(
            self.source_name,
            &self.files.spec.columns,
            self.input_options.clone(),
            self.limits,
        )
    }
}

fn count_deleted_rows(files: &[ComparedFile<'_>]) -> u64 {
    files.iter().map(|file| file.deletions.count_superseded_rows()).sum()
}
