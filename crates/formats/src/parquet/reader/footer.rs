//! Reads the footer of a file, and validates it before the library parses it.

use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use tdferry_core::{Error, InputFile, Result};

use super::{catch_panic::catch_library_panic, thrift::scan_struct};
use crate::decode::{
    error::{build_corruption_error, wrap_corruption_error},
    input_stream::read_exact_range,
};

/// A file ends with the length of its footer and the magic bytes.
const TRAILER_BYTES: u64 = 8;
const MAX_FOOTER_BYTES: usize = 256 << 20;
/// The limit on the schema depth. The `parquet` crate recurses once for each level of the schema.
const MAX_SCHEMA_DEPTH: usize = 100;

/// The Thrift field IDs of `FileMetaData.schema` and `SchemaElement.num_children`.
const SCHEMA_FIELD_ID: i64 = 2;
const CHILD_COUNT_FIELD_ID: i64 = 5;

/// Reads the metadata of `file`, which may contain only the last bytes of a Parquet file.
pub fn read_footer(file: &dyn InputFile) -> Result<ParquetMetaData> {
    let footer_end = file.get_length().saturating_sub(TRAILER_BYTES);
    let trailer_bytes = read_exact_range(file, footer_end, TRAILER_BYTES)?;
    let trailer = catch_library_panic(|| FooterTail::try_from(&trailer_bytes[..]))?.map_err(wrap_corruption_error)?;
    if trailer.is_encrypted_footer() {
        return Err(Error::new_failed("the Parquet file is encrypted")
            .with_hint("Copy the rows to a table without encryption, and export that table."));
    }

    let footer_length = trailer.metadata_length();
    if footer_length > MAX_FOOTER_BYTES || footer_length as u64 > footer_end {
        let max_length = footer_end.min(MAX_FOOTER_BYTES as u64);
        return Err(build_corruption_error(format!(
            "the Parquet footer of {footer_length} bytes is too long, expected at most {max_length} bytes"
        )));
    }

    let footer = read_exact_range(file, footer_end - footer_length as u64, footer_length as u64)?;
    let depth =
        measure_schema_depth(&footer).ok_or_else(|| build_corruption_error("the Parquet footer cannot be decoded"))?;
    if depth > MAX_SCHEMA_DEPTH {
        return Err(Error::new_failed(format!(
            "the file's fields are nested more than {MAX_SCHEMA_DEPTH} levels deep"
        )));
    }

    catch_library_panic(|| ParquetMetaDataReader::decode_metadata(&footer))?.map_err(wrap_corruption_error)
}

/// Returns the depth of the schema, which is a pre-order list in which each group declares its number of children.
fn measure_schema_depth(mut footer: &[u8]) -> Option<usize> {
    let mut remaining_child_counts: Vec<i64> = Vec::new();
    let mut max_depth = 0;

    scan_struct(&mut footer, &mut |path, value| match path {
        [SCHEMA_FIELD_ID] => {
            while remaining_child_counts.pop_if(|child_count| *child_count <= 0).is_some() {}
            if let Some(child_count) = remaining_child_counts.last_mut() {
                *child_count -= 1;
            }
        }
        [SCHEMA_FIELD_ID, CHILD_COUNT_FIELD_ID] => {
            remaining_child_counts.push(value);
            max_depth = max_depth.max(remaining_child_counts.len());
        }
        _ => {}
    })?;
    Some(max_depth)
}
