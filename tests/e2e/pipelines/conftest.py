import signal
from pathlib import Path

import pytest

from support.monitor import Monitored
from support.net import HOST, free_port


class Folder:
    """A folder of pipelines, each with a database and a topic of its own."""

    def __init__(self, make_walpost, postgres, kafka, path, cleanup):
        self.walpost = make_walpost()
        self.postgres = postgres
        self.kafka = kafka
        self.path = Path(path)
        self.cleanup = cleanup
        self.path.mkdir()
        self.write("common", f"[kafka]\nbootstrap.servers = {kafka.address}\n")

    def write(self, name, text):
        (self.path / f"{name}.ini").write_text(text)

    def append(self, name, text):
        with open(self.path / f"{name}.ini", "a") as file:
            file.write(text)

    def add(self, name, text="", init=True):
        """Returns the new pipeline's database."""
        db = self.postgres.create_database()
        self.cleanup.callback(db.drop)
        self.write(name, f"[postgres]\nurl = {db.url}\n{text}")
        if init:
            self.run("init", "--pipeline", name)
        return db

    def add_unreachable(self, name):
        self.write(name, f"[postgres]\nurl = postgresql://{HOST}:{free_port()}/none\n")

    def run(self, *args, **options):
        return self.walpost.run(*args, config=self.path, **options)

    def serve(self):
        return Monitored(self.walpost, "run", config=self.path)

    def reload(self, monitored):
        process = monitored.process
        earlier = process.log.count("on SIGHUP")
        process.popen.send_signal(signal.SIGHUP)
        process.wait_for_log("on SIGHUP", earlier + 1)


@pytest.fixture
def folder(cleanup, make_walpost, postgres, kafka, tmp_path):
    return Folder(make_walpost, postgres, kafka, tmp_path / "pipelines", cleanup)
