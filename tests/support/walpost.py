"""Runs the real walpost binary."""

import os
import re
import signal
import subprocess
from pathlib import Path

from support.paths import ROOT
from support.wait import TIMEOUT_S, stop_and_wait, wait_until

BINARY = Path(os.environ.get("TEST_BINARY") or ROOT / "build/dev/walpost").resolve()
# For tests that measure memory, which a sanitizer inflates.
RELEASE_BINARY = Path(os.environ.get("TEST_RELEASE_BINARY") or ROOT / "build/release/walpost")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def clean_environment():
    """This process's environment, less whatever would configure walpost or libpq."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("WALPOST_", "PG"))
    }


class Process:
    """A running or finished command. `log` is its standard error, `stdout` its output."""

    def __init__(self, command, files, env=None, **popen):
        self.command = [str(word) for word in command]
        self._stdout = files.with_suffix(".out")
        self._log = files.with_suffix(".log")
        with open(self._stdout, "w") as stdout, open(self._log, "w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": log}
            environment = clean_environment() | (env or {})
            self.popen = subprocess.Popen(self.command, env=environment, **(streams | popen))
        self.pid = self.popen.pid

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def returncode(self):
        return self.popen.poll()

    @property
    def running(self):
        return self.returncode is None

    def wait(self, expect=0, timeout=TIMEOUT_S):
        """Waits for the exit and checks its code, unless `expect` is None."""
        code = self.popen.wait(timeout)
        assert expect in (None, code), f"exit code {code}, not {expect}:\n{self.log[-4000:]}"
        return self

    def wait_for_log(self, pattern, count=1, timeout=TIMEOUT_S):
        """Waits until the regular expression has matched `count` times. Returns that match."""

        def match():
            running = self.running
            matches = list(re.finditer(pattern, self.log))
            if len(matches) >= count:
                return matches[count - 1]
            assert running, f"exited {self.returncode} without {pattern!r}:\n{self.log[-4000:]}"
            return None

        return wait_until(match, f"{pattern!r} in the log", timeout)

    def stop(self, expect=0, timeout=TIMEOUT_S):
        """Sends SIGTERM, then waits like wait()."""
        self.popen.terminate()
        return self.wait(expect, timeout)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def freeze(self):
        stop_and_wait(self.popen)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    def peak_rss_bytes(self):
        """The most memory that the running process has held. A sanitizer inflates it."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


class Walpost:
    """A configuration, as {section: {key: value}}, and the commands that were run with it."""

    def __init__(self, folder, config=None, binary=BINARY):
        self.dir = folder
        self.dir.mkdir(parents=True, exist_ok=True)
        self.binary = binary
        self.config = {}
        self.processes = []
        self.configure(config)

    def configure(self, config=None, **sections):
        """Merges options in, for later commands; None removes one.

        configure(relay={"plugin": "pgoutput"}), or configure({"handler mail": {...}}).
        """
        for section, options in ((config or {}) | sections).items():
            merged = self.config.get(section, {}) | options
            self.config[section] = {key: val for key, val in merged.items() if val is not None}
        return self

    def config_text(self):
        lines = []
        for section, options in self.config.items():
            lines.append(f"[{section}]")
            for key, value in options.items():
                lines.append(f"{key} = {str(value).lower() if isinstance(value, bool) else value}")
        return "\n".join(lines) + "\n"

    def start(self, *args, config=True, env=None, **popen):
        """Starts `walpost ARGS -c FILE` in the background.

        `config` is True for this object's options, the path of another file, or None for no -c.
        """
        files = self.dir / f"walpost-{len(self.processes)}"
        if config is True:
            config = files.with_suffix(".ini")
            config.write_text(self.config_text())
        command = [self.binary, *args, *(["-c", config] if config else [])]
        self.processes.append(Process(command, files, env, **popen))
        return self.processes[-1]

    def run(self, *args, expect=0, timeout=TIMEOUT_S, **options):
        """Runs a command to its end and checks the exit code. Takes start()'s options."""
        return self.start(*args, **options).wait(expect, timeout)

    def report(self):
        """The end of each log, for a failed test."""
        return "\n".join(
            f"$ {' '.join(process.command)}  (exit {process.returncode})\n{process.log[-6000:]}"
            for process in self.processes[-12:]
        )

    def close(self):
        """Kills what still runs. Fails if any command crashed or drew a sanitizer's report."""
        for process in self.processes:
            process.kill()
        for process in self.processes:
            log = process.log
            if found := SANITIZER_REPORT.search(log):
                raise AssertionError(f"{process.command}:\n{log[found.start() :][:8000]}")
            crashes = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGTRAP)
            assert process.returncode not in crashes, f"{process.command} crashed:\n{log[-4000:]}"
