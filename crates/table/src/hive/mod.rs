//! A non-transactional Hive table: directories of data files that are registered in a metastore.

mod scan;
mod transaction;

use tdferry_core::{Context, Error, Result};
use tdferry_hadoop::{HadoopEnvironment, HiveTableName, metastore::MetastoreTable};
use tdferry_storage::Location;

use self::transaction::HiveTransaction;
use crate::{
    commit_record::CommitRecord,
    directory::{DirectoryFormat, listing::COPY_TO_EXTERNAL_TABLE_HINT},
    format::{BeginOutcome, TableFormat, TargetLocation, WriteRequest},
    manifest::Manifest,
    metastore::{RegisteredTable, TableChange, require_metastore, table_schema},
    partitioning::Partitioning,
    rename::{LockedTarget, StagedWrite},
    run_id::RunId,
    scan::{PartitionFilter, TableScan},
    write_spec::WriteMode,
};

/// A Hive table that exists, or that a write will create.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HiveFormat {
    /// The table's directory, and the partition if a write changes only one.
    pub location: TargetLocation,
    /// The table's definition as it will be after the write.
    pub definition: MetastoreTable,
    /// The metastore change that produces `definition`.
    pub change: TableChange,
}

impl HiveFormat {
    /// Loads the existing table `name` from the metastore. Fails if its rows cannot be read directly from its files.
    pub fn load_table(name: &HiveTableName, environment: &HadoopEnvironment) -> Result<Self> {
        let Some(definition) = require_metastore(environment)?.get_table(name)? else {
            return Err(Error::new_failed("the table does not exist in the metastore")
                .with_hint("Check the table and database names."));
        };
        if let Some(reason) = table_schema::find_unreadable_reason(&definition) {
            return Err(Error::new_failed(reason).with_hint(COPY_TO_EXTERNAL_TABLE_HINT));
        }

        let location = TargetLocation::new_whole_table(environment.resolve_location(&definition.descriptor.location)?);
        Ok(Self { location, definition, change: TableChange::Load { added_column_count: 0 } })
    }

    /// Returns the registered directory of the partition with `values`, or else its default directory.
    pub fn locate_partition(
        &self,
        environment: &HadoopEnvironment,
        partitioning: &Partitioning,
        values: &[String],
    ) -> Result<Location> {
        let definition = self.change.is_existing_table().then(|| self.definition.clone());
        let registered = RegisteredTable::load_partitions(environment, definition, partitioning, &[values])?;

        registered.locate_partition(environment, &self.location.table, values)
    }

    /// Reloads the table and its partitions with `partition_values`. Fails if the table no longer matches the plan.
    fn reload_table<'a>(
        &self,
        environment: &HadoopEnvironment,
        partitioning: &'a Partitioning,
        partition_values: &[&[String]],
    ) -> Result<RegisteredTable<'a>> {
        if self.change == TableChange::Recreate {
            return RegisteredTable::load_partitions(environment, None, partitioning, &[]);
        }

        let current_definition = require_metastore(environment)?.get_table(&self.definition.name)?;
        self.change.check_table_absent(current_definition.as_ref())?;
        self.change.check_unchanged(&self.definition, current_definition.as_ref(), environment)?;

        RegisteredTable::load_partitions(environment, current_definition, partitioning, partition_values)
    }

    /// Returns the earlier commit that `request` retries, if any.
    fn find_earlier_commit(
        &self,
        environment: &HadoopEnvironment,
        target: &LockedTarget<'_>,
        request: &WriteRequest<'_>,
        manifest: Option<&Manifest>,
    ) -> Result<Option<CommitRecord>> {
        // An exclusive create succeeds only once, so it is treated as `WriteMode::Create` regardless of `request.mode`.
        let mode = if self.change.is_exclusive_create() { WriteMode::Create } else { request.mode };
        let request = WriteRequest { mode, ..*request };

        let (TableChange::Create { .. }, Some(manifest)) = (self.change, manifest) else {
            return target.find_earlier_commit(&request, manifest);
        };
        if require_metastore(environment)?.get_table(&self.definition.name)?.is_some() {
            return target.find_earlier_commit(&request, Some(manifest));
        }

        // The manifest belongs to a dropped table, so its commit records do not apply to the new table.
        if let Some(commit) = request.explicit_run_id.and_then(|run_id| manifest.find_commit(run_id)) {
            return Err(Error::new_failed(format!(
                "the rows of run {} are in {}, but the table {} does not exist",
                commit.run_id,
                self.location.get_load_directory(),
                self.definition.name
            ))
            .with_hint(
                "Create the table over those files with create-hive-table, \
                 or load again with another --run-id and --hive-overwrite.",
            ));
        }
        target.find_earlier_commit(&request, None)
    }

    /// Fails if the table or the data in the load directory conflicts with `request`.
    fn check_preconditions(
        &self,
        environment: &HadoopEnvironment,
        target: &LockedTarget<'_>,
        request: &WriteRequest<'_>,
        manifest: Option<&Manifest>,
    ) -> Result<()> {
        let partitioning = &request.spec.partitioning;
        let partition_values = self.location.partition.as_ref().and(partitioning.get_static_values());

        let mut registered = None;
        if partition_values.is_some() || self.change.is_exclusive_create() {
            registered = Some(self.reload_table(environment, partitioning, partition_values.as_deref().as_slice())?);
        }

        let existing_data = target.check_write_mode(request)?;
        if existing_data.is_empty() {
            return Ok(());
        }

        match registered.as_ref().zip(partition_values) {
            Some((registered, values)) if registered.find_partition(&values).is_some() => {
                return registered.check_appendable(&self.definition, &values);
            }
            None if self.change.is_existing_table() => return Ok(()),
            _ => {}
        }

        // The partitions that receive no rows will not be registered, so their files stay invisible.
        if request.mode == WriteMode::OverwritePartitions {
            return Ok(());
        }
        self.check_can_register_existing_files(self.location.get_load_directory())?;
        target.check_same_format(request.spec, manifest, &existing_data, "--hive-overwrite")
    }

    /// Fails unless the user requested that the unregistered files in `directory` become part of the table.
    fn check_can_register_existing_files(&self, directory: &Location) -> Result<()> {
        let is_explicit_location = !self.definition.owns_files() && self.definition.partition_keys.is_empty();
        if is_explicit_location {
            return Ok(());
        }

        Err(Error::new_failed(format!(
            "{directory} contains files that are not part of {}, and this load would add their rows to the table",
            self.definition.name
        ))
        .with_hint("Replace the files with --hive-overwrite, remove them, or register them in Hive first."))
    }

    /// Returns the table's directory as a [`DirectoryFormat`], without the metastore. The directory stores the manifest
    /// and the commit protocol's state.
    fn to_directory(&self) -> DirectoryFormat {
        DirectoryFormat { location: self.location.clone(), hive_definition: None, writes_ddl_file: false }
    }
}

impl TableFormat for HiveFormat {
    fn location(&self) -> &TargetLocation {
        &self.location
    }

    fn plan_scan(&self, environment: &HadoopEnvironment, filter: &PartitionFilter) -> Result<TableScan> {
        if !self.change.is_existing_table() {
            return self.to_directory().plan_scan(environment, filter);
        }

        scan::plan_scan(&self.definition, filter, environment)
            .context(|| format!("cannot read {}", self.definition.name))
    }

    fn load_history(&self, environment: &HadoopEnvironment) -> Result<Vec<CommitRecord>> {
        self.to_directory().load_history(environment)
    }

    fn recover(&self, environment: &HadoopEnvironment) -> Result<()> {
        self.to_directory().recover(environment)
    }

    fn has_committed(&self, environment: &HadoopEnvironment, run_id: &RunId) -> Result<bool> {
        self.to_directory().has_committed(environment, run_id)
    }

    fn begin_write<'a>(
        &self,
        environment: &'a HadoopEnvironment,
        request: &WriteRequest<'_>,
    ) -> Result<BeginOutcome<'a>> {
        let target = LockedTarget::acquire_lock(environment, &self.location)?;

        // Replaying a journal may have created or altered the table.
        if request.can_be_replanned() && (target.has_replayed_journal || !target.is_at_base(request.base)) {
            return Ok(BeginOutcome::StalePlan);
        }

        let manifest = target.read_manifest(request.mode)?;
        if let Some(record) = self.find_earlier_commit(environment, &target, request, manifest.as_ref())? {
            return Ok(BeginOutcome::AlreadyCommitted(target.into_earlier_commit(record)));
        }
        self.check_preconditions(environment, &target, request, manifest.as_ref())?;

        let write = StagedWrite::open(target, request)?;
        Ok(BeginOutcome::Started(Box::new(HiveTransaction { format: self.clone(), write })))
    }
}
