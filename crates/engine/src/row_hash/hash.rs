//! The hash of a row. Hashes are stored in plan directories, so the encoding must never change.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use tdferry_core::{HiveType, render::ColumnView};
use twox_hash::XxHash3_128;

/// The length that encodes NULL.
const NULL_LENGTH: u32 = u32::MAX;

/// One column of the rows that are hashed.
struct HashedColumn<'a> {
    nulls: Option<&'a NullBuffer>,
    values: ColumnView<'a>,
    /// True for a CHAR column.
    is_padded: bool,
}

impl HashedColumn<'_> {
    /// Appends the value at `row_index` to `buffer`, followed by its length as a little-endian `u32`.
    #[inline]
    fn encode_value(&self, row_index: usize, buffer: &mut Vec<u8>) {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row_index)) {
            buffer.extend(NULL_LENGTH.to_le_bytes());
            return;
        }

        let start_offset = buffer.len();
        self.values.append_value(row_index, buffer);
        if self.is_padded {
            while buffer.len() > start_offset && buffer.last() == Some(&b' ') {
                buffer.pop();
            }
        }

        let length = (buffer.len() - start_offset) as u32;
        buffer.extend(length.to_le_bytes());
    }
}

/// Returns the hash of each row of `arrays`, whose types are `hive_types`.
///
/// The trailing spaces of a CHAR value are not hashed, because some file formats drop them.
pub(super) fn hash_rows(arrays: &[ArrayRef], hive_types: impl Iterator<Item = HiveType>) -> Vec<u128> {
    let columns: Vec<_> = arrays
        .iter()
        .zip(hive_types)
        .map(|(array, hive_type)| HashedColumn {
            nulls: array.nulls(),
            values: ColumnView::new(array, hive_type),
            is_padded: matches!(hive_type, HiveType::Char(_)),
        })
        .collect();
    let row_count = arrays.first().map_or(0, |array| array.len());

    let mut buffer = Vec::new();
    let hash_row = |row_index| {
        buffer.clear();
        for column in &columns {
            column.encode_value(row_index, &mut buffer);
        }
        XxHash3_128::oneshot(&buffer)
    };
    (0..row_count).map(hash_row).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::StringArray;

    use super::*;

    #[test]
    fn hashes_each_value_with_its_length_and_without_char_padding() {
        let array: ArrayRef = Arc::new(StringArray::from(vec![Some("a "), Some(" "), None]));

        let hashes = hash_rows(&[array.clone(), array], [HiveType::String, HiveType::Char(2)].into_iter());

        let encoded_rows: [&[u8]; _] = [b"a \x02\0\0\0a\x01\0\0\0", b" \x01\0\0\0\0\0\0\0", &[0xff; 8]];
        assert_eq!(hashes, encoded_rows.map(XxHash3_128::oneshot));
    }
}
