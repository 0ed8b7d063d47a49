"""Imports every Teradata type into Hive tables, and compares the values that Spark and Hive 4 read."""

import pytest

from harness import teradata_types
from harness.output_files import FORMAT_FLAGS
from harness.warehouse import Warehouse


def pad_to_microseconds(timestamp):
    """Returns the text of a timestamp with six fractional digits, or None for None."""
    if timestamp is None:
        return None
    seconds, _, fraction = timestamp.partition(".")
    return f"{seconds}.{fraction.ljust(6, '0')}"


@pytest.mark.parametrize("format_flag", FORMAT_FLAGS)
def test_hive_and_spark_read_every_type_unchanged(teradata, hive, format_flag):
    source = teradata_types.create_table(teradata)
    expected_columns = teradata_types.build_expected_columns()
    flags = [format_flag]
    if format_flag == "--as-avrodatafile":
        expected_columns["ts"] = [pad_to_microseconds(timestamp) for timestamp in expected_columns["ts"]]
        # Spark reads Avro tables with the SerDe of Hive 2.3.
        flags += ["--calendar", "hybrid"]

    for table, partition_flags in [("flat", []), ("partitioned", ["--partition-by", "id"])]:
        hive.import_table(source, *flags, *partition_flags, table=table)
        assert hive.read_type_columns(table) == expected_columns, table
        assert teradata_types.read_columns(hive.spark, hive.qualify_name(table)) == expected_columns, table
    assert hive.report["partitions"] == teradata_types.ROW_COUNT


def test_spark_reads_partition_keys_of_each_type_unchanged(teradata, hive):
    source = teradata_types.create_table(teradata)

    hive.import_table(source, "--as-orcfile", "--partition-by", "i8,d18,d38s,cu,vl,da,ts0")

    assert teradata_types.read_columns(hive.spark, hive.qualify_name()) == teradata_types.build_expected_columns()


def test_import_into_binary_rcfile_table_uses_its_serde(teradata, warehouse):
    source = teradata_types.create_table(teradata)
    expected_columns = teradata_types.build_expected_columns()
    # This format cannot represent an empty VARCHAR or BINARY value.
    hive_types = {column.name: column.hive_type for column in teradata_types.COLUMNS}
    hive_types["vu"] = "string"
    columns = ", ".join(f"{name} {hive_type}" for name, hive_type in hive_types.items())
    serde = "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe"
    warehouse.run_spark_sql(f"CREATE TABLE {{db}}.t (id int, {columns}) ROW FORMAT SERDE '{serde}' STORED AS RCFILE")

    assert "would read back as NULL" in warehouse.assert_import_fails(source)

    teradata.execute_sql(f"UPDATE {source} SET vb = NULL, bo = NULL WHERE id = 1")
    expected_columns["vb"][1] = None
    expected_columns["bo"][1] = None
    warehouse.import_table(source)
    assert warehouse.read_type_columns() == expected_columns


def test_import_supports_metastore_without_get_table_in_each_protocol(teradata, cluster, java, start_metastore):
    warehouse = Warehouse(teradata, cluster, java, metastore=start_metastore("4.0.1"))
    source = teradata.create_numbered_table(3)

    warehouse.import_table(source, "--hive-partition-key", "dt", "--hive-partition-value", "a")
    assert warehouse.read_ids() == [1, 2, 3]

    properties = {
        "hive.metastore.thrift.compact.protocol.enabled": "true",
        "hive.metastore.thrift.framed.transport.enabled": "true",
    }
    compact_metastore = start_metastore("4.0.1", properties)
    properties["hive.metastore.uris"] = compact_metastore.uri
    environment = warehouse.override_site_file("hive-site.xml", properties)
    for table_state in ["new", "existing"]:
        warehouse.import_table(source, "--create-hive-database", "--partition-by", "id", table="u", **environment)
        assert f"({table_state}), in 3 partition(s)" in warehouse.last_result.stdout
