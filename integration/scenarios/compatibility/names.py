"""Lists a binary's commands, flags and flag values."""

import re
import shlex
import subprocess

from harness import TDFERRY


def list_flags() -> dict[str, list[str]]:
    """Returns each command's flags, from the completion script for fish. The key "" has the global flags.

    A flag with a short form or visible aliases gives `-m --num-mappers`, and one with a fixed set of values gives
    `--runner`, `--runner=local` and `--runner=yarn`. The flags of one command are sorted.
    """
    script = subprocess.run([TDFERRY, "completions", "fish"], check=True, capture_output=True, text=True).stdout

    flags: dict[str, set[str]] = {}
    for statement in re.split(r"^complete -c tdferry ", script, flags=re.MULTILINE)[1:]:
        match = re.match(r'-n "\w+(?: ([\w-]+))?[^"]*"((?: -[sl] \S+)*)', statement)
        assert match, statement
        command = match[1] or ""
        words = shlex.split(match[2])
        long_names = [f"--{name}" for kind, name in zip(words[::2], words[1::2], strict=True) if kind == "-l"]
        short_names = [f"-{name}" for kind, name in zip(words[::2], words[1::2], strict=True) if kind == "-s"]

        entries = flags.setdefault(command, set())
        if not long_names:
            continue

        entries.update(long_names)
        entries.update(f"{name} {long_names[0]}" for name in short_names + long_names[1:])
        values = re.findall(r'(?:^|-a ")([\w-]+)\\t', statement, flags=re.MULTILINE)
        entries.update(f"{long_names[0]}={value}" for value in values)

    return {command: sorted(entries) for command, entries in flags.items()}
