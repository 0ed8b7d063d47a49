"""Injects faults into a job at seeded points, reruns the job after each, and checks the target."""

import errno
import os
import random
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import teradata_odbc
from .databases import TeradataDatabase
from .sql import generate_unique_name

# The number of times that each fault type fires. No point is used twice, so a large value covers every point.
ROUND_COUNT = int(os.environ.get("TDFERRY_SWEEP_ROUNDS", 2))
# The injection points of the faults that depend on a delay or a size limit.
FRACTIONS = [step / 20 for step in range(20)]
ATTEMPT_TIMEOUT_SECONDS = 200
SQLITE_WRITE_ERROR = "disk I/O error"

# The target starts with OLD_IDS, and the job loads NEW_IDS.
OLD_IDS = range(1, 301)
NEW_IDS = range(201, 3001)
APPENDED_IDS = sorted([*OLD_IDS, *NEW_IDS])
MERGED_IDS = sorted({*OLD_IDS, *NEW_IDS})
MERGE_FLAGS = ["--incremental", "append", "--check-column", "id", "--last-value", "0", "--merge-key", "id"]

type Job = Sequence[Sequence[object]]
"""The tdferry command lines of a job, in execution order."""


@dataclass
class FaultType:
    """A fault type and its injection points."""

    name: str
    points: Sequence[Any]
    inject: Callable[[Job, Any], bool]
    """Runs the job with the fault at one point, and returns whether the fault fired."""
    must_fire: bool = True
    """False if whether the fault fires depends on a race."""


class FaultSweep(ABC):
    """The sweep of one job type on the stand-in. A subclass defines the job and reads its target."""

    def __init__(self, standin: TeradataDatabase) -> None:
        self.standin = standin
        # The processes of the command that `run_attempt` started last.
        self.processes: list[subprocess.Popen[str]] = []
        self.last_stderr = ""
        self.source_table = generate_unique_name("source")
        numbered_table = standin.create_numbered_table(NEW_IDS[-1])
        standin.create_object(self.source_table, f"AS (SELECT id, note, id MOD 3 AS k FROM {numbered_table}) WITH DATA")
        self.old_import_flags = self.build_import_flags(OLD_IDS)
        self.new_import_flags = self.build_import_flags(NEW_IDS)

    @abstractmethod
    def prepare_job(self, retry_count: int) -> Job:
        """Creates a new target with OLD_IDS, and returns a job that loads NEW_IDS with `--retries retry_count`."""

    @abstractmethod
    def read_target_ids(self) -> list[int]:
        """Returns the sorted ids in the target of the last prepared job."""

    @abstractmethod
    def list_leftover_files(self) -> Sequence[object]:
        """Returns the staging and lock files that remain from the last prepared job."""

    def build_import_flags(self, ids: range) -> list[str]:
        """Returns the flags that import the source rows with `ids` as ORC."""
        return ["--table", self.source_table, "--where", f"id BETWEEN {ids[0]} AND {ids[-1]}", "--as-orcfile"]

    def create_old_table(self) -> str:
        """Creates a table that holds the source rows with OLD_IDS, and returns its name."""
        table = generate_unique_name("t")
        self.standin.create_object(table, f"AS (SELECT * FROM {self.source_table} WHERE id < {OLD_IDS.stop}) WITH DATA")
        return table

    def run_attempt(
        self, job: Job, process_count: int = 1, after_start: Callable[[], object] | None = None, **options: Any
    ) -> bool:
        """Runs each command of `job` in `process_count` processes until one fails. Returns whether all succeeded."""
        for command_line in job:
            self.processes = [self.standin.start_command(*command_line, **options) for _ in range(process_count)]
            if after_start:
                after_start()
            for process in self.processes:
                _, self.last_stderr = process.communicate(timeout=ATTEMPT_TIMEOUT_SECONDS)
                assert "panicked" not in self.last_stderr, self.last_stderr
            if any(process.returncode != 0 for process in self.processes):
                return False
        return True

    def discover_fault_types(self, job: Job) -> list[FaultType]:
        """Runs `job` without a fault to count its database calls, and returns the fault types to inject."""
        self.standin.drain_request_log()
        start_time = time.monotonic()
        assert self.run_attempt(job), f"expected the job to succeed without fault injection: {job}"
        command_seconds = (time.monotonic() - start_time) / len(job)

        log_lines = self.standin.drain_request_log()
        logon_count = sum(line.startswith("logon") for line in log_lines)
        request_count = len(log_lines) - logon_count
        points_before_call = [
            *(f"at=execute,skip={index}" for index in range(request_count)),
            *(f"at=logon,skip={index}" for index in range(logon_count)),
            *(f"at=fetch,match=id,rows=99,skip={index}" for index in range(4)),
            "at=commit",
        ]
        points_after_call = [*(f"at=executed,skip={index}" for index in range(request_count)), "at=committed"]

        drop_session = partial(self.inject_standin_fault, "drop")
        exit_process = partial(self.inject_standin_fault, "kill")
        return [
            FaultType("lost session", points_before_call, drop_session),
            FaultType("lost reply", points_after_call, drop_session),
            FaultType("exit at a database call", points_before_call + points_after_call, exit_process),
            FaultType("SIGKILL", FRACTIONS, partial(self.inject_sigkill, command_seconds)),
            self.build_full_disk_fault(),
            FaultType("concurrent run", FRACTIONS, self.inject_concurrent_run, must_fire=False),
        ]

    def build_full_disk_fault(self) -> FaultType:
        """Returns the fault type that makes writes fail."""
        return FaultType("full disk", FRACTIONS, self.inject_file_size_limit)

    def inject_standin_fault(self, action: str, job: Job, point: str) -> bool:
        """Makes the stand-in perform `action` at `point`. Returns whether the stand-in logged the fault."""
        self.standin.drain_request_log()
        # A fault with `until` logs "waiting" when it fires. The file exists, so the call does not block.
        self.run_attempt(job, TDFERRY_STANDIN_FAULTS=f"{point},do={action},until={os.devnull}")
        return "waiting" in self.standin.drain_request_log()

    def inject_sigkill(self, command_seconds: float, job: Job, fraction: float) -> bool:
        """Sends SIGKILL after `fraction` of `command_seconds`. Returns whether the signal terminated a process."""

        def kill_after_delay() -> None:
            time.sleep(command_seconds * fraction)
            self.processes[0].kill()

        self.run_attempt(job, after_start=kill_after_delay)
        return self.processes[0].returncode == -signal.SIGKILL

    def inject_file_size_limit(self, job: Job, fraction: float) -> bool:
        """Limits files to between 100 and 2,500 bytes. Returns whether a write failed after the logon."""
        # The limit also applies to the stand-in, where the first session creates SQLite's shared-memory file. Without
        # another session that keeps that file open, the job would fail at logon, before it writes anything.
        with self.standin.open_connection() as connection:
            teradata_odbc.list_tables(connection)
            self.standin.drain_request_log()
            self.run_attempt(job, wrapper=["prlimit", f"--fsize={100 + int(2400 * fraction)}"])

        has_logged_on = any(not line.startswith("logon") for line in self.standin.drain_request_log())
        has_file_write_failed = os.strerror(errno.EFBIG) in self.last_stderr
        has_database_write_failed = has_logged_on and SQLITE_WRITE_ERROR in self.last_stderr
        return has_file_write_failed or has_database_write_failed

    def inject_concurrent_run(self, job: Job, _point: float) -> bool:
        """Runs each command in two processes at once. Returns whether either failed."""
        return not self.run_attempt(job, process_count=2)

    def rerun_job(self, job: Job) -> None:
        """Runs `job` without a fault, and asserts that it succeeds."""
        for command_line in job:
            result = self.standin.run_command(*command_line)
            # `plan` prints a split count of 0 if the earlier attempt committed. No step follows in that case.
            if result.stdout == "0\n":
                return

    def run_sweep(self, job_name: str, expected_ids: list[int], round_count: int = ROUND_COUNT) -> None:
        """Injects each fault type until it has fired `round_count` times or its points are exhausted.

        A point does not fire if the job makes fewer calls of that type in one process. The rerun is checked regardless.
        """
        rng = random.Random(job_name)
        print(f"\n{job_name}")
        for fault_type in self.discover_fault_types(self.prepare_job(retry_count=0)):
            injected_count = 0
            fired_count = 0
            for point in rng.sample(fault_type.points, len(fault_type.points)):
                job = self.prepare_job(retry_count=rng.randrange(2))
                injected_count += 1
                if fault_type.inject(job, point):
                    fired_count += 1
                self.rerun_job(job)
                self.assert_target_is_complete(expected_ids, f"{job_name}: {fault_type.name} at {point}")

                completed_round_count = fired_count if fault_type.must_fire else injected_count
                if completed_round_count == round_count:
                    break

            print(f"  {fault_type.name}: {injected_count} injected, {fired_count} fired")
            if fault_type.must_fire:
                assert fired_count > 0, f"{job_name}: {fault_type.name} fired at none of {injected_count} points"

    def assert_target_is_complete(self, expected_ids: list[int], context: str) -> None:
        """Asserts that the target has exactly `expected_ids`, and that no staging table or file remains."""
        staging_tables = [table for table in self.standin.list_staging_tables() if table != "tdferry_runs"]
        assert self.read_target_ids() == expected_ids, f"{context}: the target's ids differ from expected_ids"
        assert not staging_tables, f"{context}: staging tables remain: {staging_tables}"
        assert not self.list_leftover_files(), f"{context}: files remain: {self.list_leftover_files()}"
