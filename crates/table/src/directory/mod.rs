//! A directory of data files as a table. Subdirectories named `key=value` are its partitions.

pub(crate) mod listing;
mod scan;

use tdferry_core::{Context, Result};
use tdferry_hadoop::{HadoopEnvironment, build_create_table_script, metastore::MetastoreTable};
use tdferry_storage::Location;

use crate::{
    commit_record::CommitRecord,
    format::{
        BeginOutcome, CommitRequest, TableFormat, TableTransaction, TargetLocation, UnacknowledgedCommit, WriteRequest,
    },
    manifest::Manifest,
    rename::{AssemblyPlan, LockedTarget, PartitionFiles, StagedWrite, group_by_partition},
    run_id::RunId,
    scan::{PartitionFilter, TableScan},
};

/// A table that consists only of a directory and its manifest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DirectoryFormat {
    /// The table directory, and the partition for a single-partition write.
    pub location: TargetLocation,
    /// The definition of a Hive table that could read the files.
    pub hive_definition: Option<MetastoreTable>,
    /// True if a commit writes the DDL of `hive_definition` to [`Self::DDL_FILE`].
    pub writes_ddl_file: bool,
}

impl DirectoryFormat {
    /// The name of the file that contains the table's DDL.
    pub const DDL_FILE: &str = "_create_table.hql";

    /// Returns the table at `location`, which for a scan may also be a file or a glob pattern.
    pub fn new(location: Location) -> Self {
        Self { location: TargetLocation::new_whole_table(location), hive_definition: None, writes_ddl_file: false }
    }
}

impl TableFormat for DirectoryFormat {
    fn location(&self) -> &TargetLocation {
        &self.location
    }

    fn plan_scan(&self, environment: &HadoopEnvironment, filter: &PartitionFilter) -> Result<TableScan> {
        let root = &self.location.table;

        scan::plan_scan(root, filter, environment).context(|| format!("cannot read {root}"))
    }

    fn load_history(&self, environment: &HadoopEnvironment) -> Result<Vec<CommitRecord>> {
        let directory = self.location.get_load_directory();

        Manifest::read_commits(&*environment.get_storage(directory)?, &directory.path)
    }

    fn recover(&self, environment: &HadoopEnvironment) -> Result<()> {
        LockedTarget::acquire_lock(environment, &self.location)?;
        Ok(())
    }

    fn has_committed(&self, environment: &HadoopEnvironment, run_id: &RunId) -> Result<bool> {
        LockedTarget::acquire_lock(environment, &self.location)?.has_committed(run_id)
    }

    fn begin_write<'a>(
        &self,
        environment: &'a HadoopEnvironment,
        request: &WriteRequest<'_>,
    ) -> Result<BeginOutcome<'a>> {
        let target = LockedTarget::acquire_lock(environment, &self.location)?;
        if request.can_be_replanned() && !target.is_at_base(request.base) {
            return Ok(BeginOutcome::StalePlan);
        }

        let manifest = target.read_manifest(request.mode)?;
        if let Some(record) = target.find_earlier_commit(request, manifest.as_ref())? {
            return Ok(BeginOutcome::AlreadyCommitted(target.into_earlier_commit(record)));
        }

        let existing_data = target.check_write_mode(request)?;
        target.check_same_format(request.spec, manifest.as_ref(), &existing_data, "--delete-target-dir")?;

        let ddl = match &self.hive_definition {
            Some(definition) if self.writes_ddl_file => Some(build_create_table_script(
                definition,
                request.spec.format.layout.get_kind().to_hive_keyword(),
                true,
            )),
            _ => None,
        };
        let write = StagedWrite::open(target, request)?;
        Ok(BeginOutcome::Started(Box::new(DirectoryTransaction { write, ddl })))
    }
}

struct DirectoryTransaction<'a> {
    write: StagedWrite<'a>,
    /// The content of the DDL file, or `None` if no DDL file is written.
    ddl: Option<String>,
}

impl DirectoryTransaction<'_> {
    fn assemble_and_commit(self, request: &CommitRequest<'_>) -> Result<UnacknowledgedCommit> {
        let spec = &self.write.spec;
        let table_location = &self.write.location().table;

        let mut partitions = Vec::new();
        for (values, files) in group_by_partition(spec, request.data_files) {
            let location = table_location.join(spec.partitioning.format_partition_name(&values));
            partitions.push(PartitionFiles { values, location, files });
        }

        let metadata_file = self.ddl.map(|ddl| (DirectoryFormat::DDL_FILE, ddl));
        let plan = AssemblyPlan { partitions, is_table_registered: false, metadata_file };
        let assembly = self.write.assemble_files(request, &plan)?;

        self.write.commit_files(assembly, None)
    }
}

impl TableTransaction for DirectoryTransaction<'_> {
    fn staging_directory(&self) -> &Location {
        &self.write.staging_directory
    }

    fn commit_files(self: Box<Self>, request: &CommitRequest<'_>) -> Result<UnacknowledgedCommit> {
        let error_context = format!("cannot publish to {}", self.write.location().get_load_directory());

        self.assemble_and_commit(request).context(|| error_context)
    }

    fn suspend_write(self: Box<Self>) {
        self.write.suspend_write();
    }
}
