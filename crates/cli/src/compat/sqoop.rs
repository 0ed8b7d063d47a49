//! The translator for Sqoop's grammar, of which tdferry's native grammar is a subset.

use clap::{Arg, Command};
use tdferry_core::{Error, Result, identifiers};

use super::{
    arguments::{ArgumentCursor, REDACTED_JOINED_PASSWORD, is_joined_password},
    command_line::{CommandLine, Flag, FlagArgument},
    hadoop_options::GenericOptions,
    rule::{self, FlagAction, FlagRule, find_rule},
    sqoop_flags::{CONNECTOR_RULES, SQOOP_RULES},
    tdch,
    tdch_flags::{TDCH_RULES, TdchSetting},
};
use crate::clap_support::find_flag;

/// Sqoop's file format flags, in order of decreasing precedence.
const FORMAT_FLAGS: [&str; 4] = ["as-parquetfile", "as-avrodatafile", "as-textfile", "as-sequencefile"];

const DELIMITER_FLAGS: [&str; 5] =
    ["fields-terminated-by", "lines-terminated-by", "escaped-by", "enclosed-by", "optionally-enclosed-by"];

/// The flags for which enclosing double quotes may be part of the value.
const QUOTE_PRESERVING_FLAGS: [&str; 7] =
    ["password", "table", "columns", "split-by", "staging-table", "update-key", "merge-key"];

/// Translates `arguments`, which do not include the name of `command`, into native flags.
pub fn translate_arguments<'a>(command: &'a Command, arguments: &[String]) -> Result<CommandLine<'a>> {
    let mut translator = SqoopTranslator {
        cursor: ArgumentCursor::new(arguments),
        command_line: CommandLine::new(command),
        output_delimiters: CommandLine::new(command),
        generic_options: GenericOptions::default(),
        deferred_actions: Vec::new(),
        tdch_settings: Vec::new(),
        is_after_separator: false,
    };

    while let Some(argument) = translator.cursor.next() {
        translator.read_argument(argument)?;
    }
    translator.into_command_line()
}

/// An action that is applied after all native flags have been read, because it may inspect them.
struct DeferredAction<'a> {
    action: FlagAction,
    raw_name: &'a str,
    value: &'a str,
}

struct SqoopTranslator<'command, 'input> {
    cursor: ArgumentCursor<'input>,
    command_line: CommandLine<'command>,
    /// The output delimiter flags of a command that reads text. They are the defaults for the input delimiters.
    output_delimiters: CommandLine<'command>,
    generic_options: GenericOptions,
    deferred_actions: Vec<DeferredAction<'input>>,
    /// The flags of the Hortonworks connector, which uses TDCH's flag names.
    tdch_settings: Vec<TdchSetting>,
    /// Whether `--`, which introduces the connector's flags, has been read.
    is_after_separator: bool,
}

impl<'command, 'input> SqoopTranslator<'command, 'input> {
    fn read_argument(&mut self, argument: &'input str) -> Result<()> {
        if argument == "--" {
            self.read_separator();
            return Ok(());
        }
        if !argument.starts_with('-') {
            self.defer_rejection_to_parser();
            return Ok(());
        }

        let flag = parse_flag(argument);
        let native_flag = find_flag(self.command_line.command, flag.name());

        if let Some(rule) = self.find_rule(flag.name(), native_flag.is_some()) {
            let value = if rule.is_switch(flag.name()) { "" } else { self.take_unquoted_value(flag)? };
            self.deferred_actions.push(DeferredAction { action: rule.action, raw_name: flag.raw_name, value });
            return Ok(());
        }
        if let Some(definition) = native_flag {
            return self.read_native_flag(argument, flag, definition);
        }
        if self.generic_options.take_option(argument, &mut self.cursor, &mut self.command_line)? {
            return Ok(());
        }
        if self.is_after_separator && find_rule(TDCH_RULES, flag.name(), &self.command_line).is_some() {
            self.read_tdch_flag(flag);
            return Ok(());
        }

        self.check_misspelling(flag)?;
        self.defer_rejection_to_parser();
        Ok(())
    }

    /// Handles `--`. For `job`, the remaining arguments are the saved command and are translated later.
    fn read_separator(&mut self) {
        if self.command_line.command.get_name() == "job" {
            self.command_line.trailing_arguments.push("--".into());
            self.command_line.trailing_arguments.extend(self.cursor.by_ref().map(String::from));
        } else {
            self.is_after_separator = true;
        }
    }

    /// Returns the rule for `name`. A connector rule takes precedence over a native flag, but a Sqoop rule does not.
    fn find_rule(&self, name: &str, is_native: bool) -> Option<&'static FlagRule> {
        if self.is_after_separator
            && let Some(rule) = find_rule(CONNECTOR_RULES, name, &self.command_line)
        {
            return Some(rule);
        }
        if is_native { None } else { find_rule(SQOOP_RULES, name, &self.command_line) }
    }

    fn read_native_flag(&mut self, argument: &str, flag: FlagArgument<'input>, definition: &Arg) -> Result<()> {
        let name = flag.name();

        if DELIMITER_FLAGS.contains(&name) && find_flag(self.command_line.command, &format!("input-{name}")).is_some() {
            let value = self.take_unquoted_value(flag)?;
            return self.output_delimiters.add_value(name, value);
        }
        if ["help", "version"].contains(&definition.get_id().as_str()) {
            self.command_line.trailing_arguments.push(argument.into());
            return Ok(());
        }
        self.cursor.take_native_flag(flag, definition, &mut self.command_line)
    }

    /// Reads a flag of the Hortonworks connector, whose switches take an optional value.
    fn read_tdch_flag(&mut self, flag: FlagArgument<'input>) {
        let value = flag.attached_value.or_else(|| self.cursor.take_optional_value()).unwrap_or("true");

        self.tdch_settings.push(TdchSetting {
            name: flag.name().into(),
            raw_name: flag.raw_name.into(),
            value: value.into(),
        });
    }

    fn take_unquoted_value(&mut self, flag: FlagArgument<'input>) -> Result<&'input str> {
        self.cursor.take_value(flag, self.command_line.command).map(strip_double_quotes)
    }

    /// Passes the current argument, redacted, to the parser, which reports it together with the usage.
    fn defer_rejection_to_parser(&mut self) {
        self.command_line.trailing_arguments.push(self.cursor.redact_current_argument());
    }

    /// Fails with a suggestion if the unknown `flag` is similar to a known flag.
    ///
    /// The parser suggests only native flags, and only for an argument with two dashes.
    fn check_misspelling(&self, flag: FlagArgument<'_>) -> Result<()> {
        if self.cursor.is_possible_password() {
            return Ok(());
        }
        let command = self.command_line.command;

        let mut candidates: Vec<&str> = rule::iter_names(SQOOP_RULES).collect();
        if self.is_after_separator {
            candidates.extend(rule::iter_names(CONNECTOR_RULES));
            candidates.extend(rule::iter_names(TDCH_RULES));
        }
        candidates.extend(command.get_arguments().filter_map(Arg::get_long));
        candidates.retain(|candidate| *candidate != flag.name());

        let Some(suggestion) = identifiers::find_most_similar_name(flag.name(), candidates.into_iter()) else {
            return Ok(());
        };
        let displayed_name = if is_joined_password(flag.raw_name) { REDACTED_JOINED_PASSWORD } else { flag.raw_name };

        Err(Error::new_usage(format!("{displayed_name} is not a flag of {}", command.get_name()))
            .with_hint(format!("Did you mean --{suggestion}?")))
    }

    fn into_command_line(self) -> Result<CommandLine<'command>> {
        let mut command_line = self.command_line;

        for Flag { name, value } in self.output_delimiters.resolve_flags() {
            command_line.add_default(&format!("input-{name}"), value.as_deref());
        }
        normalize_values(&mut command_line)?;
        remove_ineffective_flags(&mut command_line);

        for DeferredAction { action, raw_name, value } in self.deferred_actions {
            action.apply_to(&mut command_line, raw_name, value)?;
        }

        let mut tdch_settings = self.generic_options.apply_to(&mut command_line)?;
        tdch_settings.extend(self.tdch_settings);
        tdch::apply_settings(tdch_settings, &mut command_line)?;

        Ok(command_line)
    }
}

/// Parses a flag whose value may be attached, as in `--name=value` or `-m4`.
fn parse_flag(argument: &str) -> FlagArgument<'_> {
    if let Some(mapper_count) = argument.strip_prefix("-m")
        && mapper_count.parse::<i64>().is_ok()
    {
        return FlagArgument { raw_name: "-m", attached_value: Some(mapper_count) };
    }
    FlagArgument::parse(argument)
}

/// Removes the double quotes that enclose `value`, unless it contains further double quotes.
fn strip_double_quotes(value: &str) -> &str {
    match value.strip_prefix('"').and_then(|remaining| remaining.strip_suffix('"')) {
        Some(content) if !content.contains('"') => content,
        _ => value,
    }
}

/// Strips enclosing double quotes from values and truncates delimiters to one character, as Sqoop does.
fn normalize_values(command_line: &mut CommandLine<'_>) -> Result<()> {
    let mut flags = command_line.resolve_flags();
    flags.retain(|flag| command_line.has_flag(&flag.name) && !QUOTE_PRESERVING_FLAGS.contains(&flag.name.as_str()));

    for Flag { name, value } in flags {
        let Some(raw_value) = value else {
            continue;
        };
        let mut value = strip_double_quotes(&raw_value);

        // A value that starts with a backslash or a caret is treated as an escape sequence, which the parser validates.
        if DELIMITER_FLAGS.contains(&name.trim_start_matches("input-"))
            && !value.starts_with(['\\', '^'])
            && let Some((second_character_offset, _)) = value.char_indices().nth(1)
        {
            let description = format!("all but the first character of --{name}");
            command_line.record_ignored_argument(&description, "As in Sqoop, a delimiter is one character.");
            value = &value[..second_character_offset];
        }

        if value != raw_value && command_line.remove_flag(&name).is_some() {
            command_line.add_value(&name, value)?;
        }
    }
    Ok(())
}

/// Removes the flags that Sqoop would ignore but the parser would reject.
fn remove_ineffective_flags(command_line: &mut CommandLine<'_>) {
    for (index, format_flag) in FORMAT_FLAGS.iter().enumerate() {
        if FORMAT_FLAGS[..index].iter().any(|preferred_flag| command_line.has_flag(preferred_flag)) {
            ignore_flag(command_line, format_flag, "As in Sqoop, another format flag takes precedence.");
        }
    }
    if command_line.has_flag("password-prompt") {
        ignore_flag(command_line, "password", "-P prompts for the password.");
    }
    if !command_line.has_flag("update-key") {
        ignore_flag(command_line, "update-mode", "--update-key is not specified.");
    }
    if !command_line.has_flag("staging-table") {
        ignore_flag(command_line, "clear-staging-table", "--staging-table is not specified.");
    }
    if command_line.get_value("num-mappers").is_some_and(|count| count.starts_with('-')) {
        ignore_flag(command_line, "num-mappers", "As in Sqoop, a negative mapper count means 4.");
    }
    if command_line.get_value("inline-lob-limit") == Some("0") {
        ignore_flag(command_line, "inline-lob-limit", "LOBs are always written inline.");
    }
}

/// Removes the flag `name` if it is present, and records `reason`.
fn ignore_flag(command_line: &mut CommandLine<'_>, name: &str, reason: &'static str) {
    if command_line.remove_flag(name).is_some() {
        command_line.record_ignored_argument(&format!("--{name}"), reason);
    }
}
