"""Starts and stops the cluster's server processes, which outlive the command that starts them."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

type Properties = dict[str, object]

START_TIMEOUT_SECONDS = 180

# The packages of java.base whose private members Hadoop and Hive access through reflection.
OPENED_PACKAGES = [
    "java.io",
    "java.lang",
    "java.lang.reflect",
    "java.net",
    "java.nio",
    "java.util",
    "java.util.concurrent",
    "java.util.concurrent.atomic",
    "java.util.regex",
]
JAVA_OPTIONS = [
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "-Djava.net.preferIPv4Stack=true",
    "-Duser.timezone=UTC",
    "-XX:+UseSerialGC",
]
MAX_HEAP_OPTION = "-Xmx1g"


def find_free_port() -> int:
    """Returns a loopback TCP port that is not in use."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def is_listening(port: int) -> bool:
    """Returns true if a server accepts connections on loopback `port`."""
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def format_classpath(classpath: Sequence[Path]) -> str:
    """Returns the value of java's -cp option."""
    return os.pathsep.join(str(entry) for entry in classpath)


def read_site_file(path: Path) -> dict[str, str]:
    """Returns the properties of the Hadoop configuration file `path`, such as core-site.xml."""
    root = ElementTree.parse(path).getroot()
    return {element.findtext("name", ""): element.findtext("value", "") for element in root}


def write_site_file(path: Path, properties: Mapping[str, object]) -> None:
    """Writes `properties` to the Hadoop configuration file `path`, and creates its directory if necessary."""
    root = ElementTree.Element("configuration")
    for name, value in properties.items():
        element = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(element, "name").text = name
        ElementTree.SubElement(element, "value").text = str(value)
    ElementTree.indent(root)

    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path)


class Services:
    """The servers under one `home` directory. Each has a log file and a PID file in `run_directory`."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.run_directory = home / "run"
        self.conf_directory = home / "conf"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("HADOOP")}

    def get_java_options(self) -> list[str]:
        """Returns the options of every JVM in the cluster, except for the heap size."""
        return [*JAVA_OPTIONS, f"-Djava.security.krb5.conf={self.home}/krb5.conf"]

    def build_java_command(self, classpath: Sequence[Path], *arguments: object) -> list[str]:
        """Returns a java command line. `conf_directory` follows `classpath`, whose site files take precedence."""
        command = ["java", *self.get_java_options(), MAX_HEAP_OPTION]
        command += ["-cp", format_classpath([*classpath, self.conf_directory])]
        command += [str(argument) for argument in arguments]
        return command

    def write_launcher(self, name: str, subcommands: Mapping[str, str], prologue: str = "") -> None:
        """Writes `bin/<name>`, a substitute for a script of Hadoop's distribution, which Maven does not have.

        `subcommands` maps the script's first argument to the shell command that receives the remaining arguments.
        """
        lines = ["#!/usr/bin/env bash", prologue, 'case "$1" in']
        for subcommand, shell_command in subcommands.items():
            lines.append(f'{subcommand}) exec {shell_command} "${{@:2}}" ;;')
        lines.append(f"*) echo 'Usage: {name} {'|'.join(subcommands)} ...' >&2; exit 2 ;;")
        lines.append("esac\n")

        script_path = self.home / "bin" / name
        script_path.parent.mkdir(exist_ok=True)
        script_path.write_text("\n".join(lines))
        script_path.chmod(0o755)

    def run_command(self, command: Sequence[str], **environment: str) -> str:
        """Runs `command` in `home` and returns its standard output. Raises RuntimeError if it fails."""
        result = subprocess.run(
            command, env=self.environment | environment, cwd=self.home, capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            summary = f"{command[0]} ... {' '.join(command[-4:])}"
            raise RuntimeError(f"{summary} exited with code {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def start_server(self, name: str, command: Sequence[str]) -> None:
        """Starts `command` in the background, and does not wait for it to be ready."""
        self.run_directory.mkdir(parents=True, exist_ok=True)
        with (self.run_directory / f"{name}.log").open("a") as log_file:
            process = subprocess.Popen(
                command,
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )
        (self.run_directory / f"{name}.pid").write_text(str(process.pid))

    def stop_server(self, name: str) -> None:
        """Kills server `name` if it is running, and waits for it to exit."""
        pid = self.get_pid(name)
        if pid is not None:
            os.kill(pid, signal.SIGKILL)

        while self.get_pid(name) is not None:
            time.sleep(0.02)

    def get_pid(self, name: str) -> int | None:
        """Returns the PID of server `name`, or None if it is not running."""
        with contextlib.suppress(OSError):
            pid = int((self.run_directory / f"{name}.pid").read_text())
            # The working directory distinguishes the server from a process that has reused its PID.
            if Path(f"/proc/{pid}/cwd").readlink() == self.home.resolve():
                return pid
        return None

    def list_running_servers(self) -> list[str]:
        """Returns the names of the servers that are running."""
        names = [pid_file.stem for pid_file in self.run_directory.glob("*.pid")]
        return [name for name in names if self.get_pid(name) is not None]

    def read_log(self, name: str) -> str:
        """Returns the standard output and standard error of server `name`."""
        return (self.run_directory / f"{name}.log").read_text()

    def wait_until_ready(self, name: str, is_ready: Callable[[], bool]) -> None:
        """Polls `is_ready`. Raises RuntimeError if server `name` exits or START_TIMEOUT_SECONDS pass first."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_ready():
            if self.get_pid(name) is None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start. Its log ends with:\n{self.read_log(name)[-4000:]}")
            time.sleep(0.1)

    def wait_for_port(self, name: str, port: int) -> None:
        """Waits until server `name` listens on `port`."""
        self.wait_until_ready(name, lambda: is_listening(port))

    def wait_for_log_message(self, name: str, message: str) -> None:
        """Waits until the log of server `name` contains `message`."""
        self.wait_until_ready(name, lambda: message in self.read_log(name))
