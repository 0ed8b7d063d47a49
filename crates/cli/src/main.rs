//! The `tdferry` executable: parses the arguments, runs the command, and maps the result to an exit code.

mod clap_support;
mod commands;
mod compat;
mod config;
mod console;
mod flags;
mod job_file;
mod log_line;
mod parser;
mod secrets;
mod signals;
mod value_parsers;

use std::{
    ffi::{OsString, c_long},
    path::PathBuf,
    process::ExitCode,
    time::Instant,
};

use tdferry_core::{ErrorKind, Result};

use commands::CommandContext;
use console::Console;
use flags::LogFormat;
use parser::ParsedArguments;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_SUCCESS: u8 = 0;
const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;

/// `EX_TEMPFAIL`, which signals to a scheduler that the job can be retried.
const EXIT_TEMPORARY_FAILURE: u8 = 75;

/// The delay before the allocator purges freed memory. Until then, that memory counts against `--memory`.
///
/// The default is one second, in which a mapper frees hundreds of megabytes.
const PURGE_DELAY_MILLISECONDS: c_long = 20;

/// The number of leading arguments that are searched for TDCH's tool name, as in `jar FILE CLASS`.
const TDCH_PREFIX_LENGTH: usize = 3;

/// The arguments of the process, and the tool that it emulates.
struct Invocation {
    /// The arguments after the program name. For a symlink such as `sqoop-import`, the tool name is prepended.
    arguments: Vec<OsString>,
    /// Whether the executable was invoked through a symlink named `sqoop` or `sqoop-TOOL`.
    is_sqoop: bool,
}

impl Invocation {
    fn from_process_arguments() -> Self {
        let mut process_arguments = std::env::args_os();
        let program_path = PathBuf::from(process_arguments.next().unwrap_or_default());
        let program_name = program_path.file_name().unwrap_or_default().to_string_lossy();
        let sqoop_tool = program_name.strip_prefix("sqoop-");

        Self {
            arguments: sqoop_tool.map(OsString::from).into_iter().chain(process_arguments).collect(),
            is_sqoop: program_name == "sqoop" || sqoop_tool.is_some(),
        }
    }

    /// Returns the class name for TDCH's final log lines, or `None` if this is not a TDCH command line.
    fn find_tdch_tool(&self) -> Option<&'static str> {
        if !compat::TDCH_COMMANDS.contains(&self.arguments.first()?.to_str()?) {
            return None;
        }

        let is_export = self.arguments.iter().take(TDCH_PREFIX_LENGTH).any(|argument| {
            let argument = argument.to_string_lossy().to_lowercase();
            argument == "export" || argument.ends_with("exporttool")
        });
        Some(if is_export { "ConnectorExportTool" } else { "ConnectorImportTool" })
    }

    fn get_exit_code(&self, error_kind: ErrorKind) -> u8 {
        // Sqoop has only one exit code for errors.
        if self.is_sqoop {
            return EXIT_FAILURE;
        }

        match error_kind {
            ErrorKind::Usage => EXIT_USAGE,
            ErrorKind::Transient => EXIT_TEMPORARY_FAILURE,
            ErrorKind::Failed | ErrorKind::InDoubt | ErrorKind::Cancelled => EXIT_FAILURE,
        }
    }
}

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLISECONDS);
    let start_time = Instant::now();
    let invocation = Invocation::from_process_arguments();

    let parse_result =
        parser::parse_process_arguments(invocation.arguments.clone(), invocation.get_exit_code(ErrorKind::Usage));
    let console = match &parse_result {
        Ok(ParsedArguments { cli, .. }) => Console::new_with_global_log(cli.verbose, cli.log_format),
        Err(_) => Console::new_with_global_log(false, LogFormat::Text),
    };

    let exit_code = match parse_result.and_then(|parsed_arguments| run_cli(parsed_arguments, &console)) {
        Ok(()) => EXIT_SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            invocation.get_exit_code(error.kind())
        }
    };

    // Scripts written for TDCH parse these log lines.
    if let Some(tool_name) = invocation.find_tdch_tool() {
        tracing::info!(target: "tool.ConnectorTool", "{tool_name} time is {}s", start_time.elapsed().as_secs());
        tracing::info!(target: "tool.ConnectorTool", "job completed with exit code {exit_code}");
    }
    ExitCode::from(exit_code)
}

fn run_cli(ParsedArguments { cli, notices }: ParsedArguments, console: &Console) -> Result<()> {
    for notice in notices {
        tracing::info!("{notice}");
    }

    let cancellation = &signals::install_signal_handlers()?;
    let environment = &cli.hadoop.to_environment();

    commands::run_command(
        cli.command,
        &CommandContext { environment, hadoop_flags: &cli.hadoop, console, cancellation },
    )?;
    Ok(())
}
