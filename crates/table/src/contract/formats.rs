//! The fixture of each table format.

use std::path::{Path, PathBuf};

use tdferry_core::{Column, SourceType};
use tdferry_hadoop::{
    HiveTableName,
    metastore::{FieldSchema, MetastoreTable, ParameterMap, StorageDescriptor},
};
use tdferry_storage::{FileMetadata, LocalDisk, Storage};

use super::{
    backends::{Catalog, RenameSupport},
    fixture::{FormatFixture, Scenario, VisiblePartition},
};
use crate::{
    directory::DirectoryFormat,
    format::{TableFormat, TargetLocation},
    hive::HiveFormat,
    metastore::TableChange,
    write_spec::{WriteMode, WriteSpec},
};

/// The fixture of [`DirectoryFormat`].
pub struct DirectoryFixture;

impl FormatFixture for DirectoryFixture {
    fn build_format(
        &self,
        _scenario: Scenario,
        location: TargetLocation,
        spec: &WriteSpec,
        _catalog: &Catalog,
    ) -> Box<dyn TableFormat> {
        let hive_definition = Some(build_definition(&location, spec));

        Box::new(DirectoryFormat { location, hive_definition, writes_ddl_file: true })
    }

    fn list_visible_partitions(&self, location: &TargetLocation, _catalog: &Catalog) -> Vec<VisiblePartition> {
        let mut directories = list_data_entries(&location.table.path);
        directories.retain(|path| path.is_dir());
        if directories.is_empty() {
            directories.push(location.table.path.clone());
        }

        directories
            .iter()
            .map(|directory| VisiblePartition { data_files: list_data_entries(directory), recorded_row_count: None })
            .collect()
    }

    fn guarantees_complete_read(&self, scenario: Scenario, location: &TargetLocation) -> bool {
        let is_single_rename = scenario.rename_support == RenameSupport::Full
            && matches!(scenario.mode, WriteMode::Create | WriteMode::Overwrite);

        is_single_rename || location.get_load_directory().path.join("_SUCCESS").exists()
    }
}

/// The fixture of [`HiveFormat`].
pub struct HiveFixture;

impl FormatFixture for HiveFixture {
    fn build_format(
        &self,
        scenario: Scenario,
        location: TargetLocation,
        spec: &WriteSpec,
        catalog: &Catalog,
    ) -> Box<dyn TableFormat> {
        let (definition, change) = match &catalog.table {
            None => (build_definition(&location, spec), TableChange::Create { is_exclusive: false }),
            Some(_) if scenario.recreates_table => (build_definition(&location, spec), TableChange::Recreate),
            Some(table) => (table.clone(), TableChange::Load { added_column_count: 0 }),
        };

        Box::new(HiveFormat { location, definition, change })
    }

    fn list_visible_partitions(&self, location: &TargetLocation, catalog: &Catalog) -> Vec<VisiblePartition> {
        let build_partition = |directory: &Path, parameters: &ParameterMap| VisiblePartition {
            data_files: list_data_entries(directory),
            recorded_row_count: Some(parameters["numRows"].parse().unwrap()),
        };

        if let Some(table) = &catalog.table
            && table.partition_keys.is_empty()
        {
            return vec![build_partition(&location.table.path, &table.parameters)];
        }
        catalog
            .partitions
            .iter()
            .map(|(name, partition)| build_partition(&location.table.path.join(name), &partition.parameters))
            .collect()
    }

    /// Hive ignores the success marker, and the renames and the registration are separate steps.
    fn guarantees_complete_read(&self, _scenario: Scenario, _location: &TargetLocation) -> bool {
        false
    }
}

/// Returns the definition of an external ORC table for the files of `spec`.
fn build_definition(location: &TargetLocation, spec: &WriteSpec) -> MetastoreTable {
    let mut descriptor = StorageDescriptor::default();
    descriptor.location = location.table.to_string();
    descriptor.columns = spec.get_file_columns().iter().map(FieldSchema::from).collect();
    descriptor.input_format = "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat".into();
    descriptor.serde_class = "org.apache.hadoop.hive.ql.io.orc.OrcSerde".into();

    let mut partition_keys = Vec::new();
    for key in &spec.partitioning.keys {
        let column = Column { hive_type: key.hive_type, ..Column::new(&key.name, SourceType::Integer) };
        partition_keys.push(FieldSchema::from(&column));
    }

    let name = HiveTableName::from_flags(None, Some("t"), None).unwrap();
    MetastoreTable::new_external(name, descriptor, partition_keys, true)
}

/// Returns the paths of the non-hidden entries of `directory`, or an empty list if `directory` is missing.
fn list_data_entries(directory: &Path) -> Vec<PathBuf> {
    let entries = LocalDisk.list_directory(directory).unwrap_or_default();

    entries.into_iter().filter(FileMetadata::is_data).map(|entry| directory.join(entry.name)).collect()
}
