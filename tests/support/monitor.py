"""Reading a process's probes and metrics."""

import urllib.error
import urllib.request
from contextlib import suppress

from support.net import HOST, free_port
from support.wait import TIMEOUT_S, wait_until

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def http_get(address, path):
    """The status and body; (0, "") where nothing listens."""
    with suppress(OSError):
        try:
            reply = DIRECT.open(f"http://{address}{path}", timeout=TIMEOUT_S)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode()
    return 0, ""


class Monitored:
    """Starts `walpost ARGS` with an HTTP port of its own."""

    def __init__(self, walpost, *args, **popen):
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        settings = ["--set", f"http.listen={self.address}", "--set", "http.sample_interval=200ms"]
        self.process = walpost.start(*args, *settings, **popen)
        self.wait_for("/", 404)

    def get(self, path):
        return http_get(self.address, path)

    def wait_for(self, path, status, text=""):
        """Returns the first body that comes with that status and holds `text`."""

        def answered():
            assert self.process.running, self.process.log
            code, body = self.get(path)
            return code == status and text in body and body

        return wait_until(answered, f"{status} and {text!r} from {path}")

    def metrics(self):
        """The values by series, such as 'name{label="x"}'."""
        lines = [line for line in self.get("/metrics")[1].splitlines() if line[0] != "#"]
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines}

    def wait_for_metric(self, series, condition):
        def holds():
            value = self.metrics().get(series)
            return value is not None and condition(value)

        wait_until(holds, series)
