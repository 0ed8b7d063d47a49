//! A submitted job, which is monitored through the client process that submitted it.

use std::{fs::File, process::Child};

use rustix::process::{Pid, Signal, kill_process_group};
use tdferry_core::{Error, ErrorKind, Result};

use super::{
    client_log::ClientLog,
    commands::{HadoopCommands, run_command},
};

/// A YARN application. Dropping it kills the application unless it is known to have succeeded.
pub struct YarnApplication {
    /// The application's id, once the client has logged it.
    pub id: Option<String>,
    client_process: Child,
    client_log: ClientLog,
    is_success_confirmed: bool,
    commands: HadoopCommands,
    /// The client opens this unnamed file through `/proc`, so it must stay open.
    _credentials_file: File,
}

impl YarnApplication {
    /// Takes ownership of a running `client_process` and of the resources that it uses.
    pub(super) fn new(
        client_process: Child,
        client_log: ClientLog,
        commands: HadoopCommands,
        credentials_file: File,
    ) -> Self {
        Self {
            id: None,
            client_process,
            client_log,
            is_success_confirmed: false,
            commands,
            _credentials_file: credentials_file,
        }
    }

    /// Returns true if the application has succeeded, false if it is still running, and an error if it has failed.
    pub fn poll_completion(&mut self) -> Result<bool> {
        let exit_status = self.client_process.try_wait()?;
        self.client_log.read_new_lines(&mut self.id);

        // A client that failed or was killed may have left its application running.
        self.is_success_confirmed = exit_status.is_some_and(|status| status.success());
        if exit_status.is_some() && !self.is_success_confirmed {
            return Err(self.describe_failure());
        }
        Ok(self.is_success_confirmed)
    }

    fn describe_failure(&self) -> Error {
        let errors = self.client_log.format_errors();

        let Some(id) = &self.id else {
            return Error::new_failed(format!("the YARN job failed: {errors}"))
                .with_hint("--verbose shows the Hadoop client's log. Hadoop 2 requires --streaming-jar.");
        };

        let kind = if self.client_log.is_job_rejected() { ErrorKind::Failed } else { ErrorKind::Transient };
        Error::new(kind, format!("{id} failed: {errors}"))
            .with_hint(format!("Run yarn logs -applicationId {id} to see the logs of the tasks."))
    }
}

impl Drop for YarnApplication {
    fn drop(&mut self) {
        if matches!(self.client_process.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.client_process), Signal::KILL);
            let _ = self.client_process.wait();
        }
        self.client_log.read_new_lines(&mut self.id);

        if let Some(id) = &self.id
            && !self.is_success_confirmed
        {
            match run_command(self.commands.build_command("yarn").args(["application", "-kill", id])) {
                Ok(_) => tracing::info!("Killed {id}."),
                Err(error) => tracing::debug!("cannot kill {id}: {}", error.message()),
            }
        }
    }
}
