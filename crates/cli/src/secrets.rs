//! Removes secrets from the command lines that are saved, planned or converted.

use tdferry_core::Result;
use tdferry_database::{is_secret_setting, redact_connection_string};

use crate::compat::command_line::{Flag, split_attached_value};

/// Returns the native `flag` without any secret, or `None` if the whole value is a secret.
pub fn redact_flag(flag: &Flag) -> Result<Option<Flag>> {
    match (flag.name.as_str(), flag.value.as_deref()) {
        ("password", _) => Ok(None),
        ("hadoop-property", Some(property)) if property.split('=').next().is_some_and(is_secret_setting) => Ok(None),
        ("connect", Some(url)) => {
            Ok(Some(Flag { name: flag.name.clone(), value: Some(redact_connection_string(url)?) }))
        }
        _ => Ok(Some(flag.clone())),
    }
}

/// Returns `arguments`, which are native flags, without secrets. Logs a warning if a secret was removed.
pub fn redact_flags(arguments: &[String]) -> Result<Vec<String>> {
    let mut redacted_arguments = Vec::new();

    for argument in arguments {
        let flag = Flag::parse(argument);
        match redact_flag(&flag)? {
            Some(redacted_flag) if redacted_flag == flag => redacted_arguments.push(argument.clone()),
            Some(redacted_flag) => redacted_arguments.push(redacted_flag.to_string()),
            None => {}
        }
    }

    if redacted_arguments != arguments {
        tracing::warn!("The password is not saved. Pass --password-file, or set TDFERRY_PASSWORD when the job runs.");
    }
    Ok(redacted_arguments)
}

/// The result of [`redact_arguments`].
#[derive(Default)]
pub struct Redaction<'a> {
    /// The arguments without secrets.
    pub arguments: Vec<String>,
    /// The original arguments that contained a secret.
    pub secret_arguments: Vec<&'a str>,
}

/// Removes the secrets from `arguments`, which are untranslated and may follow the grammar of any supported tool.
pub fn redact_arguments(arguments: &[String]) -> Result<Redaction<'_>> {
    let mut redaction = Redaction::default();
    let mut remaining_arguments = arguments.iter().map(String::as_str);

    while let Some(argument) = remaining_arguments.next() {
        let previous_flag = redaction.arguments.last().and_then(|previous| strip_dashes(previous));
        let is_property = is_property_flag(previous_flag);
        let (name, attached_value) = split_attached_value(argument);

        if let Some(offset) = find_connection_string(argument, previous_flag) {
            let (prefix, connection_string) = argument.split_at(offset);
            let redacted_argument = format!("{prefix}{}", redact_connection_string(connection_string)?);
            if redacted_argument != argument {
                redaction.secret_arguments.push(argument);
            }
            redaction.arguments.push(redacted_argument);
        } else if !is_secret_setting(name) || !(is_property || name.starts_with('-')) {
            redaction.arguments.push(argument.into());
        } else if attached_value.is_some() {
            if is_property {
                // The `-D` that precedes the property is also removed.
                redaction.arguments.pop();
            }
            redaction.secret_arguments.push(argument);
        } else {
            redaction.secret_arguments.extend(remaining_arguments.next());
        }
    }
    Ok(redaction)
}

/// Returns `argument` without its leading dashes, or `None` if it does not start with a dash.
fn strip_dashes(argument: &str) -> Option<&str> {
    Some(argument.strip_prefix('-')?.trim_start_matches('-'))
}

fn is_property_flag(flag_name: Option<&str>) -> bool {
    matches!(flag_name, Some("D" | "hadoop-property"))
}

/// Returns the byte offset of the connection string in `argument`, which follows the flag `previous_flag`.
fn find_connection_string(argument: &str, previous_flag: Option<&str>) -> Option<usize> {
    if previous_flag == Some("connect") {
        return Some(0);
    }
    if let Some((name, _)) = argument.split_once('=')
        && strip_dashes(name) == Some("connect")
    {
        return Some(name.len() + 1);
    }

    let offset = argument.to_ascii_lowercase().find("jdbc:")?;
    (offset == 0 || is_property_flag(previous_flag) || argument.starts_with('-')).then_some(offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_arguments(text: &str) -> Vec<String> {
        text.split('|').map(String::from).collect()
    }

    #[test]
    fn only_secrets_are_removed_from_untranslated_arguments() {
        let arguments = split_arguments(
            "-connect|DSN=x;PWD=a|--table|db.token|--where|t.pwd = 1|-D|a.password=b|--password|c|-m|1",
        );

        let redaction = redact_arguments(&arguments).unwrap();

        assert_eq!(redaction.arguments, split_arguments("-connect|DSN=x|--table|db.token|--where|t.pwd = 1|-m|1"));
        assert_eq!(redaction.secret_arguments, ["DSN=x;PWD=a", "a.password=b", "c"]);
    }
}
