//! Translates a strict subset of Teradata's SQL to SQLite's.
//!
//! The translation is a single recursive-descent pass without a syntax tree. Each module adds the methods for one part
//! of the grammar to [`Parser`], and each method returns the SQLite text for the tokens that it consumed.

mod arithmetic;
mod condition;
mod create_table;
mod data_type;
mod ddl;
mod dml;
mod expression;
mod from_clause;
mod function_call;
mod lexer;
mod literal;
mod parser;
mod partitioning;
mod scope;
mod select;
mod special_form;

pub use data_type::parse_type_name;
pub use lexer::{TokenizedStatement, tokenize_request};
use parser::Parser;

use crate::{
    arrow::ScanPlan,
    catalog::{CatalogObject, Column},
    context::SessionContext,
    counting_table::RowCounter,
    dictionary::{self, SystemView},
    error::{Diagnostic, Result},
};

const MAX_QUERY_BAND_LENGTH: usize = 2048;

/// A translated statement.
pub enum Command {
    /// A statement that returns rows.
    Query(Query),
    /// INSERT, UPDATE, DELETE or MERGE.
    Dml {
        /// The SQLite statements, each of which is executed for every parameter row.
        statements: Vec<String>,
        /// The counter of an INSERT's target, if the target is a counting table.
        row_counter: Option<RowCounter>,
    },
    /// An INSERT into one counting table from another.
    AddToCounter {
        /// The counter of the target table.
        row_counter: RowCounter,
        /// The row count of the source table.
        row_count: usize,
    },
    /// CREATE, DROP or COMMENT, as a batch of SQLite statements.
    Ddl(String),
    /// SET QUERY_BAND.
    SetQueryBand(String),
    /// DATABASE.
    SetDatabase(String),
    /// A session setting that has no effect on the stand-in.
    NoOp,
}

/// A translated SELECT.
#[derive(Clone)]
pub struct Query {
    /// The SQLite query, whose columns are named `c0`, `c1` and so on.
    pub sql: String,
    /// The Teradata names and types of the columns.
    pub columns: Vec<Column>,
    /// An equivalent direct scan of an Arrow table, if there is one.
    pub scan_plan: Option<ScanPlan>,
}

impl From<SystemView> for Query {
    fn from(view: SystemView) -> Self {
        Self { sql: view.sql, columns: view.columns, scan_plan: None }
    }
}

/// Translates `statement`, resolving its names in `context`.
pub fn translate_statement(context: &SessionContext, statement: &TokenizedStatement) -> Result<Command> {
    let mut parser = Parser::new(Some(context), statement);
    let command = parser.parse_statement()?;
    parser.expect_end()?;
    Ok(command)
}

/// Looks up the object that `name` refers to. The name is in SQL syntax, and may be qualified or quoted.
pub fn resolve_object_name(context: &SessionContext, name: &str) -> Result<CatalogObject> {
    Parser::new(Some(context), &tokenize_request(name)?[0]).parse_object_reference()
}

/// Joins `items` into a comma-separated SQL list.
fn join_with_commas(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    items.into_iter().map(Into::into).collect::<Vec<String>>().join(", ")
}

impl Parser<'_> {
    fn parse_statement(&mut self) -> Result<Command> {
        self.parse_locking_modifiers()?;

        if self.is_at_query() || self.is_at("(") {
            self.parse_top_level_query().map(Command::Query)
        } else if self.accept_any(&["INSERT", "INS"]).is_some() {
            self.parse_insert()
        } else if self.accept_any(&["UPDATE", "UPD"]).is_some() {
            self.parse_update()
        } else if self.accept_any(&["DELETE", "DEL"]).is_some() {
            self.parse_delete()
        } else if self.accept_phrase("MERGE") {
            self.parse_merge()
        } else if self.accept_phrase("HELP COLUMN") {
            let object = self.parse_object_reference()?;
            self.expect_phrase(". *")?;
            Ok(Command::Query(dictionary::describe_columns(&object).into()))
        } else if self.accept_phrase("SET QUERY_BAND =") {
            self.parse_query_band().map(Command::SetQueryBand)
        } else if self.accept_phrase("SET") {
            self.expect_phrase("SESSION CHARACTER SET UNICODE PASS THROUGH")?;
            self.expect_any(&["ON", "OFF"])?;
            Ok(Command::NoOp)
        } else if self.accept_phrase("DATABASE") {
            self.parse_name().map(Command::SetDatabase)
        } else {
            self.parse_ddl().map(Command::Ddl)
        }
    }

    fn parse_query_band(&mut self) -> Result<String> {
        let query_band = self.parse_string()?;

        let is_valid = query_band.ends_with(';')
            && query_band.split_terminator(';').all(|pair| pair.contains('='))
            && query_band.chars().count() <= MAX_QUERY_BAND_LENGTH;
        if !is_valid {
            return Err(Diagnostic::new_syntax_error(format!(
                "expected a query band of name=value; pairs with at most {MAX_QUERY_BAND_LENGTH} characters"
            )));
        }

        self.expect_phrase("FOR SESSION")?;
        Ok(query_band)
    }
}
