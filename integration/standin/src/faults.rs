//! Fault injection, configured by `TDFERRY_STANDIN_FAULTS`. docs/testing.md describes the syntax.

use std::{
    env,
    fs::File,
    io::{self, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use crate::{
    error::{Diagnostic, Result, sql_state},
    request_log,
};

/// The maximum time that a stalled call waits for cancellation.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The error code of a fault whose action is not a number and has no other effect at its injection point.
const DEFAULT_ERROR_CODE: i32 = 9999;

/// The status that a shell reports for a process terminated by SIGKILL.
const KILLED_EXIT_CODE: i32 = 137;

/// The cancellation flag of calls that cannot be cancelled.
pub static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

static FAULTS: LazyLock<Vec<Fault>> = LazyLock::new(|| {
    let specs = env::var("TDFERRY_STANDIN_FAULTS").unwrap_or_default();
    specs.split(';').filter(|spec| !spec.is_empty()).map(Fault::parse).collect()
});

/// The injection point of a fault: the value of the key `at`.
#[derive(Clone, Copy, PartialEq)]
pub enum InjectionPoint {
    /// Before a logon.
    Logon,
    /// Before a request is executed.
    BeforeExecute,
    /// After a request has been executed.
    AfterExecute,
    /// In a fetch.
    Fetch,
    /// Instead of a commit.
    BeforeCommit,
    /// After a commit.
    AfterCommit,
    /// Before `tbuild` logs on.
    TbuildStart,
    /// At one row that `tbuild` transfers.
    TbuildRow,
    /// At each matching record that `tbuild` loads, which is written to the error table.
    TbuildReject,
}

impl InjectionPoint {
    fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "logon" => Self::Logon,
            "execute" => Self::BeforeExecute,
            "executed" => Self::AfterExecute,
            "fetch" => Self::Fetch,
            "commit" => Self::BeforeCommit,
            "committed" => Self::AfterCommit,
            "tbuild" => Self::TbuildStart,
            "rows" => Self::TbuildRow,
            "refuse" => Self::TbuildReject,
            _ => return None,
        })
    }
}

/// The action of a fault: the value of the key `do`.
#[derive(Clone, Copy, PartialEq)]
pub enum FaultAction {
    /// Fails with this Teradata error code.
    Fail(i32),
    /// Drops the connection.
    Disconnect,
    /// Terminates the process.
    Kill,
    /// Blocks until cancelled.
    Stall,
    /// Makes `tbuild` exit early with status 0.
    Quit,
    /// Makes `tbuild` count a row without transferring it.
    LoseRow,
}

impl FaultAction {
    fn parse(name: &str) -> Self {
        match name {
            "drop" => Self::Disconnect,
            "kill" => Self::Kill,
            "stall" => Self::Stall,
            "quit" => Self::Quit,
            "lose" => Self::LoseRow,
            error_code => Self::Fail(error_code.parse().unwrap_or(DEFAULT_ERROR_CODE)),
        }
    }
}

/// One configured fault.
pub struct Fault {
    /// `None` for an unknown name, which disables the fault.
    point: Option<InjectionPoint>,
    /// The text that a request or record must contain for the fault to apply.
    pub pattern: String,
    /// The effect of the fault.
    pub action: FaultAction,
    /// A file that must exist before the action is performed.
    trigger_path: Option<PathBuf>,
    /// The number of rows that are transferred before a fault in a fetch or at a `tbuild` row.
    pub after_rows: u64,
    /// The zero-based occurrences of the injection point at which the fault is injected.
    active_occurrences: Range<u64>,
    occurrence_count: AtomicU64,
}

impl Fault {
    fn parse(spec: &str) -> Self {
        let get_value =
            |key: &str| spec.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default();
        let skip_count: u64 = get_value("skip").parse().unwrap_or(0);
        let repeat_count: u64 = get_value("times").parse().unwrap_or(1);

        Self {
            point: InjectionPoint::parse(get_value("at")),
            pattern: get_value("match").into(),
            action: FaultAction::parse(get_value("do")),
            trigger_path: Some(get_value("until")).filter(|path| !path.is_empty()).map(PathBuf::from),
            after_rows: get_value("rows").parse().unwrap_or(0),
            active_occurrences: skip_count..skip_count + repeat_count,
            occurrence_count: AtomicU64::new(0),
        }
    }

    /// Waits for the trigger file, performs the action, and returns the error to report.
    pub fn inject_fault(&self, cancel_flag: &AtomicBool) -> Diagnostic {
        let is_cancelled = || cancel_flag.load(Ordering::SeqCst);

        if let Some(trigger_path) = &self.trigger_path {
            request_log::append_line("waiting");
            wait_until(|| trigger_path.exists() || is_cancelled());
        }

        let error_code = match self.action {
            FaultAction::Disconnect => {
                return Diagnostic::from_driver(sql_state::LINK_FAILURE, "The connection was reset by the peer.");
            }
            FaultAction::Kill => std::process::exit(KILLED_EXIT_CODE),
            FaultAction::Stall => {
                request_log::append_line("stalled");
                let start_time = Instant::now();
                wait_until(|| is_cancelled() || start_time.elapsed() >= STALL_TIMEOUT);
                request_log::append_line("cancelled");
                return Diagnostic::new_cancelled();
            }
            FaultAction::Fail(error_code) => error_code,
            FaultAction::Quit | FaultAction::LoseRow => DEFAULT_ERROR_CODE,
        };
        Diagnostic::from_database(error_code, "Injected fault.")
    }
}

/// Counts an occurrence of `point` for `request`, and returns the fault to inject. The counts are per process.
pub fn record_occurrence(point: InjectionPoint, request: &str) -> Option<&'static Fault> {
    FAULTS
        .iter()
        .filter(|fault| fault.point == Some(point) && request.contains(&fault.pattern))
        .find(|fault| fault.active_occurrences.contains(&fault.occurrence_count.fetch_add(1, Ordering::SeqCst)))
}

/// Counts an occurrence of `point` for `request`, and injects the fault that is configured for that occurrence.
pub fn inject_configured_fault(point: InjectionPoint, request: &str, cancel_flag: &AtomicBool) -> Result<()> {
    match record_occurrence(point, request) {
        Some(fault) => Err(fault.inject_fault(cancel_flag)),
        None => Ok(()),
    }
}

/// Returns the fault at `point` for `tbuild`, where the occurrence is the `run_index` from [`record_tbuild_run`].
pub fn find_tbuild_fault(point: InjectionPoint, run_index: u64) -> Option<&'static Fault> {
    FAULTS.iter().find(|fault| fault.point == Some(point) && fault.active_occurrences.contains(&run_index))
}

/// Counts this run of `tbuild` if faults are configured, and returns the number of such runs that preceded it.
pub fn record_tbuild_run() -> io::Result<u64> {
    let Some(system_directory) = env::var_os("TDFERRY_STANDIN_DIR") else { return Ok(0) };
    if FAULTS.is_empty() {
        return Ok(0);
    }

    // Each run is a separate process, so the count is stored as the length of a file.
    let mut file = File::options().create(true).append(true).open(Path::new(&system_directory).join("runs"))?;
    file.write_all(b".")?;
    Ok(file.metadata()?.len() - 1)
}

fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::sleep(POLL_INTERVAL);
    }
}
