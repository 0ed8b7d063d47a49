"""Measures the time, memory and output size of workloads."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

MIB = 1 << 20


@dataclass(frozen=True)
class Sample:
    """The result of a measurement. A field that was not measured is 0."""

    seconds: float
    output_bytes: int = 0
    peak_mib: float = 0
    server_cpu_seconds: float = 0
    cpu_seconds: float = 0


# A function that runs one measurement with an output path as its argument, and returns the `Sample`.
type Workload = Callable[[Path], Sample]


@dataclass(frozen=True)
class Benchmark:
    """Runs workloads `round_count` times each, with temporary files under `scratch_directory`."""

    round_count: int
    scratch_directory: Path

    def create_directory(self, name: str) -> Path:
        """Creates the directory `name`, which exists until all benchmarks have finished."""
        directory = self.scratch_directory / name
        directory.mkdir()
        return directory

    def measure_workloads(self, **workloads: Workload) -> dict[str, Sample]:
        """Returns a summary of each workload. Runs are interleaved, so CPU speed drift affects all equally."""
        run_directory = self.scratch_directory / "run"
        samples: dict[str, list[Sample]] = {name: [] for name in workloads}
        for _ in range(self.round_count):
            for name, workload in workloads.items():
                run_directory.mkdir()
                samples[name].append(workload(run_directory / "output"))
                shutil.rmtree(run_directory)
                os.sync()
        return {name: summarize_samples(samples[name]) for name in workloads}


def summarize_samples(samples: Sequence[Sample]) -> Sample:
    """Returns the median times, the highest peak memory and the first output size."""
    return Sample(
        seconds=statistics.median(sample.seconds for sample in samples),
        output_bytes=samples[0].output_bytes,
        peak_mib=max(sample.peak_mib for sample in samples),
        server_cpu_seconds=statistics.median(sample.server_cpu_seconds for sample in samples),
        cpu_seconds=statistics.median(sample.cpu_seconds for sample in samples),
    )


def get_total_size(path: Path) -> int:
    """Returns the size of a file, or of all files under a directory, or 0 if `path` does not exist."""
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def substitute_output_path(command: Sequence[object], output_path: Path) -> list[str]:
    """Returns `command` as strings, with `output_path` in place of each `OUTPUT`."""
    return [str(argument).replace("OUTPUT", str(output_path)) for argument in command]


def run_untimed(*command: object) -> str:
    """Runs a set-up command and returns its standard output."""
    arguments = [str(argument) for argument in command]
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def build_process_workload(*command: object) -> Workload:
    """Returns a workload that measures a whole process. `OUTPUT` in an argument stands for the output path."""

    def run_workload(output_path: Path) -> Sample:
        # GNU time measures the memory, because a child forked from this large process would inherit its peak.
        usage_path = output_path.with_name("usage")
        arguments = ["time", "-f%M %U %S", f"-o{usage_path}", *substitute_output_path(command, output_path)]

        start_time = time.perf_counter()
        result = subprocess.run(arguments, capture_output=True, text=True, cwd=output_path.parent)
        seconds = time.perf_counter() - start_time
        if result.returncode != 0:
            raise RuntimeError(f"{arguments} exited with code {result.returncode}:\n{result.stderr[-2000:]}")

        peak_kib, user_seconds, system_seconds = map(float, usage_path.read_text().split())
        return Sample(seconds, get_total_size(output_path), peak_kib / 1024, cpu_seconds=user_seconds + system_seconds)

    return run_workload


def build_self_timed_workload(*command: object) -> Workload:
    """Returns a workload for a process that prints its own time, without start-up, and its output size as JSON."""

    def run_workload(output_path: Path) -> Sample:
        result = json.loads(run_untimed(*substitute_output_path(command, output_path)))
        return Sample(result["seconds"], result["amount"])

    return run_workload


def build_pyarrow_workload(write: Callable[[pa.NativeFile], object]) -> Workload:
    """Returns a workload that times `write` on a stream that only counts bytes."""

    def run_workload(_output_path: Path) -> Sample:
        stream = pa.MockOutputStream()
        start_time = time.perf_counter()
        write(stream)
        return Sample(time.perf_counter() - start_time, stream.size())

    return run_workload


def read_cpu_seconds(pid: int) -> float:
    """Returns the user and system time that process `pid` has used."""
    fields_after_name = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()
    user_ticks, system_ticks = fields_after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def add_server_cpu_time(workload: Workload, server_pid: int) -> Workload:
    """Returns a workload that also measures the CPU time that a local server uses while `workload` runs."""

    def run_workload(output_path: Path) -> Sample:
        cpu_seconds_before = read_cpu_seconds(server_pid)
        sample = workload(output_path)
        return replace(sample, server_cpu_seconds=read_cpu_seconds(server_pid) - cpu_seconds_before)

    return run_workload


def add_row_count_check(workload: Workload, expected_row_count: int, drain_row_count: Callable[[], int]) -> Workload:
    """Returns a workload that also checks the rows written. `drain_row_count` counts them and empties the target."""

    def run_workload(output_path: Path) -> Sample:
        sample = workload(output_path)
        row_count = drain_row_count()
        if row_count != expected_row_count:
            raise RuntimeError(f"the target received {row_count} rows; expected {expected_row_count}")
        return sample

    return run_workload
