//! Recovery, appends with group commit, and retention of segments.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tdferry_core::{Error, ErrorKind, Result};

use super::{
    frame::Frame,
    position::{LogPosition, build_position_path, is_position_path},
    segment::Segment,
};

/// The size at which a segment is rotated.
const MAX_SEGMENT_BYTES: u64 = 64 << 20;

/// The approximate number of segments in a small log that is full, so that deleting a segment frees space.
const SEGMENTS_PER_FULL_LOG: u64 = 4;

/// A durable queue of frames with any number of writers, and one reader for each target.
///
/// Locks are acquired in the order `tail`, `has_sync_failed`, `state`. The only exception is a `try_lock` of `tail`.
pub struct WriteAheadLog {
    directory: PathBuf,
    max_backlog_bytes: u64,
    tail: Mutex<LogTail>,
    /// Held during a sync, which also covers the frames of the requests that are waiting for this lock.
    has_sync_failed: Mutex<bool>,
    state: Mutex<LogState>,
    /// Notified when `durable_offset` or `is_closed` changes.
    state_changed: Condvar,
}

/// The segment and the offset at which the next frame is written.
struct LogTail {
    segment: Arc<Segment>,
    /// The end of the frames that have been written, which may not be durable yet.
    end_offset: u64,
}

/// The state that writers share with readers.
struct LogState {
    /// Sorted by start offset, and never empty.
    segments: Vec<Arc<Segment>>,
    /// The end of the frames that have been synced. Readers do not read beyond this offset.
    durable_offset: u64,
    /// For each target, the offset of the first frame that has not been fully delivered.
    target_offsets: Vec<u64>,
    is_closed: bool,
}

impl WriteAheadLog {
    /// Opens or creates the log in `directory`, and recovers from a crash.
    ///
    /// A new target starts at the end of the log. Fails if a target that is not in `target_names` has a backlog.
    pub fn open(directory: &Path, max_backlog_bytes: u64, target_names: &[&str]) -> Result<Self> {
        let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();

        let segments = open_segments(directory, &paths)?;
        let last_segment = Arc::clone(&segments[segments.len() - 1]);
        let start_offset = segments[0].start_offset;
        let end_offset = last_segment.truncate_torn_frame()?;

        let position_paths: Vec<_> = target_names.iter().map(|name| build_position_path(directory, name)).collect();
        for path in &paths {
            if is_position_path(path) && !position_paths.contains(path) {
                delete_orphaned_position(path, end_offset)?;
            }
        }
        let target_offsets = position_paths
            .iter()
            .map(|path| recover_position(path, start_offset, end_offset))
            .collect::<Result<_>>()?;

        Ok(Self {
            directory: directory.to_owned(),
            max_backlog_bytes,
            tail: Mutex::new(LogTail { segment: last_segment, end_offset }),
            has_sync_failed: Mutex::new(false),
            state: Mutex::new(LogState { segments, durable_offset: end_offset, target_offsets, is_closed: false }),
            state_changed: Condvar::new(),
        })
    }

    /// Returns true if `directory` contains the position file of any target.
    pub fn has_positions(directory: &Path) -> bool {
        let Ok(entries) = fs::read_dir(directory) else {
            return false;
        };
        entries.flatten().any(|entry| is_position_path(&entry.path()))
    }

    /// Returns the directory of the log's files.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the backlog of a target at which the log is full.
    pub fn max_backlog_bytes(&self) -> u64 {
        self.max_backlog_bytes
    }

    /// Appends `frame`, and returns once it is durable. An [`ErrorKind::Transient`] error means that the log is full.
    pub fn append_frame(&self, frame: &Frame) -> Result<()> {
        let encoded_frame = frame.encode_frame();

        let mut tail = self.tail.lock();
        if self.is_full_at(tail.end_offset) {
            return Err(Error::new(ErrorKind::Transient, "the log is full: a target's backlog has reached log-limit"));
        }

        let max_segment_bytes = MAX_SEGMENT_BYTES.min(self.max_backlog_bytes / SEGMENTS_PER_FULL_LOG);
        if tail.end_offset - tail.segment.start_offset >= max_segment_bytes {
            self.rotate_segment(&mut tail)?;
        }

        tail.segment.write_frame(tail.end_offset, &encoded_frame)?;
        tail.end_offset += encoded_frame.len() as u64;
        let segment = Arc::clone(&tail.segment);
        let end_offset = tail.end_offset;
        drop(tail);

        self.sync_segment(&segment, end_offset)
    }

    /// Syncs the last segment and starts a new segment.
    fn rotate_segment(&self, tail: &mut LogTail) -> Result<()> {
        self.sync_segment(&tail.segment, tail.end_offset)?;

        tail.segment = Arc::new(Segment::create(&self.directory, tail.end_offset)?);
        self.state.lock().segments.push(Arc::clone(&tail.segment));
        self.delete_consumed_segments()
    }

    /// Makes `segment` durable up to `required_offset` or further, and wakes the readers.
    fn sync_segment(&self, segment: &Arc<Segment>, required_offset: u64) -> Result<()> {
        let mut has_sync_failed = self.has_sync_failed.lock();
        if self.state.lock().durable_offset >= required_offset {
            return Ok(());
        }

        // The sync also covers the frames that other requests have written to `segment` in the meantime.
        let synced_offset = match self.tail.try_lock() {
            Some(tail) if Arc::ptr_eq(&tail.segment, segment) => tail.end_offset,
            _ => required_offset,
        };

        // After a failed sync the kernel may drop the dirty pages and report a later sync as successful.
        if *has_sync_failed || segment.sync_data().is_err() {
            *has_sync_failed = true;
            return Err(Error::new_failed(format!("cannot flush {}", segment.path.display()))
                .with_hint("Check the disk, then restart the listener."));
        }

        self.state.lock().durable_offset = synced_offset;
        self.state_changed.notify_all();
        Ok(())
    }

    /// Reads the frame at `offset` once it is durable. Returns `None` if `timeout` expires or the log closes first.
    pub(super) fn wait_for_frame(&self, offset: u64, timeout: Duration) -> Result<Option<Frame>> {
        let mut state = self.state.lock();
        self.state_changed.wait_while_for(
            &mut state,
            |state| state.durable_offset <= offset && !state.is_closed,
            timeout,
        );

        let durable_offset = state.durable_offset;
        if durable_offset <= offset {
            return Ok(None);
        }
        let Some(segment) = state.segments.iter().rfind(|segment| segment.start_offset <= offset).cloned() else {
            return Ok(None);
        };
        drop(state);

        let Some(frame) = segment.read_frame(offset, durable_offset.min(segment.read_end_offset()?))? else {
            let file_position = segment.to_file_position(offset);
            return Err(Error::new_failed(format!("{} is corrupt at byte {file_position}", segment.path.display()))
                .with_hint("The file's messages are lines of text, which can be posted again to a new log-dir."));
        };
        Ok(Some(frame))
    }

    /// Records that the target at `target_index` no longer needs the frames before `offset`.
    pub(super) fn advance_target(&self, target_index: usize, offset: u64) -> Result<()> {
        self.state.lock().target_offsets[target_index] = offset;
        self.delete_consumed_segments()
    }

    /// Deletes the segments that every target has consumed. The last segment is always kept.
    fn delete_consumed_segments(&self) -> Result<()> {
        let mut state = self.state.lock();
        let min_offset = state.target_offsets.iter().copied().min().unwrap_or(state.durable_offset);
        let consumed_count =
            state.segments.partition_point(|segment| segment.start_offset <= min_offset).saturating_sub(1);
        let consumed_segments: Vec<_> = state.segments.drain(..consumed_count).collect();
        drop(state);

        for segment in consumed_segments {
            fs::remove_file(&segment.path)?;
        }
        Ok(())
    }

    /// Returns true if a target's backlog up to `end_offset` has reached the limit.
    fn is_full_at(&self, end_offset: u64) -> bool {
        let state = self.state.lock();

        state.target_offsets.iter().any(|&offset| end_offset.saturating_sub(offset) >= self.max_backlog_bytes)
    }

    /// Returns true if a target's backlog of durable frames has reached the limit.
    pub fn is_full(&self) -> bool {
        let durable_offset = self.state.lock().durable_offset;

        self.is_full_at(durable_offset)
    }

    /// Returns the size of the durable frames that the target at `target_index` has not fully received.
    pub fn get_backlog_bytes(&self, target_index: usize) -> u64 {
        let state = self.state.lock();

        state.durable_offset - state.target_offsets[target_index]
    }

    /// Makes the readers return the remaining frames without waiting for more.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.state_changed.notify_all();
    }
}

/// Opens the segments among `sorted_paths`, or creates the first segment in `directory` if there is none.
fn open_segments(directory: &Path, sorted_paths: &[PathBuf]) -> Result<Vec<Arc<Segment>>> {
    let mut segments = Vec::new();
    for path in sorted_paths {
        if let Some(start_offset) = Segment::parse_start_offset(path) {
            segments.push(Arc::new(Segment::open(path.clone(), start_offset)?));
        }
    }

    if segments.is_empty() {
        segments.push(Arc::new(Segment::create(directory, 0)?));
    }
    Ok(segments)
}

/// Deletes the position file of a target that is no longer configured. Fails if the position is before `end_offset`.
fn delete_orphaned_position(path: &Path, end_offset: u64) -> Result<()> {
    if LogPosition::load_position(path)?.frame_offset < end_offset {
        let description = format!("undelivered messages exist for the unconfigured target of {}", path.display());
        return Err(Error::new_usage(description).with_hint(
            "Configure the target again, with the same source and name. To drop the messages, delete that file.",
        ));
    }
    Ok(fs::remove_file(path)?)
}

/// Creates the position file at `path`, or clamps its position to `end_offset`, and returns its frame offset.
fn recover_position(path: &Path, start_offset: u64, end_offset: u64) -> Result<u64> {
    let end_position = LogPosition::from_frame_offset(end_offset);
    let mut position = if path.exists() { LogPosition::load_position(path)? } else { end_position };

    if position.frame_offset < start_offset {
        return Err(Error::new_failed(format!(
            "{} refers to offset {}, but the first log segment starts at offset {start_offset}",
            path.display(),
            position.frame_offset
        ))
        .with_hint("Restore the missing .log file."));
    }
    if position.frame_offset >= end_offset {
        position = end_position;
    }

    position.save_position(path)?;
    Ok(position.frame_offset)
}
