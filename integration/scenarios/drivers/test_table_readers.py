"""The harness's own table readers, on which the export scenarios depend to detect a wrong value."""

from datetime import datetime

from harness import teradata_odbc, teradata_types
from harness.rows import format_value


def convert_hive_text(column, text):
    """Converts the text that Hive returns for a value to the text that `read_rows` returns for it."""
    if text is None:
        return None
    if column.hive_type == "binary":
        return text.lower()
    if column.hive_type == "double":
        return format_value(float(text))
    if column.hive_type == "timestamp":
        return format_value(datetime.fromisoformat(text))
    if column.teradata_type.startswith(("CHAR(", "GRAPHIC(")):
        return text.rstrip(" ")
    return text


def test_pyodbc_reader_returns_every_teradata_type_without_loss(teradata):
    table = teradata_types.create_table(teradata)
    expected_columns = teradata_types.build_expected_columns()

    rows = teradata.read_rows(table)

    for index, column in enumerate(teradata_types.COLUMNS, start=1):
        expected_values = [convert_hive_text(column, text) for text in expected_columns[column.name]]
        assert [row[index] for row in rows] == expected_values, column.name


def test_jdbc_url_converts_to_odbc_connection_string():
    url = "jdbc:teradata://tdhost:1025/DATABASE=SCRATCH,user='o''neil,jr',TMODE=ANSI"
    environment = {"TDFERRY_ODBC_DRIVER": "driver.so", "TDFERRY_PASSWORD": "a;b"}

    connect_string = teradata_odbc.build_connect_string(url, environment)

    assert connect_string == (
        "Driver={driver.so};CharacterSet={UTF8};PWD={a;b};DBCName={tdhost};UseDataEncryption={1};"
        "TdmstPortNumber={1025};DefaultDatabase={SCRATCH};UID={o'neil,jr}"
    )
