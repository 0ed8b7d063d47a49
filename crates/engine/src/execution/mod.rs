//! Executes the splits of a job on threads, on YARN or in separate steps, and schedules and times out whole jobs.
//!
//! Any number of attempts may run a split. Exactly one attempt's output is committed: on threads the last attempt's,
//! and across processes that of the attempt which stores its output first.

mod heartbeat;
mod options;
pub(crate) mod pipeline;
mod plan_directory;
pub mod scheduler;
mod session;
mod split_job;
mod task;
mod thread_pool;
mod timeout;
pub(crate) mod worker;
mod yarn;

pub use options::{JobContext, RunOptions, Runner};
pub(crate) use options::{LocalExecutionReason, select_runner};
pub use plan_directory::PlanDirectory;
pub(crate) use plan_directory::{DistributedPlan, WorkerSpec, build_output_path, put_json_if_absent};
pub(crate) use session::{LazySession, require_connection};
pub(crate) use split_job::SplitJob;
pub(crate) use task::{SplitAttempt, SplitOutput, SplitTask};
pub use timeout::run_with_timeout;
pub use yarn::{HostResult, TaskConfig, YarnOptions};
pub(crate) use yarn::{NODE_REQUIREMENTS_HINT, probe_nodes};
