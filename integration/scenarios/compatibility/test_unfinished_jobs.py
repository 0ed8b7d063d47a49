"""The current binary finishes the jobs that each release began, with every row exactly once."""

import json
import re
import struct
import time
import uuid

import pytest

from . import cases
from .comparison import FRAME_HEADER, LOG_HEADER
from .readers import read_row_ids
from .workspace import ROOT

ALL_IDS = [1, 2, 3, 4, 5, 6]
ALL_ROWS = [(row_id, f"row-{row_id:02}") for row_id in ALL_IDS]
OUTPUT_DIRECTORY = ROOT / "out"


def finish_plan(workspace):
    """Runs every split, including the completed split, and publishes twice."""
    split_count = json.loads((ROOT / "plan/plan.json").read_text())["splits"]
    if split_count:
        workspace.run_command("run-split", "--plan-dir", "plan", "--split", ",".join(map(str, range(split_count))))

    workspace.run_command("publish", "--plan-dir", "plan")
    workspace.run_command("publish", "--plan-dir", "plan")


def read_target_rows(workspace):
    return workspace.query_rows("SELECT id, note FROM target")


def list_staging_tables(workspace):
    return [name for name in workspace.list_tables() if name.startswith("tdferry_") and name != "tdferry_runs"]


def read_loads(directory):
    return json.loads((directory / "_tdferry.json").read_text())["loads"]


@pytest.mark.parametrize("case_name", cases.IMPORT_PLANS)
def test_import_plan_is_published_with_each_row_once(workspace, restored):
    finish_plan(workspace)

    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS
    assert not (ROOT / "_tdferry.out").exists()


@pytest.mark.parametrize("case_name", ["import_plan_value"])
def test_import_plan_does_not_read_finished_split_again(workspace, restored):
    workspace.run_command("run-split", "--plan-dir", "plan", "--split", "1")
    workspace.run_command("publish", "--plan-dir", "plan")

    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS
    assert [load["run_id"] for load in read_loads(OUTPUT_DIRECTORY)] == ["night-1"]


@pytest.mark.parametrize("case_name", ["import_plan_bad_row"])
def test_import_plan_publishes_rejected_rows_of_finished_split(workspace, restored):
    finish_plan(workspace)

    (reject_file,) = OUTPUT_DIRECTORY.glob("_rejected-*.jsonl")
    assert json.loads(reject_file.read_text())["row"]["id"] == "0"


@pytest.mark.parametrize("case_name", cases.UNREPORTED_IMPORTS)
def test_retry_of_unreported_import_loads_nothing(workspace, restored):
    report = workspace.run_with_report(*cases.get_retry_command(restored))

    assert report["status"] == "already_published"
    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS
    assert not (ROOT / "_tdferry.out").exists()


@pytest.mark.parametrize("case_name", ["import_append_unreported"])
def test_retry_of_unreported_append_requires_run_id(workspace, restored):
    command = cases.get_retry_command(restored)
    run_id = read_loads(OUTPUT_DIRECTORY)[-1]["run_id"]

    workspace.run_command(*command, exit_code=1)
    report = workspace.run_with_report(*command, "--run-id", run_id)

    assert report["status"] == "already_published"
    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS


@pytest.mark.parametrize("case_name", ["import_replaced"])
@pytest.mark.parametrize("run_id", ["night-1", "night-2"])
def test_import_with_recorded_run_id_loads_nothing(workspace, restored, run_id):
    report = workspace.run_with_report(*cases.build_import(workspace, f"--append --run-id {run_id}"))

    assert report["status"] == "already_published"
    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS


@pytest.mark.parametrize("case_name", cases.KILLED_COMMITS)
def test_rerun_completes_journal_of_killed_commit(workspace, restored):
    assert (ROOT / "_tdferry.out/journal.json").exists()
    # The rows can now come only from the staged files.
    workspace.execute_sql("DELETE FROM source")

    report = workspace.run_with_report(*restored.commands[-1])

    assert report["status"] == "already_published"
    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS
    assert (OUTPUT_DIRECTORY / "_SUCCESS").exists()
    assert not (ROOT / "_tdferry.out").exists()


@pytest.mark.parametrize("case_name", cases.INCREMENTS)
def test_increment_continues_from_watermark_in_manifest(workspace, restored):
    earlier_loads = read_loads(OUTPUT_DIRECTORY)
    # Row 7 has the timestamp of rows 5 and 6, which is the watermark of a lastmodified increment.
    workspace.execute_sql(cases.build_insert(7, day=3), cases.build_insert(8))

    report = workspace.run_with_report(*restored.commands[-1])

    assert report["rows_written"] == 2
    assert read_row_ids(OUTPUT_DIRECTORY) == [*ALL_IDS, 7, 8]
    assert earlier_loads[0].items() <= read_loads(OUTPUT_DIRECTORY)[0].items()


@pytest.mark.parametrize("case_name", cases.SAVED_JOBS)
def test_saved_job_continues_from_its_watermark(workspace, restored):
    workspace.execute_sql(cases.build_insert(7))

    # The new target has no manifest, so the watermark can come only from the saved job.
    workspace.run_command("job", "--exec", "nightly", "--", "--target-dir", "next")

    assert read_row_ids(ROOT / "next") == [7]
    assert "incremental.last.value = 7\n" in workspace.run_command("job", "--show", "nightly").stdout
    assert workspace.run_command("job", "--list").stdout == "Available jobs:\n  nightly\n"


@pytest.mark.parametrize("case_name", cases.CHECKPOINTS)
def test_resume_reads_only_unfinished_splits(workspace, restored):
    workspace.execute_sql("UPDATE source SET note = 'row-06' WHERE id = 6", "DELETE FROM source WHERE id = 1")

    report = workspace.run_with_report(*restored.commands[-1])

    assert [split["was_resumed"] for split in report["split_reports"]] == [True, True, False]
    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS


@pytest.mark.parametrize("case_name", ["checkpoint"])
def test_resume_without_run_id_accepts_recent_checkpoint(workspace, restored):
    (checkpoint,) = ROOT.glob("_tdferry.out/staging-*/plan.json")
    checkpoint.write_text(re.sub(r'"started": \d+', f'"started": {int(time.time()) - 3600}', checkpoint.read_text()))
    workspace.execute_sql("UPDATE source SET note = 'row-06' WHERE id = 6", "DELETE FROM source WHERE id = 1")

    report = workspace.run_with_report(*[word for word in restored.commands[-1] if word not in ("--run-id", "night-1")])

    assert report["run_id"] == "night-1"
    assert read_row_ids(OUTPUT_DIRECTORY) == ALL_IDS


@pytest.mark.parametrize("case_name", cases.EXPORT_PLANS | cases.OTHER_DATABASE_PLANS)
def test_export_plan_is_published_with_each_row_once(workspace, restored):
    finish_plan(workspace)

    assert read_target_rows(workspace) == ALL_ROWS


@pytest.mark.parametrize("case_name", ["export_plan_bad_row"])
def test_export_plan_publishes_rejected_rows_of_finished_split(workspace, restored):
    workspace.run_command("run-split", "--plan-dir", "plan", "--split", "1,2")
    workspace.run_command("publish", "--plan-dir", "plan")

    (reject_file,) = ROOT.glob("rejects/rejected-*.csv")
    assert reject_file.read_text().endswith(',"bad","row-00"\n')
    assert read_target_rows(workspace) == ALL_ROWS


@pytest.mark.parametrize("case_name", ["export_plan_json", "export_unreported_insert"])
def test_other_export_keeps_staging_table_of_unfinished_job(workspace, restored):
    workspace.write_file("other.csv", "7,row-07\n")

    workspace.run_command("export", "--connect", workspace.connect, "--table", "target", "--export-dir", "other.csv")

    assert list_staging_tables(workspace) == [name for name in restored.tables if name != "target"]


@pytest.mark.parametrize("case_name", [*cases.UNREPORTED_EXPORTS, "export_run_id"])
def test_retry_of_committed_export_loads_nothing(workspace, restored):
    command = cases.get_retry_command(restored)

    report = workspace.run_with_report(*command)

    assert report["status"] == "already_published"
    assert read_target_rows(workspace) == ALL_ROWS
    assert len(list_staging_tables(workspace)) == command.count("--keep-staging-table")


@pytest.mark.parametrize("case_name", ["export_killed"])
def test_rerun_of_killed_export_drops_its_staging_table(workspace, restored):
    assert len(list_staging_tables(workspace)) == 1

    workspace.run_command(*restored.commands[-1])

    assert read_target_rows(workspace) == ALL_ROWS
    assert list_staging_tables(workspace) == []


@pytest.mark.parametrize("case_name", ["export_commit_marker"])
def test_commit_marker_stops_retry_of_export(workspace, restored):
    (marker,) = ROOT.glob("state/exports/*")

    result = workspace.run_command(*cases.get_retry_command(restored), exit_code=1)

    assert str(marker) in result.stderr
    assert read_target_rows(workspace) == ALL_ROWS


@pytest.mark.parametrize("case_name", ["export_commit_marker"])
def test_commit_marker_is_ignored_if_its_row_count_is_still_staged(workspace, restored):
    workspace.execute_sql("INSERT INTO user_staging SELECT * FROM target", "DELETE FROM target")

    workspace.run_command(*cases.get_retry_command(restored))

    assert read_target_rows(workspace) == ALL_ROWS
    assert not list(ROOT.glob("state/exports/*"))


@pytest.mark.parametrize("case_name", ["export_bad_row"])
def test_corrected_reject_file_is_exported(workspace, restored):
    (reject_file,) = ROOT.glob("rejects/*.csv")
    reject_file.write_text(reject_file.read_text().replace(',"six",', ',"6",'))

    workspace.run_command("export", "--connect", workspace.connect, "--table", "target", "--export-dir", "rejects")

    assert read_target_rows(workspace) == ALL_ROWS


def read_message_uuids():
    """Maps each message's id to its UUID, which is its frame's UUID XOR its offset among the frame's messages."""
    (segment,) = ROOT.glob("wal/s/*.log")
    content = segment.read_bytes().removeprefix(LOG_HEADER)

    uuids = {}
    while content:
        frame_end = FRAME_HEADER.size + FRAME_HEADER.unpack_from(content)[0]
        _, frame_uuid, messages = struct.unpack(f"<q16s{frame_end - 32}s", content[FRAME_HEADER.size : frame_end])
        for line in re.finditer(rb".+", messages):
            message_uuid = uuid.UUID(int=int.from_bytes(frame_uuid, "little") ^ line.start())
            uuids[json.loads(line[0])["id"]] = str(message_uuid)
        content = content[frame_end:]

    return uuids


@pytest.mark.parametrize("case_name", ["listener"])
def test_listener_delivers_backlog_once_with_same_uuids(workspace, restored):
    uuids = read_message_uuids()

    assert cases.start_listener(workspace).stop() == 0

    # Message 2 is a dead letter of the table.
    expected_rows = [(row_id, uuids[row_id]) for row_id in [1, 3, 4, 5, 6, 7]]
    assert workspace.query_rows("SELECT id, uuid FROM target") == expected_rows

    archive = b"".join(path.read_bytes() for path in ROOT.glob("archive/s/*.seq"))
    assert sorted(re.findall(rb'"uuid":"([^"]+)"', archive)) == sorted(value.encode() for value in uuids.values())


@pytest.mark.parametrize("case_name", ["listener"])
@pytest.mark.parametrize(
    ("input_path", "expected_ids"), [("wal/s/METRICS%2Etarget.dead-letters.jsonl", [2]), ("archive/s", [1, 2, 3, 4, 5])]
)
def test_listener_files_are_exported_with_their_metadata(workspace, restored, input_path, expected_ids):
    uuids = read_message_uuids()
    workspace.execute_sql(
        "CREATE TABLE messages (id INTEGER, note VARCHAR(40), uuid VARCHAR(36), source_id VARCHAR(9))"
    )

    flags = ["--table", "messages", "--input-format", "messages", "--export-dir", input_path]
    workspace.run_command("export", "--connect", workspace.connect, *flags)

    expected_rows = [(row_id, uuids[row_id], "s") for row_id in expected_ids]
    assert workspace.query_rows("SELECT id, uuid, source_id FROM messages") == expected_rows
