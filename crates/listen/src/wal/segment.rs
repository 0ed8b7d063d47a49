//! One file of the log: a line with the format version, followed by frames.
//!
//! The file is named after the offset of its first frame.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use tdferry_core::{Context, Error, Result};

use super::{
    files::put_file_durably,
    frame::{Frame, FrameHeader, PAYLOAD_PREFIX_BYTES},
};

const FILE_HEADER: &[u8] = b"tdferry log 1\n";

/// An open segment file.
pub struct Segment {
    /// The offset of the first frame.
    pub start_offset: u64,
    /// The path of the file.
    pub path: PathBuf,
    file: File,
}

impl Segment {
    /// Returns the start offset in the file name of `path`, or `None` if `path` is not named like a segment.
    pub fn parse_start_offset(path: &Path) -> Option<u64> {
        path.file_name()?.to_str()?.strip_suffix(".log")?.parse().ok()
    }

    /// Creates an empty segment in `directory`.
    pub fn create(directory: &Path, start_offset: u64) -> Result<Self> {
        let path = directory.join(format!("{start_offset:020}.log"));
        put_file_durably(&path, FILE_HEADER)?;

        Self::open(path, start_offset)
    }

    /// Opens the segment at `path`, and checks its format version.
    pub fn open(path: PathBuf, start_offset: u64) -> Result<Self> {
        let file = File::options().read(true).write(true).open(&path)?;

        let mut header = [0; FILE_HEADER.len()];
        if file.read_exact_at(&mut header, 0).is_err() || header != FILE_HEADER {
            return Err(Error::new_failed(format!("{} is not a log segment of format version 1", path.display()))
                .with_hint("Use the version of tdferry that wrote the file."));
        }
        Ok(Self { start_offset, path, file })
    }

    /// Converts the log offset `offset` to a byte position in this file.
    pub fn to_file_position(&self, offset: u64) -> u64 {
        offset - self.start_offset + FILE_HEADER.len() as u64
    }

    /// Returns the offset that corresponds to the end of the file.
    pub fn read_end_offset(&self) -> io::Result<u64> {
        Ok(self.start_offset + self.file.metadata()?.len() - FILE_HEADER.len() as u64)
    }

    /// Writes `encoded_frame` at `offset`, without syncing. A failed write truncates the file to `offset`.
    pub fn write_frame(&self, offset: u64, encoded_frame: &[u8]) -> Result<()> {
        let file_position = self.to_file_position(offset);

        let result = self.file.write_all_at(encoded_frame, file_position);
        if result.is_err() {
            // A truncation error is ignored, so that the write error is returned.
            let _ = self.file.set_len(file_position);
        }
        result.context(|| format!("cannot write to {}", self.path.display()))
    }

    /// Makes the written frames durable.
    pub fn sync_data(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Reads the frame at `offset`. Returns `None` unless the frame is valid and ends at or before `end_offset`.
    pub fn read_frame(&self, offset: u64, end_offset: u64) -> io::Result<Option<Frame>> {
        let payload_offset = offset + FrameHeader::BYTES as u64;
        let max_payload_length = end_offset.saturating_sub(payload_offset);
        if max_payload_length < PAYLOAD_PREFIX_BYTES as u64 {
            return Ok(None);
        }

        let mut header_bytes = [0; FrameHeader::BYTES];
        self.file.read_exact_at(&mut header_bytes, self.to_file_position(offset))?;
        let header = FrameHeader::from_bytes(header_bytes);

        let mut payload = vec![0; max_payload_length.min(header.payload_length.into()) as usize];
        self.file.read_exact_at(&mut payload, self.to_file_position(payload_offset))?;
        Ok(Frame::decode_frame(&header, &payload))
    }

    /// Truncates the file after its last valid frame, to undo a torn write, and returns the offset of the new end.
    pub fn truncate_torn_frame(&self) -> Result<u64> {
        let file_end_offset = self.read_end_offset()?;
        let mut valid_end_offset = self.start_offset;
        while let Some(frame) = self.read_frame(valid_end_offset, file_end_offset)? {
            valid_end_offset += frame.encoded_len();
        }

        if valid_end_offset < file_end_offset {
            // Corruption by a failing disk is indistinguishable from a torn write, so the truncated bytes are saved.
            let mut truncated_bytes = vec![0; (file_end_offset - valid_end_offset) as usize];
            let backup_path = self.path.with_extension(format!("cut-{valid_end_offset}"));
            self.file.read_exact_at(&mut truncated_bytes, self.to_file_position(valid_end_offset))?;
            put_file_durably(&backup_path, &truncated_bytes)?;

            self.file.set_len(self.to_file_position(valid_end_offset))?;
            tracing::warn!(
                "The log ended in an incomplete request, probably after a crash. The truncated bytes are in {}.",
                backup_path.display()
            );
        }

        self.sync_data()?;
        Ok(valid_end_offset)
    }
}
