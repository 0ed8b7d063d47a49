//! Partition keys, and the normalised form of their values in partition names.

use std::fmt;

use serde::{Deserialize, Serialize};
use tdferry_core::{Column, Error, HiveType, Result, SourceType, convert::ColumnBuilder, render::ColumnView};
use tdferry_hadoop::{HadoopEnvironment, partition_name};

/// The maximum number of partitions in one write. It permits a date key and rejects a high-cardinality key.
const MAX_PARTITION_COUNT: usize = 25_000;
/// The maximum length of a directory's name, on HDFS and on local disks.
const MAX_DIRECTORY_NAME_BYTES: usize = 255;
/// The maximum length of a partition's name in the metastore.
pub(crate) const MAX_PARTITION_NAME_CHARS: usize = 767;

/// One partition key of a write, and the source of its values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionKey {
    /// The key's name.
    pub name: String,
    /// The type of the key's values.
    pub hive_type: HiveType,
    /// The user-specified value for all rows.
    #[serde(rename = "value")]
    pub static_value: Option<String>,
    /// The index of the column that supplies the values. If `static_value` is set too, every row must have that value.
    #[serde(rename = "column")]
    pub column_index: Option<usize>,
}

/// The partitioning of a write. `keys` is empty for an unpartitioned table.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partitioning {
    /// The keys, from the outermost directory level to the innermost.
    pub keys: Vec<PartitionKey>,
    /// The text that represents NULL in a partition's name.
    #[serde(rename = "null")]
    pub(crate) null_marker: String,
}

impl PartitionKey {
    /// Returns the key, or fails if values of its type are not valid in a partition name.
    pub fn validate_type(self) -> Result<Self> {
        if matches!(self.hive_type, HiveType::Float | HiveType::Double | HiveType::Binary) {
            return Err(Error::new_usage(format!(
                "the partition key {} cannot have type {}",
                self.name, self.hive_type
            ))
            .with_hint("Choose another key, or map the key's column to STRING."));
        }
        Ok(self)
    }

    /// Formats the value at `row_index` of `column` as Hive does in a partition's name.
    pub(crate) fn format_value(&self, column: &ColumnView<'_>, row_index: usize) -> String {
        let mut text = Vec::new();
        column.append_normalized_value(row_index, &mut text);

        if let HiveType::Char(_) = self.hive_type {
            // A value of only spaces is trimmed to one space, because an empty value would mean NULL.
            let last_index = text.iter().rposition(|&byte| byte != b' ').unwrap_or(0);
            text.truncate(last_index + 1);
        }
        String::from_utf8_lossy(&text).into()
    }

    /// Parses `text` as the key's type and formats it again. Returns `None` if it is not a value of that type.
    fn normalize_value(&self, text: &str) -> Option<String> {
        let column = Column { hive_type: self.hive_type, ..Column::new("", SourceType::LongText(String::new())) };
        let mut builder = ColumnBuilder::new(0, &column);
        builder.push_text([Some(text.as_bytes())].into_iter());

        let mut bad_values = Vec::new();
        let array = builder.finish_array(&mut bad_values);
        bad_values.is_empty().then(|| self.format_value(&ColumnView::new(&array, self.hive_type), 0))
    }

    /// Returns the reason why `value` is not a valid partition value, as a clause that completes "The value ...".
    pub(crate) fn find_invalid_reason(&self, value: &str) -> Option<String> {
        if value.is_empty() {
            return Some("is empty and would be converted to NULL in a partition name".into());
        }
        if value.contains('\0') {
            return Some("contains NUL, which the metastore's database may not store".into());
        }
        if partition_name::format_name([(&*self.name, value)]).len() > MAX_DIRECTORY_NAME_BYTES {
            return Some(format!(
                "exceeds the limit of {MAX_DIRECTORY_NAME_BYTES} bytes for a partition directory name"
            ));
        }
        None
    }

    /// Normalises the user-specified `value` of this key. Fails if `value` is not a valid partition value.
    fn normalize_static_value(&self, value: &str) -> Result<String> {
        let build_error =
            |reason: &str| Error::new_usage(format!("the value {value:?} of the partition key {} {reason}", self.name));

        if let Some(reason) = self.find_invalid_reason(value) {
            return Err(build_error(&reason));
        }
        self.normalize_value(value).ok_or_else(|| build_error(&format!("is not a valid {}", self.hive_type)))
    }
}

impl Partitioning {
    /// Returns the partitioning for `keys`, after validating and normalising their static values.
    pub fn new(mut keys: Vec<PartitionKey>, environment: &HadoopEnvironment) -> Result<Self> {
        let null_marker = if keys.is_empty() { String::new() } else { environment.get_null_partition_value()? };

        for key in &mut keys {
            if let Some(value) = &key.static_value
                && *value != null_marker
            {
                key.static_value = Some(key.normalize_static_value(value)?);
            }
        }
        Ok(Self { keys, null_marker })
    }

    /// Returns true if some key has a column, so that each row must be read to determine or verify its partition.
    pub fn has_key_columns(&self) -> bool {
        self.keys.iter().any(|key| key.column_index.is_some())
    }

    /// Returns the values of the only partition if all keys are static. The list is empty for a table without keys.
    pub fn get_static_values(&self) -> Option<Vec<String>> {
        self.keys.iter().map(|key| key.static_value.clone()).collect()
    }

    /// Returns the name of the partition with `values`, such as `year=2020/month=1`.
    pub fn format_partition_name(&self, values: &[String]) -> String {
        let key_names = self.keys.iter().map(|key| key.name.as_str());

        partition_name::format_name(key_names.zip(values.iter().map(String::as_str)))
    }

    /// Returns `value`, or `None` if it is the null marker.
    pub(crate) fn decode_null(&self, value: &str) -> Option<String> {
        (value != self.null_marker).then(|| value.into())
    }

    /// Returns `value`, or the null marker if it is `None`.
    pub fn encode_null(&self, value: Option<&str>) -> String {
        value.unwrap_or(&self.null_marker).into()
    }

    /// Normalises `values` that another program formatted. A value that is invalid for its key is left unchanged.
    pub fn normalize_values(&self, values: &[String]) -> Vec<String> {
        self.keys
            .iter()
            .zip(values)
            .map(|(key, value)| key.normalize_value(value).unwrap_or_else(|| value.clone()))
            .collect()
    }
}

impl fmt::Display for Partitioning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe_key = |key: &PartitionKey| match &key.static_value {
            Some(value) => format!("{} = {value}", key.name),
            None => format!("{} from each row", key.name),
        };
        let descriptions: Vec<String> = self.keys.iter().map(describe_key).collect();

        formatter.write_str(&descriptions.join(", "))
    }
}

/// Fails if `partition_count` exceeds [`MAX_PARTITION_COUNT`].
pub fn check_partition_count(partition_count: usize) -> Result<()> {
    if partition_count > MAX_PARTITION_COUNT {
        return Err(Error::new_failed(format!("the write produces more than {MAX_PARTITION_COUNT} partitions"))
            .with_hint("Partition by a key with fewer distinct values, or load one range at a time with --where."));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_have_the_same_normalized_form() {
        for (type_name, text, expected) in [
            ("INT", "007", Some("7")),
            ("INT", "x", None),
            ("STRING", "007 ", Some("007 ")),
            ("DECIMAL(5,2)", "10.0", Some("10")),
            ("CHAR(3)", "a ", Some("a")),
            ("CHAR(3)", "", Some(" ")),
            ("TIMESTAMP", "2020-01-10 00:00:00.000", Some("2020-01-10 00:00:00")),
        ] {
            let key = PartitionKey {
                name: "k".into(),
                hive_type: type_name.parse().unwrap(),
                static_value: None,
                column_index: None,
            };

            assert_eq!(key.normalize_value(text).as_deref(), expected);
        }
    }
}
