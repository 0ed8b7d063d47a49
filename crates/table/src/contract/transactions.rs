//! The contract without faults: history, scans, run ids, commit bases, staging directories and locks.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tdferry_core::ErrorKind;
use tdferry_hadoop::HadoopEnvironment;

use super::{
    fixture::{FormatFixture, PartitionMode, Scenario},
    warehouse::{NEW_LOAD, OLD_LOAD, Warehouse},
};
use crate::{
    format::{BeginOutcome, CHECKPOINT_FILE, CommitBase, StagingChoice, WriteRequest},
    rename::UnacknowledgedAppendError,
    run_id::RunId,
    scan::PartitionFilter,
    write::StagedFile,
    write_spec::WriteMode,
};

pub fn commit_appears_in_history_and_scan(fixture: &dyn FormatFixture) {
    for partitions in [PartitionMode::Unpartitioned, PartitionMode::Static("b"), PartitionMode::Dynamic] {
        let warehouse = Warehouse::new(fixture, Scenario::new(partitions, WriteMode::Append));
        let environment = &warehouse.create_environment();
        assert_eq!(warehouse.plan_format().load_history(environment).unwrap(), []);

        let run_ids = [OLD_LOAD, NEW_LOAD].map(|load| warehouse.run_job(environment, load, None).unwrap());
        let format = warehouse.plan_format();

        let history = format.load_history(environment).unwrap();
        assert_eq!(history.len(), run_ids.len());
        for (record, run_id) in history.iter().zip(&run_ids) {
            assert_eq!(record.run_id, *run_id);
            assert_eq!(record.row_count, 2);
            assert!(format.has_committed(environment, run_id).unwrap());
        }
        assert!(!format.has_committed(environment, &RunId::generate()).unwrap());

        let scan = format.plan_scan(environment, &PartitionFilter::default()).unwrap();
        let scanned_paths: Vec<PathBuf> = scan.files.into_iter().map(|file| file.location.path).collect();
        let visible_paths: Vec<PathBuf> =
            warehouse.list_visible_partitions().into_iter().flat_map(|partition| partition.data_files).collect();
        assert_eq!(scanned_paths.len(), 4);
        assert_eq!(scanned_paths, visible_paths);
    }
}

pub fn scan_lists_only_partitions_that_match_filter(fixture: &dyn FormatFixture) {
    let warehouse = Warehouse::new(fixture, Scenario::new(PartitionMode::Dynamic, WriteMode::Append));
    let environment = &warehouse.create_environment();
    warehouse.run_job(environment, OLD_LOAD, None).unwrap();
    warehouse.run_job(environment, NEW_LOAD, None).unwrap();

    let scan = warehouse.plan_format().plan_scan(environment, &"k >= 'b'".parse().unwrap()).unwrap();

    let partition_values: Vec<_> = scan.files.iter().map(|file| file.partition_values[0].as_deref()).collect();
    assert_eq!(partition_values, [Some("b"), Some("b"), Some("c")]);
}

pub fn explicit_run_id_commits_once(fixture: &dyn FormatFixture) {
    for mode in [WriteMode::Create, WriteMode::Append, WriteMode::Overwrite] {
        let warehouse = Warehouse::new(fixture, Scenario::new(PartitionMode::Unpartitioned, mode));
        let environment = &warehouse.create_environment();
        let run_id = RunId::generate();
        warehouse.run_job(environment, OLD_LOAD, Some(&run_id)).unwrap();

        let commit = warehouse.commit_load(environment, NEW_LOAD, Some(&run_id)).unwrap();

        assert_eq!(commit.record.run_id, run_id);
        assert!(commit.was_acknowledged && commit.added_files.is_empty());
        assert_eq!(warehouse.read_rows(), "old old");
    }
}

pub fn unacknowledged_append_requires_run_id(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();
    let run_id = warehouse.commit_load(environment, NEW_LOAD, None).unwrap().record.run_id.clone();

    let error = warehouse.run_job(environment, NEW_LOAD, None).unwrap_err();
    assert_eq!(error.find_source::<UnacknowledgedAppendError>().unwrap().run_id, run_id);

    let commit = warehouse.commit_load(environment, NEW_LOAD, Some(&run_id)).unwrap();
    assert!(!commit.was_acknowledged);
    commit.acknowledge_commit().unwrap();
    assert_eq!(warehouse.read_rows(), "new new");

    warehouse.run_job(environment, NEW_LOAD, None).unwrap();
    assert_eq!(warehouse.read_rows(), "new new new new");
}

pub fn changed_base_makes_plan_stale(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();
    let is_stale = |base_run_id: Option<&RunId>| {
        let request = WriteRequest { base: CommitBase::LatestRun(base_run_id), ..warehouse.build_request(NEW_LOAD) };
        matches!(warehouse.plan_format().begin_write(environment, &request).unwrap(), BeginOutcome::StalePlan)
    };
    assert!(!is_stale(None));

    let first_run_id = warehouse.run_job(environment, OLD_LOAD, None).unwrap();
    assert!(is_stale(None));
    assert!(!is_stale(Some(&first_run_id)));

    let second_run_id = warehouse.run_job(environment, OLD_LOAD, None).unwrap();
    assert!(is_stale(Some(&first_run_id)));
    assert!(!is_stale(Some(&second_run_id)));
}

pub fn dropped_transaction_deletes_staged_files(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();
    warehouse.run_job(environment, OLD_LOAD, None).unwrap();

    let transaction = warehouse.start_transaction(environment, &warehouse.build_request(NEW_LOAD));
    let staged_files = warehouse.stage_files(&transaction.staging_directory().path, NEW_LOAD);
    assert_eq!(warehouse.read_rows(), "old old");
    drop(transaction);

    assert!(staged_files.iter().all(|file| !file.path.exists()));
    assert!(warehouse.list_temporary_paths().is_empty());
    assert_eq!(warehouse.read_rows(), "old old");
}

pub fn suspended_write_is_resumed_in_renamed_directory(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();
    let mut suspended = suspend_new_load(&warehouse, environment);
    warehouse.plan_format().recover(environment).unwrap();

    let staging = StagingChoice::Resume(&|path: &Path| Ok(path.join(CHECKPOINT_FILE).exists()));
    let request = WriteRequest { staging, ..warehouse.build_request(NEW_LOAD) };
    let transaction = warehouse.start_transaction(environment, &request);
    assert!(!suspended.staging_path.exists());

    for file in &mut suspended.staged_files {
        file.path = transaction.staging_directory().path.join(file.path.file_name().unwrap());
    }
    warehouse
        .commit_files(transaction, &suspended.staged_files, &RunId::generate())
        .unwrap()
        .acknowledge_commit()
        .unwrap();
    assert_eq!(warehouse.read_rows(), "new new");
    assert!(warehouse.list_temporary_paths().is_empty());
}

pub fn resume_starts_empty_if_predicate_rejects_directory(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();
    let suspended = suspend_new_load(&warehouse, environment);

    let request = WriteRequest { staging: StagingChoice::Resume(&|_| Ok(false)), ..warehouse.build_request(NEW_LOAD) };
    let transaction = warehouse.start_transaction(environment, &request);

    assert_eq!(fs::read_dir(&transaction.staging_directory().path).unwrap().count(), 0);
    assert!(!suspended.staging_path.exists());
}

pub fn suspended_write_is_attached_at_same_path(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();
    let suspended = suspend_new_load(&warehouse, environment);

    let staging = StagingChoice::Attach(&suspended.staging_path);
    let request = WriteRequest { staging, ..warehouse.build_request(NEW_LOAD) };
    let transaction = warehouse.start_transaction(environment, &request);
    assert_eq!(transaction.staging_directory().path, suspended.staging_path);

    warehouse
        .commit_files(transaction, &suspended.staged_files, &RunId::generate())
        .unwrap()
        .acknowledge_commit()
        .unwrap();
    assert_eq!(warehouse.read_rows(), "new new");
    assert!(warehouse.list_temporary_paths().is_empty());
}

pub fn attach_fails_after_another_commit(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();
    let suspended = suspend_new_load(&warehouse, environment);
    warehouse.run_job(environment, OLD_LOAD, None).unwrap();

    let request = WriteRequest {
        staging: StagingChoice::Attach(&suspended.staging_path),
        base: CommitBase::LatestRun(None),
        ..warehouse.build_request(NEW_LOAD)
    };

    assert!(warehouse.plan_format().begin_write(environment, &request).is_err());
    assert_eq!(warehouse.read_rows(), "old old");
}

pub fn only_writes_to_different_partitions_run_concurrently(fixture: &dyn FormatFixture) {
    let whole_table = Warehouse::new(fixture, Scenario::new(PartitionMode::Dynamic, WriteMode::Append));
    let partition_a = whole_table.with_partitions(PartitionMode::Static("a"));
    let partition_b = whole_table.with_partitions(PartitionMode::Static("b"));
    let environment = &whole_table.create_environment();

    let transaction = partition_a.start_transaction(environment, &partition_a.build_request(NEW_LOAD));
    assert!(is_locked(&partition_a, environment));
    assert!(!is_locked(&partition_b, environment));
    assert!(is_locked(&whole_table, environment));
    assert!(transaction.staging_directory().path.exists());
    drop(transaction);

    let transaction = whole_table.start_transaction(environment, &whole_table.build_request(NEW_LOAD));
    assert!(is_locked(&whole_table, environment));
    drop(transaction);

    assert!(whole_table.is_empty());
}

pub fn table_stays_locked_until_commit_is_acknowledged(fixture: &dyn FormatFixture) {
    let warehouse = create_append_warehouse(fixture);
    let environment = &warehouse.create_environment();

    let commit = warehouse.commit_load(environment, OLD_LOAD, None).unwrap();
    assert!(is_locked(&warehouse, environment));

    commit.acknowledge_commit().unwrap();
    assert!(!is_locked(&warehouse, environment));
}

/// The files that a suspended transaction keeps.
struct SuspendedWrite {
    staging_path: PathBuf,
    staged_files: Vec<StagedFile>,
}

fn create_append_warehouse(fixture: &dyn FormatFixture) -> Warehouse<'_> {
    Warehouse::new(fixture, Scenario::new(PartitionMode::Unpartitioned, WriteMode::Append))
}

/// Stages [`NEW_LOAD`] with a checkpoint in an empty warehouse, and suspends the transaction.
fn suspend_new_load(warehouse: &Warehouse<'_>, environment: &HadoopEnvironment) -> SuspendedWrite {
    let transaction = warehouse.start_transaction(environment, &warehouse.build_request(NEW_LOAD));
    let staging_path = transaction.staging_directory().path.clone();
    let staged_files = warehouse.stage_files(&staging_path, NEW_LOAD);
    fs::write(staging_path.join(CHECKPOINT_FILE), "{}").unwrap();

    transaction.suspend_write();
    assert_eq!(warehouse.read_rows(), "");
    SuspendedWrite { staging_path, staged_files }
}

/// Returns true if a write cannot begin because another write holds the lock. Panics on any other error.
fn is_locked(warehouse: &Warehouse<'_>, environment: &HadoopEnvironment) -> bool {
    let Err(error) = warehouse.plan_format().begin_write(environment, &warehouse.build_request(NEW_LOAD)) else {
        return false;
    };

    assert_eq!(error.kind(), ErrorKind::Transient, "{error}");
    true
}
