//! The entry point of a process that executes splits which another process has planned.

use std::path::Path;

use tdferry_core::{Error, Result};
use tdferry_database::ConnectionConfig;

use crate::{
    execution::{JobContext, PlanDirectory},
    export, import,
};

/// Executes the splits `split_indices` of the plan in `plan_directory` on one session.
///
/// Returns the number of splits that this process finished before any other attempt.
pub fn run_planned_splits(
    plan_directory: &PlanDirectory,
    split_indices: &[usize],
    connection: &ConnectionConfig,
    temp_directory: &Path,
    context: JobContext<'_>,
) -> Result<usize> {
    let plan = plan_directory.read_plan()?;

    if let Some(invalid_index) = split_indices.iter().find(|&&index| index >= plan.split_count()) {
        return Err(Error::new_usage(format!("there is no split {invalid_index}"))
            .with_hint(format!("The plan has {} split(s), numbered from 0.", plan.split_count())));
    }

    if let Some(spec) = plan.parse_task::<import::ImportTaskSpec>(import::ImportTaskSpec::TASK_TYPE)? {
        return spec.run_splits(&plan, split_indices, connection, temp_directory, context);
    }
    if let Some(spec) = plan.parse_task::<export::ExportTaskSpec>(export::ExportTaskSpec::TASK_TYPE)? {
        return spec.run_splits(&plan, split_indices, connection, temp_directory, context);
    }
    if split_indices.is_empty() {
        return Ok(0);
    }
    Err(Error::new_failed(format!("{} contains no import or export plan", plan_directory.location)))
}
