//! Tests that combine DDL parsing, layout detection, encoding and decoding.

use std::{env, fs, iter, path::PathBuf, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use proptest::{option, prelude::*, string::string_regex};
use serde_json::Value;
use tdferry_core::{Column, HiveType, Result, SourceType, convert::ColumnBuilder, render::ColumnView};

use crate::{
    codec::{RecordDecoder, RecordEncoder, RecordFraming, RecordLayout, RecordSplitter, WireType},
    file::{LayoutHints, TableDefinition},
};

const DATE_REGEX: &str = "[0-9]{3}[1-9]-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])";
const TIME_REGEX: &str = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]";
const OFFSET_REGEX: &str = r"(\+(0[0-9]|1[0-3])|-(0[0-9]|1[0-2])):[0-5][0-9]";
const LOB_REGEX: &str = "[a\né]{0,40}";
const MEBIBYTE: usize = 1 << 20;

/// The text of each value of a row, or `None` for NULL.
type Row = Vec<Option<String>>;

/// Returns a column type of every kind, each with a regular expression for its values.
fn list_types_with_regexes() -> Vec<(&'static str, String)> {
    let build_period_regex = |bound_regex: &str| format!(r"\('{bound_regex}', '{bound_regex}'\)");

    vec![
        ("BYTEINT", "-?[1-9][0-9]?".into()),
        ("SMALLINT", "-?[1-9][0-9]{3}".into()),
        ("INT", "-?[1-9][0-9]{8}".into()),
        ("BIGINT", "-?[1-8][0-9]{18}".into()),
        ("FLOAT", r"-?[1-9]\.[1-9]E-?[1-9][0-9]".into()),
        ("DEC(2,1)", r"-?[1-9]\.[0-9]".into()),
        ("DEC(4)", "-?[1-9][0-9]{3}".into()),
        ("DEC(9,2)", r"-?[1-9][0-9]{6}\.[0-9]{2}".into()),
        ("DEC(18,4)", r"-?[1-9][0-9]{13}\.[0-9]{4}".into()),
        ("DEC(38,10)", r"-?[1-9][0-9]{0,27}\.[0-9]{10}".into()),
        ("NUMBER", r"0|-?[1-9][0-9]{0,39}0{0,80}|-?0\.0{0,80}[0-9]{0,39}[1-9]".into()),
        ("NUMBER(5,2)", r"-?[1-9][0-9]{2}\.[0-9]{2}".into()),
        ("DATE", DATE_REGEX.into()),
        ("TIME(1) WITH TIME ZONE", format!(r"{TIME_REGEX}\.[0-9]{OFFSET_REGEX}")),
        ("TIMESTAMP(3)", format!(r"{DATE_REGEX} {TIME_REGEX}\.[0-9]{{0,2}}[1-9]")),
        ("CHAR(2)", "[a-zé ]{2}".into()),
        ("GRAPHIC(2)", "[東京 ]{2}".into()),
        ("VARCHAR(9)", "[a\n\0é😀 ]{0,9}".into()),
        ("BYTE(2)", "[a-z]{2}".into()),
        ("VARBYTE(9)", "[a\n\0]{0,9}".into()),
        ("INTERVAL YEAR", "-?[1-9]".into()),
        ("PERIOD(DATE)", build_period_regex(DATE_REGEX)),
        ("PERIOD(TIME(2))", build_period_regex(&format!(r"{TIME_REGEX}\.[0-9]{{2}}"))),
        ("PERIOD(TIME(0) WITH TIME ZONE)", build_period_regex(&format!("{TIME_REGEX}{OFFSET_REGEX}"))),
        ("PERIOD(TIMESTAMP)", build_period_regex(&format!(r"{DATE_REGEX} {TIME_REGEX}\.[0-9]{{6}}"))),
        (
            "PERIOD(TIMESTAMP(0) WITH TIME ZONE)",
            build_period_regex(&format!("{DATE_REGEX} {TIME_REGEX}{OFFSET_REGEX}")),
        ),
        ("CLOB", LOB_REGEX.into()),
        ("BLOB", LOB_REGEX.into()),
        ("JSON", LOB_REGEX.into()),
        ("XML", LOB_REGEX.into()),
    ]
}

/// Generates rows for [`TableFixture::with_every_type`].
fn generate_rows() -> impl Strategy<Value = Vec<Row>> {
    let row_strategy: Vec<_> = list_types_with_regexes()
        .iter()
        .map(|(_, regex)| option::weighted(0.8, string_regex(regex).unwrap()))
        .collect();

    proptest::collection::vec(row_strategy, 1..6)
}

/// A table and the layout of its records.
struct TableFixture {
    table: TableDefinition,
    columns: Vec<Column>,
    layout: RecordLayout,
}

impl TableFixture {
    fn new(ddl: &str, hints: &LayoutHints, file_head: &[u8]) -> Self {
        let table: TableDefinition = ddl.parse().unwrap();
        let columns = table.columns.iter().cloned().map(Column::from).collect();
        let layout = hints.detect_layout(&table, file_head).unwrap();

        Self { table, columns, layout }
    }

    fn with_every_type(framing: RecordFraming, lob_directory: Option<PathBuf>) -> Self {
        let definitions: Vec<_> = list_types_with_regexes()
            .iter()
            .enumerate()
            .map(|(index, (type_name, _))| format!("c{index} {type_name}"))
            .collect();
        let hints = LayoutHints { framing: Some(framing), lob_directory, ..LayoutHints::default() };

        Self::new(&format!("CREATE TABLE t ({})", definitions.join(", ")), &hints, &[])
    }

    /// Encodes `arrays`, and asserts that no row is skipped.
    fn encode_arrays(&self, arrays: &[ArrayRef]) -> Vec<u8> {
        let hive_types: Vec<_> = self.columns.iter().map(|column| column.hive_type).collect();
        let mut bytes = Vec::new();

        let skipped_rows = RecordEncoder::new(&self.layout, &hive_types).encode_rows(arrays, &mut bytes).unwrap();

        assert!(skipped_rows.is_empty(), "skipped rows {skipped_rows:?}");
        bytes
    }

    fn decode_records(&self, bytes: &[u8], block_bytes: usize) -> Result<Vec<RecordBatch>> {
        let source_fields: Vec<_> = (0..self.columns.len()).map(Some).collect();
        let mut splitter = RecordSplitter::new(bytes, self.layout.framing, block_bytes);
        let mut decoder = RecordDecoder::new(&self.layout, &self.columns, &source_fields, MEBIBYTE as u64);

        let mut batches = Vec::new();
        while let Some(block) = splitter.read_block()? {
            decoder.decode_block(&block, &mut |batch, _| {
                batches.push(batch);
                Ok(())
            })?;
        }
        Ok(batches)
    }

    fn format_rows(&self, arrays: &[ArrayRef]) -> Vec<Row> {
        let format_row = |row_index| {
            iter::zip(arrays, &self.columns)
                .map(|(array, column)| {
                    array.is_valid(row_index).then(|| ColumnView::new(array, column.hive_type).format_value(row_index))
                })
                .collect()
        };

        (0..arrays[0].len()).map(format_row).collect()
    }
}

/// Converts `rows` to an array for each of `columns`, and asserts that every value is valid.
fn build_arrays(columns: &[Column], rows: &[Row]) -> Vec<ArrayRef> {
    let mut arrays = Vec::new();
    let mut bad_values = Vec::new();

    for (column_index, column) in columns.iter().enumerate() {
        let mut builder = ColumnBuilder::new(column_index, column);
        builder.push_text(rows.iter().map(|row| row[column_index].as_deref().map(str::as_bytes)));
        arrays.push(builder.finish_array(&mut bad_values));
    }

    assert_eq!(bad_values, []);
    arrays
}

/// Overwrites a few short ranges of `bytes`, mostly with boundary values.
fn corrupt_bytes(bytes: &mut [u8], random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..9) {
        let start = random.usize(..bytes.len());
        let value = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
        let end = (start + random.usize(1..4).pow(2)).min(bytes.len());

        bytes[start..end].fill(value);
    }
}

/// Parses a JSON object into the values of `columns`.
fn parse_json_row(line: &str, columns: &[Column]) -> Row {
    let object: Value = serde_json::from_str(line).unwrap();

    columns
        .iter()
        .map(|column| match &object[&column.name] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            value => Some(value.to_string()),
        })
        .collect()
}

/// Asserts that the reference file `name` has `expected_framing`, decodes to its expected rows, and encodes to the same
/// bytes again.
fn assert_reference_file_round_trips(
    name: &str,
    fraction_digits: u8,
    character_set: &str,
    expected_framing: RecordFraming,
) {
    const BINARY_COLUMN: usize = 10;

    let directory = PathBuf::from(env::var("TDFERRY_REFERENCE_DIR").unwrap()).join("data/teradata/hive");
    let bytes = fs::read(directory.join(format!("{name}.bin"))).unwrap();
    let ddl = format!(
        "CREATE TABLE t (test_tinyint BYTEINT, test_smallint SMALLINT, test_int INTEGER, test_bigint BIGINT, \
         test_double FLOAT, test_decimal DECIMAL(15,2), test_date DATE, test_timestamp TIMESTAMP({fraction_digits}), \
         test_char CHAR(1) CHARACTER SET {character_set}, test_varchar VARCHAR(40), test_binary VARBYTE(500))"
    );
    let fixture = TableFixture::new(&ddl, &LayoutHints::default(), &bytes);
    assert_eq!(fixture.layout.framing, expected_framing);

    let json_lines = fs::read_to_string(directory.join(format!("{name}.expected.jsonl"))).unwrap();
    let expected_rows: Vec<Row> = json_lines.lines().map(|line| parse_json_row(line, &fixture.columns)).collect();
    let batch = fixture.decode_records(&bytes, MEBIBYTE).unwrap().remove(0);
    assert_eq!(batch.columns()[..BINARY_COLUMN], build_arrays(&fixture.columns[..BINARY_COLUMN], &expected_rows));

    // The expected binary values are hexadecimal digits without spaces.
    let actual_rows = fixture.format_rows(batch.columns());
    let actual_hex: Vec<_> =
        actual_rows.iter().map(|row| row[BINARY_COLUMN].as_ref().map(|hex| hex.replace(' ', ""))).collect();
    let expected_hex: Vec<_> = expected_rows.iter().map(|row| row[BINARY_COLUMN].clone()).collect();
    assert_eq!(actual_hex, expected_hex);
    assert_eq!(fixture.columns[BINARY_COLUMN].hive_type, HiveType::Binary);

    assert_eq!(fixture.encode_arrays(batch.columns()), bytes);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn every_type_round_trips_with_any_block_size(
        rows in generate_rows(),
        framing in prop::sample::select(&RecordFraming::ALL[..]),
        has_deferred_lobs: bool,
        block_bytes in 1..2000usize,
    ) {
        let temporary_directory = tempfile::tempdir().unwrap();
        let lob_directory = has_deferred_lobs.then(|| temporary_directory.path().to_owned());
        let fixture = TableFixture::with_every_type(framing, lob_directory.clone());
        let arrays = build_arrays(&fixture.columns, &rows);

        let bytes = fixture.encode_arrays(&arrays);
        let batches = fixture.decode_records(&bytes, block_bytes).unwrap();

        let decoded_rows: Vec<_> = batches.iter().flat_map(|batch| fixture.format_rows(batch.columns())).collect();
        prop_assert_eq!(decoded_rows, fixture.format_rows(&arrays));

        // Detection may report an ambiguity, but must never return a wrong layout.
        let hints = LayoutHints { lob_directory, ..LayoutHints::default() };
        match hints.detect_layout(&fixture.table, &bytes) {
            Ok(detected_layout) => prop_assert_eq!(detected_layout, fixture.layout),
            Err(error) => prop_assert!(error.message().contains("more than one")),
        }
    }

    #[test]
    fn corrupt_records_never_panic(
        rows in generate_rows(),
        framing in prop::sample::select(&RecordFraming::ALL[..]),
        seed: u64,
    ) {
        const BLOCK_BYTES: usize = 999;
        let round_count = env::var("TDFERRY_FUZZ_ROUNDS").map_or(40, |value| value.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        let fixture = TableFixture::with_every_type(framing, None);
        let valid_bytes = fixture.encode_arrays(&build_arrays(&fixture.columns, &rows));

        prop_assert!(fixture.decode_records(&valid_bytes[..valid_bytes.len() - 1], BLOCK_BYTES).is_err());

        for _ in 0..round_count {
            let mut bytes = valid_bytes.clone();
            corrupt_bytes(&mut bytes, &mut random);

            let batches = fixture.decode_records(&bytes, BLOCK_BYTES).unwrap_or_default();
            prop_assert!(batches.iter().map(RecordBatch::num_rows).sum::<usize>() <= rows.len());

            let _ = LayoutHints::default().detect_layout(&fixture.table, &bytes);
        }
    }
}

#[test]
fn row_with_an_oversized_value_is_skipped() {
    let layout = RecordLayout::from_wire_types(vec![WireType::Varchar(3)]).unwrap();
    let hive_types = [SourceType::Varchar(9).to_default_hive_type()];
    let array: ArrayRef = Arc::new(StringArray::from(vec![Some("abc"), Some("abcd"), None]));
    let mut bytes = Vec::new();

    let skipped_rows = RecordEncoder::new(&layout, &hive_types).encode_rows(&[array], &mut bytes).unwrap();

    assert_eq!(bytes, b"\x06\0\0\x03\0abc\n\x03\0\x80\0\0\n");
    assert_eq!(skipped_rows, [1]);
}

#[test]
#[ignore = "needs TDFERRY_REFERENCE_DIR"]
fn real_files_round_trip() {
    assert_reference_file_round_trips("formatted_64kb", 0, "LATIN", RecordFraming::Formatted);
    assert_reference_file_round_trips("formatted4_1mb", 6, "UNICODE", RecordFraming::Formatted4);
}
