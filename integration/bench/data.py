"""Stores the benchmark tables: as Arrow files for the stand-in and the encoders, as Parquet, and in PostgreSQL."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.generators import GENERATORS, Columns
from harness import postgres
from harness.postgres import PostgresServer

SMALL_ROW_COUNT = 1000
SQL_TYPES = {
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float64(): "FLOAT",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP(6)",
    pa.decimal128(15, 2): "DECIMAL(15,2)",
}


@dataclass(frozen=True)
class Dataset:
    """A benchmark table in an Arrow IPC file, which the stand-in serves as the table `name`."""

    name: str
    path: Path

    def read_table(self) -> pa.Table:
        """Reads the whole file into memory."""
        return pa.ipc.open_file(pa.OSFile(str(self.path))).read_all().combine_chunks()


def ensure_dataset(directory: Path, name: str, scale: float) -> Dataset:
    """Generates `<directory>/<name>.arrow` unless it exists."""
    dataset = Dataset(name, directory / f"{name}.arrow")
    if dataset.path.exists():
        return dataset

    table = build_table(GENERATORS[name](scale))
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = dataset.path.with_suffix(".partial")
    # The stand-in maps one batch at a time, and the mapped pages count as tdferry's memory.
    batch_row_count = 64 if name == "lobs" else 4096
    with pa.ipc.new_file(temporary_path, table.schema) as writer:
        writer.write_table(table.combine_chunks(), max_chunksize=batch_row_count)
    temporary_path.rename(dataset.path)
    return dataset


def build_table(columns: Columns) -> pa.Table:
    """Returns a table with each column's SQL type in the field metadata, where the stand-in reads it."""
    fields = []
    for name, column in columns.items():
        sql_type = column.sql_type or SQL_TYPES[column.values.type]
        fields.append(pa.field(name, column.values.type, metadata={"teradata": sql_type}))
    return pa.table([column.values for column in columns.values()], schema=pa.schema(fields))


def get_sql_types(table: pa.Table) -> dict[str, str]:
    """Returns the SQL type of each column, by name."""
    return {field.name: field.metadata[b"teradata"].decode() for field in table.schema}


def format_column_definitions(sql_types: dict[str, str]) -> str:
    """Returns the column list of a CREATE TABLE statement."""
    return ", ".join(f"{name} {sql_type}" for name, sql_type in sql_types.items())


def write_parquet(table: pa.Table, path: Path) -> None:
    """Writes `table` in row groups that fit the buffers of odbc2parquet, which inserts one row group at a time."""
    pyarrow.parquet.write_table(table, path, row_group_size=max(5000, 1_000_000 // table.num_columns))


@contextmanager
def run_postgres() -> Iterator[PostgresServer]:
    """Runs a PostgreSQL server, with its password in TDFERRY_PASSWORD."""
    with postgres.run_server() as server, patch.dict(os.environ, TDFERRY_PASSWORD=postgres.PASSWORD):
        yield server


def load_into_postgres(server: PostgresServer, name: str, table: pa.Table) -> None:
    """Creates the table `name` with the rows of `table`, and a primary key that starts with the first column."""
    primary_key = "l_orderkey, l_linenumber" if "l_orderkey" in table.column_names else "id"
    with tempfile.NamedTemporaryFile() as csv_file:
        pyarrow.csv.write_csv(table, csv_file.name)
        server.execute_sql(
            f"CREATE UNLOGGED TABLE {name} ({format_column_definitions(get_sql_types(table))});\n"
            f"\\copy {name} FROM '{csv_file.name}' CSV HEADER\n"
            f"ALTER TABLE {name} ADD PRIMARY KEY ({primary_key}); VACUUM (FREEZE, ANALYZE) {name}; CHECKPOINT;"
        )
