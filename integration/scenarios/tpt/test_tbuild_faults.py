"""If tbuild or tdferry fails, the target is unchanged or complete, and no process, table or file remains."""

import re
import signal
from pathlib import Path

import pytest

from harness.output_files import read_text_ids
from harness.polling import wait_until

TPT_FLAGS = ["--transport", "tpt"]
COLUMNS = "id INTEGER, note VARCHAR(20)"
ROW_COUNT = 60_000
CSV_CONTENT = "".join(f"{row_id},row {row_id}\n" for row_id in range(ROW_COUNT))
PASSWORD = "s3cr'et"


def is_process_running(pid):
    try:
        status = Path(f"/proc/{pid}/stat").read_text()
    except FileNotFoundError, ProcessLookupError:
        return False
    # The state follows the command name, which is in parentheses. Z is a zombie.
    return not status.rsplit(") ", 1)[1].startswith("Z")


def list_tbuild_pids(standin):
    """Returns the process ids of each tbuild in the stand-in's log, and of the children that they started."""
    return re.findall(r"^(?:tbuild .* as|stalled with) (\d+)$", standin.request_log.read_text(), re.MULTILINE)


def wait_for_tbuild_exit(standin):
    wait_until(lambda: not any(is_process_running(pid) for pid in list_tbuild_pids(standin)))


@pytest.mark.parametrize(
    ("fault", "exit_code", "expected_pattern"),
    [
        ("at=tbuild,do=8017", 1, "logon was refused"),
        ("at=tbuild,do=2633", 75, "RDBMS error 2633"),
        ("at=tbuild,do=stall", 1, "made no progress"),
        ("at=tbuild,do=quit", 1, "tbuild exited before|an unknown number"),
        ("at=rows,rows=20000,do=2644", 1, "RDBMS error 2644"),
        ("at=rows,rows=20000,do=kill", 75, "was killed"),
        ("at=rows,rows=20000,do=stall", 1, "made no progress"),
        ("at=rows,rows=20000,do=quit", 1, "tbuild exited before|an unknown number|TPT row count mismatch"),
        ("at=rows,rows=20000,do=lose", 1, "59999"),
    ],
)
def test_tbuild_failure_is_reported_and_changes_nothing(standin, fault, exit_code, expected_pattern):
    source = standin.create_numbered_table(ROW_COUNT)
    input_file = standin.write_input_file(CSV_CONTENT)
    flags = [*TPT_FLAGS, "--tpt-stall-timeout", "1s", "--tpt-option", "TenacityHours=0", "--retries", "0"]
    options = {"exit_code": exit_code, "TDFERRY_STANDIN_FAULTS": f"{fault},times=9"}

    for pipe_flags in [[], ["--tpt-pipe"]]:
        error = standin.assert_import_fails("--table", source, *flags, *pipe_flags, **options)
        assert re.search(expected_pattern, error), pipe_flags
    for operator in ["load", "stream"]:
        table = standin.create_table(COLUMNS, ["1, 'old'"])
        error = standin.assert_export_fails(table, input_file, *flags, "--load-operator", operator, **options)
        assert re.search(expected_pattern, error), operator

    assert len(list_tbuild_pids(standin)) >= 4
    wait_for_tbuild_exit(standin)


@pytest.mark.parametrize("action", ["kill", "2631"])
def test_transient_tbuild_failure_retries_whole_transfer(standin, action):
    source = standin.create_numbered_table(ROW_COUNT)
    table = standin.create_table(COLUMNS)
    fault = f"at=rows,rows=20000,do={action}"

    directory = standin.run_import("--table", source, *TPT_FLAGS, TDFERRY_STANDIN_FAULTS=fault)

    assert read_text_ids(directory) == list(range(1, ROW_COUNT + 1))
    assert standin.report["retries"] == 1

    # The stand-in counts runs of tbuild across commands, and the import has used two.
    standin.run_export(table, directory, *TPT_FLAGS, TDFERRY_STANDIN_FAULTS=f"{fault},skip=2")

    assert standin.report["retries"] == 1
    assert standin.read_rows(table) == standin.read_rows(source)
    assert standin.list_staging_tables() == []


def interrupt_transfer(standin, temporary_directory, command, signal_number):
    """Signals tdferry in the middle of a transfer, and waits until its processes and temporary files are removed."""
    process = standin.start_command(*command, TDFERRY_STANDIN_FAULTS="at=rows,rows=20000,do=stall")
    standin.wait_for_stall()
    process.send_signal(signal_number)
    process.communicate()
    wait_for_tbuild_exit(standin)
    wait_until(lambda: not any(temporary_directory.iterdir()))


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_signal_during_import_leaves_no_process_or_file(standin, temporary_directory, signal_number):
    source = standin.create_numbered_table(ROW_COUNT)
    target = standin.output_directory / "t"
    command = ["import", "--table", source, *TPT_FLAGS, "--target-dir", target]

    interrupt_transfer(standin, temporary_directory, command, signal_number)

    assert not target.exists()
    assert len(standin.read_rows(source)) == ROW_COUNT

    standin.run_command(*command)

    assert len(read_text_ids(target)) == ROW_COUNT
    assert standin.list_staging_tables() == []


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_signal_during_export_leaves_no_process_or_file(standin, temporary_directory, signal_number):
    table = standin.create_numbered_table(1)
    command = ["export", "--table", table, *TPT_FLAGS, "--export-dir", standin.write_input_file(CSV_CONTENT)]

    interrupt_transfer(standin, temporary_directory, command, signal_number)

    assert len(standin.read_rows(table)) == 1

    standin.run_command(*command)

    assert len(standin.read_rows(table)) == 1 + ROW_COUNT
    assert standin.list_staging_tables() == []


def test_bad_last_row_stops_tbuild_before_it_applies_rows(standin):
    table = standin.create_table(COLUMNS)
    input_file = standin.write_input_file(CSV_CONTENT + "x,y\n")

    error = standin.assert_export_fails(table, input_file, *TPT_FLAGS, "-m1", "--verbose")

    assert f"line {ROW_COUNT + 1}" in error
    assert "Total Rows Applied" not in standin.last_result.stderr


def is_private(path):
    return path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("stall_point", "has_logged_on"), [("at=tbuild", False), ("at=rows,rows=2", True)], ids=["before", "after"]
)
def test_password_is_only_in_private_file_until_logon(standin, temporary_directory, stall_point, has_logged_on):
    source = standin.create_numbered_table(5)
    flags = ["--table", source, *TPT_FLAGS, "--target-dir", standin.output_directory / "t", "--username", "me"]
    faults = f"{stall_point},do=stall,times=9"

    process = standin.start_command(
        "import", *flags, "--verbose", TDFERRY_PASSWORD=PASSWORD, TDFERRY_STANDIN_FAULTS=faults
    )
    standin.wait_for_stall()

    [job_directory] = temporary_directory.iterdir()
    variables_file = job_directory / "variables"
    assert is_private(job_directory)
    if has_logged_on:
        wait_until(lambda: not variables_file.exists())
    else:
        assert is_private(variables_file)
        assert variables_file.read_text() == "UserPassword = 's3cr''et'\n"
    for path in set(job_directory.iterdir()) - {variables_file}:
        assert b"s3cr" not in path.read_bytes(), path
    for pid in list_tbuild_pids(standin):
        assert b"s3cr" not in Path(f"/proc/{pid}/cmdline").read_bytes()
        assert b"s3cr" not in Path(f"/proc/{pid}/environ").read_bytes()

    process.terminate()

    assert "s3cr" not in "".join(process.communicate())
