//! Converts files to batches of a table's columns, for an export and for reading an import's files back.
//!
//! `ColumnMapper` maps fields and partition keys to columns. `MappedFileReader` reads a file
//! accordingly, and `BatchConverter` converts the values to the columns' types. `StrictReader` combines the three
//! for callers that fail on any bad row. [`json`] shreds JSON records for the reader and for the listener.

mod column_mapper;
mod convert;
mod input_options;
pub mod json;
pub(crate) mod reader;
mod strict_reader;
mod target_schema;

pub use column_mapper::FieldSelection;
pub(crate) use column_mapper::{ColumnMapper, REJECT_REASON_COLUMN, build_nested_field_error};
pub(crate) use convert::BatchConverter;
pub use input_options::InputOptions;
pub(crate) use reader::MappedFileReader;
pub(crate) use strict_reader::{StrictReader, get_nearest_source_type};
pub(crate) use target_schema::{check_loadable, find_column_index};
