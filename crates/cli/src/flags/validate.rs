//! The flags of `validate`.

use clap::Args;
use tdferry_core::Result;
use tdferry_engine::validate::ValidateJob;
use tdferry_hadoop::HadoopEnvironment;

use super::{
    connection::ConnectionFlags, input::InputFlags, run::RunFlags, table::SourceFlags, table_source::TableSourceFlags,
};

/// The source and the target of a validation. The directory is `--target-dir`, as in the import that wrote it.
#[derive(Args, Clone)]
#[command(mut_arg("export_dir", |flag| flag.long("target-dir").alias("export-dir")))]
pub struct ValidateFlags {
    #[command(flatten)]
    connection: ConnectionFlags,

    #[command(flatten)]
    pub source: SourceFlags,

    #[command(flatten)]
    files: TableSourceFlags,

    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

impl ValidateFlags {
    /// Returns the validation job. This may prompt for a password.
    pub fn to_job(&self, environment: &HadoopEnvironment) -> Result<ValidateJob> {
        let partitions = self.files.to_partition_filter()?;
        let files = self.files.to_source()?;

        Ok(ValidateJob {
            selection: self.source.to_selection()?,
            files,
            partitions,
            input_options: self.input.to_options(),
            limits: self.run.to_limits(),
            runner: self.run.to_runner(),
            connection: self.connection.to_config(environment)?,
        })
    }
}
