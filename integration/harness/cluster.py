"""Runs a test cluster of HDFS, YARN and a Hive metastore on loopback. scripts/cluster.sh calls `main`."""

import argparse
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from . import CACHE_DIR, hdfs, jars, kdc, metastore, yarn
from .services import Services, write_site_file

CLUSTER_DIRECTORY = Path(os.environ.get("TDFERRY_CLUSTER_DIR", CACHE_DIR / "cluster")).absolute()

# EX_UNAVAILABLE of sysexits.h. This exit code signals to scripts/test.sh that the jars could not be downloaded.
EXIT_UNAVAILABLE = 69


class Cluster:
    """A cluster whose configuration, data and logs are under `home`. Any process can attach to it or stop it."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.services = Services(home)
        self.environment_path = home / "environment.json"

    def start(
        self,
        *,
        use_kerberos: bool = False,
        use_high_availability: bool = False,
        hive_version: str = metastore.DEFAULT_VERSION,
    ) -> None:
        """Replaces any cluster in `home` with an empty one, and waits until all servers are ready."""
        # Download first, so that a download failure leaves a running cluster intact.
        jars.fetch_classpath("hadoop", "kms", "yarn")
        self.stop()

        self.services.run_directory.mkdir(parents=True)
        try:
            if use_kerberos:
                kdc.start_kdc(self.services)
            hdfs_uri = hdfs.start_hdfs(self.services, use_kerberos, use_high_availability)
            yarn.start_yarn(self.services, use_kerberos)
            hive_properties = metastore.start_metastore(
                self.services, "metastore", hive_version, hdfs_uri, use_kerberos=use_kerberos
            )
            yarn.wait_for_yarn(self.services)
        except BaseException:
            self.stop()
            raise

        write_site_file(self.services.conf_directory / "hive-site.xml", hive_properties)
        environment = {
            "HADOOP_CONF_DIR": str(self.services.conf_directory),
            "HIVE_CONF_DIR": str(self.services.conf_directory),
            "TDFERRY_TEST_HDFS": hdfs_uri,
            "TDFERRY_TEST_HIVE_VERSION": hive_version,
        }
        if use_kerberos:
            environment |= kdc.get_client_environment(self.services)
        self.environment_path.write_text(json.dumps(environment))

    def stop(self) -> None:
        """Kills the servers and deletes `home`. Exits instead if `home` has files and is not a cluster's directory."""
        for name in self.services.list_running_servers():
            self.services.stop_server(name)

        if self.services.run_directory.exists():
            shutil.rmtree(self.home)
        elif self.home.exists() and any(self.home.iterdir()):
            sys.exit(f"{self.home} is not empty and contains no cluster. Set TDFERRY_CLUSTER_DIR to a new directory.")

    def is_running(self) -> bool:
        """Returns true if any server is running."""
        return bool(self.services.list_running_servers())

    def get_client_environment(self) -> dict[str, str]:
        """Returns the environment variables that a client needs. Exits if the cluster is not running."""
        if not self.is_running():
            sys.exit(f"No cluster is running in {self.home}. Run scripts/cluster.sh start.")
        return dict(json.loads(self.environment_path.read_text()))


def parse_arguments() -> argparse.Namespace:
    """Parses the command line of scripts/cluster.sh."""
    parser = argparse.ArgumentParser("scripts/cluster.sh", description="HDFS, YARN and a Hive metastore on loopback.")
    subparsers = parser.add_subparsers(dest="command", required=True)

    start_parser = subparsers.add_parser("start", help="start an empty cluster, replacing any running one")
    start_parser.add_argument(
        "--kerberos", action="store_true", help="add a KDC, wire encryption and a ticket for the user etl"
    )
    start_parser.add_argument("--ha", action="store_true", help="add a standby NameNode")
    start_parser.add_argument(
        "--hive",
        choices=metastore.VERSIONS,
        default=metastore.DEFAULT_VERSION,
        help="the version of the metastore (default: %(default)s)",
    )

    subparsers.add_parser("stop", help="stop the cluster and delete its data")
    subparsers.add_parser("env", help="print the shell exports that a client needs")
    return parser.parse_args()


def main() -> None:
    """Runs the subcommand on the cluster in CLUSTER_DIRECTORY."""
    arguments = parse_arguments()
    cluster = Cluster(CLUSTER_DIRECTORY)

    match arguments.command:
        case "start":
            try:
                cluster.start(
                    use_kerberos=arguments.kerberos, use_high_availability=arguments.ha, hive_version=arguments.hive
                )
            except jars.JarsUnavailableError as error:
                print(error, file=sys.stderr)
                sys.exit(EXIT_UNAVAILABLE)
            print(f"The cluster is running, with its logs in {cluster.services.run_directory}. To use it:")
            print('  eval "$(scripts/cluster.sh env)"')
        case "stop":
            cluster.stop()
        case "env":
            for name, value in cluster.get_client_environment().items():
                print(f"export {name}={shlex.quote(value)}")
            print(f'export PATH={shlex.quote(str(cluster.home / "bin"))}:"$PATH"')


if __name__ == "__main__":
    main()
