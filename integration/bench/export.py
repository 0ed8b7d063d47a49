"""Export benchmarks, with `odbc2parquet insert` and Spark as the baselines."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bench.data import SMALL_ROW_COUNT, Dataset, format_column_definitions, get_sql_types, run_postgres, write_parquet
from bench.measure import Benchmark, Workload, add_row_count_check, build_process_workload, run_untimed
from bench.report import MAX_MAPPER_MIB, format_memory_row, format_speedup_row
from bench.workloads import STANDIN_ODBC, build_export_workload, build_spark_workload, use_counting_sink
from harness import TDFERRY
from harness.postgres import PostgresServer

# The formats whose input files `tdferry import` writes. pyarrow writes the Parquet file.
IMPORTED_FORMATS = ["orc", "text", "sequence", "rc", "avrodata"]

# Inserts into PostgreSQL are slow, so these benchmarks divide the row count by this constant.
POSTGRES_ROW_DIVISOR = 6


def build_odbc2parquet_workload(connect_string: str, table_name: str, parquet_path: Path) -> Workload:
    """Returns a workload that inserts a Parquet file with `odbc2parquet insert`."""
    flags = ["--connection-string", connect_string]
    return build_process_workload("odbc2parquet", "insert", *flags, parquet_path, table_name)


def measure_sink_exports(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Measures the time and memory of exports from each format into the stand-in's counting sink."""
    for dataset in datasets:
        yield from _measure_sink_export(benchmark, dataset)


def _measure_sink_export(benchmark: Benchmark, dataset: Dataset) -> Iterator[str]:
    directory = benchmark.create_directory(f"sink-{dataset.name}")
    table = dataset.read_table()
    parquet_path = directory / "rows.parquet"
    write_parquet(table, parquet_path)

    source_by_format = {"parquet": f"file://{parquet_path}"}
    for file_format in IMPORTED_FORMATS:
        source_by_format[file_format] = f"file://{directory / file_format}"
        flags = ["--connect", STANDIN_ODBC, "--table", dataset.name, "-m2", f"--as-{file_format}file"]
        run_untimed(TDFERRY, "import", *flags, "--target-dir", source_by_format[file_format])

    with use_counting_sink(directory, get_sql_types(table)) as sink:
        add_check = partial(
            add_row_count_check, expected_row_count=table.num_rows, drain_row_count=sink.drain_row_count
        )

        def build_workloads(mapper_count: int) -> dict[str, Workload]:
            return {
                file_format: add_check(build_export_workload(STANDIN_ODBC, "sink", mapper_count, source))
                for file_format, source in source_by_format.items()
            }

        odbc2parquet = add_check(build_odbc2parquet_workload(STANDIN_ODBC, "sink", parquet_path))
        samples = benchmark.measure_workloads(odbc2parquet=odbc2parquet, **build_workloads(mapper_count=2))
        for file_format in source_by_format:
            label = f"Export of {file_format} / odbc2parquet"
            yield format_speedup_row(label, dataset.name, samples[file_format], samples["odbc2parquet"], min_speedup=2)

        samples = benchmark.measure_workloads(**build_workloads(mapper_count=1))
        file_format, sample = max(samples.items(), key=lambda item: item[1].peak_mib)
        label = f"Highest peak of one exporting mapper: {file_format}"
        yield format_memory_row(
            label, dataset.name, sample, result=f"{sample.peak_mib:.0f} MiB", max_mib=MAX_MAPPER_MIB
        )


def measure_postgres_exports(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares a large and a small export of Parquet into PostgreSQL with odbc2parquet and Spark."""
    with run_postgres() as server:
        for dataset in datasets:
            yield from _measure_postgres_export(benchmark, server, dataset)


def _measure_postgres_export(benchmark: Benchmark, server: PostgresServer, dataset: Dataset) -> Iterator[str]:
    name = dataset.name
    directory = benchmark.create_directory(f"postgres-{name}")
    table = dataset.read_table()
    server.execute_sql(f"CREATE TABLE {name} ({format_column_definitions(get_sql_types(table))})")

    def drain_row_count() -> int:
        return int(server.execute_sql(f"SELECT count(*) FROM {name}; TRUNCATE {name}; CHECKPOINT"))

    for row_count in [table.num_rows // POSTGRES_ROW_DIVISOR, SMALL_ROW_COUNT]:
        path = directory / f"{row_count}.parquet"
        write_parquet(table.slice(0, row_count), path)

        add_check = partial(add_row_count_check, expected_row_count=row_count, drain_row_count=drain_row_count)
        samples = benchmark.measure_workloads(
            tdferry=add_check(build_export_workload(server.odbc_connect_string, name, 2, f"file://{path}")),
            odbc2parquet=add_check(build_odbc2parquet_workload(server.odbc_connect_string_with_password, name, path)),
            spark=add_check(build_spark_workload(server.jdbc_url, name, "", 2, f"from:{path}")),
        )
        for baseline_name, baseline in [("odbc2parquet", samples["odbc2parquet"]), ("Spark", samples["spark"])]:
            label = f"{row_count:,} rows into PostgreSQL / {baseline_name}"
            yield format_speedup_row(label, name, samples["tdferry"], baseline, min_speedup=1)
