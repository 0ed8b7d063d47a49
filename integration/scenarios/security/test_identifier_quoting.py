"""Names and values with metacharacters of SQL, Hive, TPT or the file system are treated as data, or rejected."""

from urllib.parse import unquote

import pyarrow.dataset
import pytest

from harness import TBUILD
from harness.databases import PostgresDatabase
from harness.output_files import snapshot_directory
from harness.rows import format_rows
from harness.sql import generate_unique_name, quote_identifier, quote_literal

# Each text fits, with a prefix, in PostgreSQL's limit of 63 bytes for an identifier.
SPECIAL_TEXTS = {
    "quotes": "a');DROP TABLE canary;--\";`\\'\\\"\\",
    "markers": "b /* ? :c1 @v {fn g()} ${HOME} $$ $CONDITIONS",
    "paths": "../../c%2F=d%\ne\r\n;f",
}
VALUES = [*SPECIAL_TEXTS.values(), "..", "/", "'", '"; DROP TABLE canary; --', "\\N"]
ROWS = [(str(row_id), value) for row_id, value in enumerate(VALUES)]
TPT_FLAGS = ["--transport", "tpt", "--tbuild", TBUILD]


@pytest.fixture(params=SPECIAL_TEXTS.values(), ids=SPECIAL_TEXTS)
def special_text(request):
    return request.param


@pytest.fixture
def database(request):
    """The stand-in, or the database that an indirect parameter names, with a table that injected SQL would drop."""
    database = request.getfixturevalue(getattr(request, "param", "standin"))
    database.create_object("canary", "AS (SELECT 1 AS id) WITH DATA")
    yield database
    assert database.read_rows("canary") == [("1",)]
    database.execute_sql("DROP TABLE canary")


def create_populated_table(database, table, key_column="id", value_column="v"):
    """Creates `table` with ROWS, and returns `table`."""
    columns = (
        f"{quote_identifier(key_column)} INTEGER NOT NULL PRIMARY KEY, {quote_identifier(value_column)} VARCHAR(60)"
    )
    database.create_object(table, f"({columns})")
    inserts = [f"INSERT INTO {table} VALUES ({row_id}, {quote_literal(value)});" for row_id, value in ROWS]
    database.execute_sql("".join(inserts))
    return table


def read_parquet_rows(directory):
    """Reads the Parquet files under `directory` with Arrow. Partition values follow the other columns."""
    data = pyarrow.dataset.dataset(directory, format="parquet", partitioning="hive").to_table()
    return format_rows(row.values() for row in data.to_pylist())


@pytest.mark.parametrize(
    ("database", "transport_flags"),
    [("standin", []), ("postgres", []), ("standin", TPT_FLAGS)],
    ids=["teradata", "postgres", "tpt"],
    indirect=["database"],
)
def test_schema_table_and_column_names_are_quoted_in_sql_and_tpt_scripts(database, transport_flags, special_text):
    schema = quote_identifier(generate_unique_name("d") + special_text)
    if isinstance(database, PostgresDatabase):
        database.execute_sql(f"CREATE SCHEMA {schema}")
    table = f"{schema}.{quote_identifier('t' + special_text)}"
    create_populated_table(database, table, f"k{special_text}", f"v{special_text}")
    key_column = quote_identifier(f"k{special_text}")
    value_column = quote_identifier(f"v{special_text}")
    import_flags = ["--table", table, "-m2", "--as-parquetfile", "--columns", f"{key_column},{value_column}"]
    incremental_flags = ["--incremental", "append", "--check-column", f"k{special_text}"]

    target = database.run_import(*import_flags, *incremental_flags, "--validate", *transport_flags)

    assert ("Export operator" in database.last_result.stderr) == (transport_flags == TPT_FLAGS)
    database.run_command("validate", "--table", table, "--target-dir", target)

    # Each export mode must restore ROWS after the rows from `first_deleted_id` on are deleted and the rest are changed.
    export_cases = [
        (0, []),
        (3, ["--truncate"]),
        (9, ["--update-key", key_column]),
        (3, ["--update-key", key_column, "--update-mode", "allowinsert"]),
    ]
    for first_deleted_id, mode_flags in export_cases:
        database.execute_sql(f"DELETE FROM {table} WHERE {key_column} >= {first_deleted_id}")
        database.execute_sql(f"UPDATE {table} SET {value_column} = 'old'")
        database.run_export(table, target, "-m1", *mode_flags, *transport_flags)
        assert database.read_rows(table) == ROWS, mode_flags

    new_table = f"{schema}.{quote_identifier('new' + special_text)}"
    database.run_export(new_table, target, "-m1", "--create-table", *transport_flags)
    assert database.read_rows(new_table) == ROWS


@pytest.mark.parametrize("database", ["standin", "postgres"], indirect=True)
def test_split_boundaries_and_update_key_values_are_quoted(database):
    table = create_populated_table(database, generate_unique_name("t"))
    flags = ["--table", table, "--as-parquetfile", "--split-by", "v", "--split-method", "value", "--splits", 9]

    for boundary_flags in [[], ["--boundary-query", f"SELECT MIN(v), MAX(v) FROM {table}"]]:
        target = database.run_import(*flags, *boundary_flags)
        assert read_parquet_rows(target) == ROWS
        assert database.read_rows_via_export(target, table) == ROWS

    database.execute_sql(f"UPDATE {table} SET id = id + 100")
    database.run_export(table, target, "--update-key", "v")
    assert database.read_rows(table) == ROWS


def test_merge_matches_special_key_name_and_values(database, special_text):
    key_column = quote_identifier(special_text)
    rows = [f"{quote_literal(value)}, DATE '2020-01-01'" for value in VALUES]
    table = database.create_table(f"{key_column} VARCHAR(60), seen DATE", rows)
    flags = ["--table", table, "--as-parquetfile", "--incremental", "lastmodified", "--check-column", "seen"]
    target = database.run_import(*flags, "--merge-key", key_column)
    database.execute_sql(
        f"UPDATE {table} SET seen = DATE '2020-01-02' WHERE {key_column} = {quote_literal(special_text)}"
    )

    database.run_import(*flags, "--merge-key", key_column, target=target)

    assert read_parquet_rows(target) == database.read_rows(table)
    assert database.read_rows_via_export(target, table) == database.read_rows(table)


def test_dynamic_partitions_are_direct_children_of_target(database, special_text):
    table = create_populated_table(database, generate_unique_name("t"), value_column=f"v{special_text}")
    partition_column = quote_identifier(f"v{special_text}")
    paths_before = set(snapshot_directory(database.directory)) | {database.directory / "report.json"}

    target = database.run_import("--table", table, "--as-parquetfile", "--partition-by", partition_column)

    new_paths = set(snapshot_directory(database.directory)) - paths_before
    assert [path for path in new_paths if not path.is_relative_to(target)] == []
    partition_values = [unquote(part_file.parent.name.split("=")[1]) for part_file in target.glob("*/part-*")]
    assert sorted(partition_values) == sorted(VALUES)
    assert database.read_rows_via_export(target, table) == ROWS


def test_static_partition_is_direct_child_of_target(database, special_text):
    table = create_populated_table(database, generate_unique_name("t"), value_column=f"v{special_text}")
    copy = database.create_table("id INTEGER, p VARCHAR(60)")
    partition_flags = ["--hive-partition-key", "p", "--hive-partition-value", special_text]

    target = database.run_import("--table", table, "--as-parquetfile", "--hive-import", *partition_flags)
    database.run_export(copy, target, "--columns", "id,p", *partition_flags)

    assert [unquote(path.name) for path in target.iterdir() if path.is_dir()] == [f"p={special_text}"]
    assert database.read_rows(copy) == [(row_id, special_text) for row_id, _ in ROWS]


@pytest.mark.parametrize("name", ["..", ".", "../t"])
def test_dot_segments_in_table_name_or_run_id_do_not_escape_warehouse(database, name):
    warehouse = database.output_directory / "warehouse"
    other_directory = database.run_import("--table", "canary", target=warehouse / "other")
    other_files_before = snapshot_directory(other_directory)
    table = create_populated_table(database, quote_identifier(name))
    flags = ["--as-parquetfile", "--warehouse-dir", warehouse, "--delete-target-dir", "--run-id", name.replace("/", "")]

    database.run_command("import", "--table", table, *flags)

    [target] = set(warehouse.iterdir()) - {other_directory}
    assert list(database.output_directory.iterdir()) == [warehouse]
    assert snapshot_directory(other_directory) == other_files_before
    assert database.read_rows_via_export(target, table) == ROWS


def test_query_band_and_directory_names_are_quoted(database, special_text):
    table = create_populated_table(database, "t")
    directory_name = special_text.replace("/", "")
    temporary_directory = database.directory / f"temp{directory_name}"
    temporary_directory.mkdir()
    query_band = "Team=" + special_text.replace(";", "")
    # The stand-in's log replaces line feeds with spaces.
    logged_query_band = query_band.replace("'", "''").replace("\n", " ")

    for transport_flags in [[], TPT_FLAGS]:
        flags = ["--query-band", query_band, "--temp-dir", temporary_directory, *transport_flags]
        target = database.output_directory / generate_unique_name(directory_name)
        database.drain_request_log()

        database.run_import("--table", table, "--as-parquetfile", *flags, target=target)
        assert logged_query_band.encode() in database.request_log.read_bytes()

        database.run_export(table, target, "--truncate", *flags)
        assert database.read_rows(table) == ROWS

    assert snapshot_directory(temporary_directory) == {}


def test_flags_with_restricted_syntax_reject_special_text(database, special_text):
    table = create_populated_table(database, generate_unique_name("t"))
    home_files_before = snapshot_directory(database.directory / "home")
    import_command = ["import", "--table", table, "--target-dir", database.output_directory / "t"]
    append_command = [*import_command, "--incremental", "append"]
    cases = [
        ([*import_command, "--run-id", special_text], "--run-id"),
        ([*import_command, "--hive-import", "--hive-table", special_text], "is not a valid Hive"),
        ([*import_command, "--hive-import", "--hive-database", special_text], "is not a valid Hive"),
        ([*append_command, "--check-column", "id", "--last-value", f"1{special_text}"], "--last-value"),
        ([*append_command, "--check-column", "v"], "--check-column"),
        (
            ["job", "--create", special_text, "--", "list-tables", "--connect", database.connect_string],
            "is not a valid job name",
        ),
        (["job", "--delete", special_text], "is not a valid job name"),
    ]

    for command, expected_message in cases:
        assert expected_message in database.run_command(*command, exit_code=2).stderr, command

    assert snapshot_directory(database.output_directory) == {}
    assert snapshot_directory(database.directory / "home") == home_files_before


def test_special_password_reaches_database_unchanged(database, special_text):
    table = create_populated_table(database, "t")
    # The stand-in's connection string syntax has no escape for a closing brace.
    password = special_text.replace("}", "")
    database.environment |= {"TDFERRY_PASSWORD": password, "TDFERRY_STANDIN_PASSWORD": password}

    for transport_flags in [[], TPT_FLAGS]:
        database.run_import("--table", table, *transport_flags)
        assert database.report["rows_written"] == len(ROWS)


def test_spark_executes_ddl_and_finds_each_special_partition(database, spark, special_text):
    table = create_populated_table(database, generate_unique_name("t"), f"k{special_text}", f"v{special_text}")
    key_column = quote_identifier(f"k{special_text}")
    database.execute_sql(f"COMMENT ON COLUMN {table}.{key_column} IS {quote_literal(special_text)}")
    flags = ["--table", table, "--hive-import", "--as-orcfile", "--partition-by", quote_identifier(f"v{special_text}")]

    target = database.run_import(*flags, target=database.output_directory / special_text.replace("/", ""))

    create_statement, repair_statement, _ = (target / "_create_table.hql").read_text().split(";")
    spark.sql(create_statement)
    spark.sql(repair_statement)
    assert sorted((str(row_id), value) for row_id, value in spark.table(table).collect()) == ROWS
    assert spark.sql(f"DESCRIBE {table}").first().comment == special_text.replace("\r", " ").replace("\n", " ")
