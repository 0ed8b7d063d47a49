//! Runs Hadoop's command-line programs as the job's user.

use std::{
    env, io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use tdferry_core::{Error, Result};
use tempfile::NamedTempFile;

use crate::environment::HadoopEnvironment;

/// Builds commands for Hadoop's programs that authenticate as the job's user.
pub struct HadoopCommands {
    /// Stores the tickets from the job's keytab. `None` if the user's ticket cache is used or Kerberos is disabled.
    ticket_cache: Option<NamedTempFile>,
}

impl HadoopCommands {
    /// Runs `kinit` into a temporary ticket cache if `environment` uses Kerberos with a keytab.
    pub fn new(environment: &HadoopEnvironment) -> Result<Self> {
        let identity = environment.identity();
        let Some(keytab) = identity.keytab().filter(|_| environment.is_kerberos_enabled().unwrap_or_default()) else {
            return Ok(Self { ticket_cache: None });
        };

        let commands = Self { ticket_cache: Some(NamedTempFile::new()?) };
        let mut kinit = commands.build_command(&identity.get_kinit_program()?);
        kinit.arg("-k").arg("-t").arg(&keytab.path).arg(identity.log_in()?.principal());
        run_command(&mut kinit)?;

        Ok(commands)
    }

    /// Returns the host names of the nodes that can run tasks.
    pub fn list_running_nodes(&self) -> Result<Vec<String>> {
        let node_list = run_command(self.build_command("yarn").args(["node", "-list"]))?;

        Ok(node_list.lines().filter(|line| line.contains("RUNNING")).filter_map(parse_node_host).collect())
    }

    /// Returns a command that runs `program` from `$HADOOP_HOME/bin`, or else from `PATH`, in a new process group.
    pub(super) fn build_command(&self, program: &str) -> Command {
        let installed_path = env::var_os("HADOOP_HOME").map(|home| PathBuf::from(home).join("bin").join(program));
        let mut command = Command::new(installed_path.filter(|path| path.exists()).unwrap_or_else(|| program.into()));

        // The client reports the job's id only in its log.
        command.env("HADOOP_ROOT_LOGGER", "INFO,console");
        command.env_remove("TDFERRY_PASSWORD").stdin(Stdio::null()).process_group(0);
        if let Some(ticket_cache) = &self.ticket_cache {
            command.env("KRB5CCNAME", format!("FILE:{}", ticket_cache.path().display()));
        }
        command
    }
}

/// Returns the host of a line of `yarn node -list`, which starts with `host:port`.
fn parse_node_host(line: &str) -> Option<String> {
    let (host, _port) = line.split_whitespace().next()?.rsplit_once(':')?;

    Some(host.to_owned())
}

/// Runs `command` to completion and returns its standard output.
pub(super) fn run_command(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| build_spawn_error(command, error))?;

    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let last_message = stderr.lines().rfind(|line| !is_stack_frame(line)).unwrap_or_default();
        return Err(Error::new_failed(format!("{} failed: {last_message}", command.get_program().display())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Returns the error for a `command` that could not be started.
pub(super) fn build_spawn_error(command: &Command, cause: io::Error) -> Error {
    Error::new_failed(format!("cannot run {}: {cause}", command.get_program().display()))
        .with_hint("--runner yarn requires the Hadoop client in PATH or under HADOOP_HOME.")
        .with_source(cause)
}

/// Returns true if `line` is indented with a tab, as the frames of a Java stack trace are.
pub(super) fn is_stack_frame(line: &str) -> bool {
    line.starts_with('\t')
}
