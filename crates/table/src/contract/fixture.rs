//! The interface that a table format implements for the contract suite.

use std::path::PathBuf;

use super::backends::{Catalog, RenameSupport};
use crate::{
    format::{TableFormat, TargetLocation},
    write_spec::{WriteMode, WriteSpec},
};

/// Builds the format under test, and reads its table as another engine would.
pub trait FormatFixture {
    /// Returns the format that a job would plan for `scenario`, given the current `catalog`.
    fn build_format(
        &self,
        scenario: Scenario,
        location: TargetLocation,
        spec: &WriteSpec,
        catalog: &Catalog,
    ) -> Box<dyn TableFormat>;

    /// Returns the partitions that a query would read, sorted by name. Must not call the format under test.
    fn list_visible_partitions(&self, location: &TargetLocation, catalog: &Catalog) -> Vec<VisiblePartition>;

    /// Returns true if the table's current state guarantees that readers see the write of `scenario` atomically.
    fn guarantees_complete_read(&self, scenario: Scenario, location: &TargetLocation) -> bool;
}

/// A partition that a query would read, or a whole table that has no partition keys.
pub struct VisiblePartition {
    /// The data files, in commit order. Each file contains one row.
    pub data_files: Vec<PathBuf>,
    /// The row count in the format's statistics. `None` if the format keeps no statistics.
    pub recorded_row_count: Option<usize>,
}

/// The kind of write that a test performs.
#[derive(Debug, Clone, Copy)]
pub struct Scenario {
    pub partitions: PartitionMode,
    pub mode: WriteMode,
    pub rename_support: RenameSupport,
    /// True if the write also replaces the table's definition in the catalog.
    pub recreates_table: bool,
}

impl Scenario {
    /// Returns a write on a file system that supports every rename.
    pub fn new(partitions: PartitionMode, mode: WriteMode) -> Self {
        Self { partitions, mode, rename_support: RenameSupport::Full, recreates_table: false }
    }

    /// Returns the same write on a file system with `rename_support`.
    pub fn with_rename_support(self, rename_support: RenameSupport) -> Self {
        Self { rename_support, ..self }
    }
}

/// How the rows of a write are assigned to partitions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PartitionMode {
    /// The table has no partition keys.
    Unpartitioned,
    /// All rows are written to the partition with this value.
    Static(&'static str),
    /// Each row supplies its partition value.
    Dynamic,
}
