"""Measures how the time of `tdferry plan` and `tdferry publish` grows with the number of splits."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from bench.data import Dataset
from bench.measure import Benchmark, Sample, build_process_workload, run_untimed
from bench.report import format_row, format_time_ratio
from bench.workloads import STANDIN_ODBC, execute_on_standin
from harness import TDFERRY

SOURCE_QUERY = "SELECT day_of_calendar AS id FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 200"


def run_distributed_import(split_count: int, output_path: Path) -> Sample:
    """Runs plan, run-split and publish. Returns the sample of publish, with the time of plan added."""
    plan_flags = ["--plan-dir", f"file://{output_path}-plan"]
    import_command = ["import", "--connect", STANDIN_ODBC, "--table", "few", "--splits", split_count]
    plan = build_process_workload(TDFERRY, "plan", *plan_flags, "--", *import_command, "--target-dir", "file://OUTPUT")
    publish = build_process_workload(TDFERRY, "publish", *plan_flags)

    plan_sample = plan(output_path)
    run_untimed(TDFERRY, "run-split", *plan_flags, "--split", ",".join(str(index) for index in range(split_count)))
    publish_sample = publish(output_path)
    return replace(publish_sample, seconds=plan_sample.seconds + publish_sample.seconds)


def measure_plan_and_publish(benchmark: Benchmark, _datasets: Sequence[Dataset]) -> Iterator[str]:
    """Compares 10,000 splits with 1,000, on a table of 200 rows. The target is linear growth."""
    with patch.dict(os.environ, TDFERRY_STANDIN_DIR=str(benchmark.create_directory("steps"))):
        execute_on_standin(f"CREATE TABLE few AS ({SOURCE_QUERY}) WITH DATA")
        samples = benchmark.measure_workloads(
            few_splits=partial(run_distributed_import, 1_000), many_splits=partial(run_distributed_import, 10_000)
        )

    few_splits = samples["few_splits"]
    many_splits = samples["many_splits"]
    yield format_row(
        "Planning and publishing 10,000 splits / 1,000",
        "",
        many_splits,
        few_splits,
        result=format_time_ratio(many_splits, few_splits, decimal_places=1),
        target="10×",
        meets_target=many_splits.seconds <= 10 * few_splits.seconds,
    )
