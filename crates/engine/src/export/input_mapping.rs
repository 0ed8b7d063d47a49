//! Maps the fields of an export's input files to the columns of the staging table.

use serde::{Deserialize, Serialize};
use tdferry_core::{Context, Result};
use tdferry_database::TargetTable;
use tdferry_formats::read::FileField;
use tdferry_table::scan::{DataFile, TableScan};

use crate::{
    limits::ResourceLimits,
    mapping::{ColumnMapper, FieldSelection, InputOptions, MappedFileReader},
};

/// The options for reading an export's files, and the target columns that they map to.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct InputMapping {
    #[serde(rename = "reading")]
    pub input_options: InputOptions,
    #[serde(rename = "picking")]
    pub field_selection: FieldSelection,
    pub limits: ResourceLimits,
    #[serde(rename = "keys")]
    pub partition_keys: Vec<FileField>,
    /// The number of leading `partition_keys` that need no column.
    #[serde(rename = "optional_keys")]
    pub optional_key_count: usize,
    /// The indices of the target columns that `--columns` specifies.
    #[serde(rename = "chosen")]
    pub requested_column_indices: Option<Vec<usize>>,
    /// The indices of the target columns to load.
    #[serde(rename = "places")]
    pub column_indices: Vec<usize>,
}

impl InputMapping {
    /// Returns the indices of the columns of `target` that the fields of the first file of `scan` map to.
    pub fn find_column_indices(&self, scan: &TableScan, target: &TargetTable) -> Result<Vec<usize>> {
        let mapper = self.build_column_mapper(target);

        if let Some(first_file) = scan.files.first() {
            let reader = MappedFileReader::open(first_file, &self.input_options, &self.limits, &mapper)
                .context(|| &first_file.location)?;
            return Ok(reader.column_indices);
        }
        if let Some(json) = &self.input_options.json {
            return Ok(json.bind_columns(target, |column_index| mapper.is_requested(column_index))?.column_indices);
        }
        Ok(self
            .requested_column_indices
            .clone()
            .unwrap_or_else(|| ColumnMapper { partition_keys: &[], ..mapper }.list_positional_columns()))
    }

    /// Opens `file` so that its batches have the loaded columns of `target`, in order.
    pub fn open_reader<'a>(&self, file: &'a DataFile, target: &TargetTable) -> Result<MappedFileReader<'a>> {
        let mapper = self.build_column_mapper(target);

        let mut reader =
            MappedFileReader::open(file, &self.input_options, &self.limits, &mapper).context(|| &file.location)?;
        reader.reorder_columns(&self.column_indices, &target.columns).context(|| &file.location)?;
        Ok(reader)
    }

    fn build_column_mapper<'a>(&'a self, target: &'a TargetTable) -> ColumnMapper<'a> {
        ColumnMapper {
            field_selection: &self.field_selection,
            target: target.into(),
            requested_column_indices: self.requested_column_indices.as_deref(),
            partition_keys: &self.partition_keys,
            optional_key_count: self.optional_key_count,
            trusts_manifest: false,
        }
    }
}
