//! A command line of native flags, which the Sqoop and TDCH translators build.

use std::{collections::BTreeMap, fmt};

use clap::{Arg, Command};
use tdferry_core::{Error, Result};

use crate::clap_support::{find_flag, is_repeatable, is_same_or_conflicting};

/// Splits `name=value` at the first `=`. If there is no `=`, all of `argument` is the name.
pub fn split_attached_value(argument: &str) -> (&str, Option<&str>) {
    match argument.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (argument, None),
    }
}

/// One untranslated argument, parsed as a flag.
#[derive(Clone, Copy)]
pub struct FlagArgument<'a> {
    /// The verbatim flag name, including its dashes.
    pub raw_name: &'a str,
    /// The value in the same argument, as in `--name=value`.
    pub attached_value: Option<&'a str>,
}

impl<'a> FlagArgument<'a> {
    /// Parses `--name` or `--name=value`, with any number of dashes.
    pub fn parse(argument: &'a str) -> Self {
        let (raw_name, attached_value) = split_attached_value(argument);

        Self { raw_name, attached_value }
    }

    /// Returns the name without its dashes.
    pub fn name(self) -> &'a str {
        self.raw_name.trim_start_matches('-')
    }
}

/// A native flag with its value. It is displayed as `--name` or `--name=value`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flag {
    /// The name, without dashes.
    pub name: String,
    /// The value, or `None` for a switch.
    pub value: Option<String>,
}

impl Flag {
    fn new(name: &str, value: Option<&str>) -> Self {
        Self { name: name.into(), value: value.map(Into::into) }
    }

    /// Parses `argument` in the `Display` format: `--name` or `--name=value`.
    pub fn parse(argument: &str) -> Self {
        let flag = FlagArgument::parse(argument);

        Self::new(flag.name(), flag.attached_value)
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(formatter, "--{}={value}", self.name),
            None => write!(formatter, "--{}", self.name),
        }
    }
}

/// An argument that was accepted but has no effect.
struct IgnoredArgument {
    description: String,
    reason: &'static str,
}

/// A subcommand with native flags.
pub struct CommandLine<'a> {
    /// The definition of the subcommand.
    pub command: &'a Command,
    /// Arguments that are passed to the parser after the flags: invalid arguments, and the arguments after `--`.
    pub trailing_arguments: Vec<String>,
    explicit_flags: Vec<Flag>,
    /// Flags that apply only if no explicit flag or earlier default conflicts with them.
    default_flags: Vec<Flag>,
    ignored_arguments: Vec<IgnoredArgument>,
}

impl<'a> CommandLine<'a> {
    /// Creates a command line for `command` with no flags.
    pub fn new(command: &'a Command) -> Self {
        Self {
            command,
            trailing_arguments: Vec::new(),
            explicit_flags: Vec::new(),
            default_flags: Vec::new(),
            ignored_arguments: Vec::new(),
        }
    }

    /// Returns true if the subcommand is `export`.
    pub fn is_export(&self) -> bool {
        self.command.get_name() == "export"
    }

    /// Returns true if there is an explicit flag called `name`.
    pub fn has_flag(&self, name: &str) -> bool {
        self.get_value(name).is_some()
    }

    /// Returns the value of the first explicit flag called `name`. The value of a switch is empty.
    pub fn get_value(&self, name: &str) -> Option<&str> {
        let flag = self.explicit_flags.iter().find(|flag| flag.name == name)?;

        Some(flag.value.as_deref().unwrap_or_default())
    }

    /// Removes the first explicit flag called `name`, and returns its value.
    pub fn remove_flag(&mut self, name: &str) -> Option<String> {
        let index = self.explicit_flags.iter().position(|flag| flag.name == name)?;

        Some(self.explicit_flags.remove(index).value.unwrap_or_default())
    }

    /// Adds `--name=value` as an explicit flag.
    pub fn add_value(&mut self, name: &str, value: &str) -> Result<()> {
        self.add_flag(Flag::new(name, Some(value)))
    }

    /// Adds `--name` as an explicit flag.
    pub fn add_switch(&mut self, name: &str) -> Result<()> {
        self.add_flag(Flag::new(name, None))
    }

    /// Adds `flag`. A flag that is not repeatable may be duplicated only with an equal value.
    fn add_flag(&mut self, flag: Flag) -> Result<()> {
        let Some(definition) = find_flag(self.command, &flag.name) else {
            let description = format!("--{} does not apply to {}", flag.name, self.command.get_name());
            return Err(Error::new_usage(description).with_hint("Remove the argument."));
        };

        if !is_repeatable(definition)
            && let Some(existing_flag) = self.explicit_flags.iter().find(|existing| existing.name == flag.name)
        {
            if *existing_flag == flag {
                return Ok(());
            }
            return Err(Error::new_usage(format!("--{} is specified twice, with different values", flag.name))
                .with_hint("Remove one of the two arguments."));
        }

        self.explicit_flags.push(flag);
        Ok(())
    }

    /// Adds a flag that applies unless an explicit flag or an earlier default conflicts with it.
    pub fn add_default(&mut self, name: &str, value: Option<&str>) {
        self.default_flags.push(Flag::new(name, value));
    }

    /// Records, once for each `description`, that an argument has no effect. `reason` is a complete sentence.
    pub fn record_ignored_argument(&mut self, description: &str, reason: &'static str) {
        if self.ignored_arguments.iter().all(|ignored| ignored.description != description) {
            self.ignored_arguments.push(IgnoredArgument { description: description.into(), reason });
        }
    }

    /// Returns the explicit flags, followed by the defaults that apply.
    pub fn resolve_flags(&self) -> Vec<Flag> {
        let mut flags = self.explicit_flags.clone();

        for default_flag in &self.default_flags {
            let Some(definition) = find_flag(self.command, &default_flag.name) else {
                continue;
            };
            let overrides_default = |other: &Arg| {
                let is_repetition = definition == other && is_repeatable(definition);
                is_same_or_conflicting(self.command, definition, other) && !is_repetition
            };

            if !flags.iter().filter_map(|flag| find_flag(self.command, &flag.name)).any(overrides_default) {
                flags.push(default_flag.clone());
            }
        }
        flags
    }

    /// Returns the arguments for the parser, starting with the name of the subcommand.
    pub fn to_arguments(&self) -> Vec<String> {
        let mut arguments = vec![self.command.get_name().to_owned()];
        arguments.extend(self.resolve_flags().iter().map(Flag::to_string));
        arguments.extend_from_slice(&self.trailing_arguments);
        arguments
    }

    /// Returns the log messages about ignored arguments, one for each distinct reason.
    pub fn format_notices(&self) -> Vec<String> {
        let mut descriptions_by_reason = BTreeMap::<&str, Vec<&str>>::new();
        for ignored in &self.ignored_arguments {
            descriptions_by_reason.entry(ignored.reason).or_default().push(&ignored.description);
        }

        descriptions_by_reason
            .into_iter()
            .map(|(reason, descriptions)| format!("No effect: {}. {reason}", descriptions.join(", ")))
            .collect()
    }
}
