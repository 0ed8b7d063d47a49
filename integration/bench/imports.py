"""Import benchmarks: the encoders, the stand-in and PostgreSQL as sources, HDFS as the target, and memory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import pyarrow as pa
import pyarrow.csv
import pyarrow.orc

from bench.data import SMALL_ROW_COUNT, Dataset, load_into_postgres, run_postgres
from bench.generators import TYPICAL_TABLES
from bench.measure import (
    Benchmark,
    Workload,
    add_server_cpu_time,
    build_process_workload,
    build_pyarrow_workload,
    build_self_timed_workload,
)
from bench.report import (
    MAX_MAPPER_MIB,
    format_memory_row,
    format_row,
    format_sample,
    format_speedup_row,
    format_time_ratio,
)
from bench.workloads import STANDIN_ODBC, build_import_workload, build_spark_workload
from harness import BIN_DIR, TDFERRY
from harness.cluster import Cluster
from harness.postgres import PostgresServer

BENCH_PROGRAM = BIN_DIR / "tdferry-bench"

# The target for an import's time, relative to a bare fetch or to the same import on the local disk.
MAX_OVERHEAD_RATIO = 1.25

# Unordered date columns. Distinct values: about 2,500 in `l_shipdate`, 6,000 in `c10`, 4,000 in `c1` (mostly NULL).
PARTITION_KEY_BY_TABLE = {"lineitem": "l_shipdate", "wide": "c10", "sparse": "c1"}


@contextmanager
def run_cluster(benchmark: Benchmark) -> Iterator[Cluster]:
    """Runs a cluster, and adds its client settings to the environment."""
    cluster = Cluster(benchmark.scratch_directory / "cluster")
    # The Spark baseline uses its built-in Hive client, which does not support later versions.
    cluster.start(hive_version="4.0.0")
    try:
        with patch.dict(os.environ, cluster.get_client_environment()):
            yield cluster
    finally:
        cluster.stop()


def build_odbc2parquet_workload(connect_string: str, table_name: str) -> Workload:
    """Returns a workload that writes a table to Parquet with `odbc2parquet query`."""
    flags = ["--column-compression-default", "snappy", "--connection-string", connect_string]
    return build_process_workload("odbc2parquet", "query", *flags, "OUTPUT", f"SELECT * FROM {table_name}")


def measure_encoders(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares the ORC and text encoders with pyarrow's, on one core."""
    pa.set_cpu_count(1)
    for dataset in datasets:
        table = dataset.read_table()
        for codec in ["zlib", "zstd", "snappy"]:
            samples = benchmark.measure_workloads(
                tdferry=build_self_timed_workload(BENCH_PROGRAM, "encode", dataset.path, "orc", codec),
                pyarrow=build_pyarrow_workload(partial(pyarrow.orc.write_table, table, compression=codec)),
            )
            label = f"ORC {codec} encoder / ORC C++"
            yield format_speedup_row(
                label, dataset.name, samples["tdferry"], samples["pyarrow"], min_speedup=3, compare_size=True
            )

        # pyarrow cannot write arbitrary bytes as CSV.
        if pa.binary() in table.schema.types:
            continue

        samples = benchmark.measure_workloads(
            tdferry=build_self_timed_workload(BENCH_PROGRAM, "encode", dataset.path, "text", "none"),
            pyarrow=build_pyarrow_workload(partial(pyarrow.csv.write_csv, table)),
        )
        label = "Text encoder / pyarrow CSV"
        yield format_speedup_row(label, dataset.name, samples["tdferry"], samples["pyarrow"], min_speedup=3)


def measure_standin_imports(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares imports from the stand-in to Parquet with odbc2parquet."""
    for dataset in datasets:
        # odbc2parquet cannot allocate buffers for LOBs.
        if dataset.name == "lobs":
            continue

        samples = benchmark.measure_workloads(
            tdferry=build_import_workload(STANDIN_ODBC, dataset.name, 2, "--as-parquetfile"),
            odbc2parquet=build_odbc2parquet_workload(STANDIN_ODBC, dataset.name),
        )
        label = "Stand-in to Parquet / odbc2parquet"
        yield format_speedup_row(label, dataset.name, samples["tdferry"], samples["odbc2parquet"], min_speedup=3)


def measure_postgres_imports(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares imports from PostgreSQL with a bare ODBC fetch, Spark and odbc2parquet."""
    with run_postgres() as server:
        for dataset in datasets:
            table = dataset.read_table()
            yield from _measure_large_postgres_import(benchmark, server, dataset.name, table)
            yield from _measure_small_postgres_import(benchmark, server, dataset.name, table)


def _measure_large_postgres_import(
    benchmark: Benchmark, server: PostgresServer, name: str, table: pa.Table
) -> Iterator[str]:
    load_into_postgres(server, name, table)
    samples = benchmark.measure_workloads(
        fetch=build_process_workload(BENCH_PROGRAM, "fetch", server.odbc_connect_string_with_password, name, 2),
        text=build_import_workload(server.odbc_connect_string, name, 2),
        parquet=build_import_workload(server.odbc_connect_string, name, 2, "--as-parquetfile"),
        orc=build_import_workload(server.odbc_connect_string, name, 2, "--as-orcfile"),
        spark=build_spark_workload(server.jdbc_url, name, table.column_names[0], 2, "OUTPUT"),
    )

    fetch = samples["fetch"]
    for format_name, sample in [("text", samples["text"]), ("Parquet", samples["parquet"])]:
        yield format_row(
            f"PostgreSQL to {format_name} / bare fetch",
            name,
            sample,
            fetch,
            result=format_time_ratio(sample, fetch),
            target=f"{MAX_OVERHEAD_RATIO}×",
            meets_target=sample.seconds <= MAX_OVERHEAD_RATIO * fetch.seconds,
        )
    yield format_speedup_row("PostgreSQL to ORC / Spark", name, samples["orc"], samples["spark"], min_speedup=3)


def _measure_small_postgres_import(
    benchmark: Benchmark, server: PostgresServer, name: str, table: pa.Table
) -> Iterator[str]:
    small_name = f"small_{name}"
    load_into_postgres(server, small_name, table.slice(0, SMALL_ROW_COUNT))
    samples = benchmark.measure_workloads(
        spark=build_spark_workload(server.jdbc_url, small_name, "", 1, "OUTPUT"),
        orc=build_import_workload(server.odbc_connect_string, small_name, 1, "--as-orcfile"),
        parquet=build_import_workload(server.odbc_connect_string, small_name, 1, "--as-parquetfile"),
        odbc2parquet=build_odbc2parquet_workload(server.odbc_connect_string_with_password, small_name),
    )

    label = f"{SMALL_ROW_COUNT:,} rows to ORC / Spark"
    yield format_speedup_row(label, name, samples["orc"], samples["spark"], min_speedup=100)
    label = f"{SMALL_ROW_COUNT:,} rows to Parquet / odbc2parquet"
    yield format_speedup_row(label, name, samples["parquet"], samples["odbc2parquet"], min_speedup=1)


def measure_hdfs_imports(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares imports to HDFS with imports to the local disk, and small imports into Hive tables with Spark."""
    with run_cluster(benchmark) as cluster:
        for dataset in datasets:
            yield from _measure_large_hdfs_import(benchmark, cluster, dataset.name)

        with run_postgres() as server:
            for dataset in datasets:
                if dataset.name in TYPICAL_TABLES:
                    yield _measure_small_hive_import(benchmark, server, dataset)


def _measure_large_hdfs_import(benchmark: Benchmark, cluster: Cluster, name: str) -> Iterator[str]:
    datanode_pid = cluster.services.get_pid("datanode")
    assert datanode_pid is not None, f"the DataNode of the cluster in {cluster.home} is not running"

    for file_format in ["orc", "text"]:
        build_workload = partial(build_import_workload, STANDIN_ODBC, name, 2, f"--as-{file_format}file")
        samples = benchmark.measure_workloads(
            local=build_workload(),
            hdfs=add_server_cpu_time(build_workload("--delete-target-dir", target="/tmp/bench"), datanode_pid),
        )

        local = samples["local"]
        hdfs = samples["hdfs"]
        yield format_row(
            f"Stand-in to {file_format} on HDFS / local disk",
            name,
            hdfs,
            f"{format_sample(local)}; DataNode {hdfs.server_cpu_seconds:.2f} CPU s",
            result=format_time_ratio(hdfs, local),
            target=f"{MAX_OVERHEAD_RATIO}× + DataNode",
            meets_target=hdfs.seconds <= MAX_OVERHEAD_RATIO * local.seconds + hdfs.server_cpu_seconds,
        )


def _measure_small_hive_import(benchmark: Benchmark, server: PostgresServer, dataset: Dataset) -> str:
    small_name = f"small_{dataset.name}"
    load_into_postgres(server, small_name, dataset.read_table().slice(0, SMALL_ROW_COUNT))

    flags = ["--connect", server.odbc_connect_string, "--table", small_name, "-m1", "--as-orcfile"]
    samples = benchmark.measure_workloads(
        tdferry=build_process_workload(TDFERRY, "import", *flags, "--hive-import", "--hive-overwrite"),
        spark=build_spark_workload(server.jdbc_url, small_name, "", 1, f"hive:spark_{dataset.name}"),
    )
    label = f"{SMALL_ROW_COUNT:,} rows to a Hive table / Spark"
    return format_speedup_row(label, dataset.name, samples["tdferry"], samples["spark"], min_speedup=10)


def measure_partitioned_imports(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares imports into thousands of partitions with unpartitioned imports."""
    for dataset in datasets:
        partition_key = PARTITION_KEY_BY_TABLE.get(dataset.name)
        if partition_key is None:
            continue

        for mapper_count in [1, 2]:
            build_workload = partial(build_import_workload, STANDIN_ODBC, dataset.name, mapper_count, "--as-orcfile")
            samples = benchmark.measure_workloads(
                unpartitioned=build_workload(), partitioned=build_workload("--partition-by", partition_key)
            )
            yield format_memory_row(
                f"Partitioned ORC on {mapper_count} mapper(s) / unpartitioned",
                dataset.name,
                samples["partitioned"],
                samples["unpartitioned"],
                result=format_time_ratio(samples["partitioned"], samples["unpartitioned"], decimal_places=1),
                max_mib=mapper_count * MAX_MAPPER_MIB,
            )


def measure_mapper_memory(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Measures the peak memory of an import with one mapper, in each format."""
    for dataset in datasets:
        for file_format in ["orc", "parquet", "text", "sequence", "rc", "avrodata"]:
            workload = build_import_workload(STANDIN_ODBC, dataset.name, 1, f"--as-{file_format}file")
            sample = benchmark.measure_workloads(tdferry=workload)["tdferry"]
            label = f"Peak of one mapper, {file_format}"
            yield format_memory_row(
                label, dataset.name, sample, result=f"{sample.peak_mib:.0f} MiB", max_mib=MAX_MAPPER_MIB
            )
