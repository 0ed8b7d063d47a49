"""Each split method, and each retry of a split, imports every row exactly once."""

import random
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from harness.databases import TeradataDatabase
from harness.output_files import list_part_files, read_text_ids
from harness.sql import generate_unique_name, quote_literal

# The number of seconds from the start of the year 1 to the end of the year 9999.
TIMESTAMP_RANGE_SECONDS = 315_537_897_600


def generate_datetime(rng):
    return datetime.min + timedelta(microseconds=rng.randrange(TIMESTAMP_RANGE_SECONDS * 10**6))


def generate_decimal(rng):
    sign = rng.choice(["", "-"])
    return f"{sign}{rng.randrange(10 ** rng.randint(1, 34))}.{rng.randrange(10**4)}"


def generate_zoned_timestamp(rng):
    hour = rng.randrange(24)
    offset = rng.choice(["-08:00", "+05:30"])
    return f"CAST('2024-03-10 {hour:02}:00:00{offset}' AS TIMESTAMP(6) WITH TIME ZONE)"


# Each function returns a random SQL literal of its type.
KEY_GENERATORS = {
    "INTEGER": lambda rng: str(rng.randint(-20, 20)),
    "BIGINT": lambda rng: str(rng.choice([-(2**63) + 1, 2**63 - 1, rng.getrandbits(rng.randint(1, 62))])),
    "DECIMAL(38,4)": generate_decimal,
    "FLOAT": lambda rng: f"{rng.uniform(-9, 9):.10f}E{rng.choice([0, 0, 1, -300, 300])}",
    "DATE": lambda rng: f"DATE '{generate_datetime(rng).date()}'",
    "TIMESTAMP(6)": lambda rng: f"TIMESTAMP '{generate_datetime(rng)}'",
    "TIMESTAMP(6) WITH TIME ZONE": generate_zoned_timestamp,
    "VARCHAR(10)": lambda rng: quote_literal("".join(rng.choices("AbMnz09 '\\%é中", k=rng.randint(0, 4)))),
    "CHAR(4)": lambda rng: quote_literal("K" + "".join(rng.choices("aAbB", k=rng.randint(0, 3)))),
}
# Each type that only PostgreSQL has maps to the type whose literals it accepts.
POSTGRES_KEY_TYPES = {'TEXT COLLATE "en-x-icu"': "VARCHAR(10)", "NUMERIC": "DECIMAL(38,4)", "REAL": "INTEGER"}
# Each distribution has a row count, the probability of the most frequent key, and the probability of NULL.
KEY_DISTRIBUTIONS = {
    "uniform": (60, 0, 0.1),
    "skewed": (60, 0.8, 0.1),
    "all equal": (9, 1, 0),
    "all NULL": (5, 0, 1),
    "empty": (0, 0, 0),
    "two rows": (2, 0, 0),
}


def generate_cases(key_type):
    """Yields the name of each distribution, seeded `id, key` rows that follow it, and a split count."""
    rng = random.Random(key_type)
    generate_key = KEY_GENERATORS[key_type]
    for distribution, (row_count, repeat_probability, null_probability) in KEY_DISTRIBUTIONS.items():
        frequent_key = generate_key(rng)
        keys = [frequent_key if rng.random() < repeat_probability else generate_key(rng) for _ in range(row_count)]
        keys = ["NULL" if rng.random() < null_probability else key for key in keys]
        rows = [f"{row_id}, {key}" for row_id, key in enumerate(keys)]
        yield distribution, rows, rng.choice([2, 3, 7, 16])


def assert_imports_each_row_once(database, source, *flags, row_count, split_count):
    """Asserts that an import yields the ids from 0 to `row_count - 1`. Returns the number of non-empty files."""
    target = database.run_import("--table", source, "--columns", "id", "-m2", "--splits", split_count, *flags)
    assert read_text_ids(target) == list(range(row_count)), flags
    return sum(part_file.stat().st_size > 0 for part_file in list_part_files(target))


@pytest.mark.parametrize("key_type", KEY_GENERATORS)
def test_each_split_method_imports_each_row_once(teradata, key_type):
    partitioning = "PRIMARY INDEX (k) PARTITION BY RANGE_N(id BETWEEN 10 AND 49 EACH 4, NO RANGE)"

    for distribution, rows, split_count in generate_cases(key_type):
        source = teradata.create_table(f"id INTEGER, k {key_type}", rows, partitioning)
        for method in ["hash", "value", "partition", "amp"]:
            file_count = assert_imports_each_row_once(
                teradata, source, "--split-method", method, row_count=len(rows), split_count=split_count
            )
            if distribution == "uniform":
                assert file_count > 1, f"--split-method {method} put all uniform keys in one split"


@pytest.mark.parametrize("key_type", [*KEY_GENERATORS, *POSTGRES_KEY_TYPES])
def test_value_splits_import_each_row_once_on_postgresql(postgres, key_type):
    for _, rows, split_count in generate_cases(POSTGRES_KEY_TYPES.get(key_type, key_type)):
        source = postgres.create_table(f"id INTEGER, k {key_type}", rows)

        assert_imports_each_row_once(postgres, source, "--split-by", "k", row_count=len(rows), split_count=split_count)


@pytest.mark.parametrize(
    ("key_type", "other_key"),
    [("FLOAT", "NaN"), ("NUMERIC", "NaN"), ("DATE", "2020-01-01"), ("TIMESTAMP", "2020-01-01")],
)
def test_value_splits_include_infinite_keys(postgres, key_type, other_key):
    rows = ["0, '-infinity'", "1, 'infinity'", f"2, '{other_key}'", "3, NULL"]
    source = postgres.create_table(f"id INTEGER, k {key_type}", rows)

    assert_imports_each_row_once(postgres, source, "--split-by", "k", row_count=4, split_count=3)


@pytest.mark.parametrize("method", ["hash", "value"])
def test_splits_include_null_keys(teradata, method):
    source = teradata.create_table("id INTEGER, k INTEGER", ["0, 1", "1, 2", "2, NULL"])
    flags = ["--split-by", "k", "--split-method", method]

    assert_imports_each_row_once(teradata, source, *flags, row_count=3, split_count=2)


@pytest.mark.parametrize("session_mode", ["ANSI", "TERA"])
@pytest.mark.parametrize("method", ["hash", "value"])
def test_splits_include_case_insensitive_keys(teradata, method, session_mode):
    rows = ["0, 'A'", "1, 'b'", "2, 'M'", "3, 'n'", "4, 'z'"]
    source = teradata.create_table("id INTEGER, k VARCHAR(10) NOT CASESPECIFIC", rows)
    teradata.connect_string += f",TMODE={session_mode}"
    flags = ["--split-by", "k", "--split-method", method]

    file_count = assert_imports_each_row_once(teradata, source, *flags, row_count=5, split_count=4)

    assert file_count > 1


@pytest.mark.parametrize("flags", [[], ["--split-method", "partition"]])
def test_table_without_primary_index_is_split_by_hashable_columns(teradata, flags):
    source = teradata.create_table("c CLOB, id INTEGER", [f"'x', {row_id}" for row_id in range(40)], "NO PRIMARY INDEX")

    file_count = assert_imports_each_row_once(teradata, source, *flags, row_count=40, split_count=4)

    assert file_count == 4


@pytest.mark.parametrize(
    "split_flags",
    [
        ["--split-by", "id MOD 7", "--split-method", "value"],
        ["--split-by", "UPPER(note)"],
        ["--split-by", "note, id"],
        ["--split-method", "amp", "--relaxed-isolation"],
        ["--split-by", "ID", "--boundary-query", "SELECT 3, 7"],
    ],
)
def test_split_condition_combines_with_filter_that_has_or_and_comment(teradata, split_flags):
    source = teradata.create_numbered_table(100)

    target = teradata.run_import(
        "--table", source, "--where", f"{source}.id < 10 OR id > 95 -- both ends", *split_flags
    )

    assert read_text_ids(target) == [*range(1, 10), *range(96, 101)]
    assert teradata.report["splits"] == 4


def test_query_imports_each_row_once(database):
    source = database.create_table("id INTEGER, d DATE", [f"{row_id}, DATE '2020-01-01'" for row_id in range(20)])
    join_query = f"SELECT a.id, b.d FROM {source} a JOIN {source} b ON a.id = b.id WHERE a.id >= 5 AND $CONDITIONS;"

    for method_flags in [[], ["--split-method", "value"]]:
        target = database.run_import("--query", join_query, "--split-by", "a.id", *method_flags)
        assert read_text_ids(target) == list(range(5, 20))
        assert database.report["splits"] == 4

    target = database.run_import("--query", f"SELECT id, d FROM {source} ORDER BY id")
    assert read_text_ids(target) == list(range(20))


def test_import_rejects_query_with_misplaced_or_missing_conditions(database):
    source = database.create_table("id INTEGER", [str(row_id) for row_id in range(20)])
    select = f"SELECT id FROM {source}"

    precedence_error = database.assert_import_fails(
        "--query", f"{select} WHERE id = 1 OR id = 2 AND $CONDITIONS", "--split-by", "id", exit_code=2
    )
    missing_error = database.assert_import_fails("--query", select, "--split-by", "id", exit_code=2)
    # A shell expands $CONDITIONS to an empty string inside double quotes.
    expansion_error = database.assert_import_fails("--query", f"{select} WHERE ")

    assert "each split would duplicate them" in precedence_error
    assert "requires $CONDITIONS" in missing_error
    assert "the shell expanded it as a variable" in expansion_error


def test_query_that_combines_rows_is_split_only_if_result_is_unchanged(database):
    table = database.create_table("id INTEGER, g INTEGER", [f"{row_id}, {row_id % 5}" for row_id in range(40)])
    if isinstance(database, TeradataDatabase):
        first_ten_query = f"SELECT TOP 10 id FROM {table} WHERE $CONDITIONS ORDER BY id"
    else:
        first_ten_query = f"SELECT row_number() OVER (ORDER BY id) - 1 AS id FROM {table} WHERE id < 10 AND $CONDITIONS"
    cases = [
        (f"SELECT DISTINCT g FROM {table} WHERE $CONDITIONS", "id", 5, 1),
        (f"SELECT g, COUNT(*) AS n FROM {table} WHERE $CONDITIONS GROUP BY g", "id", 5, 1),
        (f"SELECT g, COUNT(*) AS n FROM {table} WHERE $CONDITIONS GROUP BY g", "g", 5, 4),
        (f"SELECT g FROM {table} WHERE $CONDITIONS UNION SELECT g FROM {table} WHERE $CONDITIONS", "id", 5, 1),
        (f"SELECT id FROM {table} WHERE g IN (SELECT g FROM {table} WHERE $CONDITIONS)", "id", 40, 4),
        (f"SELECT a.id AS k FROM {table} a WHERE $CONDITIONS", "k", 40, 4),
        (first_ten_query, "id", 10, 1),
    ]

    for query, split_column, expected_row_count, expected_split_count in cases:
        target = database.run_import("--query", query, "--split-by", split_column)
        assert read_text_ids(target) == list(range(expected_row_count)), query
        assert database.report["splits"] == expected_split_count, query


def test_import_rejects_filter_with_unbalanced_parentheses(database):
    source = database.create_table("id INTEGER, g INTEGER", ["1, 1", "2, 2"])

    error = database.assert_import_fails("--table", source, "--where", "g = 1) OR (g = 2", "--split-by", "id")

    assert "cannot prepare the query with --where" in error


def test_import_rejects_query_that_is_not_single_select(database):
    source = database.create_table("id INTEGER", ["1"])

    for query in [f"DELETE FROM {source}", f"SELECT id FROM {source}; SELECT 5"]:
        error = database.assert_import_fails("--query", query, exit_code=2)
        assert "a single SELECT" in error, query


def test_primary_key_without_range_support_is_not_split(postgres):
    source = postgres.create_table("id INTEGER, k inet PRIMARY KEY", ["0, '10.0.0.1'", "1, '10.0.0.99'"])

    file_count = assert_imports_each_row_once(postgres, source, row_count=2, split_count=4)

    assert file_count == 1


def test_view_is_split_only_with_split_by(teradata):
    view = generate_unique_name("v")
    table = teradata.create_numbered_table(50)
    teradata.create_object(view, f"AS LOCKING ROW FOR ACCESS SELECT id - 1 AS id FROM {table}", kind="VIEW")

    default_file_count = assert_imports_each_row_once(teradata, view, row_count=50, split_count=4)
    split_file_count = assert_imports_each_row_once(teradata, view, "--split-by", "id", row_count=50, split_count=4)
    error = teradata.assert_import_fails("--table", view, "--split-method", "amp", exit_code=2)

    assert default_file_count == 1
    assert split_file_count == 4
    assert "requires a base table" in error


@pytest.mark.parametrize(
    "flags", [[], ["--split-by", "k", "--split-method", "value"], ["--split-by", "k * 2"], ["--split-method", "amp"]]
)
def test_standin_arrow_table_applies_split_conditions(standin, flags):
    ids = range(70_000)
    keys = [None if row_id % 1000 == 0 else row_id % 1000 for row_id in ids]
    source = standin.create_arrow_table(pa.table({"id": ids, "k": keys}))

    file_count = assert_imports_each_row_once(standin, source, *flags, row_count=len(ids), split_count=3)

    assert file_count == 3


@pytest.mark.parametrize("fault_action", ["drop", "2631", "2826"])
def test_retry_of_partly_read_split_duplicates_no_row(standin, fault_action):
    source = standin.create_numbered_table(10_000)
    faults = f"at=fetch,match=note,rows=5000,do={fault_action},times=2"

    target = standin.run_import("--table", source, "-m1", "--max-file-size", "9K", TDFERRY_STANDIN_FAULTS=faults)

    assert read_text_ids(target) == list(range(1, 10_001))
    assert standin.report["retries"] == 2
    assert standin.report["rows_read"] == 10_000


def test_import_publishes_nothing_after_last_retry_fails(standin):
    source = standin.create_numbered_table(10_000)
    # "= 2)" occurs only in the query of the third split.
    faults = "at=fetch,match== 2),rows=99,do=drop,times=9"

    target = standin.run_import("--table", source, "--retries", 1, exit_code=75, TDFERRY_STANDIN_FAULTS=faults)

    assert "reset" in standin.last_result.stderr
    assert not target.exists()


def test_spool_space_error_is_not_retried(standin):
    source = standin.create_numbered_table(10_000)
    faults = "at=execute,match== 2),do=2646"
    standin.drain_request_log()

    error = standin.assert_import_fails("--table", source, "--retries", 1, TDFERRY_STANDIN_FAULTS=faults)

    assert "--splits" in error
    assert sum("= 2)" in request for request in standin.drain_request_log()) == 1


def test_import_retries_session_terminated_by_postgresql(postgres):
    source = postgres.create_table("id INTEGER")
    sequence = generate_unique_name("s")
    postgres.execute_sql(f"INSERT INTO {source} SELECT generate_series(0, 19999); CREATE SEQUENCE {sequence}")
    # The filter terminates its own session once, at the 12,000th row.
    condition = f"CASE WHEN nextval('{sequence}') = 12000 THEN pg_terminate_backend(pg_backend_pid()) ELSE true END"

    target = postgres.run_import("--table", source, "-m1", "--where", condition)

    assert read_text_ids(target) == list(range(20_000))
    assert postgres.report["retries"] == 1
