//! The settings of an incremental import.

use tdferry_storage::Location;
use tdferry_table::{Watermark, WriteMode};

use crate::saved_job::SavedWatermarks;

/// The flags of an incremental import, and the watermarks of its saved job.
#[derive(Debug, Clone)]
pub struct IncrementalOptions {
    /// True for `--incremental lastmodified`, false for `--incremental append`.
    pub is_last_modified: bool,
    /// The name of the column whose values identify new rows.
    pub check_column: String,
    /// The value of `--last-value`.
    pub last_value: Option<String>,
    /// True to ignore the watermarks of the target and of the saved job.
    pub ignores_watermark: bool,
    /// The watermarks that a saved job has recorded. Empty unless the job is a saved job.
    pub saved_watermarks: SavedWatermarks,
}

/// The target directory of an import, and the policy for its existing rows.
#[derive(Clone, Copy)]
pub(super) struct TargetPolicy<'a> {
    /// The directory of the table or of the partition.
    pub directory: &'a Location,
    /// Whether the existing rows are kept.
    pub mode: WriteMode,
    /// True if a new row replaces an existing row with the same key.
    pub has_merge_key: bool,
}

impl IncrementalOptions {
    /// Returns the saved job's latest watermark that is valid for an import into `target`.
    ///
    /// An unacknowledged watermark is not valid if this import overwrites its rows. Their commit was never reported to
    /// a consumer, so the rows must be read again.
    pub(super) fn select_saved_watermark(&self, target: TargetPolicy<'_>) -> Option<&Watermark> {
        let keeps_existing_rows = target.mode == WriteMode::Append || target.has_merge_key;

        match &self.saved_watermarks.unacknowledged {
            Some(watermark) if keeps_existing_rows || watermark.target != *target.directory => Some(watermark),
            _ => self.saved_watermarks.acknowledged.as_ref(),
        }
    }
}
