"""The real Debezium, in a Kafka Connect standalone worker on loopback."""

import json
import subprocess
import urllib.request
from contextlib import suppress

from support.java import classpath
from support.kafka import CHEAP_JVM
from support.net import HOST, free_port
from support.wait import TIMEOUT_S, wait_until

STRING = "org.apache.kafka.connect.storage.StringConverter"
JSON = "org.apache.kafka.connect.json.JsonConverter"


def connector_config(db, name, table="public.outbox"):
    """An outbox connector for `db`. `name` names slot, publication and prefix."""
    return {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": HOST,
        "database.port": db.server.port,
        "database.user": "postgres",
        "database.password": "unused",
        "database.dbname": db.name,
        "plugin.name": "pgoutput",
        "slot.name": name,
        "publication.name": name,
        "topic.prefix": name,
        "table.include.list": table,
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    }


class Connect:
    """A worker, not yet started, whose files are in `folder`. Use it with closing().

    `connectors` is {name: config}. `properties` are laid over the worker's. A worker that is
    started again resumes from the offsets in `folder`.
    """

    main = "org.apache.kafka.connect.cli.ConnectStandalone"

    def __init__(self, folder, kafka, connectors, properties=None, jvm_flags=CHEAP_JVM, env=None):
        self.dir = folder
        self.dir.mkdir(parents=True, exist_ok=True)
        self.url = f"http://{HOST}:{free_port()}"
        self.jvm_flags = jvm_flags
        self.env = env
        self.process = None
        self.worker_file = self.dir / "worker.properties"
        worker = {
            "bootstrap.servers": kafka.address,
            "key.converter": JSON,
            "value.converter": JSON,
            **self.storage(),
            "plugin.discovery": "service_load",
            "listeners": self.url,
            **(properties or {}),
        }
        self.worker_file.write_text("".join(f"{key}={value}\n" for key, value in worker.items()))
        self.connector_files = {name: self.dir / f"{name}.json" for name in connectors}
        for name, config in connectors.items():
            strings = {key: _text(value) for key, value in config.items()}
            self.connector_files[name].write_text(json.dumps({"name": name, "config": strings}))

    def storage(self):
        return {"offset.storage.file.filename": self.dir / "offsets"}

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return (self.dir / "connect.log").read_text(errors="replace")

    def launch(self):
        """Starts the process without waiting."""
        java = ["java", *self.jvm_flags, "-cp", classpath("debezium"), self.main]
        with open(self.dir / "connect.log", "w") as log:
            self.process = subprocess.Popen(
                [*java, self.worker_file, *self.connector_files.values()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
            )
        return self

    def wait_streaming(self):
        """Waits until every connector is past its snapshot and reads its slot."""

        def streaming():
            log = self.log
            assert self.process.poll() is None, log[-4000:]
            assert "Task threw an uncaught" not in log, log.partition("Task threw")[2][:4000]
            return log.count("Processing messages") >= len(self.connector_files)

        wait_until(streaming, "Debezium to stream", timeout=4 * TIMEOUT_S, interval=0.2)
        return self

    def start(self):
        return self.launch().wait_streaming()

    def rest(self, method, path, body=None):
        """Calls /connectors/PATH. Returns the answer's JSON, if it has any."""
        request = urllib.request.Request(
            f"{self.url}/connectors/{path}",
            json.dumps(body).encode() if body else None,
            {"Content-Type": "application/json"},
            method=method,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=TIMEOUT_S) as answer:
            return json.loads(answer.read() or "null")

    def failure(self, name):
        """The stack trace that killed that connector's task, or None."""
        with suppress(OSError):
            tasks = self.rest("GET", f"{name}/status")["tasks"]
            return next((task.get("trace") for task in tasks), None)
        return None

    def stop(self):
        self.process.terminate()
        self.process.wait(TIMEOUT_S)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.kill()


def _text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)
