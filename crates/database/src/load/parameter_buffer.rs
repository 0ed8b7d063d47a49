//! Converts a column of a batch to an ODBC parameter array.

use std::ops::Range;

use arrow_array::{Array, BinaryArray, BooleanArray, StringArray};
use arrow_buffer::bit_iterator::BitIndexIterator;
use odbc_api::sys::{CDataType, NULL_DATA, SqlDataType};
use tdferry_core::{
    HiveType, SourceType,
    render::{ColumnView, ColumnVisitor, RenderBuffer},
    temporal,
};

use crate::{dialect::MAX_UTF8_BYTES_PER_UNIT, odbc::ParameterArray};

/// The maximum length of an inline value in bytes or characters. A longer value is sent as a LOB.
const MAX_INLINE_LENGTH: usize = 64_000;
const DATE_CHARS: usize = "YYYY-MM-DD".len();
const TIMESTAMP_CHARS: usize = "YYYY-MM-DD HH:MM:SS".len();
const MAX_FRACTIONAL_DIGITS: u8 = 6;
/// The text of a decimal may have a sign, a leading zero, a decimal point and a terminator in addition to its digits.
const DECIMAL_MARGIN_BYTES: usize = 4;
/// The year, the month and the day are one 16-bit unit each.
const DATE_UNITS: usize = 3;
/// ASCII text is widened to UTF-16 in chunks of this many characters, which the compiler vectorizes.
const ASCII_CHUNK_LENGTH: usize = 16;
/// A buffer is reallocated if it exceeds four times the required length by more than this many units.
const MAX_EXCESS_UNITS: usize = 1 << 20;

/// The size of the length prefix of a variable-length value in a request.
const LENGTH_PREFIX_BYTES: usize = 2;
/// The maximum size of a decimal or a timestamp in a request.
const MAX_FORMATTED_VALUE_BYTES: usize = 42;
/// The maximum size of any other value in a request.
const MAX_FIXED_VALUE_BYTES: usize = 9;

/// Returns the maximum request size in bytes of one value of `array` within `rows`.
pub fn estimate_request_bytes(array: &dyn Array, hive_type: HiveType, rows: &Range<usize>) -> usize {
    match ColumnView::new(array, hive_type) {
        // A driver may reserve the maximum encoded size for each character.
        ColumnView::Text(values) => {
            LENGTH_PREFIX_BYTES + MAX_UTF8_BYTES_PER_UNIT * find_max_length(values.value_offsets(), rows)
        }
        ColumnView::Binary(values) => LENGTH_PREFIX_BYTES + find_max_length(values.value_offsets(), rows),
        ColumnView::Decimal(..) | ColumnView::Timestamp(_) => MAX_FORMATTED_VALUE_BYTES,
        _ => MAX_FIXED_VALUE_BYTES,
    }
}

/// A reusable buffer for the values of one parameter.
#[derive(Default)]
pub struct ParameterBuffer {
    /// The elements have 16 bits, so that UTF-16 text and dates are aligned.
    slots: Vec<u16>,
    lengths: Vec<isize>,
}

impl ParameterBuffer {
    /// Returns `rows` of `array` as a parameter array for a column of `target_type`.
    pub fn fill_parameter_array<'a>(
        &'a mut self,
        array: &'a dyn Array,
        hive_type: HiveType,
        target_type: &SourceType,
        rows: Range<usize>,
    ) -> ParameterArray<'a> {
        use {CDataType as C, SqlDataType as Sql};

        let view = ColumnView::new(array, hive_type);
        self.lengths.clear();
        self.lengths.resize(rows.len(), NULL_DATA);

        match view {
            ColumnView::TinyInt(values) => self.borrow_numbers(array, values, &rows, C::STinyInt, Sql::SMALLINT),
            ColumnView::SmallInt(values) => self.borrow_numbers(array, values, &rows, C::SShort, Sql::SMALLINT),
            ColumnView::Int(values) => self.borrow_numbers(array, values, &rows, C::SLong, Sql::INTEGER),
            ColumnView::BigInt(values) => self.borrow_numbers(array, values, &rows, C::SBigInt, Sql::EXT_BIG_INT),
            ColumnView::Float(values) => self.borrow_numbers(array, values, &rows, C::Float, Sql::REAL),
            ColumnView::Double(values) => self.borrow_numbers(array, values, &rows, C::Double, Sql::DOUBLE),
            ColumnView::Boolean(values) => self.fill_booleans(values, &rows),
            ColumnView::Date(epoch_days) => self.fill_dates(array, epoch_days, &rows),
            ColumnView::Decimal(_, scale) => {
                let precision = if let HiveType::Decimal { precision, .. } = hive_type { precision.into() } else { 0 };
                let slot_width = precision + DECIMAL_MARGIN_BYTES;
                self.format_values(array, &view, &rows, slot_width, None);

                let parameter = self.as_parameter_array(C::Char, Sql::DECIMAL, precision, slot_width);
                ParameterArray { decimal_digits: scale.into(), ..parameter }
            }
            ColumnView::Timestamp(_) => {
                let digit_count = match *target_type {
                    SourceType::Timestamp(digit_count) => digit_count.min(MAX_FRACTIONAL_DIGITS),
                    _ => MAX_FRACTIONAL_DIGITS,
                };
                let length = TIMESTAMP_CHARS + usize::from(digit_count > 0) + usize::from(digit_count);
                let slot_width = length + 1;
                self.format_values(array, &view, &rows, slot_width, Some(length));

                let parameter = self.as_parameter_array(C::Char, Sql::TIMESTAMP, length, slot_width);
                ParameterArray { decimal_digits: digit_count.into(), ..parameter }
            }
            ColumnView::Text(values) => self.fill_text(values, &rows, target_type),
            ColumnView::Binary(values) => self.fill_binary(values, &rows, target_type),
        }
    }

    /// Returns a parameter array that borrows `values`.
    fn borrow_numbers<'a, T: bytemuck::Pod>(
        &'a mut self,
        array: &dyn Array,
        values: &'a [T],
        rows: &Range<usize>,
        c_type: CDataType,
        sql_type: SqlDataType,
    ) -> ParameterArray<'a> {
        self.mark_valid_rows(array, rows);

        let slots = bytemuck::cast_slice(&values[rows.clone()]);
        ParameterArray { slots, ..self.as_parameter_array(c_type, sql_type, 0, size_of::<T>()) }
    }

    fn fill_booleans(&mut self, values: &BooleanArray, rows: &Range<usize>) -> ParameterArray<'_> {
        for (slot, row) in self.reserve_bytes(rows.len()).iter_mut().zip(rows.clone()) {
            *slot = values.value(row).into();
        }
        self.mark_valid_rows(values, rows);

        self.as_parameter_array(CDataType::Bit, SqlDataType::EXT_BIT, 0, size_of::<u8>())
    }

    fn fill_dates(&mut self, array: &dyn Array, epoch_days: &[i32], rows: &Range<usize>) -> ParameterArray<'_> {
        let (slots, _) = self.reserve_units(DATE_UNITS * rows.len()).as_chunks_mut::<DATE_UNITS>();

        for (slot, &epoch_day) in slots.iter_mut().zip(&epoch_days[rows.clone()]) {
            // The value that is stored for a NULL is arbitrary.
            let epoch_day = epoch_day.clamp(temporal::MIN_EPOCH_DAY, temporal::MAX_EPOCH_DAY);
            let (year, month, day) = temporal::to_year_month_day(epoch_day);
            *slot = [year as u16, month as u16, day as u16];
        }
        self.mark_valid_rows(array, rows);

        self.as_parameter_array(CDataType::TypeDate, SqlDataType::DATE, DATE_CHARS, size_of::<[u16; DATE_UNITS]>())
    }

    /// Converts `rows` of `values` to UTF-16.
    fn fill_text(&mut self, values: &StringArray, rows: &Range<usize>, target_type: &SourceType) -> ParameterArray<'_> {
        let data = values.value_data();
        let offsets = &values.value_offsets()[rows.start..=rows.end];
        let slot_units = find_max_length(values.value_offsets(), rows);
        let is_all_ascii = data[offsets[0] as usize..offsets[rows.len()] as usize].is_ascii();

        self.reserve_units(rows.len() * slot_units + ASCII_CHUNK_LENGTH);
        let slots = &mut self.slots[..];
        let lengths = &mut self.lengths[..];

        for_each_valid_row(values, rows, |index| {
            let start = offsets[index] as usize;
            let end = offsets[index + 1] as usize;
            let slot = &mut slots[index * slot_units..];

            let unit_count = match data.get(start..start + (end - start).next_multiple_of(ASCII_CHUNK_LENGTH)) {
                // The last chunk may extend into the next value and the next slot, which is written later.
                Some(padded_value) if is_all_ascii || data[start..end].is_ascii() => {
                    widen_ascii_chunks(padded_value, slot);
                    end - start
                }
                _ => encoding_rs::mem::convert_str_to_utf16(values.value(rows.start + index), slot),
            };
            lengths[index] = (unit_count * size_of::<u16>()).cast_signed();
        });

        // ODBC measures the size of a text column in characters, and requires at least one.
        let column_size = if is_all_ascii {
            slot_units
        } else {
            let max_bytes = lengths.iter().fold(0, |max_bytes, &length| max_bytes.max(length));
            (max_bytes.cast_unsigned() / size_of::<u16>()).max(1)
        };
        let sql_type =
            if is_lob(target_type, column_size) { SqlDataType::EXT_W_LONG_VARCHAR } else { SqlDataType::EXT_W_VARCHAR };

        self.as_parameter_array(CDataType::WChar, sql_type, column_size, slot_units * size_of::<u16>())
    }

    fn fill_binary(
        &mut self,
        values: &BinaryArray,
        rows: &Range<usize>,
        target_type: &SourceType,
    ) -> ParameterArray<'_> {
        let slot_width = find_max_length(values.value_offsets(), rows);
        self.reserve_bytes(rows.len() * slot_width);
        let slots = bytemuck::cast_slice_mut::<_, u8>(&mut self.slots);

        for_each_valid_row(values, rows, |index| {
            let value = values.value(rows.start + index);
            slots[index * slot_width..][..value.len()].copy_from_slice(value);
            self.lengths[index] = value.len().cast_signed();
        });

        let sql_type = if is_lob(target_type, slot_width) {
            SqlDataType::EXT_LONG_VAR_BINARY
        } else {
            SqlDataType::EXT_VAR_BINARY
        };
        self.as_parameter_array(CDataType::Binary, sql_type, slot_width, slot_width)
    }

    /// Writes the text of each value to its slot. With a `fixed_length`, the fraction is truncated or padded to it.
    fn format_values(
        &mut self,
        array: &dyn Array,
        view: &ColumnView<'_>,
        rows: &Range<usize>,
        slot_width: usize,
        fixed_length: Option<usize>,
    ) {
        self.reserve_bytes(rows.len() * slot_width + size_of::<RenderBuffer>());

        view.accept_visitor(TextSlotWriter {
            slots: bytemuck::cast_slice_mut(&mut self.slots),
            lengths: &mut self.lengths,
            array,
            rows: rows.clone(),
            slot_width,
            fixed_length,
        });
    }

    /// Clears the NULL indicator of each valid row. The driver ignores the length of a fixed-size value.
    fn mark_valid_rows(&mut self, array: &dyn Array, rows: &Range<usize>) {
        for_each_valid_row(array, rows, |index| self.lengths[index] = 0);
    }

    fn as_parameter_array(
        &self,
        c_type: CDataType,
        sql_type: SqlDataType,
        column_size: usize,
        slot_width: usize,
    ) -> ParameterArray<'_> {
        let slots = bytemuck::cast_slice(&self.slots);

        ParameterArray { c_type, sql_type, column_size, decimal_digits: 0, slot_width, slots, lengths: &self.lengths }
    }

    /// Returns the first `unit_count` units of the slots, whose contents are unspecified.
    fn reserve_units(&mut self, unit_count: usize) -> &mut [u16] {
        // The buffer also shrinks, so that one large value does not occupy memory for the rest of the job.
        if self.slots.len() < unit_count || self.slots.len() > 4 * unit_count + MAX_EXCESS_UNITS {
            self.slots = vec![0; unit_count + unit_count / 8];
        }
        &mut self.slots[..unit_count]
    }

    fn reserve_bytes(&mut self, byte_count: usize) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.reserve_units(byte_count.div_ceil(size_of::<u16>())))
    }
}

fn is_lob(target_type: &SourceType, max_length: usize) -> bool {
    matches!(target_type, SourceType::LongText(_) | SourceType::Blob) || max_length > MAX_INLINE_LENGTH
}

/// Returns the length in bytes of the longest value in `rows`, and at least 1.
fn find_max_length(offsets: &[i32], rows: &Range<usize>) -> usize {
    let bounds = offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..]);

    bounds.fold(1, |max_length, (start, end)| max_length.max(end - start)) as usize
}

/// Converts each complete chunk of `ascii` to UTF-16 in `output`.
#[inline(always)]
fn widen_ascii_chunks(ascii: &[u8], output: &mut [u16]) {
    let (input_chunks, _) = ascii.as_chunks::<ASCII_CHUNK_LENGTH>();
    let (output_chunks, _) = output.as_chunks_mut::<ASCII_CHUNK_LENGTH>();

    for (output_chunk, input_chunk) in output_chunks.iter_mut().zip(input_chunks) {
        *output_chunk = input_chunk.map(u16::from);
    }
}

/// Calls `visit` for each non-NULL value in `rows`, in order, with the value's index relative to `rows.start`.
#[inline(always)]
fn for_each_valid_row(array: &dyn Array, rows: &Range<usize>, mut visit: impl FnMut(usize)) {
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            for index in BitIndexIterator::new(nulls.validity(), nulls.offset() + rows.start, rows.len()) {
                visit(index);
            }
        }
        None => (0..rows.len()).for_each(visit),
    }
}

/// Formats decimals or timestamps directly into their slots.
struct TextSlotWriter<'a> {
    slots: &'a mut [u8],
    lengths: &'a mut [isize],
    array: &'a dyn Array,
    rows: Range<usize>,
    slot_width: usize,
    fixed_length: Option<usize>,
}

impl ColumnVisitor for TextSlotWriter<'_> {
    fn visit_bounded(self, render: impl Fn(usize, &mut RenderBuffer) -> usize) {
        for_each_valid_row(self.array, &self.rows, |index| {
            // The next value overwrites any bytes that are written past the end of the slot.
            let output = self.slots[index * self.slot_width..]
                .first_chunk_mut()
                .expect("slots is padded by the size of one render buffer");
            let rendered_length = render(self.rows.start + index, output);

            self.lengths[index] = self.fixed_length.unwrap_or(rendered_length).cast_signed();
        });
    }

    fn visit_unbounded(self, _: impl Fn(usize, &mut Vec<u8>)) {
        unreachable!("decimals and timestamps have a bounded length")
    }

    fn visit_text(self, _: &[i32], _: &[u8]) {
        unreachable!("decimals and timestamps have a bounded length")
    }
}
