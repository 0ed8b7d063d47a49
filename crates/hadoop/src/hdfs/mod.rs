//! The storage backend for HDFS. It uses the native RPC protocol, so it needs no JVM.

mod authentication;
mod connection;
mod error;
mod file;
mod lock;
mod permissions;
mod trash;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use hdfs_native::{Client, HdfsError, WriteOptions, client::FileStatus, file::FileWriter};
use tdferry_core::{InputFile, OutputFile, Result};
use tdferry_storage::{
    FileMetadata, FileSystem, LockGuard, PutCondition, Storage, create_missing_directories, ignore_not_found,
    put_file_by_rename,
};

pub(crate) use self::authentication::HdfsAuthentication;
use self::{
    connection::{HdfsConnection, to_hdfs_path},
    error::is_cross_zone_rename,
    file::{HdfsInputFile, HdfsOutputFile},
};
use crate::config::Configuration;

/// The mode that is requested for a new directory.
const DIRECTORY_MODE: u32 = 0o777;

/// A file name that is assumed not to exist, for a request that is expected to fail.
const NONEXISTENT_NAME: &str = ".tdferry-absent";

/// One HDFS cluster, or one ViewFs mount table.
pub(crate) struct Hdfs {
    connection: Arc<HdfsConnection>,
    /// The user's home directory, which contains the trash.
    home_directory: PathBuf,
    /// True if the client's `fs.trash.interval` is positive. The NameNode's setting can also enable the trash.
    is_trash_enabled_by_client: bool,
}

impl Hdfs {
    /// Creates the backend for `cluster`, which is a scheme and an authority.
    pub(crate) fn open(
        cluster: &str,
        mut configuration: Configuration,
        authentication: HdfsAuthentication,
        home_directory: PathBuf,
    ) -> Result<Self> {
        configuration.set("hadoop.security.authentication", authentication.as_property_value());
        let trash_minutes = configuration.get("fs.trash.interval").and_then(|minutes| minutes.parse::<f64>().ok());

        Ok(Self {
            connection: Arc::new(HdfsConnection::open(cluster, &configuration, authentication)?),
            home_directory,
            is_trash_enabled_by_client: trash_minutes.is_some_and(|minutes| minutes > 0.0),
        })
    }

    fn get_client(&self) -> &Client {
        &self.connection.client
    }

    fn get_file_status(&self, path: &Path) -> io::Result<FileStatus> {
        self.connection.run_request(self.get_client().get_file_info(to_hdfs_path(path)?))
    }

    /// Creates the file `path` and acquires its lease. Fails if `path` exists or its parent does not.
    fn create_writer(&self, path: &Path) -> io::Result<FileWriter> {
        let options = WriteOptions::default().create_parent(false);

        self.connection.run_request(self.get_client().create(to_hdfs_path(path)?, options))
    }
}

impl Storage for Hdfs {
    fn read_metadata(&self, path: &Path) -> io::Result<Option<FileMetadata>> {
        Ok(ignore_not_found(self.get_file_status(path))?.as_ref().map(convert_file_status))
    }

    fn list_directory(&self, directory: &Path) -> io::Result<Vec<FileMetadata>> {
        let statuses = self.connection.run_request(self.get_client().list_status(to_hdfs_path(directory)?, false))?;

        Ok(statuses.iter().map(convert_file_status).collect())
    }

    fn open_file(&self, path: &Path) -> io::Result<Box<dyn InputFile>> {
        let reader = self.connection.run_request(self.get_client().read(to_hdfs_path(path)?))?;

        Ok(Box::new(HdfsInputFile::new(Arc::clone(&self.connection), reader)))
    }

    fn create_file(&self, path: &Path) -> io::Result<Box<dyn OutputFile>> {
        let writer = self.create_writer(path)?;

        Ok(Box::new(HdfsOutputFile::new(Arc::clone(&self.connection), to_hdfs_path(path)?.into(), writer)))
    }

    fn put_file(&self, path: &Path, content: &mut dyn io::Read, condition: PutCondition) -> io::Result<()> {
        put_file_by_rename(self, path, content, condition)
    }

    fn prepare_directory(&self, directory: &Path) -> io::Result<()> {
        create_missing_directories(self, directory)?;
        Ok(())
    }

    fn delete_recursively(&self, path: &Path) -> io::Result<()> {
        self.connection.run_request(self.get_client().delete(to_hdfs_path(path)?, true))?;
        Ok(())
    }
}

impl FileSystem for Hdfs {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.connection.run_request(self.get_client().mkdirs(to_hdfs_path(path)?, DIRECTORY_MODE, false))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.connection.run_request(self.get_client().rename(to_hdfs_path(from)?, to_hdfs_path(to)?, false))
    }

    fn replace_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.connection.run_request(self.get_client().rename(to_hdfs_path(from)?, to_hdfs_path(to)?, true))
    }

    fn exchange_directories(&self, _first: &Path, _second: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Does nothing, because the NameNode writes each change to its edit log before it responds.
    fn sync_directory(&self, _directory: &Path) -> io::Result<()> {
        Ok(())
    }

    fn move_to_trash(&self, path: &Path, original_path: &Path) -> io::Result<()> {
        if self.is_trash_enabled(path)? && self.try_move_to_trash(path, original_path)? {
            return Ok(());
        }
        self.delete_recursively(path)
    }

    fn delete_empty_directory(&self, path: &Path) -> io::Result<()> {
        self.connection.run_request(self.get_client().delete(to_hdfs_path(path)?, false))?;
        Ok(())
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.copy_ownership_and_acl(from, to)
    }

    fn can_rename_between(&self, from: &Path, into: &Path) -> io::Result<bool> {
        // The NameNode checks encryption zones before it finds that the destination has no parent.
        let probe_path = into.join(NONEXISTENT_NAME).join("absent");

        match self.connection.block_on(self.get_client().rename(to_hdfs_path(from)?, to_hdfs_path(&probe_path)?, false))
        {
            Ok(()) | Err(HdfsError::FileNotFound(_)) => Ok(true),
            Err(HdfsError::InvalidArgument(_)) => Ok(false),
            Err(error) if is_cross_zone_rename(&error) => Ok(false),
            Err(error) => Err(self.connection.convert_error(error)),
        }
    }

    fn has_quota_or_snapshots(&self, directory: &Path) -> io::Result<bool> {
        let summary = self.connection.run_request(self.get_client().get_content_summary(to_hdfs_path(directory)?))?;
        // The NameNode reports an absent quota as -1.
        let has_quota = summary.quota.cast_signed() >= 0 || summary.space_quota.cast_signed() >= 0;

        Ok(has_quota || self.exists(&directory.join(".snapshot"))?)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<LockGuard>> {
        Ok(self.try_acquire_lease(path)?.map(|guard| Box::new(guard) as LockGuard))
    }
}

fn convert_file_status(status: &FileStatus) -> FileMetadata {
    FileMetadata {
        name: Path::new(&status.path).file_name().unwrap_or_default().into(),
        is_directory: status.isdir,
        length: status.length as u64,
        modified_millis: status.modification_time,
    }
}
