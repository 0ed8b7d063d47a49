//! Maps fields and partition keys to columns.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result, identifiers};
use tdferry_formats::read::FileField;

use super::target_schema::TargetSchema;

/// The column of a reject file that contains the rejection reason. This column is never loaded.
pub(crate) const REJECT_REASON_COLUMN: &str = "tdferry_reason";

/// The user's options for naming and selecting fields.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FieldSelection {
    /// The names of the fields that are mapped to the loaded columns, in column order.
    #[serde(rename = "fields")]
    pub selected_fields: Option<Vec<String>>,
    /// The names of all fields, for files that store no field names.
    #[serde(rename = "names")]
    pub field_names: Option<Vec<String>>,
    /// Fields whose names differ from the columns' may be mapped by position.
    #[serde(rename = "by_position")]
    pub allows_positional_mapping: bool,
}

/// The fields of a file, classified by the source of their names.
pub(super) enum FileFields {
    /// The field names come from the file, its table or the user.
    Named(Vec<FileField>),
    /// The field names come from a header line. A spreadsheet may have more fields than the target has columns.
    FromHeader(Vec<FileField>),
    /// The field names come from an import's manifest, but a Sqoop command maps the fields by position.
    FromManifest(Vec<FileField>),
    /// The fields have no names. `count` is their number, if the file stores it.
    Unnamed { count: Option<usize> },
}

impl FileFields {
    /// Returns the fields, or `None` for [`Self::Unnamed`].
    pub fn as_named(&self) -> Option<&[FileField]> {
        match self {
            Self::Named(fields) | Self::FromHeader(fields) | Self::FromManifest(fields) => Some(fields),
            Self::Unnamed { .. } => None,
        }
    }
}

/// The field or partition key that is mapped to a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueOrigin {
    /// The field at this index.
    Field(usize),
    /// The partition key at this index.
    PartitionKey(usize),
}

/// A column of the target and the origin of its values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct MappedColumn {
    pub column_index: usize,
    pub origin: ValueOrigin,
}

/// A target column to which a partition key can be mapped.
#[derive(Clone, Copy)]
pub(super) struct KeyColumn {
    pub column_index: usize,
    pub key_index: usize,
}

/// Maps the fields and partition keys of input files to the columns of a target.
pub(crate) struct ColumnMapper<'a> {
    /// The user's options for naming and selecting fields.
    pub field_selection: &'a FieldSelection,
    /// The target columns.
    pub target: TargetSchema<'a>,
    /// The indices in the target of the columns that `--columns` names.
    pub requested_column_indices: Option<&'a [usize]>,
    /// The keys of the files' partition values.
    pub partition_keys: &'a [FileField],
    /// The number of leading partition keys that may remain unmapped.
    pub optional_key_count: usize,
    /// True if field names from an import's manifest are treated like names that the file stores.
    pub trusts_manifest: bool,
}

impl ColumnMapper<'_> {
    /// Returns the column mapping for `file_fields`: the fields' columns in order, then the partition keys' columns.
    pub(super) fn map_fields(&self, file_fields: &FileFields) -> Result<Vec<MappedColumn>> {
        if let Some(selected_names) = &self.field_selection.selected_fields
            && let Some(fields) = file_fields.as_named()
        {
            return self.map_selected_fields(selected_names, fields);
        }

        let mut mapping = self.map_by_name_or_position(file_fields)?;
        for KeyColumn { column_index, key_index } in self.map_partition_keys()? {
            if !contains_column(&mapping, column_index) {
                mapping.push(MappedColumn { column_index, origin: ValueOrigin::PartitionKey(key_index) });
            }
        }

        self.check_requested_columns(&mapping, file_fields.as_named().unwrap_or_default())?;
        Ok(mapping)
    }

    /// Returns the requested columns to which partition keys can be mapped.
    pub(super) fn map_partition_keys(&self) -> Result<Vec<KeyColumn>> {
        let mut key_columns = Vec::new();

        for (key_index, key) in self.partition_keys.iter().enumerate() {
            match self.find_matching_column(&key.name) {
                Some(column_index) if self.is_requested(column_index) => {
                    key_columns.push(KeyColumn { column_index, key_index });
                }
                None if self.requested_column_indices.is_none() && key_index >= self.optional_key_count => {
                    return Err(self.build_unmapped_field_error(&format!("partition key {}", key.name), &key.name));
                }
                _ => {}
            }
        }
        Ok(key_columns)
    }

    /// Returns the indices of the columns to which unnamed fields are mapped, in order.
    pub fn list_positional_columns(&self) -> Vec<usize> {
        let key_columns: Vec<_> =
            self.partition_keys.iter().filter_map(|key| self.find_matching_column(&key.name)).collect();

        let mut column_indices = self.list_loaded_columns();
        column_indices.retain(|index| !key_columns.contains(index));
        column_indices
    }

    /// Returns true if `--columns` is absent or lists the column at `column_index`.
    pub fn is_requested(&self, column_index: usize) -> bool {
        self.requested_column_indices.is_none_or(|indices| indices.contains(&column_index))
    }

    /// Returns the indices of the columns in `--columns`, or of all non-generated columns if the flag is absent.
    fn list_loaded_columns(&self) -> Vec<usize> {
        let columns = self.target.columns;

        match self.requested_column_indices {
            Some(indices) => indices.to_vec(),
            None => (0..columns.len()).filter(|&index| !columns[index].is_generated).collect(),
        }
    }

    fn find_matching_column(&self, field_name: &str) -> Option<usize> {
        identifiers::find_normalized_index(field_name, self.target.iter_column_names())
    }

    /// Maps the fields or partition keys called `selected_names` to the loaded columns, in order.
    fn map_selected_fields(&self, selected_names: &[String], fields: &[FileField]) -> Result<Vec<MappedColumn>> {
        let column_indices = self.list_loaded_columns();
        if column_indices.len() != selected_names.len() {
            return Err(Error::new_usage(format!(
                "{} field(s) are specified for {} column(s) of {}",
                selected_names.len(),
                column_indices.len(),
                self.target.name
            ))
            .with_hint("Specify one column for each field with --columns."));
        }

        let available_names = fields.iter().chain(self.partition_keys).map(|field| field.name.as_str());
        let mut mapping: Vec<MappedColumn> = Vec::new();
        for (name, column_index) in selected_names.iter().zip(column_indices) {
            let Some(index) = identifiers::find_normalized_index(name, available_names.clone()) else {
                return Err(Error::new_failed(format!("the file has no field {name}"))
                    .with_hint(identifiers::suggest_names(name, available_names)));
            };

            let origin = index.checked_sub(fields.len()).map_or(ValueOrigin::Field(index), ValueOrigin::PartitionKey);
            if mapping.iter().any(|mapped| mapped.origin == origin) {
                return Err(Error::new_usage(format!("the field {name} is specified twice")));
            }
            mapping.push(MappedColumn { column_index, origin });
        }
        Ok(mapping)
    }

    fn map_by_name_or_position(&self, file_fields: &FileFields) -> Result<Vec<MappedColumn>> {
        let positional_columns = self.list_positional_columns();

        if let FileFields::Unnamed { count: Some(field_count) } = *file_fields
            && field_count != positional_columns.len()
        {
            return Err(Error::new_failed(format!(
                "the file has {field_count} fields without names, for {} columns of {}",
                positional_columns.len(),
                self.target.name
            ))
            .with_hint("Specify a column for each field, in order, with --columns."));
        }

        if let Some(fields) = file_fields.as_named()
            && !self.is_positional(file_fields, fields, &positional_columns)
        {
            // If a header names every column, an extra field cannot be a misspelled column name.
            let has_field =
                |&index: &usize| fields.iter().any(|field| self.find_matching_column(&field.name) == Some(index));
            let is_complete_header =
                matches!(file_fields, FileFields::FromHeader(_)) && positional_columns.iter().all(has_field);
            let allows_unmapped_fields = self.requested_column_indices.is_some() || is_complete_header;
            return self.map_by_name(fields, allows_unmapped_fields);
        }

        let mapping = positional_columns
            .into_iter()
            .enumerate()
            .map(|(field_index, column_index)| MappedColumn { column_index, origin: ValueOrigin::Field(field_index) });
        Ok(mapping.collect())
    }

    /// Returns true if the named `fields` are mapped to `positional_columns` by position.
    ///
    /// The counts must be equal. A field whose name matches a column at another position normally prevents this.
    fn is_positional(&self, file_fields: &FileFields, fields: &[FileField], positional_columns: &[usize]) -> bool {
        if fields.len() != positional_columns.len() {
            return false;
        }

        let names_agree = fields.iter().zip(positional_columns).all(|(field, &column_index)| {
            self.find_matching_column(&field.name)
                .filter(|index| positional_columns.contains(index))
                .is_none_or(|index| index == column_index)
        });
        let has_untrusted_names = matches!(file_fields, FileFields::FromManifest(_)) && !self.trusts_manifest;

        if self.requested_column_indices.is_some() {
            has_untrusted_names || names_agree
        } else {
            (has_untrusted_names || self.field_selection.allows_positional_mapping) && names_agree
        }
    }

    fn map_by_name(&self, fields: &[FileField], allows_unmapped_fields: bool) -> Result<Vec<MappedColumn>> {
        let mut mapping = Vec::new();

        for (field_index, field) in fields.iter().enumerate() {
            let Some(column_index) = self.find_matching_column(&field.name).filter(|&index| self.is_requested(index))
            else {
                if allows_unmapped_fields || field.name == REJECT_REASON_COLUMN {
                    continue;
                }
                if field.hive_type.is_none() {
                    return Err(build_nested_field_error(&field.name));
                }
                let subject = match field.name.as_str() {
                    "" => format!("field {}, which has no name,", field_index + 1),
                    name => format!("field {name}"),
                };
                return Err(self.build_unmapped_field_error(&subject, &field.name));
            };

            if contains_column(&mapping, column_index) {
                let column_name = &self.target.columns[column_index].name;
                return Err(Error::new_failed(format!("the file has two fields for the column {column_name}"))
                    .with_hint("Rename one of the two fields."));
            }
            mapping.push(MappedColumn { column_index, origin: ValueOrigin::Field(field_index) });
        }
        Ok(mapping)
    }

    /// Checks that `mapping` contains every column in `--columns`.
    fn check_requested_columns(&self, mapping: &[MappedColumn], fields: &[FileField]) -> Result<()> {
        let requested_indices = self.requested_column_indices.unwrap_or_default();
        let Some(&column_index) = requested_indices.iter().find(|&&index| !contains_column(mapping, index)) else {
            return Ok(());
        };

        let name = &self.target.columns[column_index].name;
        Err(Error::new_failed(format!("the file has no field for {name}, which --columns specifies"))
            .with_hint(identifiers::suggest_names(name, fields.iter().map(|field| field.name.as_str()))))
    }

    /// Returns the error for `subject`, a field or partition key called `name` that matches no column.
    fn build_unmapped_field_error(&self, subject: &str, name: &str) -> Error {
        let suggestion = identifiers::suggest_names(name, self.target.iter_column_names());

        Error::new_failed(format!("the file's {subject} has no column in {}", self.target.name)).with_hint(format!(
            "{suggestion} Use --columns to omit fields, or to specify each field's column in order."
        ))
    }
}

fn contains_column(mapping: &[MappedColumn], column_index: usize) -> bool {
    mapping.iter().any(|mapped| mapped.column_index == column_index)
}

/// Returns the error for the field `name`, whose nested type no column can store.
pub(crate) fn build_nested_field_error(name: &str) -> Error {
    Error::new_failed(format!("the file's field {name} is nested or a Spark interval, and no column type supports it"))
        .with_hint("Specify the other columns with --columns, or flatten or cast the field first.")
}
