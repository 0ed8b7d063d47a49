//! Resolves an [`ImportJob`] against the metastore and the source's catalog. Planning is read-only.

use tdferry_core::{Error, Result, SourceColumn, retry::retry_transient_errors};
use tdferry_database::{ExtractPlan, Session, SourceSelection, SplitOptions};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::Location;
use tdferry_table::{
    DirectoryFormat, HiveFormat, TargetLocation, TargetPartition, TargetSpec, WriteMode, WriteSpec,
    metastore::TableChange, partitioning::Partitioning,
};

use super::{
    columns::{ColumnLayout, map_columns},
    incremental::IncrementTarget,
    job::ImportJob,
    plan::{ImportPlan, SourcePlan},
    target::ResolvedTarget,
};
use crate::{
    execution::{JobContext, LazySession, require_connection},
    merge::find_key_indices,
    source::{TptFiles, TptReadPlan, plan_tpt_export},
};

/// Plans `job`. Also returns the session that read the catalog, so that a mapper need not log on again.
pub(super) fn build_plan(job: &ImportJob, context: JobContext<'_>) -> Result<(ImportPlan, LazySession)> {
    let JobContext { environment, cancellation, .. } = context;
    let max_retries = job.options.limits.max_retries;
    job.check_options()?;

    let target =
        retry_transient_errors(max_retries.min(1), cancellation, |_| ResolvedTarget::from_job(job, environment))?;
    let Some(table_location) = target.table_location.clone() else {
        return Err(Error::new_usage("there is no metastore to supply the table's location")
            .with_hint("Add --warehouse-dir or --target-dir, or specify the metastore with --metastore."));
    };
    // Connect now to detect an unusable cluster before any database query runs.
    environment.get_storage(&table_location)?;

    let planner = Planner { job, target, table_location, environment };
    let mut session = LazySession::new(job.table.connection.as_ref(), cancellation);
    let plan = match &job.tpt_files {
        Some(files) => retry_transient_errors(max_retries, cancellation, |_| planner.plan_file_import(files))?,
        None => session.run_with_retries(max_retries, |session| planner.plan_database_import(session))?,
    };
    Ok((plan, session))
}

struct Planner<'a> {
    job: &'a ImportJob,
    target: ResolvedTarget,
    table_location: Location,
    environment: &'a HadoopEnvironment,
}

impl Planner<'_> {
    fn plan_file_import(&self, files: &TptFiles) -> Result<ImportPlan> {
        let layout = self.map_columns(self.job.table.selection.project_columns(&files.table.columns)?)?;
        let tpt = files.plan_read(&layout.columns, self.environment)?;

        let method = format!("records in TPT's format {:?}", tpt.layout.framing);
        self.assemble_plan(
            layout,
            ExtractPlan { splits: Vec::new(), method_description: method, full_scan_count: 0 },
            Some(tpt),
        )
    }

    fn plan_database_import(&self, session: &Session) -> Result<ImportPlan> {
        let selection = &self.job.table.selection;
        let Some(incremental) = &self.job.incremental else {
            return self.plan_selection(selection, &self.job.splitting, session);
        };

        // The window depends on the target, and the splits depend on the window.
        let single_split = SplitOptions { max_split_count: 1, ..self.job.splitting.clone() };
        let full_plan = self.plan_selection(selection, &single_split, session)?;
        let increment_target = IncrementTarget {
            spec: &full_plan.target,
            mode: full_plan.mode,
            has_merge_key: !full_plan.merge_key_indices.is_empty(),
        };
        let window = incremental.query_window(selection, increment_target, session, self.environment)?;

        let window_selection =
            SourceSelection { incremental_condition: Some(window.to_sql_condition()), ..selection.clone() };
        let splitting = if window.condition.is_some() { &self.job.splitting } else { &single_split };
        let plan = self.plan_selection(&window_selection, splitting, session)?;
        Ok(ImportPlan { source: SourcePlan { window: Some(window), ..plan.source }, ..plan })
    }

    /// Looks up the columns of `selection`, and chooses between one TPT job and ODBC splits.
    fn plan_selection(
        &self,
        selection: &SourceSelection,
        splitting: &SplitOptions,
        session: &Session,
    ) -> Result<ImportPlan> {
        let connection = require_connection(self.job.table.connection.as_ref())?;
        let tpt_selection = self.job.transport.select_tpt(connection, session.dialect)?;

        let single_split = SplitOptions { max_split_count: 1, ..splitting.clone() };
        let first_splitting = if tpt_selection.is_some() { &single_split } else { splitting };
        let mut layout = ColumnLayout::default();
        let (columns, extract) = selection.plan_extract(session, first_splitting, |source_columns| {
            layout = self.map_columns(source_columns)?;
            Ok(layout.columns.clone())
        })?;

        let tpt_plan = match tpt_selection {
            None => return self.assemble_plan(layout, extract, None),
            Some(Ok(_)) => plan_tpt_export(selection, &columns, session)?,
            Some(Err(fallback)) => Err(fallback),
        };
        match tpt_plan {
            Ok(tpt) => {
                let method = "one job of TPT's Export operator".into();
                self.assemble_plan(layout, ExtractPlan { method_description: method, ..extract }, Some(tpt))
            }
            Err(fallback) => {
                let (_, extract) = selection.plan_extract(session, splitting, |_| Ok(columns))?;
                let method = format!("{}; {}", extract.method_description, fallback.describe_transport());
                self.assemble_plan(layout, ExtractPlan { method_description: method, ..extract }, None)
            }
        }
    }

    fn map_columns(&self, source_columns: Vec<SourceColumn>) -> Result<ColumnLayout> {
        map_columns(&self.job.table, &self.target.format, self.target.existing_table.as_ref(), source_columns)
    }

    fn assemble_plan(
        &self,
        layout: ColumnLayout,
        extract: ExtractPlan,
        tpt: Option<TptReadPlan>,
    ) -> Result<ImportPlan> {
        let job = self.job;
        let (definition, change) = self.target.build_definition(&job.table, &layout);
        let partitioning = Partitioning::new(layout.keys, self.environment)?;
        let merge_key_indices = find_key_indices(&layout.columns, &job.merge_key)?;

        let location = TargetLocation::new_whole_table(self.table_location.clone());
        let mut target = match change {
            Some(change) => TargetSpec::Hive(HiveFormat { location, definition, change }),
            None => TargetSpec::Directory(DirectoryFormat {
                location,
                hive_definition: Some(definition),
                writes_ddl_file: job.hive_import,
            }),
        };
        self.narrow_to_partition(&mut target, &partitioning)?;

        Ok(ImportPlan {
            source: SourcePlan { name: job.table.selection.source.to_string(), extract, tpt, window: None },
            mode: select_write_mode(WriteModeInputs::from_job(job), change, partitioning.get_static_values().is_some()),
            write_spec: WriteSpec { columns: layout.columns, format: self.target.format.clone(), partitioning },
            target,
            merge_key_indices,
            limits: job.options.limits,
            temp_directory: job.options.temp_directory.clone(),
        })
    }

    /// Restricts `target` to one partition if all partition keys are static and the table is not recreated.
    fn narrow_to_partition(&self, target: &mut TargetSpec, partitioning: &Partitioning) -> Result<()> {
        let Some(values) = partitioning.get_static_values().filter(|values| !values.is_empty()) else {
            return Ok(());
        };
        let name = partitioning.format_partition_name(&values);

        match target {
            TargetSpec::Directory(directory) => {
                let location = self.table_location.join(&name);
                directory.location.partition = Some(TargetPartition { name, location });
            }
            TargetSpec::Hive(hive) if hive.change == TableChange::Recreate => {}
            TargetSpec::Hive(hive) => {
                let location = hive.locate_partition(self.environment, partitioning, &values)?;
                hive.location.partition = Some(TargetPartition { name, location });
            }
        }
        Ok(())
    }
}

/// The flags that determine an import's [`WriteMode`].
#[derive(Clone, Copy)]
struct WriteModeInputs {
    directory_mode: WriteMode,
    hive_overwrite: bool,
    /// True for a merge or `--incremental append`, which append to a directory even without `--append`.
    implies_append: bool,
}

impl WriteModeInputs {
    fn from_job(job: &ImportJob) -> Self {
        let is_incremental_append = job.incremental.as_ref().is_some_and(|incremental| !incremental.is_last_modified);

        Self {
            directory_mode: job.directory_mode,
            hive_overwrite: job.hive_overwrite,
            implies_append: is_incremental_append || !job.merge_key.is_empty(),
        }
    }
}

/// Selects the write mode. `change` is `None` for a plain directory. `has_single_directory` is false for dynamic
/// partitioning.
fn select_write_mode(flags: WriteModeInputs, change: Option<TableChange>, has_single_directory: bool) -> WriteMode {
    if change == Some(TableChange::Recreate) {
        return WriteMode::Overwrite;
    }
    if flags.hive_overwrite {
        return if has_single_directory { WriteMode::Overwrite } else { WriteMode::OverwritePartitions };
    }
    if change.is_some() || (flags.implies_append && flags.directory_mode == WriteMode::Create) {
        return WriteMode::Append;
    }
    flags.directory_mode
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_FLAGS: WriteModeInputs =
        WriteModeInputs { directory_mode: WriteMode::Create, hive_overwrite: false, implies_append: false };
    const EXISTING_TABLE: Option<TableChange> = Some(TableChange::Load { added_column_count: 0 });

    #[test]
    fn delete_target_dir_never_replaces_a_hive_table() {
        let flags = WriteModeInputs { directory_mode: WriteMode::Overwrite, ..NO_FLAGS };

        assert_eq!(select_write_mode(flags, None, true), WriteMode::Overwrite);
        assert_eq!(select_write_mode(flags, EXISTING_TABLE, true), WriteMode::Append);
    }

    #[test]
    fn hive_overwrite_with_dynamic_partitions_keeps_the_other_partitions() {
        let flags = WriteModeInputs { hive_overwrite: true, ..NO_FLAGS };

        assert_eq!(select_write_mode(flags, EXISTING_TABLE, true), WriteMode::Overwrite);
        assert_eq!(select_write_mode(flags, EXISTING_TABLE, false), WriteMode::OverwritePartitions);
        assert_eq!(select_write_mode(flags, Some(TableChange::Recreate), false), WriteMode::Overwrite);
    }

    #[test]
    fn merge_or_increment_appends_to_a_directory_unless_it_is_replaced() {
        let flags = WriteModeInputs { implies_append: true, ..NO_FLAGS };
        let replacing_flags = WriteModeInputs { directory_mode: WriteMode::Overwrite, ..flags };

        assert_eq!(select_write_mode(NO_FLAGS, None, true), WriteMode::Create);
        assert_eq!(select_write_mode(flags, None, true), WriteMode::Append);
        assert_eq!(select_write_mode(replacing_flags, None, true), WriteMode::Overwrite);
    }
}
