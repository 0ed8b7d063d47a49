"""Small inputs that declare, nest or expand to a huge size are loaded or rejected within memory and CPU limits."""

import struct

import pytest

from harness.file_builders import (
    GIB,
    MIB,
    ORC_CODEC_SNAPPY,
    ORC_CODEC_ZSTD,
    ORC_TYPE_LIST,
    ORC_TYPE_MAP,
    PARQUET_CODEC_GZIP,
    build_avro_file,
    build_avro_record_type,
    build_expanding_stream,
    build_orc_file,
    build_parquet_file,
    build_rc_file,
    build_sequence_file,
    compress_bytes,
    encode_avro,
    encode_hadoop_texts,
    encode_long_vint,
    encode_protobuf,
    encode_uint32s,
    encode_varint,
)

INT32_MAX = (1 << 31) - 1
LARGE_VALUE = b"x" * 300_000
LZOP_HEADER = b"\x89LZO\0\r\n\x1a\n" + bytes(29)
# The data limit is twice the largest documented record or block size, plus the 1 GiB of address space that the
# allocator reserves. The CPU limit detects an endless loop, and unlike a timeout does not depend on the machine's load.
RESOURCE_LIMITS = ["timeout", "-sKILL", "120", "prlimit", f"--data={3 * GIB}", "--cpu=10", "--core=0"]


def build_orc_with_nested_lists():
    """Returns a file whose second column is a list nested about 100,000 levels deep."""
    list_types = [encode_protobuf((1, ORC_TYPE_LIST), (2, child_id)) for child_id in range(3, 99_999)]
    return build_orc_file(extra_types=[*list_types, b""])


def build_orc_with_exponential_types():
    """Returns a file in which each map type uses the next type as both its key and its value."""
    map_types = [encode_protobuf((1, ORC_TYPE_MAP), (2, child_id), (2, child_id)) for child_id in range(3, 40)]
    return build_orc_file(extra_types=[*map_types, b""])


def build_avro_with_repeated_value():
    """Returns a file in which each one-byte row selects the same large enum symbol."""
    enum_type = {"type": "enum", "symbols": [LARGE_VALUE.decode()]}
    return build_avro_file(bytes(8192), row_count=8192, note_type=enum_type)


def build_avro_with_exponential_records():
    """Returns a file in which each of 30 record types contains the previous type twice."""
    record_type = build_avro_record_type("r0")
    for level in range(30):
        record_type = build_avro_record_type(f"r{level + 1}", record_type, f"r{level}")
    return build_avro_file(extra_type=record_type)


def build_avro_with_null_arrays():
    """Returns a file with 99,999 arrays of 250,000 nulls each. A null occupies no bytes."""
    record_type = build_avro_record_type("r", {"type": "array", "items": {"type": "array", "items": "null"}}, "bytes")
    block = encode_avro(b"x", 99_999) + encode_avro(250_000, 0) * 99_999 + encode_avro(0, LARGE_VALUE)
    return build_avro_file(block, extra_type=record_type)


def build_sequence_file_with_false_row_count():
    empty_buffers = encode_hadoop_texts(*[compress_bytes(b"")] * 4)
    return build_sequence_file(body=encode_long_vint(INT32_MAX) + empty_buffers, is_block_compressed=True)


# Each file name maps to the file's row count and a function that builds it.
VALID_FILES = {
    # The plain files show that the builders are correct, so each invalid file is invalid only as its name describes.
    "plain.orc": (1, lambda: build_orc_file(compressed_value=compress_bytes(b"x"), codec=ORC_CODEC_ZSTD)),
    "plain.parquet": (1, build_parquet_file),
    "plain.avro": (1, build_avro_file),
    "plain.seq": (1, build_sequence_file),
    "plain.rc": (1, build_rc_file),
    "repeated-value.orc": (8192, lambda: build_orc_file(LARGE_VALUE, row_count=8192)),
    "repeated-value.parquet": (8192, lambda: build_parquet_file(LARGE_VALUE, row_count=8192)),
    "repeated-value.avro": (8192, build_avro_with_repeated_value),
    "deep-types.orc": (1, build_orc_with_nested_lists),
    "exponential-types.orc": (1, build_orc_with_exponential_types),
}
INVALID_FILES = {
    "no-line-end.gz": lambda: build_expanding_stream("gzip"),
    "no-line-end.bz2": lambda: build_expanding_stream("bzip2"),
    "open-quote.csv.zst": lambda: build_expanding_stream(prefix=b'note\n"', pattern=b"1234567\n"),
    "many-fields.csv.zst": lambda: build_expanding_stream(prefix=b"note\n", pattern=b"x,", size=128 * MIB),
    "false-block-size.snappy": lambda: encode_uint32s(INT32_MAX, 6) + encode_varint(INT32_MAX) + b"\0",
    "false-block-size.lz4": lambda: encode_uint32s(INT32_MAX, INT32_MAX) + b"\0",
    "false-block-size.lzo": lambda: LZOP_HEADER + encode_uint32s(INT32_MAX, 1) + b"\0",
    "false-row-count.orc": lambda: build_orc_file(row_count=1 << 40),
    "false-value-length.orc": lambda: build_orc_file(declared_value_length=INT32_MAX),
    "false-dictionary-size.orc": lambda: build_orc_file(row_count=INT32_MAX, dictionary_size=INT32_MAX),
    "false-chunk-size.orc": lambda: build_orc_file(
        compressed_value=encode_varint(2 * INT32_MAX) + b"\0", codec=ORC_CODEC_SNAPPY
    ),
    "huge-chunk.orc": lambda: build_orc_file(compressed_value=build_expanding_stream(), codec=ORC_CODEC_ZSTD),
    "false-row-count.parquet": lambda: build_parquet_file(row_count=1 << 40),
    "false-page-size.parquet": lambda: build_parquet_file(declared_page_size=INT32_MAX),
    "false-dictionary-size.parquet": lambda: build_parquet_file(dictionary_size=INT32_MAX),
    "false-delta-count.parquet": lambda: build_parquet_file(
        delta_page=encode_varint(128) + b"\4" + encode_varint(1 << 40) + b"\2"
    ),
    "huge-page.parquet": lambda: build_parquet_file(
        compressed_dictionary=build_expanding_stream("gzip"), codec=PARQUET_CODEC_GZIP
    ),
    "deep-schema.parquet": lambda: build_parquet_file(nesting_depth=100_000),
    "false-footer-size.parquet": lambda: build_parquet_file()[:-8] + struct.pack("<I", INT32_MAX) + b"PAR1",
    "false-header-size.avro": lambda: b"Obj\1" + encode_avro(1 << 40, 1 << 40),
    "empty-records.avro": lambda: build_avro_file(b"", row_count=1 << 60, note_type="null"),
    "false-block-size.avro": lambda: build_avro_file(encode_varint(INT32_MAX) + bytes(9), codec=b"snappy"),
    "huge-block.avro": lambda: build_avro_file(build_expanding_stream(), codec=b"zstandard"),
    "deep-schema.avro": lambda: build_avro_file(schema=b"[" * 100_000),
    "null-arrays.avro": build_avro_with_null_arrays,
    "exponential-records.avro": build_avro_with_exponential_records,
    "recursive-record.avro": lambda: build_avro_file(extra_type=build_avro_record_type("r", "r")),
    "false-metadata-count.seq": lambda: build_sequence_file(metadata_count=INT32_MAX),
    "false-record-size.seq": lambda: build_sequence_file(body=encode_uint32s(INT32_MAX, 0)),
    "false-row-count.seq": build_sequence_file_with_false_row_count,
    "huge-record.seq": lambda: build_sequence_file(build_expanding_stream()),
    "false-row-count.rc": lambda: build_rc_file(row_count=INT32_MAX),
    "false-column-size.rc": lambda: build_rc_file(column_size=INT32_MAX),
    "huge-column.rc": lambda: build_rc_file(compressed_column=build_expanding_stream()),
    "deep.jsonl": lambda: b'{"note":' + b"[" * MIB + b"]" * MIB + b"}\n",
}


@pytest.mark.parametrize("file_name", VALID_FILES)
def test_export_loads_valid_file_with_large_expansion(standin, file_name):
    expected_row_count, build_file = VALID_FILES[file_name]
    input_file = standin.write_input_file(build_file(), file_name)
    table = standin.create_table("id INTEGER, note CLOB")
    # The stand-in then counts the rows without storing them.
    (standin.standin_directory / f"{table}.count").touch()

    standin.run_export(table, input_file, "-m1", "--columns", "note", wrapper=RESOURCE_LIMITS)

    assert standin.report["rows_written"] == expected_row_count


@pytest.mark.parametrize("file_name", INVALID_FILES)
def test_export_rejects_file_over_limits_and_names_it(standin, file_name):
    table = standin.create_table("note VARCHAR(9)", ["'old'"])
    input_file = standin.write_input_file(INVALID_FILES[file_name](), file_name)
    flags = ["-m1", "--truncate", "--columns", "note"]
    if file_name.endswith(".jsonl"):
        flags += ["--input-format", "jsonl"]

    error = standin.assert_export_fails(table, input_file, *flags, wrapper=RESOURCE_LIMITS)

    assert file_name in error
    assert len(error) < 2000
    assert "outofmemory" not in error.lower().replace(" ", ""), "expected a size limit error, got an OOM error"


IMPORT = "import --table t"
EXPORT = "export --table t --export-dir"
HIVE_IMPORT = "import --table t --hive-import"
TPT_FILE_IMPORT = "import --from-tpt-file input.cfg --table-ddl t.sql"
# Each of these XML entities expands to ten copies of the previous one.
NESTED_ENTITIES = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
# Each case has a command line, the content of the file input.cfg, and the expected message.
OVERSIZED_SETTINGS = {
    "endless-job": ("run /dev/zero", "", "/dev/zero: the file is larger than 16 MiB"),
    "deep-job": ("run input.cfg", "a = " + "[" * 100_000, "input.cfg, line 1"),
    "recursive-job": ("run input.cfg", "[[sqoop]]\narguments = ['import', '--options-file', 'input.cfg']", "input.cfg"),
    "endless-options": ("import --options-file /dev/zero", "", "/dev/zero: the file is larger than 16 MiB"),
    "recursive-options": ("import --options-file input.cfg", "--options-file\ninput.cfg", "--options-file"),
    "long-options-line": ("import --options-file input.cfg", "--x " * 100_000, "--x"),
    "endless-password": (f"{IMPORT} --password-file /dev/zero", "", "/dev/zero: the file is too large"),
    "endless-parameters": (f"{IMPORT} --connection-param-file /dev/zero", "", "16 MiB"),
    "endless-avro-schema": (f"{IMPORT} --as-avrodatafile --avro-schema-file /dev/zero", "", "/dev/zero"),
    "endless-map": (f"{EXPORT} input.cfg --input-format jsonl --data-map /dev/zero", "{}", "16 MiB"),
    "deep-map": (f"{EXPORT} input.cfg --input-format jsonl --data-map input.cfg", "[" * 100_000, "data-map input.cfg"),
    "tpt-record": (TPT_FILE_IMPORT, "\4\0\0\0\1\0\0\0\n" * 9999 + "\x7f" * 4, "4 MiB"),
    "mappers": (f"{EXPORT} input.cfg -m 4000000000", "1", "expected 1 to 1024"),
    "lob-limit": (f"{IMPORT} --inline-lob-limit 99G", "", "--inline-lob-limit"),
    "many-braces": (f"{EXPORT} " + "{a,b}" * 50, "", "no such file"),
    "deep-braces": (f"{EXPORT} " + "{a," * 9999 + "}" * 9999, "", "{a,{a,"),
    "deep-site": (HIVE_IMPORT, "<a>" * 100_000, "input.cfg"),
    "exponential-entities": (HIVE_IMPORT, f"<!DOCTYPE c [{NESTED_ENTITIES}]><c>&e10;</c>", "input.cfg"),
    "wide-entity": (HIVE_IMPORT, f'<!DOCTYPE c [<!ENTITY e "{"x" * 100_000}">]><c>{"&e;" * 50_000}</c>', "input.cfg"),
    "recursive-site": (HIVE_IMPORT, '<c><include href="input.cfg"/></c>', "input.cfg: the limit of"),
    "endless-site": (HIVE_IMPORT, '<c><include href="/dev/zero"/></c>', "/dev/zero"),
}


@pytest.mark.parametrize("case_name", OVERSIZED_SETTINGS)
def test_setting_over_limits_fails_with_one_error(standin, case_name):
    command_line, file_content, expected_message = OVERSIZED_SETTINGS[case_name]
    standin.create_object("t", "(id INTEGER)")
    (standin.directory / "input.cfg").write_text(file_content)
    (standin.directory / "t.sql").write_text("CREATE TABLE t (id INTEGER)")
    (standin.directory / "core-site.xml").write_text('<c><include href="input.cfg"/></c>')
    options = {}
    if command_line == HIVE_IMPORT:
        options["HADOOP_CONF_DIR"] = str(standin.directory)
    if command_line == TPT_FILE_IMPORT:
        options["connect"] = ""

    process = standin.start_command(*command_line.split(), wrapper=RESOURCE_LIMITS, **options)
    _, stderr = process.communicate()

    assert process.returncode in (1, 2), stderr[:2000]
    assert expected_message in stderr.split(" ERROR ")[-1], stderr[:2000]
    # The argument parser prints its own errors before logging starts.
    parser_error_count = 1 if stderr.startswith("error: ") else 0
    assert stderr.count(" ERROR ") + parser_error_count == 1
    assert "panicked" not in stderr
    assert "out of memory" not in stderr


def test_huge_size_flags_do_not_preallocate_memory(standin):
    table = standin.create_numbered_table(3)
    flags = ["--memory", "9000G", "--max-errors", INT32_MAX, "--reject-dir", "bad"]

    target = standin.run_import("--table", table, "--fetch-size", INT32_MAX, *flags, wrapper=RESOURCE_LIMITS)
    standin.run_export(table, target, "--batch", *flags, wrapper=RESOURCE_LIMITS)

    assert len(standin.read_rows(table)) == 6
