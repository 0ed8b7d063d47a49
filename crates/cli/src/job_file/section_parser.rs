//! Validates the settings of a section, converts them into arguments, and parses the arguments.

use clap::{
    Arg, Command,
    error::{ContextKind, ContextValue},
};
use tdferry_core::{Context, Error, Result, identifiers};

use crate::{
    clap_support::{find_flag, is_same_or_conflicting, to_usage_error},
    compat::command_line::Flag,
    config::{
        document::{Document, Section, Setting, SettingValue},
        variables::substitute_variables,
    },
    secrets::redact_arguments,
};

/// The top-level keys that apply to the run as a whole and are not inherited by its jobs.
pub const RUN_KEYS: [&str; 6] = ["max-sessions", "on-failure", "report", "metrics-file", "timeout", "dry-run"];

/// The flags that cannot be keys, because logging is initialized before any file is read.
const LOGGING_KEYS: [&str; 2] = ["verbose", "log-format"];

/// A section whose name is a subcommand.
pub struct JobSection {
    /// The name and the settings.
    pub section: Section,
    /// The native flags that were translated from a Sqoop or TDCH command line.
    pub translated_flags: Vec<String>,
}

impl From<Section> for JobSection {
    fn from(section: Section) -> Self {
        Self { section, translated_flags: Vec::new() }
    }
}

/// A setting that is bound to the flag of the same name.
struct BoundSetting<'a> {
    setting: &'a Setting,
    /// The long name of the flag, with its dashes.
    flag_name: String,
    takes_value: bool,
}

/// Parses the sections of one document.
pub struct SectionParser<'a> {
    /// The document, which provides the locations in error messages.
    pub document: Document,
    /// A parser, already built by `Command::build`, that has a subcommand for each section name.
    pub parser: Command,
    /// The variables from `--set`.
    pub variables: &'a [(String, String)],
}

impl SectionParser<'_> {
    /// Fails unless each of `settings` is allowed in a file and is a flag of at least one of `command_names`.
    pub fn check_settings(&self, settings: &[Setting], command_names: &[&str]) -> Result<()> {
        for setting in settings {
            let location = || self.document.format_location(setting.offset);

            check_allowed_in_file(setting).context(location)?;
            self.check_key_exists(&setting.key, command_names).context(location)?;
        }
        Ok(())
    }

    fn check_key_exists(&self, key: &str, command_names: &[&str]) -> Result<()> {
        if command_names.iter().any(|command_name| self.find_key_flag(command_name, key).is_some()) {
            return Ok(());
        }

        let hint = if RUN_KEYS.contains(&key) {
            format!("Move {key} above the first job.")
        } else {
            let commands = command_names.iter().filter_map(|command_name| self.parser.find_subcommand(command_name));
            let flags = commands.flat_map(Command::get_arguments).filter(|flag| is_valid_key(flag));
            let valid_keys: Vec<&str> = flags.filter_map(Arg::get_long).chain(RUN_KEYS).collect();
            identifiers::suggest_names(key, valid_keys.into_iter())
        };
        Err(Error::new_usage(format!("{key} is not a key of {}", command_names.join(" or "))).with_hint(hint))
    }

    fn find_key_flag(&self, command_name: &str, key: &str) -> Option<&Arg> {
        find_flag(self.parser.find_subcommand(command_name)?, key).filter(|flag| is_valid_key(flag))
    }

    /// Returns the value of `setting` with variables substituted. The items of a list are joined with commas.
    pub fn resolve_text(&self, setting: &Setting) -> Result<String> {
        Ok(self.resolve_items(setting)?.join(","))
    }

    /// Returns the items of `setting` with variables substituted. A value that is not a list is one item.
    pub fn resolve_items(&self, setting: &Setting) -> Result<Vec<String>> {
        let items = match &setting.value {
            SettingValue::Switch(is_enabled) => return Ok(vec![is_enabled.to_string()]),
            SettingValue::Text(text) => std::slice::from_ref(text),
            SettingValue::List(items) => items,
        };

        let resolved_items: Result<_> = items.iter().map(|item| substitute_variables(item, self.variables)).collect();
        resolved_items.context(|| self.document.format_location(setting.offset))
    }

    /// Converts `job` and the `shared_settings` that it inherits into arguments, and calls `parse_arguments` on them.
    ///
    /// A parse error is reported at the line of the setting that caused it, or else at the section header.
    pub fn parse_section<T>(
        &mut self,
        job: &JobSection,
        shared_settings: &[Setting],
        parse_arguments: impl FnOnce(&mut Command, Vec<String>) -> Result<T, clap::Error>,
    ) -> Result<T> {
        let bound_settings = self.bind_settings(job, shared_settings);

        let mut arguments = vec![job.section.name.clone()];
        arguments.extend_from_slice(&job.translated_flags);
        for bound_setting in &bound_settings {
            self.append_arguments(bound_setting, &mut arguments)?;
        }
        if job.section.name == "run" {
            // A placeholder for the required positional argument.
            arguments.push("file".into());
        }

        parse_arguments(&mut self.parser, arguments).map_err(|error| {
            let invalid_setting = find_invalid_setting(&error, &bound_settings);
            let offset = invalid_setting.map_or(job.section.offset, |setting| setting.offset);
            to_usage_error(&error).with_context(self.document.format_location(offset))
        })
    }

    /// Returns the `shared_settings` that `job` inherits, followed by the job's own settings.
    fn bind_settings<'a>(&self, job: &'a JobSection, shared_settings: &'a [Setting]) -> Vec<BoundSetting<'a>> {
        let bind_setting = |setting: &'a Setting, flag: &Arg| BoundSetting {
            setting,
            flag_name: format!("--{}", flag.get_long().unwrap_or_default()),
            takes_value: flag.get_action().takes_values(),
        };
        let mut bound_settings = Vec::new();

        for setting in shared_settings {
            if let Some(flag) = self.find_key_flag(&job.section.name, &setting.key)
                && !self.is_overridden(flag, job)
            {
                bound_settings.push(bind_setting(setting, flag));
            }
        }
        for setting in &job.section.settings {
            if let Some(flag) = self.find_key_flag(&job.section.name, &setting.key) {
                bound_settings.push(bind_setting(setting, flag));
            }
        }
        bound_settings
    }

    /// Returns true if `job` sets `shared_flag` itself, or enables a flag that conflicts with it.
    fn is_overridden(&self, shared_flag: &Arg, job: &JobSection) -> bool {
        let command_name = &job.section.name;
        let command = self.parser.find_subcommand(command_name).unwrap_or(&self.parser);

        let setting_flags = job.section.settings.iter().filter_map(|setting| {
            let flag = self.find_key_flag(command_name, &setting.key)?;
            (flag == shared_flag || setting.value != SettingValue::Switch(false)).then_some(flag)
        });
        let translated_flags = job
            .translated_flags
            .iter()
            .filter_map(|argument| self.find_key_flag(command_name, &Flag::parse(argument).name));

        setting_flags.chain(translated_flags).any(|flag| is_same_or_conflicting(command, flag, shared_flag))
    }

    fn append_arguments(&self, bound_setting: &BoundSetting<'_>, arguments: &mut Vec<String>) -> Result<()> {
        let BoundSetting { setting, flag_name, takes_value } = bound_setting;

        // For a flag that takes a value, `false` only removes the shared value.
        if setting.value == SettingValue::Switch(false) {
            return Ok(());
        }
        if flag_name == "--hadoop-property" {
            arguments.extend(self.resolve_items(setting)?.iter().map(|property| format!("{flag_name}={property}")));
            return Ok(());
        }

        let text = self.resolve_text(setting)?;
        if *takes_value {
            arguments.push(format!("{flag_name}={text}"));
        } else if text.eq_ignore_ascii_case("true") {
            arguments.push(flag_name.clone());
        } else if !text.eq_ignore_ascii_case("false") {
            return Err(Error::new_usage(format!("{} must be true or false", setting.key))
                .with_context(self.document.format_location(setting.offset)));
        }
        Ok(())
    }
}

fn is_valid_key(flag: &Arg) -> bool {
    !flag.is_hide_set() && flag.get_id() != "help"
}

/// Fails if `setting` is a logging flag or contains a password.
fn check_allowed_in_file(setting: &Setting) -> Result<()> {
    match (setting.key.as_str(), &setting.value) {
        (key, _) if LOGGING_KEYS.contains(&key) => Err(Error::new_usage(format!("{key} is not allowed in a job file"))
            .with_hint(format!("Pass --{key} to tdferry run."))),
        ("password", _) => Err(Error::new_usage("a job file must not contain a password")
            .with_hint("Set password-file, or password-env with a variable's name.")),
        ("connect", SettingValue::List(_)) => Err(Error::new_usage("connect must be a string, not a list")),
        ("connect", SettingValue::Text(url)) if has_literal_secret(&["--connect".into(), url.clone()]) => {
            Err(Error::new_usage("a job file must not contain a password")
                .with_hint("Remove the password from connect, and set password-file or password-env."))
        }
        _ => Ok(()),
    }
}

/// Returns true if `arguments` contain `--password`, or a secret that does not come from a variable.
///
/// Returns false for a malformed connection string, which is reported when the job is parsed.
pub fn has_literal_secret(arguments: &[String]) -> bool {
    if arguments.iter().any(|argument| Flag::parse(argument).name == "password") {
        return true;
    }

    // A URL with a variable may not parse before substitution, and that error would mask a secret in another argument.
    let literal_arguments: Vec<String> = arguments
        .iter()
        .map(|argument| if argument.contains("${") { String::new() } else { argument.clone() })
        .collect();

    redact_arguments(&literal_arguments)
        .is_ok_and(|redaction| redaction.secret_arguments.iter().any(|argument| !argument.is_empty()))
}

/// Returns the setting for the flag that `error` reports as invalid.
fn find_invalid_setting<'a>(error: &clap::Error, bound_settings: &[BoundSetting<'a>]) -> Option<&'a Setting> {
    let ContextValue::String(flag_usage) = error.get(ContextKind::InvalidArg)? else {
        return None;
    };
    let flag_name = flag_usage.split([' ', '=']).next()?;

    bound_settings.iter().find(|bound| bound.flag_name == flag_name).map(|bound| bound.setting)
}
