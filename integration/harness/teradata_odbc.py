"""Reads Teradata tables with pyodbc, from the stand-in or from a real system."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

import pyodbc

from .sql import quote_identifier

# A pooled connection would stay attached to the stand-in directory of an earlier test.
pyodbc.pooling = False

JDBC_PREFIX = "jdbc:teradata://"
# The JDBC parameters that affect the logon, and their ODBC keywords.
ODBC_KEYWORDS = {
    "DATABASE": "DefaultDatabase",
    "USER": "UID",
    "PASSWORD": "PWD",
    "ACCOUNT": "AccountStr",
    "LOGMECH": "MechanismName",
    "LOGDATA": "AuthenticationParameter",
    "DBS_PORT": "TdmstPortNumber",
    "HTTPS_PORT": "HTTPS_PORT",
    "SSLMODE": "SSLMode",
    "SSLCA": "SSLCA",
    "SSLCAPATH": "SSLCAPath",
}

# The HELP COLUMN type codes of the types that pyodbc fetches without loss.
NATIVE_TYPE_CODES = {"I1", "I2", "I", "I8", "F", "DA", "BF", "BV", "BO", "CO"}
# The driver truncates VARCHAR values at 64,000 bytes, and JSON, XML and UDT values have no smaller text form.
CLOB_TYPE_CODES = {"CV", "JN", "XM", "UT"}
# Other types are cast to text, as the ODBC structures drop fractions, time zones or digits.
PARSERS: dict[str, Callable[[str], object]] = {
    "CF": lambda text: text.rstrip(" "),
    "D": Decimal,
    "N": Decimal,
    "TS": datetime.fromisoformat,
}
MAX_TEXT_LENGTH = 200


def build_connect_string(connect: str, environment: Mapping[str, str]) -> str:
    """Converts a value of --connect to an ODBC connection string, with the driver and password of `environment`."""
    keywords = {"CharacterSet": "UTF8"}
    if password := environment.get("TDFERRY_PASSWORD"):
        keywords["PWD"] = password
    if not connect.lower().startswith(JDBC_PREFIX):
        # ODBC uses the first occurrence of a repeated keyword.
        return f"{connect.rstrip(';')};{format_keywords(keywords)}"

    address, _, parameters = connect[len(JDBC_PREFIX) :].partition("/")
    host, _, port = address.partition(":")
    keywords["DBCName"] = host
    keywords["UseDataEncryption"] = "1"
    if port:
        keywords["TdmstPortNumber"] = port
    for name, quoted_value, plain_value in re.findall(r"(\w+)=(?:'((?:[^']|'')*)'|([^,]*))", parameters):
        if name.upper() in ODBC_KEYWORDS:
            keywords[ODBC_KEYWORDS[name.upper()]] = plain_value or quoted_value.replace("''", "'")
    driver = environment.get("TDFERRY_ODBC_DRIVER") or find_installed_driver()
    return format_keywords({"Driver": driver} | keywords)


def format_keywords(keywords: Mapping[str, str]) -> str:
    """Joins `keywords` into an ODBC connection string."""
    return ";".join(f"{name}={{{value}}}" for name, value in keywords.items())


def find_installed_driver() -> str:
    """Returns the name of the newest Teradata driver in odbcinst.ini."""
    drivers: list[str] = [driver for driver in pyodbc.drivers() if "teradata" in driver.lower()]
    if not drivers:
        raise RuntimeError("odbcinst.ini lists no Teradata driver, and TDFERRY_ODBC_DRIVER is not set")
    return max(drivers)


def open_connection(connect_string: str) -> pyodbc.Connection:
    """Opens a connection in autocommit mode."""
    connection = pyodbc.connect(connect_string, autocommit=True)
    connection.setdecoding(pyodbc.SQL_CHAR, encoding="utf-8")
    return connection


def list_tables(connection: pyodbc.Connection) -> list[str]:
    """Returns the sorted names of the tables in the session's default database."""
    query = "SELECT TableName FROM DBC.TablesV WHERE DatabaseName = DATABASE AND TableKind IN ('T', 'O')"
    return sorted(row[0] for row in connection.execute(query))


def read_table(connection: pyodbc.Connection, table: str) -> list[list[object]]:
    """Returns the rows of `table`. A value whose type has no exact Python equivalent is returned as text."""
    cursor = connection.execute(f"HELP COLUMN {table}.*")
    field_names = [field[0] for field in cursor.description]
    select_items = []
    type_codes = []
    for help_row in cursor.fetchall():
        column = dict(zip(field_names, help_row, strict=True))
        type_code = column["Type"].strip()
        select_items.append(build_select_item(column["Column Dictionary Name"], type_code))
        type_codes.append(type_code)

    rows = []
    for row in connection.execute(f"SELECT {', '.join(select_items)} FROM {table}").fetchall():
        rows.append([parse_value(value, type_code) for value, type_code in zip(row, type_codes, strict=True)])
    return rows


def build_select_item(column_name: str, type_code: str) -> str:
    """Returns the expression that selects a column without loss."""
    column = quote_identifier(column_name)
    if type_code in NATIVE_TYPE_CODES or type_code == "CF":
        return column
    if type_code in CLOB_TYPE_CODES:
        return f"CAST({column} AS CLOB CHARACTER SET UNICODE)"
    return f"TRIM(CAST({column} AS VARCHAR({MAX_TEXT_LENGTH})))"


def parse_value(value: Any, type_code: str) -> object:
    """Converts a fetched value to the Python type for `type_code`."""
    if value is None or type_code not in PARSERS:
        return value
    return PARSERS[type_code](value)
