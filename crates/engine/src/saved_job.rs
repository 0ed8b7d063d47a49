//! Saved jobs: a command line that is stored under a name, with its watermark.
//!
//! A job is a directory of JSON files that are named by generation number. The highest generation is current. An update
//! atomically adds the next generation, and then deletes the older generations.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tdferry_core::{Context, Error, ErrorKind, Result, identifiers};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::{
    FileMetadata, FileSystem, Location, LockGuard, PutCondition, create_missing_directories, ignore_not_found,
    versioned_json::{self, VersionedFormat},
};
use tdferry_table::{DirectoryFormat, RunId, TableFormat, TargetLocation, TargetPartition, Watermark};

use crate::state_directory::get_local_state_directory;

const MAX_NAME_BYTES: usize = 128;

/// The stored state of a saved job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobDefinition {
    /// The command and its flags, without any secret.
    pub arguments: Vec<String>,
    /// The watermark from which the next run resumes, unless the run in `pending_commit` has committed.
    pub watermark: Option<Watermark>,
    #[serde(rename = "pending")]
    pending_commit: Option<PendingCommit>,
}

impl VersionedFormat for JobDefinition {
    const VERSION: u32 = 1;
}

/// A run that was about to commit, and has not recorded its success.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct PendingCommit {
    run_id: RunId,
    #[serde(rename = "home")]
    table_location: Location,
    /// The name of the partition, if the run loads exactly one.
    #[serde(rename = "partition")]
    partition_name: Option<String>,
    watermark: Watermark,
}

impl PendingCommit {
    /// Returns true if the run committed. An interrupted commit is completed first.
    fn has_committed(&self, environment: &HadoopEnvironment) -> Result<bool> {
        let partition =
            self.partition_name.clone().map(|name| TargetPartition { name, location: self.watermark.target.clone() });
        let location = TargetLocation { table: self.table_location.clone(), partition };
        let table = DirectoryFormat { location, ..DirectoryFormat::new(self.table_location.clone()) };

        table.has_committed(environment, &self.run_id)
    }
}

/// The watermarks that a saved job has recorded.
#[derive(Debug, Clone, Default)]
pub struct SavedWatermarks {
    /// The watermark of the last run that reported success.
    pub acknowledged: Option<Watermark>,
    /// The watermark of a later run that committed and was then killed.
    pub unacknowledged: Option<Watermark>,
}

/// The directory that stores the saved jobs.
pub struct JobStore {
    file_system: Arc<dyn FileSystem>,
    directory: Location,
}

impl JobStore {
    /// Returns the store in `state_directory` or, if that is `None`, in the user's local state directory.
    pub fn new(state_directory: Option<&str>, environment: &HadoopEnvironment) -> Result<Self> {
        let state_directory = match state_directory {
            Some(directory) => directory.to_owned(),
            None => get_local_state_directory()?,
        };
        let directory = environment.resolve_location(&state_directory)?.join("jobs");

        Ok(Self { file_system: environment.file_system(&directory)?, directory })
    }

    /// Returns the names of the saved jobs, sorted.
    pub fn list_names(&self) -> Result<Vec<String>> {
        let names = self
            .list_entries(&self.directory.path)?
            .into_iter()
            .filter(|entry| entry.is_directory)
            .filter_map(|entry| entry.name.into_string().ok())
            .filter(|name| matches!(self.find_generation(name), Ok(Some(_))));

        Ok(names.collect())
    }

    /// Returns the definition of the job `name` without locking the job.
    pub fn read_definition(&self, name: &str) -> Result<JobDefinition> {
        let (_, definition) = self.read_current_generation(name)?;
        Ok(definition)
    }

    /// Saves `arguments` as the job `name`, which must not exist.
    pub fn create_job(&self, name: &str, arguments: Vec<String>) -> Result<()> {
        let lock = self.lock_job(name)?;
        if self.find_generation(name)?.is_some() {
            return Err(Error::new_failed(format!("the job {name} already exists"))
                .with_hint("Delete the existing job first, or choose another name."));
        }

        let directory = self.resolve_job_directory(name)?;
        self.file_system.create_directory(&directory).context(|| format!("cannot write to {}", self.directory))?;

        let definition = JobDefinition { arguments, ..JobDefinition::default() };
        SavedJob { definition, file_system: self.file_system.clone(), directory, generation: 0, _lock: lock }.save_job()
    }

    /// Deletes the job `name`, even if its definition cannot be parsed.
    pub fn delete_job(&self, name: &str) -> Result<()> {
        let _lock = self.lock_job(name)?;
        if self.find_generation(name)?.is_none() {
            return Err(self.build_unknown_job_error(name)?);
        }

        let directory = self.resolve_job_directory(name)?;
        let tombstone = self.directory.path.join(format!("_{name}.deleted"));
        delete_atomically(&*self.file_system, &directory, &tombstone)
            .context(|| format!("cannot delete the job {name}"))
    }

    /// Locks the job `name` for a run.
    pub fn open_job(&self, name: &str) -> Result<SavedJob> {
        // Reading first means that no lock file is created for a job that does not exist.
        self.read_current_generation(name)?;

        let lock = self.lock_job(name)?;
        let (generation, definition) = self.read_current_generation(name)?;
        let directory = self.resolve_job_directory(name)?;

        Ok(SavedJob { definition, file_system: self.file_system.clone(), directory, generation, _lock: lock })
    }

    fn resolve_job_directory(&self, name: &str) -> Result<PathBuf> {
        check_job_name(name)?;
        Ok(self.directory.path.join(name))
    }

    /// Returns the entries of `directory`, or an empty list if `directory` does not exist.
    fn list_entries(&self, directory: &Path) -> Result<Vec<FileMetadata>> {
        let entries = ignore_not_found(self.file_system.list_directory(directory))
            .context(|| format!("cannot read {}", self.directory))?;
        Ok(entries.unwrap_or_default())
    }

    /// Returns the current generation of the job `name`, or `None` if the job does not exist.
    fn find_generation(&self, name: &str) -> Result<Option<u64>> {
        let entries = self.list_entries(&self.resolve_job_directory(name)?)?;
        Ok(entries.iter().filter_map(|entry| entry.name.to_str()?.strip_suffix(".json")?.parse().ok()).max())
    }

    /// Returns the number and the content of the current generation of the job `name`.
    fn read_current_generation(&self, name: &str) -> Result<(u64, JobDefinition)> {
        let directory = self.resolve_job_directory(name)?;

        // A running job may replace the file between the listing and the read.
        while let Some(generation) = self.find_generation(name)? {
            let path = directory.join(format_file_name(generation));
            if let Some(definition) = versioned_json::read_json(&*self.file_system, &path)? {
                return Ok((generation, definition));
            }
            if self.find_generation(name)? == Some(generation) {
                break;
            }
        }
        Err(self.build_unknown_job_error(name)?)
    }

    fn build_unknown_job_error(&self, name: &str) -> Result<Error> {
        let hint = identifiers::suggest_names(name, self.list_names()?.iter().map(String::as_str));
        Ok(Error::new_failed(format!("there is no job {name} in {}", self.directory)).with_hint(hint))
    }

    /// Fails with a transient error if another process holds the lock.
    fn lock_job(&self, name: &str) -> Result<LockGuard> {
        check_job_name(name)?;
        let describe_failure = || format!("cannot write to {}", self.directory);

        create_missing_directories(&*self.file_system, &self.directory.path).context(describe_failure)?;
        let lock_path = self.directory.path.join(format!("_{name}.lock"));
        let lock = self.file_system.try_lock(&lock_path).context(describe_failure)?;

        lock.ok_or_else(|| {
            Error::new(ErrorKind::Transient, format!("the job {name} is running"))
                .with_hint("Wait for the job to end, then run the same command again.")
        })
    }
}

/// A saved job that this process has locked.
pub struct SavedJob {
    /// The job's current state.
    pub definition: JobDefinition,
    file_system: Arc<dyn FileSystem>,
    directory: PathBuf,
    /// The generation that is stored, or 0 for a new job.
    generation: u64,
    _lock: LockGuard,
}

impl SavedJob {
    /// Returns the job's watermarks. If a run was killed near its commit, the commit status is read from the target.
    pub fn load_watermarks(&self, environment: &HadoopEnvironment) -> Result<SavedWatermarks> {
        let unacknowledged = match &self.definition.pending_commit {
            Some(pending) if pending.has_committed(environment)? => Some(pending.watermark.clone()),
            _ => None,
        };

        Ok(SavedWatermarks { acknowledged: self.definition.watermark.clone(), unacknowledged })
    }

    /// Records that the run `run_id`, which started from `previous_watermark`, is about to commit `watermark`.
    pub(crate) fn save_pending_watermark(
        &mut self,
        target: &TargetLocation,
        run_id: &RunId,
        previous_watermark: Option<&Watermark>,
        watermark: &Watermark,
    ) -> Result<()> {
        self.definition.watermark = previous_watermark.cloned();
        self.definition.pending_commit = Some(PendingCommit {
            run_id: run_id.clone(),
            table_location: target.table.clone(),
            partition_name: target.partition.as_ref().map(|partition| partition.name.clone()),
            watermark: watermark.clone(),
        });
        self.save_job()
    }

    /// Records `watermark` as that of a run that has reported success.
    pub(crate) fn commit_watermark(&mut self, watermark: &Watermark) -> Result<()> {
        self.definition.watermark = Some(watermark.clone());
        self.definition.pending_commit = None;
        self.save_job()
    }

    fn save_job(&mut self) -> Result<()> {
        let next_generation = self.generation + 1;
        self.write_generation(next_generation)
            .context(|| format!("cannot save the job in {}", self.directory.display()))?;

        self.generation = next_generation;
        Ok(())
    }

    /// Stores the definition durably as `generation`, then deletes older generations and abandoned temporary files.
    fn write_generation(&self, generation: u64) -> Result<()> {
        let file_name = format_file_name(generation);
        let content = versioned_json::encode_json(&self.definition)?;
        self.file_system.put_file(&self.directory.join(&file_name), &mut content.as_slice(), PutCondition::IfAbsent)?;
        self.file_system.sync_directory(&self.directory)?;

        for entry in self.file_system.list_directory(&self.directory)? {
            if entry.name != *file_name {
                self.file_system.delete_recursively(&self.directory.join(entry.name))?;
            }
        }
        Ok(())
    }
}

/// Fails unless `name` is safe as a directory name, and distinct from the store's own files, which start with `_`.
fn check_job_name(name: &str) -> Result<()> {
    let is_valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|character| character.is_alphanumeric() || "._-".contains(character));
    if !is_valid {
        return Err(Error::new_usage(format!("{name:?} is not a valid job name"))
            .with_hint(format!("Use up to {MAX_NAME_BYTES} letters, digits and . _ -")));
    }
    Ok(())
}

fn format_file_name(generation: u64) -> String {
    format!("{generation:08}.json")
}

/// Deletes `directory` after renaming it to `tombstone`, so that a partial deletion is never visible.
fn delete_atomically(file_system: &dyn FileSystem, directory: &Path, tombstone: &Path) -> io::Result<()> {
    file_system.delete_recursively(tombstone)?;
    file_system.rename(directory, tombstone)?;
    file_system.delete_recursively(tombstone)
}
