//! The site's defaults file, which sets the default values of a few flags.

use std::path::PathBuf;

use clap::Command;
use tdferry_core::{Context, Error, Result, identifiers};

use super::{
    document::{Document, Setting, SettingValue},
    variables::substitute_variables,
};
use crate::clap_support::to_usage_error;

const PATH_VARIABLE: &str = "TDFERRY_DEFAULTS";
const DEFAULT_PATH: &str = "/etc/tdferry/defaults.toml";

/// Each allowed key with the name of its flag. None of these flags can change which rows or values are transferred.
const FLAGS_BY_KEY: [(&str, &str); 9] = [
    ("streaming-jar", "streaming-jar"),
    ("tbuild", "tbuild"),
    ("driver", "odbc-driver"),
    ("runner", "runner"),
    ("memory", "memory"),
    ("state-dir", "state-dir"),
    ("temp-dir", "temp-dir"),
    ("log-format", "log-format"),
    ("query-band", "query-band"),
];

/// Sets the flag defaults of `command` from the site's defaults file, if that file exists.
pub fn apply_site_defaults(mut command: Command) -> Result<Command> {
    let Some(path) = find_defaults_file() else {
        return Ok(command);
    };
    let document = Document::read_file(&path)?;
    let content = document.parse_content()?;

    if let Some(section) = content.sections.first() {
        return Err(Error::new_usage("the defaults file cannot have sections")
            .with_context(document.format_location(section.offset))
            .with_hint("Remove that line."));
    }

    for setting in &content.settings {
        command = apply_default(command, setting).context(|| document.format_location(setting.offset))?;
    }
    Ok(command)
}

fn find_defaults_file() -> Option<PathBuf> {
    match std::env::var_os(PATH_VARIABLE) {
        Some(path) if !path.is_empty() => Some(path.into()),
        _ => Some(PathBuf::from(DEFAULT_PATH)).filter(|path| path.exists()),
    }
}

/// Makes `setting` the default of its flag in `command` and in every subcommand.
fn apply_default(command: Command, setting: &Setting) -> Result<Command> {
    let entry = FLAGS_BY_KEY.into_iter().find(|&(key, flag_name)| setting.key == key || setting.key == flag_name);
    let (Some((_, flag_name)), SettingValue::Text(raw_value)) = (entry, &setting.value) else {
        return Err(Error::new_usage(format!("{} is an unsupported default key or value", setting.key))
            .with_hint(identifiers::suggest_names(&setting.key, FLAGS_BY_KEY.iter().map(|(key, _)| *key))));
    };

    let value = substitute_variables(raw_value, &[])?;
    validate_value(&command, flag_name, &value)?;

    let set_default = |command: Command| {
        command.mut_args(|flag| if flag.get_long() == Some(flag_name) { flag.default_value(&value) } else { flag })
    };
    Ok(set_default(command).mut_subcommands(set_default))
}

/// Parses `value` with the flag called `flag_name`, so that an invalid default is reported with its line number.
fn validate_value(command: &Command, flag_name: &str, value: &str) -> Result<()> {
    let mut all_flags = command.get_subcommands().flat_map(Command::get_arguments).chain(command.get_arguments());

    if let Some(flag) = all_flags.find(|flag| flag.get_long() == Some(flag_name)) {
        let parser = Command::new("").no_binary_name(true).arg(flag.clone());
        parser.try_get_matches_from([format!("--{flag_name}={value}")]).map_err(|error| to_usage_error(&error))?;
    }
    Ok(())
}
