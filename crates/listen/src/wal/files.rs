//! Naming and durable replacement of the files in a log's directory.

use std::{fmt::Display, io, path::Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tdferry_storage::{FileSystem, LocalDisk, PutCondition, Storage};

const ESCAPED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// Percent-encodes `target_name` for use in a file name.
pub fn escape_file_name(target_name: &str) -> impl Display {
    utf8_percent_encode(target_name, ESCAPED_CHARACTERS)
}

/// Creates or replaces `path` atomically. Both `content` and the directory entry are on disk on return.
pub fn put_file_durably(path: &Path, mut content: &[u8]) -> io::Result<()> {
    LocalDisk.put_file(path, &mut content, PutCondition::Always)?;
    LocalDisk.sync_directory(path.parent().unwrap_or(path))
}
