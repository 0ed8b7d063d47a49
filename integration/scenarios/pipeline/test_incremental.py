"""Incremental imports, watermarks and merges."""

import re
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.dataset
import pytest

from harness import teradata_types
from harness.output_files import (
    FORMAT_FLAGS,
    list_part_files,
    read_arrow_table,
    read_part_bytes,
    read_text_ids,
    snapshot_directory,
)

COLUMNS = "id INTEGER NOT NULL, note VARCHAR(9), changed TIMESTAMP(6)"
APPEND_BY_ID_FLAGS = ["--incremental", "append", "--check-column", "ID"]
LAST_MODIFIED_FLAGS = ["--incremental", "lastmodified", "--check-column", "changed"]


def insert_rows(database, table, rows):
    """Inserts `(id, note, day)` rows. `changed` is noon on that day of January 2026, or NULL if `day` is None."""
    for row_id, note, day in rows:
        timestamp = "NULL" if day is None else f"TIMESTAMP '2026-01-{day:02} 12:00:00'"
        database.execute_sql(f"INSERT INTO {table} VALUES ({row_id}, '{note}', {timestamp})")


def parse_last_value(database):
    """Returns the --last-value that the last import logged for the next import."""
    return re.search(r"--last-value (.*)", database.last_result.stderr)[1]


def test_append_continues_from_watermark_in_target(database):
    table = database.create_table(f"{COLUMNS}, PRIMARY KEY (id)")
    target = database.output_directory / "t"

    for new_ids, expected_ids in [([], []), ([1, 2], [1, 2]), ([], [1, 2]), ([5], [1, 2, 5])]:
        insert_rows(database, table, [(row_id, "a", 1) for row_id in new_ids])
        database.run_import("--table", table, *APPEND_BY_ID_FLAGS, target=target)
        assert read_text_ids(target) == expected_ids
        assert database.report["rows_written"] == len(new_ids)

    assert parse_last_value(database) == "5"
    assert database.report["watermark"]["last_value"] == "5"
    assert all(part_file.stat().st_size > 0 for part_file in list_part_files(target))


def test_stale_last_value_repeats_rows_only_with_ignore_watermark(teradata):
    flags = ["--table", teradata.create_numbered_table(3), *APPEND_BY_ID_FLAGS]
    target = teradata.output_directory / "t"

    for _ in range(2):
        teradata.run_import(*flags, "--last-value", 1, target=target)
        assert read_text_ids(target) == [2, 3]

    error = teradata.assert_import_fails(*flags, "--last-value", 2, target=target)
    assert "--ignore-watermark" in error

    teradata.run_import(*flags, "--last-value", 2, "--ignore-watermark", target=target)
    assert read_text_ids(target) == [2, 3, 3]

    teradata.run_import(*flags, "--last-value", 2, "--delete-target-dir", target=target)
    assert read_text_ids(target) == [3]


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--incremental", "append", "--check-column", "note"], "no reliable sort order"),
        ([*APPEND_BY_ID_FLAGS, "--last-value", "1 OR 1=1"], "not a valid value for --check-column id"),
    ],
)
def test_import_rejects_text_check_column_or_invalid_last_value(teradata, flags, expected_message):
    error = teradata.assert_import_fails("--table", teradata.create_numbered_table(3), *flags, exit_code=2)

    assert expected_message in error


@pytest.mark.parametrize("format_flag", ["--as-textfile", "--as-parquetfile"])
def test_late_rows_with_watermark_value_are_imported_once(database, format_flag):
    table = database.create_table(COLUMNS)
    target = database.output_directory / "t"
    flags = ["--table", table, "--incremental", "append", "--check-column", "changed", format_flag, "--validate"]
    # Each increment after the first starts with a row whose `changed` equals the watermark.
    increments = [
        [(1, "a", 1), (2, "b", 2), (9, "none", None)],
        [(2, "b", 2), (3, "c", 2)],
        [(4, "d", 2), (5, "e", 3)],
        [],
    ]

    for new_rows in increments:
        insert_rows(database, table, new_rows)
        database.run_import(*flags, target=target)
        assert database.report["rows_written"] == len(new_rows)
        assert database.read_rows_via_export(target, table) == database.read_rows(table)

    # An append cannot represent the update of an imported row at the watermark.
    insert_rows(database, table, [(6, "f", 3), (7, "g", None)])
    database.execute_sql(f"UPDATE {table} SET note = 'other' WHERE id = 5")
    error = database.assert_import_fails(*flags, target=target)
    database.run_import(*flags, "--merge-key", "id", target=target)

    assert "--merge-key" in error
    assert "1 row(s) have NULL" in database.last_result.stdout
    expected_rows = [row for row in database.read_rows(table) if row[0] != "7"]
    assert database.read_rows_via_export(target, table) == expected_rows


@pytest.mark.parametrize("column_type", ["timestamp", "timestamptz"])
@pytest.mark.parametrize("offset_hours", [-11, 0, 9])
def test_watermark_does_not_depend_on_clock_or_time_zone(postgres, column_type, offset_hours):
    change_time = datetime.now(timezone(timedelta(hours=offset_hours))) - timedelta(minutes=1)
    table = postgres.create_table(f"id int, changed {column_type}", [f"1, '{change_time}'", "9, '9999-12-31'"])
    flags = ["--table", table, *LAST_MODIFIED_FLAGS]

    first_target = postgres.run_import(*flags, PGTZ="Asia/Tokyo")
    second_target = postgres.run_import(*flags, "--last-value", parse_last_value(postgres), PGTZ="Asia/Tokyo")
    postgres.execute_sql(f"INSERT INTO {table} VALUES (2, '{change_time + timedelta(microseconds=1)}')")
    third_target = postgres.run_import(*flags, "--last-value", parse_last_value(postgres))

    assert read_text_ids(first_target) == [1]
    assert read_text_ids(second_target) == []
    assert read_text_ids(third_target) == [2]


@pytest.fixture
def identity_table(teradata):
    rows = ["1, DATE '2026-01-01'", "2, DATE '2026-01-02'"]
    return teradata.create_table("id INTEGER GENERATED BY DEFAULT AS IDENTITY, d DATE", rows)


def test_incremental_import_accepts_query_with_aliased_check_column(teradata, identity_table):
    query = f"SELECT id, d AS day_ FROM {identity_table} WHERE $CONDITIONS"
    flags = ["--query", query, "--split-by", "id", "--incremental", "lastmodified", "--check-column", "day_"]

    first_target = teradata.run_import(*flags, "--last-value", "2026-01-02")
    second_target = teradata.run_import(*flags, "--last-value", parse_last_value(teradata))

    assert read_text_ids(first_target) == [2]
    assert read_text_ids(second_target) == []


def test_identity_check_column_logs_warning(teradata, identity_table):
    teradata.run_import("--table", identity_table, *APPEND_BY_ID_FLAGS)

    assert "identity column" in teradata.last_result.stderr


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_merge_preserves_every_type_in_retained_rows(teradata, format_flag):
    table = teradata_types.create_table(teradata)
    target = teradata.run_import("--table", table, format_flag, "-m2", "--validate")
    teradata.execute_sql(f"UPDATE {table} SET i4 = 7 WHERE id = 8")

    teradata.run_import("--table", table, format_flag, "--where", "id = 8", "--merge-key", "ID", target=target)

    assert teradata.report["rows_replaced"] == 1
    assert teradata.read_rows_via_export(target, table) == teradata.read_rows(table)


PARTITIONED_MERGE_FLAGS = [*LAST_MODIFIED_FLAGS, "--merge-key", "id", "--as-orcfile", "--partition-by", "note"]


def import_partitioned_table(teradata):
    """Returns a table, and a directory with its rows in the partitions a, b and c."""
    table = teradata.create_table(COLUMNS)
    insert_rows(teradata, table, [(1, "a", 1), (2, "b", 1), (3, "c", 1), (4, "c", 2)])
    return table, teradata.run_import("--table", table, *PARTITIONED_MERGE_FLAGS)


def get_inode_numbers(directory):
    return {part_file: part_file.stat().st_ino for part_file in list_part_files(directory)}


def test_merge_moves_row_between_partitions_and_rewrites_no_other(teradata):
    table, target = import_partitioned_table(teradata)
    inode_numbers_before = get_inode_numbers(target / "note=a")
    teradata.execute_sql(f"UPDATE {table} SET note = 'c', changed = TIMESTAMP '2026-01-02 12:00:00' WHERE id = 2")

    teradata.run_import("--table", table, *PARTITIONED_MERGE_FLAGS, target=target)

    data = pyarrow.dataset.dataset(target, format="orc", partitioning="hive").to_table().sort_by("id")
    assert data["note"].to_pylist() == ["a", "c", "c", "c"]
    assert get_inode_numbers(target / "note=a") == inode_numbers_before


def test_merge_fails_on_duplicate_key_in_increment(teradata):
    table, target = import_partitioned_table(teradata)
    insert_rows(teradata, table, [(5, "x", 9), (5, "y", 9)])

    error = teradata.assert_import_fails("--table", table, *PARTITIONED_MERGE_FLAGS, target=target)

    assert "same id as another" in error


def test_lastmodified_import_into_existing_target_requires_merge_key(teradata):
    table, target = import_partitioned_table(teradata)
    insert_rows(teradata, table, [(5, "x", 9)])

    error = teradata.assert_import_fails("--table", table, *LAST_MODIFIED_FLAGS, target=target)

    assert "--merge-key" in error


def import_constant_column(standin, ids, value):
    source = standin.create_arrow_table(pa.table({"id": pa.array(ids, pa.int64()), "v": [value] * len(ids)}))
    return standin.run_import("--table", source, "--as-parquetfile", "-m2")


def test_merge_handles_more_keys_than_fit_in_memory(standin):
    old_directory = import_constant_column(standin, range(900_000), "old")
    new_directory = import_constant_column(standin, range(0, 1_200_000, 2), "new")
    old_files_before = snapshot_directory(old_directory)
    target = standin.output_directory / "merged"
    directory_flags = ["--new-data", new_directory, "--onto", old_directory, "--target-dir", target]

    standin.run_command("merge", *directory_flags, "--merge-key", "id", "-m1", "--memory", "8MiB")

    data = read_arrow_table(target).sort_by("id")
    assert data["id"].to_pylist() == [*range(900_000), *range(900_000, 1_200_000, 2)]
    assert data["v"].to_pylist() == ["new", "old"] * 450_000 + ["new"] * 150_000
    assert snapshot_directory(old_directory) == old_files_before


def test_merge_of_sqoop_text_requires_columns_and_keeps_last_duplicate(standin):
    old_directory = standin.write_input_file('1,"a\n2,b\n2,c\n3,null\n', "part-m-00000").parent
    new_directory = standin.write_input_file("2,x\n2,y\n4,z\n", "part-m-00000").parent
    directory_flags = ["--new-data", new_directory, "--onto", old_directory, "--target-dir", old_directory]
    command = ["merge", *directory_flags, "--delete-target-dir", "--merge-key", "id"]

    failure = standin.run_command(*command, exit_code=2)
    success = standin.run_command(*command, "--columns", "id,note")

    assert "--columns" in failure.stderr
    assert "1 new row(s) were superseded" in success.stdout
    assert sorted(read_part_bytes(old_directory).splitlines()) == [b'1,"a', b"2,y", b"3,null", b"4,z"]
