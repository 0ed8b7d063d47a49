//! The checks of `tdferry doctor`. Each failed check has a remediation hint.

mod check;
mod database;
mod hadoop;
mod tpt;

use tdferry_core::{CancellationToken, Error};
use tdferry_database::{ConnectionConfig, Session, SqlDialect, TableName};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_tpt::job::TptSettings;

pub use self::check::CheckResult;
use self::{check::CheckReporter, tpt::TptChecks};
use crate::execution::{HostResult, NODE_REQUIREMENTS_HINT, YarnOptions, probe_nodes};

/// The systems to check.
pub struct DiagnosticTargets<'a> {
    /// The database. `None` skips its checks.
    pub connection: Option<&'a ConnectionConfig>,
    /// A table on which to test the split methods.
    pub table: Option<&'a TableName>,
    /// The directory in which to test writing a file.
    pub directory: &'a str,
    /// The settings for the TPT checks.
    pub tpt: &'a TptSettings,
    /// The settings for the checks on YARN's nodes. `None` skips them.
    pub yarn: Option<&'a YarnOptions>,
    /// The Hadoop configuration.
    pub environment: &'a HadoopEnvironment,
    /// Cancels the checks.
    pub cancellation: &'a CancellationToken,
}

impl DiagnosticTargets<'_> {
    /// Runs all checks, and calls `on_result` with each check's name and result as soon as the check finishes.
    pub fn run_checks(&self, on_result: &mut dyn FnMut(&str, CheckResult)) {
        let reporter = &mut CheckReporter::new(on_result);
        database::check_driver_manager(reporter);

        let mut has_logon_failed = false;
        match self.connection {
            None => reporter.report_skip("Database", "specify --connect to check a database"),
            Some(connection) => match Session::open(&connection.to_load_config("doctor"), self.cancellation) {
                Ok(session) => self.check_database(connection, &session, reporter),
                Err(error) => {
                    has_logon_failed = true;
                    let hint = "Check the host, the port and the firewall, and try the same settings in isql.";
                    reporter.report_failure("Driver and logon", error, hint);
                }
            },
        }

        hadoop::check_hadoop(self.environment, self.directory, reporter);

        match self.yarn {
            // A failed logon on every node could lock the account.
            Some(_) if has_logon_failed => reporter.report_skip("YARN", "the logon must succeed on this machine first"),
            Some(yarn) => self.check_yarn_nodes(yarn, reporter),
            None => {}
        }
    }

    fn check_database(&self, connection: &ConnectionConfig, session: &Session, reporter: &mut CheckReporter<'_>) {
        reporter.report_pass("Driver and logon", connection.to_string());
        database::check_session(session, self.table, reporter);

        if session.dialect == SqlDialect::Teradata {
            TptChecks { settings: self.tpt, connection, session, cancellation: self.cancellation }.run_checks(reporter);
        }
    }

    fn check_yarn_nodes(&self, yarn: &YarnOptions, reporter: &mut CheckReporter<'_>) {
        let (host_results, node_count) = match probe_nodes(yarn, self.connection, self.environment, self.cancellation) {
            Ok(results) => results,
            Err(error) => {
                return reporter.report_failure("YARN", error, "Check that mapred streaming works for this user.");
            }
        };

        for HostResult { host, problem } in &host_results {
            let result = if problem.is_empty() { Ok(()) } else { Err(Error::new_failed(problem)) };
            reporter.report_status(&format!("Driver on {host}"), result, NODE_REQUIREMENTS_HINT);
        }
        reporter.report_pass("YARN", format!("tasks ran on {} of {node_count} node(s)", host_results.len()));
    }
}
