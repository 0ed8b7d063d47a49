"""Exports of files that Spark, Hive's SerDes, Hadoop's SequenceFile writer and Arrow write during the test."""

import csv
import io
import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from harness.file_builders import SYNC_MARKER, encode_hadoop_texts
from harness.output_files import list_part_files
from harness.rows import format_rows
from harness.spark import override_settings
from harness.sql import generate_unique_name

LOS_ANGELES_FLAGS = ["--input-time-zone", "America/Los_Angeles"]
RCFILE_CLAUSE = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.columnar.{serde}' STORED AS RCFILE"
HIVE_STORAGE_CLAUSES = {
    "avro": "STORED AS AVRO",
    "parquet": "STORED AS PARQUET",
    "orc": "STORED AS ORC",
    "sequencefile": "STORED AS SEQUENCEFILE",
    "text": "STORED AS TEXTFILE",
    "text rcfile": RCFILE_CLAUSE.format(serde="ColumnarSerDe"),
    "binary rcfile": RCFILE_CLAUSE.format(serde="LazyBinaryColumnarSerDe"),
}
# In these formats, Hive 2.3 stores a timestamp as an instant and does not record its time zone.
HIVE_FORMATS_WITH_INSTANTS = ["avro", "parquet", "binary rcfile"]
HIVE_SERDE_SETTINGS = {"spark.sql.hive.convertMetastoreOrc": "false", "spark.sql.hive.convertMetastoreParquet": "false"}


def write_with_hive(spark, parent_directory, storage_format, columns, rows):
    """Writes rows of SQL literals with Hive 2.3's SerDe in UTC, and returns the file, named as Hive names it."""
    table = generate_unique_name("h")
    directory = parent_directory / table
    with override_settings(spark, HIVE_SERDE_SETTINGS):
        storage_clause = HIVE_STORAGE_CLAUSES[storage_format]
        spark.sql(f"CREATE EXTERNAL TABLE {table} ({columns}) {storage_clause} LOCATION 'file://{directory}'")
        values = ", ".join(f"({row})" for row in rows)
        spark.sql(f"INSERT INTO {table} SELECT /*+ COALESCE(1) */ * FROM VALUES {values}")
    [part_file] = list_part_files(directory)
    return part_file.rename(directory / "000000_0")


def write_with_arrow(parent_directory, extension, data, **writer_options):
    """Writes `data` as ORC or Parquet, and returns the file."""
    path = parent_directory / f"{generate_unique_name('rows')}.{extension}"
    write_table = pyarrow.orc.write_table if extension == "orc" else pyarrow.parquet.write_table
    write_table(pa.table(data), path, **writer_options)
    return path


@pytest.mark.parametrize("storage_format", HIVE_STORAGE_CLAUSES)
def test_export_loads_values_that_hive_serde_wrote(postgres, spark, storage_format):
    hive_columns = "i int, s string, c char(3), b binary, d decimal(7,3), f double, o boolean, dt date, ts timestamp"
    hive_rows = [
        "7, 'Grüße 東', 'x', X'CAFE00', 1234.500, 2.5E20, true, DATE '2024-02-29', TIMESTAMP '2024-07-01 12:00:00.25'",
        "-65536, '', 'xyz', X'7F', -0.001, double('NaN'), false, DATE '1955-11-05', TIMESTAMP '1969-12-31 23:59:58.5'",
        ", ".join(["NULL"] * 9),
    ]
    input_file = write_with_hive(spark, postgres.directory, storage_format, hive_columns, hive_rows)
    table = postgres.create_table(
        "i int, s text, c char(3), b bytea, d decimal(7,3), f float8, o boolean, dt date, ts timestamp"
    )
    if storage_format in HIVE_FORMATS_WITH_INSTANTS:
        expected_timestamps = ["2024-07-01 05:00:00.250000", "1969-12-31 15:59:58.500000"]
    else:
        expected_timestamps = ["2024-07-01 12:00:00.250000", "1969-12-31 23:59:58.500000"]

    postgres.run_export(table, input_file, *LOS_ANGELES_FLAGS)

    assert postgres.read_rows(table) == [
        (None,) * 9,
        ("7", "Grüße 東", "x", "cafe00", "1234.500", "2.5e+20", "True", "2024-02-29", expected_timestamps[0]),
        ("-65536", "", "xyz", "7f", "-0.001", "nan", "False", "1955-11-05", expected_timestamps[1]),
    ]


@pytest.mark.parametrize("storage_format", ["orc", "parquet", "avro"])
def test_export_reads_hive_serde_dates_in_hybrid_calendar(postgres, spark, storage_format):
    dates = ["1000-03-01", "1582-10-04", "1582-10-15", "1970-01-02"]
    input_file = write_with_hive(
        spark, postgres.directory, storage_format, "d date", [f"DATE '{text}'" for text in dates]
    )

    rows = postgres.export_to_new_table(input_file)

    assert rows == [(text,) for text in dates]


def test_summary_suggests_time_zone_flag_for_hive_serde_timestamps(postgres, spark):
    input_file = write_with_hive(spark, postgres.directory, "parquet", "ts timestamp", ["TIMESTAMP '2024-07-01 12:00'"])

    rows = postgres.export_to_new_table(input_file)

    assert len(rows) == 1
    assert "--input-time-zone" in postgres.last_result.stdout


def test_export_fails_on_hive_serde_rcfile_with_other_column_count(postgres, spark):
    input_file = write_with_hive(spark, postgres.directory, "text rcfile", "a string, b string", ["'x', 'y'"])

    error = postgres.assert_export_fails(postgres.create_table("v text"), input_file)

    assert "columns, expected 1" in error


@pytest.mark.parametrize("value_class", ["Text", "BytesWritable"])
@pytest.mark.parametrize(
    ("compression_type", "codec_class"),
    [("NONE", "DefaultCodec"), ("RECORD", "DefaultCodec"), ("BLOCK", "GzipCodec"), ("BLOCK", "SnappyCodec")],
)
def test_export_reads_sequence_file_that_hadoop_wrote(postgres, spark, compression_type, codec_class, value_class):
    input_file = postgres.directory / "rows.seq"
    values = ["first", "zweite Größe"]
    hadoop = spark._jvm.org.apache.hadoop
    configuration = hadoop.conf.Configuration()
    codec = hadoop.io.compress.CompressionCodecFactory(configuration).getCodecByName(codec_class)
    key = hadoop.io.BytesWritable()
    records = [getattr(hadoop.io, value_class)(value.encode()) for value in values]
    writer = hadoop.io.SequenceFile.createWriter(
        hadoop.fs.FileSystem.getLocal(configuration),
        configuration,
        hadoop.fs.Path(str(input_file)),
        key.getClass(),
        records[0].getClass(),
        getattr(hadoop.io.SequenceFile.CompressionType, compression_type),
        codec,
    )
    for record in records:
        writer.append(key, record)
    writer.close()
    table = postgres.create_table("v text")

    postgres.run_export(table, input_file)

    assert postgres.read_rows(table) == [(value,) for value in values]


@pytest.mark.parametrize("file_format", ["parquet", "orc", "csv"])
def test_export_loads_values_that_spark_wrote(teradata, spark, file_format):
    rows = [
        ("0", 'a"b', "1500-01-01 01:01:01"),
        ("1", "C:\\new", "1969-12-31 23:59:59.500000"),
        ("2", 'x\\,"\n', "1500-01-01 01:01:01"),
        ("3", "null", "1969-12-31 23:59:59.500000"),
        ("4", "", "1500-01-01 01:01:01"),
        ("5", None, "1969-12-31 23:59:59.500000"),
    ]
    text_frame = spark.createDataFrame(rows, "id string, s string, ts string")
    typed_frame = text_frame.selectExpr("CAST(id AS int) AS id", "s", "CAST(ts AS timestamp_ntz) AS ts")
    directory = teradata.output_directory / "rows"
    with override_settings(spark, {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}):
        typed_frame.write.format(file_format).option("ignoreTrailingWhiteSpace", False).save(f"file://{directory}")
    table = teradata.create_table("id INTEGER, s VARCHAR(9), ts TIMESTAMP(6)")

    teradata.run_export(table, directory)

    assert teradata.read_rows(table) == rows


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_export_rejects_spark_interval(teradata, spark, file_format):
    directory = teradata.output_directory / "rows"
    spark.sql("SELECT INTERVAL '1-2' YEAR TO MONTH AS y").write.format(file_format).save(f"file://{directory}")

    error = teradata.assert_export_fails(teradata.create_table("y INTERVAL YEAR"), directory)

    assert "interval" in error


def write_int96_with_spark(spark, directory, timestamps, time_zone):
    """Writes wall-clock `timestamps` in `time_zone` as Parquet INT96 instants."""
    settings = {"spark.sql.session.timeZone": time_zone, "spark.sql.parquet.outputTimestampType": "INT96"}
    values = ", ".join(f"(TIMESTAMP '{timestamp}')" for timestamp in timestamps)
    with override_settings(spark, settings):
        spark.sql(f"SELECT * FROM VALUES {values} AS t(ts)").coalesce(1).write.parquet(f"file://{directory}")


def test_export_applies_historical_offsets_of_input_time_zone(postgres, spark):
    # Each of these years has a different UTC offset in Kuala Lumpur.
    timestamps = [f"{year}-01-01 00:00:00" for year in [1910, 1935, 1942, 1944, 2000]]
    directory = postgres.output_directory / "rows"
    write_int96_with_spark(spark, directory, timestamps, "Asia/Kuala_Lumpur")

    rows = postgres.export_to_new_table(directory, "--input-time-zone", "Asia/Kuala_Lumpur")

    assert rows == [(timestamp,) for timestamp in timestamps]


def test_export_rejects_only_spark_timestamp_after_year_9999(postgres, spark):
    valid_timestamps = ["9999-12-31 23:59:59", "2025-06-07 08:09:10.111213"]
    directory = postgres.output_directory / "rows"
    write_int96_with_spark(spark, directory, [*valid_timestamps, "+200000-01-01 00:00:00"], "UTC")
    reject_flags = ["--max-errors", 1, "--reject-dir", f"file://{postgres.output_directory}/rejects"]

    rows = postgres.export_to_new_table(directory, "--input-time-zone", "UTC", *reject_flags)

    assert rows == [(timestamp,) for timestamp in valid_timestamps]
    assert postgres.report["rows_rejected"] == 1


SCALAR_DATA = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int32()),
        "flag": [True, False, None],
        "tiny": pa.array([-128, 127, None], pa.int8()),
        "big": [-(2**63), 2**63 - 1, None],
        "ratio": [-0.1, 1e300, None],
        "amount": pa.array([Decimal("-99999.99999"), Decimal("0.00001"), None], pa.decimal128(10, 5)),
        "raw": [b"\0\xff", b"", None],
        "label": ["é東", "", None],
        "birth_date": [date(1900, 1, 1), date(2037, 12, 25), None],
        "event_time": [datetime(1900, 5, 5, 12, 34, 56, 100_000), datetime(2037, 1, 1, 0, 0, 0, 999), None],
    }
)
NESTED_COLUMN = pa.array([{"items": [1, 2]}, {"items": []}, None])


@pytest.mark.parametrize("row_count", [3, 0])
@pytest.mark.parametrize(
    ("extension", "writer_options"),
    [
        ("orc", {"compression": "snappy"}),
        ("orc", {"file_version": "0.11"}),
        ("parquet", {"use_deprecated_int96_timestamps": True, "use_dictionary": False}),
    ],
    ids=["snappy orc", "orc 0.11", "int96 parquet"],
)
def test_create_table_loads_scalar_columns_beside_nested_column(postgres, extension, writer_options, row_count):
    scalar_data = SCALAR_DATA.slice(0, row_count)
    file_data = scalar_data.add_column(1, "nested", NESTED_COLUMN[:row_count])
    input_file = write_with_arrow(postgres.directory, extension, file_data, **writer_options)

    rows = postgres.export_to_new_table(
        input_file, "--columns", ",".join(scalar_data.column_names), "--input-time-zone", "UTC"
    )

    assert rows == format_rows(row.values() for row in scalar_data.to_pylist())


@pytest.mark.parametrize("extension", ["orc", "parquet"])
def test_export_rejects_nested_arrow_field(teradata, extension):
    table = teradata.create_table("id INTEGER, middle VARCHAR(99)")
    input_file = write_with_arrow(teradata.directory, extension, {"id": [1, 2, 3], "middle": NESTED_COLUMN})

    error = teradata.assert_export_fails(table, input_file, "--columns", "id,middle")

    assert "middle is nested" in error
    assert "--columns" in error


def test_export_reads_arrow_orc_fractions_before_1970(teradata):
    timestamps = ["1969-12-31 23:59:58.500000", "1969-12-31 23:59:59.500000", "9999-12-31 00:00:00"]
    input_file = write_with_arrow(teradata.directory, "orc", {"v": pa.array(timestamps).cast(pa.timestamp("us"))})
    table = teradata.create_table("v TIMESTAMP(6)")

    teradata.run_export(table, input_file)

    assert sorted(teradata.read_rows(table)) == [(timestamp,) for timestamp in timestamps]


MAPPED_COLUMNS = 'id SMALLINT, "Net Amount" DECIMAL(5,2), stamp TIMESTAMP(0)'


@pytest.mark.parametrize(
    ("data", "flags", "expected_row"),
    [
        ({"net_amount": [1.1], "ID": [7]}, [], ("7", "1.10", None)),
        ({"other": ["x"], "id": ["8"]}, ["--columns", "id"], ("8", None, None)),
        ({"a": [1], "b": [2]}, ["--columns", "id,Net Amount"], ("1", "2.00", None)),
    ],
    ids=["by normalized name", "by listed name", "by position"],
)
def test_export_maps_parquet_fields_to_columns(teradata, data, flags, expected_row):
    table = teradata.create_table(MAPPED_COLUMNS)

    teradata.run_export(table, write_with_arrow(teradata.directory, "parquet", data), *flags)

    assert teradata.read_rows(table) == [expected_row]


@pytest.mark.parametrize(
    ("columns", "data", "expected_message"),
    [
        (MAPPED_COLUMNS, {"id": [1], "stamps": [1]}, "Did you mean stamp"),
        (MAPPED_COLUMNS, {"id": [1, 32768]}, 'row 2: column id: the value "32768" is outside the range of SMALLINT'),
        (MAPPED_COLUMNS, {"net_amount": [0.1 + 0.2]}, "would lose precision as DECIMAL(5,2)"),
        (MAPPED_COLUMNS, {"stamp": [datetime(2020, 1, 1, microsecond=1)]}, "would lose precision as TIMESTAMP(0)"),
        ("f FLOAT", {"f": [2**53 + 1]}, "would lose precision"),
    ],
    ids=["unknown field", "integer range", "decimal scale", "timestamp precision", "float precision"],
)
def test_export_fails_on_parquet_field_that_does_not_convert(teradata, columns, data, expected_message):
    table = teradata.create_table(columns)

    error = teradata.assert_export_fails(table, write_with_arrow(teradata.directory, "parquet", data))

    assert expected_message in error


def test_input_time_zone_does_not_shift_instant_into_zoned_column(teradata):
    table = teradata.create_table("z TIMESTAMP(0) WITH TIME ZONE")
    input_file = write_with_arrow(teradata.directory, "parquet", {"z": [datetime(2020, 1, 1, 12, tzinfo=UTC)]})

    teradata.run_export(table, input_file, *LOS_ANGELES_FLAGS)

    assert teradata.read_rows(table) == [("2020-01-01 12:00:00+00:00",)]


@pytest.mark.parametrize(
    ("path", "table_format"), [("delta_0000001_0000001_0000/bucket_00000", "ACID"), ("_delta_log/0.json", "Delta")]
)
def test_export_rejects_directory_of_transactional_table(teradata, path, table_format):
    table = teradata.create_table("id INTEGER, note VARCHAR(99)")
    directory = teradata.write_input_file("1,a\n", path).parent.parent

    error = teradata.assert_export_fails(table, directory)

    assert table_format in error


@pytest.mark.parametrize(
    ("enclose_flag", "quoting"),
    [("--input-enclosed-by", csv.QUOTE_ALL), ("--input-optionally-enclosed-by", csv.QUOTE_MINIMAL)],
)
def test_export_loads_enclosed_and_escaped_text_with_sqoop_flags(postgres, enclose_flag, quoting):
    values = ["plain", "a,b", 'say "hi"', "two\nlines", "back\\slash", "", "é東😀"]
    rows = [(str(row_id), value) for row_id, value in enumerate(values)]
    text = io.StringIO()
    csv.writer(text, quoting=quoting, escapechar="\\", doublequote=False, lineterminator="\n").writerows(rows)
    input_file = postgres.write_input_file(text.getvalue(), "part-m-00000")
    table = postgres.create_table("id int, s text")

    postgres.run_export(table, input_file, enclose_flag, '"', "--input-escaped-by", "\\\\")

    assert postgres.read_rows(table) == rows


def build_sqoop_sequence_file():
    """Returns a SequenceFile of a Sqoop-generated class, with a row of five values and a row of five NULLs."""
    midnight_millis = 1_577_923_200_000
    integer = struct.pack(">i", -7)
    string = encode_hadoop_texts("é".encode())
    # A decimal is its scale, a flag indicating that it fits in a long, and its unscaled value.
    decimal = struct.pack(">i?q", 2, True, -150)
    date_millis = struct.pack(">q", midnight_millis)
    timestamp = struct.pack(">qi", midnight_millis + 1500, 500_001_000)
    # Each field starts with a NULL indicator byte.
    value_row = b"".join(b"\0" + field for field in [integer, string, decimal, date_millis, timestamp])
    null_row = b"\1" * 5

    content = b"SEQ\x06" + encode_hadoop_texts(b"org.apache.hadoop.io.LongWritable", b"orders") + bytes(6) + SYNC_MARKER
    for row in [value_row, null_row]:
        key = struct.pack(">q", 0)
        content += struct.pack(">ii", len(key) + len(row), len(key)) + key + row
    return content


def test_export_decodes_sqoop_records_with_target_column_types(teradata):
    input_file = teradata.write_input_file(build_sqoop_sequence_file(), "part-m-00000")
    table = teradata.create_table("i INTEGER, s VARCHAR(3), d DECIMAL(5,2), dt DATE, ts TIMESTAMP(6)")

    teradata.run_export(table, input_file, TZ="UTC")

    assert teradata.read_rows(table) == [(None,) * 5, ("-7", "é", "-1.50", "2020-01-02", "2020-01-02 00:00:01.500001")]


def test_export_fails_on_sqoop_records_with_other_column_types(teradata):
    input_file = teradata.write_input_file(build_sqoop_sequence_file(), "part-m-00000")

    error = teradata.assert_export_fails(teradata.create_table("i BIGINT, s VARCHAR(3)"), input_file)

    assert "not a Sqoop record" in error
