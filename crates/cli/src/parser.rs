//! Parses a command line in the native, Sqoop or TDCH grammar into a [`Cli`].

use std::ffi::OsString;

use clap::{
    ArgMatches, Command, CommandFactory, FromArgMatches,
    error::{ContextKind, ContextValue, ErrorKind},
    parser::ValueSource,
};
use tdferry_core::Result;

use crate::{
    clap_support::to_usage_error,
    compat::translate_arguments,
    config::defaults::apply_site_defaults,
    flags::{Cli, batch::SINGLE_TABLE_FLAG_IDS},
};

/// The parsed arguments of the process.
pub struct ParsedArguments {
    /// The command and its flags.
    pub cli: Cli,
    /// The messages about ignored arguments, which are logged once logging is initialized.
    pub notices: Vec<String>,
}

/// Returns the parser, with the site's defaults applied and the global flags propagated to each subcommand.
pub fn build_parser() -> Result<Command> {
    let mut parser = apply_site_defaults(Cli::command())?;
    parser.build();

    Ok(parser)
}

/// Translates and parses the `arguments` of the process, which do not include the program name.
///
/// Exits after printing the help or the version, and with `usage_exit_code` after printing a clap error.
pub fn parse_process_arguments(mut arguments: Vec<OsString>, usage_exit_code: u8) -> Result<ParsedArguments> {
    let mut parser = build_parser()?;

    match arguments.as_mut_slice() {
        // Sqoop has a `version` tool.
        [first, ..] if first == "version" => *first = "--version".into(),
        // The arguments to convert must not be parsed as global flags.
        [first, _tool, _, ..] if first == "convert" => arguments.insert(2, "--".into()),
        _ => {}
    }

    let mut notices = Vec::new();
    let utf8_arguments: Option<Vec<String>> =
        arguments.iter().map(|argument| Some(argument.to_str()?.into())).collect();
    if let Some(utf8_arguments) = utf8_arguments
        && let Some(command_line) = translate_arguments(&parser, &utf8_arguments)?
    {
        arguments = command_line.to_arguments().into_iter().map(OsString::from).collect();
        notices = command_line.format_notices();
    }

    match parse_arguments(&mut parser, arguments) {
        Ok(cli) => Ok(ParsedArguments { cli, notices }),
        Err(error) => {
            // A write error is ignored, because there is no other stream to report it on.
            let _ = error.print();
            std::process::exit(if error.use_stderr() { usage_exit_code.into() } else { 0 })
        }
    }
}

/// Translates `arguments` in any grammar into native arguments, and logs the arguments that are ignored.
pub fn translate_to_native(parser: &Command, arguments: &[String]) -> Result<Vec<String>> {
    let Some(command_line) = translate_arguments(parser, arguments)? else {
        return Ok(arguments.into());
    };

    for notice in command_line.format_notices() {
        tracing::info!("{notice}");
    }
    Ok(command_line.to_arguments())
}

/// Parses the native `arguments` of a saved job or a plan. A clap error is converted to a usage error.
pub fn parse_stored_arguments(arguments: &[String]) -> Result<Cli> {
    parse_arguments(&mut build_parser()?, arguments).map_err(|error| to_usage_error(&error))
}

/// Parses native `arguments`, which start with the subcommand. The error never quotes a possible password.
pub fn parse_arguments(
    parser: &mut Command,
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<Cli, clap::Error> {
    let mut all_arguments = vec![OsString::from("tdferry")];
    all_arguments.extend(arguments.into_iter().map(Into::into));

    let matches =
        parser.try_get_matches_from_mut(&all_arguments).map_err(|error| redact_error(error, &all_arguments))?;

    if let Some(flag_name) = matches.subcommand_matches("import-all-tables").and_then(find_single_table_flag) {
        let message = format!("--{flag_name} applies to one table, so import-all-tables rejects it");
        return Err(parser.error(ErrorKind::ArgumentConflict, message));
    }
    Cli::from_arg_matches(&matches)
}

/// Returns the name of the first flag in `matches` that applies to only one table.
fn find_single_table_flag(matches: &ArgMatches) -> Option<String> {
    let id = SINGLE_TABLE_FLAG_IDS.into_iter().find(|id| matches.value_source(id) == Some(ValueSource::CommandLine))?;

    Some(if id == "filter" { "where".into() } else { id.replace('_', "-") })
}

fn redact_error(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(argument)) = error.get(ContextKind::InvalidArg)
        && let Some(redacted_argument) = redact_unknown_argument(argument, arguments)
    {
        error.insert(ContextKind::InvalidArg, ContextValue::String(redacted_argument));
        error.remove(ContextKind::Suggested);
    }
    error
}

/// Returns a replacement for `unknown_argument` if it may contain a password.
///
/// An argument is redacted if it follows `-P` or a password, or is a `key=value` part of an unquoted connection string.
fn redact_unknown_argument(unknown_argument: &str, arguments: &[OsString]) -> Option<String> {
    let follows_password = arguments.array_windows().any(|[before_previous, previous, current]| {
        current == unknown_argument && (previous == "-P" || before_previous == "--password")
    });
    if follows_password && !unknown_argument.starts_with("--") {
        return Some("...".into());
    }

    let (key, _) = unknown_argument.split_once('=')?;
    Some(format!("{key}=..."))
}
