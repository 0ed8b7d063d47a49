"""An import commits atomically. These tests run the binary; the engine's unit tests fail each step of a commit."""

import os
import signal
import stat

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from harness.output_files import FORMAT_FLAGS, list_part_files, read_arrow_table, read_text_ids, snapshot_directory
from harness.polling import wait_until

FORMAT_FLAGS_WITH_SCHEMA = ["--as-orcfile", "--as-parquetfile", "--as-avrodatafile"]


def start_stalled_import(standin, *flags):
    """Starts an import, and returns its process once the second split is blocked in a fetch."""
    standin.drain_request_log()
    process = standin.start_command("import", *flags, TDFERRY_STANDIN_FAULTS="at=fetch,match== 1),rows=10,do=stall")
    standin.wait_for_stall()
    return process


def test_import_creates_target_and_missing_parents(teradata):
    target = teradata.output_directory / "absent" / "child"

    teradata.run_import("--table", teradata.create_numbered_table(10), target=target)

    part_names = [f"part-m-0000{index}" for index in range(4)]
    assert sorted(os.listdir(target)) == ["_SUCCESS", "_tdferry.json", *part_names]


def test_import_fails_if_target_exists(teradata):
    source = teradata.create_numbered_table(10)
    target = teradata.run_import("--table", source)

    error = teradata.assert_import_fails("--table", source, target=target)

    assert "--delete-target-dir" in error


def test_append_continues_file_numbering(teradata):
    source = teradata.create_numbered_table(10)
    target = teradata.run_import("--table", source)

    teradata.run_import("--table", source, "--where", "id > 8", "--append", "-m1", target=target)

    assert teradata.report["files"] == ["part-m-00004"]
    assert read_text_ids(target) == sorted([*range(1, 11), 9, 10])


def test_replace_keeps_directory_mode_and_leaves_no_staging_directory(teradata):
    source = teradata.create_numbered_table(10)
    target = teradata.run_import("--table", source)
    target.chmod(0o2750)

    teradata.run_import("--table", source, "--where", "id = 1", "--delete-target-dir", "-m1", target=target)

    assert read_text_ids(target) == [1]
    assert stat.S_IMODE(target.stat().st_mode) == 0o2750
    assert os.listdir(target.parent) == [target.name]


def test_replace_follows_symlink(teradata):
    source = teradata.create_numbered_table(3)
    target = teradata.run_import("--table", source)
    link = teradata.output_directory / "link"
    link.symlink_to(target)

    teradata.run_import("--table", source, "--where", "id = 2", "--delete-target-dir", target=link)

    assert link.is_symlink()
    assert read_text_ids(target) == [2]


def test_replace_rejects_working_directory(teradata):
    source = teradata.create_numbered_table(3)
    earlier_target = teradata.run_import("--table", source)

    result = teradata.run_command("import", "--table", source, "--delete-target-dir", "--target-dir", ".", exit_code=2)

    assert "working or home" in result.stderr
    assert read_text_ids(earlier_target) == [1, 2, 3]


@pytest.mark.parametrize(
    ("has_manifest", "codec"), [(True, "none"), (False, "none"), (False, "gzip"), (False, "snappy")]
)
@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_append_requires_same_format_and_columns(teradata, format_flag, has_manifest, codec):
    source = teradata.create_numbered_table(20)
    target = teradata.run_import("--table", source, format_flag, "--compression-codec", codec)
    if not has_manifest:
        (target / "_tdferry.json").unlink()
    append_flags = ["--table", source, "--append"]

    for other_format_flag in set(FORMAT_FLAGS) - {format_flag}:
        error = teradata.assert_import_fails(*append_flags, other_format_flag, target=target)
        assert "this import writes" in error, other_format_flag

    error = teradata.assert_import_fails(*append_flags, format_flag, "--columns", "id", target=target)
    assert "this import has" in error

    if has_manifest or format_flag in FORMAT_FLAGS_WITH_SCHEMA:
        error = teradata.assert_import_fails(
            *append_flags, format_flag, "--map-column-hive", "id=BIGINT", target=target
        )
        assert " id " in error

    teradata.run_import(*append_flags, format_flag, target=target)
    assert len(list_part_files(target)) == 8


@pytest.mark.parametrize(
    ("extension", "write_table"), [("orc", pyarrow.orc.write_table), ("parquet", pyarrow.parquet.write_table)]
)
def test_append_accepts_file_of_other_writer_unless_corrupt(teradata, extension, write_table):
    flags = ["--table", teradata.create_numbered_table(2), "--columns", "id", f"--as-{extension}file", "--append"]
    target = teradata.output_directory / "t"
    target.mkdir()
    existing_file = target / f"part-r-00007.{extension}"
    write_table(pa.table({"id": pa.array([9], pa.int32())}), existing_file)
    content = existing_file.read_bytes()
    corrupt_contents = [content[:20], content[:10] + content[-40:], content[:-60] + b"\xff" * 30 + content[-30:]]

    for corrupt_content in corrupt_contents:
        existing_file.write_bytes(corrupt_content)
        assert existing_file.name in teradata.assert_import_fails(*flags, target=target)

    existing_file.write_bytes(content)
    teradata.run_import(*flags, "-m1", target=target)

    assert teradata.report["files"] == [f"part-m-00008.{extension}"]
    assert sorted(read_arrow_table(target)["id"].to_pylist()) == [1, 2, 9]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_cancels_queries_and_keeps_existing_files(standin, signal_number):
    source = standin.create_numbered_table(1000)
    target = standin.run_import("--table", source)
    files_before = snapshot_directory(standin.output_directory)
    process = start_stalled_import(standin, "--table", source, "--target-dir", target, "--delete-target-dir")

    process.send_signal(signal_number)
    _, stderr = process.communicate(timeout=60)

    assert "interrupted" in stderr
    assert process.returncode == 1
    assert "cancelled" in standin.drain_request_log()
    assert snapshot_directory(standin.output_directory) == files_before


def test_signal_cancels_query_on_postgresql(postgres):
    sleeping_session_query = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    target = postgres.output_directory / "t"
    process = postgres.start_command("import", "--query", "SELECT 1 AS one FROM pg_sleep(200)", "--target-dir", target)
    wait_until(lambda: postgres.execute_sql(sleeping_session_query) == "1")

    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=60)

    assert "interrupted" in stderr
    assert postgres.execute_sql(sleeping_session_query) == "0"
    assert snapshot_directory(postgres.output_directory) == {}


def test_target_lock_is_held_until_process_terminates(standin):
    source = standin.create_numbered_table(1000)
    target = standin.output_directory / "t"
    process = start_stalled_import(standin, "--table", source, "--target-dir", target)

    concurrent_result = standin.run_command("import", "--table", source, "--target-dir", target, exit_code=75)
    process.kill()
    process.communicate()

    assert "another job" in concurrent_result.stderr
    assert not target.exists()

    standin.run_import("--table", source, target=target)

    assert read_text_ids(target) == list(range(1, 1001))
    assert os.listdir(standin.output_directory) == ["t"]


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_full_disk_fails_with_one_error_and_keeps_existing_files(standin, format_flag):
    ids = range(200_000)
    source = standin.create_arrow_table(pa.table({"id": ids, "s": [f"{row_id**3:x}" for row_id in ids]}))
    target = standin.run_import("--table", source, "--where", "id < 5", format_flag)

    error = standin.assert_import_fails(
        "--table", source, format_flag, "--delete-target-dir", target=target, wrapper=["prlimit", "--fsize=100000"]
    )

    assert "Free disk space" in error


def test_rerun_skips_import_that_committed_without_reporting(teradata):
    target = teradata.output_directory / "t"
    command = ["import", "--table", teradata.create_numbered_table(3), "--target-dir", target]

    # Writing the report to /dev/full fails after the commit.
    first_run = teradata.run_command(*command, "--report", "/dev/full", exit_code=1)
    second_run = teradata.run_command(*command)
    third_run = teradata.run_command(*command, exit_code=1)

    assert "published despite this error" in first_run.stderr
    assert "nothing was loaded" in second_run.stdout
    assert "already exists" in third_run.stderr
    assert read_text_ids(target) == [1, 2, 3]


def test_rerun_of_unreported_append_requires_run_id(teradata):
    source = teradata.create_numbered_table(3)
    target = teradata.run_import("--table", source)
    command = ["import", "--table", source, "--target-dir", target, "--append"]
    teradata.run_command(*command, "--report", "/dev/full", exit_code=1)

    error = teradata.run_command(*command, exit_code=1).stderr
    run_id = error.split("add --run-id ")[1].split()[0]

    for _ in range(2):
        assert "nothing was loaded" in teradata.run_command(*command, "--run-id", run_id).stdout
    assert read_text_ids(target) == [1, 1, 2, 2, 3, 3]
    assert os.listdir(teradata.output_directory) == [target.name]
