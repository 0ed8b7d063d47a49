//! The change that a write makes to a table definition, and the check that the definition still matches the plan.

use std::fmt;

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};
use tdferry_hadoop::{
    HadoopEnvironment,
    metastore::{FieldSchema, MetastoreTable},
};

/// The change that a write makes to the definition of its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableChange {
    /// The table is created.
    Create {
        /// If false, an equal table that a concurrent job has created is accepted.
        #[serde(rename = "exclusively")]
        is_exclusive: bool,
    },
    /// The table is dropped and created again.
    Recreate,
    /// The table exists.
    Load {
        /// The number of columns that are appended to the table.
        #[serde(rename = "added")]
        added_column_count: usize,
    },
}

impl TableChange {
    /// Returns true if the write keeps an existing table.
    pub fn is_existing_table(self) -> bool {
        matches!(self, Self::Load { .. })
    }

    /// Returns true if the table must not exist before the write.
    pub fn is_exclusive_create(self) -> bool {
        self == Self::Create { is_exclusive: true }
    }

    /// Fails if this is an exclusive create and the metastore has `current_table`.
    pub fn check_table_absent(self, current_table: Option<&MetastoreTable>) -> Result<()> {
        match current_table {
            Some(table) if self.is_exclusive_create() => {
                Err(Error::new_failed(format!("the table {} already exists", table.name))
                    .with_hint("To load that table, omit --create-hive-table or --create-hcatalog-table."))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless files that were written for `planned_table` are still valid for `current_table`.
    pub(crate) fn check_unchanged(
        self,
        planned_table: &MetastoreTable,
        current_table: Option<&MetastoreTable>,
        environment: &HadoopEnvironment,
    ) -> Result<()> {
        let is_unchanged = match (self, current_table) {
            (Self::Recreate, _) | (Self::Create { .. }, None) => true,
            (Self::Create { .. }, Some(current)) => is_compatible(current, planned_table, 0, environment)?,
            (Self::Load { added_column_count }, Some(current)) => {
                current.create_time == planned_table.create_time
                    && is_compatible(current, planned_table, added_column_count, environment)?
            }
            (Self::Load { .. }, None) => false,
        };

        if !is_unchanged {
            return Err(Error::new_failed(format!(
                "{} was created, dropped or changed while the job ran",
                planned_table.name
            ))
            .with_hint("Run the same command again."));
        }
        Ok(())
    }
}

impl fmt::Display for TableChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create { .. } => formatter.write_str("new"),
            Self::Recreate => formatter.write_str("dropped and recreated"),
            Self::Load { added_column_count: 0 } => formatter.write_str("existing"),
            Self::Load { added_column_count } => write!(formatter, "existing, with {added_column_count} new column(s)"),
        }
    }
}

/// Returns true if `current` and `planned` read the same files in the same way. `current` may still lack the last
/// `added_column_count` columns.
fn is_compatible(
    current: &MetastoreTable,
    planned: &MetastoreTable,
    added_column_count: usize,
    environment: &HadoopEnvironment,
) -> Result<bool> {
    let current_storage = &current.descriptor;
    let planned_storage = &planned.descriptor;

    let has_same_format = current_storage.input_format == planned_storage.input_format
        && current_storage.serde_class == planned_storage.serde_class
        && current_storage.serde_parameters == planned_storage.serde_parameters;

    let original_columns = &planned_storage.columns[..planned_storage.columns.len() - added_column_count];
    let has_same_columns = has_same_fields(&current_storage.columns, &planned_storage.columns)
        || has_same_fields(&current_storage.columns, original_columns);

    Ok(has_same_format
        && has_same_columns
        && has_same_fields(&current.partition_keys, &planned.partition_keys)
        && !current.is_parameter_true("transactional")
        && environment.resolve_location(&current_storage.location)?
            == environment.resolve_location(&planned_storage.location)?)
}

/// Returns true if `first` and `second` have the same names and types in the same order. Comments are ignored.
pub(super) fn has_same_fields(first: &[FieldSchema], second: &[FieldSchema]) -> bool {
    first.len() == second.len()
        && first.iter().zip(second).all(|(left, right)| left.name == right.name && left.type_name == right.type_name)
}
