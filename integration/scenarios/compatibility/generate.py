"""Writes the fixtures of the release in TDFERRY_BIN_DIR to the directory named after its version.

cd integration && TDFERRY_BIN_DIR=... python -m scenarios.compatibility.generate [CASE ...]
"""

import argparse
import json
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import TDFERRY
from harness.cluster import CLUSTER_DIRECTORY, Cluster

from .cases import KILLED_COMMITS, REPRODUCIBLE_CASES
from .fixtures import FIXTURE_ROOT, NAMES_FILE, get_fixture_path
from .hive_cases import KILLED_HIVE_COMMITS, REPRODUCIBLE_HIVE_CASES
from .names import list_flags
from .warehouse import open_warehouse
from .workspace import open_workspace


def main() -> None:
    hive_cases = REPRODUCIBLE_HIVE_CASES | KILLED_HIVE_COMMITS
    cases = REPRODUCIBLE_CASES | KILLED_COMMITS | hive_cases

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=cases, metavar="CASE", help="default: every case without a fixture")
    arguments = parser.parse_args()

    version = subprocess.run([TDFERRY, "--version"], check=True, capture_output=True, text=True).stdout.split()[-1]
    release = f"v{version}"
    names_path = FIXTURE_ROOT / release / NAMES_FILE
    if not names_path.exists():
        names_path.parent.mkdir(exist_ok=True)
        lines = [f"  {json.dumps(command)}: {json.dumps(flags)}" for command, flags in list_flags().items()]
        names_path.write_text("{\n" + ",\n".join(lines) + "\n}\n")

    with ExitStack() as stack:
        warehouse = None
        for name in arguments.cases or [name for name in cases if not get_fixture_path(release, name).exists()]:
            if name in hive_cases and warehouse is None:
                warehouse = stack.enter_context(open_warehouse(Cluster(CLUSTER_DIRECTORY)))

            with (
                tempfile.TemporaryDirectory() as directory,
                open_workspace(Path(directory), name, warehouse if name in hive_cases else None) as workspace,
            ):
                cases[name](workspace)
                get_fixture_path(release, name).write_text(workspace.capture_state().to_json())

            print(f"Wrote {release}/{name}.json")


if __name__ == "__main__":
    main()
