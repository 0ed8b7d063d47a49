//! The shared state of the Export, Load and Stream operators: a session, a log, and fault injection.

use std::{
    collections::HashMap,
    env,
    fs::File,
    process::{self, Command},
    sync::Arc,
};

use rusqlite::types::Value;

use super::job::Job;
use crate::{
    catalog::quote_string,
    error::Result,
    faults::{self, Fault, FaultAction, InjectionPoint, NEVER_CANCELLED},
    request_log,
    session::{Response, Session},
};

/// The column at which the counts in TPT's log are aligned.
const COUNT_LABEL_WIDTH: usize = 31;

/// A running job step.
pub struct Step<'a> {
    /// The job that the step belongs to.
    pub job: &'a Job,
    /// The database operator's session.
    pub session: Session,
    /// The number of earlier runs of `tbuild` in which faults were configured.
    run_index: u64,
}

impl<'a> Step<'a> {
    /// Logs on with the attributes of the job's database operator.
    pub fn open_session(job: &'a Job) -> Result<Self> {
        let run_index = faults::record_tbuild_run()?;
        if let Some(fault) = faults::find_tbuild_fault(InjectionPoint::TbuildStart, run_index) {
            inject_fault(fault)?;
        }

        let operator = &job.database_operator;
        println!("{}: connecting sessions", operator.name);
        let keywords = [
            ("UID", operator.get_attribute("UserName")),
            ("PWD", operator.get_attribute("UserPassword")),
            ("DEFAULTDATABASE", operator.get_attribute("WorkingDatabase")),
            ("CHARACTERSET", "UTF8"),
        ];
        let mut session = Session::log_on(&HashMap::from(keywords.map(|(name, value)| (name.into(), value.into()))))?;
        session.context.is_loader = true;

        let mut step = Self { job, session, run_index };
        let query_band = operator.get_attribute("QueryBandSessInfo");
        if !query_band.is_empty() {
            step.execute_sql(&format!("SET QUERY_BAND = {} FOR SESSION", quote_string(query_band)))?;
        }
        Ok(step)
    }

    /// Returns the value of the database operator's attribute `name`, which is empty if it is not declared.
    pub fn get_attribute(&self, name: &str) -> &'a str {
        self.job.database_operator.get_attribute(name)
    }

    /// Prints a log line of the database operator.
    pub fn print_message(&self, message: &str) {
        println!("{}: {message}", self.job.database_operator.name);
    }

    /// Prints a labelled row count of the database operator.
    pub fn print_count(&self, label: &str, row_count: usize) {
        self.print_message(&format!("{:COUNT_LABEL_WIDTH$}{row_count}", format!("{label}:")));
    }

    /// Executes a request that has no parameters.
    pub fn execute_sql(&mut self, request: &str) -> Result<Response> {
        self.execute_with_parameters(request, &[Vec::new()])
    }

    /// Executes `request` atomically, once for each of `parameter_rows`.
    pub fn execute_with_parameters(&mut self, request: &str, parameter_rows: &[Vec<Value>]) -> Result<Response> {
        self.session.execute_request(request, parameter_rows, &mut 0, &Arc::default())
    }

    /// Returns this run's fault at `point`.
    pub fn find_fault(&self, point: InjectionPoint) -> Option<&'static Fault> {
        faults::find_tbuild_fault(point, self.run_index)
    }

    /// Returns this run's fault at the row with the zero-based `row_index`.
    pub fn find_row_fault(&self, row_index: usize) -> Option<&'static Fault> {
        self.find_fault(InjectionPoint::TbuildRow).filter(|fault| fault.after_rows == row_index as u64)
    }
}

/// Performs the action of `fault` on the whole process. If the process does not exit, returns an error.
pub fn inject_fault(fault: &Fault) -> Result<()> {
    match fault.action {
        FaultAction::Kill => {
            Command::new("/bin/sh").args(["-c", "kill -KILL $PPID"]).status()?;
        }
        FaultAction::Quit => process::exit(0),
        // A real job has child processes. This child ignores SIGTERM, so the client has to send SIGKILL.
        FaultAction::Stall => {
            let mut child = Command::new("/bin/sh").args(["-c", "trap '' TERM; exec sleep 120"]).spawn()?;
            request_log::append_line(&format!("stalled with {}", child.id()));
            child.wait()?;
        }
        _ => {}
    }
    Err(fault.inject_fault(&NEVER_CANCELLED))
}

/// Creates the file that receives a copy of the records, if `TDFERRY_STANDIN_CAPTURE` is set.
pub fn create_capture_file() -> Result<Option<File>> {
    match env::var_os("TDFERRY_STANDIN_CAPTURE") {
        Some(path) => Ok(Some(File::create(path)?)),
        None => Ok(None),
    }
}
