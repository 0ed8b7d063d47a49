"""Job files, `import-all-tables`, the site's defaults file, and a run's report and metrics."""

import json
import re
import textwrap

import pytest

from harness.output_files import read_text_ids
from harness.sql import generate_unique_name


def write_job_file(database, text):
    """Writes a job file with two lines of shared settings, followed by `text`."""
    shared_settings = f'connect = "{database.connect_string}"\nwarehouse-dir = "{database.output_directory}"\n'
    return database.write_input_file(shared_settings + text, "job.toml")


def run_job_file(database, job_file, *flags, **options):
    """Runs a job file, and returns its report."""
    database.run_with_report("run", job_file, *flags, **options)
    return database.report


def get_job_fields(report, field):
    return [job[field] for job in report["jobs"]]


def test_jobs_inherit_shared_settings_and_substitute_variables(teradata):
    source = teradata.create_numbered_table(5)
    copy = teradata.create_table("id INTEGER, note VARCHAR(20)")
    jobs = f"""
        as_orcfile = true
        num-mappers = 2
        [[import]]
        name = "first"
        query = 'SELECT * FROM {source} WHERE id <= ${{last}} AND $CONDITIONS'
        split-by = "id"
        target-dir = "${{OUT}}/a-${{day:-none}}"
        as-textfile = true
        columns = ["id", "note"]
        map-column-hive = {{ id = "BIGINT" }}
        [[export]]
        table = "{copy}"
        export-dir = "${{OUT}}/a-none"
        [[eval]]
        query = "DELETE FROM {copy} WHERE id = 1"
    """
    job_file = write_job_file(teradata, textwrap.dedent(jobs))
    # A Windows editor adds a byte-order mark and CRLF line endings.
    job_file.write_text(job_file.read_text(), encoding="utf-8-sig", newline="\r\n")

    failure = teradata.run_command("run", job_file, exit_code=2)
    # The value from --set overrides the environment variable of the same name.
    report = run_job_file(teradata, job_file, "--set", "last=3", OUT=str(teradata.output_directory), last="9")

    assert "line 8: ${last} has no value" in failure.stderr
    assert get_job_fields(report, "name") == ["first", copy, "SQL"]
    assert report["rows_written"] == 6
    assert read_text_ids(teradata.output_directory / "a-none") == [1, 2, 3]
    assert teradata.read_ids(copy) == [2, 3]


@pytest.mark.parametrize(
    ("text", "line_number", "expected_message"),
    [
        ('[[import]]\ntable = "t"\nnum-mapers = 2', 5, "Did you mean num-mappers?"),
        ('as-orc = true\n[[import]]\ntable = "t"', 3, "Did you mean as-orcfile?"),
        ('[[imports]]\ntable = "t"', 3, "Did you mean import?"),
        ('[[import]]\ntable = "t"\nnum-mappers = "many"', 5, "many"),
        ('[[import]]\ntable = "t"\nappend = "yes"', 5, "true or false"),
        ('[[import]]\ntable = "t"\n\n[[import]]\nwhere = "a"', 6, "--table"),
        ('password = "s3cret"\n[[import]]\ntable = "t"', 3, "password-file"),
        ("password = s3cret", 3, "quotes"),
        ('[[import]]\ntable = "t"\nconnect = "DSN=x;PWD=s3cret"', 5, "must not contain"),
    ],
)
def test_invalid_job_file_fails_with_line_number_before_logon(standin, text, line_number, expected_message):
    error = standin.run_command("run", write_job_file(standin, text), exit_code=2).stderr

    assert f"job.toml, line {line_number}: " in error
    assert expected_message in error
    assert "s3cret" not in error
    assert standin.drain_request_log() == []


def test_failed_job_stops_later_jobs_unless_on_failure_is_continue(teradata):
    first_table = teradata.create_numbered_table(1)
    last_table = teradata.create_numbered_table(2)
    jobs = "".join(f'[[import]]\ntable = "{table}"\n' for table in [first_table, "absent", last_table])
    job_file = write_job_file(teradata, f"delete-target-dir = true\n{jobs}")

    stop_report = run_job_file(teradata, job_file, exit_code=1)
    continue_report = run_job_file(teradata, job_file, "--on-failure", "continue", "--max-sessions", 8, exit_code=1)

    assert get_job_fields(stop_report, "status") == ["succeeded", "failed", "not_started"]
    assert get_job_fields(continue_report, "status") == ["succeeded", "failed", "succeeded"]
    assert "absent" in continue_report["error"]
    assert read_text_ids(teradata.output_directory / last_table) == [1, 2]


def test_concurrent_jobs_stay_within_max_sessions(postgres):
    user = generate_unique_name("limited")
    postgres.execute_sql(f"CREATE USER {user} PASSWORD 'x' CONNECTION LIMIT 6")
    text = f'max-sessions = 4\nretries = 0\nusername = "{user}"\npassword-env = "SECRET"\n'
    for mapper_count in [2, 2, 11, 2, 2, 2]:
        table = postgres.create_table("id int PRIMARY KEY", [str(row_id) for row_id in range(50)])
        postgres.execute_sql(f"GRANT SELECT ON {table} TO {user}")
        text += f'[[import]]\ntable = "{table}"\nnum-mappers = {mapper_count}\n'

    report = run_job_file(postgres, write_job_file(postgres, text), SECRET="x")

    assert get_job_fields(report, "sessions") == [2, 2, 4, 2, 2, 2]


def test_import_all_tables_skips_views_and_excluded_tables(standin):
    first_table = standin.create_numbered_table(1)
    excluded_table = standin.create_numbered_table(2)
    last_table = standin.create_numbered_table(3)
    standin.create_object("v", f"AS SELECT * FROM {first_table}", kind="VIEW")
    flags = ["--exclude-tables", excluded_table.upper(), "--max-sessions", 8]

    result = standin.run_command("import-all-tables", "--warehouse-dir", standin.output_directory, *flags)

    ids_by_table = {directory.name: read_text_ids(directory) for directory in standin.output_directory.iterdir()}
    assert ids_by_table == {first_table: [1], last_table: [1, 2, 3]}
    assert f"Skipping table: {excluded_table}" in result.stdout


def test_import_all_tables_rejects_where(standin):
    result = standin.run_command("import-all-tables", "--where", "1 = 1", exit_code=2)

    assert "--where applies to one table" in result.stderr


def test_defaults_file_supplies_omitted_flags(standin):
    driver = standin.environment.pop("TDFERRY_ODBC_DRIVER")
    state_directory = standin.output_directory / "state"
    defaults = f'driver = "{driver}"\nmemory = "8MiB"\nrunner = "local"\nstate-dir = "{state_directory}"\n'
    standin.environment["TDFERRY_DEFAULTS"] = str(standin.write_input_file(defaults, "d.toml"))
    query_flags = ["--query", "SELECT TOP 1 day_of_calendar FROM Sys_Calendar.CALENDAR"]

    error = standin.assert_import_fails(*query_flags, exit_code=2)
    standin.run_import(*query_flags, "--memory", "1GiB")
    standin.run_command("job", "--create", "j", "--", "list-tables", "--connect", standin.connect_string)

    assert "--memory is too small" in error
    assert (state_directory / "jobs" / "j").is_dir()


@pytest.mark.parametrize(
    ("setting", "expected_message"), [('memroy = "1GiB"', "Did you mean memory?"), ('memory = "lots"', "lots")]
)
def test_invalid_defaults_file_fails_with_line_number(standin, setting, expected_message):
    defaults_file = standin.write_input_file(f"\n{setting}", "d.toml")

    error = standin.run_command("list-tables", exit_code=2, TDFERRY_DEFAULTS=str(defaults_file)).stderr

    assert "d.toml, line 2" in error
    assert expected_message in error


def test_json_log_and_report_describe_each_split(teradata):
    # All rows have the same key, so one of the three splits contains every row.
    table = teradata.create_table("id INTEGER", ["1"] * 9)

    teradata.run_import("--table", table, "-m3", "--log-format", "json")

    messages = [json.loads(line)["message"] for line in teradata.last_result.stderr.splitlines()]
    assert "Retrieved 9 records." in messages
    report = teradata.report
    assert sorted(split["rows"] for split in report["split_reports"]) == [0, 0, 9]
    assert report["skew"] == 3
    assert sum(split["bytes"] for split in report["split_reports"]) == report["bytes"]
    assert report["database_seconds"] > 0
    assert report["bottleneck"].startswith("The bottleneck was")


def read_metrics(metrics_file, table):
    """Maps the name of each Prometheus metric for an import of `table` to its value."""
    pattern = rf'^tdferry_(\w+){{command="import",name="{table}"}} (\S+)$'
    return dict(re.findall(pattern, metrics_file.read_text(), re.MULTILINE))


def test_metrics_file_records_success_and_failure(teradata):
    table = teradata.create_table("id INTEGER", ["1"] * 9)
    metrics_file = teradata.directory / "t.prom"

    teradata.run_import("--table", table, "-m3", "--metrics-file", metrics_file)
    success_metrics = read_metrics(metrics_file, table)
    teradata.assert_import_fails("--table", table, "--where", "nonsense", "--metrics-file", metrics_file)
    failure_metrics = read_metrics(metrics_file, table)

    assert success_metrics["success"] == "1"
    assert success_metrics["rows_written"] == "9"
    assert failure_metrics["success"] == "0"
