//! A set of properties with the semantics of Hadoop's `Configuration`: `final` values and `${...}` substitution.

use std::{
    collections::{HashMap, HashSet},
    env,
    ops::Range,
};

use crate::user::get_process_user_name;

/// Hadoop's limit on the number of substitutions in one value.
const MAX_SUBSTITUTIONS: usize = 20;

/// A map of configuration properties, keyed by name.
#[derive(Debug, Clone, Default)]
pub(crate) struct Configuration {
    /// The values before substitution.
    raw_values: HashMap<String, String>,
    /// The properties that later files and overrides cannot change.
    final_names: HashSet<String>,
    /// The number of XML files read so far, which bounds recursive includes.
    pub(super) loaded_file_count: usize,
}

impl Configuration {
    /// Returns the value of `name` after substitution, or `None` if the property is absent or empty.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let mut value = self.raw_values.get(name).filter(|value| !value.is_empty())?.clone();

        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(reference) = find_innermost_reference(&value) else {
                break;
            };
            let variable_name = &value[reference.start + "${".len()..reference.end - "}".len()];
            let Some(replacement) = self.resolve_variable(variable_name) else {
                break;
            };
            value.replace_range(reference, &replacement);
        }
        Some(value)
    }

    /// Returns `metastore.{suffix}`, which Hive 3 introduced, or else `hive.metastore.{suffix}`.
    pub(crate) fn get_metastore_property(&self, suffix: &str) -> Option<String> {
        self.get(&format!("metastore.{suffix}")).or_else(|| self.get(&format!("hive.metastore.{suffix}")))
    }

    /// Iterates over the names and substituted values of the non-empty properties, in any order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (String, String)> {
        self.raw_values.keys().filter_map(|name| Some((name.clone(), self.get(name)?)))
    }

    /// Sets `name` to `value`, even if the property is final.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.raw_values.insert(name.into(), value.into());
    }

    /// Sets `name` to `value`, unless the property is final.
    pub(super) fn set_unless_final(&mut self, name: &str, value: &str) {
        if !self.final_names.contains(name) {
            self.set(name, value);
        }
    }

    /// Prevents later files and overrides from changing `name`.
    pub(super) fn mark_final(&mut self, name: String) {
        self.final_names.insert(name);
    }

    /// Sets each property of `overrides` that is not final.
    pub(super) fn apply_overrides(&mut self, overrides: &[(String, String)]) {
        for (name, value) in overrides {
            self.set_unless_final(name, value);
        }
    }

    /// Returns the replacement for `${name}`.
    fn resolve_variable(&self, name: &str) -> Option<String> {
        if let Some(expression) = name.strip_prefix("env.") {
            return resolve_environment_variable(expression);
        }
        if name == "user.name" {
            return Some(get_process_user_name());
        }
        self.raw_values.get(name).cloned()
    }
}

/// Returns the range of the first `${...}` in `value` without a nested reference, including its delimiters.
fn find_innermost_reference(value: &str) -> Option<Range<usize>> {
    let outermost_start = value.find("${")?;
    let closing_brace = outermost_start + value[outermost_start..].find('}')?;
    let start = value[..closing_brace].rfind("${")?;

    Some(start..closing_brace + 1)
}

/// Evaluates `NAME`, `NAME-default` (if the variable is unset) or `NAME:-default` (if it is unset or empty).
fn resolve_environment_variable(expression: &str) -> Option<String> {
    if let Some((name, default)) = expression.split_once(":-") {
        return Some(env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.into()));
    }
    if let Some((name, default)) = expression.split_once('-') {
        return Some(env::var(name).unwrap_or_else(|_| default.into()));
    }
    env::var(expression).ok()
}
