//! `tdferry plan`, `run-split` and `publish`, and the command that each YARN task runs.

use std::{io::Read, sync::atomic::Ordering::Relaxed, time::Duration};

use tdferry_core::{Context as _, Error, ErrorKind, Result, threads::run_with_ticker};
use tdferry_database::{ConnectionConfig, Session, probe};
use tdferry_engine::{
    execution::{HostResult, JobContext, PlanDirectory, TaskConfig},
    progress::Progress,
    report::{JobReport, JobStatus},
    worker::run_planned_splits,
};
use tdferry_hadoop::{HadoopEnvironment, HadoopOptions, yarn::read_task_secret};
use tdferry_table::RunId;

use super::{CommandContext, export::run_export, import::run_import};
use crate::{
    console::print_output,
    flags::{
        Cli, Command,
        distributed::{PlanDirectoryFlag, PlanFlags, RunSplitFlags},
    },
    parser::{build_parser, parse_stored_arguments, translate_to_native},
    secrets::redact_flags,
};

const COUNTER_INTERVAL: Duration = Duration::from_secs(3);

/// The part of an import or an export that one process runs.
#[derive(Clone, Copy)]
pub enum Phase<'a> {
    /// Plan, execute and commit.
    All,
    /// Write the plan to the given `PlanDirectory` without executing it.
    Plan(&'a PlanDirectory),
    /// Commit the splits of the run with the given `PlanDirectory` and `RunId`.
    Publish(&'a PlanDirectory, &'a RunId),
}

impl<'a> Phase<'a> {
    /// Returns the run id that `tdferry plan` assigned, if there is one.
    pub fn get_planned_run_id(self) -> Option<&'a RunId> {
        match self {
            Self::Publish(_, run_id) => Some(run_id),
            Self::All | Self::Plan(_) => None,
        }
    }

    /// Marks the plan as published, so that later split attempts and a repeated `publish` detect the commit.
    pub fn mark_published(self) -> Result<()> {
        match self {
            Self::Publish(plan_directory, _) => plan_directory.mark_published(),
            Self::All | Self::Plan(_) => Ok(()),
        }
    }
}

/// `tdferry plan`: plans a job, and prints its number of splits.
pub fn plan_job(flags: &PlanFlags, context: &CommandContext<'_>) -> Result<JobReport> {
    let plan_directory = PlanDirectory::open(&flags.location.plan_dir, context.environment)?;
    let arguments = translate_to_native(&build_parser()?, &flags.arguments)?;

    let cli = parse_transfer(&arguments)?;
    if cli.command.is_dry_run() {
        return Err(Error::new_usage("tdferry plan does not accept --dry-run").with_hint("Omit plan or --dry-run."));
    }
    plan_directory.initialize_directory(redact_flags(&arguments)?)?;
    let report = run_phase(&cli, Phase::Plan(&plan_directory), context)?;

    let mut split_count = report.splits;
    if report.status != JobStatus::Planned {
        plan_directory.write_empty_plan(&report.run_id.clone().unwrap_or_else(RunId::generate))?;
        split_count = 0;
    }
    print_output(format_args!("{split_count}\n"))?;
    Ok(report)
}

/// `tdferry run-split`: executes some splits of a plan.
pub fn run_splits(flags: &RunSplitFlags, context: &CommandContext<'_>) -> Result<()> {
    let plan_directory = PlanDirectory::open(&flags.location.plan_dir, context.environment)?;
    let cli = parse_transfer(&plan_directory.read_arguments()?)?;
    let run_id = plan_directory.read_run_id()?;
    let Some(connection_flags) = cli.command.connection_flags() else {
        return Ok(());
    };

    context.with_stored_flags(&cli.hadoop, |context| {
        let mut connection = connection_flags.to_config(context.environment)?;
        connection.query_band.set_default_run_id(&run_id.to_string());
        let temp_directory = flags.temp_dir.clone().unwrap_or_else(std::env::temp_dir);

        let progress = &Progress::default();
        let job_context = JobContext { environment: context.environment, progress, cancellation: context.cancellation };
        let finished_count = context.console.show_progress(progress, || {
            run_planned_splits(&plan_directory, &flags.split, &connection, &temp_directory, job_context)
        })?;

        let row_count = progress.row_count.load(Relaxed);
        let other_count = flags.split.len() - finished_count;
        print_output(format_args!(
            "Read {row_count} rows. {finished_count} split(s) are now complete, \
             and {other_count} were completed by another attempt.\n"
        ))
    })
}

/// `tdferry publish`: commits the splits of a plan.
pub fn publish_plan(flags: &PlanDirectoryFlag, context: &CommandContext<'_>) -> Result<JobReport> {
    let plan_directory = PlanDirectory::open(&flags.plan_dir, context.environment)?;
    let arguments = plan_directory.read_arguments()?;
    let run_id = plan_directory.read_run_id()?;

    if plan_directory.is_published()? {
        print_output(format_args!("Run {run_id} is already published, so nothing was loaded.\n"))?;
        return Ok(JobReport::new_succeeded());
    }
    run_phase(&parse_transfer(&arguments)?, Phase::Publish(&plan_directory, &run_id), context)
}

/// Parses `arguments`, which must be an `import` or `export` command line.
fn parse_transfer(arguments: &[String]) -> Result<Cli> {
    let cli = parse_stored_arguments(arguments)?;

    match cli.command {
        Command::Import(_) | Command::Export(_) => Ok(cli),
        _ => Err(build_not_a_transfer_error()),
    }
}

/// Runs `phase` of the command in `cli`, with its Hadoop flags merged into `context.hadoop_flags`.
fn run_phase(cli: &Cli, phase: Phase<'_>, context: &CommandContext<'_>) -> Result<JobReport> {
    context.with_stored_flags(&cli.hadoop, |context| match &cli.command {
        Command::Import(flags) => run_import(flags, phase, None, context),
        Command::Export(flags) => run_export(flags, phase, context),
        _ => Err(build_not_a_transfer_error()),
    })
}

fn build_not_a_transfer_error() -> Error {
    Error::new_usage("expected an import or export command for a distributed run")
}

/// `tdferry yarn-task`: executes the splits that are listed on standard input.
///
/// Standard output is the only channel to the coordinator that does not require HDFS, so it carries host errors.
pub fn run_yarn_task(context: &CommandContext<'_>) -> Result<()> {
    let config = read_task_config().context(|| "yarn-task must be started by a job with --runner yarn")?;
    let mut input = String::new();
    std::io::stdin().read_to_string(&mut input)?;
    let split_indices: Vec<usize> = input.split_whitespace().filter_map(|number| number.parse().ok()).collect();

    let environment =
        &HadoopEnvironment::new(HadoopOptions { property_overrides: config.properties, ..HadoopOptions::default() });
    let connection = ConnectionConfig::deserialize_with_secrets(&read_task_secret()?);
    let (Some(plan_uri), Some(connection)) = (config.plan_directory, &connection) else {
        let probe_result = match &connection {
            Some(connection) => Session::open(connection, context.cancellation).map(drop),
            None => probe::check_teradata_driver(),
        };
        return print_host_result(probe_result.err());
    };

    let plan_directory = match open_readable_plan(&plan_uri, environment) {
        Err(error) if error.kind() != ErrorKind::Transient => return print_host_result(Some(error)),
        result => result?,
    };

    let progress = &Progress::default();
    let job_context = JobContext { environment, progress, cancellation: context.cancellation };
    let mut counters = StreamingCounters::default();
    let result = run_with_ticker(
        COUNTER_INTERVAL,
        || counters.report_counter_changes(progress),
        || run_planned_splits(&plan_directory, &split_indices, connection, &std::env::temp_dir(), job_context),
    );

    counters.report_counter_changes(progress);
    result?;
    Ok(())
}

fn read_task_config() -> std::io::Result<TaskConfig> {
    Ok(serde_json::from_slice(&std::fs::read(TaskConfig::FILE_NAME)?)?)
}

fn open_readable_plan(plan_uri: &str, environment: &HadoopEnvironment) -> Result<PlanDirectory> {
    let plan_directory = PlanDirectory::open(plan_uri, environment)?;
    plan_directory.is_published()?;

    Ok(plan_directory)
}

fn print_host_result(error: Option<Error>) -> Result<()> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let problem = error.map(|error| error.message()).unwrap_or_default();

    print_output(HostResult { host, problem }.to_line())
}

/// The counts that a task has reported to Hadoop Streaming so far.
#[derive(Default)]
struct StreamingCounters {
    row_count: i64,
    rejected_row_count: i64,
}

impl StreamingCounters {
    /// Prints the lines that Hadoop Streaming parses as counter increments and as a heartbeat.
    fn report_counter_changes(&mut self, progress: &Progress) {
        let row_count = progress.row_count.load(Relaxed).cast_signed();
        let rejected_row_count = progress.rejected_row_count.load(Relaxed).cast_signed();

        eprintln!("reporter:counter:tdferry,Rows read,{}", row_count - self.row_count);
        eprintln!("reporter:counter:tdferry,Bad rows,{}", rejected_row_count - self.rejected_row_count);
        eprintln!("reporter:status:{row_count} rows");
        *self = Self { row_count, rejected_row_count };
    }
}
