//! `tdferry job`: creates, runs, shows, lists and deletes saved jobs.

use tdferry_core::{Context, Error, Result};
use tdferry_engine::{
    report::JobReport,
    saved_job::{JobDefinition, JobStore},
};

use super::{
    CommandContext,
    distributed::Phase,
    import::{SavedImport, run_import},
    run_command,
};
use crate::{
    clap_support::{find_flag, is_same_or_conflicting, to_usage_error},
    compat::{command_line::Flag, sqoop_job_parser::parse_sqoop_job},
    config::text_file::read_text_file,
    console::print_output,
    flags::{Cli, Command, batch::JobFlags},
    parser::{build_parser, parse_arguments, parse_stored_arguments, translate_to_native},
    secrets::redact_flags,
};

const LAST_VALUE_FLAG: &str = "last-value";

/// The property key of the watermark in the output of `sqoop job --show`.
const LAST_VALUE_PROPERTY: &str = "incremental.last.value";

/// Performs the action that `flags` select.
pub fn run_job_command(flags: &JobFlags, context: &CommandContext<'_>) -> Result<JobReport> {
    let store = JobStore::new(context.hadoop_flags.state_dir.as_deref(), context.environment)?;

    if let Some(name) = &flags.exec {
        return execute_job(&store, name, &flags.arguments, context);
    }

    if let Some(name) = &flags.create {
        create_job(&store, name, &flags.arguments)?;
    } else if let Some(path) = &flags.import {
        import_sqoop_job(&store, path)?;
    } else if let Some(name) = &flags.show {
        print_output(format_job(name, &store.read_definition(name)?))?;
    } else if let Some(name) = &flags.delete {
        store.delete_job(name)?;
    } else {
        let name_lines: String = store.list_names()?.iter().map(|name| format!("  {name}\n")).collect();
        print_output(format_args!("Available jobs:\n{name_lines}"))?;
    }
    Ok(JobReport::new_succeeded())
}

/// Validates `arguments`, which may be in any grammar, and saves them as native flags without secrets.
fn create_job(store: &JobStore, name: &str, arguments: &[String]) -> Result<()> {
    let native_arguments = translate_to_native(&build_parser()?, arguments)?;

    let cli = parse_stored_arguments(&native_arguments)?;
    if matches!(cli.command, Command::Job(_) | Command::Run(_) | Command::Plan(_)) {
        return Err(Error::new_usage("a saved job cannot run other jobs: its command must not be job, run or plan"));
    }

    store.create_job(name, redact_flags(&native_arguments)?)?;
    tracing::info!("Saved the job {name}.");
    Ok(())
}

/// Saves the job from the output of `sqoop job --show` in the file at `path`, where `-` is standard input.
fn import_sqoop_job(store: &JobStore, path: &str) -> Result<()> {
    let sqoop_job = read_text_file(if path == "-" { "/dev/stdin" } else { path })
        .and_then(|text| parse_sqoop_job(&text))
        .context(|| format!("cannot import {path}"))?;

    create_job(store, &sqoop_job.name, &sqoop_job.arguments)
}

fn execute_job(store: &JobStore, name: &str, overrides: &[String], context: &CommandContext<'_>) -> Result<JobReport> {
    let mut job = store.open_job(name)?;
    let OverriddenCommand { cli, has_last_value_override } =
        apply_overrides(&job.definition.arguments, overrides).context(|| format!("cannot run {name}"))?;

    context.with_stored_flags(&cli.hadoop, |context| match cli.command {
        Command::Import(flags) => {
            run_import(&flags, Phase::All, Some(SavedImport { job: &mut job, has_last_value_override }), context)
        }
        command => run_command(command, context),
    })
}

/// A saved command with the overrides of one run applied.
struct OverriddenCommand {
    cli: Cli,
    /// Whether the overrides include `--last-value`.
    has_last_value_override: bool,
}

/// Parses `saved_arguments` merged with `overrides`. An override replaces any duplicate or conflicting saved flag.
fn apply_overrides(saved_arguments: &[String], overrides: &[String]) -> Result<OverriddenCommand> {
    let mut parser = build_parser()?;
    let command_name = saved_arguments.first().cloned().unwrap_or_default();
    let command = parser.find_subcommand(&command_name).unwrap_or(&parser);

    let mut arguments = translate_to_native(&parser, &[&[command_name], overrides].concat())?;
    let override_flags = arguments.split_off(1);
    let has_last_value_override = override_flags.iter().any(|argument| Flag::parse(argument).name == LAST_VALUE_FLAG);

    let find_definition = |argument: &String| find_flag(command, &Flag::parse(argument).name);
    let override_definitions: Vec<_> = override_flags.iter().filter_map(find_definition).collect();
    for saved_argument in saved_arguments.iter().skip(1) {
        let is_overridden = find_definition(saved_argument).is_some_and(|saved_definition| {
            override_definitions.iter().any(|definition| is_same_or_conflicting(command, saved_definition, definition))
        });
        if !is_overridden {
            arguments.push(saved_argument.clone());
        }
    }
    arguments.extend(override_flags);

    let cli = parse_arguments(&mut parser, arguments).map_err(|error| to_usage_error(&error))?;
    Ok(OverriddenCommand { cli, has_last_value_override })
}

/// Formats `definition` in the layout of `sqoop job --show`. The watermark replaces the initial `--last-value`.
fn format_job(name: &str, definition: &JobDefinition) -> String {
    let command_name = definition.arguments.first().map_or("", String::as_str);
    let mut text = format!("Job: {name}\nTool: {command_name}\nOptions:\n----------------------------\n");

    for argument in definition.arguments.iter().skip(1) {
        let flag = Flag::parse(argument);
        let value = flag.value.as_deref().unwrap_or("true");

        if flag.name != LAST_VALUE_FLAG {
            text += &format!("{} = {value}\n", flag.name);
        } else if definition.watermark.is_none() {
            text += &format!("{LAST_VALUE_PROPERTY} = {value}\n");
        }
    }

    if let Some(watermark) = &definition.watermark {
        text += &format!("{LAST_VALUE_PROPERTY} = {}\n", watermark.last_value);
    }
    text
}
