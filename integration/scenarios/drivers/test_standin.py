"""The stand-in's strictness, its emulation of Teradata's behaviour, and its support for other ODBC clients."""

import subprocess
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyodbc
import pytest

from harness import STANDIN

CONNECT_STRING = f"Driver={STANDIN};Database=METRICS"


@pytest.fixture
def open_connection(standin, monkeypatch):
    """A function that opens a pyodbc connection to the stand-in with additional ODBC keywords."""
    monkeypatch.setenv("TDFERRY_STANDIN_DIR", str(standin.standin_directory))

    def open_with_keywords(keywords=""):
        return pyodbc.connect(f"{CONNECT_STRING};{keywords}", autocommit=True)

    return open_with_keywords


def fetch_tuples(connection, query):
    return [tuple(row) for row in connection.execute(query)]


@pytest.mark.parametrize(
    ("statement", "error_code"),
    [
        ("SELECT * FROM t LIMIT 1", 3706),
        ("SELECT a % 2 FROM t", 3706),
        ("SELECT a FROM t WHERE a != 1", 3706),
        ("SELECT a AS type FROM t", 3706),
        ("SELECT a = 1 FROM t", 3706),
        ("SELECT * FROM (SELECT a FROM t ORDER BY a) AS d", 3706),
        ("SELECT * FROM (SELECT a FROM t)", 3706),
        ("INSERT INTO t VALUES (1, 'a'), (2, 'b')", 3706),
        ("SELECT a FROM t WHERE TRUE", 5628),
        ("SELECT s, COUNT(*) FROM t GROUP BY a", 3504),
        ("SELECT * FROM missing", 3807),
        ("CREATE TABLE t (a INTEGER)", 3803),
        ("INSERT INTO t VALUES (1, 'X ')", 2802),
        ("INSERT INTO t VALUES (NULL, 'a')", 3604),
        ("INSERT INTO t VALUES (128, 'a')", 2616),
        ("INSERT INTO t VALUES (2, '中')", 6706),
    ],
)
def test_invalid_statement_fails_with_teradata_error_code(open_connection, statement, error_code):
    connection = open_connection()
    connection.execute("CREATE TABLE t (a BYTEINT NOT NULL, s VARCHAR(3) CHARACTER SET LATIN)")
    connection.execute("INS t (1, 'x')")

    with pytest.raises(pyodbc.Error, match=f"-{error_code}"):
        connection.execute(statement)


def test_values_follow_teradata_padding_truncation_and_set_rules(open_connection):
    connection = open_connection("CharacterSet=UTF8")
    connection.execute("CREATE SET TABLE t (c CHAR(2) CHARACTER SET LATIN, v VARCHAR(2), n NUMBER, d DECIMAL(38,2))")

    connection.execute(f"INSERT INTO t VALUES ('a', 'abc', 0.1, {'9' * 35}.99)")
    connection.execute("INSERT INTO t SELECT * FROM t")

    # The SET table drops the duplicate, and the comparison ignores case and trailing spaces.
    assert fetch_tuples(connection, "SEL c, v, n FROM t WHERE v = 'AB '") == [("a   ", "ab", 0.1)]
    assert connection.execute("SELECT SUM(d + 0.01) FROM t").fetchval() == 10**35


def test_dictionary_has_no_column_types_for_view(open_connection):
    connection = open_connection()
    connection.execute("CREATE TABLE t (c CHAR(2))")

    connection.execute("CREATE VIEW v AS SELECT c FROM t")

    assert fetch_tuples(connection, "SELECT ColumnType FROM DBC.ColumnsV WHERE TableName = 'V'") == [(None,)]


def test_ansi_mode_rejects_string_truncation(open_connection):
    connection = open_connection("SessionMode=ANSI")
    connection.execute("CREATE TABLE t (v VARCHAR(2))")

    with pytest.raises(pyodbc.Error, match="-3996"):
        connection.execute("INSERT INTO t (v) VALUES ('abc')")


def test_request_over_one_megabyte_fails(open_connection):
    with pytest.raises(pyodbc.Error, match="1 MB"):
        open_connection().execute(f"SELECT 1 /*{'x' * 2**20}*/")


def test_common_table_options_and_predicates_are_supported(open_connection):
    connection = open_connection()
    connection.execute(
        "CREATE MULTISET TABLE t, FALLBACK, NO BEFORE JOURNAL, CHECKSUM = DEFAULT, MAP = TD_MAP1 "
        "(n DECIMAL(5,1) COMPRESS 0, s VARCHAR(9) NOT CASESPECIFIC COMPRESS 'Y', d DATE FORMAT 'YY/MM/DD' COMPRESS)"
    )
    connection.execute("INS t (NULL, 'abc', '2024-01-31')")
    connection.execute("INS t (2.5, 'xyz', '2023-05-06')")
    conditions = [
        "s LIKE ANY ('q%', 'A%')",
        "s NOT LIKE ALL ('x%', 'y%')",
        "s NOT= 'xyz' AND INDEX(s, 'c') = 3",
        "ZEROIFNULL(n) = 0 AND NVL(n, 1) = 1",
        "YEAR(d) = 2024 AND d > TO_DATE('2024-01-01', 'YYYY-MM-DD')",
        "d BETWEEN CAST('2024-01-01' AS DATE FORMAT 'YYYY-MM-DD') AND ADD_MONTHS(DATE '2024-01-01', 1) - 1",
    ]

    for condition in conditions:
        assert fetch_tuples(connection, f"SELECT s FROM t WHERE {condition}") == [("abc",)], condition


def test_parameterized_insert_is_visible_only_after_commit(open_connection):
    writer = open_connection()
    reader = open_connection()
    writer.execute("CREATE TABLE t (i INTEGER, d DECIMAL(9,2), s CLOB, b BLOB, day1 DATE, ts TIMESTAMP(6))")
    row = (1, Decimal("-0.50"), "é😀" * 50_000, b"\0\1" * 50_000, date(1, 1, 1), datetime(2020, 1, 2, 3, 4, 5, 6))
    writer.autocommit = False

    writer.execute("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", row)
    assert reader.execute("SELECT COUNT(*) FROM t").fetchval() == 0

    writer.commit()
    assert tuple(reader.execute("SELECT * FROM t WHERE i = ?", 1).fetchone()) == row


def test_invalid_row_aborts_whole_batch(open_connection):
    connection = open_connection()
    connection.execute("CREATE TABLE small (i BYTEINT)")
    cursor = connection.cursor()
    cursor.fast_executemany = True

    with pytest.raises(pyodbc.Error, match="-2616"):
        cursor.executemany("INSERT INTO small VALUES (?)", [("1",), ("999",), ("2",)])

    assert connection.execute("SELECT COUNT(*) FROM small").fetchval() == 0


def test_arrow_table_supports_filters_and_aggregates(open_connection, standin):
    table = standin.create_arrow_table(pa.table({"i": [1, 2, None], "s": ["a", "é", None]}))
    connection = open_connection()

    assert fetch_tuples(connection, f"SELECT s, i FROM {table} WHERE s <> 'A'") == [("é", 2)]
    assert connection.execute(f"SELECT SUM(i) FROM {table}").fetchval() == 3


def test_counting_sink_counts_rows_without_storing_them(open_connection, standin):
    connection = open_connection()
    count_file = standin.standin_directory / "sink.count"
    count_file.touch()
    connection.execute("CREATE TABLE sink (i INTEGER)")

    connection.cursor().executemany("INSERT INTO sink VALUES (?)", [(1,), (2,)])

    assert sum(int(line) for line in count_file.read_text().split()) == 2
    assert fetch_tuples(connection, "SELECT * FROM sink") == []


def test_isql_reads_table(standin):
    table = standin.create_table("i INTEGER, s VARCHAR(9)", ["1, 'Zürich'"])
    command = ["isql", "-b", "-d,", "-k", CONNECT_STRING]

    output = subprocess.check_output(command, input=f"SELECT * FROM {table}\n", env=standin.environment, text=True)

    assert output.strip() == "1,Zürich"
