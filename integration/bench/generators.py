"""Generates the benchmark tables from fixed seeds.

`lineitem` and `wide` are typical tables. The others are extreme cases, which expose costs that typical tables hide.
"""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

LINEITEM_TEXT_TYPES = {
    "l_returnflag": "CHAR(1)",
    "l_linestatus": "CHAR(1)",
    "l_shipinstruct": "CHAR(25)",
    "l_shipmode": "CHAR(10)",
    "l_comment": "VARCHAR(44)",
}
WIDE_COLUMN_COUNT = 120
WIDE_NULL_FRACTIONS = [0.1, 0.4, 0.7, 0.85, 0.95]
SPARSE_COLUMN_COUNT = 500
ALPHABETS = ["abcdefghijklmnopqrstuvwxyzéü", "абвгдежзиклмнопрст", "αβγδεζηθικλμ", "東京都市山川田中日本語"]


class Column(NamedTuple):
    """The values of a column, and its SQL type unless it is derived from the Arrow type."""

    values: pa.Array
    sql_type: str | None = None


type Columns = dict[str, Column]


def generate_id_column(row_count: int) -> Column:
    """Returns the integers from 0 to `row_count - 1`."""
    return Column(pa.array(np.arange(row_count)))


def generate_text(rng: np.random.Generator, row_count: int, min_word_count: int, max_word_count: int) -> pa.Array:
    """Returns strings of random words in four scripts. `max_word_count` is exclusive."""
    words = []
    for index in range(20_000):
        alphabet = list(ALPHABETS[index % len(ALPHABETS)])
        words.append("".join(rng.choice(alphabet, rng.integers(2, 9))))
    vocabulary = np.array(words, object)

    word_counts = rng.integers(min_word_count, max_word_count, row_count)
    return pa.array(" ".join(vocabulary[rng.integers(0, len(vocabulary), count)]) for count in word_counts)


def generate_lineitem(scale: float) -> Columns:
    """Returns the lineitem table of TPC-H at scale factor `scale`."""
    with tempfile.TemporaryDirectory() as directory:
        command = ["tpchgen-cli", "parquet", "-s", str(scale), "--tables", "lineitem", "--output-dir", directory]
        subprocess.run(command, check=True, capture_output=True)
        table = pyarrow.parquet.read_table(Path(directory) / "lineitem.parquet")

    columns = {}
    for name in table.column_names:
        if name in LINEITEM_TEXT_TYPES:
            columns[name] = Column(table[name].cast(pa.string()), LINEITEM_TEXT_TYPES[name])
        else:
            columns[name] = Column(table[name])
    return columns


def generate_wide(scale: float) -> Columns:
    """Returns a table like a customer dimension: two thirds text of varied cardinality, partly non-ASCII, 60% NULL."""
    row_count = int(600_000 * scale)
    rng = np.random.default_rng(7)

    def generate_vocabulary(syllables: list[str]) -> pa.Array:
        return pa.array(["".join(rng.choice(syllables, rng.integers(2, 5))) for _ in range(5000)])

    def sample_words(vocabulary: pa.Array) -> pa.Array:
        # Cubing skews the distribution towards the first words.
        indices = len(vocabulary) * rng.random(row_count) ** 3
        return vocabulary.take(indices.astype(np.int64))

    def sample_phrases(vocabulary: pa.Array, word_count: int) -> pa.Array:
        words = [sample_words(vocabulary) for _ in range(word_count)]
        return pc.binary_join_element_wise(*words, " ")

    def sample_integers(low: int, high: int) -> pa.Array:
        return pa.array(rng.integers(low, high, row_count))

    def sample_amounts() -> pa.Array:
        cents = sample_integers(0, 10**7).cast(pa.decimal128(19, 0))
        one_cent = pc.cast(pa.scalar("0.01"), pa.decimal128(3, 2))
        return pc.multiply(cents, one_cent).cast(pa.decimal128(15, 2))

    ascii_syllables = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]
    ascii_words = generate_vocabulary(ascii_syllables)
    unicode_words = generate_vocabulary([*ascii_syllables, "é", "ü", "ñ", "東", "京", "ж"])
    column_generators: list[Callable[[], Column]] = [
        lambda: Column(pc.utf8_upper(sample_words(ascii_words[:8])), "VARCHAR(10)"),
        lambda: Column(sample_words(ascii_words[:200]), "VARCHAR(30)"),
        lambda: Column(sample_words(ascii_words), "VARCHAR(50)"),
        lambda: Column(sample_phrases(unicode_words, 2), "VARCHAR(100)"),
        lambda: Column(sample_phrases(ascii_words, 3), "VARCHAR(255)"),
        lambda: Column(sample_phrases(ascii_words, 12), "VARCHAR(2000)"),
        lambda: Column(sample_integers(10**11, 10**12).cast(pa.string()), "VARCHAR(20)"),
        lambda: Column(sample_words(pa.array(["N", "Y"])), "CHAR(1)"),
        lambda: Column(sample_integers(0, 100_000).cast(pa.int32())),
        lambda: Column(sample_amounts()),
        lambda: Column(sample_integers(15_000, 21_000).cast(pa.int32()).cast(pa.date32())),
        lambda: Column(sample_integers(16 * 10**14, 18 * 10**14).cast(pa.timestamp("us"))),
    ]

    columns = {"id": generate_id_column(row_count)}
    for index in range(1, WIDE_COLUMN_COUNT):
        generate_column = column_generators[index % len(column_generators)]
        column = generate_column()
        is_null = rng.random(row_count) < WIDE_NULL_FRACTIONS[index % len(WIDE_NULL_FRACTIONS)]
        row_indices = pa.array(np.arange(row_count), mask=is_null)
        columns[f"c{index}"] = Column(column.values.take(row_indices), column.sql_type)
    return columns


def generate_sparse(scale: float) -> Columns:
    """Returns 500 columns in which 97% of the values are NULL."""
    row_count = int(300_000 * scale)
    rng = np.random.default_rng(1)
    integers = rng.integers(0, 20_000, row_count, np.int32)
    templates = [
        Column(pa.array(integers)),
        Column(pa.array(integers, pa.date32())),
        Column(generate_text(rng, row_count, 1, 3), "VARCHAR(40)"),
    ]

    columns = {"id": generate_id_column(row_count)}
    for index in range(1, SPARSE_COLUMN_COUNT):
        template = templates[index % len(templates)]
        row_indices = pa.array(rng.permutation(row_count), mask=rng.random(row_count) < 0.97)
        columns[f"c{index}"] = Column(template.values.take(row_indices), template.sql_type)
    return columns


def generate_unicode(scale: float) -> Columns:
    """Returns two columns of long, mostly non-ASCII text."""
    row_count = int(200_000 * scale)
    rng = np.random.default_rng(2)

    columns = {"id": generate_id_column(row_count)}
    for index in range(2):
        columns[f"c{index}"] = Column(generate_text(rng, row_count, 10, 100), "VARCHAR(2000)")
    return columns


def generate_ledger(scale: float) -> Columns:
    """Returns decimals that use most of their 38 digits, and timestamps that use their microseconds."""
    row_count = int(2_000_000 * scale)
    rng = np.random.default_rng(3)

    columns = {"id": generate_id_column(row_count)}
    for index in range(4):
        low_words = rng.integers(0, 2**63, row_count)
        high_words = rng.integers(-(2**58), 2**58, row_count)
        buffer = pa.py_buffer(np.column_stack([low_words, high_words]))
        amounts = pa.Array.from_buffers(pa.decimal128(38, 10), row_count, [None, buffer])
        columns[f"amount{index}"] = Column(amounts, "DECIMAL(38,10)")
        columns[f"booked{index}"] = Column(pa.array(rng.integers(0, 18 * 10**14, row_count), pa.timestamp("us")))
    return columns


def generate_lobs(scale: float) -> Columns:
    """Returns a CLOB of up to 10,000 words and an incompressible BLOB of up to 100 kB in each row."""
    row_count = int(4_000 * scale)
    rng = np.random.default_rng(4)
    pictures = pa.array(rng.bytes(int(size)) for size in rng.integers(100, 100_000, row_count))
    documents = generate_text(rng, row_count, 10, 10_000)
    return {
        "id": generate_id_column(row_count),
        "document": Column(documents, "CLOB"),
        "picture": Column(pictures, "BLOB"),
    }


TYPICAL_TABLES = ["lineitem", "wide"]
GENERATORS: dict[str, Callable[[float], Columns]] = {
    "lineitem": generate_lineitem,
    "wide": generate_wide,
    "sparse": generate_sparse,
    "unicode": generate_unicode,
    "ledger": generate_ledger,
    "lobs": generate_lobs,
}
