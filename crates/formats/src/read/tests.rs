//! Reads the output of this crate's writers, in splits and after corruption. The scenarios read other writers' files.

use std::{
    io::{Read, Seek},
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering},
};

use arrow_array::{ArrayRef, RecordBatch};
use fastrand::Rng;
use proptest::prelude::*;
use tdferry_core::{HiveType, render::ColumnView};

use super::*;
use crate::{
    dialect::{ReaderConvention, TextDialect, TextFlags},
    layout::FileLayout,
    test_table::write_random_table,
};

/// The row count at which reading is cancelled, because a corrupt file can declare any number of rows.
const MAX_ROW_COUNT: usize = 1 << 20;
const WRITER_MEMORY_BYTES: usize = 100 << 10;
const DEFAULT_CORRUPTION_ROUNDS: usize = 20;

/// A random table and the file to which it was written.
struct TestFile {
    table: RecordBatch,
    layout: FileLayout,
    codec: Codec,
    bytes: Vec<u8>,
}

impl TestFile {
    fn new(seed: u64, row_count: usize, layout: FileLayout, codec: Codec) -> Self {
        let (table, mut file) = write_random_table(seed, row_count, layout.clone(), codec, WRITER_MEMORY_BYTES);
        let mut bytes = Vec::new();
        file.rewind().unwrap();
        file.read_to_end(&mut bytes).unwrap();

        Self { table, layout, codec, bytes }
    }

    fn build_read_options(&self) -> ReadOptions {
        let text_rules = match self.layout.get_dialect() {
            Some(dialect) => TextParseRules::new(dialect.clone(), TextProducer::Exact),
            None => TextParseRules::new_for_comma_separated(TextProducer::Exact),
        };

        ReadOptions {
            text_rules,
            field_types: self.table.columns().iter().map(get_hive_type).collect(),
            has_binary_cells: None,
            zone: ZoneId::UTC,
            calendar: None,
            batch_bytes: 1 << 20,
        }
    }

    /// Reads `file`, a variant of this file, in up to `max_split_count` splits. Returns each column's values as text.
    fn read_columns(&self, file: impl InputFile + 'static, max_split_count: u64) -> Result<Vec<Vec<Option<String>>>> {
        let file_length = file.get_length();
        let source = SourceFile::open(Arc::new(file), &format!("part{}", self.codec.get_extension()), None)?;
        let options = self.build_read_options();
        let split_count = if source.is_splittable(&options.text_rules) { max_split_count } else { 1 };

        let field_count = match source.read_fields()? {
            Some(fields) => fields.iter().take_while(|field| field.hive_type.is_some()).count(),
            None => self.table.num_columns(),
        };
        let projection: Vec<_> =
            (0..field_count).map(|field_index| ProjectedField { field_index, should_keep_utc: false }).collect();

        let mut columns = vec![Vec::new(); field_count];
        let mut collect_batch = |batch: DecodedBatch| {
            for (column, array) in columns.iter_mut().zip(&batch.arrays) {
                column.extend(format_values(array));
            }
            if columns.first().is_some_and(|column| column.len() > MAX_ROW_COUNT) {
                return Err(Error::new_cancelled());
            }
            Ok(())
        };

        for split_index in 0..split_count {
            let byte_range = file_length * split_index / split_count..file_length * (split_index + 1) / split_count;
            source.read_split(
                &ReadRequest { options: &options, byte_range, projection: &projection },
                &mut collect_batch,
            )?;
        }
        Ok(columns)
    }
}

fn choose_layout() -> impl Strategy<Value = FileLayout> {
    let build_dialect = |convention| TextDialect::new_for_hive(&TextFlags::default(), convention).unwrap();

    prop::sample::select(vec![
        FileLayout::Text(build_dialect(ReaderConvention::HiveLines)),
        FileLayout::Sequence(build_dialect(ReaderConvention::HiveRecords)),
        FileLayout::RcFile(build_dialect(ReaderConvention::HiveRecords)),
        FileLayout::RcBinary,
        FileLayout::Avro,
        FileLayout::Orc,
        FileLayout::Parquet,
    ])
}

fn choose_codec() -> impl Strategy<Value = Codec> {
    prop::sample::select(&[Codec::None, Codec::Gzip, Codec::Snappy, Codec::Zstd])
}

fn get_hive_type(array: &ArrayRef) -> HiveType {
    convert_arrow_type(array.data_type()).unwrap()
}

fn format_values(array: &ArrayRef) -> Vec<Option<String>> {
    let cells = ColumnView::new(array, get_hive_type(array));
    (0..array.len()).map(|row| array.is_valid(row).then(|| cells.format_value(row))).collect()
}

/// Returns a copy of `original` that is truncated or has up to three bytes overwritten.
fn corrupt_bytes(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    if random.u8(..4) == 0 {
        bytes.truncate(random.usize(1..original.len()));
        return bytes;
    }

    for _ in 0..random.usize(1..4) {
        let replacements = [0, 0x7f, 0x80, 0xff, random.u8(..)];
        bytes[random.usize(..original.len())] = random.choice(replacements).unwrap();
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..ProptestConfig::with_cases(28) })]
    #[test]
    fn splits_return_each_row_exactly_once(
        seed: u64,
        row_count in 1..9000usize,
        layout in choose_layout(),
        codec in choose_codec(),
        split_count in 1..9u64,
    ) {
        let file = TestFile::new(seed, row_count, layout, codec);
        let columns = file.read_columns(file.bytes.clone(), split_count).unwrap();

        for (values, expected_array) in columns.iter().zip(file.table.columns()) {
            // Text encodes binary values, binary RCFile cells cannot be empty, and Avro drops microseconds.
            let is_lossless = match get_hive_type(expected_array) {
                HiveType::Binary => file.layout.get_dialect().is_none() && file.layout != FileLayout::RcBinary,
                HiveType::Timestamp => file.layout != FileLayout::Avro,
                _ => true,
            };

            prop_assert_eq!(values.len(), row_count);
            prop_assert!(!is_lossless || *values == format_values(expected_array), "{}", expected_array.data_type());
        }
    }

    #[test]
    fn corrupt_file_never_causes_a_panic(seed: u64, layout in choose_layout(), codec in choose_codec()) {
        let file = TestFile::new(seed, 40, layout, codec);
        let mut random = Rng::with_seed(seed);
        let round_count =
            std::env::var("TDFERRY_FUZZ_ROUNDS").map_or(DEFAULT_CORRUPTION_ROUNDS, |text| text.parse().unwrap());

        for _ in 0..round_count {
            // Both rows and an error are acceptable, because not all corruption is detectable. A panic fails the test.
            let _ = file.read_columns(corrupt_bytes(&file.bytes, &mut random), 2);
        }
    }
}

/// A file that panics on the read with the index `failing_read_index`.
struct PanickingFile {
    bytes: Vec<u8>,
    failing_read_index: usize,
    read_count: Arc<AtomicUsize>,
}

impl InputFile for PanickingFile {
    fn get_length(&self) -> u64 {
        self.bytes.get_length()
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        assert_ne!(self.read_count.fetch_add(1, Ordering::Relaxed), self.failing_read_index, "injected panic");
        InputFile::read_range(&self.bytes, range)
    }
}

#[test]
fn panic_in_any_read_of_a_parquet_file_is_not_reported_as_corruption() {
    let file = TestFile::new(1, 40, FileLayout::Parquet, Codec::None);

    // The later reads happen in callbacks from the `parquet` crate.
    for failing_read_index in 0.. {
        let read_count = Arc::new(AtomicUsize::new(0));
        let input = PanickingFile { bytes: file.bytes.clone(), failing_read_index, read_count: read_count.clone() };
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| file.read_columns(input, 1)));

        if read_count.load(Ordering::Relaxed) <= failing_read_index {
            assert!(matches!(result, Ok(Ok(_))));
            break;
        }
        assert!(result.is_err(), "the panic in read {failing_read_index} was caught");
    }
}

#[test]
#[should_panic(expected = "bug in the sink")]
fn panic_in_the_sink_is_not_reported_as_corruption() {
    let file = TestFile::new(1, 40, FileLayout::Parquet, Codec::None);
    let options = file.build_read_options();
    let projection = [ProjectedField { field_index: 0, should_keep_utc: false }];
    let request = ReadRequest { options: &options, byte_range: 0..file.bytes.get_length(), projection: &projection };

    let source = SourceFile::open(Arc::new(file.bytes), "part", None).unwrap();
    let _ = source.read_split(&request, &mut |_| panic!("bug in the sink"));
}
