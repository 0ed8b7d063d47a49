//! A `tbuild` that runs one Export, Load or Stream step on the stand-in system.
//!
//! It rejects any script or record that the Teradata Parallel Transporter (TPT) manuals do not allow.

mod export;
mod job;
mod load;
mod record;
mod script;
mod step;

use std::{collections::HashMap, env, fmt::Display, fs, path::Path, process::ExitCode};

use job::Job;
use step::Step;

use crate::{
    error::{Diagnostic, Result},
    request_log,
};

/// The accepted options, each of which takes a value.
const OPTIONS: [&str; 7] = ["-f", "-v", "-j", "-e", "-r", "-L", "-R"];

/// TPT's exit codes.
#[derive(Clone, Copy)]
enum ExitStatus {
    Success = 0,
    /// The job completed, but some rows were rejected or were duplicates.
    Warning = 4,
    CompilationError = 8,
    FatalError = 12,
}

/// A job that is ready to run.
struct CompiledJob {
    /// The value of `-j`.
    name: String,
    job: Job,
}

/// Runs the job that the command line describes, and prints TPT's log to standard output.
pub fn main() -> ExitCode {
    println!("Teradata Parallel Transporter Version 17.20.00.00 64-Bit (a stand-in)");

    let status = match compile_job() {
        Ok(compiled_job) => run_job(&compiled_job),
        Err(error) => {
            println!(
                "TPT_INFRA: TPT02954: Error: {}\nJob script compilation failed.\nJob terminated with status 8.",
                error.message
            );
            ExitStatus::CompilationError
        }
    };
    ExitCode::from(status as u8)
}

/// Parses the command line and the script, and creates the job's checkpoint and log files.
fn compile_job() -> Result<CompiledJob> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    request_log::append_line(&format!("tbuild {} as {}", arguments.join(" "), std::process::id()));

    let options: HashMap<_, _> =
        arguments.chunks(2).map(|pair| (pair[0].as_str(), pair.get(1).map_or("", String::as_str))).collect();
    if let Some(unknown_option) = options.keys().find(|option| !OPTIONS.contains(option)) {
        return Err(build_tpt_error(format!("unknown option {unknown_option}: expected one of {OPTIONS:?}")));
    }
    let get_option = |option: &str| options.get(option).copied();

    let script_text = fs::read_to_string(get_option("-f").unwrap_or(""))?;
    request_log::append_line(&script_text);
    if !script_text.is_ascii() && get_option("-e") != Some("UTF-8") {
        return Err(build_tpt_error("a non-ASCII script requires the option -e UTF-8"));
    }

    let variables_text = match get_option("-v") {
        Some(variables_path) => fs::read_to_string(variables_path)?,
        None => String::new(),
    };
    let job = script::parse_job(&script_text, &variables_text)?;

    // An existing checkpoint file is an error, because the real `tbuild` would restart from it.
    let name = get_option("-j").unwrap_or("job");
    let checkpoint_directory = Path::new(get_option("-r").unwrap_or("."));
    fs::File::create_new(checkpoint_directory.join(format!("{name}CPD1")))?;

    let log_directory = Path::new(get_option("-L").unwrap_or("."));
    fs::write(log_directory.join(format!("{name}-1.out")), &script_text)?;

    Ok(CompiledJob { name: name.into(), job })
}

fn run_job(CompiledJob { name, job }: &CompiledJob) -> ExitStatus {
    println!("Job id is {name}-1, running on localhost");

    match run_step(job) {
        Ok(status) => {
            println!("Job step MAIN_STEP completed successfully\nJob {name} completed successfully");
            status
        }
        Err(error) => {
            println!("{}: {}", job.database_operator.name, format_step_error(&error));
            println!("Job step MAIN_STEP terminated (status 12)\nJob {name} terminated (status 12)");
            ExitStatus::FatalError
        }
    }
}

fn run_step(job: &Job) -> Result<ExitStatus> {
    let mut step = Step::open_session(job)?;
    let status = if job.is_export() { export::run_export(&mut step)? } else { load::run_load(&mut step)? };
    step.print_message("disconnecting sessions");
    Ok(status)
}

/// Formats `error` as TPT reports a lost connection, a TPT error, or a database error.
fn format_step_error(error: &Diagnostic) -> String {
    let message = &error.message;

    if error.is_link_failure() {
        format!("TPT10507: CLI error 220: MTDP: EM_DBC_CRASH_A(220): {message}")
    } else if error.native_code == 0 {
        format!("TPT19435: Error: {message}")
    } else {
        let message_without_prefix = message.rsplit(") ").next().unwrap_or_default();
        format!("TPT10508: RDBMS error {}: {message_without_prefix}", error.native_code.abs())
    }
}

/// Creates an error that originates in TPT, and so has no SQLSTATE, error code or vendor prefix.
fn build_tpt_error(message: impl Display) -> Diagnostic {
    Diagnostic { sql_state: String::new(), native_code: 0, message: message.to_string() }
}
