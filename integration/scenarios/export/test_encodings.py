"""Exports of ORC and Parquet files in each encoding and codec that Apache's writers use."""

import random
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from harness.rows import format_rows

ROW_COUNT = 3000
# Each column's name maps to its Teradata type and its Arrow type.
COLUMN_TYPES = {
    "id": ("INTEGER", pa.int32()),
    "outliers": ("BIGINT", pa.int64()),
    "descending": ("BIGINT", pa.int64()),
    "runs": ("BIGINT", pa.int64()),
    "widths": ("BIGINT", pa.int64()),
    "tiny": ("BYTEINT", pa.int8()),
    "repeated_text": ("VARCHAR(99)", pa.string()),
    "unique_text": ("VARCHAR(200)", pa.string()),
    "amount": ("DECIMAL(38,5)", pa.decimal128(38, 5)),
    "ratio": ("FLOAT", pa.float64()),
    "birth_date": ("DATE", pa.date32()),
    "event_time": ("TIMESTAMP(6)", pa.timestamp("us")),
}
DELTA_ENCODINGS = {
    "unique_text": "DELTA_BYTE_ARRAY",
    "repeated_text": "DELTA_LENGTH_BYTE_ARRAY",
    "descending": "DELTA_BINARY_PACKED",
}
ARROW_WRITER_OPTIONS = {
    "0.11.orc": {"file_version": "0.11", "dictionary_key_size_threshold": 0.8},
    "lz4.orc": {"compression": "lz4", "compression_strategy": "compression", "dictionary_key_size_threshold": 1},
    "zstd.orc": {"compression": "zstd", "stripe_size": 20_000, "batch_size": 500},
    "gzip.parquet": {"compression": "gzip", "data_page_version": "2.0", "data_page_size": 999, "write_batch_size": 99},
    "lz4.parquet": {"compression": "lz4", "row_group_size": 777},
    "snappy.parquet": {"compression": "snappy", "row_group_size": 777},
    "zstd.parquet": {"compression": "zstd", "row_group_size": 777},
    "plain.parquet": {"compression": "none", "use_dictionary": False, "column_encoding": DELTA_ENCODINGS},
}


def get_null_probability(row_id):
    """With 777 rows in a row group, the first group is partly NULL, and the second is entirely NULL."""
    if 400 < row_id < 777:
        return 0.4
    if 777 <= row_id < 1554:
        return 1
    return 0


def generate_row(rng, row_id):
    """Returns a row whose values make the writers use each run-length and dictionary encoding."""
    epoch = datetime(1971, 1, 1)
    bit_count = row_id // 47
    values = {
        "outliers": rng.getrandbits(rng.randrange(20, 62)) if row_id % 97 == 0 else rng.randrange(-50, 50),
        "descending": -(row_id**3),
        "runs": row_id // rng.choice([5, 700]) if row_id > 2000 else row_id // 7,
        "widths": rng.getrandbits(1 + bit_count) - (1 << bit_count),
        "tiny": rng.randrange(-128, 128) if row_id < 2000 else 1,
        "repeated_text": rng.choice(["", "a", "é東😀", "w" * 50]),
        "unique_text": "ж" * rng.randrange(60) + str(row_id),
        "amount": Decimal(f"{rng.choice('+-')}{rng.getrandbits(rng.randrange(1, 126))}E-5"),
        "ratio": rng.random(),
        "birth_date": epoch.date() + timedelta(rng.randrange(-99_999, 99_999)),
        "event_time": epoch + timedelta(microseconds=rng.getrandbits(30) * 10 ** rng.randrange(8)),
    }
    for name in values:
        if rng.random() < get_null_probability(row_id):
            values[name] = None
    return {"id": row_id} | values


@pytest.fixture(scope="module")
def source_data():
    rng = random.Random(7)
    schema = pa.schema((name, arrow_type) for name, (_, arrow_type) in COLUMN_TYPES.items())
    return pa.Table.from_pylist([generate_row(rng, row_id) for row_id in range(ROW_COUNT)], schema)


def assert_export_loads_data(teradata, source_path, expected_data):
    columns = ", ".join(f"{name} {teradata_type}" for name, (teradata_type, _) in COLUMN_TYPES.items())
    table = teradata.create_table(columns)

    teradata.run_export(table, source_path, "-m1", "--memory", "8M", "--input-time-zone", "UTC")

    assert teradata.read_rows(table) == format_rows(row.values() for row in expected_data.to_pylist())


@pytest.mark.parametrize("file_name", ARROW_WRITER_OPTIONS)
def test_export_decodes_arrow_file(teradata, source_data, file_name):
    input_file = teradata.directory / file_name
    write_table = pyarrow.orc.write_table if file_name.endswith(".orc") else pyarrow.parquet.write_table
    write_table(source_data, input_file, **ARROW_WRITER_OPTIONS[file_name])

    assert_export_loads_data(teradata, input_file, source_data)


@pytest.mark.parametrize(("file_format", "codec"), [("orc", "lzo"), ("orc", "zlib"), ("parquet", "lz4")])
def test_export_decodes_spark_file(teradata, spark, source_data, file_format, codec):
    arrow_file = teradata.directory / "rows.orc"
    spark_directory = teradata.output_directory / "rows"
    pyarrow.orc.write_table(source_data, arrow_file)
    writer = spark.read.orc(f"file://{arrow_file}").write.format(file_format)
    writer.option("orc.encoding.strategy", "COMPRESSION").option("compression", codec).save(f"file://{spark_directory}")

    assert_export_loads_data(teradata, spark_directory, source_data)
