//! Lists the data files below a directory, and rejects directories whose files are not the table's rows.

use std::path::{Path, PathBuf};

use tdferry_core::{Context, Error, ErrorKind, Result};
use tdferry_storage::{FileMetadata, Storage};

use crate::rename::has_pending_commit;

/// The hint for a table whose rows cannot be read from its files.
pub(crate) const COPY_TO_EXTERNAL_TABLE_HINT: &str =
    "Copy the table's rows to an external table in Hive, and export that table.";

const MAX_DIRECTORY_DEPTH: usize = 64;
const ACID_TABLE: &str = "an ACID table";
/// The name prefixes of an ACID table's directories. Each prefix is followed by a zero-padded write id.
const ACID_DIRECTORY_PREFIXES: [&str; 3] = ["base_", "delta_", "delete_delta_"];
const MIN_WRITE_ID_LENGTH: usize = 7;

/// A file with the metadata from its directory listing.
pub(crate) struct ListedFile {
    pub path: PathBuf,
    pub metadata: FileMetadata,
}

/// Fails with a transient error if a commit to the table at `table_path` has not finished its renames.
pub(crate) fn check_no_pending_commit(storage: &dyn Storage, table_path: &Path) -> Result<()> {
    if !has_pending_commit(storage, table_path) {
        return Ok(());
    }

    Err(Error::new(ErrorKind::Transient, format!("an import has not finished committing to {}", table_path.display()))
        .with_hint("Wait for the import to finish. If the import was interrupted, rerun the import."))
}

/// Returns the file at `path` or, if `metadata` describes a directory, all data files below it, sorted by name.
pub(crate) fn list_data_files(storage: &dyn Storage, path: &Path, metadata: FileMetadata) -> Result<Vec<ListedFile>> {
    if !metadata.is_directory {
        return Ok(vec![ListedFile { path: path.into(), metadata }]);
    }

    let mut files = Vec::new();
    collect_data_files(storage, path, 0, &mut files)?;
    Ok(files)
}

fn collect_data_files(
    storage: &dyn Storage,
    directory: &Path,
    depth: usize,
    files: &mut Vec<ListedFile>,
) -> Result<()> {
    if depth > MAX_DIRECTORY_DEPTH {
        return Err(Error::new_failed(format!(
            "the directory tree is more than {MAX_DIRECTORY_DEPTH} directories deep"
        ))
        .with_hint("Check for a symbolic link to a parent directory."));
    }

    for metadata in storage.list_directory(directory).context(|| directory)? {
        let path = directory.join(&metadata.name);
        if let Some(table_kind) = detect_unsupported_table(&metadata) {
            return Err(Error::new_failed(format!(
                "{} belongs to {table_kind}, whose data files cannot be read without its metadata",
                path.display()
            ))
            .with_hint(COPY_TO_EXTERNAL_TABLE_HINT));
        }
        if !metadata.is_data() {
            continue;
        }

        if metadata.is_directory {
            collect_data_files(storage, &path, depth + 1, files)?;
        } else {
            files.push(ListedFile { path, metadata });
        }
    }
    Ok(())
}

/// Returns the table type that `entry` indicates (ACID, Iceberg, Delta or Hudi), if any. The files of these tables may
/// contain obsolete and deleted rows.
fn detect_unsupported_table(entry: &FileMetadata) -> Option<&'static str> {
    let name = entry.name.to_string_lossy();
    let has_write_id_after = |prefix| {
        name.strip_prefix(prefix).is_some_and(|suffix| suffix.len() >= MIN_WRITE_ID_LENGTH && suffix.starts_with('0'))
    };

    if entry.is_directory && ACID_DIRECTORY_PREFIXES.into_iter().any(has_write_id_after) {
        return Some(ACID_TABLE);
    }
    if name.ends_with(".metadata.json") {
        return Some("an Iceberg table");
    }

    match &*name {
        "_delta_log" => Some("a Delta table"),
        ".hoodie" => Some("a Hudi table"),
        "_orc_acid_version" => Some(ACID_TABLE),
        _ => None,
    }
}
