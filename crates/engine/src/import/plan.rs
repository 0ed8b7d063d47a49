//! An import resolved against the catalogs. A plan is immutable and serializable, and contains no secret.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use tdferry_core::Column;
use tdferry_database::ExtractPlan;
use tdferry_hadoop::build_create_table_script;
use tdferry_storage::Location;
use tdferry_table::{TargetSpec, WriteMode, WriteSpec};

use super::{incremental::IncrementWindow, stored_plan::StoredImportPlan};
use crate::{limits::ResourceLimits, source::TptReadPlan};

/// The source, target, format and limits of an import, resolved before any row is read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredImportPlan", into = "StoredImportPlan")]
pub struct ImportPlan {
    /// The source's queries and transport.
    pub source: SourcePlan,
    /// The columns, format and partitioning of the files.
    pub write_spec: WriteSpec,
    /// The table that receives the files.
    pub target: TargetSpec,
    /// The write mode, which determines whether the target's existing rows are kept.
    pub mode: WriteMode,
    /// The indices in `write_spec.columns` of the merge key. Empty if the import does not merge.
    pub merge_key_indices: Vec<usize>,
    /// The limits on sessions, memory, retries and bad rows.
    pub limits: ResourceLimits,
    /// The local directory for spilled rows and keys.
    pub temp_directory: PathBuf,
}

/// The queries, transport and increment window with which an import reads its source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourcePlan {
    /// The source table's name, or "the query".
    pub name: String,
    /// The SQL of each split.
    pub extract: ExtractPlan,
    /// Set if the rows are read as TPT records. `extract` is then the fallback for a split that TPT declines.
    pub tpt: Option<TptReadPlan>,
    /// The range of rows of an incremental import.
    pub window: Option<IncrementWindow>,
}

impl ImportPlan {
    /// Returns the directory that the import loads: the table directory, or that of the static partition.
    pub fn get_load_directory(&self) -> &Location {
        self.target.get_location().get_load_directory()
    }

    /// Returns the Hive DDL of a table over the imported files.
    pub fn build_ddl(&self) -> String {
        let stored_as = self.write_spec.format.layout.get_kind().to_hive_keyword();

        self.target.hive_definition().map(|table| build_create_table_script(table, stored_as, true)).unwrap_or_default()
    }

    /// Returns the number of concurrent database sessions.
    pub fn count_sessions(&self) -> usize {
        let uses_tpt_export = self.source.tpt.as_ref().is_some_and(|tpt| tpt.sql.is_some());
        if uses_tpt_export {
            return self.limits.mapper_count;
        }

        self.limits.mapper_count.min(self.source.extract.splits.len())
    }

    /// Returns true if rerunning the import creates no duplicate rows.
    pub(super) fn is_idempotent(&self) -> bool {
        self.source.window.is_some() || !self.merge_key_indices.is_empty()
    }

    fn write_target(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.mode {
            WriteMode::Create => "must not exist yet",
            WriteMode::Overwrite => "replaced if it exists",
            WriteMode::OverwritePartitions => "the partitions that get rows are replaced",
            WriteMode::Append => "added to if it exists",
        };
        writeln!(formatter, "Target:  {} ({mode})", self.get_load_directory())?;
        writeln!(formatter, "Format:  {}", self.write_spec.format)?;

        if let Some(hive) = self.target.as_hive() {
            writeln!(formatter, "Table:   {} ({})", hive.definition.name, hive.change)?;
        }
        if !self.write_spec.partitioning.keys.is_empty() {
            writeln!(formatter, "Keys:    {}", self.write_spec.partitioning)?;
        }
        Ok(())
    }

    fn write_read_method(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(window) = &self.source.window {
            writeln!(formatter, "Rows:    {}", window.condition.as_deref().unwrap_or("none are new"))?;
        }

        let ExtractPlan { splits, method_description: method, full_scan_count: full_scans } = &self.source.extract;
        if splits.is_empty() {
            return writeln!(formatter, "Files:   {method}");
        }
        writeln!(formatter, "Splits:  {} on {} session(s); {method}", splits.len(), self.count_sessions())?;
        writeln!(formatter, "Cost:    {full_scans} full scan(s), unless an index or partition narrows them")
    }

    fn write_columns(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = &self.write_spec.columns;
        let measure_width = |get_text: fn(&Column) -> String| {
            columns.iter().map(|column| get_text(column).chars().count()).max().unwrap_or(0)
        };
        let source_name_width = measure_width(|column| column.source.name.clone());
        let source_type_width = measure_width(|column| column.source.source_type.to_string());
        let name_width = measure_width(|column| column.name.clone());

        writeln!(formatter, "\nColumns:")?;
        for column in columns {
            writeln!(
                formatter,
                "  {:source_name_width$}  {:source_type_width$}  ->  {:name_width$}  {}",
                column.source.name,
                column.source.source_type.to_string(),
                column.name,
                column.hive_type
            )?;
        }
        Ok(())
    }

    fn write_ddl(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "\nHive DDL:")?;

        if self.write_spec.format.dialect().is_some_and(|dialect| !dialect.is_for_hive()) {
            writeln!(
                formatter,
                "-- Hive does not read this text's quotes or binary values. --hive-import writes text that Hive reads."
            )?;
        }
        formatter.write_str(&self.build_ddl())
    }
}

/// Formats the plan as the output of `--dry-run`.
impl fmt::Display for ImportPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "Source:  {}", self.source.name)?;
        self.write_target(formatter)?;
        self.write_read_method(formatter)?;
        self.write_columns(formatter)?;

        let tpt_sql = self.source.tpt.as_ref().and_then(|tpt| tpt.sql.as_ref());
        for (index, split) in self.source.extract.splits.iter().enumerate() {
            writeln!(formatter, "\nSplit {index}:\n  {}", tpt_sql.unwrap_or(&split.sql))?;
        }

        if !self.write_spec.format.is_declared {
            self.write_ddl(formatter)?;
        }
        Ok(())
    }
}
