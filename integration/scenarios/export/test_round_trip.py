"""An export of an import's files reproduces the source table, for any format, size and directory layout."""

import gzip

import pyarrow as pa
import pytest

from harness import postgres_types, teradata_types
from harness.databases import PostgresDatabase
from harness.output_files import FORMAT_FLAGS, list_part_files
from harness.sql import generate_unique_name

IMPORT_VARIANTS = [
    *([format_flag] for format_flag in FORMAT_FLAGS),
    ["--hive-import"],
    ["--compress"],
    ["--fields-terminated-by", "\\001", "--escaped-by", "\\\\", "--null-string", "@", "--null-non-string", "@"],
    ["--fields-terminated-by", "|", "--escaped-by", "\\\\", "--null-string", "\\\\N", "--null-non-string", "\\\\N"],
    ["--enclosed-by", '"', "--escaped-by", "\\\\", "--null-string", "@", "--null-non-string", "@"],
    ["--as-sequencefile", "--compression-codec", "snappy"],
    ["--as-rcfile", "--compression-codec", "lz4"],
    ["--as-avrodatafile", "--compression-codec", "zstd"],
    ["--as-orcfile", "--calendar", "hybrid", "--compression-codec", "lz4"],
    ["--as-parquetfile", "--calendar", "hybrid"],
    ["--as-parquetfile", "--calendar", "proleptic"],
    ["--as-orcfile", "--partition-by", "i2,da"],
]
# Multiplying by this constant yields digits that do not compress, so the files are large enough to be split.
HASH_MULTIPLIER = 2654435761


def test_every_teradata_type_round_trips_through_every_format(teradata):
    source = teradata_types.create_table(teradata)
    expected_rows = teradata.read_rows(source)
    assert len(expected_rows) == teradata_types.ROW_COUNT

    for flags in IMPORT_VARIANTS:
        copy = teradata.create_empty_copy(source)

        directory = teradata.run_import("--table", source, *flags, TZ="Asia/Tokyo")
        teradata.run_export(copy, directory, TZ="America/St_Johns")

        assert teradata.read_rows(copy) == expected_rows, flags
    assert teradata.list_staging_tables() == []


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_every_postgresql_type_round_trips(postgres, format_flag):
    source = postgres_types.create_table(postgres)
    copy = postgres.create_empty_copy(source)

    directory = postgres.run_import("--table", source, format_flag, TZ="Asia/Tokyo")
    postgres.run_export(copy, directory)

    row_text_query = "SELECT CAST(t AS text) FROM {} AS t ORDER BY 1"
    assert postgres.execute_sql(row_text_query.format(copy)) == postgres.execute_sql(row_text_query.format(source))
    assert postgres.report["rows_written"] == 2


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_export_splits_large_file_and_reports_absolute_line_numbers(standin, format_flag):
    row_count = 150_000
    ids = range(row_count)
    notes = [f"{row_id * HASH_MULTIPLIER % 10**12:012}{row_id * 40503**2 % 10**12:012}" for row_id in ids]
    source = standin.create_arrow_table(pa.table({"id": pa.array(ids, pa.int32()), "note": notes}))
    import_flags = ["-m1", "--memory", "8MiB", "--compression-codec", "none", "--hive-import"]
    directory = standin.run_import("--table", source, format_flag, *import_flags)
    table = standin.create_table("id INTEGER, note VARCHAR(24)")

    standin.run_export(table, directory, "-m4")

    assert len(standin.report["files"]) == 1
    assert standin.report["splits"] > 1
    assert standin.read_rows(table) == [(str(row_id), notes[row_id]) for row_id in ids]

    # The existing key is on the file's second last line.
    keyed_table = standin.create_table("id INTEGER NOT NULL PRIMARY KEY, note VARCHAR(24)", [f"{row_count - 2}, ''"])
    error = standin.assert_export_fails(keyed_table, directory, "-m4")

    assert f" {row_count - 1}: duplicate key" in error


def test_export_reads_large_gzip_file_once(standin):
    ids = range(300_000)
    text = "".join(f"{row_id},{row_id * HASH_MULTIPLIER % 10**15}\n" for row_id in ids)
    input_file = standin.write_input_file(gzip.compress(text.encode(), 1), "part-m-00000.gz")
    table = standin.create_table("id INTEGER, n BIGINT")

    standin.run_export(table, input_file, "-m4")

    assert standin.read_ids(table) == list(ids)


def test_export_loads_lobs_up_to_inline_limit(database):
    if isinstance(database, PostgresDatabase):
        table = database.create_table("id INTEGER, t TEXT, b BYTEA")
    else:
        table = database.create_table("id INTEGER, t CLOB CHARACTER SET UNICODE, b BLOB")
    large_text = "é😀x" * 700_000
    large_hex = (bytes(range(256)) * 9000).hex()
    short_lines = "".join(f"{row_id},a,00\n" for row_id in range(2, 3000))
    input_file = database.write_input_file(f"1,{large_text},{large_hex}\n{short_lines}")

    error = database.assert_export_fails(table, input_file, "--inline-lob-limit", "3MiB")
    database.run_export(table, input_file)

    assert "line 1: column t" in error
    rows = database.read_rows(table)
    assert len(rows) == 2999
    assert rows[0] == ("1", large_text, large_hex)


def import_partitioned_table(teradata):
    """Returns a table, and a directory with its rows partitioned by `region` and `n`."""
    rows = ["1, 'a/b', 9", "2, 'c', 10", "3, NULL, 11"]
    source = teradata.create_table("id INTEGER, region VARCHAR(9), n INTEGER", rows)
    return source, teradata.run_import("--table", source, "--as-orcfile", "--partition-by", "region,n")


@pytest.mark.parametrize(
    ("pattern", "flags", "expected_rows"),
    [
        ("", ["--partition-filter", "n > 9"], [("2", "c", "10"), ("3", None, "11")]),
        ("", ["--hive-partition-key", "region", "--hive-partition-value", "a/b"], [("1", "a/b", "9")]),
        ("region=[c]/*", [], [("2", "c", "10")]),
    ],
    ids=["filter", "key and value", "glob"],
)
def test_export_loads_selected_partitions_with_their_keys(teradata, pattern, flags, expected_rows):
    source, directory = import_partitioned_table(teradata)
    copy = teradata.create_empty_copy(source)

    teradata.run_export(copy, directory / pattern, *flags)

    assert teradata.read_rows(copy) == expected_rows


def test_export_rejects_unmapped_or_unknown_partition_key(teradata):
    source, directory = import_partitioned_table(teradata)

    unmapped_key_error = teradata.assert_export_fails(teradata.create_table("id INTEGER"), directory)
    unknown_key_error = teradata.assert_export_fails(source, directory, "--partition-filter", "regoin = 1", exit_code=2)

    assert "partition key region has no column" in unmapped_key_error
    assert "no partition key regoin" in unknown_key_error


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_export_fails_on_truncated_or_missing_part_file(teradata, format_flag):
    source = teradata.create_numbered_table(3000)
    copy = teradata.create_empty_copy(source)
    directory = teradata.run_import("--table", source, "-m2", format_flag)
    last_file = list_part_files(directory)[-1]
    content = last_file.read_bytes()
    # A text file that ends at a line break is well-formed, so only the manifest shows that it is truncated.
    short_length = content.index(b"\n", 3) + 1 if format_flag == "--as-textfile" else 20

    for length in [len(content) - 1, len(content) // 2, short_length, 0]:
        last_file.write_bytes(content[:length])
        assert directory.name in teradata.assert_export_fails(copy, directory), length

    last_file.unlink()
    assert f"{last_file.name} is missing" in teradata.assert_export_fails(copy, directory)

    # A glob selects files regardless of the manifest.
    teradata.run_export(copy, directory / "part-*")
    assert 0 < len(teradata.read_rows(copy)) < 3000


def test_export_follows_symlinks_and_rejects_duplicate_or_dangling_ones(teradata):
    table = teradata.create_table("id INTEGER")
    first_file = teradata.write_input_file("1234\n" * 999)
    second_file = teradata.write_input_file("1234\n" * 999)
    source_directory = teradata.output_directory
    (source_directory / "file.csv").symlink_to(first_file)
    (source_directory / "directory").symlink_to(second_file.parent)

    teradata.run_export(table, source_directory)

    assert len(teradata.read_rows(table)) == 2 * 999

    link = source_directory / "latest.csv"
    for link_target, expected_message in [
        (first_file, "are the same file"),
        (source_directory / "absent", "latest.csv"),
    ]:
        link.symlink_to(link_target)
        assert expected_message in teradata.assert_export_fails(table, source_directory)
        link.unlink()


def test_create_table_derives_columns_from_file_schema(database):
    rows = [f"1, '{'é' * 300}', 1.25, DATE '0001-01-01'", "2, NULL, NULL, NULL"]
    source = database.create_table('id INTEGER, "a b" VARCHAR(300), amount DECIMAL(5,2), day_ DATE', rows)
    directory = database.run_import("--table", source, "--as-parquetfile")
    table = generate_unique_name("created")

    database.run_export(table, directory, "--create-table", "--dry-run")

    assert "CREATE" in database.last_result.stdout
    assert table not in database.list_tables()

    # The second run finds the table that the first run created.
    for _ in range(2):
        database.run_export(table, directory, "--create-table", "--update-key", "id", "--update-mode", "allowinsert")

    assert database.read_rows(table) == database.read_rows(source)
    database.execute_sql(f"DROP TABLE {table}")


def test_create_table_fails_for_text_input(database):
    database.run_export(
        generate_unique_name("created"), database.write_input_file("id\n1\n"), "--create-table", exit_code=1
    )

    assert "no schema" in database.last_result.stderr
