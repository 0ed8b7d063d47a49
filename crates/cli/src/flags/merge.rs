//! The flags of `merge`.

use clap::Args;
use tdferry_core::Result;
use tdferry_engine::merge::MergeJob;
use tdferry_table::WriteMode;

use super::{input::InputFlags, run::RunFlags};
use crate::value_parsers::parse_name_list;

/// The two input directories of a merge, its key and its target.
#[derive(Args, Clone)]
pub struct MergeFlags {
    /// The directory of newer rows. Of several rows with the same key, the last is kept
    #[arg(long, value_name = "DIR")]
    new_data: String,

    /// The directory of older rows, which determines the format and columns of the result
    #[arg(long, value_name = "DIR")]
    onto: String,

    /// The directory to create
    #[arg(long, value_name = "DIR")]
    pub target_dir: String,

    /// Replace the target directory if it exists. The target may then be --new-data or --onto
    #[arg(long)]
    delete_target_dir: bool,

    /// The columns that identify a row
    #[arg(long, value_name = "A,B,...")]
    merge_key: String,

    /// The names of all fields, for text files that tdferry did not write
    #[arg(long, value_name = "A,B,...")]
    columns: Option<String>,

    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

impl MergeFlags {
    /// Returns the merge job.
    pub fn to_job(&self) -> Result<MergeJob> {
        Ok(MergeJob {
            new_data: self.new_data.clone(),
            old_data: self.onto.clone(),
            target_directory: self.target_dir.clone(),
            key: parse_name_list("--merge-key", Some(&self.merge_key))?.unwrap_or_default(),
            columns: parse_name_list("--columns", self.columns.as_deref())?,
            mode: if self.delete_target_dir { WriteMode::Overwrite } else { WriteMode::Create },
            input_options: self.input.to_options(),
            limits: self.run.to_limits(),
            runner: self.run.to_runner(),
            temp_directory: self.run.resolve_temp_directory(),
        })
    }
}
