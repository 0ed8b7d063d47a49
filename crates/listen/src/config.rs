//! The validated settings of a listener.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use tdferry_engine::export::ExportJob;
use tdferry_storage::Location;

/// The settings of a listener, with its sources and their targets.
pub struct ListenerConfig {
    /// The address that the HTTP server binds.
    pub address: SocketAddr,
    /// If set, the server accepts only TLS connections.
    pub tls: Option<TlsFiles>,
    /// The local directory that contains a subdirectory for each source, with the source's log and dead letters.
    pub log_directory: PathBuf,
    /// The backlog of any target at which a source stops accepting messages.
    pub max_backlog_bytes: u64,
    /// The maximum size of a request body, and of a line of standard input.
    pub max_body_bytes: u64,
    /// The maximum number of open connections, including WebSockets.
    pub max_connections: usize,
    /// The timeout for the targets to receive their backlog after a shutdown request.
    pub drain_timeout: Duration,
    /// The sources, of which at most one reads standard input.
    pub sources: Vec<SourceConfig>,
}

/// The PEM files of the server's TLS identity.
pub struct TlsFiles {
    /// The path of the certificate chain file.
    pub certificate_path: PathBuf,
    /// The path of the private key file.
    pub key_path: PathBuf,
}

/// A stream of messages that has its own log.
pub struct SourceConfig {
    /// The name of the source in URLs, in its log's directory name and in its messages.
    pub id: String,
    /// The bearer token that requests must present, or `None` if the source reads standard input.
    pub token: Option<String>,
    /// The targets that receive the messages.
    pub targets: Vec<TargetConfig>,
    /// The bearer token that WebSocket clients must present, or `None` if the source has no broadcast.
    pub broadcast_token: Option<String>,
}

/// A destination that receives every message of a source at least once.
pub struct TargetConfig {
    /// The name of the target's position file and dead-letter file, and its label in metrics.
    pub name: String,
    /// The limits at which a batch is delivered.
    pub batch_limits: BatchLimits,
    /// The sink to which a batch is written.
    pub sink: SinkConfig,
}

/// A batch is delivered as soon as it reaches either limit.
#[derive(Clone, Copy)]
pub struct BatchLimits {
    /// The maximum number of messages in a batch.
    pub max_messages: usize,
    /// The maximum time to wait for more messages after the first message of a batch.
    pub max_delay: Duration,
}

/// The sink to which a target's batches are written.
pub enum SinkConfig {
    /// Direct inserts into the job's table.
    DirectInsert(Box<ExportJob>),
    /// One run of the export job for each batch.
    BulkExport(Box<ExportJob>),
    /// One SequenceFile for each batch, below this directory.
    Files(Location),
}
