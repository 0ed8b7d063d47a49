"""Runs tdferry in a fixed directory, and captures or restores the state that it leaves."""

import datetime
import fcntl
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pyodbc

from harness import STANDIN, TBUILD, TDFERRY, postgres, teradata_odbc
from harness.runner import COMMAND_TIMEOUT_SECONDS

from .fixtures import WorkspaceSnapshot, decode_file, encode_file
from .warehouse import TABLE, Warehouse

#: An export's fingerprint hashes the path and modification time of each input file, so both are constants.
ROOT = Path("/tmp/tdferry-compatibility")
MODIFICATION_TIME = 1_800_000_000

TERADATA_URL = "jdbc:teradata://tdhost/DATABASE=METRICS"
SECONDS_PER_DAY = 86_400
#: The case's own tables that an export writes. Those that tdferry creates are captured too.
EXPORT_TABLES = ["target", "user_staging"]
#: The value of `tdferry_split` in a staging table's control row.
CONTROL_SPLIT = -1


@contextmanager
def lock_root() -> Iterator[None]:
    """Holds an exclusive lock on an empty `ROOT`, and removes the directory on exit."""
    while True:
        ROOT.mkdir(mode=0o700, exist_ok=True)
        try:
            descriptor = os.open(ROOT, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue

        fcntl.flock(descriptor, fcntl.LOCK_EX)
        # The previous holder removes the directory before it releases the lock.
        if ROOT.exists() and os.path.samestat(os.fstat(descriptor), ROOT.stat()):
            if not any(ROOT.iterdir()):
                break
            # Remove the files of a killed test.
            shutil.rmtree(ROOT)
        os.close(descriptor)

    try:
        yield
    finally:
        shutil.rmtree(ROOT)
        os.close(descriptor)


def get_current_day() -> int:
    """Returns the number of days since 1970, which is the unit of a control row's dates."""
    return int(time.time()) // SECONDS_PER_DAY


def format_literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, datetime.datetime):
        return f"TIMESTAMP '{value}'"
    return "'" + str(value).replace("'", "''") + "'"


def format_row(columns: list[str], values: Sequence[object]) -> list[str]:
    """Formats a row as SQL expressions. A control row's dates become relative to `{today}`, so they never expire."""
    row = dict(zip(columns, values, strict=True))
    literals = {column: format_literal(value) for column, value in row.items()}

    if row.get("tdferry_split") == CONTROL_SPLIT:
        recent_days = [get_current_day() - 1, get_current_day()]
        if row["tdferry_file"] in recent_days:
            literals["tdferry_file"] = "{today}"

        planned_day, is_kept = divmod(int(literals["tdferry_attempt"]), 2)
        if planned_day in recent_days:
            literals["tdferry_attempt"] = f"2 * {{today}} + {is_kept}"

    return list(literals.values())


class Workspace:
    """One case's files under `ROOT`, and its database: the stand-in by default."""

    def __init__(self, scratch_directory: Path) -> None:
        """`scratch_directory` stores the files that `capture_state` excludes."""
        self.scratch_directory = scratch_directory
        self.state = WorkspaceSnapshot()
        self.warehouse: Warehouse | None = None
        self.connect = TERADATA_URL
        #: Strings that differ between runs, such as a server's port, by their placeholder in a fixture.
        self.variables: dict[str, str] = {"{driver}": str(STANDIN)}
        #: The CREATE TABLE statements that tdferry logged.
        self.create_statements: list[str] = []

        (scratch_directory / "tbuild").symlink_to(TBUILD)
        self.environment = {
            "PATH": f"{scratch_directory}:{os.environ['PATH']}",
            "HOME": str(ROOT / "home"),
            "TZ": "UTC",
            "TDFERRY_ODBC_DRIVER": str(STANDIN),
            "TDFERRY_STANDIN_DIR": str(scratch_directory / "teradata"),
            "TDFERRY_DEFAULTS": os.devnull,
        }
        self.odbc_connect_string = teradata_odbc.build_connect_string(TERADATA_URL, self.environment)
        (ROOT / "home").mkdir()

    @contextmanager
    def open_cursor(self) -> Iterator[pyodbc.Cursor]:
        # The stand-in runs in this process, and reads the variable at logon.
        with patch.dict(os.environ, TDFERRY_STANDIN_DIR=self.environment["TDFERRY_STANDIN_DIR"]):
            connection = teradata_odbc.open_connection(self.odbc_connect_string)

        with closing(connection):
            yield connection.cursor()

    def execute_sql(self, *statements: str) -> None:
        with self.open_cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

        self.state.statements.extend(statements)

    def query_rows(self, query: str) -> list[tuple[Any, ...]]:
        """Returns the rows of `query`, sorted."""
        with self.open_cursor() as cursor:
            return sorted(tuple(row) for row in cursor.execute(query).fetchall())

    def list_tables(self) -> list[str]:
        with self.open_cursor() as cursor:
            if self.connect == TERADATA_URL:
                return teradata_odbc.list_tables(cursor.connection)
            return sorted(row.table_name for row in cursor.tables(tableType="TABLE"))

    def write_file(self, name: str, content: str | bytes) -> Path:
        path = ROOT / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run_command(
        self, *arguments: str, exit_code: int = 0, wrapper: Sequence[str] = (), **environment: str
    ) -> subprocess.CompletedProcess[str]:
        """Runs tdferry in `ROOT`, as an argument of `wrapper` if there is one, and checks its exit code."""
        for path in ROOT.rglob("*"):
            os.utime(path, (MODIFICATION_TIME, MODIFICATION_TIME))

        result = subprocess.run(
            [*wrapper, str(TDFERRY), *arguments],
            env=self.environment | environment,
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        # As in a shell, a process that a signal ended has the exit code 128 + the signal's number.
        actual_code = result.returncode if result.returncode >= 0 else 128 - result.returncode
        assert actual_code == exit_code, f"{arguments} exited with {actual_code}:\n{result.stderr}"

        self.state.commands.append(list(arguments))
        self.create_statements += re.findall(r"CREATE (?:\w+ )?TABLE .*", result.stderr)
        return result

    def run_with_report(self, *arguments: str, exit_code: int = 0) -> dict[str, Any]:
        """Runs a command, and returns the content of its --report."""
        report_path = self.scratch_directory / "report.json"
        self.run_command(*arguments, "--report", str(report_path), exit_code=exit_code)
        return dict(json.loads(report_path.read_text()))

    def capture_state(self) -> WorkspaceSnapshot:
        """Reads the files and tables. Each value of `variables` is replaced by its placeholder."""
        for path in sorted(ROOT.rglob("*")):
            name = str(path.relative_to(ROOT))
            if path.is_file():
                self.state.files[name] = encode_file(name, path.read_bytes())
            elif not any(path.iterdir()) and name != "home":
                self.state.files[name] = None

        for name in self.list_tables():
            if name in EXPORT_TABLES or name.startswith("tdferry_"):
                self.state.tables[name] = self.dump_table(name)

        if self.warehouse:
            for name, content in self.warehouse.read_files().items():
                self.state.files[name] = encode_file(name, content)
            if self.warehouse.has_table():
                self.state.hive_tables[TABLE] = self.warehouse.dump_table()

        text = self.state.to_json()
        for placeholder, value in self.variables.items():
            text = text.replace(value, placeholder)
        return WorkspaceSnapshot.from_json(text)

    def dump_table(self, name: str) -> dict[str, Any]:
        with self.open_cursor() as cursor:
            columns = [column[0] for column in cursor.execute(f"SELECT * FROM {name} WHERE 1 = 0").description]
            # pyodbc has no type for a timestamp with a time zone.
            items = [f"CAST({column} AS VARCHAR(40))" if column == "loaded_at" else f'"{column}"' for column in columns]
            rows = cursor.execute(f"SELECT {', '.join(items)} FROM {name}").fetchall()

        table: dict[str, Any] = {"columns": columns, "rows": sorted(format_row(columns, tuple(row)) for row in rows)}
        for statement in self.create_statements:
            if re.match(rf'CREATE (\w+ )?TABLE \S*"{name}"', statement):
                table["create"] = statement
        return table

    def restore_state(self, fixture_path: Path) -> WorkspaceSnapshot:
        """Recreates the files and tables of a fixture, and returns it with its placeholders replaced."""
        text = fixture_path.read_text()
        for placeholder, value in self.variables.items():
            text = text.replace(placeholder, value)
        state = WorkspaceSnapshot.from_json(text)

        if self.warehouse and state.hive_tables:
            # Plans and journals identify a table by its creation time, which only the metastore can set.
            dump = state.hive_tables[TABLE]
            creation_time = self.warehouse.restore_table(dump)
            state = WorkspaceSnapshot.from_json(
                text.replace(f'"created": {dump["created"]}', f'"created": {creation_time}')
            )

        for name, entry in state.files.items():
            if entry is None:
                (ROOT / name).mkdir(parents=True, exist_ok=True)
            elif self.warehouse and name.startswith("/"):
                self.warehouse.java.write_file(name, decode_file(entry))
            else:
                self.write_file(name, decode_file(entry))

        if self.warehouse:
            self.warehouse.transfer_ownership()

        statements = list(state.statements)
        for name, table in state.tables.items():
            statements.append(table.get("create", f"DELETE FROM {name}"))
            for row in table["rows"]:
                values = ", ".join(row).replace("{today}", str(get_current_day()))
                statements.append(f"INSERT INTO {name} VALUES ({values})")

        self.execute_sql(*statements)
        return state


@contextmanager
def open_workspace(scratch_directory: Path, case_name: str, warehouse: Warehouse | None) -> Iterator[Workspace]:
    """Opens a workspace on SQLite or PostgreSQL if `case_name` begins with that name, and otherwise on the stand-in."""
    with ExitStack() as stack:
        stack.enter_context(lock_root())
        workspace = Workspace(scratch_directory)

        if case_name.startswith("sqlite_"):
            workspace.variables["{sqlite_file}"] = str(scratch_directory / "sqlite.db")
            workspace.connect = f"Driver=SQLite3;Database={scratch_directory / 'sqlite.db'}"
            workspace.odbc_connect_string = workspace.connect
        elif case_name.startswith("postgres_"):
            server = stack.enter_context(postgres.run_server())
            workspace.variables["{postgres}"] = server.odbc_connect_string
            workspace.connect = server.odbc_connect_string
            workspace.odbc_connect_string = server.odbc_connect_string_with_password
            workspace.environment["TDFERRY_PASSWORD"] = postgres.PASSWORD

        if warehouse:
            stack.enter_context(warehouse.create_database())
            workspace.warehouse = warehouse
            workspace.variables["{hdfs}"] = warehouse.hdfs_uri
            workspace.environment |= warehouse.environment

        yield workspace
