//! The operations that only a hierarchical file system supports: rename, permissions, trash and locks.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::storage::{PutCondition, Storage};

/// The name of Hadoop's trash, in a home directory or at the root of an encryption zone.
pub const TRASH_DIRECTORY: &str = ".Trash";

/// An exclusive lock that is held until the guard is dropped or its process exits.
pub type LockGuard = Box<dyn Send + Sync>;

/// A [`Storage`] with a hierarchical namespace, such as the local disk or HDFS. Each namespace operation is atomic.
pub trait FileSystem: Storage {
    /// Creates the directory `path` non-recursively. Succeeds if `path` exists, and fails if its parent is missing.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    /// Renames a file or directory. Fails if `to` exists.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Renames a file, replacing the file at `to` if there is one.
    fn replace_file(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Swaps the directories `first` and `second` atomically. Fails if the file system does not support the operation.
    fn exchange_directories(&self, first: &Path, second: &Path) -> io::Result<()>;

    /// Makes the entries of `directory` durable across a power failure.
    fn sync_directory(&self, directory: &Path) -> io::Result<()>;

    /// Moves replaced user data at `path` to the trash entry for `original_path`, or deletes it if there is no trash.
    fn move_to_trash(&self, path: &Path, original_path: &Path) -> io::Result<()>;

    /// Deletes a directory. Fails unless it is empty.
    fn delete_empty_directory(&self, path: &Path) -> io::Result<()>;

    /// Copies the owner, group, mode and ACLs of the directory `from` to the directory `to`.
    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Returns false if a mount point or an encryption zone boundary separates the directories `from` and `into`.
    fn can_rename_between(&self, from: &Path, into: &Path) -> io::Result<bool>;

    /// Returns true if `directory` has a quota or snapshots, which a replacement directory would not inherit.
    fn has_quota_or_snapshots(&self, directory: &Path) -> io::Result<bool>;

    /// Locks the file `path`, which is deleted on release. Returns `None` if a running process holds the lock.
    fn try_lock(&self, path: &Path) -> io::Result<Option<LockGuard>>;
}

/// Creates `directory` and its parents. Returns the directories that were missing, outermost first.
pub fn create_missing_directories(file_system: &dyn FileSystem, directory: &Path) -> io::Result<Vec<PathBuf>> {
    let Some(parent) = directory.parent() else {
        return Ok(Vec::new());
    };
    if file_system.exists(directory)? {
        return Ok(Vec::new());
    }

    let mut created_directories = create_missing_directories(file_system, parent)?;
    file_system.create_directory(directory)?;
    file_system.sync_directory(parent)?;

    created_directories.push(directory.into());
    Ok(created_directories)
}

/// Implements [`Storage::put_file`] by writing a hidden temporary file in the parent of `path` and renaming it.
pub fn put_file_by_rename(
    file_system: &dyn FileSystem,
    path: &Path,
    content: &mut dyn Read,
    condition: PutCondition,
) -> io::Result<()> {
    let temporary_path = path.with_file_name(format!("_draft-{:016x}", fastrand::u64(..)));

    let result = write_and_rename(file_system, &temporary_path, path, content, condition);
    if result.is_err() {
        // A cleanup error is ignored so that the put's error is returned. Readers ignore the hidden file.
        let _ = file_system.delete_recursively(&temporary_path);
    }
    result
}

fn write_and_rename(
    file_system: &dyn FileSystem,
    temporary_path: &Path,
    path: &Path,
    content: &mut dyn Read,
    condition: PutCondition,
) -> io::Result<()> {
    let mut file = file_system.create_file(temporary_path)?;
    io::copy(content, &mut file)?;
    file.close()?;

    let rename_result = match condition {
        PutCondition::IfAbsent => file_system.rename(temporary_path, path),
        PutCondition::Always => file_system.replace_file(temporary_path, path),
    };
    let Err(error) = rename_result else {
        return Ok(());
    };
    if !file_system.exists(path)? {
        return Err(error);
    }

    // A rename whose response was lost is reported as a failure, although the temporary file has moved.
    if !file_system.exists(temporary_path)? {
        return Ok(());
    }
    match condition {
        PutCondition::IfAbsent => Err(io::ErrorKind::AlreadyExists.into()),
        PutCondition::Always => Err(error),
    }
}
