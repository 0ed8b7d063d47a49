"""Runs imports and exports with `--runner yarn` on a real ResourceManager and NodeManager."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import teradata_types, yarn
from harness.polling import wait_until
from harness.sql import generate_unique_name
from harness.warehouse import Warehouse

PASSWORD = "n0t-in-any-log"
ROW_COUNT = 40_000


def list_process_directories():
    """Returns the /proc directory of every process."""
    return list(Path("/proc").glob("[0-9]*"))


def remove_hyphens(content):
    """Removes plain and percent-encoded hyphens, so that a search finds PASSWORD in either form."""
    return content.replace(b"%2D", b"").replace(b"-", b"")


class YarnWarehouse(Warehouse):
    """A warehouse that can run jobs on YARN, and pause, inspect and kill their tasks."""

    def __init__(self, standin, cluster, java):
        super().__init__(standin, cluster, java)
        standin.environment["HADOOP_HOME"] = str(cluster.home)
        # Paused tasks continue when this file exists.
        self.resume_file = standin.directory / "resume"

    def build_yarn_flags(self, faults=""):
        """Returns the flags that run a job on YARN, with this test's stand-in and `faults` in its tasks."""
        task_environment = {
            name: value for name, value in self.teradata.environment.items() if name.startswith("TDFERRY_STANDIN")
        }
        task_environment["TDFERRY_STANDIN_FAULTS"] = faults
        password_file = self.teradata.write_input_file(PASSWORD)

        flags = [f"-Dmapreduce.map.env.{name}={value}" for name, value in task_environment.items()]
        flags += ["--runner", "yarn", "--username", "me", "--password-file", f"file://{password_file}"]
        return flags

    def list_applications(self, states):
        """Returns the output of `yarn application -list` for the applications in `states`."""
        command = [self.cluster.home / "bin" / "yarn", "application", "-list", "-appStates", states]
        return subprocess.run(command, env=self.teradata.environment, capture_output=True, text=True, check=True).stdout

    def find_tasks(self):
        """Returns the /proc directories of the tasks that use this test's stand-in."""
        tasks = []
        for process in list_process_directories():
            with contextlib.suppress(OSError):
                uses_standin = bytes(self.teradata.request_log) in (process / "environ").read_bytes()
                if uses_standin and b"yarn-task" in (process / "cmdline").read_bytes():
                    tasks.append(process)
        return tasks

    def count_paused_calls(self):
        """Returns the number of database calls that have paused since `start_paused_job`."""
        return self.teradata.request_log.read_text().count("waiting\n")

    def start_paused_job(self, command, fault_point, *flags):
        """Starts a job with two mappers, and returns its process when both have paused at `fault_point`."""
        self.teradata.drain_request_log()
        yarn_flags = self.build_yarn_flags(f"{fault_point},until={self.resume_file},do=drop")
        job = self.teradata.start_command(command, *yarn_flags, "-m2", *flags)

        wait_until(lambda: self.count_paused_calls() == 2 or job.poll() is not None)
        assert job.poll() is None, job.communicate()
        return job

    def finish_with_killed_and_duplicate_tasks(self, job):
        """Repeats both splits of a paused job outside YARN, kills one task, and asserts that `job` succeeds."""
        killed_task, surviving_task = self.find_tasks()
        self.assert_password_is_hidden()

        variables = (surviving_task / "environ").read_text().split("\0")
        duplicate_task = subprocess.Popen(
            ["./tdferry", "yarn-task"],
            env=dict(variable.split("=", 1) for variable in variables if variable),
            cwd=(surviving_task / "cwd").readlink(),
            stdin=subprocess.PIPE,
        )
        duplicate_task.stdin.write(b"0 1\n")
        duplicate_task.stdin.close()
        wait_until(lambda: self.count_paused_calls() >= 3)

        os.kill(int(killed_task.name), signal.SIGKILL)
        self.resume_file.touch()
        _, stderr = job.communicate(timeout=200)
        duplicate_task.wait()

        assert job.returncode == 0, stderr
        assert PASSWORD not in stderr, stderr
        self.assert_password_is_hidden()

    def assert_password_is_hidden(self):
        """Asserts that PASSWORD is in no command line, environment, log or container file other than token files."""
        paths = []
        for directory_name in ["containers", "container-logs", "run"]:
            for path in (self.cluster.home / directory_name).rglob("*"):
                if "tokens" not in path.name and path.suffix != ".jar":
                    paths.append(path)
        for process in list_process_directories():
            paths += [process / "cmdline", process / "environ"]

        searched_names = set()
        for path in paths:
            with contextlib.suppress(OSError):
                assert remove_hyphens(PASSWORD.encode()) not in remove_hyphens(path.read_bytes()), path
                searched_names.add(path.name)

        assert searched_names >= {"syslog", "cmdline"}
        if self.find_tasks():
            assert searched_names >= {"job.xml", "launch_container.sh"}


@pytest.fixture
def warehouse(standin, cluster, java):
    """A new Hive database on the cluster without Kerberos."""
    return YarnWarehouse(standin, cluster, java)


@pytest.fixture
def kerberos_warehouse(standin, kerberos_cluster, kerberos_java):
    """A new Hive database on the cluster with Kerberos."""
    return YarnWarehouse(standin, kerberos_cluster, kerberos_java)


@pytest.mark.parametrize("fixture_name", ["warehouse", "kerberos_warehouse"], ids=["simple", "kerberos"])
def test_killed_and_duplicate_tasks_commit_each_row_once(request, standin, fixture_name):
    warehouse = request.getfixturevalue(fixture_name)
    source = standin.create_numbered_table(ROW_COUNT)
    target = standin.create_table("id INTEGER, note VARCHAR(20)")

    import_flags = ["--table", source, *warehouse.build_import_flags(), "--as-orcfile"]
    job = warehouse.start_paused_job("import", f"at=fetch,match={source},rows=5000", *import_flags)
    warehouse.finish_with_killed_and_duplicate_tasks(job)
    assert warehouse.read_ids() == list(range(1, ROW_COUNT + 1))

    warehouse.resume_file.unlink()
    export_flags = ["--table", target, "--hive-table", warehouse.qualify_name()]
    job = warehouse.start_paused_job("export", "at=executed,match=INSERT", *export_flags)
    warehouse.finish_with_killed_and_duplicate_tasks(job)
    assert standin.read_rows(target) == standin.read_rows(source)
    assert standin.list_staging_tables() == []


def test_every_type_round_trips_in_named_queue(standin, warehouse):
    source = teradata_types.create_table(standin)
    target = standin.create_empty_copy(source)
    job_name = generate_unique_name("nightly")
    flags = ["-Dmapreduce.job.queuename=etl", "--mapreduce-job-name", job_name, *warehouse.build_yarn_flags(), "-m2"]

    warehouse.import_table(source, *flags, "--as-parquetfile", "--partition-by", "i1")
    assert warehouse.read_type_columns() == teradata_types.build_expected_columns()

    flags += ["--streaming-jar", yarn.find_streaming_jar()]
    standin.run_export(target, None, *flags, "--hive-table", warehouse.qualify_name())
    assert standin.read_rows(target) == standin.read_rows(source)

    queues = [line.split()[4] for line in warehouse.list_applications("ALL").splitlines() if job_name in line]
    assert queues == ["root.etl", "root.etl"]


def test_keytab_authenticates_without_ticket(standin, kerberos_warehouse):
    flags = [*kerberos_warehouse.build_yarn_flags(), "-m1"]
    flags += ["--kerberos-keytab", kerberos_warehouse.cluster.home / "etl.keytab"]

    kerberos_warehouse.import_table(standin.create_numbered_table(9), *flags, KRB5CCNAME="FILE:/nonexistent")

    assert kerberos_warehouse.read_ids() == list(range(1, 10))


def test_import_into_encryption_zone_fails_and_suggests_local_runner(standin, kerberos_warehouse):
    kerberos_warehouse.create_encryption_zone(kerberos_warehouse.directory)
    flags = [*kerberos_warehouse.build_yarn_flags(), "-m1"]

    assert "--runner local" in kerberos_warehouse.assert_import_fails(standin.create_numbered_table(9), *flags)


def test_concurrent_tasks_do_not_exceed_mapper_count(standin, warehouse):
    flags = ["--table", standin.create_numbered_table(30), "--splits", 3, *warehouse.build_import_flags()]

    job = warehouse.start_paused_job("import", "at=fetch", *flags)
    assert len(warehouse.find_tasks()) == 2

    warehouse.resume_file.touch()
    _, stderr = job.communicate()
    assert "3 YARN task(s), 2 at a time" in stderr
    assert warehouse.read_ids() == list(range(1, 31))


def test_task_error_is_reported_with_its_split(standin, warehouse):
    flags = [*warehouse.build_yarn_flags("at=fetch,do=2646,times=9"), "-m1"]

    error = warehouse.assert_import_fails(standin.create_numbered_table(9), *flags)

    assert "2646" in error
    assert "split 0" in error


def test_unknown_queue_is_named_in_error(standin, warehouse):
    flags = ["-Dmapreduce.job.queuename=nowhere", *warehouse.build_yarn_flags()]

    assert "nowhere" in warehouse.assert_import_fails(standin.create_numbered_table(9), *flags)


def test_sigint_kills_application_and_changes_nothing(standin, warehouse):
    state_before = warehouse.snapshot_state()
    job_name = generate_unique_name("job")
    flags = ["--table", standin.create_numbered_table(9), *warehouse.build_import_flags()]
    job = warehouse.start_paused_job("import", "at=fetch", *flags, "--mapreduce-job-name", job_name)

    job.send_signal(signal.SIGINT)
    job.communicate()

    assert job.returncode == 1
    assert job_name in warehouse.list_applications("KILLED")
    wait_until(lambda: not warehouse.find_tasks())
    assert warehouse.snapshot_state() == state_before


def test_doctor_checks_odbc_driver_on_nodes(standin, warehouse):
    assert "tasks ran on 1 of 1 node(s)" in standin.run_command("doctor", *warehouse.build_yarn_flags()).stdout

    output = standin.run_command("doctor", *warehouse.build_yarn_flags("at=logon,do=8017"), exit_code=1).stdout
    assert "Driver on" in output
    assert "8017" in output
