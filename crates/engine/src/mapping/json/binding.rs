//! Resolves a JSON mapping against the columns of a target.

use tdferry_core::{Error, Result, identifiers};
use tdferry_database::{TargetColumn, TargetTable};

use super::options::{JsonMapping, JsonOptions};
use crate::mapping::target_schema::{TargetSchema, check_loadable, find_column_index};

/// The column that Teradata adds to a time-series table.
const TIMECODE_COLUMN: &str = "TD_TIMECODE";
/// The names by which a mapping refers to the parts of a message.
const METADATA_NAMES: [(&str, MessagePart); 4] = [
    ("uuid", MessagePart::Uuid),
    ("source_id", MessagePart::SourceId),
    ("time", MessagePart::Time),
    ("data", MessagePart::Data),
];

/// The part of a message that is mapped to a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MessagePart {
    Uuid,
    SourceId,
    /// The time of arrival.
    Time,
    /// The whole JSON value.
    Data,
    /// The field at this index in `JsonBinding::field_names`.
    Field(usize),
    /// The field at this index, or the time of arrival if the field is absent or null.
    FieldOrTime(usize),
}

/// A JSON mapping that has been resolved against a target.
#[derive(Debug, Clone)]
pub struct JsonBinding {
    /// The index in the target of each of `columns`.
    pub column_indices: Vec<usize>,
    /// The mapped columns.
    pub columns: Vec<TargetColumn>,
    /// The message part that is mapped to each of `columns`.
    pub(super) parts: Vec<MessagePart>,
    /// The distinct names of the mapped fields.
    pub(super) field_names: Vec<String>,
    /// True if the mapping is automatic, in which case names are compared ignoring case.
    pub(super) is_automatic: bool,
    pub(super) has_metadata: bool,
}

/// A column and the name of the field or metadata item that is mapped to the column.
struct ColumnAssignment<'a> {
    column_index: usize,
    field_name: &'a str,
}

impl JsonOptions {
    /// Resolves the mapping against `target`. An automatic mapping binds the column indices that satisfy
    /// `is_available`.
    pub(crate) fn bind_columns<'a>(
        &'a self,
        target: impl Into<TargetSchema<'a>>,
        is_available: impl Fn(usize) -> bool,
    ) -> Result<JsonBinding> {
        let target = target.into();
        let assignments = match &self.mapping {
            JsonMapping::Automatic => assign_by_column_name(target, is_available),
            JsonMapping::Listed(pairs) => assign_listed_fields(target, pairs)?,
        };

        let mut binding = JsonBinding {
            column_indices: Vec::new(),
            columns: Vec::new(),
            parts: Vec::new(),
            field_names: Vec::new(),
            is_automatic: self.mapping == JsonMapping::Automatic,
            has_metadata: self.has_metadata,
        };
        for assignment in assignments {
            binding.add_column(target, assignment)?;
        }
        Ok(binding)
    }
}

impl JsonBinding {
    /// Checks that `target` accepts rows that have only the bound columns.
    pub fn check_insertable(&self, target: &TargetTable) -> Result<()> {
        check_loadable(target, &self.columns, true)
    }

    /// Returns true if unmapped fields are reported, because the mapping is expected to load every field.
    pub(in crate::mapping) fn reports_unmapped_fields(&self) -> bool {
        self.is_automatic && !self.parts.contains(&MessagePart::Data)
    }

    fn add_column(&mut self, target: TargetSchema<'_>, assignment: ColumnAssignment<'_>) -> Result<()> {
        let ColumnAssignment { column_index, field_name } = assignment;
        let column = &target.columns[column_index];
        if self.column_indices.contains(&column_index) {
            return Err(Error::new_usage(format!("the mapping specifies {} twice", column.name)));
        }

        let part = match self.find_metadata_part(field_name) {
            Some(part) => part,
            None if is_timecode(column) && self.is_automatic => MessagePart::FieldOrTime(self.intern_field(field_name)),
            None if self.has_metadata && column.is_required && !is_timecode(column) => {
                return Err(Error::new_usage(format!(
                    "{} of {} is NOT NULL, and a message may lack the field {field_name}",
                    column.name, target.name
                ))
                .with_hint(
                    "Make the column nullable, map it to metadata, or define a default and omit it from a data-map.",
                ));
            }
            None => MessagePart::Field(self.intern_field(field_name)),
        };

        self.column_indices.push(column_index);
        self.columns.push(column.clone());
        self.parts.push(part);
        Ok(())
    }

    /// Returns the metadata item that `field_name` refers to, if any.
    fn find_metadata_part(&self, field_name: &str) -> Option<MessagePart> {
        // A generated uuid or time must not replace the field of that name in a plain file.
        if self.is_automatic && !self.has_metadata {
            return None;
        }

        let is_match = |name: &str| {
            if self.is_automatic { identifiers::eq_ignore_case(name, field_name) } else { name == field_name }
        };
        METADATA_NAMES.into_iter().find(|(name, _)| is_match(name)).map(|(_, part)| part)
    }

    /// Returns the index of `name` in `field_names`, and adds the name if it is new.
    fn intern_field(&mut self, name: &str) -> usize {
        if let Some(index) = self.field_names.iter().position(|field_name| field_name == name) {
            return index;
        }

        self.field_names.push(name.into());
        self.field_names.len() - 1
    }
}

/// Maps each column of `target` that satisfies `is_available` to the field of the same name. Generated and identity
/// columns are skipped.
fn assign_by_column_name(target: TargetSchema<'_>, is_available: impl Fn(usize) -> bool) -> Vec<ColumnAssignment<'_>> {
    (target.columns.iter().enumerate())
        .filter(|&(index, column)| is_available(index) && !column.is_generated && !column.is_identity)
        .map(|(column_index, column)| ColumnAssignment { column_index, field_name: &column.name })
        .collect()
}

/// Resolves `pairs` of a column name and a field name. An unlisted timecode column is mapped to the arrival time.
fn assign_listed_fields<'a>(
    target: TargetSchema<'_>,
    pairs: &'a [(String, String)],
) -> Result<Vec<ColumnAssignment<'a>>> {
    let mut assignments = Vec::new();
    for (column_name, field_name) in pairs {
        let column_index = find_column_index(target, column_name, "the mapping")?;
        assignments.push(ColumnAssignment { column_index, field_name });
    }

    let is_listed = |index| assignments.iter().any(|assignment| assignment.column_index == index);
    let timecode_index =
        (0..target.columns.len()).find(|&index| is_timecode(&target.columns[index]) && !is_listed(index));
    if let Some(column_index) = timecode_index {
        assignments.push(ColumnAssignment { column_index, field_name: "time" });
    }
    Ok(assignments)
}

fn is_timecode(column: &TargetColumn) -> bool {
    identifiers::eq_ignore_case(&column.name, TIMECODE_COLUMN)
}
