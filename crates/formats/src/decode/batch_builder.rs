//! Collects decoded rows into batches of a bounded size.

use tdferry_core::{HiveType, Result};

use super::{BatchSink, DecodedBatch, MAX_BATCH_ROWS, ReadRequest, column_builder::ColumnBuilder};

/// The approximate memory overhead of a decoded value, in addition to its encoded size.
pub const VALUE_OVERHEAD_BYTES: usize = 8;
/// The number of size measurements per batch.
pub const SIZE_CHECKS_PER_BATCH: usize = 4;

/// The column builders of the projected fields, and the sink that receives each full batch.
pub struct BatchBuilder<'a> {
    /// For each field of the file, the index of its builder if the field is projected.
    builder_indices: Vec<Option<usize>>,
    builders: Vec<ColumnBuilder>,
    /// The line numbers and malformed records of the current batch.
    pub pending: DecodedBatch,
    batch_bytes: usize,
    /// The approximate number of input bytes appended since the last size measurement.
    unmeasured_bytes: usize,
    sink: BatchSink<'a>,
}

impl<'a> BatchBuilder<'a> {
    /// Creates builders for the projection of `request`. `get_field_type` takes the index of a field in the file.
    pub fn new(request: &ReadRequest<'_>, get_field_type: impl Fn(usize) -> HiveType, sink: BatchSink<'a>) -> Self {
        let field_indices = request.projection.iter().map(|projected| projected.field_index);
        let mut builder_indices = vec![None; field_indices.clone().max().map_or(0, |max_index| max_index + 1)];
        for (builder_index, field_index) in field_indices.clone().enumerate() {
            builder_indices[field_index] = Some(builder_index);
        }

        Self {
            builder_indices,
            builders: field_indices.map(|field_index| ColumnBuilder::new(get_field_type(field_index))).collect(),
            pending: DecodedBatch::default(),
            batch_bytes: request.options.batch_bytes,
            unmeasured_bytes: 0,
            sink,
        }
    }

    /// Returns the builder of the field at `field_index`, or `None` if the field is not projected.
    #[inline]
    pub fn get_builder(&mut self, field_index: usize) -> Option<&mut ColumnBuilder> {
        let builder_index = (*self.builder_indices.get(field_index)?)?;
        Some(&mut self.builders[builder_index])
    }

    /// Appends NULL to each projected field whose index is at least `first_field_index`.
    pub fn pad_with_nulls(&mut self, first_field_index: usize) {
        for field_index in first_field_index..self.builder_indices.len() {
            if let Some(builder) = self.get_builder(field_index) {
                builder.append_null();
            }
        }
    }

    /// Completes a row whose values have been appended. `input_bytes` is its approximate size in the file.
    #[inline]
    pub fn finish_row(&mut self, line_number: i64, input_bytes: usize) -> Result<()> {
        self.pending.line_numbers.push(line_number);
        self.flush_if_full(input_bytes)
    }

    /// Adds `input_bytes` to the size of the appended input, and emits the batch if it is full.
    #[inline]
    pub fn flush_if_full(&mut self, input_bytes: usize) -> Result<()> {
        self.unmeasured_bytes += input_bytes + VALUE_OVERHEAD_BYTES * self.builders.len();
        let record_count = self.pending.line_numbers.len() + self.pending.malformed_records.len();
        if record_count < MAX_BATCH_ROWS && self.unmeasured_bytes < self.batch_bytes / SIZE_CHECKS_PER_BATCH {
            return Ok(());
        }

        self.unmeasured_bytes = 0;
        if self.pending.line_numbers.len() >= MAX_BATCH_ROWS
            || !self.pending.malformed_records.is_empty()
            || self.builders.iter().map(ColumnBuilder::get_byte_size).sum::<usize>() >= self.batch_bytes
        {
            self.flush_batch()?;
        }
        Ok(())
    }

    /// Emits the batch unless it is empty.
    pub fn flush_batch(&mut self) -> Result<()> {
        let mut batch = std::mem::take(&mut self.pending);
        batch.arrays.reserve_exact(self.builders.len());
        for (column_index, builder) in self.builders.iter_mut().enumerate() {
            batch.arrays.push(builder.finish_array(column_index, &mut batch.bad_values));
        }

        if batch.line_numbers.is_empty() && batch.malformed_records.is_empty() {
            return Ok(());
        }
        (self.sink)(batch)
    }
}
