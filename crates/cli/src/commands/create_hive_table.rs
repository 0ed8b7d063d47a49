//! `tdferry create-hive-table`.

use tdferry_core::Result;
use tdferry_engine::import::create_hive_table;

use super::{CommandContext, output_file::OutputFile};
use crate::{
    console::print_output,
    flags::{CreateHiveTableFlags, hive::HiveUsage},
};

/// Creates the Hive table for a source, or prints its DDL if there is no metastore or this is a dry run.
pub fn create_table(mut flags: CreateHiveTableFlags, context: &CommandContext<'_>) -> Result<()> {
    // No rows are loaded, so the static partition keys need neither a source column nor a value.
    flags.table.hive.static_partition.set_placeholder_values();
    let ddl_file = OutputFile::prepare_path("--ddl-file", flags.table.hive.ddl_file.as_deref())?;

    let table_spec = flags.table.to_spec(HiveUsage::Table, context.environment)?;
    let created_table = create_hive_table(&table_spec, flags.dry_run, context.environment, context.cancellation)?;
    ddl_file.write_with(|| created_table.ddl.clone())?;

    if let Some(summary) = created_table.summary {
        return print_output(format_args!("{summary}\n"));
    }
    print_output(created_table.ddl)?;
    tracing::info!("No table was registered in a metastore. Run this DDL in Hive or Spark to create the table.");
    Ok(())
}
