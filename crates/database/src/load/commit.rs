//! The transaction that moves the staged rows into the target.

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, ErrorKind, Result};

use super::{
    control_row::CommitState,
    sql_fragments::{LINE_COLUMN, build_column_list, build_join_condition},
    staging::{StagingKind, StagingTable},
};
use crate::{dialect::SqlDialect, odbc::TransactionEnd, session::Session};

/// Drivers report the affected row count in 32 bits. A larger commit relies on the staged row count instead.
const MAX_REPORTED_ROW_COUNT: u64 = i32::MAX as u64;

/// The operation that applies the staged rows to the target.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum LoadMode {
    /// Appends the rows.
    Insert,
    /// Deletes all rows of the target, and inserts the staged rows.
    Replace,
    /// Updates each target row whose `key` matches a staged row.
    Update {
        /// The names of the key columns.
        key: Vec<String>,
        /// Staged rows that match no row of the target are inserted rather than skipped.
        #[serde(rename = "inserts")]
        inserts_unmatched: bool,
    },
}

/// The number of staged rows with each outcome.
#[derive(Debug, Clone, Copy, Default)]
pub struct CommitCounts {
    /// Rows that were inserted.
    pub inserted: u64,
    /// Rows that updated the target.
    pub updated: u64,
    /// Rows that were skipped because their key is not in the target.
    pub unmatched: u64,
}

/// A DML statement on the target.
enum CommitStatement {
    /// An INSERT, whose row count must equal the expected number of new rows.
    Insert(String),
    /// A DELETE, UPDATE or MERGE, whose row count is not checked.
    Other(String),
}

impl CommitStatement {
    fn as_sql(&self) -> &str {
        match self {
            Self::Insert(sql) | Self::Other(sql) => sql,
        }
    }
}

impl StagingTable {
    /// Returns the statements that change the target, in order.
    pub fn build_commit_sql(&self, mode: &LoadMode) -> Vec<String> {
        self.build_commit_statements(mode).iter().map(|statement| statement.as_sql().to_owned()).collect()
    }

    fn build_commit_statements(&self, mode: &LoadMode) -> Vec<CommitStatement> {
        match mode {
            LoadMode::Insert => vec![CommitStatement::Insert(self.build_insert_select())],
            LoadMode::Replace => vec![
                CommitStatement::Other(format!("DELETE FROM {}", self.quote_target_name())),
                CommitStatement::Insert(self.build_insert_select()),
            ],
            LoadMode::Update { key, inserts_unmatched: inserts } => self.build_update_statements(key, *inserts),
        }
    }

    /// Returns the SELECT of the rows to commit, with `qualifier` before each column.
    fn build_data_query(&self, qualifier: &str) -> String {
        let select_list = build_column_list(self.get_dialect(), qualifier, &self.columns);

        format!("SELECT {select_list} FROM {} AS s WHERE {}", self.quote_name(), self.build_data_condition())
    }

    fn build_insert_select(&self) -> String {
        let names = build_column_list(self.get_dialect(), "", &self.columns);

        format!("INSERT INTO {} ({names}) {}", self.quote_target_name(), self.build_data_query("s."))
    }

    /// Returns the EXISTS condition for a target row that matches the staging alias `s` on `key`.
    fn build_exists_condition(&self, key: &[String]) -> String {
        format!(
            "EXISTS (SELECT 1 FROM {} AS t WHERE {})",
            self.quote_target_name(),
            build_join_condition(self.get_dialect(), key)
        )
    }

    fn build_update_statements(&self, key: &[String], inserts_unmatched: bool) -> Vec<CommitStatement> {
        let dialect = self.get_dialect();
        let assignments = self
            .columns
            .iter()
            .filter(|column| !key.contains(&column.name))
            .map(|column| format!("{0} = s.{0}", dialect.quote_identifier(&column.name)))
            .collect::<Vec<_>>()
            .join(", ");
        let mut statements = Vec::new();

        if !assignments.is_empty() {
            if dialect == SqlDialect::Teradata && self.can_use_merge(key) {
                return vec![CommitStatement::Other(self.build_merge(key, &assignments, inserts_unmatched))];
            }
            statements.push(CommitStatement::Other(self.build_update(key, &assignments)));
        }
        if inserts_unmatched {
            let sql = format!("{} AND NOT {}", self.build_insert_select(), self.build_exists_condition(key));
            statements.push(CommitStatement::Insert(sql));
        }
        statements
    }

    fn build_update(&self, key: &[String], assignments: &str) -> String {
        let target = self.quote_target_name();
        let staging = self.quote_name();
        let mut condition = build_join_condition(self.get_dialect(), key);
        if self.has_concurrent_attempts {
            condition += &format!(" AND {}", self.build_data_condition());
        }

        if self.get_dialect() == SqlDialect::Teradata {
            format!("UPDATE t FROM {target} AS t, {staging} AS s SET {assignments} WHERE {condition}")
        } else {
            format!("UPDATE {target} AS t SET {assignments} FROM {staging} AS s WHERE {condition}")
        }
    }

    fn build_merge(&self, key: &[String], assignments: &str, inserts_unmatched: bool) -> String {
        let mut sql = format!(
            "MERGE INTO {} AS t USING ({}) AS s ON {} WHEN MATCHED THEN UPDATE SET {assignments}",
            self.quote_target_name(),
            self.build_data_query(""),
            build_join_condition(self.get_dialect(), key)
        );

        if inserts_unmatched {
            let names = build_column_list(self.get_dialect(), "", &self.columns);
            let values = build_column_list(self.get_dialect(), "s.", &self.columns);
            sql += &format!(" WHEN NOT MATCHED THEN INSERT ({names}) VALUES ({values})");
        }
        sql
    }

    /// Returns true if MERGE supports `key`. MERGE requires equality conditions on the whole primary index and on each
    /// partitioning column, and cannot insert into a primary index with an identity column.
    fn can_use_merge(&self, key: &[String]) -> bool {
        let primary_index = &self.target.primary_index;
        let is_loaded_without_default =
            |name: &String| self.columns.iter().any(|column| column.name == *name && !column.has_default_or_identity);

        !primary_index.is_empty()
            && !self.target.is_partitioned
            && primary_index.iter().all(|name| key.contains(name) && is_loaded_without_default(name))
    }

    /// Commits exactly `row_count` rows, or none. An error is [`ErrorKind::InDoubt`] if the commit outcome is unknown.
    ///
    /// `counts` is set before the commit, so that it is also available if the commit's response is lost.
    pub fn commit_rows(
        &self,
        session: &Session,
        mode: &LoadMode,
        row_count: u64,
        counts: &mut CommitCounts,
    ) -> Result<()> {
        session.begin_transaction()?;

        *counts = self.apply_changes(session, mode, row_count).inspect_err(|_| {
            let _ = session.end_transaction(TransactionEnd::Rollback);
        })?;

        match session.end_transaction(TransactionEnd::Commit) {
            Ok(()) => Ok(()),
            Err(error) if error.is_row_error() => Err(error.into()),
            Err(error) => Err(Error::from(error).with_kind(ErrorKind::InDoubt)),
        }
    }

    fn apply_changes(&self, session: &Session, mode: &LoadMode, row_count: u64) -> Result<CommitCounts> {
        let can_verify_counts = row_count <= MAX_REPORTED_ROW_COUNT;
        self.record_commit(session, row_count)?;
        let counts = self.count_changes(session, mode, row_count)?;

        for statement in self.build_commit_statements(mode) {
            let affected_count = session.run_update(statement.as_sql())?;
            if can_verify_counts && matches!(statement, CommitStatement::Insert(_)) {
                check_row_count("inserted", affected_count, counts.inserted)?;
            }
        }

        // A user-provided staging table has no control row, so an empty table indicates a successful commit.
        if self.kind == StagingKind::UserProvided && row_count > 0 {
            let deleted_count = session.run_update(&format!("DELETE FROM {}", self.quote_name()))?;
            if can_verify_counts {
                check_row_count("deleted from the staging table", deleted_count, row_count)?;
            }
        }
        Ok(counts)
    }

    /// Writes the commit to the control row and to the run history, within the open transaction.
    fn record_commit(&self, session: &Session, row_count: u64) -> Result<()> {
        if self.kind == StagingKind::Managed {
            // `update` blocks on an earlier in-doubt commit, and affects no row if that commit succeeded.
            let update = self.build_control_update(LINE_COLUMN, CommitState::Committed(row_count).encode_state());
            if session.run_update(&format!("{update} AND {LINE_COLUMN} = {}", CommitState::Pending.encode_state()))?
                != 1
            {
                return Err(Error::new(ErrorKind::InDoubt, "the control row shows a commit by a previous attempt"));
            }
        }

        let Some(run_history) = &self.run_history else { return Ok(()) };
        match session.run_update(&run_history.build_insert_sql(row_count)) {
            Ok(_) => Ok(()),
            Err(error) if error.is_row_error() => Err(Error::new_failed(format!(
                "another run with this --run-id has already loaded {}",
                self.target.name
            ))
            .with_hint("Rerun the same command to verify the commit.")
            .with_source(error)),
            Err(error) => Err(error.into()),
        }
    }

    fn count_changes(&self, session: &Session, mode: &LoadMode, row_count: u64) -> Result<CommitCounts> {
        let LoadMode::Update { key, inserts_unmatched: inserts } = mode else {
            return Ok(CommitCounts { inserted: row_count, ..CommitCounts::default() });
        };

        let condition = format!("{} AND {}", self.build_data_condition(), self.build_exists_condition(key));
        let updated = self.count_rows_where(session, &condition)?;
        let new_row_count = row_count.saturating_sub(updated);

        if *inserts {
            Ok(CommitCounts { updated, inserted: new_row_count, unmatched: 0 })
        } else {
            Ok(CommitCounts { updated, inserted: 0, unmatched: new_row_count })
        }
    }
}

fn check_row_count(action: &str, actual_count: u64, expected_count: u64) -> Result<()> {
    if actual_count != expected_count {
        return Err(Error::new_failed(format!(
            "{actual_count} rows were {action}; expected {expected_count}, so nothing was committed"
        )));
    }
    Ok(())
}
