"""Calls the Java clients of HDFS and Hive through py4j, so that tests can check results without using tdferry."""

import json
import subprocess
from pathlib import Path
from typing import Any

from py4j.java_gateway import GatewayParameters, JavaGateway

from . import jars, kdc
from .cluster import Cluster
from .services import format_classpath

# py4j's proxies have no static types.
type JavaObject = Any

JAVA_RELEASE = "25"


def compile_class(class_name: str, output_directory: Path) -> list[Path]:
    """Compiles `integration/cluster/<class_name>.java`, and returns the classpath to run it with."""
    py4j_jar = next(jars.find_spark_jar_directory().glob("py4j-*.jar"))
    classpath = [output_directory, *jars.fetch_classpath("hadoop", "hive"), py4j_jar]

    command = ["javac", "--release", JAVA_RELEASE, "-proc:none", "-cp", format_classpath(classpath)]
    command += ["-d", str(output_directory), str(jars.SOURCE_DIRECTORY / f"{class_name}.java")]
    subprocess.run(command, check=True)
    return classpath


class JavaClients:
    """A JVM with the clients for `cluster`. If the cluster uses Kerberos, the JVM has the ticket of `user`."""

    def __init__(self, cluster: Cluster, user: str = "hdfs") -> None:
        services = cluster.services
        classpath = compile_class("HiveReader", cluster.home / "classes")
        environment = services.environment | cluster.get_client_environment()
        environment["KRB5CCNAME"] = kdc.get_client_environment(services, user)["KRB5CCNAME"]
        self.process = subprocess.Popen(
            services.build_java_command(classpath, "py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", 0),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

        assert self.process.stdout is not None
        port = int(self.process.stdout.readline())
        auth_token = self.process.stdout.readline().strip()
        parameters = GatewayParameters(port=port, auth_token=auth_token, auto_convert=True)
        self.gateway = JavaGateway(gateway_parameters=parameters)

        self.hadoop: JavaObject = self.gateway.jvm.org.apache.hadoop
        self.hive_reader: JavaObject = self.gateway.jvm.HiveReader
        self.conf: JavaObject = self.hadoop.hive.metastore.conf.MetastoreConf.newMetastoreConf()
        self.file_system: JavaObject = self.hadoop.fs.FileSystem.get(self.conf)

    def close(self) -> None:
        """Kills the JVM."""
        self.gateway.close()
        self.process.kill()
        self.process.wait()

    def build_path(self, path: str) -> JavaObject:
        """Returns `path` as an org.apache.hadoop.fs.Path."""
        return self.hadoop.fs.Path(path)

    def list_directory(self, directory: str) -> list[str]:
        """Returns the names of the entries in the HDFS `directory`."""
        return [status.getPath().getName() for status in self.file_system.listStatus(self.build_path(directory))]

    def get_file_sizes(self, directory: str) -> dict[str, int]:
        """Returns the size of each file and directory under the HDFS `directory`, by absolute path."""
        sizes = {}
        for status in self.file_system.listStatus(self.build_path(directory)):
            path = status.getPath().toUri().getPath()
            sizes[path] = status.getLen()
            if status.isDirectory():
                sizes |= self.get_file_sizes(path)
        return sizes

    def read_file(self, path: str) -> bytes:
        """Returns the content of the HDFS file `path`."""
        stream = self.file_system.open(self.build_path(path))
        content = bytes(stream.readAllBytes())
        stream.close()
        return content

    def write_file(self, path: str, content: bytes) -> None:
        """Writes `content` to the HDFS file `path`, and creates its parent directories."""
        stream = self.file_system.create(self.build_path(path))
        stream.write(content)
        stream.close()

    def connect_to_metastore(self, uri: str) -> JavaObject:
        """Returns the generated Thrift client, which supports all server versions, on a transport that Hive opens."""
        conf = self.hadoop.conf.Configuration(self.conf)
        conf.set("metastore.thrift.uris", uri)
        conf.set("hive.metastore.uris", uri)

        transport = self.hadoop.hive.metastore.HiveMetaStoreClient(conf).getThriftClient().getTTransport()
        protocol = self.gateway.jvm.org.apache.thrift.protocol.TBinaryProtocol(transport)
        return self.hadoop.hive.metastore.api.ThriftHiveMetastore.Client(protocol)

    def read_table(self, metastore_client: JavaObject, database: str, table: str) -> list[dict[str, str | None]]:
        """Returns the rows of `table` as Hive's InputFormats and SerDes read them, with each value as text."""
        return list(json.loads(self.hive_reader.readTable(self.conf, metastore_client, database, table)))
