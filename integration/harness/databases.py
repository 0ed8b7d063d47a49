"""The databases that the scenarios run tdferry against.

Tables are read back with pyodbc, psql or sqlite3 and never with `tdferry import`, so that an error in an export cannot
be cancelled by the inverse error in an import.
"""

import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, override
from unittest.mock import patch

import pyarrow as pa
import pyodbc

from . import STANDIN, postgres, teradata_odbc
from .polling import wait_until
from .rows import Row, format_rows
from .runner import CommandRunner, extract_error_message
from .sql import generate_unique_name

STANDIN_URL = "jdbc:teradata://tdhost/DATABASE=METRICS"
INSERTS_PER_REQUEST = 200
ARROW_BATCH_ROW_COUNT = 30_000


class Database(CommandRunner, ABC):
    """A command runner with methods that create and read the tables of the database that it connects to."""

    @abstractmethod
    def execute_sql(self, script: str) -> str | None:
        """Executes one or more statements, and returns the client's output if the client prints any."""

    @abstractmethod
    def read_rows(self, table: str) -> list[Row]:
        """Returns the rows of `table` as `format_rows` formats and sorts them, without the padding of CHAR values."""

    @abstractmethod
    def list_tables(self) -> list[str]:
        """Returns the sorted names of the tables in the default database or schema."""

    def create_object(self, name: str, definition: str) -> None:
        """Executes `CREATE TABLE name definition`."""
        self.execute_sql(f"CREATE TABLE {name} {definition}")

    def create_table(self, columns: str, rows: Iterable[str] = (), table_options: str = "") -> str:
        """Creates a table with a unique name, and returns the name. Each of `rows` is a list of SQL literals."""
        table = generate_unique_name("t")
        self.create_object(table, f"({columns}) {table_options}")
        inserts = [f"INSERT INTO {table} VALUES ({row});" for row in rows]
        for start in range(0, len(inserts), INSERTS_PER_REQUEST):
            self.execute_sql("".join(inserts[start : start + INSERTS_PER_REQUEST]))
        return table

    def create_empty_copy(self, table: str, columns: str = "*") -> str:
        """Creates an empty table with the types of `columns` in `table`, and returns its name."""
        copy = generate_unique_name("copy")
        self.create_object(copy, f"AS (SELECT {columns} FROM {table}) WITH NO DATA")
        return copy

    def read_ids(self, table: str) -> list[int]:
        """Returns the first column of `table` as sorted integers."""
        return sorted(int(str(row[0])) for row in self.read_rows(table))

    def read_rows_via_export(self, source: Path, template_table: str, *flags: object) -> list[Row]:
        """Exports `source` into an empty copy of `template_table`, and returns the copy's rows."""
        copy = self.create_empty_copy(template_table)
        self.run_command("export", "--table", copy, "--export-dir", f"file://{source}", *flags)
        return self.read_rows(copy)

    def export_to_new_table(self, source: Path, *flags: object) -> list[Row]:
        """Exports `source` with --create-table, and returns the new table's rows."""
        return self.read_rows(self.run_export(generate_unique_name("t"), source, "--create-table", *flags))

    def list_staging_tables(self) -> list[str]:
        """Returns the tables that tdferry created for itself: staging tables and the run history."""
        return [table for table in self.list_tables() if table.startswith("tdferry_")]

    def assert_export_fails(
        self, table: str, source: Path | None, *flags: object, exit_code: int = 1, **options: Any
    ) -> str:
        """Asserts that an export logs one error, changes no row and leaves no table. Returns the error message."""
        rows_before = self.read_rows(table)
        staging_tables_before = self.list_staging_tables()
        self.run_export(table, source, *flags, exit_code=exit_code, **options)
        assert self.read_rows(table) == rows_before
        assert self.list_staging_tables() == staging_tables_before
        return extract_error_message(self.last_result.stderr)


class TeradataDatabase(Database):
    """The Teradata system at `real_connect_string`, or a new stand-in if that is None."""

    def __init__(self, directory: Path, real_connect_string: str | None) -> None:
        self.is_standin = not real_connect_string
        self.standin_directory = directory / "teradata"
        self.request_log = directory / "requests.log"
        # Each entry is the argument of a DROP statement, such as "TABLE t".
        self.created_objects: list[str] = []
        if real_connect_string:
            super().__init__(directory, real_connect_string, {})
            self.odbc_connect_string = teradata_odbc.build_connect_string(real_connect_string, os.environ)
        else:
            environment = {
                "TDFERRY_ODBC_DRIVER": str(STANDIN),
                "TDFERRY_STANDIN_DIR": str(self.standin_directory),
                "TDFERRY_STANDIN_LOG": str(self.request_log),
            }
            super().__init__(directory, STANDIN_URL, environment)
            self.odbc_connect_string = teradata_odbc.build_connect_string(STANDIN_URL, environment)

    @contextmanager
    def open_connection(self) -> Iterator[pyodbc.Connection]:
        """Opens a pyodbc connection. Its requests do not appear in `request_log`."""
        # The stand-in reads this variable at logon.
        variables = {"TDFERRY_STANDIN_DIR": str(self.standin_directory)} if self.is_standin else {}
        with patch.dict(os.environ, variables):
            connection = teradata_odbc.open_connection(self.odbc_connect_string)
        with closing(connection):
            yield connection

    @override
    def execute_sql(self, script: str) -> str:
        return self.run_command("eval", "-e", script).stdout

    @override
    def read_rows(self, table: str) -> list[Row]:
        with self.open_connection() as connection:
            return format_rows(teradata_odbc.read_table(connection, table))

    @override
    def list_tables(self) -> list[str]:
        with self.open_connection() as connection:
            return teradata_odbc.list_tables(connection)

    @override
    def create_object(self, name: str, definition: str, kind: str = "MULTISET TABLE") -> None:
        """Executes `CREATE kind name definition`, and registers the object for `drop_created_objects`."""
        self.execute_sql(f"CREATE {kind} {name} {definition}")
        self.created_objects.append(f"{kind.split()[-1]} {name}")

    def create_numbered_table(self, row_count: int) -> str:
        """Creates a table `(id, note)` with the rows `(1, 'row 1')` and so on to `row_count`, and returns its name."""
        table = self.create_table("id INTEGER, note VARCHAR(20)")
        self.execute_sql(
            f"INSERT INTO {table} SELECT day_of_calendar, 'row ' || TRIM(day_of_calendar) "
            f"FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= {row_count}"
        )
        return table

    def create_arrow_table(self, data: pa.Table) -> str:
        """Makes the stand-in serve `data` as a read-only table, and returns its name."""
        table = generate_unique_name("a")
        self.standin_directory.mkdir(exist_ok=True)
        with pa.ipc.new_file(self.standin_directory / f"{table}.arrow", data.schema) as writer:
            writer.write_table(data, max_chunksize=ARROW_BATCH_ROW_COUNT)
        return table

    def drain_request_log(self) -> list[str]:
        """Returns the lines of the stand-in's log, and truncates it."""
        lines = self.request_log.read_text().splitlines() if self.request_log.exists() else []
        self.request_log.write_text("")
        return lines

    def wait_for_stall(self) -> None:
        """Waits until a fault with `do=stall` blocks a call to the stand-in."""
        wait_until(lambda: "stalled" in self.request_log.read_text())

    def drop_created_objects(self) -> None:
        """Drops the objects that `create_object` created, newest first."""
        for created_object in reversed(self.created_objects):
            self.execute_sql(f"DROP {created_object}")


class PostgresDatabase(Database):
    """The `postgres` database of `server`."""

    def __init__(self, directory: Path, server: postgres.PostgresServer) -> None:
        super().__init__(directory, server.odbc_connect_string, {"TDFERRY_PASSWORD": postgres.PASSWORD})
        self.server = server

    @override
    def execute_sql(self, script: str) -> str:
        return self.server.execute_sql(script)

    @override
    def read_rows(self, table: str) -> list[Row]:
        return format_rows(self.server.read_table(table))

    @override
    def list_tables(self) -> list[str]:
        return sorted(self.execute_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").splitlines())


class SqliteDatabase(Database):
    """A SQLite file in `directory`, which tdferry reaches through the SQLite ODBC driver."""

    def __init__(self, directory: Path) -> None:
        self.database_file = directory / "db"
        super().__init__(directory, f"Driver=SQLite3;Database={self.database_file}", {})

    def open_connection(self) -> closing[sqlite3.Connection]:
        """Opens a connection in autocommit mode."""
        return closing(sqlite3.connect(self.database_file, autocommit=True))

    @override
    def execute_sql(self, script: str) -> None:
        with self.open_connection() as connection:
            connection.executescript(script)

    @override
    def read_rows(self, table: str) -> list[Row]:
        with self.open_connection() as connection:
            return format_rows(connection.execute(f"SELECT * FROM {table}"))

    @override
    def list_tables(self) -> list[str]:
        with self.open_connection() as connection:
            return sorted(name for (name,) in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"))
