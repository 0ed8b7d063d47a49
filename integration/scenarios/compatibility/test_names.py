"""Flags, configuration keys, log lines, exit codes and environment variables that users' scripts depend on."""

import json
import re
import subprocess
import tomllib
from shlex import split

import pytest

from harness import STANDIN, TBUILD, TDFERRY
from harness.listener import TOKEN, Listener

from .cases import APPEND_BY_ID, build_export, build_import, create_source, create_target, write_input, write_tpt_file
from .fixtures import FIXTURE_ROOT, NAMES_FILE
from .names import list_flags
from .readers import read_row_ids
from .workspace import ROOT

INPUT_ALIASES = ["fields-terminated-by", "lines-terminated-by", "escaped-by", "enclosed-by", "optionally-enclosed-by"]
CODECS = "none uncompressed gzip gz zlib deflate default bzip2 bz2 snappy lz4 zstd zstandard lzop"
CALENDARS = "hive4 proleptic hybrid"

#: The values that the completion script does not list, by command and flag.
UNLISTED_VALUES = {
    ("import", "--split-method"): "hash value partition amp split.by.hash",
    ("import", "--calendar"): CALENDARS,
    ("import", "--compression-codec"): f"{CODECS} org.apache.hadoop.io.compress.GzipCodec",
    ("export", "--input-calendar"): CALENDARS,
    ("export", "--input-decimal-mark"): ". , point comma",
}

JOB_FILE_SECTIONS = {
    "import": {"table": "source", "target-dir": "out"},
    "import-all-tables": {"warehouse-dir": "warehouse"},
    "export": {"table": "target", "export-dir": "in"},
    "merge": {"new-data": "in", "onto": "in", "target-dir": "merged", "merge-key": "id"},
    "validate": {"table": "source", "target-dir": "in"},
    "create-hive-table": {"table": "source"},
    "eval": {"query": "SELECT 1"},
}
#: The flags of import that import-all-tables rejects.
SINGLE_TABLE_KEYS = (
    "from-tpt-file table-ddl tpt-file-format tpt-file-indicators tpt-file-encoding tpt-lob-dir table query columns "
    "where split-by boundary-query target-dir hive-table hcatalog-table external-table-dir ddl-file incremental "
    "check-column last-value ignore-watermark merge-key"
)
#: The flags that are invalid in a job file.
COMMAND_LINE_ONLY = {"help", "password", "verbose", "log-format"}


def read_released_flags(release):
    return json.loads((FIXTURE_ROOT / release / NAMES_FILE).read_text())


def format_toml(settings):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def get_script_lines(log):
    """Returns the log lines that have a Java class, as Sqoop's and TDCH's do, without their timestamp."""
    return re.findall(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} INFO ([a-z]+\.\w+: .*)$", log, re.MULTILINE)


def assert_lines_match(log, patterns):
    lines = get_script_lines(log)
    for pattern in patterns:
        assert any(re.fullmatch(pattern, line) for line in lines), f"no line matches {pattern!r} in {lines}"


def test_released_commands_flags_and_values_exist(release):
    current_flags = list_flags()

    missing = []
    for command, flags in read_released_flags(release).items():
        missing += [f"{command} {flag}" for flag in flags if flag not in current_flags.get(command, [])]

    assert not missing


@pytest.mark.parametrize("shell", ["bash", "elvish", "fish", "powershell", "zsh"])
def test_completions_accepts_released_shells(workspace, shell):
    assert "num-mappers" in workspace.run_command("completions", shell).stdout


@pytest.mark.parametrize(
    "arguments", ["sqoop import --table t --connect", "tdch import -sourcetable t -targetpaths out -url"]
)
def test_convert_accepts_released_tools(workspace, arguments):
    job_file = workspace.run_command("convert", *split(arguments), workspace.connect).stdout

    assert tomllib.loads(job_file)["import"][0]["table"] == "t"


@pytest.mark.parametrize("command", ["export", "validate", "merge"])
def test_hidden_aliases_are_accepted(workspace, command):
    """`job --show` lists the flags that were accepted, and omits the ignored Sqoop flags."""
    required = {
        "export": ["--connect=DSN=td", "--table=t", "--export-dir=in"],
        "validate": ["--connect=DSN=td", "--table=t", "--export-dir=in"],
        "merge": ["--new-data=a", "--onto=b", "--target-dir=c", "--merge-key=id"],
    }
    for alias in INPUT_ALIASES:
        workspace.run_command("job", "--create", alias, "--", command, *required[command], f"--{alias}=|")

        assert f"{alias} = |\n" in workspace.run_command("job", "--show", alias).stdout


@pytest.mark.parametrize(("command", "flag"), UNLISTED_VALUES)
def test_unlisted_flag_values_are_accepted(workspace, command, flag):
    create_source(workspace)
    create_target(workspace)
    write_input(workspace)

    arguments = build_import(workspace) if command == "import" else build_export(workspace)
    for value in UNLISTED_VALUES[command, flag].split():
        workspace.run_command(*arguments, "--dry-run", flag, value)
    workspace.run_command(*arguments, "--dry-run", flag, "unknown", exit_code=2)


@pytest.mark.parametrize(
    ("name", "length_format", "terminator"),
    [("formatted", "<H", b"\n"), ("formatted4", "<I", b"\n"), ("binary", "<H", b""), ("binary4", "<I", b"")],
)
def test_tpt_file_format_selects_record_framing(workspace, name, length_format, terminator):
    workspace.run_command(*write_tpt_file(workspace, length_format, terminator), "--tpt-file-format", name)

    assert read_row_ids(ROOT / "out") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("section", JOB_FILE_SECTIONS)
def test_job_file_accepts_released_flags_as_keys(workspace, release, section):
    """`false` unsets any key, so one section can name keys that conflict with each other."""
    create_source(workspace)
    create_target(workspace)
    write_input(workspace)

    keys = {flag[2:] for flag in read_released_flags(release)[section] if re.fullmatch(r"--[\w-]+", flag)}
    if section == "import-all-tables":
        keys -= set(SINGLE_TABLE_KEYS.split())

    settings = dict.fromkeys(sorted(keys - COMMAND_LINE_ONLY), False) | JOB_FILE_SECTIONS[section] | {"name": "job"}
    if section != "merge":
        settings["connect"] = workspace.connect
    workspace.write_file("jobs.toml", f"[[{section}]]\n{format_toml(settings)}")

    report = workspace.run_with_report("run", "jobs.toml", "--dry-run")

    assert report["error"] is None


def test_job_file_accepts_run_keys_and_other_tools_sections(workspace):
    create_source(workspace)
    run_settings = {"max-sessions": 2, "on-failure": "continue", "timeout": "1h", "dry-run": False}
    run_settings |= {"report": "run.json", "metrics-file": "run.prom"}
    sqoop = {"arguments": build_import(workspace, "--target-dir sqoop")}
    tdch = {"arguments": split(f"import -url {workspace.connect} -sourcetable source -targetpaths ${{directory}}")}
    job_file = f"{format_toml(run_settings)}[[sqoop]]\n{format_toml(sqoop)}[[tdch]]\n{format_toml(tdch)}"
    workspace.write_file("jobs.toml", job_file)

    workspace.run_command("run", "jobs.toml", "--set", "directory=tdch")

    assert read_row_ids(ROOT / "sqoop") == read_row_ids(ROOT / "tdch") == [1, 2, 3, 4, 5, 6]
    assert (ROOT / "run.json").exists() and (ROOT / "run.prom").exists()


@pytest.mark.parametrize("driver_key", ["driver", "odbc-driver"])
def test_defaults_file_accepts_released_keys(workspace, driver_key):
    create_source(workspace)
    settings = {driver_key: str(STANDIN), "runner": "local", "streaming-jar": "streaming.jar", "memory": "64MiB"}
    settings |= {"state-dir": "state", "temp-dir": ".", "tbuild": "tbuild", "log-format": "json", "query-band": "a=b;"}
    workspace.environment["TDFERRY_DEFAULTS"] = str(workspace.write_file("defaults.toml", format_toml(settings)))
    del workspace.environment["TDFERRY_ODBC_DRIVER"]

    workspace.run_command("job", "--create", "nightly", "--", *build_import(workspace))
    result = workspace.run_command("job", "--exec", "nightly")

    assert (ROOT / "state/jobs/nightly").is_dir()
    assert json.loads(result.stderr.splitlines()[0])["level"] == "INFO"
    assert read_row_ids(ROOT / "out") == [1, 2, 3, 4, 5, 6]


def test_listener_accepts_released_keys(workspace):
    workspace.execute_sql("CREATE TABLE target (id INTEGER)")
    token_file = str(workspace.write_file("token", TOKEN))
    workspace.write_file("parameters", "TMODE=ANSI\n")
    certificate_command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out certificate"
    subprocess.run(split(certificate_command), cwd=ROOT, check=True, capture_output=True)

    top = {"tls-certificate": str(ROOT / "certificate"), "tls-key": str(ROOT / "key"), "log-limit": "1M"}
    top |= {"max-body": "1K", "max-connections": 2, "drain-timeout": "5s"}
    target = {"source": "s", "batch-size": 1, "batch-interval": "1s"}
    table = target | {"connect": workspace.connect, "table": "target", "username": "me"}
    formats = {"date-format": "dd/MM/yyyy", "time-format": "HH.mm", "timestamp-format": "dd/MM/yyyy HH.mm"}
    output_formats = {f"output-{key}": pattern for key, pattern in formats.items()}
    tpt = {"transport": "tpt", "tpt-option": "MaxSessions=2", "tpt-stall-timeout": "1h", "tbuild": str(TBUILD)}
    connection = {"connection-param-file": str(ROOT / "parameters"), "query-band": "a=b;", "odbc-driver": str(STANDIN)}
    zones = {"from-time-zone": "UTC", "to-time-zone": "UTC"}
    sections = [
        ("source", {"id": "by-file", "token-file": token_file}),
        ("source", {"id": "by-stdin", "stdin": True}),
        ("table", table | formats | output_formats | zones | {"name": "a", "mode": "micro-batch", "cut-values": True}),
        ("table", table | tpt | {"name": "b", "mode": "batch", "staging-database": "METRICS"}),
        ("table", table | connection | {"name": "c", "password-file": token_file, "json-fields": "id=id"}),
        ("table", table | {"name": "d", "password-env": "TOKEN", "data-map": '[{"column": "id", "field": "id"}]'}),
        ("table", table | {"name": "e", "password-prompt": False, "password-alias": False}),
        ("files", target | {"name": "f", "path": f"file://{ROOT}/archive"}),
        ("broadcast", {"source": "by-file", "token-file": token_file}),
        ("broadcast", {"source": "by-stdin", "token-env": "TOKEN"}),
    ]
    targets = "".join(f"[[{name}]]\n{format_toml(settings)}" for name, settings in sections)

    listener = Listener(ROOT, workspace.environment, targets, format_toml(top))

    assert listener.stop() == 0
    assert sorted(path.stem for path in ROOT.glob("wal/s/*.position")) == list("abcdef")


def test_listener_responses_have_released_keys(workspace):
    listener = Listener(ROOT, workspace.environment, f'[[files]]\npath = "file://{ROOT}/archive"')
    try:
        responses = []
        for token in (TOKEN, "wrong"):
            connection = listener.open_connection()
            connection.request("POST", "/sources/s", "{}\nnot JSON\n", {"Authorization": f"Bearer {token}"})
            responses.append(json.loads(connection.getresponse().read()))

        assert responses[0].items() >= {"accepted": 1, "dead_letters": 1}.items()
        assert isinstance(responses[1]["error"], str)
        assert json.loads(listener.get_page("/health"))["status"] == "ok"
    finally:
        listener.stop()


def test_json_log_has_released_keys(workspace):
    create_source(workspace)
    job = {"name": "first", "connect": workspace.connect, "table": "source", "target-dir": "out"}
    workspace.write_file("jobs.toml", f"[[import]]\n{format_toml(job)}")

    result = workspace.run_command("run", "jobs.toml", "--log-format", "json")

    entries = [json.loads(line) for line in result.stderr.splitlines()]
    (entry,) = [entry for entry in entries if entry["message"] == "Retrieved 6 records."]
    assert entry["level"] == "INFO"
    assert "name" in entry["span"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", entry["timestamp"])


TRANSFERRED = r"Transferred \d+\.\d{4} MB in \d+\.\d{4} seconds \(\d+\.\d{4} MB/sec\)"
COUNTER_LINES = ["mapreduce.Job: Map input records=6", "mapreduce.Job: Map output records=6"]


def test_import_logs_sqoop_lines(workspace):
    create_source(workspace)

    first_log = workspace.run_command(*build_import(workspace, APPEND_BY_ID)).stderr
    second_log = workspace.run_command(*build_import(workspace, APPEND_BY_ID)).stderr
    by_time = "--incremental lastmodified --check-column changed --target-dir other"
    third_log = workspace.run_command(*build_import(workspace, by_time)).stderr

    job_lines = ["Beginning import of source", TRANSFERRED, r"Retrieved 6 records\."]
    assert_lines_match(first_log, COUNTER_LINES + [f"mapreduce.ImportJobBase: {line}" for line in job_lines])

    tool_lines = [" --incremental append", "  --check-column id", "  --last-value 6"]
    assert_lines_match(first_log, [f"tool.ImportTool: {line}" for line in tool_lines])
    assert_lines_match(second_log, [r"tool.ImportTool: No new rows detected since last import\."])

    tool_lines = [" --incremental lastmodified", r"  --last-value 2027-01-03 00:00:00\.000001"]
    assert_lines_match(third_log, [f"tool.ImportTool: {line}" for line in tool_lines])


def test_export_logs_sqoop_lines(workspace):
    create_target(workspace)
    write_input(workspace)

    log = workspace.run_command(*build_export(workspace)).stderr

    job_lines = ["Beginning export of target", TRANSFERRED, r"Exported 6 records\."]
    assert_lines_match(log, COUNTER_LINES + [f"mapreduce.ExportJobBase: {line}" for line in job_lines])


@pytest.mark.parametrize(
    ("arguments", "tool", "exit_code"),
    [
        ("import -sourcetable source -targetpaths out", "ConnectorImportTool", 0),
        ("export -targettable missing -sourcepaths missing", "ConnectorExportTool", 1),
    ],
)
def test_tdch_command_logs_tdch_lines(workspace, arguments, tool, exit_code):
    create_source(workspace)

    log = workspace.run_command("tdch", *split(arguments), "-url", workspace.connect, exit_code=exit_code).stderr

    lines = [rf"{tool} time is \d+s", f"job completed with exit code {exit_code}"]
    assert_lines_match(log, [f"tool.ConnectorTool: {line}" for line in lines])


@pytest.mark.parametrize(
    ("flags", "faults", "exit_code"),
    [("", "", 0), ("--table missing", "", 1), ("--splits 0", "", 2), ("--retries 0", "at=fetch,do=drop", 75)],
)
def test_exit_code_identifies_failure_category(workspace, flags, faults, exit_code):
    create_source(workspace)
    environment = workspace.environment | {"TDFERRY_STANDIN_FAULTS": faults}
    (ROOT / "sqoop").symlink_to(TDFERRY)

    exit_codes = []
    for program in (TDFERRY, ROOT / "sqoop"):
        command = [program, *build_import(workspace, f"{flags} --delete-target-dir")]
        exit_codes.append(subprocess.run(command, env=environment, cwd=ROOT, capture_output=True).returncode)

    # Sqoop exits 1 after any failure.
    assert exit_codes == [exit_code, min(exit_code, 1)]


def test_password_is_read_from_environment(workspace):
    command = ["eval", "--connect", workspace.connect, "--username", "me", "--query", "SELECT 41 + 1"]

    workspace.run_command(*command, exit_code=1, TDFERRY_STANDIN_PASSWORD="right", TDFERRY_PASSWORD="wrong")
    result = workspace.run_command(*command, TDFERRY_STANDIN_PASSWORD="right", TDFERRY_PASSWORD="right")

    assert "42" in result.stdout


def test_plan_prints_only_split_count(workspace):
    create_source(workspace)

    result = workspace.run_command("plan", "--plan-dir", "plan", "--", *build_import(workspace, "--splits 3"))

    assert result.stdout == "3\n"
