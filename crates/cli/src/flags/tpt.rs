//! The flags for Teradata Parallel Transporter (TPT), and for the files that TPT or FastExport wrote.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use tdferry_core::{Context, Error, ErrorContext, Result};
use tdferry_database::ConnectionConfig;
use tdferry_engine::{source::TptFiles, transport::Transport};
use tdferry_tpt::{
    codec::RecordFraming,
    file::LayoutHints,
    job::{TptOperator, TptOptions, TptSettings},
};

use crate::{
    config::text_file::read_text_file,
    value_parsers::{parse_duration, parse_key_value},
};

const PROBE_SESSION_COUNT: usize = 2;
const PROBE_STALL_TIMEOUT: Duration = Duration::from_mins(2);

/// The flags that select and configure the database transport.
#[derive(Args, Clone)]
#[command(next_help_heading = "Transport")]
pub struct TransportFlags {
    /// odbc uses SQL sessions, tpt uses Teradata's bulk protocols, and auto uses TPT if it is installed [default: odbc]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    transport: Option<TransportName>,

    /// An attribute of the TPT operator, such as MaxSessions=16, TenacityHours=1 or Pack=200
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_key_value, value_delimiter = ',', requires = "transport")]
    tpt_option: Vec<(String, String)>,

    /// Fail if tbuild transfers no row and prints nothing for this long, not counting the wait for a load slot
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "2h")]
    tpt_stall_timeout: Duration,

    #[command(flatten)]
    tbuild: TbuildFlag,
}

/// The values of `--transport`.
#[derive(Clone, Copy, ValueEnum)]
enum TransportName {
    Odbc,
    Tpt,
    Auto,
}

impl TransportFlags {
    /// Returns true if `--transport` is given.
    pub fn is_specified(&self) -> bool {
        self.transport.is_some()
    }

    /// Returns the transport of an import. `uses_pipe` selects a named pipe instead of a spool file.
    pub fn to_import_transport(
        &self,
        uses_pipe: bool,
        max_sessions: usize,
        temp_directory: PathBuf,
    ) -> Result<Transport> {
        let settings = self.to_settings(TptOperator::Export, max_sessions, temp_directory)?;

        Ok(self.transport.unwrap_or(TransportName::Odbc).to_transport(TptSettings { uses_pipe, ..settings }))
    }

    /// Returns the transport of an export. The default is `auto` if the URL of `connection` requests FastLoad.
    pub fn to_export_transport(
        &self,
        operator: TptOperator,
        connection: &ConnectionConfig,
        max_sessions: usize,
        temp_directory: PathBuf,
    ) -> Result<Transport> {
        let settings = self.to_settings(operator, max_sessions, temp_directory)?;
        let default_name =
            if connection.requests_protocol("FastLoad") { TransportName::Auto } else { TransportName::Odbc };

        Ok(self.transport.unwrap_or(default_name).to_transport(settings))
    }

    fn to_settings(&self, operator: TptOperator, max_sessions: usize, temp_directory: PathBuf) -> Result<TptSettings> {
        Ok(TptSettings {
            program: self.tbuild.tbuild.clone(),
            operator,
            options: TptOptions::new(&self.tpt_option, operator)
                .context(|| ErrorContext::Flag("--tpt-option".into()))?,
            max_sessions,
            uses_pipe: false,
            stall_timeout: self.tpt_stall_timeout,
            temporary_directory: temp_directory,
        })
    }
}

impl TransportName {
    fn to_transport(self, settings: TptSettings) -> Transport {
        match self {
            Self::Odbc => Transport::Odbc,
            Self::Tpt => Transport::Tpt(settings),
            Self::Auto => Transport::TptIfAvailable(settings),
        }
    }
}

/// The location of TPT's executable.
#[derive(Args, Clone)]
pub struct TbuildFlag {
    /// TPT's executable, as a path or as a name in PATH
    #[arg(long, value_name = "FILE", default_value = "tbuild")]
    tbuild: PathBuf,
}

impl TbuildFlag {
    /// Returns the settings for the one-row job of `doctor`, which does not wait for a load slot.
    pub fn to_probe_settings(&self) -> Result<TptSettings> {
        Ok(TptSettings {
            program: self.tbuild.clone(),
            operator: TptOperator::Load,
            options: TptOptions::new(&[("TenacityHours".into(), "0".into())], TptOperator::Load)?,
            max_sessions: PROBE_SESSION_COUNT,
            uses_pipe: false,
            stall_timeout: PROBE_STALL_TIMEOUT,
            temporary_directory: std::env::temp_dir(),
        })
    }
}

/// The binary files that an import reads instead of a database.
#[derive(Args, Clone)]
#[command(next_help_heading = "TPT files")]
pub struct TptFileFlags {
    /// Read binary files that FastExport or TPT wrote, instead of a database: a file, a directory or a glob
    #[arg(long, value_name = "PATH", requires = "table_ddl")]
    #[arg(conflicts_with_all = ["connect", "query", "filter", "incremental", "validate", "transport"])]
    #[arg(conflicts_with_all = ["split_by", "split_method", "splits", "boundary_query"])]
    pub from_tpt_file: Option<String>,

    /// A local file with the CREATE TABLE statement that defines the columns of the TPT files
    #[arg(long, value_name = "FILE", requires = "from_tpt_file")]
    table_ddl: Option<String>,

    /// The record format of the TPT files: formatted, formatted4, binary or binary4 [default: detected]
    #[arg(long, value_name = "NAME", value_parser = parse_framing, requires = "from_tpt_file")]
    tpt_file_format: Option<RecordFraming>,

    /// Whether each record of the TPT files has NULL indicator bits [default: detected]
    #[arg(long, value_name = "BOOL", requires = "from_tpt_file")]
    tpt_file_indicators: Option<bool>,

    /// The text encoding of the TPT files, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding, requires = "from_tpt_file")]
    tpt_file_encoding: Option<&'static Encoding>,

    /// The local directory with the deferred LOBs of the TPT files
    #[arg(long, value_name = "DIR", requires = "from_tpt_file")]
    tpt_lob_dir: Option<PathBuf>,
}

impl TptFileFlags {
    /// Reads the `--table-ddl` file and returns the source, or `None` without `--from-tpt-file`.
    pub fn to_source(&self) -> Result<Option<TptFiles>> {
        let (Some(path), Some(ddl_path)) = (&self.from_tpt_file, &self.table_ddl) else {
            return Ok(None);
        };

        let table = read_text_file(ddl_path)
            .and_then(|ddl| ddl.parse())
            .context(|| ErrorContext::Flag(format!("--table-ddl {ddl_path}")))?;
        let hints = LayoutHints {
            framing: self.tpt_file_format,
            has_indicators: self.tpt_file_indicators,
            encoding: self.tpt_file_encoding,
            lob_directory: self.tpt_lob_dir.clone(),
        };

        Ok(Some(TptFiles { path: path.clone(), table, hints }))
    }
}

fn parse_framing(name: &str) -> Result<RecordFraming> {
    RecordFraming::ALL
        .into_iter()
        .find(|framing| format!("{framing:?}").eq_ignore_ascii_case(name))
        .ok_or_else(|| Error::new_usage("expected formatted, formatted4, binary or binary4"))
}

fn parse_encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label(label.as_bytes())
        .filter(|encoding| encoding.is_ascii_compatible())
        .ok_or_else(|| Error::new_usage("expected UTF-8, or an encoding that extends ASCII such as windows-1252"))
}
