"""Fixtures for the listener's scenarios."""

import pytest

from harness.listener import Listener


@pytest.fixture
def start_listener():
    """A function that starts a listener, which is killed when the test ends.

    If `table` is given, it is the first target. `targets` is TOML that continues that target or adds others, and
    `settings` is TOML for the top level of the configuration file.
    """
    listeners = []

    def start_process(database, table=None, targets="", settings=""):
        if table:
            targets = f"[[table]]\nconnect = '{database.connect_string}'\ntable = '{table}'\n{targets}"
        listener = Listener(database.directory, database.environment, targets, settings)
        listeners.append(listener)
        return listener

    yield start_process
    for listener in listeners:
        listener.process.kill()
        listener.process.wait()
