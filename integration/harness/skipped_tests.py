"""Prints one line for each skipped test in a JUnit XML report of pytest. scripts/test.sh runs it."""

import sys
from pathlib import Path
from xml.etree import ElementTree


def read_skipped_tests(report_path: Path) -> list[str]:
    """Returns `module::test: reason` for each test that was skipped or marked as an expected failure."""
    lines = []
    for test_case in ElementTree.parse(report_path).iter("testcase"):
        skipped = test_case.find("skipped")
        if skipped is not None:
            reason = " ".join(skipped.get("message", "").split())
            lines.append(f"{test_case.get('classname')}::{test_case.get('name')}: {reason}")
    return lines


if __name__ == "__main__":
    for line in read_skipped_tests(Path(sys.argv[1])):
        print(line)
