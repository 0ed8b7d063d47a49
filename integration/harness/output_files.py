"""Readers for the files that an import writes. They share no code with tdferry."""

from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet

FORMAT_FLAGS = [
    "--as-textfile",
    "--as-sequencefile",
    "--as-orcfile",
    "--as-parquetfile",
    "--as-avrodatafile",
    "--as-rcfile",
]


def list_part_files(directory: Path) -> list[Path]:
    """Returns the data files directly in `directory`, sorted by name."""
    return sorted(directory.glob("part-*"))


def read_part_bytes(directory: Path) -> bytes:
    """Returns the concatenated contents of the data files in `directory`."""
    return b"".join(part_file.read_bytes() for part_file in list_part_files(directory))


def read_arrow_table(directory: Path) -> pa.Table:
    """Reads the ORC or Parquet files in `directory` with Apache's C++ readers."""
    readers = {".orc": pyarrow.orc.read_table, ".parquet": pyarrow.parquet.read_table}
    return pa.concat_tables(readers[part_file.suffix](part_file) for part_file in list_part_files(directory))


def read_text_ids(directory: Path) -> list[int]:
    """Returns the first field of each line of the comma-separated files in `directory`, as sorted integers."""
    return sorted(int(line.split(b",")[0]) for line in read_part_bytes(directory).splitlines())


def snapshot_directory(directory: Path) -> dict[Path, bytes | None]:
    """Maps each path under `directory` to its contents, or to None if it is not a regular file."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}
