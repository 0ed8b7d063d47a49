"""The workloads and stand-in tables that several benchmarks share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

from bench.data import format_column_definitions
from bench.measure import Sample, Workload, build_process_workload, run_untimed
from harness import STANDIN, TDFERRY

# Two ways to connect to the stand-in. The URL needs --odbc-driver or TDFERRY_ODBC_DRIVER.
STANDIN_ODBC = f"Driver={STANDIN};DBCName=bench;CharacterSet=UTF8"
STANDIN_URL = "jdbc:teradata://bench"


@dataclass(frozen=True)
class CountingSink:
    """The stand-in's table `sink`, which discards inserted rows and appends their number to `count_path`."""

    count_path: Path

    def drain_row_count(self) -> int:
        """Returns the number of rows inserted since the previous call."""
        counts = self.count_path.read_text().split()
        self.count_path.write_text("")
        return sum(int(count) for count in counts)


@contextmanager
def use_counting_sink(directory: Path, sql_types: dict[str, str], table_options: str = "") -> Iterator[CountingSink]:
    """Configures child processes for a stand-in in `directory`, and creates the table `sink` there."""
    with patch.dict(os.environ, TDFERRY_STANDIN_DIR=str(directory)):
        execute_on_standin(f"CREATE MULTISET TABLE sink ({format_column_definitions(sql_types)}) {table_options}")
        sink = CountingSink(directory / "sink.count")
        sink.count_path.write_text("")
        yield sink


def execute_on_standin(statement: str) -> None:
    """Executes SQL on the stand-in that TDFERRY_STANDIN_DIR names."""
    run_untimed(TDFERRY, "eval", "--connect", STANDIN_ODBC, "-e", statement)


def build_import_workload(
    connect_string: str, table_name: str, mapper_count: int, *flags: object, target: str = "file://OUTPUT"
) -> Workload:
    """Returns a workload that imports a table into the directory `target`."""
    source_flags = ["--connect", connect_string, "--table", table_name]
    return build_process_workload(TDFERRY, "import", *source_flags, "-m", mapper_count, "--target-dir", target, *flags)


def build_export_workload(connect_string: str, table_name: str, mapper_count: int, source: str) -> Workload:
    """Returns a workload that exports the files at the URI `source` into a table."""
    target_flags = ["--connect", connect_string, "--table", table_name]
    return build_process_workload(TDFERRY, "export", *target_flags, "-m", mapper_count, "--export-dir", source)


def build_spark_workload(*arguments: object) -> Workload:
    """Returns a workload that runs bench/spark_job.py with `arguments`."""
    workload = build_process_workload(sys.executable, "-m", "bench.spark_job", *arguments)

    def run_workload(output_path: Path) -> Sample:
        # The measured peak omits Spark's JVM, which is a grandchild process.
        return replace(workload(output_path), peak_mib=0)

    return run_workload
