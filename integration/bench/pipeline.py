"""Benchmarks of the features of scheduled runs: validation, merging, and many tables in one job file."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

from bench.data import SMALL_ROW_COUNT, Dataset, load_into_postgres, run_postgres
from bench.measure import Benchmark, build_process_workload, run_untimed
from bench.report import MAX_MAPPER_MIB, format_memory_row, format_row, format_speedup_row, format_time_ratio
from bench.workloads import STANDIN_ODBC, build_import_workload, build_spark_workload
from harness import TDFERRY
from harness.postgres import PostgresServer

SMALL_TABLE_COUNT = 200


def measure_pipelines(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Measures validation and merging on each dataset, and a job file of many tables on lineitem."""
    with run_postgres() as server:
        for dataset in datasets:
            directory = benchmark.create_directory(f"pipeline-{dataset.name}")
            yield from _measure_validation(benchmark, server, dataset)

            # Merging reads the stand-in, which must not get PostgreSQL's password.
            with patch.dict(os.environ, TDFERRY_PASSWORD=""):
                yield from _measure_merges(benchmark, dataset, directory)

            if dataset.name == "lineitem":
                yield _measure_many_tables(benchmark, server, dataset, directory)


def _measure_validation(benchmark: Benchmark, server: PostgresServer, dataset: Dataset) -> Iterator[str]:
    table = dataset.read_table()
    for row_count in [table.num_rows // 10, table.num_rows]:
        source = f"{dataset.name}_{row_count}"
        load_into_postgres(server, source, table.slice(0, row_count))

        build_workload = partial(build_import_workload, server.odbc_connect_string, source, 2, "--as-orcfile")
        samples = benchmark.measure_workloads(unvalidated=build_workload(), validated=build_workload("--validate"))
        label = f"{row_count:,} rows from PostgreSQL with --validate / without"
        result = format_time_ratio(samples["validated"], samples["unvalidated"])
        yield format_row(label, dataset.name, samples["validated"], samples["unvalidated"], result=result)


def _measure_merges(benchmark: Benchmark, dataset: Dataset, directory: Path) -> Iterator[str]:
    """Each merge replaces a tenth of the rows, spread over every old file."""
    key_values = dataset.read_table().column(0)
    key_columns = ["id"] if dataset.name == "wide" else ["l_orderkey", "l_linenumber"]
    import_command = [TDFERRY, "import", "--connect", STANDIN_ODBC, "--table", dataset.name, "-m2", "--as-orcfile"]

    for row_count in [len(key_values) // 10, len(key_values)]:
        old_condition = f"{key_columns[0]} <= {key_values[row_count - 1]}"
        new_condition = f"{old_condition} AND {key_columns[0]} MOD 10 = 3"
        old_uri = f"file://{directory}/old-{row_count}"
        new_uri = f"file://{directory}/new-{row_count}"
        run_untimed(*import_command, "--where", old_condition, "--target-dir", old_uri)
        run_untimed(*import_command, "--where", new_condition, "--target-dir", new_uri)

        merge_flags = ["--new-data", new_uri, "--onto", old_uri, "--merge-key", ",".join(key_columns), "-m2"]
        samples = benchmark.measure_workloads(
            merge=build_process_workload(TDFERRY, "merge", *merge_flags, "--target-dir", "file://OUTPUT"),
            reimport=build_process_workload(*import_command, "--where", old_condition, "--target-dir", "file://OUTPUT"),
        )
        yield format_memory_row(
            f"Merge into {row_count:,} rows of ORC / importing them",
            dataset.name,
            samples["merge"],
            samples["reimport"],
            result=format_time_ratio(samples["merge"], samples["reimport"], decimal_places=1),
            max_mib=2 * MAX_MAPPER_MIB,
        )


def _measure_many_tables(benchmark: Benchmark, server: PostgresServer, dataset: Dataset, directory: Path) -> str:
    table_names = [f"small_{index}" for index in range(SMALL_TABLE_COUNT)]
    load_into_postgres(server, "small", dataset.read_table().slice(0, SMALL_ROW_COUNT))
    server.execute_sql("".join(f"CREATE TABLE {name} AS TABLE small;" for name in table_names))

    job_lines = [
        "max-sessions = 2",
        "num-mappers = 1",
        f'connect = "{server.odbc_connect_string}"',
        'warehouse-dir = "file://${out}"',
        "as-orcfile = true",
    ]
    for name in table_names:
        job_lines += ["[[import]]", f'table = "{name}"']
    job_path = directory / "many.toml"
    job_path.write_text("\n".join(job_lines) + "\n")

    samples = benchmark.measure_workloads(
        tdferry=build_process_workload(TDFERRY, "run", job_path, "--set", "out=OUTPUT"),
        spark=build_spark_workload(server.jdbc_url, ",".join(table_names), "", 2, "OUTPUT"),
    )
    label = f"{SMALL_TABLE_COUNT} tables of {SMALL_ROW_COUNT:,} rows in a job file / one Spark session"
    return format_speedup_row(label, dataset.name, samples["tdferry"], samples["spark"], min_speedup=10)
