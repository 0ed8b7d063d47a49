//! Splits SQL text into tokens. The lexer recognizes quotes and comments, but does not parse the grammar.

/// The lexical class of a [`SqlToken`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SqlTokenKind {
    /// A keyword, an unquoted identifier or a run of digits.
    Word,
    /// Text in single or double quotes: a string literal or a quoted identifier.
    Quoted,
    /// Any other single character, such as a parenthesis.
    Symbol,
}

/// The method by which a dialect escapes a quote character inside quoted text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuoteEscape {
    /// The quote is doubled, as in standard SQL and Teradata.
    Doubled,
    /// The quote follows a backslash, as in HiveQL.
    Backslash,
}

/// One token of SQL text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SqlToken {
    /// The lexical class.
    pub kind: SqlTokenKind,
    /// The text, without enclosing quotes. Doubled quotes are decoded; the caller decodes backslash escapes.
    pub text: String,
    /// The byte offset of the token's first character.
    pub offset: usize,
    /// The number of the line on which the token starts, from 1.
    pub line: usize,
}

impl SqlToken {
    /// Returns true if the token is unquoted and equals `text`, ignoring ASCII case.
    pub fn matches(&self, text: &str) -> bool {
        self.kind != SqlTokenKind::Quoted && self.text.eq_ignore_ascii_case(text)
    }
}

/// Returns the tokens of `sql` without whitespace and comments. An unterminated quote or comment extends to the end of
/// `sql`.
pub fn tokenize_sql(sql: &str, quote_escape: QuoteEscape) -> Vec<SqlToken> {
    let mut tokens = Vec::new();
    let mut offset = 0;
    let mut line = 1;

    while let Some(first_character) = sql[offset..].chars().next() {
        let remaining = &sql[offset..];

        let length = if first_character.is_whitespace() {
            first_character.len_utf8()
        } else if let Some(comment_length) = measure_comment(remaining) {
            comment_length
        } else {
            let (kind, text, length) = read_token(remaining, first_character, quote_escape);
            tokens.push(SqlToken { kind, text, offset, line });
            length
        };

        line += remaining[..length].matches('\n').count();
        offset += length;
    }
    tokens
}

/// Returns the byte length of the comment at the start of `text`, or `None` if there is no comment.
fn measure_comment(text: &str) -> Option<usize> {
    for (opening, closing) in [("--", "\n"), ("/*", "*/")] {
        if let Some(body) = text.strip_prefix(opening) {
            let body_length = body.find(closing).map_or(body.len(), |index| index + closing.len());
            return Some(opening.len() + body_length);
        }
    }
    None
}

/// Returns the kind, the decoded text and the byte length of the token that `text` starts with.
fn read_token(text: &str, first_character: char, quote_escape: QuoteEscape) -> (SqlTokenKind, String, usize) {
    if matches!(first_character, '\'' | '"') {
        let (content, length) = read_quoted_text(text, first_character, quote_escape);
        return (SqlTokenKind::Quoted, content, length);
    }

    if is_word_character(first_character) {
        let length = text.find(|character| !is_word_character(character)).unwrap_or(text.len());
        return (SqlTokenKind::Word, text[..length].to_owned(), length);
    }

    (SqlTokenKind::Symbol, first_character.to_string(), first_character.len_utf8())
}

/// Returns the content of the quoted text that `text` starts with, and its byte length including the quotes.
fn read_quoted_text(text: &str, quote: char, quote_escape: QuoteEscape) -> (String, usize) {
    let mut content = String::new();
    let mut characters = text.char_indices().skip(1).peekable();

    while let Some((index, character)) = characters.next() {
        if character == quote {
            let is_doubled =
                quote_escape == QuoteEscape::Doubled && characters.next_if(|&(_, next)| next == quote).is_some();
            if !is_doubled {
                return (content, index + 1);
            }
        }
        content.push(character);

        if character == '\\'
            && quote_escape == QuoteEscape::Backslash
            && let Some((_, escaped_character)) = characters.next()
        {
            content.push(escaped_character);
        }
    }
    (content, text.len())
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '#')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokenize_to_texts(sql: &str, quote_escape: QuoteEscape) -> Vec<String> {
        tokenize_sql(sql, quote_escape).into_iter().map(|token| token.text).collect()
    }

    #[test]
    fn comments_are_skipped_and_lines_are_counted() {
        let tokens = tokenize_sql("a -- 'x\n/* \"y\n */ $b#1)", QuoteEscape::Doubled);

        let summary: Vec<_> = tokens.iter().map(|token| (token.kind, token.text.as_str(), token.line)).collect();
        assert_eq!(
            summary,
            [(SqlTokenKind::Word, "a", 1), (SqlTokenKind::Word, "$b#1", 3), (SqlTokenKind::Symbol, ")", 3)]
        );
    }

    #[test]
    fn quotes_are_escaped_as_the_dialect_defines() {
        assert_eq!(tokenize_to_texts(r#"'it''s' "a""b" 'c\' d"#, QuoteEscape::Doubled), ["it's", "a\"b", "c\\", "d"]);
        assert_eq!(tokenize_to_texts(r"'it\'s' '\\' d", QuoteEscape::Backslash), [r"it\'s", r"\\", "d"]);
    }

    #[test]
    fn unterminated_quote_and_comment_extend_to_end_of_input() {
        assert_eq!(tokenize_to_texts("a 'b c", QuoteEscape::Doubled), ["a", "b c"]);
        assert_eq!(tokenize_to_texts("a /* b", QuoteEscape::Doubled), ["a"]);
    }
}
