"""Waiting on conditions."""

import os
import signal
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


def stop_and_wait(popen):
    """Sends SIGSTOP, and returns once every thread has stopped, which is some time later."""
    popen.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, popen.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
