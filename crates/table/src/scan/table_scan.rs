//! The list of files that one read of a table covers.

use std::ops::Range;

use tdferry_core::{Error, Result};
use tdferry_formats::read::FileField;

use super::data_file::DataFile;

/// The maximum number of files in one scan, which bounds the memory of the file list.
const MAX_FILE_COUNT: usize = 1_000_000;

/// The data files that a read covers, with the table's partition keys.
#[derive(Default)]
pub struct TableScan {
    /// The table's name or path, for messages.
    pub name: String,
    /// The files, in the order in which they were listed.
    pub files: Vec<DataFile>,
    /// The partition keys.
    pub partition_keys: Vec<FileField>,
    /// The number of leading partition keys that were matched only by a wildcard, and therefore require no target
    /// column.
    pub optional_key_count: usize,
    /// The ranges of `files` that an import wrote, each with the row count that its manifest records.
    pub manifest_row_counts: Vec<(Range<usize>, u64)>,
}

impl TableScan {
    /// The hint for files that no longer match their manifest.
    pub const MODIFIED_FILES_HINT: &str =
        "If the files were changed intentionally, select them with a glob pattern, such as --export-dir 'DIR/part-*'.";

    /// Returns the total size of the files.
    pub fn count_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.length).sum()
    }

    /// Adds `file`, unless it is empty and its format allows that.
    pub(crate) fn add_file(&mut self, file: DataFile) -> Result<()> {
        if self.files.len() == MAX_FILE_COUNT {
            return Err(Error::new_failed(format!("the table has more than {MAX_FILE_COUNT} files"))
                .with_hint("Export a subset of the files at a time."));
        }

        // Hive writes empty files for empty buckets. An empty Parquet or Avro file lacks its header, so it is kept for
        // the reader to report.
        let requires_header = [".parquet", ".avro"].iter().any(|extension| file.name.ends_with(extension));
        if file.length > 0 || requires_header {
            self.files.push(file);
        }
        Ok(())
    }
}
