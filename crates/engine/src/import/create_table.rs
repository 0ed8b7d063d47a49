//! `tdferry create-hive-table`: creates an import's Hive table without loading rows.

use tdferry_core::{CancellationToken, Context, Error, Result};
use tdferry_database::Session;
use tdferry_hadoop::{HadoopEnvironment, build_create_table_script, metastore::MetastoreTable};
use tdferry_storage::{FileMetadata, Location, ignore_not_found};
use tdferry_table::metastore::{Registration, TableChange, create_database_if_missing, require_metastore};

use super::{
    columns::map_columns,
    job::TableSpec,
    target::{ResolvedTarget, find_metastore},
};
use crate::execution::require_connection;

/// The result of [`create_hive_table`].
pub struct CreatedTable {
    /// The table's CREATE TABLE statement.
    pub ddl: String,
    /// A description of the metastore change. `None` if no metastore was used.
    pub summary: Option<String>,
}

/// Creates or extends the Hive table of `spec`. With `is_dry_run`, or without a metastore, only builds its DDL.
pub fn create_hive_table(
    spec: &TableSpec,
    is_dry_run: bool,
    environment: &HadoopEnvironment,
    cancellation: &CancellationToken,
) -> Result<CreatedTable> {
    let metastore = if is_dry_run { None } else { find_metastore(environment, "--dry-run only prints the DDL.")? };
    let target = match metastore {
        Some(metastore) => ResolvedTarget::with_metastore(spec, environment, metastore)?,
        None => ResolvedTarget::resolve_without_metastore(spec, environment)?,
    };
    let source_columns =
        spec.selection.resolve_columns(&Session::open(require_connection(spec.connection.as_ref())?, cancellation)?)?;

    // Each import specifies the value of a partition key that has no source column, so a placeholder suffices.
    let mut spec = spec.clone();
    for (key_name, _) in target.existing_table.iter().flat_map(|table| &table.partition_keys) {
        spec.hive.partitions.push((key_name.clone(), Some(String::new())));
    }

    let layout = map_columns(&spec, &target.format, target.existing_table.as_ref(), source_columns)?;
    let (definition, change) = target.build_definition(&spec, &layout);
    let stored_as = target.format.layout.get_kind().to_hive_keyword();
    let ddl = build_create_table_script(&definition, stored_as, spec.hive.external_directory.is_some());

    let (Some(change), Some(table_location)) = (change, &target.table_location) else {
        return Ok(CreatedTable { ddl, summary: None });
    };
    let summary = register_table(&spec, definition, change, table_location, environment)?;
    Ok(CreatedTable { ddl, summary: Some(summary) })
}

/// Applies `change` to the metastore, and returns a sentence that describes it.
fn register_table(
    spec: &TableSpec,
    definition: MetastoreTable,
    change: TableChange,
    table_location: &Location,
    environment: &HadoopEnvironment,
) -> Result<String> {
    let name = definition.name.clone();

    if change.is_exclusive_create() {
        change.check_table_absent(require_metastore(environment)?.get_table(&name)?.as_ref())?;
    }
    if !change.is_existing_table() && spec.hive.external_directory.is_none() {
        check_has_no_data(table_location, environment)?;
    }
    if spec.hive.creates_database {
        create_database_if_missing(environment, &name)?;
    }
    Registration::register_definition(definition, change, environment)?;

    Ok(match change {
        TableChange::Load { added_column_count: 0 } => format!("{name} exists, and is compatible with the source."),
        TableChange::Load { added_column_count } => format!("Added {added_column_count} column(s) to {name}."),
        TableChange::Create { .. } | TableChange::Recreate => format!("Created {name} at {table_location}."),
    })
}

fn check_has_no_data(table_location: &Location, environment: &HadoopEnvironment) -> Result<()> {
    let entries = ignore_not_found(environment.get_storage(table_location)?.list_directory(&table_location.path))
        .context(|| format!("cannot read {table_location}"))?;

    if entries.iter().flatten().any(FileMetadata::is_data) {
        return Err(Error::new_failed(format!(
            "{table_location} is not empty: its files would become the table's rows"
        ))
        .with_hint("Remove the files, or pass that directory to --external-table-dir to keep them."));
    }
    Ok(())
}
