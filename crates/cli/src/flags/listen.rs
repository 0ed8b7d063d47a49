//! The keys of a listener file, and their conversion to a [`ListenerConfig`].
//!
//! The keys are declared as clap flags, not as serde types, because a `[[table]]` embeds the connection, JSON,
//! date format and transport flags of `export`. Each flag therefore has one declaration, with its conflicts and site
//! defaults.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, Parser, ValueEnum, value_parser};
use tdferry_core::{Context, Error, Result, identifiers::suggest_names};
use tdferry_database::{TableName, load::LoadMode};
use tdferry_engine::{
    execution::RunOptions,
    export::{ExportJob, StagingOptions},
    limits::ResourceLimits,
    mapping::InputOptions,
};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_listen::{BatchLimits, ListenerConfig, SinkConfig, SourceConfig, TargetConfig, TlsFiles};
use tdferry_table::RunId;
use tdferry_tpt::job::TptOperator;

use super::{connection::ConnectionFlags, datetime_format::DateTimeFormatFlags, json::JsonFlags, tpt::TransportFlags};
use crate::{
    config::password_file::read_password_file,
    value_parsers::{parse_duration, parse_size},
};

const MAX_BODY_BYTES: u64 = 256 << 20;
const MIN_LOG_LIMIT_BYTES: u64 = 1 << 10;
const MAX_SOURCE_ID_LENGTH: usize = 100;

const DIRECT_INSERT_LIMITS: BatchLimits = BatchLimits { max_messages: 4_000, max_delay: Duration::from_millis(240) };
const BULK_EXPORT_LIMITS: BatchLimits = BatchLimits { max_messages: 1_000_000, max_delay: Duration::from_secs(60) };
const FILES_LIMITS: BatchLimits = BatchLimits { max_messages: 100_000, max_delay: Duration::from_secs(100) };

/// One section of a listener file.
#[derive(Parser)]
pub enum ListenerSection {
    /// The keys before the first table header.
    Listener(ListenerKeys),
    /// A `[[source]]` section.
    Source(SourceKeys),
    /// A `[[table]]` target.
    Table(Box<TableKeys>),
    /// A `[[files]]` target.
    Files(FilesKeys),
    /// A `[[broadcast]]` section.
    Broadcast(BroadcastKeys),
}

/// The top-level keys.
#[derive(Args)]
pub struct ListenerKeys {
    #[arg(long, default_value = "127.0.0.1:8640")]
    address: SocketAddr,
    #[arg(long, requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    #[arg(long, requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    #[arg(long)]
    log_dir: PathBuf,
    #[arg(long, value_parser = parse_size, default_value = "4G")]
    log_limit: u64,
    #[arg(long)]
    temp_dir: Option<PathBuf>,
    #[arg(long, value_parser = parse_size, default_value = "8M")]
    max_body: u64,
    #[arg(long, value_parser = value_parser!(u16).range(1..), default_value_t = 256)]
    max_connections: u16,
    #[arg(long, value_parser = parse_duration, default_value = "25s")]
    drain_timeout: Duration,
}

impl ListenerKeys {
    /// Returns `temp-dir`, or else the system's temporary directory.
    pub fn resolve_temp_directory(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// Returns a configuration that has no sources yet.
    pub fn into_config(self) -> Result<ListenerConfig> {
        if !(1..=MAX_BODY_BYTES).contains(&self.max_body) {
            let description = format!("max-body is {} bytes; expected 1 to {}M", self.max_body, MAX_BODY_BYTES >> 20);
            return Err(Error::new_usage(description));
        }
        if self.log_limit < MIN_LOG_LIMIT_BYTES {
            let description = format!("log-limit is {} bytes; expected at least {MIN_LOG_LIMIT_BYTES}", self.log_limit);
            return Err(Error::new_usage(description));
        }

        let tls_paths = self.tls_certificate.zip(self.tls_key);
        Ok(ListenerConfig {
            address: self.address,
            tls: tls_paths.map(|(certificate_path, key_path)| TlsFiles { certificate_path, key_path }),
            log_directory: self.log_dir,
            max_backlog_bytes: self.log_limit,
            max_body_bytes: self.max_body,
            max_connections: self.max_connections.into(),
            drain_timeout: self.drain_timeout,
            sources: Vec::new(),
        })
    }
}

/// The keys that specify the file or environment variable that contains a bearer token.
#[derive(Args)]
#[group(multiple = false)]
struct TokenKeys {
    #[arg(long)]
    token_file: Option<String>,
    #[arg(long)]
    token_env: Option<String>,
}

impl TokenKeys {
    fn read_token(&self, environment: &HadoopEnvironment) -> Result<String> {
        let raw_token = if let Some(path) = &self.token_file {
            read_password_file(path, environment).context(|| format!("cannot read the token file {path}"))?
        } else if let Some(variable_name) = &self.token_env {
            std::env::var(variable_name).unwrap_or_default()
        } else {
            return Err(Error::new_usage("the section requires a token").with_hint("Set token-file or token-env."));
        };

        let token = raw_token.trim();
        if token.is_empty() || !token.is_ascii() {
            // The message omits the value of token-env, because the user may have set that key to the token itself.
            return Err(Error::new_usage("the token is not set, or is not ASCII")
                .with_hint("Set token-env to a variable name, without a $."));
        }
        Ok(token.to_owned())
    }
}

/// The keys of a `[[source]]` section.
#[derive(Args)]
pub struct SourceKeys {
    #[arg(long, value_parser = parse_source_id)]
    id: String,
    #[command(flatten)]
    token: TokenKeys,
    #[arg(long, conflicts_with_all = ["token_file", "token_env"])]
    stdin: bool,
}

impl SourceKeys {
    /// Reads the token, and adds the source to `config`.
    pub fn add_source(self, config: &mut ListenerConfig, environment: &HadoopEnvironment) -> Result<()> {
        if config.sources.iter().any(|source| source.id == self.id) {
            return Err(Error::new_usage(format!("another source has the id {}", self.id)));
        }
        if self.stdin && config.sources.iter().any(|source| source.token.is_none()) {
            return Err(Error::new_usage("another source already reads standard input; only one can set stdin = true"));
        }

        let token = if self.stdin { None } else { Some(self.token.read_token(environment)?) };
        config.sources.push(SourceConfig { id: self.id, token, targets: Vec::new(), broadcast_token: None });
        Ok(())
    }
}

/// The keys that `[[table]]` and `[[files]]` share.
#[derive(Args)]
struct TargetKeys {
    #[arg(long)]
    source: Option<String>,
    #[arg(long)]
    name: Option<String>,
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    batch_size: Option<u32>,
    #[arg(long, value_parser = parse_duration)]
    batch_interval: Option<Duration>,
}

impl TargetKeys {
    /// Adds a target for `sink` to its source in `config`. `default_name` applies if there is no `name` key.
    fn add_target(&self, default_name: String, sink: SinkConfig, config: &mut ListenerConfig) -> Result<()> {
        let source = find_source(self.source.as_deref(), config)?;
        let name = self.name.clone().unwrap_or(default_name);
        if source.targets.iter().any(|target| target.name == name) {
            return Err(Error::new_usage(format!("{} has two targets named {name}", source.id))
                .with_hint("Set a unique name for each target."));
        }

        let default_limits = match sink {
            SinkConfig::DirectInsert(_) => DIRECT_INSERT_LIMITS,
            SinkConfig::BulkExport(_) => BULK_EXPORT_LIMITS,
            SinkConfig::Files(_) => FILES_LIMITS,
        };
        let batch_limits = BatchLimits {
            max_messages: self.batch_size.map_or(default_limits.max_messages, |size| size as usize),
            max_delay: self.batch_interval.unwrap_or(default_limits.max_delay),
        };

        source.targets.push(TargetConfig { name, batch_limits, sink });
        Ok(())
    }
}

/// The keys of a `[[table]]` section.
#[derive(Args)]
pub struct TableKeys {
    #[command(flatten)]
    target: TargetKeys,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[arg(long)]
    table: TableName,
    #[command(flatten)]
    json: JsonFlags,
    #[command(flatten)]
    datetime_formats: DateTimeFormatFlags,
    #[arg(long, default_value = "micro-batch", ignore_case = true)]
    mode: TableMode,
    #[command(flatten)]
    transport: TransportFlags,
    #[arg(long)]
    staging_database: Option<String>,
}

/// The values of the `mode` key.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum TableMode {
    MicroBatch,
    Batch,
}

impl TableKeys {
    /// Adds the table to its source in `config`. Batch files and TPT's files are written in `temp_directory`.
    pub fn add_target(
        &self,
        config: &mut ListenerConfig,
        environment: &HadoopEnvironment,
        temp_directory: &Path,
    ) -> Result<()> {
        if self.mode != TableMode::Batch && (self.transport.is_specified() || self.staging_database.is_some()) {
            return Err(Error::new_usage("transport and staging-database require mode = \"batch\""));
        }

        let job = Box::new(self.to_export_job(environment, temp_directory)?);
        let sink = match self.mode {
            TableMode::MicroBatch => SinkConfig::DirectInsert(job),
            TableMode::Batch => SinkConfig::BulkExport(job),
        };
        self.target.add_target(self.table.to_string(), sink, config)
    }

    fn to_export_job(&self, environment: &HadoopEnvironment, temp_directory: &Path) -> Result<ExportJob> {
        let connection = self.connection.to_config(environment)?;
        let json_options = self.json.to_options(true)?;
        let limits = ResourceLimits::default();
        let transport = self.transport.to_export_transport(
            TptOperator::Load,
            &connection,
            limits.mapper_count,
            temp_directory.into(),
        )?;

        Ok(ExportJob {
            transport,
            connection,
            table: self.table.clone(),
            columns: None,
            field_selection: Default::default(),
            input_options: InputOptions {
                truncates_strings: json_options.truncates_values,
                json: Some(json_options),
                datetime_formats: self.datetime_formats.to_options(),
                ..InputOptions::default()
            },
            mode: LoadMode::Insert,
            state_directory: None,
            allows_duplicates: true,
            allows_empty: true,
            creates_table: false,
            staging: StagingOptions { database: self.staging_database.clone(), ..StagingOptions::default() },
            options: RunOptions {
                runner: Default::default(),
                limits,
                temp_directory: temp_directory.into(),
                reject_directory: None,
                run_id: RunId::generate(),
                has_explicit_run_id: false,
            },
        })
    }
}

/// The keys of a `[[files]]` section.
#[derive(Args)]
pub struct FilesKeys {
    #[command(flatten)]
    target: TargetKeys,
    #[arg(long)]
    path: String,
}

impl FilesKeys {
    /// Adds the directory to its source in `config`.
    pub fn add_target(&self, config: &mut ListenerConfig, environment: &HadoopEnvironment) -> Result<()> {
        let sink = SinkConfig::Files(environment.resolve_location(&self.path)?);

        self.target.add_target("files".into(), sink, config)
    }
}

/// The keys of a `[[broadcast]]` section.
#[derive(Args)]
pub struct BroadcastKeys {
    #[arg(long)]
    source: Option<String>,
    #[command(flatten)]
    token: TokenKeys,
}

impl BroadcastKeys {
    /// Reads the token, and enables the broadcast of its source in `config`.
    pub fn add_broadcast(&self, config: &mut ListenerConfig, environment: &HadoopEnvironment) -> Result<()> {
        let source = find_source(self.source.as_deref(), config)?;
        let token = self.token.read_token(environment)?;
        if source.broadcast_token.is_some() {
            return Err(Error::new_usage(format!("source {} already has a broadcast", source.id)));
        }

        source.broadcast_token = Some(token);
        Ok(())
    }
}

/// Accepts only ids that are valid both as a directory name and as a URL path segment.
fn parse_source_id(text: &str) -> Result<String> {
    let has_valid_characters = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));

    if !has_valid_characters || !(1..=MAX_SOURCE_ID_LENGTH).contains(&text.len()) {
        return Err(Error::new_usage(format!(
            "expected an id of 1 to {MAX_SOURCE_ID_LENGTH} ASCII letters, digits, hyphens and underscores"
        )));
    }
    Ok(text.to_owned())
}

/// Returns the source called `source_id`, or the only source if `source_id` is `None`.
fn find_source<'a>(source_id: Option<&str>, config: &'a mut ListenerConfig) -> Result<&'a mut SourceConfig> {
    let source_index = match source_id {
        Some(id) => config.sources.iter().position(|source| source.id == id),
        None => (config.sources.len() == 1).then_some(0),
    };

    let Some(source_index) = source_index else {
        let configured_ids = config.sources.iter().map(|source| source.id.as_str());
        return Err(Error::new_usage("the value of source must be the id of a [[source]]")
            .with_hint(suggest_names(source_id.unwrap_or_default(), configured_ids)));
    };
    Ok(&mut config.sources[source_index])
}
