//! The operations that every storage backend supports.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Read},
    ops::Range,
    path::Path,
};

use tdferry_core::{InputFile, OutputFile};

/// The number of threads that call one backend concurrently when a job makes thousands of small requests.
pub const MAX_CONCURRENT_CALLS: usize = 16;

/// The attributes of a file or directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileMetadata {
    /// The last component of the path.
    pub name: OsString,
    /// True for a directory, false for a file.
    pub is_directory: bool,
    /// The size in bytes.
    pub length: u64,
    /// The modification time, in milliseconds since the Unix epoch.
    pub modified_millis: u64,
}

impl FileMetadata {
    /// Returns true if Hive and Spark would read this entry as part of a table.
    pub fn is_data(&self) -> bool {
        is_data_name(&self.name)
    }
}

/// Returns true if Hive and Spark would read an entry named `name` as part of a table.
pub fn is_data_name(name: &OsStr) -> bool {
    !matches!(name.as_encoded_bytes().first(), Some(b'_' | b'.'))
}

/// The condition under which [`Storage::put_file`] creates a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PutCondition {
    /// Fail with [`io::ErrorKind::AlreadyExists`] if the path exists. Of several concurrent puts, exactly one succeeds.
    IfAbsent,
    /// Replace an existing file.
    Always,
}

/// A backend that stores files under absolute paths.
///
/// An implementation requires neither rename nor locks, which belong to [`FileSystem`](crate::FileSystem).
pub trait Storage: Send + Sync {
    /// Returns the attributes of `path`, or `None` if it does not exist.
    fn read_metadata(&self, path: &Path) -> io::Result<Option<FileMetadata>>;

    /// Returns the direct children of `directory`, sorted by name.
    fn list_directory(&self, directory: &Path) -> io::Result<Vec<FileMetadata>>;

    /// Opens `path` for reading.
    fn open_file(&self, path: &Path) -> io::Result<Box<dyn InputFile>>;

    /// Opens a new file for writing. Fails if `path` exists. Readers may see the file before it is complete.
    fn create_file(&self, path: &Path) -> io::Result<Box<dyn OutputFile>>;

    /// Stores `content` at `path` atomically: readers see either the complete file or the previous state.
    fn put_file(&self, path: &Path, content: &mut dyn Read, condition: PutCondition) -> io::Result<()>;

    /// Creates `directory` and its parents if the backend has directories, so that files can be created in `directory`.
    fn prepare_directory(&self, directory: &Path) -> io::Result<()>;

    /// Deletes the file or directory tree at `path`. Succeeds if `path` does not exist.
    fn delete_recursively(&self, path: &Path) -> io::Result<()>;

    /// Returns the bytes of `range`, truncated at the end of the file.
    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.open_file(path)?.read_range(range)
    }

    /// Creates a small file that is durable on return. Fails if `path` exists. The write is not atomic.
    fn write_file(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.create_file(path)?;
        file.write_all(bytes)?;
        file.close()
    }

    /// Returns true if `path` exists.
    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.read_metadata(path)?.is_some())
    }
}

/// Converts a [`io::ErrorKind::NotFound`] error to `None`.
pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
