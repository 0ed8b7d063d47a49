"""Runs a Hive metastore with an embedded Derby database."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from . import jars
from .kdc import HIVE_PRINCIPAL, REALM
from .services import Properties, Services, find_free_port, format_classpath, write_site_file

DEFAULT_VERSION = "4.2.1"
VERSIONS = [DEFAULT_VERSION, "4.0.1", "4.0.0", "3.1.3", "2.3.10"]

# The version of the Hive jars that pyspark contains.
SPARK_BUILTIN_VERSION = "2.3.10"
VERSIONS_WITHOUT_GET_TABLE = ["4.2.1", "4.0.1"]

# The release whose schema tool creates the database of each version. Maven has no SQL scripts for 4.2.1 and 2.3.10,
# so DataNucleus creates their missing tables and columns on first use.
SCHEMA_VERSIONS = {"4.2.1": "4.0.0", "4.0.1": "4.0.1", "4.0.0": "4.0.0", "3.1.3": "3.1.3"}

METASTORE_PACKAGE = "org.apache.hadoop.hive.metastore"


def start_metastore(
    services: Services,
    name: str,
    version: str,
    hdfs_uri: str,
    *,
    use_kerberos: bool = False,
    extra_properties: Mapping[str, str] | None = None,
) -> Properties:
    """Starts an empty metastore as server `name`, and returns the hive-site.xml properties for its clients.

    `extra_properties` apply to both the server and its clients.
    """
    directory = services.home / name
    port = find_free_port()

    client_properties = _build_client_properties(version, port, hdfs_uri, use_kerberos)
    client_properties |= extra_properties or {}
    server_properties = client_properties | _build_server_properties(services, version, directory)
    write_site_file(directory / "hive-site.xml", server_properties)

    if version in SCHEMA_VERSIONS:
        _create_database(services, SCHEMA_VERSIONS[version], directory)

    if version.startswith("4"):
        main_arguments = [f"{METASTORE_PACKAGE}.HiveMetaStore", "-p", str(port)]
    else:
        # Before 4.0, HiveMetaStore listens on every interface.
        main_arguments = [str(jars.SOURCE_DIRECTORY / "LoopbackMetastore.java"), str(port)]
    services.start_server(name, _build_command(services, version, directory, "-Dlog.level=WARN", *main_arguments))
    services.wait_for_port(name, port)
    return client_properties


def get_spark_settings(version: str) -> dict[str, str]:
    """Returns the Spark settings that select a client for a metastore of `version`."""
    if version not in VERSIONS_WITHOUT_GET_TABLE:
        return {"spark.sql.hive.metastore.version": SPARK_BUILTIN_VERSION, "spark.sql.hive.metastore.jars": "builtin"}

    # The built-in client calls get_table. Spark's newest adapter is for Hive 4.1, and also works with the 4.2 jars.
    classpath = format_classpath(jars.fetch_classpath("hive", "hadoop"))
    return {"spark.sql.hive.metastore.version": "4.1.0", "spark.sql.hive.metastore.jars": classpath}


def _build_client_properties(version: str, port: int, hdfs_uri: str, use_kerberos: bool) -> Properties:
    properties: Properties = {"hive.metastore.uris": f"thrift://localhost:{port}"}

    if version.startswith("4"):
        properties["hive.metastore.warehouse.dir"] = f"{hdfs_uri}/managed"
        properties["hive.metastore.warehouse.external.dir"] = f"{hdfs_uri}/warehouse"
    else:
        properties["hive.metastore.warehouse.dir"] = f"{hdfs_uri}/warehouse"

    if use_kerberos:
        properties["hive.metastore.sasl.enabled"] = "true"
        properties["hive.metastore.kerberos.principal"] = f"hive/_HOST@{REALM}"
    return properties


def _build_server_properties(services: Services, version: str, directory: Path) -> Properties:
    has_complete_schema = SCHEMA_VERSIONS.get(version) == version
    return {
        "hive.metastore.uris": "",
        "hive.metastore.kerberos.principal": HIVE_PRINCIPAL,
        "hive.metastore.kerberos.keytab.file": services.home / "hive.keytab",
        "hive.metastore.thrift.bind.host": "127.0.0.1",
        "hive.metastore.server.min.threads": 2,
        "hive.metastore.schema.verification": "false",
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{directory}/derby;create=true",
        "datanucleus.schema.autoCreateAll": "false" if has_complete_schema else "true",
        # The defaults of these two properties name classes of Hive's query engine.
        "metastore.task.threads.always": f"{METASTORE_PACKAGE}.events.EventCleanerTask",
        "metastore.expression.proxy": f"{METASTORE_PACKAGE}.DefaultPartitionExpressionProxy",
        # In 4.2 these background threads load classes of Iceberg, which is not on the classpath.
        "metastore.housekeeping.threads.on": "false",
        "metastore.compactor.initiator.on": "false",
        "metastore.compactor.cleaner.on": "false",
    }


def _fetch_distribution(version: str) -> Path:
    return next(jars.fetch_profile(f"metastore-{version}").glob("apache-*"))


def _build_command(services: Services, version: str, directory: Path, *arguments: str) -> list[str]:
    """Returns a java command line with the jars of `version` and the hive-site.xml in `directory`."""
    if version == SPARK_BUILTIN_VERSION:
        classpath = [jars.find_spark_jar_directory() / "*"]
    elif version == DEFAULT_VERSION:
        classpath = jars.fetch_classpath("hadoop", "hive")
    else:
        classpath = [*jars.fetch_classpath("hadoop"), _fetch_distribution(version) / "lib" / "*"]

    derby_options = ["-Dderby.system.durability=test", f"-Dderby.stream.error.file={directory}/derby.log"]
    return services.build_java_command([directory, *classpath], *derby_options, *arguments)


def _create_database(services: Services, schema_version: str, directory: Path) -> None:
    """Creates `<directory>/derby` with an empty schema. The schema tool is slow, so its result is cached."""
    distribution = _fetch_distribution(schema_version)
    cached_database = distribution / "derby"
    database = directory / "derby"
    if cached_database.exists():
        shutil.copytree(cached_database, database)
        return

    if schema_version.startswith("4"):
        tool_class = f"{METASTORE_PACKAGE}.tools.schematool.MetastoreSchemaTool"
    else:
        tool_class = f"{METASTORE_PACKAGE}.tools.MetastoreSchemaTool"
    command = _build_command(services, schema_version, directory, tool_class, "-dbType", "derby", "-initSchema")
    services.run_command(command, METASTORE_HOME=str(distribution))

    temporary_copy = shutil.copytree(database, distribution / "partial", dirs_exist_ok=True)
    temporary_copy.rename(cached_database)
