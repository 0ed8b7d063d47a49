//! Moves replaced data to the trash directory that `hdfs dfs -rm` would use.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::SystemTime,
};

use hdfs_native::HdfsError;
use tdferry_core::Error;
use tdferry_storage::{FileSystem, Storage, TRASH_DIRECTORY};

use super::{Hdfs, NONEXISTENT_NAME, connection::to_hdfs_path};

/// The mode with which Hadoop creates directories in the trash.
const TRASH_DIRECTORY_MODE: u32 = 0o700;

impl Hdfs {
    /// Returns true if the client's configuration or the NameNode that serves `path` enables the trash.
    pub(super) fn is_trash_enabled(&self, path: &Path) -> io::Result<bool> {
        if self.is_trash_enabled_by_client {
            return Ok(true);
        }

        // The library exposes the NameNode's setting only through an error, which it returns before it looks up
        // the file.
        let probe_path = path.with_file_name(NONEXISTENT_NAME);
        match self.connection.block_on(self.get_client().trash(to_hdfs_path(&probe_path)?)) {
            Err(HdfsError::TrashNotEnabled) => Ok(false),
            Ok(_) | Err(HdfsError::FileNotFound(_)) => Ok(true),
            Err(error) => Err(self.connection.convert_error(error)),
        }
    }

    /// Moves `path` to the trash entry for `original_path`. Warns and returns false if `path` cannot be moved
    /// to any trash.
    pub(super) fn try_move_to_trash(&self, path: &Path, original_path: &Path) -> io::Result<bool> {
        let mut move_result = self.move_into_trash(&self.home_directory.join(TRASH_DIRECTORY), path, original_path);

        // A file cannot be renamed out of its encryption zone, so each zone has a trash at its root.
        if move_result.as_ref().is_err_and(|error| error.kind() == ErrorKind::CrossesDevices)
            && let Some(zone_trash) = self.find_zone_trash(path)?
        {
            move_result = self.move_into_trash(&zone_trash, path, original_path);
        }

        let Err(error) = move_result else {
            return Ok(true);
        };
        if !matches!(error.kind(), ErrorKind::CrossesDevices | ErrorKind::PermissionDenied | ErrorKind::QuotaExceeded) {
            return Err(error);
        }

        tracing::warn!(
            "The previous content of {} is deleted permanently, because moving it to the trash failed: {}",
            original_path.display(),
            Error::from(error).message()
        );
        Ok(false)
    }

    /// Returns the user's directory in the trash of the nearest ancestor of `path` that has a trash directory.
    fn find_zone_trash(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let user_name = self.home_directory.file_name().unwrap_or_default();

        for ancestor in path.ancestors().skip(1) {
            let trash_root = ancestor.join(TRASH_DIRECTORY);
            if self.exists(&trash_root)? {
                return Ok(Some(trash_root.join(user_name)));
            }
        }
        Ok(None)
    }

    fn move_into_trash(&self, trash_directory: &Path, path: &Path, original_path: &Path) -> io::Result<()> {
        let relative_path = original_path.strip_prefix("/").unwrap_or(original_path);
        let mut destination = trash_directory.join("Current").join(relative_path);

        let parent = to_hdfs_path(destination.parent().unwrap_or(trash_directory))?;
        self.connection.run_request(self.get_client().mkdirs(parent, TRASH_DIRECTORY_MODE, true))?;

        // As in Hadoop, a timestamp distinguishes this entry from an earlier one for the same path.
        if self.exists(&destination)? {
            let now_millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
            destination.as_mut_os_string().push(now_millis.to_string());
        }
        self.rename(path, &destination)
    }
}
