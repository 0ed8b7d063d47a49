"""The cases that need HDFS and a metastore. The rules of `cases.py` apply."""

from functools import partial
from shlex import split

from .cases import (
    APPEND_BY_ID,
    UNWRITABLE_REPORT,
    Case,
    build_export,
    create_source,
    create_target,
    kill_before_rename,
    plan_and_run_first_split,
)
from .warehouse import DATABASE, TABLE
from .workspace import ROOT, Workspace

FIRST_ROWS = "--where 'id <= 3'"
LAST_ROWS = "--where 'id > 3'"
RECREATE = "--drop-and-create-hcatalog-table --as-textfile"
#: strace intercepts only local renames, and an export's fingerprint must not include the NameNode's port.
ON_LOCAL_DISK = f"--external-table-dir file://{ROOT}/out"


def build_hive_import(workspace: Workspace, flags: str = "") -> list[str]:
    target = ["--hive-import", "--hive-table", f"{DATABASE}.{TABLE}"]
    return ["import", "--connect", workspace.connect, "--table", "source", "-m1", *target, *split(flags)]


def load_first_rows(flags: str | None, workspace: Workspace) -> None:
    """Creates the source. Unless `flags` is None, loads rows 1 to 3 into the Hive table with those flags."""
    create_source(workspace)
    if flags is not None:
        workspace.run_command(*build_hive_import(workspace, f"{FIRST_ROWS} {flags}"))


def plan_hive_import(first_flags: str | None, flags: str, workspace: Workspace) -> None:
    load_first_rows(first_flags, workspace)
    plan_and_run_first_split(workspace, build_hive_import(workspace, f"--splits 2 --split-method value {flags}"))


def plan_import_into_binary_rcfile(workspace: Workspace) -> None:
    """Only an existing table has the layout `rcbinary`, and only one that Sqoop created sets `follows_sqoop`."""
    create_source(workspace)
    table_flags = ["--table", "source", "--hive-table", f"{DATABASE}.{TABLE}", "--as-rcfile"]
    workspace.run_command("create-hive-table", "--connect", workspace.connect, *table_flags)

    assert workspace.warehouse
    table = workspace.warehouse.get_table()
    table.getSd().getSerdeInfo().setSerializationLib("org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe")
    table.putToParameters("comment", "Imported by sqoop on 2020/01/01 00:00:00")
    workspace.warehouse.alter_table(table)

    plan_and_run_first_split(workspace, build_hive_import(workspace, "--splits 2 --split-method value"))


def load_without_reporting(first_flags: str | None, flags: str, workspace: Workspace) -> None:
    load_first_rows(first_flags, workspace)
    workspace.run_command(*build_hive_import(workspace, flags), *UNWRITABLE_REPORT, exit_code=1)


def load_increment(workspace: Workspace) -> None:
    create_source(workspace)
    workspace.run_command(*build_hive_import(workspace, APPEND_BY_ID))


def plan_hive_export(workspace: Workspace) -> None:
    create_source(workspace)
    create_target(workspace)
    workspace.run_command(*build_hive_import(workspace, f"{ON_LOCAL_DISK} --partition-by region"))
    plan_and_run_first_split(workspace, build_export(workspace, f"--hive-table {DATABASE}.{TABLE} --columns id,note"))


def kill_hive_commit(first_flags: str | None, flags: str, rename_index: int, workspace: Workspace) -> None:
    load_first_rows(first_flags, workspace)
    command = build_hive_import(workspace, f"{ON_LOCAL_DISK} {flags} --run-id night-2")
    kill_before_rename(workspace, command, rename_index)


#: Hive import plans by case name. After `publish`, the Hive table contains rows 1 to 6.
HIVE_PLANS: dict[str, Case] = {
    "hive_plan_create": partial(plan_hive_import, None, "--create-hive-table --partition-by region"),
    "hive_plan_add_column": partial(plan_hive_import, "--columns id,note,region", f"{LAST_ROWS} --evolve-schema"),
    "hive_plan_recreate": partial(plan_hive_import, "", RECREATE),
    "hive_plan_binary_rcfile": plan_import_into_binary_rcfile,
}

#: Unreported Hive imports by case name. A retry must leave rows 1 to 6 in the Hive table.
UNREPORTED_HIVE_IMPORTS: dict[str, Case] = {
    "hive_unreported_create": partial(load_without_reporting, None, "--create-hive-table --partition-by region"),
    "hive_unreported_recreate": partial(load_without_reporting, "", RECREATE),
    "hive_unreported_append": partial(load_without_reporting, "", f"{LAST_ROWS} --run-id night-2"),
}

#: These cases require strace, so only `generate.py` runs them.
KILLED_HIVE_COMMITS: dict[str, Case] = {
    "hive_killed_create": partial(kill_hive_commit, None, "--partition-by region", 4),
    "hive_killed_add_column": partial(
        kill_hive_commit, f"{ON_LOCAL_DISK} --columns id,note,region", f"{LAST_ROWS} --evolve-schema", 5
    ),
    "hive_killed_after_recreate": partial(kill_hive_commit, ON_LOCAL_DISK, RECREATE, 5),
}

REPRODUCIBLE_HIVE_CASES: dict[str, Case] = {
    **HIVE_PLANS,
    **UNREPORTED_HIVE_IMPORTS,
    "hive_increment": load_increment,
    "hive_export_plan": plan_hive_export,
}
