//! The check column of an incremental import. Its values are integers: unscaled digits, or microseconds since 1970.

use std::ops::Bound;

use tdferry_core::{
    Context, Error, Result, SourceColumn, SourceType, decimal, identifiers, render,
    temporal::{self, MICROS_PER_DAY},
};

use crate::{
    catalog::TargetTable,
    dialect::SqlDialect,
    selection::{COUNT_ROWS_SQL, ResolvedSelection, SourceSelection, SplitPredicate},
    session::Session,
};

/// The scale that is assumed for a NUMBER without a declared scale.
const NUMBER_SCALE: u8 = 9;
const MAX_PRECISION: u8 = 38;

/// Parses, formats and queries the values of the column that `--check-column` names.
pub struct CheckColumn<'a> {
    source: ResolvedSelection<'a>,
    /// The column's name and type.
    pub column: SourceColumn,
    /// The number of fractional digits of a number, or `None` for a date or a timestamp.
    scale: Option<u8>,
    /// True if the column is a single-column unique key.
    pub is_unique: bool,
    /// The column is an identity column.
    pub is_identity: bool,
    /// The column is declared NOT NULL.
    pub is_required: bool,
}

impl<'a> CheckColumn<'a> {
    /// Looks up the column called `name` in the source of `selection`, with its constraints.
    pub fn new(session: &'a Session, selection: &'a SourceSelection, name: &str) -> Result<Self> {
        let source = selection.resolve_source(session)?;
        let Some(index) = source.find_column_index(name) else {
            return Err(selection.source.build_unknown_column_error("--check-column", name, &source.all_columns));
        };
        let column = source.all_columns[index].clone();

        let scale = match column.source_type {
            SourceType::ByteInt | SourceType::SmallInt | SourceType::Integer | SourceType::BigInt => Some(0),
            SourceType::Decimal { scale, .. } => Some(scale),
            SourceType::Number => Some(NUMBER_SCALE),
            SourceType::Date | SourceType::Timestamp(..=6) | SourceType::ZonedTimestamp(..=6) => None,
            ref other_type => {
                return Err(Error::new_usage(format!(
                    "--check-column {} has the type {other_type}, which has no reliable sort order",
                    column.name
                ))
                .with_hint("Specify a column of an exact numeric, date or timestamp type."));
            }
        };

        let mut check_column = Self { source, column, scale, is_unique: false, is_identity: false, is_required: false };
        if let Some(table) = &check_column.source.table {
            let definition = TargetTable::from_catalog(session, &table.name)?;
            check_column.copy_constraints(&definition);
        }
        Ok(check_column)
    }

    fn copy_constraints(&mut self, table: &TargetTable) {
        let name = &self.column.name;

        self.is_unique = table
            .unique_keys
            .iter()
            .any(|key| matches!(&key[..], [key_column] if identifiers::eq_ignore_case(key_column, name)));

        if let Some(definition) = table.columns.iter().find(|column| column.name == *name) {
            self.is_identity = definition.is_identity;
            self.is_required = definition.is_required;
        }
    }

    /// Returns true if the column is a date or a timestamp.
    pub fn is_temporal(&self) -> bool {
        self.scale.is_none()
    }

    /// Returns the difference between adjacent values: the microseconds of a day for a date, and otherwise 1.
    pub fn get_resolution(&self) -> i128 {
        if self.column.source_type == SourceType::Date { MICROS_PER_DAY.into() } else { 1 }
    }

    /// Parses `text` to the unscaled digits of a number, or to the microseconds of a date or timestamp in UTC.
    pub fn parse_value(&self, text: &str) -> Result<i128> {
        let unquoted_text = text.trim().trim_matches('\'').as_bytes();
        let value = match self.scale {
            Some(scale) => decimal::parse_unscaled(unquoted_text, MAX_PRECISION, scale),
            None => temporal::parse_timestamp(unquoted_text).map(i128::from),
        };

        value.map_err(|_| {
            Error::new_usage(format!(
                "{text:?} is not a valid value for --check-column {} of type {}",
                self.column.name, self.column.source_type
            ))
            .with_hint("Specify a number without an exponent, or a timestamp such as 2027-01-02 03:04:05.")
        })
    }

    /// Formats `value` as text that `parse_value` accepts.
    pub fn format_value(&self, value: i128) -> String {
        let mut text = Vec::new();
        match self.scale {
            Some(scale) => render::append_decimal(value, scale, &mut text),
            None => render::append_timestamp(value as i64, &mut text),
        }

        match self.column.source_type {
            SourceType::Date if value % self.get_resolution() == 0 => text.truncate("YYYY-MM-DD".len()),
            SourceType::ZonedTimestamp(_) => text.extend(b"+00:00"),
            _ => {}
        }
        String::from_utf8_lossy(&text).into()
    }

    /// Returns the largest value of the column's type that does not exceed `value`.
    pub fn round_down(&self, value: i128) -> i128 {
        value - value.rem_euclid(self.get_resolution())
    }

    /// Returns the SQL condition `column operator value`, with `value` rounded down.
    fn build_comparison(&self, operator: &str, value: i128) -> String {
        let dialect = self.source.session.dialect;
        let column = self.quote_name();
        let text = self.format_value(self.round_down(value));

        if !self.is_temporal() {
            return format!("{column} {operator} {text}");
        }

        let type_keyword = match self.column.source_type {
            SourceType::Date => "DATE",
            SourceType::ZonedTimestamp(_) if dialect != SqlDialect::Teradata => "TIMESTAMP WITH TIME ZONE",
            _ => "TIMESTAMP",
        };
        format!("{column} {operator} {type_keyword} {}", dialect.quote_literal(&text))
    }

    fn quote_name(&self) -> String {
        self.source.session.dialect.quote_identifier(&self.column.name)
    }

    /// Returns the condition for the rows from `lower_bound` up to and including `upper_bound`.
    ///
    /// NULL counts as the lowest value, so it is selected only if there is no lower bound.
    pub fn build_range_condition(&self, lower_bound: Bound<i128>, upper_bound: i128) -> String {
        let upper_condition = self.build_comparison("<=", upper_bound);

        match lower_bound {
            Bound::Included(value) => format!("({} AND {upper_condition})", self.build_comparison(">=", value)),
            Bound::Excluded(value) => format!("({} AND {upper_condition})", self.build_comparison(">", value)),
            Bound::Unbounded => format!("({upper_condition} OR {} IS NULL)", self.quote_name()),
        }
    }

    /// Returns the value of the expression `aggregate` over the rows that meet all `conditions`.
    fn query_aggregate(&self, aggregate: &str, conditions: &[String]) -> Result<Option<String>> {
        let predicate = if conditions.is_empty() {
            SplitPredicate::All
        } else {
            SplitPredicate::ResultCondition(conditions.join(" AND "))
        };
        let sql = self.source.build_select(aggregate, &predicate);

        self.source.session.query_value(&sql).context(|| format!("cannot query the check column {}", self.column.name))
    }

    /// Returns the largest value of the column between the inclusive bounds `lower_bound` and `upper_bound`.
    pub fn query_max_value(&self, lower_bound: Option<i128>, upper_bound: Option<i128>) -> Result<Option<i128>> {
        let mut aggregate = format!("MAX({})", self.quote_name());
        if self.source.session.dialect.fetches_dates_as_text() {
            aggregate = format!("CAST({aggregate} AS text)");
        }

        let mut conditions = Vec::new();
        conditions.extend(lower_bound.map(|value| self.build_comparison(">=", value)));
        conditions.extend(upper_bound.map(|value| self.build_comparison("<=", value)));

        let Some(text) = self.query_aggregate(&aggregate, &conditions)? else { return Ok(None) };

        // The text comes from the database, so an invalid value is not a usage error.
        let max_value = self.parse_value(&text).map_err(|error| Error::new_failed(error.message()))?;
        Ok(Some(max_value))
    }

    /// Returns the number of rows in which the column equals `value`, or is NULL if `value` is `None`.
    pub fn count_rows_with_value(&self, value: Option<i128>) -> Result<u64> {
        let condition = match value {
            Some(value) => self.build_comparison("=", value),
            None => format!("{} IS NULL", self.quote_name()),
        };
        let row_count = self.query_aggregate(COUNT_ROWS_SQL, &[condition])?.and_then(|text| text.trim().parse().ok());

        row_count
            .ok_or_else(|| Error::new_failed(format!("the database returned no row count for {}", self.column.name)))
    }
}
