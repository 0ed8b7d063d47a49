"""Synchronization with other processes."""

import time
from collections.abc import Callable

TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.01


def wait_until(condition: Callable[[], object]) -> None:
    """Polls `condition` until it returns a true value. Fails the test after TIMEOUT_SECONDS."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {TIMEOUT_SECONDS} seconds"
        time.sleep(POLL_INTERVAL_SECONDS)
