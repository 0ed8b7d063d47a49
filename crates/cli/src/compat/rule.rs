//! The rules that map a flag of Sqoop or TDCH to an action. Every flag is supported, ignored or rejected.

use tdferry_core::{Error, ErrorContext, Result};

use super::command_line::CommandLine;

/// The suffix in [`FlagRule::names`] that marks a flag that takes no value.
const SWITCH_SUFFIX: char = '!';

/// A function that adds the native equivalent of a flag's value to a command line.
pub type Translator = fn(&mut CommandLine<'_>, &str) -> Result<()>;

/// The action that is applied to a Sqoop or TDCH flag.
#[derive(Clone, Copy)]
pub enum FlagAction {
    /// Passes the value to the native flag of this name.
    Rename(&'static str),
    /// Adds the native switch of this name if the value is `true`.
    Switch(&'static str),
    /// Calls a function. The text describes the function's effect in docs/compatibility.md.
    Translate(
        #[cfg_attr(not(test), expect(dead_code, reason = "only `doc_generator` reads the description"))] &'static str,
        Translator,
    ),
    /// Ignores a flag that cannot affect the data, and logs this reason.
    Ignore(&'static str),
    /// Fails with this hint, which states the reason and the alternative.
    Reject(&'static str),
}

impl FlagAction {
    /// Applies the action to `value`. `raw_name` is the verbatim flag name, and is used as the error context.
    pub fn apply_to(self, command_line: &mut CommandLine<'_>, raw_name: &str, value: &str) -> Result<()> {
        let result = match self {
            Self::Rename(name) => command_line.add_value(name, value),
            Self::Switch(name) => add_switch_if_true(command_line, name, value),
            Self::Translate(_, translate_value) => translate_value(command_line, value),
            Self::Ignore(reason) => {
                command_line.record_ignored_argument(raw_name, reason);
                Ok(())
            }
            Self::Reject(hint) => Err(Error::new_usage("tdferry does not support this flag").with_hint(hint)),
        };

        result.map_err(|error| error.with_context(ErrorContext::Flag(raw_name.into())))
    }
}

fn add_switch_if_true(command_line: &mut CommandLine<'_>, name: &str, value: &str) -> Result<()> {
    if parse_bool(value)? {
        command_line.add_switch(name)?;
    }
    Ok(())
}

/// Parses `true` or `false`, ignoring case and surrounding whitespace.
pub fn parse_bool(text: &str) -> Result<bool> {
    text.trim().to_ascii_lowercase().parse().map_err(|_| Error::new_usage("expected true or false"))
}

/// The subcommands that a rule applies to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuleScope {
    /// Every subcommand.
    All,
    /// Every subcommand except `export`.
    Import,
    /// Only `export`.
    Export,
}

/// The action for a set of flags.
pub struct FlagRule {
    /// The names without dashes, separated by whitespace. The name of a flag that takes no value ends in `!`.
    names: &'static str,
    /// The subcommands that the rule applies to.
    pub scope: RuleScope,
    /// The action for each of the flags.
    pub action: FlagAction,
}

impl FlagRule {
    /// Returns the names of the flags, without dashes.
    pub fn iter_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.names.split_whitespace().map(|name| name.trim_end_matches(SWITCH_SUFFIX))
    }

    /// Returns true if the rule applies to the flag `name` in the subcommand of `command_line`.
    pub fn is_match(&self, name: &str, command_line: &CommandLine<'_>) -> bool {
        let is_in_scope = match self.scope {
            RuleScope::All => true,
            RuleScope::Import => !command_line.is_export(),
            RuleScope::Export => command_line.is_export(),
        };

        is_in_scope && self.iter_names().any(|rule_name| rule_name == name)
    }

    /// Returns true if the flag `name` takes no value.
    pub fn is_switch(&self, name: &str) -> bool {
        self.names.split_whitespace().any(|rule_name| rule_name.strip_suffix(SWITCH_SUFFIX) == Some(name))
    }
}

/// Creates a rule with [`RuleScope::All`].
pub const fn build_rule(names: &'static str, action: FlagAction) -> FlagRule {
    FlagRule { names, scope: RuleScope::All, action }
}

/// Creates a rule with [`RuleScope::Import`].
pub const fn build_import_rule(names: &'static str, action: FlagAction) -> FlagRule {
    FlagRule { names, scope: RuleScope::Import, action }
}

/// Creates a rule with [`RuleScope::Export`].
pub const fn build_export_rule(names: &'static str, action: FlagAction) -> FlagRule {
    FlagRule { names, scope: RuleScope::Export, action }
}

/// Returns the names of all flags in `rules`, in any scope.
pub fn iter_names(rules: &[FlagRule]) -> impl Iterator<Item = &str> + Clone {
    rules.iter().flat_map(FlagRule::iter_names)
}

/// Returns true if any of `rules`, in any scope, has a flag called `name`.
pub fn has_name(rules: &[FlagRule], name: &str) -> bool {
    iter_names(rules).any(|rule_name| rule_name == name)
}

/// Returns the first of `rules` that applies to the flag `name` in the subcommand of `command_line`.
pub fn find_rule<'a>(rules: &'a [FlagRule], name: &str, command_line: &CommandLine<'_>) -> Option<&'a FlagRule> {
    rules.iter().find(|rule| rule.is_match(name, command_line))
}
