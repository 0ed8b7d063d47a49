//! The names of the tables that tdferry creates for its own use.

/// The table that records the committed runs that have a `--run-id`.
pub const RUN_HISTORY_TABLE: &str = "tdferry_runs";
/// The suffixes of the staging table name for TPT's two error tables and its restart log.
pub const TPT_WORK_TABLE_SUFFIXES: [&str; 3] = ["_et", "_uv", "_rl"];

const MIN_HEX_DIGITS: usize = 8;

/// The three hexadecimal numbers in a staging table's name, which has the form `tdferry_TARGET_JOB_RUN`.
#[derive(Default)]
pub struct StagingName<'a> {
    /// The digest of the target table's name.
    pub target_digest: &'a str,
    /// The digest of the job, which is equal for a run and its retries.
    pub job_digest: &'a str,
    /// The label of the run's sessions.
    pub run_label: &'a str,
}

impl<'a> StagingName<'a> {
    /// Returns `None` if `table` is not the name of a staging table.
    pub fn parse(table: &'a str) -> Option<Self> {
        let parts: Vec<_> = table.split('_').collect();
        let ["tdferry", target_digest, job_digest, run_label] = parts[..] else { return None };

        let is_hex_number =
            |part: &str| part.len() >= MIN_HEX_DIGITS && part.bytes().all(|digit| digit.is_ascii_hexdigit());
        let is_valid = [target_digest, job_digest, run_label].into_iter().all(is_hex_number);

        is_valid.then_some(Self { target_digest, job_digest, run_label })
    }
}

/// Returns the name of the staging table that a TPT work table belongs to. Any other name is returned unchanged.
pub fn strip_work_table_suffix(table: &str) -> &str {
    TPT_WORK_TABLE_SUFFIXES.iter().find_map(|suffix| table.strip_suffix(suffix)).unwrap_or(table)
}

/// Returns true if `table` is a staging table, a TPT work table or the run history.
pub fn is_internal_table(table: &str) -> bool {
    table.eq_ignore_ascii_case(RUN_HISTORY_TABLE) || StagingName::parse(strip_work_table_suffix(table)).is_some()
}
