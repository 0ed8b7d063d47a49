//! The file that stores a target's committed position in the log.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tdferry_core::{Context, Error, Result};

use super::files::{escape_file_name, put_file_durably};

const FORMAT_VERSION: u32 = 1;
const FILE_EXTENSION: &str = "position";

/// The location of a message in the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LogPosition {
    version: u32,
    /// The offset of the frame that contains the message.
    #[serde(rename = "offset")]
    pub frame_offset: u64,
    /// The index of the message's first byte in the lines of that frame.
    #[serde(rename = "byte")]
    pub byte_index: usize,
}

impl LogPosition {
    /// Returns the position of the first message of the frame at `frame_offset`.
    pub fn from_frame_offset(frame_offset: u64) -> Self {
        Self { version: FORMAT_VERSION, frame_offset, byte_index: 0 }
    }

    /// Reads the position file at `path`.
    pub fn load_position(path: &Path) -> Result<Self> {
        match serde_json::from_slice::<Self>(&fs::read(path)?) {
            Ok(position) if position.version == FORMAT_VERSION => Ok(position),
            _ => Err(Error::new_failed(format!("{} is not a version {FORMAT_VERSION} position file", path.display()))
                .with_hint("Restore the file, or use the version of tdferry that wrote the file.")),
        }
    }

    /// Replaces the position file at `path` atomically and durably.
    pub fn save_position(self, path: &Path) -> Result<()> {
        let json = serde_json::to_vec(&self).map_err(io::Error::from)?;

        put_file_durably(path, &json).context(|| format!("cannot write {}", path.display()))
    }
}

/// Returns the path of the position file of `target_name` in the log at `directory`.
pub fn build_position_path(directory: &Path, target_name: &str) -> PathBuf {
    directory.join(format!("{}.{FILE_EXTENSION}", escape_file_name(target_name)))
}

/// Returns true if `path` is named like a position file.
pub fn is_position_path(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == FILE_EXTENSION)
}
