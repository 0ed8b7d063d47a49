//! The interface between a job and the runners that execute its splits.

use serde::{Serialize, de::DeserializeOwned};
use tdferry_core::Result;

use super::{
    plan_directory::{DistributedPlan, WorkerSpec},
    session::LazySession,
};

/// The per-split operations of a job. Threads, YARN tasks and `run-split` processes all call the same methods.
pub(crate) trait SplitTask: Sync {
    /// The description of one split. Workers in other processes receive it as JSON.
    type Split: Serialize + DeserializeOwned + Sync;
    /// The result of a finished attempt.
    type Output: SplitOutput;

    /// Stages the rows of `split`. Must allow repeated and concurrent attempts; only one attempt's output is committed.
    fn run_split(&self, split: &Self::Split, attempt: SplitAttempt, session: &mut LazySession) -> Result<Self::Output>;

    /// Signals the attempts in this process to stop, because another split has failed.
    fn stop_attempts(&self);

    /// Returns the size of `split` if it is known, so that small splits can share a container.
    fn estimate_bytes(split: &Self::Split) -> Option<u64>;

    /// Returns the spec from which another process constructs this task. It must contain no secret.
    fn build_worker_spec(&self) -> Result<WorkerSpec>;

    /// Returns true if an attempt has stored the output of the split `split_index` of `plan`.
    fn has_output(&self, plan: &DistributedPlan, split_index: usize) -> Result<bool>;

    /// Stores `output` for the coordinator. Returns false if another attempt has stored its output first.
    fn store_output(&self, plan: &DistributedPlan, split_index: usize, output: Self::Output) -> Result<bool>;

    /// Loads the stored output of each split of `plan`, or `None` where it is missing or incomplete.
    fn load_outputs(&self, plan: &DistributedPlan) -> Result<Vec<Option<Self::Output>>>;
}

/// The result of one split.
pub(crate) trait SplitOutput: Send {
    /// Returns the number of rows that the split rejected.
    fn rejected_row_count(&self) -> u64;
}

/// Identifies one attempt within its process.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SplitAttempt {
    /// The index of the split in its job.
    pub split_index: usize,
    /// The 1-based attempt number.
    pub number: usize,
}
