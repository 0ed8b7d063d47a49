"""The stored formats and unfinished jobs that involve HDFS and a metastore."""

import pytest

from harness.cluster import CLUSTER_DIRECTORY, Cluster

from . import cases, hive_cases
from .comparison import assert_states_match
from .fixtures import get_fixture_path
from .warehouse import HDFS_PLAN_DIRECTORY, open_warehouse

ALL_NOTES = [f"row-{row_id:02}" for row_id in range(1, 7)]


@pytest.fixture(scope="module")
def warehouse():
    cluster = Cluster(CLUSTER_DIRECTORY)
    if not cluster.is_running():
        pytest.skip("no cluster is running: see scripts/cluster.sh")

    with open_warehouse(cluster) as opened:
        yield opened


@pytest.mark.parametrize("case_name", hive_cases.REPRODUCIBLE_HIVE_CASES)
def test_hive_job_stores_same_keys_and_values_as_release(workspace, release, case_name):
    hive_cases.REPRODUCIBLE_HIVE_CASES[case_name](workspace)

    assert_states_match(get_fixture_path(release, case_name), workspace.capture_state())


@pytest.mark.parametrize("case_name", hive_cases.HIVE_PLANS)
def test_hive_plan_is_published_with_each_row_once(workspace, warehouse, restored):
    workspace.run_command("run-split", "--plan-dir", HDFS_PLAN_DIRECTORY, "--split", "1")
    workspace.run_command("publish", "--plan-dir", HDFS_PLAN_DIRECTORY)

    assert warehouse.read_notes() == ALL_NOTES


@pytest.mark.parametrize("case_name", hive_cases.UNREPORTED_HIVE_IMPORTS)
def test_retry_of_unreported_hive_import_repeats_no_row(workspace, warehouse, restored):
    workspace.run_command(*cases.get_retry_command(restored))

    assert warehouse.read_notes() == ALL_NOTES
    assert not [path for path in warehouse.read_files() if "/unreported-" in path]


@pytest.mark.parametrize("case_name", hive_cases.KILLED_HIVE_COMMITS)
def test_rerun_completes_registration_of_killed_commit(workspace, warehouse, restored):
    # The rows can now come only from the files that the release wrote.
    workspace.execute_sql("DELETE FROM source")

    report = workspace.run_with_report(*restored.commands[-1])

    assert report["status"] == "already_published"
    assert warehouse.read_notes() == ALL_NOTES
    assert "changed" in [column.getName() for column in warehouse.get_table().getSd().getCols()]


@pytest.mark.parametrize("case_name", ["hive_killed_after_recreate"])
def test_rerun_keeps_table_that_killed_commit_created(workspace, warehouse, restored):
    """The property tdferry.created.by identifies the new table, so it is not dropped a second time."""
    table = warehouse.get_table()
    table.putToParameters("marker", "kept")
    warehouse.alter_table(table)

    workspace.run_command(*restored.commands[-1])

    assert warehouse.get_table().getParameters().get("marker") == "kept"


@pytest.mark.parametrize("case_name", ["hive_increment"])
def test_hive_increment_continues_from_watermark_and_row_count(workspace, warehouse, restored):
    """The number of earlier rows comes from the property tdferry.counted."""
    workspace.execute_sql(cases.build_insert(7))

    log = workspace.run_command(*restored.commands[-1]).stderr

    assert warehouse.read_notes() == [*ALL_NOTES, "row-07"]
    assert warehouse.get_table().getParameters().get("numRows") == "7"
    assert " INFO hive.HiveImport: Hive import complete.\n" in log


@pytest.mark.parametrize("case_name", ["hive_export_plan"])
def test_export_plan_of_hive_table_is_published_with_each_row_once(workspace, restored):
    workspace.run_command("run-split", "--plan-dir", HDFS_PLAN_DIRECTORY, "--split", "1")
    workspace.run_command("publish", "--plan-dir", HDFS_PLAN_DIRECTORY)

    assert workspace.query_rows("SELECT note FROM target") == [(note,) for note in ALL_NOTES]
