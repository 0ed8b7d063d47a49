//! Open files on HDFS.

use std::{
    io::{self, Write},
    mem,
    ops::Range,
    sync::Arc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use hdfs_native::{
    Client, HdfsError,
    file::{FileReader, FileWriter},
};
use tdferry_core::{InputFile, OutputFile};
use tokio::time::{sleep, timeout};

use super::connection::HdfsConnection;

/// The size of the write buffer. Small writes are combined because each call into the runtime has a fixed cost.
const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// The delays between requests while a file is closed: 4 ms, doubling to 256 ms.
const CLOSE_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(4)).with_factor(2.0).with_max_times(7);

/// A file that is open for reading. It caches its block locations, so a read makes no request to the NameNode.
pub(super) struct HdfsInputFile {
    reader: FileReader,
    connection: Arc<HdfsConnection>,
}

impl HdfsInputFile {
    /// Wraps `reader`, which `connection` opened.
    pub(super) fn new(connection: Arc<HdfsConnection>, reader: FileReader) -> Self {
        Self { reader, connection }
    }
}

impl InputFile for HdfsInputFile {
    fn get_length(&self) -> u64 {
        self.reader.file_length() as u64
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let start = range.start.min(self.get_length()) as usize;
        let end = range.end.min(self.get_length()) as usize;
        if start >= end {
            return Ok(Vec::new());
        }

        Ok(self.connection.run_request(self.reader.read_range(start, end - start))?.into())
    }
}

/// A new file that is open for writing.
pub(super) struct HdfsOutputFile {
    connection: Arc<HdfsConnection>,
    path: String,
    writer: FileWriter,
    buffer: Vec<u8>,
    /// The number of bytes that have been passed to `writer`.
    sent_length: usize,
}

impl HdfsOutputFile {
    /// Wraps `writer`, which `connection` created at `path`.
    pub(super) fn new(connection: Arc<HdfsConnection>, path: String, writer: FileWriter) -> Self {
        Self { connection, path, writer, buffer: Vec::new(), sent_length: 0 }
    }

    fn send_buffer(&mut self) -> io::Result<()> {
        let bytes = Bytes::from(mem::take(&mut self.buffer));

        self.sent_length += self.connection.run_request(self.writer.write_bytes(bytes))?;
        Ok(())
    }

    /// Closes the file with less latency than `FileWriter::close` alone.
    ///
    /// The NameNode completes a file only after a DataNode has reported the last block, which is usually just after the
    /// first request. The library then sleeps for 500 ms. This method instead retries the request as soon as the
    /// NameNode has the final length.
    async fn complete_file(&mut self) -> Result<(), HdfsError> {
        let client = &self.connection.client;

        tokio::select! {
            biased;
            close_result = self.writer.close() => return close_result,
            true = poll_for_length(client, &self.path, self.sent_length) => {}
        }

        for close_timeout in CLOSE_BACKOFF.build().chain([Duration::MAX]) {
            let Ok(close_result) = timeout(close_timeout, self.writer.close()).await else {
                continue;
            };

            // An earlier request that timed out may have closed the file.
            if close_result.is_err() && client.recover_lease(&self.path).await.is_ok_and(|is_closed| is_closed) {
                return Ok(());
            }
            return close_result;
        }
        Ok(())
    }
}

impl Write for HdfsOutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let byte_count = bytes.len().min(WRITE_BUFFER_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..byte_count]);

        if self.buffer.len() == WRITE_BUFFER_BYTES {
            self.send_buffer()?;
        }
        Ok(byte_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputFile for HdfsOutputFile {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.send_buffer()?;

        let connection = Arc::clone(&self.connection);
        connection.run_request(self.complete_file())
    }
}

/// Returns true once the NameNode reports `expected_length` for `path`, or false if [`CLOSE_BACKOFF`] is exhausted.
async fn poll_for_length(client: &Client, path: &str, expected_length: usize) -> bool {
    // An empty file has its final length from creation, so its length does not indicate completion.
    if expected_length == 0 {
        return false;
    }

    for delay in CLOSE_BACKOFF.build() {
        sleep(delay).await;
        if client.get_file_info(path).await.is_ok_and(|status| status.length == expected_length) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_delays_double_from_4_to_256_milliseconds() {
        // The backoff multiplies in floating point, so the delays are rounded.
        let delay_millis: Vec<_> = CLOSE_BACKOFF.build().map(|delay| (delay.as_micros() + 500) / 1000).collect();

        assert_eq!(delay_millis, [4, 8, 16, 32, 64, 128, 256]);
    }
}
