//! Resolves the location and format of an import's files before the source is inspected.

use tdferry_core::{Error, Result};
use tdferry_formats::{FileFormat, TextFlags};
use tdferry_hadoop::{
    HadoopEnvironment,
    metastore::{FieldSchema, Metastore, MetastoreTable, StorageDescriptor},
};
use tdferry_storage::Location;
use tdferry_table::{
    WriteMode,
    metastore::{HiveTableSchema, TableChange},
};

use super::{
    columns::ColumnLayout,
    job::{IfTableExists, ImportJob, TableSpec},
};

/// A target resolved against the flags and the metastore.
pub(super) struct ResolvedTarget {
    /// The table's directory. May be `None` only if the job prints the DDL and writes no files.
    pub table_location: Option<Location>,
    pub format: FileFormat,
    /// The existing table, whose format and columns take precedence over the flags.
    pub existing_table: Option<HiveTableSchema>,
    /// `None` without a metastore.
    change: Option<TableChange>,
}

/// Returns the metastore, or `None` on a machine without any Hadoop configuration.
///
/// Fails if Hadoop is configured without a metastore, because the job would otherwise report success without
/// registering a table. `alternative` is appended to the error's hint.
pub(super) fn find_metastore<'a>(
    environment: &'a HadoopEnvironment,
    alternative: &str,
) -> Result<Option<&'a dyn Metastore>> {
    let metastore = environment.get_metastore()?;

    if metastore.is_none() && environment.has_hadoop_config()? {
        return Err(Error::new_usage("this machine has Hadoop, but no site file configures a metastore")
            .with_hint(format!("Set HIVE_CONF_DIR, or specify --metastore thrift://host:9083. {alternative}")));
    }
    Ok(metastore)
}

impl ResolvedTarget {
    /// Resolves the target of `job`.
    pub fn from_job(job: &ImportJob, environment: &HadoopEnvironment) -> Result<Self> {
        let destination = job.resolve_destination(environment)?;

        let mut metastore = None;
        if job.hive_import {
            let alternative = "To write the files and their DDL only, specify --ddl-file instead of --hive-import.";
            metastore = find_metastore(environment, alternative)?;
        }
        let Some(metastore) = metastore else {
            let target = Self::resolve_without_metastore(&job.table, environment)?;
            return Ok(Self { table_location: target.table_location.or(destination), ..target });
        };

        // In Sqoop, overwriting the table's directory without `--hive-overwrite` empties the table. Here it would
        // append the same rows again on every run.
        let target = Self::with_metastore(&job.table, environment, metastore)?;
        if let (Some(destination), Some(table)) = (&destination, &target.existing_table)
            && destination.contains(&table.table_location)
            && job.directory_mode == WriteMode::Overwrite
            && !job.hive_overwrite
        {
            return Err(Error::new_usage(format!(
                "--delete-target-dir refers to the directory of {}, but never deletes a table's rows",
                job.table.hive.table
            ))
            .with_hint("Add --hive-overwrite to replace the rows, or omit --delete-target-dir to append."));
        }
        Ok(target)
    }

    /// Resolves a target from the flags alone.
    pub fn resolve_without_metastore(spec: &TableSpec, environment: &HadoopEnvironment) -> Result<Self> {
        let layout = spec.format.to_file_format(spec.uses_hive_text_rules)?.layout;
        if layout.get_dialect().is_none() && spec.format.text != TextFlags::default() {
            tracing::warn!("{layout} stores every value unchanged, so the text format flags have no effect.");
        }

        Ok(Self {
            table_location: resolve_external_directory(spec, environment)?,
            format: spec.format.to_table_file_format(layout, &spec.hive.properties)?,
            existing_table: None,
            change: None,
        })
    }

    /// Resolves the Hive table of `spec`, which need not exist.
    pub fn with_metastore(
        spec: &TableSpec,
        environment: &HadoopEnvironment,
        metastore: &dyn Metastore,
    ) -> Result<Self> {
        let table_name = &spec.hive.table;

        let change = match (metastore.get_table(table_name)?, spec.hive.if_exists) {
            (Some(table), IfTableExists::Load) => return Self::from_existing_table(spec, environment, table),
            (Some(table), IfTableExists::Recreate) => {
                HiveTableSchema::check_droppable(&table)?;
                TableChange::Recreate
            }
            // An existing table is rejected later, because this run may be a retry of the job that created it.
            (_, IfTableExists::Refuse) => TableChange::Create { is_exclusive: true },
            (None, _) => TableChange::Create { is_exclusive: false },
        };
        let target = Self::resolve_without_metastore(spec, environment)?;

        let database = table_name.database_or_default();
        let database_location = metastore.get_database_location(database)?;
        if database_location.is_none() && !spec.hive.creates_database {
            return Err(Error::new_failed(format!("the metastore has no database {database}"))
                .with_hint("Check the name, or add --create-hive-database."));
        }

        let table_location = match target.table_location {
            Some(external_location) => external_location,
            None => environment.resolve_table_location(database, database_location.as_deref(), &table_name.name)?,
        };
        Ok(Self { table_location: Some(table_location), change: Some(change), ..target })
    }

    fn from_existing_table(spec: &TableSpec, environment: &HadoopEnvironment, table: MetastoreTable) -> Result<Self> {
        let schema = HiveTableSchema::from_table(table, environment)?;
        let table_name = &schema.definition.name;

        let format = spec.format.to_table_file_format(schema.layout.clone(), &schema.properties)?;
        let format = FileFormat { is_declared: true, ..format };
        if conflicts_with_format(spec, &format) {
            tracing::warn!(
                "{table_name} exists, so the table's format ({}) and settings override the flags.",
                format.layout
            );
        }
        if resolve_external_directory(spec, environment)?.is_some_and(|requested| requested != schema.table_location) {
            tracing::warn!("{table_name} exists, so the table's location overrides --external-table-dir.");
        }

        Ok(Self {
            table_location: Some(schema.table_location.clone()),
            format,
            existing_table: Some(schema),
            change: Some(TableChange::Load { added_column_count: 0 }),
        })
    }

    /// Returns the table's definition after the import, and the change that the metastore must make, if there is one.
    pub fn build_definition(&self, spec: &TableSpec, layout: &ColumnLayout) -> (MetastoreTable, Option<TableChange>) {
        let partition_column_count = layout.keys.iter().filter(|key| key.column_index.is_some()).count();
        let file_columns = &layout.columns[..layout.columns.len() - partition_column_count];

        if let Some(schema) = &self.existing_table {
            let added_columns = &file_columns[file_columns.len() - layout.added_column_count..];
            let mut table = schema.definition.clone();
            table.descriptor.columns.extend(added_columns.iter().map(FieldSchema::from));
            return (table, Some(TableChange::Load { added_column_count: layout.added_column_count }));
        }

        let serde_properties = self.format.dialect().map(|dialect| dialect.to_serde_properties()).unwrap_or_default();
        let fields = file_columns.iter().map(FieldSchema::from).collect();
        let mut descriptor = StorageDescriptor::new(fields, self.format.layout.to_hive_classes(), serde_properties);
        descriptor.location = self.table_location.as_ref().map(Location::to_string).unwrap_or_default();

        let mut partition_fields = Vec::new();
        for key in &layout.keys {
            partition_fields.push(match key.column_index {
                Some(column_index) => FieldSchema::from(&layout.columns[column_index]),
                None => FieldSchema { name: key.name.clone(), type_name: "string".into(), comment: None },
            });
        }

        let owns_files = spec.hive.external_directory.is_none();
        let mut table = MetastoreTable::new_external(spec.hive.table.clone(), descriptor, partition_fields, owns_files);
        table.parameters.extend(self.format.build_codec_property());
        table.parameters.extend(spec.hive.properties.clone());
        (table, self.change)
    }
}

fn resolve_external_directory(spec: &TableSpec, environment: &HadoopEnvironment) -> Result<Option<Location>> {
    spec.hive.external_directory.as_deref().map(|path| environment.resolve_location(path)).transpose()
}

/// Returns true if the flags of `spec` specify a file format or text dialect other than `table_format`.
fn conflicts_with_format(spec: &TableSpec, table_format: &FileFormat) -> bool {
    let flags = &spec.format;
    if flags.kind.is_some_and(|kind| kind != table_format.layout.get_kind()) {
        return true;
    }

    // Replacing delimiters in values is compatible with any dialect.
    let neutral_flags =
        TextFlags { delimiter_replacement: flags.text.delimiter_replacement.clone(), ..TextFlags::default() };
    flags.text != neutral_flags
        && !flags.to_file_format(true).is_ok_and(|requested| requested.dialect() == table_format.dialect())
}
