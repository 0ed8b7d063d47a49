//! Generates random tables that exercise the edge cases of the encoders.

use std::{fs::File, sync::Arc};

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Int8Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use fastrand::Rng;
use tdferry_core::{Column, SourceType, build_arrow_schema, decimal::POWERS_OF_TEN};

use crate::{
    calendar::Calendar, compression::codec::Codec, encode::WriterResources, file_format::FileFormat, layout::FileLayout,
};

/// The maximum offset from 1970, in microseconds, that keeps a timestamp after the year 1.
const MAX_TIMESTAMP_MICROS: i64 = 60_000_000_000_000_000;
/// The last second of 1969, most of which ORC cannot store.
const LAST_SECOND_OF_1969: std::ops::Range<i64> = -1_000_000..0;

/// How each value of a run is derived from the previous value.
#[derive(Clone, Copy)]
enum RunPattern {
    Constant,
    FixedStep,
    Ascending,
    Descending,
    MostlyConstant,
    Random,
}

impl RunPattern {
    const ALL: [Self; 6] =
        [Self::Constant, Self::FixedStep, Self::Ascending, Self::Descending, Self::MostlyConstant, Self::Random];
}

/// Writes a random table in batches of a random size, and returns the table and the file.
pub fn write_random_table(
    seed: u64,
    row_count: usize,
    layout: FileLayout,
    codec: Codec,
    memory_limit: usize,
) -> (RecordBatch, File) {
    let mut random = Rng::with_seed(seed);
    let (columns, table) = generate_table(&mut random, row_count);

    let file = tempfile::tempfile().unwrap();
    let format = FileFormat { calendar: Calendar::Proleptic, ..FileFormat::new(layout, Some(codec), false).unwrap() };
    let resources = WriterResources { memory_limit, thread_count: 1 + seed as usize % 3 };
    let mut writer = format.create_writer(&columns, Box::new(file.try_clone().unwrap()), resources).unwrap();

    let batch_rows = random.usize(50..12_000);
    for first_row in (0..row_count).step_by(batch_rows) {
        writer.append_batch(&table.slice(first_row, batch_rows.min(row_count - first_row))).unwrap();
    }

    assert_eq!(writer.finish_file().unwrap().bytes, file.metadata().unwrap().len());
    (table, file)
}

fn generate_table(random: &mut Rng, row_count: usize) -> (Vec<Column>, RecordBatch) {
    let mut generate_values = || generate_nullable_integers(random, row_count).into_iter();
    let to_decimal = |value: i64| i128::from(value) * i128::from(value.rotate_left(7)) % POWERS_OF_TEN[38];
    let to_micros =
        |value: i64| Some(value % MAX_TIMESTAMP_MICROS).filter(|micros| !LAST_SECOND_OF_1969.contains(micros));
    let to_text = |value: i64| format!("{value:é<width$}", width = (value & 31) as usize);

    let decimals: Decimal128Array = generate_values().map(|value| value.map(to_decimal)).collect();
    let big_integers: Int64Array = generate_values().collect();
    let tiny_integers: Int8Array = generate_values().map(|value| Some(value? as i8)).collect();
    let booleans: BooleanArray = generate_values().map(|value| Some(value? & 1 == 1)).collect();
    let timestamps: TimestampMicrosecondArray = generate_values().map(|value| to_micros(value?)).collect();
    let strings: StringArray = generate_values().map(|value| value.map(to_text)).collect();
    let unique_strings: StringArray = (0..row_count).map(|row| Some(row.to_string())).collect();

    let typed_arrays: [(SourceType, ArrayRef); 7] = [
        (SourceType::BigInt, Arc::new(big_integers)),
        (SourceType::ByteInt, Arc::new(tiny_integers)),
        (SourceType::Boolean, Arc::new(booleans)),
        (SourceType::from_precision_and_scale(38, 10), Arc::new(decimals)),
        (SourceType::Timestamp(6), Arc::new(timestamps)),
        (SourceType::Varchar(99), Arc::new(strings)),
        (SourceType::Varchar(99), Arc::new(unique_strings)),
    ];

    let mut columns = Vec::new();
    let mut arrays = Vec::new();
    for (column_index, (source_type, array)) in typed_arrays.into_iter().enumerate() {
        columns.push(Column::new(&format!("c{column_index}"), source_type));
        arrays.push(array);
    }

    let table = RecordBatch::try_new(build_arrow_schema(&columns), arrays).unwrap();
    (columns, table)
}

/// Returns integers of which none, few, most or all are NULL.
fn generate_nullable_integers(random: &mut Rng, value_count: usize) -> Vec<Option<i64>> {
    let nulls_per_256 = random.choice([0, 0, 30, 250, 256]).unwrap();
    let values = generate_integers(random, value_count);
    values.into_iter().map(|value| (random.u16(..256) >= nulls_per_256).then_some(value)).collect()
}

/// Returns runs of every pattern and bit width, which include the extreme values.
fn generate_integers(random: &mut Rng, value_count: usize) -> Vec<i64> {
    let mut values = Vec::new();

    while values.len() < value_count {
        let shift = random.u32(0..64);
        let run_length = random.choice([1, 2, 3, 11, 17, 512, 1500]).unwrap();
        let mut value = [0, i64::MIN, i64::MAX, random.i64(..) >> shift][random.usize(..4)];
        let pattern = random.choice(RunPattern::ALL).unwrap();
        let step = random.i64(..) >> shift;

        for _ in 0..run_length {
            value = match pattern {
                RunPattern::Constant => value,
                RunPattern::FixedStep => value.wrapping_add(step),
                RunPattern::Ascending => value.saturating_add(random.i64(0..2)),
                RunPattern::Descending => value.saturating_sub(random.i64(0..) >> shift),
                RunPattern::MostlyConstant if random.u8(..) > 12 => value,
                RunPattern::MostlyConstant | RunPattern::Random => random.i64(..) >> shift,
            };
            values.push(value);
        }
    }

    values.truncate(value_count);
    values
}
