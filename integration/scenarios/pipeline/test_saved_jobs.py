"""Saved jobs and their watermarks."""

import json

import pytest

from harness.output_files import read_text_ids

JOB_NAME = "nightly"
APPEND_BY_ID_FLAGS = ["--incremental", "append", "--check-column", "id"]


def create_import_job(database, table, *flags, **options):
    import_command = ["import", "--connect", database.connect_string, "--table", table, *flags]
    return database.run_command("job", "--create", JOB_NAME, "--", *import_command, **options)


def execute_job(database, *override_flags, **options):
    arguments = ["--", *override_flags] if override_flags else []
    return database.run_command("job", "--exec", JOB_NAME, *arguments, **options)


def find_job_file(database):
    [job_file] = (database.directory / "home/.tdferry/jobs" / JOB_NAME).iterdir()
    return job_file


def test_job_is_created_once_listed_and_deleted(teradata):
    create_import_job(teradata, "t")

    assert "already exists" in create_import_job(teradata, "t", exit_code=1).stderr
    assert teradata.run_command("job", "--list").stdout == "Available jobs:\n  nightly\n"

    teradata.run_command("job", "--delete", JOB_NAME)

    assert "no job nightly" in execute_job(teradata, exit_code=1).stderr


def test_job_advances_its_watermark_and_stores_no_password(teradata):
    table = teradata.create_numbered_table(3)
    first_target = teradata.output_directory / "first"
    second_target = teradata.output_directory / "second"
    third_target = teradata.output_directory / "third"
    flags = [*APPEND_BY_ID_FLAGS, "--last-value", 1, "--target-dir", first_target, "--password", "s3cret"]
    create_import_job(teradata, table, *flags)

    execute_job(teradata)
    teradata.execute_sql(f"INSERT INTO {table} VALUES (4, 'x')")
    execute_job(teradata, "--target-dir", second_target)

    assert read_text_ids(first_target) == [2, 3]
    assert read_text_ids(second_target) == [4]
    description = teradata.run_command("job", "--show", JOB_NAME).stdout
    assert "Tool: import" in description
    assert f"table = {table}" in description
    assert "incremental.last.value = 4" in description

    execute_job(teradata, "--target-dir", third_target, "--last-value", 0)

    assert read_text_ids(third_target) == [1, 2, 3, 4]
    job_file_text = find_job_file(teradata).read_text()
    assert json.loads(job_file_text)["version"] == 1
    assert "s3cret" not in job_file_text


def test_job_with_newer_format_version_can_only_be_deleted(teradata):
    create_import_job(teradata, "t")
    find_job_file(teradata).write_text('{"version": 2}')

    assert "newer tdferry" in execute_job(teradata, exit_code=1).stderr

    teradata.run_command("job", "--delete", JOB_NAME)

    assert teradata.run_command("job", "--list").stdout == "Available jobs:\n"


def test_job_command_rejects_unknown_flag_and_invalid_name(teradata):
    unknown_flag_result = create_import_job(teradata, "t", "--colums", "a", exit_code=2)
    invalid_name_result = teradata.run_command("job", "--show", "../x", exit_code=2)

    assert "--colums" in unknown_flag_result.stderr
    assert "is not a valid job name" in invalid_name_result.stderr
    assert teradata.run_command("job", "--list").stdout == "Available jobs:\n"


def test_password_in_url_is_not_saved(teradata):
    url = f"{teradata.connect_string},PASSWORD=s3cret"

    result = teradata.run_command("job", "--create", JOB_NAME, "--", "list-tables", "--connect", url)

    assert "not saved" in result.stderr
    assert "s3cret" not in result.stderr
    saved_files = [path for path in (teradata.directory / "home").rglob("*") if path.is_file()]
    assert saved_files != []
    for saved_file in saved_files:
        assert b"s3cret" not in saved_file.read_bytes()


def test_job_lock_is_held_until_process_terminates(standin):
    table = standin.create_numbered_table(3)
    target = standin.output_directory / "a"
    create_import_job(standin, table, "--target-dir", target)
    faults = f'at=fetch,match="{table}" WHERE,do=stall'
    process = standin.start_command("job", "--exec", JOB_NAME, TDFERRY_STANDIN_FAULTS=faults)
    standin.wait_for_stall()

    concurrent_result = execute_job(standin, "--target-dir", standin.output_directory / "b", exit_code=75)
    process.kill()
    process.communicate()
    execute_job(standin)

    assert "is running" in concurrent_result.stderr
    assert read_text_ids(target) == [1, 2, 3]


@pytest.mark.parametrize(
    ("job_flags", "second_target_name"),
    [([], "first"), ([], "second"), (["--delete-target-dir"], "first")],
    ids=["append", "new directory", "replace"],
)
def test_run_after_unreported_commit_loses_and_repeats_no_row(standin, job_flags, second_target_name):
    table = standin.create_numbered_table(2)
    first_target = standin.output_directory / "first"
    second_target = standin.output_directory / second_target_name
    create_import_job(standin, table, *APPEND_BY_ID_FLAGS, *job_flags)
    # Writing the report to /dev/full fails after the commit.
    execute_job(standin, "--target-dir", first_target, "--report", "/dev/full", exit_code=1)
    standin.execute_sql(f"INSERT INTO {table} VALUES (3, 'x')")

    execute_job(standin, "--target-dir", second_target)

    ids = []
    for target in {first_target, second_target}:
        ids += read_text_ids(target)
    assert sorted(ids) == [1, 2, 3]
