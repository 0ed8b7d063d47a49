"""Reads the SequenceFiles that the listener writes to HDFS with `hdfs dfs -text`."""

import json
import uuid

from harness import hdfs
from harness.listener import Listener
from harness.polling import wait_until


def test_hadoop_reads_every_message_from_listener_files(teradata, warehouse):
    target = f"[[files]]\npath = '{warehouse.directory}'\nbatch-size = 3000\nbatch-interval = '2s'"
    payloads = [{"n": number, "text": "é\t\n" * (number % 70)} for number in range(3005)]

    listener = Listener(teradata.directory, teradata.environment, target)
    try:
        assert listener.post_messages(json.dumps(payloads)) == 200
        wait_until(lambda: listener.get_metric("delivered_total") == len(payloads))
    finally:
        assert listener.stop() == 0

    assert len(warehouse.java.list_directory(f"{warehouse.directory}/s")) == 2
    assert warehouse.java.list_directory(f"{warehouse.directory}/+tmp") == []

    output = hdfs.run_tool(warehouse.cluster.services, "dfs", "-text", f"{warehouse.directory}/s/*.seq")
    messages_by_key = {}
    for line in output.splitlines():
        key, value = line.split("\t")
        messages_by_key[uuid.UUID(key)] = json.loads(value)

    stored_payloads = [message["data"] for message in messages_by_key.values()]
    assert sorted(stored_payloads, key=lambda payload: payload["n"]) == payloads
    for key, message in messages_by_key.items():
        assert message["source_id"] == "s"
        assert message["uuid"] != str(key)
