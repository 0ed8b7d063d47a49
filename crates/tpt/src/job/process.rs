//! Starts and supervises a `tbuild` process. Its processes and files are removed even if tdferry is killed.

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::{
        fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    fs::{CWD, Mode, mkfifoat},
    process::{Pid, Signal, kill_process_group},
};
use tdferry_core::{Context, Error, ErrorKind, Result};
use tempfile::TempDir;

use super::{
    log_parser::{LogParser, RowCounter},
    operator::TptOperator,
    script::{LogonParameters, TptStatement, escape_quotes},
    settings::TptSettings,
};
use crate::codec::RecordLayout;

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// The timeout between SIGTERM and SIGKILL, during which `tbuild` can log off.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(5);
/// The exit code of a job that succeeded with a warning, such as rows in an error table.
const WARNING_EXIT_CODE: i32 = 4;

const PRIVATE_DIRECTORY_MODE: u32 = 0o700;
const PRIVATE_FILE_MODE: u32 = 0o600;
/// The number of random characters in the name of the working directory, which is also the job name.
const JOB_NAME_RANDOM_CHARACTERS: usize = 12;

const SCRIPT_FILE: &str = "script";
const VARIABLES_FILE: &str = "variables";
const CONSOLE_FILE: &str = "console";
const RECORDS_FILE: &str = "rows";

/// The shell script of the watchdog, the process group leader. Its stdin reaches EOF only if tdferry is killed.
/// It then terminates the group and deletes the working directory `$1`, starting with [`VARIABLES_FILE`].
const WATCHDOG_SCRIPT: &str =
    r#"trap '' TERM; read -r _; kill -TERM 0; rm -f -- "$1/variables"; sleep 1; rm -rf -- "$1"; kill -KILL 0"#;

/// The callbacks through which the caller controls a job and interprets its errors.
#[derive(Clone, Copy)]
pub struct TbuildCallbacks<'a> {
    /// Returns an error once the job must stop.
    pub check_cancellation: &'a (dyn Fn() -> Result<()> + Sync),
    /// Builds the error for a database error code and its message.
    pub classify_database_error: fn(u32, String) -> Error,
}

/// A running `tbuild` job. Dropping it terminates the job's processes and deletes its working directory.
pub struct TbuildProcess<'a> {
    settings: &'a TptSettings,
    callbacks: TbuildCallbacks<'a>,
    watchdog: Child,
    /// The `tbuild` process, once it has been spawned.
    child: Option<Child>,
    log: LogParser,
    /// The working directory, which only this user can access.
    directory: TempDir,
    /// True once records have been read from the job, which implies that the job has acquired a load slot.
    pub(super) has_received_records: bool,
}

impl<'a> TbuildProcess<'a> {
    /// Starts a job that logs on with `logon` and executes `statement`, and whose records have `layout`.
    pub fn start_process(
        settings: &'a TptSettings,
        logon: &LogonParameters,
        statement: &TptStatement<'_>,
        layout: &RecordLayout,
        callbacks: TbuildCallbacks<'a>,
    ) -> Result<Self> {
        let program = settings.find_program()?;
        if let Some(trace_directory) = settings.options.get_trace_directory() {
            DirBuilder::new()
                .recursive(true)
                .mode(PRIVATE_DIRECTORY_MODE)
                .create(&trace_directory)
                .context(|| format!("cannot create the TPT log directory {}", trace_directory.display()))?;
        }

        let mut process = Self::prepare_job(settings, logon, callbacks)
            .context(|| format!("cannot create the TPT job files in {}", settings.temporary_directory.display()))?;

        let script = settings.build_script(logon, statement, layout, &process.get_records_path());
        process.launch_job(&program, logon, &script).context(|| format!("cannot start {}", program.display()))?;
        Ok(process)
    }

    /// Returns the working directory, which contains the script, variables, records, checkpoints and logs. The caller
    /// may create the files of deferred LOBs in it.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Returns the value of `counter`, if the job has printed it.
    pub fn get_row_count(&self, counter: RowCounter) -> Option<u64> {
        self.log.get_row_count(counter)
    }

    /// Returns the code of the first error that the database reported to the job.
    pub fn find_database_error_code(&self) -> Option<u32> {
        self.log.find_database_error_code()
    }

    /// Returns the path of the spool file or named pipe for the records.
    pub(super) fn get_records_path(&self) -> PathBuf {
        self.directory().join(RECORDS_FILE)
    }

    /// Returns true if the job has exited successfully, and an error if it has failed, stalled or been cancelled.
    ///
    /// `last_activity` is the time of the caller's last progress, or the start of its wait. New job output resets it.
    pub(super) fn poll_completion(&mut self, last_activity: &mut Instant) -> Result<bool> {
        (self.callbacks.check_cancellation)()?;

        // The status is read first, so that the log of a job that has exited is complete.
        let exit_status = self.poll_exit_status()?;
        if self.read_new_output()? {
            *last_activity = Instant::now();
        }

        match exit_status {
            Some(status) if matches!(status.code(), Some(0 | WARNING_EXIT_CODE)) => Ok(true),
            Some(status) => Err(self.build_exit_error(status)),
            None => {
                self.check_stall_timeout(*last_activity)?;
                Ok(false)
            }
        }
    }

    /// Blocks until the job has exited successfully, or returns the error of [`Self::poll_completion`].
    pub(super) fn wait_for_completion(&mut self) -> Result<()> {
        let mut last_activity = Instant::now();

        while !self.poll_completion(&mut last_activity)? {
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Returns an error with the message `tbuild {event}`, followed by the job's last line of output.
    pub(super) fn build_error_with_last_line(&self, event: &str) -> Error {
        Error::new_failed(format!("tbuild {event}. The last line of output was: {}", self.log.last_line()))
    }

    /// Creates the working directory and the console file, and starts the watchdog.
    fn prepare_job(
        settings: &'a TptSettings,
        logon: &LogonParameters,
        callbacks: TbuildCallbacks<'a>,
    ) -> io::Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("tdferry_")
            .rand_bytes(JOB_NAME_RANDOM_CHARACTERS)
            .permissions(Permissions::from_mode(PRIVATE_DIRECTORY_MODE))
            .tempdir_in(&settings.temporary_directory)?;

        // TPT may print a secret either verbatim or escaped as in the variables file.
        let secrets = logon
            .secrets
            .iter()
            .filter(|(_, secret)| !secret.is_empty())
            .flat_map(|(_, secret)| [escape_quotes(secret), secret.clone()])
            .collect();
        let log = LogParser::new(File::create_new(directory.path().join(CONSOLE_FILE))?, secrets);

        let watchdog = spawn_watchdog(directory.path())?;
        Ok(Self { settings, callbacks, watchdog, child: None, log, directory, has_received_records: false })
    }

    /// Writes the job's input files, and spawns `program` in the watchdog's process group.
    fn launch_job(&mut self, program: &Path, logon: &LogonParameters, script: &str) -> io::Result<()> {
        self.create_input_files(logon, script)?;

        let mut command = self.build_command(program, logon)?;
        let console_file = File::options().append(true).open(self.directory().join(CONSOLE_FILE))?;
        command.stdin(Stdio::null()).stdout(console_file.try_clone()?).stderr(console_file);

        self.child = Some(command.spawn()?);
        Ok(())
    }

    fn create_input_files(&self, logon: &LogonParameters, script: &str) -> io::Result<()> {
        tracing::debug!("{script}");
        fs::write(self.directory().join(SCRIPT_FILE), script)?;

        File::options()
            .write(true)
            .create_new(true)
            .mode(PRIVATE_FILE_MODE)
            .open(self.directory().join(VARIABLES_FILE))?
            .write_all(logon.build_variables_file().as_bytes())?;

        if self.settings.uses_pipe || self.settings.operator != TptOperator::Export {
            mkfifoat(CWD, self.get_records_path(), Mode::RUSR | Mode::WUSR)?;
        }
        Ok(())
    }

    fn build_command(&self, program: &Path, logon: &LogonParameters) -> io::Result<Command> {
        let directory = self.directory();
        let trace_directory = self.settings.options.get_trace_directory();
        let log_directory = std::path::absolute(trace_directory.as_deref().unwrap_or(directory))?;

        // A restarted job would repeat rows, so restarts are disabled (-R), and the checkpoint directory (-r) and the
        // job name (-j) are new.
        let mut command = Command::new(program);
        command.args(["-e", "UTF-8", "-f", SCRIPT_FILE, "-R", "0"]);
        command.arg("-r").arg(directory);
        command.arg("-L").arg(log_directory);
        command.arg("-j").args(directory.file_name());
        if !logon.secrets.is_empty() {
            command.args(["-v", VARIABLES_FILE]);
        }

        // The job must not inherit an environment variable from which a secret was read.
        for (name, value) in env::vars_os() {
            if logon.secrets.iter().any(|(_, secret)| value == secret.as_str()) {
                command.env_remove(name);
            }
        }
        command.envs(logon.environment.iter().cloned());

        command.current_dir(directory).process_group(self.watchdog.id().cast_signed());
        Ok(command)
    }

    fn poll_exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        match &mut self.child {
            Some(child) => child.try_wait(),
            None => Ok(None),
        }
    }

    /// Parses new output, and returns true if there was any. Deletes the secrets as soon as the job has read them.
    fn read_new_output(&mut self) -> io::Result<bool> {
        let had_started_connecting = self.log.has_started_connecting();
        let has_new_output = self.log.read_new_output()?;

        if self.log.has_started_connecting() && !had_started_connecting {
            fs::remove_file(self.directory().join(VARIABLES_FILE))?;
        }
        Ok(has_new_output)
    }

    fn check_stall_timeout(&self, last_activity: Instant) -> Result<()> {
        let load_slot_timeout =
            if self.has_received_records { Duration::ZERO } else { self.settings.options.get_tenacity() };
        let timeout = self.settings.stall_timeout + load_slot_timeout;
        if last_activity.elapsed() <= timeout {
            return Ok(());
        }

        let event = format!("has made no progress for {}", humantime::format_duration(timeout));
        Err(self
            .build_error_with_last_line(&event)
            .with_hint("Check the job's sessions in the database. If they are active, increase --tpt-stall-timeout."))
    }

    fn build_exit_error(&self, status: ExitStatus) -> Error {
        const VERBOSE_HINT: &str = "--verbose shows the script and all output of tbuild.";
        let description = format!("tbuild failed ({status}): {}", self.log.error_lines().join(" "));

        if let Some(error_code) = self.log.find_database_error_code() {
            (self.callbacks.classify_database_error)(error_code, description)
        } else if self.log.has_connection_error() {
            Error::new(ErrorKind::Transient, description)
        } else if status.code().is_none() {
            self.build_error_with_last_line(&format!("was killed ({status})")).with_kind(ErrorKind::Transient)
        } else if self.log.error_lines().is_empty() {
            self.build_error_with_last_line(&format!("failed ({status})")).with_hint(VERBOSE_HINT)
        } else {
            Error::new_failed(description).with_hint(VERBOSE_HINT)
        }
    }

    fn is_running(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }
}

impl Drop for TbuildProcess<'_> {
    fn drop(&mut self) {
        // The watchdog has not been reaped, so its process group ID cannot have been reused.
        let process_group = Pid::from_child(&self.watchdog);
        let deadline = Instant::now() + TERMINATION_TIMEOUT;

        let _ = kill_process_group(process_group, Signal::TERM);
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
        let _ = kill_process_group(process_group, Signal::KILL);

        if let Some(child) = &mut self.child {
            let _ = child.wait();
        }
        let _ = self.watchdog.wait();
    }
}

/// Starts [`WATCHDOG_SCRIPT`] for `working_directory`, as the leader of a new process group.
fn spawn_watchdog(working_directory: &Path) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", WATCHDOG_SCRIPT, "tdferry-guard"])
        .arg(working_directory)
        .process_group(0)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}
