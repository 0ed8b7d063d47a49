//! Access to files on any backend: the [`Storage`] and [`FileSystem`] traits, the local disk, and versioned JSON files.

#[cfg(any(test, feature = "contract-tests"))]
pub mod contract;
mod file_system;
pub mod glob;
mod local;
mod location;
mod storage;
pub mod versioned_json;

pub use file_system::{FileSystem, LockGuard, TRASH_DIRECTORY, create_missing_directories, put_file_by_rename};
pub use local::LocalDisk;
pub use location::Location;
pub use storage::{FileMetadata, MAX_CONCURRENT_CALLS, PutCondition, Storage, ignore_not_found, is_data_name};
