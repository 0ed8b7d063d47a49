"""Fixtures that all scenarios share: the databases, Spark and the reference files."""

import os
from pathlib import Path

import pytest

from harness.databases import PostgresDatabase, TeradataDatabase
from harness.metastore import SPARK_BUILTIN_VERSION, get_spark_settings
from harness.postgres import run_server
from harness.spark import create_session_builder


@pytest.fixture
def teradata(tmp_path):
    """The stand-in, or the real system that TDFERRY_TEST_CONNECT names."""
    database = TeradataDatabase(tmp_path, os.environ.get("TDFERRY_TEST_CONNECT"))
    yield database
    database.drop_created_objects()


@pytest.fixture
def standin(tmp_path):
    """Always the stand-in, for tests that inject faults, read its log or serve Arrow files."""
    return TeradataDatabase(tmp_path, None)


@pytest.fixture(scope="session")
def postgres_server():
    with run_server() as server:
        yield server


@pytest.fixture
def postgres(tmp_path, postgres_server):
    return PostgresDatabase(tmp_path, postgres_server)


@pytest.fixture(params=["teradata", "postgres"])
def database(request):
    """Runs the test once for each SQL dialect."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def get_spark_session(tmp_path_factory):
    """A function that returns a Spark session for a metastore's URI and version, by default an embedded metastore.

    A process can have only one active session, so a call with another URI stops the previous session.
    """
    directory = tmp_path_factory.mktemp("spark")
    sessions = {}

    def stop_session():
        for session in sessions.values():
            session.stop()
        sessions.clear()

    def get_session(metastore_uri="", hive_version=SPARK_BUILTIN_VERSION):
        if metastore_uri not in sessions:
            stop_session()
            sessions[metastore_uri] = (
                create_session_builder()
                .config("spark.hadoop.hive.metastore.uris", metastore_uri)
                .config("spark.sql.warehouse.dir", str(directory / "warehouse"))
                .config("spark.hadoop.hive.exec.scratchdir", str(directory / "scratch"))
                .config("spark.hadoop.hive.exec.dynamic.partition.mode", "nonstrict")
                .config("spark.hadoop.dfs.replication", "1")
                .config("spark.hadoop.javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true")
                .config("spark.driver.extraJavaOptions", f"-Duser.timezone=UTC -Dderby.system.home={directory}")
                .config(map=get_spark_settings(hive_version))
                .enableHiveSupport()
                .getOrCreate()
            )
        return sessions[metastore_uri]

    yield get_session
    stop_session()


@pytest.fixture
def spark(get_spark_session):
    return get_spark_session()


@pytest.fixture
def reference_directory():
    """The directory of files that Sqoop, Hive, Impala and TPT wrote. Skips the test if there is none."""
    directory = os.environ.get("TDFERRY_REFERENCE_DIR")
    if not directory:
        pytest.skip("TDFERRY_REFERENCE_DIR is not set")
    return Path(directory)
