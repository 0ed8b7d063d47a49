"""Runs the tdferry binary in a test's private directory."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import TDFERRY
from .output_files import snapshot_directory
from .sql import generate_unique_name

COMMAND_TIMEOUT_SECONDS = 300
COMMANDS_WITHOUT_CONNECT_FLAG = ["job", "run", "merge", "tdch", "jar", "convert", "plan", "run-split", "publish"]
# Variables with these prefixes would configure tdferry for the developer's own cluster.
CLUSTER_VARIABLE_PREFIXES = ("HADOOP", "HIVE")


def extract_error_message(stderr: str) -> str:
    """Asserts that `stderr` has exactly one ERROR record, and returns the text from that record on."""
    assert stderr.count(" ERROR ") == 1, stderr
    return stderr.split(" ERROR ")[1]


class CommandRunner:
    """Runs tdferry with `directory` as its working directory, and with a home directory inside it.

    Methods that take `**options` pass them on to `run_command` and `start_command`.
    """

    last_result: subprocess.CompletedProcess[str]
    """The result of the last import or export."""
    report: dict[str, Any]
    """The JSON report of the last import or export."""

    def __init__(self, directory: Path, connect_string: str, environment: Mapping[str, str]) -> None:
        self.directory = directory
        self.connect_string = connect_string
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(CLUSTER_VARIABLE_PREFIXES)
        }
        self.environment |= environment
        self.environment["HOME"] = str(directory / "home")
        self.output_directory = directory / "out"
        self.output_directory.mkdir(exist_ok=True)

    def start_command(
        self,
        command: object,
        *flags: object,
        connect: str | None = None,
        wrapper: Sequence[str] = (),
        **environment: str,
    ) -> subprocess.Popen[str]:
        """Starts `tdferry COMMAND FLAGS` with its output piped.

        `connect` overrides the value of --connect, and an empty string omits the flag. `wrapper` is a command prefix
        such as `prlimit`. Other keyword arguments are environment variables.
        """
        arguments = [*wrapper, TDFERRY, command]
        if command not in COMMANDS_WITHOUT_CONNECT_FLAG and connect != "":
            arguments += ["--connect", connect or self.connect_string]
        arguments += flags
        return subprocess.Popen(
            [str(argument) for argument in arguments],
            env=self.environment | environment,
            cwd=self.directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run_command(
        self, command: object, *flags: object, exit_code: int = 0, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to completion, and asserts that it exits with `exit_code` and does not panic."""
        process = self.start_command(command, *flags, **options)
        try:
            stdout, stderr = process.communicate(timeout=COMMAND_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise
        assert process.returncode == exit_code, stderr
        assert "panicked" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, exit_code, stdout, stderr)

    def run_with_report(self, command: str, *flags: object, **options: Any) -> None:
        """Runs a command with --report, and sets `last_result` and `report`."""
        report_file = self.directory / "report.json"
        self.last_result = self.run_command(command, "--report", report_file, *flags, **options)
        self.report = json.loads(report_file.read_text())

    def run_import(self, *flags: object, target: Path | None = None, **options: Any) -> Path:
        """Imports into `target`, by default a new directory under `output_directory`, and returns that directory."""
        target = target or self.output_directory / generate_unique_name("t")
        self.run_with_report("import", "--target-dir", f"file://{target}", *flags, **options)
        return target

    def assert_import_fails(
        self, *flags: object, exit_code: int = 1, target: Path | None = None, **options: Any
    ) -> str:
        """Asserts that an import logs one error and leaves `output_directory` unchanged. Returns the error message."""
        files_before = snapshot_directory(self.output_directory)
        self.run_import(*flags, exit_code=exit_code, target=target or self.output_directory / "new" / "t", **options)
        assert snapshot_directory(self.output_directory) == files_before
        assert self.report["status"] == "failed"
        return extract_error_message(self.last_result.stderr)

    def run_export(self, table: str, source: Path | None, *flags: object, **options: Any) -> str:
        """Exports local path `source` into `table`, and returns `table`. `source` is None if `flags` specify it."""
        source_flags = ["--export-dir", f"file://{source}"] if source else []
        self.run_with_report("export", "--table", table, *source_flags, *flags, **options)
        assert self.report["rows_read"] == self.report["rows_written"] + self.report["rows_rejected"]
        return table

    def write_input_file(self, content: str | bytes, name: str = "rows.csv") -> Path:
        """Writes `content` to the relative path `name` in a new directory, and returns the file's path."""
        path = self.directory / generate_unique_name("in") / name
        path.parent.mkdir(parents=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
