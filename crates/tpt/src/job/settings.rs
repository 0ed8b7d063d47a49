//! The configuration of a TPT job.

use std::{path::PathBuf, time::Duration};

use tdferry_core::{Error, Result};

use super::{operator::TptOperator, options::TptOptions};

/// The `tbuild` settings that are independent of the database and the table.
#[derive(Debug, Clone)]
pub struct TptSettings {
    /// The path of `tbuild`, or a name to look up in `PATH`.
    pub program: PathBuf,
    /// The operator that connects to the database.
    pub operator: TptOperator,
    /// The values of `--tpt-option`.
    pub options: TptOptions,
    /// The maximum number of database sessions, unless `options` override it.
    pub max_sessions: usize,
    /// If true, the Export operator writes to a named pipe instead of a spool file.
    pub uses_pipe: bool,
    /// The job fails if it neither transfers data nor prints output for this duration.
    pub stall_timeout: Duration,
    /// The directory in which the job's working directory is created.
    pub temporary_directory: PathBuf,
}

impl TptSettings {
    /// Returns the absolute path of `program`, or an error if it is not an executable file.
    pub fn find_program(&self) -> Result<PathBuf> {
        let path = which::which(&self.program).map_err(|lookup_error| {
            Error::new_failed(format!("{} is not installed, or is not in PATH", self.program.display()))
                .with_source(lookup_error)
                .with_hint(
                    "Install Teradata Parallel Transporter and specify its path with --tbuild, or omit --transport.",
                )
        })?;

        Ok(std::path::absolute(path)?)
    }
}
