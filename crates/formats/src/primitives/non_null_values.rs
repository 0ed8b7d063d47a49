//! Extracts the non-null values of a column. The value streams of ORC and Parquet omit NULLs.

use std::borrow::Cow;

use arrow_buffer::NullBuffer;

/// The position of one variable-length value in a buffer.
#[derive(Clone, Copy, Default)]
pub struct ValueSpan {
    pub start: usize,
    pub end: usize,
}

impl ValueSpan {
    /// Returns the value's bytes in `data`.
    #[inline(always)]
    pub fn get_bytes(self, data: &[u8]) -> &[u8] {
        &data[self.start..self.end]
    }
}

/// Calls `visit` with the index of each set bit in `words`.
#[inline(always)]
pub fn for_each_set_bit(words: impl IntoIterator<Item = u64>, mut visit: impl FnMut(usize)) {
    for (word_index, mut word) in words.into_iter().enumerate() {
        while word != 0 {
            visit(64 * word_index + word.trailing_zeros() as usize);
            word &= word - 1;
        }
    }
}

/// Returns `values` without the rows that `nulls` marks as NULL.
pub fn drop_nulls<'a, T: Copy + Default>(values: &'a [T], nulls: Option<&NullBuffer>) -> Cow<'a, [T]> {
    match nulls {
        Some(nulls) => Cow::Owned(gather_valid_rows(nulls, |row| values[row])),
        None => Cow::Borrowed(values),
    }
}

/// Returns the span of each non-null value of an array with `offsets`.
pub fn collect_value_spans(offsets: &[i32], nulls: Option<&NullBuffer>) -> Vec<ValueSpan> {
    let to_span = |start: i32, end: i32| ValueSpan { start: start as usize, end: end as usize };

    match nulls {
        Some(nulls) => gather_valid_rows(nulls, |row| to_span(offsets[row], offsets[row + 1])),
        None => offsets.iter().zip(&offsets[1..]).map(|(&start, &end)| to_span(start, end)).collect(),
    }
}

#[inline(always)]
fn gather_valid_rows<T: Default + Clone>(nulls: &NullBuffer, get_value: impl Fn(usize) -> T) -> Vec<T> {
    let mut values = vec![T::default(); nulls.len() - nulls.null_count()];
    let mut value_count = 0;

    for_each_set_bit(nulls.inner().bit_chunks().iter_padded(), |row| {
        values[value_count] = get_value(row);
        value_count += 1;
    });
    values
}
