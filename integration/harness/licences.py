"""Checks the licence of each crate linked into tdferry, and prints the licence texts for scripts/package.sh."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import ROOT

# An element of `packages` in the output of `cargo metadata`.
type Crate = dict[str, Any]

ALLOWED_LICENCES = {
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "bzip2-1.0.6",
    "CC0-1.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Zlib",
}
LICENCE_FILE_PREFIXES = ("LICEN", "NOTICE", "COPYING")


def is_allowed(expression: str) -> bool:
    """Returns true if ALLOWED_LICENCES satisfy the SPDX `expression`. Older crates write `/` for `OR`."""
    # Replace each innermost parenthesized group with one licence that has the same result.
    while group := re.search(r"\(([^()]*)\)", expression):
        replacement = "MIT" if is_allowed(group[1]) else "none"
        expression = expression.replace(group[0], replacement)

    alternatives = re.split(" OR |/", expression)
    return any(ALLOWED_LICENCES.issuperset(alternative.strip().split(" AND ")) for alternative in alternatives)


def run_cargo(*arguments: str) -> str:
    """Runs cargo in the workspace and returns its standard output."""
    command = ["cargo", *arguments, "--locked"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def list_linked_crates() -> list[Crate]:
    """Returns the third-party crates that tdferry depends on, without build and development dependencies."""
    tree = run_cargo("tree", "--package", "tdferry", "--edges", "normal", "--prefix", "none")
    linked_versions = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(run_cargo("metadata", "--format-version", "1", "--filter-platform", "host-tuple"))

    crates = []
    for crate in metadata["packages"]:
        is_third_party = crate["source"] is not None
        if is_third_party and (crate["name"], f"v{crate['version']}") in linked_versions:
            crates.append(crate)
    return crates


def print_licence_files(crate: Crate) -> None:
    """Prints a heading for `crate`, then its licence and notice files."""
    print("=" * 80)
    print(f"{crate['name']} {crate['version']}: {crate['license']}\n")
    for path in sorted(Path(crate["manifest_path"]).parent.iterdir()):
        if path.is_file() and path.name.upper().startswith(LICENCE_FILE_PREFIXES):
            print(path.read_text(errors="replace"))


def main() -> None:
    """Prints the licence texts, or exits with an error if any licence is not allowed."""
    crates = list_linked_crates()

    violations = [f"{crate['name']}: {crate['license']}" for crate in crates if not is_allowed(crate["license"] or "")]
    if violations:
        sys.exit("The licences of these crates are not in ALLOWED_LICENCES:\n" + "\n".join(violations))

    for crate in crates:
        print_licence_files(crate)


if __name__ == "__main__":
    main()
