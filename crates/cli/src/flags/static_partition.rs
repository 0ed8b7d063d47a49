//! The flags that name one partition, which an import writes or an export reads.

use clap::Args;
use tdferry_core::{Error, Result};

use crate::value_parsers::parse_name_list;

/// The keys and values of a static partition.
#[derive(Args, Clone)]
pub struct StaticPartitionFlags {
    /// Write all rows to one static partition with these keys
    #[arg(long, visible_alias = "hcatalog-partition-keys", value_name = "KEY,...")]
    hive_partition_key: Option<String>,

    /// The value of each key in --hive-partition-key
    #[arg(
        long,
        visible_alias = "hcatalog-partition-values",
        value_name = "VALUE,...",
        requires = "hive_partition_key",
        allow_hyphen_values = true
    )]
    hive_partition_value: Option<String>,
}

impl StaticPartitionFlags {
    /// Returns true if `--hive-partition-key` is given.
    pub fn is_specified(&self) -> bool {
        self.hive_partition_key.is_some()
    }

    /// If `hive_partition_value` is `None`, sets it to one empty value per key in `hive_partition_key`, so that the
    /// keys need no source column.
    pub fn set_placeholder_values(&mut self) {
        let separator_count = self.hive_partition_key.as_deref().unwrap_or_default().matches(',').count();

        self.hive_partition_value.get_or_insert(",".repeat(separator_count));
    }

    /// Returns each key with its value, if values are given. The value of a single key may contain commas.
    pub fn to_key_values(&self) -> Result<Vec<(String, Option<String>)>> {
        let keys = parse_name_list("--hive-partition-key", self.hive_partition_key.as_deref())?.unwrap_or_default();
        let values = match &self.hive_partition_value {
            Some(value) if keys.len() <= 1 => vec![Some(value.clone()); keys.len()],
            Some(values) => values.split(',').map(|value| Some(value.trim().to_owned())).collect(),
            None => vec![None; keys.len()],
        };

        if values.len() != keys.len() {
            return Err(Error::new_usage(format!(
                "there are {} partition keys, but {} values",
                keys.len(),
                values.len()
            )));
        }
        Ok(keys.into_iter().zip(values).collect())
    }
}
