"""Exports from HDFS, and from Hive tables that tdferry and Spark wrote."""

import pytest

from harness import teradata_types
from harness.output_files import FORMAT_FLAGS


def export_hive_table(warehouse, target, *flags):
    """Exports the Hive table `t` into the Teradata table `target`, and returns the rows of `target`."""
    warehouse.teradata.run_export(target, None, "--hive-table", warehouse.qualify_name(), *flags)
    return warehouse.teradata.read_rows(target)


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_every_type_round_trips_through_partitioned_table(teradata, warehouse, format_flag):
    source = teradata_types.create_table(teradata)
    target = teradata.create_empty_copy(source)

    warehouse.import_table(source, format_flag, "--partition-by", "i1")

    assert export_hive_table(warehouse, target) == teradata.read_rows(source)


def test_each_partition_is_read_with_its_own_storage_descriptor(teradata, warehouse):
    columns = "id INT, ts TIMESTAMP, d DECIMAL(9,2), tags ARRAY<INT>"
    file_formats = ["TEXTFILE", "ORC", "PARQUET", "RCFILE", "SEQUENCEFILE", "AVRO"]
    warehouse.run_spark_sql(f"CREATE TABLE {{db}}.t ({columns}) PARTITIONED BY (n INT) STORED AS TEXTFILE")
    expected_rows = []
    for index, file_format in enumerate(file_formats):
        warehouse.run_spark_sql(f"CREATE TABLE {{db}}.s{index} ({columns}) STORED AS {file_format}")
        warehouse.run_spark_sql(
            f"INSERT INTO {{db}}.s{index} VALUES ({index}, TIMESTAMP '1500-03-01 01:02:03.5', -1.5, array(1))"
        )
        warehouse.add_partition([str(index)], warehouse.get_table(f"s{index}").getSd())
        expected_rows.append((str(index), str(index), "1500-03-01 01:02:03.500000", "-1.50", None))
    warehouse.run_spark_sql("ALTER TABLE {db}.t ADD COLUMNS (later STRING)")
    target = teradata.create_table("n INTEGER, id INTEGER, ts TIMESTAMP(1), d DECIMAL(9,2), later VARCHAR(3)")

    hcatalog_flags = ["--hcatalog-database", warehouse.database, "--hcatalog-table", "t"]
    assert "tags is nested" in teradata.assert_export_fails(target, None, *hcatalog_flags)

    flags = ["--columns", "n,id,ts,d,later", "--input-time-zone", "UTC", "--truncate"]
    assert export_hive_table(warehouse, target, *flags) == expected_rows
    assert export_hive_table(warehouse, target, *flags, "--partition-filter", "n BETWEEN 2 AND 10") == expected_rows[2:]


def test_export_applies_table_header_count_and_encoding(teradata, warehouse):
    warehouse.run_spark_sql(
        "CREATE TABLE {db}.t (id INT, s STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' STORED AS TEXTFILE"
    )
    warehouse.set_table_parameters({"skip.header.line.count": "1", "serialization.encoding": "ISO-8859-1"})
    warehouse.java.write_file(f"{warehouse.directory}/t/data.txt", 'a|b\n1|"é"\nnull\n'.encode("latin1"))
    target = teradata.create_table("id INTEGER, s VARCHAR(5)")

    assert export_hive_table(warehouse, target) == [(None, None), ("1", '"é"')]


def test_export_of_hdfs_glob_writes_rejected_rows_to_hdfs(teradata, warehouse):
    source = teradata.create_numbered_table(30)
    target = teradata.create_table("id INTEGER, note VARCHAR(5)")
    reject_directory = f"{warehouse.directory}/bad/rows"
    warehouse.run_import("--table", source, "--as-orcfile", "--target-dir", f"{warehouse.directory}/day1")

    reject_flags = ["--max-errors", 21, "--reject-dir", reject_directory]
    teradata.run_export(target, None, "--export-dir", f"{warehouse.directory}/day?", *reject_flags)
    assert len(teradata.read_rows(target)) == 9

    teradata.run_export(target, None, "--export-dir", reject_directory, "--truncate-strings")
    assert len(teradata.read_rows(target)) == 30
    assert teradata.report["strings_truncated"] == 21


def test_export_fails_if_partition_directory_is_missing(teradata, warehouse):
    table = teradata.create_table("id INTEGER, k INTEGER", ["1, 1", "2, 2"])
    warehouse.import_table(table, "--partition-by", "k")
    warehouse.java.file_system.delete(warehouse.java.build_path(f"{warehouse.directory}/t/k=2"), True)

    assert "k=2" in teradata.assert_export_fails(table, None, "--hive-table", warehouse.qualify_name(), "--truncate")
    assert export_hive_table(warehouse, table, "--truncate", "--partition-filter", "k = 1") == [("1", "1")]
