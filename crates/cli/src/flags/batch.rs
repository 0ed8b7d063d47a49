//! The flags of the commands that run or convert other commands.

use std::path::PathBuf;

use clap::{Arg, ArgGroup, Args, ValueEnum, builder::Resettable};

use super::{import::ImportFlags, run::MonitoringFlags};
use crate::value_parsers::parse_key_value;

/// The argument ids of the `import` flags that refer to one table, which `import-all-tables` rejects.
pub const SINGLE_TABLE_FLAG_IDS: [&str; 22] = [
    "from_tpt_file",
    "table_ddl",
    "tpt_file_format",
    "tpt_file_indicators",
    "tpt_file_encoding",
    "tpt_lob_dir",
    "table",
    "query",
    "columns",
    "filter",
    "split_by",
    "boundary_query",
    "target_dir",
    "hive_table",
    "hcatalog_table",
    "external_table_dir",
    "ddl_file",
    "incremental",
    "check_column",
    "last_value",
    "ignore_watermark",
    "merge_key",
];

/// The scheduling flags of a batch.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Multiple tables")]
pub struct BatchFlags {
    /// Run tables concurrently, with at most this many sessions in total [default: one table at a time]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub max_sessions: Option<u16>,

    /// Whether to start further tables after one has failed [default: stop]
    #[arg(long, value_name = "CHOICE", ignore_case = true)]
    pub on_failure: Option<OnFailure>,
}

/// The values of `--on-failure`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OnFailure {
    Stop,
    Continue,
}

/// The flags of `run`.
#[derive(Args, Clone)]
pub struct RunFileFlags {
    /// A job file in TOML
    #[arg(value_name = "FILE")]
    pub file: PathBuf,

    /// Set the variable ${NAME}, overriding the environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_key_value)]
    pub set: Vec<(String, String)>,

    /// Show what each import and export would do, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub batch: BatchFlags,

    #[command(flatten)]
    pub monitoring: MonitoringFlags,
}

/// The flags of `import-all-tables`.
#[derive(Args, Clone)]
#[command(mut_args = hide_single_table_flag)]
pub struct AllTablesFlags {
    #[command(flatten)]
    pub import: ImportFlags,

    /// The tables to skip
    #[arg(long, value_name = "A,B,...", help_heading = "Multiple tables")]
    pub exclude_tables: Option<String>,

    #[command(flatten)]
    pub batch: BatchFlags,
}

fn hide_single_table_flag(flag: Arg) -> Arg {
    if SINGLE_TABLE_FLAG_IDS.contains(&flag.get_id().as_str()) {
        return flag.hide(true).required_unless_present(Resettable::Reset);
    }
    flag
}

/// The flags of `job`.
#[derive(Args, Clone)]
#[command(group = ArgGroup::new("action").required(true))]
pub struct JobFlags {
    /// Save the command after -- under this name
    #[arg(long, value_name = "NAME", group = "action", requires = "arguments")]
    pub create: Option<String>,

    /// Run a saved job. Flags after -- override the saved flags for this run
    #[arg(long, value_name = "NAME", group = "action")]
    pub exec: Option<String>,

    /// Print a saved job's command and watermark
    #[arg(long, value_name = "NAME", group = "action")]
    pub show: Option<String>,

    /// Delete a saved job and its watermark
    #[arg(long, value_name = "NAME", group = "action")]
    pub delete: Option<String>,

    /// Save a job, with its last value, from the output of `sqoop job --show` [default: -, for standard input]
    #[arg(long, value_name = "FILE", group = "action", num_args = 0..=1, default_missing_value = "-")]
    pub import: Option<String>,

    /// Print the names of the saved jobs
    #[arg(long, group = "action")]
    pub list: bool,

    /// The command to save with --create, or the flags to override with --exec
    #[arg(last = true, value_name = "COMMAND AND FLAGS")]
    pub arguments: Vec<String>,
}

/// The flags of `listen`.
#[derive(Args, Clone)]
pub struct ListenFlags {
    /// A TOML file of sources and their targets
    #[arg(value_name = "FILE")]
    pub file: PathBuf,

    /// Set the variable ${NAME}, overriding the environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_key_value)]
    pub set: Vec<(String, String)>,
}

/// The arguments of `convert`.
#[derive(Args, Clone)]
pub struct ConvertFlags {
    /// The tool that the command line was written for
    #[arg(value_parser = ["sqoop", "tdch"])]
    pub tool: String,

    /// The tool's arguments, without the program name
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<String>,
}
