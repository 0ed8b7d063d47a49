"""Imports into static and dynamic partitions of Hive tables."""

import pyarrow as pa

from harness.sql import quote_literal


def build_partition_flags(value, key="dt"):
    """Returns the flags that select the static partition `key=value`."""
    return ["--hive-partition-key", key, "--hive-partition-value", value]


def test_static_partition_is_added_appended_to_and_replaced(teradata, hive):
    source = teradata.create_numbered_table(3)

    hive.import_table(source, *build_partition_flags("a"))
    hive.import_table(source, *build_partition_flags("b"))
    hive.import_table(source, *build_partition_flags("b"), "--where", "id = 1")
    hive.import_table(source, *build_partition_flags("a"), "--hive-overwrite", "--where", "id = 2")
    rows = hive.run_spark_sql("SELECT dt, id FROM {db}.t ORDER BY dt, id")
    assert rows == [("a", 2), ("b", 1), ("b", 1), ("b", 2), ("b", 3)]
    row_counts = {name: partition.getParameters()["numRows"] for name, partition in hive.get_partitions().items()}
    assert row_counts == {"a": "1", "b": "4"}

    hive.import_table(source, *build_partition_flags("a"), "--hive-overwrite", "--where", "id = 0")
    assert hive.read_ids() == [1, 1, 2, 3]

    assert "no --hive-partition-value" in hive.assert_import_fails(source)
    assert "The table's partition keys are dt" in hive.assert_import_fails(
        source, *build_partition_flags("a", key="day")
    )
    assert "is empty" in hive.assert_import_fails(source, *build_partition_flags(""), exit_code=2)


def test_overwrite_replaces_only_partitions_that_receive_rows(teradata, hive):
    def import_rows(rows, *flags):
        source = teradata.create_table("id INTEGER, region CHAR(3)", rows)
        hive.import_table(source, *build_partition_flags("x"), "--partition-by", "REGION", *flags)

    import_rows(["1, 'a'", "2, 'b'", "3, NULL"])
    for partition in hive.get_partitions().values():
        partition.getParameters().put("COLUMN_STATS_ACCURATE", '{"BASIC_STATS":"true"}')
        context = hive.metastore_api.EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
        hive.metastore_client.alter_partition_with_environment_context(hive.database, "t", partition, context)

    import_rows(["4, 'b'", "5, 'c'"], "--hive-overwrite")

    assert hive.read_tuples() == [("1", "x", "a"), ("3", "x", None), ("4", "x", "b"), ("5", "x", "c")]
    partitions = hive.get_partitions()
    assert "COLUMN_STATS_ACCURATE" not in partitions["x/b"].getParameters()
    assert "COLUMN_STATS_ACCURATE" not in partitions["x/c"].getParameters()


def test_partition_values_with_special_characters_are_preserved(teradata, hive):
    values = [
        "../../x",
        "a/b=c",
        "it's; `x`",
        "50%25",
        "a:b",
        "{x}",
        " pad ",
        "中文",
        "line\nbreak",
        "_hidden",
        "A",
        "a",
    ]
    source_rows = [f"{index}, {quote_literal(value)}" for index, value in enumerate(values)]
    source = teradata.create_table("id INTEGER, k VARCHAR(30) CHARACTER SET UNICODE", source_rows)

    for flags in [[], ["--hive-overwrite"]]:
        hive.import_table(source, "--partition-by", "k", *flags)
        rows = sorted(hive.read_rows(), key=lambda row: int(row["id"]))
        assert [row["k"] for row in rows] == values
    assert hive.java.list_directory(hive.directory) == ["t"]

    teradata.execute_sql(f"INSERT INTO {source} VALUES (99, '')")
    assert "would be converted to NULL" in hive.assert_import_fails(source)

    hive.import_table(source, "--max-errors", "1", "--hive-overwrite")
    assert hive.report["rows_rejected"] == 1
    assert hive.read_ids() == list(range(len(values)))


def test_existing_partition_keeps_its_value_text_location_and_format(teradata, hive):
    hive.run_spark_sql("CREATE TABLE {db}.t (id INT) PARTITIONED BY (m INT) STORED AS TEXTFILE")
    storage_descriptor = hive.get_table().getSd()
    storage_descriptor.setLocation(f"{hive.hdfs_uri}{hive.directory}/january")
    hive.add_partition(["01"], storage_descriptor)
    hive.java.write_file(f"{hive.directory}/january/old", b"1\n")
    source = teradata.create_table("id INTEGER, m INTEGER", ["2, 1", "3, 2"])
    january_flags = build_partition_flags("1", key="m")

    hive.import_table(source)
    hive.import_table(source, "--where", "m = 1", *january_flags)
    assert hive.read_tuples() == [("1", "01"), ("2", "01"), ("2", "01"), ("3", "2")]
    assert "does not match the static partition m=1" in hive.assert_import_fails(source, *january_flags)

    table = hive.get_table()
    table.getSd().getSerdeInfo().getParameters().put("field.delim", "|")
    hive.metastore_client.alter_table(hive.database, "t", table)
    assert "a different format" in hive.assert_import_fails(source)

    hive.import_table(source, "--hive-overwrite")
    assert hive.read_tuples() == [("2", "01"), ("3", "2")]
    partitions = hive.get_partitions().values()
    assert {partition.getSd().getSerdeInfo().getParameters()["field.delim"] for partition in partitions} == {"|"}


def test_import_fails_if_files_of_dropped_partition_remain(teradata, hive):
    source = teradata.create_table("id INTEGER, k INTEGER", ["1, 1"])
    hive.import_table(source, "--partition-by", "k")
    hive.metastore_client.drop_partition(hive.database, "t", ["1"], False)

    for flags in [[], build_partition_flags("1", key="k")]:
        assert "not part of" in hive.assert_import_fails(source, *flags)


def test_imports_into_different_static_partitions_run_concurrently(teradata, warehouse):
    source = teradata.create_numbered_table(50)
    days = ["d1", "d2", "d3", "d4"]
    flags = ["--table", source, *warehouse.build_import_flags()]

    jobs = [teradata.start_command("import", *flags, *build_partition_flags(day)) for day in days]
    logs = [job.communicate()[1] for job in jobs]

    assert [job.returncode for job in jobs] == [0] * len(days), logs
    counts = warehouse.run_spark_sql("SELECT dt, count(DISTINCT id), count(*) FROM {db}.t GROUP BY dt ORDER BY dt")
    assert counts == [(day, 50, 50) for day in days]
    assert warehouse.java.list_directory(warehouse.directory) == ["t"]


def test_thousand_dynamic_partitions_contain_one_file_each(standin, standin_warehouse):
    warehouse = standin_warehouse
    row_count = 400_000
    ids = range(row_count)
    source = standin.create_arrow_table(pa.table({"id": ids, "k": [row_id * 7 % 1000 for row_id in ids]}))

    warehouse.import_table(source, "--partition-by", "k", "--split-by", "id", "--memory", "32M", "--as-orcfile")

    assert warehouse.report["partitions"] == len(warehouse.report["files"]) == 1000
    counts = warehouse.run_spark_sql("SELECT count(DISTINCT id), count_if(k = id * 7 % 1000), count(*) FROM {db}.t")
    assert counts == [(row_count, row_count, row_count)]
