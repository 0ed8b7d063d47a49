//! The parser's state, and the primitives that consume tokens and resolve object names.
//!
//! A phrase is a sequence of keywords and symbols separated by single spaces, such as `"ROW_NUMBER ( ) OVER"`.
//! `is_at` tests for a phrase, `accept` consumes it if it is present, and `expect` fails if it is absent.

use super::{
    Query,
    lexer::{Token, TokenizedStatement},
    scope::Relation,
};
use crate::{
    catalog::CatalogObject,
    context::SessionContext,
    error::{Diagnostic, Result, code},
    value::Truncation,
};

/// The more common of Teradata's reserved words, none of which may be an unquoted identifier.
const RESERVED_WORDS: &str = "\
    ABORT ABS ACCOUNT ADD ADMIN AFTER ALIAS ALL ALTER AMP AND ANY AS ASC AT AVG BEFORE BEGIN BETWEEN BIGINT BLOB \
    BOTH BT BY BYTE BYTEINT BYTES CALL CASE CASESPECIFIC CAST CD CHAR CHARACTER CHARS CHECK CLASS CLOB CLOSE CM \
    COALESCE COLUMN COMMENT COMMIT COMPRESS CONSTRAINT COUNT CREATE CROSS CS CT CURRENT CURRENT_DATE CURRENT_TIME \
    CURRENT_TIMESTAMP CV DATABASE DATE DAY DEC DECIMAL DEFAULT DEL DELETE DESC DISTINCT DOUBLE DROP EACH ELSE END EQ \
    ERROR ESCAPE ET EXCEPT EXISTS EXTRACT FALLBACK FIRST FLOAT FOR FOREIGN FORMAT FROM FULL GE GRANT GRAPHIC GROUP \
    GT HASH HAVING HELP HOUR IN INDEX INNER INS INSERT INT INTEGER INTERSECT INTERVAL INTO IS JOIN KEY LE LEADING \
    LEFT LIKE LIMIT LOCK LOCKING LOG LONG LOWER LT MAX MERGE MIN MINUS MINUTE MOD MODE MONTH MULTISET NE NEW NO NOT \
    NULL NUMBER NUMERIC OF OFF ON OPEN OR ORDER OUTER OVER PASSWORD PERCENT POSITION PRECISION PRIMARY QUALIFY \
    RANDOM RANK REAL REPLACE RIGHT ROLE ROW ROWS SAMPLE SECOND SEL SELECT SESSION SET SMALLINT SOME SUM SUMMARY \
    TABLE THEN TIME TIMESTAMP TITLE TO TOP TRAILING TRIM TYPE UNION UNIQUE UPD UPDATE UPPER USER USING VALUE VALUES \
    VARBYTE VARCHAR VIEW WHEN WHERE WITH WORK YEAR ZONE";

const MAX_NESTING_DEPTH: usize = 100;

/// The maximum number of characters in an identifier.
pub const MAX_NAME_LENGTH: usize = 128;

/// The name of an object, with its database resolved.
pub struct QualifiedName {
    /// The explicit qualifier, or the default database.
    pub database: String,
    /// The unqualified name.
    pub name: String,
}

/// A query that a WITH clause defines.
pub struct CommonTableExpression {
    /// The name that the main query uses.
    pub name: String,
    /// The translated definition.
    pub query: Query,
}

/// Translates one statement.
pub struct Parser<'a> {
    /// `None` when only a built-in type name is parsed.
    context: Option<&'a SessionContext>,
    statement: &'a TokenizedStatement,
    /// The index of the next token.
    pub position: usize,
    /// The database that unqualified names refer to.
    pub default_database: String,
    /// True if the session is in ANSI mode.
    pub is_ansi_mode: bool,
    /// The relations of each enclosing FROM clause, innermost last.
    pub scopes: Vec<Vec<Relation>>,
    /// The queries of the statement's WITH clause.
    pub common_table_expressions: Vec<CommonTableExpression>,
    /// The number of SQLite table aliases that have been generated.
    pub alias_count: usize,
    /// The current recursion depth.
    pub nesting_depth: usize,
    /// The number of aggregate function calls in the current SELECT.
    pub aggregate_count: usize,
    /// The row count of the last table in a FROM clause, if that table is a counting table.
    pub counted_rows: Option<usize>,
}

impl<'a> Parser<'a> {
    /// Creates a parser at the first token of `statement`.
    pub fn new(context: Option<&'a SessionContext>, statement: &'a TokenizedStatement) -> Self {
        Self {
            context,
            statement,
            position: 0,
            default_database: context.map(|context| context.default_database.clone()).unwrap_or_default(),
            is_ansi_mode: context.is_some_and(|context| context.is_ansi_mode),
            scopes: Vec::new(),
            common_table_expressions: Vec::new(),
            alias_count: 0,
            nesting_depth: 0,
            aggregate_count: 0,
            counted_rows: None,
        }
    }

    /// Returns the session's context, or a syntax error if only a built-in type name is being parsed.
    pub fn get_context(&self) -> Result<&'a SessionContext> {
        self.context.ok_or_else(|| self.build_expected_error("a built-in type"))
    }

    /// Returns the string truncation policy of assignments and explicit casts in the session's mode.
    pub fn get_truncation(&self) -> Truncation {
        if self.is_ansi_mode { Truncation::Reject } else { Truncation::Allow }
    }

    /// Returns the token `offset` tokens after `position`, without consuming it.
    pub fn peek_token(&self, offset: usize) -> Option<&'a Token> {
        self.statement.tokens.get(self.position + offset)
    }

    /// Returns the source text of the tokens consumed since `start_position`, joined by `separator`.
    pub fn join_lexemes_since(&self, start_position: usize, separator: &str) -> String {
        self.statement.lexemes[start_position..self.position].join(separator)
    }

    /// Returns true if the next tokens are `phrase`.
    pub fn is_at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(offset, expected)| match self.peek_token(offset) {
            Some(Token::Word(word)) => word.eq_ignore_ascii_case(expected),
            Some(Token::Symbol(symbol)) => *symbol == expected,
            _ => false,
        })
    }

    /// Returns true if the next tokens are one of `phrases`.
    pub fn is_at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.is_at(phrase))
    }

    /// Consumes `phrase` if it is next, and returns true if it was.
    pub fn accept_phrase(&mut self, phrase: &str) -> bool {
        let is_present = self.is_at(phrase);
        if is_present {
            self.position += phrase.split(' ').count();
        }
        is_present
    }

    /// Consumes and returns the first of `phrases` that is next.
    pub fn accept_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.accept_phrase(phrase))
    }

    /// Consumes `phrase`, or fails with a syntax error.
    pub fn expect_phrase(&mut self, phrase: &str) -> Result<()> {
        self.expect_any(&[phrase])?;
        Ok(())
    }

    /// Consumes and returns the first of `phrases` that is next, or fails with a syntax error.
    pub fn expect_any<'p>(&mut self, phrases: &[&'p str]) -> Result<&'p str> {
        self.accept_any(phrases).ok_or_else(|| self.build_expected_error(&format!("'{}'", phrases.join("' or '"))))
    }

    /// Fails with a syntax error if any token remains.
    pub fn expect_end(&self) -> Result<()> {
        match self.peek_token(0) {
            Some(_) => Err(self.build_expected_error("the end of the request")),
            None => Ok(()),
        }
    }

    /// Returns the syntax error for a statement that lacks `expected` at the current position.
    pub fn build_expected_error(&self, expected: &str) -> Diagnostic {
        let quote_lexeme = |index: usize| self.statement.lexemes.get(index).map(|lexeme| format!("'{lexeme}'"));
        let previous = self.position.checked_sub(1).and_then(quote_lexeme);
        let previous = previous.as_deref().unwrap_or("the start of the request");
        let next = quote_lexeme(self.position);
        let next = next.as_deref().unwrap_or("the end of the request");

        Diagnostic::new_syntax_error(format!("expected {expected} between {previous} and {next}"))
    }

    /// Consumes and returns the next token if it is a valid identifier.
    pub fn accept_name(&mut self) -> Option<String> {
        let name = match self.peek_token(0)? {
            Token::Word(word) if !is_reserved_word(word) => word,
            Token::QuotedName(name) if (1..=MAX_NAME_LENGTH).contains(&name.chars().count()) => name,
            _ => return None,
        };

        self.position += 1;
        Some(name.clone())
    }

    /// Parses an identifier.
    pub fn parse_name(&mut self) -> Result<String> {
        self.accept_name().ok_or_else(|| self.build_expected_error("a name"))
    }

    /// Parses a string literal.
    pub fn parse_string(&mut self) -> Result<String> {
        let Some(Token::Text(text)) = self.peek_token(0) else { return Err(self.build_expected_error("a string")) };
        self.position += 1;
        Ok(text.clone())
    }

    /// Parses an unsigned integer literal.
    pub fn parse_integer(&mut self) -> Result<usize> {
        if let Some(Token::Number(digits)) = self.peek_token(0)
            && let Ok(integer) = digits.parse()
        {
            self.position += 1;
            return Ok(integer);
        }
        Err(self.build_expected_error("an integer"))
    }

    /// Parses one or more comma-separated items.
    pub fn parse_list<T>(&mut self, mut parse_item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse_item(self)?];
        while self.accept_phrase(",") {
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    /// Parses a pair of parentheses, with `parse_contents` for the tokens between them.
    pub fn parse_parenthesized<T>(&mut self, parse_contents: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_phrase("(")?;
        let contents = self.parse_nested(parse_contents)?;
        self.expect_phrase(")")?;
        Ok(contents)
    }

    /// Parses one or more comma-separated items in parentheses.
    pub fn parse_parenthesized_list<T>(&mut self, parse_item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parse_parenthesized(|parser| parser.parse_list(parse_item))
    }

    /// Parses a parenthesized list if one is next, and otherwise returns no items.
    pub fn parse_optional_list<T>(&mut self, parse_item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is_at("(") { self.parse_parenthesized_list(parse_item) } else { Ok(Vec::new()) }
    }

    /// Calls `parse_contents` with `nesting_depth` incremented. The depth is limited so that no request
    /// overflows the stack.
    pub fn parse_nested<T>(&mut self, parse_contents: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting_depth >= MAX_NESTING_DEPTH {
            let message = "Insufficient memory to parse this request.";
            return Err(Diagnostic::from_database(code::PARSER_OUT_OF_MEMORY, message));
        }

        self.nesting_depth += 1;
        let result = parse_contents(self);
        self.nesting_depth -= 1;
        result
    }

    /// Parses `name` or `database.name`.
    pub fn parse_qualified_name(&mut self) -> Result<QualifiedName> {
        let first_part = self.parse_name()?;

        if !self.is_at(". *") && self.accept_phrase(".") {
            Ok(QualifiedName { database: first_part, name: self.parse_name()? })
        } else {
            Ok(QualifiedName { database: self.default_database.clone(), name: first_part })
        }
    }

    /// Parses the name of an existing, accessible object and returns the object.
    pub fn parse_object_reference(&mut self) -> Result<CatalogObject> {
        let QualifiedName { database, name } = self.parse_qualified_name()?;
        self.get_accessible_object(&database, &name)
    }

    /// Returns the object `database.name`. Fails if it does not exist or is being loaded.
    pub fn get_accessible_object(&self, database: &str, name: &str) -> Result<CatalogObject> {
        let object = self.get_object(database, name)?;
        self.get_context()?.check_load_lock(&object)?;
        Ok(object)
    }

    /// Returns the object `database.name`, even if it is being loaded. Fails if it does not exist.
    pub fn get_object(&self, database: &str, name: &str) -> Result<CatalogObject> {
        self.get_context()?.find_object(database, name)?.ok_or_else(|| {
            Diagnostic::from_database(code::OBJECT_NOT_FOUND, format!("Object '{database}.{name}' does not exist."))
        })
    }

    /// Parses any number of LOCKING modifiers, which are validated and have no effect.
    pub fn parse_locking_modifiers(&mut self) -> Result<()> {
        while self.accept_any(&["LOCKING", "LOCK"]).is_some() {
            if !self.accept_phrase("ROW") {
                self.accept_any(&["TABLE", "VIEW"]);
                self.parse_object_reference()?;
            }
            self.accept_any(&["FOR", "IN"]);
            self.expect_any(&["ACCESS", "READ", "WRITE", "EXCLUSIVE"])?;
            self.accept_phrase("MODE");
        }
        Ok(())
    }
}

fn is_reserved_word(word: &str) -> bool {
    RESERVED_WORDS.split(' ').any(|reserved_word| reserved_word.eq_ignore_ascii_case(word))
}
