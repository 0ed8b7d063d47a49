//! A lock that is built on HDFS leases.
//!
//! Each contender keeps a file open in the lock directory, and acquires the lock if no other lock file has a live
//! owner. The NameNode allows a lease to be recovered one minute after its last renewal. On the owner's machine there
//! is no need to wait, because the file name identifies the owning process.

use std::{fs, io, path::Path, process, sync::Arc};

use hdfs_native::{HdfsError, file::FileWriter};
use parking_lot::Mutex;
use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};
use tdferry_storage::{FileSystem, Storage};

use super::{
    Hdfs,
    connection::{HdfsConnection, to_hdfs_path},
    error::is_remote_exception,
};

/// A contender's open file in the lock directory. Dropping it deletes the file.
pub(super) struct LeaseGuard {
    connection: Arc<HdfsConnection>,
    path: String,
    /// Holds the lease. The mutex only makes the guard `Sync`.
    _writer: Mutex<FileWriter>,
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        let delete_path = |path| self.connection.block_on(self.connection.client.delete(path, false));
        let (lock_directory, _file_name) = self.path.rsplit_once('/').unwrap_or_default();

        // If the file cannot be deleted, its lease expires. The directory remains while it contains another
        // contender's file.
        if delete_path(&self.path).is_ok() {
            let _ = delete_path(lock_directory);
        }
    }
}

impl Hdfs {
    /// Acquires the lock at `lock_directory`. Returns `None` if a live process holds it or contends for it.
    pub(super) fn try_acquire_lease(&self, lock_directory: &Path) -> io::Result<Option<LeaseGuard>> {
        self.create_directory(lock_directory)?;

        let namespace_id = read_pid_namespace_id().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
        let lease_name = format!("{namespace_id}.{}.{:08x}", process::id(), fastrand::u32(..));
        let lease_path = lock_directory.join(&lease_name);
        let guard = LeaseGuard {
            _writer: Mutex::new(self.create_writer(&lease_path)?),
            connection: Arc::clone(&self.connection),
            path: to_hdfs_path(&lease_path)?.into(),
        };

        let mut is_lease_listed = false;
        for contender in self.list_directory(lock_directory)? {
            let contender_name = contender.name.to_string_lossy();
            let contender_path = lock_directory.join(&contender.name);

            if contender_name == lease_name {
                is_lease_listed = true;
            } else if has_owner_exited(&contender_name, &namespace_id) || self.has_lease_expired(&contender_path)? {
                self.delete_recursively(&contender_path)?;
            } else {
                return Ok(None);
            }
        }
        Ok(is_lease_listed.then_some(guard))
    }

    /// Returns true if the lease on `path` has expired. Tests by appending, which fails while the lease is valid.
    fn has_lease_expired(&self, path: &Path) -> io::Result<bool> {
        match self.connection.block_on(self.get_client().append(to_hdfs_path(path)?)) {
            Ok(_) | Err(HdfsError::FileNotFound(_)) => Ok(true),
            Err(error) if is_remote_exception(&error, "RecoveryInProgressException") => Ok(true),
            // The lease on another user's file cannot be tested, so it is assumed to be valid.
            Err(HdfsError::AlreadyExists(_) | HdfsError::PermissionDenied(_)) => Ok(false),
            Err(error) => Err(self.connection.convert_error(error)),
        }
    }
}

/// Identifies the scope in which a process id is unique: this PID namespace, during this boot.
fn read_pid_namespace_id() -> Option<String> {
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace_link = fs::read_link("/proc/self/ns/pid").ok()?;
    let namespace_inode = namespace_link.to_str()?.trim_matches(|character: char| !character.is_ascii_digit());

    Some(format!("{}-{namespace_inode}", boot_id.trim()))
}

/// Returns true if `lease_name` names a process in the namespace `namespace_id` that no longer exists.
fn has_owner_exited(lease_name: &str, namespace_id: &str) -> bool {
    parse_owner_pid(lease_name, namespace_id).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

/// Returns the process id in `lease_name`, or `None` if the lease belongs to another namespace than `namespace_id`.
fn parse_owner_pid(lease_name: &str, namespace_id: &str) -> Option<Pid> {
    let remainder = lease_name.strip_prefix(namespace_id)?.strip_prefix('.')?;
    let raw_pid: u32 = remainder.split('.').next()?.parse().ok()?;

    Pid::from_raw(raw_pid.try_into().ok()?)
}
