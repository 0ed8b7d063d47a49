"""JSON benchmarks: an export of JSON Lines with DuckDB's reader as the baseline, and posts to the listener."""

import itertools
import json
import os
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb

from bench.data import Dataset
from bench.measure import Benchmark, Sample, add_row_count_check, build_process_workload
from bench.report import format_row, format_speedup_row
from bench.workloads import STANDIN_ODBC, CountingSink, use_counting_sink
from harness import TDFERRY
from harness.listener import Listener

MESSAGE_COUNT = 2_000_000
UNBATCHED_MESSAGE_COUNT = 20_000
CLIENT_COUNT = 4
# The performance target for batched POST requests.
MIN_MESSAGES_PER_SECOND = 200_000
SQL_TYPES = {
    "id": "BIGINT",
    "device": "VARCHAR(20)",
    "taken": "TIMESTAMP(6)",
    "amount": "DECIMAL(12,2)",
    "level": "INTEGER",
    "note": "VARCHAR(40)",
}


def generate_messages() -> list[bytes]:
    """Returns MESSAGE_COUNT JSON objects with the fields of SQL_TYPES."""
    rng = random.Random(1)
    messages = []
    for index in range(MESSAGE_COUNT):
        timestamp = f"2027-01-{rng.randint(1, 28):02} {index % 24:02}:{index % 60:02}:07.{index % 1000:03}"
        message = {
            "id": index,
            "device": f"device-{rng.randrange(5000)}",
            "taken": timestamp,
            "amount": rng.randrange(10**8) / 100,
            "level": index % 9,
            "note": rng.choice(["ok", "needs a look", None]),
        }
        messages.append(json.dumps(message).encode())
    return messages


def read_with_duckdb(json_path: Path, _output_path: Path) -> Sample:
    """Times DuckDB as it parses every field of a JSON Lines file on one thread."""
    connection = duckdb.connect(config={"threads": 1})
    counts = ", ".join(f"count({name})" for name in SQL_TYPES)
    query = f"SELECT {counts} FROM read_json(?, format = 'newline_delimited', columns = ?)"

    start_time = time.perf_counter()
    connection.execute(query, [str(json_path), SQL_TYPES]).fetchall()
    return Sample(time.perf_counter() - start_time)


def post_to_listener(bodies: list[bytes], latencies: list[float], output_path: Path) -> Sample:
    """Times posts of `bodies` until the last message is in the sink, and appends each post's time to `latencies`."""
    listener = Listener(output_path.parent, os.environ, f"[[table]]\nconnect = '{STANDIN_ODBC}'\ntable = 'sink'")

    def run_client(client_index: int) -> None:
        with closing(listener.open_connection()) as connection:
            for body in bodies[client_index::CLIENT_COUNT]:
                send_time = time.perf_counter()
                status = listener.post_messages(body, connection=connection)
                if status != 200:
                    raise RuntimeError(
                        f"the listener replied with status {status}; expected 200:\n{listener.log_file.read_text()}"
                    )
                latencies.append(time.perf_counter() - send_time)

    start_time = time.perf_counter()
    try:
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            list(pool.map(run_client, range(CLIENT_COUNT)))
    finally:
        listener.stop()
    return Sample(time.perf_counter() - start_time)


def measure_json(benchmark: Benchmark, _datasets: Sequence[Dataset]) -> Iterator[str]:
    """Sends generated messages to the stand-in's counting sink: from a file, in batched posts and in single posts."""
    directory = benchmark.create_directory("listen")
    messages = generate_messages()
    json_path = directory / "rows.jsonl"
    json_path.write_bytes(b"\n".join(messages))

    with use_counting_sink(directory, SQL_TYPES) as sink:
        yield _measure_file_export(benchmark, sink, json_path)
        yield _measure_posts(benchmark, sink, messages, batch_size=1000)
        yield _measure_posts(benchmark, sink, messages[:UNBATCHED_MESSAGE_COUNT], batch_size=1)


def _measure_file_export(benchmark: Benchmark, sink: CountingSink, json_path: Path) -> str:
    flags = ["--connect", STANDIN_ODBC, "--table", "sink", "--input-format", "jsonl", "-m1"]
    export = build_process_workload(
        "taskset", "-c", 0, TDFERRY, "export", *flags, "--export-dir", f"file://{json_path}"
    )
    samples = benchmark.measure_workloads(
        tdferry=add_row_count_check(export, MESSAGE_COUNT, sink.drain_row_count),
        duckdb=partial(read_with_duckdb, json_path),
    )
    label = "Export of JSON Lines on one core / DuckDB's reader"
    return format_speedup_row(label, "events", samples["tdferry"], samples["duckdb"], min_speedup=1)


def _measure_posts(benchmark: Benchmark, sink: CountingSink, messages: list[bytes], batch_size: int) -> str:
    bodies = [b"\n".join(batch) for batch in itertools.batched(messages, batch_size, strict=True)]
    latencies: list[float] = []
    workload = add_row_count_check(partial(post_to_listener, bodies, latencies), len(messages), sink.drain_row_count)
    sample = benchmark.measure_workloads(tdferry=workload)["tdferry"]

    messages_per_second = len(messages) / sample.seconds
    p99_seconds = statistics.quantiles(latencies, n=100)[-1]
    label = f"{len(messages):,} messages to the listener, {batch_size:,} per POST request"
    result = f"{messages_per_second:,.0f} a second; 99% answered in {1000 * p99_seconds:.1f} ms"
    if batch_size == 1:
        return format_row(label, "events", sample, result=result)

    meets_target = messages_per_second >= MIN_MESSAGES_PER_SECOND
    target = f"{MIN_MESSAGES_PER_SECOND:,}"
    return format_row(label, "events", sample, result=result, target=target, meets_target=meets_target)
