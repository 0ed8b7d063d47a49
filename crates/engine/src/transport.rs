//! The choice between ODBC and Teradata Parallel Transporter, and the start of a TPT job.

use std::fmt;

use tdferry_core::{Error, Result, SourceType};
use tdferry_database::{ConnectionConfig, SqlDialect, TptLogon, build_teradata_error};
use tdferry_tpt::{
    codec::RecordLayout,
    job::{LogonParameters, TbuildCallbacks, TbuildProcess, TptSettings, TptStatement},
};

/// The protocol that transfers rows between the database and this process.
#[derive(Debug, Clone, Default)]
pub enum Transport {
    /// SQL sessions.
    #[default]
    Odbc,
    /// TPT, which must be installed.
    Tpt(TptSettings),
    /// TPT if it is installed, and otherwise ODBC.
    TptIfAvailable(TptSettings),
}

/// The reason why rows are transferred over ODBC although TPT was requested.
#[derive(Debug, Clone)]
pub(crate) enum TptFallback {
    /// TPT is not installed, or cannot log on to this database.
    Unavailable(Error),
    /// The operator does not support the column's type.
    UnsupportedColumn {
        name: String,
        source_type: SourceType,
    },
    /// The query cannot be rewritten for the Export operator. The string is the reason.
    UnsupportedQuery(String),
    RowTooWide,
    NoPermanentStagingTable,
    SingleAmpQuery,
    ValueAtLengthLimit,
}

/// A part of a TPT job, or the reason why ODBC is used instead.
pub(crate) type TptResult<T> = Result<T, TptFallback>;

impl TptFallback {
    /// Returns the phrase that completes "The rows are read ...".
    pub fn describe_transport(&self) -> String {
        format!("over ODBC and not by TPT, because {self}")
    }
}

impl fmt::Display for TptFallback {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unavailable(error) => formatter.write_str(&error.message()),
            Self::UnsupportedColumn { name, source_type } => {
                write!(formatter, "the TPT operator does not support {name}, which is {source_type}")
            }
            Self::UnsupportedQuery(reason) => formatter.write_str(reason),
            Self::RowTooWide => formatter.write_str("the maximum row size exceeds 1 MB"),
            Self::NoPermanentStagingTable => {
                formatter.write_str("TPT requires a permanent staging table created by tdferry")
            }
            Self::SingleAmpQuery => formatter.write_str("FastExport does not support a single-AMP query"),
            Self::ValueAtLengthLimit => formatter.write_str("a value has TPT's maximum transfer length"),
        }
    }
}

impl std::error::Error for TptFallback {}

impl Transport {
    /// Returns the TPT settings if TPT was requested.
    pub(crate) fn tpt_settings(&self) -> Option<&TptSettings> {
        match self {
            Self::Odbc => None,
            Self::Tpt(settings) | Self::TptIfAvailable(settings) => Some(settings),
        }
    }

    /// Checks that TPT can be used with `connection`. Returns `None` if TPT was not requested.
    pub(crate) fn select_tpt(
        &self,
        connection: &ConnectionConfig,
        dialect: SqlDialect,
    ) -> Result<Option<TptResult<&TptSettings>>> {
        let Some(settings) = self.tpt_settings() else {
            return Ok(None);
        };

        match check_tpt_available(settings, connection, dialect) {
            Ok(()) => Ok(Some(Ok(settings))),
            Err(error) if matches!(self, Self::TptIfAvailable(_)) => Ok(Some(Err(TptFallback::Unavailable(error)))),
            Err(error) => Err(error),
        }
    }
}

fn check_tpt_available(settings: &TptSettings, connection: &ConnectionConfig, dialect: SqlDialect) -> Result<()> {
    if dialect != SqlDialect::Teradata {
        return Err(Error::new_usage("--transport tpt requires a Teradata database").with_hint("Omit --transport."));
    }

    settings.find_program()?;
    connection.to_tpt_logon()?;
    Ok(())
}

/// Starts `tbuild` for `work`. The process is stopped as soon as `check_running` fails.
pub(crate) fn start_tbuild<'a>(
    settings: &'a TptSettings,
    connection: &ConnectionConfig,
    work: &TptStatement<'_>,
    layout: &RecordLayout,
    check_running: &'a (dyn Fn() -> Result<()> + Sync),
) -> Result<TbuildProcess<'a>> {
    let TptLogon { attributes, secrets, environment } = connection.to_tpt_logon()?;
    let logon = LogonParameters { attributes, secrets, environment };

    TbuildProcess::start_process(
        settings,
        &logon,
        work,
        layout,
        TbuildCallbacks { check_cancellation: check_running, classify_database_error: build_teradata_error },
    )
}
