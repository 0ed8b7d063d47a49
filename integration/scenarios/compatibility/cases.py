"""Compatibility cases. Each case runs commands in a workspace, and produces a state that later releases must read.

A case runs twice: with a released binary to make its fixture, and with the current binary to compare the two states.
A case that has a fixture must therefore never change. Add a new case instead.
"""

import json
import signal
import struct
from collections.abc import Callable
from functools import partial
from shlex import split

from harness import STANDIN
from harness.listener import Listener
from harness.polling import wait_until

from .fixtures import WorkspaceSnapshot
from .warehouse import HDFS_PLAN_DIRECTORY
from .workspace import ROOT, Workspace

type Case = Callable[[Workspace], None]

ROW_COUNT = 6
EXIT_KILLED = 128 + signal.SIGKILL
SOURCE_COLUMNS = "id INTEGER NOT NULL, note VARCHAR(20), region VARCHAR(5), changed TIMESTAMP(0)"
TARGET_COLUMNS = "id INTEGER NOT NULL, note VARCHAR(10)"
#: Writing the report fails after the commit, so the run exits 1 without acknowledging the commit.
UNWRITABLE_REPORT = ["--report", "/dev/full"]
APPEND_BY_ID = "--incremental append --check-column id"
APPEND_BY_TIME = "--incremental lastmodified --check-column changed --append"

ALL_TYPES = (
    "i1 BYTEINT, i2 SMALLINT, i8 BIGINT, f FLOAT, d DECIMAL(9,2), n NUMBER, c CHAR(3) CHARACTER SET LATIN, b BYTE(2), "
    "bl BLOB, cl CLOB, da DATE, ts TIMESTAMP(6), tz TIMESTAMP(3) WITH TIME ZONE, tm TIME(2), iv INTERVAL DAY, "
    "pd PERIOD(DATE), js JSON(100), geo ST_GEOMETRY, date_text VARCHAR(10)"
)


def build_insert(row_id: int, day: int | None = None) -> str:
    """Returns the INSERT of one source row. By default, rows 1 and 2 have January 1, rows 3 and 4 January 2, etc."""
    region = "east" if row_id % 2 else "west"
    changed = f"TIMESTAMP '2027-01-{day or (row_id + 1) // 2:02} 00:00:00'"
    values = f"{row_id}, 'row-{row_id:02}', '{region}', {changed}"
    return f"INSERT INTO source (id, note, region, changed) VALUES ({values})"


def create_source(workspace: Workspace, extra_columns: str = "") -> None:
    columns = f"{SOURCE_COLUMNS}, {extra_columns}" if extra_columns else SOURCE_COLUMNS
    index = "PRIMARY INDEX (id) PARTITION BY RANGE_N(id BETWEEN 1 AND 12 EACH 2)"
    inserts = [build_insert(row_id) for row_id in range(1, ROW_COUNT + 1)]
    workspace.execute_sql(f"CREATE MULTISET TABLE source ({columns}) {index}", *inserts)


def build_import(workspace: Workspace, flags: str = "") -> list[str]:
    """Returns an import of the table `source`, or of the --query in `flags`, into the directory `out`."""
    arguments = ["import", "--connect", workspace.connect, "-m1", *split(flags)]
    if "--query" not in arguments and "--table" not in arguments:
        arguments += ["--table", "source"]
    if "--target-dir" not in arguments:
        arguments += ["--target-dir", "out"]
    return arguments


def build_export(workspace: Workspace, flags: str = "") -> list[str]:
    """Returns an export of the directory `in`. --verbose logs the CREATE TABLE statements that a fixture needs."""
    arguments = ["export", "--connect", workspace.connect, "--table", "target", "-m1", "--verbose", *split(flags)]
    if "--hive-table" not in arguments:
        arguments += ["--export-dir", "in"]
    return arguments


def get_retry_command(state: WorkspaceSnapshot) -> list[str]:
    """Returns the last command of a case, without the report that made it fail."""
    return [argument for argument in state.commands[-1] if argument not in UNWRITABLE_REPORT]


def write_input(workspace: Workspace, template: str = "{id},{note}\n", name: str = "part-m-0000{index}") -> None:
    """Writes the rows to three files in the directory `in`, so an export has three splits."""
    for index in range(3):
        lines = [template.format(id=row_id, note=f"row-{row_id:02}") for row_id in (2 * index + 1, 2 * index + 2)]
        workspace.write_file(f"in/{name.format(index=index)}", "".join(lines))


def create_target(workspace: Workspace) -> None:
    workspace.execute_sql(f"CREATE MULTISET TABLE target ({TARGET_COLUMNS})")


def plan_and_run_first_split(workspace: Workspace, command: list[str]) -> None:
    plan_directory = HDFS_PLAN_DIRECTORY if workspace.warehouse else "plan"
    workspace.run_command("plan", "--verbose", "--plan-dir", plan_directory, "--", *command)
    workspace.run_command("run-split", "--plan-dir", plan_directory, "--split", "0")


# Import plans


def plan_import(flags: str, workspace: Workspace) -> None:
    create_source(workspace)
    method = "" if "--split-method" in flags else "--split-method value"
    plan_and_run_first_split(workspace, build_import(workspace, f"--splits 2 {method} {flags}"))


def plan_import_by_row_hash(flags: str, workspace: Workspace) -> None:
    """Runs no split, so the fixture does not depend on the stand-in's hash function."""
    create_source(workspace)
    workspace.run_command("plan", "--plan-dir", "plan", "--", *build_import(workspace, f"--splits 2 {flags}"))


def plan_import_of_all_types(workspace: Workspace) -> None:
    create_source(workspace, ALL_TYPES)
    workspace.execute_sql("COMMENT ON COLUMN source.note IS 'A comment'")

    flags = (
        "--splits 2 --split-method value --as-parquetfile "
        "--map-column-hive date_text=DATE,da=STRING,i1=BOOLEAN,f=FLOAT "
        "--date-format dd/MM/yyyy --output-date-format yyyyMMdd --from-time-zone +02:00 --to-time-zone Europe/Paris"
    )
    plan_and_run_first_split(workspace, build_import(workspace, flags))


def plan_import_after_first_load(flags: str, workspace: Workspace) -> None:
    """Row 6 arrives after the first load with the timestamp of row 5, which is the watermark."""
    create_source(workspace)
    workspace.execute_sql("DELETE FROM source WHERE id = 6")
    workspace.run_command(*build_import(workspace, flags))

    workspace.execute_sql(build_insert(6))
    plan_and_run_first_split(workspace, build_import(workspace, f"--splits 2 --split-method value {flags}"))


def plan_import_with_bad_row(workspace: Workspace) -> None:
    create_source(workspace)
    workspace.execute_sql("INSERT INTO source (id, note, region) VALUES (0, 'too long for its type', 'east')")

    flags = "--splits 2 --split-method value --map-column-hive 'note=VARCHAR(6)' --max-errors 1"
    plan_and_run_first_split(workspace, build_import(workspace, flags))


def plan_import_with_failed_attempts(workspace: Workspace) -> None:
    plan_import_by_row_hash("--retries 0", workspace)

    run_split = ["run-split", "--plan-dir", "plan", "--split", "1"]
    workspace.run_command(*run_split, exit_code=75, TDFERRY_STANDIN_FAULTS="at=fetch,match=HASHBUCKET,do=drop")
    workspace.run_command(*run_split, exit_code=1, TDFERRY_STANDIN_FAULTS="at=execute,match=HASHBUCKET,do=3523")


def plan_published_import(workspace: Workspace) -> None:
    """The run id is already in the manifest, so the plan has no splits."""
    create_source(workspace)
    command = build_import(workspace, "--run-id night-1")
    workspace.run_command(*command)
    workspace.run_command("plan", "--plan-dir", "plan", "--", *command)


IMPORT_PLAN_FLAGS = {
    "limits": "--memory 64MiB --max-file-size 1MiB --inline-lob-limit 2MiB --retries 2",
    "value": "--split-method value --as-parquetfile --calendar proleptic --run-id night-1 --validate",
    "partition": "--split-method partition --as-orcfile --calendar hybrid --hive-import "
    "--hcatalog-storage-stanza \"TBLPROPERTIES ('orc.bloom.filter.columns'='id')\"",
    "avro": "--as-avrodatafile --delete-target-dir",
    "query": "--query 'SELECT id, note FROM source WHERE $CONDITIONS' --split-by id --boundary-query 'SELECT 1, 6' "
    "--as-sequencefile --append",
    "rcfile": "--as-rcfile --columns id,note --where 'id > 0'",
    "delimiters": r"--fields-terminated-by '|' --lines-terminated-by ';' --escaped-by '\\' --enclosed-by '\"' "
    "--null-string S --null-non-string N --hive-delims-replacement _ --compression-codec gzip",
    "bzip2": "--for-hive --compression-codec bzip2",
    "lz4": "--as-orcfile --compression-codec lz4",
    "zstd": "--as-parquetfile --compression-codec zstd",
    "partitioned": "--partition-by region --hive-partition-key load --hive-partition-value 1 --hive-overwrite "
    "--hive-import --hive-table metrics.copy",
    "one_partition": "--hive-partition-key load --hive-partition-value a/b",
}

#: Import plans by case name. `publish` commits rows 1 to 6 to the directory `out`.
IMPORT_PLANS: dict[str, Case] = {
    **{f"import_plan_{name}": partial(plan_import, flags) for name, flags in IMPORT_PLAN_FLAGS.items()},
    "import_plan_hash": partial(plan_import_by_row_hash, "--split-method hash"),
    "import_plan_amp": partial(plan_import_by_row_hash, "--split-method amp"),
    "import_plan_all_types": plan_import_of_all_types,
    "import_plan_boundary_rows": partial(plan_import_after_first_load, APPEND_BY_TIME),
    "import_plan_merge": partial(
        plan_import_after_first_load, "--incremental lastmodified --check-column changed --merge-key id"
    ),
    "import_plan_bad_row": plan_import_with_bad_row,
    "import_plan_failed_attempts": plan_import_with_failed_attempts,
    "import_plan_published": plan_published_import,
}


# Imports that committed and did not report


def import_without_reporting(flags: str, workspace: Workspace) -> None:
    create_source(workspace)
    workspace.run_command(*build_import(workspace, flags), *UNWRITABLE_REPORT, exit_code=1)


def import_all_types_without_reporting(workspace: Workspace) -> None:
    create_source(workspace, ALL_TYPES)
    flags = "--as-parquetfile --map-column-hive date_text=BOOLEAN,i8=FLOAT"
    workspace.run_command(*build_import(workspace, flags), *UNWRITABLE_REPORT, exit_code=1)


def import_by_odbc_string_without_reporting(workspace: Workspace) -> None:
    """The job's identity contains the keywords that locate the database, in a fixed order."""
    create_source(workspace)
    keywords = "Database=METRICS;DefaultDatabase=METRICS;Port=1025;Host=h;Servername=n;Server=s;DBCName=d;DSN=td;UID=me"
    command = ["import", "--connect", f"Driver={STANDIN};{keywords}", "--table", "source", "--target-dir", "out", "-m1"]
    workspace.run_command(*command, *UNWRITABLE_REPORT, exit_code=1)


def write_tpt_file(workspace: Workspace, length_format: str = "<H", terminator: bytes = b"\n") -> list[str]:
    """Writes the rows as TPT's records, and returns the command that imports them."""
    content = b""
    for row_id in range(1, ROW_COUNT + 1):
        record = struct.pack("<BiH6s", 0, row_id, 6, b"row-%02d" % row_id)
        content += struct.pack(length_format, len(record)) + record + terminator

    workspace.write_file("rows.tpt", content)
    workspace.write_file("table.sql", f"CREATE TABLE source ({TARGET_COLUMNS})")
    return split("import --from-tpt-file rows.tpt --table-ddl table.sql --target-dir out -m1")


def import_tpt_file_without_reporting(workspace: Workspace) -> None:
    workspace.run_command(*write_tpt_file(workspace), *UNWRITABLE_REPORT, exit_code=1)


UNREPORTED_IMPORT_FLAGS = {
    "text": "",
    "filter": "--table METRICS.Source --where 'id > 0' --columns note,id --as-sequencefile",
    "query": "--query 'SELECT id, note FROM source WHERE $CONDITIONS' --as-rcfile",
    "avro": "--as-avrodatafile --target-columns a,b,c,d",
    "tpt": "--as-orcfile --transport tpt",
    "one_partition": "--hive-partition-key load --hive-partition-value a/b",
    "last_value": "--incremental lastmodified --check-column changed --last-value '2026-01-01 00:00:00'",
}

#: Jobs that committed without reporting, by case name. A retry must load no rows.
UNREPORTED_IMPORTS: dict[str, Case] = {
    **{
        f"import_unreported_{name}": partial(import_without_reporting, flags)
        for name, flags in UNREPORTED_IMPORT_FLAGS.items()
    },
    "import_unreported_all_types": import_all_types_without_reporting,
    "import_unreported_odbc_string": import_by_odbc_string_without_reporting,
    "import_unreported_tpt_file": import_tpt_file_without_reporting,
}


# Increments, saved jobs, run ids and checkpoints


def import_increment(flags: str, workspace: Workspace) -> None:
    create_source(workspace)
    workspace.run_command(*build_import(workspace, flags))


#: Incremental imports by case name. A rerun must continue from the watermark in the manifest.
INCREMENTS: dict[str, Case] = {
    "increment_append": partial(import_increment, APPEND_BY_ID),
    "increment_lastmodified": partial(import_increment, f"{APPEND_BY_TIME} --as-parquetfile"),
    "increment_filter": partial(import_increment, f"{APPEND_BY_ID} --table METRICS.Source --where 'ID > 0'"),
    "increment_query": partial(import_increment, f"{APPEND_BY_ID} --query 'SELECT * FROM Source WHERE $CONDITIONS'"),
    "increment_last_value": partial(import_increment, f"{APPEND_BY_ID} --last-value 0 --as-orcfile"),
}


def execute_saved_job(is_reported: bool, workspace: Workspace) -> None:
    create_source(workspace)
    flags = f"{APPEND_BY_ID} --hive-partition-key load --hive-partition-value 1"
    workspace.run_command("job", "--create", "nightly", "--", *build_import(workspace, flags))

    if is_reported:
        workspace.run_command("job", "--exec", "nightly")
    else:
        workspace.run_command("job", "--exec", "nightly", "--", *UNWRITABLE_REPORT, exit_code=1)


SAVED_JOBS: dict[str, Case] = {
    "saved_job": partial(execute_saved_job, True),
    "saved_job_unreported": partial(execute_saved_job, False),
}


def replace_named_load(workspace: Workspace) -> None:
    """The manifest keeps night-1 as a replaced load, and the unreported journal has the action `exchange`."""
    create_source(workspace)
    workspace.run_command(*build_import(workspace, "--run-id night-1"))

    command = build_import(workspace, "--delete-target-dir --run-id night-2")
    workspace.run_command(*command, *UNWRITABLE_REPORT, exit_code=1)


def append_without_reporting(workspace: Workspace) -> None:
    """The unreported journal has the actions `retire` and `place`."""
    create_source(workspace)
    workspace.run_command(*build_import(workspace, "--where 'id <= 3'"))

    command = build_import(workspace, "--where 'id > 3' --append")
    workspace.run_command(*command, *UNWRITABLE_REPORT, exit_code=1)


def fail_in_last_split(flags: str, workspace: Workspace) -> None:
    """Row 6 does not fit its type, so the checkpoint has receipts for the first two of three splits."""
    create_source(workspace)
    workspace.execute_sql("UPDATE source SET note = 'too long' WHERE id = 6")

    flags += " --resume --splits 3 --split-method value --map-column-hive 'note=VARCHAR(6)'"
    workspace.run_command(*build_import(workspace, flags), exit_code=1)


CHECKPOINTS: dict[str, Case] = {
    "checkpoint": partial(fail_in_last_split, "--run-id night-1"),
    "checkpoint_partitioned_increment": partial(
        fail_in_last_split, f"--run-id night-1 {APPEND_BY_ID} --last-value 0 --partition-by region --as-orcfile"
    ),
}


def kill_before_rename(workspace: Workspace, command: list[str], rename_index: int) -> None:
    """Kills an import into `out` before its rename number `rename_index`, counted from 1, which follows the commit."""
    injection = f"inject=renameat2:signal=KILL:when={rename_index}"
    workspace.run_command(*command, wrapper=["strace", "-f", "-o", "/dev/null", "-e", injection], exit_code=EXIT_KILLED)
    assert (ROOT / "_tdferry.out/journal.json").exists()


def kill_during_commit(flags: str, rename_index: int, workspace: Workspace) -> None:
    create_source(workspace)
    workspace.run_command(*build_import(workspace, "--where 'id <= 3'"))
    kill_before_rename(workspace, build_import(workspace, f"{flags} --run-id night-2"), rename_index)


#: These cases require strace, so only `generate.py` runs them. The cases above compare the content of journals.
KILLED_COMMITS: dict[str, Case] = {
    "killed_append": partial(kill_during_commit, "--where 'id > 3' --append", 5),
    "killed_before_exchange": partial(kill_during_commit, "--delete-target-dir", 4),
    "killed_after_exchange": partial(kill_during_commit, "--delete-target-dir", 5),
}


# Exports


def plan_export(flags: str, workspace: Workspace) -> None:
    create_target(workspace)
    write_input(workspace)
    plan_and_run_first_split(workspace, build_export(workspace, flags))


def plan_export_of_text(workspace: Workspace) -> None:
    """Sets every option for reading text. The target has every type and every column attribute."""
    columns = f"{TARGET_COLUMNS}, {ALL_TYPES}, k INTEGER DEFAULT 1, serial INTEGER GENERATED ALWAYS AS IDENTITY"
    index = "UNIQUE PRIMARY INDEX (id) PARTITION BY RANGE_N(id BETWEEN 1 AND 12 EACH 2)"
    workspace.execute_sql(f"CREATE SET TABLE target ({columns}) {index}")
    write_input(workspace, "'{note}'|'{id}'|'unused';")

    flags = (
        r"--input-fields-terminated-by '|' --input-lines-terminated-by ';' --input-escaped-by '\\' "
        '--input-enclosed-by "\'" --input-null-string S --input-null-non-string N --input-encoding windows-1252 '
        "--skip-lines 0 --input-decimal-mark , --input-time-zone Europe/Paris --input-calendar hybrid "
        "--date-format dd/MM/yyyy --time-format HH.mm --timestamp-format 'dd/MM/yyyy HH.mm' "
        "--output-date-format yyyyMMdd --from-time-zone UTC --to-time-zone +02:00 --truncate-strings "
        "--field-names b,a,c --source-columns a,b --columns id,note --run-id night-1 --memory 64MiB"
    )
    plan_and_run_first_split(workspace, build_export(workspace, flags))


def plan_export_of_json(flags: str, workspace: Workspace) -> None:
    create_target(workspace)
    write_input(workspace, '{{"id": {id}, "note": "{note}", "unused": 1}}\n', "{index}.jsonl")
    plan_and_run_first_split(workspace, build_export(workspace, f"--input-format jsonl {flags}"))


def plan_export_of_imported_partitions(workspace: Workspace) -> None:
    """The splits contain the schema from the import's manifest, and the partition values."""
    create_source(workspace)
    create_target(workspace)
    workspace.run_command(*build_import(workspace, "--columns id,note,region --partition-by region --target-dir in"))
    plan_and_run_first_split(workspace, build_export(workspace, "--columns id,note"))


def plan_export_with_bad_row(workspace: Workspace) -> None:
    create_target(workspace)
    write_input(workspace)
    workspace.write_file("in/part-m-00000", "1,row-01\nbad,row-00\n2,row-02\n")
    plan_and_run_first_split(workspace, build_export(workspace, "--max-errors 1 --reject-dir rejects"))


def publish_export_plan(workspace: Workspace) -> None:
    """The staging table lists the attempt of each split that was committed."""
    plan_export("--keep-staging-table", workspace)
    workspace.run_command("run-split", "--plan-dir", "plan", "--split", "1,2")
    workspace.run_command("publish", "--plan-dir", "plan")


#: Export plans by case name. `publish` commits rows 1 to 6 to the table `target`.
EXPORT_PLANS: dict[str, Case] = {
    "export_plan_upsert": partial(
        plan_export, "--update-key id --update-mode allowinsert --input-decimal-mark . --staging-database METRICS"
    ),
    "export_plan_text_options": plan_export_of_text,
    "export_plan_json": partial(plan_export_of_json, ""),
    "export_plan_json_fields": partial(plan_export_of_json, "--json-fields id=id,note=note --cut-values"),
    "export_plan_partitions": plan_export_of_imported_partitions,
    "export_plan_bad_row": plan_export_with_bad_row,
    "export_plan_published": publish_export_plan,
}


def export_without_reporting(flags: str, workspace: Workspace) -> None:
    create_target(workspace)
    if "updateonly" in flags:
        workspace.execute_sql(*[f"INSERT INTO target VALUES ({row_id}, 'old')" for row_id in range(1, ROW_COUNT + 1)])

    write_input(workspace)
    workspace.run_command(*build_export(workspace, flags), *UNWRITABLE_REPORT, exit_code=1)


UNREPORTED_EXPORT_FLAGS = {
    "insert": "",
    "truncate": "--truncate --keep-staging-table",
    "update": "--update-key id --update-mode updateonly",
    "upsert": "--update-key ID,note --update-mode allowinsert",
    "run_id": "--run-id night-1",
    "tpt": "--transport tpt",
}

#: Jobs that committed without reporting, by case name. A retry must load no rows.
UNREPORTED_EXPORTS: dict[str, Case] = {
    f"export_unreported_{name}": partial(export_without_reporting, flags)
    for name, flags in UNREPORTED_EXPORT_FLAGS.items()
}


def export_with_run_id(workspace: Workspace) -> None:
    create_target(workspace)
    write_input(workspace)
    workspace.run_command(*build_export(workspace, "--run-id night-1"))


def export_through_user_staging(workspace: Workspace) -> None:
    """The user's staging table cannot record the commit, so a commit marker under --state-dir does."""
    workspace.execute_sql(f"CREATE MULTISET TABLE user_staging ({TARGET_COLUMNS})")
    export_without_reporting("--staging-table user_staging --clear-staging-table --state-dir state", workspace)


def kill_export_before_commit(workspace: Workspace) -> None:
    create_target(workspace)
    write_input(workspace)
    fault = 'at=execute,match=INSERT INTO "METRICS"."target",do=kill'
    workspace.run_command(*build_export(workspace), exit_code=EXIT_KILLED, TDFERRY_STANDIN_FAULTS=fault)


def export_with_bad_row(workspace: Workspace) -> None:
    create_target(workspace)
    write_input(workspace)
    workspace.write_file("in/part-m-00002", "5,row-05\nsix,row-06\n")
    workspace.run_command(*build_export(workspace, "--max-errors 1 --reject-dir rejects"))


def plan_sqlite_export(workspace: Workspace) -> None:
    """Writes an export plan with the dialect `ansi`."""
    workspace.execute_sql(f"CREATE TABLE target ({TARGET_COLUMNS})")
    write_input(workspace)
    plan_and_run_first_split(workspace, build_export(workspace))


def plan_postgres_export(workspace: Workspace) -> None:
    """Writes an export plan with the dialect `postgres`, and the source types that Teradata lacks."""
    workspace.execute_sql(f"CREATE TABLE target ({TARGET_COLUMNS}, flag BOOLEAN, ratio REAL)")
    write_input(workspace)
    plan_and_run_first_split(workspace, build_export(workspace, "--columns id,note"))


OTHER_DATABASE_PLANS: dict[str, Case] = {
    "sqlite_export_plan": plan_sqlite_export,
    "postgres_export_plan": plan_postgres_export,
}


# The listener


def start_listener(workspace: Workspace) -> Listener:
    """Starts a listener whose targets get only full batches: of 4 messages for the table, and 5 for the files."""
    targets = f"""
        [[table]]
        connect = "{workspace.connect}"
        table = "METRICS.target"
        batch-size = 4
        batch-interval = "1h"

        [[files]]
        path = "file://{ROOT}/archive"
        batch-size = 5
        batch-interval = "1h"
    """
    directory = workspace.scratch_directory / "listener"
    directory.mkdir()
    (directory / "wal").symlink_to(ROOT / "wal")
    (ROOT / "wal").mkdir(exist_ok=True)
    return Listener(directory, workspace.environment, targets)


def kill_listener_with_backlog(workspace: Workspace) -> None:
    """Kills the listener with both log positions mid-frame. Message 2 overflows `note`, and one line is not JSON."""
    workspace.execute_sql("CREATE MULTISET TABLE target (id INTEGER, note VARCHAR(10), uuid VARCHAR(36))")
    messages = [f'{{"id": {row_id}, "note": "row-{row_id:02}"}}\n' for row_id in range(1, 8)]
    messages[1] = '{"id": 2, "note": "row-02 is too long"}\n'

    listener = start_listener(workspace)
    try:
        assert listener.post_messages("".join(messages[:2]) + "not JSON\n") == 200
        assert listener.post_messages("".join(messages[2:])) == 200

        positions = list(ROOT.glob("wal/s/*.position"))
        wait_until(lambda: all(json.loads(path.read_text())["offset"] > 0 for path in positions))
        workspace.write_file("listener.prom", listener.get_page("/metrics"))
    finally:
        listener.stop(signal.SIGKILL)


# Reports and metrics


def write_reports(workspace: Workspace) -> None:
    """Writes a report of each command, with each status, and the metrics of a job and of a job file."""
    create_source(workspace)
    create_target(workspace)
    metrics = "--metrics-file import.prom"

    workspace.run_command(*build_import(workspace, "--dry-run --report dry_run.json"))
    import_flags = f"{APPEND_BY_ID} --columns id,note --validate --run-id night-1 --target-dir in"
    workspace.run_command(*build_import(workspace, f"{import_flags} --report import.json {metrics}"))
    workspace.run_command(*build_import(workspace, f"{import_flags} --report already_published.json"))
    workspace.run_command(*build_export(workspace, "--report export.json"))

    validate = ["validate", "--connect", workspace.connect, *split("--table target --target-dir in")]
    workspace.run_command(*validate, "--report", "validate.json")
    workspace.run_command(
        *split("merge --new-data in --onto in --target-dir merged --merge-key id --report merge.json")
    )

    job_file = f"""
        connect = "{workspace.connect}"

        [[export]]
        name = "first"
        table = "target"
        export-dir = "in"

        [[eval]]
        name = "second"
        query = "SELECT * FROM missing"

        [[eval]]
        name = "third"
        query = "SELECT 1"
    """
    workspace.write_file("jobs.toml", job_file)
    workspace.run_command(*split("run jobs.toml --report run.json --metrics-file run.prom"), exit_code=1)
    workspace.run_command("plan", "--plan-dir", "plan", "--", *build_import(workspace, "--report planned.json"))


def import_with_bad_rows(workspace: Workspace) -> None:
    create_source(workspace)
    flags = "--map-column-hive note=INT --max-errors 1 --where 'id = 1'"
    workspace.run_command(*build_import(workspace, flags))
    workspace.run_command(*build_import(workspace, f"{flags} --append --reject-dir rejects"))


#: The cases in which the current binary must produce the same snapshot as each release.
REPRODUCIBLE_CASES: dict[str, Case] = {
    **IMPORT_PLANS,
    **UNREPORTED_IMPORTS,
    **INCREMENTS,
    **SAVED_JOBS,
    **CHECKPOINTS,
    **EXPORT_PLANS,
    **UNREPORTED_EXPORTS,
    **OTHER_DATABASE_PLANS,
    "import_plan_lzop": partial(plan_import, "--compression-codec lzop"),
    "import_replaced": replace_named_load,
    "import_append_unreported": append_without_reporting,
    "import_bad_rows": import_with_bad_rows,
    "export_run_id": export_with_run_id,
    "export_commit_marker": export_through_user_staging,
    "export_killed": kill_export_before_commit,
    "export_bad_row": export_with_bad_row,
    "listener": kill_listener_with_backlog,
    "reports": write_reports,
}
