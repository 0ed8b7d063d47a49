//! `tdferry convert`: prints a Sqoop or TDCH command line as a job file, without connecting or reading its files.

use tdferry_core::{Error, Result};
use tdferry_formats::Codec;
use toml::Value;

use crate::{
    clap_support::to_usage_error,
    compat::{
        command_line::{CommandLine, Flag},
        has_argument_files, translate_arguments,
    },
    console::print_output,
    flags::batch::ConvertFlags,
    parser::{build_parser, parse_arguments},
    secrets::{redact_arguments, redact_flag},
};

const CONVERTIBLE_COMMANDS: [&str; 5] = ["import", "export", "import-all-tables", "merge", "create-hive-table"];

const PASSWORD_COMMENT: &str =
    "# The password is omitted. Add password-file or password-env, or set TDFERRY_PASSWORD.\n";

const SAVED_JOB_COMMENT: &str =
    "# This is the saved job's command. The target stores the watermark of an incremental import.\n";

/// Prints the job file that is equivalent to the command line in `flags`.
pub fn print_job_file(flags: &ConvertFlags) -> Result<()> {
    let mut parser = build_parser()?;
    let mut arguments = flags.arguments.clone();
    let mut header = "";

    if flags.tool == "sqoop"
        && let Some(saved_command) = find_saved_command(&flags.arguments)
    {
        arguments = saved_command.to_vec();
        header = SAVED_JOB_COMMENT;
    }
    if has_argument_files(&arguments) {
        return print_output(format_args!("{header}{}", format_untranslated_job(&flags.tool, &arguments)?));
    }

    if flags.tool == "tdch" {
        arguments.insert(0, flags.tool.clone());
    }
    let definitions = parser.clone();
    let Some(command_line) = translate_arguments(&definitions, &arguments)? else {
        return Err(Error::new_usage("the arguments contain no tool name")
            .with_hint("Start the arguments with import, export or another of Sqoop's tools."));
    };
    parse_arguments(&mut parser, command_line.to_arguments()).map_err(|error| to_usage_error(&error))?;

    let command_name = command_line.command.get_name();
    if !CONVERTIBLE_COMMANDS.contains(&command_name) {
        return print_output(format_args!("# This is not a transfer. Run it unchanged, as tdferry {command_name}.\n"));
    }
    print_output(format_args!("{header}{}", format_native_job(&command_line)?))
}

/// Returns the arguments after `--` if `arguments` are a `sqoop job --create` command line.
fn find_saved_command(arguments: &[String]) -> Option<&[String]> {
    let separator_index = arguments.iter().position(|argument| argument == "--")?;
    let job_arguments = &arguments[..separator_index];

    let is_job_creation = job_arguments.first()? == "job"
        && job_arguments.iter().any(|argument| argument.trim_start_matches('-').starts_with("create"));
    is_job_creation.then(|| &arguments[separator_index + 1..])
}

/// Formats `command_line` as comments followed by a section with one key for each flag name.
fn format_native_job(command_line: &CommandLine<'_>) -> Result<String> {
    let mut text: String = command_line.format_notices().iter().map(|notice| format!("# {notice}\n")).collect();
    let mut values_by_key: Vec<(String, Vec<Value>)> = Vec::new();

    for flag in command_line.resolve_flags() {
        let redacted_flag = redact_flag(&flag)?;
        if redacted_flag.as_ref() != Some(&flag) {
            text += PASSWORD_COMMENT;
        }
        let Some(Flag { name, value }) = redacted_flag else {
            continue;
        };

        if name == "verbose" || name == "log-format" {
            text += &format!("# Pass --{name} to tdferry run.\n");
            continue;
        }
        if name == "compression-codec"
            && let Some(Err(error)) = value.as_deref().map(str::parse::<Codec>)
        {
            text += &format!("# This job will be rejected: {}.\n", error.message().replace('\n', " "));
        }

        let toml_value = value.as_deref().map_or(Value::Boolean(true), to_toml_value);
        match values_by_key.iter_mut().find(|(key, _)| *key == name) {
            Some((_, values)) => values.push(toml_value),
            None => values_by_key.push((name, vec![toml_value])),
        }
    }

    text += &format!("[[{}]]\n", command_line.command.get_name());
    for (key, mut values) in values_by_key {
        let value = if values.len() == 1 { values.remove(0) } else { Value::Array(values) };
        text += &format!("{key} = {value}\n");
    }
    Ok(text)
}

/// Formats a `[[sqoop]]` or `[[tdch]]` section, whose `arguments` are translated when the job runs.
fn format_untranslated_job(tool_name: &str, arguments: &[String]) -> Result<String> {
    let redaction = redact_arguments(arguments)?;

    let mut text = String::from("# Some arguments are in other files, which are read when the job runs.\n");
    if !redaction.secret_arguments.is_empty() {
        text += PASSWORD_COMMENT;
    }

    text += &format!("[[{tool_name}]]\narguments = [\n");
    for argument in &redaction.arguments {
        text += &format!("    {},\n", to_toml_string(argument));
    }
    Ok(text + "]\n")
}

/// Returns a TOML integer if `text` is an integer in canonical form, and otherwise a TOML string.
fn to_toml_value(text: &str) -> Value {
    match text.parse::<i64>() {
        Ok(number) if number.to_string() == text => Value::Integer(number),
        _ => to_toml_string(text),
    }
}

/// Returns `text` as a TOML string, with `${` escaped to prevent variable substitution.
fn to_toml_string(text: &str) -> Value {
    Value::String(text.replace("${", "$${"))
}
