"""Runs published Sqoop and TDCH command lines on HDFS and the metastore.

A case index is the zero-based line number in `cases/commands.jsonl` under TDFERRY_REFERENCE_DIR.
"""

import json
import re
import subprocess

import pytest

from harness import TDFERRY

DAY = "DATE '2020-01-31'"
ORDER_COLUMNS = (
    "order_id INTEGER NOT NULL, order_day DATE, buyer VARCHAR(20), total DECIMAL(9,2), status CHAR(1), region CHAR(4), "
    "updated_ts TIMESTAMP(0), end_day INTEGER, start_day DATE, OrderDay DATE, Kind_ID INTEGER"
)
ORDER_ROWS = [
    f"{number}, {DAY}, 'b {number}', {number}.25, 'A', 'EAST', TIMESTAMP '2020-02-01 10:00:00', 80991231, {DAY}, "
    f"DATE '2017-07-0{number}', {number}"
    for number in range(1, 8)
]
SHORT_ORDER_COLUMNS = "order_id INTEGER NOT NULL, order_day DATE, buyer VARCHAR(20), total DECIMAL(9,2)"
SHORT_ORDER_ROWS = [f"{number}, {DAY}, 'b{number}', {number}.25" for number in range(3)]
BUYER_COLUMNS = "buyer_id INTEGER NOT NULL, contact VARCHAR(20), updated_day DATE, updated_ts TIMESTAMP(0)"
BUYER_ROWS = [f"{number}, 'c{number}', CURRENT_DATE, TIMESTAMP '2020-02-01 10:00:00'" for number in range(1, 8)]
ITEM_COLUMNS = "itemNo INTEGER NOT NULL, label VARCHAR(20)"

# The target table of each case that imports into Hive.
HIVE_TABLE_BY_CASE = {
    0: "orders_copy",
    3: "orders",
    16: "orders_copy",
    18: "orders_copy",
    21: "orders",
    28: "buyers",
    31: "buyers",
    33: "orders",
    34: "orders",
}
# The target directory, under /data, of each case that imports text files.
DIRECTORY_BY_CASE = {
    1: "in/orders",
    19: "in/ORDERS",
    23: "in/lake.orders/2020-01-31",
    24: "in/lake.orders/20200131",
    25: "in/orders_base",
    29: "tmp/orders",
    48: "in/all",
}
# The URI scheme of each case that names an unsupported object store.
UNSUPPORTED_SCHEME_BY_CASE = {35: "gs", 43: "ufile"}


def create_credential_store(java, path, password_by_alias):
    """Creates a JCEKS credential store at the HDFS `path` with Hadoop's own provider."""
    conf = java.hadoop.conf.Configuration(java.conf)
    conf.set("hadoop.security.credential.provider.path", f"jceks://hdfs{path}")
    provider = java.hadoop.security.alias.CredentialProviderFactory.getProviders(conf)[0]

    for alias, password in password_by_alias.items():
        characters = java.gateway.new_array(java.gateway.jvm.char, len(password))
        for index, character in enumerate(password):
            characters[index] = character
        provider.createCredentialEntry(alias, characters)
    provider.flush()


def remove_run_ids_and_durations(plan):
    """Removes the parts of a dry run's output that differ between runs."""
    return re.sub(r"tdferry_\w+|in [\d.]+ s\.", "", plan)


def build_text_flags(delimiter, null_marker):
    """Returns the import flags for text files with this field delimiter and NULL marker."""
    return ["--fields-terminated-by", delimiter, "--null-string", null_marker, "--null-non-string", null_marker]


class CaseRunner:
    """Creates the files that the cases refer to, and runs each case with this test's paths and databases."""

    def __init__(self, warehouse, reference_directory):
        self.warehouse = warehouse
        self.standin = warehouse.teradata
        # The HDFS directory that replaces `/` in the cases' paths.
        self.root = f"{warehouse.directory}/root"
        case_lines = (reference_directory / "cases/commands.jsonl").read_text().splitlines()
        self.cases = [json.loads(line) for line in case_lines]

        for name in ["td-pw.txt", "td.password", "db.pwd"]:
            warehouse.java.write_file(f"{self.root}/secrets/{name}", b"example_pw")
        password_by_alias = {"td_alias": "example_pw", "td.pw.alias": "example_pw"}
        create_credential_store(warehouse.java, f"{self.root}/secrets/td.jceks", password_by_alias)

        logon_options = "--username\netl_user\n--password\nexample_pw\n"
        import_options = f"import\n--connect\n{self.standin.connect_string}\n{logon_options}"
        import_options += f"--target-dir\n{self.root}/data/in/all\n"
        (self.standin.directory / "login.opts").write_text(logon_options)
        (self.standin.directory / "import.txt").write_text(import_options)
        (self.standin.directory / "teradata-export-properties.xml").write_text("<configuration></configuration>")

    def rewrite_argument(self, argument):
        """Replaces the local paths, Teradata databases, HDFS paths and Hive database in one argument."""
        argument = re.sub(r"^/secrets/(?=login)|^/opt/jobs/", "", argument)
        argument = re.sub(r"(?i)(?<=database=)sales\w*|\bsales(_v)?(?=\.(orders|buyers))", "METRICS", argument)
        argument = re.sub(r"^hdfs://td.example.com(:8020)?", "", argument)
        argument = re.sub(r"(^|jceks://hdfs)(?=/data/|/secrets/)", rf"\1{self.root}", argument)
        return re.sub(r"^lake(?=$|\.)", self.warehouse.database, argument)

    def build_arguments(self, case_index):
        """Returns the tdferry arguments for a case. It omits -P, which prompts for a password."""
        case = self.cases[case_index]
        arguments = [self.rewrite_argument(argument) for argument in case["argv"] if argument != "-P"]
        tdch_hive_table_flag = "-sourcetable" if "Export" in arguments[0] else "-targettable"
        has_database_flag = any(argument.endswith("database") for argument in arguments)

        for index in range(1, len(arguments)):
            flag = arguments[index - 1]
            value = arguments[index]
            if flag in ["--hive-table", tdch_hive_table_flag]:
                if "." not in value and not has_database_flag:
                    value = self.warehouse.qualify_name(value)
                arguments[index] = value.replace("METRICS", self.warehouse.database)
            elif flag == "-sourcedatabase":
                arguments[index] = self.warehouse.database
            elif flag == "--target-dir" and value == "orders_tmp":
                arguments[index] = f"{self.root}/orders_tmp"

        if case["tool"] == "tdch":
            return ["tdch", *arguments]
        return arguments

    def run_case(self, case_index, exit_code=0):
        """Runs a case and returns its result."""
        return self.standin.run_command(*self.build_arguments(case_index), connect="", exit_code=exit_code)

    def create_table(self, name, columns, rows=()):
        """Creates a Teradata table with the name that a case expects."""
        self.standin.execute_sql(f"CREATE MULTISET TABLE {name} ({columns})")
        if rows:
            self.standin.execute_sql("".join(f"INSERT INTO {name} VALUES ({row});" for row in rows))

    def assert_converted_job_has_same_plan(self, case_index):
        """Asserts that `tdferry convert` turns a case into a job file with no password and the same dry run."""
        arguments = self.build_arguments(case_index)
        if arguments[0] == "tdch":
            job_text = self.standin.run_command("convert", *arguments).stdout
        else:
            job_text = self.standin.run_command("convert", "sqoop", *arguments).stdout
        assert "example_pw" not in job_text
        (self.standin.directory / "job.toml").write_text(job_text)

        # `job --create NAME -- ...` converts to the command that it saves.
        if arguments[0] == "job":
            arguments = arguments[arguments.index("--") + 1 :]
        is_supported = case_index not in UNSUPPORTED_SCHEME_BY_CASE
        command_plan = self.standin.run_command(
            *arguments, "--dry-run", connect="", exit_code=0 if is_supported else 2
        ).stdout
        job_file_plan = self.standin.run_command(
            "run", "job.toml", "--dry-run", exit_code=0 if is_supported else 1, TDFERRY_PASSWORD="example_pw"
        ).stdout

        if is_supported:
            assert command_plan
        assert remove_run_ids_and_durations(command_plan) in remove_run_ids_and_durations(job_file_plan)


@pytest.fixture
def warehouse(standin_warehouse):
    """Always on the stand-in, because the cases have their own URLs and table names."""
    return standin_warehouse


@pytest.fixture
def cases(warehouse, reference_directory):
    """The runner of the reference command lines."""
    return CaseRunner(warehouse, reference_directory)


def test_import_commands_write_every_row(warehouse, cases):
    cases.create_table("orders", ORDER_COLUMNS, ORDER_ROWS)
    cases.create_table("buyers", BUYER_COLUMNS, BUYER_ROWS)

    for case_index, table in HIVE_TABLE_BY_CASE.items():
        cases.assert_converted_job_has_same_plan(case_index)
        assert "Retrieved 7 records." in cases.run_case(case_index).stderr

        if table.startswith("orders"):
            column = "buyer"
            expected_rows = [(f"b {number}",) for number in range(1, 8)]
        else:
            column = "contact"
            expected_rows = [(f"c{number}",) for number in range(1, 8)]
        assert sorted(warehouse.run_spark_sql(f"SELECT {column} FROM {{db}}.{table}")) == expected_rows

        warehouse.run_spark_sql(f"DROP TABLE {{db}}.{table}")
        warehouse.java.file_system.delete(warehouse.java.build_path(f"{warehouse.directory}/{table}"), True)

    for case_index, directory in DIRECTORY_BY_CASE.items():
        cases.assert_converted_job_has_same_plan(case_index)
        cases.run_case(case_index)
        lines = warehouse.read_text_lines(f"{cases.root}/data/{directory}")
        assert sorted(line[0] for line in lines) == list("1234567"), case_index

    for case_index in [6, 17, 27, 30, 37, 47]:
        cases.assert_converted_job_has_same_plan(case_index)

    for case_index, scheme in UNSUPPORTED_SCHEME_BY_CASE.items():
        cases.assert_converted_job_has_same_plan(case_index)
        assert scheme in cases.run_case(case_index, exit_code=2).stderr.lower()


def test_tdch_import_writes_files_with_given_schema(warehouse, cases):
    cases.create_table("orders", SHORT_ORDER_COLUMNS, SHORT_ORDER_ROWS)

    cases.assert_converted_job_has_same_plan(2)
    cases.run_case(2)

    warehouse.run_spark_sql(
        "CREATE EXTERNAL TABLE {db}.t (order_id INT, order_day STRING, buyer STRING, total FLOAT) "
        "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe' STORED AS RCFILE "
        f"LOCATION '{warehouse.hdfs_uri}{cases.root}/data/warehouse/orders'"
    )
    expected_rows = [(number, "2020-01-31", f"b{number}", number + 0.25) for number in range(3)]
    assert sorted(warehouse.run_spark_sql("SELECT * FROM {db}.t")) == expected_rows


def test_invalid_commands_name_the_invalid_flag(cases):
    cases.create_table("orders", SHORT_ORDER_COLUMNS, [f"1, {DAY}, 'b', 0.25"])
    flag_by_case = {7: "-sourcefieldnames", 9: "-targetpaths", 36: "--schema", 45: "--fields-terminated-by"}

    for case_index, flag in flag_by_case.items():
        assert flag in cases.run_case(case_index, exit_code=2).stderr


def test_saved_job_commands_create_list_and_execute_jobs(standin, cases):
    cases.create_table("orders", ORDER_COLUMNS, ORDER_ROWS)
    cases.create_table("items", ITEM_COLUMNS, ["1, 'a'", "2, 'b'"])

    for case_index in [22, 44]:
        cases.assert_converted_job_has_same_plan(case_index)
        cases.run_case(case_index)
    assert standin.run_command("job", "--list").stdout == "Available jobs:\n  job_a\n  job_b\n"

    assert "Retrieved 7 records." in cases.run_case(46).stderr
    assert "Retrieved 2 records." in standin.run_command("job", "--exec", "job_b").stderr
    assert sorted(cases.run_case(38).stdout.lower().split()) == ["items", "orders"]

    for case_index in [38, 46]:
        assert "Run it unchanged" in standin.run_command("convert", "sqoop", *cases.build_arguments(case_index)).stdout


def test_export_commands_insert_every_row(standin, warehouse, cases):
    cases.create_table("seed", SHORT_ORDER_COLUMNS, [*SHORT_ORDER_ROWS, "9, NULL, NULL, NULL"])
    cases.create_table("item_totals_stg", SHORT_ORDER_COLUMNS)
    seed_rows = standin.read_rows("seed")

    # Exports of directories.
    for case_index, table, directory, text_flags in [
        (10, "Items_STG", "/data/out/items", build_text_flags(r"\001", "")),
        (11, "Buyers_STG", "/data/lake.db/buyers", build_text_flags(r"\001", r"\\N")),
        (20, "ORDERS_COPY", "/data/in/ORDERS", []),
        (26, "ORDERS", "/data/warehouse/lake.db/orders_stg", []),
        (32, "ORDERS_STG", "/data/warehouse/orders_stg", build_text_flags("|", r"\\\\N")),
        (41, "item_totals", "/data/out/items/daily", build_text_flags(r"\t", r"\\N")),
    ]:
        warehouse.run_import("--table", "seed", "-m1", "--target-dir", cases.root + directory, *text_flags)
        cases.create_table(table, SHORT_ORDER_COLUMNS)
        cases.assert_converted_job_has_same_plan(case_index)
        assert "Exported 4 records." in cases.run_case(case_index).stderr
        assert standin.read_rows(table) == seed_rows, case_index

    # An export of a file with empty fields and an unmatched quote.
    warehouse.java.write_file(f"{cases.root}/data/out/orders/20200131120000/ok/ok-m-00000", b'1\t\t"b\t\n')
    standin.execute_sql("DELETE FROM orders")
    cases.assert_converted_job_has_same_plan(8)
    cases.run_case(8)
    assert standin.read_rows("orders") == [("1", None, '"b', None)]

    # Exports of Hive tables.
    rows_without_day = [(order_id, None, buyer, total) for order_id, _, buyer, total in seed_rows]
    for case_index, table, format_flag, expected_rows in [
        (4, "orders", "--as-textfile", rows_without_day),
        (5, "orders_p", "--as-rcfile", rows_without_day),
        (12, "orders", "--as-orcfile", seed_rows),
        (13, "orders", "--as-orcfile", seed_rows),
        (14, "orders_hive", "--as-textfile", seed_rows),
    ]:
        warehouse.import_table("seed", format_flag, "--drop-and-create-hcatalog-table", table=table)
        standin.execute_sql("DELETE FROM orders")
        cases.assert_converted_job_has_same_plan(case_index)
        stderr = cases.run_case(case_index).stderr
        assert "Map output records=4" in stderr
        assert "job completed with exit code 0" in stderr
        assert standin.read_rows("orders") == expected_rows, case_index


def test_export_commands_replace_and_update_rows(standin, warehouse, cases):
    cases.create_table("seed", "a1 INTEGER, a2 VARCHAR(8)", ["1, '20-01-31'"])
    warehouse.import_table("seed", "--as-rcfile", table="orders_hive")
    cases.create_table("orders", "b2 DATE, b1 INTEGER", ["NULL, 5"])

    cases.assert_converted_job_has_same_plan(15)
    cases.run_case(15)
    assert standin.read_rows("orders") == [("2020-01-31", "1")]

    standin.execute_sql("DROP TABLE orders")
    for name in ["orders", "orders_stg"]:
        cases.create_table(name, 'total INTEGER, storeId INTEGER, "day" INTEGER, low INTEGER, high INTEGER')
    cases.create_table("totals", "store_id INTEGER, day_id INTEGER, kind_id INTEGER, total INTEGER", ["1, 1, 1, 0"])
    cases.create_table("buyers", "buyer_id INTEGER, contact VARCHAR(5)", ["1, 'old'"])

    for case_index, table, path, content, expected_rows in [
        (39, "totals", "warehouse/totals/0", b"1\x011\x011\x017\n", [("1", "1", "1", "7")]),
        (40, "buyers", "out/buyers.txt", b"1,new\n2,more\n", [("1", "new"), ("2", "more")]),
        (42, "orders", "out/orders/0", b"1,2,3,4,5\n", [("5", "1", "2", "3", "4")]),
    ]:
        warehouse.java.write_file(f"{cases.root}/data/{path}", content)
        cases.assert_converted_job_has_same_plan(case_index)
        cases.run_case(case_index)
        assert standin.read_rows(table) == expected_rows


def test_password_alias_is_read_from_hadoop_credential_store(standin, warehouse):
    password = "pä;ss"
    store_path = f"{warehouse.directory}/td.jceks"
    create_credential_store(warehouse.java, store_path, {"other": "wrong", "TD.pw": password})
    standin.environment["TDFERRY_STANDIN_PASSWORD"] = password
    command = [
        "list-tables",
        f"-Dhadoop.security.credential.provider.path=jceks://hdfs{store_path}",
        "--username",
        "me",
    ]

    assert password not in standin.run_command(*command, "--password-alias", "TD.pw", "--verbose").stderr

    standin.run_command(*command, "--password-alias", "other", exit_code=1)
    assert "alias does not exist" in standin.run_command(*command, "--password-alias", "none", exit_code=1).stderr

    result = standin.run_command(*command, "--password-alias", "other", exit_code=1, HADOOP_CREDSTORE_PASSWORD="x")
    assert "HADOOP_CREDSTORE_PASSWORD" in result.stderr


def test_shell_commands_from_reference_article_run_unchanged(standin, warehouse, reference_directory):
    article = next((reference_directory / "seeds").glob("004*")).read_text()
    assignments = re.findall(r"^(?:TD\w+|HIVE\w+|JDBCURL)=.*", article, re.MULTILINE)
    assignments.append(f"HIVEDB={warehouse.database} TDPASS=pw LIB_JARS=a.jar")
    commands = re.findall(r"(?:sqoop [a-z-]+|hadoop jar \S+ \S+) \\\n(?:.* \\\n)*.*", article)
    assert len(commands) == 4
    jdbc_import, create_hive_table, connector_import, tdch_import = commands

    standin.execute_sql('CREATE TABLE ERD (ID INTEGER, STATUS CHAR(1), "GROUP" CHAR(3), EFF_TSP TIMESTAMP(6))')
    for row in ["1, 'A', 'USA'", "2, 'D', 'USA'", "3, 'B', 'FRA'"]:
        standin.execute_sql(f"INSERT INTO ERD VALUES ({row}, TIMESTAMP '2020-01-31 10:00:00.123456')")

    def run_in_shell(command):
        script = "\n".join([*assignments, re.sub("^sqoop|^hadoop", str(TDFERRY), command)])
        return subprocess.run(["bash", "-c", script], env=standin.environment, capture_output=True, text=True)

    # The article's WHERE clause uses the reserved word GROUP without quotes, which Teradata rejects.
    for command in [jdbc_import, connector_import, tdch_import]:
        result = run_in_shell(command)
        assert result.returncode == 1, result.stderr
        assert "3706" in result.stderr
        assert "GROUP" in result.stderr

    assignments.append(r"TDWHERE=${TDWHERE/GROUP/\"GROUP\"}")
    expected_row = (1, "A", "USA", "2020-01-31 10:00:00.123456")
    for command, row_count in [(create_hive_table, 0), (connector_import, 1), (jdbc_import, 2), (tdch_import, 3)]:
        result = run_in_shell(command)
        assert result.returncode == 0, result.stderr
        assert warehouse.run_spark_sql("SELECT * FROM {db}.sqoop_erd") == [expected_row] * row_count
