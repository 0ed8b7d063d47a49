//! Delivery of a source's log to its targets.

mod backoff;
mod files;
mod sink;
mod table;
mod worker;

pub use worker::TargetWorker;
