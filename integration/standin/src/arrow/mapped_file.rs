//! Memory-maps an Arrow IPC file and decodes its record batches without copying them.
#![allow(unsafe_code)]

use std::{error::Error, fs::File, path::Path, sync::Arc};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use memmap2::{Mmap, UncheckedAdvice};

/// An open Arrow IPC file.
pub struct MappedFile {
    mapping: Arc<Mmap>,
    /// The schema in the file's footer.
    pub schema: SchemaRef,
    /// The record batches, which point into the mapping. Their decimal columns are fixed-size binary arrays.
    pub batches: Vec<RecordBatch>,
}

/// Lets an Arrow buffer share ownership of the mapping.
struct SharedMapping(Arc<Mmap>);

impl AsRef<[u8]> for SharedMapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl MappedFile {
    /// Maps the uncompressed Arrow IPC file at `path`.
    pub fn open(path: &Path) -> Result<Self, Box<dyn Error>> {
        // SAFETY: an Arrow file is written once, before the test or benchmark that reads it starts.
        let mapping = Arc::new(unsafe { Mmap::map(&File::open(path)?) }?);
        let buffer = Buffer::from(bytes::Bytes::from_owner(SharedMapping(Arc::clone(&mapping))));

        let (body, trailer) = buffer.split_last_chunk().ok_or("the file is shorter than an Arrow IPC trailer")?;
        let footer_length = read_footer_length(*trailer)?;
        let footer_offset = body
            .len()
            .checked_sub(footer_length)
            .ok_or_else(|| format!("the footer length {footer_length} exceeds the {} available bytes", body.len()))?;
        let footer = arrow_ipc::root_as_footer(&body[footer_offset..]).map_err(|error| error.to_string())?;
        let schema = Arc::new(arrow_ipc::convert::fb_to_schema(footer.schema().ok_or("the footer has no schema")?));

        let decoder = FileDecoder::new(build_storage_schema(&schema), footer.version());
        // SAFETY: the file is trusted to be valid output of an Arrow library. Validation would read the entire file at
        // each logon.
        let decoder = unsafe { decoder.with_skip_validation(true) };

        let mut file = Self { mapping, schema, batches: Vec::new() };
        for block in footer.recordBatches().into_iter().flatten() {
            let block_length = block.bodyLength() as usize + block.metaDataLength() as usize;
            let block_bytes = buffer.slice_with_length(block.offset() as usize, block_length);
            file.batches.extend(decoder.read_record_batch(block, &block_bytes)?);
            file.release_pages();
        }
        Ok(file)
    }

    /// Releases the resident pages of the mapping, which would otherwise count toward the client's memory use.
    pub fn release_pages(&self) {
        // SAFETY: the mapping is read-only and file-backed, so the next access loads the same bytes again.
        let _ = unsafe { self.mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
    }
}

/// Replaces the decimal fields of `schema` with fixed-size binary fields, which Arrow does not copy to align.
fn build_storage_schema(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Decimal128(..) => Field::new(field.name(), DataType::FixedSizeBinary(size_of::<i128>() as i32), true),
        _ => Field::clone(field),
    });

    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
