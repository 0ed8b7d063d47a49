//! The flags that control how a job executes: parallelism, limits, reporting and rejected rows.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use tdferry_engine::{
    execution::{RunOptions, Runner, YarnOptions},
    limits::ResourceLimits,
};
use tdferry_table::RunId;

use crate::value_parsers::{parse_duration, parse_size};

/// The flags of every command that reads or transfers rows.
#[derive(Args, Clone)]
#[command(next_help_heading = "Execution")]
pub struct RunFlags {
    /// The number of concurrent sessions or threads
    #[arg(short = 'm', long, value_name = "N", default_value_t = 4)]
    pub num_mappers: usize,

    #[command(flatten)]
    runner: RunnerFlags,

    /// The number of retries after a transient error, such as a lost session or a deadlock
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: usize,

    /// The memory limit of the whole job [default: 128MiB for each mapper]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,

    /// A local directory for spill files [default: TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR")]
    temp_dir: Option<PathBuf>,

    #[command(flatten)]
    pub monitoring: MonitoringFlags,
}

impl RunFlags {
    /// Returns the limits on mappers, memory and retries. The other limits have their defaults.
    pub fn to_limits(&self) -> ResourceLimits {
        ResourceLimits {
            mapper_count: self.num_mappers,
            memory_bytes: self.memory,
            max_retries: self.retries,
            ..ResourceLimits::default()
        }
    }

    /// Returns the runner that executes the splits.
    pub fn to_runner(&self) -> Runner {
        self.runner.to_yarn_options().map(Runner::Yarn).unwrap_or_default()
    }

    /// Returns `--temp-dir`, or else the system's temporary directory.
    pub fn resolve_temp_directory(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }
}

/// The flags that select and configure the runner of the splits.
#[derive(Args, Clone)]
pub struct RunnerFlags {
    /// Where the mappers of an import or export run
    #[arg(long, value_name = "NAME", default_value = "local")]
    runner: RunnerName,

    /// The Hadoop Streaming jar [default: run `mapred streaming`]
    #[arg(long, value_name = "FILE")]
    streaming_jar: Option<PathBuf>,
}

/// The values of `--runner`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum RunnerName {
    Local,
    Yarn,
}

impl RunnerFlags {
    /// Returns the YARN options, or `None` for the local runner.
    pub fn to_yarn_options(&self) -> Option<YarnOptions> {
        (self.runner == RunnerName::Yarn).then(|| YarnOptions { streaming_jar: self.streaming_jar.clone() })
    }
}

/// The report files and the timeout of a job.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Execution")]
pub struct MonitoringFlags {
    /// Write a JSON report to this local file, also after a failure
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,

    /// Write Prometheus metrics to this local file, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    pub metrics_file: Option<PathBuf>,

    /// Cancel the job and clean up after this duration, such as 90m [default: no timeout]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

impl MonitoringFlags {
    /// Returns `self`, with each unset flag taken from `fallback`.
    pub fn with_fallback(self, fallback: Self) -> Self {
        Self {
            report: self.report.or(fallback.report),
            metrics_file: self.metrics_file.or(fallback.metrics_file),
            timeout: self.timeout.or(fallback.timeout),
        }
    }
}

/// The flags that imports and exports have in addition to [`RunFlags`].
#[derive(Args, Clone)]
#[command(next_help_heading = "Execution")]
pub struct TransferFlags {
    /// Show the columns, the splits and the SQL, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    /// An idempotency key: nothing is loaded if the target already has a run with this id [default: a generated id]
    #[arg(long, value_name = "ID")]
    pub run_id: Option<RunId>,

    /// The maximum number of rows to reject because a value cannot be written exactly
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_errors: u64,

    /// The directory for rejected rows and their errors [default for an import: hidden files in the target]
    #[arg(long, value_name = "DIR")]
    pub reject_dir: Option<String>,

    /// Reject a row that has a LOB larger than this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "256MiB")]
    inline_lob_limit: u64,
}

impl TransferFlags {
    /// Returns the run options. `planned_run_id` is the run id that `tdferry plan` assigned, if a plan exists.
    pub fn to_options(&self, run_flags: &RunFlags, planned_run_id: Option<&RunId>) -> RunOptions {
        RunOptions {
            runner: run_flags.to_runner(),
            limits: ResourceLimits {
                max_value_bytes: self.inline_lob_limit,
                max_errors: self.max_errors,
                ..run_flags.to_limits()
            },
            temp_directory: run_flags.resolve_temp_directory(),
            reject_directory: self.reject_dir.clone(),
            run_id: planned_run_id.or(self.run_id.as_ref()).cloned().unwrap_or_else(RunId::generate),
            has_explicit_run_id: self.run_id.is_some(),
        }
    }
}
