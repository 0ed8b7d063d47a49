//! Determines the text rules and the field names of a file from its table or manifest, its name and its first bytes.

use tdferry_core::{HiveType, Result};
use tdferry_formats::{
    FormatKind,
    read::{FileField, SourceFile, TextParseRules, TextProducer, detect_header_and_delimiters},
};
use tdferry_table::scan::{DataFile, FileSchema};

use crate::mapping::{
    column_mapper::{ColumnMapper, FileFields, REJECT_REASON_COLUMN},
    input_options::InputOptions,
};

/// Hive's default field separator.
pub(in crate::mapping) const HIVE_FIELD_SEPARATOR: u8 = 1;
/// The file name prefix of MapReduce and Spark output files.
const PART_FILE_PREFIX: &str = "part-";
/// The length of the task number in a Hive output file name, such as `000000_0`.
const HIVE_TASK_NUMBER_LENGTH: usize = 6;
/// The number of hexadecimal digits in the last group of a UUID.
const UUID_LAST_GROUP_LENGTH: usize = 12;

/// The properties of a file that are detected before its records are read.
pub(super) struct DetectedFormat {
    /// The fields as they are mapped to columns.
    pub file_fields: FileFields,
    /// The schema that the file stores, if its format has one.
    pub stored_fields: Option<Vec<FileField>>,
    pub text_rules: TextParseRules,
}

/// Detects the format of `input`, which is open as `source`.
pub(super) fn detect_format(
    input: &DataFile,
    source: &SourceFile,
    options: &InputOptions,
    mapper: &ColumnMapper<'_>,
) -> Result<DetectedFormat> {
    let file_schema = input.schema.as_deref();
    let is_plain_text = file_schema.is_none() && source.kind == FormatKind::Text;
    let options = if is_plain_text { &options.with_plain_text_defaults() } else { options };

    let stored_fields = source.read_fields()?;
    let mut text_rules = options.override_text_rules(select_text_rules(input, source.kind, options)?)?;

    let mut file_fields = match (file_schema, &stored_fields) {
        (Some(schema), _) if schema.is_from_catalog => FileFields::Named(schema.columns.clone()),
        (_, Some(fields)) if has_placeholder_names(fields) => FileFields::Unnamed { count: Some(fields.len()) },
        (_, Some(fields)) => FileFields::Named(fields.clone()),
        (Some(schema), None) => FileFields::FromManifest(schema.columns.clone()),
        (None, None) if matches!(text_rules.producer, TextProducer::Csv | TextProducer::Spark) => {
            detect_csv_format(source, &mut text_rules, options, mapper)?
        }
        (None, None) => {
            let may_be_hive_text = text_rules.producer == TextProducer::Sqoop
                && !input.name.starts_with(PART_FILE_PREFIX)
                && options.text.field_delimiter.is_none();
            if may_be_hive_text && source.read_text_sample(&text_rules)?.contains(&HIVE_FIELD_SEPARATOR) {
                text_rules = options.override_text_rules(TextParseRules::new_for_hive_defaults())?;
            }
            FileFields::Unnamed { count: None }
        }
    };

    if let FileFields::Unnamed { count } = file_fields
        && let Some(names) = &mapper.field_selection.field_names
        && count.is_none_or(|count| count == names.len())
    {
        file_fields = FileFields::Named(build_named_fields(names, stored_fields.as_deref()));
    }

    Ok(DetectedFormat { file_fields, stored_fields, text_rules })
}

/// Returns true if `fields` are called `_col0`, `_col1` and so on. Hive before 2.0 wrote no names into ORC files.
pub(super) fn has_placeholder_names(fields: &[FileField]) -> bool {
    fields.iter().all(|field| field.name.strip_prefix("_col").is_some_and(|number| number.parse::<usize>().is_ok()))
}

/// Returns the text rules of `input` before the user's flags are applied.
fn select_text_rules(input: &DataFile, file_kind: FormatKind, options: &InputOptions) -> Result<TextParseRules> {
    if let Some(file_schema) = input.schema.as_deref() {
        return build_declared_text_rules(file_schema);
    }

    let rules = if file_kind != FormatKind::Text {
        TextParseRules::new_for_hive_defaults()
    } else if options.uses_tdch_defaults {
        TextParseRules::new_for_comma_separated(TextProducer::Sqoop)
    } else if is_spark_csv_name(&input.name) {
        TextParseRules::new_for_spark()
    } else if is_hadoop_output_name(&input.name) {
        TextParseRules::new_for_comma_separated(TextProducer::Sqoop)
    } else {
        TextParseRules::new_for_comma_separated(TextProducer::Csv)
    };
    Ok(rules)
}

/// Returns the text rules that a table or a manifest declares.
fn build_declared_text_rules(file_schema: &FileSchema) -> Result<TextParseRules> {
    let mut rules = match file_schema.layout.get_dialect() {
        Some(dialect) => TextParseRules::new(dialect.clone(), TextProducer::Exact),
        None => TextParseRules::new_for_comma_separated(TextProducer::Exact),
    };

    rules.skip_record_count = file_schema.header_line_count;
    rules.has_terminated_rows = !file_schema.is_from_catalog;
    if let Some(label) = &file_schema.encoding {
        rules.set_encoding(label)?;
    }
    Ok(rules)
}

/// Detects a header in the first bytes of `source`, and updates `text_rules` with the detected separator.
fn detect_csv_format(
    source: &SourceFile,
    text_rules: &mut TextParseRules,
    options: &InputOptions,
    mapper: &ColumnMapper<'_>,
) -> Result<FileFields> {
    let detects_separator = options.text.field_delimiter.is_none();
    let column_names: Vec<_> = mapper.target.iter_column_names().chain([REJECT_REASON_COLUMN]).collect();
    let first_bytes = source.read_text_sample(text_rules)?;

    if let Some(header) = detect_header_and_delimiters(
        &first_bytes,
        text_rules,
        detects_separator,
        &column_names,
        mapper.list_positional_columns().len(),
    ) {
        let fields = header.names.into_iter().map(|name| FileField { name, hive_type: Some(HiveType::String) });
        return Ok(FileFields::FromHeader(fields.collect()));
    }

    if text_rules.dialect.field_delimiter == char::from(HIVE_FIELD_SEPARATOR) {
        // No manually written file has this separator. If a flag sets it, Sqoop's null marker still applies.
        let rules = if detects_separator {
            TextParseRules::new_for_hive_defaults()
        } else {
            TextParseRules::new_for_comma_separated(TextProducer::Sqoop)
        };
        *text_rules = options.override_text_rules(rules)?;
    }
    Ok(FileFields::Unnamed { count: None })
}

/// Returns fields called `names`, with the types of `stored_fields`, or else of type STRING.
fn build_named_fields(names: &[String], stored_fields: Option<&[FileField]>) -> Vec<FileField> {
    let fields = names.iter().enumerate().map(|(index, name)| FileField {
        name: name.clone(),
        hive_type: stored_fields.map_or(Some(HiveType::String), |fields| fields[index].hive_type),
    });
    fields.collect()
}

/// Returns true if `file_name` matches Hadoop's output naming. Names with `.csv` are excluded, because a spreadsheet
/// may have rewritten such a file.
fn is_hadoop_output_name(file_name: &str) -> bool {
    let stem = file_name.split('.').next().unwrap_or_default();
    let is_hive_name = stem.split_once('_').is_some_and(|(task_number, attempt)| {
        task_number.len() == HIVE_TASK_NUMBER_LENGTH
            && task_number.starts_with('0')
            && attempt.starts_with(|character: char| character.is_ascii_digit())
    });

    (file_name.starts_with(PART_FILE_PREFIX) || is_hive_name) && !file_name.contains(".csv")
}

/// Returns true if `file_name` has the form `part-00000-UUID-c000.csv`.
fn is_spark_csv_name(file_name: &str) -> bool {
    let is_last_uuid_group =
        |group: &str| group.len() == UUID_LAST_GROUP_LENGTH && group.bytes().all(|digit| digit.is_ascii_hexdigit());

    file_name.starts_with(PART_FILE_PREFIX)
        && file_name.contains(".csv")
        && file_name.split('-').any(is_last_uuid_group)
}
