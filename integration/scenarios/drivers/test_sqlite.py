"""The generic ANSI dialect, on a driver for which tdferry has no special handling."""

import pytest

from harness.databases import SqliteDatabase
from harness.output_files import read_arrow_table


@pytest.fixture
def sqlite(tmp_path):
    return SqliteDatabase(tmp_path)


def test_import_reads_generic_odbc_database(sqlite):
    rows = []
    for row_id in range(50):
        fraction = None if row_id % 7 == 0 else row_id / 4
        long_text = "x" * (9000 if row_id == 2 else row_id)
        rows.append((row_id, fraction, "é" * (row_id % 5), long_text))
    sqlite.create_object("t", "(id INTEGER PRIMARY KEY, f DOUBLE, short VARCHAR(5), long TEXT)")
    with sqlite.open_connection() as connection:
        connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)

    target = sqlite.run_import("--table", "t", "--as-orcfile")

    imported_rows = read_arrow_table(target).sort_by("id").to_pylist()
    assert [tuple(row.values()) for row in imported_rows] == rows
    assert sqlite.report["splits"] == 4


def test_import_fails_on_value_longer_than_declared_size(sqlite):
    table = sqlite.create_table("s VARCHAR(2)", ["'far too long'"])

    error = sqlite.assert_import_fails("--table", table)

    assert "exceeds the column's declared size" in error


def test_rerun_skips_export_that_committed_without_reporting(sqlite):
    table = sqlite.create_table("id INTEGER")
    flags = ["--table", table, "--export-dir", sqlite.write_input_file("1\n2\n")]
    sqlite.run_command("export", *flags, "--report", "/dev/full", exit_code=1)

    rerun = sqlite.run_command("export", *flags)

    assert "This run loaded no rows" in rerun.stdout
    assert sqlite.read_ids(table) == [1, 2]
    assert sqlite.list_staging_tables() == []
