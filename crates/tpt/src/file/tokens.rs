//! Tokenizes Teradata DDL, and matches keywords in the tokens.

use tdferry_core::sql_lexer::{QuoteEscape, SqlToken, SqlTokenKind, tokenize_sql};

/// Returns the tokens of `ddl` from the first line that starts with CREATE, because a tool may have printed a heading
/// before it. If no line starts with CREATE, returns all tokens.
pub(super) fn tokenize_ddl(ddl: &str) -> Vec<SqlToken> {
    // SHOW TABLE ends its lines with CR.
    let ddl = ddl.replace("\r\n", "\n").replace('\r', "\n");

    let heading_line_count = ddl.split_inclusive('\n').position(starts_with_create).unwrap_or(0);
    let heading_length: usize = ddl.split_inclusive('\n').take(heading_line_count).map(str::len).sum();

    let mut tokens = tokenize_sql(&ddl[heading_length..], QuoteEscape::Doubled);
    for token in &mut tokens {
        token.line += heading_line_count;
    }
    tokens
}

fn starts_with_create(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("CREATE"))
}

/// A position in a sequence of tokens. Its methods take a phrase: the text of unquoted tokens, separated by spaces.
#[derive(Clone, Copy)]
pub(super) struct TokenCursor<'a> {
    remaining: &'a [SqlToken],
}

impl<'a> TokenCursor<'a> {
    pub(super) fn new(tokens: &'a [SqlToken]) -> Self {
        Self { remaining: tokens }
    }

    pub(super) fn starts_with(self, phrase: &str) -> bool {
        let mut tokens = self.remaining.iter();

        phrase.split(' ').all(|word| tokens.next().is_some_and(|token| token.matches(word)))
    }

    pub(super) fn contains(self, phrase: &str) -> bool {
        (0..self.remaining.len()).any(|index| Self::new(&self.remaining[index..]).starts_with(phrase))
    }

    /// Consumes `phrase` if the next tokens match it. Returns true on a match.
    pub(super) fn consume_phrase(&mut self, phrase: &str) -> bool {
        let is_next = self.starts_with(phrase);
        if is_next {
            self.remaining = &self.remaining[phrase.split(' ').count()..];
        }
        is_next
    }

    /// Consumes the first of `phrases` that matches the next tokens, and returns its index.
    pub(super) fn consume_any_phrase(&mut self, phrases: &[&str]) -> Option<usize> {
        phrases.iter().position(|phrase| self.consume_phrase(phrase))
    }

    /// Consumes and returns the next token.
    pub(super) fn consume_token(&mut self) -> Option<&'a SqlToken> {
        self.remaining.split_off_first()
    }

    /// Consumes the next token, and returns it in upper case if it is an unquoted word.
    pub(super) fn consume_keyword(&mut self) -> Option<String> {
        let token = self.consume_token()?;

        (token.kind == SqlTokenKind::Word).then(|| token.text.to_ascii_uppercase())
    }
}
