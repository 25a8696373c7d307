"""Time, CPU and memory over a stretch of a turn, read from outside the processes."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from support.wait import TIMEOUT_S, wait_until

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PARTS = ("relay", "walsender", "backends", "broker")


def cpu_seconds(pid):
    # The clock that clock_getcpuclockid(3) gives, which Python does not wrap.
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | 2)
    return 0.0


def peak_memory_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def reset_peak_memory(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def wait_until_idle(pid):
    def is_idle():
        before = cpu_seconds(pid)
        time.sleep(0.1)
        return cpu_seconds(pid) - before < 0.005

    wait_until(is_idle, f"process {pid} to be idle", interval=0)


def follow(count, total, check):
    """Returns when count() reaches `total`, asking seldom until the end is near.

    check() raises if the process has failed.
    """
    first = seen = count()
    began = moved = time.monotonic()
    while seen < total:
        now = time.monotonic()
        left_s = (total - seen) * (now - began) / (seen - first) if seen > first else 0
        time.sleep(min(max(left_s / 3, 0.005), 0.5))
        check()
        before, seen = seen, count()
        moved = now if seen > before else moved
        assert now - moved < TIMEOUT_S, f"stalled at {seen} of {total}"
    return seen


class Meter:
    """Runs from its making to stop(). `pid` is the contender's process, if it has one."""

    def __init__(self, stage, pid):
        rig = self.rig = stage.rig
        self.pid = pid
        self.postmaster = int((stage.postgres.data_dir / "postmaster.pid").read_text().split()[0])
        self.perf = self._start_perf(rig.options.perf) if rig.options.perf else None
        self.before = self._clocks()
        self.began = time.monotonic()

    def stop(self, events=None):
        """The figures of that stretch, in which `events` were moved."""
        seconds = time.monotonic() - self.began
        cpu = self._spent()
        cpu["other"] = max(0, seconds * os.cpu_count() - sum(cpu.values()))
        figures = {"seconds": seconds}
        figures |= {f"{part}_percent": spent / seconds * 100 for part, spent in cpu.items()}
        if events:
            figures |= {"events": events, "rate": events / seconds}
            figures |= {f"{part}_us": cpu[part] / events * 1e6 for part in PARTS}
            figures["database_us"] = figures["walsender_us"] + figures["backends_us"]
        if self.pid:
            figures["peak_mb"] = peak_memory_mb(self.pid)
        else:
            figures.pop("relay_us", None)
        return figures

    def close(self):
        if self.perf:
            self.perf.send_signal(signal.SIGINT)
            self.perf.wait()

    def _processes(self):
        children = Path(f"/proc/{self.postmaster}/task/{self.postmaster}/children").read_text()
        found = {"relay": [self.pid] if self.pid else [], "walsender": [], "backends": []}
        for pid in map(int, children.split()):
            with suppress(OSError):
                title = Path(f"/proc/{pid}/cmdline").read_bytes()
                found["walsender" if b"walsender" in title else "backends"].append(pid)
        return found | {"broker": self.rig.broker_pids}

    def _ended_backends_s(self):
        stat = Path(f"/proc/{self.postmaster}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, stat[13:15])) / TICKS_PER_S

    def _clocks(self):
        """CPU seconds so far, as {part: {process: seconds}}."""
        while True:
            ended_s = self._ended_backends_s()
            parts = self._processes().items()
            clocks = {part: {pid: cpu_seconds(pid) for pid in pids} for part, pids in parts}
            # One that ended meanwhile would be counted twice, or not at all.
            if ended_s == self._ended_backends_s():
                clocks["backends"]["ended"] = ended_s
                idle = Path("/proc/stat").read_text().split()[4:6]
                return clocks | {"idle": {"all": sum(map(int, idle)) / TICKS_PER_S}}

    def _spent(self):
        after = self._clocks()
        cpu = {part: sum(after[part].values()) - sum(self.before[part].values()) for part in after}
        # A walsender that has ended is among the ended backends, with all the time it ever took.
        for pid in self.before["walsender"].keys() - after["walsender"].keys():
            cpu["walsender"] += self.before["walsender"][pid]
            cpu["backends"] -= self.before["walsender"][pid]
        return {part: max(0, spent) for part, spent in cpu.items()}

    def _start_perf(self, part):
        pids = ",".join(map(str, self._processes()[part]))
        if not pids:
            return None
        file = self.rig.options.output / f"{self.rig.name(part)}.perf"
        print(f"  perf report -i {file}")
        return subprocess.Popen(["perf", "record", "-q", "-g", "-p", pids, "-o", file])
