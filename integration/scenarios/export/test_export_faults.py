"""After any fault, an export's target is unchanged or complete, and a rerun loads each row once."""

import random
import signal

import pytest

from harness.polling import wait_until

COLUMNS = "id INTEGER NOT NULL, note VARCHAR(9)"
OLD_ROWS = [("1", "old")]
NEW_ROWS = [("2", "a"), ("3", "b")]
# Each mode maps to its flags and the rows that a complete export leaves in a table that had OLD_ROWS.
MODES = {
    "insert": ([], OLD_ROWS + NEW_ROWS),
    "replace": (["--truncate"], NEW_ROWS),
    "upsert": (["--update-key", "id", "--update-mode", "allowinsert"], OLD_ROWS + NEW_ROWS),
}


@pytest.fixture
def source_directory(standin):
    """A directory with NEW_ROWS in two files."""
    first_file = standin.write_input_file("2,a\n", "a.csv")
    first_file.with_name("b.csv").write_text("3,b\n")
    return first_file.parent


def start_export(database, table, source, *flags, **options):
    return database.start_command("export", "--table", table, "--export-dir", f"file://{source}", *flags, **options)


def run_faulty_export(standin, table, source, *flags, faults):
    """Runs an export with the stand-in's `faults`, without checking its exit code."""
    start_export(standin, table, source, *flags, TDFERRY_STANDIN_FAULTS=faults).communicate()


def list_injection_points(request_count, action):
    points = [f"at=execute,skip={index}" for index in range(request_count)] + ["at=commit"]
    # A database error implies that the request was rolled back, so only the other actions can follow its completion.
    if action in ["kill", "drop"]:
        points += [f"at=executed,skip={index}" for index in range(request_count)] + ["at=committed"]
    return points


@pytest.mark.parametrize("action", ["kill", "drop", "2631", "2644"])
@pytest.mark.parametrize("mode", MODES)
def test_fault_at_each_request_leaves_target_unchanged_or_complete(standin, source_directory, mode, action):
    flags, complete_rows = MODES[mode]
    table = standin.create_table(COLUMNS, table_options="" if mode == "insert" else "UNIQUE PRIMARY INDEX (id)")
    standin.drain_request_log()
    standin.run_export(table, source_directory, "-m1", *flags)
    request_count = sum(not line.startswith("logon") for line in standin.drain_request_log())
    # 2631 is a deadlock, and 2644 is a full database.
    is_retryable = action in ["drop", "2631"]

    for point in list_injection_points(request_count, action):
        standin.execute_sql(f"DELETE FROM {table}; INSERT INTO {table} VALUES (1, 'old')")
        fault = f"{point},do={action}"

        process = start_export(standin, table, source_directory, "-m1", *flags, TDFERRY_STANDIN_FAULTS=fault)
        stdout, stderr = process.communicate()

        context = f"{fault}: {stderr}"
        has_reported_success = "Exported" in stdout
        if is_retryable:
            assert process.returncode == 0, context
        if has_reported_success:
            assert standin.read_rows(table) == complete_rows, context
        else:
            assert standin.read_rows(table) in [OLD_ROWS, complete_rows], context

        if not has_reported_success or standin.list_staging_tables():
            standin.run_export(table, source_directory, *flags)

        assert standin.read_rows(table) == complete_rows, context
        assert standin.list_staging_tables() == [], context


def test_commit_with_unknown_outcome_is_not_reported_as_retryable(standin, source_directory):
    table = standin.create_table(COLUMNS)
    # The reply to the commit is lost, and every later logon fails.
    faults = "at=committed,do=drop;at=logon,skip=1,times=99,do=drop"

    standin.run_export(table, source_directory, "-m1", "--retries", 0, exit_code=1, TDFERRY_STANDIN_FAULTS=faults)

    assert "unknown whether" in standin.last_result.stderr

    standin.run_export(table, source_directory)

    assert standin.read_rows(table) == NEW_ROWS
    assert standin.report["status"] == "already_published"
    assert standin.list_staging_tables() == []


@pytest.mark.parametrize("point", ["at=executed,match=VALUES (?,skip=1", "at=commit", "at=committed"])
def test_export_through_user_staging_table_recovers_from_lost_session(standin, source_directory, point):
    table = standin.create_table(COLUMNS)
    staging_table = standin.create_table(COLUMNS)

    standin.run_export(
        table, source_directory, "--staging-table", staging_table, TDFERRY_STANDIN_FAULTS=f"{point},do=drop"
    )

    assert standin.read_rows(table) == NEW_ROWS
    assert standin.read_rows(staging_table) == []


def test_export_drops_only_staging_tables_of_own_terminated_runs(standin, source_directory):
    table = standin.create_table(COLUMNS)
    insert_point = "at=execute,match=VALUES (?"
    # Three tables have the staging prefix: a user's table, another user's orphaned table, and a running job's table.
    standin.create_object("tdferry_notes", "(a INTEGER)")
    other_user_file = standin.write_input_file("9,z\n")
    run_faulty_export(standin, table, other_user_file, "--username", "other", faults=f"{insert_point},do=kill")
    live_process = start_export(
        standin, table, source_directory, "-m1", TDFERRY_STANDIN_FAULTS=f"{insert_point},do=stall"
    )
    standin.wait_for_stall()
    staging_tables = standin.list_staging_tables()
    assert len(staging_tables) == 3

    error = standin.assert_export_fails(table, source_directory, "--retries", 0, exit_code=75)
    standin.run_export(table, standin.write_input_file("1,old\n"))

    assert "another run" in error
    assert standin.list_staging_tables() == staging_tables

    live_process.kill()
    live_process.communicate()
    standin.run_export(table, source_directory)

    assert standin.read_rows(table) == OLD_ROWS + NEW_ROWS
    assert len(standin.list_staging_tables()) == 2


def test_sigterm_rolls_back_and_drops_staging_table(standin, source_directory):
    table = standin.create_table(COLUMNS, ["1, 'old'"])
    faults = f'at=execute,match=INTO "METRICS"."{table}",do=stall'
    process = start_export(standin, table, source_directory, "--truncate", TDFERRY_STANDIN_FAULTS=faults)
    standin.wait_for_stall()

    process.send_signal(signal.SIGTERM)
    process.communicate()

    assert process.returncode == 1
    assert standin.read_rows(table) == OLD_ROWS
    assert standin.list_staging_tables() == []


POSTGRES_ROW_COUNT = 1_500_000
FROM_TDFERRY_SESSIONS = "FROM pg_stat_activity WHERE application_name LIKE 'tdferry %'"


def start_long_export(postgres, table):
    """Starts an export, and returns its input file and its process once a session is inserting rows."""
    content = "".join(f"{row_id},x\n" for row_id in range(POSTGRES_ROW_COUNT))
    input_file = postgres.write_input_file(content, "part-m-00000")
    process = start_export(postgres, table, input_file, "-m2")
    inserting_session_query = f"SELECT count(*) {FROM_TDFERRY_SESSIONS} AND query LIKE '%INSERT%tdferry_line%'"
    wait_until(lambda: postgres.execute_sql(inserting_session_query) != "0")
    return input_file, process


def assert_long_export_is_complete(postgres, table):
    counts = postgres.execute_sql(f"SELECT count(*), count(DISTINCT id) FROM {table}")
    assert counts == f"{POSTGRES_ROW_COUNT}|{POSTGRES_ROW_COUNT}"
    assert postgres.list_staging_tables() == []


def test_export_retries_sessions_terminated_by_postgresql(postgres):
    table = postgres.create_table(COLUMNS)
    _, process = start_long_export(postgres, table)

    postgres.execute_sql(f"SELECT pg_terminate_backend(pid) {FROM_TDFERRY_SESSIONS}")
    _, stderr = process.communicate()

    assert process.returncode == 0, stderr
    assert "Retrying" in stderr
    assert_long_export_is_complete(postgres, table)


def test_rerun_after_sigkill_loads_each_row_once_on_postgresql(postgres):
    table = postgres.create_table(COLUMNS)
    input_file, process = start_long_export(postgres, table)

    process.kill()
    process.communicate()

    assert postgres.read_rows(table) == []
    assert postgres.list_staging_tables() != []

    wait_until(lambda: postgres.execute_sql(f"SELECT count(*) {FROM_TDFERRY_SESSIONS}") == "0")
    postgres.run_export(table, input_file)

    assert_long_export_is_complete(postgres, table)


def test_run_id_loads_each_killed_and_rerun_export_once(standin):
    table = standin.create_table(COLUMNS)
    rng = random.Random(5)
    expected_rows = []

    for night in range(14):
        input_file = standin.write_input_file(f"{night},a\n")
        expected_rows.append((str(night), "a"))
        flags = ["--run-id", f"night-{night}"]
        if night % 3 == 0:
            flags += ["--staging-table", standin.create_table(COLUMNS), "--clear-staging-table"]
        point = "at=committed" if night % 4 == 0 else f"at=executed,skip={rng.randrange(50)}"

        # The run id identifies the export even after its input file is modified or deleted.
        run_faulty_export(standin, table, input_file, *flags, faults=f"{point},do=kill")
        input_file.touch()
        standin.run_export(table, input_file, *flags)
        input_file.unlink()
        standin.run_export(table, input_file, *flags)

        assert standin.read_rows(table) == expected_rows
        assert standin.report["status"] == "already_published"
        assert standin.list_staging_tables() == ["tdferry_runs"]


def test_run_id_is_recorded_per_target_table(database):
    input_file = database.write_input_file("2,a\n")
    first_table = database.create_table(COLUMNS)
    second_table = database.create_table(COLUMNS)

    for table in [first_table, second_table, first_table.upper()]:
        database.run_export(table, input_file, "--run-id", "2027-01-02")
        assert database.read_rows(table) == [("2", "a")]

    database.execute_sql("DROP TABLE tdferry_runs")


@pytest.mark.parametrize("has_user_staging_table", [False, True], ids=["volatile", "user"])
def test_commit_marker_blocks_rerun_until_deleted(standin, source_directory, has_user_staging_table):
    table = standin.create_table(COLUMNS)
    flags = ["--staging-table", standin.create_table(COLUMNS)] if has_user_staging_table else []
    # Without the right to create a table, the export cannot record its commit in the database.
    create_denied = "at=execute,match=CREATE MULTISET TABLE,do=3524"
    run_faulty_export(standin, table, source_directory, *flags, faults=f"{create_denied};at=committed,do=kill")

    error = standin.assert_export_fails(table, source_directory, *flags, TDFERRY_STANDIN_FAULTS=create_denied)

    [commit_marker] = (standin.directory / "home/.tdferry/exports").iterdir()
    assert standin.read_rows(table) == NEW_ROWS
    assert "all of them or none" in error
    assert str(commit_marker) in error

    commit_marker.unlink()

    for load_count in [2, 3]:
        standin.run_export(table, source_directory, *flags, TDFERRY_STANDIN_FAULTS=create_denied)
        assert len(standin.read_rows(table)) == load_count * len(NEW_ROWS)


def test_rerun_loads_if_user_staging_table_shows_uncommitted_rows(standin, source_directory):
    table = standin.create_table(COLUMNS)
    flags = ["--staging-table", standin.create_table(COLUMNS), "--clear-staging-table"]
    run_faulty_export(standin, table, source_directory, *flags, faults="at=commit,do=kill")

    standin.run_export(table, source_directory, *flags)

    assert standin.read_rows(table) == NEW_ROWS
