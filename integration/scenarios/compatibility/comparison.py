"""Compares a new state with a release's, ignoring run ids, times, sizes and the wording of messages."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .fixtures import WorkspaceSnapshot

#: The JSON keys, metrics and file names that were added after the first release. Older fixtures lack them.
ADDED_NAMES: set[str] = set()

#: Keys whose values are prose. Only the presence of a string is compared.
PROSE_KEYS = {"advice", "bottleneck", "error", "message", "method", "notes", "reason", "remedy"}
#: Keys whose numbers differ between runs, or depend on an encoder.
VARIABLE_NUMBER_KEYS = re.compile(r"(\w+_)?seconds|started|attempt|bytes|created")
#: Table properties that the metastore sets, depending on its version.
METASTORE_PARAMETERS = {"transient_lastDdlTime", "numFilesErasureCoded", "COLUMN_STATS_ACCURATE", "rawDataSize"}

#: Random or time-dependent parts of names and values, each with its mask.
MASKS = [
    (r"\b\d{10}-[0-9a-f]{8}\b", "<run id>"),
    (r"\b(staging|run|rows)-[0-9a-f]{16}\b", r"\1-<id>"),
    (r"\b(tdferry_[0-9a-f]{8}_[0-9a-f]{16})_[0-9a-f]{8,}", r"\1_<label>"),
    (r"attempts/(\d+)-[0-9a-f]{8}\.", r"attempts/\1-<id>."),
    (r"rejected-(\d+)-\d+\.csv", r"rejected-\1-<attempt>.csv"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<uuid>"),
    (r"\d{13}-<uuid>\.seq", "<time>-<uuid>.seq"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)", "<time>"),
]

LOG_HEADER = b"tdferry log 1\n"
#: The length and CRC-32 of a frame's payload, which consists of a timestamp, a UUID and the messages.
FRAME_HEADER = struct.Struct("<II")
FRAME_MESSAGES_OFFSET = 24


def mask_text(text: str) -> str:
    for pattern, mask in MASKS:
        text = re.sub(pattern, mask, text)
    return text


def mask_json(value: Any, key: str = "") -> Any:
    """Masks the variable parts of `value`, which is stored under `key`."""
    if isinstance(value, dict):
        if key == "parameters":
            value = {name: item for name, item in value.items() if name not in METASTORE_PARAMETERS}
        return {name: mask_json(item, name) for name, item in value.items()}

    if key == "notes":
        return "<list>" if isinstance(value, list) else value
    if key in ("advice", "bottleneck"):
        return "<optional text>"
    if isinstance(value, list):
        return [mask_json(item, key) for item in value]

    if isinstance(value, str) and key in ("id", "label"):
        return re.sub("^[0-9a-f]{8,}$", "<id>", value)
    if isinstance(value, str):
        return "<text>" if key in PROSE_KEYS else mask_text(value)
    if isinstance(value, int | float) and VARIABLE_NUMBER_KEYS.fullmatch(key):
        return "<number>"
    return value


def parse_metrics(text: str) -> dict[str, Any]:
    """Returns the type and the label sets of each metric in Prometheus's text format."""
    metrics = {}
    for name, metric_type in re.findall(r"^# TYPE (\w+) (\w+)$", text, re.MULTILINE):
        metrics[name] = {"type": metric_type, "labels": re.findall(rf"^{name}{{(.*)}} \S+$", text, re.MULTILINE)}
    return metrics


def parse_log_segment(content: bytes) -> list[str]:
    """Checks the header and the checksums of a listener's log segment, and returns the messages of each frame."""
    assert content.startswith(LOG_HEADER)

    frames = []
    offset = len(LOG_HEADER)
    while offset < len(content):
        length, checksum = FRAME_HEADER.unpack_from(content, offset)
        offset += FRAME_HEADER.size
        assert zlib.crc32(content[offset : offset + length]) == checksum
        frames.append(content[offset + FRAME_MESSAGES_OFFSET : offset + length].decode())
        offset += length

    return frames


def normalize_data_file(text: str) -> list[Any]:
    """Returns the sorted lines of a data file, or of a staged reject file, which has a data file's name."""
    lines = sorted(text.splitlines())
    if text.startswith("{"):
        return [mask_json(json.loads(line)) for line in lines]
    return list(lines)


def normalize_file(path: str, entry: dict[str, Any] | None) -> Any:
    """Returns the part of a file's content that must be equal between releases."""
    name = path.rpartition("/")[2]
    if entry is None:
        return "<directory>"
    if "json" in entry:
        return mask_json(entry["json"])

    content = base64.b64decode(entry["base64"]) if "base64" in entry else entry["text"].encode()
    if name.endswith(".jsonl"):
        return [mask_json(json.loads(line)) for line in content.splitlines()]
    if name.endswith(".prom"):
        return parse_metrics(content.decode())
    if name.endswith(".log"):
        return parse_log_segment(content)
    if name == "known-rows":
        return sorted(content[offset : offset + 20].hex() for offset in range(0, len(content), 20))
    if name == "splits.index":
        return {"offset_count": len(content) // 8}
    if name.startswith("rejected-") and name.endswith(".csv"):
        return re.sub(r'^"file:(?:[^"]|"")*"', "<reason>", content.decode(), flags=re.MULTILINE)
    if "base64" in entry:
        return "<binary>"
    if name.startswith(("part-", "rows-")):
        return normalize_data_file(entry["text"])
    return mask_text(entry["text"])


def normalize_table(table: dict[str, Any]) -> dict[str, Any]:
    rows = []
    for values in table["rows"]:
        row = dict(zip(table["columns"], map(mask_text, values), strict=True))
        # An attempt of run-split has a random number. A row of split -2 holds it in the low 31 bits of its line.
        if row.get("tdferry_split") == "-2":
            row["tdferry_line"] = f"<attempt of split {int(row['tdferry_line']) >> 31}>"
        elif row.get("tdferry_split") not in (None, "-1") and row["tdferry_attempt"] != "1":
            row["tdferry_attempt"] = "<attempt>"
        rows.append(row)

    return {"columns": table["columns"], "rows": sorted(rows, key=str)}


def normalize_state(state: WorkspaceSnapshot) -> dict[str, Any]:
    """Returns the files and tables by masked name. Masked names can collide, so each name maps to a list."""
    entries = [(path, normalize_file(path, entry)) for path, entry in state.files.items()]
    entries += [(f"table {name}", normalize_table(table)) for name, table in state.tables.items()]
    entries += [(f"Hive table {name}", mask_json(table["summary"])) for name, table in state.hive_tables.items()]

    normalized: dict[str, Any] = {}
    for name, content in sorted(entries, key=lambda entry: (mask_text(entry[0]), str(entry[1]))):
        normalized.setdefault(mask_text(name), []).append(content)
    return normalized


def find_differences(expected: Any, actual: Any, path: str = "") -> Iterator[str]:
    """Describes each missing key, each new key that `ADDED_NAMES` does not list, and each unequal value."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from find_differences(value, actual[key], f"{path} > {key}")
            else:
                yield f"{path} > {key} is missing"

        for key in actual:
            if key not in expected and key.rpartition("/")[2] not in ADDED_NAMES:
                yield f"{path} > {key} is new: if that is intended, add it to ADDED_NAMES"
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, value in enumerate(expected):
            yield from find_differences(value, actual[index], f"{path}[{index}]")
    elif expected != actual:
        yield f"{path} is {actual!r}; expected {expected!r}"


def assert_states_match(fixture_path: Path, actual: WorkspaceSnapshot) -> None:
    expected = WorkspaceSnapshot.from_json(fixture_path.read_text())
    differences = list(find_differences(normalize_state(expected), normalize_state(actual)))
    if differences:
        raise AssertionError(f"the workspace snapshot differs from {fixture_path.name}:\n" + "\n".join(differences))
