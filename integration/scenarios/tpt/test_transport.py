"""Imports and exports through TPT give the same results as through ODBC."""

import pytest

from harness import teradata_types
from harness.output_files import FORMAT_FLAGS, list_part_files, read_arrow_table, read_part_bytes, read_text_ids
from harness.sql import generate_unique_name, quote_identifier

TPT_FLAGS = ["--transport", "tpt"]
COLUMNS = "id INTEGER, note VARCHAR(20)"
# TPT's Export and Load operators do not support these columns of `teradata_types`.
LOB_COLUMNS = ["co", "bo", "jn", "xm", "geo"]


def format_column_list(excluded_columns):
    """Returns the comma-separated columns of `teradata_types`, without `excluded_columns`."""
    names = [column.name for column in teradata_types.COLUMNS if column.name not in excluded_columns]
    return ",".join(["id", *names])


def read_sorted_lines(directory):
    return sorted(read_part_bytes(directory).split(b"\n"))


def assert_export_operator_was_used(teradata):
    assert "Export operator." in teradata.last_result.stderr
    assert "over ODBC" not in teradata.last_result.stderr


@pytest.mark.parametrize(
    "mapping_flags",
    [[], ["--hive-import"], ["--map-column-hive", "d38=STRING,d9=DOUBLE,da=STRING,i4=BIGINT,ns=STRING"]],
)
def test_import_of_every_type_matches_odbc(teradata, mapping_flags):
    source = teradata_types.create_table(teradata)
    flags = ["--table", source, "--columns", format_column_list(LOB_COLUMNS), *mapping_flags]
    expected_lines = read_sorted_lines(teradata.run_import(*flags, "-m1"))

    for pipe_flags in [[], ["--tpt-pipe"]]:
        target = teradata.run_import(*flags, *TPT_FLAGS, *pipe_flags)

        assert read_sorted_lines(target) == expected_lines
        assert_export_operator_was_used(teradata)
        assert teradata.report["splits"] == 1


@pytest.mark.parametrize(
    ("excluded_columns", "flags", "expected_message"),
    [
        (LOB_COLUMNS, [], "Load operator."),
        (LOB_COLUMNS, ["--load-operator", "stream"], "Stream operator."),
        (["geo"], [], "Stream operator, because the Load operator does not support LOBs"),
        ([], [], "does not support geo"),
    ],
)
def test_export_of_every_type_matches_odbc(teradata, excluded_columns, flags, expected_message):
    source = teradata_types.create_table(teradata)
    columns = format_column_list(excluded_columns)
    directory = teradata.run_import("--table", source, "--columns", columns, "--as-orcfile")
    odbc_copy = teradata.create_empty_copy(source, columns)
    tpt_copy = teradata.create_empty_copy(source, columns)
    teradata.run_export(odbc_copy, directory)

    teradata.run_export(tpt_copy, directory, *TPT_FLAGS, *flags)

    assert expected_message in teradata.last_result.stderr
    assert "tried over ODBC" not in teradata.last_result.stderr
    rows = teradata.read_rows(tpt_copy)
    assert len(rows) == teradata_types.ROW_COUNT
    assert rows == teradata.read_rows(odbc_copy)
    assert teradata.list_staging_tables() == []


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_long_stream_is_written_by_several_threads_and_round_trips(standin, format_flag):
    source = standin.create_numbered_table(40_000)
    copy = standin.create_table(COLUMNS)

    directory = standin.run_import("--table", source, *TPT_FLAGS, format_flag, "-m3", "--memory", "24MiB", "--validate")

    assert len(list_part_files(directory)) == 3
    assert standin.report["rows_written"] == 40_000

    standin.run_export(copy, directory, *TPT_FLAGS)

    assert standin.read_rows(copy) == standin.read_rows(source)


def test_partitioned_query_import_matches_odbc(teradata):
    source = teradata.create_numbered_table(30_000)
    query = f"SELECT id, id MOD 3 AS k, TIME '01:02:03.5' AS t FROM {source} WHERE id > 10 AND $CONDITIONS -- it's"
    flags = ["--query", query, "--partition-by", "k", "--map-column-hive", "id=SMALLINT", "--memory", "32MiB"]

    tpt_target = teradata.run_import(*flags, *TPT_FLAGS)
    odbc_target = teradata.run_import(*flags)

    assert read_sorted_lines(tpt_target / "k=1") == read_sorted_lines(odbc_target / "k=1")


def test_import_rejects_bad_rows_up_to_max_errors(teradata):
    source = teradata.create_numbered_table(30_000)
    flags = ["--table", source, *TPT_FLAGS, "--map-column-hive", "id=TINYINT", "--memory", "32MiB"]

    error = teradata.assert_import_fails(*flags)
    target = teradata.run_import(*flags, "--max-errors", "30000")

    assert "column id" in error
    assert read_text_ids(target) == list(range(1, 128))
    rejected_row_count = sum(len(path.read_text().splitlines()) for path in target.glob("_rejected*"))
    assert rejected_row_count == 30_000 - 127


def test_empty_table_imports_and_exports(teradata):
    source = teradata.create_table(COLUMNS)
    table = teradata.create_numbered_table(3)

    directory = teradata.run_import("--table", source, *TPT_FLAGS, "--as-orcfile")

    assert_export_operator_was_used(teradata)
    assert read_arrow_table(directory).num_rows == 0

    teradata.run_export(table, directory, *TPT_FLAGS, "--truncate", "--allow-empty")

    assert teradata.read_rows(table) == []


def test_incremental_import_reads_each_duplicate_row_at_watermark_once(standin):
    source = standin.create_table("k INTEGER, s VARCHAR(200)")
    target = standin.output_directory / "t"
    insert = f"INSERT INTO {source} SELECT 1, '{'x' * 200}' FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 3000"
    flags = ["--table", source, *TPT_FLAGS, "--incremental", "append", "--check-column", "k", "--memory", "32MiB"]

    for expected_row_count in [3000, 6000]:
        standin.execute_sql(insert)
        standin.run_import(*flags, target=target)
        assert len(read_text_ids(target)) == expected_row_count


WIDE_COLUMNS = "id INTEGER, " + ", ".join(f"v{index} VARCHAR(20000)" for index in range(20))


@pytest.mark.parametrize(
    ("columns", "row", "flags", "expected_message"),
    [
        ("id INTEGER, c CLOB", "1, 'a'", [], "does not support c, which is CLOB"),
        (
            "id INTEGER, v VARCHAR(30000) CHARACTER SET LATIN",
            f"1, '{'x' * 25_000}'",
            [],
            "TPT's maximum transfer length",
        ),
        (WIDE_COLUMNS, "1" + ", 'a'" * 20, [], "exceeds 1 MB"),
        (COLUMNS, "1, 'a'", ["--where", "note <> 'A'"], "ANSI mode"),
    ],
    ids=["CLOB", "long value", "wide row", "case-sensitive filter"],
)
def test_import_falls_back_to_odbc_where_tpt_would_differ(teradata, columns, row, flags, expected_message):
    source = teradata.create_table(columns, [row])
    url = f"{teradata.connect_string},TMODE=ANSI"
    expected_text = read_part_bytes(teradata.run_import("--table", source, *flags, connect=url))
    assert expected_text != b""

    target = teradata.run_import("--table", source, *flags, *TPT_FLAGS, connect=url)

    assert read_part_bytes(target) == expected_text
    assert expected_message in teradata.last_result.stderr
    assert "over ODBC and not by TPT" in teradata.last_result.stderr


def test_query_on_view_keeps_case_sensitivity_of_ansi_mode(teradata):
    view = generate_unique_name("v")
    table = teradata.create_numbered_table(3)
    # TPT's sessions use Teradata mode, in which this filter would match 'row 1'.
    teradata.create_object(view, f"AS SELECT * FROM {table} WHERE note = 'ROW 1'", kind="VIEW")
    url = f"{teradata.connect_string},TMODE=ANSI"

    target = teradata.run_import("--query", f"SELECT id FROM {view}", "-m1", *TPT_FLAGS, connect=url)

    assert read_text_ids(target) == []


def test_import_keeps_untyped_null_column(teradata):
    query = f"SELECT id, NULL AS z FROM {teradata.create_numbered_table(1)}"

    target = teradata.run_import("--query", query, "-m1", *TPT_FLAGS)

    assert read_part_bytes(target) == b"1,null\n"
    assert "over ODBC" not in teradata.last_result.stderr


def test_lost_connection_exits_with_retryable_code(standin):
    flags = ["--table", standin.create_numbered_table(3), *TPT_FLAGS, "--retries", 0]

    error = standin.assert_import_fails(*flags, exit_code=75, TDFERRY_STANDIN_FAULTS="at=rows,rows=1,do=drop,times=9")

    assert "EM_DBC_CRASH" in error


def test_single_amp_query_falls_back_to_odbc(standin):
    source = standin.create_numbered_table(3)

    target = standin.run_import("--table", source, *TPT_FLAGS, TDFERRY_STANDIN_FAULTS="at=tbuild,do=3695")

    assert read_text_ids(target) == [1, 2, 3]
    assert "single-AMP query" in standin.last_result.stderr


def test_fastexport_url_sets_driver_keyword_and_prepares_query(standin):
    source = standin.create_numbered_table(3)
    url = f"{standin.connect_string},TYPE=FASTEXPORT"

    target = standin.run_import("--table", source, "-m1", connect=url, TDFERRY_STANDIN_LOG_PREPARED="1")

    assert read_text_ids(target) == [1, 2, 3]
    requests = standin.drain_request_log()
    assert any("TYPE=FastExport" in request for request in requests)
    assert requests[-2] == f"prepared {requests[-1]}"


@pytest.mark.parametrize("operator", ["load", "stream"])
def test_export_inserts_duplicates_and_upserts_into_indexed_non_empty_table(teradata, operator):
    table = teradata.create_table(COLUMNS, ["9, 'old'"], "PRIMARY INDEX (id), INDEX (note)")
    flags = [*TPT_FLAGS, "--load-operator", operator]
    upsert_flags = ["--update-key", "id", "--update-mode", "allowinsert"]

    teradata.run_export(table, teradata.write_input_file("1,a\n1,a\n2,b\n"), *flags)
    assert teradata.read_rows(table) == [("1", "a"), ("1", "a"), ("2", "b"), ("9", "old")]

    teradata.run_export(table, teradata.write_input_file("9,new\n3,c\n"), *flags, *upsert_flags)
    assert teradata.read_rows(table) == [("1", "a"), ("1", "a"), ("2", "b"), ("3", "c"), ("9", "new")]

    error = teradata.assert_export_fails(table, teradata.write_input_file(f"4,{'x' * 21}\n"), *flags)
    assert "too long" in error


@pytest.mark.parametrize("operator", ["load", "stream"])
def test_rows_in_tpt_error_table_are_reported_as_rejected_rows(teradata, operator):
    table = teradata.create_table("id INTEGER, i INTERVAL YEAR(2)")
    input_file = teradata.write_input_file("1,5\n2,555\n3,6\n4,x\n")
    error_table = generate_unique_name("errors")
    reject_directory = teradata.output_directory / "rejects"
    flags = [*TPT_FLAGS, "--load-operator", operator]
    reject_flags = [
        "--max-errors",
        2,
        "--reject-dir",
        reject_directory,
        "--tpt-option",
        f"ErrorTableName={error_table}",
    ]

    error = teradata.assert_export_fails(table, input_file, *flags)
    teradata.run_export(table, input_file, *flags, *reject_flags)
    teradata.created_objects.append(f"TABLE {error_table}")

    assert "line 2: column i" in error
    assert teradata.read_rows(table) == [("1", "5"), ("3", "6")]
    assert teradata.list_staging_tables() == []
    [reject_file] = reject_directory.iterdir()
    rejected_ids = [line.split(",")[-2] for line in reject_file.read_text().splitlines()[1:]]
    assert rejected_ids == ['"2"', '"4"']
    assert len(teradata.read_rows(error_table)) == 2


@pytest.mark.parametrize("operator", ["load", "stream"])
def test_export_reports_first_line_when_tpt_rejects_every_row(teradata, operator):
    table = teradata.create_table("id INTEGER, i INTERVAL YEAR(2)", ["1, INTERVAL '5' YEAR"])
    input_file = teradata.write_input_file("1,x\n" * 30_000)

    error = teradata.assert_export_fails(table, input_file, *TPT_FLAGS, "--load-operator", operator)

    assert "line 1: column i" in error


def test_rows_that_only_tpt_rejects_are_loaded_through_odbc(standin):
    table = standin.create_table("id INTEGER, v VARCHAR(32000) CHARACTER SET UNICODE")
    long_text = "語" * 30_000
    input_file = standin.write_input_file(f"1,a\n2,{long_text}\n3,rejected\n")

    standin.run_export(table, input_file, *TPT_FLAGS, TDFERRY_STANDIN_FAULTS="at=refuse,match=rejected,do=6706")

    assert "did not load 2 row(s)" in standin.last_result.stderr
    assert standin.read_rows(table) == [("1", "a"), ("2", long_text), ("3", "rejected")]


def test_script_quotes_special_names_filter_and_query_band(teradata):
    table = quote_identifier(generate_unique_name("t") + " '\"; @x é")
    teradata.create_object(table, '("it\'s :c1" INTEGER, "a\');" VARCHAR(9))')

    teradata.run_export(table, teradata.write_input_file("1,';\n"), *TPT_FLAGS, "--query-band", "Team=O'Neil;")
    target = teradata.run_import("--table", table, *TPT_FLAGS, "--where", "\"a');\" = ''';'")

    assert teradata.read_rows(table) == [("1", "';")]
    assert read_part_bytes(target) == b"1,';\n"
    assert_export_operator_was_used(teradata)


def test_tdch_bulk_methods_and_fastload_url_use_tpt_if_installed(standin):
    source = standin.create_numbered_table(5)
    copy = standin.create_table(COLUMNS)
    directory = standin.output_directory / "t"
    url = standin.connect_string
    import_flags = ["-url", url, "-sourcetable", source, "-targetpaths", directory, "-method", "internal.fastexport"]
    export_flags = ["-url", url, "-sourcepaths", directory, "-targettable", copy, "-method", "internal.fastload"]

    import_result = standin.run_command("tdch", "import", *import_flags)
    export_result = standin.run_command("tdch", "export", *export_flags)
    fallback_result = standin.run_command("tdch", "export", *export_flags, "--tbuild", "none")
    standin.run_export(copy, directory, connect=f"{url},TYPE=FASTLOAD")

    assert "Export operator" in import_result.stderr
    assert "Load operator" in export_result.stderr
    assert "not installed" in fallback_result.stderr
    assert "Load operator" in standin.last_result.stderr
    assert len(standin.read_rows(copy)) == 15


def test_explicit_tpt_transport_fails_without_tbuild(standin):
    table = standin.create_numbered_table(5)

    error = standin.assert_export_fails(table, standin.write_input_file("1,a\n"), *TPT_FLAGS, "--tbuild", "none")

    assert "--tbuild" in error


def test_url_parameters_and_tpt_options_appear_in_script(standin):
    url = f"{standin.connect_string},LOGMECH=LDAP,SSLMODE=VERIFY-FULL,SSLCA=/ca.pem,ACCOUNT=$M"
    trace_directory = standin.output_directory / "trace"
    operator_options = "MinSessions=6,tenacity-hours=1,TenacitySleep=2,Pack=200,Buffers=8,Robust=false,ArraySupport=on"
    trace_options = f"DetailedTracingLevel=General,DetailedTracingFile={trace_directory}"
    option_flags = ["--tpt-option", operator_options, "--tpt-option", trace_options, "--query-band", "a=b;"]
    table = standin.create_table(COLUMNS)
    input_file = standin.write_input_file("1,a\n")
    expected_attributes = [
        "MinSessions = 6",
        "MaxSessions = 6",
        "TenacityHours = 1",
        "TenacitySleep = 2",
        "Pack = 200",
        "Buffers = 8",
        "Robust = 'No'",
        "ArraySupport = 'On'",
        "TraceLevel = 'Oper'",
        "LogonMech = 'LDAP'",
        "AccountId = '$M'",
        "DataEncryption = 'On'",
        "'SSLMODE=VERIFY-FULL;SSLCA=/ca.pem'",
        "a=b;",
        "UnicodePassThrough = 'On'",
    ]

    standin.run_export(table, input_file, *TPT_FLAGS, "--load-operator", "stream", *option_flags, connect=url)

    [script] = [line for line in standin.drain_request_log() if "DEFINE JOB" in line]
    for attribute in expected_attributes:
        assert attribute in script
    assert list(trace_directory.iterdir()) != []


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("MaxErrors=0", "--max-errors"),
        ("DiscardLargeRow=true", "Rows are never discarded"),
        ("Pack=20", "Stream operator"),
        ("BufferSize=0", "from 1 to 16384"),
        ("MaxSesions=2", "MaxSessions"),
    ],
)
def test_export_rejects_unsupported_tpt_option(standin, option, expected_message):
    table = standin.create_table(COLUMNS)
    input_file = standin.write_input_file("1,a\n")

    error = standin.assert_export_fails(table, input_file, *TPT_FLAGS, "--tpt-option", option, exit_code=2)

    assert expected_message in error


def test_import_rejects_tpt_transport_on_postgresql(postgres):
    error = postgres.assert_import_fails("--table", postgres.create_table(COLUMNS), *TPT_FLAGS, exit_code=2)

    assert "requires a Teradata database" in error


def test_doctor_checks_tpt_round_trip(teradata):
    output = teradata.run_command("doctor").stdout

    assert "ok       TPT Load" in output
    assert "ok       TPT Export\n" in output
    assert "ok       TPT Export into a pipe" in output
    assert teradata.list_staging_tables() == []
