"""A private PostgreSQL server on the loopback interface."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from .sql import quote_identifier, quote_literal

# The password contains each character that a connection string must quote.
PASSWORD = "p;w{d}=+%41 é"
SERVER_SETTINGS = "-c fsync=off -c shared_buffers=1GB -c max_wal_size=8GB -c timezone=UTC -c password_encryption=md5"
# The types whose text form in PostgreSQL differs from that of the equivalent Python value.
PARSERS: dict[str, Callable[[str], object]] = {
    "boolean": lambda text: text == "true",
    "bytea": lambda text: bytes.fromhex(text.removeprefix("\\x")),
    "real": float,
    "double precision": float,
    "timestamp without time zone": datetime.fromisoformat,
}


@dataclass
class PostgresServer:
    """The address of a running server."""

    port: int
    socket_directory: Path

    @property
    def odbc_connect_string(self) -> str:
        return f"Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={self.port};Database=postgres;Uid=postgres"

    @property
    def odbc_connect_string_with_password(self) -> str:
        escaped_password = PASSWORD.replace("}", "}}")
        return f"{self.odbc_connect_string};Pwd={{{escaped_password}}}"

    @property
    def jdbc_url(self) -> str:
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres?user=postgres"

    def execute_sql(self, script: str) -> str:
        """Executes `script` with psql, which shares no code with the ODBC driver, and returns the unaligned output."""
        address_flags = ["-h", str(self.socket_directory), "-p", str(self.port)]
        command = ["psql", "-qAtX", "-v", "ON_ERROR_STOP=1", *address_flags, "postgres"]
        environment = os.environ | {"PGUSER": "postgres", "PGCLIENTENCODING": "UTF8"}
        result = subprocess.run(command, input=script.encode(), env=environment, check=True, stdout=subprocess.PIPE)
        return result.stdout.decode().strip()

    def read_table(self, table: str) -> list[list[object]]:
        """Returns the rows of `table`. A value whose type is not in PARSERS is returned as text."""
        catalog_query = (
            "SELECT json_agg(ARRAY[attname::text, atttypid::regtype::text] ORDER BY attnum) FROM pg_attribute "
            f"WHERE attrelid = {quote_literal(table)}::regclass AND attnum > 0 AND NOT attisdropped"
        )
        column_types: dict[str, str] = dict(json.loads(self.execute_sql(catalog_query)))
        select_items = ", ".join(f"{quote_identifier(name)}::text" for name in column_types)
        text_rows = json.loads(self.execute_sql(f"SELECT coalesce(json_agg(ARRAY[{select_items}]), '[]') FROM {table}"))

        parsers = [PARSERS.get(type_name, str) for type_name in column_types.values()]
        rows = []
        for text_row in text_rows:
            rows.append([None if text is None else parse(text) for parse, text in zip(parsers, text_row, strict=True)])
        return rows


@contextmanager
def run_server() -> Iterator[PostgresServer]:
    """Starts the newest installed PostgreSQL in a temporary directory, and stops it on exit."""
    bin_directory = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
    # PostgreSQL does not start as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="tdferry-postgres-") as directory_name:
        directory = Path(directory_name)
        if user:
            shutil.chown(directory, user)
        with socket.create_server(("127.0.0.1", 0)) as port_probe:
            server = PostgresServer(port_probe.getsockname()[1], directory)

        def run_program(program: str, *arguments: str) -> None:
            command = [str(bin_directory / program), "-D", str(directory / "data"), *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program("initdb", "-N", "-Upostgres", "-EUTF8", "--locale=C.UTF-8", "--auth-local=trust", "--auth-host=md5")
        server_options = f"-h 127.0.0.1 -p {server.port} -k {directory} {SERVER_SETTINGS}"
        run_program("pg_ctl", "start", "-w", "-l", "log", "-o", server_options)
        try:
            server.execute_sql(f"ALTER USER postgres PASSWORD {quote_literal(PASSWORD)}")
            yield server
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")
