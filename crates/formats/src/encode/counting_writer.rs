//! Tracks the size of a file while it is written.

use std::io::{self, Write};

use tdferry_core::OutputFile;

/// A writer that counts the bytes that it forwards to `inner`.
pub struct CountingWriter<W = Box<dyn OutputFile>> {
    pub inner: W,
    pub byte_count: u64,
}

impl<W> CountingWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, byte_count: 0 }
    }
}

impl<W: Write> Write for CountingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written_count = self.inner.write(bytes)?;
        self.byte_count += written_count as u64;
        Ok(written_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
