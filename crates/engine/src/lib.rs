//! Runs jobs. An import or an export is planned, its splits are executed, and their results are committed together.
//!
//! [`import`] and [`export`] have the same structure and the same file names. Both execute their splits through
//! [`execution`], on threads, on YARN or in separate steps.

pub mod doctor;
pub mod execution;
pub mod export;
pub mod import;
pub mod limits;
pub mod mapping;
pub mod merge;
pub mod progress;
mod rejects;
pub mod report;
mod row_hash;
pub mod saved_job;
pub mod source;
mod state_directory;
pub mod transport;
pub mod validate;
pub mod worker;
