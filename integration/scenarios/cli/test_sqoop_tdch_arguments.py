"""Sqoop's and TDCH's command-line syntax, and the parts of their output that scripts parse."""

import json
import re
import shlex
import subprocess
import tomllib

import pytest

from harness import TDFERRY
from harness.databases import STANDIN_URL
from harness.output_files import list_part_files, read_arrow_table, read_part_bytes, read_text_ids
from harness.sql import generate_unique_name

SQOOP_SOURCE_FLAGS = ["--connect", STANDIN_URL, "--table", "t"]
TDCH_URL_FLAGS = ["-url", STANDIN_URL]


def run_tdch_import(standin, source_table, *flags):
    """Imports `source_table` into a new directory, and returns that directory."""
    target = standin.output_directory / generate_unique_name("files")
    standin.run_command("tdch", "import", *TDCH_URL_FLAGS, "-sourcetable", source_table, "-targetpaths", target, *flags)
    return target


def run_tdch_export(standin, source_path, table, *flags, **options):
    location_flags = ["-sourcepaths", source_path, "-targettable", table]
    return standin.run_command("tdch", "export", *TDCH_URL_FLAGS, *location_flags, *flags, **options)


@pytest.mark.parametrize(
    ("flags", "expected_keys"),
    [
        (["--m", "3"], {"num-mappers": 3}),
        (["-m3"], {"num-mappers": 3}),
        (["-num-mappers=3", "-fetch-size", "9"], {"num-mappers": 3}),
        (["--where", '"a = 1"'], {"where": "a = 1"}),
        (["--where", '"a" = "b"'], {"where": '"a" = "b"'}),
        (["--where", "-a < '${b}'"], {"where": "-a < '$${b}'"}),
        (["--as-avrodatafile", "--as-parquetfile"], {"as-parquetfile": True}),
        (["--map-column-java", "a=String,b=java.math.BigDecimal"], {"map-column-hive": "a=STRING"}),
        (["-D", "tdch.input.teradata.conditions=a=1"], {"where": "a=1"}),
        (["-Dteradata.db.input.method=split.by.amp"], {"split-method": "amp"}),
        (["-Dmapred.output.compression.codec=snappy"], {}),
        (["-Ddfs.replication=2"], {"hadoop-property": "dfs.replication=2"}),
        (["--", "--input-method", "split.by.value", "--staging-force"], {"split-method": "value"}),
        (["--", "--access-lock", "--schema", "db"], {"relaxed-isolation": True, "table": "db.t"}),
        (["--", "--accesslock", "--fileformat", "orcfile"], {"relaxed-isolation": True, "as-orcfile": True}),
    ],
)
def test_convert_maps_sqoop_flags_to_job_file_keys(standin, flags, expected_keys):
    result = standin.run_command("convert", "sqoop", "import", *SQOOP_SOURCE_FLAGS, *flags)

    [job] = tomllib.loads(result.stdout)["import"]
    assert job == {"connect": STANDIN_URL, "table": "t"} | expected_keys


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["import", *SQOOP_SOURCE_FLAGS, "--hive-imprt"], "--hive-import"),
        (["import", *SQOOP_SOURCE_FLAGS, "-fetch-siz", "5"], "--fetch-size"),
        (["import", *SQOOP_SOURCE_FLAGS, "--", "--input-metod", "x"], "--input-method"),
        (["import", *SQOOP_SOURCE_FLAGS, "--hbase-table", "x"], "--hbase-table"),
        (["import", *SQOOP_SOURCE_FLAGS, "--where", "--append"], "--where requires a value"),
        (["import", *SQOOP_SOURCE_FLAGS, "--where", "a", "--where", "b"], "twice"),
        (["import", *SQOOP_SOURCE_FLAGS, "--where", "a", "-Dtdch.input.teradata.conditions=b"], "twice"),
        (["import", *SQOOP_SOURCE_FLAGS, "-Dtdch.input.teradata.sample=5"], "-Dtdch.input.teradata.sample"),
        (["import", *SQOOP_SOURCE_FLAGS, "--password", "a", "hunter2"], "unexpected"),
        (["import", *SQOOP_SOURCE_FLAGS, "--options-file", "none.txt"], "none.txt"),
        (["export", *SQOOP_SOURCE_FLAGS, "--call", "p"], "tdferry eval"),
        (["codegen", *SQOOP_SOURCE_FLAGS], "Remove this step"),
        (["tdch", "import", *TDCH_URL_FLAGS, "-sourcetabel", "t"], "-sourcetable"),
        (["tdch", "import", *TDCH_URL_FLAGS, "-sourcepaths", "t"], "export"),
        (["tdch", "import", *TDCH_URL_FLAGS, "-accesslock", "yes"], "true or false"),
        (["tdch", "export", *TDCH_URL_FLAGS, "-method", "split.by.amp"], "batch.insert"),
        (["tdch", *TDCH_URL_FLAGS], "ConnectorImportTool"),
    ],
)
def test_invalid_command_line_fails_before_logon(standin, arguments, expected_message):
    result = standin.run_command(*arguments, connect="", exit_code=2)

    assert expected_message in result.stderr
    assert "hunter2" not in result.stderr
    assert standin.drain_request_log() == []


def test_each_ignored_flag_is_logged_once(standin):
    source = standin.create_numbered_table(3)

    standin.run_import("--table", source, "-libjars", "a.jar", "--direct", "--outdir", "x", "--direct")

    for flag in ["-libjars", "--direct", "--outdir"]:
        assert standin.last_result.stderr.count(flag) == 1, flag


@pytest.mark.parametrize(("link_name", "tool_arguments"), [("sqoop", ["import"]), ("sqoop-import", [])])
def test_symlink_named_sqoop_uses_sqoop_log_lines_and_exit_codes(standin, link_name, tool_arguments):
    source = standin.create_numbered_table(3)
    target = standin.output_directory / "t"
    link = standin.directory / link_name
    link.symlink_to(TDFERRY)
    command = [link, *tool_arguments, "--connect", STANDIN_URL, "--table", source, "--target-dir", target]

    result = subprocess.run(command, env=standin.environment, capture_output=True, text=True, check=True)
    usage_error_result = subprocess.run([*command, "--no-such"], capture_output=True)

    assert re.search(r"^\S+ \S+ INFO mapreduce.ImportJobBase: Retrieved 3 records\.$", result.stderr, re.MULTILINE)
    assert list_part_files(target)[0].name == "part-m-00000"
    assert usage_error_result.returncode == 1


def test_options_file_and_parameter_file_apply_to_import_and_convert(standin):
    source = standin.create_numbered_table(3)
    parameter_file = standin.write_input_file("# mode\nTMODE = TERA\nuser=me\npassword=hunter2\n")
    options_file = standin.write_input_file(
        f"\ufeff# comment\r\nimport\r\n--connect\r\n{STANDIN_URL}\r\n\r\n--where\r\nid > \\\r\n 1\r\n"
    )
    arguments = ["--options-file", options_file, "--table", source, "--connection-param-file", parameter_file]
    standin.drain_request_log()

    standin.run_command(*arguments, "--target-dir", standin.output_directory / "a", connect="")

    assert read_text_ids(standin.output_directory / "a") == [2, 3]
    assert any("SESSIONMODE=Teradata" in request for request in standin.drain_request_log())

    conversion = standin.run_command("convert", "sqoop", *arguments, "--target-dir", standin.output_directory / "b")
    standin.run_command("run", standin.write_input_file(conversion.stdout))

    assert read_text_ids(standin.output_directory / "b") == [2, 3]


def run_command_line(standin, command_line, is_converted):
    """Runs a Sqoop or TDCH command line, either directly or as the job file that `convert` generates."""
    tool, *arguments = shlex.split(command_line)
    if is_converted:
        job_file = standin.write_input_file(standin.run_command("convert", tool, *arguments).stdout, "job.toml")
        standin.run_command("run", job_file)
    elif tool == "tdch":
        standin.run_command(tool, *arguments)
    else:
        standin.run_command(*arguments, connect="")


SQOOP_IMPORT = f"sqoop import --connect {STANDIN_URL} --username etl --target-dir out/t"
TDCH_IMPORT = f"tdch import -url {STANDIN_URL} -username etl -jobtype hdfs -targetpaths out/t"


@pytest.mark.parametrize("is_converted", [False, True], ids=["direct", "job file"])
@pytest.mark.parametrize(
    ("command_line", "expected_lines"),
    [
        (f"{SQOOP_IMPORT} --driver com.teradata.jdbc.TeraDriver --table parts -m 1", ["1,bolt", "2,null", "3,nut"]),
        (
            f"{SQOOP_IMPORT} --query 'SELECT note, id FROM parts WHERE id > 1 AND $CONDITIONS' --split-by id "
            "--fields-terminated-by '|' --null-string NA",
            ["NA|2", "nut|3"],
        ),
        (f"{SQOOP_IMPORT} --table parts --incremental append --check-column id --last-value 2", ["3,nut"]),
        (f"{SQOOP_IMPORT} --table parts --columns id -- --input-method split.by.amp", ["1", "2", "3"]),
        (
            f"{TDCH_IMPORT} -sourcetable parts -sourceconditions 'id <> 2' -method split.by.hash -splitbycolumn id",
            ["1\tbolt", "3\tnut"],
        ),
        (f"{TDCH_IMPORT} -sourcequery 'SELECT id, note FROM parts WHERE id = 2' -separator , -nullstring NA", ["2,NA"]),
    ],
    ids=["sqoop table", "sqoop query", "sqoop incremental", "sqoop connector flags", "tdch table", "tdch query"],
)
def test_import_command_line_writes_expected_lines(standin, command_line, expected_lines, is_converted):
    standin.create_object("parts", "(id INTEGER, note VARCHAR(9))")
    standin.execute_sql(
        "INSERT INTO parts VALUES (1, 'bolt'); INSERT INTO parts VALUES (2, NULL); INSERT INTO parts VALUES (3, 'nut')"
    )

    run_command_line(standin, command_line, is_converted)

    assert sorted(read_part_bytes(standin.output_directory / "t").decode().splitlines()) == expected_lines


SQOOP_EXPORT = f"sqoop export --connect {STANDIN_URL} --table parts --export-dir out --input-fields-terminated-by '|'"
TDCH_EXPORT = f"tdch export -url {STANDIN_URL} -targettable parts -sourcepaths out -separator '|'"


@pytest.mark.parametrize("is_converted", [False, True], ids=["direct", "job file"])
@pytest.mark.parametrize(
    ("command_line", "expected_rows"),
    [
        (f"{SQOOP_EXPORT} --batch --input-null-string NA", [("1", "new"), ("1", "old"), ("2", None)]),
        (f"{SQOOP_EXPORT} --update-key id", [("1", "new")]),
        (f"{TDCH_EXPORT} -method batch.insert -nummappers 2", [("1", "new"), ("1", "old"), ("2", "NA")]),
    ],
    ids=["sqoop insert", "sqoop update", "tdch insert"],
)
def test_export_command_line_loads_expected_rows(standin, command_line, expected_rows, is_converted):
    standin.create_object("parts", "(id INTEGER, note VARCHAR(9))")
    standin.execute_sql("INSERT INTO parts VALUES (1, 'old')")
    (standin.output_directory / "part-m-00000").write_text("1|new\n2|NA\n")

    run_command_line(standin, command_line, is_converted)

    assert standin.read_rows("parts") == expected_rows


def test_options_file_may_name_tool_and_mix_line_endings(standin):
    source = standin.create_numbered_table(2)
    options_file = standin.write_input_file(f"import\r--connect\r{STANDIN_URL}\r\n--table\n{source}\r")

    standin.run_command("--options-file", options_file, "--target-dir", "run", connect="")

    assert read_text_ids(standin.directory / "run") == [1, 2]


@pytest.mark.parametrize(
    "arguments",
    [
        ["sqoop", "import", *SQOOP_SOURCE_FLAGS, "--password=hunter2"],
        ["sqoop", "import", "--connect", STANDIN_URL + ",PASSWORD=hunter2", "--table", "t"],
        ["sqoop", "--options-file", "none", "--password", "hunter2"],
        ["tdch", "import", *TDCH_URL_FLAGS, "-password", "hunter2", "-sourcetable", "t", "-targetpaths", "p"],
        ["tdch", "import", "-conf", "none", "-D", "tdch.input.teradata.jdbc.password=hunter2"],
    ],
)
def test_convert_omits_password_from_job_file(standin, arguments):
    job_file_text = standin.run_command("convert", *arguments).stdout

    assert "hunter2" not in job_file_text
    assert "The password is omitted" in job_file_text
    assert tomllib.loads(job_file_text) != {}


@pytest.mark.parametrize(
    "password_flags", [["-password", "hunter2"], ["--password=hunter2"], ["--password", "hunter2"]]
)
@pytest.mark.parametrize("command", [["tdch", "import", "-username"], ["convert", "sqoop", "import", "--username"]])
def test_missing_username_value_does_not_print_password(standin, command, password_flags):
    """An empty shell variable after the user name flag puts the password flag in the position of its value."""
    result = standin.run_command(*command, *password_flags, exit_code=2)

    assert "username requires a value" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_tdch_text_round_trips_and_logs_tdch_lines(standin):
    columns = "id INTEGER, s VARCHAR(9)"
    source = standin.create_table(columns, ["1, 'a\tb'", "2, ''", "3, NULL", "4, 'x'", "NULL, '\"q'"])
    copy = standin.create_table(columns)

    target = run_tdch_import(standin, source)
    log = run_tdch_export(standin, target, copy, "-method", "internal.fastload").stderr

    assert {b"3\t", b"4\tx"} <= set(read_part_bytes(target).splitlines())
    assert standin.read_rows(copy) == standin.read_rows(source)
    assert "ODBC" in log
    assert "Map input records=5" in log
    assert re.search(r"ConnectorExportTool time is \d+s", log)
    assert log.endswith("job completed with exit code 0\n")


def test_failed_tdch_job_logs_exit_code_last(standin):
    table = standin.create_table("id INTEGER")

    result = run_tdch_export(standin, "none", table, exit_code=1)

    assert result.stderr.endswith("code 1\n")


def test_tdch_export_truncates_strings_only_with_stringtruncate(standin):
    table = standin.create_table("s VARCHAR(2)")
    input_file = standin.write_input_file("abc\n")

    run_tdch_export(standin, input_file, table, exit_code=1)
    run_tdch_export(standin, input_file, table, "-stringtruncate", "true")

    assert standin.read_rows(table) == [("ab",)]


def test_tdch_export_skips_neither_header_nor_empty_lines(standin):
    table = standin.create_table("v VARCHAR(9)")
    input_file = standin.write_input_file("v\n\n\ny\n", "data.txt")

    run_tdch_export(standin, input_file, table)

    assert standin.read_rows(table) == [(None,), (None,), ("v",), ("y",)]


def test_tdch_export_pairs_field_lists_by_position(standin):
    table = standin.create_table("x INTEGER, y VARCHAR(3), z INTEGER")
    input_file = standin.write_input_file("one\x012.5\x013\n")
    schema_flags = ["-sourcetableschema", "a string, b decimal(9,2), c int", "-separator", "\\u0001"]
    field_flags = ["-sourcefieldnames", "c, a", "-targetfieldnames", "x, y"]

    run_tdch_export(standin, input_file, table, *schema_flags, *field_flags)

    assert standin.read_rows(table) == [("3", "one", None)]


def test_tdch_target_table_schema_defines_output_columns(standin):
    source = standin.create_table("id INTEGER, d DATE", ["1, DATE '2020-01-31'"])
    schema_flags = ["-jobtype", "hive", "-fileformat", "orc", "-targettableschema", "day string, gap int, n bigint"]

    target = run_tdch_import(standin, source, *schema_flags, "-sourcefieldnames", "id,d", "-targetfieldnames", "n,day")

    assert read_arrow_table(target).to_pylist() == [{"day": "2020-01-31", "gap": None, "n": 1}]


def test_tdch_avro_schema_file_defines_output_fields(standin, spark):
    source = standin.create_table("id INTEGER, d DATE", ["1, DATE '2020-01-31'"])
    fields = [{"name": "n", "type": "long"}, {"name": "day", "type": ["null", "string"]}]
    schema_file = standin.write_input_file(json.dumps({"type": "record", "name": "r", "fields": fields}))

    target = run_tdch_import(standin, source, "-fileformat", "avrofile", "-avroschemafile", f"file://{schema_file}")

    hive_table = generate_unique_name("h")
    spark.sql(f"CREATE EXTERNAL TABLE {hive_table} (n BIGINT, day STRING) STORED AS AVRO LOCATION '{target}'")
    assert [tuple(row) for row in spark.table(hive_table).collect()] == [(1, "2020-01-31")]


def build_datetime_flags(file_side, source_zone, target_zone):
    """Returns TDCH's format and time zone flags. `file_side` is "target" for an import and "source" for an export."""
    return [
        *[f"-{file_side}dateformat", "dd MMM yy"],
        *[f"-{file_side}timeformat", "hh:mm a"],
        *[f"-{file_side}timestampformat", "yyyyMMdd'T'HHmmss.SSS"],
        *["-sourcetimezoneid", source_zone],
        *["-targettimezoneid", target_zone],
    ]


def test_tdch_datetime_formats_and_zones_apply_to_import_and_export(standin):
    columns = "d DATE, t TIME(0), ts TIMESTAMP(3)"
    source = standin.create_table(columns, ["DATE '2020-01-31', TIME '10:05:00', TIMESTAMP '2020-07-01 03:00:00.250'"])
    copy = standin.create_table(columns)

    text = read_part_bytes(run_tdch_import(standin, source, *build_datetime_flags("target", "UTC", "PST")))
    run_tdch_export(standin, standin.write_input_file(text), copy, *build_datetime_flags("source", "PST", "UTC"))

    assert text == b"31 Jan 20\t10:05 AM\t20200630T200000.250\n"
    assert standin.read_rows(copy) == standin.read_rows(source)


def test_lzo_files_are_compatible_with_lzop(standin):
    source = standin.create_numbered_table(40_000)
    codec_flags = [
        "-Dmapred.output.compress=true",
        "-Dmapred.output.compression.codec=com.hadoop.compression.lzo.LzopCodec",
    ]
    text = read_part_bytes(run_tdch_import(standin, source, "-nummappers", 1))

    [part_file] = list_part_files(run_tdch_import(standin, source, *codec_flags, "-nummappers", 1))

    assert part_file.name == "part-m-00000.lzo"
    assert part_file.stat().st_size < len(text) / 2
    assert subprocess.check_output(["lzop", "-dc", part_file]) == text

    expected_rows = standin.read_rows(source)
    for lzop_flag in ["-1", "-9", "--crc32", "--no-checksum"]:
        lzo_file = standin.write_input_file(subprocess.check_output(["lzop", lzop_flag], input=text), "rows.lzo")
        assert standin.read_rows_via_export(lzo_file, source, "--tdch-text") == expected_rows, lzop_flag


@pytest.fixture
def sqoop_job_listing(standin):
    """The output of `sqoop job --show old` for an incremental import whose last value is 7."""
    properties = {
        "verbose": "false",
        "incremental.last.value": "7",
        "db.connect.string": STANDIN_URL,
        "codegen.output.delimiters.escape": "0",
        "codegen.output.delimiters.field": "44",
        "codegen.output.delimiters.record": "10",
        "codegen.input.delimiters.field": "0",
        "db.table": standin.create_numbered_table(10),
        "db.where.clause": "id <> 9\nAND id = id",
        "db.require.password": "true",
        "hdfs.append.dir": "true",
        "hdfs.target.dir": standin.output_directory / "t",
        "hdfs.file.format": "TextFile",
        "hive.import": "false",
        "incremental.mode": "AppendRows",
        "incremental.col": "id",
        "mapreduce.num.mappers": "2",
        "split.limit": "null",
    }
    header = "20/01/31 10:00:00 INFO sqoop.Sqoop: Running\nEnter password:\nJob: old\nTool: import\nOptions:\n----\n"
    return header + "".join(f"{key} = {value}\n" for key, value in properties.items())


# The clause's second line looks like a property, and a log line follows it.
MULTILINE_WHERE_PROPERTY = "db.where.clause = a = 1 AND\n verbose_flag = 1\n20/01/31 10:00:01 INFO tool: done\n"


def import_sqoop_job(standin, listing, **options):
    return standin.run_command("job", "--import", standin.write_input_file(listing), **options)


def test_imported_sqoop_job_continues_from_last_value(standin, sqoop_job_listing):
    import_sqoop_job(standin, sqoop_job_listing)

    standin.run_command("job", "--exec", "old")

    assert read_text_ids(standin.output_directory / "t") == [8, 10]
    assert "incremental.last.value = 10" in standin.run_command("job", "--show", "old").stdout


def test_imported_sqoop_job_keeps_multiline_value_and_drops_log_lines(standin, sqoop_job_listing):
    import_sqoop_job(standin, sqoop_job_listing + MULTILINE_WHERE_PROPERTY)

    saved_job = standin.run_command("job", "--show", "old").stdout

    assert "verbose_flag = 1" in saved_job
    assert "INFO" not in saved_job


def test_sqoop_job_import_rejects_unknown_properties_and_multiple_jobs(standin, sqoop_job_listing):
    cases = [
        ("db.sample = 5\n", "db.sample"),
        (sqoop_job_listing, "more than one"),
        (MULTILINE_WHERE_PROPERTY + "hive.home = /h", "hive.home"),
    ]

    for suffix, expected_message in cases:
        result = import_sqoop_job(standin, sqoop_job_listing + suffix, exit_code=2)
        assert expected_message in result.stderr
