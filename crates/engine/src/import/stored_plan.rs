//! The JSON form of an [`ImportPlan`] in checkpoints and plan directories. Its field names are format version 1.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tdferry_core::Column;
use tdferry_database::ExtractPlan;
use tdferry_formats::FileFormat;
use tdferry_hadoop::metastore::MetastoreTable;
use tdferry_storage::Location;
use tdferry_table::{
    DirectoryFormat, HiveFormat, TargetLocation, TargetPartition, TargetSpec, WriteMode, WriteSpec,
    metastore::TableChange, partitioning::Partitioning,
};

use super::{
    incremental::IncrementWindow,
    plan::{ImportPlan, SourcePlan},
};
use crate::{limits::ResourceLimits, source::TptReadPlan};

/// The fields of an [`ImportPlan`] in one flat object.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredImportPlan {
    source: String,
    columns: Vec<Column>,
    extract: ExtractPlan,
    #[serde(rename = "bulk")]
    tpt: Option<TptReadPlan>,
    format: FileFormat,
    partitioning: Partitioning,
    #[serde(rename = "table")]
    hive_definition: Option<MetastoreTable>,
    /// `None` if the target is a plain directory.
    change: Option<TableChange>,
    #[serde(rename = "leaves_ddl")]
    writes_ddl_file: bool,
    #[serde(rename = "home")]
    table_location: Location,
    #[serde(rename = "target")]
    load_directory: Location,
    #[serde(rename = "if_exists")]
    mode: WriteMode,
    limits: ResourceLimits,
    #[serde(rename = "temp_dir")]
    temp_directory: PathBuf,
    #[serde(rename = "merge_key")]
    merge_key_indices: Vec<usize>,
    window: Option<IncrementWindow>,
}

impl From<ImportPlan> for StoredImportPlan {
    fn from(plan: ImportPlan) -> Self {
        Self {
            hive_definition: plan.target.hive_definition().cloned(),
            change: plan.target.as_hive().map(|hive| hive.change),
            writes_ddl_file: matches!(
                plan.target,
                TargetSpec::Directory(DirectoryFormat { writes_ddl_file: true, .. })
            ),
            table_location: plan.target.get_location().table.clone(),
            load_directory: plan.get_load_directory().clone(),
            source: plan.source.name,
            extract: plan.source.extract,
            tpt: plan.source.tpt,
            window: plan.source.window,
            columns: plan.write_spec.columns,
            format: plan.write_spec.format,
            partitioning: plan.write_spec.partitioning,
            mode: plan.mode,
            limits: plan.limits,
            temp_directory: plan.temp_directory,
            merge_key_indices: plan.merge_key_indices,
        }
    }
}

impl From<StoredImportPlan> for ImportPlan {
    fn from(stored: StoredImportPlan) -> Self {
        let mut partition = None;
        if stored.load_directory != stored.table_location {
            let name =
                stored.partitioning.format_partition_name(&stored.partitioning.get_static_values().unwrap_or_default());
            partition = Some(TargetPartition { name, location: stored.load_directory });
        }
        let location = TargetLocation { table: stored.table_location, partition };

        let target = match (stored.hive_definition, stored.change) {
            (Some(definition), Some(change)) => TargetSpec::Hive(HiveFormat { location, definition, change }),
            (hive_definition, _) => TargetSpec::Directory(DirectoryFormat {
                location,
                hive_definition,
                writes_ddl_file: stored.writes_ddl_file,
            }),
        };

        Self {
            source: SourcePlan { name: stored.source, extract: stored.extract, tpt: stored.tpt, window: stored.window },
            write_spec: WriteSpec { columns: stored.columns, format: stored.format, partitioning: stored.partitioning },
            target,
            mode: stored.mode,
            merge_key_indices: stored.merge_key_indices,
            limits: stored.limits,
            temp_directory: stored.temp_directory,
        }
    }
}
