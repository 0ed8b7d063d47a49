//! Open files on the local disk.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
};

use parking_lot::Mutex;
use rustix::fs::{Advice, fadvise};
use tdferry_core::{InputFile, OutputFile};

/// The number of written bytes after which writeback is started.
const WRITEBACK_THRESHOLD_BYTES: u64 = 4 << 20;

/// A new file that starts writeback as it grows, which reduces the latency of the `fsync` on close.
pub(super) struct LocalOutputFile {
    file: File,
    length: u64,
    /// The offset up to which writeback has been started.
    writeback_offset: u64,
}

impl LocalOutputFile {
    /// Creates the file at `path`. Fails if it exists.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create_new(path)?, length: 0, writeback_offset: 0 })
    }
}

impl Write for LocalOutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let byte_count = self.file.write(bytes)?;
        self.length += byte_count as u64;

        let dirty_bytes = self.length - self.writeback_offset;
        if dirty_bytes >= WRITEBACK_THRESHOLD_BYTES {
            // For dirty pages, POSIX_FADV_DONTNEED only starts writeback: it neither waits nor evicts them.
            let _ = fadvise(&self.file, self.writeback_offset, dirty_bytes.try_into().ok(), Advice::DontNeed);
            self.writeback_offset = self.length;
        }
        Ok(byte_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputFile for LocalOutputFile {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.file.sync_all()
    }
}

/// A file, pipe or device that is open for reading.
pub(super) struct LocalInputFile {
    file: Mutex<File>,
    /// The size in bytes. It is zero for a pipe or a device, which can still be read from its start.
    length: u64,
}

impl LocalInputFile {
    /// Opens the file at `path` and records its length.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;

        Ok(Self { length: file.metadata()?.len(), file: Mutex::new(file) })
    }
}

impl InputFile for LocalInputFile {
    fn get_length(&self) -> u64 {
        self.length
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut file = self.file.lock();
        let expected_length = range.end.min(self.length).saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(expected_length as usize);

        // A pipe does not support seeking.
        if range.start > 0 || self.length > 0 {
            file.seek(SeekFrom::Start(range.start))?;
        }

        (&*file).take(range.end - range.start).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
