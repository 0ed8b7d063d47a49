"""The ANSI dialect on PostgreSQL, whose ODBC driver is independent of this project."""

import random

import pytest

from harness import postgres_types
from harness.output_files import read_arrow_table, read_part_bytes
from harness.spark import create_hive_table
from harness.sql import generate_unique_name


@pytest.mark.parametrize("format_flag", ["--as-orcfile", "--as-parquetfile", "--as-textfile"])
def test_spark_reads_every_imported_type(postgres, spark, format_flag):
    columns = postgres_types.COLUMNS
    source = postgres_types.create_table(postgres)
    postgres.execute_sql(f"COMMENT ON COLUMN {source}.c0 IS 'yes or no'")

    target = postgres.run_import("--table", source.upper(), format_flag, "--hive-import", TZ="Asia/Tokyo")

    table = create_hive_table(spark, target)
    description = spark.sql(f"DESCRIBE {table}").collect()
    assert [row.data_type for row in description] == [column.hive_type for column in columns]
    assert description[0].comment == "yes or no"
    select_items = [f"CAST(c{index} AS STRING)" for index in range(len(columns))]
    value_row, null_row = spark.table(table).selectExpr(*select_items).collect()
    assert list(value_row) == [column.expected_text for column in columns]
    assert list(null_row) == [None] * len(columns)


@pytest.mark.parametrize(
    ("column_type", "value"),
    [
        ("date", "infinity"),
        ("timestamp", "-infinity"),
        ("date", "0044-03-15 BC"),
        ("date", "10000-01-01"),
        ("numeric(5,2)", "NaN"),
    ],
)
def test_value_outside_hive_range_imports_only_as_string(postgres, column_type, value):
    source = postgres.create_table(f"c {column_type}", [f"'{value}'"])

    error = postgres.assert_import_fails("--table", source)
    target = postgres.run_import("--table", source, "--map-column-hive", "c=STRING")

    assert value in error
    assert read_part_bytes(target).decode() == value + "\n"


def test_import_keeps_long_values_between_short_values(postgres):
    rng = random.Random(3)
    # Most values are short, and the others have lengths around the sizes of the fetch buffers.
    candidate_lengths = [0, 1, 255, 256, 510, 511, 512, 513, 1025, 8190, 8191, 8192] + [9] * 40
    lengths = [rng.choice(candidate_lengths) for _ in range(6000)]
    lengths[4000] = 2_000_000
    rows = [f"{row_id}, {length}" for row_id, length in enumerate(lengths)]
    source = postgres.create_table("id int PRIMARY KEY, n int, t text, b bytea, v varchar(64000)", rows)
    postgres.execute_sql(f"UPDATE {source} SET t = repeat('😀', n / 2) || repeat('x', n % 2)")
    postgres.execute_sql(f"UPDATE {source} SET b = repeat('z', n)::bytea, v = repeat('é', id % 700)")

    target = postgres.run_import("--table", source, "--as-orcfile", "-m2")

    columns = read_arrow_table(target).sort_by("id").to_pydict()
    assert postgres.report["splits"] == 2
    assert columns["t"] == ["😀" * (length // 2) + "x" * (length % 2) for length in lengths]
    assert columns["b"] == [b"z" * length for length in lengths]
    assert columns["v"] == ["é" * (row_id % 700) for row_id in range(6000)]


def test_dialect_settings_apply_to_dsn_connection(postgres):
    dsn_settings = postgres.connect_string.replace("Server=", "Servername=").replace(";", "\n")
    odbc_ini = postgres.directory / "odbc.ini"
    odbc_ini.write_text(f"[sales]\n{dsn_settings}\n")
    source = postgres.create_table("b boolean, v varchar", ["false, repeat('x', 300)"])

    target = postgres.run_import(
        "--table", source, "--username", "postgres", connect="DSN=sales", ODBCINI=str(odbc_ini)
    )

    assert read_part_bytes(target) == b"false," + b"x" * 300 + b"\n"


def test_list_commands_print_tables_and_schemas(postgres):
    table = postgres.create_table("id int")
    schema = generate_unique_name("s")
    postgres.execute_sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.orders (id int)")

    assert table in postgres.run_command("list-tables").stdout.split()
    assert schema in postgres.run_command("list-databases").stdout.split()


def test_import_resolves_mixed_case_table_in_schema(postgres):
    schema = generate_unique_name("s")
    postgres.execute_sql(f'CREATE SCHEMA {schema}; CREATE TABLE {schema}."Orders" (id int)')

    postgres.run_import("--table", f"{schema}.Orders")
    error = postgres.assert_import_fails("--table", f"{schema}.Order")

    assert "Did you mean Orders?" in error


def test_import_fails_with_wrong_password(postgres):
    error = postgres.assert_import_fails("--table", "t", TDFERRY_PASSWORD="wrong")

    assert "logon was refused" in error


def test_import_rejects_amp_split_method(postgres):
    source = postgres.create_table("id int")

    error = postgres.assert_import_fails("--table", source, "--split-method", "amp", exit_code=2)

    assert "requires a Teradata database" in error


def test_eval_commits_insert(postgres):
    table = postgres.create_table("id int")

    result = postgres.run_command("eval", "-e", f"INSERT INTO {table} VALUES (1)")

    assert "1 row(s) updated" in result.stdout
    assert postgres.read_ids(table) == [1]
