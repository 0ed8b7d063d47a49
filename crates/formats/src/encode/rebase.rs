//! Rebases dates and timestamps to the hybrid calendar before they are written.

use std::{io, sync::Arc};

use arrow_array::{
    ArrayRef, RecordBatch,
    cast::AsArray,
    types::{Date32Type, TimestampMicrosecondType},
};
use arrow_schema::DataType;
use tdferry_core::{Result, temporal::MICROS_PER_DAY};

use super::{FormatWriter, WriteMetrics};
use crate::calendar::rebase_to_hybrid;

/// A writer that rebases timestamps, and optionally dates, and forwards the rows to `inner`.
pub struct RebasingWriter {
    pub inner: Box<dyn FormatWriter>,
    pub should_rebase_dates: bool,
}

impl RebasingWriter {
    fn rebase_array(&self, array: &ArrayRef) -> ArrayRef {
        match array.data_type() {
            DataType::Date32 if self.should_rebase_dates => {
                Arc::new(array.as_primitive::<Date32Type>().unary::<_, Date32Type>(rebase_to_hybrid))
            }
            DataType::Timestamp(..) => {
                let timestamps = array.as_primitive::<TimestampMicrosecondType>();
                Arc::new(timestamps.unary::<_, TimestampMicrosecondType>(rebase_timestamp))
            }
            _ => array.clone(),
        }
    }
}

impl FormatWriter for RebasingWriter {
    fn append_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let arrays = batch.columns().iter().map(|array| self.rebase_array(array)).collect();
        self.inner.append_batch(&RecordBatch::try_new(batch.schema(), arrays).map_err(io::Error::other)?)
    }

    fn estimate_file_size(&self) -> u64 {
        self.inner.estimate_file_size()
    }

    fn finish_file(self: Box<Self>) -> Result<WriteMetrics> {
        self.inner.finish_file()
    }
}

#[inline]
fn rebase_timestamp(micros: i64) -> i64 {
    let hybrid_day = rebase_to_hybrid(micros.div_euclid(MICROS_PER_DAY) as i32);
    i64::from(hybrid_day) * MICROS_PER_DAY + micros.rem_euclid(MICROS_PER_DAY)
}
