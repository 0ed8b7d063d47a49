"""Benchmarks across every format and codec, every command-line interface, and growing rows and mappers."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa

from bench.data import SMALL_ROW_COUNT, Dataset, get_sql_types
from bench.imports import run_cluster
from bench.measure import MIB, Benchmark, Sample, build_process_workload, run_untimed
from bench.report import MAX_MAPPER_MIB, format_memory_row, format_row, format_time_ratio
from bench.workloads import STANDIN_ODBC, STANDIN_URL, build_export_workload, build_import_workload, use_counting_sink
from harness import STANDIN, TDFERRY

CODECS_BY_FORMAT = {
    "orc": ["zlib", "zstd", "snappy"],
    "parquet": ["snappy", "zstd", "gzip"],
    "text": ["none", "gzip"],
    "sequence": ["none", "snappy"],
    "rc": ["none", "snappy"],
    "avrodata": ["none", "deflate"],
}
MEMORY_BUDGET_MIB = 2048
COMMON_FLAGS = ["--connect", STANDIN_URL, "--num-mappers", "2"]
COMMON_TDCH_FLAGS = ["-url", STANDIN_URL, "-nummappers", "2", "-fileformat", "orcfile"]


@contextmanager
def use_standin(dataset: Dataset, table: pa.Table, directory: Path) -> Iterator[None]:
    """Configures the child processes' stand-in: `dataset`, its first rows as table `small` and a counting sink."""
    (directory / dataset.path.name).symlink_to(dataset.path)
    with pa.ipc.new_file(directory / "small.arrow", table.schema) as writer:
        writer.write_table(table.slice(0, SMALL_ROW_COUNT))

    with (
        patch.dict(os.environ, TDFERRY_ODBC_DRIVER=str(STANDIN)),
        use_counting_sink(directory, get_sql_types(table), "NO PRIMARY INDEX"),
    ):
        yield


def measure_formats(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Measures the import and export throughput of each format and codec, on the local disk and on HDFS."""
    with run_cluster(benchmark) as cluster:
        hdfs_uri = cluster.get_client_environment()["TDFERRY_TEST_HDFS"]
        for dataset in datasets:
            directory = benchmark.create_directory(f"formats-{dataset.name}")
            table = dataset.read_table()
            uri_by_storage = {"the local disk": f"file://{directory}/files", "HDFS": f"{hdfs_uri}/tmp/files"}

            with use_standin(dataset, table, directory):
                for storage_name, uri in uri_by_storage.items():
                    for file_format in CODECS_BY_FORMAT:
                        label = f"{file_format} on {storage_name}: MiB a second in / out"
                        yield _measure_format(benchmark, label, dataset.name, table.nbytes / MIB, file_format, uri)


def _measure_format(benchmark: Benchmark, label: str, name: str, table_mib: float, file_format: str, uri: str) -> str:
    throughputs = []
    peak_mib = 0.0
    for codec in CODECS_BY_FORMAT[file_format]:
        flags = [f"--as-{file_format}file", "--compression-codec", codec, "--delete-target-dir"]
        samples = benchmark.measure_workloads(
            write=build_import_workload(STANDIN_ODBC, name, 2, *flags, target=uri),
            read=build_export_workload(STANDIN_ODBC, "sink", 2, uri),
        )
        write = samples["write"]
        read = samples["read"]
        throughputs.append(f"{codec} {table_mib / write.seconds:.0f} / {table_mib / read.seconds:.0f}")
        peak_mib = max(peak_mib, write.peak_mib, read.peak_mib)

    max_mib = 2 * MAX_MAPPER_MIB
    return format_row(
        label,
        name,
        f"{peak_mib:.0f} MiB peak",
        result="; ".join(throughputs),
        target=f"{max_mib} MiB",
        meets_target=peak_mib <= max_mib,
    )


def measure_interfaces(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares the same ORC import and export as Sqoop flags, as a TDCH command line and as a job file."""
    for dataset in datasets:
        directory = benchmark.create_directory(f"interfaces-{dataset.name}")
        table = dataset.read_table()
        job_path = directory / "job.toml"
        uri = f"file://{directory}/files"

        with use_standin(dataset, table, directory):
            for source, row_count in [("small", SMALL_ROW_COUNT), (dataset.name, table.num_rows)]:
                flags = ["--connect", STANDIN_ODBC, "--table", source, "-m2", "--as-orcfile"]
                run_untimed(TDFERRY, "import", *flags, "--target-dir", uri, "--delete-target-dir")

                samples = _measure_import_interfaces(benchmark, source, job_path)
                yield _format_interface_row("import", dataset.name, row_count, samples)
                samples = _measure_export_interfaces(benchmark, uri, job_path)
                yield _format_interface_row("export", dataset.name, row_count, samples)


def _write_job_file(path: Path, command: str, settings: dict[str, object]) -> None:
    lines = [f"[[{command}]]"]
    for key, value in (settings | {"connect": STANDIN_URL, "num-mappers": 2}).items():
        lines.append(f"{key} = {json.dumps(value)}")
    path.write_text("\n".join(lines) + "\n")


def _measure_import_interfaces(benchmark: Benchmark, source: str, job_path: Path) -> dict[str, Sample]:
    _write_job_file(job_path, "import", {"table": source, "as-orcfile": True, "target-dir": "file://${out}"})
    flags = [*COMMON_FLAGS, "--table", source, "--as-orcfile", "--target-dir", "file://OUTPUT"]
    tdch_flags = [*COMMON_TDCH_FLAGS, "-sourcetable", source, "-targetpaths", "file://OUTPUT"]
    return benchmark.measure_workloads(
        flags=build_process_workload(TDFERRY, "import", *flags),
        tdch=build_process_workload(TDFERRY, "tdch", "import", *tdch_flags),
        job_file=build_process_workload(TDFERRY, "run", job_path, "--set", "out=OUTPUT"),
    )


def _measure_export_interfaces(benchmark: Benchmark, source_uri: str, job_path: Path) -> dict[str, Sample]:
    _write_job_file(job_path, "export", {"table": "sink", "export-dir": source_uri})
    flags = [*COMMON_FLAGS, "--table", "sink", "--export-dir", source_uri]
    tdch_flags = [*COMMON_TDCH_FLAGS, "-targettable", "sink", "-sourcepaths", source_uri]
    return benchmark.measure_workloads(
        flags=build_process_workload(TDFERRY, "export", *flags),
        tdch=build_process_workload(TDFERRY, "tdch", "export", *tdch_flags),
        job_file=build_process_workload(TDFERRY, "run", job_path),
    )


def _format_interface_row(command: str, table_name: str, row_count: int, samples: dict[str, Sample]) -> str:
    tdch_ratio = samples["tdch"].seconds / samples["flags"].seconds
    job_file_ratio = samples["job_file"].seconds / samples["flags"].seconds
    label = f"ORC {command} of {row_count:,} rows by flags / TDCH's flags and a job file"
    result = f"They take {tdch_ratio:.2f}× and {job_file_ratio:.2f}× its time"
    return format_row(label, table_name, samples["flags"], result=result)


def measure_scaling(benchmark: Benchmark, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Measures how the time and memory of an ORC import grow with ten times the rows, and with 64 mappers."""
    for dataset in datasets:
        key_table = dataset.read_table().select([0])
        first_tenth = f"{key_table.column_names[0]} <= {key_table[0][key_table.num_rows // 10]}"
        build_workload = partial(build_import_workload, STANDIN_ODBC, dataset.name)
        samples = benchmark.measure_workloads(
            tenth=build_workload(1, "--as-orcfile", "--where", first_tenth),
            all_rows=build_workload(1, "--as-orcfile"),
            many_mappers=build_workload(64, "--as-orcfile", "--memory", f"{MEMORY_BUDGET_MIB}M"),
        )

        all_rows = samples["all_rows"]
        time_ratio = format_time_ratio(all_rows, samples["tenth"], decimal_places=1)
        result = f"{time_ratio}, on {all_rows.cpu_seconds / all_rows.seconds:.1f} cores"
        label = "ORC on one mapper / a tenth of the rows"
        yield format_memory_row(label, dataset.name, all_rows, samples["tenth"], result=result, max_mib=MAX_MAPPER_MIB)

        label = "ORC on 64 mappers with --memory 2G"
        yield format_memory_row(label, dataset.name, samples["many_mappers"], max_mib=MEMORY_BUDGET_MIB)
