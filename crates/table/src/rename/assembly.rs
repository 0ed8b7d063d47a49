//! Arranges staged files under their final names, and computes the renames that move them into the table.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use tdferry_core::{Error, Result, threads::map_in_parallel};
use tdferry_storage::{
    FileMetadata, FileSystem, Location, MAX_CONCURRENT_CALLS, create_missing_directories, versioned_json,
};

use super::{
    journal::{RenameAction, RenameStep},
    locked_target::LockedTarget,
};
use crate::{
    commit_record::CommitRecord,
    format::CommitRequest,
    manifest::{MANIFEST_FILE, Manifest},
    write::StagedFile,
    write_spec::{WriteMode, WriteSpec},
};

const SUCCESS_FILE: &str = "_SUCCESS";
/// The name of the staged directory for the load directory's new contents, and the name prefix of the staged partition
/// directories.
const NEW_CONTENTS: &str = "new";
/// The name that replaces [`NEW_CONTENTS`] for the entries that are moved out of the table.
const OLD_CONTENTS: &str = "old";
/// The number of replaced loads whose run ids a manifest keeps.
const MAX_REMEMBERED_COMMITS: usize = 1000;
const MIN_RENAMES_PER_THREAD: usize = 32;

/// The format-specific inputs of an assembly.
pub(crate) struct AssemblyPlan<'a> {
    /// The directories that receive files, in the order of their partition values.
    pub partitions: Vec<PartitionFiles<'a>>,
    /// True if the table is registered in a catalog, so that its partitions may be outside its directory.
    pub is_table_registered: bool,
    /// The name and content of a hidden file to write to the manifest's directory.
    pub metadata_file: Option<(&'a str, String)>,
}

/// The staged files of one partition, or of a table without partitions.
pub(crate) struct PartitionFiles<'a> {
    pub values: Vec<String>,
    pub location: Location,
    pub files: Vec<&'a StagedFile>,
}

/// The result of an assembly.
pub(crate) struct AssemblyResult {
    pub steps: Vec<RenameStep>,
    pub record: CommitRecord,
    /// The data files, as paths relative to the load directory.
    pub added_files: Vec<String>,
    /// One entry for each of [`AssemblyPlan::partitions`].
    pub loaded_directories: Vec<LoadedDirectory>,
}

/// The existing data that a directory retains after the write.
pub(crate) struct LoadedDirectory {
    pub retained_data: Vec<FileMetadata>,
}

/// Groups `files` by partition values. The static partition of `spec` is included even if it has no files.
pub(crate) fn group_by_partition<'a>(
    spec: &WriteSpec,
    files: &'a [StagedFile],
) -> BTreeMap<Vec<String>, Vec<&'a StagedFile>> {
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();

    if let Some(values) = spec.partitioning.get_static_values() {
        partitions.insert(values, Vec::new());
    }
    for file in files {
        partitions.entry(file.partition_values.clone()).or_default().push(file);
    }
    partitions
}

/// A directory of the table, with the staged directory that contains its new entries.
struct DestinationDirectory {
    location: Location,
    /// The staged directory, relative to the staging directory.
    staged_path: PathBuf,
    /// The current entries, or `None` if the directory does not exist.
    existing_entries: Option<Vec<FileMetadata>>,
    /// True if the current data is removed.
    is_replaced: bool,
    /// The names of the new entries, in rename order.
    new_names: Vec<String>,
}

/// Builds the [`AssemblyResult`] of one commit.
pub(super) struct Assembler<'a> {
    pub target: &'a LockedTarget<'a>,
    pub spec: &'a WriteSpec,
    pub staging_path: &'a Path,
    pub request: &'a CommitRequest<'a>,
}

impl Assembler<'_> {
    /// Moves the staged files into one staged directory for each destination, and writes the manifest.
    pub fn assemble_files(&self, plan: &AssemblyPlan<'_>) -> Result<AssemblyResult> {
        let location = &self.target.location;
        let is_single_directory = self.spec.partitioning.keys.is_empty() || location.partition.is_some();
        let is_overwrite = self.request.mode == WriteMode::Overwrite;
        let mut root = self.open_destination(location.get_load_directory(), NEW_CONTENTS.into(), is_overwrite)?;

        // In a new or replaced table the partitions are renamed with the root directory, so they appear atomically.
        let nests_partitions = root.is_replaced || (root.existing_entries.is_none() && !plan.is_table_registered);

        let mut added_files = Vec::new();
        let mut loaded_directories = Vec::new();
        let mut partition_steps = Vec::new();
        for (index, partition) in plan.partitions.iter().enumerate() {
            if is_single_directory {
                loaded_directories.push(self.add_data_files(&mut root, partition, &mut added_files)?);
            } else if nests_partitions {
                let mut destination = self.create_nested_destination(&mut root, partition)?;
                loaded_directories.push(self.add_data_files(&mut destination, partition, &mut added_files)?);
            } else {
                let staged_path = format!("{NEW_CONTENTS}-{index}").into();
                let is_replaced = self.request.mode == WriteMode::OverwritePartitions;
                let mut destination = self.open_destination(&partition.location, staged_path, is_replaced)?;
                loaded_directories.push(self.add_data_files(&mut destination, partition, &mut added_files)?);
                partition_steps.extend(self.plan_steps(&destination)?);
            }
        }

        let record = CommitRecord {
            run_id: self.request.run_id.clone(),
            row_count: self.request.data_files.iter().map(|file| file.row_count).sum(),
            file_names: if is_single_directory { added_files.clone() } else { Vec::new() },
            watermark: self.request.watermark.cloned(),
            is_replaced: false,
        };
        self.add_hidden_files(&mut root, &record, plan)?;

        // The success marker is removed first and added last, unless the partitions require its directory to exist.
        let mut steps = self.plan_steps(&root)?;
        let insert_index = match root.existing_entries {
            Some(_) => steps.iter().take_while(|step| step.action == RenameAction::MoveOut).count(),
            None => steps.len(),
        };
        steps.splice(insert_index..insert_index, partition_steps);

        Ok(AssemblyResult { steps, record, added_files, loaded_directories })
    }

    fn open_destination(
        &self,
        location: &Location,
        staged_path: PathBuf,
        is_replaced: bool,
    ) -> Result<DestinationDirectory> {
        self.file_system().create_directory(&self.staging_path.join(&staged_path))?;
        let existing_entries = self.target.list_contents(location)?;

        Ok(DestinationDirectory {
            location: location.clone(),
            staged_path,
            existing_entries,
            is_replaced,
            new_names: Vec::new(),
        })
    }

    /// Creates the staged directory of `partition` inside the staged directory of `root`.
    fn create_nested_destination(
        &self,
        root: &mut DestinationDirectory,
        partition: &PartitionFiles<'_>,
    ) -> Result<DestinationDirectory> {
        let partition_name = self.spec.partitioning.format_partition_name(&partition.values);
        let staged_path = root.staged_path.join(&partition_name);
        create_missing_directories(self.file_system(), &self.staging_path.join(&staged_path))?;

        let top_level_name = partition_name.split('/').next().unwrap_or_default();
        if root.new_names.last().is_none_or(|last_name| last_name != top_level_name) {
            root.new_names.push(top_level_name.into());
        }

        Ok(DestinationDirectory {
            location: partition.location.clone(),
            staged_path,
            existing_entries: None,
            is_replaced: true,
            new_names: Vec::new(),
        })
    }

    /// Moves the files of `partition` into the staged directory of `destination`, numbered after the retained files.
    fn add_data_files(
        &self,
        destination: &mut DestinationDirectory,
        partition: &PartitionFiles<'_>,
        added_files: &mut Vec<String>,
    ) -> Result<LoadedDirectory> {
        let retained_data: Vec<FileMetadata> = match &destination.existing_entries {
            Some(entries) if !destination.is_replaced => {
                entries.iter().filter(|entry| entry.is_data()).cloned().collect()
            }
            _ => Vec::new(),
        };
        let last_part_number = retained_data.iter().filter_map(|entry| parse_part_number(entry.name.to_str()?)).max();
        let first_part_number = last_part_number.map_or(0, |number| number + 1);

        let staged_directory = self.staging_path.join(&destination.staged_path);
        let extension = self.spec.format.get_extension();
        let file_system = self.file_system();
        let thread_count = (partition.files.len() / MIN_RENAMES_PER_THREAD).clamp(1, MAX_CONCURRENT_CALLS);
        let file_names = map_in_parallel(&partition.files, thread_count, |index, file| {
            let file_name = format!("part-m-{:05}{extension}", first_part_number + index as u64);
            file_system.rename(&file.path, &staged_directory.join(&file_name))?;
            Ok(file_name)
        })?;
        file_system.sync_directory(&staged_directory)?;

        let directory = &destination.location.path;
        let relative_directory =
            directory.strip_prefix(&self.target.location.get_load_directory().path).unwrap_or(directory);
        for file_name in file_names {
            added_files.push(relative_directory.join(&file_name).to_string_lossy().into());
            destination.new_names.push(file_name);
        }
        Ok(LoadedDirectory { retained_data })
    }

    /// Adds the hidden files of the load directory, with the manifest and then the success marker last.
    fn add_hidden_files(
        &self,
        root: &mut DestinationDirectory,
        record: &CommitRecord,
        plan: &AssemblyPlan<'_>,
    ) -> Result<()> {
        let file_system = self.file_system();
        let staged_directory = self.staging_path.join(&root.staged_path);

        for hidden_file in self.request.hidden_files {
            let name = format!("_{}", hidden_file.name);
            file_system.rename(&hidden_file.staged_path, &staged_directory.join(&name))?;
            root.new_names.push(name);
        }

        let mut manifest = Manifest::new(self.spec, &self.target.location);
        manifest.commits = self.collect_earlier_commits(root)?;
        manifest.commits.push(record.clone());
        let manifest_bytes = versioned_json::encode_json(&manifest)?;

        let metadata_file = plan.metadata_file.as_ref().map(|(name, text)| (*name, text.as_bytes()));
        for (name, bytes) in
            metadata_file.into_iter().chain([(MANIFEST_FILE, &manifest_bytes[..]), (SUCCESS_FILE, &[])])
        {
            file_system.write_file(&staged_directory.join(name), bytes)?;
            root.new_names.push(name.into());
        }

        file_system.sync_directory(&staged_directory)?;
        file_system.sync_directory(self.staging_path)?;
        Ok(())
    }

    /// Returns the records of earlier loads to include in the new manifest.
    fn collect_earlier_commits(&self, root: &DestinationDirectory) -> Result<Vec<CommitRecord>> {
        if root.existing_entries.is_none() {
            return Ok(Vec::new());
        }
        if !root.is_replaced {
            return self.target.read_commits();
        }

        // An overwrite must be able to replace a corrupt manifest.
        let mut commits = self.target.read_commits().unwrap_or_default();
        commits.drain(..commits.len().saturating_sub(MAX_REMEMBERED_COMMITS));

        for commit in &mut commits {
            commit.row_count = 0;
            commit.file_names.clear();
            commit.is_replaced |= !self.request.is_merge;
        }
        Ok(commits)
    }

    /// Returns the renames that move the new contents to `destination`, renaming the whole directory if possible.
    fn plan_steps(&self, destination: &DestinationDirectory) -> Result<Vec<RenameStep>> {
        let directory = &destination.location.path;
        let table_path = directory.strip_prefix(&self.target.location.table.path).unwrap_or(directory);
        let old_path = PathBuf::from(destination.staged_path.to_string_lossy().replace(NEW_CONTENTS, OLD_CONTENTS));
        let build_step = |action, staged_path: &Path| RenameStep {
            action,
            staged_path: staged_path.into(),
            table_path: table_path.into(),
        };

        // In `Create` mode the rename must fail if the directory has been created since the write began.
        if destination.existing_entries.is_none() || self.request.mode == WriteMode::Create {
            return Ok(vec![build_step(RenameAction::MoveIn, &destination.staged_path)]);
        }
        if !self.prepare_directory_swap(destination)? {
            return self.plan_entry_steps(destination, table_path, &old_path);
        }
        if destination.staged_path == Path::new(NEW_CONTENTS) && self.supports_exchange()? {
            return Ok(vec![build_step(RenameAction::Exchange, &destination.staged_path)]);
        }

        Ok(vec![
            build_step(RenameAction::MoveOut, &old_path),
            build_step(RenameAction::MoveIn, &destination.staged_path),
        ])
    }

    /// Copies the permissions of `destination` to the staged directory. Returns false if the staged directory cannot
    /// replace `destination`.
    fn prepare_directory_swap(&self, destination: &DestinationDirectory) -> Result<bool> {
        let directory = &destination.location.path;
        let contains_workspace = self.target.workspace.directory.starts_with(directory);
        if !destination.is_replaced || contains_workspace || self.file_system().has_quota_or_snapshots(directory)? {
            return Ok(false);
        }

        Ok(self.file_system().copy_permissions(directory, &self.staging_path.join(&destination.staged_path)).is_ok())
    }

    /// Returns one rename for each entry that is removed from or added to `destination`.
    fn plan_entry_steps(
        &self,
        destination: &DestinationDirectory,
        table_path: &Path,
        old_path: &Path,
    ) -> Result<Vec<RenameStep>> {
        let mut outgoing_names = Vec::new();
        for entry in destination.existing_entries.iter().flatten() {
            let Some(name) = entry.name.to_str() else {
                return Err(Error::new_failed(format!("the file name {:?} is not UTF-8", entry.name)));
            };

            let is_superseded = !entry.is_data() && destination.new_names.iter().any(|new_name| new_name == name);
            if destination.is_replaced || is_superseded {
                outgoing_names.push(name);
            }
        }
        if !outgoing_names.is_empty() {
            self.file_system().create_directory(&self.staging_path.join(old_path))?;
        }

        // A consumer that waits for the success marker must not find it while renames are in progress.
        outgoing_names.sort_by_key(|&name| name != SUCCESS_FILE);

        let build_step = |action, staged_directory: &Path, name: &str| RenameStep {
            action,
            staged_path: staged_directory.join(name),
            table_path: table_path.join(name),
        };
        let mut steps = Vec::new();
        for name in outgoing_names {
            steps.push(build_step(RenameAction::MoveOut, old_path, name));
        }
        for name in &destination.new_names {
            steps.push(build_step(RenameAction::MoveIn, &destination.staged_path, name));
        }
        Ok(steps)
    }

    /// Tests on two empty directories whether the file system can swap directories atomically.
    fn supports_exchange(&self) -> Result<bool> {
        if self.target.location.table.cluster.is_some() {
            return Ok(false);
        }

        let first_path = self.staging_path.join("a");
        let second_path = self.staging_path.join("b");
        self.file_system().create_directory(&first_path)?;
        self.file_system().create_directory(&second_path)?;

        Ok(self.file_system().exchange_directories(&first_path, &second_path).is_ok())
    }

    fn file_system(&self) -> &dyn FileSystem {
        self.target.file_system()
    }
}

/// Returns the number in a file name such as `part-m-00012.gz`.
fn parse_part_number(file_name: &str) -> Option<u64> {
    let is_not_digit = |character: char| !character.is_ascii_digit();
    let digits = file_name.strip_prefix("part-")?.trim_start_matches(is_not_digit).split(is_not_digit).next()?;

    digits.parse::<u32>().ok().map(u64::from)
}
