//! `tdferry listen`: delivers JSON messages to tables, files and WebSocket clients as they arrive.
//!
//! Each source appends its messages to a write-ahead log before it acknowledges them. Each of the source's targets has
//! a thread that reads the log in batches and retries a batch until it is delivered, so delivery is at least once.

mod body;
mod broadcast;
mod config;
mod dead_letters;
mod listener;
mod metrics;
mod routes;
mod server;
mod source;
mod stdin;
mod targets;
mod wal;

pub use config::{BatchLimits, ListenerConfig, SinkConfig, SourceConfig, TargetConfig, TlsFiles};
pub use listener::{ListenerTotals, run_listener};
