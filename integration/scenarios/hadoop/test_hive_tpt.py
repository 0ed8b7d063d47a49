"""Checks the TPT records of an export with Hive's SerDe for Teradata's binary format."""

import json

import pytest

from harness import TBUILD

# The Teradata type, the Hive type and two values of each column. `{}` stands for the length of the VARCHAR.
COLUMNS = [
    ("BYTEINT", "tinyint", ["-128", "127"]),
    ("SMALLINT", "smallint", ["-32768", "7"]),
    ("INTEGER", "int", ["2147483647", "-1"]),
    ("BIGINT", "bigint", ["-9223372036854775808", "10"]),
    ("FLOAT", "double", ["0.1", "-2.5E300"]),
    ("DECIMAL(2,1)", "decimal(2,1)", ["-9.9", "0.5"]),
    ("DECIMAL(4,1)", "decimal(4,1)", ["-999.9", "0.5"]),
    ("DECIMAL(9,1)", "decimal(9,1)", ["-99999999.9", "0.5"]),
    ("DECIMAL(18,1)", "decimal(18,1)", [f"-{'9' * 17}.9", "0.5"]),
    ("DECIMAL(38,1)", "decimal(38,1)", [f"-{'9' * 37}.9", "0.5"]),
    ("DATE", "date", ["0001-01-01", "9999-12-31"]),
    ("TIMESTAMP(6)", "timestamp", ["1969-12-31 23:59:58.000001", "2027-01-02 03:04:05"]),
    ("VARCHAR({}) CHARACTER SET UNICODE", "varchar(99)", ["é中 \n", "x"]),
    ("VARBYTE(9)", "binary", ["000AFF", "0D"]),
]


def format_csv_line(row):
    """Returns `row` as a line of quoted fields, with a bare `null` for None."""
    return ",".join("null" if value is None else f'"{value}"' for value in row) + "\n"


@pytest.mark.parametrize(("varchar_length", "row_length"), [(9, "64KB"), (30_000, "1MB")])
def test_hive_serde_reads_exported_tpt_records(standin, java, varchar_length, row_length):
    teradata_types, hive_types, column_values = zip(*COLUMNS, strict=True)
    names = [f"c{index}" for index in range(len(COLUMNS))]
    definitions = ", ".join(f"{name} {sql_type}" for name, sql_type in zip(names, teradata_types, strict=True))
    table = standin.create_table(definitions.format(varchar_length))
    rows = list(zip(*column_values, strict=True))
    rows.append((None,) * len(COLUMNS))
    input_file = standin.write_input_file("".join(format_csv_line(row) for row in rows))
    capture_file = standin.write_input_file("", "records")

    flags = ["--transport", "tpt", "--tbuild", TBUILD]
    standin.run_export(table, input_file, *flags, TDFERRY_STANDIN_CAPTURE=str(capture_file))

    # Each record starts with the split and line number of its row.
    serde_properties = {
        "columns": ",".join(["split", "line", *names]),
        "columns.types": ":".join(["int", "bigint", *hive_types]),
        "teradata.row.length": row_length,
        "teradata.timestamp.precision": "6",
    }
    location = f"file://{capture_file.parent}"
    records = json.loads(java.hive_reader.readTeradataFiles(java.conf, location, serde_properties))
    assert [tuple(record.values())[2:] for record in records] == rows
