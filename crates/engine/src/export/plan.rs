//! An export resolved against its files and the database's catalog. A plan is immutable.

use std::{fmt, ops::Range, sync::Arc};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tdferry_core::Result;
use tdferry_database::load::{LoadMode, StagingKind, StagingTable};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::Location;
use tdferry_table::scan::{DataFile, FileSchema, TableScan};
use tdferry_tpt::job::TptSettings;

use super::{input_mapping::InputMapping, job::ExportJob, tpt_load::TptLoadPlan};
use crate::{
    execution::Runner,
    report::{ExportCounts, JobReport, JobStatus},
    transport::TptResult,
};

/// The splits, staging table and transport of an export, resolved before any row is read.
pub(super) struct ExportPlan<'a> {
    pub job: &'a ExportJob,
    pub scan: TableScan,
    pub input_mapping: InputMapping,
    pub splits: Vec<FileSplit>,
    /// The staging table, with the target table and the loaded columns.
    pub staging: StagingTable,
    /// The job's mode, with the key column names normalized to the catalog's spelling.
    pub mode: LoadMode,
    /// A hash that is equal for the same command on the same files.
    pub fingerprint: u64,
    /// `None` if TPT was not requested.
    pub tpt: Option<TptResult<TptLoadPlan>>,
    pub runner: Runner,
}

/// A file or a byte range of a file, with the file metadata that a worker requires.
#[derive(Serialize, Deserialize)]
pub(super) struct FileSplit {
    /// The index of the file in the export's scan.
    #[serde(rename = "file")]
    pub file_index: usize,
    pub range: Range<u64>,
    location: Location,
    length: u64,
    #[serde(rename = "modified")]
    modified_millis: Option<u64>,
    #[serde(rename = "described")]
    schema: Option<Arc<FileSchema>>,
    #[serde(rename = "partition")]
    partition_values: Arc<[Option<String>]>,
}

impl FileSplit {
    /// Returns the split of `file` that covers `range`.
    pub fn new(file_index: usize, file: &DataFile, range: Range<u64>) -> Self {
        Self {
            file_index,
            range,
            location: file.location.clone(),
            length: file.length,
            modified_millis: file.modified_millis,
            schema: file.schema.clone(),
            partition_values: file.partition_values.clone(),
        }
    }

    /// Returns the split's file with its storage backend resolved from `environment`.
    pub fn resolve_file(&self, environment: &HadoopEnvironment) -> Result<DataFile> {
        let storage = environment.get_storage(&self.location)?;
        let file = DataFile::new(
            self.location.clone(),
            storage,
            self.schema.clone(),
            self.partition_values.clone(),
            self.length,
        );

        Ok(DataFile { modified_millis: self.modified_millis, ..file })
    }

    /// Returns the number of bytes in the split.
    pub fn count_bytes(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl ExportPlan<'_> {
    /// Returns the number of splits that are loaded concurrently.
    pub fn count_sessions(&self) -> usize {
        self.job.options.limits.mapper_count.min(self.splits.len()).max(1)
    }

    /// Returns the plan of the TPT job, if the rows are sent by TPT.
    pub fn get_tpt_load_plan(&self) -> Option<&TptLoadPlan> {
        self.tpt.as_ref()?.as_ref().ok()
    }

    /// Returns the phrase that completes "The rows are loaded ...", if TPT was requested.
    pub fn describe_transport(&self) -> Option<String> {
        let requested: &TptSettings = self.job.transport.tpt_settings()?;

        Some(match self.tpt.as_ref()? {
            Ok(tpt_load) => tpt_load.describe_transport(requested),
            Err(fallback) => fallback.describe_transport(),
        })
    }

    /// Returns a report with `status`, the run id, the input and the target, but without row counts.
    pub fn build_empty_report(&self, status: JobStatus) -> JobReport {
        JobReport {
            status,
            target: Some(self.staging.target.name.to_string()),
            files: self.scan.files.iter().map(|file| file.location.to_string()).collect(),
            bytes: self.scan.count_bytes(),
            splits: self.splits.len(),
            sessions: self.count_sessions(),
            run_id: Some(self.job.options.run_id.clone()),
            export: Some(ExportCounts::default()),
            ..JobReport::default()
        }
    }
}

/// Formats the plan as the output of `--dry-run`.
impl fmt::Display for ExportPlan<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scan, staging, .. } = self;
        let route = self.describe_transport().map(|route| format!("; {route}")).unwrap_or_default();

        writeln!(formatter, "Source:  {} ({} file(s), {})", scan.name, scan.files.len(), ByteSize(scan.count_bytes()))?;
        writeln!(formatter, "Target:  {}", staging.target.name)?;
        writeln!(formatter, "Splits:  {} on {} session(s){route}", self.splits.len(), self.count_sessions())?;

        writeln!(formatter, "\nColumns:")?;
        let name_width = staging.target.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
        for column in &staging.columns {
            writeln!(formatter, "  {:name_width$}  {}", column.name, column.source_type)?;
        }
        for column in staging.target.columns.iter().filter(|column| !staging.columns.contains(column)) {
            writeln!(formatter, "  {:name_width$}  not loaded", column.name)?;
        }

        if staging.kind == StagingKind::Managed {
            writeln!(formatter, "\nStaging:\n  {}", staging.build_create_sql())?;
        }

        writeln!(formatter, "\nIn one transaction:")?;
        for statement in staging.build_commit_sql(&self.mode) {
            writeln!(formatter, "  {statement}")?;
        }
        Ok(())
    }
}
