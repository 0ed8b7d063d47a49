//! The write-ahead log of a source. Requests append frames to it, and each target reads them independently.
//!
//! The log's directory contains segment files, which store the frames, and one position file for each target. An
//! *offset* counts the bytes of all frames since the log was created, across segments.

mod cursor;
mod files;
mod frame;
mod log;
mod position;
mod segment;
#[cfg(test)]
mod tests;

pub use cursor::{LogCursor, MessageBatch};
pub use files::escape_file_name;
pub use frame::Frame;
pub use log::WriteAheadLog;
