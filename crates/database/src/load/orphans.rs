//! Finds and drops the orphaned staging tables of earlier runs for the same target.
//!
//! A name has the form `tdferry_TARGET_JOB_RUN`, with three hexadecimal numbers. Each session of a run is labelled
//! with `RUN`, so the run is active while the database lists a session with that label.

use tdferry_core::{Error, ErrorKind, Result};

use super::{
    control_row::{CONTROL_SPLIT, CommitState, ControlRow, get_current_day},
    sql_fragments::{ATTEMPT_COLUMN, FILE_COLUMN, LINE_COLUMN, SPLIT_COLUMN},
    staging::{StagingKind, StagingTable},
};
use crate::{
    catalog,
    dialect::SqlDialect,
    internal_tables::{StagingName, strip_work_table_suffix},
    odbc::OdbcResult,
    session::Session,
    table_name::TableName,
};

/// The retention period of an unacknowledged commit record, which a retry of the job reads.
const COMMIT_RECORD_RETENTION_DAYS: i64 = 30;
/// The retention period of a table that `tdferry plan` has created for `tdferry publish`.
const PLAN_RETENTION_DAYS: i64 = 7;

/// A commit of the same job by a run that exited before it reported success.
pub struct PreviousCommit {
    /// The staging table of the run that committed.
    pub staging: StagingTable,
    /// The number of rows that were committed.
    pub row_count: u64,
}

impl StagingTable {
    /// Returns the name of the staging table of the run whose sessions are labelled with `run_label`.
    pub fn build_table_name(target_digest: u32, job_digest: u64, run_label: &str) -> String {
        format!("tdferry_{target_digest:08x}_{job_digest:016x}_{run_label}")
    }

    /// Drops this user's orphaned staging tables for the same target. Returns this job's previous commit, if any.
    ///
    /// This table must already exist, so that at least one of two concurrent runs of a job detects the other.
    pub fn clean_up_orphans(&self, session: &Session) -> Result<Option<PreviousCommit>> {
        let current_name = StagingName::parse(&self.name.table).unwrap_or_default();
        let can_list_sessions = !matches!(session.dialect, SqlDialect::Ansi { .. });
        let mut previous_commit = None;

        for table in list_user_staging_tables(session, self.name.database.as_deref())? {
            let staging_table = strip_work_table_suffix(&table);
            let Some(orphan_name) = StagingName::parse(staging_table) else { continue };
            if orphan_name.target_digest != current_name.target_digest || staging_table == self.name.table {
                continue;
            }
            let is_same_job = orphan_name.job_digest == current_name.job_digest;

            if can_list_sessions && is_run_alive(session, orphan_name.run_label)? {
                if !is_same_job {
                    continue;
                }
                return Err(Error::new(
                    ErrorKind::Transient,
                    format!("another run is loading the same input files into {}", self.target.name),
                )
                .with_hint(
                    "Wait for that run to finish. If it was killed, its transaction is still being rolled back.",
                ));
            }

            let name = TableName { table: table.clone(), ..self.name.clone() };
            let mut orphan = Self { name, kind: StagingKind::Managed, is_kept: false, ..self.clone() };
            let is_work_table = staging_table != table;
            if is_work_table {
                orphan.release_table(session)?;
                continue;
            }

            let Some(control_row) = orphan.read_control_row(session)? else { continue };
            orphan.is_kept = control_row.is_kept;

            // If sessions cannot be listed, the run may be active, so only this job's own commit is considered.
            if is_same_job && let CommitState::Committed(row_count) = control_row.commit_state {
                previous_commit = Some(PreviousCommit { staging: orphan, row_count });
            } else if can_list_sessions && !control_row.is_kept {
                orphan.clean_up_orphan(session, control_row, is_same_job)?;
            }
        }
        Ok(previous_commit)
    }

    /// Reads the control row. Returns `None` if the table was dropped concurrently or lacks the tracking columns.
    fn read_control_row(&self, session: &Session) -> OdbcResult<Option<ControlRow>> {
        let sql = format!(
            "SELECT {ATTEMPT_COLUMN}, {FILE_COLUMN}, {LINE_COLUMN} FROM {} WHERE {SPLIT_COLUMN} = {CONTROL_SPLIT}",
            self.quote_name()
        );

        match session.open_query(&sql) {
            Ok(reader) => Ok(Some(ControlRow::from_text(&reader.into_trimmed_rows()?.pop().unwrap_or_default()))),
            Err(error) if error.is_missing_table() || error.is_missing_column() => Ok(None),
            Err(error) if error.is_table_being_loaded() => Ok(Some(ControlRow::default())),
            Err(error) => Err(error),
        }
    }

    /// Drops this orphaned table, unless it is retained for a distributed job or a retry.
    fn clean_up_orphan(&self, session: &Session, control_row: ControlRow, is_same_job: bool) -> Result<()> {
        let is_recent = |day: Option<i64>, max_age_days| day.is_some_and(|day| get_current_day() - day < max_age_days);
        let is_committed = matches!(control_row.commit_state, CommitState::Committed(_));

        if !is_committed && !is_same_job && is_recent(control_row.plan_day, PLAN_RETENTION_DAYS) {
            return Ok(());
        }
        if is_committed && is_recent(control_row.creation_day, COMMIT_RECORD_RETENTION_DAYS) {
            session.run_sql(&format!("DELETE FROM {} WHERE {SPLIT_COLUMN} >= 0", self.quote_name()))?;
            return Ok(());
        }

        tracing::info!("Dropping {}, an orphaned staging table of a terminated run.", self.name);
        self.release_table(session)
    }
}

/// Returns the current user's candidate staging tables. Other users' sessions may not be visible, so their tables are
/// omitted.
fn list_user_staging_tables(session: &Session, database: Option<&str>) -> Result<Vec<String>> {
    let query_result = match session.dialect {
        SqlDialect::Teradata => {
            let database_condition = catalog::build_name_condition("DatabaseName", database.unwrap_or_default());
            let clauses = format!("WHERE {database_condition} AND CreatorName = USER AND TableName LIKE 'tdferry%'");
            catalog::query_dictionary(session, "TableName", "TablesV", &clauses)
        }
        SqlDialect::Postgres => {
            let schema = database.map_or("current_schema()".into(), |name| session.dialect.quote_literal(name));
            session.query_trimmed_rows(&format!(
                "SELECT tablename FROM pg_tables \
                 WHERE schemaname = {schema} AND tableowner = current_user AND tablename LIKE 'tdferry%'"
            ))
        }
        SqlDialect::Ansi { .. } => return catalog::list_tables(session, database),
    };

    match query_result {
        Ok(rows) => Ok(rows.concat()),
        Err(error) if error.is_permission_denied() => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}

/// Returns true if a session is labelled with `run_label`, or if the user lacks the privilege to list sessions.
fn is_run_alive(session: &Session, run_label: &str) -> OdbcResult<bool> {
    let pattern = session.dialect.quote_literal(&format!("%{run_label}%"));
    let query_result = if session.dialect == SqlDialect::Teradata {
        catalog::query_dictionary(session, "SessionNo", "SessionInfoV", &format!("WHERE QueryBand LIKE {pattern}"))
    } else {
        session.query_trimmed_rows(&format!("SELECT pid FROM pg_stat_activity WHERE application_name LIKE {pattern}"))
    };

    match query_result {
        Ok(rows) => Ok(!rows.is_empty()),
        Err(error) if error.is_permission_denied() => Ok(true),
        Err(error) => Err(error),
    }
}
