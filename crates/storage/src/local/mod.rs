//! The backend for the local disk and for network file systems that are mounted on it.

mod file;

use std::{
    fs::{self, File, Metadata, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, chown},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, RenameFlags, XattrFlags, getxattr, removexattr, renameat_with, setxattr},
    io::Errno,
};
use tdferry_core::{InputFile, OutputFile};

use self::file::{LocalInputFile, LocalOutputFile};
use crate::{
    file_system::{FileSystem, LockGuard, create_missing_directories, put_file_by_rename},
    storage::{FileMetadata, PutCondition, Storage, ignore_not_found},
};

/// The extended attributes in which Linux stores POSIX ACLs.
const ACL_ATTRIBUTES: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

/// Linux's limit on the value of an extended attribute.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// A file name that is assumed not to exist, for a rename that is expected to fail.
const NONEXISTENT_NAME: &str = ".tdferry-absent";

/// The file system of this machine.
pub struct LocalDisk;

impl Storage for LocalDisk {
    fn read_metadata(&self, path: &Path) -> io::Result<Option<FileMetadata>> {
        let symlink_metadata = ignore_not_found(path.symlink_metadata())?;

        Ok(symlink_metadata.map(|symlink_metadata| resolve_metadata(path, symlink_metadata)))
    }

    fn list_directory(&self, directory: &Path) -> io::Result<Vec<FileMetadata>> {
        let mut children = Vec::new();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            children.push(resolve_metadata(&entry.path(), entry.metadata()?));
        }

        children.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(children)
    }

    fn open_file(&self, path: &Path) -> io::Result<Box<dyn InputFile>> {
        Ok(Box::new(LocalInputFile::open(path)?))
    }

    fn create_file(&self, path: &Path) -> io::Result<Box<dyn OutputFile>> {
        Ok(Box::new(LocalOutputFile::create(path)?))
    }

    fn put_file(&self, path: &Path, content: &mut dyn io::Read, condition: PutCondition) -> io::Result<()> {
        put_file_by_rename(self, path, content, condition)
    }

    fn prepare_directory(&self, directory: &Path) -> io::Result<()> {
        create_missing_directories(self, directory)?;
        Ok(())
    }

    fn delete_recursively(&self, path: &Path) -> io::Result<()> {
        match ignore_not_found(path.symlink_metadata())? {
            Some(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
            Some(_) => fs::remove_file(path),
            None => Ok(()),
        }
    }
}

impl FileSystem for LocalDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        match fs::create_dir(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
            result => result,
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS does not support RENAME_NOREPLACE. On NFS, only the target's lock prevents a concurrent rename.
            Err(Errno::INVAL) if !self.exists(to)? => fs::rename(from, to),
            result => Ok(result?),
        }
    }

    fn replace_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn exchange_directories(&self, first: &Path, second: &Path) -> io::Result<()> {
        Ok(renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE)?)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        File::open(directory)?.sync_all()
    }

    fn move_to_trash(&self, path: &Path, _original_path: &Path) -> io::Result<()> {
        self.delete_recursively(path)
    }

    fn delete_empty_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        let source_metadata = from.metadata()?;

        let group_result = chown(to, None, Some(source_metadata.gid()));
        fs::set_permissions(to, source_metadata.permissions())?;
        copy_acls(from, to)?;

        // The owner is set last: only root may change it, and the other attributes are useful even if that fails.
        let owner_result = chown(to, Some(source_metadata.uid()), None);
        group_result.and(owner_result)
    }

    fn can_rename_between(&self, from: &Path, into: &Path) -> io::Result<bool> {
        // A bind mount may have the same device as its parent, but rename fails with EXDEV before it looks up the file.
        let probe_result = fs::rename(from.join(NONEXISTENT_NAME), into.join(NONEXISTENT_NAME));
        if probe_result.is_err_and(|error| error.kind() == ErrorKind::CrossesDevices) {
            return Ok(false);
        }

        Ok(from.metadata()?.dev() == into.metadata()?.dev())
    }

    fn has_quota_or_snapshots(&self, _directory: &Path) -> io::Result<bool> {
        Ok(false)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<LockGuard>> {
        let file = File::options().create(true).append(true).open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }

        // The previous holder may have deleted the file between the calls to `open` and `try_lock`.
        let current_inode = ignore_not_found(path.metadata())?.map(|metadata| metadata.ino());
        if current_inode != Some(file.metadata()?.ino()) {
            return Ok(None);
        }

        Ok(Some(Box::new(LockedFile { path: path.into(), _file: file })))
    }
}

/// A file that is locked for as long as it is open. Dropping it deletes the file and then releases the lock.
struct LockedFile {
    path: PathBuf,
    _file: File,
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Returns the attributes of `path`, following a symbolic link. A dangling link is reported as an (unreadable) file.
fn resolve_metadata(path: &Path, symlink_metadata: Metadata) -> FileMetadata {
    let metadata =
        if symlink_metadata.is_symlink() { path.metadata().unwrap_or(symlink_metadata) } else { symlink_metadata };

    FileMetadata {
        name: path.file_name().unwrap_or_default().into(),
        is_directory: metadata.is_dir(),
        length: metadata.len(),
        modified_millis: (1000 * metadata.mtime() + metadata.mtime_nsec() / 1_000_000).cast_unsigned(),
    }
}

/// Copies the POSIX ACLs of `from` to `to`. Does nothing on a file system without ACLs.
fn copy_acls(from: &Path, to: &Path) -> io::Result<()> {
    let mut buffer = vec![0; MAX_ATTRIBUTE_BYTES];

    for attribute in ACL_ATTRIBUTES {
        match getxattr(from, attribute, &mut buffer[..]) {
            Ok(length) => setxattr(to, attribute, &buffer[..length], XattrFlags::empty())?,
            // `to` may have inherited an ACL that `from` does not have.
            Err(Errno::NODATA) => _ = removexattr(to, attribute),
            Err(Errno::NOTSUP) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::{check_file_system_contract, check_storage_contract};

    #[test]
    fn local_disk_satisfies_the_storage_contract() {
        check_storage_contract(&LocalDisk, tempfile::tempdir().unwrap().path());
    }

    #[test]
    fn local_disk_satisfies_the_file_system_contract() {
        check_file_system_contract(&LocalDisk, tempfile::tempdir().unwrap().path());
    }
}
