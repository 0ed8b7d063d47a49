//! Matches the source's columns by name with the columns and partition keys of a table or an explicit schema.

use tdferry_core::{Column, Error, HiveType, Result, SourceColumn, SourceType, identifiers};
use tdferry_formats::FileFormat;
use tdferry_table::{
    metastore::{DeclaredColumn, HiveTableSchema},
    partitioning::PartitionKey,
};

use crate::import::job::TableSpec;

/// Separates the mismatches in an error message.
const MISMATCH_SEPARATOR: &str = "\n    ";

/// A partition key, and the source column that supplies its values.
pub(super) struct MatchedKey {
    /// The key, whose column index is not set yet.
    pub key: PartitionKey,
    /// `None` if the source has no column for the key.
    pub column: Option<Column>,
}

/// The source's columns, divided into data file columns and partition keys.
pub(super) struct MatchedColumns {
    /// The columns of the data files, in the target's order.
    pub file_columns: Vec<Column>,
    /// The partition keys, outermost first.
    pub keys: Vec<MatchedKey>,
    /// The number of trailing `file_columns` that the existing table does not have yet.
    pub added_column_count: usize,
}

/// Assigns each source column to at most one target column, and collects all mismatches for one error.
pub(super) struct ColumnMatcher<'a> {
    spec: &'a TableSpec,
    unmatched_columns: Vec<Column>,
    /// True if the job renamed the columns, so that their source names no longer match.
    is_renamed: bool,
    mismatches: Vec<String>,
}

impl<'a> ColumnMatcher<'a> {
    /// Creates a matcher for `columns`, which have the names and types of a new table.
    pub fn new(spec: &'a TableSpec, columns: Vec<Column>, is_renamed: bool) -> Self {
        Self { spec, unmatched_columns: columns, is_renamed, mismatches: Vec::new() }
    }

    /// Extracts the requested partition keys, and matches the remaining columns with the explicit schema, if any.
    pub fn match_new_table(mut self, format: &FileFormat, source_columns: &[SourceColumn]) -> Result<MatchedColumns> {
        let keys = self.match_requested_keys(source_columns)?;

        let schema_columns = list_schema_columns(self.spec, format, &keys);
        if schema_columns.is_empty() {
            return Ok(MatchedColumns { file_columns: self.unmatched_columns, keys, added_column_count: 0 });
        }

        let file_columns = self.match_columns(&schema_columns);
        self.check_schema_mismatches()?;
        Ok(MatchedColumns { file_columns, keys, added_column_count: 0 })
    }

    /// Matches the source columns with the columns of `table`. `--evolve-schema` appends unmatched columns.
    pub fn match_existing_table(mut self, table: &HiveTableSchema) -> Result<MatchedColumns> {
        let keys = self.match_table_keys(table)?;
        let mut file_columns = self.match_columns(&table.columns);
        self.check_table_mismatches(table)?;

        // In a table that Sqoop created, new rows must compare equal to the rows that Sqoop wrote.
        let uses_sqoop_timestamp_format = table.is_created_by_sqoop();
        for column in &mut file_columns {
            column.uses_sqoop_timestamp_format = uses_sqoop_timestamp_format;
        }

        let added_column_count = self.unmatched_columns.len();
        file_columns.append(&mut self.unmatched_columns);
        Ok(MatchedColumns { file_columns, keys, added_column_count })
    }

    /// Returns the index in `unmatched_columns` of the column whose source name, or else Hive name, is `name`.
    fn find_column_index(&self, name: &str) -> Option<usize> {
        let source_names = self.unmatched_columns.iter().map(|column| column.source.name.as_str());
        if !self.is_renamed
            && let Some(index) = identifiers::find_index(name, source_names)
        {
            return Some(index);
        }

        identifiers::find_index(name, self.unmatched_columns.iter().map(|column| column.name.as_str()))
    }

    fn take_column(&mut self, name: &str) -> Option<Column> {
        let index = self.find_column_index(name)?;
        Some(self.unmatched_columns.remove(index))
    }

    /// Builds the partition keys of a new table. A key with a fixed value needs no source column.
    fn match_requested_keys(&mut self, source_columns: &[SourceColumn]) -> Result<Vec<MatchedKey>> {
        let spec = self.spec;
        let mut keys = Vec::new();

        for (requested_name, value) in &spec.hive.partitions {
            let column = self.take_column(requested_name);
            let (name, hive_type) = match &column {
                Some(column) => (column.name.clone(), column.hive_type),
                None if value.is_some() => (identifiers::to_hive_column_name(requested_name), HiveType::String),
                None => {
                    let source = &spec.selection.source;
                    return Err(source.build_unknown_column_error("--partition-by", requested_name, source_columns));
                }
            };
            keys.push(MatchedKey {
                key: PartitionKey { name, hive_type, static_value: value.clone(), column_index: None },
                column,
            });
        }
        Ok(keys)
    }

    /// Finds a fixed value, a source column or both for each partition key of `table`.
    fn match_table_keys(&mut self, table: &HiveTableSchema) -> Result<Vec<MatchedKey>> {
        let requested_keys = &self.spec.hive.partitions;
        for (requested_name, _) in requested_keys {
            check_is_partition_key(table, requested_name)?;
        }

        let mut keys = Vec::new();
        for declared_key @ (name, declared_type) in &table.partition_keys {
            let value = requested_keys
                .iter()
                .find(|(requested_name, _)| is_same_key_name(requested_name, name))
                .and_then(|(_, value)| value.clone());

            let is_in_source = self.find_column_index(name).is_some();
            if value.is_none() && !is_in_source {
                self.mismatches.push(format!(
                    "{name}: a partition key with no column in the source, and no --hive-partition-value"
                ));
            }
            let column = if is_in_source { self.match_column(declared_key) } else { None };

            let hive_type = declared_type.clone().unwrap_or(HiveType::String);
            keys.push(MatchedKey {
                key: PartitionKey { name: name.clone(), hive_type, static_value: value, column_index: None },
                column,
            });
        }
        Ok(keys)
    }

    fn match_columns(&mut self, declared_columns: &[DeclaredColumn]) -> Vec<Column> {
        declared_columns.iter().filter_map(|declared_column| self.match_column(declared_column)).collect()
    }

    /// Returns the source column for a declared column, with the declared name and type, or records a mismatch.
    fn match_column(&mut self, (name, declared_type): &DeclaredColumn) -> Option<Column> {
        let type_name = match declared_type {
            Ok(hive_type) => hive_type.to_string(),
            Err(unsupported_type) => unsupported_type.clone(),
        };
        let supported_type = declared_type.as_ref().ok().copied();

        let Some(column) = self.take_column(name) else {
            // A column that `--target-columns` omits has no source name, and is filled with NULL.
            if let Some(hive_type) = supported_type
                && self.spec.column_names.names.is_some()
            {
                return Some(Column { name: name.clone(), hive_type, ..Column::new("", SourceType::Varchar(1)) });
            }
            self.mismatches.push(format!("{name}: only in the table, as {type_name}"));
            return None;
        };

        let source_type = &column.source.source_type;
        let Some(hive_type) = supported_type.filter(|&hive_type| source_type.is_convertible_to(hive_type)) else {
            self.mismatches.push(format!(
                "{name}: {source_type} in the source cannot be converted to the table's \
                {type_name}"
            ));
            return None;
        };

        if hive_type != column.hive_type && self.has_type_override(&column) {
            if source_type.is_rounded_by(hive_type) && !source_type.is_rounded_by(column.hive_type) {
                self.mismatches.push(format!(
                    "{name}: the table's {hive_type} would round values that the --map-column-hive \
                        type stores exactly"
                ));
                return None;
            }
            tracing::warn!("{name} is {hive_type} in the table, which takes precedence over --map-column-hive.");
        }
        Some(Column { name: name.clone(), hive_type, ..column })
    }

    fn has_type_override(&self, column: &Column) -> bool {
        self.spec.type_overrides.iter().any(|(name, _)| identifiers::eq_ignore_case(name, &column.source.name))
    }

    /// Fails if there is a mismatch, or a source column that the explicit schema lacks.
    fn check_schema_mismatches(&mut self) -> Result<()> {
        for column in &self.unmatched_columns {
            self.mismatches.push(format!("{}: not in the schema", column.name));
        }
        if self.mismatches.is_empty() {
            return Ok(());
        }

        Err(Error::new_usage(format!(
            "the columns of {} do not match the schema:{MISMATCH_SEPARATOR}{}",
            self.spec.selection.source,
            self.mismatches.join(MISMATCH_SEPARATOR)
        )))
    }

    /// Fails if there is a mismatch, or a source column that `table` lacks and that cannot be added.
    fn check_table_mismatches(&mut self, table: &HiveTableSchema) -> Result<()> {
        let can_add_columns = self.spec.hive.evolves_schema && table.can_add_columns;
        if !can_add_columns {
            for Column { name, source, .. } in &self.unmatched_columns {
                self.mismatches.push(format!("{name}: only in the source, as {}", source.source_type));
            }
        }
        if self.mismatches.is_empty() {
            return Ok(());
        }

        let hint = if self.unmatched_columns.is_empty() || can_add_columns {
            "Change the table, or specify --query with the table's columns."
        } else if table.can_add_columns {
            "--evolve-schema adds the source's new columns to the table, and --columns excludes them."
        } else {
            "The table stores its schema in a property. Add the new columns there, or omit them with --columns."
        };
        Err(Error::new_failed(format!(
            "the columns of {} do not match {}:{MISMATCH_SEPARATOR}{}",
            self.spec.selection.source,
            table.definition.name,
            self.mismatches.join(MISMATCH_SEPARATOR)
        ))
        .with_hint(hint))
    }
}

/// Returns the columns of the job's explicit schema, if it has one, without the partition keys `keys`.
fn list_schema_columns(spec: &TableSpec, format: &FileFormat, keys: &[MatchedKey]) -> Vec<DeclaredColumn> {
    let schema = spec.column_names.schema.as_deref().unwrap_or_default();

    schema
        .iter()
        .map(|(name, hive_type)| (identifiers::to_hive_column_name(name), Ok(format.get_declared_type(*hive_type))))
        .filter(|(name, _)| keys.iter().all(|matched| matched.key.name != *name))
        .collect()
}

/// Returns true if the user-specified `requested_name` refers to the partition key `key_name`.
fn is_same_key_name(requested_name: &str, key_name: &str) -> bool {
    identifiers::eq_ignore_case(requested_name, key_name)
        || identifiers::to_hive_column_name(requested_name) == key_name
}

/// Fails unless `table` is partitioned by `requested_name`.
fn check_is_partition_key(table: &HiveTableSchema, requested_name: &str) -> Result<()> {
    let key_names: Vec<_> = table.partition_keys.iter().map(|(name, _)| name.as_str()).collect();
    if key_names.iter().any(|key_name| is_same_key_name(requested_name, key_name)) {
        return Ok(());
    }

    let hint = if key_names.is_empty() {
        "The table has no partitions. Remove the partition flag, or load another table.".to_owned()
    } else {
        format!("The table's partition keys are {}.", key_names.join(", "))
    };
    Err(Error::new_failed(format!("{} is not partitioned by {requested_name}", table.definition.name)).with_hint(hint))
}
