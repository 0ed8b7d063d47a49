//! Executes the splits of a job as the tasks of a Hadoop Streaming job, and monitors them.

use std::{
    fmt::Write,
    path::PathBuf,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use bytesize::MIB;
use serde::{Deserialize, Serialize};
use tdferry_core::{CancellationToken, Context, Error, ErrorKind, Result};
use tdferry_database::ConnectionConfig;
use tdferry_hadoop::{
    HadoopEnvironment,
    yarn::{HadoopCommands, StreamingJob, YarnApplication},
};
use tdferry_storage::{Location, LockGuard, ignore_not_found};

use super::{
    heartbeat::poll_progress,
    options::JobContext,
    plan_directory::{DistributedPlan, PlanDirectory},
};
use crate::limits::ResourceLimits;

/// The parent of all jobs' plan directories, relative to the user's home directory on HDFS.
const JOBS_DIRECTORY: &str = ".tdferry/yarn";
/// One line of split indices for each task.
const TASKS_FILE: &str = "tasks";
const START_SCRIPT_FILE: &str = "start.sh";
const OUTPUT_DIRECTORY: &str = "output";

const STATUS_POLL_INTERVAL: Duration = Duration::from_millis(100);
const HEARTBEAT_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The memory for Streaming's own JVM, which only passes one line to the task.
const WRAPPER_MEMORY_MIB: u64 = 512;

/// The task's startup script. Streaming discards the output of a failed task, so if the binary cannot start, the script
/// prints the error and exits with status 0.
const START_SCRIPT: &str = r#"export TMPDIR="$PWD"
problem=$(./tdferry --version 2>&1) && exec ./tdferry yarn-task
cat >/dev/null
printf '%s\ttdferry cannot start: %s\n' "$(uname -n)" "$(echo $problem)"
"#;

/// The hint for a task that could not start or log on.
pub(crate) const NODE_REQUIREMENTS_HINT: &str =
    "Each node requires unixODBC and the database's driver, under the same name or path as on this machine.";

/// The settings of `--runner yarn`.
#[derive(Debug, Clone, Default)]
pub struct YarnOptions {
    /// Hadoop Streaming's jar, for a machine without `mapred streaming`.
    pub streaming_jar: Option<PathBuf>,
}

/// The configuration that a task needs to access HDFS. YARN copies it into the task's working directory.
#[derive(Serialize, Deserialize)]
pub struct TaskConfig {
    /// The URI of the plan directory. `None` if the task only tests its logon.
    #[serde(rename = "desk")]
    pub plan_directory: Option<String>,
    /// The Hadoop properties that were given on the coordinator's command line.
    pub properties: Vec<(String, String)>,
}

impl TaskConfig {
    /// The name of the file in a task's working directory.
    pub const FILE_NAME: &str = "briefing.json";
}

/// The line that a task prints on its standard output.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostResult {
    /// The name of the machine that ran the task.
    pub host: String,
    /// The task's error message on `host`. Empty on success.
    pub problem: String,
}

impl HostResult {
    /// Formats the result as one line of Streaming's output.
    pub fn to_line(&self) -> String {
        format!("{}\t{}\n", self.host, self.problem.replace('\n', " "))
    }

    fn parse_line(line: &str) -> Option<Self> {
        let (host, problem) = line.split_once('\t')?;

        Some(Self { host: host.to_owned(), problem: problem.trim().to_owned() })
    }
}

/// The parameters for submitting a job to YARN.
pub(super) struct YarnJobSpec<'a> {
    pub name: &'a str,
    /// The split indices of each task.
    pub tasks: Vec<Vec<usize>>,
    /// The cluster that stores the job's files.
    pub cluster: Option<&'a str>,
    pub connection: Option<&'a ConnectionConfig>,
    pub limits: &'a ResourceLimits,
}

impl YarnJobSpec<'_> {
    /// Returns the maximum number of concurrent tasks, or 0 for no limit.
    ///
    /// If a limit is set that is at least the task count, MapReduce may release the container for a retried task and
    /// never request another, so that the job hangs.
    fn compute_running_limit(&self) -> usize {
        if self.tasks.len() > self.limits.mapper_count { self.limits.mapper_count } else { 0 }
    }
}

/// A Streaming job with its locked plan directory, which is deleted on drop.
pub(super) struct YarnJob<'a> {
    pub plan_directory: PlanDirectory,
    options: &'a YarnOptions,
    environment: &'a HadoopEnvironment,
    _lock: LockGuard,
}

impl<'a> YarnJob<'a> {
    /// Creates the plan directory of a new job, and deletes the directories of terminated coordinators.
    pub fn create(options: &'a YarnOptions, environment: &'a HadoopEnvironment) -> Result<Self> {
        let parent = PlanDirectory::open(JOBS_DIRECTORY, environment)?;
        let job_name = format!("{:016x}", fastrand::u64(..));

        let lock = create_job_directory(&parent, &job_name)
            .context(|| format!("cannot create a job directory in {}", parent.location))?;

        let plan_directory = PlanDirectory { location: parent.location.join(&job_name), ..parent };
        Ok(Self { plan_directory, options, environment, _lock: lock })
    }

    /// Runs the tasks of `spec`. Returns when all have ended, or when one reports a non-retryable error.
    pub fn run_plan(&self, plan: &DistributedPlan, spec: &YarnJobSpec<'_>, context: JobContext<'_>) -> Result<()> {
        let pending_count: usize = spec.tasks.iter().map(Vec::len).sum();
        if pending_count == 0 {
            return Ok(());
        }
        tracing::info!(
            "Running {pending_count} split(s) as {} YARN task(s), {} at a time.",
            spec.tasks.len(),
            spec.limits.mapper_count
        );

        let mut application = self.submit_job(spec, Some(self.plan_directory.location.to_string()))?;
        let poll_heartbeats = || poll_progress(plan, plan.split_count() - pending_count, context.progress);

        let mut last_poll_time = Instant::now();
        let application_error = loop {
            match application.poll_completion() {
                Ok(false) => context.cancellation.sleep(STATUS_POLL_INTERVAL)?,
                result => break result.err(),
            }
            if last_poll_time.elapsed() < HEARTBEAT_POLL_INTERVAL {
                continue;
            }

            // A polling error is ignored, because the tasks may continue after a short file system outage.
            if let Ok(Some(task_error)) = poll_heartbeats()
                && task_error.kind() != ErrorKind::Transient
            {
                return Err(task_error);
            }
            last_poll_time = Instant::now();
        };

        let task_error = poll_heartbeats()?;
        let host_results = self.read_host_results()?;
        if context.progress.finished_split_count.load(Relaxed) == plan.split_count() {
            return Ok(());
        }
        if let Some(HostResult { host, problem }) = host_results.first() {
            return Err(Error::new_failed(format!("on {host}: {problem}")).with_hint(NODE_REQUIREMENTS_HINT));
        }
        task_error.or(application_error).map_or(Ok(()), Err)
    }

    /// Submits the job. Its tasks execute the plan at `plan_uri`, or only test their logon if that is `None`.
    fn submit_job(&self, spec: &YarnJobSpec<'_>, plan_uri: Option<String>) -> Result<YarnApplication> {
        let location = &self.plan_directory.location;
        self.write_job_files(spec, plan_uri).context(|| format!("cannot write to {location}"))?;

        let program = Location { cluster: None, path: std::env::current_exe()? };
        let clusters: Vec<&str> = spec.cluster.into_iter().chain(location.cluster.as_deref()).collect();
        let container_memory_mib = WRAPPER_MEMORY_MIB + 2 * spec.limits.get_mapper_memory_bytes() as u64 / MIB;

        let streaming_job = StreamingJob {
            streaming_jar: self.options.streaming_jar.as_deref(),
            default_properties: vec![
                ("mapreduce.job.name", format!("tdferry {}", spec.name)),
                ("mapreduce.map.memory.mb", container_memory_mib.to_string()),
                ("mapreduce.map.java.opts", format!("-Xmx{}m", WRAPPER_MEMORY_MIB / 2)),
                // Speculative attempts are safe, but would duplicate the load on the database.
                ("mapreduce.map.speculative", "false".into()),
                ("mapreduce.job.hdfs-servers", clusters.join(",")),
                ("mapreduce.client.completion.pollinterval", "500".into()),
            ],
            required_properties: vec![("mapreduce.job.running.map.limit", spec.compute_running_limit().to_string())],
            distributed_files: vec![
                (program, "tdferry"),
                (location.join(START_SCRIPT_FILE), START_SCRIPT_FILE),
                (location.join(TaskConfig::FILE_NAME), TaskConfig::FILE_NAME),
            ],
            mapper_command: "/bin/sh start.sh",
            input_file: location.join(TASKS_FILE),
            output_directory: location.join(OUTPUT_DIRECTORY),
            secret: &spec.connection.map(ConnectionConfig::serialize_with_secrets).unwrap_or_default(),
        };
        streaming_job.submit_job(self.environment)
    }

    fn write_job_files(&self, spec: &YarnJobSpec<'_>, plan_uri: Option<String>) -> std::io::Result<()> {
        let mut task_lines = String::new();
        for split_indices in &spec.tasks {
            for split_index in split_indices {
                write!(task_lines, "{split_index} ").expect("writing to a String cannot fail");
            }
            task_lines.push('\n');
        }

        let task_config =
            TaskConfig { plan_directory: plan_uri, properties: self.environment.property_overrides().into() };
        let task_config = serde_json::to_string(&task_config)?;

        let PlanDirectory { location, file_system } = &self.plan_directory;
        for (file_name, text) in
            [(TASKS_FILE, &*task_lines), (START_SCRIPT_FILE, START_SCRIPT), (TaskConfig::FILE_NAME, &*task_config)]
        {
            file_system.write_file(&location.path.join(file_name), text.as_bytes())?;
        }
        Ok(())
    }

    /// Returns the distinct lines that the tasks printed, sorted by host.
    fn read_host_results(&self) -> Result<Vec<HostResult>> {
        let PlanDirectory { location, file_system } = &self.plan_directory;
        let output_directory = location.path.join(OUTPUT_DIRECTORY);
        let files = ignore_not_found(file_system.list_directory(&output_directory))?.unwrap_or_default();

        let mut results = Vec::new();
        for file in files.iter().filter(|file| file.is_data() && file.length > 0) {
            let bytes = ignore_not_found(file_system.read_range(&output_directory.join(&file.name), 0..u64::MAX))?;
            let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
            results.extend(text.lines().filter_map(HostResult::parse_line));
        }

        results.sort();
        results.dedup();
        Ok(results)
    }
}

impl Drop for YarnJob<'_> {
    fn drop(&mut self) {
        // If this fails, the next job deletes the directory.
        let _ = self.plan_directory.file_system.delete_recursively(&self.plan_directory.location.path);
    }
}

/// Creates and locks the directory `job_name` in `parent`, after deleting every directory there that is not locked.
fn create_job_directory(parent: &PlanDirectory, job_name: &str) -> Result<LockGuard> {
    let PlanDirectory { location, file_system } = parent;
    let try_lock = |name: &str| file_system.try_lock(&location.path.join(format!("{name}.lock")));
    file_system.prepare_directory(&location.path)?;

    // The tasks of a killed coordinator stop when they detect that their directory was deleted.
    for entry in file_system.list_directory(&location.path)? {
        if entry.is_directory
            && let Some(_lock) = try_lock(&entry.name.to_string_lossy())?
        {
            file_system.delete_recursively(&location.path.join(entry.name))?;
        }
    }

    let lock = try_lock(job_name)?.ok_or_else(Error::new_cancelled)?;
    file_system.create_directory(&location.path.join(job_name))?;
    Ok(lock)
}

/// Runs tasks that only log on with `connection`. Returns their results and the number of nodes in the cluster.
pub(crate) fn probe_nodes(
    options: &YarnOptions,
    connection: Option<&ConnectionConfig>,
    environment: &HadoopEnvironment,
    cancellation: &CancellationToken,
) -> Result<(Vec<HostResult>, usize)> {
    let job = YarnJob::create(options, environment)?;
    let node_count = HadoopCommands::new(environment)?.list_running_nodes()?.len();

    // YARN chooses the nodes, so two tasks for each node make it likely that most nodes are tested.
    let limits = ResourceLimits { mapper_count: 2 * node_count.max(1), ..ResourceLimits::default() };
    let spec = YarnJobSpec {
        name: "doctor",
        tasks: vec![vec![0]; limits.mapper_count],
        cluster: None,
        connection,
        limits: &limits,
    };

    let mut application = job.submit_job(&spec, None)?;
    while !application.poll_completion()? {
        cancellation.sleep(STATUS_POLL_INTERVAL)?;
    }
    Ok((job.read_host_results()?, node_count))
}
