//! Reads the writer's output with orc-rust, which shares no code with it. The scenarios use the Java and C++ readers.

use orc_rust::{ArrowReaderBuilder, schema::TimestampPrecision};
use proptest::prelude::*;

use crate::{compression::codec::Codec, layout::FileLayout, test_table::write_random_table};

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..ProptestConfig::with_cases(24) })]
    #[test]
    fn independent_reader_returns_every_value(
        seed: u64,
        row_count in 0..25_000usize,
        memory_limit in prop::sample::select(&[100 << 10, 64 << 20]),
        codec in prop::sample::select(&[Codec::None, Codec::Zlib, Codec::Snappy, Codec::Lz4, Codec::Zstd]),
    ) {
        let (table, file) = write_random_table(seed, row_count, FileLayout::Orc, codec, memory_limit);
        let builder = ArrowReaderBuilder::try_new(file).unwrap();

        let mut first_row = 0;
        for batch in builder.with_timestamp_precision(TimestampPrecision::Microsecond).build().map(Result::unwrap) {
            for (column_index, array) in batch.columns().iter().enumerate() {
                let expected_array = table.column(column_index).slice(first_row, batch.num_rows());
                prop_assert!(*array == expected_array, "column {column_index}");
            }
            first_row += batch.num_rows();
        }
        prop_assert_eq!(first_row, row_count);
    }
}
