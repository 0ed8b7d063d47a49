"""TPT benchmarks: converting its records to ORC, and producing them in an export."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.orc

from bench.data import Dataset, format_column_definitions, get_sql_types, write_parquet
from bench.measure import (
    Benchmark,
    Workload,
    build_process_workload,
    build_pyarrow_workload,
    build_self_timed_workload,
    run_untimed,
)
from bench.report import format_row, format_speedup_row, format_time_ratio
from bench.workloads import STANDIN_URL, use_counting_sink
from harness import STANDIN, TBUILD, TDFERRY
from harness.hive import compile_class
from harness.services import JAVA_OPTIONS, MAX_HEAP_OPTION, format_classpath

ODBC_FLAGS = ["--connect", STANDIN_URL, "--odbc-driver", str(STANDIN)]
TPT_FLAGS = [*ODBC_FLAGS, "--transport", "tpt", "--tbuild", str(TBUILD)]

# The Teradata types whose names differ in Hive.
HIVE_TYPES = {"INTEGER": "INT", "FLOAT": "DOUBLE", "TIMESTAMP(6)": "TIMESTAMP"}


def measure_tpt(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares TPT imports with ORC C++, Hive's SerDe and ODBC, and TPT exports with ODBC."""
    for dataset in datasets:
        directory = benchmark.create_directory(f"tpt-{dataset.name}")
        yield from _measure_import(benchmark, dataset, directory)
        yield _measure_export(benchmark, dataset, directory)


def _ensure_record_file(dataset: Dataset, row_count: int, directory: Path) -> Path:
    """Captures the records that the stand-in's tbuild sends for `dataset`, unless an earlier run has done so."""
    record_path = dataset.path.with_suffix(".records")
    row_count_path = dataset.path.with_suffix(".rows")
    if not row_count_path.exists():
        with patch.dict(os.environ, TDFERRY_STANDIN_CAPTURE=str(record_path)):
            run_untimed(
                TDFERRY, "import", *TPT_FLAGS, "--table", dataset.name, "--target-dir", f"file://{directory}/unused"
            )
        row_count_path.write_text(str(row_count))
    return record_path


def _get_record_types(table: pa.Table) -> dict[str, str]:
    """Returns the type of each column in TPT's records, in which CHAR is sent as VARCHAR."""
    record_types = get_sql_types(table)
    for name, sql_type in record_types.items():
        if sql_type.startswith("CHAR"):
            record_types[name] = f"VAR{sql_type}"
    return record_types


def _build_hive_workload(record_path: Path, record_types: dict[str, str], row_length: str, directory: Path) -> Workload:
    classpath = format_classpath(compile_class("TeradataToOrc", directory / "classes"))
    java_command = ["java", *JAVA_OPTIONS, MAX_HEAP_OPTION, "-cp", classpath, "TeradataToOrc"]
    column_names = ",".join(record_types)
    hive_types = ":".join(HIVE_TYPES.get(sql_type, sql_type).lower() for sql_type in record_types.values())
    return build_self_timed_workload(*java_command, record_path, "OUTPUT", column_names, hive_types, row_length)


def _measure_import(benchmark: Benchmark, dataset: Dataset, directory: Path) -> Iterator[str]:
    name = dataset.name
    table = dataset.read_table()
    record_path = _ensure_record_file(dataset, table.num_rows, directory)
    record_types = _get_record_types(table)
    ddl_path = directory / "table.sql"
    ddl_path.write_text(f"CREATE TABLE t ({format_column_definitions(record_types)})")

    file_import = [TDFERRY, "import", "--from-tpt-file", f"file://{record_path}", "--table-ddl", ddl_path]
    row_length = "1MB" if "Formatted4" in run_untimed(*file_import, "--dry-run") else "64KB"
    target_flags = ["-m2", "--as-orcfile", "--target-dir", "file://OUTPUT"]
    on_one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    with_replay = ["env", f"TDFERRY_STANDIN_REPLAY={record_path}"]

    pa.set_cpu_count(1)
    samples = benchmark.measure_workloads(
        one_core=build_process_workload(*on_one_core, *file_import, *target_flags),
        two_cores=build_process_workload(*file_import, *target_flags),
        tbuild=build_process_workload(*with_replay, TDFERRY, "import", *TPT_FLAGS, "--table", name, *target_flags),
        odbc=build_process_workload(TDFERRY, "import", *ODBC_FLAGS, "--table", name, *target_flags),
        pyarrow=build_pyarrow_workload(partial(pyarrow.orc.write_table, table, compression="zlib")),
        hive=_build_hive_workload(record_path, record_types, row_length, directory),
    )

    one_core = samples["one_core"]
    two_cores = samples["two_cores"]
    cpu_time = replace(two_cores, seconds=two_cores.cpu_seconds)
    label = "TPT rows to ORC, CPU time / ORC C++ encoding alone"
    yield format_speedup_row(label, name, cpu_time, samples["pyarrow"], min_speedup=2)

    label = "TPT rows to ORC on two cores / one"
    yield format_speedup_row(label, name, two_cores, one_core, min_speedup=1.7)

    label = "TPT rows to ORC on one core / Hive's SerDe and Java ORC"
    yield format_speedup_row(label, name, one_core, samples["hive"], min_speedup=5)

    label = "Import through tbuild's spool file / over ODBC"
    result = format_time_ratio(samples["tbuild"], samples["odbc"])
    yield format_row(label, name, samples["tbuild"], samples["odbc"], result=result)


def _measure_export(benchmark: Benchmark, dataset: Dataset, directory: Path) -> str:
    table = dataset.read_table()
    parquet_path = directory / "rows.parquet"
    write_parquet(table, parquet_path)

    flags = ["--table", "sink", "--export-dir", f"file://{parquet_path}", "-m2"]
    with use_counting_sink(directory, get_sql_types(table)):
        samples = benchmark.measure_workloads(
            tbuild=build_process_workload(TDFERRY, "export", *TPT_FLAGS, *flags),
            odbc=build_process_workload(TDFERRY, "export", *ODBC_FLAGS, *flags),
        )

    label = "Export of Parquet through tbuild's pipe / over ODBC"
    result = format_time_ratio(samples["tbuild"], samples["odbc"])
    return format_row(label, dataset.name, samples["tbuild"], samples["odbc"], result=result)
