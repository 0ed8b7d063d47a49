//! Analyzes the user's SQL by its keywords, without parsing it. An ambiguous query is classified as unsplittable.

use tdferry_core::sql_lexer::{QuoteEscape, SqlTokenKind, tokenize_sql};

/// The placeholder in `--query` that each split replaces with its condition.
pub const CONDITIONS_PLACEHOLDER: &str = "$CONDITIONS";

const DML_KEYWORDS: [&str; 4] = ["INSERT", "UPDATE", "DELETE", "MERGE"];
const ROW_COMBINING_KEYWORDS: [&str; 8] =
    ["DISTINCT", "GROUP", "HAVING", "UNION", "INTERSECT", "EXCEPT", "MINUS", "NORMALIZE"];
const NONDETERMINISTIC_KEYWORDS: [&str; 9] =
    ["TOP", "SAMPLE", "TABLESAMPLE", "LIMIT", "OFFSET", "FETCH", "RANDOM", "OVER", "QUALIFY"];

/// The splittability of a query: where a split condition can be applied without changing the combined result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum QueryClass {
    /// Each result row derives from source rows that one condition selects, so `$CONDITIONS` can be used.
    RowByRow,
    /// The named construct combines rows, so only the result of the query can be split.
    CombinesRows(String),
    /// The named keyword can produce different results in two sessions, so the query cannot be split.
    Nondeterministic(String),
}

/// Returns the class of `query`.
pub fn classify_query(query: &str) -> QueryClass {
    let tokens = extract_structural_tokens(query);
    let mut class = QueryClass::RowByRow;
    // One entry for each open parenthesis, which is true once a SELECT has started inside it.
    let mut subquery_flags: Vec<bool> = Vec::new();

    for (index, token) in tokens.iter().enumerate() {
        match token.as_str() {
            "(" => subquery_flags.push(false),
            ")" => {
                subquery_flags.pop();
            }
            "SELECT" | "SEL" => {
                if let Some(is_subquery) = subquery_flags.last_mut() {
                    *is_subquery = true;
                }
            }
            CONDITIONS_PLACEHOLDER if subquery_flags.contains(&true) => {
                class = QueryClass::CombinesRows(format!("{CONDITIONS_PLACEHOLDER} in a subquery"));
            }
            "UNION" if tokens.get(index + 1).is_some_and(|next_token| next_token == "ALL") => {}
            word if NONDETERMINISTIC_KEYWORDS.contains(&word) => return QueryClass::Nondeterministic(word.into()),
            word if ROW_COMBINING_KEYWORDS.contains(&word) => class = QueryClass::CombinesRows(word.into()),
            _ => {}
        }
    }
    class
}

/// Returns true unless `sql` starts with a keyword that modifies rows or has more than one statement.
pub fn is_single_query(sql: &str) -> bool {
    let tokens = extract_structural_tokens(sql);
    let modifies_rows = tokens.first().is_some_and(|word| DML_KEYWORDS.contains(&word.as_str()));
    let has_second_statement = tokens.iter().skip_while(|token| *token != ";").any(|token| token != ";");

    !modifies_rows && !has_second_statement
}

/// Returns true if `sql` may contain a string literal with letters, whose case sensitivity depends on the session mode.
pub fn has_letters_in_string_literal(sql: &str) -> bool {
    // An apostrophe in an identifier or a comment breaks the alternation of SQL and literals. If that is possible,
    // every segment between two apostrophes is treated as a literal.
    let may_have_unpaired_apostrophe = sql.contains('"') || sql.contains("--") || sql.contains("/*");
    let step = if may_have_unpaired_apostrophe { 1 } else { 2 };

    let mut segments: Vec<_> = sql.split('\'').collect();
    segments.pop();

    segments.iter().skip(1).step_by(step).any(|segment| segment.contains(char::is_alphabetic))
}

/// Returns the unquoted words, parentheses and semicolons of `sql` in upper case.
fn extract_structural_tokens(sql: &str) -> Vec<String> {
    tokenize_sql(sql, QuoteEscape::Doubled)
        .into_iter()
        .filter(|token| match token.kind {
            SqlTokenKind::Word => true,
            SqlTokenKind::Symbol => matches!(token.text.as_str(), "(" | ")" | ";"),
            SqlTokenKind::Quoted => false,
        })
        .map(|token| token.text.to_uppercase())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keywords_outside_quotes_and_comments_affect_the_class() {
        let plain_query = "SELECT \"GROUP\", 'it''s distinct', top_id FROM t /* limit */ \
                           WHERE (a OR b) AND ($CONDITIONS) -- over\n UNION ALL SEL 1";
        let grouping_query = "select g from t where $CONDITIONS group by 1";
        let window_query = "SELECT DISTINCT rank()over(ORDER BY a) FROM t";
        let nested_query = "SELECT a FROM t WHERE g IN (SELECT g FROM u WHERE ($CONDITIONS))";

        assert_eq!(classify_query(plain_query), QueryClass::RowByRow);
        assert_eq!(classify_query(grouping_query), QueryClass::CombinesRows("GROUP".into()));
        assert_eq!(classify_query(window_query), QueryClass::Nondeterministic("OVER".into()));
        assert!(matches!(classify_query(nested_query), QueryClass::CombinesRows(_)));
    }
}
