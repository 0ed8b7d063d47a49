//! The flags of `plan`, `run-split` and `publish`.

use std::path::PathBuf;

use clap::Args;

/// The directory that the steps of a distributed run share.
#[derive(Args, Clone)]
pub struct PlanDirectoryFlag {
    /// The plan directory, which every host must be able to access. A path without a scheme is on HDFS if that is
    /// configured
    #[arg(long, value_name = "DIR")]
    pub plan_dir: String,
}

/// The flags of `plan`.
#[derive(Args, Clone)]
pub struct PlanFlags {
    #[command(flatten)]
    pub location: PlanDirectoryFlag,

    /// An import or an export, with its flags
    #[arg(last = true, required = true, value_name = "COMMAND AND FLAGS")]
    pub arguments: Vec<String>,
}

/// The flags of `run-split`.
#[derive(Args, Clone)]
pub struct RunSplitFlags {
    #[command(flatten)]
    pub location: PlanDirectoryFlag,

    /// The indices of the splits to run, from 0. Several splits run sequentially
    #[arg(long, value_name = "N,...", required = true, value_delimiter = ',')]
    pub split: Vec<usize>,

    /// A local directory for spill files [default: TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,
}
