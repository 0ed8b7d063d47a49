"""Row indexes and statistics in ORC and Parquet files. Only a filtered read uses them, so these tests filter."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from harness.output_files import list_part_files, read_arrow_table

ROW_COUNT = 170_000
FILTERS = [
    "id BETWEEN 59999 AND 60001",
    "id IN (10000, 45000, 139999, 169999)",
    "flag",
    "tiny = 55",
    "wide BETWEEN 20000000000000000 AND 20100000000000000",
    "real > 21240",
    "money BETWEEN 47000.00 AND 47004.17",
    "huge = 1500000000000000000000000001",
    "day = DATE '2000-01-01'",
    "moment BETWEEN TIMESTAMP '1969-12-30 00:00:00' AND TIMESTAMP '1970-01-02 00:00:00'",
    "few = 'group 021é'",
    "many > '0169990'",
    "late = '130000'",
    "long > 'y'",
    "few IS NULL AND id BETWEEN 31000 AND 31010",
]
# tdferry writes no Parquet bounds for a timestamp column, or for a column that has a NaN or a long string.
PARQUET_COLUMNS_WITHOUT_BOUNDS = ["moment", "real", "long"]


@pytest.fixture(scope="module")
def source_data():
    """A table in which each column increases with `id`, so that a filter on any column excludes most row groups."""
    rng = np.random.default_rng(1)

    def build_column(compute_value, arrow_type=None, null_fraction=0.2):
        null_mask = rng.random(ROW_COUNT) < null_fraction
        # In a nullable column, this range makes one whole row group NULL.
        null_mask[30_000:45_000] = null_fraction > 0
        return pa.array([compute_value(index) for index in range(ROW_COUNT)], arrow_type, mask=null_mask)

    def compute_timestamp(index):
        return datetime(1960, 1, 1) + timedelta(seconds=index * 4000, microseconds=index * 7 + 1000)

    return pa.table(
        {
            "id": build_column(lambda index: index, null_fraction=0),
            "flag": build_column(lambda index: index > 160_000 and index % 3 == 0),
            "tiny": build_column(lambda index: index // 1400 - 60, pa.int8()),
            "wide": build_column(lambda index: (index - 80_000) * 10**13 + index * index % 9973),
            "real": build_column(lambda index: float("nan") if index == 5 else index / 8),
            "money": build_column(lambda index: Decimal(index * 37 - 10**6) / 100, pa.decimal128(12, 2)),
            "huge": build_column(lambda index: Decimal(index * 10**22 + 1), pa.decimal128(38, 6), null_fraction=0),
            "day": build_column(lambda index: date(1900, 1, 1) + timedelta(index // 3)),
            "moment": build_column(compute_timestamp),
            "few": build_column(lambda index: f"group {index // 5000:03}{'é' * (index % 3)}"),
            "many": build_column(lambda index: f"{index:07} {index * 2654435761 % 2**32:x}"),
            "late": build_column(lambda index: f"{index:06}" if index > 12_000 else "", null_fraction=0),
            "long": build_column(lambda index: "z" * 2000 if index == 77_777 else f"{index // 100:05}"),
            "raw": build_column(lambda index: index.to_bytes(3, "big")),
        }
    )


def collect_rows(data_frame):
    """Returns the sorted rows as their `repr`, in which NaN equals NaN."""
    return [repr(row) for row in sorted(data_frame.collect())]


def get_scanned_row_count(data_frame):
    """Returns the number of rows that the file scan of a collected query produced."""
    scan = data_frame._jdf.queryExecution().executedPlan().collectLeaves().head()
    return scan.metrics().apply("numOutputRows").value()


@pytest.mark.parametrize(("codec", "memory"), [("none", "128M"), ("zlib", "128M"), ("snappy", "8M"), ("zstd", "8M")])
def test_orc_filter_skips_row_groups_and_returns_matching_rows(standin, spark, source_data, codec, memory):
    source = standin.create_arrow_table(source_data)
    reference_file = standin.output_directory / "reference.parquet"
    utc_timestamps = source_data["moment"].cast(pa.timestamp("us", "UTC"))
    reference_data = source_data.set_column(source_data.column_names.index("moment"), "moment", utc_timestamps)
    pyarrow.parquet.write_table(reference_data, reference_file)
    # The checkpoint prevents pushdown. Parquet's statistics ignore NaN, which Spark orders above every number.
    expected_frame = spark.read.parquet(str(reference_file)).localCheckpoint()
    flags = ["-m1", "--as-orcfile", "--compression-codec", codec, "--memory", memory]

    target = standin.run_import("--table", source, *flags, "--map-column-hive", "flag=BOOLEAN")

    has_multiple_stripes = pyarrow.orc.ORCFile(list_part_files(target)[0]).nstripes > 1
    assert has_multiple_stripes == (memory == "8M")
    # The column `real` has a NaN, which does not equal itself.
    comparable_data = source_data.drop("real")
    assert read_arrow_table(target).drop("real").cast(comparable_data.schema) == comparable_data
    for condition in FILTERS:
        filtered_frame = spark.read.orc(str(target)).where(condition)
        rows = collect_rows(filtered_frame)
        assert rows != [], condition
        assert rows == collect_rows(expected_frame.where(condition)), condition
        assert get_scanned_row_count(filtered_frame) <= 50_000, condition


def test_parquet_filter_skips_pages_and_returns_matching_rows(standin, spark, source_data):
    flags = ["--table", standin.create_arrow_table(source_data), "-m1", "--map-column-hive", "flag=BOOLEAN"]
    expected_frame = spark.read.orc(str(standin.run_import(*flags, "--as-orcfile"))).localCheckpoint()

    for memory in ["8M", "128M"]:
        target = standin.run_import(*flags, "--as-parquetfile", "--memory", memory)

        imported_frame = spark.read.parquet(str(target))
        for condition in FILTERS:
            filtered_frame = imported_frame.where(condition)
            assert collect_rows(filtered_frame) == collect_rows(expected_frame.where(condition)), condition
            if condition.split()[0] not in PARQUET_COLUMNS_WITHOUT_BOUNDS:
                assert get_scanned_row_count(filtered_frame) <= 100_000, condition


@pytest.mark.parametrize("format_flag", ["--as-orcfile", "--as-parquetfile"])
def test_max_file_size_rolls_output_into_numbered_files(standin, source_data, format_flag):
    source = standin.create_arrow_table(source_data)

    target = standin.run_import("--table", source, "-m2", format_flag, "--max-file-size", "400K")

    part_files = list_part_files(target)
    expected_stems = [f"part-m-{index:05}" for index in range(len(standin.report["files"]))]
    assert [part_file.stem for part_file in part_files] == expected_stems
    assert len(part_files) > 4
    assert max(part_file.stat().st_size for part_file in part_files) < 800_000
    assert sorted(read_arrow_table(target)["id"].to_pylist()) == list(range(ROW_COUNT))
