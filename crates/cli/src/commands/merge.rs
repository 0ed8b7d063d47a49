//! `tdferry merge`.

use indicatif::HumanCount;
use tdferry_core::Result;
use tdferry_engine::{merge::run_merge, report::JobReport};

use super::{CommandContext, reporter::Reporter};
use crate::{console::print_output, flags::merge::MergeFlags};

/// Merges `--new-data` and `--onto` into `--target-dir`, keeping the newer row for each key.
pub fn merge_directories(flags: &MergeFlags, context: &CommandContext<'_>) -> Result<JobReport> {
    Reporter::run_job(&flags.run.monitoring, "merge", &flags.target_dir, context, |reporter| {
        let mut report = run_merge(&flags.to_job()?, reporter.build_job_context())?;

        reporter.write_report(&mut report)?;
        print_output(format_summary(&report))?;
        Ok(report)
    })
}

fn format_summary(report: &JobReport) -> String {
    let mut summary = format!(
        "Merged {} rows into {} in {:.2} s, discarding {} older rows.\n",
        HumanCount(report.rows_written),
        report.target.as_deref().unwrap_or_default(),
        report.seconds,
        HumanCount(report.rows_replaced)
    );

    for note in &report.notes {
        summary += &format!("{note}\n");
    }
    summary
}
