//! The flags that select the files or the Hive table that `export` and `validate` read.

use clap::{Arg, Args};
use tdferry_core::Result;
use tdferry_hadoop::HiveTableName;
use tdferry_table::{TableSource, scan::PartitionFilter};

use super::static_partition::StaticPartitionFlags;

/// A path or a Hive table, and the partitions to read.
#[derive(Args, Clone)]
#[command(next_help_heading = "Files")]
#[command(mut_arg("hive_partition_key", adapt_partition_key_flag))]
pub struct TableSourceFlags {
    /// A file, a directory or a glob. Subdirectories named key=value become columns
    #[arg(long, value_name = "PATH", required_unless_present = "hive_table", conflicts_with = "hive_table")]
    export_dir: Option<String>,

    /// A Hive table, as TABLE or DATABASE.TABLE
    #[arg(long, visible_alias = "hcatalog-table", value_name = "NAME")]
    hive_table: Option<String>,

    /// The Hive database [default: the one in the table name, or "default"]
    #[arg(long, visible_alias = "hcatalog-database", value_name = "NAME", requires = "hive_table")]
    hive_database: Option<String>,

    /// Read only the partitions that match comparisons joined by AND, such as "dt >= '2027-01-01' AND region IN ('a',
    /// 'b')"
    #[arg(long, value_name = "TESTS")]
    partition_filter: Option<PartitionFilter>,

    #[command(flatten)]
    static_partition: StaticPartitionFlags,
}

/// Makes `--hive-partition-key` require `--hive-partition-value`, because a partition filter needs both.
fn adapt_partition_key_flag(flag: Arg) -> Arg {
    flag.requires("hive_partition_value").help("Read only the partitions in which these keys have the given values")
}

impl TableSourceFlags {
    /// Returns the path or the Hive table.
    pub fn to_source(&self) -> Result<TableSource> {
        if let Some(path) = &self.export_dir {
            return Ok(TableSource::Path(path.clone()));
        }

        let table_name = HiveTableName::from_flags(self.hive_database.as_deref(), self.hive_table.as_deref(), None)?;
        Ok(TableSource::Table(table_name))
    }

    /// Returns the conjunction of `--partition-filter` and the static partition.
    pub fn to_partition_filter(&self) -> Result<PartitionFilter> {
        let mut filter = self.partition_filter.clone().unwrap_or_default();

        for (key, value) in self.static_partition.to_key_values()? {
            filter.add_equality(key, value.unwrap_or_default());
        }
        Ok(filter)
    }
}
