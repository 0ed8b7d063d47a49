//! Presents Arrow files as Teradata tables.

use std::{
    collections::HashMap,
    error::Error,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow_array::{Array, cast::AsArray, types};
use arrow_schema::{DataType, TimeUnit};
use parking_lot::Mutex;
use rusqlite::types::Value;

use super::mapped_file::MappedFile;
use crate::{
    catalog::{CatalogObject, Column, ObjectKind, is_same_name},
    cell::{CellConsumer, CellValue},
    error::{Diagnostic, Result},
    text_format::format_cell,
    types::{SqlType, StringKind},
};

/// The key of the field metadata that declares a column's Teradata type.
const TYPE_METADATA_KEY: &str = "teradata";

/// When SQLite reads single values, the file's pages are released at each multiple of this row number.
const RELEASE_INTERVAL_ROWS: usize = 1 << 16;

/// Parses a declared type such as `CHAR(10)`. Injected because the SQL parser depends on this module.
type TypeParser = fn(&str) -> Result<SqlType>;

/// The `NAME.arrow` files of a directory, each mapped on first use. Clones share the mapped files.
#[derive(Clone)]
pub struct ArrowTableCache {
    directory: PathBuf,
    parse_type: TypeParser,
    open_tables: Arc<Mutex<HashMap<String, Arc<ArrowTable>>>>,
}

impl ArrowTableCache {
    /// Creates an empty cache for `directory`.
    pub fn new(directory: &Path, parse_type: TypeParser) -> Self {
        Self { directory: directory.into(), parse_type, open_tables: Arc::default() }
    }

    /// Returns the table whose name equals `requested_name` ignoring case, or `None` if there is no such file.
    pub fn open_table(&self, requested_name: &str) -> Result<Option<Arc<ArrowTable>>> {
        let Some(name) = self.list_names()?.into_iter().find(|name| is_same_name(name, requested_name)) else {
            return Ok(None);
        };

        let mut open_tables = self.open_tables.lock();
        if !open_tables.contains_key(&name) {
            let file_name = format!("{name}.arrow");
            let table = ArrowTable::open(&self.directory.join(&file_name), &name, self.parse_type)
                .map_err(|error| Diagnostic::new_general_error(format!("{file_name}: {error}")))?;
            open_tables.insert(name.clone(), Arc::new(table));
        }
        Ok(open_tables.get(&name).cloned())
    }

    /// Describes every file as a table of `database`.
    pub fn list_objects(&self, database: &str) -> Result<Vec<CatalogObject>> {
        let mut objects = Vec::new();
        for name in self.list_names()? {
            if let Some(table) = self.open_table(&name)? {
                objects.push(table.to_catalog_object(database));
            }
        }
        Ok(objects)
    }

    fn list_names(&self) -> Result<Vec<String>> {
        let file_names = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.file_name());
        Ok(file_names.filter_map(|file_name| Some(file_name.to_str()?.strip_suffix(".arrow")?.to_owned())).collect())
    }
}

/// An open Arrow file with the Teradata types of its columns.
pub struct ArrowTable {
    name: String,
    columns: Vec<Column>,
    pub(super) file: MappedFile,
    /// The starting row number of each batch, followed by the table's row count.
    pub(super) batch_offsets: Vec<usize>,
}

impl ArrowTable {
    fn open(path: &Path, name: &str, parse_type: TypeParser) -> std::result::Result<Self, Box<dyn Error>> {
        let file = MappedFile::open(path)?;

        let mut columns = Vec::new();
        for (column_index, field) in file.schema.fields().iter().enumerate() {
            let data_type = match field.metadata().get(TYPE_METADATA_KEY) {
                Some(declared_type) => parse_type(declared_type).map_err(|error| error.message)?,
                None => infer_column_type(&file, column_index)
                    .ok_or_else(|| format!("column {} has unsupported type {}", field.name(), field.data_type()))?,
            };
            columns.push(Column::new(field.name(), data_type));
        }

        let mut batch_offsets = vec![0];
        let mut row_count = 0;
        for batch in &file.batches {
            row_count += batch.num_rows();
            batch_offsets.push(row_count);
        }

        Ok(Self { name: name.into(), columns, file, batch_offsets })
    }

    /// Returns the number of rows in all batches.
    pub fn get_row_count(&self) -> usize {
        self.batch_offsets[self.batch_offsets.len() - 1]
    }

    /// Describes the file as a table of `database`.
    pub fn to_catalog_object(&self, database: &str) -> CatalogObject {
        CatalogObject {
            database: database.into(),
            name: self.name.clone(),
            kind: ObjectKind::Arrow,
            columns: self.columns.clone(),
        }
    }

    /// Returns one value in the form that SQLite stores, for queries that are not a plain scan.
    pub fn read_value(&self, column_index: usize, row_number: usize) -> Value {
        if row_number.is_multiple_of(RELEASE_INTERVAL_ROWS) {
            self.file.release_pages();
        }

        let batch_index = self.find_batch_index(row_number);
        let row_index = (row_number - self.batch_offsets[batch_index]) as u32;

        // A column of an unsupported Arrow type reads as NULL.
        let mut value = Value::Null;
        let _ = self.read_cells(batch_index, column_index, &[row_index], &mut value);
        value
    }

    /// Returns the index of the batch that contains `row_number`, or the batch count if it is past the last row.
    pub(super) fn find_batch_index(&self, row_number: usize) -> usize {
        self.batch_offsets.partition_point(|&offset| offset <= row_number) - 1
    }

    /// Passes the cells at `row_indices` in one column of one batch to `consumer`.
    pub(super) fn read_cells(
        &self,
        batch_index: usize,
        column_index: usize,
        row_indices: &[u32],
        consumer: &mut impl CellConsumer,
    ) -> Result<()> {
        let array = self.file.batches[batch_index].column(column_index);

        // Each expansion is a loop that is specialized for one array type and one cell variant.
        macro_rules! read_as {
            ($typed_array:expr, $to_cell:expr) => {{
                let typed_array = $typed_array;
                let nulls = array.nulls();
                row_indices.iter().try_for_each(|&row_index| {
                    if nulls.is_some_and(|nulls| nulls.is_null(row_index as usize)) {
                        consumer.consume_cell(CellValue::Null)
                    } else {
                        consumer.consume_cell($to_cell(typed_array.value(row_index as usize)))
                    }
                })
            }};
        }

        match *self.file.schema.field(column_index).data_type() {
            DataType::Boolean => read_as!(array.as_boolean(), to_integer_cell),
            DataType::Int8 => read_as!(array.as_primitive::<types::Int8Type>(), to_integer_cell),
            DataType::Int16 => read_as!(array.as_primitive::<types::Int16Type>(), to_integer_cell),
            DataType::Int32 => read_as!(array.as_primitive::<types::Int32Type>(), to_integer_cell),
            DataType::Int64 => read_as!(array.as_primitive::<types::Int64Type>(), CellValue::Integer),
            DataType::Float32 => {
                read_as!(array.as_primitive::<types::Float32Type>(), |float: f32| CellValue::Float(float.into()))
            }
            DataType::Float64 => read_as!(array.as_primitive::<types::Float64Type>(), CellValue::Float),
            DataType::Decimal128(_, scale) => {
                read_as!(array.as_fixed_size_binary(), |bytes: &[u8]| CellValue::Decimal {
                    unscaled: i128::from_le_bytes(bytes.try_into().unwrap_or_default()),
                    scale: scale as u8,
                })
            }
            DataType::Utf8 => read_as!(array.as_string::<i32>(), CellValue::Text),
            DataType::LargeUtf8 => read_as!(array.as_string::<i64>(), CellValue::Text),
            DataType::Utf8View => read_as!(array.as_string_view(), CellValue::Text),
            DataType::Binary => read_as!(array.as_binary::<i32>(), CellValue::Bytes),
            DataType::Date32 => read_as!(array.as_primitive::<types::Date32Type>(), CellValue::Date),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                read_as!(array.as_primitive::<types::TimestampMicrosecondType>(), CellValue::Timestamp)
            }
            ref other => Err(Diagnostic::new_unsupported(format!("The Arrow type {other} is not supported."))),
        }
    }
}

#[inline(always)]
fn to_integer_cell(integer: impl Into<i64>) -> CellValue<'static> {
    CellValue::Integer(integer.into())
}

/// Replaces the value with the stored form of each cell.
impl CellConsumer for Value {
    fn consume_cell(&mut self, cell: CellValue<'_>) -> Result<()> {
        *self = match cell {
            CellValue::Null => Self::Null,
            CellValue::Integer(integer) => Self::Integer(integer),
            CellValue::Float(float) => Self::Real(float),
            CellValue::Bytes(bytes) => Self::Blob(bytes.into()),
            other => Self::Text(format_cell(other, &mut Vec::new()).into()),
        };
        Ok(())
    }
}

/// Returns the type of a column without type metadata. A string type has the length of the longest value.
fn infer_column_type(file: &MappedFile, column_index: usize) -> Option<SqlType> {
    let find_max_length = |find_batch_max: fn(&dyn Array) -> Option<usize>| {
        let mut max_length = 1;
        for batch in &file.batches {
            if let Some(batch_max) = find_batch_max(batch.column(column_index)) {
                max_length = max_length.max(batch_max);
                file.release_pages();
            }
        }
        max_length
    };

    Some(match *file.schema.field(column_index).data_type() {
        DataType::Boolean | DataType::Int8 => SqlType::BYTEINT,
        DataType::Int16 => SqlType::SMALLINT,
        DataType::Int32 => SqlType::INTEGER,
        DataType::Int64 => SqlType::BIGINT,
        DataType::Float32 | DataType::Float64 => SqlType::Float,
        DataType::Decimal128(precision, scale) => SqlType::Decimal { precision, scale: scale.try_into().ok()? },
        DataType::Utf8 => {
            SqlType::new_varchar(find_max_length(|array| array.as_string::<i32>().offsets().lengths().max()))
        }
        DataType::LargeUtf8 => {
            SqlType::new_varchar(find_max_length(|array| array.as_string::<i64>().offsets().lengths().max()))
        }
        DataType::Utf8View => SqlType::new_varchar(find_max_length(|array| {
            array.as_string_view().lengths().max().map(|length| length as usize)
        })),
        DataType::Binary => SqlType::Bytes {
            kind: StringKind::Varying,
            length: find_max_length(|array| array.as_binary::<i32>().offsets().lengths().max()),
        },
        DataType::Date32 => SqlType::Date,
        DataType::Timestamp(TimeUnit::Microsecond, _) => SqlType::new_max_precision_timestamp(false),
        _ => return None,
    })
}
