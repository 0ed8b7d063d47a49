//! The hidden directory that contains a table's lock, journal and staging directories.
//!
//! A write to one partition uses a nested workspace, and holds the table's lock only while it acquires the nested lock.
//! Writes to different partitions therefore run concurrently, and a write to the whole table is exclusive.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tdferry_core::{Context, Error, ErrorKind, Result};
use tdferry_hadoop::partition_name;
use tdferry_storage::{FileSystem, Location, LockGuard, Storage, create_missing_directories, ignore_not_found};

use crate::run_id::RunId;

/// The name of a workspace inside the table's directory, and the name prefix of a sibling workspace.
pub(super) const WORKSPACE_NAME: &str = "_tdferry";
/// The prefix of a finished journal whose commit has not been acknowledged.
pub(super) const UNACKNOWLEDGED_PREFIX: &str = "unreported-";
/// The prefix of a staging directory.
pub(super) const STAGING_PREFIX: &str = "staging-";
/// The prefix of a partition's nested workspace.
pub(super) const PARTITION_PREFIX: &str = "partition-";

const LOCK_FILE: &str = "lock";
const JOURNAL_FILE: &str = "journal.json";
/// The length limit that keeps the name of a nested workspace within the file system limit of 255 bytes.
const MAX_PARTITION_NAME_BYTES: usize = 240;

/// A locked workspace. Dropping it deletes the owned staging directory and releases the lock.
pub(super) struct Workspace {
    pub file_system: Arc<dyn FileSystem>,
    pub table_location: Location,
    pub directory: PathBuf,
    /// The uniquely named staging directory of this run. A run that stalls and loses its lock also loses
    /// this directory, so it cannot commit when it resumes.
    pub owned_staging: Option<PathBuf>,
    /// Directories to delete on drop if they are empty, outermost first.
    created_directories: Vec<PathBuf>,
    lock: Option<LockGuard>,
}

impl Workspace {
    /// Locks the workspace of the table at `table_location`.
    ///
    /// The workspace is a sibling of the table's directory. It is inside that directory if the parent is not writable,
    /// or if files cannot be renamed from the parent into it.
    pub fn lock_table(file_system: Arc<dyn FileSystem>, table_location: &Location) -> Result<Self> {
        let Some(sibling_path) = build_sibling_path(&table_location.path) else {
            return Err(Error::new_usage("the root directory cannot be a target"));
        };
        let inner_path = table_location.path.join(WORKSPACE_NAME);
        let error_context = || format!("cannot write to {table_location}");

        let table_metadata = file_system.read_metadata(&table_location.path).context(error_context)?;
        if table_metadata.as_ref().is_some_and(|metadata| !metadata.is_directory) {
            return Err(Error::new_failed(format!("{table_location} is a file"))
                .with_hint("Specify a directory as the target."));
        }

        let mut workspace = Self {
            file_system,
            table_location: table_location.clone(),
            directory: sibling_path.clone(),
            owned_staging: None,
            created_directories: Vec::new(),
            lock: None,
        };
        workspace.create_directory(table_metadata.is_some(), &inner_path).context(error_context)?;
        workspace.acquire_lock()?;

        // Jobs with different permissions choose different workspace paths. Each job creates its workspace before it
        // checks whether the other path exists.
        let other_path = if workspace.directory == inner_path { sibling_path } else { inner_path };
        if workspace.file_system.exists(&other_path).context(error_context)? {
            let hint = format!(
                "If no other job is running, run this command once as the owner of {}, which cleans up that directory.",
                other_path.display()
            );
            return Err(workspace.build_busy_error().with_hint(hint));
        }
        Ok(workspace)
    }

    /// Creates the workspace at `self.directory` if that is usable, and otherwise at `inner_path`.
    fn create_directory(&mut self, table_exists: bool, inner_path: &Path) -> io::Result<()> {
        let file_system = &*self.file_system;
        let table_path = &self.table_location.path;

        if !table_exists {
            let parent = table_path.parent().unwrap_or(inner_path);
            self.created_directories = create_missing_directories(file_system, parent)?;
        }
        self.created_directories.push(self.directory.clone());

        let needs_inner_path = match file_system.create_directory(&self.directory) {
            Ok(()) if table_exists => {
                file_system.exists(inner_path)? || !file_system.can_rename_between(&self.directory, table_path)?
            }
            Ok(()) => false,
            Err(error) if table_exists && is_write_denied(&error) => true,
            Err(error) => return Err(error),
        };
        if !needs_inner_path {
            return Ok(());
        }

        // The sibling may not exist, or may belong to another job.
        let _ = file_system.delete_empty_directory(&self.directory);
        self.directory = inner_path.into();
        self.created_directories = vec![inner_path.into()];
        file_system.create_directory(inner_path)
    }

    /// Locks the nested workspace of the partition `partition_name`.
    pub fn lock_partition(&self, partition_name: &str) -> Result<Self> {
        // Two very long names may share a lock after truncation, which only serializes their writes.
        let escaped_name = partition_name::escape_component(partition_name);
        let truncated_name = &escaped_name[..escaped_name.floor_char_boundary(MAX_PARTITION_NAME_BYTES)];

        self.lock_nested(self.directory.join(format!("{PARTITION_PREFIX}{truncated_name}")))
    }

    /// Locks the nested workspace at `directory`, creating it if necessary.
    pub fn lock_nested(&self, directory: PathBuf) -> Result<Self> {
        let mut created_directories = self.created_directories.clone();
        created_directories.push(directory.clone());

        let mut nested = Self {
            file_system: self.file_system.clone(),
            table_location: self.table_location.clone(),
            directory,
            owned_staging: None,
            created_directories,
            lock: None,
        };
        nested
            .file_system
            .create_directory(&nested.directory)
            .context(|| format!("cannot write to {}", self.table_location))?;
        nested.acquire_lock()?;

        Ok(nested)
    }

    fn acquire_lock(&mut self) -> Result<()> {
        // The directory is missing if its previous owner has just finished and deleted it.
        let lock = ignore_not_found(self.file_system.try_lock(&self.directory.join(LOCK_FILE)))
            .context(|| format!("cannot write to {}", self.table_location))?;

        let Some(lock) = lock.flatten() else {
            return Err(self.build_busy_error());
        };
        self.lock = Some(lock);
        Ok(())
    }

    fn build_busy_error(&self) -> Error {
        let mut hint = String::from("Wait for that job to finish, then run the same command again.");
        if self.table_location.cluster.is_some() {
            hint.push_str(" If the job was killed on another machine, its lock expires in a minute.");
        }

        Error::new(ErrorKind::Transient, format!("another job is writing to {}", self.table_location)).with_hint(hint)
    }

    /// Returns the paths of the workspace's entries whose names start with `prefix`.
    pub fn list_entries(&self, prefix: &str) -> io::Result<Vec<PathBuf>> {
        let entries = self.file_system.list_directory(&self.directory)?;

        Ok(entries
            .iter()
            .filter(|entry| entry.name.to_str().is_some_and(|name| name.starts_with(prefix)))
            .map(|entry| self.directory.join(&entry.name))
            .collect())
    }

    /// Returns a unique path for a staging directory.
    pub fn generate_staging_path(&self) -> PathBuf {
        self.directory.join(format!("{STAGING_PREFIX}{:016x}", fastrand::u64(..)))
    }

    /// Returns the path of the journal, which exists from the commit point until the last step is done.
    pub fn get_journal_path(&self) -> PathBuf {
        self.directory.join(JOURNAL_FILE)
    }

    /// Returns the path of the finished journal of `run_id`, which exists until the commit is acknowledged.
    pub fn get_unacknowledged_path(&self, run_id: &RunId) -> PathBuf {
        self.directory.join(format!("{UNACKNOWLEDGED_PREFIX}{run_id}.json"))
    }

    /// Deletes the finished journal of `run_id`, so that a rerun of the command is treated as a new run.
    pub fn acknowledge_commit(&self, run_id: &RunId) -> Result<()> {
        self.file_system.delete_recursively(&self.get_unacknowledged_path(run_id))?;
        self.file_system.sync_directory(&self.directory)?;
        Ok(())
    }

    /// Deletes the owned staging directory, unless a journal still refers to it.
    fn delete_owned_staging(&self) -> io::Result<()> {
        if let Some(staging_path) = &self.owned_staging
            && !self.file_system.exists(&self.get_journal_path())?
        {
            self.file_system.delete_recursively(staging_path)?;
        }
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Err(error) = self.delete_owned_staging() {
            let reason = Error::from(error).message();
            tracing::warn!("Could not clean up {} (the next run retries): {reason}", self.directory.display());
        }
        self.lock = None;

        for directory in self.created_directories.iter().rev() {
            if self.file_system.delete_empty_directory(directory).is_err() {
                break;
            }
        }
    }
}

/// Returns true if a write to the table at `table_path` has passed its commit point and has not finished its renames.
///
/// A workspace that this user cannot read is treated as having no journal.
pub(crate) fn has_pending_commit(storage: &dyn Storage, table_path: &Path) -> bool {
    let has_journal = |directory: &Path| storage.exists(&directory.join(JOURNAL_FILE)).unwrap_or(false);

    for workspace_path in build_sibling_path(table_path).into_iter().chain([table_path.join(WORKSPACE_NAME)]) {
        let entries = storage.list_directory(&workspace_path).unwrap_or_default();
        let has_nested_journal =
            entries.iter().any(|entry| entry.is_directory && has_journal(&workspace_path.join(&entry.name)));

        if has_nested_journal || has_journal(&workspace_path) {
            return true;
        }
    }
    false
}

/// Returns the path of the sibling workspace of `table_path`, or `None` for the root directory.
fn build_sibling_path(table_path: &Path) -> Option<PathBuf> {
    // Spark treats a name that contains `=` as a partition, even if it starts with an underscore.
    let escaped_name = table_path.file_name()?.to_string_lossy().replace('=', "%3D");

    Some(table_path.with_file_name(format!("{WORKSPACE_NAME}.{escaped_name}")))
}

fn is_write_denied(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}
