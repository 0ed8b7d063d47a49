//! Heartbeat files, through which attempts in other processes report progress and failures.
//!
//! Each attempt has one file named `SPLIT-ATTEMPT.ROWS.STATE`, so that one listing shows the state of the whole job.

use std::{collections::HashMap, io, path::PathBuf, sync::atomic::Ordering::Relaxed};

use tdferry_core::{Error, ErrorKind, Result};
use tdferry_storage::FileSystem;

use super::plan_directory::DistributedPlan;
use crate::progress::Progress;

const RUNNING_STATE: &str = "running";
const DONE_STATE: &str = "done";
/// The file of a failed attempt contains the error as JSON.
const FAILED_STATE: &str = "failed";
const MAX_ERROR_BYTES: u64 = 1 << 20;

/// The heartbeat file of one attempt.
pub(super) struct Heartbeat<'a> {
    file_system: &'a dyn FileSystem,
    path_stem: PathBuf,
    current_path: PathBuf,
}

impl<'a> Heartbeat<'a> {
    /// Creates the file of a new attempt at the split `split_index`.
    pub fn start_thread(plan: &'a DistributedPlan, split_index: usize) -> io::Result<Self> {
        let file_system = &*plan.directory.file_system;
        let path_stem = plan.get_heartbeat_directory().join(format!("{split_index}-{:08x}", fastrand::u32(..)));
        let current_path = path_stem.with_extension(format!("0.{RUNNING_STATE}"));

        file_system.write_file(&current_path, b"")?;
        Ok(Self { file_system, path_stem, current_path })
    }

    /// Reports that `row_count` rows have been read. Fails with `NotFound` once the job has been abandoned.
    pub fn report_running(&mut self, row_count: u64) -> io::Result<()> {
        self.rename_file(row_count, RUNNING_STATE)
    }

    /// Reports that the split is done.
    pub fn report_done(mut self, row_count: u64) -> io::Result<()> {
        self.rename_file(row_count, DONE_STATE)
    }

    /// Reports that the attempt failed with `error`.
    pub fn report_failure(mut self, error: &Error) -> io::Result<()> {
        self.file_system.delete_recursively(&self.current_path)?;
        self.file_system.write_file(&self.current_path, &serde_json::to_vec(error)?)?;

        self.rename_file(0, FAILED_STATE)
    }

    fn rename_file(&mut self, row_count: u64, state: &str) -> io::Result<()> {
        let new_path = self.path_stem.with_extension(format!("{row_count}.{state}"));

        if new_path != self.current_path {
            self.file_system.rename(&self.current_path, &new_path)?;
            self.current_path = new_path;
        } else if !self.file_system.exists(&new_path)? {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(())
    }
}

/// The combined state of all attempts at one split, with their maximum row count.
#[derive(Default)]
struct SplitState {
    is_done: bool,
    row_count: u64,
}

/// Updates `progress` from the heartbeats of `plan`. `resumed_split_count` is added to the finished split count.
///
/// Returns the error of an unfinished split, if any. A non-transient error takes precedence.
pub(super) fn poll_progress(
    plan: &DistributedPlan,
    resumed_split_count: usize,
    progress: &Progress,
) -> Result<Option<Error>> {
    let directory = plan.get_heartbeat_directory();
    let mut split_states: HashMap<String, SplitState> = HashMap::new();
    let mut failed_attempts = Vec::new();

    for entry in plan.get_storage().list_directory(&directory)? {
        let name = entry.name.to_string_lossy();
        let [split, _, row_count, state] = name.split(['-', '.']).collect::<Vec<_>>()[..] else {
            continue;
        };

        let split_state = split_states.entry(split.into()).or_default();
        split_state.is_done |= state == DONE_STATE;
        split_state.row_count = split_state.row_count.max(row_count.parse().unwrap_or(0));
        if state == FAILED_STATE {
            failed_attempts.push((split.to_owned(), directory.join(&entry.name)));
        }
    }

    let done_count = split_states.values().filter(|state| state.is_done).count();
    progress.row_count.store(split_states.values().map(|state| state.row_count).sum(), Relaxed);
    progress.finished_split_count.store(resumed_split_count + done_count, Relaxed);
    progress.retry_count.store(failed_attempts.len(), Relaxed);

    let errors = failed_attempts.iter().filter(|(split, _)| !split_states[split].is_done).filter_map(|(_, path)| {
        let bytes = plan.get_storage().read_range(path, 0..MAX_ERROR_BYTES).ok()?;
        serde_json::from_slice::<Error>(&bytes).ok()
    });
    Ok(errors.min_by_key(|error| error.kind() == ErrorKind::Transient))
}
