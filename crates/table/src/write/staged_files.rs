//! Creates uniquely named files in a staging directory, and describes the finished ones.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tdferry_core::{OutputFile, Result};
use tdferry_formats::WriteMetrics;
use tdferry_storage::{Location, Storage};

use crate::write_spec::WriteSpec;

/// A finished data file that is not committed yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedFile {
    /// The file's path in the staging directory.
    pub path: PathBuf,
    /// The values of the file's partition. Empty if the table has no partition keys.
    #[serde(rename = "partition")]
    pub partition_values: Vec<String>,
    /// The number of rows in the file.
    #[serde(rename = "rows")]
    pub row_count: u64,
    /// The size of the file.
    #[serde(rename = "bytes")]
    pub byte_count: u64,
}

/// Finished data files with the totals of their writers.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct WrittenFiles {
    /// The files, in the order in which they were finished.
    pub files: Vec<StagedFile>,
    /// The sum of the writers' metrics.
    #[serde(rename = "tally")]
    pub metrics: WriteMetrics,
}

impl WrittenFiles {
    /// Adds the files and metrics of `other`.
    pub fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.metrics += other.metrics;
    }
}

/// The resources that one file writer may use.
#[derive(Debug, Clone, Copy)]
pub struct WriterLimits {
    /// The size at which a writer starts a new file.
    pub max_file_bytes: u64,
    /// The approximate number of bytes that a writer buffers.
    pub memory_bytes: usize,
}

/// Creates the files of one attempt, records their paths, and measures the time spent in storage calls.
pub struct StagedFileFactory<'a> {
    /// The columns and format of the data files.
    pub spec: &'a WriteSpec,
    /// The limits of each writer.
    pub limits: WriterLimits,
    storage: &'a dyn Storage,
    target: &'a Location,
    /// The path of each file without its extension, which is the file's sequence number.
    path_stem: PathBuf,
    created_paths: Mutex<Vec<PathBuf>>,
    storage_nanos: Arc<AtomicU64>,
}

impl<'a> StagedFileFactory<'a> {
    /// Returns a factory that creates files in `staging_directory`, with names that are unique to this attempt.
    ///
    /// `target` is the destination directory, which is used in error messages.
    pub fn new(
        spec: &'a WriteSpec,
        limits: WriterLimits,
        storage: &'a dyn Storage,
        staging_directory: &std::path::Path,
        target: &'a Location,
    ) -> Self {
        let path_stem = staging_directory.join(format!("rows-{:016x}", fastrand::u64(..)));

        Self {
            spec,
            limits,
            storage,
            target,
            path_stem,
            created_paths: Mutex::default(),
            storage_nanos: Arc::default(),
        }
    }

    /// Creates the next file, and returns it with its path.
    pub fn create_file(&self) -> Result<(PathBuf, Box<dyn OutputFile>)> {
        let path = {
            let mut created_paths = self.created_paths.lock();
            let path = self.path_stem.with_extension(created_paths.len().to_string());
            created_paths.push(path.clone());
            path
        };

        let file = measure_call(&self.storage_nanos, || self.storage.create_file(&path))?;
        Ok((path, Box::new(TimedFile { file, storage_nanos: self.storage_nanos.clone() })))
    }

    /// Deletes the files of a failed attempt to free space early. The rest are deleted with the staging directory.
    pub fn delete_created_files(&self) {
        for path in self.created_paths.lock().iter() {
            if self.storage.delete_recursively(path).is_err() {
                break;
            }
        }
    }

    /// Returns the time that all threads have spent creating, writing and closing this factory's files.
    pub fn get_storage_time(&self) -> Duration {
        Duration::from_nanos(self.storage_nanos.load(Relaxed))
    }

    /// Returns the context for errors that occur while these files are written.
    pub fn format_error_context(&self) -> String {
        format!("cannot write the files for {}", self.target)
    }
}

/// An output file that adds the duration of each call to a shared total.
struct TimedFile {
    file: Box<dyn OutputFile>,
    storage_nanos: Arc<AtomicU64>,
}

impl Write for TimedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        measure_call(&self.storage_nanos, || self.file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        measure_call(&self.storage_nanos, || self.file.flush())
    }
}

impl OutputFile for TimedFile {
    fn close(self: Box<Self>) -> io::Result<()> {
        let Self { file, storage_nanos } = *self;

        measure_call(&storage_nanos, || file.close())
    }
}

fn measure_call<T>(total_nanos: &AtomicU64, call: impl FnOnce() -> T) -> T {
    let start_time = Instant::now();
    let result = call();

    total_nanos.fetch_add(start_time.elapsed().as_nanos() as u64, Relaxed);
    result
}
