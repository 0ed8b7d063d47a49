"""A local Spark with two threads, which listens on the loopback interface only."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession


def create_session_builder() -> SparkSession.Builder:
    """Returns a builder with the settings that the scenarios and the benchmarks share."""
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    return (
        SparkSession.Builder()
        .master("local[2]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.session.timeZone", "UTC")
    )


def create_hive_table(spark: SparkSession, directory: Path) -> str:
    """Executes the DDL file that an import wrote to `directory`, and returns the table's name."""
    ddl = (directory / "_create_table.hql").read_text()
    table = ddl.removeprefix("CREATE EXTERNAL TABLE IF NOT EXISTS ").split(" ")[0]
    if "." in table:
        spark.sql(f"CREATE DATABASE IF NOT EXISTS {table.split('.')[0]}")
    spark.sql(ddl)
    return table


@contextmanager
def override_settings(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Applies `settings` to the shared session, and restores their previous values on exit."""
    previous_values = {name: spark.conf.get(name, None) for name in settings}
    for name, value in settings.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name, previous_value in previous_values.items():
            if previous_value is None:
                spark.conf.unset(name)
            else:
                spark.conf.set(name, previous_value)
