//! Splits a request into statements and tokens.

use crate::error::{Diagnostic, Result};

/// The operators and punctuation, longest first. Teradata accepts neither `%` nor `!=`.
const SYMBOLS: [&str; 18] =
    ["<>", "<=", ">=", "^=", "||", "(", ")", "[", "]", ",", ".", "*", "/", "+", "-", "=", "<", ">"];

/// The characters other than letters and digits that an unquoted identifier may contain.
const IDENTIFIER_PUNCTUATION: &str = "_$#";

/// A lexical token.
#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    /// A keyword or an unquoted identifier.
    Word(String),
    /// The contents of a double-quoted identifier.
    QuotedName(String),
    /// The contents of a string literal.
    Text(String),
    /// The hexadecimal digits of a byte literal such as `'00ff'XB`.
    Bytes(String),
    /// An unsigned numeric literal.
    Number(String),
    /// An operator or a punctuation mark.
    Symbol(&'static str),
    /// A parameter marker, numbered from 1 across the whole request.
    Parameter(usize),
}

/// The tokens of one statement.
#[derive(Default)]
pub struct TokenizedStatement {
    pub(super) tokens: Vec<Token>,
    /// The source text of each token.
    pub(super) lexemes: Vec<String>,
}

impl TokenizedStatement {
    /// Returns the number of parameter markers.
    pub fn count_parameters(&self) -> usize {
        self.tokens.iter().filter(|token| matches!(token, Token::Parameter(_))).count()
    }
}

/// Splits `request` into its non-empty statements. Fails if `request` has no statement.
pub fn tokenize_request(request: &str) -> Result<Vec<TokenizedStatement>> {
    let mut statements = Vec::new();
    let mut statement = TokenizedStatement::default();
    let mut parameter_count = 0;

    let mut remaining = request.trim_start();
    while let Some(first_character) = remaining.chars().next() {
        let consumed_length = if first_character == ';' {
            statements.push(std::mem::take(&mut statement));
            1
        } else if remaining.starts_with("--") {
            remaining.find('\n').unwrap_or(remaining.len())
        } else if remaining.starts_with("/*") {
            remaining.find("*/").ok_or_else(|| Diagnostic::new_syntax_error("unterminated comment: expected */"))?
                + "*/".len()
        } else {
            let (token, length) = scan_token(remaining, first_character, &mut parameter_count)?;
            statement.tokens.push(token);
            statement.lexemes.push(remaining[..length].into());
            length
        };
        remaining = remaining[consumed_length..].trim_start();
    }

    statements.push(statement);
    statements.retain(|statement| !statement.tokens.is_empty());
    if statements.is_empty() {
        return Err(Diagnostic::new_syntax_error("the request is empty"));
    }
    Ok(statements)
}

/// Returns the token at the start of `text` and its length in bytes.
fn scan_token(text: &str, first_character: char, parameter_count: &mut usize) -> Result<(Token, usize)> {
    if first_character == '?' {
        *parameter_count += 1;
        return Ok((Token::Parameter(*parameter_count), 1));
    }
    if matches!(first_character, '\'' | '"') {
        return scan_quoted_token(text, first_character);
    }
    if text.strip_prefix('.').unwrap_or(text).starts_with(|character: char| character.is_ascii_digit()) {
        let length = get_number_length(text);
        return Ok((Token::Number(text[..length].into()), length));
    }
    if first_character.is_alphabetic() || IDENTIFIER_PUNCTUATION.contains(first_character) {
        let is_delimiter =
            |character: char| !character.is_alphanumeric() && !IDENTIFIER_PUNCTUATION.contains(character);
        let length = text.find(is_delimiter).unwrap_or(text.len());
        return Ok((Token::Word(text[..length].into()), length));
    }

    match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
        Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
        None => Err(Diagnostic::new_syntax_error(format!("unexpected character '{first_character}'"))),
    }
}

/// Returns the quoted identifier, string or byte literal at the start of `text` and its length in bytes.
fn scan_quoted_token(text: &str, quote: char) -> Result<(Token, usize)> {
    // A doubled quote is scanned as the end of one quoted segment and the start of the next.
    let mut length = 0;
    while text[length..].starts_with(quote) {
        let build_error = || Diagnostic::new_syntax_error(format!("unterminated quoted token: expected {quote}"));
        length += 2 + text[length + 1..].find(quote).ok_or_else(build_error)?;
    }

    let contents = text[1..length - 1].replace(&format!("{quote}{quote}"), &quote.to_string());
    if quote == '"' {
        return Ok((Token::QuotedName(contents), length));
    }

    let suffix = text[length..].split(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_byte_literal = matches!(suffix.to_ascii_uppercase().as_str(), "XB" | "XBV" | "XBF")
        && contents.len().is_multiple_of(2)
        && contents.bytes().all(|byte| byte.is_ascii_hexdigit());

    Ok(if is_byte_literal { (Token::Bytes(contents), length + suffix.len()) } else { (Token::Text(contents), length) })
}

/// Returns the length of the numeric literal at the start of `text`.
fn get_number_length(text: &str) -> usize {
    let skip_digits = |offset: usize| offset + text[offset..].bytes().take_while(u8::is_ascii_digit).count();

    let integer_end = skip_digits(0);
    let mantissa_end = if text[integer_end..].starts_with('.') { skip_digits(integer_end + 1) } else { integer_end };
    let Some(exponent) = text[mantissa_end..].strip_prefix(['e', 'E']) else { return mantissa_end };

    let exponent_start = mantissa_end + 1 + usize::from(exponent.starts_with(['+', '-']));
    let exponent_end = skip_digits(exponent_start);
    if exponent_end > exponent_start { exponent_end } else { mantissa_end }
}
