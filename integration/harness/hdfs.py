"""Runs HDFS: one NameNode or an active/standby pair, one DataNode, and the key server (KMS) for encryption zones."""

import shlex
import shutil
from collections.abc import Mapping

from . import jars
from .kdc import HDFS_PRINCIPAL, HTTP_PRINCIPAL, TEST_USER
from .services import Properties, Services, find_free_port, write_site_file

NAME_SERVICE = "ferry"
NAMENODE_CLASS = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE_CLASS = "org.apache.hadoop.hdfs.server.datanode.DataNode"
KMS_CLASS = "org.apache.hadoop.crypto.key.kms.server.KMSWebServer"
FAILOVER_PROVIDER_CLASS = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"

# The main class of each subcommand of `hdfs`.
TOOL_CLASSES = {
    "dfs": "org.apache.hadoop.fs.FsShell",
    "dfsadmin": "org.apache.hadoop.hdfs.tools.DFSAdmin",
    "haadmin": "org.apache.hadoop.hdfs.tools.DFSHAAdmin",
    "crypto": "org.apache.hadoop.hdfs.tools.CryptoAdmin",
    "fetchdt": "org.apache.hadoop.hdfs.tools.DelegationTokenFetcher",
    "key": "org.apache.hadoop.crypto.key.KeyShell",
}

LOG4J_PROPERTIES = """
log4j.rootLogger=${log.level},out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.target=System.err
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d %p %c{1}: %m%n
log.level=ERROR
"""


def start_hdfs(services: Services, use_kerberos: bool, use_high_availability: bool) -> str:
    """Starts all servers, waits until they are ready, and returns the URI of the file system."""
    kms_port = find_free_port()
    namenode_ports = {"nn1": find_free_port()}
    uri = f"hdfs://localhost:{namenode_ports['nn1']}"
    if use_high_availability:
        namenode_ports["nn2"] = find_free_port()
        uri = f"hdfs://{NAME_SERVICE}"

    _write_core_site(services, uri, kms_port, use_kerberos)
    _write_hdfs_site(services, namenode_ports, use_kerberos)
    _write_kms_configuration(services, kms_port, use_kerberos)
    _write_support_files(services)

    _start_kms(services)
    _start_namenodes(services, namenode_ports)
    start_datanode(services)
    if use_high_availability:
        run_tool(services, "haadmin", "-transitionToActive", "nn1")
    run_tool(services, "dfs", "-Dfs.permissions.umask-mode=000", "-mkdir", "/tmp", "/user", "/warehouse", "/managed")

    services.wait_until_ready("datanode", lambda: "Live datanodes (1)" in run_tool(services, "dfsadmin", "-report"))
    services.wait_for_port("kms", kms_port)
    return uri


def start_datanode(services: Services) -> None:
    """Starts or restarts the DataNode, and does not wait for it to be ready."""
    services.start_server("datanode", _build_hadoop_command(services, "-Dlog.level=WARN", DATANODE_CLASS))


def build_tool_command(services: Services, tool: str, *arguments: str) -> list[str]:
    """Returns the java command line for `hdfs <tool> <arguments>`."""
    return _build_hadoop_command(services, "-XX:TieredStopAtLevel=1", TOOL_CLASSES[tool], *arguments)


def run_tool(services: Services, tool: str, *arguments: str) -> str:
    """Runs `hdfs <tool> <arguments>` as the superuser, and returns its standard output."""
    return services.run_command(build_tool_command(services, tool, *arguments))


def _build_hadoop_command(services: Services, *arguments: str) -> list[str]:
    return services.build_java_command(jars.fetch_classpath("hadoop"), *arguments)


def _start_kms(services: Services) -> None:
    command = services.build_java_command(
        jars.fetch_classpath("kms"),
        f"-Dkms.config.dir={services.conf_directory}",
        f"-Dkms.log.dir={services.run_directory}",
        f"-Dlog4j.configuration=file://{services.conf_directory}/log4j.properties",
        KMS_CLASS,
    )
    services.start_server("kms", command)


def _start_namenodes(services: Services, namenode_ports: Mapping[str, int]) -> None:
    def build_command(name: str, *arguments: str) -> list[str]:
        # hdfs-site.xml refers to the system property `node`, so both NameNodes can use the one file.
        return _build_hadoop_command(services, "-Dlog.level=WARN", f"-Dnode={name}", NAMENODE_CLASS, *arguments)

    services.run_command(build_command("nn1", "-format", "-nonInteractive"))
    if "nn2" in namenode_ports:
        shutil.copytree(services.home / "nn1", services.home / "nn2")

    for name in namenode_ports:
        services.start_server(name, build_command(name))
    for name, port in namenode_ports.items():
        services.wait_for_port(name, port)


def _write_core_site(services: Services, uri: str, kms_port: int, use_kerberos: bool) -> None:
    secret_path = services.home / "keys.password"
    secret_path.write_text("only for tests")

    properties: Properties = {
        "fs.defaultFS": uri,
        "fs.trash.interval": 600,
        "hadoop.tmp.dir": services.home / "tmp",
        "hadoop.security.key.provider.path": f"kms://http@localhost:{kms_port}/kms",
        "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
        "hadoop.user.group.static.mapping.overrides": f"{TEST_USER}=loaders,finance",
        "hadoop.http.authentication.signature.secret.file": secret_path,
        "hadoop.proxyuser.hive.hosts": "*",
        "hadoop.proxyuser.hive.users": "*",
    }
    if use_kerberos:
        properties |= {
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": "privacy",
            # Hadoop's InputFormats request a delegation token, and name this principal as its renewer.
            "yarn.resourcemanager.principal": HDFS_PRINCIPAL,
        }
    write_site_file(services.conf_directory / "core-site.xml", properties)


def _write_hdfs_site(services: Services, namenode_ports: Mapping[str, int], use_kerberos: bool) -> None:
    properties: Properties = {
        "dfs.replication": 1,
        "dfs.namenode.name.dir": f"file://{services.home}/${{node}}",
        "dfs.namenode.http-address": "127.0.0.1:0",
        # Test data does not have to be durable.
        "dfs.namenode.edits.noeditlogchannelflush": "true",
        "dfs.datanode.data.dir": f"file://{services.home}/blocks",
        "dfs.datanode.hostname": "localhost",
        "dfs.datanode.address": f"127.0.0.1:{find_free_port()}",
        "dfs.datanode.ipc.address": "127.0.0.1:0",
        "dfs.datanode.http.address": "127.0.0.1:0",
        "dfs.heartbeat.interval": 1,
    }

    if len(namenode_ports) > 1:
        properties |= {
            "dfs.nameservices": NAME_SERVICE,
            f"dfs.ha.namenodes.{NAME_SERVICE}": ",".join(namenode_ports),
            f"dfs.client.failover.proxy.provider.{NAME_SERVICE}": FAILOVER_PROVIDER_CLASS,
            "dfs.ha.namenode.id": "${node}",
            "dfs.ha.standby.checkpoints": "false",
            "dfs.namenode.shared.edits.dir": f"file://{services.home}/edits",
        }
        for name, port in namenode_ports.items():
            properties[f"dfs.namenode.rpc-address.{NAME_SERVICE}.{name}"] = f"localhost:{port}"
            properties[f"dfs.namenode.http-address.{NAME_SERVICE}.{name}"] = f"127.0.0.1:{find_free_port()}"

    if use_kerberos:
        properties |= {
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "privacy",
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
            "ignore.secure.ports.for.testing": "true",
            "dfs.web.authentication.kerberos.principal": HTTP_PRINCIPAL,
        }
        for role in ["namenode", "datanode"]:
            properties[f"dfs.{role}.kerberos.principal"] = HDFS_PRINCIPAL
            properties[f"dfs.{role}.keytab.file"] = services.home / "hdfs.keytab"

    write_site_file(services.conf_directory / "hdfs-site.xml", properties)


def _write_kms_configuration(services: Services, port: int, use_kerberos: bool) -> None:
    properties: Properties = {
        "hadoop.kms.http.host": "127.0.0.1",
        "hadoop.kms.http.port": port,
        "hadoop.kms.key.provider.uri": f"jceks://file@{services.home}/keys.jceks",
    }
    if use_kerberos:
        properties |= {
            "hadoop.kms.authentication.type": "kerberos",
            "hadoop.kms.authentication.kerberos.principal": HTTP_PRINCIPAL,
            "hadoop.kms.authentication.kerberos.keytab": services.home / "hdfs.keytab",
            "hadoop.kms.authentication.kerberos.name.rules": "DEFAULT",
        }
    write_site_file(services.conf_directory / "kms-site.xml", properties)

    operations = ["MANAGEMENT", "GENERATE_EEK", "DECRYPT_EEK", "READ"]
    acls = {f"default.key.acl.{operation}": "*" for operation in operations}
    write_site_file(services.conf_directory / "kms-acls.xml", acls)


def _write_support_files(services: Services) -> None:
    (services.conf_directory / "log4j.properties").write_text(LOG4J_PROPERTIES)

    # The servers do not start without the directories of their web applications, which the jars omit.
    for web_application in ["hdfs", "datanode", "static"]:
        (services.conf_directory / "webapps" / web_application).mkdir(parents=True)

    services.write_launcher("hdfs", {tool: shlex.join(build_tool_command(services, tool)) for tool in TOOL_CLASSES})
