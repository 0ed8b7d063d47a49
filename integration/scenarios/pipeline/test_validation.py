"""Validation of files against their source, and the `doctor` command."""

import pytest

from harness import postgres_types, teradata_types
from harness.databases import PostgresDatabase
from harness.output_files import FORMAT_FLAGS, list_part_files

COLUMNS = "id INTEGER, amount DECIMAL(9,2), huge DECIMAL(38,2), due DATE, stamp TIMESTAMP(6), note VARCHAR(9)"


def build_row(digit):
    """Returns the SQL literals of a row in which each value depends on `digit`."""
    literals = [
        f"{digit}",
        f"{digit}5.25",
        f"{digit}{'1' * 30}.5",
        f"DATE '2026-0{digit}-15'",
        f"TIMESTAMP '2026-01-01 0{digit}:10:00.5'",
        f"'{'x' * digit}'",
    ]
    return ", ".join(literals)


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_validation_passes_for_every_type(database, format_flag):
    if isinstance(database, PostgresDatabase):
        table = postgres_types.create_table(database)
    else:
        table = teradata_types.create_table(database)

    target = database.run_import("--table", table, format_flag, "--validate")
    result = database.run_command("validate", "--table", table, "--target-dir", target)

    assert database.report["validation"]["rows"] == database.report["rows_written"]
    assert "agree" in result.stdout


def test_validation_passes_for_values_changed_by_flags(teradata):
    columns = "d DECIMAL(20,2), s VARCHAR(9), c VARCHAR(3), n VARCHAR(3)"
    table = teradata.create_table(columns, ["123456789012345678.91, 'a\nb', 'x', '007'"])
    conversion_flags = ["--map-column-hive", "d=DOUBLE,c=CHAR(5),n=INT", "--hive-drop-import-delims"]

    teradata.run_import("--table", table, *conversion_flags, "--validate")

    assert teradata.report["validation"]["columns"] == 4


def test_validate_reports_changed_value_and_missing_or_duplicate_row(database):
    table = database.create_table(COLUMNS, [build_row(digit) for digit in range(1, 6)])
    target = database.run_import("--table", table, "-m1")
    [part_file] = list_part_files(target)
    content = part_file.read_text()
    [line] = [line for line in content.splitlines(keepends=True) if line.startswith("3,")]
    cases = [
        (line.replace("35.25", "35.26"), "amount, sum: 176.25 in the database, 176.26 in the files"),
        (line.replace("1111", "1211", 1), "huge, sum of remainders"),
        (line.replace("-15", "-16"), "due, sum of days"),
        (line.replace("00.5", "00.6"), "stamp, sum of seconds"),
        (line.replace("xxx", "xx"), "note, sum of lengths"),
        (line.replace("xxx", "null"), "note, NULLs"),
        ("", "rows: 5 in the database, 4 in the files"),
        (line * 2, "rows: 5 in the database, 6 in the files"),
    ]

    for replacement, expected_message in cases:
        part_file.write_text(content.replace(line, replacement))
        result = database.run_command("validate", "--table", table, "--target-dir", target, exit_code=1)
        assert expected_message in result.stderr


def test_validation_mismatch_prevents_commit(postgres):
    # The validation query evaluates random() again, and returns a different value.
    error = postgres.assert_import_fails("--query", "SELECT CAST(random() * 1e15 AS bigint) AS noise", "--validate")

    assert "nothing was published" in error
    assert "noise, sum" in error


def test_doctor_passes_and_leaves_no_table_or_file(database):
    table = database.create_table("id INTEGER NOT NULL, PRIMARY KEY (id)", [str(row_id) for row_id in range(9)])
    tables_before = database.list_tables()

    for flags in [[], ["--table", table]]:
        output = database.run_command("doctor", *flags, "--target-dir", database.output_directory / "new/deep").stdout
        assert "ok       Split by value" in output
        assert "ok       DECIMAL(38,0)" in output
        assert "FAILED" not in output

    assert database.list_tables() == tables_before
    assert list(database.output_directory.iterdir()) == []


def test_doctor_continues_after_failed_check_and_prints_hint(standin):
    faults = [
        "at=execute,match=DBC.IndicesV,do=3523,times=9",
        "at=execute,match=HASHROW,do=3706",
        "at=execute,match=v XML,do=3706",
    ]

    output = standin.run_command(
        "doctor", "--metastore", "thrift://127.0.0.1:1", exit_code=1, TDFERRY_STANDIN_FAULTS=";".join(faults)
    ).stdout

    failed_lines = [line for line in output.splitlines() if line.startswith("FAILED")]
    failed_checks = [line.removeprefix("FAILED   ").split(":")[0] for line in failed_lines]
    assert failed_checks == ["Catalog", "Split by hash", "XML", "Metastore"]
    assert "SELECT on DBC.IndicesV" in output


def test_doctor_reports_missing_driver(standin):
    result = standin.run_command("doctor", exit_code=1, TDFERRY_ODBC_DRIVER="/no/driver.so")

    assert "cannot be loaded" in result.stdout
