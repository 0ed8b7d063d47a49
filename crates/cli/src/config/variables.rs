//! Variable substitution in the values of configuration files.

use tdferry_core::{Error, Result};

/// Replaces `${NAME}` and `${NAME:-default}` in `text`. `$${` becomes `${`, and any other `$` is literal.
///
/// A name is looked up in `variables`, where the last entry takes precedence, and then in the environment.
pub fn substitute_variables(text: &str, variables: &[(String, String)]) -> Result<String> {
    let mut output = String::new();
    let mut remaining = text;

    while let Some((literal, after_opening)) = remaining.split_once("${") {
        output += literal;
        if literal.ends_with('$') {
            output.push('{');
            remaining = after_opening;
            continue;
        }

        let Some((reference, after_closing)) = after_opening.split_once('}') else {
            return Err(Error::new_usage("a ${ has no closing }").with_hint("Write $${ for a literal ${."));
        };
        output += &resolve_reference(reference, variables)?;
        remaining = after_closing;
    }
    Ok(output + remaining)
}

/// Returns the value of `reference`, which is `NAME` or `NAME:-default`.
fn resolve_reference(reference: &str, variables: &[(String, String)]) -> Result<String> {
    let (name, default_value) = match reference.split_once(":-") {
        Some((name, default_value)) => (name, Some(default_value)),
        None => (reference, None),
    };
    let value = match variables.iter().rfind(|(variable_name, _)| variable_name == name) {
        Some((_, value)) => value.clone(),
        None => std::env::var(name).unwrap_or_default(),
    };

    // An empty value is treated as unset: it usually indicates a script bug, and would change a path or a filter.
    if !value.is_empty() {
        return Ok(value);
    }
    default_value.map(String::from).ok_or_else(|| {
        Error::new_usage(format!("${{{name}}} has no value")).with_hint(format!(
            "Pass --set {name}=... or set {name} in the environment. ${{{name}:-}} allows an empty value."
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substitution_is_not_recursive_and_applies_defaults() {
        let variables = [("day".into(), "${x}".into()), ("empty".into(), String::new())];

        let output = substitute_variables("a${day}/$CONDITIONS $${day} ${empty:-b}${empty:-}", &variables).unwrap();

        assert_eq!(output, "a${x}/$CONDITIONS ${day} b");
    }

    #[test]
    fn empty_unset_and_malformed_references_fail() {
        let variables = [("day".into(), "1".into()), ("empty".into(), String::new())];

        for text in ["${empty}", "${day", "${}", "${tdferry_unset}"] {
            assert!(substitute_variables(text, &variables).is_err(), "{text}");
        }
    }
}
