//! A temporary warehouse with one table, and the steps by which a job writes to that table.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tdferry_core::{Column, HiveType, Result, SourceType};
use tdferry_formats::{FileFormat, FileLayout};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::Location;
use tempfile::TempDir;

use super::{
    backends::{Catalog, Fault, PARTITION_KEY, TestBackend},
    fixture::{FormatFixture, PartitionMode, Scenario, VisiblePartition},
};
use crate::{
    format::{
        BeginOutcome, CommitBase, CommitRequest, StagingChoice, TableFormat, TableTransaction, TargetLocation,
        TargetPartition, UnacknowledgedCommit, WriteRequest,
    },
    partitioning::{PartitionKey, Partitioning},
    run_id::RunId,
    write::StagedFile,
    write_spec::WriteSpec,
};

/// The load that populates a table before the write under test.
pub const OLD_LOAD: TestLoad = TestLoad { row: "old", partition_values: ["a", "b"] };
/// The write under test. It shares one dynamic partition with [`OLD_LOAD`].
pub const NEW_LOAD: TestLoad = TestLoad { row: "new", partition_values: ["b", "c"] };

/// Two data files that each contain one row.
#[derive(Clone, Copy)]
pub struct TestLoad {
    /// The content of each file, which is also the identity of the job.
    row: &'static str,
    /// The partition of each file, if the partitions are dynamic.
    partition_values: [&'static str; 2],
}

/// The storage and catalog of one test, and the write scenario of its jobs.
pub struct Warehouse<'a> {
    fixture: &'a dyn FormatFixture,
    root_directory: Arc<TempDir>,
    catalog: Arc<Mutex<Catalog>>,
    scenario: Scenario,
    spec: WriteSpec,
}

impl<'a> Warehouse<'a> {
    /// Returns a warehouse in which neither the table nor its parent directory exists.
    pub fn new(fixture: &'a dyn FormatFixture, scenario: Scenario) -> Self {
        let root_directory = Arc::new(create_root_directory());

        Self { fixture, root_directory, catalog: Arc::default(), scenario, spec: build_spec(scenario) }
    }

    /// Returns a handle to the same table whose jobs write to `partitions`.
    pub fn with_partitions(&self, partitions: PartitionMode) -> Self {
        let scenario = Scenario { partitions, ..self.scenario };

        Self {
            fixture: self.fixture,
            root_directory: self.root_directory.clone(),
            catalog: self.catalog.clone(),
            scenario,
            spec: build_spec(scenario),
        }
    }

    /// Returns a backend for this warehouse that injects `fault` unless `fault` is `None`.
    pub fn create_backend(&self, fault: Option<Fault>) -> Arc<TestBackend> {
        TestBackend::new(fault, self.scenario.rename_support, self.catalog.clone())
    }

    /// Returns an environment without faults.
    pub fn create_environment(&self) -> HadoopEnvironment {
        self.create_backend(None).build_environment()
    }

    /// Returns the format that a job would plan for the current catalog.
    pub fn plan_format(&self) -> Box<dyn TableFormat> {
        self.fixture.build_format(self.scenario, self.build_location(), &self.spec, &self.catalog.lock())
    }

    /// Returns a request for `load` with a new staging directory, no run id and no base.
    pub fn build_request(&self, load: TestLoad) -> WriteRequest<'_> {
        WriteRequest {
            spec: &self.spec,
            mode: self.scenario.mode,
            job_identity: load.row,
            explicit_run_id: None,
            is_idempotent: false,
            base: CommitBase::Any,
            staging: StagingChoice::New,
        }
    }

    /// Begins a write of `request`. Panics unless it starts a transaction.
    pub fn start_transaction<'e>(
        &self,
        environment: &'e HadoopEnvironment,
        request: &WriteRequest<'_>,
    ) -> Box<dyn TableTransaction + 'e> {
        let BeginOutcome::Started(transaction) = self.plan_format().begin_write(environment, request).unwrap() else {
            panic!("begin_write did not start a transaction");
        };
        transaction
    }

    /// Writes the files of `load` to `staging_directory`.
    pub fn stage_files(&self, staging_directory: &Path, load: TestLoad) -> Vec<StagedFile> {
        let mut staged_files = Vec::new();

        for value in load.partition_values {
            let path = staging_directory.join(format!("file-{value}"));
            fs::write(&path, load.row).unwrap();

            let partition_values = self.spec.partitioning.get_static_values().unwrap_or_else(|| vec![value.into()]);
            staged_files.push(StagedFile { path, partition_values, row_count: 1, byte_count: load.row.len() as u64 });
        }
        staged_files
    }

    /// Commits `data_files` as the run `run_id`.
    pub fn commit_files(
        &self,
        transaction: Box<dyn TableTransaction + '_>,
        data_files: &[StagedFile],
        run_id: &RunId,
    ) -> Result<UnacknowledgedCommit> {
        let mode = self.scenario.mode;

        transaction.commit_files(&CommitRequest {
            run_id,
            watermark: None,
            mode,
            is_merge: false,
            data_files,
            hidden_files: &[],
        })
    }

    /// Plans, stages and commits `load` as an import does, but does not acknowledge the commit.
    pub fn commit_load(
        &self,
        environment: &HadoopEnvironment,
        load: TestLoad,
        explicit_run_id: Option<&RunId>,
    ) -> Result<UnacknowledgedCommit> {
        let request = WriteRequest { explicit_run_id, ..self.build_request(load) };

        let mut outcome = self.plan_format().begin_write(environment, &request)?;
        if matches!(outcome, BeginOutcome::StalePlan) {
            outcome = self.plan_format().begin_write(environment, &request)?;
        }

        match outcome {
            BeginOutcome::Started(transaction) => {
                let data_files = self.stage_files(&transaction.staging_directory().path, load);
                let run_id = explicit_run_id.cloned().unwrap_or_else(RunId::generate);
                self.commit_files(transaction, &data_files, &run_id)
            }
            BeginOutcome::AlreadyCommitted(commit) => Ok(commit),
            BeginOutcome::StalePlan => panic!("a new plan is stale although no other job is running"),
        }
    }

    /// Runs a whole job for `load`, and returns the id of the run that committed it.
    pub fn run_job(&self, environment: &HadoopEnvironment, load: TestLoad, run_id: Option<&RunId>) -> Result<RunId> {
        let commit = self.commit_load(environment, load, run_id)?;
        let committed_run_id = commit.record.run_id.clone();

        // Success has already been reported to the user, so a failed acknowledgement does not fail the job.
        let _ = commit.acknowledge_commit();
        Ok(committed_run_id)
    }

    /// Returns the rows that a query would read, with spaces between rows and slashes between partitions.
    pub fn read_rows(&self) -> String {
        let mut partitions = Vec::new();

        for partition in self.list_visible_partitions() {
            let rows: Vec<String> = partition.data_files.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
            partitions.push(rows.join(" "));
        }
        partitions.join(" / ")
    }

    /// Returns the partitions that a query would read.
    pub fn list_visible_partitions(&self) -> Vec<VisiblePartition> {
        self.fixture.list_visible_partitions(&self.build_location(), &self.catalog.lock())
    }

    /// Returns true if the table's current state guarantees that readers see a write atomically.
    pub fn guarantees_complete_read(&self) -> bool {
        self.fixture.guarantees_complete_read(self.scenario, &self.build_location())
    }

    /// Returns the siblings of the table's directory, and the workspace inside that directory if it exists.
    pub fn list_temporary_paths(&self) -> Vec<PathBuf> {
        let table_path = self.build_location().table.path;
        let siblings = fs::read_dir(table_path.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());

        siblings.chain([table_path.join("_tdferry")]).filter(|path| *path != table_path && path.exists()).collect()
    }

    /// Returns true if the warehouse contains no files or directories.
    pub fn is_empty(&self) -> bool {
        fs::read_dir(self.root_directory.path()).unwrap().next().is_none()
    }

    fn build_location(&self) -> TargetLocation {
        let table = Location { cluster: None, path: self.root_directory.path().join("warehouse/t") };
        let PartitionMode::Static(value) = self.scenario.partitions else {
            return TargetLocation::new_whole_table(table);
        };

        let name = format!("{PARTITION_KEY}={value}");
        let partition = TargetPartition { location: table.join(&name), name };
        TargetLocation { table, partition: Some(partition) }
    }
}

/// Creates a temporary directory, in memory if possible, because the suite creates thousands of tables.
fn create_root_directory() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

fn build_spec(scenario: Scenario) -> WriteSpec {
    let mut columns = vec![Column::new("c", SourceType::Integer)];
    let key = PartitionKey {
        name: PARTITION_KEY.into(),
        hive_type: HiveType::String,
        static_value: None,
        column_index: None,
    };

    let keys = match scenario.partitions {
        PartitionMode::Unpartitioned => Vec::new(),
        PartitionMode::Static(value) => vec![PartitionKey { static_value: Some(value.into()), ..key }],
        PartitionMode::Dynamic => {
            columns.push(Column { hive_type: key.hive_type, ..Column::new(PARTITION_KEY, SourceType::Integer) });
            vec![PartitionKey { column_index: Some(columns.len() - 1), ..key }]
        }
    };

    let environment = TestBackend::new(None, scenario.rename_support, Arc::default()).build_environment();
    WriteSpec {
        columns,
        format: FileFormat::new(FileLayout::Orc, None, false).unwrap(),
        partitioning: Partitioning::new(keys, &environment).unwrap(),
    }
}
