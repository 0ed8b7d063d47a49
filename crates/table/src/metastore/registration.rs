//! Registers committed files in the metastore. Each change is preceded by a read, so a registration is idempotent.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tdferry_core::{CancellationToken, Error, ErrorKind, Result, retry::retry_transient_errors};
use tdferry_hadoop::{
    HadoopEnvironment,
    metastore::{Metastore, MetastorePartition, MetastoreTable, PARTITIONS_PER_CALL},
    partition_name,
};

use super::{
    change::TableChange,
    connection::require_metastore,
    statistics::{self, TableStatistics},
};
use crate::run_id::RunId;

const MAX_RETRIES: usize = 2;
/// The table parameter that distinguishes a recreated table from the table that it replaces.
const CREATED_BY_PARAMETER: &str = "tdferry.created.by";

/// The metastore changes of one commit. It is stored in the journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    table: MetastoreTable,
    change: TableChange,
    #[serde(rename = "loaded")]
    loaded_partitions: Vec<LoadedPartition>,
}

/// The state of a partition after the commit, or of an unpartitioned table if `values` is empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LoadedPartition {
    pub values: Vec<String>,
    pub location: String,
    #[serde(rename = "counts")]
    pub statistics: TableStatistics,
}

impl Registration {
    /// Applies `change` to `table` without registering any files.
    pub fn register_definition(
        table: MetastoreTable,
        change: TableChange,
        environment: &HadoopEnvironment,
    ) -> Result<()> {
        Self::new(table, change, Vec::new(), environment)?.apply_changes(environment, &mut false)
    }

    /// Returns the registration of `loaded_partitions` in `table`. A new table is owned by the current user.
    pub(crate) fn new(
        mut table: MetastoreTable,
        change: TableChange,
        loaded_partitions: Vec<LoadedPartition>,
        environment: &HadoopEnvironment,
    ) -> Result<Self> {
        if !change.is_existing_table() {
            table.owner = environment.resolve_user_name()?;
        }
        if change == TableChange::Recreate {
            table.parameters.insert(CREATED_BY_PARAMETER.into(), RunId::generate().to_string());
        }

        Ok(Self { table, change, loaded_partitions })
    }

    /// Returns the error that [`Self::apply_changes`] would return if the table no longer matches the plan.
    pub(crate) fn find_conflict(&self, environment: &HadoopEnvironment) -> Result<Option<Error>> {
        let current_table = require_metastore(environment)?.get_table(&self.table.name)?;

        Ok(self.change.check_unchanged(&self.table, current_table.as_ref(), environment).err())
    }

    /// Applies the outstanding metastore changes. Sets `may_have_changed` as soon as a change may have taken effect.
    pub(crate) fn apply_changes(&self, environment: &HadoopEnvironment, may_have_changed: &mut bool) -> Result<()> {
        let mut update = MetastoreUpdate {
            registration: self,
            metastore: require_metastore(environment)?,
            may_have_changed,
            dropped_location: None,
        };

        // The token is never cancelled, so that a signal cannot stop a registration halfway.
        retry_transient_errors(MAX_RETRIES, &CancellationToken::default(), |_| {
            let table = update.register_table(environment)?;
            update.register_partitions(&table)
        })?;

        // The old files are deleted last, so that they are preserved if the metastore rejects the new table.
        if let Some(location) = &update.dropped_location
            && let Err(error) = self.delete_dropped_files(location, environment)
        {
            tracing::warn!("The files of the dropped table are still in {location}: {}", error.message());
        }
        Ok(())
    }

    fn delete_dropped_files(&self, dropped_location: &str, environment: &HadoopEnvironment) -> Result<()> {
        let old_location = environment.resolve_location(dropped_location)?;
        let new_location = environment.resolve_location(&self.table.descriptor.location)?;
        let file_system = environment.file_system(&old_location)?;

        let overlaps_new_table = old_location.contains(&new_location) || new_location.contains(&old_location);
        if !file_system.exists(&old_location.path)? || overlaps_new_table {
            return Ok(());
        }
        if old_location.cluster.is_none() {
            return Err(Error::new_failed("the location is a local path, which may refer to another machine's disk"));
        }

        file_system.move_to_trash(&old_location.path, &old_location.path)?;
        Ok(())
    }

    /// Returns `table` with the added columns and the new statistics.
    fn build_updated_table(&self, mut table: MetastoreTable) -> MetastoreTable {
        let added_columns = self.table.descriptor.columns.iter().skip(table.descriptor.columns.len());
        table.descriptor.columns.extend(added_columns.cloned());

        match self.loaded_partitions.first() {
            Some(loaded) if loaded.values.is_empty() => loaded.statistics.write_to(&mut table.parameters),
            Some(_) => statistics::remove_statistics(&mut table.parameters),
            None => {}
        }
        table
    }
}

/// The state of one [`Registration::apply_changes`] call across its retries.
struct MetastoreUpdate<'a> {
    registration: &'a Registration,
    metastore: &'a dyn Metastore,
    may_have_changed: &'a mut bool,
    /// The directory of the table that was dropped, if that table owned its files.
    dropped_location: Option<String>,
}

impl MetastoreUpdate<'_> {
    /// Drops, creates or alters the table as necessary, and returns its definition.
    fn register_table(&mut self, environment: &HadoopEnvironment) -> Result<MetastoreTable> {
        let Registration { table: planned_table, change, .. } = self.registration;
        let name = &planned_table.name;
        let mut current_table = self.metastore.get_table(name)?;

        let is_table_to_drop = |table: &mut MetastoreTable| {
            *change == TableChange::Recreate
                && table.parameters.get(CREATED_BY_PARAMETER) != planned_table.parameters.get(CREATED_BY_PARAMETER)
        };
        if let Some(old_table) = current_table.take_if(is_table_to_drop) {
            let has_files_to_delete = old_table.owns_files() && !old_table.descriptor.location.is_empty();
            self.dropped_location = has_files_to_delete.then_some(old_table.descriptor.location);
            self.track_change(self.metastore.drop_table(name))?;
        }

        if current_table.is_none() && !change.is_existing_table() {
            let new_table = self.registration.build_updated_table(planned_table.clone());
            let create_result = self.track_change(self.metastore.create_table(&new_table));

            // An error is ignored if the table exists, because a job on another partition may have created it first.
            current_table = self.metastore.get_table(name)?;
            if current_table.is_none() {
                create_result?;
            }
        }

        change.check_unchanged(planned_table, current_table.as_ref(), environment)?;
        let Some(current_table) = current_table else {
            return Err(Error::new_failed(format!("the table {name} was dropped immediately after its creation")));
        };

        let updated_table = self.registration.build_updated_table(current_table.clone());
        if updated_table != current_table {
            self.track_change(self.metastore.alter_table(&updated_table))?;
        }
        Ok(updated_table)
    }

    fn register_partitions(&mut self, table: &MetastoreTable) -> Result<()> {
        if table.partition_keys.is_empty() {
            return Ok(());
        }

        for chunk in self.registration.loaded_partitions.chunks(PARTITIONS_PER_CALL) {
            self.register_partition_chunk(table, chunk)?;
        }
        Ok(())
    }

    fn register_partition_chunk(
        &mut self,
        table: &MetastoreTable,
        loaded_partitions: &[LoadedPartition],
    ) -> Result<()> {
        let names: Vec<String> = loaded_partitions.iter().map(|loaded| format_partition_name(table, loaded)).collect();
        let mut existing_partitions = HashMap::new();
        for partition in self.metastore.get_partitions(&table.name, &names)? {
            existing_partitions.insert(partition.values.clone(), partition);
        }

        let mut new_partitions = Vec::new();
        let mut changed_partitions = Vec::new();
        for loaded in loaded_partitions {
            let existing = existing_partitions.remove(&loaded.values);
            let partition = build_partition(table, loaded, existing.as_ref());

            match existing {
                None => new_partitions.push(partition),
                Some(existing) if existing != partition => changed_partitions.push(partition),
                Some(_) => {}
            }
        }

        if !new_partitions.is_empty() {
            // MySQL compares names without trailing spaces, so the metastore would skip the new partition as existing.
            if let Some(similar_values) = existing_partitions.keys().next() {
                return Err(Error::new_failed(format!(
                    "the metastore cannot distinguish a new partition of {} from the existing \
                     partition {similar_values:?}",
                    table.name
                ))
                .with_hint("Trim the key's values in a --query."));
            }
            self.track_change(self.metastore.add_partitions(&table.name, &new_partitions))?;
        }
        if !changed_partitions.is_empty() {
            self.track_change(self.metastore.alter_partitions(&table.name, &changed_partitions))?;
        }
        Ok(())
    }

    /// Records whether the call that returned `result` may have changed the metastore.
    fn track_change(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Ok(()) => {
                *self.may_have_changed = true;
                Ok(())
            }
            // The next attempt reads before it writes, which resolves the unknown outcome.
            Err(error) if error.kind() == ErrorKind::InDoubt => {
                *self.may_have_changed = true;
                Err(error.with_kind(ErrorKind::Transient))
            }
            Err(error) => Err(error),
        }
    }
}

fn format_partition_name(table: &MetastoreTable, loaded: &LoadedPartition) -> String {
    let keys = table.partition_keys.iter().map(|key| key.name.as_str());

    partition_name::format_name(keys.zip(loaded.values.iter().map(String::as_str)))
}

/// Returns the metastore entry of `loaded`, keeping the location and other attributes of the `existing` entry.
fn build_partition(
    table: &MetastoreTable,
    loaded: &LoadedPartition,
    existing: Option<&MetastorePartition>,
) -> MetastorePartition {
    let mut partition = existing.cloned().unwrap_or_else(|| MetastorePartition::new(loaded.values.clone()));
    let location = existing.map_or(&loaded.location, |existing| &existing.descriptor.location);

    // The files were written with `table.descriptor`, so the partition must use the same descriptor.
    partition.descriptor = table.descriptor.clone();
    partition.descriptor.location.clone_from(location);
    loaded.statistics.write_to(&mut partition.parameters);
    partition
}
