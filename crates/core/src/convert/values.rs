//! The buffers that store a column's converted values until they are moved into an Arrow array.

use std::{mem, sync::Arc};

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int8Array,
    Int16Array, Int32Array, Int64Array, TimestampMicrosecondArray,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, OffsetBuffer, ScalarBuffer};

use crate::{hive_type::HiveType, utf8};

/// The maximum number of elements that are reserved for the next batch, in case the previous batch was unusually large.
const MAX_RESERVED_ELEMENTS: usize = 1 << 21;

/// The values of one column. Only the buffers for the column's type are used.
pub(super) struct ValueBuffers {
    /// Integers, booleans, dates and timestamps.
    pub(super) integers: Vec<i64>,
    pub(super) floats: Vec<f64>,
    pub(super) decimals: Vec<i128>,
    /// The offsets of the values in `bytes`. The first offset is always 0.
    pub(super) offsets: Vec<i32>,
    /// Text and binary values.
    pub(super) bytes: Vec<u8>,
}

impl ValueBuffers {
    pub(super) fn new() -> Self {
        Self { integers: Vec::new(), floats: Vec::new(), decimals: Vec::new(), offsets: vec![0], bytes: Vec::new() }
    }

    pub(super) fn count_rows(&self) -> usize {
        self.integers.len() + self.floats.len() + self.decimals.len() + self.offsets.len() - 1
    }

    pub(super) fn count_bytes(&self) -> usize {
        size_of_val(self.integers.as_slice())
            + size_of_val(self.floats.as_slice())
            + size_of_val(self.decimals.as_slice())
            + size_of_val(self.offsets.as_slice())
            + self.bytes.len()
    }

    /// Moves the values into an array of `hive_type`, and leaves the buffers ready for the next batch.
    pub(super) fn take_array(&mut self, hive_type: HiveType, nulls: Option<NullBuffer>) -> ArrayRef {
        let Self { integers, floats, decimals, .. } = self;

        match hive_type {
            HiveType::Boolean => {
                Arc::new(BooleanArray::new(integers.drain(..).map(|value| value != 0).collect(), nulls))
            }
            HiveType::TinyInt => Arc::new(Int8Array::new(take_narrowed_values(integers, |value| value as i8), nulls)),
            HiveType::SmallInt => {
                Arc::new(Int16Array::new(take_narrowed_values(integers, |value| value as i16), nulls))
            }
            HiveType::Int => Arc::new(Int32Array::new(take_narrowed_values(integers, |value| value as i32), nulls)),
            HiveType::Date => Arc::new(Date32Array::new(take_narrowed_values(integers, |value| value as i32), nulls)),
            HiveType::BigInt => Arc::new(Int64Array::new(take_and_reserve(integers).into(), nulls)),
            HiveType::Timestamp => Arc::new(TimestampMicrosecondArray::new(take_and_reserve(integers).into(), nulls)),
            HiveType::Float => Arc::new(Float32Array::new(take_narrowed_values(floats, |value| value as f32), nulls)),
            HiveType::Double => Arc::new(Float64Array::new(take_and_reserve(floats).into(), nulls)),
            HiveType::Decimal { .. } => {
                let array = Decimal128Array::new(take_and_reserve(decimals).into(), nulls);
                Arc::new(array.with_data_type(hive_type.to_arrow_type()))
            }
            HiveType::Binary => Arc::new(self.take_binary_array(nulls)),
            HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String => {
                let array = utf8::to_string_array(&self.take_binary_array(nulls));
                Arc::new(array.expect("each value was validated as UTF-8 when it was appended"))
            }
        }
    }

    fn take_binary_array(&mut self, nulls: Option<NullBuffer>) -> BinaryArray {
        let offsets = OffsetBuffer::new(take_and_reserve(&mut self.offsets).into());
        let bytes = take_and_reserve(&mut self.bytes);
        self.offsets.push(0);

        BinaryArray::new(offsets, bytes.into(), nulls)
    }
}

/// Returns a copy of `values` that `cast` has narrowed, and clears `values`.
fn take_narrowed_values<Wide: Copy, Narrow: ArrowNativeType>(
    values: &mut Vec<Wide>,
    cast: impl Fn(Wide) -> Narrow,
) -> ScalarBuffer<Narrow> {
    let narrowed_values: Vec<Narrow> = values.iter().map(|&value| cast(value)).collect();
    values.clear();

    narrowed_values.into()
}

/// Takes `values`, and replaces them with an empty vector that has capacity for a slightly larger batch.
fn take_and_reserve<T>(values: &mut Vec<T>) -> Vec<T> {
    let capacity = (values.len() + values.len() / 8).min(MAX_RESERVED_ELEMENTS);

    mem::replace(values, Vec::with_capacity(capacity))
}
