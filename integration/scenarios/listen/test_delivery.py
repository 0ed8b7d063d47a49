"""The listener delivers each acknowledged message, and enforces its tokens, TLS and limits."""

import http.client
import itertools
import json
import random
import signal
import socket
import ssl
import subprocess
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness import ROOT, TBUILD, TDFERRY
from harness.listener import TOKEN
from harness.polling import wait_until

COLUMNS = "n INTEGER, uuid VARCHAR(36)"
BROADCAST_TOKEN = "out"
BROADCAST_TARGET = "[[broadcast]]\ntoken-env = 'BROADCAST_TOKEN'\n"


@pytest.fixture
def standin(standin):
    standin.environment["BROADCAST_TOKEN"] = BROADCAST_TOKEN
    return standin


def encode_messages(numbers):
    return json.dumps([{"n": number} for number in numbers])


def open_stream(listener, token=BROADCAST_TOKEN):
    """Opens the broadcast WebSocket. An empty `token` omits the Authorization header."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return connect(f"ws://127.0.0.1:{listener.port}/sources/s/stream", additional_headers=headers, proxy=None)


class LoadGenerator:
    """Posts consecutive numbers from three threads. Each multiple of 97 is sent as text, and becomes a dead letter."""

    BATCH_SIZE = 20

    def __init__(self, listener):
        self.listener = listener
        self.acknowledged_numbers = set()
        self.batch_starts = itertools.count(step=self.BATCH_SIZE)
        self.stop_event = threading.Event()
        self.threads = [threading.Thread(target=self.post_batches) for _ in range(3)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *exception_info):
        self.stop_event.set()
        for thread in self.threads:
            thread.join()

    def post_batches(self):
        while not self.stop_event.wait(0.002):
            batch_start = next(self.batch_starts)
            numbers = range(batch_start, batch_start + self.BATCH_SIZE)
            body = encode_messages(f"bad {number}" if number % 97 == 0 else number for number in numbers)
            try:
                status = self.listener.post_messages(body)
            except OSError, http.client.HTTPException:
                # The test has killed the listener, so this batch is not acknowledged.
                continue
            if status == 200:
                self.acknowledged_numbers.update(numbers)

    def wait_for_acknowledgements(self, additional_count):
        target_count = len(self.acknowledged_numbers) + additional_count
        wait_until(lambda: len(self.acknowledged_numbers) > target_count)


@pytest.mark.parametrize("mode", ["micro-batch", "batch"])
def test_kills_and_outages_under_load_lose_no_acknowledged_message(standin, start_listener, mode):
    table = standin.create_table(COLUMNS)
    file_directory = standin.output_directory / "files"
    targets = f"mode = '{mode}'\nbatch-size = 150\n[[files]]\npath = 'file://{file_directory}'\nbatch-size = 700\n"
    listener = start_listener(standin, table, targets, settings="log-limit = '256K'")
    fault_points = ["at=executed,match=INSERT,skip=2,times=2", "at=logon,times=3", "at=execute,match=INSERT,skip=1"]
    rng = random.Random(9)

    with LoadGenerator(listener) as load_generator:
        for fault_point in fault_points * 2:
            load_generator.wait_for_acknowledgements(rng.randrange(500, 2500))
            listener.stop(signal.SIGKILL)
            listener.start(TDFERRY_STANDIN_FAULTS=f"{fault_point},do=drop")
    assert listener.stop() == 0

    # Delivery is at least once, so a message may repeat, but always with the same UUID.
    deliveries = {(int(number), uuid) for number, uuid in standin.read_rows(table)}
    for dead_letter in listener.read_dead_letters():
        deliveries.add((int(dead_letter["data"]["n"].removeprefix("bad ")), dead_letter["uuid"]))
    delivered_numbers = {number for number, _ in deliveries}
    delivered_uuids = {uuid for _, uuid in deliveries}
    assert load_generator.acknowledged_numbers <= delivered_numbers
    assert len(delivered_numbers) == len(deliveries)
    assert len(delivered_uuids) == len(deliveries)

    file_table = standin.create_table("uuid VARCHAR(36)")
    standin.run_export(file_table, file_directory / "s", "--input-format", "messages")
    assert {uuid for (uuid,) in standin.read_rows(file_table)} == delivered_uuids


def test_full_log_returns_503_and_is_delivered_after_restart(standin, start_listener):
    table = standin.create_table(COLUMNS)
    listener = start_listener(standin, table, settings="log-limit = '2K'\ndrain-timeout = '200ms'")
    listener.stop()
    listener.start(TDFERRY_STANDIN_FAULTS="at=logon,do=drop,times=999999")
    assert "degraded" in listener.get_page("/health")

    accepted_count = 0
    while listener.post_messages(encode_messages([accepted_count])) != 503:
        accepted_count += 1
        assert accepted_count < 999

    assert accepted_count > 10
    assert "full" in listener.get_page("/health")
    assert listener.get_metric("accepted_total") == accepted_count
    assert listener.stop() == 75

    # Renaming the source would orphan its log.
    original_config = listener.config_file.read_text()
    listener.config_file.write_text(original_config.replace('id = "s"', 'id = "renamed"'))
    with pytest.raises(RuntimeError, match="undelivered messages exist"):
        listener.start()

    listener.config_file.write_text(original_config)
    listener.start()
    wait_until(lambda: listener.get_metric("delivered_total") == accepted_count)

    assert "ok" in listener.get_page("/health")
    assert standin.read_ids(table) == list(range(accepted_count))


def test_full_batch_is_delivered_immediately_and_partial_batch_on_sigterm(database, start_listener):
    table = database.create_table(COLUMNS)
    listener = start_listener(database, table, "batch-size = 10\nbatch-interval = '1h'")

    assert listener.post_messages(encode_messages(range(25))) == 200
    wait_until(lambda: listener.get_metric("delivered_total") == 20)
    assert database.read_ids(table) == list(range(20))

    assert listener.stop() == 0
    assert database.read_ids(table) == list(range(25))


@pytest.mark.parametrize("mode", ["micro-batch", "batch"])
def test_row_rejected_by_database_becomes_dead_letter(database, start_listener, mode):
    table = database.create_table("n INTEGER UNIQUE")
    listener = start_listener(database, table, f"mode = '{mode}'")

    assert listener.post_messages(encode_messages([1, 2, 1, 3])) == 200
    assert listener.stop() == 0

    assert database.read_ids(table) == [1, 2, 3]
    assert [dead_letter["data"] for dead_letter in listener.read_dead_letters()] == [{"n": 1}]


def test_batch_mode_loads_through_tpt(standin, start_listener):
    table = standin.create_table(COLUMNS)
    listener = start_listener(standin, table, f"mode = 'batch'\ntransport = 'tpt'\ntbuild = '{TBUILD}'")

    assert listener.post_messages(encode_messages(range(99))) == 200
    assert listener.stop() == 0

    assert standin.read_ids(table) == list(range(99))
    assert "Total Rows Applied" in listener.log_file.read_text()


def test_stdin_source_loads_each_line(database):
    table = database.create_table(COLUMNS)
    config_file = database.write_input_file(
        "log-dir = 'wal'\nlog-limit = '2K'\n"
        "[[source]]\nid = 'in'\nstdin = true\n"
        f"[[table]]\nconnect = '{database.connect_string}'\ntable = '{table}'"
    )
    lines = "".join(f'{{"n": {number}}}\r\n\n' for number in range(500)) + '{bad\n{"n": 500}'

    result = subprocess.run(
        [TDFERRY, "listen", config_file],
        input=lines,
        text=True,
        capture_output=True,
        env=database.environment,
        cwd=database.directory,
    )

    assert "501 message(s), and wrote 1 dead" in result.stdout
    assert database.read_ids(table) == list(range(501))


def test_broadcast_streams_messages_and_disconnects_slow_client(standin, start_listener):
    listener = start_listener(standin, targets=BROADCAST_TARGET)
    message_count = 80
    padding = "x" * 900_000

    with open_stream(listener) as fast_client, open_stream(listener) as slow_client:
        for number in range(message_count):
            assert listener.post_messages(json.dumps({"n": number, "padding": padding})) == 200
            message = json.loads(fast_client.recv(timeout=30))
            assert message["data"]["n"] == number
            assert list(message) == ["uuid", "source_id", "time", "data"]

        assert listener.get_metric("clients") == 1
        with pytest.raises(ConnectionClosed):
            for _ in range(message_count):
                slow_client.recv(timeout=30)


def test_missing_or_wrong_token_cannot_post_or_subscribe(standin, start_listener):
    table = standin.create_table(COLUMNS)
    listener = start_listener(standin, table, BROADCAST_TARGET)

    for token in ["", BROADCAST_TOKEN, TOKEN[:-1], TOKEN + "x"]:
        assert listener.post_messages("{bad", token) == 401, token
    for token in ["", TOKEN, BROADCAST_TOKEN[:-1]]:
        with pytest.raises(InvalidStatus, match="401"), open_stream(listener, token):
            pass

    assert listener.stop() == 0
    assert standin.read_rows(table) == []
    assert listener.read_dead_letters() == []
    assert TOKEN not in listener.log_file.read_text()


def test_listener_limits_nesting_connections_and_body_size(standin, start_listener):
    listener = start_listener(standin, standin.create_table(COLUMNS), settings="max-body = '1K'\nmax-connections = 2")
    first_connection = listener.open_connection()
    second_connection = listener.open_connection()

    assert listener.post_messages("[" * 400 + "]" * 400, connection=first_connection) == 400
    assert listener.post_messages(encode_messages([1]), connection=first_connection) == 200
    assert listener.post_messages(encode_messages([2]), connection=second_connection) == 200
    with socket.create_connection(("127.0.0.1", listener.port)) as third_connection:
        assert third_connection.recv(1) == b""
    assert listener.post_messages(encode_messages(range(200)), connection=second_connection) == 413


def test_second_listener_on_same_log_directory_fails(standin, start_listener):
    start_listener(standin, standin.create_table(COLUMNS))

    with pytest.raises(RuntimeError, match="another listener"):
        start_listener(standin, standin.create_table(COLUMNS))


def test_example_config_delivers_to_table_and_files(standin, start_listener):
    standin.create_object("READINGS", f"({COLUMNS})")
    listener = start_listener(standin, targets=BROADCAST_TARGET)
    listener.stop()
    listener.config_file.write_text((ROOT / "config" / "listener.toml").read_text().replace('"sensors"', '"s"'))
    listener.start(
        SENSORS_TOKEN=TOKEN,
        VIEWERS_TOKEN=BROADCAST_TOKEN,
        connect=standin.connect_string,
        state=f"{standin.directory}/wal",
        archive=str(standin.output_directory),
        address="127.0.0.1:0",
    )

    assert listener.post_messages(encode_messages([1])) == 200
    assert listener.stop() == 0

    assert standin.read_ids("READINGS") == [1]
    assert len(list(standin.output_directory.glob("s/*.seq"))) == 1


def test_tls_listener_accepts_only_https(standin, start_listener):
    key_file = standin.directory / "key.pem"
    certificate_file = standin.directory / "certificate.pem"
    openssl_command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*openssl_command, "-keyout", key_file, "-out", certificate_file], check=True, capture_output=True)
    table = standin.create_table(COLUMNS)
    settings = f"tls-certificate = '{certificate_file}'\ntls-key = '{key_file}'"
    listener = start_listener(standin, table, settings=settings)
    tls_context = ssl.create_default_context(cafile=certificate_file)
    https_connection = http.client.HTTPSConnection("localhost", listener.port, context=tls_context)

    with pytest.raises((OSError, http.client.HTTPException)):
        listener.post_messages(encode_messages([1]))
    assert listener.post_messages(encode_messages([2]), connection=https_connection) == 200

    assert listener.stop() == 0
    assert standin.read_ids(table) == [2]


@pytest.mark.parametrize(
    ("targets", "expected_pattern"),
    [
        ("", "a target for each"),
        ("[[file]]\npath = 'x'", "line 7.*\n.*Did you mean files"),
        ("[[files]]\npath = 'x'\nbatch-sise = 1", "line 9.*\n.*batch-size"),
        ("[[files]]\npath = 'x'\nsource = 't'", r"id of a \[\[source"),
        ("[[broadcast]]", "requires a token"),
        ("[[broadcast]]\ntoken = 'x'", "must not contain a token"),
    ],
)
def test_invalid_config_fails_at_startup(standin, start_listener, targets, expected_pattern):
    with pytest.raises(RuntimeError, match=expected_pattern):
        start_listener(standin, targets=targets)
