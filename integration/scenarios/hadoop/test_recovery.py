"""Injects a fault at each request to the NameNode and the metastore, then reruns the import without a run id."""

import itertools
import os
import re
from urllib.parse import urlsplit

import pytest

from harness.proxy import ProxyFault

FAULT_NAMES = ["lost request", "lost reply", "SIGKILL"]


def generate_cases():
    """Yields `(request_index, fault_name)` indefinitely.

    Every fault at every request takes minutes, so each request gets one fault unless TDFERRY_FULL_SWEEP is set.
    """
    for request_index in itertools.count():
        for fault_index, fault_name in enumerate(FAULT_NAMES):
            if os.environ.get("TDFERRY_FULL_SWEEP") or (request_index + fault_index) % len(FAULT_NAMES) == 0:
                yield request_index, fault_name


def run_import_with_fault(standin, fault_proxy, flags, request_index, fault_name):
    """Runs an import with a fault scheduled in the proxy. Returns its exit code, standard output and standard error."""

    def kill_job():
        job.kill()

    fault = ProxyFault.DROP_REPLY if fault_name == "lost reply" else ProxyFault.DROP_REQUEST
    fault_proxy.schedule_fault(request_index, fault, kill_job if fault_name == "SIGKILL" else None)
    job = standin.start_command("import", *flags)
    stdout, stderr = job.communicate()
    return job.returncode, stdout, stderr


def rerun_import(standin, flags, context):
    """Runs the import again. If the error requests the previous attempt's run id, retries with that run id."""
    job = standin.start_command("import", *flags)
    _, stderr = job.communicate()
    if job.returncode != 0:
        hint = re.search(r"If this command is a retry of that run, add (--run-id) (\S+)", stderr)
        assert hint, f"{context}: {stderr}"
        standin.run_command("import", *flags, *hint.groups())


@pytest.mark.parametrize(
    ("table_exists", "mode_flags", "expected_ids"),
    [
        (False, ["--partition-by", "k"], [3, 4]),
        (True, [], [1, 2, 3, 4]),
        (True, ["--partition-by", "k", "--hive-overwrite"], [1, 3, 4]),
    ],
    ids=["create", "append", "overwrite"],
)
def test_recovery_from_fault_at_each_request_commits_rows_once(
    standin, standin_warehouse, fault_proxy, table_exists, mode_flags, expected_ids
):
    warehouse = standin_warehouse
    namenode_port = fault_proxy.start_relay(urlsplit(warehouse.hdfs_uri).port)
    metastore_port = fault_proxy.start_relay(urlsplit(warehouse.metastore.uri).port)
    old_source = standin.create_table("id INTEGER, k INTEGER", ["1, 1", "2, 2"])
    new_source = standin.create_table("id INTEGER, k INTEGER", ["3, 2", "4, 3"])

    for case_index, (request_index, fault_name) in enumerate(generate_cases()):
        context = f"{fault_name} at request {request_index}"
        table = f"t{case_index}"
        target_flags = [*warehouse.build_import_flags(table), *mode_flags, "-m1"]
        target_flags += ["--external-table-dir", f"hdfs://localhost:{namenode_port}{warehouse.directory}/{table}"]
        target_flags += ["--metastore", f"thrift://localhost:{metastore_port}"]
        if table_exists:
            standin.run_command("import", "--table", old_source, *target_flags)

        flags = ["--table", new_source, *target_flags]
        exit_code, stdout, stderr = run_import_with_fault(standin, fault_proxy, flags, request_index, fault_name)
        has_fired = fault_proxy.has_fired
        fault_proxy.cancel_fault()
        assert "panicked" not in stderr, context

        if exit_code in [1, 75] and "has committed" not in stderr:
            if table_exists:
                assert warehouse.read_ids(table) == [1, 2], f"{context}: {stderr}"
            else:
                assert table not in warehouse.list_tables(), f"{context}: {stderr}"

        # A job that has printed its summary is complete, even if it is killed during clean-up.
        if "Imported" not in stdout:
            rerun_import(standin, flags, context)
            assert f"_tdferry.{table}" not in warehouse.java.list_directory(warehouse.directory), context
        assert warehouse.read_ids(table) == expected_ids, context

        # The first fault that does not fire is past the job's last request.
        if not has_fired:
            assert request_index > 30
            break
