//! The result of a check, and the reporter that passes results to the caller's callback.

use tdferry_core::{Error, Result};

/// The result of one check.
pub enum CheckResult {
    /// The check passed, with a detail that may be empty.
    Passed(String),
    /// The check does not apply. The string is the reason.
    Skipped(&'static str),
    /// The check failed. The error always has a hint.
    Failed(Error),
}

/// Passes the name and the result of each check to a callback.
pub(super) struct CheckReporter<'a> {
    on_result: &'a mut dyn FnMut(&str, CheckResult),
}

impl<'a> CheckReporter<'a> {
    /// Creates a reporter that calls `on_result`.
    pub fn new(on_result: &'a mut dyn FnMut(&str, CheckResult)) -> Self {
        Self { on_result }
    }

    /// Reports a check that passed.
    pub fn report_pass(&mut self, check_name: &str, detail: String) {
        (self.on_result)(check_name, CheckResult::Passed(detail));
    }

    /// Reports a check that does not apply.
    pub fn report_skip(&mut self, check_name: &str, reason: &'static str) {
        (self.on_result)(check_name, CheckResult::Skipped(reason));
    }

    /// Reports a check that failed. `default_hint` is used if `error` has no hint.
    pub fn report_failure(&mut self, check_name: &str, error: Error, default_hint: &str) {
        let error = if error.hint().is_some() { error } else { error.with_hint(default_hint) };
        (self.on_result)(check_name, CheckResult::Failed(error));
    }

    /// Reports a check that returns a detail if it passes.
    pub fn report_detail(&mut self, check_name: &str, result: Result<String>, default_hint: &str) {
        match result {
            Ok(detail) => self.report_pass(check_name, detail),
            Err(error) => self.report_failure(check_name, error, default_hint),
        }
    }

    /// Reports a check that has no detail.
    pub fn report_status(&mut self, check_name: &str, result: Result<()>, default_hint: &str) {
        self.report_detail(check_name, result.map(|()| String::new()), default_hint);
    }
}
