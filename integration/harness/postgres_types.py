"""A table with PostgreSQL's types, and the text that Hive must return for each value."""

from typing import NamedTuple

from .databases import PostgresDatabase


class Column(NamedTuple):
    """A column of the table, and its value in the first row."""

    postgres_type: str
    literal: str
    hive_type: str
    expected_text: str


COLUMNS = [
    Column("boolean", "true", "boolean", "true"),
    Column("smallint", "-32768", "smallint", "-32768"),
    Column("bigint", "9223372036854775807", "bigint", "9223372036854775807"),
    Column("real", "0.1", "float", "0.1"),
    Column("float8", "0.30000000000000004", "double", "0.30000000000000004"),
    Column("float8", "'-Infinity'", "double", "-Infinity"),
    Column("numeric(38,5)", "123456789012345678901.12345", "decimal(38,5)", "123456789012345678901.12345"),
    Column("numeric(28,6)", "1.5", "decimal(28,6)", "1.500000"),
    Column("numeric", "1e300 + 1e-20", "string", "1" + "0" * 300 + "." + "0" * 19 + "1"),
    Column("money", "1234.5", "string", "1234.5"),
    Column("char(3)", "'😀'", "char(3)", "😀  "),
    Column("varchar(2)", "'😀😀'", "varchar(2)", "😀😀"),
    Column("varchar", "repeat('é', 70000)", "string", "é" * 70000),
    Column("text", "E'a\\r\\nb\\n'", "string", "a\r\nb\n"),
    Column("bytea", "'abc'", "binary", "abc"),
    Column("date", "'0001-01-01'", "date", "0001-01-01"),
    Column("timestamp", "'9999-12-31 23:59:59.999999'", "timestamp", "9999-12-31 23:59:59.999999"),
    Column("timestamptz", "'2022-03-27 02:30:00.5+02'", "string", "2022-03-27 00:30:00.5+00"),
    Column("time", "'12:34:56.12'", "string", "12:34:56.12"),
    Column("timetz", "'12:34:56+05:30'", "string", "12:34:56+05:30"),
    Column("interval", "'1 year 2 days 00:00:03.5'", "string", "1 year 2 days 00:00:03.5"),
    Column("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "string", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    Column("jsonb", "'{\"a\": 1}'", "string", '{"a": 1}'),
    Column("int[]", "'{1,NULL}'", "string", "{1,NULL}"),
]


def create_table(postgres: PostgresDatabase) -> str:
    """Creates a table with the columns c0, c1 and so on, a row of values and a row of NULLs. Returns its name."""
    definitions = ", ".join(f"c{index} {column.postgres_type}" for index, column in enumerate(COLUMNS))
    value_row = ", ".join(column.literal for column in COLUMNS)
    null_row = ", ".join(["NULL"] * len(COLUMNS))
    return postgres.create_table(definitions, [value_row, null_row])
