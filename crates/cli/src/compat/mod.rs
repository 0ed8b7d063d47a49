//! Translates Sqoop's and TDCH's command lines into tdferry's native flags, so that one parser validates them all.

mod arguments;
pub mod command_line;
#[cfg(test)]
mod doc_generator;
mod hadoop_options;
mod options_file;
mod reasons;
mod rule;
mod sqoop;
mod sqoop_flags;
pub mod sqoop_job_parser;
mod sqoop_job_properties;
mod tdch;
mod tdch_flags;

use clap::Command;
use tdferry_core::{Error, Result};

use command_line::{CommandLine, split_attached_value};

/// The subcommands that TDCH's arguments may follow. `jar` is for scripts that ran `hadoop jar`.
pub const TDCH_COMMANDS: [&str; 2] = ["tdch", "jar"];

/// The subcommands that do not follow Sqoop's grammar, and are therefore never translated.
const UNTRANSLATED_COMMANDS: [&str; 9] =
    ["run", "man-pages", "listen", "plan", "run-split", "publish", "convert", "help", "completions"];

/// A Sqoop tool that has no equivalent in tdferry.
struct UnsupportedTool {
    name: &'static str,
    hint: &'static str,
}

const UNSUPPORTED_TOOLS: [UnsupportedTool; 3] = [
    UnsupportedTool { name: "codegen", hint: "tdferry does not use generated classes. Remove this step." },
    UnsupportedTool { name: "metastore", hint: "To share saved jobs, set --state-dir to a directory on HDFS." },
    UnsupportedTool { name: "import-mainframe", hint: "tdferry reads only databases." },
];

/// Translates `arguments` into native flags, or returns `None` if `parser` should receive them unchanged.
///
/// `parser` must have been built, so that each subcommand includes the global flags.
pub fn translate_arguments<'a>(parser: &'a Command, arguments: &[String]) -> Result<Option<CommandLine<'a>>> {
    if is_untranslated_command(parser, arguments) {
        return Ok(None);
    }

    let mut arguments = options_file::expand_options_files(arguments)?;
    let Some(tool_index) = find_tool_index(parser, &arguments) else {
        return Ok(None);
    };
    // The global flags before the tool name are translated together with the flags after it.
    let tool_name = arguments.remove(tool_index);

    if TDCH_COMMANDS.contains(&tool_name.as_str()) {
        if arguments.iter().all(|argument| argument == "-h" || argument == "--help") {
            return Ok(None);
        }
        // TDCH's class name must come first, so the global flags move to the end.
        arguments.rotate_left(tool_index);
        return tdch::translate_arguments(parser, &arguments).map(Some);
    }

    if let Some(command) = parser.find_subcommand(&tool_name) {
        return sqoop::translate_arguments(command, &arguments).map(Some);
    }

    let hint = find_unsupported_tool(&tool_name).map_or("", |tool| tool.hint);
    Err(Error::new_usage(format!("tdferry has no {tool_name} tool")).with_hint(hint))
}

/// Returns true if `arguments` refer to a file that contains further arguments or Hadoop properties.
pub fn has_argument_files(arguments: &[String]) -> bool {
    arguments.iter().filter(|argument| argument.starts_with('-')).any(|argument| {
        let (name, _) = split_attached_value(argument.trim_start_matches('-'));
        hadoop_options::FILE_OPTIONS.contains(&name) || name == options_file::FLAG.trim_start_matches('-')
    })
}

fn is_untranslated_command(parser: &Command, arguments: &[String]) -> bool {
    let Some(tool_index) = find_tool_index(parser, arguments) else {
        return false;
    };
    // An options file may name the tool. After `--options-file`, an argument such as `run` is the value of a flag.
    let follows_options_file = arguments[..tool_index].iter().any(|argument| argument.starts_with(options_file::FLAG));

    UNTRANSLATED_COMMANDS.contains(&arguments[tool_index].as_str()) && !follows_options_file
}

/// Returns the index of the first argument that names a subcommand, TDCH or an unsupported Sqoop tool.
fn find_tool_index(parser: &Command, arguments: &[String]) -> Option<usize> {
    arguments.iter().position(|argument| {
        parser.find_subcommand(argument).is_some()
            || TDCH_COMMANDS.contains(&argument.as_str())
            || find_unsupported_tool(argument).is_some()
    })
}

fn find_unsupported_tool(name: &str) -> Option<&'static UnsupportedTool> {
    UNSUPPORTED_TOOLS.iter().find(|tool| tool.name == name)
}
