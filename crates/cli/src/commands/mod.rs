//! The implementations of the subcommands: each converts its flags to a job, runs it, and prints the result.

mod batch;
mod convert;
mod create_hive_table;
mod distributed;
mod doctor;
mod eval;
mod export;
mod import;
mod manuals;
mod merge;
mod metrics;
mod output_file;
mod reporter;
mod saved_job;
mod validate;

use tdferry_core::{CancellationToken, Error, Result};
use tdferry_database::{Session, list_databases, list_tables};
use tdferry_engine::report::JobReport;
use tdferry_hadoop::HadoopEnvironment;
use tdferry_listen::ListenerTotals;

use crate::{
    console::{Console, print_output},
    flags::{Command, batch::ListenFlags, connection::ConnectionFlags, hadoop::HadoopFlags},
    job_file::listener::read_listener_file,
};
use distributed::Phase;

/// The process-wide services that a command runs with.
#[derive(Clone, Copy)]
pub struct CommandContext<'a> {
    /// The environment that provides the HDFS and metastore clients.
    pub environment: &'a HadoopEnvironment,
    /// The Hadoop flags on the command line of the process.
    pub hadoop_flags: &'a HadoopFlags,
    /// The progress display.
    pub console: &'a Console,
    /// Cancelled by a signal, or by the timeout of an enclosing batch.
    pub cancellation: &'a CancellationToken,
}

impl CommandContext<'_> {
    /// Runs `operation` in a context in which `stored_flags` supply the Hadoop flags that the command line omits.
    fn with_stored_flags<T>(&self, stored_flags: &HadoopFlags, operation: impl FnOnce(&CommandContext<'_>) -> T) -> T {
        let merged_flags = self.hadoop_flags.with_fallback(stored_flags);
        if merged_flags == *self.hadoop_flags {
            return operation(self);
        }

        operation(&CommandContext { environment: &merged_flags.to_environment(), ..*self })
    }

    fn open_session(&self, flags: &ConnectionFlags) -> Result<Session> {
        Session::open(&flags.to_config(self.environment)?, self.cancellation)
    }
}

/// Runs `command` and returns its report. A command that transfers no rows returns an empty successful report.
pub fn run_command(command: Command, context: &CommandContext<'_>) -> Result<JobReport> {
    match command {
        Command::Import(flags) => return import::run_import(&flags, Phase::All, None, context),
        Command::Export(flags) => return export::run_export(&flags, Phase::All, context),
        Command::ImportAllTables(flags) => return batch::import_all_tables(&flags, context),
        Command::Run(flags) => return batch::run_job_file(&flags, context),
        Command::Job(flags) => return saved_job::run_job_command(&flags, context),
        Command::Plan(flags) => return distributed::plan_job(&flags, context),
        Command::Publish(flags) => return distributed::publish_plan(&flags, context),
        Command::Merge(flags) => return merge::merge_directories(&flags, context),
        Command::Validate(flags) => return validate::run_validation(&flags, context),

        Command::RunSplit(flags) => distributed::run_splits(&flags, context)?,
        Command::YarnTask => distributed::run_yarn_task(context)?,
        Command::Listen(flags) => run_listener(&flags, context)?,
        Command::Doctor(flags) => doctor::run_diagnostics(&flags, context)?,
        Command::CreateHiveTable(flags) => create_hive_table::create_table(*flags, context)?,
        Command::Convert(flags) => convert::print_job_file(&flags)?,
        Command::Eval(flags) => {
            eval::evaluate_statement(&context.open_session(&flags.connection)?, &flags.query, context.cancellation)?;
        }
        Command::ListTables(flags) => print_lines(&list_tables(&context.open_session(&flags)?, None)?)?,
        Command::ListDatabases(flags) => print_lines(&list_databases(&context.open_session(&flags)?)?)?,
        Command::Completions { shell } => manuals::print_completions(shell)?,
        Command::ManPages { directory } => manuals::write_man_pages(&directory)?,
        // A TDCH command line is translated before it is parsed, unless it is not UTF-8.
        Command::Tdch { .. } => return Err(Error::new_usage("TDCH's arguments must be UTF-8")),
    }
    Ok(JobReport::new_succeeded())
}

fn run_listener(flags: &ListenFlags, context: &CommandContext<'_>) -> Result<()> {
    let config = read_listener_file(&flags.file, &flags.set, context.environment)?;
    let ListenerTotals { accepted_count, dead_letter_count } =
        tdferry_listen::run_listener(&config, context.environment, context.cancellation)?;

    print_output(format_args!("Accepted {accepted_count} message(s), and wrote {dead_letter_count} dead letter(s).\n"))
}

fn print_lines(lines: &[String]) -> Result<()> {
    print_output(lines.iter().map(|line| format!("{line}\n")).collect::<String>())
}
