//! The per-split task of an import: reads the split's rows from a source, and stages them as files.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Instant,
};

use serde::{Deserialize, Serialize};
use tdferry_core::{Context, Error, ErrorContext, Result, build_arrow_schema, threads::map_in_parallel};
use tdferry_database::{ConnectionConfig, ExtractPlan, SplitQuery};
use tdferry_storage::{MAX_CONCURRENT_CALLS, Storage, versioned_json};
use tdferry_table::{
    check_staging_exists,
    write::{SpillFile, StagedFileFactory, write_spilled_partitions},
};

use super::{
    job::ImportJob,
    plan::{ImportPlan, SourcePlan},
    split_writer::{AttemptOutput, ImportSplitResult},
};
use crate::{
    execution::{
        DistributedPlan, JobContext, LazySession, SplitAttempt, SplitTask, WorkerSpec, build_output_path,
        put_json_if_absent, worker::Worker,
    },
    row_hash::boundary::BoundaryRowHashes,
    source::{OdbcSource, ReadLimits, ReadOutcome, RowSource, TptExportSource, TptFileSource},
};

/// The file in a plan directory that stores the hashes of the rows at the previous watermark.
const BOUNDARY_ROWS_FILE: &str = "known-rows";

/// The parameters with which a worker process executes the splits of an import.
#[derive(Serialize, Deserialize)]
pub(crate) struct ImportTaskSpec {
    /// The plan without its splits, which are stored separately.
    pub(super) plan: ImportPlan,
    #[serde(rename = "staging")]
    pub(super) staging_path: PathBuf,
    #[serde(rename = "has_known_rows")]
    has_boundary_rows: bool,
}

impl ImportTaskSpec {
    /// The key under which a plan directory stores this spec.
    pub const TASK_TYPE: &str = "import";

    /// Executes the splits `split_indices`, and returns how many of them this process was the first to finish.
    pub fn run_splits(
        self,
        distributed_plan: &DistributedPlan,
        split_indices: &[usize],
        connection: &ConnectionConfig,
        temp_directory: &Path,
        context: JobContext<'_>,
    ) -> Result<usize> {
        let plan = ImportPlan { temp_directory: temp_directory.into(), ..self.plan };
        let storage = context.environment.get_storage(plan.get_load_directory())?;

        let mut boundary_rows = None;
        if self.has_boundary_rows {
            let bytes = distributed_plan.read_file(BOUNDARY_ROWS_FILE)?.ok_or_else(Error::new_cancelled)?;
            boundary_rows = Some(BoundaryRowHashes::from_bytes(&bytes));
        }

        let mut task = ImportTask::new(&plan, &*storage, &self.staging_path, boundary_rows.as_ref(), context);
        task.prepare_local_reads(None)?;

        let session = LazySession::new(Some(connection), context.cancellation);
        Worker { task: &task, plan: distributed_plan, session, max_retries: plan.limits.max_retries, context }
            .run_splits(split_indices)
    }
}

/// Reads splits and stages their rows. Results are stored in the staging directory, for `--resume` and for `publish`.
pub(super) struct ImportTask<'a> {
    plan: &'a ImportPlan,
    storage: &'a dyn Storage,
    staging_path: &'a Path,
    boundary_rows: Option<&'a BoundaryRowHashes>,
    context: JobContext<'a>,
    /// The sources to try in order, until one does not decline the split.
    sources: Vec<Box<dyn RowSource + 'a>>,
    /// Buffers rows until their partition's file is written. `Some` for dynamic partitioning.
    spill: Option<SpillFile>,
    /// True if each split flushes all its rows to files, so that its result does not depend on the spill file.
    has_self_contained_splits: bool,
    is_worker: bool,
}

impl<'a> ImportTask<'a> {
    /// Returns a task that can distribute splits and collect their results.
    pub fn new(
        plan: &'a ImportPlan,
        storage: &'a dyn Storage,
        staging_path: &'a Path,
        boundary_rows: Option<&'a BoundaryRowHashes>,
        context: JobContext<'a>,
    ) -> Self {
        Self {
            plan,
            storage,
            staging_path,
            boundary_rows,
            context,
            sources: Vec::new(),
            spill: None,
            has_self_contained_splits: false,
            is_worker: false,
        }
    }

    /// Prepares this process to execute splits. `job` is `None` in a worker process.
    pub fn prepare_local_reads(&mut self, job: Option<&'a ImportJob>) -> Result<()> {
        let plan = self.plan;
        let columns = &plan.write_spec.columns;
        let limits = ReadLimits { fetch: plan.limits.to_fetch_limits(), decoder_count: plan.limits.mapper_count };

        if let (Some(job), Some(tpt)) = (job, &plan.source.tpt) {
            if let Some(files) = &job.tpt_files {
                self.sources.push(Box::new(TptFileSource::new(tpt, files, columns, limits, self.context)));
            } else if let (Some(sql), Some(settings)) = (&tpt.sql, job.transport.tpt_settings()) {
                let source = TptExportSource::new(tpt, sql, columns, settings, limits, self.context.cancellation);
                self.sources.push(Box::new(source));
            }
        }
        if job.is_none_or(|job| job.tpt_files.is_none()) {
            for fetches_text_as_lobs in [false, true] {
                self.sources.push(Box::new(OdbcSource { columns, limits: limits.fetch, fetches_text_as_lobs }));
            }
        }

        if plan.write_spec.partitioning.has_key_columns() {
            self.spill =
                Some(SpillFile::new(&plan.temp_directory, build_arrow_schema(plan.write_spec.get_file_columns()))?);
        }
        self.is_worker = job.is_none();
        self.has_self_contained_splits = job.is_none_or(|job| job.should_resume && plan.source.tpt.is_none());
        Ok(())
    }

    /// Writes the spilled rows of `results` to data files, and adds those files to the last result.
    pub fn write_spilled_rows(&self, results: &mut [ImportSplitResult], mapper_count: usize) -> Result<()> {
        let Some(spill) = &self.spill else {
            return Ok(());
        };

        let spilled_partitions = results.iter_mut().flat_map(|result| result.spilled_partitions.drain(..)).collect();
        let written = write_spilled_partitions(
            &self.create_file_factory(),
            spill,
            spilled_partitions,
            mapper_count,
            self.context.cancellation,
        )?;

        if let Some(last_result) = results.last_mut() {
            last_result.written.extend(written);
        }
        Ok(())
    }

    /// Reads the stored results of `split_count` splits. An entry is `None` if the result or a file is incomplete.
    pub fn read_results(&self, split_count: usize) -> Result<Vec<Option<ImportSplitResult>>> {
        let mut file_lengths = HashMap::new();
        for entry in self.storage.list_directory(self.staging_path)? {
            file_lengths.insert(self.staging_path.join(entry.name), entry.length);
        }

        let result_paths: Vec<_> = (0..split_count).map(|index| build_output_path(self.staging_path, index)).collect();
        map_in_parallel(&result_paths, MAX_CONCURRENT_CALLS, |_, result_path| {
            if !file_lengths.contains_key(result_path) {
                return Ok(None);
            }

            let bytes = versioned_json::read_json_bytes(self.storage, result_path)?;
            let result = versioned_json::decode_json::<ImportSplitResult>(&bytes).ok();
            Ok(result.and_then(|result| result.relocate_files(self.staging_path, &file_lengths)))
        })
    }

    /// Deletes the stored result of the split `split_index`, if there is one.
    pub fn delete_result(&self, split_index: usize) -> Result<()> {
        self.storage.delete_recursively(&build_output_path(self.staging_path, split_index))?;
        Ok(())
    }

    fn stage_split(
        &self,
        split: &SplitQuery,
        attempt: SplitAttempt,
        session: &mut LazySession,
    ) -> Result<ImportSplitResult> {
        if self.is_worker {
            check_staging_exists(self.storage, self.staging_path)?;
        }

        let mut result = self.read_from_first_source(split, session)?;
        result.metrics.attempts = attempt.number;
        if self.has_self_contained_splits {
            self.write_spilled_rows(std::slice::from_mut(&mut result), 1)?;
        }

        // The spill file does not outlive this process, so a result that refers to it cannot be resumed.
        let has_checkpoint = !self.is_worker && self.plan.source.extract.splits.len() > 1;
        if has_checkpoint && result.spilled_partitions.is_empty() {
            self.overwrite_result(attempt.split_index, &result)
                .context(|| format!("cannot write the files for {}", self.plan.get_load_directory()))?;
        }
        Ok(result)
    }

    /// Reads `split` from the first source that does not decline it. A failed or declined read leaves no files.
    fn read_from_first_source(&self, split: &SplitQuery, session: &mut LazySession) -> Result<ImportSplitResult> {
        for source in &self.sources {
            let start_time = Instant::now();
            let files = self.create_file_factory();
            let output =
                AttemptOutput::new(self.plan, &files, self.spill.as_ref(), self.boundary_rows, self.context.progress);

            match source.read_split(split, session, &output) {
                Ok(ReadOutcome::Complete(times)) => return output.finish_attempt(start_time, times),
                Ok(ReadOutcome::Declined) => output.discard_attempt(),
                Err(error) => {
                    output.discard_attempt();
                    return Err(error);
                }
            }
        }

        Err(Error::new_failed(format!(
            "a value of {} has the source's maximum transfer length, and may be truncated",
            self.plan.source.name
        )))
    }

    fn overwrite_result(&self, split_index: usize, result: &ImportSplitResult) -> Result<()> {
        self.delete_result(split_index)?;

        self.storage
            .write_file(&build_output_path(self.staging_path, split_index), &versioned_json::encode_json(result)?)?;
        Ok(())
    }

    fn create_file_factory(&self) -> StagedFileFactory<'a> {
        let plan = self.plan;

        StagedFileFactory::new(
            &plan.write_spec,
            plan.limits.to_writer_limits(),
            self.storage,
            self.staging_path,
            plan.get_load_directory(),
        )
    }
}

impl SplitTask for ImportTask<'_> {
    type Split = SplitQuery;
    type Output = ImportSplitResult;

    fn run_split(&self, split: &SplitQuery, attempt: SplitAttempt, session: &mut LazySession) -> Result<Self::Output> {
        let result = self.stage_split(split, attempt, session);

        if self.plan.source.extract.splits.len() > 1 {
            return result.context(|| ErrorContext::Split(attempt.split_index));
        }
        result
    }

    fn stop_attempts(&self) {
        self.context.cancellation.cancel();
    }

    fn estimate_bytes(_: &SplitQuery) -> Option<u64> {
        None
    }

    fn build_worker_spec(&self) -> Result<WorkerSpec> {
        let mut plan = self.plan.clone();
        let extract = ExtractPlan { splits: Vec::new(), ..plan.source.extract };
        plan.source = SourcePlan { extract, ..plan.source };

        let task_spec = ImportTaskSpec {
            plan,
            staging_path: self.staging_path.into(),
            has_boundary_rows: self.boundary_rows.is_some(),
        };
        let mut worker_spec = WorkerSpec::new(ImportTaskSpec::TASK_TYPE, &task_spec)?;
        if let Some(boundary_rows) = self.boundary_rows {
            worker_spec.files.push((BOUNDARY_ROWS_FILE, boundary_rows.to_bytes()));
        }
        Ok(worker_spec)
    }

    fn has_output(&self, _: &DistributedPlan, split_index: usize) -> Result<bool> {
        Ok(self.storage.exists(&build_output_path(self.staging_path, split_index))?)
    }

    fn store_output(&self, _: &DistributedPlan, split_index: usize, output: ImportSplitResult) -> Result<bool> {
        put_json_if_absent(self.storage, &build_output_path(self.staging_path, split_index), &output)
    }

    fn load_outputs(&self, plan: &DistributedPlan) -> Result<Vec<Option<ImportSplitResult>>> {
        self.read_results(plan.split_count())
    }
}
