//! `tdferry doctor`.

use tdferry_core::{Error, Result};
use tdferry_engine::doctor::{CheckResult, DiagnosticTargets};

use super::CommandContext;
use crate::{console::print_output, flags::doctor::DoctorFlags};

/// Runs every check and prints its result. Fails if any check fails.
pub fn run_diagnostics(flags: &DoctorFlags, context: &CommandContext<'_>) -> Result<()> {
    let connection = flags.connection.to_optional_config(context.environment)?;
    let yarn_options = flags.runner.to_yarn_options();
    let diagnostics = DiagnosticTargets {
        connection: connection.as_ref(),
        table: flags.table.as_ref(),
        directory: &flags.target_dir,
        yarn: yarn_options.as_ref(),
        tpt: &flags.tbuild.to_probe_settings()?,
        environment: context.environment,
        cancellation: context.cancellation,
    };

    let mut failure_count = 0;
    diagnostics.run_checks(&mut |check_name, result| {
        if matches!(result, CheckResult::Failed(_)) {
            failure_count += 1;
        }
        // The exit code depends only on the checks, not on whether their results could be printed.
        let _ = print_output(format_check_result(check_name, &result));
    });

    if failure_count > 0 {
        return Err(Error::new_failed(format!("{failure_count} check(s) failed")));
    }
    Ok(())
}

fn format_check_result(check_name: &str, result: &CheckResult) -> String {
    match result {
        CheckResult::Passed(detail) if detail.is_empty() => format!("ok       {check_name}\n"),
        CheckResult::Passed(detail) => format!("ok       {check_name}: {detail}\n"),
        CheckResult::Skipped(reason) => format!("skipped  {check_name}: {reason}\n"),
        // The hint is indented to align with the name of the check.
        CheckResult::Failed(error) => {
            format!("FAILED   {check_name}: {}\n", error.to_string().replace("\n  ", "\n         "))
        }
    }
}
