//! The columns, constraints and indexes of a load's target table.

use serde::{Deserialize, Serialize};
use tdferry_core::{Result, SourceType, identifiers};

use super::{
    find_table, get_table,
    teradata::{build_where_clause, query_dictionary},
};
use crate::{
    dialect::SqlDialect,
    odbc::{ColumnMetadata, OdbcResult},
    session::Session,
    table_name::TableName,
};

/// A column of a load's target table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetColumn {
    /// The column name in the catalog.
    pub name: String,
    /// The type in the database.
    pub source_type: SourceType,
    /// The column is declared NOT NULL.
    pub is_required: bool,
    /// The database supplies a value if an INSERT omits the column.
    #[serde(rename = "fills_itself")]
    pub has_default_or_identity: bool,
    /// The column is a Teradata identity column.
    pub is_identity: bool,
    /// The database always generates the value, and ignores or rejects a value in an INSERT.
    pub is_generated: bool,
    /// The column has Teradata's character set LATIN.
    pub is_latin: bool,
    /// The number of fractional digits of a second, for a type that has seconds.
    #[serde(rename = "second_digits")]
    pub fractional_second_digits: Option<u8>,
}

/// The target table of a load.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetTable {
    /// The resolved name, which is valid as a quoted identifier.
    pub name: TableName,
    /// The dialect of the table's database.
    pub dialect: SqlDialect,
    /// All columns, in order.
    pub columns: Vec<TargetColumn>,
    /// The column names of each unique index.
    pub unique_keys: Vec<Vec<String>>,
    /// The column names of the Teradata primary index. Empty if there is none, and on other databases.
    pub primary_index: Vec<String>,
    /// The table is a partitioned Teradata table.
    pub is_partitioned: bool,
    /// The table is a Teradata SET table, which rejects duplicate rows.
    pub is_set: bool,
}

/// The result set metadata of a table's columns, which is cheaper to query than the catalog.
#[derive(PartialEq, Eq)]
pub struct TableSignature(Vec<ColumnMetadata>);

impl TableSignature {
    /// Describes the columns of the table `name`.
    pub fn describe_table(session: &Session, name: &TableName) -> Result<Self> {
        Ok(Self(session.describe_query(&format!("SELECT * FROM {}", name.to_sql(session.dialect)))?))
    }
}

impl TargetColumn {
    /// Returns a nullable column without a default.
    pub fn new(name: String, source_type: SourceType) -> Self {
        let fractional_second_digits = match source_type {
            SourceType::Timestamp(digit_count) | SourceType::ZonedTimestamp(digit_count) => Some(digit_count),
            _ => None,
        };

        Self {
            name,
            source_type,
            is_required: false,
            has_default_or_identity: false,
            is_identity: false,
            is_generated: false,
            is_latin: false,
            fractional_second_digits,
        }
    }
}

impl TargetTable {
    /// Returns a table without indexes or constraints.
    pub fn new(name: TableName, dialect: SqlDialect, columns: Vec<TargetColumn>) -> Self {
        Self {
            name,
            dialect,
            columns,
            unique_keys: Vec::new(),
            primary_index: Vec::new(),
            is_partitioned: false,
            is_set: false,
        }
    }

    /// Reads the definition of the table `name` from the catalog.
    pub fn from_catalog(session: &Session, name: &TableName) -> Result<Self> {
        let table = get_table(session, name)?;
        let columns = table.columns.into_iter().map(|column| TargetColumn::new(column.name, column.source_type));
        let mut target = Self::new(table.name, session.dialect, columns.collect());
        target.is_partitioned = table.is_partitioned;

        // The database still enforces constraints whose metadata is unreadable. Only the error messages are less
        // precise.
        match session.dialect {
            SqlDialect::Teradata => {
                target.primary_index = table.key_columns;
                if !table.is_view {
                    target.read_teradata_constraints(session)?;
                }
            }
            SqlDialect::Postgres => target.read_postgres_constraints(session)?,
            SqlDialect::Ansi { .. } if table.key_columns.is_empty() => {}
            SqlDialect::Ansi { .. } => target.unique_keys.push(table.key_columns),
        }
        Ok(target)
    }

    /// Returns the normalized table name, which is stored and compared between runs.
    pub fn to_canonical_name(&self) -> String {
        let name = self.name.to_sql(self.dialect);

        if self.dialect == SqlDialect::Postgres { name } else { name.to_uppercase() }
    }

    /// Returns true if a table or view called `name` exists.
    pub fn exists(session: &Session, name: &TableName) -> Result<bool> {
        Ok(find_table(session, name)?.is_some())
    }

    fn find_column_mut(&mut self, name: &str) -> Option<&mut TargetColumn> {
        let index = identifiers::find_index(name, self.columns.iter().map(|column| column.name.as_str()))?;

        self.columns.get_mut(index)
    }

    /// Adds the unique keys in `rows`, which are (index identifier, column name) pairs ordered by index.
    fn add_unique_keys(&mut self, rows: &[Vec<String>]) {
        for index_rows in rows.chunk_by(|row, next_row| row[0] == next_row[0]) {
            self.unique_keys.push(index_rows.iter().map(|row| row[1].clone()).collect());
        }
    }

    fn read_teradata_constraints(&mut self, session: &Session) -> OdbcResult<()> {
        const GENERATED_ALWAYS: &str = "GA";
        const LATIN_CHARACTER_SET: &str = "1";
        const DUPLICATE_ROWS_FORBIDDEN: &str = "N";

        let where_clause = build_where_clause(&self.name);
        let select_list = "ColumnName, Nullable, DefaultValue, IdColType, CharType, DecimalFractionalDigits";

        for row in query_dictionary(session, select_list, "ColumnsV", &where_clause)? {
            let [name, nullable, default_value, identity_type, character_set, scale] = &row[..] else { continue };
            let Some(column) = self.find_column_mut(name) else { continue };

            column.is_required = nullable == "N";
            column.is_identity = !identity_type.is_empty();
            column.is_generated = identity_type == GENERATED_ALWAYS;
            column.has_default_or_identity = column.is_identity || !default_value.is_empty();
            column.is_latin = character_set.trim() == LATIN_CHARACTER_SET;
            if matches!(column.source_type, SourceType::TextEncoded(_)) {
                column.fractional_second_digits = scale.trim().parse().ok();
            }
        }

        let key_clauses = format!("{where_clause} AND UniqueFlag = 'Y' ORDER BY IndexNumber, ColumnPosition");
        self.add_unique_keys(&query_dictionary(session, "IndexNumber, ColumnName", "IndicesV", &key_clauses)?);

        let table_rows = query_dictionary(session, "CheckOpt", "TablesV", &where_clause)?;
        self.is_set = table_rows.first().is_some_and(|row| row[0] == DUPLICATE_ROWS_FORBIDDEN);
        Ok(())
    }

    fn read_postgres_constraints(&mut self, session: &Session) -> OdbcResult<()> {
        const TRUE_TEXT: &str = "1";

        let name_literal = session.dialect.quote_literal(&self.name.to_sql(session.dialect));
        let table_oid = format!("CAST({name_literal} AS regclass)");

        let columns_sql = format!(
            "SELECT attname, attnotnull, atthasdef OR attidentity <> '', attidentity = 'a' OR attgenerated <> '', \
             information_schema._pg_datetime_precision(atttypid, atttypmod) \
             FROM pg_attribute WHERE attrelid = {table_oid} AND attnum > 0"
        );
        for row in session.query_trimmed_rows(&columns_sql)? {
            let [name, not_null, has_default, is_generated, datetime_precision] = &row[..] else { continue };
            let Some(column) = self.find_column_mut(name) else { continue };

            column.is_required = not_null == TRUE_TEXT;
            column.has_default_or_identity = has_default == TRUE_TEXT;
            column.is_generated = is_generated == TRUE_TEXT;
            column.fractional_second_digits =
                if column.source_type == SourceType::Date { None } else { datetime_precision.parse().ok() };
        }

        let keys_sql = format!(
            "SELECT indexrelid, attname FROM pg_index \
             JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1]) \
             WHERE indrelid = {table_oid} AND indisunique AND indpred IS NULL AND indexprs IS NULL ORDER BY 1, attnum"
        );
        self.add_unique_keys(&session.query_trimmed_rows(&keys_sql)?);
        Ok(())
    }
}
