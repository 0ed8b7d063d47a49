"""Fixtures for the scenarios that need the cluster of scripts/cluster.sh."""

from contextlib import closing

import pytest

from harness import metastore
from harness.cluster import CLUSTER_DIRECTORY, Cluster
from harness.hive import JavaClients
from harness.proxy import FaultProxy
from harness.sql import generate_unique_name
from harness.warehouse import Metastore, Warehouse, get_default_metastore

OLDER_HIVE_VERSIONS = ["4.0.0", "3.1.3", "2.3.10"]


@pytest.fixture(scope="session")
def cluster():
    """The running cluster. Skips the test if there is none."""
    cluster = Cluster(CLUSTER_DIRECTORY)
    if not cluster.is_running():
        pytest.skip("no cluster is running: see scripts/cluster.sh")
    return cluster


@pytest.fixture(scope="session")
def java(cluster):
    """The Java clients of `cluster`."""
    with closing(JavaClients(cluster)) as clients:
        yield clients


@pytest.fixture(scope="session")
def kerberos_cluster(cluster, tmp_path_factory):
    """A second cluster, with Kerberos and two NameNodes. It depends on `cluster` in order to be skipped with it."""
    kerberos_cluster = Cluster(tmp_path_factory.mktemp("kerberos"))
    kerberos_cluster.start(use_kerberos=True, use_high_availability=True)
    yield kerberos_cluster
    kerberos_cluster.stop()


@pytest.fixture(scope="session")
def kerberos_java(kerberos_cluster):
    """The Java clients of `kerberos_cluster`."""
    with closing(JavaClients(kerberos_cluster)) as clients:
        yield clients


@pytest.fixture(scope="session")
def start_metastore(cluster):
    """A function that starts another metastore on the HDFS of `cluster`, and returns it as a `Metastore`."""
    hdfs_uri = cluster.get_client_environment()["TDFERRY_TEST_HDFS"]
    server_names = []

    def start_server(version, extra_properties=None):
        name = generate_unique_name("metastore")
        server_names.append(name)
        properties = metastore.start_metastore(
            cluster.services, name, version, hdfs_uri, extra_properties=extra_properties
        )
        return Metastore(properties["hive.metastore.uris"], version)

    yield start_server
    for name in server_names:
        cluster.services.stop_server(name)


@pytest.fixture(scope="session", params=["default", *OLDER_HIVE_VERSIONS])
def each_metastore(request, cluster, start_metastore):
    """Runs the test on the cluster's own metastore, and on one of each older version."""
    if request.param == "default":
        return get_default_metastore(cluster)
    return start_metastore(request.param)


@pytest.fixture(scope="module")
def fault_proxy():
    """A fault injection proxy for the NameNode and the metastore."""
    with closing(FaultProxy()) as proxy:
        yield proxy


@pytest.fixture
def warehouse(teradata, cluster, java, get_spark_session):
    """A new Hive database in the cluster's own metastore."""
    return Warehouse(teradata, cluster, java, get_spark_session=get_spark_session)


@pytest.fixture
def standin_warehouse(standin, cluster, java, get_spark_session):
    """Like `warehouse`, but always with the stand-in as the Teradata system."""
    return Warehouse(standin, cluster, java, get_spark_session=get_spark_session)


@pytest.fixture
def hive(teradata, cluster, java, get_spark_session, each_metastore):
    """Like `warehouse`, but runs the test once for each version of the metastore."""
    return Warehouse(teradata, cluster, java, metastore=each_metastore, get_spark_session=get_spark_session)
