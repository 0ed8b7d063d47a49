//! `tdferry run` and `import-all-tables`, which run many jobs under one limit on database sessions.

use std::collections::HashSet;

use indicatif::HumanCount;
use tdferry_core::{Error, Result, identifiers};
use tdferry_database::{Session, TableName, list_base_tables};
use tdferry_engine::{
    execution::scheduler::{BatchOutcome, SchedulePolicy, ScheduledJob, run_batch},
    report::JobReport,
};
use tdferry_hadoop::HadoopEnvironment;

use super::{CommandContext, reporter::Reporter, run_command};
use crate::{
    console::print_output,
    flags::{
        Command,
        batch::{AllTablesFlags, BatchFlags, OnFailure, RunFileFlags},
        hadoop::HadoopFlags,
        run::MonitoringFlags,
    },
    job_file::{JobEntry, JobFile, read_job_file},
    value_parsers::parse_name_list,
};

/// One job of a batch.
struct BatchJob<'a> {
    name: String,
    command: Command,
    environment: &'a HadoopEnvironment,
}

/// `tdferry run`: runs the jobs of a job file. `flags` take precedence over the file's top-level settings.
pub fn run_job_file(flags: &RunFileFlags, context: &CommandContext<'_>) -> Result<JobReport> {
    // The error in `read_result` is propagated inside the reporter, so that the report includes it.
    let read_result = read_job_file(flags);
    let file_monitoring = read_result.as_ref().map(|file| file.run_flags.monitoring.clone()).unwrap_or_default();
    let monitoring = flags.monitoring.clone().with_fallback(file_monitoring);
    let subject = flags.file.file_stem().unwrap_or_default().to_string_lossy();

    Reporter::run_job(&monitoring, "run", &subject, context, |reporter| {
        let JobFile { run_flags: file_flags, jobs: entries } = read_result?;
        let is_dry_run = flags.dry_run || file_flags.dry_run;
        let batch_flags = BatchFlags {
            max_sessions: flags.batch.max_sessions.or(file_flags.batch.max_sessions),
            on_failure: flags.batch.on_failure.or(file_flags.batch.on_failure),
        };

        let environments = create_environments(&entries, context.hadoop_flags);
        let mut jobs = Vec::new();
        for JobEntry { name, mut cli } in entries {
            if is_dry_run && !cli.command.enable_dry_run() {
                continue;
            }

            let merged_flags = context.hadoop_flags.with_fallback(&cli.hadoop);
            let environment = environments
                .iter()
                .find(|(hadoop_flags, _)| *hadoop_flags == merged_flags)
                .map_or(context.environment, |(_, environment)| environment);

            match cli.command {
                Command::ImportAllTables(flags) => jobs.extend(create_table_imports(&flags, environment, reporter)?),
                command => {
                    let name = name.unwrap_or_else(|| command.format_subject());
                    jobs.push(BatchJob { name, command, environment });
                }
            }
        }
        run_jobs(jobs, &batch_flags, context, reporter)
    })
}

/// Creates one environment for each distinct set of Hadoop flags in `entries`, other than `process_flags`.
///
/// Jobs with equal Hadoop flags share their connections.
fn create_environments(entries: &[JobEntry], process_flags: &HadoopFlags) -> Vec<(HadoopFlags, HadoopEnvironment)> {
    let mut environments: Vec<(HadoopFlags, HadoopEnvironment)> = Vec::new();

    for entry in entries {
        let merged_flags = process_flags.with_fallback(&entry.cli.hadoop);
        if merged_flags != *process_flags && environments.iter().all(|(flags, _)| *flags != merged_flags) {
            let environment = merged_flags.to_environment();
            environments.push((merged_flags, environment));
        }
    }
    environments
}

/// `tdferry import-all-tables`: imports each base table of the connection's database.
pub fn import_all_tables(flags: &AllTablesFlags, context: &CommandContext<'_>) -> Result<JobReport> {
    Reporter::run_job(&flags.import.run.monitoring, "import-all-tables", "", context, |reporter| {
        let jobs = create_table_imports(flags, context.environment, reporter)?;
        run_jobs(jobs, &flags.batch, context, reporter)
    })
}

/// Lists the database's base tables, and returns an import for each that is not excluded.
fn create_table_imports<'a>(
    flags: &AllTablesFlags,
    environment: &'a HadoopEnvironment,
    reporter: &Reporter<'_>,
) -> Result<Vec<BatchJob<'a>>> {
    let excluded_names = parse_name_list("--exclude-tables", flags.exclude_tables.as_deref())?.unwrap_or_default();
    let connection = flags.import.table.connection.to_config(environment)?;
    let table_names = list_base_tables(&Session::open(&connection, &reporter.cancellation)?)?;
    let excluded_indices = find_excluded_indices(&excluded_names, &table_names);

    let mut jobs = Vec::new();
    let mut hive_names = HashSet::new();
    for (index, name) in table_names.into_iter().enumerate() {
        if excluded_indices.contains(&index) {
            print_output(format_args!("Skipping table: {name}\n"))?;
            continue;
        }
        if flags.import.is_hive_import() && !hive_names.insert(identifiers::to_hive_table_name(&name)) {
            return Err(Error::new_usage(format!("{name} would have the same name in Hive as another table"))
                .with_hint(format!("Exclude {name}, and import that table separately with --hive-table.")));
        }

        let mut import_flags = flags.import.clone();
        import_flags.table.source.table = Some(TableName { database: None, table: name.clone() });
        // The report files and the timeout apply to the batch as a whole.
        import_flags.run.monitoring = MonitoringFlags::default();
        jobs.push(BatchJob { name, command: Command::Import(import_flags.into()), environment });
    }
    Ok(jobs)
}

/// Returns the indices of `excluded_names` in `table_names`, and warns about each name that matches no table.
fn find_excluded_indices(excluded_names: &[String], table_names: &[String]) -> Vec<usize> {
    let candidates = table_names.iter().map(String::as_str);
    let mut indices = Vec::new();

    for name in excluded_names {
        match identifiers::find_index(name, candidates.clone()) {
            Some(index) => indices.push(index),
            None => tracing::warn!(
                "--exclude-tables specifies {name}, which is not a table in the database. {}",
                identifiers::suggest_names(name, candidates.clone())
            ),
        }
    }
    indices
}

/// Schedules `batch_jobs`, writes the combined report and prints a summary.
fn run_jobs(
    batch_jobs: Vec<BatchJob<'_>>,
    batch_flags: &BatchFlags,
    context: &CommandContext<'_>,
    reporter: &Reporter<'_>,
) -> Result<JobReport> {
    let cancellation = &reporter.cancellation;
    let policy = SchedulePolicy {
        max_sessions: batch_flags.max_sessions.map(usize::from),
        continues_after_failure: batch_flags.on_failure == Some(OnFailure::Continue),
    };

    let mut jobs = Vec::new();
    for BatchJob { name, mut command, environment } in batch_jobs {
        // A command that is not a transfer runs exclusively, as a barrier between the preceding and following jobs.
        let mut session_count = None;
        if let Some(run_flags) = command.run_flags_mut() {
            run_flags.num_mappers = run_flags.num_mappers.min(policy.max_sessions.unwrap_or(usize::MAX));
            session_count = Some(run_flags.num_mappers);
        }

        let run = Box::new(move || run_command(command, &CommandContext { environment, cancellation, ..*context }));
        jobs.push(ScheduledJob { name, session_count, run });
    }

    let BatchOutcome { mut report, error } = run_batch(jobs, policy, cancellation);
    if let Some(error) = error {
        reporter.partial_report.set(report);
        return Err(error);
    }

    reporter.write_report(&mut report)?;
    let row_count = HumanCount(report.rows_written);
    print_output(format_args!(
        "Ran {} job(s), with {row_count} rows in total, in {:.2} s.\n",
        report.jobs.len(),
        report.seconds
    ))?;
    Ok(report)
}
