//! Reads files into known columns and treats any bad row as an error, for merges, incremental imports and validation.

use arrow_array::ArrayRef;
use tdferry_core::{Column, Context, Error, HiveType, Result, SourceType};
use tdferry_database::TargetColumn;
use tdferry_formats::read::{DecodedBatch, FileField};
use tdferry_table::scan::DataFile;

use super::{
    column_mapper::{ColumnMapper, FieldSelection},
    convert::BatchConverter,
    input_options::InputOptions,
    reader::MappedFileReader,
    target_schema::{DialectRules, TargetSchema},
};
use crate::limits::ResourceLimits;

/// Reads files into a fixed list of columns, and fails on the first row that cannot be converted.
pub struct StrictReader<'a> {
    target_name: String,
    columns: Vec<TargetColumn>,
    /// The index of each of `columns`.
    column_indices: Vec<usize>,
    options: InputOptions,
    limits: &'a ResourceLimits,
}

/// Returns the source type whose values are stored as `hive_type`. Text has no length limit.
pub fn get_nearest_source_type(hive_type: HiveType) -> SourceType {
    match hive_type {
        HiveType::Boolean => SourceType::Boolean,
        HiveType::TinyInt => SourceType::ByteInt,
        HiveType::SmallInt => SourceType::SmallInt,
        HiveType::Int => SourceType::Integer,
        HiveType::BigInt => SourceType::BigInt,
        HiveType::Float => SourceType::Real,
        HiveType::Double => SourceType::Float,
        HiveType::Decimal { precision, scale } => SourceType::Decimal { precision, scale },
        HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String => SourceType::LongText("text".into()),
        HiveType::Binary => SourceType::Blob,
        HiveType::Date => SourceType::Date,
        HiveType::Timestamp => SourceType::Timestamp(6),
    }
}

impl<'a> StrictReader<'a> {
    /// Returns a reader for `columns`, each a name and a type. `target_name` appears in messages.
    pub fn new(
        target_name: &str,
        columns: impl Iterator<Item = (String, SourceType)>,
        options: InputOptions,
        limits: &'a ResourceLimits,
    ) -> Self {
        let columns: Vec<_> = columns.map(|(name, source_type)| TargetColumn::new(name, source_type)).collect();
        let column_indices = (0..columns.len()).collect();

        Self { target_name: target_name.into(), columns, column_indices, options, limits }
    }

    /// Returns a reader that yields each of `columns` as its Hive type.
    pub fn with_hive_types(
        target_name: &str,
        columns: &[Column],
        options: InputOptions,
        limits: &'a ResourceLimits,
    ) -> Self {
        let columns = columns.iter().map(|column| (column.name.clone(), get_nearest_source_type(column.hive_type)));
        Self::new(target_name, columns, options, limits)
    }

    /// Returns the projection that has every column.
    pub fn column_indices(&self) -> &[usize] {
        &self.column_indices
    }

    /// Opens `input` so that its batches have every column, in order. `partition_keys` is its partition schema.
    pub fn open_file<'i>(&self, input: &'i DataFile, partition_keys: &[FileField]) -> Result<MappedFileReader<'i>> {
        let mapper = ColumnMapper {
            field_selection: &FieldSelection::default(),
            target: self.as_schema(),
            requested_column_indices: Some(&self.column_indices),
            partition_keys,
            optional_key_count: 0,
            trusts_manifest: true,
        };

        let mut reader =
            MappedFileReader::open(input, &self.options, self.limits, &mapper).context(|| &input.location)?;
        reader.reorder_columns(&self.column_indices, &self.columns)?;
        Ok(reader)
    }

    /// Passes batches of the columns at the indices in `projection` to `sink`, and returns the number of rows.
    pub fn read_file(
        &self,
        input: &DataFile,
        partition_keys: &[FileField],
        projection: &[usize],
        sink: &mut dyn FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<u64> {
        let mut reader = self.open_file(input, partition_keys)?;
        reader.project_columns(projection);

        let columns: Vec<_> = projection.iter().map(|&index| self.columns[index].clone()).collect();
        let mut converter =
            BatchConverter::new(&reader, &columns, self.as_schema().dialect_rules, &self.options, u64::MAX);

        let mut row_count = 0;
        let result = reader.read_batches(0..input.length(), &mut |mut rows| {
            converter.convert_batch(&mut rows);
            check_rows(&rows, &reader, &columns)?;
            row_count += rows.line_numbers.len() as u64;
            sink(rows.arrays)
        });

        result.context(|| &input.location)?;
        Ok(row_count)
    }

    fn as_schema(&self) -> TargetSchema<'_> {
        TargetSchema { name: &self.target_name, columns: &self.columns, dialect_rules: DialectRules::Generic }
    }
}

/// Returns an error for the first malformed record of `rows`, or else for the first bad value.
fn check_rows(rows: &DecodedBatch, reader: &MappedFileReader<'_>, columns: &[TargetColumn]) -> Result<()> {
    let unit = reader.get_record_noun();

    if let Some((line, cells)) = rows.malformed_records.first() {
        return Err(Error::new_failed(format!(
            "{unit} {line} has {} field(s), where {} are expected",
            cells.len(),
            reader.options.field_types.len()
        )));
    }
    if let Some(bad_value) = rows.bad_values.first() {
        return Err(Error::new_failed(format!(
            "{unit} {}: column {}: {} {}",
            rows.line_numbers[bad_value.row_index],
            columns[bad_value.column_index].name,
            bad_value.format_for_message(),
            bad_value.reason
        )));
    }
    Ok(())
}
