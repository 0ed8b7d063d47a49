//! Converts an Arrow array to field bytes, and borrows the array's buffers if the representations are identical.

use std::{
    borrow::Cow,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use arrow_array::{Array, ArrayRef};
use tdferry_core::{
    Context, Error, HiveType, Result,
    render::{self, ColumnView},
    temporal::{self, MAX_EPOCH_DAY, MIN_EPOCH_DAY},
};

use super::{number::encode_number, period::encode_period, primitives::encode_date, wire_type::WireType};

/// The number of random characters in the name of a LOB file.
const LOB_FILE_RANDOM_CHARACTERS: usize = 12;

/// Appends the field of the row at the given index. Returns false if the field cannot represent the value.
type ValueEncoder<'a> = &'a dyn Fn(usize, &mut Vec<u8>) -> Result<bool>;

/// The fields of one column, without length prefixes and padding.
pub(super) enum FieldValues<'a> {
    /// The field of each row is at the start of a slot of `stride` bytes.
    Strided { bytes: Cow<'a, [u8]>, stride: usize },
    /// The fields are delimited by `offsets`.
    Variable { offsets: Cow<'a, [i32]>, bytes: Cow<'a, [u8]> },
}

impl<'a> FieldValues<'a> {
    /// Converts `array`, which has `hive_type`, to fields of `wire_type`. Deferred LOBs are written to files in
    /// `lob_directory`. The entry in `encodable_rows` is cleared for each value that `wire_type` cannot represent.
    pub(super) fn from_array(
        array: &'a ArrayRef,
        hive_type: HiveType,
        wire_type: WireType,
        lob_directory: &Path,
        encodable_rows: &mut [bool],
    ) -> Result<Self> {
        let view = ColumnView::new(array, hive_type);
        let mut encode_rows = |encode_value: ValueEncoder<'_>| Self::from_encoder(array, encodable_rows, encode_value);

        match (wire_type, &view) {
            (WireType::Integer(1), ColumnView::TinyInt(values)) => Ok(Self::from_primitives(values)),
            (WireType::Integer(2), ColumnView::SmallInt(values)) => Ok(Self::from_primitives(values)),
            (WireType::Integer(4), ColumnView::Int(values)) => Ok(Self::from_primitives(values)),
            (WireType::Integer(8), ColumnView::BigInt(values)) => Ok(Self::from_primitives(values)),
            (WireType::Float, ColumnView::Double(values)) => Ok(Self::from_primitives(values)),
            (WireType::Decimal { precision, scale }, ColumnView::Decimal(values, _))
                if hive_type == (HiveType::Decimal { precision, scale }) =>
            {
                Ok(Self::from_primitives(values))
            }
            (WireType::Date, ColumnView::Date(epoch_days)) => Ok(Self::from_epoch_days(epoch_days)),
            (WireType::Timestamp(format), ColumnView::Timestamp(micros)) if !format.has_time_zone => {
                let field_bytes = wire_type.count_max_bytes();
                encode_rows(&|row, output| {
                    let end = output.len() + field_bytes;
                    render::append_timestamp(micros[row], output);
                    output.resize(end, b'0');
                    Ok(micros[row] % i64::from(format.get_resolution_micros()) == 0)
                })
            }
            (WireType::Number, _) => {
                encode_rows(&|row, output| Ok(encode_number(&view.format_value(row), output).is_some()))
            }
            (WireType::Period(element), ColumnView::Text(values)) => {
                encode_rows(&|row, output| Ok(encode_period(element, values.value(row), output).is_some()))
            }
            (WireType::Lob { is_deferred: true, .. }, ColumnView::Text(values)) => {
                encode_rows(&|row, output| encode_deferred_lob(values.value(row).as_bytes(), lob_directory, output))
            }
            (WireType::Lob { is_deferred: true, .. }, ColumnView::Binary(values)) => {
                encode_rows(&|row, output| encode_deferred_lob(values.value(row), lob_directory, output))
            }
            (
                WireType::Char(_)
                | WireType::Varchar(_)
                | WireType::Time(_)
                | WireType::Timestamp(_)
                | WireType::Lob { .. },
                ColumnView::Text(values),
            ) => Ok(Self::Variable { offsets: values.value_offsets().into(), bytes: values.value_data().into() }),
            (WireType::Byte(_) | WireType::Varbyte(_) | WireType::Lob { .. }, ColumnView::Binary(values)) => {
                Ok(Self::Variable { offsets: values.value_offsets().into(), bytes: values.value_data().into() })
            }
            _ => Err(Error::new_failed(format!("{hive_type} cannot be sent as TPT's {wire_type}"))),
        }
    }

    fn from_primitives<T: bytemuck::Pod>(values: &'a [T]) -> Self {
        Self::Strided { bytes: bytemuck::cast_slice(values).into(), stride: size_of::<T>() }
    }

    fn from_epoch_days(epoch_days: &[i32]) -> Self {
        // The value in the slot of a NULL is arbitrary, so it is clamped to the supported range.
        let dates = epoch_days
            .iter()
            .map(|&epoch_day| temporal::to_year_month_day(epoch_day.clamp(MIN_EPOCH_DAY, MAX_EPOCH_DAY)));

        Self::Strided { bytes: dates.flat_map(encode_date).collect(), stride: size_of::<i32>() }
    }

    /// Calls `encode_value` for each row of `array` that is not NULL.
    fn from_encoder(array: &ArrayRef, encodable_rows: &mut [bool], encode_value: ValueEncoder<'_>) -> Result<Self> {
        let mut offsets = vec![0];
        let mut bytes = Vec::new();

        for (row_index, is_encodable) in encodable_rows.iter_mut().enumerate() {
            *is_encodable &= array.is_null(row_index) || encode_value(row_index, &mut bytes)?;
            offsets.push(bytes.len() as i32);
        }
        Ok(Self::Variable { offsets: offsets.into(), bytes: bytes.into() })
    }
}

/// The [`ValueEncoder`] of a deferred LOB, which can represent any `content`.
fn encode_deferred_lob(content: &[u8], lob_directory: &Path, output: &mut Vec<u8>) -> Result<bool> {
    write_lob_file(content, lob_directory, output)
        .context(|| format!("cannot write a LOB file in {}", lob_directory.display()))?;

    Ok(true)
}

/// Writes `content` to a new file in `lob_directory`, and appends the path of that file to `output`.
fn write_lob_file(content: &[u8], lob_directory: &Path, output: &mut Vec<u8>) -> io::Result<()> {
    let temporary_file =
        tempfile::Builder::new().prefix("lob").rand_bytes(LOB_FILE_RANDOM_CHARACTERS).tempfile_in(lob_directory)?;
    let (mut file, path) = temporary_file.keep()?;
    file.write_all(content)?;

    output.extend_from_slice(path.as_os_str().as_bytes());
    Ok(())
}
