//! Matches the identifiers that users enter, and maps source identifiers to valid Hive identifiers.

/// The Jaro-Winkler similarity above which a name is suggested as a correction.
const SIMILARITY_THRESHOLD: f64 = 0.85;
/// The maximum number of names that a hint lists.
const MAX_LISTED_NAMES: usize = 20;

/// Returns true if `left` and `right` differ at most in letter case.
pub fn eq_ignore_case(left: &str, right: &str) -> bool {
    left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
}

/// Returns the index of `requested_name` in `names`. An exact match takes precedence over a case-insensitive one.
pub fn find_index<'a>(requested_name: &str, mut names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let exact_index = names.clone().position(|name| name == requested_name);

    exact_index.or_else(|| names.position(|name| eq_ignore_case(name, requested_name)))
}

/// Like `find_index`, but falls back to the only name that has the same Hive name as `requested_name`, or that
/// differs from it only in whitespace and punctuation.
pub fn find_normalized_index<'a>(requested_name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    if let Some(index) = find_index(requested_name, names.clone()) {
        return Some(index);
    }
    if let Some(index) = find_unique_index(requested_name, names.clone(), to_hive_column_name) {
        return Some(index);
    }
    if requested_name.is_ascii()
        && let Some(index) = find_unique_index(requested_name, names.clone(), to_hive_table_name)
    {
        return Some(index);
    }
    find_unique_index(requested_name, names, |name| to_hive_column_name(name).replace('_', ""))
}

/// Returns the index of the only name that `normalize` maps to the same non-empty text as `requested_name`.
fn find_unique_index<'a>(
    requested_name: &str,
    names: impl Iterator<Item = &'a str>,
    normalize: fn(&str) -> String,
) -> Option<usize> {
    let normalized_name = normalize(requested_name);
    if normalized_name.is_empty() {
        return None;
    }

    let mut matches = names.enumerate().filter(|(_, name)| normalize(name) == normalized_name);
    let (index, _) = matches.next()?;
    matches.next().is_none().then_some(index)
}

/// Returns the entry of `names` that is most similar to `requested_name`, if it exceeds `SIMILARITY_THRESHOLD`.
pub fn find_most_similar_name<'a>(requested_name: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let lowercase_name = requested_name.to_lowercase();

    names
        .map(|name| (strsim::jaro_winkler(&lowercase_name, &name.to_lowercase()), name))
        .filter(|(similarity, _)| *similarity > SIMILARITY_THRESHOLD)
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map(|(_, name)| name)
}

/// Returns the hint for a `requested_name` that is not in `names`: the most similar name, or else up to
/// `MAX_LISTED_NAMES` of `names`.
pub fn suggest_names<'a>(requested_name: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    if let Some(similar_name) = find_most_similar_name(requested_name, names.clone()) {
        return format!("Did you mean {similar_name}?");
    }

    let listed_names: Vec<_> = names.take(MAX_LISTED_NAMES + 1).collect();
    if listed_names.is_empty() {
        "The list of valid names is empty.".into()
    } else if listed_names.len() > MAX_LISTED_NAMES {
        format!("Choose from {}, ...", listed_names[..MAX_LISTED_NAMES].join(", "))
    } else {
        format!("Choose from {}.", listed_names.join(", "))
    }
}

/// Returns `name` in lower case, with `_` for each character that is not a letter or a digit.
pub fn to_hive_column_name(name: &str) -> String {
    name.chars()
        .flat_map(char::to_lowercase)
        .map(|character| if character.is_alphanumeric() { character } else { '_' })
        .collect()
}

/// Like `to_hive_column_name`, but also replaces non-ASCII characters, which the metastore rejects in table names.
pub fn to_hive_table_name(name: &str) -> String {
    to_hive_column_name(name).chars().map(|character| if character.is_ascii() { character } else { '_' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_match_takes_precedence_over_case_insensitive_match() {
        assert_eq!(find_index("id", ["ID", "id"].into_iter()), Some(1));
        assert_eq!(find_index("größe", ["a", "GRÖßE"].into_iter()), Some(1));
        assert_eq!(find_index("x", ["a"].into_iter()), None);
    }

    #[test]
    fn special_characters_become_underscores() {
        assert_eq!(to_hive_column_name("Net Amt.$ (Größe)"), "net_amt____größe_");
        assert_eq!(to_hive_table_name("Café#1"), "caf__1");
    }

    #[test]
    fn hint_suggests_the_most_similar_name_or_lists_the_names() {
        assert_eq!(suggest_names("eff_tps", ["ID", "EFF_TSP"].into_iter()), "Did you mean EFF_TSP?");
        assert_eq!(suggest_names("zzz", ["ID", "EFF_TSP"].into_iter()), "Choose from ID, EFF_TSP.");
    }
}
