"""Imported values are exact when Spark, Hive's SerDes and Apache ORC C++ read them."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from harness import teradata_types
from harness.output_files import FORMAT_FLAGS, list_part_files, read_arrow_table, read_part_bytes
from harness.spark import create_hive_table, override_settings
from harness.sql import generate_unique_name, quote_identifier, quote_literal

CODECS = {
    "--as-rcfile": ["none", "gzip", "deflate", "snappy", "lz4"],
    "--as-avrodatafile": ["none", "deflate", "bzip2", "snappy", "zstd"],
    "--as-textfile": ["none", "gzip", "deflate", "bzip2", "snappy", "lz4"],
    "--as-sequencefile": ["none", "gzip", "deflate", "bzip2", "snappy", "lz4"],
    "--as-orcfile": ["none", "zlib", "snappy", "lz4", "zstd"],
    "--as-parquetfile": ["none", "snappy", "gzip", "lz4", "zstd"],
}
# Each setting selects Spark's own reader if true, and Hive's SerDe if false.
NATIVE_READER_SETTINGS = {
    "--as-orcfile": "spark.sql.hive.convertMetastoreOrc",
    "--as-parquetfile": "spark.sql.hive.convertMetastoreParquet",
}


def import_to_hive(teradata, spark, *flags):
    """Runs an import with --hive-import, executes its DDL in Spark, and returns the Hive table's name."""
    hive_table = f"thirty_day_tables.{generate_unique_name('h')}"
    return create_hive_table(spark, teradata.run_import(*flags, "--hive-import", "--hive-table", hive_table))


@pytest.mark.parametrize("format_flag", [flag for flag in FORMAT_FLAGS if flag != "--as-avrodatafile"])
def test_spark_reads_every_type_in_each_codec(teradata, spark, format_flag):
    source = teradata_types.create_table(teradata)
    expected_types = {"id": "int"} | {column.name: column.hive_type for column in teradata_types.COLUMNS}

    for codec in CODECS[format_flag]:
        table = import_to_hive(teradata, spark, "--table", source, format_flag, "--compression-codec", codec)
        assert teradata_types.read_columns(spark, table) == teradata_types.build_expected_columns(), codec

    hive_types = {row.col_name: row.data_type for row in spark.sql(f"DESCRIBE {table}").collect()}
    assert hive_types == expected_types


def pad_fraction(timestamp):
    """Pads the fraction of a timestamp string to six digits."""
    if timestamp is None:
        return None
    whole_seconds, _, fraction = timestamp.partition(".")
    return f"{whole_seconds}.{fraction.ljust(6, '0')}"


def test_hive_reads_every_type_from_avro(teradata, spark):
    flags = ["--table", teradata_types.create_table(teradata), "--as-avrodatafile", "--calendar", "hybrid"]
    expected_columns = teradata_types.build_expected_columns()
    # Hive's Avro timestamps have only milliseconds, so TIMESTAMP(6) is imported as a string in Teradata's format.
    expected_columns["ts"] = [pad_fraction(timestamp) for timestamp in expected_columns["ts"]]

    table = import_to_hive(teradata, spark, *flags)
    error = teradata.assert_import_fails(*flags, "--map-column-hive", "ts=TIMESTAMP")

    assert teradata_types.read_columns(spark, table) == expected_columns
    hive_types = dict(spark.table(table).dtypes)
    assert hive_types["i1"] == "int"
    assert hive_types["ts"] == "string"
    assert hive_types["ts0"] == "timestamp"
    assert "exceeds the millisecond precision" in error


def test_avro_import_maps_columns_to_valid_field_names(teradata, spark):
    source = teradata.create_table('"Größe" INTEGER, "1st" INTEGER', ["1, 2"])

    table = import_to_hive(teradata, spark, "--table", source, "--as-avrodatafile")

    assert spark.table(table).first().asDict() == {"gr__e": 1, "_1st": 2}


@pytest.mark.parametrize("format_flag", NATIVE_READER_SETTINGS)
def test_hive_2_and_spark_read_same_dates_from_hybrid_calendar(teradata, spark, format_flag):
    dates = ["0001-01-01", "0100-02-28", "0100-03-01", "1500-01-02", "1582-10-04", "1582-10-15"]
    source_rows = [f"DATE '{date}', TIMESTAMP '{date} 23:59:59'" for date in dates]
    source = teradata.create_table("d DATE, ts TIMESTAMP(0)", source_rows)

    table = import_to_hive(teradata, spark, "--table", source, format_flag, "--calendar", "hybrid")

    for use_native_reader in ["false", "true"]:
        with override_settings(spark, {NATIVE_READER_SETTINGS[format_flag]: use_native_reader}):
            rows = spark.sql(f"SELECT string(d), string(ts) FROM {table} ORDER BY d").collect()
        assert [tuple(row) for row in rows] == [(date, f"{date} 23:59:59") for date in dates], use_native_reader


@pytest.mark.parametrize("format_flag", ["--as-orcfile", "--as-parquetfile"])
def test_import_fails_on_date_missing_from_hybrid_calendar(teradata, format_flag):
    source = teradata.create_table("d DATE, ts TIMESTAMP(0)", ["DATE '1582-10-10', NULL"])

    error = teradata.assert_import_fails("--table", source, format_flag, "--calendar", "hybrid")

    assert "does not exist in the hybrid calendar" in error


@pytest.mark.parametrize("format_flag", NATIVE_READER_SETTINGS)
def test_hive_serde_reads_every_type(teradata, spark, format_flag):
    source = teradata_types.create_table(teradata)
    expected_columns = teradata_types.build_expected_columns()
    if format_flag == "--as-parquetfile":
        # Hive 2.3 uses the Julian calendar before 1582. See docs/formats.md.
        expected_columns["da"][0] = "0001-01-03"

    table = import_to_hive(teradata, spark, "--table", source, format_flag)

    assert "before 1582-10-15" in teradata.last_result.stdout
    with override_settings(spark, {NATIVE_READER_SETTINGS[format_flag]: "false"}):
        assert teradata_types.read_columns(spark, table) == expected_columns


@pytest.mark.parametrize("format_flag", ["--as-textfile", "--as-sequencefile", "--as-rcfile", "--as-avrodatafile"])
def test_spark_reads_multi_block_file_in_each_codec(standin, spark, format_flag):
    row_count = 60_000
    strings = [f"{row_id * row_id:x}" * 5 for row_id in range(row_count)]
    source = standin.create_arrow_table(pa.table({"id": range(row_count), "s": strings}))
    count_items = "count(DISTINCT id) AS id_count, count_if(s = repeat(lower(hex(id * id)), 5)) AS correct_count"

    for codec in CODECS[format_flag]:
        table = import_to_hive(standin, spark, "--table", source, "-m1", format_flag, "--compression-codec", codec)

        # Small input splits make the reader start in the middle of the file.
        with override_settings(spark, {"mapreduce.input.fileinputformat.split.maxsize": "200000"}):
            counts = spark.sql(f"SELECT {count_items} FROM {table}").first()
        assert counts.id_count == row_count, codec
        assert counts.correct_count == row_count, codec


def test_zstd_text_file_has_standard_frames(teradata):
    """Arrow is the reader here, because Hadoop reads zstd only through its native library."""
    source = teradata.create_numbered_table(30_000)
    uncompressed_text = read_part_bytes(teradata.run_import("--table", source))

    [part_file] = list_part_files(teradata.run_import("--table", source, "-m1", "--compression-codec", "zstd"))

    assert part_file.name == "part-m-00000.zst"
    assert sorted(pa.input_stream(part_file).read().split()) == sorted(uncompressed_text.split())


@pytest.mark.parametrize("source_kind", ["view", "query"])
def test_view_and_query_import_same_values_as_table(teradata, spark, source_kind):
    source = teradata_types.create_table(teradata)
    if source_kind == "view":
        view = generate_unique_name("v")
        teradata.create_object(view, f"AS SELECT * FROM {source}", kind="VIEW")
        source_flags = ["--table", view]
    else:
        source_flags = ["--query", f"SELECT * FROM {source} WHERE $CONDITIONS"]

    table = import_to_hive(teradata, spark, *source_flags, "--as-orcfile")

    assert teradata_types.read_columns(spark, table) == teradata_types.build_expected_columns()
    assert teradata.report["splits"] == 1


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_output_does_not_depend_on_time_zone_or_locale(standin, format_flag):
    flags = ["--table", teradata_types.create_table(standin), format_flag, "--map-column-hive", "tsz=TIMESTAMP"]
    utc_bytes = read_part_bytes(standin.run_import(*flags, TZ="UTC"))

    for environment in [{"TZ": "Europe/Berlin", "LC_ALL": "C"}, {"TZ": "Pacific/Kiritimati", "LANG": ""}]:
        assert read_part_bytes(standin.run_import(*flags, **environment)) == utc_bytes, environment


def test_parquet_uses_hive_physical_types(teradata):
    source = teradata_types.create_table(teradata)

    [part_file] = list_part_files(teradata.run_import("--table", source, "-m1", "--as-parquetfile"))

    parquet_file = pyarrow.parquet.ParquetFile(part_file)
    columns = {column.name: column for column in parquet_file.schema}
    assert columns["ts"].physical_type == "INT96"
    for name, byte_count in {"d1": 1, "d9": 4, "d18": 8, "d38": 16}.items():
        assert columns[name].physical_type == "FIXED_LEN_BYTE_ARRAY", name
        assert columns[name].length == byte_count, name
    assert parquet_file.metadata.metadata[b"writer.date.proleptic"] == b"true"
    assert not parquet_file.metadata.created_by.startswith("parquet-mr")


@pytest.mark.parametrize("format_flag", ["--as-parquetfile", "--as-orcfile"])
def test_import_distinguishes_null_from_empty_and_null_strings(teradata, format_flag):
    rows = ["1, NULL, NULL", "2, NULL, ''", "3, NULL, 'null'"]
    source = teradata.create_table("id INTEGER, ts TIMESTAMP, s VARCHAR(5)", rows)

    target = teradata.run_import("--table", source, format_flag)

    columns = read_arrow_table(target).sort_by("id").to_pydict()
    assert columns == {"id": [1, 2, 3], "ts": [None, None, None], "s": [None, "", "null"]}


@pytest.mark.parametrize("url_suffix", ["", ",CHARSET=ASCII"])
def test_import_writes_utf8_regardless_of_url_charset(standin, url_suffix):
    columns = "l VARCHAR(10) CHARACTER SET LATIN, u VARCHAR(9) CHARACTER SET UNICODE"
    source = standin.create_table(columns, ["'café', '中文'"])

    target = standin.run_import("--table", source, connect=standin.connect_string + url_suffix)

    assert read_part_bytes(target).decode() == "café,中文\n"


def test_type_mapping_accepts_each_decimal_syntax(teradata):
    columns = "a FLOAT, b VARCHAR(9), c INTEGER, wide DECIMAL(38,5)"
    source = teradata.create_table(columns, ["1.25, '2.5', 3, 123456789012345678901.12345"])
    type_mapping = "A=DECIMAL(10,2),b=DECIMAL(10%2C2),c=DECIMAL(10, 2)"

    target = teradata.run_import("--table", source, "--as-parquetfile", "--map-column-hive", type_mapping)

    data = read_arrow_table(target)
    assert data.schema.types == [pa.decimal128(10, 2)] * 3 + [pa.decimal128(38, 5)]
    assert data.to_pylist() == [
        {"a": Decimal("1.25"), "b": Decimal("2.5"), "c": Decimal("3"), "wide": Decimal("123456789012345678901.12345")}
    ]


def test_zoned_timestamp_mapped_to_timestamp_is_converted_to_utc(teradata):
    rows = ["1, TIMESTAMP '2022-03-24 00:09:42.5+05:30'"]
    source = teradata.create_table("id INTEGER, z TIMESTAMP(1) WITH TIME ZONE", rows)

    target = teradata.run_import("--table", source, "--map-column-hive", "z=timestamp")

    assert read_part_bytes(target) == b"1,2022-03-23 18:39:42.5\n"


@pytest.mark.parametrize(
    ("column_type", "value", "flags", "expected_message"),
    [
        ("TIMESTAMP(0)", "TIMESTAMP '2016-12-31 23:59:60'", [], "leap second"),
        ("TIMESTAMP(1)", "TIMESTAMP '1969-12-31 23:59:59.5'", ["--as-orcfile"], "which ORC cannot represent"),
        ("NUMBER(*,2)", "CAST('1E60' AS NUMBER)", [], "outside the range of DECIMAL(38,2)"),
        ("DECIMAL(9,3)", "1.005", ["--map-column-hive", "c=DECIMAL(9,2)"], "would lose precision"),
        ("INTEGER", "128", ["--map-column-hive", "c=TINYINT"], "outside the range"),
        ("VARCHAR(9)", "'abcd'", ["--map-column-hive", "c=VARCHAR(3)"], "too long"),
    ],
)
def test_conversion_error_suggests_string_mapping_that_succeeds(teradata, column_type, value, flags, expected_message):
    source = teradata.create_table(f"id INTEGER, c {column_type}", [f"1, {value}"])

    error = teradata.assert_import_fails("--table", source, *flags)

    assert f"column c of {source}" in error
    assert expected_message in error
    assert "--map-column-hive c=STRING" in error

    teradata.run_import("--table", source, "--as-orcfile", "--map-column-hive", "c=STRING")

    assert teradata.report["rows_written"] == 1


@pytest.fixture
def flags_with_two_bad_rows(teradata):
    """The flags of an import in which two of five values do not convert to INT."""
    source = teradata.create_table("id INTEGER, c VARCHAR(5)", ["0, '1'", "1, 'x'", "2, '2'", "3, 'y'", "4, '3'"])
    return ["--table", source, "--as-orcfile", "--map-column-hive", "c=INT"]


def test_import_fails_when_bad_rows_exceed_max_errors(teradata, flags_with_two_bad_rows):
    reject_flags = ["--max-errors", 1, "--reject-dir", teradata.output_directory / "rejects"]

    error = teradata.assert_import_fails(*flags_with_two_bad_rows, *reject_flags)

    assert "more bad rows than the 1" in error


def test_import_writes_bad_rows_to_reject_directory(teradata, flags_with_two_bad_rows):
    reject_directory = teradata.output_directory / "rejects"

    target = teradata.run_import(*flags_with_two_bad_rows, "--max-errors", 2, "--reject-dir", reject_directory)

    assert sorted(read_arrow_table(target)["c"].to_pylist()) == [1, 2, 3]
    assert teradata.report["rows_read"] == 5
    assert teradata.report["rows_written"] == 3
    assert teradata.report["rows_rejected"] == 2
    rejects = []
    for reject_file in reject_directory.iterdir():
        rejects += [json.loads(line) for line in reject_file.read_text().splitlines()]
    assert sorted(reject["row"]["c"] for reject in rejects) == ["x", "y"]
    assert rejects[0]["errors"][0]["reason"] == "The value is not a valid INT."


def test_import_writes_bad_rows_to_target_without_reject_directory(teradata, flags_with_two_bad_rows):
    target = teradata.run_import(*flags_with_two_bad_rows, "--max-errors", 2)

    assert list(target.glob("_rejected-*.jsonl")) != []


def test_import_keeps_lobs_up_to_inline_limit(teradata):
    columns = "id INTEGER, c CLOB CHARACTER SET UNICODE, b BLOB, z DATE"
    source = teradata.create_table(columns, ["1, 'aé😀', '00ff01'XB, NULL", "2, 'x', NULL, NULL"])
    teradata.execute_sql(f"UPDATE {source} SET c = c || c, b = b || b WHERE id = 1;" * 20)

    for format_flag in ["--as-orcfile", "--as-parquetfile"]:
        data = read_arrow_table(teradata.run_import("--table", source, format_flag)).sort_by("id")
        assert data["c"].to_pylist() == ["aé😀" * 2**20, "x"]
        assert data["b"].to_pylist() == [b"\x00\xff\x01" * 2**20, None]

    error = teradata.assert_import_fails("--table", source, "--inline-lob-limit", "1M")
    assert "Raise --inline-lob-limit" in error


@pytest.mark.parametrize("source_flag", ["--table", "--query"])
def test_import_does_not_truncate_text_at_export_width(teradata, source_flag):
    rows = ["1, 'short'", f"2, '{'語' * 15_000}'"]
    table = teradata.create_table("id INTEGER, v VARCHAR(32000) CHARACTER SET UNICODE", rows)
    teradata.execute_sql(f"UPDATE {table} SET v = v || v")
    source = table if source_flag == "--table" else f"SELECT * FROM {table}"

    target = teradata.run_import(source_flag, source, "--as-orcfile")

    assert read_arrow_table(target).sort_by("id")["v"].to_pylist() == ["shortshort", "語" * 30_000]


def test_hive_ddl_normalizes_names_and_escapes_comments(teradata, spark):
    source = quote_identifier(generate_unique_name("t") + ' "x"; --/..')
    comment = "it's \\ ${env:HOME}; é"
    teradata.create_object(source, '("GROUP" INTEGER, "Net Amt.$" INTEGER, "a`b\'c" INTEGER, "Größe" INTEGER)')
    teradata.execute_sql(f"INSERT INTO {source} VALUES (1, 2, 3, 4)")
    teradata.execute_sql(f'COMMENT ON COLUMN {source}."GROUP" IS {quote_literal(comment)}')
    warehouse_url = f"file://{teradata.output_directory}"

    teradata.run_command("import", "--table", source, "--hive-import", "--as-orcfile", "--warehouse-dir", warehouse_url)

    [target] = teradata.output_directory.iterdir()
    table = create_hive_table(spark, target)
    assert spark.table(table).first().asDict() == {"group": 1, "net_amt__": 2, "a_b_c": 3, "größe": 4}
    assert spark.sql(f"DESCRIBE {table}").first().comment == comment


def test_import_fails_when_normalized_column_names_collide(teradata):
    source = teradata.create_table('"a b" INTEGER, "a-b" INTEGER')

    error = teradata.assert_import_fails("--table", source, exit_code=2)

    assert "both be a_b" in error
