"""A Hive database and its HDFS directory on the test cluster, which a fixture can store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.cluster import Cluster
from harness.hive import JavaClients

DATABASE = "compatibility"
TABLE = "copy"
HDFS_ROOT = "/tdferry-compatibility"
HDFS_PLAN_DIRECTORY = f"{HDFS_ROOT}/plan"
HADOOP_USER = "etl"
KEEP_STATISTICS = {"DO_NOT_UPDATE_STATS": "true"}


class Warehouse:
    """Reads and writes the table `TABLE` and the files below `HDFS_ROOT` with Hive's and Hadoop's own clients."""

    def __init__(self, cluster: Cluster, java: JavaClients) -> None:
        self.java = java
        self.environment = cluster.get_client_environment() | {"HADOOP_USER_NAME": HADOOP_USER}
        self.hdfs_uri = self.environment["TDFERRY_TEST_HDFS"]
        self.client = java.connect_to_metastore(java.conf.get("hive.metastore.uris"))
        self.api = java.hadoop.hive.metastore.api
        self.thrift = java.gateway.jvm.org.apache.thrift

    @contextmanager
    def create_database(self) -> Iterator[None]:
        """Creates an empty database, and drops it on exit."""
        self.drop_database()
        self.java.file_system.mkdirs(self.java.build_path(HDFS_ROOT))
        self.transfer_ownership()
        self.client.create_database(self.api.Database(DATABASE, None, self.hdfs_uri + HDFS_ROOT, {}))
        try:
            yield
        finally:
            self.drop_database()

    def drop_database(self) -> None:
        if DATABASE in self.client.get_all_databases():
            self.client.drop_database(DATABASE, False, True)
        self.java.file_system.delete(self.java.build_path(HDFS_ROOT), True)

    def transfer_ownership(self) -> None:
        """Makes `HADOOP_USER`, as whom tdferry runs, the owner of `HDFS_ROOT` and of everything below it."""
        for path in [HDFS_ROOT, *self.java.get_file_sizes(HDFS_ROOT)]:
            self.java.file_system.setOwner(self.java.build_path(path), HADOOP_USER, None)

    def read_files(self) -> dict[str, bytes]:
        """Returns the content of each file by its absolute path."""
        paths = [
            path
            for path in self.java.get_file_sizes(HDFS_ROOT)
            if self.java.file_system.isFile(self.java.build_path(path))
        ]
        return {path: self.java.read_file(path) for path in sorted(paths)}

    def has_table(self) -> bool:
        return TABLE in self.client.get_all_tables(DATABASE)

    def get_table(self) -> Any:
        return self.client.get_table_req(self.api.GetTableRequest(DATABASE, TABLE)).getTable()

    def alter_table(self, table: Any) -> None:
        context = self.api.EnvironmentContext(KEEP_STATISTICS)
        self.client.alter_table_with_environment_context(DATABASE, TABLE, table, context)

    def list_partitions(self) -> list[Any]:
        return list(self.client.get_partitions_req(self.api.PartitionsRequest(DATABASE, TABLE)).getPartitions())

    def read_notes(self) -> list[str]:
        """Returns the column `note` as Hive reads it, sorted."""
        return sorted(str(row["note"]) for row in self.java.read_table(self.client, DATABASE, TABLE))

    def dump_table(self) -> dict[str, Any]:
        """Returns the table and its partitions in Thrift's JSON, and as `summary` tdferry's properties of each."""
        table = self.get_table()
        table.unsetId()
        partitions = self.list_partitions()

        summary = {}
        for name, item in [(TABLE, table), *[("/".join(item.getValues()), item) for item in partitions]]:
            parameters = dict(item.getParameters())
            summary[name] = {key: parameters[key] for key in sorted(parameters) if key.startswith("tdferry.")}

        serializer = self.thrift.TSerializer(self.thrift.protocol.TJSONProtocol.Factory())
        return {
            "summary": summary,
            "created": table.getCreateTime(),
            "table": serializer.toString(table),
            "partitions": [serializer.toString(partition) for partition in partitions],
        }

    def restore_table(self, dump: dict[str, Any]) -> int:
        """Creates the table and partitions of `dump_table`, and returns the table's new creation time."""
        deserializer = self.thrift.TDeserializer(self.thrift.protocol.TJSONProtocol.Factory())
        context = self.api.EnvironmentContext(KEEP_STATISTICS)

        table = self.api.Table()
        deserializer.fromString(table, dump["table"])
        self.client.create_table_with_environment_context(table, context)

        for text in dump["partitions"]:
            partition = self.api.Partition()
            deserializer.fromString(partition, text)
            self.client.add_partition_with_environment_context(partition, context)

        return int(self.get_table().getCreateTime())


@contextmanager
def open_warehouse(cluster: Cluster) -> Iterator[Warehouse]:
    java = JavaClients(cluster)
    try:
        yield Warehouse(cluster, java)
    finally:
        java.close()
