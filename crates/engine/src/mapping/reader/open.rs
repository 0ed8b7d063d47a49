//! Opens an input file: detects its format, maps its fields to columns, and derives the options for decoding it.

use std::sync::OnceLock;

use tdferry_core::{Error, HiveType, Result};
use tdferry_formats::{
    FileLayout, FormatKind,
    read::{FileField, ProjectedField, ReadOptions, TextParseRules},
};
use tdferry_table::scan::DataFile;

use super::{
    MappedFileReader,
    format_detection::{DetectedFormat, detect_format},
    projection::{ColumnSource, Projection, build_projection},
};
use crate::{
    limits::ResourceLimits,
    mapping::{
        column_mapper::{ColumnMapper, KeyColumn, MappedColumn, REJECT_REASON_COLUMN, ValueOrigin},
        input_options::InputOptions,
        json::JsonOptions,
    },
};

impl<'a> MappedFileReader<'a> {
    /// Opens `input`, and maps its fields and partition values to columns with `mapper`.
    pub fn open(
        input: &'a DataFile,
        input_options: &InputOptions,
        limits: &ResourceLimits,
        mapper: &ColumnMapper<'_>,
    ) -> Result<Self> {
        if let Some(json_options) = &input_options.json {
            return Self::open_json(input, json_options, input_options, limits, mapper);
        }

        let source = input.open()?;
        let format = detect_format(input, &source, input_options, mapper)?;
        let mapping = mapper.map_fields(&format.file_fields)?;
        let Projection { column_sources, projected_fields, field_types } =
            build_projection(input, &format, mapper, &mapping)?;

        let DetectedFormat { file_fields, text_rules, .. } = format;
        let unmapped_fields = list_unmapped_fields(file_fields.as_named().unwrap_or_default(), mapper, &mapping);

        Ok(Self {
            input,
            source,
            options: build_read_options(input, text_rules, field_types, input_options, limits),
            column_indices: mapping.iter().map(|mapped| mapped.column_index).collect(),
            unmapped_fields: OnceLock::from(unmapped_fields),
            column_sources,
            projected_fields,
            json_binding: None,
        })
    }

    /// Opens `input` as lines of JSON.
    fn open_json(
        input: &'a DataFile,
        json_options: &JsonOptions,
        input_options: &InputOptions,
        limits: &ResourceLimits,
        mapper: &ColumnMapper<'_>,
    ) -> Result<Self> {
        let source = input.open()?;
        let key_columns = mapper.map_partition_keys()?;
        if !matches!(source.kind, FormatKind::Text | FormatKind::Sequence) {
            return Err(Error::new_failed(format!("the file is {}, not JSON", source.kind.to_hive_keyword()))
                .with_hint("Omit --input-format."));
        }

        let binding = json_options.bind_columns(mapper.target, |column_index| {
            mapper.is_requested(column_index) && key_columns.iter().all(|key| key.column_index != column_index)
        })?;

        let mut column_indices = binding.column_indices.clone();
        let mut column_sources: Vec<_> = (0..column_indices.len()).map(ColumnSource::from_untyped_field).collect();
        for KeyColumn { column_index, key_index } in key_columns {
            if !binding.column_indices.contains(&column_index) {
                column_indices.push(column_index);
                column_sources.push(ColumnSource::from_partition_key(input, mapper.partition_keys, key_index));
            }
        }

        let options = ReadOptions {
            text_rules: TextParseRules {
                expected_field_count: Some(1),
                ..input_options.override_text_rules(TextParseRules::new_for_json_lines())?
            },
            field_types: vec![HiveType::String],
            has_binary_cells: None,
            zone: input_options.get_default_zone(),
            calendar: None,
            batch_bytes: limits.to_fetch_limits().batch_bytes,
        };

        Ok(Self {
            input,
            source,
            options,
            column_indices,
            unmapped_fields: OnceLock::new(),
            column_sources,
            projected_fields: vec![ProjectedField { field_index: 0, should_keep_utc: false }],
            json_binding: Some(binding),
        })
    }
}

/// Returns the names of the `fields` that `mapping` omits, unless the user selected columns or fields.
fn list_unmapped_fields(fields: &[FileField], mapper: &ColumnMapper<'_>, mapping: &[MappedColumn]) -> Vec<String> {
    if mapper.requested_column_indices.is_some() || mapper.field_selection.selected_fields.is_some() {
        return Vec::new();
    }

    let is_mapped = |field_index| mapping.iter().any(|mapped| mapped.origin == ValueOrigin::Field(field_index));
    fields
        .iter()
        .enumerate()
        .filter(|&(field_index, field)| field.name != REJECT_REASON_COLUMN && !is_mapped(field_index))
        .map(|(_, field)| field.name.clone())
        .collect()
}

fn build_read_options(
    input: &DataFile,
    mut text_rules: TextParseRules,
    field_types: Vec<HiveType>,
    input_options: &InputOptions,
    limits: &ResourceLimits,
) -> ReadOptions {
    let file_schema = input.schema.as_deref();
    let is_hive_text = text_rules.dialect.is_for_hive();

    text_rules.is_string_field = field_types
        .iter()
        .map(|&field_type| field_type.is_text() || (field_type == HiveType::Binary && is_hive_text))
        .collect();

    // Hive accepts records with any number of fields.
    let is_table = file_schema.is_some_and(|schema| schema.is_from_catalog);
    text_rules.expected_field_count = (!is_table).then_some(field_types.len());

    ReadOptions {
        text_rules,
        field_types,
        has_binary_cells: file_schema.map(|schema| schema.layout == FileLayout::RcBinary),
        zone: input_options.zone.unwrap_or_else(|| input_options.get_default_zone()),
        calendar: input_options.calendar,
        batch_bytes: limits.to_fetch_limits().batch_bytes,
    }
}
