//! The contract tests that every backend must pass. Each check panics if the backend violates its trait's
//! documentation.

mod file_system;
mod storage;

use std::{ffi::OsString, path::Path};

pub use self::{file_system::check_file_system_contract, storage::check_storage_contract};
use crate::storage::Storage;

/// Returns the names of the children of `directory`, including hidden ones.
fn list_names(storage: &dyn Storage, directory: &Path) -> Vec<OsString> {
    storage.list_directory(directory).unwrap().into_iter().map(|child| child.name).collect()
}

/// Returns the whole content of the file at `path`.
fn read_file(storage: &dyn Storage, path: &Path) -> Vec<u8> {
    let file = storage.open_file(path).unwrap();

    file.read_range(0..file.get_length()).unwrap()
}
