//! Executes all splits of a job with the selected runner.

use std::sync::atomic::Ordering::Relaxed;

use tdferry_core::{Error, Result};
use tdferry_database::ConnectionConfig;
use tdferry_table::RunId;

use super::{
    options::{JobContext, RunOptions, Runner},
    plan_directory::{DistributedPlan, PlanDirectory},
    session::{LazySession, require_connection},
    task::{SplitOutput, SplitTask},
    thread_pool::ThreadPool,
    yarn::{YarnJob, YarnJobSpec, YarnOptions},
};
use crate::rejects::RejectLimit;

/// The target input size of a container. Startup takes seconds, so small splits share a container.
const TARGET_CONTAINER_BYTES: u64 = 256 << 20;
/// The maximum number of missing splits that an error message lists.
const MAX_LISTED_SPLITS: usize = 10;

/// The splits of one job, with the task that executes them.
pub(crate) struct SplitJob<'a, T: SplitTask> {
    pub task: &'a T,
    pub splits: &'a [T::Split],
    pub options: &'a RunOptions,
    /// The id of this run, or of the run that it resumes.
    pub run_id: &'a RunId,
    pub context: JobContext<'a>,
    /// The job's name on YARN.
    pub name: String,
    /// The cluster that stores the job's files, for which YARN tasks need a delegation token.
    pub cluster: Option<&'a str>,
    /// The connection that YARN tasks log on with.
    pub connection: Option<&'a ConnectionConfig>,
    /// The maximum number of concurrent splits in this process.
    pub session_count: usize,
    /// The number of retries for each split in this process.
    pub max_retries: usize,
}

impl<T: SplitTask> SplitJob<'_, T> {
    /// Executes each split whose entry in `earlier_outputs` is `None`, and returns the outputs of all splits in order.
    ///
    /// With the local runner, one thread reuses `session`, so that the job does not log on again after planning.
    pub fn execute_splits(
        &self,
        runner: &Runner,
        earlier_outputs: Vec<Option<T::Output>>,
        session: &mut LazySession,
    ) -> Result<Vec<T::Output>> {
        let pending_indices: Vec<usize> =
            (0..self.splits.len()).filter(|&index| earlier_outputs[index].is_none()).collect();

        let progress = self.context.progress;
        progress.reset_counters(self.splits.len());
        progress.finished_split_count.store(self.splits.len() - pending_indices.len(), Relaxed);

        match runner {
            Runner::Local => self.execute_on_threads(&pending_indices, earlier_outputs, session),
            Runner::Yarn(yarn_options) => self.execute_on_yarn(yarn_options, &pending_indices),
            Runner::External => Err(Error::new_usage("the splits of this job are executed by tdferry run-split")),
        }
    }

    /// Writes the plan that workers in other processes execute.
    pub fn write_plan(&self, plan_directory: &PlanDirectory) -> Result<DistributedPlan> {
        plan_directory.write_plan(self.run_id, self.task.build_worker_spec()?, self.splits)
    }

    /// Loads the outputs that workers have stored. Fails if one is missing, or if their bad rows exceed the limit.
    pub fn collect_outputs(&self, plan: &DistributedPlan) -> Result<Vec<T::Output>> {
        let outputs = self.task.load_outputs(plan)?;
        check_all_present(&outputs)?;

        let outputs: Vec<T::Output> = outputs.into_iter().flatten().collect();
        let rejected_row_count = outputs.iter().map(SplitOutput::rejected_row_count).sum();
        RejectLimit::new(self.options.limits.max_errors, self.context.progress).check_total(rejected_row_count)?;

        Ok(outputs)
    }

    fn execute_on_threads(
        &self,
        pending_indices: &[usize],
        mut outputs: Vec<Option<T::Output>>,
        session: &mut LazySession,
    ) -> Result<Vec<T::Output>> {
        let earlier_rejected_count = outputs.iter().flatten().map(SplitOutput::rejected_row_count).sum();
        self.context.progress.rejected_row_count.store(earlier_rejected_count, Relaxed);

        let pool = ThreadPool {
            task: self.task,
            splits: self.splits,
            thread_count: self.session_count.min(pending_indices.len()),
            max_retries: self.max_retries,
            context: self.context,
        };
        pool.run_splits(pending_indices, session, &mut outputs)?;

        outputs.into_iter().collect::<Option<_>>().ok_or_else(Error::new_cancelled)
    }

    fn execute_on_yarn(&self, yarn_options: &YarnOptions, pending_indices: &[usize]) -> Result<Vec<T::Output>> {
        let yarn_job = YarnJob::create(yarn_options, self.context.environment)?;
        let plan = self.write_plan(&yarn_job.plan_directory)?;

        let split_sizes: Vec<_> =
            pending_indices.iter().map(|&index| (index, T::estimate_bytes(&self.splits[index]))).collect();
        let spec = YarnJobSpec {
            name: &self.name,
            tasks: group_into_containers(&split_sizes, self.options.limits.mapper_count),
            cluster: self.cluster,
            connection: Some(require_connection(self.connection)?),
            limits: &self.options.limits,
        };
        yarn_job.run_plan(&plan, &spec, self.context)?;

        self.collect_outputs(&plan)
    }
}

/// Groups consecutive `split_sizes` (index, bytes) into containers. A split of unknown size gets its own container.
fn group_into_containers(split_sizes: &[(usize, Option<u64>)], mapper_count: usize) -> Vec<Vec<usize>> {
    let total_bytes: u64 = split_sizes.iter().filter_map(|(_, size)| *size).sum();
    let container_bytes = TARGET_CONTAINER_BYTES.min(total_bytes / mapper_count as u64);

    let mut containers: Vec<Vec<usize>> = Vec::new();
    let mut remaining_bytes = 0;
    for &(split_index, size) in split_sizes {
        let split_bytes = size.unwrap_or(u64::MAX);

        match containers.last_mut() {
            Some(container) if remaining_bytes > split_bytes / 2 => container.push(split_index),
            _ => {
                containers.push(vec![split_index]);
                remaining_bytes = container_bytes;
            }
        }
        remaining_bytes = remaining_bytes.saturating_sub(split_bytes);
    }
    containers
}

fn check_all_present<T>(outputs: &[Option<T>]) -> Result<()> {
    let missing_indices: Vec<usize> = (0..outputs.len()).filter(|&index| outputs[index].is_none()).collect();
    if missing_indices.is_empty() {
        return Ok(());
    }

    let mut listed_splits: Vec<String> = missing_indices.iter().take(MAX_LISTED_SPLITS).map(usize::to_string).collect();
    if missing_indices.len() > MAX_LISTED_SPLITS {
        listed_splits.push("...".into());
    }

    Err(Error::new_failed(format!(
        "{} of {} split(s) are not complete: {}",
        missing_indices.len(),
        outputs.len(),
        listed_splits.join(", ")
    ))
    .with_hint("Nothing was published. Run those splits, and publish again."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_of_unknown_size_get_one_container_each() {
        assert_eq!(group_into_containers(&[(0, None), (3, None)], 1), [[0], [3]]);
    }

    #[test]
    fn small_splits_share_containers_but_use_every_mapper() {
        let split_sizes: Vec<_> = (0..6).map(|index| (index, Some(10))).collect();

        assert_eq!(group_into_containers(&split_sizes, 2), [[0, 1, 2], [3, 4, 5]]);
    }
}
