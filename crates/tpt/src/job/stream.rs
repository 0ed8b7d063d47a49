//! Streams records from or to a running `tbuild`. Every wait also polls the process, and only its exit ends a stream.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    thread,
    time::Instant,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FallocateFlags, Mode, OFlags, fallocate},
    io::Errno,
    pipe::fcntl_setpipe_size,
};
use tdferry_core::Result;

use super::process::{POLL_INTERVAL, TbuildProcess};

const PIPE_BUFFER_BYTES: usize = 1 << 20;
/// The timeout of one wait on a pipe, after which the process is polled again.
const PIPE_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// The size of the regions in which the consumed part of a spool file is deallocated.
const HOLE_BYTES: u64 = 64 << 20;

/// Reads the records of an Export job from a named pipe, or from a spool file that is still growing.
pub struct RecordReader<'a> {
    /// The job that produces the records.
    pub process: TbuildProcess<'a>,
    file: Option<File>,
    consumed_bytes: u64,
}

impl<'a> RecordReader<'a> {
    /// Creates a reader of the records that `process` exports.
    pub fn new(process: TbuildProcess<'a>) -> Self {
        Self { process, file: None, consumed_bytes: 0 }
    }

    /// Waits for data and reads it into `buffer`. Returns 0 only after the job has exited successfully.
    fn read_when_available(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut last_activity = Instant::now();

        loop {
            // The job is polled before the read, so that no data can arrive after an empty read of a completed job.
            let is_complete = self.process.poll_completion(&mut last_activity)?;
            if self.file.is_none() {
                self.file = open_records_file(&self.process, OFlags::RDONLY)?;
            }

            let read_result = match &mut self.file {
                Some(file) => file.read(buffer),
                None => Ok(0),
            };
            match read_result {
                Ok(byte_count @ 1..) => {
                    self.deallocate_consumed_bytes(byte_count as u64);
                    self.process.has_received_records = true;
                    return Ok(byte_count);
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
                _ if is_complete => return Ok(0),
                Err(_) if let Some(pipe) = &self.file => wait_for_pipe(pipe, PollFlags::IN),
                _ => thread::sleep(POLL_INTERVAL),
            }
        }
    }

    /// Adds `byte_count` to the consumed bytes, and frees the disk space of a region that is now fully consumed.
    fn deallocate_consumed_bytes(&mut self, byte_count: u64) {
        let region_start = self.consumed_bytes / HOLE_BYTES * HOLE_BYTES;
        self.consumed_bytes += byte_count;

        if self.consumed_bytes >= region_start + HOLE_BYTES
            && let Ok(Some(file)) = open_records_file(&self.process, OFlags::WRONLY)
        {
            // `fallocate` fails for a pipe, and on file systems that do not support holes.
            let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, region_start, HOLE_BYTES);
        }
    }
}

impl Read for RecordReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_when_available(buffer).map_err(io::Error::other)
    }
}

/// Writes records to the named pipe of a Load or Stream job.
pub struct RecordWriter<'a> {
    /// The job that consumes the records. It is declared before the pipe so that it is terminated first, because it
    /// would treat the closing of the pipe as the end of its input.
    pub process: TbuildProcess<'a>,
    pipe: Option<File>,
}

impl<'a> RecordWriter<'a> {
    /// Creates a writer of the records that `process` loads.
    pub fn new(process: TbuildProcess<'a>) -> Self {
        Self { process, pipe: None }
    }

    /// Waits until the job has opened the pipe, and writes all of `records` to it.
    pub fn write_records(&mut self, mut records: &[u8]) -> Result<()> {
        let mut last_activity = Instant::now();

        while self.pipe.is_none() || !records.is_empty() {
            if self.process.poll_completion(&mut last_activity)? {
                return Err(self.process.build_error_with_last_line("exited before reading all input rows"));
            }

            let Some(pipe) = &mut self.pipe else {
                self.pipe = open_records_file(&self.process, OFlags::WRONLY)?;
                thread::sleep(POLL_INTERVAL);
                continue;
            };
            match pipe.write(records) {
                Ok(byte_count) => {
                    records = &records[byte_count..];
                    last_activity = Instant::now();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => wait_for_pipe(pipe, PollFlags::OUT),
                // The job is about to exit, and its error is more informative than `BrokenPipe`.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => thread::sleep(POLL_INTERVAL),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Closes the job's input and waits for the job to exit. Call it only after every record has been written.
    pub fn finish_records(&mut self) -> Result<()> {
        // The job receives EOF only if the pipe has been opened, even when there are no records.
        self.write_records(&[])?;
        self.pipe = None;

        self.process.wait_for_completion()
    }
}

/// Opens the records file without blocking. Returns `None` until the job has created it or opened its end of the pipe.
fn open_records_file(process: &TbuildProcess<'_>, access_mode: OFlags) -> io::Result<Option<File>> {
    let flags = access_mode | OFlags::NONBLOCK | OFlags::CLOEXEC;

    match rustix::fs::open(process.get_records_path(), flags, Mode::empty()) {
        Ok(descriptor) => {
            // `fcntl_setpipe_size` fails for a regular file, and above the system's limit on pipe sizes.
            let _ = fcntl_setpipe_size(&descriptor, PIPE_BUFFER_BYTES);
            Ok(Some(descriptor.into()))
        }
        Err(Errno::NOENT | Errno::NXIO) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// Blocks until `pipe` is ready for `event`, or for at most [`PIPE_TIMEOUT`].
fn wait_for_pipe(pipe: &File, event: PollFlags) {
    let _ = poll(&mut [PollFd::new(pipe, event)], Some(&PIPE_TIMEOUT));
}
