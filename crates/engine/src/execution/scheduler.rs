//! Runs many jobs in order, concurrently up to a limit on their total number of sessions.

use std::{collections::HashSet, sync::mpsc, thread};

use tdferry_core::{CancellationToken, Error, ErrorKind, Result};

use crate::report::{JobReport, JobStatus};

/// One job of a batch.
pub struct ScheduledJob<'a> {
    /// The job's name in logs and reports.
    pub name: String,
    /// The number of sessions that the job opens. `None` for a job that must run exclusively.
    pub session_count: Option<usize>,
    /// Runs the job.
    pub run: Box<dyn FnOnce() -> Result<JobReport> + Send + 'a>,
}

/// The limits of a batch.
#[derive(Debug, Clone, Copy)]
pub struct SchedulePolicy {
    /// The maximum number of sessions of all running jobs. `None` runs one job at a time.
    pub max_sessions: Option<usize>,
    /// True if further jobs are started after one has failed.
    pub continues_after_failure: bool,
}

/// The result of a batch.
pub struct BatchOutcome {
    /// The totals, with one nested report for each job.
    pub report: JobReport,
    /// Set if any job failed or did not start. It is transient if all the failures are.
    pub error: Option<Error>,
}

/// Starts `jobs` in order as sessions become available, and waits for all started jobs.
pub fn run_batch(
    jobs: Vec<ScheduledJob<'_>>,
    policy: SchedulePolicy,
    cancellation: &CancellationToken,
) -> BatchOutcome {
    let names = assign_unique_names(&jobs);
    let capacity = policy.max_sessions.unwrap_or(usize::MAX);
    let mut results: Vec<Option<Result<JobReport>>> = vec![None; jobs.len()];

    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel::<(usize, usize, Result<JobReport>)>();
        let mut free_sessions = capacity;
        let mut has_failed = false;

        for (index, job) in jobs.into_iter().enumerate() {
            let required_sessions = policy.max_sessions.and(job.session_count).unwrap_or(capacity).min(capacity);

            loop {
                let finished =
                    if free_sessions < required_sessions { receiver.recv().ok() } else { receiver.try_recv().ok() };
                let Some((finished_index, released_sessions, result)) = finished else {
                    break;
                };
                free_sessions += released_sessions;
                has_failed |= result.is_err();
                results[finished_index] = Some(result);
            }
            if cancellation.is_cancelled() || (has_failed && !policy.continues_after_failure) {
                break;
            }

            free_sessions -= required_sessions;
            let sender = sender.clone();
            let name = names[index].as_str();
            scope.spawn(move || {
                let _span = tracing::info_span!("job", name).entered();
                let result = (job.run)().inspect_err(|error| tracing::error!("{error}"));
                let _ = sender.send((index, required_sessions, result));
            });
        }

        drop(sender);
        for (finished_index, _, result) in receiver {
            results[finished_index] = Some(result);
        }
    });

    summarize_results(names, results)
}

/// Returns a unique name for each of `jobs`. A duplicate name is suffixed with the job's number.
fn assign_unique_names(jobs: &[ScheduledJob<'_>]) -> Vec<String> {
    let mut used_names = HashSet::new();
    let mut names = Vec::new();

    for (number, job) in (1..).zip(jobs) {
        if used_names.insert(&job.name) {
            names.push(job.name.clone());
        } else {
            names.push(format!("{} (job {number})", job.name));
        }
    }
    names
}

fn summarize_results(names: Vec<String>, results: Vec<Option<Result<JobReport>>>) -> BatchOutcome {
    let mut job_reports = Vec::new();
    let mut failed_names = Vec::new();
    let mut unstarted_count = 0;
    let mut are_all_transient = true;

    for (name, result) in names.into_iter().zip(results) {
        let report = match result {
            Some(Ok(report)) => report,
            Some(Err(error)) => {
                failed_names.push(name.clone());
                are_all_transient &= error.kind() == ErrorKind::Transient;
                JobReport { status: JobStatus::Failed, error: Some(error.to_string()), ..JobReport::default() }
            }
            None => {
                unstarted_count += 1;
                JobReport { status: JobStatus::NotStarted, ..JobReport::default() }
            }
        };
        job_reports.push(JobReport { name: Some(name), ..report });
    }

    let mut error = None;
    if !failed_names.is_empty() || unstarted_count > 0 {
        let kind = if are_all_transient && !failed_names.is_empty() { ErrorKind::Transient } else { ErrorKind::Failed };
        let description = format!(
            "of {} job(s), {unstarted_count} did not start and {} failed: {}",
            job_reports.len(),
            failed_names.len(),
            failed_names.join(", ")
        );
        let hint = "The other jobs completed. Set a run-id for each job, so that a rerun skips those jobs.";
        error = Some(Error::new(kind, description).with_hint(hint));
    }
    BatchOutcome { report: JobReport::from_jobs(job_reports), error }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn build_job<'a>(name: &str, run: impl FnOnce() -> Result<JobReport> + Send + 'a) -> ScheduledJob<'a> {
        ScheduledJob { name: name.into(), session_count: Some(2), run: Box::new(run) }
    }

    fn run_after_transient_failure(continues_after_failure: bool) -> BatchOutcome {
        let failing_job = build_job("a", || Err(Error::new(ErrorKind::Transient, "injected fault")));
        let jobs = vec![failing_job, build_job("a", || Ok(JobReport::new_succeeded()))];

        run_batch(jobs, SchedulePolicy { max_sessions: None, continues_after_failure }, &CancellationToken::default())
    }

    #[test]
    fn failure_prevents_later_jobs_from_starting() {
        let outcome = run_after_transient_failure(false);

        assert_eq!(outcome.report.jobs[1].status, JobStatus::NotStarted);
        assert_eq!(outcome.error.unwrap().kind(), ErrorKind::Transient);
    }

    #[test]
    fn later_jobs_run_after_a_failure_if_the_policy_continues() {
        let outcome = run_after_transient_failure(true);

        assert_eq!(outcome.report.jobs[1].status, JobStatus::Succeeded);
        assert_eq!(outcome.report.jobs[1].name.as_deref(), Some("a (job 2)"));
    }

    #[test]
    fn jobs_run_concurrently_within_the_session_limit() {
        let barrier = Barrier::new(2);
        let wait_for_other_job = || {
            barrier.wait();
            Ok(JobReport::new_succeeded())
        };
        let jobs = vec![build_job("a", wait_for_other_job), build_job("b", wait_for_other_job)];
        let policy = SchedulePolicy { max_sessions: Some(4), continues_after_failure: false };

        assert!(run_batch(jobs, policy, &CancellationToken::default()).error.is_none());
    }
}
