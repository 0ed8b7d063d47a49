//! Finds the values that do not round-trip through a format.

use arrow_array::{Array, RecordBatch};
use tdferry_core::{BadValue, BadValueKind, Column, HiveType, render::ColumnView, temporal::MICROS_PER_DAY};

use crate::{
    calendar::SKIPPED_DAYS, file_format::FileFormat, layout::FileLayout, orc, primitives::time_units::MICROS_PER_MILLI,
    text,
};

const SKIPPED_DAY_REASON: &str = "is on a date that does not exist in the hybrid calendar";

impl FileFormat {
    /// Appends to `bad_values` the values of `batch` that would not round-trip through this format.
    pub fn find_unwritable_values(&self, columns: &[Column], batch: &RecordBatch, bad_values: &mut Vec<BadValue>) {
        if let Some(dialect) = self.dialect() {
            text::writer::find_unwritable_text(dialect, self.is_declared, columns, batch, bad_values);
            return;
        }

        for (column_index, array) in batch.columns().iter().enumerate() {
            let hive_type = columns[column_index].hive_type;
            let cells = ColumnView::new(array, hive_type);
            let mut checker = ColumnChecker { column_index, array, cells: &cells, bad_values };

            match cells {
                ColumnView::Date(days) if self.has_hybrid_dates() => {
                    checker.reject_matching_rows(days, |day| SKIPPED_DAYS.contains(day), SKIPPED_DAY_REASON);
                }
                ColumnView::Text(values)
                    if self.layout == FileLayout::RcBinary && matches!(hive_type, HiveType::Varchar(_)) =>
                {
                    checker.reject_empty_values(values.value_offsets());
                }
                ColumnView::Binary(values) if self.layout == FileLayout::RcBinary => {
                    checker.reject_empty_values(values.value_offsets());
                }
                ColumnView::Timestamp(timestamps) => self.check_timestamps(timestamps, &mut checker),
                _ => {}
            }
        }
    }

    fn check_timestamps(&self, timestamps: &[i64], checker: &mut ColumnChecker<'_>) {
        if self.has_hybrid_timestamps() {
            let is_skipped = |micros: &i64| SKIPPED_DAYS.contains(&(micros.div_euclid(MICROS_PER_DAY) as i32));
            checker.reject_matching_rows(timestamps, is_skipped, SKIPPED_DAY_REASON);
        }

        match self.layout {
            FileLayout::Orc => checker.reject_matching_rows(
                timestamps,
                |micros| orc::UNWRITABLE_MICROS.contains(micros),
                "is from 1969-12-31 23:59:59.001 to .999999, which ORC cannot represent",
            ),
            FileLayout::Avro => checker.reject_matching_rows(
                timestamps,
                |micros| micros % MICROS_PER_MILLI != 0,
                "exceeds the millisecond precision of Hive's Avro timestamps",
            ),
            _ => {}
        }
    }
}

/// Records the unwritable values of one column.
struct ColumnChecker<'a> {
    column_index: usize,
    array: &'a dyn Array,
    cells: &'a ColumnView<'a>,
    bad_values: &'a mut Vec<BadValue>,
}

impl ColumnChecker<'_> {
    /// Records `reason` for each non-null row whose entry in `values` satisfies `is_unwritable`.
    fn reject_matching_rows<T>(
        &mut self,
        values: impl IntoIterator<Item = T>,
        is_unwritable: impl Fn(T) -> bool,
        reason: &str,
    ) {
        for (row, value) in values.into_iter().enumerate() {
            if is_unwritable(value) && self.array.is_valid(row) {
                self.reject_row(row, reason);
            }
        }
    }

    fn reject_empty_values(&mut self, offsets: &[i32]) {
        let reason = "is empty, which a binary RCFile would read back as NULL";
        self.reject_matching_rows(offsets.array_windows(), |[start, end]| start == end, reason);
    }

    #[cold]
    fn reject_row(&mut self, row: usize, reason: &str) {
        self.bad_values.push(BadValue {
            kind: BadValueKind::Invalid,
            row_index: row,
            column_index: self.column_index,
            text: Some(self.cells.format_value(row)),
            reason: reason.into(),
            hint: None,
        });
    }
}
