"""Exports of delimited text as spreadsheets and editors save it, and the handling of rows that cannot be loaded."""

import gzip

import pytest

COLUMNS = "id INTEGER, city VARCHAR(20) CHARACTER SET UNICODE, amount DECIMAL(9,2), due DATE"
QUOTED_CITY = '"İzmir, ""old""\ntown"'
HEADER = "id,city,amount,due"
FIRST_RECORD = "1,Zürich,1234.50,2027-01-13"
SECOND_RECORD = f"2,{QUOTED_CITY},-0.05,2027-02-03"
STANDARD_CSV = f"{HEADER}\n{FIRST_RECORD}\n{SECOND_RECORD}\n"
EXPECTED_ROWS = [("1", "Zürich", "1234.50", "2027-01-13"), ("2", 'İzmir, "old"\ntown', "-0.05", "2027-02-03")]
# Each variant has a file's content, which represents EXPECTED_ROWS, and the number of lines that are not rows.
CSV_VARIANTS = {
    "standard": (STANDARD_CSV, 1),
    "no header or final line break": (f"{FIRST_RECORD}\n{SECOND_RECORD}", 0),
    "BOM and CRLF": (f"\ufeff{HEADER}\r\n{FIRST_RECORD}\r\n{SECOND_RECORD}\r\n", 1),
    "UTF-16": (STANDARD_CSV.encode("utf-16"), 1),
    "title and empty rows": (f"Open items,,,\n\n{HEADER}\n{FIRST_RECORD}\n,,,\n{SECOND_RECORD}\n\n \n", 6),
    "other column order and case": (
        f"Due, CITY ,Amount,ID\n2027-01-13,Zürich,1234.5,1\n2027-02-03,{QUOTED_CITY},-.05,2.0\n",
        1,
    ),
    "German": (f"id;city;amount;due\n1;Zürich;1.234,50;13.01.2027\n2;{QUOTED_CITY};-0,05;03.02.2027\n", 1),
    "American": (
        f'id\tcity\tamount\tdue\n1\tZürich\t"$1,234.50"\t1/13/2027\n2\t{QUOTED_CITY}\t(0.05)\t2/3/2027\n',
        1,
    ),
    "spaces after commas": (
        f"id, city, amount, due\n1, Zürich, 1234.50, 2027-01-13\n2, {QUOTED_CITY}, -0.05, 2027-02-03\n",
        1,
    ),
    "extra column": (f"{HEADER},checked\n{FIRST_RECORD},yes\n{SECOND_RECORD},yes\n", 1),
    "month names": (f"1|Zürich|1234.50|13-Jan-2027\n2|{QUOTED_CITY}|-0.05|February 3, 2027\n", 0),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_each_csv_variant_loads_same_rows(teradata, variant):
    content, skipped_line_count = CSV_VARIANTS[variant]
    table = teradata.create_table(COLUMNS)

    teradata.run_export(table, teradata.write_input_file(content))

    assert teradata.read_rows(table) == EXPECTED_ROWS
    assert teradata.report["lines_skipped"] == skipped_line_count


@pytest.mark.parametrize(
    ("content", "expected_message", "flags", "expected_row"),
    [
        ("1,a,1,03/02/2027\n", "ambiguous", ["--date-format", "dd/MM/yyyy"], ("1", "a", "1.00", "2027-02-03")),
        ("1,a,1,13/02/27\n", "year", ["--date-format", "DD/MM/YY"], ("1", "a", "1.00", "2027-02-13")),
        ("1;a;1.200;\n", "ambiguous", ["--input-decimal-mark", ","], ("1", "a", "1200.00", None)),
        ('1,a,"1,200",\n', "ambiguous", ["--input-decimal-mark", "."], ("1", "a", "1200.00", None)),
        ("1,é,1,\n".encode("cp1252"), "UTF-8", ["--input-encoding", "windows-1252"], ("1", "é", "1.00", None)),
        ("1,a,NULL,\n", '"NULL"', ["--input-null-non-string", "NULL"], ("1", "a", None, None)),
        ("1~a~1~\n", "1 field(s), where 4", ["--input-fields-terminated-by", "~"], ("1", "a", "1.00", None)),
        ("Report\n1,a,1,\n", "line 1", ["--skip-lines", "1"], ("1", "a", "1.00", None)),
        ('1,"a" b,1,\n', "quote", ["--input-optionally-enclosed-by", "\\000"], ("1", '"a" b', "1.00", None)),
        (f"1,{'x' * 21},1,\n", "too long", ["--truncate-strings"], ("1", "x" * 20, "1.00", None)),
    ],
)
def test_ambiguous_input_error_suggests_flag_that_loads_it(teradata, content, expected_message, flags, expected_row):
    table = teradata.create_table(COLUMNS)
    input_file = teradata.write_input_file(content)

    error = teradata.assert_export_fails(table, input_file)

    assert expected_message in error
    assert flags[0] in error
    assert input_file.name in error

    teradata.run_export(table, input_file, *flags)

    assert teradata.read_rows(table) == [expected_row]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("1,a,1,13/01/2027\n2,a,1,01/13/2027\n", "line 2"),
        ("1|a|1.200|\n2|a|1,5|\n", "line 1: "),
        ("1|a|1.200|\n" * 50_000 + "2|a|1,5|\n", "line 50001"),
    ],
    ids=["date order", "decimal mark", "decimal mark on a late line"],
)
def test_export_fails_if_format_changes_within_file(teradata, content, expected_message):
    error = teradata.assert_export_fails(teradata.create_table(COLUMNS), teradata.write_input_file(content))

    assert expected_message in error


def test_part_file_has_no_header_quoting_or_skipped_lines(teradata):
    table = teradata.create_table("s VARCHAR(9)")
    input_file = teradata.write_input_file(gzip.compress(b's\n"a"\n\nnull\n'), "part-m-00000.gz")

    teradata.run_export(table, input_file)

    assert teradata.read_rows(table) == [(None,), ("",), ("s",), ('"a"',)]


def test_part_file_with_hive_delimiter_fails_and_suggests_flags(teradata):
    table = teradata.create_table("a INTEGER, b INTEGER")

    error = teradata.assert_export_fails(table, teradata.write_input_file("1\x012\n", "part-m-00000"))

    assert "--input-fields-terminated-by '\\001'" in error
    assert "--input-null-string" in error


def test_hive_file_name_selects_hive_delimiter_and_null_marker(teradata):
    table = teradata.create_table("id INTEGER, s VARCHAR(9)")

    teradata.run_export(table, teradata.write_input_file("1\x01\\N\n2\x01null\n", "000000_0"))

    assert teradata.read_rows(table) == [("1", None), ("2", "null")]


def test_bad_line_loads_nothing_and_corrected_file_loads_once(teradata):
    table = teradata.create_table("id INTEGER, note VARCHAR(9)")
    valid_content = "".join(f"{row_id},x\n" for row_id in range(1, 25_001))
    input_file = teradata.write_input_file(valid_content.replace("\n15001,", "\nabc,"), "part-m-00000")

    error = teradata.assert_export_fails(table, input_file, "-m1")

    assert f'{input_file}, line 15001: column id: the value "abc" is not a valid INTEGER' in error

    input_file.write_text(valid_content)
    teradata.run_export(table, input_file, "-m1")

    assert len(teradata.read_rows(table)) == 25_000


# Each line cannot be loaded into `strict_table` after a row with the id 1. The error names a location and a reason.
BAD_LINES = [
    ("40000,a,a,1,,", "column id", "outside the range of SMALLINT"),
    ("2,abcd,a,1,,", "column s", "too long for VARCHAR(3)"),
    ("3,a,中,1,,", "column l", "LATIN"),
    ("4,a,a,1.234,,", "column d", "would lose precision"),
    ("5,a,a,1,2027-02-30,", "column dt", "not a valid DATE"),
    (",a,a,1,,", "column id", "NOT NULL"),
    ("7,a", "2 field(s)", "6 are expected"),
    ("8,a,a,1,,25:00:00", "column tm", "rejected by the database"),
    ("9,a,a,1,,01:00:00.5", "column tm", "would lose precision"),
    ("1,b,b,2,,", 'id = "1"', "earlier row"),
    ("99,b,b,2,,", 'id = "99"', "already in METRICS"),
]
CONTENT_WITH_BAD_LINES = '1,null,"",1,,\n' + "".join(f"{line}\n" for line, _, _ in BAD_LINES)


@pytest.fixture
def strict_table(teradata):
    return teradata.create_table(
        "id SMALLINT NOT NULL, s VARCHAR(3), l VARCHAR(3) CHARACTER SET LATIN, d DECIMAL(4,2), dt DATE, tm TIME(0)",
        ["99, 'z', 'z', 0, NULL, NULL"],
        "UNIQUE PRIMARY INDEX (id)",
    )


@pytest.mark.parametrize(("line", "expected_location", "expected_reason"), BAD_LINES)
def test_bad_row_error_names_line_column_and_reason(teradata, strict_table, line, expected_location, expected_reason):
    error = teradata.assert_export_fails(strict_table, teradata.write_input_file(f"1,a,a,1,,\n{line}\n"))

    assert "rows.csv, line 2: " in error
    assert expected_location in error
    assert expected_reason in error
    assert "--max-errors" in error


def test_max_errors_requires_reject_directory(teradata, strict_table):
    input_file = teradata.write_input_file(CONTENT_WITH_BAD_LINES)

    error = teradata.assert_export_fails(strict_table, input_file, "--max-errors", 1, exit_code=2)

    assert "--reject-dir" in error


def test_export_over_max_errors_fails_and_writes_no_reject_file(teradata, strict_table):
    input_file = teradata.write_input_file(CONTENT_WITH_BAD_LINES)
    reject_directory = teradata.output_directory / "rejects"
    flags = ["--max-errors", len(BAD_LINES) - 1, "--reject-dir", f"file://{reject_directory}"]

    error = teradata.assert_export_fails(strict_table, input_file, *flags)

    assert "more bad rows" in error
    assert not reject_directory.exists()


def test_reject_file_has_each_bad_row_and_can_be_exported(teradata, strict_table):
    input_file = teradata.write_input_file(CONTENT_WITH_BAD_LINES)
    reject_directory = teradata.output_directory / "rejects"
    flags = ["--max-errors", len(BAD_LINES), "--reject-dir", f"file://{reject_directory}"]

    teradata.run_export(strict_table, input_file, *flags)

    assert teradata.report["rows_written"] == 1
    assert teradata.report["rows_rejected"] == len(BAD_LINES)
    [reject_file] = reject_directory.iterdir()
    for line_number in range(2, 2 + len(BAD_LINES)):
        assert f"line {line_number}: " in reject_file.read_text()

    permissive_table = teradata.create_table(
        "id INTEGER, s VARCHAR(9), l VARCHAR(9) CHARACTER SET UNICODE, d DECIMAL(9,3), dt VARCHAR(10), tm VARCHAR(10)"
    )
    # The row with two fields fits no table until its missing fields are added.
    reject_file.write_text(reject_file.read_text().replace('"7","a"', '"7","a",null,null,null,null'))
    teradata.run_export(permissive_table, reject_directory)

    rows = teradata.read_rows(permissive_table)
    assert len(rows) == len(BAD_LINES)
    assert ("4", "a", "a", "1.234", None, None) in rows
    assert ("3", "a", "中", "1.000", None, None) in rows


@pytest.fixture
def postgres_table(postgres):
    columns = "id int PRIMARY KEY, s text, t time(1), j jsonb, z timestamptz(0)"
    return postgres.create_table(columns, ["9, '', NULL, NULL, NULL"])


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("2,a\0b,,1,", "NUL"),
        ("2,a,01:00:00.25,1,", "would lose precision"),
        ("2,a,,1,2020-01-01 00:00:00.5+00", "would lose precision"),
        ("2,a,,{,", "column j"),
        ("9,a,,1,", "duplicate key"),
    ],
)
def test_export_names_line_that_postgresql_would_round_or_reject(postgres, postgres_table, line, expected_message):
    error = postgres.assert_export_fails(postgres_table, postgres.write_input_file(f"1,a,,1,\n{line}\n3,a,,1,\n"))

    assert "line 2" in error
    assert expected_message in error


def test_row_rejected_by_postgresql_does_not_reject_its_batch(postgres, postgres_table):
    input_file = postgres.write_input_file("1,a,,1,\n2,a,,{,\n3,a,,1,\n")
    reject_url = f"file://{postgres.output_directory}/rejects"

    postgres.run_export(postgres_table, input_file, "--max-errors", 1, "--reject-dir", reject_url)

    assert postgres.read_ids(postgres_table) == [1, 3, 9]


def test_header_with_unknown_column_is_not_loaded_as_row(teradata):
    table = teradata.create_table("name VARCHAR(9), city VARCHAR(9)")

    error = teradata.assert_export_fails(table, teradata.write_input_file("Town,Name\nRome,bob\n"))

    assert "Town has no column" in error


def build_reject_flags(reject_directory):
    return ["--max-errors", 9, "--reject-dir", f"file://{reject_directory}"]


def test_reject_file_stores_number_as_parsed_with_decimal_mark(teradata):
    narrow_table = teradata.create_table("id INTEGER, n SMALLINT")
    wide_table = teradata.create_table("id INTEGER, n INTEGER")
    input_file = teradata.write_input_file("1;2.500\n2;40.000\n")
    reject_directory = teradata.output_directory / "rejects"
    teradata.run_export(narrow_table, input_file, "--input-decimal-mark", ",", *build_reject_flags(reject_directory))

    teradata.run_export(wide_table, reject_directory)

    assert teradata.read_rows(wide_table) == [("2", "40000")]


def test_reject_file_marks_ambiguous_number_so_it_does_not_load(teradata):
    table = teradata.create_table("id INTEGER, n INTEGER")
    reject_directory = teradata.output_directory / "rejects"
    teradata.run_export(table, teradata.write_input_file("1;2.000\n"), *build_reject_flags(reject_directory))

    error = teradata.assert_export_fails(table, reject_directory)

    assert "?2.000" in error


def test_truncate_fails_if_every_row_is_rejected(teradata):
    table = teradata.create_table("id INTEGER, n INTEGER", ["2, 40000"])
    flags = ["--truncate", "--allow-empty", *build_reject_flags(teradata.output_directory / "rejects")]

    error = teradata.assert_export_fails(table, teradata.write_input_file("x,y\n"), *flags)

    assert "every row" in error


@pytest.mark.parametrize("line", ["2027-01-13T19:00:00-05:00,", ",07:05:06+02:00", ",2027-01-01 07:05:06"])
def test_export_fails_if_column_would_drop_time_offset_or_date(teradata, line):
    table = teradata.create_table("d DATE, t TIME(0)")

    error = teradata.assert_export_fails(table, teradata.write_input_file(f"{line}\n"))

    assert "would lose" in error


def test_export_loads_zoned_midnight_as_date_and_parses_12_hour_time(teradata):
    table = teradata.create_table("d DATE, t TIME(0)")

    teradata.run_export(table, teradata.write_input_file("2027-01-13T00:00:00+05:00,7:05 pm\n"))

    assert teradata.read_rows(table) == [("2027-01-13", "19:05:00")]


def test_date_format_does_not_apply_to_partition_values(teradata):
    table = teradata.create_table("d DATE, dt DATE")
    input_file = teradata.write_input_file("d\n03/02/2027\n", "dt=2027-01-02/a.csv")

    teradata.run_export(table, input_file.parent.parent, "--date-format", "dd/MM/yyyy")

    assert teradata.read_rows(table) == [("2027-02-03", "2027-01-02")]
