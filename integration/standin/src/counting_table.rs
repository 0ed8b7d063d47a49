//! Tables that count inserted rows instead of storing them, for benchmarks.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

/// The file `NAME.count` of a counting table. Each request appends a line with its row count.
#[derive(Clone)]
pub struct RowCounter {
    path: PathBuf,
}

impl RowCounter {
    /// Creates a handle to the counter of `table_name`, whether or not its file exists.
    pub fn new(system_directory: &Path, table_name: &str) -> Self {
        Self { path: system_directory.join(format!("{table_name}.count")) }
    }

    /// Returns true if the counter file exists, which marks the table as a counting table.
    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Adds `row_count` to the total, creating the file if necessary.
    pub fn add_rows(&self, row_count: usize) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(&self.path)?;
        file.write_all(format!("{row_count}\n").as_bytes())
    }

    /// Returns the number of rows that all requests have inserted.
    pub fn read_total(&self) -> io::Result<usize> {
        Ok(fs::read_to_string(&self.path)?.lines().filter_map(|line| line.parse::<usize>().ok()).sum())
    }

    /// Deletes the counter's file.
    pub fn delete_file(&self) -> io::Result<()> {
        fs::remove_file(&self.path)
    }
}
