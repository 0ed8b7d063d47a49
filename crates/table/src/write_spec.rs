//! The output specification of a write, and its handling of the target's existing rows.

use serde::{Deserialize, Serialize};
use tdferry_core::Column;
use tdferry_formats::FileFormat;

use crate::partitioning::Partitioning;

/// The columns, file format and partitioning of a write: all that a worker needs to produce data files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WriteSpec {
    /// The columns that are stored in the files, followed by the columns that supply partition values.
    pub columns: Vec<Column>,
    /// The format and codec of the data files.
    pub format: FileFormat,
    /// The partition keys, which are empty for an unpartitioned table.
    pub partitioning: Partitioning,
}

impl WriteSpec {
    /// Returns the columns that are stored in the data files.
    pub fn get_file_columns(&self) -> &[Column] {
        let partition_column_count = self.partitioning.keys.iter().filter(|key| key.column_index.is_some()).count();

        &self.columns[..self.columns.len() - partition_column_count]
    }
}

/// The behavior of a write if the target already exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteMode {
    /// Fail if the target exists.
    #[serde(rename = "refuse")]
    Create,
    /// Replace all rows.
    #[serde(rename = "replace")]
    Overwrite,
    /// Replace the partitions that receive rows, and keep the others.
    #[serde(rename = "replace_partitions")]
    OverwritePartitions,
    /// Keep the existing rows.
    #[serde(rename = "append")]
    Append,
}
