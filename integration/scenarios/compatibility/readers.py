"""Reads an import's data files without tdferry."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet


def read_row_ids(directory: Path) -> list[int]:
    """Returns the number in each row's note, such as 3 for `row-03`, from all data files below `directory`, sorted."""
    row_ids = []
    for path in directory.rglob("part-*"):
        if path.suffix == ".parquet":
            content = str(pyarrow.parquet.read_table(path)["note"].to_pylist()).encode()
        elif path.suffix == ".orc":
            content = str(pyarrow.orc.read_table(path)["note"].to_pylist()).encode()
        else:
            # This decompresses by extension. Uncompressed Avro, SequenceFile and RCFile store strings verbatim.
            content = pa.input_stream(path).read()

        row_ids += [int(number) for number in re.findall(rb"row-(\d\d)", content)]

    return sorted(row_ids)
