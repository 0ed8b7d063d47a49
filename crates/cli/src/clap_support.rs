//! Helpers that inspect a `clap::Command` and convert a `clap::Error`.

use clap::{Arg, ArgAction, ArgGroup, Command};
use tdferry_core::Error;

/// Returns the flag of `command` whose long name, alias or short name is `name`, which has no dashes.
pub fn find_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| {
        flag.get_long() == Some(name)
            || flag.get_short().is_some_and(|short_name| name.chars().eq([short_name]))
            || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
    })
}

/// Returns true if `flag` may be given more than once.
pub fn is_repeatable(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

/// Returns true if `left` and `right` are the same flag of `command`, or are mutually exclusive.
pub fn is_same_or_conflicting(command: &Command, left: &Arg, right: &Arg) -> bool {
    let is_exclusive_group_of_both = |group: &ArgGroup| {
        let is_member = |flag: &Arg| group.get_args().any(|id| id == flag.get_id());
        !group.clone().is_multiple() && is_member(left) && is_member(right)
    };

    left == right
        || command.get_groups().any(is_exclusive_group_of_both)
        || command.get_arg_conflicts_with(left).contains(&right)
        || command.get_arg_conflicts_with(right).contains(&left)
}

/// Returns the message of `error` on one line, without clap's usage summary and its hints about `--help`.
pub fn to_usage_error(error: &clap::Error) -> Error {
    let text = error.to_string();
    let first_paragraph = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");

    Error::new_usage(first_paragraph.split_whitespace().collect::<Vec<_>>().join(" "))
}
