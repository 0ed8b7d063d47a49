"""The fault sweep on HDFS and a metastore, with faults in their requests and in the DataNode.

Hive's own classes read the target tables.
"""

import contextlib
import math
from functools import partial
from urllib.parse import urlsplit

import pytest
from py4j.protocol import Py4JError

from harness import hdfs
from harness.fault_injection import (
    APPENDED_IDS,
    FRACTIONS,
    MERGE_FLAGS,
    MERGED_IDS,
    NEW_IDS,
    ROUND_COUNT,
    FaultSweep,
    FaultType,
)
from harness.proxy import ProxyFault
from harness.sql import generate_unique_name

# Each job name maps to the job's flags and the expected ids. The name starts with the command.
JOBS = {
    "import: Hive append": ([], APPENDED_IDS),
    "import: Hive partitions replaced": (["--partition-by", "k", "--hive-overwrite"], list(NEW_IDS)),
    "import: Hive merge": (MERGE_FLAGS, MERGED_IDS),
    "export: from Hive": ([], APPENDED_IDS),
}
# A DataNode takes seconds to restart.
MAX_OUTAGE_COUNT = 8
# The value of HdfsConstants.QUOTA_DONT_SET.
QUOTA_UNCHANGED = 2**63 - 1


class HdfsSweep(FaultSweep):
    """The sweep of one of JOBS, which reaches the NameNode and the metastore through `fault_proxy`."""

    def __init__(self, warehouse, fault_proxy, job_name, job_flags):
        super().__init__(warehouse.teradata)
        self.warehouse = warehouse
        self.fault_proxy = fault_proxy
        self.command = job_name.split(":")[0]
        self.job_flags = job_flags
        self.namenode_port = fault_proxy.start_relay(urlsplit(warehouse.hdfs_uri).port)
        self.metastore_port = fault_proxy.start_relay(urlsplit(warehouse.metastore.uri).port)

    def prepare_job(self, retry_count):
        self.hive_table = generate_unique_name("t")
        self.target_table = self.create_old_table()
        self.parent_directory = f"{self.warehouse.directory}/{self.hive_table}"
        metastore_flags = ["--metastore", f"thrift://localhost:{self.metastore_port}"]
        location = f"hdfs://localhost:{self.namenode_port}{self.parent_directory}/t"
        table_flags = [*self.warehouse.build_import_flags(self.hive_table), "--external-table-dir", location]
        run_flags = [*metastore_flags, "-m2", "--run-id", "tonight", "--retries", retry_count]

        if self.command == "export":
            self.standin.run_command("import", *self.new_import_flags, *table_flags, *metastore_flags)
            source_flags = ["--hive-table", self.warehouse.qualify_name(self.hive_table)]
            return [["export", "--table", self.target_table, *source_flags, *run_flags]]

        initial_flags = [] if self.job_flags == MERGE_FLAGS else self.job_flags
        self.standin.run_command("import", *self.old_import_flags, *table_flags, *metastore_flags, *initial_flags)
        return [["import", *self.new_import_flags, *table_flags, *self.job_flags, *run_flags]]

    def discover_fault_types(self, job):
        self.fault_proxy.cancel_fault()
        fault_types = super().discover_fault_types(job)
        request_indices = range(self.fault_proxy.request_count)
        outage_indices = request_indices[:: math.ceil(len(request_indices) / MAX_OUTAGE_COUNT)]

        drop_request = partial(self.inject_proxy_fault, ProxyFault.DROP_REQUEST, None)
        drop_reply = partial(self.inject_proxy_fault, ProxyFault.DROP_REPLY, None)
        kill_job = partial(self.inject_proxy_fault, ProxyFault.DROP_REPLY, lambda: self.processes[0].kill())
        services = self.warehouse.cluster.services
        stop_datanode = partial(
            self.inject_proxy_fault, ProxyFault.DELAY_REQUEST, lambda: services.stop_server("datanode")
        )
        return [
            *fault_types,
            FaultType("lost Hadoop request", request_indices, drop_request),
            FaultType("lost Hadoop reply", request_indices, drop_reply),
            FaultType("SIGKILL at a Hadoop request", request_indices, kill_job),
            FaultType("DataNode outage", outage_indices, stop_datanode),
        ]

    def inject_proxy_fault(self, fault, on_fault, job, request_index):
        """Runs `job` with `fault` at `request_index`, and restarts a stopped DataNode. Returns whether it fired."""
        self.fault_proxy.schedule_fault(request_index, fault, on_fault)
        self.run_attempt(job)
        has_fired = self.fault_proxy.has_fired
        self.fault_proxy.cancel_fault()

        services = self.warehouse.cluster.services
        if services.get_pid("datanode") is None:
            hdfs.start_datanode(services)
            services.wait_until_ready("datanode", self.can_write)
        return has_fired

    def can_write(self):
        """Returns whether a write succeeds. The NameNode's report lists a dead DataNode as live for ten minutes."""
        with contextlib.suppress(Py4JError):
            self.warehouse.java.write_file(f"{self.warehouse.directory}/{generate_unique_name('probe')}", b"x")
            return True
        return False

    def build_full_disk_fault(self):
        # An export writes nothing to HDFS, so its fault is a full local disk.
        if self.command == "export":
            return super().build_full_disk_fault()
        return FaultType("exceeded quota", FRACTIONS, self.inject_name_quota)

    def inject_name_quota(self, job, fraction):
        """Runs `job` under a name quota, and returns whether it failed. A space quota would count whole blocks."""
        file_system = self.warehouse.java.file_system
        path = self.warehouse.java.build_path(self.parent_directory)
        name_count = file_system.getContentSummary(path).getFileAndDirectoryCount()
        file_system.setQuota(path, name_count + int(20 * fraction), QUOTA_UNCHANGED)
        has_succeeded = self.run_attempt(job)
        file_system.setQuota(path, -1, QUOTA_UNCHANGED)
        return not has_succeeded

    def read_target_ids(self):
        if self.command == "export":
            return self.standin.read_ids(self.target_table)
        return self.warehouse.read_ids(self.hive_table)

    def list_leftover_files(self):
        return [name for name in self.warehouse.java.list_directory(self.parent_directory) if name != "t"]


@pytest.mark.parametrize("job_name", JOBS)
def test_rerun_after_fault_commits_each_row_once(standin_warehouse, fault_proxy, job_name):
    job_flags, expected_ids = JOBS[job_name]
    sweep = HdfsSweep(standin_warehouse, fault_proxy, job_name, job_flags)

    sweep.run_sweep(job_name, expected_ids, round_count=math.ceil(ROUND_COUNT / 2))
