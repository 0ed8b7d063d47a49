//! The directory through which a coordinator distributes a job to other processes. It contains no secret.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tdferry_core::{Context, Error, Result};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::{
    FileSystem, Location, PutCondition, Storage, ignore_not_found,
    versioned_json::{self, VersionedFormat},
};
use tdferry_table::RunId;

const PLAN_FILE: &str = "plan.json";
const COMMAND_FILE: &str = "command.json";
/// Each plan has a subdirectory named by its id, so a late attempt at an older plan cannot affect a newer one.
const RUN_DIRECTORY_PREFIX: &str = "run-";
/// One line of JSON for each split.
const SPLITS_FILE: &str = "splits.jsonl";
/// The offset of each line of [`SPLITS_FILE`] as a little-endian `u64`, so that a worker reads only its own splits.
const INDEX_FILE: &str = "splits.index";
const PUBLISHED_FILE: &str = "published";
const HEARTBEAT_DIRECTORY: &str = "attempts";
/// The task type of a plan whose rows an earlier run has committed.
const NO_TASK: &str = "nothing";

/// A directory that the coordinator and all workers of a job can access.
#[derive(Clone)]
pub struct PlanDirectory {
    /// The directory's URI.
    pub location: Location,
    pub(super) file_system: Arc<dyn FileSystem>,
}

/// The data from which a worker constructs a [`SplitTask`](super::SplitTask).
pub(crate) struct WorkerSpec {
    /// A JSON object whose only key names the type of task.
    task: Value,
    /// The name and content of each binary file to store with the plan.
    pub files: Vec<(&'static str, Vec<u8>)>,
}

impl WorkerSpec {
    /// Returns the spec of a task of `task_type` with `parameters`.
    pub fn new(task_type: &str, parameters: &impl Serialize) -> Result<Self> {
        let parameters = serde_json::to_value(parameters).map_err(io::Error::from)?;

        Ok(Self { task: Value::from_iter([(task_type, parameters)]), files: Vec::new() })
    }
}

/// The content of [`PLAN_FILE`].
#[derive(Serialize, Deserialize)]
struct StoredPlan {
    id: String,
    run_id: RunId,
    #[serde(rename = "splits")]
    split_count: usize,
    #[serde(rename = "work")]
    task: Value,
}

impl VersionedFormat for StoredPlan {
    const VERSION: u32 = 1;
}

/// The content of [`COMMAND_FILE`]: the command line that was planned, without its secrets.
#[derive(Serialize, Deserialize)]
struct StoredCommand {
    arguments: Vec<String>,
}

impl VersionedFormat for StoredCommand {
    const VERSION: u32 = 1;
}

impl PlanDirectory {
    /// Resolves `path`, which need not exist.
    pub fn open(path: &str, environment: &HadoopEnvironment) -> Result<Self> {
        let location = environment.resolve_location(path)?;

        Ok(Self { file_system: environment.file_system(&location)?, location })
    }

    /// Creates the directory or deletes an earlier plan from it, and stores the command line `arguments`.
    pub fn initialize_directory(&self, arguments: Vec<String>) -> Result<()> {
        let error_context = || format!("cannot initialize the plan directory {}", self.location);
        self.delete_earlier_plan().context(error_context)?;

        let command = versioned_json::encode_json(&StoredCommand { arguments })?;
        self.file_system.write_file(&self.location.path.join(COMMAND_FILE), &command).context(error_context)
    }

    fn delete_earlier_plan(&self) -> Result<()> {
        self.file_system.prepare_directory(&self.location.path)?;

        let entries = self.file_system.list_directory(&self.location.path)?;
        if !entries.is_empty() && !entries.iter().any(|entry| entry.name == COMMAND_FILE) {
            let message = format!("--plan-dir is not empty and contains no {COMMAND_FILE}: {}", self.location);
            return Err(Error::new_usage(message).with_hint("Set --plan-dir to a new or empty directory."));
        }

        let run_directories =
            entries.iter().filter_map(|entry| entry.name.to_str()).filter(|name| is_run_directory(name));
        for name in [PLAN_FILE].into_iter().chain(run_directories).chain([COMMAND_FILE]) {
            self.file_system.delete_recursively(&self.location.path.join(name))?;
        }
        Ok(())
    }

    /// Returns the command line that was planned.
    pub fn read_arguments(&self) -> Result<Vec<String>> {
        Ok(self.read_required_file::<StoredCommand>(COMMAND_FILE)?.arguments)
    }

    /// Returns the id of the run that was planned.
    pub fn read_run_id(&self) -> Result<RunId> {
        Ok(self.read_required_file::<StoredPlan>(PLAN_FILE)?.run_id)
    }

    /// Returns true if the plan's rows have been committed.
    pub fn is_published(&self) -> Result<bool> {
        let published_path = self.read_plan()?.run_directory.join(PUBLISHED_FILE);

        Ok(self.file_system.exists(&published_path)?)
    }

    /// Records that the plan's rows are committed, so that late attempts and a second `publish` are no-ops.
    pub fn mark_published(&self) -> Result<()> {
        let published_path = self.read_plan()?.run_directory.join(PUBLISHED_FILE);

        match self.file_system.write_file(&published_path, b"") {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Writes a plan without splits for the run `run_id`, whose rows are already committed.
    pub fn write_empty_plan(&self, run_id: &RunId) -> Result<()> {
        let spec = WorkerSpec { task: NO_TASK.into(), files: Vec::new() };
        self.write_plan::<()>(run_id, spec, &[])?;

        self.mark_published()
    }

    /// Writes the plan of `splits`. The plan file is written last, so that workers never read an incomplete plan.
    pub(super) fn write_plan<T: Serialize>(
        &self,
        run_id: &RunId,
        spec: WorkerSpec,
        splits: &[T],
    ) -> Result<DistributedPlan> {
        let id = format!("{:016x}", fastrand::u64(..));
        let stored = StoredPlan { id, run_id: run_id.clone(), split_count: splits.len(), task: spec.task };
        let plan = DistributedPlan::new(self, stored);
        let error_context = || format!("cannot write the plan to {}", self.location);

        plan.write_splits(splits, &spec.files).context(error_context)?;

        let plan_path = self.location.path.join(PLAN_FILE);
        if !put_json_if_absent(plan.get_storage(), &plan_path, &plan.stored).context(error_context)? {
            return Err(Error::new_failed(format!("another job concurrently wrote a plan to {}", self.location)));
        }
        Ok(plan)
    }

    /// Reads the current plan.
    pub(crate) fn read_plan(&self) -> Result<DistributedPlan> {
        Ok(DistributedPlan::new(self, self.read_required_file(PLAN_FILE)?))
    }

    fn read_required_file<T: VersionedFormat>(&self, file_name: &str) -> Result<T> {
        versioned_json::read_json(&*self.file_system, &self.location.path.join(file_name))?.ok_or_else(|| {
            Error::new_failed(format!("{} contains no plan", self.location))
                .with_hint("Run tdferry plan first, with a --plan-dir that every machine can access.")
        })
    }
}

/// One plan in a [`PlanDirectory`].
pub(crate) struct DistributedPlan {
    pub directory: PlanDirectory,
    /// The directory for this plan's splits, heartbeats and outputs.
    pub run_directory: PathBuf,
    stored: StoredPlan,
}

impl DistributedPlan {
    fn new(directory: &PlanDirectory, stored: StoredPlan) -> Self {
        let run_directory = directory.location.path.join(format!("{RUN_DIRECTORY_PREFIX}{}", stored.id));

        Self { directory: directory.clone(), run_directory, stored }
    }

    /// Returns the number of splits.
    pub fn split_count(&self) -> usize {
        self.stored.split_count
    }

    /// Returns the backend of the plan directory.
    pub fn get_storage(&self) -> &dyn Storage {
        &*self.directory.file_system
    }

    /// Returns the parameters of the plan's task, or `None` if the task is not of `task_type`.
    pub fn parse_task<T: DeserializeOwned>(&self, task_type: &str) -> Result<Option<T>> {
        let parameters = self.stored.task.get(task_type).map(T::deserialize).transpose();

        parameters.map_err(io::Error::from).context(|| format!("cannot read the plan in {}", self.directory.location))
    }

    /// Reads the file `file_name` from the run directory. Returns `None` if it does not exist.
    pub fn read_file(&self, file_name: &str) -> Result<Option<Vec<u8>>> {
        Ok(ignore_not_found(self.get_storage().read_range(&self.run_directory.join(file_name), 0..u64::MAX))?)
    }

    /// Reads the description of the split `split_index`.
    pub(super) fn read_split<T: DeserializeOwned>(&self, split_index: usize) -> Result<T> {
        self.read_split_line(split_index)
            .context(|| format!("cannot read split {split_index} from {}", self.directory.location))
    }

    fn read_split_line<T: DeserializeOwned>(&self, split_index: usize) -> io::Result<T> {
        const OFFSET_BYTES: u64 = size_of::<u64>() as u64;
        let index_start = split_index as u64 * OFFSET_BYTES;
        let index_range = index_start..index_start + 2 * OFFSET_BYTES;

        let index_bytes = self.get_storage().read_range(&self.run_directory.join(INDEX_FILE), index_range)?;
        let &[start, end] = index_bytes.as_chunks().0 else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let start_offset = u64::from_le_bytes(start);
        let end_offset = u64::from_le_bytes(end).max(start_offset);

        let line = self.get_storage().read_range(&self.run_directory.join(SPLITS_FILE), start_offset..end_offset)?;
        Ok(serde_json::from_slice(&line)?)
    }

    fn write_splits<T: Serialize>(&self, splits: &[T], extra_files: &[(&str, Vec<u8>)]) -> io::Result<()> {
        let mut lines = Vec::new();
        let mut index = 0u64.to_le_bytes().to_vec();
        for split in splits {
            serde_json::to_writer(&mut lines, split)?;
            lines.push(b'\n');
            index.extend((lines.len() as u64).to_le_bytes());
        }

        self.get_storage().prepare_directory(&self.get_heartbeat_directory())?;
        for (file_name, bytes) in [(SPLITS_FILE, lines), (INDEX_FILE, index)].iter().chain(extra_files) {
            self.get_storage().write_file(&self.run_directory.join(file_name), bytes)?;
        }
        Ok(())
    }

    /// Returns the directory that contains the attempts' heartbeat files.
    pub(super) fn get_heartbeat_directory(&self) -> PathBuf {
        self.run_directory.join(HEARTBEAT_DIRECTORY)
    }
}

/// Returns the path in `directory` of the stored output of the split `split_index`.
pub(crate) fn build_output_path(directory: &Path, split_index: usize) -> PathBuf {
    directory.join(format!("receipt-{split_index}.json"))
}

/// Stores `content` at `path` atomically. Returns false if another process has stored a file there first.
pub(crate) fn put_json_if_absent(storage: &dyn Storage, path: &Path, content: &impl VersionedFormat) -> Result<bool> {
    let bytes = versioned_json::encode_json(content)?;

    match storage.put_file(path, &mut bytes.as_slice(), PutCondition::IfAbsent) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn is_run_directory(name: &str) -> bool {
    name.strip_prefix(RUN_DIRECTORY_PREFIX).is_some_and(|id| id.len() == 16 && u64::from_str_radix(id, 16).is_ok())
}
