//! The staging table, which stores rows until they are committed to the target.
//!
//! A table that tdferry creates has four tracking columns for the origin of each row, and a control row. The commit
//! writes its row count to the control row, so any session can determine the commit outcome afterwards.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use serde::{Deserialize, Serialize};
use tdferry_core::{Context, Error, Result, SourceType};

use super::{
    control_row::{CONTROL_SPLIT, CommitState, ControlRow, EncodedControlRow, get_current_day},
    insert::{Inserter, RowOrigin},
    run_history::RunHistory,
    sql_fragments::{ATTEMPT_COLUMN, FILE_COLUMN, LINE_COLUMN, SPLIT_COLUMN, build_column_list},
};
use crate::{
    catalog::{TargetColumn, TargetTable},
    dialect::SqlDialect,
    odbc::OdbcResult,
    session::Session,
    table_name::TableName,
};

/// The `tdferry_split` value of a row that records a committed attempt. Its `tdferry_line` value is
/// `split * ATTEMPTS_PER_SPLIT + attempt`.
const COMMITTED_ATTEMPT_SPLIT: i64 = -2;
const ATTEMPTS_PER_SPLIT: i64 = 1 << 31;

/// The ownership and lifetime of a staging table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StagingKind {
    /// A permanent table that tdferry creates and drops.
    #[serde(rename = "Own")]
    Managed,
    /// A session-scoped table that tdferry creates, which requires no privilege.
    Volatile,
    /// The user's table, which has only the target's columns.
    #[serde(rename = "Users")]
    UserProvided,
}

/// A staging table and the target that its rows are committed to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagingTable {
    /// The name of the staging table.
    pub name: TableName,
    /// The ownership and lifetime of the table.
    pub kind: StagingKind,
    /// The target table of the commit.
    pub target: TargetTable,
    /// The columns of the target that are loaded.
    pub columns: Vec<TargetColumn>,
    /// True if the table and its rows are retained after the job.
    pub is_kept: bool,
    /// True if superseded attempts may still insert rows. Only the rows of the recorded attempts are then committed.
    #[serde(rename = "has_rivals")]
    pub has_concurrent_attempts: bool,
    /// The run history that records the commit, for a run that has a `--run-id`.
    #[serde(rename = "ledger")]
    pub run_history: Option<RunHistory>,
}

impl StagingTable {
    pub(super) fn get_dialect(&self) -> SqlDialect {
        self.target.dialect
    }

    pub(super) fn quote_name(&self) -> String {
        self.name.to_sql(self.get_dialect())
    }

    pub(super) fn quote_target_name(&self) -> String {
        self.target.name.to_sql(self.get_dialect())
    }

    /// Returns the condition on the alias `s` that selects the rows to commit.
    pub(super) fn build_data_condition(&self) -> String {
        if self.kind == StagingKind::UserProvided {
            return "1 = 1".into();
        }
        if !self.has_concurrent_attempts {
            return format!("s.{SPLIT_COLUMN} >= 0");
        }

        format!(
            "CAST(s.{SPLIT_COLUMN} AS BIGINT) * {ATTEMPTS_PER_SPLIT} + s.{ATTEMPT_COLUMN} IN \
             (SELECT w.{LINE_COLUMN} FROM {} AS w WHERE w.{SPLIT_COLUMN} = {COMMITTED_ATTEMPT_SPLIT})",
            self.quote_name()
        )
    }

    /// Returns the statement that creates the table.
    pub fn build_create_sql(&self) -> String {
        let name = self.quote_name();
        let is_permanent = self.kind == StagingKind::Managed;
        let data_columns = build_column_list(self.get_dialect(), "", &self.columns);
        let tracking_columns =
            [(SPLIT_COLUMN, "INTEGER"), (ATTEMPT_COLUMN, "INTEGER"), (FILE_COLUMN, "INTEGER"), (LINE_COLUMN, "BIGINT")]
                .map(|(column, sql_type)| format!("CAST(0 AS {sql_type}) AS {column}"))
                .join(", ");

        // A subquery copies each type exactly, and no constraint, default or index.
        let query = format!("SELECT {data_columns}, {tracking_columns} FROM {}", self.quote_target_name());

        match self.get_dialect() {
            SqlDialect::Teradata if is_permanent => {
                format!("CREATE MULTISET TABLE {name}, NO FALLBACK AS ({query}) WITH NO DATA NO PRIMARY INDEX")
            }
            SqlDialect::Teradata => format!(
                "CREATE MULTISET VOLATILE TABLE {name} AS ({query}) WITH NO DATA NO PRIMARY INDEX ON COMMIT PRESERVE ROWS"
            ),
            SqlDialect::Postgres if is_permanent => format!("CREATE UNLOGGED TABLE {name} AS {query} WITH NO DATA"),
            _ if is_permanent => format!("CREATE TABLE {name} AS {query} WHERE 1 = 0"),
            _ => format!("CREATE TEMPORARY TABLE {name} AS {query} WHERE 1 = 0"),
        }
    }

    /// Creates the table with its control row. Returns false if the user lacks the privilege for a permanent table.
    pub fn create_table(&self, session: &Session) -> Result<bool> {
        let build_context = || format!("cannot create the staging table {}", self.name);

        if let Err(error) = session.run_sql(&self.build_create_sql()) {
            if error.is_permission_denied() && self.kind == StagingKind::Managed {
                return Ok(false);
            }
            return Err(error).context(build_context);
        }

        self.add_control_row(session).context(build_context)?;
        Ok(true)
    }

    /// Inserts the control row of a table whose rows have not been committed.
    pub fn add_control_row(&self, session: &Session) -> Result<()> {
        let creation_day = self.run_history.is_none().then(get_current_day);
        let control_row = ControlRow { is_kept: self.is_kept, creation_day, ..ControlRow::default() };
        let EncodedControlRow { attempt, file, line } = control_row.encode_row();

        session.run_sql(&format!(
            "INSERT INTO {} ({SPLIT_COLUMN}, {ATTEMPT_COLUMN}, {FILE_COLUMN}, {LINE_COLUMN}) \
             VALUES ({CONTROL_SPLIT}, {attempt}, {file}, {line})",
            self.quote_name()
        ))?;
        Ok(())
    }

    /// Returns the statement that sets `column` of the control row to the expression `value`.
    pub(super) fn build_control_update(&self, column: &str, value: impl std::fmt::Display) -> String {
        format!("UPDATE {} SET {column} = {value} WHERE {SPLIT_COLUMN} = {CONTROL_SPLIT}", self.quote_name())
    }

    /// Returns the number of rows to commit.
    pub fn count_rows(&self, session: &Session) -> Result<u64> {
        Ok(self.count_rows_where(session, &self.build_data_condition())?)
    }

    pub(super) fn count_rows_where(&self, session: &Session, condition: &str) -> OdbcResult<u64> {
        // In Teradata mode an uncast COUNT is 32 bits wide.
        let sql = format!("SELECT CAST(COUNT(*) AS BIGINT) FROM {} AS s WHERE {condition}", self.quote_name());

        Ok(session.query_integer(&sql)?.cast_unsigned())
    }

    /// Deletes every row, including the control row.
    pub fn delete_rows(&self, session: &Session) -> Result<()> {
        session.run_sql(&format!("DELETE FROM {}", self.quote_name()))?;
        Ok(())
    }

    /// Deletes the rows of `split` that any attempt other than `attempt` has inserted.
    pub fn delete_other_attempts(&self, session: &Session, split: usize, attempt: usize) -> Result<()> {
        let table = self.quote_name();

        session.run_sql(&format!(
            "DELETE FROM {table} WHERE {SPLIT_COLUMN} = {split} AND {ATTEMPT_COLUMN} <> {attempt}"
        ))?;
        Ok(())
    }

    /// Records `attempts`, one for each split in order, as the attempts whose rows are committed. Idempotent.
    pub fn record_committed_attempts(&self, session: &Session, attempts: impl Iterator<Item = usize>) -> Result<()> {
        let lines = Int64Array::from_iter_values(
            (0..).zip(attempts).map(|(split, attempt)| split * ATTEMPTS_PER_SPLIT + attempt as i64),
        );
        let splits = Int64Array::from_value(COMMITTED_ATTEMPT_SPLIT, lines.len());
        let arrays: [ArrayRef; 2] = [Arc::new(splits), Arc::new(lines.clone())];
        let columns = [SPLIT_COLUMN, LINE_COLUMN].map(|name| TargetColumn::new(name.into(), SourceType::BigInt));

        let mut inserter = Inserter::prepare_insert(session, &self.name, &columns, None)?;
        inserter.insert_rows(&arrays, &lines, &mut |row_error| Err(Error::new_failed(row_error.message)))
    }

    /// Marks the table as in use by a distributed job, so that other jobs do not drop it while no session is open.
    pub fn mark_distributed(&self, session: &Session) -> Result<()> {
        let control_row =
            ControlRow { is_kept: self.is_kept, plan_day: Some(get_current_day()), ..ControlRow::default() };

        session.run_sql(&self.build_control_update(ATTEMPT_COLUMN, control_row.encode_row().attempt))?;
        Ok(())
    }

    /// Returns true if the transaction that moves `row_count` rows has committed. Blocks while the transaction is open.
    pub fn is_committed(&self, session: &Session, row_count: u64) -> Result<bool> {
        match (self.kind, &self.run_history) {
            (StagingKind::Managed, _) => {
                // This no-op update blocks until an open commit transaction releases its lock.
                session.run_sql(&self.build_control_update(FILE_COLUMN, FILE_COLUMN))?;

                let sql =
                    format!("SELECT {LINE_COLUMN} FROM {} WHERE {SPLIT_COLUMN} = {CONTROL_SPLIT}", self.quote_name());
                Ok(matches!(CommitState::decode_state(session.query_integer(&sql)?), CommitState::Committed(_)))
            }
            (_, Some(run_history)) => Ok(run_history.query_committed_row_count(session)?.is_some()),
            // A commit with `row_count` 0 is idempotent.
            (StagingKind::UserProvided, None) => Ok(row_count > 0 && self.count_rows(session)? == 0),
            (StagingKind::Volatile, None) => Err(Error::new_failed("the session was disconnected during the commit")),
        }
    }

    /// Drops a managed table if it exists, or deletes all rows of a user-provided table, regardless of `is_kept`.
    pub fn discard_table(&self, session: &Session) -> Result<()> {
        Self { is_kept: false, ..self.clone() }.release_table(session)
    }

    /// Releases the table at the end of the job. Before the release, a rerun of the command is treated as a retry.
    pub fn release_table(&self, session: &Session) -> Result<()> {
        let sql = match self.kind {
            StagingKind::Managed if self.is_kept => {
                self.build_control_update(LINE_COLUMN, CommitState::Acknowledged.encode_state())
            }
            StagingKind::Managed => format!("DROP TABLE {}", self.quote_name()),
            // The table was empty when the job started, so all its rows belong to the job.
            StagingKind::UserProvided if !self.is_kept => format!("DELETE FROM {}", self.quote_name()),
            StagingKind::UserProvided | StagingKind::Volatile => return Ok(()),
        };

        Ok(session.run_if_table_exists(&sql)?)
    }
}

impl<'a> Inserter<'a> {
    /// Prepares an INSERT into `staging`. Rows are stored with `origin` unless `staging` is user-provided.
    pub fn new(session: &'a Session, staging: &StagingTable, origin: RowOrigin) -> Result<Self> {
        let origin = (staging.kind != StagingKind::UserProvided).then_some(origin);

        Self::prepare_insert(session, &staging.name, &staging.columns, origin)
    }
}
