"""A table with every Teradata type and its boundary values, and the text that Hive must return for each value."""

from typing import NamedTuple

from pyspark.sql import SparkSession

from .databases import TeradataDatabase
from .sql import generate_unique_name, quote_literal

type Value = tuple[str, str]
"""A SQL literal, and the expected result of casting the imported value to a string."""

SPECIAL_STRINGS = [
    "a,b|c\x01d\t\"q\" 'r' \\",
    "line1\nline2\r\nline3\r",
    "\\N",
    "null",
    "",
    " pad ",
    "😀 é 中文",
    "\ufeffmark",
]
MAX_DIGITS = "9" * 38
UNICODE = "CHARACTER SET UNICODE"
TIMESTAMPS = [
    "0001-01-01 00:00:00",
    "9999-12-31 23:59:59.999999",
    "1969-12-31 23:59:58.5",
    "1900-01-01 00:00:00.000001",
    "1970-01-01 00:00:00",
    "2022-03-27 02:30:00",
    "2024-02-29 12:34:56.12",
]


class Column(NamedTuple):
    """A column of the table. Its first rows hold `values`, and its other rows hold NULL."""

    name: str
    teradata_type: str
    hive_type: str
    values: list[Value]


def build_string_values(*texts: str, prefix: str = "") -> list[Value]:
    """Returns a quoted literal for each text, preceded by `prefix`."""
    return [(prefix + quote_literal(text), text) for text in texts]


def build_number_values(*texts: str) -> list[Value]:
    """Returns an unquoted literal for each text."""
    return [(text, text) for text in texts]


def build_period_values(bound_type: str, start: str, end: str) -> list[Value]:
    """Returns a PERIOD literal from `start` to `end`, with bounds of `bound_type`."""
    return [(f"PERIOD({bound_type} '{start}', {bound_type} '{end}')", f"('{start}', '{end}')")]


def build_interval_values(qualifier: str, *texts: str) -> list[Value]:
    """Returns an INTERVAL literal for each text."""
    return [(f"INTERVAL {quote_literal(text)} {qualifier}", text) for text in texts]


COLUMNS = [
    Column("i1", "BYTEINT", "tinyint", build_number_values("-128", "127", "0")),
    Column("i2", "SMALLINT", "smallint", build_number_values("-32768", "32767")),
    Column("i4", "INTEGER", "int", build_number_values("-2147483648", "2147483647")),
    Column("i8", "BIGINT", "bigint", build_number_values("-9223372036854775808", "9223372036854775807")),
    Column(
        "f", "FLOAT", "double", build_number_values("1.7976931348623E308", "-2.2250738585073E-308", "0.1", "1.0E10")
    ),
    Column("d1", "DECIMAL(1,0)", "decimal(1,0)", build_number_values("-9", "9")),
    Column("d9", "DECIMAL(9,2)", "decimal(9,2)", build_number_values("-9999999.99", "0.00", "-0.05")),
    Column("d18", "DECIMAL(18,4)", "decimal(18,4)", build_number_values("99999999999999.9999", "3240.0000", "-0.0001")),
    Column("d38", "DECIMAL(38,0)", "decimal(38,0)", build_number_values(MAX_DIGITS, f"-{MAX_DIGITS}")),
    Column(
        "d38s", "DECIMAL(38,38)", "decimal(38,38)", build_number_values(f"0.{MAX_DIGITS}", f"-0.{'1'.rjust(38, '0')}")
    ),
    Column("np", "NUMBER(10,3)", "decimal(10,3)", build_number_values("1234567.891")),
    Column("ns", "NUMBER(*,2)", "decimal(38,2)", build_number_values(f"{MAX_DIGITS[2:]}.99")),
    Column(
        "n",
        "NUMBER",
        "string",
        [*build_number_values(MAX_DIGITS, "-0.5", "0"), ("CAST('1E125' AS NUMBER)", "1" + "0" * 125)]
        + [("CAST('1.5E-100' AS NUMBER)", "0." + "0" * 99 + "15")],
    ),
    Column(
        "cl",
        "CHAR(5) CHARACTER SET LATIN",
        "char(5)",
        [("'é'", "é    "), ("''", " " * 5), *build_string_values("abcde", " a,b ")],
    ),
    Column("cu", f"CHAR(3) {UNICODE}", "char(3)", [("'中'", "中  "), *build_string_values("中文é")]),
    Column("cw", f"CHAR(300) {UNICODE}", "varchar(300)", [("'x'", "x".ljust(300))]),
    Column("g", "GRAPHIC(2)", "char(2)", build_string_values("東京")),
    Column("vl", "VARCHAR(4) CHARACTER SET LATIN", "varchar(4)", build_string_values("café", "a  ")),
    Column("vu", f"VARCHAR(40) {UNICODE}", "varchar(40)", build_string_values(*SPECIAL_STRINGS)),
    Column("vg", "VARGRAPHIC(10)", "varchar(10)", build_string_values("大阪")),
    Column("lv", "LONG VARCHAR CHARACTER SET LATIN", "varchar(64000)", build_string_values("x" * 9000)),
    Column("lg", "LONG VARGRAPHIC", "varchar(32000)", build_string_values("語" * 2000)),
    Column("b", "BYTE(3)", "binary", [("'00ff'XB", "00FF00")]),
    Column("vb", "VARBYTE(8)", "binary", [("'0a0d01005c4e'XB", "0A0D01005C4E"), ("''XB", "")]),
    Column(
        "da",
        "DATE",
        "date",
        build_string_values("0001-01-01", "9999-12-31", "1582-10-15", "1969-12-31", prefix="DATE "),
    ),
    Column("ts", "TIMESTAMP(6)", "timestamp", build_string_values(*TIMESTAMPS, prefix="TIMESTAMP ")),
    Column("ts0", "TIMESTAMP(0)", "timestamp", build_string_values("2038-01-19 03:14:08", prefix="TIMESTAMP ")),
    Column(
        "tsz",
        "TIMESTAMP(3) WITH TIME ZONE",
        "string",
        build_string_values("2022-03-24 12:39:42.500-12:59", prefix="TIMESTAMP "),
    ),
    Column("tm", "TIME(6)", "string", build_string_values("23:59:61.999999", "00:00:00.000000", prefix="TIME ")),
    Column("tmz", "TIME(0) WITH TIME ZONE", "string", build_string_values("01:02:03+14:00", prefix="TIME ")),
    Column("iy", "INTERVAL YEAR(4)", "string", build_interval_values("YEAR", "-9999", "1")),
    Column("iym", "INTERVAL YEAR(2) TO MONTH", "string", build_interval_values("YEAR TO MONTH", "2-11")),
    Column("imo", "INTERVAL MONTH", "string", build_interval_values("MONTH", "14")),
    Column("idy", "INTERVAL DAY", "string", build_interval_values("DAY", "7")),
    Column("idh", "INTERVAL DAY TO HOUR", "string", build_interval_values("DAY TO HOUR", "7 23")),
    Column("idm", "INTERVAL DAY TO MINUTE", "string", build_interval_values("DAY TO MINUTE", "7 23:59")),
    Column(
        "ids", "INTERVAL DAY(4) TO SECOND(6)", "string", build_interval_values("DAY TO SECOND", "-5 03:04:05.000001")
    ),
    Column("ihr", "INTERVAL HOUR", "string", build_interval_values("HOUR", "99")),
    Column("ihm", "INTERVAL HOUR TO MINUTE", "string", build_interval_values("HOUR TO MINUTE", "1:30")),
    Column("ihs", "INTERVAL HOUR TO SECOND(0)", "string", build_interval_values("HOUR TO SECOND", "1:30:59")),
    Column("imi", "INTERVAL MINUTE", "string", build_interval_values("MINUTE", "-3")),
    Column("ims", "INTERVAL MINUTE TO SECOND(2)", "string", build_interval_values("MINUTE TO SECOND", "3:04.50")),
    Column("isc", "INTERVAL SECOND(2,3)", "string", build_interval_values("SECOND", "59.125")),
    Column("pd", "PERIOD(DATE)", "string", build_period_values("DATE", "0001-01-01", "9999-12-31")),
    Column("pt", "PERIOD(TIME(2))", "string", build_period_values("TIME", "01:00:00.25", "02:00:00.00")),
    Column(
        "pz",
        "PERIOD(TIME(0) WITH TIME ZONE)",
        "string",
        build_period_values("TIME", "01:00:00+05:30", "09:00:00-08:00"),
    ),
    Column(
        "ps",
        "PERIOD(TIMESTAMP(0))",
        "string",
        build_period_values("TIMESTAMP", "2020-01-01 00:00:00", "2021-01-01 00:00:00"),
    ),
    Column(
        "pm",
        "PERIOD(TIMESTAMP(6) WITH TIME ZONE)",
        "string",
        build_period_values("TIMESTAMP", "2020-01-01 00:00:00.000001+01:00", "9999-12-31 23:59:59.999999+00:00"),
    ),
    Column("co", f"CLOB {UNICODE}", "string", build_string_values("😀\n" * 3000, "")),
    Column("bo", "BLOB", "binary", [(f"'{'00ff' * 5000}'XB", "00FF" * 5000), ("''XB", "")]),
    Column("jn", f"JSON(1000) {UNICODE}", "string", build_string_values('{"a":[1,"é\\n"]}')),
    Column("xm", "XML", "string", [("CREATEXML('<a b=\"1\">é</a>')", '<a b="1">é</a>')]),
    Column("ar", "tdferry_phones", "string", [("NEW tdferry_phones('1', '2,3')", "('1','2,3')")]),
    Column("geo", "ST_GEOMETRY", "string", build_string_values("POINT (10 20)")),
]
# The last row is NULL in every column except `id`.
ROW_COUNT = len(SPECIAL_STRINGS) + 1


def create_table(teradata: TeradataDatabase) -> str:
    """Creates and fills a table with an `id` column and COLUMNS, and returns its name."""
    if "TYPE tdferry_phones" not in teradata.created_objects:
        teradata.create_object("tdferry_phones", "AS VARCHAR(10) ARRAY[2]", kind="TYPE")
    table = generate_unique_name("all_types")
    definitions = ", ".join(f"{column.name} {column.teradata_type}" for column in COLUMNS)
    teradata.create_object(table, f"(id INTEGER, {definitions})")

    for row_index in range(ROW_COUNT):
        literals = [column.values[row_index][0] if row_index < len(column.values) else "NULL" for column in COLUMNS]
        teradata.execute_sql(f"INSERT INTO {table} VALUES ({row_index}, {', '.join(literals)})")
    return table


def build_expected_columns() -> dict[str, list[str | None]]:
    """Maps each column's name to its expected values, ordered by `id`."""
    expected_columns = {}
    for column in COLUMNS:
        texts: list[str | None] = [text for _, text in column.values]
        expected_columns[column.name] = texts + [None] * (ROW_COUNT - len(texts))
    return expected_columns


def read_columns(spark: SparkSession, table: str) -> dict[str, list[str | None]]:
    """Reads a Hive table in the form of `build_expected_columns`. Spark formats the values, and Python does not."""
    select_items = []
    for column in COLUMNS:
        if column.hive_type == "binary":
            select_items.append(f"hex({column.name}) AS {column.name}")
        else:
            select_items.append(f"CAST({column.name} AS STRING) AS {column.name}")
    rows = spark.sql(f"SELECT {', '.join(select_items)} FROM {table} ORDER BY id").collect()
    return {column.name: [row[column.name] for row in rows] for column in COLUMNS}
