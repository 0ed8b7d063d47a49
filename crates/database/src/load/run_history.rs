//! The table that records the runs that have a `--run-id`. A run's row is inserted by the transaction that commits it.

use serde::{Deserialize, Serialize};
use tdferry_core::{Context, Error, Result};

use crate::{
    catalog::TargetTable, dialect::SqlDialect, internal_tables::RUN_HISTORY_TABLE, session::Session,
    table_name::TableName,
};

const FORMAT_VERSION: i64 = 1;

/// The run history table, and the key of one run in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunHistory {
    table: TableName,
    dialect: SqlDialect,
    #[serde(rename = "target")]
    target_name: String,
    run_id: String,
}

impl RunHistory {
    /// Refers to the history in `database`, or else in the database of `target`.
    pub fn new(target: &TargetTable, database: Option<&str>, run_id: &str) -> Self {
        let database = database.or(target.name.database.as_deref()).map(str::to_owned);
        let table = TableName { database, table: RUN_HISTORY_TABLE.into() };

        Self { table, dialect: target.dialect, target_name: target.to_canonical_name(), run_id: run_id.into() }
    }

    /// Returns the number of rows that the run loaded, if it has committed. Creates the table if it is missing.
    pub fn query_committed_row_count(&self, session: &Session) -> Result<Option<u64>> {
        self.create_table_if_missing(session)?;

        let sql = format!(
            "SELECT rows_loaded, format_version FROM {} WHERE target_table = {} AND run_id = {}",
            self.table.to_sql(self.dialect),
            self.dialect.quote_literal(&self.target_name),
            self.dialect.quote_literal(&self.run_id)
        );
        let rows =
            session.query_trimmed_rows(&sql).context(|| format!("cannot read the run history table {}", self.table))?;
        let Some([rows_loaded, format_version]) = rows.last().map(Vec::as_slice) else { return Ok(None) };

        if let Ok(row_count) = rows_loaded.trim().parse()
            && format_version.trim().parse() == Ok(FORMAT_VERSION)
        {
            return Ok(Some(row_count));
        }
        Err(Error::new_failed(format!(
            "the record of run {} in {} has the unsupported format version {format_version}",
            self.run_id, self.table
        ))
        .with_hint("Upgrade to the tdferry version that wrote the record."))
    }

    /// Returns the INSERT that records the run. If a concurrent run with the same `run_id` commits, the INSERT blocks
    /// and then fails with a primary key violation.
    pub(super) fn build_insert_sql(&self, row_count: u64) -> String {
        let table = self.table.to_sql(self.dialect);
        let target_name = self.dialect.quote_literal(&self.target_name);
        let run_id = self.dialect.quote_literal(&self.run_id);

        format!(
            "INSERT INTO {table} VALUES ({target_name}, {run_id}, {row_count}, CURRENT_TIMESTAMP, {FORMAT_VERSION})"
        )
    }

    fn create_table_if_missing(&self, session: &Session) -> Result<()> {
        if TargetTable::exists(session, &self.table)? {
            return Ok(());
        }

        let sql = self.build_create_sql();
        let Err(error) = session.run_sql(&sql) else { return Ok(()) };

        // Another job may have created the table concurrently.
        if TargetTable::exists(session, &self.table)? {
            return Ok(());
        }
        let context = format!("cannot create the run history table {}", self.table);
        Err(Error::from(error).with_context(context).with_hint(format!(
            "--run-id requires this table. Set --staging-database to a database in which this user may create tables, \
             or execute this statement once: {sql}"
        )))
    }

    fn build_create_sql(&self) -> String {
        let table = self.table.to_sql(self.dialect);
        let attributes = if self.dialect == SqlDialect::Teradata { " CHARACTER SET UNICODE CASESPECIFIC" } else { "" };

        format!(
            "CREATE TABLE {table} (target_table VARCHAR(600){attributes} NOT NULL, run_id VARCHAR(128){attributes} NOT NULL, \
             rows_loaded BIGINT, loaded_at TIMESTAMP(6) WITH TIME ZONE, format_version INTEGER, PRIMARY KEY (target_table, run_id))"
        )
    }
}
