//! The resource limits of a job, and the allocation of a mapper's memory budget.
//!
//! A quarter of a mapper's memory is allocated to its writer, a sixteenth to the driver's buffers, and a sixteenth to
//! the four in-flight batches. The remainder is reserved for the driver itself, the codec and allocator overhead.

use std::thread;

use bytesize::{ByteSize, MIB};
use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};
use tdferry_database::FetchLimits;
use tdferry_formats::WriterResources;
use tdferry_table::write::WriterLimits;

const MAX_MAPPER_COUNT: usize = 1024;
/// The maximum number of encoder threads. Their combined throughput exceeds the fetch rate of one session.
const MAX_WRITER_THREADS: usize = 4;
const DEFAULT_MAPPER_MEMORY_BYTES: u64 = 128 * MIB;
const MIN_MAPPER_MEMORY_BYTES: u64 = 8 * MIB;
const DEFAULT_MAX_FILE_BYTES: u64 = 512 * MIB;
/// The UTF-8 length of a value must fit in the 32-bit offsets of an Arrow array.
const MAX_LOB_LIMIT_BYTES: u64 = 512 * MIB;

const WRITER_MEMORY_DIVISOR: usize = 4;
const FETCH_BUFFER_MEMORY_DIVISOR: usize = 16;
const BATCH_MEMORY_DIVISOR: usize = 64;

/// The limits on a job's parallelism, memory, sizes and failures. They are stored in plans.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceLimits {
    /// The number of splits or files that are processed concurrently.
    #[serde(rename = "mappers")]
    pub mapper_count: usize,
    /// The memory for the whole job. `None` means 128 MiB for each mapper.
    #[serde(rename = "memory")]
    pub memory_bytes: Option<u64>,
    /// The maximum size of one value.
    #[serde(rename = "value_bytes")]
    pub max_value_bytes: u64,
    /// The size at which a writer starts a new file.
    #[serde(rename = "file_bytes")]
    pub max_file_bytes: u64,
    /// The number of rows that may be rejected before the job fails.
    pub max_errors: u64,
    /// The maximum number of retries of an operation after a transient failure.
    #[serde(rename = "retries")]
    pub max_retries: usize,
}

impl Default for ResourceLimits {
    fn default() -> Self {
        Self {
            mapper_count: 1,
            memory_bytes: None,
            max_value_bytes: MAX_LOB_LIMIT_BYTES,
            max_file_bytes: DEFAULT_MAX_FILE_BYTES,
            max_errors: 0,
            max_retries: 0,
        }
    }
}

impl ResourceLimits {
    /// Fails if a limit is out of range, or if the memory is too small for the mappers.
    pub fn check_ranges(&self) -> Result<()> {
        check_flag_range("--num-mappers", self.mapper_count, MAX_MAPPER_COUNT)?;
        check_flag_range("--inline-lob-limit in bytes", self.max_value_bytes as usize, MAX_LOB_LIMIT_BYTES as usize)?;

        if self.get_mapper_memory_bytes() < MIN_MAPPER_MEMORY_BYTES as usize {
            let min_memory = ByteSize(MIN_MAPPER_MEMORY_BYTES * self.mapper_count as u64);
            return Err(Error::new_usage(format!("--memory is too small for {} mappers", self.mapper_count))
                .with_hint(format!("Set --memory to at least {min_memory}, or reduce --num-mappers.")));
        }
        Ok(())
    }

    /// Returns the memory of one mapper.
    pub(crate) fn get_mapper_memory_bytes(&self) -> usize {
        self.memory_bytes.map_or(DEFAULT_MAPPER_MEMORY_BYTES, |total_bytes| total_bytes / self.mapper_count as u64)
            as usize
    }

    /// Returns the limits of one mapper's writer.
    pub fn to_writer_limits(&self) -> WriterLimits {
        WriterLimits {
            max_file_bytes: self.max_file_bytes,
            memory_bytes: self.get_mapper_memory_bytes() / WRITER_MEMORY_DIVISOR,
        }
    }

    /// Returns the memory and the threads of one writer, if `session_count` writers share this machine's cores.
    pub fn to_writer_resources(&self, session_count: usize) -> WriterResources {
        let core_count = thread::available_parallelism().map_or(1, usize::from);
        let thread_count = (core_count / session_count.max(1)).clamp(1, MAX_WRITER_THREADS);

        WriterResources { thread_count, memory_limit: self.to_writer_limits().memory_bytes }
    }

    /// Returns the sizes of one mapper's fetch buffers and batches, capped at their defaults.
    pub fn to_fetch_limits(&self) -> FetchLimits {
        let memory_bytes = self.get_mapper_memory_bytes().min(DEFAULT_MAPPER_MEMORY_BYTES as usize);

        FetchLimits {
            buffer_bytes: memory_bytes / FETCH_BUFFER_MEMORY_DIVISOR,
            batch_bytes: memory_bytes / BATCH_MEMORY_DIVISOR,
            max_value_bytes: self.max_value_bytes as usize,
        }
    }
}

/// Fails unless the `value` of `flag` is in `1..=max_value`.
pub(crate) fn check_flag_range(flag: &str, value: usize, max_value: usize) -> Result<()> {
    if !(1..=max_value).contains(&value) {
        return Err(Error::new_usage(format!("{flag} is {value}; expected 1 to {max_value}")));
    }
    Ok(())
}
