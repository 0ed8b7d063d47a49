//! `tdferry export`.

use indicatif::HumanCount;
use tdferry_core::Result;
use tdferry_engine::{
    export::{CompletedExport, ExportRun},
    report::{JobReport, JobStatus},
};

use super::{
    CommandContext,
    distributed::Phase,
    reporter::{Reporter, format_transfer_rate, log_counters},
};
use crate::{console::print_output, flags::export::ExportFlags};

/// Runs `phase` of the export that `flags` describe.
pub fn run_export(flags: &ExportFlags, phase: Phase<'_>, context: &CommandContext<'_>) -> Result<JobReport> {
    Reporter::run_job(&flags.run.monitoring, "export", &flags.table().to_string(), context, |reporter| {
        let input = flags.to_input()?;
        let job =
            flags.to_job(context.environment, context.hadoop_flags.state_dir.clone(), phase.get_planned_run_id())?;
        let run = ExportRun { job: &job, input: &input, context: reporter.build_job_context() };

        if flags.transfer.dry_run {
            let (description, mut report) = reporter.show_progress(|| run.plan_dry_run())?;
            print_output(description)?;
            reporter.write_report(&mut report)?;
            return Ok(report);
        }

        // Scripts written for Sqoop parse this log line.
        tracing::info!(target: "mapreduce.ExportJobBase", "Beginning export of {}", job.table);
        let mut completed = reporter.show_progress(|| match phase {
            Phase::All => run.run_export(),
            Phase::Plan(plan_directory) => run.distribute_plan(plan_directory),
            Phase::Publish(plan_directory, _) => run.publish_splits(plan_directory),
        })?;
        if let Phase::Plan(_) = phase {
            return reporter.finish_plan(completed.report.clone(), || completed.acknowledge_commit());
        }

        let report_result = report_export_commit(&mut completed, reporter, phase);
        let report = completed.report.clone();
        Reporter::finish_commit(report_result, || completed.acknowledge_commit())?;
        Ok(report)
    })
}

/// Reports the commit of the export to the user, and marks the plan of `phase` as published.
fn report_export_commit(completed: &mut CompletedExport, reporter: &Reporter<'_>, phase: Phase<'_>) -> Result<()> {
    let report = &mut completed.report;
    reporter.write_report(report)?;

    // Scripts written for Sqoop and TDCH parse these log lines.
    if report.status == JobStatus::Succeeded {
        log_counters(report);
        tracing::info!(target: "mapreduce.ExportJobBase", "{}", format_transfer_rate(report));
        tracing::info!(target: "mapreduce.ExportJobBase", "Exported {} records.", report.rows_written);
    }
    print_output(format_summary(report, &completed.source_name))?;

    phase.mark_published()
}

fn format_summary(report: &JobReport, source_name: &str) -> String {
    let mut summary = String::new();

    if let (JobStatus::Succeeded, Some(counts)) = (report.status, report.export) {
        let row_count = HumanCount(report.rows_written);
        let rows_per_second = HumanCount((report.rows_read as f64 / report.seconds) as u64);
        summary += &format!(
            "Exported {row_count} rows from {source_name} in {:.2} s ({rows_per_second} rows/s).\n",
            report.seconds
        );

        summary += &format!("{} were inserted", HumanCount(counts.rows_inserted));
        if counts.rows_updated + counts.rows_unmatched > 0 {
            summary += &format!(" and {} updated", HumanCount(counts.rows_updated));
        }
        summary += &format!(" in {}.\n", report.target.as_deref().unwrap_or_default());
    }

    for remark in report.list_summary_notes() {
        summary += &format!("{remark}\n");
    }
    summary
}
