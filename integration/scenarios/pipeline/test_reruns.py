"""Resumed imports, run ids and timeouts."""

import os

import pyarrow.dataset
import pytest

from harness.output_files import read_text_ids, snapshot_directory
from harness.polling import wait_until

ROW_COUNT = 100
ALL_IDS = list(range(1, ROW_COUNT + 1))
# One session reads four splits in order.
SPLIT_FLAGS = ["-m1", "--splits", 4]


@pytest.fixture
def source(standin):
    return standin.create_numbered_table(ROW_COUNT)


@pytest.fixture
def target(standin):
    return standin.output_directory / "t"


@pytest.fixture
def killed_import_flags(standin, source, target):
    """The flags of an import into `target` that was killed at the start of its last split."""
    flags = ["--table", source, *SPLIT_FLAGS]
    faults = "at=execute,match=MOD 4 = 3,do=kill"
    standin.run_command("import", *flags, "--target-dir", target, exit_code=137, TDFERRY_STANDIN_FAULTS=faults)
    standin.drain_request_log()
    return flags


def drain_split_queries(standin):
    return [request for request in standin.drain_request_log() if "HASHBUCKET" in request]


def test_resume_reads_only_unfinished_splits(standin, killed_import_flags, target):
    standin.run_import(*killed_import_flags, "--resume", "--validate", target=target)

    assert read_text_ids(target) == ALL_IDS
    [split_query] = drain_split_queries(standin)
    assert split_query.endswith("= 3)")
    assert [split["was_resumed"] for split in standin.report["split_reports"]] == [True, True, True, False]
    assert os.listdir(standin.output_directory) == ["t"]


def test_resume_continues_partitioned_import_after_last_retry_failed(standin, source, target):
    flags = ["--table", source, "--partition-by", "note", "--as-orcfile", "--resume"]
    faults = "at=execute,match=MOD 4 = 2,do=drop"
    standin.run_import(*flags, *SPLIT_FLAGS, "--retries", 0, target=target, exit_code=75, TDFERRY_STANDIN_FAULTS=faults)
    standin.drain_request_log()

    standin.run_import(*flags, target=target)

    assert len(drain_split_queries(standin)) == 2
    ids = pyarrow.dataset.dataset(target, format="orc").to_table()["id"].to_pylist()
    assert sorted(ids) == ALL_IDS


def test_resume_fails_if_flags_or_source_columns_changed(standin, killed_import_flags, source, target):
    # A failed run removes the stale lock file, which `assert_import_fails` would report as a change.
    (standin.output_directory / "_tdferry.t" / "lock").unlink()
    resume_flags = [*killed_import_flags, "--resume"]

    filter_error = standin.assert_import_fails(*resume_flags, "--where", "id > 1", target=target)
    format_error = standin.assert_import_fails(*resume_flags, "--compress", target=target)
    standin.execute_sql(f"DROP TABLE {source}")
    standin.create_object(source, "(id INTEGER, note VARCHAR(21))")
    column_error = standin.assert_import_fails(*resume_flags, target=target)

    assert "filter" in filter_error
    assert "format" in format_error
    assert "columns have changed" in column_error

    # Without --resume, the import discards the checkpoint.
    standin.run_import(*killed_import_flags, target=target)

    assert read_text_ids(target) == []
    assert os.listdir(standin.output_directory) == ["t"]


def test_resume_rereads_split_whose_file_is_corrupt(standin, killed_import_flags, target):
    staged_file = next(standin.output_directory.glob("_tdferry.t/staging-*/rows-*"))
    staged_file.write_text("1,x\n")

    standin.run_import(*killed_import_flags, "--resume", target=target)

    assert read_text_ids(target) == ALL_IDS
    assert len(drain_split_queries(standin)) == 2


def test_run_id_is_recognized_after_its_data_is_replaced(standin, source, target):
    for run_id, row_id in [("monday", 1), ("tuesday", 2), ("monday", 1)]:
        flags = ["--table", source, "--where", f"id = {row_id}", "--delete-target-dir", "--run-id", run_id]
        standin.run_import(*flags, target=target)

    assert read_text_ids(target) == [2]
    assert standin.report["status"] == "already_published"
    assert any("QUERY_BAND" in request and "RunId=tuesday;" in request for request in standin.drain_request_log())


@pytest.mark.parametrize("command", ["import", "export"])
def test_timeout_cancels_queries_and_cleans_up(standin, source, target, command):
    if command == "import":
        path_flags = ["--target-dir", target]
        faults = "at=execute,do=stall,match=HASHBUCKET"
    else:
        path_flags = ["--export-dir", standin.write_input_file("1,a\n")]
        faults = "at=execute,do=stall,match=VALUES (?"

    result = standin.run_command(
        command, "--table", source, *path_flags, "--timeout", "1s", exit_code=1, TDFERRY_STANDIN_FAULTS=faults
    )

    wait_until(lambda: "cancelled" in standin.request_log.read_text())
    assert "--timeout" in result.stderr
    assert snapshot_directory(standin.output_directory) == {}
    assert standin.list_staging_tables() == []
