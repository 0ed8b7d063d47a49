"""Flags, error messages, credentials, driver discovery and session setup."""

import os
import pty
import re
import shlex
import subprocess

import pytest

from harness import ROOT, TDFERRY
from harness.output_files import read_arrow_table, snapshot_directory
from harness.spark import create_hive_table
from harness.sql import generate_unique_name


def test_demo_imports_rows_that_match_database_totals(spark):
    output = subprocess.run([ROOT / "scripts" / "demo.sh"], check=True, capture_output=True, text=True).stdout

    database_totals = re.findall(r"\| ([ABC]) +\| (\d+) +\| ([\d.]+)", output)
    table = create_hive_table(spark, TDFERRY.parents[1] / "demo-output" / "warehouse" / "ERD")
    hive_totals = spark.sql(f"SELECT status, count(*), sum(amount) FROM {table} GROUP BY 1 ORDER BY 1").collect()
    assert len(database_totals) == 3
    assert [tuple(map(str, row)) for row in hive_totals] == database_totals
    assert "`eff_tsp` STRING" in output
    assert "No table was registered" in output


def test_dry_run_prints_plan_and_writes_no_file(teradata):
    source = teradata.create_numbered_table(5)
    hive_flags = ["--hive-import", "--ddl-file", teradata.output_directory / "t.hql"]

    teradata.run_import("--table", source, *hive_flags, "--relaxed-isolation", "--dry-run")

    assert snapshot_directory(teradata.output_directory) == {}
    assert teradata.report["status"] == "dry_run"
    plan = teradata.last_result.stdout
    assert "4 full scan" in plan
    assert "VARCHAR(20)" in plan
    assert 'HASHBUCKET(HASHROW("id")) MOD 4 = 3' in plan
    assert "FOR ACCESS" in plan
    assert "CREATE EXTERNAL" in plan


def test_create_hive_table_prints_same_ddl_as_import(teradata):
    source = teradata.create_numbered_table(1)
    flags = ["--table", source, "--hive-database", "db", "--as-parquetfile", "--map-column-hive", "id=STRING"]
    ddl_file = teradata.output_directory / "t.hql"
    target = teradata.run_import(*flags, "--hive-import")
    import_ddl = (target / "_create_table.hql").read_text().replace(f"LOCATION 'file://{target}'\n", "")

    result = teradata.run_command("create-hive-table", *flags, "--ddl-file", ddl_file)

    assert result.stdout == import_ddl
    assert ddl_file.read_text() == import_ddl


def test_eval_prints_result_table_and_update_count(teradata):
    table = teradata.create_table("id BYTEINT, s VARCHAR(30)", ["1, 'a value longer than its cell'", "2, NULL"])
    separator = "-" * 31 + "\n"
    header = "| id   | s                    | \n"
    rows = "| 1    | a value longer than its cell | \n| 2    | (null)               | \n"

    select_result = teradata.run_command("eval", "-e", f"SELECT * FROM {table} ORDER BY 1")
    delete_result = teradata.run_command("eval", "-e", f"DELETE FROM {table}")

    assert select_result.stdout == separator + header + separator + rows + separator
    assert delete_result.stdout == "2 row(s) updated.\n"


def test_list_commands_print_tables_and_databases(teradata):
    table = teradata.create_table("id INTEGER")

    assert table in teradata.run_command("list-tables").stdout.split()
    assert "DBC" in teradata.run_command("list-databases").stdout.split()


@pytest.mark.parametrize(
    ("flags", "exit_code", "expected_message"),
    [
        (["--columns", "id,notes"], 2, "Did you mean note?"),
        (["--columns", "id; DROP TABLE x"], 2, "no such column"),
        (["--split-by", "idd"], 2, "--split-by specifies idd"),
        (["--where", "GROUP = 'USA'"], 1, "reserved word"),
        (["--where", "nope = 1"], 1, "cannot prepare the query with --where: (-5628) Column nope"),
        (["--where", " "], 2, "--where is empty"),
        (["--map-column-hive", "nope=STRING"], 2, "no such column"),
        (["--map-column-hive", "id=DATE"], 2, "cannot map id from INTEGER to DATE"),
        (["--map-column-hive", "id=DECIMAL(40,2)"], 2, "not a supported Hive type"),
        (["--as-orcfile", "--compression-codec", "bzip2"], 2, "cannot be compressed"),
        (["--as-rcfile", "--compression-codec", "bzip2"], 2, "cannot be compressed"),
        (["--memory", "1M"], 2, "too small"),
        (["--splits", "1000000"], 2, "expected 1 to 50000"),
        (["--boundary-query", "SELECT 1"], 2, "two columns"),
        (["--password-file", "absent"], 1, "password file absent"),
        (["--ddl-file", "absent/t.hql"], 2, "--ddl-file"),
    ],
)
def test_invalid_flag_value_fails_with_one_error(standin, flags, exit_code, expected_message):
    source = standin.create_numbered_table(3)

    error = standin.assert_import_fails("--table", source, *flags, exit_code=exit_code)

    assert expected_message in error


def test_unknown_table_error_suggests_similar_name(teradata):
    source = teradata.create_numbered_table(1)

    error = teradata.assert_import_fails("--table", source + "x")

    assert f"Did you mean {source}?" in error


@pytest.mark.parametrize("driver", ["", "/no/such/driver.so", "No Such Driver"])
def test_missing_driver_error_names_driver_variable(standin, driver):
    # This directory has no odbcinst.ini, so the driver manager finds no installed driver.
    standin.environment["ODBCSYSINI"] = str(standin.directory)

    error = standin.assert_import_fails("--table", "t", TDFERRY_ODBC_DRIVER=driver)

    assert "TDFERRY_ODBC_DRIVER" in error


def test_import_uses_newest_installed_teradata_driver(standin):
    source = standin.create_numbered_table(1)
    (standin.directory / "odbcinst.ini").write_text(
        "[Teradata Database ODBC Driver 16.20]\nDriver=/no/such/driver.so\n"
        f"[Teradata Database ODBC Driver 17.20]\nDriver={standin.environment['TDFERRY_ODBC_DRIVER']}\n"
    )

    standin.run_import("--table", source, TDFERRY_ODBC_DRIVER="", ODBCSYSINI=str(standin.directory))

    assert standin.report["rows_written"] == 1


def test_wrong_password_causes_only_one_logon_attempt(standin):
    standin.environment["TDFERRY_STANDIN_PASSWORD"] = "right"

    error = standin.assert_import_fails("--table", "t", "-m8", TDFERRY_PASSWORD="wrong")

    assert "logon was refused" in error
    assert len(standin.drain_request_log()) == 1


def test_password_from_each_source_logs_on_and_is_not_printed(standin):
    password = "s3;cr=et {é"
    source = standin.create_numbered_table(3)
    (standin.directory / "pw").write_text(f"\ufeff{password}\r\n")
    standin.environment["TDFERRY_STANDIN_PASSWORD"] = password
    cases = [
        (["--password-file", "pw"], {"TDFERRY_PASSWORD": "other"}),
        (["--password", password], {}),
        ([], {"TDFERRY_PASSWORD": password}),
        ([], {"connect": f"{standin.connect_string},USER=me,PASSWORD='{password}'"}),
    ]

    for flags, options in cases:
        standin.run_import("--table", source, "--verbose", "--hive-import", *flags, **options)

        assert "s3;cr" not in standin.last_result.stdout
        assert "s3;cr" not in standin.last_result.stderr
        assert "s3;cr" not in str(standin.report)
        for path, content in snapshot_directory(standin.output_directory).items():
            assert b"s3;cr" not in (content or b""), path


def test_url_split_by_shell_does_not_print_password(standin):
    result = standin.run_command("list-tables", "PASSWORD=s3cret", connect=standin.connect_string + ",", exit_code=2)

    assert "PASSWORD=..." in result.stderr
    assert "s3cret" not in result.stderr


def test_value_after_password_prompt_flag_is_not_printed(standin):
    result = standin.run_command("list-tables", "-P", "s3cret", exit_code=2)

    assert "s3cret" not in result.stderr


def test_url_with_semicolons_fails_without_printing_password(standin):
    url = standin.connect_string + ";USER=me;PASSWORD=s3cret"

    error = standin.assert_import_fails("--table", "t", connect=url, exit_code=2)

    assert "with commas" in error
    assert "s3cret" not in error
    assert "s3cret" not in str(standin.report)


@pytest.mark.parametrize("file_flag", ["--report", "--ddl-file"])
def test_import_rejects_output_file_inside_target(teradata, file_flag):
    flags = ["--table", teradata.create_numbered_table(1), "--delete-target-dir"]
    target = teradata.run_import(*flags)
    files_before = snapshot_directory(target)

    result = teradata.run_command("import", *flags, "--target-dir", target, file_flag, target / "x", exit_code=2)

    assert "in the target directory" in result.stderr
    assert snapshot_directory(target) == files_before


def test_terminal_shows_password_prompt_and_progress(standin):
    source = standin.create_numbered_table(50)
    command = [TDFERRY, "import", "--connect", standin.connect_string, "-P", "--table", source, "-m1"]
    # The retry after the dropped session delays the job until the progress line is drawn.
    environment = standin.environment | {
        "TDFERRY_STANDIN_FAULTS": "at=fetch,match=note,do=drop",
        "TDFERRY_STANDIN_PASSWORD": "typed",
        "TERM": "xterm",
    }
    controller_fd, terminal_fd = pty.openpty()

    process = subprocess.Popen(
        ["setsid", "-cw", *command],
        cwd=standin.output_directory,
        env=environment,
        stdin=terminal_fd,
        stdout=terminal_fd,
        stderr=terminal_fd,
    )
    # Once only the child holds the terminal, a read fails when it exits instead of blocking.
    os.close(terminal_fd)
    output = b""
    while b"Imported 50 rows" not in output and b"ERROR" not in output:
        output += os.read(controller_fd, 4096)
        if output.endswith(b"password: "):
            os.write(controller_fd, b"typed\n")

    assert process.wait() == 0
    assert b"0 of 1 splits done" in output
    os.close(controller_fd)


def test_each_session_applies_url_settings_and_query_band(standin):
    source = standin.create_numbered_table(1)
    url = standin.connect_string + ",LOGMECH=LDAP,SSLMODE=REQUIRE,TMODE=ANSI,FLATTEN=ON"
    expected_settings = [
        "CHARACTERSET=UTF8",
        "USEDATAENCRYPTION=1",
        "MECHANISMNAME=LDAP",
        "SSLMODE=Require",
        "SESSIONMODE=ANSI",
        "QUERY_BAND = 'ApplicationName=tdferry;",
        "Job=it''s nightly;",
        "UNICODE PASS THROUGH ON",
    ]
    standin.drain_request_log()

    standin.run_import("--table", source.upper(), "-m2", "--query-band", "Job=it's nightly", connect=url)

    assert "FLATTEN" in standin.last_result.stderr
    requests = standin.drain_request_log()
    for setting in expected_settings:
        assert sum(setting in request for request in requests) == 2, setting
    assert not any("ACCESS" in request for request in requests)


@pytest.mark.parametrize(("session_mode", "expected_row_count"), [("TERA", 2), ("ANSI", 1)])
def test_session_mode_sets_case_sensitivity_of_filter(standin, session_mode, expected_row_count):
    source = standin.create_table("id INTEGER, s VARCHAR(1) NOT CASESPECIFIC", ["1, 'a'", "2, 'A'"])
    url = f"{standin.connect_string},TMODE={session_mode}"

    standin.run_import("--table", source, "--where", "s = 'a'", connect=url)

    assert standin.report["rows_written"] == expected_row_count


@pytest.mark.parametrize("denied_request", ["V WHERE", "FROM DBC."])
def test_import_succeeds_without_access_to_data_dictionary(standin, denied_request):
    source = standin.create_numbered_table(9)
    faults = f"at=execute,match={denied_request},do=3523,times=99"

    target = standin.run_import("--table", source, "--as-orcfile", TDFERRY_STANDIN_FAULTS=faults)

    assert read_arrow_table(target).num_rows == 9


def test_cluster_path_is_not_written_to_local_disk(standin):
    (standin.directory / "core-site.xml").write_text("<configuration/>")
    cases = [
        (generate_unique_name("d"), {"HADOOP_CONF_DIR": str(standin.directory)}),
        ("hdfs:///d", {}),
        ("s3a://b/d", {}),
    ]

    for path, environment in cases:
        result = standin.run_command("import", "--table", "t", "--target-dir", path, exit_code=2, **environment)
        assert "local disk" in result.stderr, path

    assert standin.drain_request_log() == []


def test_examples_in_import_help_succeed(standin):
    standin.create_object("ERD", "(ID INTEGER, AMOUNT INTEGER, EFF_DT DATE)")
    standin.create_object("orders", "(ID INTEGER)")
    (standin.directory / "pw").write_text("x\n")
    help_lines = standin.run_command("import", "--help", connect="").stdout.replace("\\\n", "").splitlines()
    examples = [shlex.split(line) for line in help_lines if line.startswith("    tdferry ")]
    assert len(examples) == 3

    # Each example starts with `tdferry COMMAND --connect URL`. The runner supplies the stand-in's URL.
    for example in examples:
        flags = [flag for flag in example[4:] if flag != "-P"]
        if "--hive-import" in flags:
            flags += ["--warehouse-dir", "w"]
        standin.run_command(example[1], *flags)
