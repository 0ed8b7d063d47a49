//! Commits files to a Hive table: the renames of a directory commit, followed by a registration in the metastore.

use tdferry_core::{Context, Result};
use tdferry_storage::Location;

use super::HiveFormat;
use crate::{
    format::{CommitRequest, TableTransaction, UnacknowledgedCommit},
    metastore::{LoadedPartition, RegisteredTable, Registration, TableStatistics},
    rename::{AssemblyPlan, LoadedDirectory, PartitionFiles, StagedWrite, group_by_partition},
};

/// A write to a Hive table.
pub(super) struct HiveTransaction<'a> {
    pub format: HiveFormat,
    pub write: StagedWrite<'a>,
}

impl HiveTransaction<'_> {
    fn assemble_and_commit(self, request: &CommitRequest<'_>) -> Result<UnacknowledgedCommit> {
        let environment = self.write.environment();
        let spec = &self.write.spec;

        let files_by_partition = group_by_partition(spec, request.data_files);
        let partition_values: Vec<&[String]> = files_by_partition.keys().map(Vec::as_slice).collect();
        let registered = self.format.reload_table(environment, &spec.partitioning, &partition_values)?;

        let mut partitions = Vec::new();
        for (values, files) in files_by_partition {
            let location = registered.locate_partition(environment, &self.format.location.table, &values)?;
            partitions.push(PartitionFiles { values, location, files });
        }
        let plan = AssemblyPlan { partitions, is_table_registered: registered.exists(), metadata_file: None };
        let assembly = self.write.assemble_files(request, &plan)?;

        let mut loaded_partitions = Vec::new();
        for (partition, directory) in plan.partitions.iter().zip(&assembly.loaded_directories) {
            loaded_partitions.push(self.describe_loaded_partition(&registered, partition, directory)?);
        }
        let registration =
            Registration::new(self.format.definition.clone(), self.format.change, loaded_partitions, environment)?;

        registered.clear_accuracy_flags(environment)?;
        self.write.commit_files(assembly, Some(registration))
    }

    /// Checks that the new files are compatible with the retained files, and computes the partition's statistics.
    fn describe_loaded_partition(
        &self,
        registered: &RegisteredTable<'_>,
        partition: &PartitionFiles<'_>,
        directory: &LoadedDirectory,
    ) -> Result<LoadedPartition> {
        let parameters = registered.find_parameters(&partition.values);

        if !directory.retained_data.is_empty() {
            match parameters {
                Some(_) => registered.check_appendable(&self.format.definition, &partition.values)?,
                None => self.format.check_can_register_existing_files(&partition.location)?,
            }
        }

        let mut statistics = TableStatistics::from_files(&directory.retained_data, parameters);
        for file in &partition.files {
            statistics.add_file(file.byte_count, file.row_count);
        }

        // A registered partition keeps the original formatting of its values, such as `01` for the month 1.
        let values =
            registered.find_partition(&partition.values).map_or(&partition.values, |existing| &existing.values);
        Ok(LoadedPartition { values: values.clone(), location: partition.location.to_string(), statistics })
    }
}

impl TableTransaction for HiveTransaction<'_> {
    fn staging_directory(&self) -> &Location {
        &self.write.staging_directory
    }

    fn commit_files(self: Box<Self>, request: &CommitRequest<'_>) -> Result<UnacknowledgedCommit> {
        let error_context = format!("cannot publish to {}", self.write.location().get_load_directory());

        self.assemble_and_commit(request).context(|| error_context)
    }

    fn suspend_write(self: Box<Self>) {
        self.write.suspend_write();
    }
}
