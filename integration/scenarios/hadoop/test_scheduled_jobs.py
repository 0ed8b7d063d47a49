"""Scheduled incremental imports on the cluster, and the example job files and commands for them."""

import random
import re
import subprocess
import time

import pytest

from harness import BIN_DIR, ROOT

MERGE_FLAGS = ["--incremental", "lastmodified", "--check-column", "changed", "--merge-key", "id"]
FLAGS_BY_MODE = {
    "append": ["--incremental", "append", "--check-column", "changed"],
    "merge": [*MERGE_FLAGS, "--as-orcfile"],
    "partitions": [*MERGE_FLAGS, "--as-parquetfile", "--partition-by", "region"],
}


def format_timestamp(day):
    """Returns the SQL literal for midnight `day` days after 2026-01-01."""
    return f"TIMESTAMP '2026-01-{day + 1:02} 00:00:00'"


def insert_rows_for_day(teradata, table, day, rng):
    """Inserts three rows. The first arrives late: its timestamp equals the watermark of the previous day."""
    statements = []
    for index, changed_day in enumerate([day - 1, day, day]):
        values = f"{10 * day + index}, '{rng.choice('abc')}', {format_timestamp(changed_day)}"
        statements.append(f"INSERT INTO {table} VALUES ({values});")
    teradata.execute_sql("".join(statements))


def extract_cron_command(page):
    """Returns the shell command of the crontab line in docs/scheduling.md."""
    command = re.search(r"^ +0 3 \* \* \* (.*)$", page, re.MULTILINE)[1]
    return command.replace("\\%", "%")


def extract_airflow_command(page):
    """Returns the shell command of the Airflow task in docs/scheduling.md, with its date template filled in."""
    string_literals = re.search(r"bash_command=\((.*?)\),", page, re.DOTALL)[1]
    command = "".join(re.findall(r'"([^"]*)"', string_literals))
    return command.replace("{{ ds }}", "2027-01-02")


@pytest.mark.parametrize("mode", FLAGS_BY_MODE)
def test_daily_increments_match_source_despite_killed_runs(teradata, warehouse, mode):
    rng = random.Random(mode)
    table = teradata.create_table("id INTEGER NOT NULL, region CHAR(1), changed TIMESTAMP(0)")
    job_command = ["job", "--state-dir", f"{warehouse.directory}/_state"]
    import_flags = ["--connect", teradata.connect_string, "--table", table, *warehouse.build_import_flags()]
    teradata.run_command(*job_command, "--create", "j", "--", "import", *import_flags, *FLAGS_BY_MODE[mode])

    run_seconds = 0.3
    for day in range(1, 8):
        insert_rows_for_day(teradata, table, day, rng)
        if mode != "append":
            assignments = f"region = '{rng.choice('abc')}', changed = {format_timestamp(day)}"
            teradata.execute_sql(f"UPDATE {table} SET {assignments} WHERE id MOD 7 = {day}")

        for _ in range(3):
            job = teradata.start_command(*job_command, "--exec", "j")
            time.sleep(rng.uniform(0.2, 1.3) * run_seconds)
            job.kill()
            job.communicate()

        start_time = time.monotonic()
        teradata.run_command(*job_command, "--exec", "j")
        run_seconds = max(time.monotonic() - start_time, 0.1)

        expected_rows = [(int(row_id), region, changed) for row_id, region, changed in teradata.read_rows(table)]
        query = "SELECT id, CAST(region AS STRING), CAST(changed AS STRING) FROM {db}.t ORDER BY id"
        assert warehouse.run_spark_sql(query) == expected_rows

    assert (
        "agree" in teradata.run_command("validate", "--table", table, "--hive-table", warehouse.qualify_name()).stdout
    )


def test_doctor_checks_hdfs_and_metastore(teradata, warehouse):
    output = teradata.run_command("doctor", "--target-dir", warehouse.directory).stdout

    assert "ok       Writing files: hdfs://" in output
    assert "ok       Metastore" in output


def test_example_job_files_and_documented_commands_succeed(standin, standin_warehouse):
    standin.create_object(
        "ORDERS", "(ID INTEGER NOT NULL, AMOUNT DECIMAL(9,2), ORDER_DT DATE, UPDATED_TS TIMESTAMP(0))"
    )
    standin.execute_sql("INSERT INTO ORDERS VALUES (1, 9.5, DATE '2027-01-02', TIMESTAMP '2026-01-02 03:04:05')")
    standin.create_object("REGIONS", "(CODE CHAR(2), NAME VARCHAR(20))")
    standin.create_object("ORDERS_COPY", "AS (SELECT * FROM ORDERS) WITH NO DATA")
    defaults = (ROOT / "config/defaults.toml").read_text().replace("/var/lib", str(standin.directory))
    standin.environment |= {
        "PATH": f"{BIN_DIR}:{standin.environment['PATH']}",
        "TD_PASSWORD": "x",
        "HIVE_DB": standin_warehouse.database,
        "TDFERRY_DEFAULTS": str(standin.write_input_file(defaults, "d.toml")),
    }

    for job_file in sorted((ROOT / "config").glob("*.toml")):
        if job_file.stem not in ["defaults", "listener"]:
            standin.run_command("run", job_file, "--set", "run_date=2027-01-02")

    page = (ROOT / "docs/scheduling.md").read_text()
    page = page.replace("/etc/tdferry/jobs", str(ROOT / "config"))
    page = page.replace("/var/log/tdferry", str(standin.output_directory))
    for command in [extract_cron_command(page), extract_airflow_command(page)]:
        subprocess.run(command, shell=True, check=True, env=standin.environment)

    assert [row["id"] for row in standin_warehouse.read_rows("orders")] == ["1"]
    assert len(standin.read_rows("ORDERS_COPY")) == 1
