//! Injects each fault at each storage and metastore call of a write, runs the job again, and checks the table.

use tdferry_core::Error;
use tdferry_hadoop::HadoopEnvironment;

use super::{
    backends::{Fault, FaultKind, RenameSupport},
    fixture::{FormatFixture, PartitionMode, Scenario},
    warehouse::{NEW_LOAD, OLD_LOAD, TestLoad, Warehouse},
};
use crate::{
    rename::{IncompleteCommitError, UnacknowledgedAppendError},
    write_spec::WriteMode,
};

/// A write with at most this number of calls has bypassed the backend, so its test would pass vacuously.
const MIN_CALL_COUNT: usize = 20;

pub fn rerun_after_fault_creates_table_once(fixture: &dyn FormatFixture) {
    for mode in [WriteMode::Create, WriteMode::Append] {
        check_every_fault(fixture, Scenario::new(PartitionMode::Unpartitioned, mode), None, "new new");
    }
}

pub fn rerun_after_fault_appends_once(fixture: &dyn FormatFixture) {
    let append = Scenario::new(PartitionMode::Unpartitioned, WriteMode::Append);

    check_every_fault(fixture, append, Some(OLD_LOAD), "old old new new");
}

pub fn rerun_after_fault_overwrites_table(fixture: &dyn FormatFixture) {
    let overwrite = Scenario::new(PartitionMode::Unpartitioned, WriteMode::Overwrite);

    for rename_support in [RenameSupport::Full, RenameSupport::WithoutExchange, RenameSupport::MountPoint] {
        check_every_fault(fixture, overwrite.with_rename_support(rename_support), Some(OLD_LOAD), "new new");
    }
}

pub fn rerun_after_fault_recreates_table(fixture: &dyn FormatFixture) {
    let recreate = Scenario { recreates_table: true, ..Scenario::new(PartitionMode::Dynamic, WriteMode::Overwrite) };

    check_every_fault(
        fixture,
        recreate.with_rename_support(RenameSupport::WithoutExchange),
        Some(OLD_LOAD),
        "new / new",
    );
}

pub fn rerun_after_fault_commits_static_partition_once(fixture: &dyn FormatFixture) {
    let append = Scenario::new(PartitionMode::Static("b"), WriteMode::Append);
    let overwrite = Scenario::new(PartitionMode::Static("b"), WriteMode::Overwrite);

    check_every_fault(fixture, append, None, "new new");
    check_every_fault(
        fixture,
        append.with_rename_support(RenameSupport::MountPoint),
        Some(OLD_LOAD),
        "old old new new",
    );
    check_every_fault(
        fixture,
        overwrite.with_rename_support(RenameSupport::WithoutExchange),
        Some(OLD_LOAD),
        "new new",
    );
}

pub fn rerun_after_fault_commits_dynamic_partitions_once(fixture: &dyn FormatFixture) {
    let append = Scenario::new(PartitionMode::Dynamic, WriteMode::Append);
    let overwrite = Scenario::new(PartitionMode::Dynamic, WriteMode::OverwritePartitions)
        .with_rename_support(RenameSupport::MountPoint);

    check_every_fault(fixture, append, None, "new / new");
    check_every_fault(fixture, append, Some(OLD_LOAD), "old / old new / new");
    check_every_fault(fixture, overwrite, Some(OLD_LOAD), "old / new / new");
}

/// Writes [`NEW_LOAD`] once for each fault and call index, each time to a new table that contains `initial_load`.
fn check_every_fault(
    fixture: &dyn FormatFixture,
    scenario: Scenario,
    initial_load: Option<TestLoad>,
    expected_rows: &str,
) {
    for kind in [FaultKind::Refused, FaultKind::ResponseLost, FaultKind::Killed] {
        for call_index in 0.. {
            let fault = Fault { kind, call_index };
            let warehouse = Warehouse::new(fixture, scenario);
            let case = FaultCase {
                environment: warehouse.create_environment(),
                warehouse,
                expected_rows,
                label: format!("{scenario:?} {fault:?}"),
            };
            if let Some(load) = initial_load {
                case.warehouse.run_job(&case.environment, load, None).unwrap();
            }

            let has_injected_fault = case.run_with_fault(fault);
            if !has_injected_fault {
                assert!(call_index > MIN_CALL_COUNT, "{}: expected more than {MIN_CALL_COUNT} calls", case.label);
                case.assert_no_temporary_paths();
                break;
            }
        }
    }
}

/// One write with one fault.
struct FaultCase<'a> {
    warehouse: Warehouse<'a>,
    /// An environment without faults.
    environment: HadoopEnvironment,
    expected_rows: &'a str,
    /// Identifies the case in the message of a failed assertion.
    label: String,
}

impl FaultCase<'_> {
    /// Runs the job with `fault`, and reruns it on failure. Returns false if the job ended before the fault's call
    /// index.
    fn run_with_fault(&self, fault: Fault) -> bool {
        let initial_rows = self.warehouse.read_rows();
        let backend = self.warehouse.create_backend(Some(fault));

        if let Err(error) = self.warehouse.run_job(&backend.build_environment(), NEW_LOAD, None) {
            self.assert_failure_is_atomic(&error, &initial_rows);
            self.rerun_job();
            self.assert_no_temporary_paths();
        }

        assert_eq!(self.warehouse.read_rows(), self.expected_rows, "{}", self.label);
        for partition in self.warehouse.list_visible_partitions() {
            if let Some(recorded_row_count) = partition.recorded_row_count {
                assert_eq!(recorded_row_count, partition.data_files.len(), "{}: incorrect row count", self.label);
            }
        }
        backend.has_injected_fault()
    }

    fn assert_failure_is_atomic(&self, error: &Error, initial_rows: &str) {
        let rows = self.warehouse.read_rows();
        if rows == initial_rows {
            return;
        }

        assert!(error.find_source::<IncompleteCommitError>().is_some(), "{}: {rows:?} after {error}", self.label);
        if self.warehouse.guarantees_complete_read() {
            assert_eq!(rows, self.expected_rows, "{}: a partial write is visible", self.label);
        }
    }

    /// Reruns the job, with the first run's id if the format cannot distinguish a retry from a new append.
    fn rerun_job(&self) {
        let Err(error) = self.warehouse.run_job(&self.environment, NEW_LOAD, None) else {
            return;
        };
        let Some(UnacknowledgedAppendError { run_id, .. }) = error.find_source() else {
            panic!("{}: the rerun failed: {error}", self.label);
        };

        assert!(error.hint().unwrap().contains(&format!("--run-id {run_id} ")), "{}: {error}", self.label);
        if let Err(error) = self.warehouse.run_job(&self.environment, NEW_LOAD, Some(run_id)) {
            panic!("{}: the rerun with a run id failed: {error}", self.label);
        }
    }

    fn assert_no_temporary_paths(&self) {
        let paths = self.warehouse.list_temporary_paths();

        assert!(paths.is_empty(), "{}: {paths:?} were not deleted", self.label);
    }
}
