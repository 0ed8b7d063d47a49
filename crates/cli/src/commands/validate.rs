//! `tdferry validate`.

use indicatif::HumanCount;
use tdferry_core::Result;
use tdferry_engine::report::{JobReport, ValidationReport};

use super::{CommandContext, reporter::Reporter};
use crate::{console::print_output, flags::validate::ValidateFlags};

/// Compares a table or query with files or a Hive table, and fails if they differ.
pub fn run_validation(flags: &ValidateFlags, context: &CommandContext<'_>) -> Result<JobReport> {
    Reporter::run_job(&flags.run.monitoring, "validate", &flags.source.format_name(), context, |reporter| {
        let job = flags.to_job(context.environment)?;
        let validation = tdferry_engine::validate::run_validation(&job, context.environment, &reporter.cancellation)?;
        let summary = format_validation_summary(&validation);

        let mut report = JobReport { validation: Some(validation), ..JobReport::new_succeeded() };
        reporter.write_report(&mut report)?;
        print_output(summary)?;
        Ok(report)
    })
}

/// Formats the line that reports a successful `validation`.
pub fn format_validation_summary(validation: &ValidationReport) -> String {
    format!(
        "The database and the files agree on {} rows, and on {} measures of {} column(s).\n",
        HumanCount(validation.rows),
        validation.measures,
        validation.columns
    )
}
