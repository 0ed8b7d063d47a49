"""Distributed execution: `plan`, `run-split` and `publish`, each in its own process."""

import json

import pytest

from harness.output_files import read_text_ids, snapshot_directory
from harness.sql import generate_unique_name

COLUMNS = "id INTEGER, note VARCHAR(20)"
EXPORT_IDS = list(range(150))


class DistributedJob:
    """An import or export with its own plan directory. The constructor runs `plan`."""

    def __init__(self, database, command, *flags):
        self.database = database
        self.plan_directory = database.directory / generate_unique_name("plan")
        self.command_line = [command, "--connect", database.connect_string, *flags]
        self.write_plan()

    def run_step(self, step, *flags, **options):
        return self.database.run_command(step, "--plan-dir", self.plan_directory, *flags, **options)

    def start_step(self, step, *flags, **options):
        return self.database.start_command(step, "--plan-dir", self.plan_directory, *flags, **options)

    def write_plan(self):
        self.split_count = int(self.run_step("plan", "--", *self.command_line).stdout)

    def run_split(self, split_index, **options):
        return self.run_step("run-split", "--split", split_index, **options)

    def run_all_splits(self):
        self.run_step("run-split", "--split", ",".join(str(index) for index in range(self.split_count)))

    def run_each_split_twice_concurrently(self):
        """Asserts that both attempts at each split succeed, and that exactly one of them commits it."""
        for split_index in range(self.split_count):
            processes = [self.start_step("run-split", "--split", split_index) for _ in range(2)]
            commit_count = 0
            for process in processes:
                stdout, stderr = process.communicate()
                assert process.returncode == 0, stderr
                if "1 split(s) are now complete" in stdout:
                    commit_count += 1
            assert commit_count == 1

    def publish(self, **options):
        return self.run_step("publish", **options)


def create_source_table(database, row_count):
    return database.create_table(COLUMNS, [f"{row_id}, 'row'" for row_id in range(1, row_count + 1)])


def write_export_directory(database, last_line=""):
    """Writes EXPORT_IDS to three files that each end with `last_line`, and returns their directory."""
    directory = database.directory / generate_unique_name("in")
    directory.mkdir()
    for file_index in range(3):
        ids = EXPORT_IDS[file_index * 50 : (file_index + 1) * 50]
        (directory / f"part-m-{file_index}").write_text("".join(f"{row_id},x\n" for row_id in ids) + last_line)
    return directory


def test_import_publishes_only_after_all_splits_and_only_once(database):
    source = create_source_table(database, 90)
    target = database.output_directory / "t"
    job = DistributedJob(database, "import", "--table", source, "--split-by", "id", "-m3", "--target-dir", target)

    job.run_split(1)
    assert "0, 2" in job.publish(exit_code=1).stderr
    assert not target.exists()

    job.run_all_splits()
    job.run_split(2)
    job.publish()
    assert read_text_ids(target) == list(range(1, 91))

    files_before = snapshot_directory(database.output_directory)
    job.run_split(0)
    assert "already published" in job.publish().stdout
    assert snapshot_directory(database.output_directory) == files_before


def test_concurrent_import_attempts_commit_each_row_once(database):
    source = create_source_table(database, 90)
    target = database.output_directory / "t"
    job = DistributedJob(
        database, "import", "--table", source, "--split-by", "id", "--target-dir", target, "--validate"
    )

    job.run_each_split_twice_concurrently()
    job.publish()

    assert read_text_ids(target) == list(range(1, 91))


@pytest.mark.parametrize("mode_flags", [[], ["--truncate"], ["--update-key", "id", "--update-mode", "allowinsert"]])
def test_concurrent_export_attempts_commit_each_row_once(database, mode_flags):
    table = database.create_table(COLUMNS)
    job = DistributedJob(
        database, "export", "--table", table, "--export-dir", write_export_directory(database), *mode_flags
    )
    assert job.split_count > 1
    assert "0" in job.publish(exit_code=1).stderr

    job.run_each_split_twice_concurrently()
    assert database.read_ids(table) == []

    job.publish()
    job.publish()
    assert database.read_ids(table) == EXPORT_IDS
    assert database.list_staging_tables() == []


def test_publish_ignores_staged_rows_of_killed_attempt(standin):
    table = standin.create_table(COLUMNS)
    job = DistributedJob(standin, "export", "--table", table, "--export-dir", write_export_directory(standin))
    job.run_split(0, exit_code=137, TDFERRY_STANDIN_FAULTS="at=executed,match=INSERT,do=kill")

    job.run_all_splits()
    job.publish()

    assert standin.read_ids(table) == EXPORT_IDS


@pytest.mark.parametrize("point", ["commit", "committed"])
def test_rerun_of_killed_publish_commits_export_once(standin, point):
    for commit_index in range(4):
        table = standin.create_table(COLUMNS)
        job = DistributedJob(standin, "export", "--table", table, "--export-dir", write_export_directory(standin))
        job.run_all_splits()
        job.start_step("publish", TDFERRY_STANDIN_FAULTS=f"at={point},skip={commit_index},do=kill").communicate()

        job.publish()

        assert standin.read_ids(table) == EXPORT_IDS


def test_max_errors_applies_to_total_of_all_splits(standin):
    table = standin.create_table(COLUMNS)
    source_directory = write_export_directory(standin, last_line="bad,x\n")
    reject_directory = standin.directory / "rejects"
    report_file = standin.directory / "report.json"
    flags = ["--table", table, "--export-dir", source_directory, "--reject-dir", reject_directory]

    failing_job = DistributedJob(standin, "export", *flags, "--max-errors", 2)
    failing_job.run_each_split_twice_concurrently()

    assert "--max-errors" in failing_job.publish(exit_code=1).stderr
    assert standin.read_ids(table) == []

    passing_job = DistributedJob(standin, "export", *flags, "--max-errors", 3, "--report", report_file)
    passing_job.run_all_splits()
    passing_job.publish()

    assert json.loads(report_file.read_text())["rows_rejected"] == 3
    assert standin.read_ids(table) == EXPORT_IDS
    assert sum(path.read_text().count('"bad","x"') for path in reject_directory.rglob("*.csv")) == 3


def test_next_plan_continues_from_watermark_of_previous_plan(standin):
    source = create_source_table(standin, 20)
    target = standin.output_directory / "t"
    incremental_flags = ["--incremental", "append", "--check-column", "id"]
    job = DistributedJob(standin, "import", "--table", source, "--target-dir", target, *incremental_flags)

    for late_id in [21, 22]:
        job.run_all_splits()
        standin.execute_sql(f"INSERT INTO {source} VALUES ({late_id}, 'late')")
        job.publish()
        assert read_text_ids(target) == list(range(1, late_id))
        job.write_plan()


def test_publish_fails_if_target_changed_since_plan(standin):
    target = standin.output_directory / "t"
    flags = ["--table", create_source_table(standin, 20), "--target-dir", target, "--append"]
    job = DistributedJob(standin, "import", *flags)
    job.run_all_splits()
    standin.run_command("import", *flags)

    result = job.publish(exit_code=1)

    assert "plan again" in result.stderr
    assert read_text_ids(target) == list(range(1, 21))


def test_plan_stores_no_password(standin):
    standin.connect_string += ",PASSWORD=hunter2"
    flags = ["--table", create_source_table(standin, 2), "--target-dir", standin.output_directory / "t"]

    job = DistributedJob(standin, "import", *flags, "--username", "me", "--password", "hunter2")

    stored_files = snapshot_directory(job.plan_directory) | snapshot_directory(standin.output_directory)
    assert any(stored_files.values())
    for path, content in stored_files.items():
        assert b"hunter2" not in (content or b""), path


def test_steps_reject_invalid_split_index_or_plan_directory(standin):
    source = create_source_table(standin, 2)
    job = DistributedJob(standin, "import", "--table", source, "--target-dir", standin.output_directory / "t")

    split_result = job.run_split(4, exit_code=2)
    publish_result = standin.run_command("publish", "--plan-dir", standin.output_directory, exit_code=1)
    plan_result = standin.run_command("plan", "--plan-dir", standin.directory, "--", *job.command_line, exit_code=2)

    assert "The plan has 4" in split_result.stderr
    assert "contains no plan" in publish_result.stderr
    assert "is not empty" in plan_result.stderr
