//! The flags for the Hive table that an import loads or `create-hive-table` creates.

use std::path::PathBuf;

use clap::Args;
use tdferry_core::{Context, Error, ErrorContext, Result, identifiers};
use tdferry_engine::import::{HiveOptions, IfTableExists};
use tdferry_formats::{FormatKind, FormatOptions};
use tdferry_hadoop::HiveTableName;

use super::{static_partition::StaticPartitionFlags, storage_stanza::StorageStanza};
use crate::value_parsers::parse_name_list;

/// The level of Hive integration of a command's output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HiveUsage {
    /// The output is a plain directory.
    Disabled,
    /// The files use Hive's format conventions, but no table name is required.
    FilesOnly,
    /// A table is registered, or its DDL is written, so a table name is required.
    Table,
}

impl HiveUsage {
    /// Returns true if the files use Hive's format conventions.
    pub fn is_enabled(self) -> bool {
        self != Self::Disabled
    }
}

/// The name, the partitions and the storage of a Hive table.
#[derive(Args, Clone)]
#[command(next_help_heading = "Hive")]
pub struct HiveFlags {
    /// The Hive table, as TABLE or DATABASE.TABLE [default: the name of the source table]
    #[arg(long, value_name = "NAME")]
    hive_table: Option<String>,

    /// The Hive database [default: the one in the table name, or "default"]
    #[arg(long, visible_alias = "hcatalog-database", value_name = "NAME")]
    hive_database: Option<String>,

    /// Fail if the Hive table exists
    #[arg(long)]
    create_hive_table: bool,

    /// Create the Hive database if it does not exist
    #[arg(long)]
    create_hive_database: bool,

    /// Create the table as an external table at this location, so that DROP TABLE keeps the files
    #[arg(long, value_name = "DIR")]
    external_table_dir: Option<String>,

    /// Add the source's new columns to an existing table
    #[arg(long)]
    evolve_schema: bool,

    /// Partition the rows dynamically by these columns
    #[arg(long, value_name = "A,B,...")]
    partition_by: Option<String>,

    #[command(flatten)]
    pub static_partition: StaticPartitionFlags,

    /// Override the Hive types of these columns. Each value is checked against the new type
    #[arg(long, value_name = "COLUMN=TYPE,...")]
    pub map_column_hive: Vec<String>,

    /// Also write the table's DDL to this local file. Text files then follow Hive's rules
    #[arg(long, value_name = "FILE")]
    pub ddl_file: Option<PathBuf>,

    /// Equivalent to --hive-import --hive-table NAME
    #[arg(long, value_name = "NAME", conflicts_with = "hive_table", help_heading = "HCatalog")]
    hcatalog_table: Option<String>,

    /// Equivalent to --create-hive-table, with RCFile as the default format
    #[arg(long, help_heading = "HCatalog")]
    create_hcatalog_table: bool,

    /// Replace the table's definition as well as its rows
    #[arg(long, conflicts_with_all = ["create_hive_table", "create_hcatalog_table"], help_heading = "HCatalog")]
    drop_and_create_hcatalog_table: bool,

    /// The ROW FORMAT DELIMITED, STORED AS, LOCATION and TBLPROPERTIES clauses of a new table
    #[arg(long, value_name = "DDL", help_heading = "HCatalog")]
    hcatalog_storage_stanza: Option<String>,
}

impl HiveFlags {
    /// Returns true if the table is given as `--hcatalog-table`, which implies `--hive-import`.
    pub fn is_hcatalog(&self) -> bool {
        self.hcatalog_table.is_some()
    }

    /// Returns the table's options, and applies the file format settings of the HCatalog flags to `format`.
    pub fn to_options(
        &self,
        default_table_name: Option<&str>,
        hive_usage: HiveUsage,
        format: &mut FormatOptions,
    ) -> Result<HiveOptions> {
        let table_name = self.hive_table.as_deref().or(self.hcatalog_table.as_deref());
        let has_table_flags =
            table_name.is_some() || self.static_partition.is_specified() || self.external_table_dir.is_some();
        if has_table_flags && !hive_usage.is_enabled() {
            tracing::warn!("The Hive table name, location and partition flags have no effect without --hive-import.");
        }

        let stanza = self.apply_storage_stanza(format)?;
        let if_exists = if self.drop_and_create_hcatalog_table {
            IfTableExists::Recreate
        } else if self.create_hive_table || self.create_hcatalog_table {
            IfTableExists::Refuse
        } else {
            IfTableExists::Load
        };

        Ok(HiveOptions {
            table: HiveTableName::from_flags(self.hive_database.as_deref(), table_name, default_table_name)?,
            partitions: self.resolve_partition_keys(hive_usage)?,
            if_exists,
            external_directory: self.external_table_dir.clone().or(stanza.location).filter(|_| hive_usage.is_enabled()),
            properties: stanza.properties,
            creates_database: self.create_hive_database,
            evolves_schema: self.evolve_schema,
        })
    }

    /// Parses the storage stanza into `format`. Without a stanza, a table that HCatalog creates defaults to RCFile.
    fn apply_storage_stanza(&self, format: &mut FormatOptions) -> Result<StorageStanza> {
        if let Some(text) = &self.hcatalog_storage_stanza {
            return StorageStanza::parse(text, format)
                .context(|| ErrorContext::Flag("--hcatalog-storage-stanza".into()));
        }

        if self.create_hcatalog_table || self.drop_and_create_hcatalog_table {
            format.kind.get_or_insert(FormatKind::RcFile);
        }
        Ok(StorageStanza::default())
    }

    /// Returns the static partition keys with their values, followed by the dynamic keys, which is Hive's order.
    fn resolve_partition_keys(&self, hive_usage: HiveUsage) -> Result<Vec<(String, Option<String>)>> {
        let mut keys = if hive_usage.is_enabled() { self.static_partition.to_key_values()? } else { Vec::new() };
        let dynamic_keys = parse_name_list("--partition-by", self.partition_by.as_deref())?.unwrap_or_default();
        keys.extend(dynamic_keys.into_iter().map(|key| (key, None)));

        for (index, (key, _)) in keys.iter().enumerate() {
            if keys[..index].iter().any(|(earlier_key, _)| identifiers::eq_ignore_case(earlier_key, key)) {
                return Err(Error::new_usage(format!("the partition key {key} is specified twice")));
            }
        }
        Ok(keys)
    }
}
