//! Parses the columns of a Teradata CREATE TABLE statement, whether SHOW TABLE printed it or a person wrote it.

use std::str::FromStr;

use tdferry_core::{Error, ErrorContext, Result, SourceColumn, sql_lexer::SqlToken};

use super::{
    column_type::{ColumnType, DeclaredField, SessionSettings, parse_column_type},
    tokens::{TokenCursor, tokenize_ddl},
};
use crate::codec::WireType;

const MAX_COLUMNS: usize = 2048;
/// The keyword TABLE is among this many first tokens of a CREATE TABLE statement.
const MAX_STATEMENT_PREFIX_TOKENS: usize = 6;
/// The number of tokens of an unsupported type that an error message quotes.
const QUOTED_TYPE_TOKENS: usize = 6;
/// The phrases that start list elements which have no field. They are reserved, so only a quoted column name can equal
/// one. `TD_TIMEBUCKET` is the bucket column of a time series table, which cannot be selected.
const NON_COLUMN_PREFIXES: [&str; 7] =
    ["CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "PERIOD FOR", "TD_TIMEBUCKET"];
const SHOW_TABLE_HINT: &str = "Save the output of SHOW TABLE for exactly one table.";

/// The name and the columns of a table, parsed from its CREATE TABLE statement.
#[derive(Debug, Clone)]
pub struct TableDefinition {
    /// The table's name, without its database and without quotes.
    pub name: String,
    /// The columns, in the order of their fields.
    pub columns: Vec<SourceColumn>,
    /// The field of each of `columns`.
    fields: Vec<DeclaredField>,
}

impl TableDefinition {
    /// Returns the representation in which a session with `settings` sends each column.
    pub(super) fn to_wire_types(&self, settings: SessionSettings) -> Vec<WireType> {
        self.fields.iter().map(|field| field.to_wire_type(settings)).collect()
    }

    /// Adds the column that `element` of the column list defines. Other elements, such as constraints, are ignored.
    fn add_list_element(&mut self, element: &[SqlToken]) -> Result<()> {
        let Some((name_token, type_tokens)) = element.split_first() else {
            return Ok(());
        };
        if NON_COLUMN_PREFIXES.iter().any(|prefix| TokenCursor::new(element).starts_with(prefix)) {
            return Ok(());
        }

        let ColumnType { source_type, field } =
            parse_column_type(type_tokens).ok_or_else(|| build_unsupported_type_error(name_token, type_tokens))?;

        self.columns.push(SourceColumn { name: name_token.text.clone(), source_type, comment: None });
        self.fields.push(field);
        Ok(())
    }
}

impl FromStr for TableDefinition {
    type Err = Error;

    fn from_str(ddl: &str) -> Result<Self> {
        let tokens = tokenize_ddl(ddl);
        let statement = find_create_table_statement(&tokens)?;

        let list_start = statement.iter().position(|token| token.matches("(")).unwrap_or(statement.len());
        let (header, body) = statement.split_at(list_start);
        let (Some(table_name), Some(elements)) = (find_table_name(header), split_list_elements(body)) else {
            let description = format!("the CREATE TABLE on line {} has no complete column list", statement[0].line);
            return Err(Error::usage(description).with_hint(SHOW_TABLE_HINT));
        };

        let mut table = Self { name: table_name.to_owned(), columns: Vec::new(), fields: Vec::new() };
        for element in elements {
            table.add_list_element(element)?;
        }

        let column_count = table.columns.len();
        if !(1..=MAX_COLUMNS).contains(&column_count) {
            return Err(Error::usage(format!("the table has {column_count} columns; expected 1 to {MAX_COLUMNS}")));
        }
        Ok(table)
    }
}

/// Returns the tokens of the only CREATE TABLE statement in `tokens`.
fn find_create_table_statement(tokens: &[SqlToken]) -> Result<&[SqlToken]> {
    let mut statements = tokens.split(|token| token.matches(";")).filter(|statement| is_create_table(statement));

    let Some(statement) = statements.next() else {
        return Err(Error::usage("the DDL has no CREATE TABLE statement").with_hint(SHOW_TABLE_HINT));
    };
    if let Some(second_statement) = statements.next() {
        let description = format!("line {} begins a second CREATE TABLE", second_statement[0].line);
        return Err(Error::usage(description).with_hint(SHOW_TABLE_HINT));
    }
    Ok(statement)
}

fn is_create_table(statement: &[SqlToken]) -> bool {
    TokenCursor::new(statement).starts_with("CREATE")
        && statement.iter().take(MAX_STATEMENT_PREFIX_TOKENS).any(|token| token.matches("TABLE"))
}

/// Returns the unqualified table name in `header`, the tokens before the first parenthesis. Returns `None` for
/// CREATE TABLE AS, whose parentheses hold a query.
fn find_table_name(header: &[SqlToken]) -> Option<&str> {
    let after_keyword = header.iter().skip_while(|token| !token.matches("TABLE")).skip(1);
    let name_token = after_keyword.take_while(|token| !token.matches(",")).last()?;

    (!name_token.matches("AS")).then_some(&name_token.text)
}

/// Splits the parenthesized list that `tokens` start with at its top-level commas. Returns `None` if it is not closed.
fn split_list_elements(tokens: &[SqlToken]) -> Option<Vec<&[SqlToken]>> {
    let mut elements = Vec::new();
    let mut element_start = 1;
    let mut depth = 0usize;

    for (index, token) in tokens.iter().enumerate() {
        if token.matches("(") {
            depth += 1;
        } else if token.matches(")") {
            depth -= 1;
        }

        if depth == 0 || (depth == 1 && token.matches(",")) {
            elements.push(&tokens[element_start..index]);
            element_start = index + 1;
        }
        if depth == 0 {
            return Some(elements);
        }
    }
    None
}

fn build_unsupported_type_error(name_token: &SqlToken, type_tokens: &[SqlToken]) -> Error {
    let type_words: Vec<_> = type_tokens.iter().take(QUOTED_TYPE_TOKENS).map(|token| token.text.as_str()).collect();

    Error::usage(format!("the type of {} is not supported: {}", name_token.text, type_words.join(" ")))
        .with_context(ErrorContext::Line(name_token.line as u64))
        .with_hint(
            "Declare an ARRAY or another user-defined type as the type that it was exported as, such as VARCHAR(1000).",
        )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::file::column_type::CharacterWidths;

    const SHOW_TABLE_OUTPUT: &str = "*** Text of DDL statement returned; it's below.\r\n\r\n\
        create set table DB.\"My \"\"T\"\"\" ,NO FALLBACK ,\r CHECKSUM = DEFAULT\r(\r\
        id INTEGER NOT NULL GENERATED ALWAYS AS IDENTITY (START WITH 1, INCREMENT BY 1), -- the key, (really\r\
        \"Check\" CHAR(2) CHARACTER SET LATIN NOT CASESPECIFIC COMPRESS ('a,', ')'), g CHAR(2) CHARACTER SET GRAPHIC,\r\
        amt Decimal(18, 2) FORMAT '---,--9.99' TITLE 'CHARACTER SET UNICODE', n NUMBER(*,2), /* c INT, */ \
        d DATE FORMAT 'YY/MM/DD',\r\
        i INTERVAL DAY(4) TO SECOND(3), s INTERVAL SECOND(2,0), p PERIOD(TIMESTAMP(0) WITH TIME ZONE), c CLOB(1M),\r\
        CONSTRAINT k CHECK (id IN (1, 2)))\rPRIMARY INDEX ( id );\rCOLLECT STATISTICS ON t;";

    #[test]
    fn everything_except_names_and_types_is_ignored() {
        let settings = SessionSettings {
            character_widths: CharacterWidths { latin: 2, unicode: 3 },
            has_ansi_dates: false,
            has_deferred_lobs: false,
        };

        let table: TableDefinition = SHOW_TABLE_OUTPUT.parse().unwrap();

        let descriptions: Vec<_> = std::iter::zip(&table.columns, table.to_wire_types(settings))
            .map(|(column, wire_type)| format!("{} {} as {wire_type}", column.name, column.source_type))
            .collect();
        assert_eq!(table.name, "My \"T\"");
        assert_eq!(
            descriptions,
            [
                "id INTEGER as INTEGER",
                "Check CHAR(2) as CHAR(4)",
                "g CHAR(2) as CHAR(6)",
                "amt DECIMAL(18,2) as DECIMAL(18,2)",
                "n DECIMAL(38,2) as NUMBER",
                "d DATE as INTDATE",
                "i INTERVAL DAY TO SECOND as CHAR(18)",
                "s INTERVAL SECOND as CHAR(3)",
                "p PERIOD(TIMESTAMP(0) WITH TIME ZONE) as PERIOD(TIMESTAMP(0) WITH TIME ZONE)",
                "c CLOB as CLOB(2097088000)",
            ]
        );
    }

    #[test]
    fn errors_name_the_cause_and_the_line() {
        for (ddl, expected_fragment) in [
            ("CREATE TABLE t (a INT,\nb phones)", "line 2: the type of b"),
            ("it's a heading\r\nCREATE TABLE t (a INT,\rb phones)", "line 3: the type of b"),
            ("CREATE TABLE t (a INT);\n\nCREATE TABLE u (a INT)", "line 3 begins a second"),
            ("CREATE TABLE t (a INT", "no complete column list"),
            ("CREATE TABLE t AS (SELECT 1 a) WITH DATA", "no complete column list"),
            ("SELECT 1", "no CREATE TABLE"),
        ] {
            assert!(ddl.parse::<TableDefinition>().unwrap_err().message().contains(expected_fragment), "{ddl}");
        }
    }

    proptest! {
        #[test]
        fn damaged_ddl_gives_an_error_or_a_table(
            start in 0..SHOW_TABLE_OUTPUT.len(),
            removed_length in 0..9usize,
            replacement in "[()'\",;é0-9*/-]{0,3}",
        ) {
            let mut ddl = SHOW_TABLE_OUTPUT.to_owned();
            ddl.replace_range(start..ddl.len().min(start + removed_length), &replacement);

            match ddl.parse::<TableDefinition>() {
                Ok(table) => prop_assert!(!table.columns.is_empty()),
                Err(error) => prop_assert!(!error.message().is_empty()),
            }
        }
    }
}
