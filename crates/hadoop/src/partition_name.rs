//! Formats and parses partition names, `key=value/key=value`, which are also the partitions' relative paths.
//!
//! This is the only module that escapes partition names.

use std::fmt::Write;

use percent_encoding::percent_decode_str;

/// The value that represents NULL unless `hive.exec.default.partition.name` is set.
pub(crate) const DEFAULT_NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The characters that Hive escapes, in addition to the ASCII control characters.
const ESCAPED_CHARACTERS: &str = "\"#%'*/:=?[\\]^{";

/// Returns the name of the partition with the given keys and values, outermost first.
pub fn format_name<'a>(keys_and_values: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let components: Vec<_> = keys_and_values
        .into_iter()
        .map(|(key, value)| format!("{}={}", escape_component(key), escape_component(value)))
        .collect();

    components.join("/")
}

/// Returns the unescaped values of `partition_name`, outermost first. A component without `=` has an empty value.
pub fn parse_values(partition_name: &str) -> Vec<String> {
    partition_name.split('/').map(parse_component_value).collect()
}

fn parse_component_value(component: &str) -> String {
    let (_key, escaped_value) = component.split_once('=').unwrap_or_default();

    percent_decode_str(escaped_value).decode_utf8_lossy().into()
}

/// Percent-encodes the characters of `text` that Hive escapes in a path component.
pub fn escape_component(text: &str) -> String {
    let mut escaped_text = String::new();

    for character in text.chars() {
        if character.is_ascii_control() || ESCAPED_CHARACTERS.contains(character) {
            write!(escaped_text, "%{:02X}", u32::from(character)).expect("writing to a String cannot fail");
        } else {
            escaped_text.push(character);
        }
    }
    escaped_text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn name_is_escaped_as_in_hive() {
        assert_eq!(format_name([("a", "../x y}é"), ("b", "1:2\n%")]), "a=..%2Fx y}é/b=1%3A2%0A%25");
    }

    proptest! {
        #[test]
        fn values_round_trip_in_one_component_each(outer_value in "[ -~\\n\u{e9}]*", inner_value in ".*") {
            let name = format_name([("k", outer_value.as_str()), ("l", inner_value.as_str())]);

            prop_assert_eq!(name.matches('/').count(), 1);
            prop_assert_eq!(parse_values(&name), [outer_value, inner_value]);
        }
    }
}
