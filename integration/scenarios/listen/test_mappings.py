"""Mappings from JSON messages to columns. The values are those that Teradata Listener's guide lists for each type."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest

DEAD_LETTER = "<dead letter>"


def expect_unchanged(*texts):
    return {text: text for text in texts}


def expect_dead_letters(*texts):
    return dict.fromkeys(texts, DEAD_LETTER)


def encode_keys_as_json_strings(cases):
    return {json.dumps(text): expected_value for text, expected_value in cases.items()}


def normalize_timestamp(text):
    """Returns an ISO 8601 timestamp in the form of `read_rows`. An offset in `text` is converted to UTC."""
    timestamp = datetime.fromisoformat(text)
    if timestamp.tzinfo:
        timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    return str(timestamp)


ISO_TIMESTAMPS = [
    "2006-11-23 15:30:23.356899",
    "0001-01-03 15:30:23.356558",
    "2006-11-23 15:30:23.35",
    "0001-01-03T15:30:23.356558",
    "2006-11-23 15:30:23.3568",
    "0001-01-01 03:04:05.123456",
    "9999-12-31 12:59:59.999999",
    "2018-01-01 01:02:03",
    "2018-01-01 01:02:03.123",
    "2018-01-01T01:02:03.123",
    "2006-11-23 15:30:23",
]
INVALID_TIMESTAMPS = [
    "2006-11-23 15:30:23.3598968",
    "2006-1-3 15:30:23.356558",
    "test",
    "InvalidTimeStamp",
    "2006-1-3 15:30:23.3568999+12:30",
    "2006-11-23 15:30:23.3568999+12:30",
    "03/04/2006 01:02:03",
    "2006-11-23 15:30:23.3567899+12:30",
    "1530823567",
    "2006-02-30 01:02:03",
]
# The expected values are in UTC.
CONVERTED_TIMESTAMPS = {
    "2006/11/23 15:30:23.356558": "2006-11-23 15:30:23.356558",
    "2006-11-23 15:30:23+13:00": "2006-11-23 02:30:23",
    "2006-11-23 15:30:23.35+13:00": "2006-11-23 02:30:23.350000",
    "2006-11-23 15:30:23.356899+12:30": "2006-11-23 03:00:23.356899",
    "2006-11-23 15:30:23.356899-12:30": "2006-11-24 04:00:23.356899",
    "2006-11-23T15:30:23.356899+12:30": "2006-11-23 03:00:23.356899",
    "2006-11-23T15:30:23.3568+12:30": "2006-11-23 03:00:23.356800",
    "2006/11/23 15:30:23.356899+12:30": "2006-11-23 03:00:23.356899",
    "9999-12-31 12:59:59.999999+03:00": "9999-12-31 09:59:59.999999",
    "0001-01-01 03:04:05.123456+03:00": "0001-01-01 00:04:05.123456",
    "2018-01-02 04:05:06.123456+04:00": "2018-01-02 00:05:06.123456",
    "2018-01-01 01:02:03.123+03:00": "2017-12-31 22:02:03.123000",
    "2018-01-01T01:02:03Z": "2018-01-01 01:02:03",
    "1530626266000": "2018-07-03 13:57:46",
}
TIMESTAMP_CASES = {
    **encode_keys_as_json_strings({text: normalize_timestamp(text) for text in ISO_TIMESTAMPS}),
    **encode_keys_as_json_strings(expect_dead_letters(*INVALID_TIMESTAMPS)),
    **encode_keys_as_json_strings(CONVERTED_TIMESTAMPS),
    "1530823567000": "2018-07-05 20:46:07",
}
INVALID_BYTE_CASES = expect_dead_letters("1B2", "1B29MX", "1B29BCA9", "AB" * 64_001, "XY" * 64_000)

# For each column type, each JSON value maps to the expected column value or to DEAD_LETTER.
CONVERSION_CASES = {
    "BIGINT": {
        **expect_unchanged("123456789", "1232516", "-9223372036854770000", "9223372036854775807"),
        **expect_dead_letters("123456789.565865", "123.12", '"hyderabad"', "9923372036854775809"),
    },
    "BYTEINT": {**expect_unchanged("127", "-128"), **expect_dead_letters("21.83", "32769"), "true": "1", "null": None},
    "SMALLINT": {
        **expect_unchanged("16000", "14788", "-32768", "32767"),
        **expect_dead_letters("21474.83646", "123.2", '"hyderabad"', "32769"),
    },
    "INTEGER": {
        **expect_unchanged("123456789", "1232", "-2147483648", "2147483646"),
        **expect_dead_letters("123456789.565865", "123.22", "2147483700", '"hyderabad"', '"1,234"', "[1]"),
        '"115"': "115",
        "1e3": "1000",
    },
    "DECIMAL(15,5)": {
        "78945.326": "78945.32600",
        "-78945.326": "-78945.32600",
        **expect_unchanged("9999999999.99999"),
        **expect_dead_letters("999999999965.56565", '"invalid"', "0.000001"),
    },
    "DECIMAL(38,19)": expect_unchanged("1234567890123456789.0123456789012345678"),
    "FLOAT": {
        "26E-308": "2.6e-307",
        "14E-10": "1.4e-09",
        "2.26E-308": "2.26e-308",
        "1.791E+308": "1.791e+308",
        **expect_dead_letters("791E+308", "1.791E+310", '"invalid"'),
    },
    "CHAR(5)": {'"BOBBY"': "BOBBY", '"A"': "A", '"SAM"': "SAM", '"ROCKSTAR"': DEAD_LETTER, "123": "123"},
    "VARCHAR(5)": encode_keys_as_json_strings({**expect_unchanged("", 'é\n\\"', "12345"), "123456": DEAD_LETTER}),
    "DATE": encode_keys_as_json_strings(
        {
            **expect_unchanged("2017-12-26", "2017-12-08"),
            "2017/12/26": "2017-12-26",
            "2017/02/08": "2017-02-08",
            **expect_dead_letters("2 Jan, 1960", "2017/1/8", "test", "18/1/2", "abcd"),
        }
    ),
    "TIMESTAMP(6)": TIMESTAMP_CASES,
    "TIMESTAMP(6) WITH TIME ZONE": TIMESTAMP_CASES,
    "BYTE(3)": encode_keys_as_json_strings({"122BCD": "122bcd", "ABCD": "abcd00", "": "000000", **INVALID_BYTE_CASES}),
    "VARBYTE(3)": encode_keys_as_json_strings({"122BCD": "122bcd", "ABCD": "abcd", "": "", **INVALID_BYTE_CASES}),
    "VARBYTE(64000)": encode_keys_as_json_strings({"AB" * 64_000: "ab" * 64_000, "AB" * 64_001: DEAD_LETTER}),
    "BLOB(3)": {"111100": "111100", **expect_dead_letters('"1B29MX"', '"1B2"', '"1B29BCA9"')},
    "BLOB": encode_keys_as_json_strings({"AB" * 65_536: "ab" * 65_536, "AB" * 70_000: "ab" * 70_000}),
}
TRUNCATION_CASES = {
    "BIGINT": {"123456789.565865": "123456789", "9923372036854775809": DEAD_LETTER},
    "BYTEINT": {"21.83": "21", "-21.83": "-21"},
    "CHAR(5)": {'"ROCKSTAR"': "ROCKS"},
    "VARBYTE(3)": {'"1B29BCA9"': "1b29bc", '"1B29BCAX"': DEAD_LETTER},
}


def assert_values_convert(teradata, start_listener, column_type, cases, target_settings):
    """Posts each JSON value of `cases` for a column of `column_type`, and asserts its expected outcome."""
    table = teradata.create_table(f"n INTEGER, v {column_type}")
    listener = start_listener(teradata, table, target_settings)
    json_values = list(cases)
    body = "\n".join(f'{{"n": {index}, "V": {json_value}}}' for index, json_value in enumerate(json_values))

    assert listener.post_messages(body) == 200
    assert listener.stop() == 0

    outcomes = {}
    for index, value in teradata.read_rows(table):
        outcomes[json_values[int(index)]] = normalize_timestamp(value) if column_type.endswith("ZONE") else value
    for dead_letter in listener.read_dead_letters():
        outcomes[json_values[dead_letter["data"]["n"]]] = DEAD_LETTER
        if column_type != "BLOB(3)":
            assert "column v" in dead_letter["reason"]
    assert outcomes == cases


@pytest.mark.parametrize("column_type", CONVERSION_CASES)
def test_value_converts_exactly_or_becomes_dead_letter(teradata, start_listener, column_type):
    assert_values_convert(teradata, start_listener, column_type, CONVERSION_CASES[column_type], "cut-values = false")


@pytest.mark.parametrize("column_type", TRUNCATION_CASES)
def test_cut_values_truncates_fractions_and_long_values(teradata, start_listener, column_type):
    assert_values_convert(teradata, start_listener, column_type, TRUNCATION_CASES[column_type], "cut-values = true")


def build_data_map(fields_by_column, mapping_type=None):
    """Returns a data map in Teradata Listener's JSON format."""
    entries = [{"column": column, "field": field, "type": "VARCHAR"} for column, field in fields_by_column.items()]
    data_map = {"mapping": entries}
    if mapping_type:
        data_map["mapping_type"] = mapping_type
    return json.dumps({"data_map": data_map})


def test_passthrough_mapping_stores_message_and_its_metadata(teradata, start_listener):
    columns = 'customer_data JSON(99), customer_source_id VARCHAR(9), "timestamp" TIMESTAMP(0), id CHAR(36)'
    table = teradata.create_table(columns, table_options="PRIMARY INDEX (id)")
    data_map = build_data_map(
        {"customer_data": "data", "customer_source_id": "source_id", "timestamp": "time", "id": "uuid"}
    )
    listener = start_listener(teradata, table, f"data-map = '{data_map}'")
    post_time = datetime.now(UTC)

    assert listener.post_messages('{"uuid": "mine",\n "n": 1.10}') == 200
    assert listener.stop() == 0

    [(data, source_id, timestamp, message_uuid)] = teradata.read_rows(table)
    assert data == '{"uuid": "mine",  "n": 1.10}'
    assert source_id == "s"
    assert uuid.UUID(message_uuid).version == 4
    assert abs(datetime.fromisoformat(f"{timestamp}Z") - post_time) < timedelta(minutes=5)


SHREDDING_COLUMNS = (
    "thingId BIGINT, aspectName VARCHAR(20), time_stamp TIMESTAMP(6), value_num INTEGER, status FLOAT, "
    "kind CHAR(1) NOT NULL DEFAULT 'k'"
)
SHREDDING_MAP = build_data_map(
    {"thingId": "idField", "aspectName": "aname", "time_stamp": "created", "value_num": "num", "status": "state"},
    mapping_type="shredding",
)
SHREDDING_MESSAGE = {
    "idField": "5020",
    "aname": "aspect_name15",
    "created": "2018-01-03 22:35:50",
    "num": "115",
    "state": "1",
}
SHREDDED_ROW = ("5020", "aspect_name15", "2018-01-03 22:35:50", "115", "1.0", "k")


@pytest.mark.parametrize("mode", ["micro-batch", "batch"])
def test_listener_applies_shredding_map(teradata, start_listener, mode):
    table = teradata.create_table(SHREDDING_COLUMNS)
    map_file = teradata.write_input_file(SHREDDING_MAP, "map.json")
    listener = start_listener(teradata, table, f"data-map = '{map_file}'\nmode = '{mode}'")

    assert listener.post_messages(json.dumps(SHREDDING_MESSAGE, indent=4)) == 200
    assert listener.post_messages('{"num": "x"}') == 200
    assert listener.stop() == 0

    assert teradata.read_rows(table) == [SHREDDED_ROW]
    assert len(listener.read_dead_letters()) == 1


def test_export_applies_shredding_map(teradata):
    table = teradata.create_table(SHREDDING_COLUMNS)
    map_file = teradata.write_input_file(SHREDDING_MAP, "map.json")
    input_file = teradata.write_input_file(json.dumps(SHREDDING_MESSAGE))

    teradata.run_export(table, input_file, "--input-format", "jsonl", "--data-map", map_file)

    assert teradata.read_rows(table) == [SHREDDED_ROW]


def test_auto_shred_maps_fields_by_case_insensitive_name(database, start_listener):
    table = database.create_table(
        "COUNTRY VARCHAR(9), population BIGINT, famous_for VARCHAR(30), restaurants VARCHAR(30), "
        "monarch VARCHAR(9), timezone VARCHAR(9), uuid VARCHAR(36) NOT NULL"
    )
    listener = start_listener(database, table, """data-map = '{"data_map": {"mapping_type": "auto_shred"}}'""")
    # The trailing comma in `restaurants` makes this invalid JSON.
    invalid_message = (
        '{\n"country" : "France", "Population" : 66991000, "famous_for" : ["Wine", "Cheese"], "uuid": "mine",\n'
        '"restaurants" : {"French" : 63, "Other" : 3,}, "monarch" : null\n}'
    )

    assert listener.post_messages(invalid_message) == 400
    assert listener.post_messages(invalid_message.replace(",}", "}")) == 200
    assert listener.stop() == 0

    [(*values, message_uuid)] = database.read_rows(table)
    assert values == ["France", "66991000", '["Wine", "Cheese"]', '{"French" : 63, "Other" : 3}', None, None]
    assert uuid.UUID(message_uuid).version == 4
    [dead_letter] = listener.read_dead_letters()
    assert dead_letter["data"] == invalid_message
    assert "not valid JSON" in dead_letter["reason"]


@pytest.mark.parametrize(
    ("mapping", "expected_pattern"),
    [
        ("", "NOT NULL, and a message may lack"),
        ("json-fields = {a = 'x', b = 'y'}", "NOT NULL, and a message may lack"),
        ("json-fields = {b = 'y'}", "a of"),
        ("json-fields = {a = 'uuid', c = 'y'}", "not a column"),
    ],
)
def test_invalid_mapping_fails_at_startup(teradata, start_listener, mapping, expected_pattern):
    table = teradata.create_table("a VARCHAR(36) NOT NULL, b INTEGER")

    with pytest.raises(RuntimeError, match=expected_pattern):
        start_listener(teradata, table, mapping)


def deliver_time_series_message(teradata, start_listener, mapping):
    """Delivers one message to a new time series table, and returns the row's timecode."""
    time_index = "PRIMARY TIME INDEX (TIMESTAMP(3), DATE '2012-01-01', HOURS(1))"
    table = teradata.create_table("v INTEGER", table_options=time_index)
    listener = start_listener(teradata, table, mapping)
    assert listener.post_messages('{"v": 1, "at": "2020-02-03 04:05:06"}') == 200
    assert listener.stop() == 0
    [(timecode, _)] = teradata.read_rows(table)
    return timecode


@pytest.mark.parametrize("mapping", ["", "json-fields = {v = 'v'}"])
def test_unmapped_timecode_is_arrival_time(teradata, start_listener, mapping):
    timecode = deliver_time_series_message(teradata, start_listener, mapping)

    assert timecode > "2026"


def test_mapped_timecode_is_field_value(teradata, start_listener):
    timecode = deliver_time_series_message(teradata, start_listener, "json-fields = {v = 'v', TD_TIMECODE = 'at'}")

    assert timecode == "2020-02-03 04:05:06"


JSONL_COLUMNS = 'id INTEGER, "time" TIMESTAMP(0), batch INTEGER'


@pytest.mark.parametrize(("prefix", "line_ending"), [("", "\n"), ("\ufeff", "\r\n")], ids=["LF", "BOM and CRLF"])
def test_jsonl_export_skips_empty_lines_and_keeps_time_field(database, prefix, line_ending):
    table = database.create_table(JSONL_COLUMNS)
    lines = ['{"ID": 1, "time": "2020-01-02T03:04:05Z"}', "", '{"id": 2}', " "]
    input_file = database.write_input_file(prefix + line_ending.join(lines), "batch=7/a.jsonl")

    database.run_export(table, input_file.parent.parent, "--input-format", "jsonl")

    assert database.read_rows(table) == [("1", "2020-01-02 03:04:05", "7"), ("2", None, "7")]


def test_jsonl_export_requires_format_for_non_iso_date(database):
    input_file = database.write_input_file('{"time": "13/01/2027"}')

    error = database.assert_export_fails(database.create_table(JSONL_COLUMNS), input_file, "--input-format", "jsonl")

    assert "--date-format" in error


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [("{bad", "not a JSON object"), ('{"id": 1.5}', "column id"), ('{"x": 1}', "no field")],
)
def test_jsonl_export_error_names_file_and_line(database, line, expected_message):
    input_file = database.write_input_file(f'{{"id": 3}}\n\n{line}\n', "a.jsonl")

    error = database.assert_export_fails(database.create_table(JSONL_COLUMNS), input_file, "--input-format", "jsonl")

    assert "a.jsonl, line 3" in error
    assert expected_message in error


def test_jsonl_export_summary_lists_unmapped_fields(teradata):
    table = teradata.create_table("id INTEGER, amount INTEGER")

    teradata.run_export(table, teradata.write_input_file('{"id": 1, "ammount": 2}\n'), "--input-format", "jsonl")

    assert 'no column for "ammount"' in teradata.last_result.stdout


def test_listener_reloads_schema_of_recreated_table(database, start_listener):
    table = database.create_table("d DECIMAL(8,3)")
    listener = start_listener(database, table)
    database.execute_sql(f"DROP TABLE {table}")
    database.execute_sql(f"CREATE TABLE {table} (d DECIMAL(8,1), later INTEGER, uuid VARCHAR(36))")

    assert listener.post_messages('[{"d": 1.234}, {"d": 1.2, "later": 7}, {"other": 1}]') == 200
    assert listener.stop() == 0

    assert [row[:2] for row in database.read_rows(table)] == [("1.2", "7")]
    assert len(listener.read_dead_letters()) == 2


def test_export_loads_dead_letters_into_wider_table(teradata, start_listener):
    listener = start_listener(teradata, teradata.create_table("v VARCHAR(2)"))
    assert listener.post_messages('{"v": "long"}') == 200
    assert listener.stop() == 0
    [dead_letter] = listener.read_dead_letters()
    table = teradata.create_table("v VARCHAR(9), uuid VARCHAR(36)")

    teradata.run_export(table, teradata.directory / "wal/s/*.dead-letters.jsonl", "--input-format", "messages")

    assert teradata.read_rows(table) == [("long", dead_letter["uuid"])]
