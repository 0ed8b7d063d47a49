"""The insert, truncate and update modes, staging tables, and columns with a default or an identity."""

import pytest

from harness.sql import generate_unique_name, quote_identifier

COLUMNS = "id INTEGER NOT NULL, note VARCHAR(9)"
OLD_ROWS = ["1, 'old'", "2, 'old'"]
UPSERT_FLAGS = ["--update-key", "ID", "--update-mode", "allowinsert"]


def test_insert_keeps_duplicate_rows_and_second_run_appends(database):
    table = database.create_table(COLUMNS)
    input_file = database.write_input_file("1,a\n1,a\n2,b\n")

    database.run_export(table, input_file)

    assert database.read_rows(table) == [("1", "a"), ("1", "a"), ("2", "b")]
    assert "Exported 3 records." in database.last_result.stderr

    database.run_export(table, input_file)

    assert len(database.read_rows(table)) == 6
    assert database.list_staging_tables() == []


def test_export_fails_on_row_that_set_table_would_drop(teradata):
    table = generate_unique_name("t")
    teradata.create_object(table, f"({COLUMNS})", kind="SET TABLE")
    distinct_rows_file = teradata.write_input_file("1,a\n2,null\n")

    input_duplicate_error = teradata.assert_export_fails(table, teradata.write_input_file("1,a\n2,null\n1,a\n"))
    teradata.run_export(table, distinct_rows_file)
    existing_row_error = teradata.assert_export_fails(table, distinct_rows_file)

    assert "line 3: duplicate" in input_duplicate_error
    assert "line 1: duplicate" in existing_row_error


def test_truncate_replaces_rows_with_same_unique_key(database):
    table = database.create_table(f"{COLUMNS}, UNIQUE (id)", OLD_ROWS)

    database.run_export(table, database.write_input_file("2,new\n"), "--truncate")

    assert database.read_rows(table) == [("2", "new")]


def test_truncate_with_empty_input_requires_allow_empty(database):
    table = database.create_table(f"{COLUMNS}, UNIQUE (id)", ["2, 'old'"])
    header_only_file = database.write_input_file("id,note\n")
    empty_file_directory = database.write_input_file("").parent

    for source in [header_only_file, empty_file_directory]:
        assert "--allow-empty" in database.assert_export_fails(table, source, "--truncate")
        database.run_export(table, source)
        assert database.read_rows(table) == [("2", "old")]

    error = database.assert_export_fails(table, empty_file_directory / "*.txt", "--truncate", "--allow-empty")
    assert "no such file" in error

    database.run_export(table, empty_file_directory, "--truncate", "--allow-empty")
    assert database.read_rows(table) == []


def get_update_counts(report):
    return {name: report[f"rows_{name}"] for name in ["updated", "inserted", "unmatched"]}


def assert_update_and_upsert_results(database, table):
    """Runs an update, an upsert, and an upsert with a duplicate key on `table`, which must contain OLD_ROWS."""
    input_file = database.write_input_file("2,new\n3,new\n")

    database.run_export(table, input_file, "--update-key", "id")
    assert database.read_rows(table) == [("1", "old"), ("2", "new")]
    assert get_update_counts(database.report) == {"updated": 1, "inserted": 0, "unmatched": 1}

    database.run_export(table, input_file, *UPSERT_FLAGS)
    assert database.read_rows(table) == [("1", "old"), ("2", "new"), ("3", "new")]
    assert get_update_counts(database.report) == {"updated": 1, "inserted": 1, "unmatched": 0}

    error = database.assert_export_fails(table, database.write_input_file("4,a\n4,b\n"), *UPSERT_FLAGS)
    assert "line 2: duplicate key" in error


@pytest.mark.parametrize(
    ("table_options", "expects_merge"),
    [
        ("PRIMARY INDEX (id)", True),
        ("PRIMARY INDEX (note)", False),
        ("NO PRIMARY INDEX", False),
        ("PRIMARY INDEX (id) PARTITION BY id MOD 2", False),
    ],
)
def test_update_uses_merge_only_where_teradata_allows_it(standin, table_options, expects_merge):
    table = standin.create_table(COLUMNS, OLD_ROWS, table_options)

    assert_update_and_upsert_results(standin, table)

    has_merged = any(request.startswith("MERGE") for request in standin.drain_request_log())
    assert has_merged == expects_merge


def test_update_and_upsert_write_expected_rows_on_postgresql(postgres):
    assert_update_and_upsert_results(postgres, postgres.create_table(COLUMNS, OLD_ROWS))


GENERATED_COLUMNS = (
    "n INTEGER GENERATED ALWAYS AS IDENTITY, id INTEGER NOT NULL, note VARCHAR(9) DEFAULT 'usual' NOT NULL"
)


def test_database_fills_identity_and_default_columns(database):
    table = database.create_table(GENERATED_COLUMNS)

    database.run_export(table, database.write_input_file("1,given\n"))
    database.run_export(table, database.write_input_file("2\n"), "--columns", "ID")

    assert sorted(row[1:] for row in database.read_rows(table)) == [("1", "given"), ("2", "usual")]


@pytest.mark.parametrize(
    ("content", "flags", "exit_code", "expected_message"),
    [
        ("n,id\n5,5\n", [], 1, "always generated"),
        ("x\n", ["--columns", "note"], 1, "id of"),
        ("x\n", ["--columns", "notes"], 2, "Did you mean note"),
    ],
    ids=["identity column", "missing required column", "unknown column"],
)
def test_export_rejects_invalid_column_list(database, content, flags, exit_code, expected_message):
    table = database.create_table(GENERATED_COLUMNS)

    error = database.assert_export_fails(table, database.write_input_file(content), *flags, exit_code=exit_code)

    assert expected_message in error


def test_time_series_table_requires_timecode_as_first_field(teradata):
    time_index = "PRIMARY TIME INDEX (TIMESTAMP(0), DATE '2020-01-01', HOURS(1), COLUMNS(id), NONSEQUENCED)"
    table = teradata.create_table("id INTEGER, v INTEGER", table_options=time_index)

    teradata.run_export(table, teradata.write_input_file("2027-01-02 03:04:05,1,2\n"))
    error = teradata.assert_export_fails(table, teradata.write_input_file("id,v\n1,2\n"))

    assert teradata.read_rows(table) == [("2027-01-02 03:04:05", "1", "2")]
    assert "TD_TIMECODE" in error


def test_user_staging_table_is_cleared_only_with_clear_flag(database):
    table = database.create_table(COLUMNS)
    staging_table = database.create_table(COLUMNS, OLD_ROWS)
    input_file = database.write_input_file("3,new\n")

    error = database.assert_export_fails(table, input_file, "--staging-table", staging_table)

    assert "--clear-staging-table" in error
    assert len(database.read_rows(staging_table)) == 2

    database.run_export(table, input_file, "--staging-table", staging_table, "--clear-staging-table")

    assert database.read_rows(table) == [("3", "new")]
    assert database.read_rows(staging_table) == []


def test_failed_export_leaves_user_staging_table_empty(database):
    table = database.create_table(COLUMNS, OLD_ROWS)
    staging_table = database.create_table(COLUMNS)
    input_file = database.write_input_file("4,a\n" * 20_000 + "x,a\n")

    database.assert_export_fails(table, input_file, "--staging-table", staging_table)

    assert database.read_rows(staging_table) == []


def test_export_rejects_target_as_staging_table(database):
    table = database.create_table(COLUMNS, OLD_ROWS)
    flags = ["--staging-table", table.upper(), "--clear-staging-table"]

    error = database.assert_export_fails(table, database.write_input_file("3,new\n"), *flags, exit_code=2)

    assert "target itself" in error


def test_kept_staging_table_is_in_staging_database_and_has_row_origins(standin):
    table = standin.create_table(COLUMNS)
    input_file = standin.write_input_file("id,note\n7,a\n")

    for expected_row_count in [1, 2]:
        standin.run_export(table, input_file, "--staging-database", "WORK_DB", "--keep-staging-table")
        assert len(standin.read_rows(table)) == expected_row_count

    listing = standin.run_command("list-tables", connect="jdbc:teradata://tdhost/DATABASE=WORK_DB")
    staging_tables = listing.stdout.split()
    assert len(staging_tables) == 2
    # Four columns that identify the row's origin follow its values. The last is the line number.
    assert ("7", "a", "0", "1", "0", "2") in standin.read_rows(f"WORK_DB.{staging_tables[0]}")


def test_export_without_create_privilege_is_atomic(standin):
    table = standin.create_table(COLUMNS, OLD_ROWS)
    source_directory = standin.write_input_file("2,new\n", "a.csv").parent
    (source_directory / "b.csv").write_text("3,new\n")
    # CREATE TABLE is denied, and the session is lost at the second insert.
    faults = "at=execute,match=MULTISET TABLE,do=3524;at=execute,match=VALUES (?,do=drop,skip=1"

    standin.run_export(table, source_directory, *UPSERT_FLAGS, TDFERRY_STANDIN_FAULTS=faults)

    assert standin.read_rows(table) == [("1", "old"), ("2", "new"), ("3", "new")]

    (source_directory / "c.csv").write_text("x,new\n")
    error = standin.assert_export_fails(table, source_directory, TDFERRY_STANDIN_FAULTS=faults)

    assert "c.csv, line 1" in error


def test_export_requires_only_select_and_insert_privileges_on_postgresql(postgres):
    table = postgres.create_table(COLUMNS)
    user = generate_unique_name("loader")
    postgres.execute_sql(
        f"CREATE USER {user} PASSWORD 'x'; GRANT SELECT, INSERT ON {table} TO {user};"
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC"
    )

    postgres.run_export(table, postgres.write_input_file("1,a\n"), "--username", user, TDFERRY_PASSWORD="x")

    assert "one session" in postgres.last_result.stderr
    assert postgres.read_rows(table) == [("1", "a")]


def test_upsert_quotes_special_table_and_column_names(database):
    table = quote_identifier(generate_unique_name("t") + ' "a"; --')
    database.create_object(table, '("select" INTEGER, "it\'s ?" VARCHAR(9))')
    input_file = database.write_input_file("select,it's ?\n1,'; --\n")

    database.run_export(table, input_file, "--update-key", "select", "--update-mode", "allowinsert")

    assert database.read_rows(table) == [("1", "'; --")]


def test_fastload_url_loads_duplicate_rows_into_non_empty_table(standin):
    table = standin.create_table(COLUMNS)
    url = standin.connect_string + ",TYPE=FASTLOAD,TMODE=TERA"

    for expected_row_count in [40_000, 80_000]:
        standin.run_export(table, standin.write_input_file("1,a\n" * 40_000), connect=url)
        assert len(standin.read_rows(table)) == expected_row_count

    assert any("SESSIONMODE=ANSI" in request for request in standin.drain_request_log())


def test_dry_run_prints_sql_and_executes_no_change(standin):
    table = standin.create_table(COLUMNS, OLD_ROWS)
    standin.drain_request_log()

    standin.run_export(table, standin.write_input_file("3,a\n"), "--truncate", "--dry-run")

    assert "DELETE FROM" in standin.last_result.stdout
    assert standin.report["status"] == "dry_run"
    assert not any(request.startswith(("CREATE", "INSERT", "DELETE")) for request in standin.drain_request_log())
