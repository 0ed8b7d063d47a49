//! The metastore's current entries for the table and the partitions that a write changes.

use std::collections::HashMap;

use tdferry_core::{Error, Result};
use tdferry_hadoop::{
    HadoopEnvironment,
    metastore::{MetastorePartition, MetastoreTable, PARTITIONS_PER_CALL, ParameterMap},
    partition_name,
};
use tdferry_storage::Location;

use super::{change::has_same_fields, connection::require_metastore, statistics, table_schema};
use crate::partitioning::Partitioning;

/// The metastore's current definitions of a table and some of its partitions.
pub(crate) struct RegisteredTable<'a> {
    /// The table definition, or `None` if the table does not exist.
    definition: Option<MetastoreTable>,
    partitioning: &'a Partitioning,
    /// Keyed by normalised values, which may differ from the registered ones: `month=01` is normalised to the month 1.
    partitions: HashMap<Vec<String>, MetastorePartition>,
}

impl<'a> RegisteredTable<'a> {
    /// Loads the partitions of `definition` whose normalised values are among `requested_values`.
    pub fn load_partitions(
        environment: &HadoopEnvironment,
        definition: Option<MetastoreTable>,
        partitioning: &'a Partitioning,
        requested_values: &[&[String]],
    ) -> Result<Self> {
        let mut partitions = HashMap::new();

        if let Some(table) = &definition
            && !table.partition_keys.is_empty()
            && !requested_values.is_empty()
        {
            let names = find_partition_names(environment, table, partitioning, requested_values)?;
            for partition in require_metastore(environment)?.get_partitions(&table.name, &names)? {
                partitions.insert(partitioning.normalize_values(&partition.values), partition);
            }
        }
        Ok(Self { definition, partitioning, partitions })
    }

    /// Returns true if the metastore has the table.
    pub fn exists(&self) -> bool {
        self.definition.is_some()
    }

    /// Returns the registered partition with the normalised `values`.
    pub fn find_partition(&self, values: &[String]) -> Option<&MetastorePartition> {
        self.partitions.get(values)
    }

    /// Returns the parameters of the partition with `values`, or those of the table if `values` is empty.
    pub fn find_parameters(&self, values: &[String]) -> Option<&ParameterMap> {
        if values.is_empty() {
            return self.definition.as_ref().map(|table| &table.parameters);
        }

        self.find_partition(values).map(|partition| &partition.parameters)
    }

    /// Returns the registered directory of the partition with `values`, or its default below `table_location`.
    pub fn locate_partition(
        &self,
        environment: &HadoopEnvironment,
        table_location: &Location,
        values: &[String],
    ) -> Result<Location> {
        let name = self.partitioning.format_partition_name(values);
        let Some(partition) = self.find_partition(values) else {
            return Ok(table_location.join(name));
        };

        let location = environment.resolve_location(&partition.descriptor.location)?;
        if location.cluster != table_location.cluster || location.contains(table_location) {
            return Err(Error::new_failed(format!(
                "the partition {name} is at {location}, which cannot be written in the same commit as {table_location}"
            ))
            .with_hint(
                "Set a separate partition directory on the table's file system with ALTER TABLE ... SET LOCATION.",
            ));
        }
        Ok(location)
    }

    /// Fails unless files for `planned_table` can be added to the partition with `values`.
    ///
    /// A partition keeps the format and the columns that the table had when the partition was created.
    pub fn check_appendable(&self, planned_table: &MetastoreTable, values: &[String]) -> Result<()> {
        let (Some(table), Some(partition)) = (&self.definition, self.find_partition(values)) else {
            return Ok(());
        };
        let descriptor = &partition.descriptor;

        let has_same_layout = table_schema::resolve_layout(table, descriptor).ok()
            == table_schema::resolve_layout(table, &table.descriptor).ok();
        let leading_columns = planned_table.descriptor.columns.get(..descriptor.columns.len());
        let has_same_columns = leading_columns.is_some_and(|columns| has_same_fields(columns, &descriptor.columns));
        if has_same_layout && has_same_columns && !descriptor.is_bucketed() {
            return Ok(());
        }

        Err(Error::new_failed(format!(
            "the partition {} has a different format or column list than the current definition of {}",
            self.partitioning.format_partition_name(values),
            table.name
        ))
        .with_hint("Replace the partition with --hive-overwrite, or rewrite it in Hive."))
    }

    /// Clears the accuracy flag of the statistics that the write invalidates. Safe even if the write then fails.
    pub fn clear_accuracy_flags(self, environment: &HadoopEnvironment) -> Result<()> {
        let Some(mut table) = self.definition else {
            return Ok(());
        };
        let metastore = require_metastore(environment)?;

        if statistics::clear_accuracy_flag(&mut table.parameters) {
            metastore.alter_table(&table)?;
        }

        let mut changed_partitions: Vec<MetastorePartition> = self.partitions.into_values().collect();
        changed_partitions.retain_mut(|partition| statistics::clear_accuracy_flag(&mut partition.parameters));
        for chunk in changed_partitions.chunks(PARTITIONS_PER_CALL) {
            metastore.alter_partitions(&table.name, chunk)?;
        }
        Ok(())
    }
}

/// Returns the registered names of the partitions of `table` whose normalised values are among `requested_values`.
fn find_partition_names(
    environment: &HadoopEnvironment,
    table: &MetastoreTable,
    partitioning: &Partitioning,
    requested_values: &[&[String]],
) -> Result<Vec<String>> {
    let mut names_by_values: HashMap<Vec<String>, Vec<String>> = HashMap::new();
    for name in require_metastore(environment)?.list_partition_names(&table.name)? {
        let values = partitioning.normalize_values(&partition_name::parse_values(&name));
        names_by_values.entry(values).or_default().push(name);
    }

    let mut matching_names = Vec::new();
    for &values in requested_values {
        let names = names_by_values.remove(values).unwrap_or_default();
        if let [first_name, second_name, ..] = &names[..] {
            return Err(Error::new_failed(format!(
                "{} has the partitions {first_name} and {second_name}, whose key values are equal",
                table.name
            ))
            .with_hint("Merge the two partitions in Hive, and drop the duplicate."));
        }
        matching_names.extend(names);
    }
    Ok(matching_names)
}
