//! `tdferry import`.

use bytesize::ByteSize;
use indicatif::HumanCount;
use tdferry_core::Result;
use tdferry_engine::{
    import::{CompletedImport, ImportJob, ImportPlan, ImportRun},
    report::{JobReport, JobStatus},
    saved_job::SavedJob,
};
use tdferry_storage::Location;
use tdferry_table::WriteMode;

use super::{
    CommandContext,
    distributed::Phase,
    output_file::OutputFile,
    reporter::{Reporter, format_transfer_rate, log_counters},
    validate::format_validation_summary,
};
use crate::{console::print_output, flags::import::ImportFlags};

/// The saved job that an import runs.
pub struct SavedImport<'a> {
    /// The saved job. The import advances its watermark.
    pub job: &'a mut SavedJob,
    /// True if this run specifies `--last-value`, which overrides the saved watermark.
    pub has_last_value_override: bool,
}

/// Runs `phase` of the import that `flags` describe.
pub fn run_import(
    flags: &ImportFlags,
    phase: Phase<'_>,
    saved: Option<SavedImport<'_>>,
    context: &CommandContext<'_>,
) -> Result<JobReport> {
    Reporter::run_job(&flags.run.monitoring, "import", &flags.format_subject(), context, |reporter| {
        let ddl_file = OutputFile::prepare_path("--ddl-file", flags.table.hive.ddl_file.as_deref())?;
        let mut job = flags.to_job(context.environment, phase.get_planned_run_id())?;

        if let (Some(incremental), Some(saved)) = (&mut job.incremental, &saved)
            && !saved.has_last_value_override
        {
            incremental.saved_watermarks = saved.job.load_watermarks(context.environment)?;
        }

        let check_output_files = |target: &Location| {
            reporter.check_files_outside(target)?;
            ddl_file.check_outside_target(target)
        };
        if let Some(destination) = job.resolve_destination(context.environment)? {
            check_output_files(&destination)?;
        }
        let check_plan = |plan: &ImportPlan| check_output_files(&plan.target.get_location().table);

        let run = ImportRun { job: &job, context: reporter.build_job_context(), check_plan: &check_plan };
        if flags.transfer.dry_run {
            return print_dry_run(&reporter.show_progress(|| run.plan_dry_run())?, reporter, context);
        }

        let mut completed = reporter.show_progress(|| match phase {
            Phase::All => run.run_import(saved.map(|saved| saved.job)),
            Phase::Plan(plan_directory) => run.distribute_plan(plan_directory),
            Phase::Publish(plan_directory, _) => run.publish_splits(plan_directory),
        })?;
        if let Phase::Plan(_) = phase {
            return reporter.finish_plan(completed.report.clone(), || completed.acknowledge_commit());
        }

        let report_result = report_import_commit(&job, &mut completed, &ddl_file, reporter, phase);
        let report = completed.report.clone();
        Reporter::finish_commit(report_result, || completed.acknowledge_commit())?;
        Ok(report)
    })
}

fn print_dry_run(plan: &ImportPlan, reporter: &Reporter<'_>, context: &CommandContext<'_>) -> Result<JobReport> {
    let target = plan.get_load_directory();
    if plan.mode == WriteMode::Create && context.environment.get_storage(target)?.exists(&target.path)? {
        tracing::warn!("{target} exists, so running the import requires --delete-target-dir or --append.");
    }
    print_output(plan)?;

    let splits = plan.source.extract.splits.len();
    let mut report =
        JobReport { status: JobStatus::DryRun, target: Some(target.to_string()), splits, ..JobReport::default() };
    reporter.write_report(&mut report)?;
    Ok(report)
}

/// Reports the commit of the import to the user, and marks the plan of `phase` as published.
fn report_import_commit(
    job: &ImportJob,
    completed: &mut CompletedImport<'_>,
    ddl_file: &OutputFile<'_>,
    reporter: &Reporter<'_>,
    phase: Phase<'_>,
) -> Result<()> {
    ddl_file.write_with(|| completed.plan.build_ddl())?;
    reporter.write_report(&mut completed.report)?;

    log_sqoop_lines(job, &completed.plan, &completed.report);
    print_output(format_summary(&completed.plan, &completed.report))?;

    phase.mark_published()
}

/// Logs the lines that scripts written for Sqoop and TDCH parse.
fn log_sqoop_lines(job: &ImportJob, plan: &ImportPlan, report: &JobReport) {
    if report.status == JobStatus::Succeeded {
        log_counters(report);
        tracing::info!(target: "mapreduce.ImportJobBase", "{}", format_transfer_rate(report));
        tracing::info!(target: "mapreduce.ImportJobBase", "Retrieved {} records.", report.rows_written);
        if plan.target.as_hive().is_some() {
            tracing::info!(target: "hive.HiveImport", "Hive import complete.");
        }
    }

    let (Some(incremental), Some(watermark)) = (&job.incremental, &report.watermark) else {
        return;
    };
    if report.rows_read == 0 && report.status == JobStatus::Succeeded {
        tracing::info!(target: "tool.ImportTool", "No new rows detected since last import.");
    }

    let mode = if incremental.is_last_modified { "lastmodified" } else { "append" };
    tracing::info!(target: "tool.ImportTool", " --incremental {mode}");
    tracing::info!(target: "tool.ImportTool", "  --check-column {}", incremental.check_column);
    tracing::info!(target: "tool.ImportTool", "  --last-value {}", watermark.last_value);
}

fn format_summary(plan: &ImportPlan, report: &JobReport) -> String {
    let mut summary = String::new();

    if report.status == JobStatus::Succeeded {
        let row_count = HumanCount(report.rows_written);
        let rows_per_second = HumanCount((report.rows_read as f64 / report.seconds) as u64);
        summary += &format!(
            "Imported {row_count} rows from {} in {:.2} s ({rows_per_second} rows/s).\n",
            plan.source.name, report.seconds
        );
        summary += &format!(
            "Wrote {} file(s) of {}, {} in total, to {}.\n",
            report.files.len(),
            plan.write_spec.format,
            ByteSize(report.bytes),
            plan.get_load_directory()
        );

        if let Some(hive) = plan.target.as_hive() {
            let partitions =
                if report.partitions > 0 { format!(", in {} partition(s)", report.partitions) } else { String::new() };
            summary += &format!("The rows are in {} ({}){partitions}.\n", hive.definition.name, hive.change);
        }
    }

    if report.rows_replaced > 0 {
        summary += &format!("{} of the rows replaced older rows.\n", HumanCount(report.rows_replaced));
    }
    if let Some(validation) = &report.validation {
        summary += &format_validation_summary(validation);
    }
    for remark in report.list_summary_notes() {
        summary += &format!("{remark}\n");
    }
    summary
}
