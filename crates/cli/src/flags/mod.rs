//! The definition of the command line, and its conversion to jobs. A flag with a Sqoop equivalent uses Sqoop's name.
//!
//! Flag names, clap's argument ids and job file keys derive from the field names, so renaming a field breaks scripts.
//! The doc comment of a flag is its help text. Value enums have no doc comments on their variants, because clap would
//! then switch `--help` to its long layout.

pub mod batch;
pub mod connection;
mod datetime_format;
pub mod distributed;
pub mod doctor;
pub mod export;
mod format;
pub mod hadoop;
pub mod hive;
pub mod import;
mod input;
mod json;
pub mod listen;
pub mod merge;
pub mod run;
mod static_partition;
mod storage_stanza;
mod table;
mod table_source;
mod tpt;
pub mod validate;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use batch::{AllTablesFlags, ConvertFlags, JobFlags, ListenFlags, RunFileFlags};
use connection::ConnectionFlags;
use distributed::{PlanDirectoryFlag, PlanFlags, RunSplitFlags};
use doctor::DoctorFlags;
use export::ExportFlags;
use hadoop::HadoopFlags;
use import::ImportFlags;
use merge::MergeFlags;
use run::RunFlags;
use table::TableFlags;
use validate::ValidateFlags;

const EXIT_CODES: &str = "Exit codes: 0 success, 1 failure, 2 usage error, 75 transient failure that can be retried.";

const IMPORT_EXAMPLES: &str = r#"Examples:
  A table into a Hive table of ORC files, one partition a day, on eight sessions:
    tdferry import --connect jdbc:teradata://tdhost/DATABASE=METRICS \
      --username me --password-file pw --table ERD -m 8 --as-orcfile \
      --hive-import --hive-table metrics.erd --partition-by EFF_DT

  A query, replacing last night's Parquet files:
    tdferry import --connect jdbc:teradata://tdhost/LOGMECH=LDAP \
      --username me -P --split-by ID \
      --query 'SELECT * FROM METRICS.ERD WHERE AMOUNT > 0 AND $CONDITIONS' \
      --as-parquetfile --target-dir ./erd --delete-target-dir

  A dry run of an import from an ODBC source:
    tdferry import --connect DSN=sales --table orders --dry-run"#;

const EXPORT_EXAMPLES: &str = r#"Examples:
  One day of a Hive table, updating the rows that exist and inserting the rest:
    tdferry export --connect jdbc:teradata://tdhost/DATABASE=METRICS \
      --username me --password-file pw --table ERD --hive-table metrics.erd \
      --partition-filter "eff_dt = '2027-01-02'" --update-key ID --update-mode allowinsert

  A spreadsheet's CSV replacing the table's rows, rejecting at most ten invalid rows:
    tdferry export --connect DSN=td --table RATES --export-dir file:///data/rates.csv \
      --truncate --date-format dd/MM/yyyy --max-errors 10 --reject-dir file:///data/rejected"#;

const DISTRIBUTED_EXAMPLE: &str = "Example:
  tdferry plan --plan-dir plans/erd -- import --connect DSN=td --table ERD --hive-import --splits 2
  tdferry run-split --plan-dir plans/erd --split 0
  tdferry run-split --plan-dir plans/erd --split 1
  tdferry publish --plan-dir plans/erd";

const JOB_EXAMPLES: &str = r"Examples:
  tdferry job --create orders -- import --connect DSN=td --table ORDERS \
    --hive-import --incremental append --check-column ID
  tdferry job --exec orders";

const TDCH_EXAMPLE: &str = r"Example:
  tdferry tdch import -url jdbc:teradata://tdhost/DATABASE=METRICS -username me \
    -jobtype hive -fileformat orcfile -sourcetable ERD -targettable erd";

/// Moves tables between Teradata and Hadoop or Hive: every row once, every value exact, all or nothing.
#[derive(Parser)]
#[command(name = "tdferry", version, after_help = EXIT_CODES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub hadoop: HadoopFlags,

    /// Also log each SQL statement
    #[arg(long, global = true, help_heading = "Options")]
    pub verbose: bool,

    /// The format of the log on standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", help_heading = "Options")]
    pub log_format: LogFormat,
}

/// The values of `--log-format`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// The subcommands. The doc comment of each variant is its help text.
#[derive(Subcommand, Clone)]
pub enum Command {
    /// Copy a table or query into a Hive table, or into files that Hive reads
    #[command(after_help = format!("{IMPORT_EXAMPLES}\n\n{EXIT_CODES}"))]
    Import(Box<ImportFlags>),

    /// Load files or a Hive table into a database table, in one transaction
    #[command(after_help = format!("{EXPORT_EXAMPLES}\n\n{EXIT_CODES}"))]
    Export(Box<ExportFlags>),

    /// Create the Hive table for a table or query, or without a metastore print its DDL
    #[command(after_help = "Example:\n  tdferry create-hive-table --connect DSN=td --table ERD --as-orcfile")]
    CreateHiveTable(Box<CreateHiveTableFlags>),

    /// Import each table of the connection's database
    ImportAllTables(Box<AllTablesFlags>),

    /// Run the jobs of a TOML file, whose keys are these commands' flags
    #[command(after_help = "Example:\n  tdferry run nightly.toml --set run_date=2027-01-02 --report nightly.json")]
    Run(RunFileFlags),

    /// Save a command under a name, and run it with its watermark
    #[command(after_help = JOB_EXAMPLES)]
    Job(JobFlags),

    /// Run a command line of Teradata's Connector for Hadoop
    #[command(after_help = TDCH_EXAMPLE)]
    Tdch {
        /// TDCH's tool class, or import or export, followed by TDCH's flags
        #[arg(required = true)]
        arguments: Vec<String>,
    },

    /// Print a Sqoop or TDCH command line as a job file
    #[command(
        after_help = "Example:\n  tdferry convert sqoop import --connect jdbc:teradata://tdhost --table ERD >erd.toml"
    )]
    Convert(ConvertFlags),

    /// Plan an import or export for other processes to run, and print the number of splits
    #[command(after_help = DISTRIBUTED_EXAMPLE)]
    Plan(PlanFlags),

    /// Run splits of a plan. A split can safely be rerun, or run twice concurrently
    #[command(after_help = DISTRIBUTED_EXAMPLE)]
    RunSplit(RunSplitFlags),

    /// Commit a plan whose splits have all finished
    #[command(after_help = DISTRIBUTED_EXAMPLE)]
    Publish(PlanDirectoryFlag),

    /// Run the splits of one YARN task
    #[command(hide = true)]
    YarnTask,

    /// Receive JSON messages over HTTP or standard input, and deliver them to tables, files and streams
    #[command(after_help = "Example:\n  tdferry listen listener.toml")]
    Listen(ListenFlags),

    /// Merge two directories, keeping the newer row for each key
    Merge(Box<MergeFlags>),

    /// Compare a table or query with files or a Hive table
    #[command(after_help = "Example:\n  tdferry validate --connect DSN=td --table ERD --hive-table metrics.erd")]
    Validate(Box<ValidateFlags>),

    /// Check the driver, the database, HDFS, Kerberos and the metastore
    Doctor(DoctorFlags),

    /// Run a SQL statement and print its result
    #[command(after_help = "Example:\n  tdferry eval --connect DSN=td -e 'SELECT COUNT(*) FROM ERD'")]
    Eval(EvalFlags),

    /// List the tables and views of the connection's database
    ListTables(ConnectionFlags),

    /// List the databases, or on other systems the schemas
    ListDatabases(ConnectionFlags),

    /// Print a shell's completion script
    Completions {
        /// The shell to generate the script for
        shell: clap_complete::Shell,
    },

    /// Write the man pages
    #[command(hide = true)]
    ManPages {
        /// The output directory
        directory: PathBuf,
    },
}

impl Command {
    /// Returns the table or directory that the command operates on, for logs and reports.
    pub fn format_subject(&self) -> String {
        match self {
            Self::Import(flags) => flags.format_subject(),
            Self::CreateHiveTable(flags) => flags.table.source.format_name(),
            Self::Validate(flags) => flags.source.format_name(),
            Self::Export(flags) => flags.table().to_string(),
            Self::Merge(flags) => flags.target_dir.clone(),
            _ => "SQL".into(),
        }
    }

    /// Returns the run flags of an import or an export.
    pub fn run_flags_mut(&mut self) -> Option<&mut RunFlags> {
        match self {
            Self::Import(flags) => Some(&mut flags.run),
            Self::Export(flags) => Some(&mut flags.run),
            _ => None,
        }
    }

    /// Returns the connection flags of an import or an export.
    pub fn connection_flags(&self) -> Option<&ConnectionFlags> {
        match self {
            Self::Import(flags) => Some(&flags.table.connection),
            Self::Export(flags) => Some(&flags.connection),
            _ => None,
        }
    }

    /// Returns true for an import or an export with `--dry-run`.
    pub fn is_dry_run(&self) -> bool {
        match self {
            Self::Import(flags) => flags.transfer.dry_run,
            Self::Export(flags) => flags.transfer.dry_run,
            _ => false,
        }
    }

    /// Sets `--dry-run`. Returns false if the command has no such flag.
    pub fn enable_dry_run(&mut self) -> bool {
        match self {
            Self::Import(flags) => flags.transfer.dry_run = true,
            Self::ImportAllTables(flags) => flags.import.transfer.dry_run = true,
            Self::Export(flags) => flags.transfer.dry_run = true,
            Self::CreateHiveTable(flags) => flags.dry_run = true,
            _ => return false,
        }
        true
    }
}

/// The flags of `create-hive-table`.
#[derive(Args, Clone)]
pub struct CreateHiveTableFlags {
    #[command(flatten)]
    pub table: TableFlags,

    /// Print the DDL without creating the table
    #[arg(long, help_heading = "Hive")]
    pub dry_run: bool,
}

/// The flags of `eval`.
#[derive(Args, Clone)]
pub struct EvalFlags {
    /// The SQL statement to run and commit
    #[arg(short = 'e', long, value_name = "SQL", allow_hyphen_values = true)]
    pub query: String,

    #[command(flatten)]
    pub connection: ConnectionFlags,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn flag_definitions_pass_clap_assertions() {
        Cli::command().debug_assert();
    }
}
