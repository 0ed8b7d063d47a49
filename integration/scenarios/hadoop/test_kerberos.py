"""Imports on a cluster with Kerberos, wire encryption, two NameNodes and a key server."""

import subprocess
import time
from contextlib import closing

import pytest

from harness import hdfs, teradata_types
from harness.hive import JavaClients
from harness.services import find_free_port
from harness.warehouse import Warehouse

WITHOUT_TICKET = {"KRB5CCNAME": "FILE:/nonexistent"}


@pytest.fixture
def warehouse(standin, kerberos_cluster, kerberos_java):
    """A new Hive database on the cluster with Kerberos."""
    return Warehouse(standin, kerberos_cluster, kerberos_java)


def obtain_ticket(warehouse, *kinit_flags):
    """Gets a ticket for etl in a new cache, and returns the environment that selects the cache."""
    environment = {"KRB5CCNAME": f"FILE:{warehouse.teradata.directory}/ticket"}
    command = ["kinit", "-kt", warehouse.cluster.home / "etl.keytab", *kinit_flags, "etl"]
    subprocess.run(command, env=warehouse.teradata.environment | environment, check=True)
    return environment


def write_token_file(warehouse, token_file):
    """Writes delegation tokens of etl for HDFS and the metastore, as Oozie does for a job."""
    fetch_command = hdfs.build_tool_command(warehouse.cluster.services, "fetchdt", str(token_file))
    subprocess.run(fetch_command, env=warehouse.teradata.environment, check=True, capture_output=True)

    with closing(JavaClients(warehouse.cluster, "etl")) as etl_clients:
        encoded_token = etl_clients.connect_to_metastore(warehouse.metastore.uri).get_delegation_token("etl", "etl")

    java = warehouse.java
    metastore_token = java.hadoop.security.token.Token()
    metastore_token.decodeFromUrlString(encoded_token)
    metastore_token.setService(java.hadoop.io.Text("HCatTokenSignature"))

    token_path = java.build_path(f"file://{token_file}")
    credentials = java.hadoop.security.Credentials.readTokenStorageFile(token_path, java.conf)
    credentials.addToken(java.hadoop.io.Text("HCat Token"), metastore_token)
    credentials.writeTokenStorageFile(token_path, java.conf)


def test_import_writes_every_type_into_encryption_zone(standin, warehouse):
    warehouse.create_encryption_zone(warehouse.directory)
    source = teradata_types.create_table(standin)

    for flags in [[], ["--hive-overwrite"]]:
        warehouse.import_table(source, "--as-orcfile", "--partition-by", "i2", *flags)
        assert warehouse.read_type_columns() == teradata_types.build_expected_columns()

    assert warehouse.get_table().getOwner() == "etl"
    assert warehouse.java.list_directory(f"{warehouse.directory}/.Trash") == ["etl"]


def test_keytab_authenticates_without_ticket(standin, warehouse):
    keytab_flags = ["--kerberos-keytab", warehouse.cluster.home / "etl.keytab"]

    warehouse.import_table(standin.create_numbered_table(2), *keytab_flags, **WITHOUT_TICKET)
    assert warehouse.read_ids() == [1, 2]

    source = standin.create_numbered_table(1)
    directory_flags = ["--table", source, "--target-dir", warehouse.database]
    warehouse.run_import(*directory_flags, *keytab_flags, "--kerberos-principal", "etl", **WITHOUT_TICKET)
    assert warehouse.read_text_ids(f"/user/etl/{warehouse.database}") == [1]

    error = warehouse.assert_import_fails(source, *keytab_flags, "--kerberos-principal", "other")
    assert "cannot log in to Kerberos" in error


def test_delegation_tokens_authenticate_without_ticket(standin, warehouse):
    source = standin.create_numbered_table(2)
    token_file = standin.directory / "tokens"
    write_token_file(warehouse, token_file)

    environment = WITHOUT_TICKET | {"HADOOP_TOKEN_FILE_LOCATION": str(token_file)}
    warehouse.import_table(source, "--partition-by", "note", **environment)

    assert warehouse.read_ids() == [1, 2]
    assert warehouse.get_table().getOwner() == "etl"


def test_each_access_failure_logs_one_specific_error(standin, warehouse):
    source = standin.create_numbered_table(2)
    warehouse.import_table(source)

    error = warehouse.assert_import_fails(source, **WITHOUT_TICKET)
    assert "no valid Kerberos ticket" in error
    assert "Run kinit" in error

    with_expired_ticket = obtain_ticket(warehouse, "-l", "1s")
    time.sleep(2)
    error = warehouse.assert_import_fails(source, **with_expired_ticket)
    assert "expired" in error
    assert "Run kinit" in error

    unreachable_uri = f"thrift://localhost:{find_free_port()}"
    assert "is reachable" in warehouse.assert_import_fails(source, "--metastore", unreachable_uri, exit_code=75)

    without_sasl = warehouse.override_site_file("hive-site.xml", {"hive.metastore.sasl.enabled": "false"})
    assert "sasl.enabled" in warehouse.assert_import_fails(source, exit_code=75, **without_sasl)

    warehouse.java.file_system.setOwner(warehouse.java.build_path(f"{warehouse.directory}/t"), "hive", "hive")
    warehouse.set_permission(warehouse.directory, "755")
    assert "Permission denied: user=etl" in warehouse.assert_import_fails(source)


def test_import_succeeds_after_ticket_expiry_and_namenode_failover(standin, warehouse):
    source = standin.create_numbered_table(3)
    resume_file = standin.directory / "resume"
    environment = obtain_ticket(warehouse, "-l", "4s", "-r", "1h")
    environment["TDFERRY_STANDIN_FAULTS"] = f"at=fetch,match=note,do=drop,until={resume_file}"
    job = standin.start_command("import", "--table", source, "-m1", *warehouse.build_import_flags(), **environment)
    while "Reading" not in job.stderr.readline():
        assert job.poll() is None

    hdfs.run_tool(warehouse.cluster.services, "haadmin", "-transitionToStandby", "nn1")
    hdfs.run_tool(warehouse.cluster.services, "haadmin", "-transitionToActive", "nn2")
    time.sleep(6)
    resume_file.touch()

    _, stderr = job.communicate()
    assert job.returncode == 0, stderr
    assert warehouse.read_ids() == [1, 2, 3]
