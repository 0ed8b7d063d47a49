"""Measures tdferry and its baselines, and prints one Markdown table row for each comparison."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench import distributed, export, imports, listen, matrix, pipeline, report, tpt
from bench.data import Dataset, ensure_dataset
from bench.generators import GENERATORS, TYPICAL_TABLES
from bench.measure import Benchmark
from harness import CACHE_DIR

# Runs related comparisons and yields their table rows.
type Group = Callable[[Benchmark, Sequence[Dataset]], Iterator[str]]

GROUPS: dict[str, Group] = {
    "encoders": imports.measure_encoders,
    "standin": imports.measure_standin_imports,
    "postgres": imports.measure_postgres_imports,
    "hdfs": imports.measure_hdfs_imports,
    "partitions": imports.measure_partitioned_imports,
    "memory": imports.measure_mapper_memory,
    "export": export.measure_sink_exports,
    "export_postgres": export.measure_postgres_exports,
    "pipeline": pipeline.measure_pipelines,
    "tpt": tpt.measure_tpt,
    "listen": listen.measure_json,
    "steps": distributed.measure_plan_and_publish,
    "formats": matrix.measure_formats,
    "interfaces": matrix.measure_interfaces,
    "growth": matrix.measure_scaling,
}


def parse_arguments() -> argparse.Namespace:
    """Parses the command line of scripts/bench.sh."""
    parser = argparse.ArgumentParser(
        prog="scripts/bench.sh", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="the groups to run")
    parser.add_argument("--tables", nargs="+", choices=GENERATORS, default=TYPICAL_TABLES, help="the tables to use")
    parser.add_argument("--rounds", type=int, default=3, help="the number of runs of each workload")
    parser.add_argument("--scale", type=float, default=0.5, help="TPC-H's scale factor; 0.5 is 3 million rows")
    return parser.parse_args()


def main() -> None:
    """Generates any missing tables, and runs the selected groups."""
    arguments = parse_arguments()
    data_directory = CACHE_DIR / f"data-{arguments.scale}"
    os.environ["TDFERRY_STANDIN_DIR"] = str(data_directory)
    datasets = [ensure_dataset(data_directory, name, arguments.scale) for name in dict.fromkeys(arguments.tables)]

    print(report.HEADER, flush=True)
    with tempfile.TemporaryDirectory(dir=data_directory) as scratch_directory:
        benchmark = Benchmark(arguments.rounds, Path(scratch_directory))
        for group_name in arguments.only:
            for row in GROUPS[group_name](benchmark, datasets):
                print(row, flush=True)


if __name__ == "__main__":
    main()
