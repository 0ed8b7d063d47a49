//! The flags of `doctor`.

use clap::Args;
use tdferry_database::TableName;

use super::{connection::ConnectionFlags, run::RunnerFlags, tpt::TbuildFlag};

/// The systems to check. `--connect` is optional, and is empty if omitted.
#[derive(Args, Clone)]
#[command(mut_arg("connect", |flag| flag.required(false).default_value("").hide_default_value(true)))]
pub struct DoctorFlags {
    /// The table on which to test the split methods, by counting rows [default: a volatile table]
    #[arg(long, value_name = "NAME")]
    pub table: Option<TableName>,

    /// The directory in which to test writing a file [default: the HDFS home directory, or the working directory]
    #[arg(long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub target_dir: String,

    #[command(flatten)]
    pub tbuild: TbuildFlag,

    #[command(flatten)]
    pub runner: RunnerFlags,

    #[command(flatten)]
    pub connection: ConnectionFlags,
}
