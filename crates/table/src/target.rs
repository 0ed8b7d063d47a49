//! Selects the [`TableFormat`] of a write target or of a table to read.

use std::sync::Arc;

use tdferry_core::{Context, Result};
use tdferry_formats::read::FileField;
use tdferry_hadoop::{HadoopEnvironment, HiveTableName, metastore::MetastoreTable};
use tdferry_storage::Location;

use crate::{
    directory::DirectoryFormat,
    format::{TableFormat, TargetLocation},
    hive::HiveFormat,
    scan::{DataFile, FileSchema, PartitionFilter, TableScan},
    write::StagedFile,
    write_spec::WriteSpec,
};

/// The target of a write, resolved against the catalog.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TargetSpec {
    /// A directory that is not registered in a catalog.
    Directory(DirectoryFormat),
    /// A non-transactional table in a Hive metastore.
    Hive(HiveFormat),
}

impl TargetSpec {
    /// Returns the implementation that scans and commits the target.
    pub fn as_format(&self) -> &dyn TableFormat {
        match self {
            Self::Directory(format) => format,
            Self::Hive(format) => format,
        }
    }

    /// Returns the Hive table, or `None` if the target is a directory.
    pub fn as_hive(&self) -> Option<&HiveFormat> {
        match self {
            Self::Directory(_) => None,
            Self::Hive(format) => Some(format),
        }
    }

    /// Returns the target's directories.
    pub fn get_location(&self) -> &TargetLocation {
        self.as_format().location()
    }

    /// Returns the Hive table definition that describes the target's files, whether or not it is registered.
    pub fn hive_definition(&self) -> Option<&MetastoreTable> {
        match self {
            Self::Directory(format) => format.hive_definition.as_ref(),
            Self::Hive(format) => Some(&format.definition),
        }
    }

    /// Lists the committed files in the partitions that a write of `spec` may change.
    ///
    /// Files that neither a manifest nor the catalog describes are assumed to have the format and columns of `spec`.
    pub fn scan_committed_files(&self, environment: &HadoopEnvironment, spec: &WriteSpec) -> Result<TableScan> {
        let table_location = &self.get_location().table;
        let is_registered = self.as_hive().is_some_and(|format| format.change.is_existing_table());
        if !is_registered && !environment.get_storage(table_location)?.exists(&table_location.path)? {
            return Ok(TableScan::default());
        }

        let mut filter = PartitionFilter::default();
        for key in &spec.partitioning.keys {
            if let Some(value) = &key.static_value {
                filter.add_equality(key.name.clone(), value.clone());
            }
        }

        let mut scan = self.as_format().plan_scan(environment, &filter)?;
        let default_schema = build_file_schema(spec);
        for file in &mut scan.files {
            file.schema.get_or_insert_with(|| default_schema.clone());
        }
        Ok(scan)
    }

    /// Returns a scan of the non-empty `staged_files` that were written for this target according to `spec`.
    pub fn scan_staged_files(
        &self,
        environment: &HadoopEnvironment,
        spec: &WriteSpec,
        staged_files: &[StagedFile],
    ) -> Result<TableScan> {
        let table_location = &self.get_location().table;
        let storage = environment.get_storage(table_location)?;
        let schema = build_file_schema(spec);

        let mut scan = TableScan { name: self.get_location().get_load_directory().to_string(), ..TableScan::default() };
        for key in &spec.partitioning.keys {
            scan.partition_keys.push(FileField { name: key.name.clone(), hive_type: Some(key.hive_type) });
        }

        for file in staged_files.iter().filter(|file| file.row_count > 0) {
            let location = Location { cluster: table_location.cluster.clone(), path: file.path.clone() };
            let values = file.partition_values.iter().map(|value| spec.partitioning.decode_null(value)).collect();
            let data_file = DataFile::new(location, storage.clone(), Some(schema.clone()), values, file.byte_count);

            // A staged file has no extension, but a reader detects the codec from the extension.
            scan.files.push(DataFile { name: format!("part{}", spec.format.get_extension()), ..data_file });
        }
        Ok(scan)
    }
}

fn build_file_schema(spec: &WriteSpec) -> Arc<FileSchema> {
    let columns = spec.get_file_columns().iter();
    let fields =
        columns.map(|column| FileField { name: column.name.clone(), hive_type: Some(column.hive_type) }).collect();

    Arc::new(FileSchema::from_import(spec.format.layout.clone(), fields))
}

/// The files to read, as the user specified them.
#[derive(Debug, Clone)]
pub enum TableSource {
    /// A file, a directory or a glob pattern.
    Path(String),
    /// A table in the metastore.
    Table(HiveTableName),
}

impl TableSource {
    /// Lists the data files in the partitions that match `filter`.
    pub fn plan_scan(&self, environment: &HadoopEnvironment, filter: &PartitionFilter) -> Result<TableScan> {
        match self {
            Self::Path(path) => {
                DirectoryFormat::new(environment.resolve_location(path)?).plan_scan(environment, filter)
            }
            Self::Table(name) => {
                let format = HiveFormat::load_table(name, environment).context(|| format!("cannot read {name}"))?;
                format.plan_scan(environment, filter)
            }
        }
    }
}
