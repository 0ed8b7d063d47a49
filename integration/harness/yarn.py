"""Runs YARN: a ResourceManager with the queues `default` and `etl`, and one NodeManager that can run MapReduce."""

import shlex
import shutil
from pathlib import Path

from . import jars
from .kdc import HDFS_PRINCIPAL
from .services import Properties, Services, find_free_port, write_site_file

SERVER_CLASSES = {
    "resourcemanager": "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "nodemanager": "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
}
RUN_JAR_CLASS = "org.apache.hadoop.util.RunJar"
CLIENT_PACKAGE = "org.apache.hadoop.yarn.client.cli"
FAST_STARTUP_OPTIONS = ["-XX:TieredStopAtLevel=1", "-Xshare:auto", "-XX:-UsePerfData"]


def fetch_classpath() -> list[Path]:
    """Returns the classpath of YARN's servers, containers and clients."""
    return jars.fetch_classpath("hadoop", "yarn")


def find_streaming_jar() -> Path:
    """Returns the path of Hadoop Streaming's jar."""
    return next(jars.fetch_profile("yarn").glob("hadoop-streaming-*.jar"))


def start_yarn(services: Services, use_kerberos: bool) -> None:
    """Starts the ResourceManager and the NodeManager. Both are ready when `wait_for_yarn` returns."""
    loopback_library = services.home / "loopback.so"
    source_path = jars.SOURCE_DIRECTORY / "loopback.c"
    services.run_command(["cc", "-std=gnu23", "-shared", "-fPIC", "-o", str(loopback_library), str(source_path)])

    _write_yarn_site(services, loopback_library, use_kerberos)
    _write_mapred_site(services)
    _write_scheduler_configuration(services)
    _write_launchers(services)

    java_home = Path(shutil.which("java") or "java").resolve().parents[1]
    env_command = [
        "env",
        f"LD_PRELOAD={loopback_library}",
        f"JAVA_HOME={java_home}",
        f"HADOOP_CONF_DIR={services.conf_directory}",
    ]
    for name, main_class in SERVER_CLASSES.items():
        command = services.build_java_command(fetch_classpath(), *FAST_STARTUP_OPTIONS, "-Dlog.level=INFO", main_class)
        services.start_server(name, env_command + command)


def wait_for_yarn(services: Services) -> None:
    """Waits until the ResourceManager is active and the NodeManager has registered with it."""
    services.wait_for_log_message("resourcemanager", "Transitioned to active state")
    services.wait_for_log_message("nodemanager", "Registered with ResourceManager")


def _format_container_classpath(services: Services) -> str:
    return ",".join(str(entry) for entry in [services.conf_directory, *fetch_classpath()])


def _write_yarn_site(services: Services, loopback_library: Path, use_kerberos: bool) -> None:
    properties: Properties = {
        "yarn.application.classpath": _format_container_classpath(services),
        "yarn.nodemanager.admin-env": f"LD_PRELOAD={loopback_library}",
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,PATH,LANG,KRB5_CONFIG",
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.nodemanager.local-dirs": services.home / "containers",
        "yarn.nodemanager.log-dirs": services.home / "container-logs",
        "yarn.nodemanager.resource.memory-mb": 16384,
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.resourcemanager.connect.retry-interval.ms": 200,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
        "yarn.scheduler.minimum-allocation-mb": 128,
    }
    for key in ["address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address"]:
        properties[f"yarn.resourcemanager.{key}"] = f"localhost:{find_free_port()}"
    for key in ["address", "localizer.address", "webapp.address"]:
        properties[f"yarn.nodemanager.{key}"] = "localhost:0"

    if use_kerberos:
        for role in SERVER_CLASSES:
            properties[f"yarn.{role}.principal"] = HDFS_PRINCIPAL
            properties[f"yarn.{role}.keytab"] = services.home / "hdfs.keytab"

    write_site_file(services.conf_directory / "yarn-site.xml", properties)


def _write_mapred_site(services: Services) -> None:
    java_options = " ".join([*services.get_java_options(), *FAST_STARTUP_OPTIONS])
    properties: Properties = {
        "mapreduce.framework.name": "yarn",
        "mapreduce.shuffle.port": 0,
        "mapreduce.application.classpath": _format_container_classpath(services),
        "mapreduce.admin.map.child.java.opts": java_options,
        "mapreduce.client.submit.file.replication": 1,
        "mapreduce.client.progressmonitor.pollinterval": 200,
        # No history server runs, so clients must not query one or request its delegation token.
        "mapreduce.jobhistory.address": "",
        "yarn.app.mapreduce.am.admin-command-opts": java_options,
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 100,
        "yarn.app.mapreduce.am.staging-dir": "/tmp/staging",
    }
    write_site_file(services.conf_directory / "mapred-site.xml", properties)


def _write_scheduler_configuration(services: Services) -> None:
    properties: Properties = {
        "yarn.scheduler.capacity.root.queues": "default,etl",
        "yarn.scheduler.capacity.root.default.capacity": 50,
        "yarn.scheduler.capacity.root.etl.capacity": 50,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
    }
    write_site_file(services.conf_directory / "capacity-scheduler.xml", properties)


def _write_launchers(services: Services) -> None:
    """Writes the `hadoop`, `mapred` and `yarn` commands, which take their log level from HADOOP_ROOT_LOGGER."""
    prologue = "logger=${HADOOP_ROOT_LOGGER:-WARN}"
    java = shlex.join(services.build_java_command(fetch_classpath(), *FAST_STARTUP_OPTIONS))
    java += ' "-Dlog.level=${logger%%,*}"'
    streaming_jar = shlex.quote(str(find_streaming_jar()))

    services.write_launcher("hadoop", {"jar": f"{java} {RUN_JAR_CLASS}"}, prologue)
    services.write_launcher("mapred", {"streaming": f"{java} {RUN_JAR_CLASS} {streaming_jar}"}, prologue)
    yarn_subcommands = {
        "application": f"{java} {CLIENT_PACKAGE}.ApplicationCLI application",
        "node": f"{java} {CLIENT_PACKAGE}.NodeCLI",
    }
    services.write_launcher("yarn", yarn_subcommands, prologue)
