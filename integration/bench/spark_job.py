"""The Spark baseline: a complete JDBC job on PostgreSQL, written as Spark's documentation recommends."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import DataFrame, SparkSession

from harness.spark import create_session_builder

JDBC_DRIVER_PATH = "/usr/share/java/postgresql.jar"


def read_relation(spark: SparkSession, url: str, relation: str, **options: str) -> DataFrame:
    """Returns the rows of a table or a parenthesized query."""
    reader = spark.read.format("jdbc").options(url=url, password=os.environ["TDFERRY_PASSWORD"], **options)
    return reader.options(dbtable=relation, fetchsize="10000").load()


def read_in_splits(spark: SparkSession, url: str, table: str, split_column: str, session_count: int) -> DataFrame:
    """Returns the rows of `table`, read in `session_count` ranges of `split_column`."""
    if session_count == 1:
        return read_relation(spark, url, table)

    bounds_query = f"(SELECT MIN({split_column}), MAX({split_column}) FROM {table}) AS bounds"
    lower_bound, upper_bound = read_relation(spark, url, bounds_query).collect()[0]
    return read_relation(
        spark,
        url,
        table,
        partitionColumn=split_column,
        lowerBound=str(lower_bound),
        upperBound=str(upper_bound),
        numPartitions=str(session_count),
    )


def import_tables(spark: SparkSession, url: str, tables: list[str], session_count: int, output_directory: str) -> None:
    """Writes each table as ORC to its own subdirectory, `session_count` tables at a time."""

    def import_table(table: str) -> None:
        read_relation(spark, url, table).write.orc(f"{output_directory}/{table}", compression="zlib")

    with ThreadPoolExecutor(session_count) as pool:
        list(pool.map(import_table, tables))


def export_parquet(spark: SparkSession, url: str, table: str, parquet_path: str) -> None:
    """Appends the rows of a Parquet file to `table`."""
    properties = {"password": os.environ["TDFERRY_PASSWORD"], "batchsize": "10000"}
    spark.read.parquet(parquet_path).write.jdbc(url, table, mode="append", properties=properties)


def main(url: str, table: str, split_column: str, session_count: str, location: str) -> None:
    """Runs one job. `location` selects the job type:

    - `from:PATH` exports that Parquet file into `table`.
    - `hive:NAME` imports `table` into that table of the metastore that HADOOP_CONF_DIR names.
    - Any other value is a directory for ORC files. `table` may then be a comma-separated list.
    """
    builder = create_session_builder().config("spark.driver.extraClassPath", JDBC_DRIVER_PATH)
    if location.startswith("hive:"):
        builder = builder.enableHiveSupport()
    spark = builder.getOrCreate()

    if location.startswith("from:"):
        export_parquet(spark, url, table, location.removeprefix("from:"))
        return
    if "," in table:
        import_tables(spark, url, table.split(","), int(session_count), location)
        return

    rows = read_in_splits(spark, url, table, split_column, int(session_count))
    writer = rows.write.format("orc").option("compression", "zlib")
    if location.startswith("hive:"):
        hive_table = location.removeprefix("hive:")
        writer.mode("overwrite").option("path", f"/warehouse/{hive_table}").saveAsTable(hive_table)
    else:
        writer.save(location)


if __name__ == "__main__":
    main(*sys.argv[1:])
