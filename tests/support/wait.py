"""Waiting on conditions."""

import time

TIMEOUT_S = 120


def wait_until(condition, what=None, timeout=TIMEOUT_S, interval=0.05):
    """Returns the first true value of condition(), or fails the test after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}")
        time.sleep(interval)
    return value
