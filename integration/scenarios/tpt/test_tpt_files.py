"""Imports, without a database, of files in the record formats of FastExport and TPT."""

import gzip
import json
import struct
import zlib
from datetime import date
from decimal import Decimal

import pytest

from harness.output_files import FORMAT_FLAGS, read_arrow_table, read_part_bytes
from harness.spark import create_hive_table
from harness.sql import generate_unique_name

# No driver can be loaded, so these imports cannot depend on a database.
OFFLINE_OPTIONS = {"connect": "", "TDFERRY_ODBC_DRIVER": "none"}
DDL = "CREATE TABLE t (id INTEGER, c CHAR(2), d DATE, v VARCHAR(5))"
ALL_TYPES_DDL = """CREATE MULTISET TABLE db.sample ,NO FALLBACK (test_tinyint BYTEINT, test_smallint SMALLINT,
test_int INTEGER, test_bigint BIGINT, test_double FLOAT, test_decimal DECIMAL(15,2), test_date DATE FORMAT 'YY/MM/DD',
test_timestamp TIMESTAMP({precision}), test_char CHAR(1) CHARACTER SET {charset}, test_varchar VARCHAR(40),
test_binary VARBYTE(500));"""


def build_source_flags(standin, path, ddl):
    return ["--from-tpt-file", f"file://{path}", "--table-ddl", standin.write_input_file(ddl, "t.sql")]


def import_tpt_file(standin, path, ddl, *flags):
    return standin.run_import(*build_source_flags(standin, path, ddl), *flags, **OFFLINE_OPTIONS)


def assert_tpt_import_fails(standin, path, ddl):
    return standin.assert_import_fails(*build_source_flags(standin, path, ddl), **OFFLINE_OPTIONS)


def frame_records(*records, length_format="<H", end_marker=b"\n"):
    """Prefixes each record with its length, and appends an end-of-record marker."""
    return b"".join(struct.pack(length_format, len(record)) + record + end_marker for record in records)


def encode_variable_length(value):
    return struct.pack("<H", len(value)) + value


def encode_record(row_id, null_indicators=b"\0", char_field=b"ab  ", date_field=b"\x07\xb2\x01\0", text=b"x\n"):
    """Encodes a row of the table in DDL. The default date is 1911-11-11."""
    return null_indicators + struct.pack("<i", row_id) + char_field + date_field + encode_variable_length(text)


def remove_zero_fraction(timestamp):
    return None if timestamp is None else timestamp.removesuffix(".000000")


def assert_spark_reads_rows_in_every_format(standin, spark, input_files, ddl, expected_rows):
    """Imports `input_files` in turn into each output format, and compares what Spark reads with `expected_rows`."""
    select_items = []
    for name in expected_rows[0]:
        if name in ["test_decimal", "test_date", "test_timestamp"]:
            select_items.append(f"CAST({name} AS STRING) AS {name}")
        elif name == "test_binary":
            select_items.append(f"lower(hex({name})) AS {name}")
        else:
            select_items.append(name)

    for index, format_flag in enumerate(FORMAT_FLAGS):
        input_file = input_files[index % len(input_files)]
        flags = [format_flag, "--hive-import", "--hive-table", generate_unique_name("h"), "--calendar", "hybrid"]

        table = create_hive_table(spark, import_tpt_file(standin, input_file, ddl, *flags))

        rows = [row.asDict() for row in spark.table(table).selectExpr(*select_items).collect()]
        for row in rows:
            # In Avro, a TIMESTAMP(6) is a string that always has six fractional digits.
            row["test_timestamp"] = remove_zero_fraction(row["test_timestamp"])
        assert rows == expected_rows, format_flag


@pytest.mark.parametrize(
    ("name", "compressed_file_name", "precision", "charset"),
    [
        ("formatted_64kb", "teradata_binary_table.deflate", 0, "LATIN"),
        ("formatted4_1mb", "td_data_with_1mb_rowsize.teradata.gz", 6, "UNICODE"),
    ],
)
def test_spark_reads_reference_file_in_every_format(
    standin, reference_directory, spark, name, compressed_file_name, precision, charset
):
    directory = reference_directory / "data" / "teradata" / "hive"
    expected_rows = [json.loads(line) for line in (directory / f"{name}.expected.jsonl").read_text().splitlines()]
    for row in expected_rows:
        # The expected file has the CHAR(1) values padded to their export width.
        if row["test_char"]:
            row["test_char"] = row["test_char"][0]
        row["test_timestamp"] = remove_zero_fraction(row["test_timestamp"])
    input_files = [directory / f"{name}.bin", directory / compressed_file_name]
    ddl = ALL_TYPES_DDL.format(precision=precision, charset=charset)

    assert_spark_reads_rows_in_every_format(standin, spark, input_files, ddl, expected_rows)


GENERATED_ROWS = [
    {
        "test_tinyint": -128,
        "test_smallint": 32767,
        "test_int": -2147483648,
        "test_bigint": 9223372036854775807,
        "test_double": -2.5e-100,
        "test_decimal": "-9999999999999.99",
        "test_date": "1899-12-31",
        "test_timestamp": "1969-12-31 23:59:58",
        "test_char": "é",
        "test_varchar": 'a,"b"\n東京',
        "test_binary": "000a0dff",
    },
    {
        "test_tinyint": 0,
        "test_smallint": -1,
        "test_int": 10,
        "test_bigint": 0,
        "test_double": 0.1,
        "test_decimal": "0.05",
        "test_date": "9999-12-31",
        "test_timestamp": "2024-02-29 12:34:56",
        "test_char": "x",
        "test_varchar": "",
        "test_binary": "7f",
    },
]


def encode_all_types_record(row, precision, char_width):
    """Encodes a row of the table in ALL_TYPES_DDL, without its null indicators, for a UTF8 session."""
    day = date.fromisoformat(row["test_date"])
    fixed_fields = struct.pack(
        "<bhiqdqi",
        row["test_tinyint"],
        row["test_smallint"],
        row["test_int"],
        row["test_bigint"],
        row["test_double"],
        int(Decimal(row["test_decimal"]) * 100),
        (day.year - 1900) * 10_000 + day.month * 100 + day.day,
    )
    fraction = "." + "0" * precision if precision else ""
    return (
        fixed_fields
        + (row["test_timestamp"] + fraction).encode()
        + row["test_char"].encode().ljust(char_width)
        + encode_variable_length(row["test_varchar"].encode())
        + encode_variable_length(bytes.fromhex(row["test_binary"]))
    )


@pytest.mark.parametrize(
    ("length_format", "extension", "compress", "precision", "charset", "char_width"),
    [("<H", "deflate", zlib.compress, 0, "LATIN", 2), ("<I", "gz", gzip.compress, 6, "UNICODE", 3)],
    ids=["64 KB rows", "1 MB rows"],
)
def test_spark_reads_generated_file_in_every_format(
    standin, spark, length_format, extension, compress, precision, charset, char_width
):
    first_record, second_record = [encode_all_types_record(row, precision, char_width) for row in GENERATED_ROWS]
    # The indicator bits of the third record mark all eleven fields as NULL, regardless of their bytes.
    records = [b"\0\0" + first_record, b"\0\0" + second_record, b"\xff\xe0" + second_record]
    content = frame_records(*records, length_format=length_format)
    input_files = [
        standin.write_input_file(content, "rows.bin"),
        standin.write_input_file(compress(content), f"rows.{extension}"),
    ]
    ddl = ALL_TYPES_DDL.format(precision=precision, charset=charset)
    expected_rows = [*GENERATED_ROWS, dict.fromkeys(GENERATED_ROWS[0])]

    assert_spark_reads_rows_in_every_format(standin, spark, input_files, ddl, expected_rows)


@pytest.mark.parametrize(
    ("record_options", "frame_options"),
    [
        pytest.param({}, {}, id="formatted"),
        pytest.param({}, {"end_marker": b"\r\n"}, id="CRLF marker"),
        pytest.param({}, {"length_format": "<I"}, id="four-byte length"),
        pytest.param({}, {"end_marker": b""}, id="no marker"),
        pytest.param({}, {"length_format": "<I", "end_marker": b""}, id="four-byte length and no marker"),
        pytest.param({"null_indicators": b""}, {}, id="no indicators"),
        pytest.param({"char_field": b"ab"}, {}, id="one byte per character"),
        pytest.param({"char_field": b"ab    "}, {}, id="three bytes per character"),
        pytest.param({"date_field": b"1911-11-11"}, {}, id="ANSI date"),
    ],
)
def test_import_detects_each_record_layout(standin, record_options, frame_options):
    content = frame_records(encode_record(1, **record_options), encode_record(2, **record_options), **frame_options)

    target = import_tpt_file(standin, standin.write_input_file(content), DDL)

    assert read_part_bytes(target) == b'1,ab,1911-11-11,"x\n"\n2,ab,1911-11-11,"x\n"\n'


def test_import_reads_directory_with_column_list_and_encoding(standin):
    cp1252_record = encode_record(1, char_field=b"\xe9 ", text=b"\x80")
    # These indicator bits mark the second and fourth fields as NULL.
    null_record = encode_record(2, null_indicators=b"\x50", char_field=b"  ")
    directory = standin.write_input_file(b"", "part-0").parent
    (directory / "part-1").write_bytes(frame_records(cp1252_record))
    (directory / "part-2.gz").write_bytes(gzip.compress(frame_records(null_record)))
    flags = ["--tpt-file-encoding", "cp1252", "--columns", "V,id,c", "--as-orcfile"]

    error = assert_tpt_import_fails(standin, directory, DDL)
    target = import_tpt_file(standin, directory, DDL, *flags)

    assert "not valid Unicode" in error
    rows = read_arrow_table(target).sort_by("id").to_pylist()
    assert rows == [{"v": "€", "id": 1, "c": "é "}, {"v": None, "id": 2, "c": None}]


def test_import_fails_on_empty_directory(standin):
    directory = standin.directory / "empty"
    directory.mkdir()

    error = assert_tpt_import_fails(standin, directory, DDL)

    assert "contains no file" in error


def encode_zoned_timestamp(year, offset_hours):
    """Encodes February 3 of `year`, 04:05:12.56, with an offset of `offset_hours` and 30 minutes."""
    return struct.pack("<ih6B", 12_560_000, year, 2, 3, 4, 5, offset_hours + 16, 30)


def test_import_decodes_numbers_periods_and_inline_or_deferred_lobs(standin):
    ddl = "CREATE TABLE t (n NUMBER, m NUMBER(5,2), p PERIOD(TIMESTAMP(2) WITH TIME ZONE), c CLOB)"
    # A NUMBER is its length in bytes, its scale and its unscaled value.
    numbers = struct.pack("<Bhb", 3, -2, 7) + struct.pack("<Bhb", 3, 2, -8)
    period = encode_variable_length(encode_zoned_timestamp(2001, 5) + encode_zoned_timestamp(2002, -8))
    record_prefix = b"\0" + numbers + period
    inline_file = standin.write_input_file(frame_records(record_prefix + struct.pack("<Q", 4) + b"long"))
    deferred_file = standin.write_input_file(frame_records(record_prefix + encode_variable_length(b"/else/where")))
    lob_directory = standin.write_input_file("long", "where").parent
    expected_text = b"700,-0.08,\"('2001-02-03 04:05:12.56+05:30', '2002-02-03 04:05:12.56-08:30')\",long\n"

    inline_target = import_tpt_file(standin, inline_file, ddl)
    error = assert_tpt_import_fails(standin, deferred_file, ddl)
    deferred_target = import_tpt_file(standin, deferred_file, ddl, "--tpt-lob-dir", lob_directory)

    assert read_part_bytes(inline_target) == expected_text
    assert "--tpt-lob-dir" in error
    assert read_part_bytes(deferred_target) == expected_text


FIRST_RECORD = encode_record(1)
SECOND_RECORD = encode_record(2)


@pytest.mark.parametrize(
    ("content", "ddl", "expected_message"),
    [
        (frame_records(FIRST_RECORD, SECOND_RECORD)[:-3], DDL, "record 2 is truncated"),
        (
            frame_records(FIRST_RECORD, SECOND_RECORD + b"!", encode_record(3)),
            DDL,
            "record 2, of 18 bytes, does not match",
        ),
        (frame_records(FIRST_RECORD) + frame_records(SECOND_RECORD, end_marker=b"!"), DDL, "record 2 has no end mark"),
        (frame_records(FIRST_RECORD, encode_record(2, date_field=b"\x01\0\0\0")), DDL, "column d"),
        (frame_records(FIRST_RECORD), DDL.replace("INTEGER", "BIGINT"), "do not match the columns"),
        (b"1,ab,1911-11-11,x\n", DDL, "appears to contain text"),
        (frame_records(b"\0a"), "CREATE TABLE t (c CHAR(1))", "--tpt-file-indicators"),
    ],
    ids=["truncated", "long record", "wrong marker", "invalid date", "wrong DDL", "text file", "ambiguous layout"],
)
def test_malformed_file_error_names_record_or_cause(standin, content, ddl, expected_message):
    error = assert_tpt_import_fails(standin, standin.write_input_file(content), ddl)

    assert expected_message in error
