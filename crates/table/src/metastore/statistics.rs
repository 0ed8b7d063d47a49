//! The file, byte and row counts in the parameters of a table or partition.
//!
//! The counts are kept correct for the optimiser, but are never marked accurate: Hive would then answer `count(*)` from
//! them even after another process has added a file to the directory.

use serde::{Deserialize, Serialize};
use tdferry_hadoop::metastore::ParameterMap;
use tdferry_storage::FileMetadata;

const ACCURACY_PARAMETER: &str = "COLUMN_STATS_ACCURATE";
const FILE_COUNT_PARAMETER: &str = "numFiles";
const BYTE_COUNT_PARAMETER: &str = "totalSize";
const ROW_COUNT_PARAMETER: &str = "numRows";
/// Stores `files/bytes/rows` as tdferry counted them, because Hive's LOAD DATA updates only the first two counts.
const COUNTED_PARAMETER: &str = "tdferry.counted";

/// The size of a table or partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TableStatistics {
    #[serde(rename = "files")]
    file_count: u64,
    #[serde(rename = "bytes")]
    byte_count: u64,
    /// The number of rows, or `None` if the row count of any file is unknown.
    #[serde(rename = "rows")]
    row_count: Option<u64>,
}

impl TableStatistics {
    /// Computes the statistics of `data_files`. The row count is known only if `parameters` were recorded for exactly
    /// these files.
    pub fn from_files(data_files: &[FileMetadata], parameters: Option<&ParameterMap>) -> Self {
        let file_count = data_files.len() as u64;
        let byte_count = data_files.iter().map(|file| file.length).sum();

        let mut row_count = parameters.and_then(|parameters| find_row_count(parameters, file_count, byte_count));
        if file_count == 0 {
            row_count = row_count.or(Some(0));
        }
        Self { file_count, byte_count, row_count }
    }

    /// Adds one file of `byte_count` bytes and `row_count` rows.
    pub fn add_file(&mut self, byte_count: u64, row_count: u64) {
        self.file_count += 1;
        self.byte_count += byte_count;
        self.row_count = self.row_count.map(|total| total + row_count);
    }

    /// Replaces all statistics in `parameters` with these counts.
    pub fn write_to(self, parameters: &mut ParameterMap) {
        let Self { file_count, byte_count, row_count } = self;
        remove_statistics(parameters);

        parameters.insert(FILE_COUNT_PARAMETER.into(), file_count.to_string());
        parameters.insert(BYTE_COUNT_PARAMETER.into(), byte_count.to_string());
        if let Some(row_count) = row_count {
            parameters.insert(ROW_COUNT_PARAMETER.into(), row_count.to_string());
            parameters.insert(COUNTED_PARAMETER.into(), format!("{file_count}/{byte_count}/{row_count}"));
        }
    }
}

/// Returns the row count that Hive or tdferry recorded together with `file_count` and `byte_count`.
fn find_row_count(parameters: &ParameterMap, file_count: u64, byte_count: u64) -> Option<u64> {
    let expected_prefix = format!("{file_count}/{byte_count}/");
    let hive_counts = format_hive_counts(parameters);

    hive_counts
        .iter()
        .chain(parameters.get(COUNTED_PARAMETER))
        .find_map(|counts| counts.strip_prefix(&expected_prefix)?.parse().ok())
}

/// Returns Hive's counts as `files/bytes/rows`, if Hive has marked them accurate.
fn format_hive_counts(parameters: &ParameterMap) -> Option<String> {
    let accuracy = parameters.get(ACCURACY_PARAMETER)?;
    if !accuracy.contains("BASIC_STATS") && !accuracy.eq_ignore_ascii_case("true") {
        return None;
    }

    let file_count = parameters.get(FILE_COUNT_PARAMETER)?;
    let byte_count = parameters.get(BYTE_COUNT_PARAMETER)?;
    let row_count = parameters.get(ROW_COUNT_PARAMETER)?;
    Some(format!("{file_count}/{byte_count}/{row_count}"))
}

/// Removes the flag that marks the statistics as accurate. Returns true if it was set.
pub(super) fn clear_accuracy_flag(parameters: &mut ParameterMap) -> bool {
    parameters.remove(ACCURACY_PARAMETER).is_some()
}

/// Removes the statistics of Hive, Spark and tdferry.
pub(super) fn remove_statistics(parameters: &mut ParameterMap) {
    let statistics_keys = [
        ACCURACY_PARAMETER,
        FILE_COUNT_PARAMETER,
        BYTE_COUNT_PARAMETER,
        ROW_COUNT_PARAMETER,
        COUNTED_PARAMETER,
        "rawDataSize",
    ];

    parameters.retain(|key, _| !statistics_keys.contains(&key.as_str()) && !key.starts_with("spark.sql.statistics."));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_files(count: usize) -> Vec<FileMetadata> {
        vec![FileMetadata { name: "part".into(), is_directory: false, length: 10, modified_millis: 0 }; count]
    }

    #[test]
    fn recorded_row_count_is_used_only_while_the_files_are_unchanged() {
        let mut statistics = TableStatistics::from_files(&[], None);
        statistics.add_file(10, 7);
        let mut parameters = ParameterMap::new();
        statistics.write_to(&mut parameters);

        assert_eq!(TableStatistics::from_files(&build_files(1), Some(&parameters)).row_count, Some(7));
        assert_eq!(TableStatistics::from_files(&build_files(2), Some(&parameters)).row_count, None);
    }

    #[test]
    fn hive_row_count_is_used_only_if_marked_accurate() {
        let counts = [(FILE_COUNT_PARAMETER, "2"), (BYTE_COUNT_PARAMETER, "20"), (ROW_COUNT_PARAMETER, "7")];
        let mut parameters: ParameterMap = counts.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        assert_eq!(TableStatistics::from_files(&build_files(2), Some(&parameters)).row_count, None);

        parameters.insert(ACCURACY_PARAMETER.into(), r#"{"BASIC_STATS":"true"}"#.into());
        assert_eq!(TableStatistics::from_files(&build_files(2), Some(&parameters)).row_count, Some(7));
    }
}
