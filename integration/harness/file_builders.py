"""Minimal encoders for ORC, Parquet, Avro, SequenceFile and RCFile, whose parameters can falsify sizes and counts.

With default arguments, each `build_*_file` function returns a valid file with one row, in which the string column
`note` is "x".
"""

import bz2
import json
import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

MIB = 1 << 20
GIB = 1 << 30
SYNC_MARKER = b"0123456789abcdef"
ZSTD_CODEC_CLASS = b"org.apache.hadoop.io.compress.ZStandardCodec"

# Enum values of orc_proto.proto.
ORC_CODEC_NONE = 0
ORC_CODEC_SNAPPY = 2
ORC_CODEC_ZSTD = 5
ORC_TYPE_STRING = 7
ORC_TYPE_LIST = 10
ORC_TYPE_MAP = 11
ORC_TYPE_STRUCT = 12
ORC_STREAM_DATA = 1
ORC_STREAM_LENGTH = 2
ORC_STREAM_DICTIONARY_DATA = 3
ORC_ENCODING_DICTIONARY = 1

# Enum values of parquet.thrift.
PARQUET_CODEC_GZIP = 2
PARQUET_CODEC_ZSTD = 6
PARQUET_TYPE_BYTE_ARRAY = 6
PARQUET_PAGE_DATA = 0
PARQUET_PAGE_DICTIONARY = 2
PARQUET_ENCODING_PLAIN = 0
PARQUET_ENCODING_RLE = 3
PARQUET_ENCODING_DELTA_LENGTH_BYTE_ARRAY = 6
PARQUET_ENCODING_RLE_DICTIONARY = 8
PARQUET_MAX_PAGE_ROW_COUNT = 9999

THRIFT_TYPE_CODES: dict[type, int] = {int: 5, bytes: 8, list: 9, dict: 12}


def compress_bytes(data: bytes, codec: str = "zstd") -> bytes:
    """Compresses `data` as one frame."""
    if codec == "bzip2":
        return bz2.compress(data)
    return bytes(pa.compress(data, codec, asbytes=True))


def build_expanding_stream(
    codec: str = "zstd", prefix: bytes = b"", pattern: bytes = b"x", size: int = 4 * GIB
) -> bytes:
    """Returns concatenated frames that decompress to `prefix` and then `size` bytes of `pattern`."""
    frame_size = 4 * MIB
    frame = compress_bytes(pattern * (frame_size // len(pattern)), codec)
    return compress_bytes(prefix, codec) + frame * (size // frame_size)


def encode_varint(number: int) -> bytes:
    """Encodes a non-negative integer as unsigned LEB128."""
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def encode_avro(*values: int | bytes) -> bytes:
    """Encodes non-negative integers as zigzag varints, and byte strings with a zigzag length prefix."""
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += encode_varint(2 * value)
        else:
            encoded += encode_varint(2 * len(value)) + value
    return encoded


def encode_uint32s(*numbers: int) -> bytes:
    """Encodes each number as four big-endian bytes."""
    return struct.pack(f">{len(numbers)}I", *numbers)


def encode_long_vint(number: int) -> bytes:
    """Encodes `number` in the five-byte form of Hadoop's VInt."""
    return b"\x8c" + encode_uint32s(number)


def encode_hadoop_texts(*texts: bytes) -> bytes:
    """Encodes each byte string as Hadoop's Text does, with a VInt length prefix."""
    encoded = b""
    for text in texts:
        length = bytes([len(text)]) if len(text) < 128 else encode_long_vint(len(text))
        encoded += length + text
    return encoded


def encode_protobuf(*fields: tuple[int, int | bytes]) -> bytes:
    """Encodes a message from pairs of a field number and a varint or length-delimited value."""
    chunks = []
    for field_number, value in fields:
        if isinstance(value, int):
            chunks += [encode_varint(field_number << 3), encode_varint(value)]
        else:
            chunks += [encode_varint(field_number << 3 | 2), encode_varint(len(value)), value]
    return b"".join(chunks)


def encode_thrift(value: int | bytes | list[Any] | dict[int, Any]) -> bytes:
    """Encodes a value in Thrift's compact protocol. A dict is a struct whose keys are field ids."""
    if isinstance(value, int):
        return encode_varint(2 * value)
    if isinstance(value, bytes):
        return encode_varint(len(value)) + value
    if isinstance(value, list):
        header = bytes([0xF0 | THRIFT_TYPE_CODES[type(value[0])]]) + encode_varint(len(value))
        return header + b"".join(encode_thrift(element) for element in value)
    encoded = b""
    for field_id, field in value.items():
        encoded += bytes([THRIFT_TYPE_CODES[type(field)]]) + encode_thrift(field_id) + encode_thrift(field)
    return encoded + b"\0"


def build_orc_file(
    value: bytes = b"x",
    *,
    declared_value_length: int | None = None,
    row_count: int = 1,
    dictionary_size: int = 1,
    compressed_value: bytes | None = None,
    codec: int = ORC_CODEC_NONE,
    extra_types: Sequence[bytes] = (),
) -> bytes:
    """Returns an ORC file in which each row refers to the dictionary's only value.

    `compressed_value` replaces the chunk that holds the value. `extra_types` are the encoded types, from id 2 on, of
    a second column that has no streams.
    """

    def encode_chunk(data: bytes, is_uncompressed: bool = True) -> bytes:
        if codec == ORC_CODEC_NONE:
            return data
        return (2 * len(data) + is_uncompressed).to_bytes(3, "little") + data

    # In RLE version 1, this is a run of 128 zeros.
    zero_run = b"\x7d\0\0"
    streams = {
        ORC_STREAM_DATA: encode_chunk(zero_run * min(row_count // 128 + 1, 99)),
        ORC_STREAM_LENGTH: encode_chunk(b"\xff" + encode_varint(declared_value_length or len(value))),
        ORC_STREAM_DICTIONARY_DATA: encode_chunk(compressed_value or value, is_uncompressed=not compressed_value),
    }
    stripe_data = b"".join(streams.values())
    stream_fields = [(1, encode_protobuf((1, kind), (2, 1), (3, len(stream)))) for kind, stream in streams.items()]
    column_encoding = encode_protobuf((1, ORC_ENCODING_DICTIONARY), (2, dictionary_size))
    stripe_footer = encode_chunk(encode_protobuf(*stream_fields, (2, b""), (2, column_encoding)))

    root_type = encode_protobuf((1, ORC_TYPE_STRUCT), (2, 1), (3, b"note"))
    if extra_types:
        root_type += encode_protobuf((2, 2), (3, b"more"))
    types = [root_type, encode_protobuf((1, ORC_TYPE_STRING)), *extra_types]
    stripe_information = encode_protobuf((1, 3), (2, 0), (3, len(stripe_data)), (4, len(stripe_footer)), (5, row_count))
    type_fields = [(4, encoded_type) for encoded_type in types]
    footer = encode_chunk(encode_protobuf((3, stripe_information), *type_fields, (6, row_count)))
    postscript = encode_protobuf((1, len(footer)), (2, codec), (3, 1 << 18), (8000, b"ORC"))
    return b"ORC" + stripe_data + stripe_footer + footer + postscript + bytes([len(postscript)])


def build_parquet_file(
    value: bytes = b"x",
    *,
    row_count: int = 1,
    dictionary_size: int = 1,
    declared_page_size: int | None = None,
    compressed_dictionary: bytes | None = None,
    codec: int = PARQUET_CODEC_ZSTD,
    nesting_depth: int = 0,
    delta_page: bytes | None = None,
) -> bytes:
    """Returns a Parquet file in which each row refers to the dictionary's only value.

    `compressed_dictionary` replaces the body of the dictionary page. `delta_page` replaces the body of the data page,
    whose encoding is then DELTA_LENGTH_BYTE_ARRAY.
    """
    dictionary = struct.pack("<I", len(value)) + value
    compressed_dictionary = compressed_dictionary or compress_bytes(dictionary)
    dictionary_header = {
        1: PARQUET_PAGE_DICTIONARY,
        2: declared_page_size or len(dictionary),
        3: len(compressed_dictionary),
        7: {1: dictionary_size, 2: PARQUET_ENCODING_PLAIN},
    }
    dictionary_page = encode_thrift(dictionary_header) + compressed_dictionary

    page_row_count = min(row_count, PARQUET_MAX_PAGE_ROW_COUNT)
    if delta_page:
        encoding = PARQUET_ENCODING_DELTA_LENGTH_BYTE_ARRAY
        data = delta_page
    else:
        encoding = PARQUET_ENCODING_RLE_DICTIONARY
        # The bit width is 1, and one run repeats the index 0.
        data = b"\1" + encode_varint(2 * page_row_count) + b"\0"
    compressed_data = compress_bytes(data)
    data_header = {
        1: PARQUET_PAGE_DATA,
        2: len(data),
        3: len(compressed_data),
        5: {1: page_row_count, 2: encoding, 3: PARQUET_ENCODING_RLE, 4: PARQUET_ENCODING_RLE},
    }
    pages = dictionary_page + encode_thrift(data_header) + compressed_data

    magic = b"PAR1"
    column_metadata = {
        1: PARQUET_TYPE_BYTE_ARRAY,
        2: [PARQUET_ENCODING_PLAIN, PARQUET_ENCODING_RLE_DICTIONARY],
        3: [b"note"],
        4: codec,
        5: row_count,
        6: len(dictionary),
        7: len(pages),
        9: len(magic) + len(dictionary_page),
        11: len(magic),
    }
    root_element = {4: b"row", 5: 1}
    group_element = {3: 0, 4: b"note", 5: 1}
    leaf_element = {1: PARQUET_TYPE_BYTE_ARRAY, 3: 0, 4: b"note", 6: 0}
    schema = [root_element, *[group_element] * nesting_depth, leaf_element]
    row_group = {1: [{2: len(magic), 3: column_metadata}], 2: len(dictionary), 3: row_count}
    footer = encode_thrift({1: 1, 2: schema, 3: row_count, 4: [row_group]})
    return magic + pages + footer + struct.pack("<I", len(footer)) + magic


def build_avro_file(
    block: bytes = b"\2x",
    *,
    row_count: int = 1,
    codec: bytes = b"null",
    note_type: object = "string",
    extra_type: object = "null",
    schema: bytes | None = None,
) -> bytes:
    """Returns an Avro file with one block. `extra_type` is the type of a second field; `schema` replaces both."""
    fields = [{"name": "note", "type": note_type}, {"name": "more", "type": extra_type}]
    schema = schema or json.dumps({"type": "record", "name": "row", "fields": fields}).encode()
    metadata = encode_avro(2, b"avro.schema", schema, b"avro.codec", codec, 0)
    return b"Obj\1" + metadata + SYNC_MARKER + encode_avro(row_count, block) + SYNC_MARKER


def build_avro_record_type(name: str, *field_types: object) -> dict[str, object]:
    """Returns the schema of a record with the fields f0, f1 and so on."""
    fields = [{"name": f"f{index}", "type": field_type} for index, field_type in enumerate(field_types)]
    return {"type": "record", "name": name, "fields": fields}


def build_sequence_file(
    compressed_value: bytes | None = None,
    *,
    body: bytes | None = None,
    is_block_compressed: bool = False,
    metadata_count: int = 0,
) -> bytes:
    """Returns a zstd SequenceFile with one record. `body` replaces everything after the header."""
    compressed_value = compressed_value or compress_bytes(encode_hadoop_texts(b"x"))
    body = body or encode_uint32s(len(compressed_value), 0) + compressed_value
    class_names = encode_hadoop_texts(b"org.apache.hadoop.io.BytesWritable", b"org.apache.hadoop.io.Text")
    compression = bytes([True, is_block_compressed]) + encode_hadoop_texts(ZSTD_CODEC_CLASS)
    return b"SEQ\6" + class_names + compression + encode_uint32s(metadata_count) + SYNC_MARKER + body


def build_rc_file(*, row_count: int = 1, column_size: int = 1, compressed_column: bytes | None = None) -> bytes:
    """Returns a zstd RCFile with one row group. `column_size` is the declared uncompressed size of the column."""
    compressed_column = compressed_column or compress_bytes(b"x")
    sizes = b"".join(encode_long_vint(number) for number in [row_count, len(compressed_column), column_size])
    value_lengths = encode_hadoop_texts(b"\1")
    key = compress_bytes(sizes + value_lengths)
    metadata = encode_uint32s(1) + encode_hadoop_texts(b"hive.io.rcfile.column.number", b"1")
    header = b"RCF\1\1" + encode_hadoop_texts(ZSTD_CODEC_CLASS) + metadata + SYNC_MARKER
    return header + encode_uint32s(0, 0, len(key)) + key + compressed_column
