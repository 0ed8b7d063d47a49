//! Teradata Parallel Transporter (TPT): its binary record format, the files in that format, and `tbuild` jobs.

pub mod codec;
pub mod file;
pub mod job;
#[cfg(test)]
mod tests;
