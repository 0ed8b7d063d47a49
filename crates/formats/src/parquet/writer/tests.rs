//! Reads the writer's output with the `parquet` crate, whose decoders share no code with the encoders.
//!
//! The scenarios use the readers of Spark and Arrow C++.

use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use proptest::prelude::*;

use crate::{compression::codec::Codec, layout::FileLayout, test_table::write_random_table};

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..ProptestConfig::with_cases(12) })]
    #[test]
    fn independent_reader_returns_every_value(
        seed: u64,
        row_count in 0..45_000usize,
        memory_limit in prop::sample::select(&[100 << 10, 64 << 20]),
        codec in prop::sample::select(&[Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd]),
    ) {
        let (table, file) = write_random_table(seed, row_count, FileLayout::Parquet, codec, memory_limit);
        let options = ArrowReaderOptions::new().with_schema(table.schema());
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap();

        let mut first_row = 0;
        for batch in builder.build().unwrap().map(Result::unwrap) {
            let expected_batch = table.slice(first_row, batch.num_rows());
            prop_assert!(batch.columns() == expected_batch.columns(), "from row {first_row}");
            first_row += batch.num_rows();
        }
        prop_assert_eq!(first_row, row_count);
    }
}
