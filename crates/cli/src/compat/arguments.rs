//! A cursor over untranslated arguments, which redacts possible passwords in error messages.

use clap::{Arg, Command};
use tdferry_core::{Error, Result};

use super::{
    command_line::{CommandLine, FlagArgument, split_attached_value},
    rule,
    sqoop_flags::{CONNECTOR_RULES, SQOOP_RULES},
    tdch_flags::TDCH_RULES,
};
use crate::clap_support::find_flag;

/// The placeholder in error messages for an argument for which [`is_joined_password`] is true.
pub const REDACTED_JOINED_PASSWORD: &str = "--password...";

/// Returns true if `argument` is `--password` directly followed by text, as when the space between them is missing.
pub fn is_joined_password(argument: &str) -> bool {
    let suffix = argument.trim_start_matches('-').strip_prefix("password");

    suffix.is_some_and(|suffix| !suffix.is_empty() && !suffix.starts_with('='))
}

/// An iterator over arguments that can also inspect consumed arguments.
pub struct ArgumentCursor<'a> {
    arguments: &'a [String],
    consumed_count: usize,
}

impl<'a> Iterator for ArgumentCursor<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let argument = self.arguments.get(self.consumed_count)?;
        self.consumed_count += 1;
        Some(argument)
    }
}

impl<'a> ArgumentCursor<'a> {
    /// Creates a cursor positioned before the first of `arguments`.
    pub fn new(arguments: &'a [String]) -> Self {
        Self { arguments, consumed_count: 0 }
    }

    /// Consumes the next argument unless it starts with `--`.
    pub fn take_optional_value(&mut self) -> Option<&'a str> {
        if self.arguments.get(self.consumed_count)?.starts_with("--") {
            return None;
        }
        self.next()
    }

    /// Returns the value attached to `flag`, or else consumes the next argument as the value.
    pub fn take_value(&mut self, flag: FlagArgument<'a>, command: &Command) -> Result<&'a str> {
        // If a shell variable expands to nothing, the next argument is another flag instead of the value.
        let value = flag.attached_value.or_else(|| self.next().filter(|argument| !is_known_flag(argument, command)));

        value.ok_or_else(|| {
            Error::new_usage(format!("{} requires a value", flag.raw_name))
                .with_hint("Check whether the argument expands an unset or empty shell variable.")
        })
    }

    /// Adds `flag`, a native flag that `definition` describes, to `command_line`, and consumes the flag's value.
    pub fn take_native_flag(
        &mut self,
        flag: FlagArgument<'a>,
        definition: &Arg,
        command_line: &mut CommandLine<'_>,
    ) -> Result<()> {
        let name = definition.get_long().unwrap_or_default();

        if !definition.get_action().takes_values() {
            if flag.attached_value.is_some() {
                return Err(Error::new_usage(format!("{} does not accept a value", flag.raw_name)));
            }
            return command_line.add_switch(name);
        }

        let is_value_optional = definition.get_num_args().is_some_and(|range| range.min_values() == 0);
        if is_value_optional && flag.attached_value.is_none() {
            return match self.take_optional_value() {
                Some(value) => command_line.add_value(name, value),
                None => command_line.add_switch(name),
            };
        }

        let value = self.take_value(flag, command_line.command)?;
        command_line.add_value(name, value)
    }

    /// Returns true if the current argument follows `-P` or a password, and so may be a password or a part of one.
    pub fn is_possible_password(&self) -> bool {
        !self.get_previous_argument(0).starts_with("--")
            && (["-P", "--password=", "-password="].contains(&self.get_previous_argument(1))
                || self.get_previous_argument(2).trim_start_matches('-') == "password")
    }

    /// Returns the current argument with possible secrets redacted, for use in an error message.
    pub fn redact_current_argument(&self) -> String {
        let argument = self.get_previous_argument(0);

        if self.is_possible_password() {
            "...".into()
        } else if is_joined_password(argument) {
            REDACTED_JOINED_PASSWORD.into()
        } else if let Some((key, _)) = argument.split_once('=') {
            format!("{key}=...")
        } else {
            argument.into()
        }
    }

    /// Returns the argument `distance` positions before the current one, or an empty string if there is none.
    fn get_previous_argument(&self, distance: usize) -> &'a str {
        self.consumed_count.checked_sub(distance + 1).map_or("", |index| &self.arguments[index])
    }
}

/// Returns true if `argument` is a long flag of `command`, Sqoop, a Sqoop connector or TDCH.
fn is_known_flag(argument: &str, command: &Command) -> bool {
    let (raw_name, _) = split_attached_value(argument);
    let name = raw_name.trim_start_matches('-').to_ascii_lowercase();
    let has_rule = || [SQOOP_RULES, CONNECTOR_RULES, TDCH_RULES].iter().any(|rules| rule::has_name(rules, &name));

    argument.starts_with('-') && name.len() > 1 && (find_flag(command, &name).is_some() || has_rule())
}
