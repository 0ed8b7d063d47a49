"""The fixture file: the state that one case left, with a directory of such files for each release."""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

FIXTURE_ROOT = Path(__file__).parent
NAMES_FILE = "names.json"


@dataclass
class WorkspaceSnapshot:
    """The files and tables after a case, and the SQL and commands that led to them."""

    #: The statements that created and filled the case's own tables.
    statements: list[str] = field(default_factory=list)
    #: The arguments of each tdferry command, in order.
    commands: list[list[str]] = field(default_factory=list)
    #: By table name: `columns`, `rows` and, for a table that tdferry created, its `create` statement.
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: By table name: the metastore's table and partitions.
    hive_tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: By path relative to the workspace, or by absolute path on HDFS: the result of `encode_file`.
    #: An empty directory maps to None.
    files: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    def to_json(self) -> str:
        """Serializes the state with one line for each statement, command, table and file."""
        sections = []
        for name, section in vars(self).items():
            if isinstance(section, list):
                lines = [f"\n    {json.dumps(item)}" for item in section]
                sections.append(f'  "{name}": [{",".join(lines)}\n  ]')
            else:
                lines = [f"\n    {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items()]
                sections.append(f'  "{name}": {{{",".join(lines)}\n  }}')

        return "{\n" + ",\n".join(sections) + "\n}\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def encode_file(name: str, content: bytes) -> dict[str, Any]:
    """Returns `content` under the key `json`, `text` or `base64`: the first encoding that can represent it."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = None

    if text is None or "\0" in text:
        return {"base64": base64.b64encode(content).decode()}
    if name.endswith((".json", ".position", ".failed")):
        return {"json": json.loads(text)}
    return {"text": text}


def decode_file(entry: dict[str, Any]) -> bytes:
    """Reverses `encode_file`, apart from the whitespace of JSON."""
    if "base64" in entry:
        return base64.b64decode(entry["base64"])
    if "json" in entry:
        return json.dumps(entry["json"], indent=2).encode() + b"\n"
    return str(entry["text"]).encode()


def list_releases() -> list[str]:
    """Returns the names of the fixture directories, such as v0.1.0, oldest first."""
    names = [path.parent.name for path in FIXTURE_ROOT.glob(f"v*/{NAMES_FILE}")]
    return sorted(names, key=lambda name: [int(part) for part in name[1:].split(".")])


def get_fixture_path(release: str, case_name: str) -> Path:
    return FIXTURE_ROOT / release / f"{case_name}.json"
