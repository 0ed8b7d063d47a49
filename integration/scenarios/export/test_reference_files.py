"""Exports of files that released versions of Hive, Impala, Spark and Sqoop wrote.

The files are in TDFERRY_REFERENCE_DIR. test_generated_files.py covers the same behaviour without that directory.
"""

from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from harness.rows import format_value
from harness.sql import generate_unique_name

HIVE_COLUMNS = "i int, s text, c char(4), b bytea, d decimal(9,2), f float8, o boolean, dt date, ts timestamp"
HIVE_ROWS = [
    (None,) * 9,
    ("1", "héllo", "ab", "00ff10", "1.50", "10000000000.0", "True", "2020-01-02", "2020-01-02 03:04:05.120000"),
    ("-300", "", "abcd", "", "-0.01", "nan", "False", "1969-12-31", "1969-12-31 23:59:58.500000"),
]
BINARY_RCFILE_ROWS = [
    *HIVE_ROWS[:2],
    ("-300", "", "abcd", "01", "-0.01", "nan", "False", "1969-12-31", "1969-12-31 23:59:58.500000"),
    ("-300", "x", "abcd", "01", "-0.01", "nan", "False", "1969-12-31", "1970-01-01 00:00:00"),
]


@pytest.fixture
def hive_directory(reference_directory):
    return reference_directory / "data" / "hive"


@pytest.mark.parametrize(
    ("file_name", "expected_rows"),
    [
        ("hive23.avro", HIVE_ROWS),
        ("hive23.parquet", HIVE_ROWS),
        ("hive23.seq", HIVE_ROWS),
        ("hive23.txt", HIVE_ROWS),
        ("hive23_text.rc", HIVE_ROWS),
        ("hive23_binary.rc", BINARY_RCFILE_ROWS),
    ],
)
def test_export_loads_values_that_hive_wrote(postgres, hive_directory, file_name, expected_rows):
    table = postgres.create_table(HIVE_COLUMNS)

    postgres.run_export(table, hive_directory / "generated" / file_name, "--input-time-zone", "America/Los_Angeles")

    assert postgres.read_rows(table) == expected_rows


def count_values(texts, arrow_type):
    """Counts each value. Decimals are compared numerically, because their scales may differ."""
    if pa.types.is_decimal(arrow_type):
        return Counter(None if text is None else Decimal(text) for text in texts)
    return Counter(texts)


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("orc/TestOrcFile.testSnappy.orc", None),
        ("orc/TestOrcFile.testDate1900.orc", None),
        ("orc/decimal.orc", None),
        ("orc/alltypes_non_acid.orc", ["id", "bool_col", "bigint_col", "double_col", "string_col", "timestamp_col"]),
        ("orc/TestOrcFile.test1.orc", ["boolean1", "byte1", "long1", "double1", "bytes1", "string1"]),
        ("orc/TestOrcFile.emptyFile.orc", ["int1", "string1"]),
        ("orc/orc-file-11-format.orc", ["short1", "long1", "string1"]),
        ("parquet/alltypes_plain.parquet", ["id", "bool_col", "double_col", "string_col", "timestamp_col"]),
        ("parquet/hadoop_lz4_compressed.parquet", None),
    ],
)
def test_export_loads_same_values_as_arrow_reads(postgres, hive_directory, path, columns):
    read_table = pyarrow.orc.read_table if path.endswith(".orc") else pyarrow.parquet.read_table
    expected_data = read_table(hive_directory / path, columns=columns)
    flags = ["--columns", ",".join(columns)] if columns else []

    rows = postgres.export_to_new_table(hive_directory / path, *flags)

    for index, column in enumerate(expected_data.columns):
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us"))
        expected_counts = count_values([format_value(value) for value in column.to_pylist()], column.type)
        assert count_values([row[index] for row in rows], column.type) == expected_counts


@pytest.mark.parametrize("path", ["orc/hive2_pre_gregorian.orc", "parquet/hive2_pre_gregorian.parquet"])
def test_export_reads_hive_2_dates_in_hybrid_calendar(postgres, hive_directory, path):
    rows = postgres.export_to_new_table(hive_directory / path)

    assert rows[:2] == [("1582-10-04",), ("1582-10-15",)]


def test_export_applies_legacy_offsets_of_writer_time_zone(postgres, hive_directory):
    dates = [f"{year}-01-01" for year in [1900, 1910, 1935, 1940, 1942, 1944]] + ["1969-01-29", "2000-01-01"]

    rows = postgres.export_to_new_table(hive_directory / "parquet/hive_kuala_lumpur_legacy.parquet")

    assert rows == [(f"{date} 00:00:00",) for date in dates]


def test_export_keeps_all_digits_of_hive_0_11_decimal(postgres, hive_directory):
    rows = postgres.export_to_new_table(hive_directory / "orc/orc-file-11-format.orc", "--columns", "decimal1")

    # Apache's C++ reader truncates this value to six decimal places.
    assert rows[0][0].startswith("12345678.6547456")


def test_export_reads_avro_date(postgres, hive_directory):
    assert ("1970-01-02",) in postgres.export_to_new_table(hive_directory / "avro/date_tbl.avro")


def test_export_rejects_only_out_of_range_int96_timestamp(postgres, hive_directory):
    reject_flags = ["--max-errors", 1, "--reject-dir", f"file://{postgres.output_directory}/rejects"]

    rows = postgres.export_to_new_table(hive_directory / "parquet/int96_from_spark.parquet", *reject_flags)

    assert ("9999-12-31 03:00:00",) in rows
    assert ("2024-01-01 20:34:56.123456",) in rows
    assert postgres.report["rows_rejected"] == 1


def test_summary_suggests_time_zone_flag_for_file_without_zone(postgres, hive_directory):
    postgres.export_to_new_table(hive_directory / "generated/hive23.parquet")

    assert "--input-time-zone" in postgres.last_result.stdout


@pytest.mark.parametrize(
    ("file_name", "expected_values"),
    [
        ("uncompressed.sequencefile", ["Hope", "Practice"]),
        ("record_compressed_zlib.sequencefile", ["Hope", "Practice"]),
        ("block_compressed_gzip.sequencefile", ["Hope", "Practice"]),
        ("block_compressed_snappy.sequencefile", ["Hope", "Practice"]),
        ("simple.seq", ["value0", "value1"]),
    ],
)
def test_export_reads_sequence_file_in_each_codec(postgres, hive_directory, file_name, expected_values):
    table = postgres.create_table("v text")

    postgres.run_export(table, hive_directory / "sequence" / file_name)

    assert postgres.read_rows(table) == [(value,) for value in expected_values]


def test_export_fails_on_rcfile_with_other_column_count(postgres, hive_directory):
    error = postgres.assert_export_fails(postgres.create_table("v text"), hive_directory / "rc/oldrcfile.rc")

    assert "columns, expected 1" in error


def test_export_rejects_nested_field(teradata, hive_directory):
    table = teradata.create_table("int1 INTEGER, middle VARCHAR(99)")

    error = teradata.assert_export_fails(
        table, hive_directory / "orc/TestOrcFile.test1.orc", "--columns", "int1,middle"
    )

    assert "middle is nested" in error
    assert "--columns" in error


@pytest.mark.parametrize(
    ("file_name", "enclose_flag"),
    [
        ("enclosed-escaped.txt", "--input-enclosed-by"),
        ("optionally-enclosed-escaped.txt", "--input-optionally-enclosed-by"),
    ],
)
def test_export_loads_sqoop_text_with_sqoop_flags(postgres, reference_directory, file_name, enclose_flag):
    case_directory = reference_directory / "cases" / "sqoop-output"
    source = generate_unique_name("golden")
    postgres.execute_sql((case_directory / "table.sql").read_text().replace("golden", source))
    # Sqoop drops the fraction of a TIME, and writes the string "null" as it writes NULL.
    postgres.execute_sql(f"UPDATE {source} SET tm = CAST(left(CAST(tm AS text), 8) AS time), s = nullif(s, 'null')")
    copy = postgres.create_empty_copy(source)
    input_file = postgres.write_input_file((case_directory / file_name).read_bytes(), "part-m-00000")

    postgres.run_export(copy, input_file, enclose_flag, '"', "--input-escaped-by", "\\\\")

    assert postgres.read_rows(copy) == postgres.read_rows(source)
