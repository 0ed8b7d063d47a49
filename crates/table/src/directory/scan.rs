//! Plans the scan of a file, directory or glob pattern. Directories named `key=value` are partitions.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
};

use tdferry_core::{Context, Error, HiveType, Result};
use tdferry_formats::read::FileField;
use tdferry_hadoop::{HadoopEnvironment, partition_name};
use tdferry_storage::{FileMetadata, Location, Storage, glob};

use super::listing::{ListedFile, check_no_pending_commit, list_data_files};
use crate::{
    manifest::Manifest,
    scan::{DataFile, FileSchema, PartitionFilter, TableScan},
};

/// Lists the data files that `pattern` matches or contains, in the partitions that match `filter`.
pub(super) fn plan_scan(
    pattern: &Location,
    filter: &PartitionFilter,
    environment: &HadoopEnvironment,
) -> Result<TableScan> {
    let storage = environment.get_storage(pattern)?;
    let null_marker = environment.get_null_partition_value()?;

    let glob_matches = glob::expand_glob(&*storage, &pattern.path)?;
    if glob_matches.is_empty() {
        let hint =
            if pattern.cluster.is_some() { "For a local file, specify file:///path." } else { "Check the path." };
        return Err(Error::new_failed("no such file or directory").with_hint(hint));
    }

    let scan = TableScan { name: pattern.to_string(), ..TableScan::default() };
    let mut builder = ScanBuilder { pattern, filter, storage, null_marker, scan, first_file_path: None };

    // Consecutive matches in one directory share its manifest, which is read once.
    let mut previous_directory: Option<MatchedDirectory> = None;
    for (path, metadata) in glob_matches {
        let directory_path = if metadata.is_directory { &path } else { path.parent().unwrap_or(&path) };
        let directory = match previous_directory {
            Some(directory) if directory.path == directory_path => directory,
            _ => builder.read_directory(directory_path)?,
        };

        builder.add_glob_match(&directory, &path, metadata)?;
        previous_directory = Some(directory);
    }

    if pattern.cluster.is_none() {
        check_no_duplicate_files(&builder.scan)?;
    }
    Ok(builder.scan)
}

/// A directory that the pattern matched, or the parent of a file that it matched.
struct MatchedDirectory {
    path: PathBuf,
    /// The partition levels of `path` that are not literal components of the pattern.
    wildcard_levels: Vec<PartitionLevel>,
    /// The schema in the manifest that applies to the directory, if there is a manifest.
    schema: Option<Arc<FileSchema>>,
    /// The files that the manifest lists. `None` without a manifest, or if the manifest covers partitions.
    committed_files: Option<CommittedFiles>,
}

/// The data files of all loads in a manifest.
struct CommittedFiles {
    names: HashSet<String>,
    row_count: u64,
}

/// A path component of the form `key=value`.
#[derive(Clone)]
struct PartitionLevel {
    key_name: String,
    value: String,
}

/// The state of one [`plan_scan`].
struct ScanBuilder<'a> {
    pattern: &'a Location,
    filter: &'a PartitionFilter,
    storage: Arc<dyn Storage>,
    null_marker: String,
    scan: TableScan,
    /// The file that determined the scan's partition keys.
    first_file_path: Option<PathBuf>,
}

impl ScanBuilder<'_> {
    fn read_directory(&self, path: &Path) -> Result<MatchedDirectory> {
        let wildcard_levels = path
            .iter()
            .zip(&self.pattern.path)
            .filter(|(component, pattern_component)| component != pattern_component)
            .filter_map(|(component, _)| parse_partition_level(component))
            .collect();
        let mut directory =
            MatchedDirectory { path: path.into(), wildcard_levels, schema: None, committed_files: None };

        let Some(Manifest { layout, columns, partition_keys, commits }) = find_manifest(&*self.storage, path)? else {
            return Ok(directory);
        };

        let fields =
            columns.into_iter().map(|column| FileField { name: column.name, hive_type: Some(column.hive_type) });
        directory.schema = Some(Arc::new(FileSchema::from_import(layout, fields.collect())));

        if partition_keys.is_empty() {
            let row_count = commits.iter().map(|commit| commit.row_count).sum();
            let names = commits.into_iter().flat_map(|commit| commit.file_names).collect();
            directory.committed_files = Some(CommittedFiles { names, row_count });
        }
        Ok(directory)
    }

    /// Adds the file at `path`, or the files below it, and compares a whole directory with its manifest.
    fn add_glob_match(&mut self, directory: &MatchedDirectory, path: &Path, metadata: FileMetadata) -> Result<()> {
        let is_whole_directory = metadata.is_directory && self.filter.is_empty();
        let first_file_index = self.scan.files.len();

        let mut relative_names = HashSet::new();
        for file in list_data_files(&*self.storage, path, metadata)? {
            let partition_values = self.resolve_partition_values(directory, &file.path)?;
            if self.filter.matches_partition(&self.scan.partition_keys, &partition_values)? {
                relative_names.insert(self.add_file(directory, file, partition_values)?);
            }
        }

        let Some(committed_files) = directory.committed_files.as_ref().filter(|_| is_whole_directory) else {
            return Ok(());
        };
        if let Some(missing_name) = committed_files.names.difference(&relative_names).min() {
            return Err(Error::new_failed(format!(
                "{missing_name} is missing, though the import that wrote {} lists it",
                path.display()
            ))
            .with_hint(TableScan::MODIFIED_FILES_HINT));
        }
        if committed_files.names == relative_names {
            self.scan.manifest_row_counts.push((first_file_index..self.scan.files.len(), committed_files.row_count));
        }
        Ok(())
    }

    /// Returns the partition values in `file_path`. Fails if its keys differ from those of the first file.
    fn resolve_partition_values(
        &mut self,
        directory: &MatchedDirectory,
        file_path: &Path,
    ) -> Result<Vec<Option<String>>> {
        let subdirectory = file_path.parent().and_then(|parent| parent.strip_prefix(&directory.path).ok());
        let nested_levels = subdirectory.unwrap_or(Path::new("")).iter().filter_map(parse_partition_level);

        let mut keys = Vec::new();
        let mut values = Vec::new();
        for PartitionLevel { key_name, value } in directory.wildcard_levels.iter().cloned().chain(nested_levels) {
            keys.push(FileField { name: key_name, hive_type: Some(HiveType::String) });
            values.push((value != self.null_marker).then_some(value));
        }

        let Some(first_file_path) = &self.first_file_path else {
            self.scan.partition_keys = keys;
            self.scan.optional_key_count = directory.wildcard_levels.len();
            self.first_file_path = Some(file_path.into());
            return Ok(values);
        };
        if keys != self.scan.partition_keys {
            return Err(Error::new_failed(format!(
                "{} and {} have different partition keys",
                first_file_path.display(),
                file_path.display()
            ))
            .with_hint("Set --export-dir to a pattern that matches only files with the same partition keys."));
        }
        Ok(values)
    }

    /// Adds `file` to the scan, and returns its path relative to `directory`.
    fn add_file(
        &mut self,
        directory: &MatchedDirectory,
        file: ListedFile,
        partition_values: Vec<Option<String>>,
    ) -> Result<String> {
        let ListedFile { path, metadata } = file;
        let relative_name = path.strip_prefix(&directory.path).unwrap_or(&path).to_string_lossy().into_owned();

        // A file that another program added may have any format, so the manifest's schema does not apply to it.
        let is_covered = directory.committed_files.as_ref().is_none_or(|files| files.names.contains(&relative_name));
        let schema = if is_covered { directory.schema.clone() } else { None };

        let location = Location { cluster: self.pattern.cluster.clone(), path };
        let data_file = DataFile::new(location, self.storage.clone(), schema, partition_values.into(), metadata.length);
        self.scan.add_file(DataFile { modified_millis: Some(metadata.modified_millis), ..data_file })?;

        Ok(relative_name)
    }
}

/// Returns the manifest of `directory`, or of its table if `directory` is a partition. Fails if that table has a
/// pending commit.
fn find_manifest(storage: &dyn Storage, directory: &Path) -> Result<Option<Manifest>> {
    let partition_depth = directory.iter().rev().map_while(parse_partition_level).count();
    let table_path = directory.ancestors().nth(partition_depth).unwrap_or(directory);
    check_no_pending_commit(storage, table_path)?;

    for ancestor in directory.ancestors().take(partition_depth + 1) {
        if let Some(manifest) = Manifest::read_from(storage, ancestor)? {
            return Ok(Some(manifest));
        }
    }
    Ok(None)
}

fn parse_partition_level(component: &OsStr) -> Option<PartitionLevel> {
    let text = component.to_string_lossy();
    let (key_name, _) = text.split_once('=')?;
    if key_name.is_empty() {
        return None;
    }

    Some(PartitionLevel { key_name: key_name.into(), value: partition_name::parse_values(&text).remove(0) })
}

/// Fails if two local paths in `scan` resolve to the same file through symbolic links.
fn check_no_duplicate_files(scan: &TableScan) -> Result<()> {
    let mut paths_by_canonical_path = HashMap::new();

    for path in scan.files.iter().map(|file| &file.location.path) {
        let canonical_path = path.canonicalize().context(|| path.as_path())?;

        if let Some(other_path) = paths_by_canonical_path.insert(canonical_path, path) {
            return Err(Error::new_failed(format!(
                "{} and {} are the same file",
                other_path.display(),
                path.display()
            ))
            .with_hint("Remove the link, or specify --export-dir a pattern that excludes the link."));
        }
    }
    Ok(())
}
