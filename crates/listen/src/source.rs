//! The runtime state of one source: its log, dead letters, broadcast and counters.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use tdferry_core::{Context, Error, ErrorKind, Result};

use crate::{
    body::ParsedBody,
    broadcast::Broadcast,
    config::{ListenerConfig, SourceConfig},
    dead_letters::DeadLetterWriter,
    wal::{Frame, WriteAheadLog},
};

/// A source's directory contains unencrypted messages, so only its owner may access it.
const DIRECTORY_MODE: u32 = 0o700;

/// The state that the request handlers and the target workers of one source share.
pub struct MessageSource {
    /// The name of the source in URLs and in its messages.
    pub id: String,
    /// The bearer token that requests must present, or `None` if the source reads standard input.
    pub token: Option<String>,
    /// The accepted messages that a target has not received yet.
    pub log: WriteAheadLog,
    /// The messages that could not be parsed or delivered.
    pub dead_letters: DeadLetterWriter,
    /// The WebSocket clients, if the source has a broadcast.
    pub broadcast: Option<Broadcast>,
    /// The status of each target, in the order of the configuration.
    pub targets: Vec<TargetStatus>,
    /// The number of messages that were appended to the log.
    pub accepted_count: AtomicU64,
    /// The number of appends that failed, because the log was full or could not be written.
    pub failed_append_count: AtomicU64,
    /// The exclusive lock that prevents other listeners from using the source's directory.
    _directory_lock: File,
}

/// The status of a target, as reported by `/metrics` and `/health`.
#[derive(Default)]
pub struct TargetStatus {
    /// The name of the target.
    pub name: String,
    /// The number of messages that were delivered, not counting dead letters.
    pub delivered_count: AtomicU64,
    /// True from a failed attempt until the next successful attempt.
    pub is_down: AtomicBool,
}

impl MessageSource {
    /// Creates and locks the source's directory in `listener_config.log_directory`, and opens its log.
    pub fn open(source_config: &SourceConfig, listener_config: &ListenerConfig) -> Result<Self> {
        let directory = listener_config.log_directory.join(&source_config.id);
        let target_names: Vec<&str> = source_config.targets.iter().map(|target| target.name.as_str()).collect();

        let build_context = || format!("cannot open the write-ahead log directory {}", directory.display());
        let directory_lock = create_and_lock_directory(&directory).context(build_context)?;
        let log =
            WriteAheadLog::open(&directory, listener_config.max_backlog_bytes, &target_names).context(build_context)?;

        let build_status = |name: &str| TargetStatus { name: name.to_owned(), ..TargetStatus::default() };
        Ok(Self {
            id: source_config.id.clone(),
            token: source_config.token.clone(),
            log,
            dead_letters: DeadLetterWriter::new(source_config.id.clone(), directory),
            broadcast: source_config.broadcast_token.clone().map(Broadcast::new),
            targets: target_names.into_iter().map(build_status).collect(),
            accepted_count: AtomicU64::new(0),
            failed_append_count: AtomicU64::new(0),
            _directory_lock: directory_lock,
        })
    }

    /// Appends the messages of `body` to the log, and its invalid inputs to the dead letters. Both are then durable.
    ///
    /// An [`ErrorKind::Transient`] error means that the log is full.
    pub fn accept_body(&self, body: &ParsedBody) -> Result<()> {
        if body.message_count > 0 {
            self.append_messages(body)?;
        }
        self.dead_letters.write_invalid_inputs(&body.invalid_inputs)
    }

    fn append_messages(&self, body: &ParsedBody) -> Result<()> {
        let frame = Arc::new(Frame::new(body.lines.clone()));

        if let Err(error) = self.log.append_frame(&frame) {
            self.failed_append_count.fetch_add(1, Relaxed);
            if error.kind() != ErrorKind::Transient {
                tracing::error!("{error}");
            }
            return Err(error);
        }

        self.accepted_count.fetch_add(body.message_count as u64, Relaxed);
        if let Some(broadcast) = &self.broadcast {
            broadcast.publish_frame(&frame);
        }
        Ok(())
    }
}

/// Fails if `config.log_directory` has undelivered messages of a source that was renamed or removed.
pub fn check_unconfigured_sources(config: &ListenerConfig) -> Result<()> {
    let Ok(entries) = fs::read_dir(&config.log_directory) else {
        return Ok(());
    };

    for entry in entries.flatten() {
        let directory = entry.path();
        let is_configured = config.sources.iter().any(|source| directory.ends_with(&source.id));
        if is_configured || !WriteAheadLog::has_positions(&directory) {
            continue;
        }

        // A locked directory belongs to another listener. Opening a log without targets fails if any has a backlog.
        let directory_lock = File::open(&directory)?;
        if directory_lock.try_lock().is_ok() {
            WriteAheadLog::open(&directory, config.max_backlog_bytes, &[])?;
        }
    }
    Ok(())
}

/// Creates `directory` durably if it is missing, and returns a handle that holds an exclusive lock on it.
fn create_and_lock_directory(directory: &Path) -> Result<File> {
    DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(directory)?;

    // The log directory may be new too, so its parent is also synced. An ancestor that cannot be opened is skipped.
    for ancestor in directory.ancestors().skip(1).take(2) {
        if let Ok(ancestor_file) = File::open(ancestor) {
            ancestor_file.sync_all()?;
        }
    }

    let directory_lock = File::open(directory)?;
    if let Err(error) = directory_lock.try_lock() {
        return Err(Error::new_failed("another listener has locked the directory").with_source(error));
    }
    Ok(directory_lock)
}
