//! `_tdferry.json`: the file in a target directory that records how its data was written, and by which runs.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tdferry_core::{HiveType, Result};
use tdferry_formats::FileLayout;
use tdferry_storage::{
    Storage,
    versioned_json::{self, VersionedFormat},
};

use crate::{commit_record::CommitRecord, format::TargetLocation, run_id::RunId, write_spec::WriteSpec};

/// The name of the manifest in its directory.
pub(crate) const MANIFEST_FILE: &str = "_tdferry.json";

/// The layout, schema and load history of one directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The file format, with its delimiters if it is text.
    pub layout: FileLayout,
    /// The columns that are stored in the files.
    pub columns: Vec<ManifestColumn>,
    /// The keys of the partitions below the directory.
    pub partition_keys: Vec<String>,
    /// The loads, oldest first.
    #[serde(rename = "loads")]
    pub commits: Vec<CommitRecord>,
}

/// The name and type of a stored column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ManifestColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub hive_type: HiveType,
}

impl VersionedFormat for Manifest {
    const VERSION: u32 = 1;
}

impl Manifest {
    /// Returns a manifest without commits for files that are written to `location` according to `spec`.
    pub fn new(spec: &WriteSpec, location: &TargetLocation) -> Self {
        let columns = spec
            .get_file_columns()
            .iter()
            .map(|column| ManifestColumn { name: column.name.clone(), hive_type: column.hive_type })
            .collect();

        let partition_keys = match location.partition {
            Some(_) => Vec::new(),
            None => spec.partitioning.keys.iter().map(|key| key.name.clone()).collect(),
        };

        Self { layout: spec.format.layout.clone(), columns, partition_keys, commits: Vec::new() }
    }

    /// Reads the manifest of `directory`. Returns `None` if `directory` has no manifest.
    pub fn read_from(storage: &dyn Storage, directory: &Path) -> Result<Option<Self>> {
        versioned_json::read_json(storage, &directory.join(MANIFEST_FILE))
    }

    /// Reads the commits in the manifest of `directory`. Returns an empty list if there is no manifest.
    pub fn read_commits(storage: &dyn Storage, directory: &Path) -> Result<Vec<CommitRecord>> {
        let manifest = Self::read_from(storage, directory)?;

        Ok(manifest.map(|manifest| manifest.commits).unwrap_or_default())
    }

    /// Returns the commit of the run `run_id`.
    pub fn find_commit(&self, run_id: &RunId) -> Option<&CommitRecord> {
        self.commits.iter().find(|commit| commit.run_id == *run_id)
    }

    /// Returns the name and the Hive type name of each column.
    pub fn format_columns(&self) -> Vec<(String, String)> {
        self.columns.iter().map(|column| (column.name.clone(), column.hive_type.to_string())).collect()
    }
}
