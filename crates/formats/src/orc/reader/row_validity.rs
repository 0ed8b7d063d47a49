//! Scatters the values of a stream, which omits NULLs, over the rows of a batch.

use std::sync::Arc;

use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};

use crate::{decode::column_builder::RejectedValue, primitives::non_null_values::for_each_set_bit};

/// The validity bitmap of one column of a batch.
pub struct RowValidity {
    pub row_count: usize,
    pub nulls: Option<NullBuffer>,
}

impl RowValidity {
    /// Returns the number of non-null rows.
    pub fn count_values(&self) -> usize {
        self.row_count - self.nulls.as_ref().map_or(0, NullBuffer::null_count)
    }

    /// Returns one value for each row. `get_value` receives each non-null row and its index among the non-null rows.
    #[inline]
    pub fn scatter_values<T: Default + Clone>(&self, mut get_value: impl FnMut(usize, usize) -> T) -> Vec<T> {
        let Some(nulls) = &self.nulls else { return (0..self.row_count).map(|row| get_value(row, row)).collect() };

        let mut values = vec![T::default(); self.row_count];
        let mut value_index = 0;
        for_each_set_bit(nulls.inner().bit_chunks().iter_padded(), |row| {
            values[row] = get_value(row, value_index);
            value_index += 1;
        });
        values
    }

    /// Returns an array of the `stored_values`, each passed through `convert`.
    pub fn scatter_to_array<T: ArrowPrimitiveType, S: Copy>(
        &self,
        stored_values: &[S],
        convert: impl Fn(S) -> T::Native,
    ) -> ArrayRef {
        let values = self.scatter_values(|_, value_index| convert(stored_values[value_index]));
        Arc::new(self.build_array::<T>(values, &[]))
    }

    /// Returns an array with one of `values` for each row. The rows of `rejected_values`, which are sorted, are NULL.
    pub fn build_array<T: ArrowPrimitiveType>(
        &self,
        values: Vec<T::Native>,
        rejected_values: &[RejectedValue],
    ) -> PrimitiveArray<T> {
        let is_accepted = |row| rejected_values.binary_search_by_key(&row, |value| value.row).is_err();
        let accepted_rows = (!rejected_values.is_empty()).then(|| (0..self.row_count).map(is_accepted).collect());

        PrimitiveArray::new(values.into(), NullBuffer::union(self.nulls.as_ref(), accepted_rows.as_ref()))
    }

    /// Returns the offsets of a string array. `get_length` receives the index of each non-null value.
    pub fn build_offsets(&self, get_length: impl Fn(usize) -> i32) -> OffsetBuffer<i32> {
        let mut offsets = self.scatter_values(|_, value_index| get_length(value_index));
        offsets.push(0);

        // Converts the lengths to offsets with an exclusive prefix sum.
        let mut end = 0;
        for offset in &mut offsets {
            let length = std::mem::replace(offset, end);
            end += length;
        }
        OffsetBuffer::new(offsets.into())
    }
}
