"""Text output is identical to Sqoop's wherever Sqoop's can be read back, and lossless where Sqoop's is not."""

import csv
import io

import pytest

from harness.output_files import read_part_bytes
from harness.spark import create_hive_table
from harness.sql import generate_unique_name, quote_literal

QUOTE = '"'
ESCAPE_FLAGS = ["--escaped-by", "\\\\"]
NULL_FLAGS = ["--null-string", "\\\\N", "--null-non-string", "\\\\N"]
DROP_DELIMITERS_FLAG = "--hive-drop-import-delims"

SQOOP_ROW_IDS = range(1, 10)
# Each name of a reference file maps to the flags that Sqoop ran with, and the ids of the rows that it wrote with loss.
SQOOP_CASES = {
    "default": ([], {3, 4, 8, 9}),
    "enclosed": (["--enclosed-by", QUOTE], {5, 8}),
    "optionally-enclosed": (["--optionally-enclosed-by", QUOTE], {8, 9}),
    "escaped": (ESCAPE_FLAGS, {3, 8, 9}),
    "enclosed-escaped": (["--enclosed-by", QUOTE, *ESCAPE_FLAGS], {8}),
    "optionally-enclosed-escaped": (["--optionally-enclosed-by", QUOTE, *ESCAPE_FLAGS], {8, 9}),
    "hive-drop": ([DROP_DELIMITERS_FLAG], {4, 8}),
    "hive-style": ([DROP_DELIMITERS_FLAG, "--fields-terminated-by", "\\001", *NULL_FLAGS], set()),
    "null-marker-escaped": ([*ESCAPE_FLAGS, *NULL_FLAGS], {2, 3, 9}),
}
SPECIAL_STRINGS = ["a\nb", "c,d", "e\x01f", '"quoted"', "cr\r", "null", "back\\n"]


def split_sqoop_records(content, is_enclosed):
    """Maps each row id to its bytes. A value may contain a line break, so a record starts at a line with its id."""
    opening_quote = QUOTE.encode() if is_enclosed else b""
    offsets = [(b"\n" + content).index(b"\n%b%d" % (opening_quote, row_id)) for row_id in SQOOP_ROW_IDS]
    offsets.append(len(content))
    return {row_id: content[offsets[index] : offsets[index + 1]] for index, row_id in enumerate(SQOOP_ROW_IDS)}


@pytest.mark.parametrize("case_name", SQOOP_CASES)
def test_text_is_identical_to_sqoop_output(postgres, reference_directory, case_name):
    case_directory = reference_directory / "cases" / "sqoop-output"
    flags, lossy_ids = SQOOP_CASES[case_name]
    postgres.execute_sql("DROP TABLE IF EXISTS golden;" + (case_directory / "table.sql").read_text())
    # Sqoop drops the fraction of a TIME, and tdferry keeps it.
    postgres.execute_sql("UPDATE golden SET tm = date_trunc('second', tm::interval)")
    sqoop_records = split_sqoop_records((case_directory / f"{case_name}.txt").read_bytes(), "--enclosed-by" in flags)
    row_ids = tuple(row_id for row_id in SQOOP_ROW_IDS if row_id not in lossy_ids)

    target = postgres.run_import("--query", f"SELECT * FROM golden WHERE id IN {row_ids} ORDER BY id", *flags)

    assert read_part_bytes(target) == b"".join(sqoop_records[row_id] for row_id in row_ids)


@pytest.mark.parametrize(
    ("flags", "row_format"),
    [
        ([DROP_DELIMITERS_FLAG, "--fields-terminated-by", "\\001", *NULL_FLAGS], ""),
        ([*ESCAPE_FLAGS, *NULL_FLAGS], "ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\\\'"),
        (
            ["--fields-terminated-by", "\\t", *ESCAPE_FLAGS],
            "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe' WITH SERDEPROPERTIES "
            "('field.delim' = '\\t', 'escape.delim' = '\\\\', 'serialization.null.format' = 'null')",
        ),
    ],
    ids=["hive-style", "null-marker-escaped", "escaped"],
)
def test_text_is_identical_to_hive_serde_output(postgres, spark, flags, row_format):
    # PostgreSQL and Spark interpret these literals identically, given that Spark's backslashes are doubled.
    rows = [
        "1, 'plain', 12.25, 0.5, true, DATE '2024-02-29', TIMESTAMP '2024-02-29 12:34:56.789'",
        "2, NULL, NULL, NULL, NULL, NULL, NULL",
        "3, 'a,b\t\"c\" \\ é東😀', -0.05, 1.0E10, false, DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:58.000001'",
        "4, '', 9999999.99, -1.5E-7, true, DATE '9999-12-31', TIMESTAMP '2000-01-01 00:00:00.5'",
    ]
    columns = "id INT, s VARCHAR(20), d DECIMAL(9,2), f {}, b BOOLEAN, dt DATE, ts TIMESTAMP"
    source = postgres.create_table(columns.format("FLOAT8"), rows)
    hive_table = generate_unique_name("h")
    hive_directory = postgres.directory / hive_table
    spark.sql(
        f"CREATE EXTERNAL TABLE {hive_table} ({columns.format('DOUBLE')}) {row_format} "
        f"STORED AS TEXTFILE LOCATION 'file://{hive_directory}'"
    )
    spark_values = ", ".join(f"({row})" for row in rows).replace("\\", "\\\\")
    spark.sql(f"INSERT INTO {hive_table} VALUES {spark_values}")

    target = postgres.run_import("--query", f"SELECT * FROM {source} ORDER BY id", *flags)

    assert read_part_bytes(target) == read_part_bytes(hive_directory)


@pytest.mark.parametrize(
    ("flags", "dialect"),
    [
        (["--enclosed-by", QUOTE], {"quoting": csv.QUOTE_ALL}),
        (["--optionally-enclosed-by", QUOTE], {"quoting": csv.QUOTE_MINIMAL}),
        (["--enclosed-by", QUOTE, *ESCAPE_FLAGS], {"quoting": csv.QUOTE_ALL, "escapechar": "\\", "doublequote": False}),
    ],
    ids=["enclosed", "optionally-enclosed", "enclosed-escaped"],
)
def test_enclosed_text_is_identical_to_python_csv_output(postgres, flags, dialect):
    rows = list(enumerate(["plain", "a,b", 'say "hi", please', "two\nlines", "back\\slash", "é東😀"]))
    source = postgres.create_table("id int, s text", [f"{row_id}, {quote_literal(value)}" for row_id, value in rows])
    expected_text = io.StringIO()
    csv.writer(expected_text, lineterminator="\n", **dialect).writerows(rows)

    target = postgres.run_import("--query", f"SELECT * FROM {source} ORDER BY id", *flags)

    assert read_part_bytes(target).decode() == expected_text.getvalue()


@pytest.fixture
def special_strings_table(teradata):
    rows = [f"{row_id}, {quote_literal(value)}" for row_id, value in enumerate(SPECIAL_STRINGS)]
    return teradata.create_table("id INTEGER, s VARCHAR(20)", rows)


def test_default_text_quotes_ambiguous_values_as_csv(teradata, special_strings_table):
    target = teradata.run_import("--table", special_strings_table)

    rows = csv.reader(io.StringIO(read_part_bytes(target).decode(), newline=""))
    assert [value for _, value in sorted(rows)] == SPECIAL_STRINGS
    assert teradata.report["quoted_values"] == 5
    assert "--escaped-by" in teradata.last_result.stdout


@pytest.mark.parametrize(
    "flags", [[], ["--fields-terminated-by", ",", *ESCAPE_FLAGS, "--null-string", "null"], ["--mysql-delimiters"]]
)
def test_hive_reads_escaped_delimiters_and_line_breaks(teradata, spark, special_strings_table, flags):
    hive_flags = ["--hive-import", "--hive-table", generate_unique_name("h")]

    target = teradata.run_import("--table", special_strings_table, *hive_flags, *flags)

    rows = spark.table(create_hive_table(spark, target)).orderBy("id").collect()
    assert [row.s for row in rows] == SPECIAL_STRINGS
    assert teradata.report["escaped_line_breaks"] == 2
    assert "Impala and Trino" in teradata.last_result.stdout


@pytest.mark.parametrize("hive_flags", [[], ["--hive-import"]])
def test_import_fails_on_value_that_delimiters_cannot_represent(teradata, special_strings_table, hive_flags):
    error = teradata.assert_import_fails("--table", special_strings_table, "--fields-terminated-by", "\\t", *hive_flags)

    assert "column s" in error
    assert "--escaped-by" in error


@pytest.mark.parametrize(
    "flags",
    [
        ["--enclosed-by", QUOTE],
        ["--lines-terminated-by", "\\r"],
        ["--fields-terminated-by", "9"],
        ["--null-string", "0"],
    ],
)
def test_hive_import_rejects_unsupported_delimiters_before_logon(standin, flags):
    error = standin.assert_import_fails("--table", "t", "--hive-import", *flags, exit_code=2)

    assert "Hive" in error
    assert standin.drain_request_log() == []
