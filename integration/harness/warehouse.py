"""A test's own Hive database on the cluster: runs tdferry against it, and reads the results with Hive and Spark."""

import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from . import teradata_types
from .cluster import Cluster
from .databases import TeradataDatabase
from .hive import JavaClients, JavaObject
from .runner import extract_error_message
from .services import read_site_file, write_site_file
from .sql import generate_unique_name

# A function that returns the Spark session for a metastore's URI and version.
type SparkSessionProvider = Callable[[str, str], SparkSession]


class Metastore(NamedTuple):
    """A running metastore."""

    uri: str
    version: str


class WarehouseState(NamedTuple):
    """The files and metadata of a database, for checking that a command changed nothing."""

    file_sizes: dict[str, int]
    table_definitions: list[str]
    partition_names: list[list[str]]


EMPTY_STATE = WarehouseState(file_sizes={}, table_definitions=[], partition_names=[])


def get_default_metastore(cluster: Cluster) -> Metastore:
    """Returns the metastore that `cluster` started with."""
    uri = read_site_file(cluster.services.conf_directory / "hive-site.xml")["hive.metastore.uris"]
    return Metastore(uri, cluster.get_client_environment()["TDFERRY_TEST_HIVE_VERSION"])


class Warehouse:
    """Creates a Hive database with a unique name, and adds the cluster's settings to the environment of `teradata`.

    Table names are relative to that database, and default to `t`. `**options` go to `CommandRunner.run_command`.
    """

    def __init__(
        self,
        teradata: TeradataDatabase,
        cluster: Cluster,
        java: JavaClients,
        *,
        metastore: Metastore | None = None,
        get_spark_session: SparkSessionProvider | None = None,
    ) -> None:
        self.teradata = teradata
        self.cluster = cluster
        self.java = java
        self.metastore = metastore or get_default_metastore(cluster)
        self._get_spark_session = get_spark_session
        self.hdfs_uri = cluster.get_client_environment()["TDFERRY_TEST_HDFS"]
        self.metastore_client: JavaObject = java.connect_to_metastore(self.metastore.uri)
        self.metastore_api: JavaObject = java.hadoop.hive.metastore.api

        self.database = generate_unique_name("db")
        self.directory = f"/warehouse/{self.database}.db"
        java.file_system.mkdirs(java.build_path(self.directory))
        self.set_permission(self.directory, "777")
        location = self.hdfs_uri + self.directory
        self.metastore_client.create_database(self.metastore_api.Database(self.database, None, location, {}))

        teradata.environment |= cluster.get_client_environment()
        teradata.environment |= self.override_site_file("hive-site.xml", {"hive.metastore.uris": self.metastore.uri})

    @property
    def last_result(self) -> subprocess.CompletedProcess[str]:
        """The result of the last import or export."""
        return self.teradata.last_result

    @property
    def report(self) -> dict[str, Any]:
        """The JSON report of the last import or export."""
        return self.teradata.report

    @property
    def spark(self) -> SparkSession:
        """A Spark session that uses this metastore."""
        assert self._get_spark_session is not None, "Warehouse was created without get_spark_session"
        return self._get_spark_session(self.metastore.uri, self.metastore.version)

    def override_site_file(self, file_name: str, overrides: Mapping[str, object]) -> dict[str, str]:
        """Copies the site files, with `overrides` in `file_name`. Returns the environment that selects the copies."""
        source_directory = Path(self.teradata.environment["HADOOP_CONF_DIR"])
        conf_directory = self.teradata.directory / generate_unique_name("conf")
        for name in ["core-site.xml", "hdfs-site.xml", "hive-site.xml"]:
            properties: dict[str, object] = dict(read_site_file(source_directory / name))
            if name == file_name:
                properties |= overrides
            write_site_file(conf_directory / name, properties)
        return {"HADOOP_CONF_DIR": str(conf_directory), "HIVE_CONF_DIR": str(conf_directory)}

    def qualify_name(self, table: str = "t") -> str:
        """Returns `database.table`."""
        return f"{self.database}.{table}"

    def build_import_flags(self, table: str = "t") -> list[str]:
        """Returns the flags that make `table` the target of an import."""
        return ["--hive-import", "--hive-table", self.qualify_name(table)]

    def run_import(self, *flags: object, **options: Any) -> None:
        """Runs `tdferry import` with `flags`, which name the source and the target."""
        self.teradata.run_with_report("import", *flags, **options)

    def import_table(self, source: str, *flags: object, table: str = "t", **options: Any) -> None:
        """Imports the Teradata table `source` into the Hive table `table`."""
        self.run_import("--table", source, *self.build_import_flags(table), *flags, **options)

    def assert_import_fails(self, source: str, *flags: object, exit_code: int = 1, **options: Any) -> str:
        """Asserts that `import_table` changes nothing and logs one error without a stack trace, and returns it."""
        state_before = self.snapshot_state()
        self.import_table(source, *flags, exit_code=exit_code, **options)

        assert self.snapshot_state() == state_before
        assert "\tat org." not in self.last_result.stderr, self.last_result.stderr
        return extract_error_message(self.last_result.stderr)

    def run_spark_sql(self, statement: str) -> list[tuple[object, ...]]:
        """Runs `statement`, in which `{db}` stands for the database, and returns the rows of its result."""
        if statement.startswith("SELECT"):
            # Spark caches the file listing of each table.
            for table in self.list_tables():
                self.spark.catalog.refreshTable(self.qualify_name(table))

        rows = self.spark.sql(statement.replace("{db}", self.database)).collect()
        return [tuple(row) for row in rows]

    def snapshot_state(self) -> WarehouseState:
        """Returns the current files, tables and partitions of the database."""
        table_definitions = []
        partition_names = []
        for name in self.list_tables():
            table = self.get_table(name)
            table_definitions.append(table.toString())
            if table.getPartitionKeysSize() > 0:
                partition_names.append(list(self.get_partitions(name)))
        return WarehouseState(self.java.get_file_sizes(self.directory), table_definitions, partition_names)

    def list_tables(self) -> list[str]:
        """Returns the names of the tables in the database."""
        return list(self.metastore_client.get_all_tables(self.database))

    def get_table(self, table: str = "t") -> JavaObject:
        """Returns the metastore's Table object."""
        request = self.metastore_api.GetTableRequest(self.database, table)
        return self.metastore_client.get_table_req(request).getTable()

    def set_table_parameters(self, parameters: Mapping[str, str], table: str = "t") -> None:
        """Adds `parameters` to `table`, with the metastore's statistics update disabled."""
        definition = self.get_table(table)
        definition.getParameters().putAll(parameters)
        context = self.metastore_api.EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
        self.metastore_client.alter_table_with_environment_context(self.database, table, definition, context)

    def get_partitions(self, table: str = "t") -> dict[str, JavaObject]:
        """Returns the metastore's Partition objects, each by its values joined with `/`."""
        partitions = self.java.hive_reader.listPartitions(self.metastore_client, self.database, table)
        return {"/".join(partition.getValues()): partition for partition in partitions}

    def add_partition(self, values: list[str], storage_descriptor: JavaObject, table: str = "t") -> None:
        """Registers the partition `values` of `table` in the metastore, with `storage_descriptor`."""
        partition = self.metastore_api.Partition(values, self.database, table, 0, 0, storage_descriptor, {})
        self.metastore_client.add_partition(partition)

    def read_rows(self, table: str = "t") -> list[dict[str, str | None]]:
        """Returns the rows of `table` as Hive's own classes read them, with each value as text."""
        return self.java.read_table(self.metastore_client, self.database, table)

    def read_tuples(self, table: str = "t") -> list[tuple[str | None, ...]]:
        """Returns the values of `read_rows`, sorted as text."""
        return sorted((tuple(row.values()) for row in self.read_rows(table)), key=str)

    def read_ids(self, table: str = "t") -> list[int]:
        """Returns the sorted values of the column `id`."""
        return sorted(int(str(row["id"])) for row in self.read_rows(table))

    def read_type_columns(self, table: str = "t") -> dict[str, list[str | None]]:
        """Reads an import of `teradata_types.create_table`, in the form of `teradata_types.build_expected_columns`."""
        rows = sorted(self.read_rows(table), key=lambda row: str(row["id"]))
        return {column.name: [row[column.name] for row in rows] for column in teradata_types.COLUMNS}

    def read_text_lines(self, directory: str) -> list[str]:
        """Returns the lines of the `part-*` files in the HDFS `directory`."""
        names = [name for name in self.java.list_directory(directory) if name.startswith("part-")]
        content = b"".join(self.java.read_file(f"{directory}/{name}") for name in names)
        return content.decode().splitlines()

    def read_text_ids(self, directory: str) -> list[int]:
        """Returns the first comma-separated field of each of `read_text_lines`, as sorted integers."""
        return sorted(int(line.split(",")[0]) for line in self.read_text_lines(directory))

    def set_permission(self, path: str, octal_mode: str) -> None:
        """Sets the permission of the HDFS `path` to `octal_mode`."""
        permission = self.java.hadoop.fs.permission.FsPermission(octal_mode)
        self.java.file_system.setPermission(self.java.build_path(path), permission)

    def create_encryption_zone(self, directory: str) -> None:
        """Makes `directory` a world-writable encryption zone, with a new key and its own trash."""
        file_system = self.java.file_system
        key_name = generate_unique_name("key")
        file_system.getKeyProvider().createKey(
            key_name, self.java.hadoop.crypto.key.KeyProvider.options(self.java.conf)
        )

        path = self.java.build_path(directory)
        file_system.mkdirs(path)
        file_system.createEncryptionZone(path, key_name)
        file_system.provisionEZTrash(path, self.java.hadoop.fs.permission.FsPermission("1777"))
        self.set_permission(directory, "777")
