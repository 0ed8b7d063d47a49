//! The file interfaces through which format readers and writers use any storage backend.

use std::{
    io::{self, Write},
    ops::Range,
};

/// A file that supports concurrent reads at arbitrary offsets.
pub trait InputFile: Send + Sync {
    /// Returns the length of the file in bytes.
    fn get_length(&self) -> u64;

    /// Returns the bytes in `range`. The result is shorter if `range` extends past the end of the file.
    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>>;
}

impl InputFile for Vec<u8> {
    fn get_length(&self) -> u64 {
        self.len() as u64
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let start = range.start.min(self.get_length()) as usize;
        let end = range.end.min(self.get_length()) as usize;

        Ok(self[start..end].to_vec())
    }
}

/// A file that is written sequentially.
pub trait OutputFile: Write + Send {
    /// Returns once every byte is durable. A file that is dropped without this call may be incomplete.
    fn close(self: Box<Self>) -> io::Result<()>;
}

impl OutputFile for std::fs::File {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.sync_all()
    }
}

impl OutputFile for io::Sink {
    fn close(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
