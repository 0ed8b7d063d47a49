"""A `tdferry listen` process, and an HTTP client for it."""

import json
import re
import signal
import subprocess
import time
from collections.abc import Mapping
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from . import TDFERRY
from .polling import POLL_INTERVAL_SECONDS, TIMEOUT_SECONDS

TOKEN = "t0ken-for-posts"


class Listener:
    """A listener with one HTTP source, whose id is `s`. The constructor starts it.

    `targets` is the TOML that follows the source, and `settings` is TOML for the top level of the configuration file.
    """

    def __init__(self, directory: Path, environment: Mapping[str, str], targets: str, settings: str = "") -> None:
        self.directory = directory
        self.environment = {**environment, "TOKEN": TOKEN}
        self.config_file = directory / "listener.toml"
        self.log_file = directory / "listener.log"
        top_level = f'address = "127.0.0.1:0"\nlog-dir = "{directory}/wal"\n{settings}'
        self.config_file.write_text(f'{top_level}\n[[source]]\nid = "s"\ntoken-env = "TOKEN"\n{targets}')
        self.start()

    def start(self, **environment: str) -> None:
        """Starts the process and waits until it listens. Raises RuntimeError with its log if it does not."""
        command = [str(TDFERRY), "listen", str(self.config_file), "--verbose"]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, env=self.environment | environment, stdout=log, stderr=log)

        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (match := re.search(r"Listening on \S+:(\d+)\n", self.log_file.read_text())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(self.log_file.read_text())
            time.sleep(POLL_INTERVAL_SECONDS)
        self.port = int(match[1])

    def stop(self, signal_number: int = signal.SIGTERM) -> int:
        """Sends `signal_number` to the process, and returns its exit code."""
        self.process.send_signal(signal_number)
        return self.process.wait(TIMEOUT_SECONDS)

    def open_connection(self) -> HTTPConnection:
        """Returns a new connection to the listener."""
        return HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)

    def post_messages(self, body: str | bytes, token: str = TOKEN, connection: HTTPConnection | None = None) -> int:
        """Posts `body` to the source, and returns the HTTP status. An empty `token` omits the Authorization header."""
        connection = connection or self.open_connection()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("POST", "/sources/s", body.encode() if isinstance(body, str) else body, headers)
        response = connection.getresponse()
        response.read()
        return response.status

    def get_page(self, path: str) -> str:
        """Returns the body of the response to `GET path`."""
        connection = self.open_connection()
        connection.request("GET", path)
        return connection.getresponse().read().decode()

    def get_metric(self, name: str) -> int:
        """Returns the sum of all samples of the Prometheus metric `tdferry_listen_<name>`."""
        samples = re.findall(rf"^tdferry_listen_{name}{{.*}} (\d+)$", self.get_page("/metrics"), re.MULTILINE)
        return sum(int(sample) for sample in samples)

    def read_dead_letters(self) -> list[dict[str, Any]]:
        """Returns the source's dead letters. Numbers with a fraction or an exponent stay strings."""
        dead_letters = []
        for path in (self.directory / "wal" / "s").glob("*.jsonl"):
            for line in path.read_text().splitlines():
                dead_letters.append(json.loads(line, parse_float=str))
        return dead_letters
