//! Computes aggregates of a selection's columns in SQL, for comparison with the same aggregates of files.

use tdferry_core::{Context, Result, SourceType, render};

use crate::{
    dialect::SqlDialect,
    selection::{COUNT_ROWS_SQL, NULL_COLUMN_SQL, SourceSelection, SplitPredicate},
    session::Session,
};

/// The modulus of `ValueMetric::Remainder`. It is prime, so that any single-digit error changes the remainder.
pub const CHECKSUM_MODULUS: i128 = 9973;
/// The maximum precision of a decimal that is summed. A higher precision could overflow the sum.
const MAX_SUMMABLE_PRECISION: u8 = 26;
/// The maximum number of select items in one aggregate query. Teradata's limit is 2,048.
const MAX_ITEMS_PER_QUERY: usize = 1000;
/// The number of fractional digits of a second that are compared.
const MICROSECOND_DIGITS: u8 = 6;

/// A numeric function of one value of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueMetric {
    /// 1 for NULL, and otherwise 0.
    NullIndicator,
    /// The value of an integer or a decimal.
    ExactValue {
        /// The number of fractional digits.
        scale: u8,
    },
    /// The remainder of the unscaled value divided by `CHECKSUM_MODULUS`.
    Remainder {
        /// The number of fractional digits.
        scale: u8,
    },
    /// The value as a floating-point number.
    FloatValue,
    /// 1 for true and 0 for false.
    BooleanValue,
    /// The number of days since 1970-01-01.
    EpochDays,
    /// The number of seconds since midnight.
    SecondOfDay,
    /// The length in characters.
    CharacterLength {
        /// Trailing spaces are padding, and are not counted.
        is_padded: bool,
    },
    /// The length in bytes.
    ByteLength,
}

/// An SQL aggregate function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AggregateFunction {
    /// `SUM`.
    Sum,
    /// `MIN`.
    Min,
    /// `MAX`.
    Max,
}

/// A metric and the function that aggregates it over a column.
pub type ColumnAggregate = (ValueMetric, AggregateFunction);

impl ValueMetric {
    /// Returns the number of fractional digits of the metric.
    pub fn get_scale(self) -> u8 {
        match self {
            Self::ExactValue { scale } | Self::Remainder { scale } => scale,
            Self::SecondOfDay => MICROSECOND_DIGITS,
            _ => 0,
        }
    }

    /// Returns the SQL expression of the metric for the expression `column`.
    fn to_sql(self, column: &str, dialect: SqlDialect) -> String {
        let is_teradata = dialect == SqlDialect::Teradata;

        match self {
            Self::NullIndicator => format!("CASE WHEN {column} IS NULL THEN 1 ELSE 0 END"),
            Self::ExactValue { .. } | Self::FloatValue => column.into(),
            Self::Remainder { scale } => {
                let mut modulus = Vec::new();
                render::append_decimal(CHECKSUM_MODULUS, scale, &mut modulus);

                let operator = if is_teradata { "MOD" } else { "%" };
                format!("{column} {operator} {}", String::from_utf8_lossy(&modulus))
            }
            Self::BooleanValue => format!("CAST({column} AS INTEGER)"),
            Self::EpochDays => format!("CAST({column} AS DATE) - DATE '1970-01-01'"),
            Self::SecondOfDay => format!(
                "EXTRACT(HOUR FROM {column}) * 3600 + EXTRACT(MINUTE FROM {column}) * 60 + EXTRACT(SECOND FROM {column})"
            ),
            Self::CharacterLength { is_padded: true } => format!("CHARACTER_LENGTH(TRIM(TRAILING FROM {column}))"),
            Self::CharacterLength { is_padded: false } => format!("CHARACTER_LENGTH({column})"),
            Self::ByteLength if is_teradata => format!("BYTES({column})"),
            Self::ByteLength => format!("OCTET_LENGTH({column})"),
        }
    }
}

/// Returns the aggregates that can be compared exactly for a column of `source_type`.
///
/// There is no minimum or maximum of text, which depends on the collation, and no sum of floats, which depends on the
/// order of addition. `is_padded` is true if trailing spaces in variable-length text are to be ignored.
pub fn choose_aggregates(source_type: &SourceType, is_padded: bool, dialect: SqlDialect) -> Vec<ColumnAggregate> {
    use AggregateFunction::{Max, Min, Sum};

    let aggregate_fully = |metric| vec![(metric, Sum), (metric, Min), (metric, Max)];
    let aggregate_range = |metric| vec![(metric, Min), (metric, Max)];

    let value_aggregates = match *source_type {
        SourceType::ByteInt | SourceType::SmallInt | SourceType::Integer => {
            aggregate_fully(ValueMetric::ExactValue { scale: 0 })
        }
        // Function support and arithmetic semantics are unknown for the `Ansi` dialect.
        _ if matches!(dialect, SqlDialect::Ansi { .. }) => Vec::new(),
        SourceType::BigInt => aggregate_fully(ValueMetric::ExactValue { scale: 0 }),
        SourceType::Decimal { precision: ..=MAX_SUMMABLE_PRECISION, scale } => {
            aggregate_fully(ValueMetric::ExactValue { scale })
        }
        SourceType::Decimal { scale, .. } => {
            [vec![(ValueMetric::Remainder { scale }, Sum)], aggregate_range(ValueMetric::ExactValue { scale })].concat()
        }
        SourceType::Real | SourceType::Float => aggregate_range(ValueMetric::FloatValue),
        SourceType::Number if dialect == SqlDialect::Teradata => aggregate_range(ValueMetric::FloatValue),
        SourceType::Boolean => vec![(ValueMetric::BooleanValue, Sum)],
        SourceType::Date => aggregate_fully(ValueMetric::EpochDays),
        SourceType::Timestamp(..=MICROSECOND_DIGITS) => {
            [aggregate_fully(ValueMetric::EpochDays), aggregate_fully(ValueMetric::SecondOfDay)].concat()
        }
        SourceType::Char(_) => aggregate_fully(ValueMetric::CharacterLength { is_padded: true }),
        SourceType::Varchar(_) => aggregate_fully(ValueMetric::CharacterLength { is_padded }),
        SourceType::LongText(ref name) if ["CLOB", "TEXT", "VARCHAR"].contains(&name.as_str()) => {
            aggregate_fully(ValueMetric::CharacterLength { is_padded })
        }
        SourceType::Bytes(_) | SourceType::Blob => aggregate_fully(ValueMetric::ByteLength),
        _ => Vec::new(),
    };

    [vec![(ValueMetric::NullIndicator, Sum)], value_aggregates].concat()
}

impl SourceSelection {
    /// Returns the row count, and the result of each (column name, aggregate) pair in `aggregates` as text.
    pub fn query_aggregates(
        &self,
        session: &Session,
        aggregates: &[(&str, ColumnAggregate)],
    ) -> Result<(u64, Vec<Option<String>>)> {
        let source = self.resolve_source(session)?;

        let mut select_items = vec![COUNT_ROWS_SQL.to_owned()];
        for &(column_name, aggregate) in aggregates {
            select_items.push(build_aggregate_sql(column_name, aggregate, session.dialect));
        }

        let mut values = Vec::new();
        for chunk in select_items.chunks(MAX_ITEMS_PER_QUERY) {
            let row = session
                .open_query(&source.build_select(&chunk.join(", "), &SplitPredicate::All))
                .and_then(|mut reader| reader.read_row())
                .context(|| format!("cannot compute the aggregates of {}", self.source))?;
            values.extend(row.unwrap_or_default());
        }

        let mut values = values.into_iter();
        let row_count = values.next().flatten().and_then(|text| text.trim().parse().ok()).unwrap_or_default();
        Ok((row_count, values.collect()))
    }
}

/// Returns the select item for one aggregate. An empty `column_name` denotes a column that is always NULL.
fn build_aggregate_sql(column_name: &str, (metric, function): ColumnAggregate, dialect: SqlDialect) -> String {
    let column = if column_name.is_empty() { NULL_COLUMN_SQL.into() } else { dialect.quote_identifier(column_name) };
    let value = metric.to_sql(&column, dialect);

    match function {
        // Unlike other databases, Teradata does not widen the type of a sum.
        AggregateFunction::Sum if dialect == SqlDialect::Teradata => {
            format!("SUM(CAST({value} AS DECIMAL(38,{})))", metric.get_scale())
        }
        AggregateFunction::Sum => format!("SUM({value})"),
        AggregateFunction::Min => format!("MIN({value})"),
        AggregateFunction::Max => format!("MAX({value})"),
    }
}
