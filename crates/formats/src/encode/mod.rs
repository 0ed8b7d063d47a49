//! The interface of the writers, and the code that they share.

pub mod column_statistics;
pub mod counting_writer;
pub mod dictionary;
pub mod parallel_encode;
pub mod rebase;

use std::ops::AddAssign;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tdferry_core::Result;

/// Writes one file.
pub trait FormatWriter: Send {
    /// Appends the rows of `batch`, which must contain no value that `FileFormat::find_unwritable_values` reports.
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Returns the approximate size in bytes that the file would have if it were finished now.
    fn estimate_file_size(&self) -> u64;

    /// Completes the file, which is durable on return.
    fn finish_file(self: Box<Self>) -> Result<WriteMetrics>;
}

/// Counters for one or more written files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteMetrics {
    /// The total size of the files.
    pub bytes: u64,
    /// The number of values that were quoted although the user did not request quoting.
    pub quoted_values: u64,
    /// The number of values with a line break that was written as `\n` or `\r`.
    pub escaped_line_breaks: u64,
}

impl AddAssign for WriteMetrics {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.quoted_values += other.quoted_values;
        self.escaped_line_breaks += other.escaped_line_breaks;
    }
}

/// The memory and threads that one writer may use.
#[derive(Debug, Clone, Copy)]
pub struct WriterResources {
    /// The approximate limit on buffered bytes.
    pub memory_limit: usize,
    /// The number of threads, including the calling thread. Only the ORC and Parquet writers are multithreaded.
    pub thread_count: usize,
}

impl WriterResources {
    /// Returns the resources of a writer that buffers up to `memory_limit` bytes and uses only the calling thread.
    pub fn new_single_threaded(memory_limit: usize) -> Self {
        Self { memory_limit, thread_count: 1 }
    }
}

/// The size of the data that a column writer has not yet written to its file.
#[derive(Clone, Copy)]
pub struct BufferedSize {
    /// The bytes that the data occupies in memory.
    pub memory_bytes: usize,
    /// The approximate bytes that the data will occupy in the file.
    pub file_bytes: usize,
}

impl BufferedSize {
    /// Returns the size of `byte_count` bytes that are already in their final encoding.
    pub fn from_encoded(byte_count: usize) -> Self {
        Self { memory_bytes: byte_count, file_bytes: byte_count }
    }
}
