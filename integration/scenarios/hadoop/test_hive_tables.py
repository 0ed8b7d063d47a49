"""How --hive-import, the HCatalog flags and create-hive-table treat new and existing tables."""

import json
import socket
from decimal import Decimal

import pytest

from harness.sql import generate_unique_name, quote_literal
from harness.warehouse import EMPTY_STATE

SQOOP_DDL = (
    "CREATE TABLE IF NOT EXISTS `{db}`.`t` ( `ID` INT, `AMOUNT` DOUBLE, `AT_TS` STRING, `NOTE` STRING) "
    "COMMENT 'Imported by sqoop on 2019/01/01 00:00:00' "
    r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\001' LINES TERMINATED BY '\012' STORED AS TEXTFILE"
)


def test_new_table_is_external_and_purges_its_files(teradata, hive):
    source = teradata.create_numbered_table(5)
    teradata.execute_sql(f"COMMENT ON COLUMN {source}.note IS 'it''s a note'")

    hive.import_table(source, "--as-orcfile", "--compression-codec", "snappy", HADOOP_USER_NAME="etl")
    table = hive.get_table()
    assert table.getTableType() == "EXTERNAL_TABLE"
    assert table.getOwner() == "etl"
    assert table.getSd().getLocation() == f"{hive.hdfs_uri}{hive.directory}/t"
    assert table.getSd().getCols()[1].getComment() == "it's a note"
    expected_parameters = {"EXTERNAL": "TRUE", "external.table.purge": "true", "orc.compress": "SNAPPY"}
    assert expected_parameters.items() <= dict(table.getParameters()).items()
    assert hive.report["table"] == hive.qualify_name()
    assert hive.java.list_directory(hive.directory) == ["t"]

    assert "already exists" in hive.assert_import_fails(source, "--create-hive-table")

    hive.import_table(source)
    assert "ORC (snappy)" in hive.last_result.stdout
    assert hive.run_spark_sql("SELECT count(*) FROM {db}.t") == [(10,)]

    hive.import_table(source, "--hive-overwrite", "--where", "id < 3")
    assert hive.read_ids() == [1, 2]


def test_append_to_table_created_by_sqoop_keeps_existing_rows(teradata, hive):
    hive.run_spark_sql(SQOOP_DDL)
    hive.run_spark_sql("INSERT INTO {db}.t VALUES (0, 1.5, 'then', 'by sqoop')")
    source_rows = [
        "'night', TIMESTAMP '2020-01-01 10:00:00', 1.25, 1",
        "'night', TIMESTAMP '2020-01-02 10:00:00', 2.25, 2",
        "NULL, NULL, NULL, 3",
    ]
    source = teradata.create_table("Note VARCHAR(9), at_ts TIMESTAMP(0), amount DECIMAL(9,2), id INTEGER", source_rows)

    error = hive.assert_import_fails(source, "--target-dir", f"{hive.directory}/t", "--delete-target-dir", exit_code=2)
    assert "--hive-overwrite" in error
    assert "would round" in hive.assert_import_fails(source, "--map-column-hive", "amount=STRING")

    staging_directory = f"/tmp/{generate_unique_name('s')}"
    for row_id in [1, 2, 3]:
        hive.import_table(source, "--where", f"id = {row_id}", "--target-dir", staging_directory, "--delete-target-dir")
        assert hive.last_result.stderr.count("rounded to floating point, as the table's types require, in amount") == 1
    assert hive.run_spark_sql("SELECT * FROM {db}.t ORDER BY id") == [
        (0, 1.5, "then", "by sqoop"),
        (1, 1.25, "2020-01-01 10:00:00.0", "night"),
        (2, 2.25, "2020-01-02 10:00:00.0", "night"),
        (3, None, None, None),
    ]

    multiline_literal = quote_literal("a\nb")
    teradata.execute_sql(f"INSERT INTO {source} VALUES ({multiline_literal}, NULL, NULL, 4)")
    assert "--hive-drop-import-delims" in hive.assert_import_fails(source)

    hive.import_table(source, "--where", "id = 4", "--hive-drop-import-delims")
    assert hive.run_spark_sql("SELECT note FROM {db}.t WHERE id = 4") == [("ab",)]


def test_existing_table_overrides_format_flags(teradata, hive):
    hive.run_spark_sql(
        r"CREATE TABLE {db}.t (note STRING, id BIGINT) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' ESCAPED BY '\\' "
        "TBLPROPERTIES ('serialization.null.format' = 'nil')"
    )
    source = teradata.create_table("id INTEGER, note VARCHAR(9)", ["1, 'a|b'", "2, 'nil'", "3, NULL"])

    hive.import_table(source, "--as-parquetfile")

    assert "the table's format (text)" in hive.last_result.stderr
    assert hive.read_tuples() == [("a|b", "1"), ("nil", "2"), (None, "3")]


def test_schema_differences_are_listed_before_any_row_is_read(teradata, hive):
    hive.run_spark_sql("CREATE TABLE {db}.t (id INT, d INT, tags ARRAY<INT>, gone STRING) STORED AS ORC")
    source = teradata.create_table("id INTEGER, d DATE, tags VARCHAR(9), extra BYTEINT")

    error = hive.assert_import_fails(source)

    assert [line.strip() for line in error.splitlines()[1:5]] == [
        "d: DATE in the source cannot be converted to the table's INT",
        "tags: VARCHAR(9) in the source cannot be converted to the table's array<int>",
        "gone: only in the table, as STRING",
        "extra: only in the source, as BYTEINT",
    ]
    assert "--evolve-schema" in error
    assert "Reading" not in hive.last_result.stderr


@pytest.mark.parametrize("format_flag", ["--as-textfile", "--as-orcfile", "--as-parquetfile", "--as-avrodatafile"])
def test_evolve_schema_adds_new_columns(teradata, hive, format_flag):
    flags = ["--partition-by", "k", format_flag]
    old_source = teradata.create_table("id INTEGER, k INTEGER", ["1, 1", "2, 2"])
    new_source = teradata.create_table("extra DECIMAL(5,2), id INTEGER, k INTEGER", ["1.5, 3, 2", "2.5, 4, 3"])
    hive.import_table(old_source, *flags)

    assert "extra: only in the source" in hive.assert_import_fails(new_source, *flags)

    hive.import_table(new_source, *flags, "--evolve-schema")
    columns = [f"{column.getName()} {column.getType()}" for column in hive.get_table().getSd().getCols()]
    assert columns == ["id int", "extra decimal(5,2)"]
    expected_rows = [(1, None, 1), (2, None, 2), (3, Decimal("1.5"), 2), (4, Decimal("2.5"), 3)]
    assert hive.run_spark_sql("SELECT * FROM {db}.t ORDER BY id") == expected_rows


def test_import_updates_statistics_and_removes_stale_ones(teradata, hive):
    source = teradata.create_numbered_table(10)
    hive.import_table(source)
    hive.set_table_parameters({"COLUMN_STATS_ACCURATE": '{"BASIC_STATS":"true"}', "spark.sql.statistics.numRows": "10"})

    hive.import_table(source)
    parameters = dict(hive.get_table().getParameters())
    part_sizes = [size for path, size in hive.java.get_file_sizes(f"{hive.directory}/t").items() if "/part-" in path]
    assert parameters["numRows"] == "20"
    assert parameters["numFiles"] == str(len(part_sizes))
    assert parameters["totalSize"] == str(sum(part_sizes))
    assert "COLUMN_STATS_ACCURATE" not in parameters
    assert "spark.sql.statistics.numRows" not in parameters

    # A file from another writer makes the row count unknown.
    hive.java.write_file(f"{hive.directory}/t/by-hand", b"11\x01x\n")
    hive.import_table(source)
    assert "numRows" not in dict(hive.get_table().getParameters())


@pytest.mark.parametrize(
    ("definition", "parameters", "reason"),
    [
        ("TABLE {db}.t (id INT, note STRING) CLUSTERED BY (id) INTO 2 BUCKETS STORED AS ORC", {}, "bucketed"),
        ("VIEW {db}.t AS SELECT 1 AS id, 'a' AS note", {}, "a view"),
        ("TABLE {db}.t (id INT, note STRING) STORED AS PARQUET", {"table_type": "ICEBERG"}, "Iceberg"),
        ("TABLE {db}.t (id INT, note STRING) USING csv", {}, "with the provider csv"),
        ("TABLE {db}.t (id INT, note STRING) STORED AS TEXTFILE", {"skip.header.line.count": "1"}, "skip.header"),
        (
            "TABLE {db}.t (id STRING, note STRING) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'",
            {},
            "CSV",
        ),
    ],
    ids=["bucketed", "view", "iceberg", "spark_csv", "header", "csv_serde"],
)
def test_import_into_unwritable_table_fails_with_reason(teradata, hive, definition, parameters, reason):
    hive.run_spark_sql(f"CREATE {definition}")
    if parameters:
        hive.set_table_parameters(parameters)

    error = hive.assert_import_fails(teradata.create_numbered_table(1))

    assert reason in error
    assert f"INSERT INTO {hive.database}.t SELECT" in error


def test_import_and_export_of_acid_table_fail(teradata, warehouse):
    source = teradata.create_numbered_table(1)
    warehouse.import_table(source, "--as-orcfile", table="template")
    table = warehouse.get_table("template")
    table.setTableName("t")
    table.setTableType("MANAGED_TABLE")
    table.unsetId()
    table.getSd().unsetLocation()
    table.setParameters({"transactional": "true", "transactional_properties": "insert_only"})
    request = warehouse.metastore_api.CreateTableRequest(table)
    request.setProcessorCapabilities(["HIVEFULLACIDWRITE", "HIVEMANAGEDINSERTWRITE"])
    warehouse.metastore_client.create_table_req(request)

    for flags in [[], ["--hive-overwrite"], ["--drop-and-create-hcatalog-table"]]:
        warehouse.import_table(source, *flags, exit_code=1)
        assert "the table is an ACID table" in warehouse.last_result.stderr
    assert "ACID" in teradata.assert_export_fails(source, None, "--hive-table", warehouse.qualify_name())


def test_import_follows_avro_schema_literal(teradata, hive):
    fields = [
        {"name": "Note", "type": ["null", "string"], "default": None},
        {"name": "ID", "type": ["null", "long"], "default": None},
    ]
    schema = json.dumps({"type": "record", "name": "orders", "namespace": "sales", "fields": fields})
    hive.run_spark_sql(f"CREATE TABLE {{db}}.t STORED AS AVRO TBLPROPERTIES ('avro.schema.literal' = '{schema}')")
    source = teradata.create_numbered_table(1)

    hive.import_table(source)
    assert hive.read_tuples() == [("row 1", "1")]

    fixed_decimal = {"type": "fixed", "name": "f", "size": 9, "logicalType": "decimal", "precision": 20, "scale": 0}
    hive.set_table_parameters({"avro.schema.literal": schema.replace('"long"', json.dumps(fixed_decimal))})
    assert "fixed" in hive.assert_import_fails(source)


def test_external_table_directory_is_preserved_after_drop_table(teradata, hive):
    source = teradata.create_numbered_table(2)
    flags = ["--external-table-dir", f"{hive.directory}/elsewhere"]

    hive.import_table(source, *flags)
    hive.metastore_client.drop_table(hive.database, "t", True)
    hive.import_table(source, *flags, "--where", "id = 1")
    assert hive.read_ids() == [1, 1, 2]

    # Without --external-table-dir, a new table does not register files that are already in its location.
    hive.java.write_file(f"{hive.directory}/u/stray", b"9\x01x\n")
    assert "not part of" in hive.assert_import_fails(source, table="u")

    hive.import_table(source, "--hive-overwrite", table="u")
    assert hive.read_ids("u") == [1, 2]


def test_hcatalog_flags_create_partition_and_replace_table(teradata, hive):
    source = teradata.create_numbered_table(2)
    table_flags = ["--table", source, "--hcatalog-database", hive.database, "--hcatalog-table", "t"]

    partition_flags = ["--hcatalog-partition-keys", "y,m", "--hcatalog-partition-values", "2020,01"]
    hive.run_import(*table_flags, "--create-hcatalog-table", *partition_flags)
    assert "RCFile" in hive.get_table().getSd().getInputFormat()
    assert hive.read_tuples() == [("1", "row 1", "2020", "01"), ("2", "row 2", "2020", "01")]

    stanza_flags = ["--hcatalog-storage-stanza", 'stored as orcfile tblproperties ("orc.compress"="SNAPPY")']
    hive.run_import(*table_flags, "--drop-and-create-hcatalog-table", *stanza_flags, "--columns", "id")
    assert "ORC (snappy)" in hive.last_result.stdout
    assert hive.read_tuples() == [("1",), ("2",)]

    hive.run_import(*table_flags, "--drop-and-create-hcatalog-table", "--external-table-dir", f"{hive.directory}/moved")
    assert hive.read_ids() == [1, 2]
    assert hive.java.list_directory(hive.directory) == ["moved"]


def test_create_hive_table_creates_empty_table(teradata, hive):
    source = teradata.create_numbered_table(2)
    new_database = generate_unique_name("new")
    command = ["create-hive-table", "--table", source, "--hive-partition-key", "dt", "--as-parquetfile"]

    database_flags = ["--hive-database", new_database]
    assert "--create-hive-database" in teradata.run_command(*command, *database_flags, exit_code=1).stderr
    assert "Created" in teradata.run_command(*command, *database_flags, "--create-hive-database").stdout
    table = hive.metastore_client.get_table_req(hive.metastore_api.GetTableRequest(new_database, source)).getTable()
    assert table.getSd().getLocation() == f"{hive.hdfs_uri}/warehouse/{new_database}.db/{source}"

    command += ["--hive-table", hive.qualify_name()]
    assert "PARTITIONED BY" in teradata.run_command(*command, "--dry-run").stdout
    assert hive.snapshot_state() == EMPTY_STATE

    first_output = teradata.run_command(*command).stdout
    second_output = teradata.run_command(*command).stdout
    assert first_output.split()[1] == hive.qualify_name()
    assert second_output.split()[1] == "exists,"
    assert "already exists" in teradata.run_command(*command, "--create-hive-table", exit_code=1).stderr

    hive.import_table(source, "--hive-partition-key", "dt", "--hive-partition-value", "x")
    assert hive.read_ids() == [1, 2]


def test_dry_run_changes_nothing(teradata, warehouse):
    warehouse.import_table(teradata.create_numbered_table(1), "--dry-run", "--partition-by", "note")

    assert f"Table:   {warehouse.database}.t (new)" in warehouse.last_result.stdout
    assert warehouse.snapshot_state() == EMPTY_STATE


def test_unreachable_metastore_is_skipped_or_reported(teradata, warehouse):
    source = teradata.create_numbered_table(2)

    # A socket that is bound but not listening refuses connections.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        unreachable_uri = f"thrift://127.0.0.1:{bound_socket.getsockname()[1]}"
        warehouse.import_table(source, "--metastore", f"{unreachable_uri}, {warehouse.metastore.uri}")
        error = warehouse.assert_import_fails(source, "--metastore", unreachable_uri, exit_code=75)
    assert "no metastore is reachable" in error
    assert "Connection refused" in error

    environment = warehouse.override_site_file("hive-site.xml", {"hive.metastore.uris": ""})
    assert "no site file configures a metastore" in warehouse.assert_import_fails(source, exit_code=2, **environment)


def test_orc_bloom_filters_exclude_only_absent_values(teradata, warehouse):
    source = teradata.create_table("n BIGINT, s VARCHAR(40), d DECIMAL(12,3), f FLOAT, dy DATE, c CHAR(9)")
    # The even numbers, shuffled so that minimum and maximum statistics exclude no row group.
    key = "(day_of_calendar * 7919 MOD 30011 - 15000) * 2"
    teradata.execute_sql(
        f"INSERT INTO {source} SELECT {key}, 'long enough ' || TRIM({key}), {key} * 0.25, {key} * 0.5, "
        f"DATE '2000-01-01' + {key}, TRIM({key}) FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 30011"
    )
    stanza = (
        "stored as orc tblproperties ('orc.bloom.filter.columns' = 'N, s,d,f,dy,c', 'orc.bloom.filter.fpp' = '0.0001')"
    )
    warehouse.import_table(source, "-m1", "--hcatalog-storage-stanza", stanza)

    java = warehouse.java
    jvm = java.gateway.jvm
    orc_path = java.build_path(f"{warehouse.directory}/t/part-m-00000.orc")
    orc_file = jvm.org.apache.orc.OrcFile.createReader(orc_path, jvm.org.apache.orc.OrcFile.readerOptions(java.conf))
    sarg_package = java.hadoop.hive.ql.io.sarg

    def has_matching_row_group(column, type_name, value):
        predicate_type = getattr(sarg_package.PredicateLeaf.Type, type_name)
        predicate = sarg_package.SearchArgumentFactory.newBuilder().equals(column, predicate_type, value).build()
        return java.hive_reader.hasMatchingRowGroup(orc_file, predicate)

    for number in [-30000, -2, 0, 10, 1000, 29998, -1, 7, 1001]:
        is_present = number % 2 == 0
        decimal = java.hadoop.hive.serde2.io.HiveDecimalWritable(str(number / 4))
        date = jvm.java.sql.Date.valueOf(jvm.java.time.LocalDate.of(2000, 1, 1).plusDays(number))
        assert has_matching_row_group("s", "STRING", f"long enough {number}") == is_present, number
        assert has_matching_row_group("d", "DECIMAL", decimal) == is_present, number
        assert has_matching_row_group("f", "FLOAT", number / 2) == is_present, number
        assert has_matching_row_group("dy", "DATE", date) == is_present, number

        for condition in [f"n = {number}", f"c = '{number}'", f"d = {number / 4}"]:
            counts = warehouse.run_spark_sql(f"SELECT count(*) FROM {{db}}.t WHERE {condition}")
            assert counts == [(int(is_present),)], condition
