//! Derives a Hadoop user name from the process or from a Kerberos principal.

use hadoop_native::security::user::User;
use regex::{Captures, Regex};

/// The syntax of an `auth_to_local` rule: `RULE:[count:format](filter)s/pattern/replacement/g/L`.
const RULE_SYNTAX: &str = concat!(
    r"RULE:\[(?<component_count>\d+):(?<format>[^\]]*)\]",
    r"(?:\((?<filter>[^)]*)\))?",
    r"(?:s/(?<pattern>[^/]*)/(?<replacement>[^/]*)/(?<global>g)?)?",
    r"/?(?<lowercase>L)?",
);

/// Returns the value of `HADOOP_USER_NAME`, or else the login name of the process.
pub(crate) fn get_process_user_name() -> String {
    User::get_user_info(None, false).effective_user.unwrap_or_default()
}

/// Applies the first of the `auth_to_local` `rules` that matches, or else returns the first component of `principal`.
pub(crate) fn map_principal_to_user_name(principal: &str, rules: &str) -> String {
    let (name, realm) = principal.split_once('@').unwrap_or((principal, ""));
    let components: Vec<_> = name.split('/').collect();

    let rule_regex = Regex::new(RULE_SYNTAX).expect("RULE_SYNTAX is a valid regular expression");
    let mapped_name = rule_regex.captures_iter(rules).find_map(|rule| apply_rule(&rule, &components, realm));

    mapped_name.unwrap_or_else(|| components[0].into())
}

/// Returns the user name that `rule` produces, or `None` if it does not match or has an invalid regular expression.
fn apply_rule(rule: &Captures<'_>, components: &[&str], realm: &str) -> Option<String> {
    if rule["component_count"].parse::<usize>().ok()? != components.len() {
        return None;
    }

    let mut user_name = rule["format"].replace("$0", realm);
    for (number, component) in (1..).zip(components) {
        user_name = user_name.replace(&format!("${number}"), component);
    }

    if let Some(filter) = rule.name("filter")
        && !Regex::new(&format!("^(?:{})$", filter.as_str())).ok()?.is_match(&user_name)
    {
        return None;
    }

    if let Some(pattern) = rule.name("pattern") {
        // For `replacen`, a limit of 0 means every match.
        let limit = if rule.name("global").is_some() { 0 } else { 1 };
        user_name = Regex::new(pattern.as_str()).ok()?.replacen(&user_name, limit, &rule["replacement"]).into();
    }

    if rule.name("lowercase").is_some() {
        user_name = user_name.to_lowercase();
    }
    Some(user_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn principal_is_mapped_by_the_first_matching_rule() {
        let rules = "RULE:[1:$1@$0](.*@AD.TEST)s/@.*///L\n RULE:[2:$1@$0](nn@.*)s/.*/hdfs/\nDEFAULT";

        for (principal, expected) in [("Etl@AD.TEST", "etl"), ("nn/a@X", "hdfs"), ("Etl/a@X", "Etl"), ("etl", "etl")] {
            assert_eq!(map_principal_to_user_name(principal, rules), expected);
        }
    }
}
