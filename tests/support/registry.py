"""A real schema registry: Apicurio, which speaks Confluent's API."""

import hashlib
import json
import shutil
import subprocess
import urllib.request
import zipfile
from pathlib import Path

from support.kafka import CHEAP_JVM
from support.monitor import DIRECT, http_get
from support.net import HOST, free_port
from support.paths import CACHE, cache_lock
from support.wait import TIMEOUT_S, wait_until

VERSION = "2.3.1.Final"
PROJECT = Path(__file__).parent / "java/apicurio"
API = "/apis/ccompat/v6"
INDEXED = """
quarkus.index-dependency.app.group-id=io.apicurio
quarkus.index-dependency.app.artifact-id=apicurio-registry-app
"""


def runner_jar() -> Path:
    """Maven Central has the registry only as a library, so this packages it on first use."""
    digest = hashlib.sha256((PROJECT / "pom.xml").read_bytes()).hexdigest()[:12]
    folder = CACHE / "java" / f"apicurio-{digest}"
    if not (folder / "finished").exists():
        with cache_lock("maven"):
            if not (folder / "finished").exists():
                _package(folder)
    return folder / f"target/registry-{VERSION}-runner.jar"


def _package(folder: Path) -> None:
    def maven(*goals: str) -> None:
        command = ["mvn", "-q", "-B", *goals]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    artifact = f"io.apicurio:apicurio-registry-app:{VERSION}"
    maven("dependency:copy", f"-Dartifact={artifact}", "-DoutputDirectory=.")
    with zipfile.ZipFile(folder / f"apicurio-registry-app-{VERSION}.jar") as jar:
        properties = jar.read("application.properties").decode() + INDEXED
    (folder / "src/main/resources").mkdir(exist_ok=True)
    (folder / "src/main/resources/application.properties").write_text(properties)
    quarkus = "io.quarkus:quarkus-maven-plugin:2.7.6.Final:build"
    maven("resources:resources", "compiler:compile", "jar:jar", quarkus)
    (folder / "finished").touch()


def registry_url(address: str) -> str:
    return f"http://{address}{API}"


class Registry:
    """A running registry, which keeps its schemas in memory. Use it with closing()."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.url = registry_url(self.address)
        self.log = folder / "registry.log"
        listen = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"]
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                ["java", *CHEAP_JVM, *listen, "-jar", runner_jar()], stdout=log, stderr=log
            )

    def wait_ready(self) -> "Registry":
        def answers() -> bool:
            assert self.process.poll() is None, self.log.read_text()[-4000:]
            return http_get(self.address, f"{API}/subjects")[0] == 200

        wait_until(answers, "the registry", timeout=2 * TIMEOUT_S, interval=0.3)
        return self

    def register(self, subject: str, schema: object, kind: str = "AVRO", **more: object) -> int:
        """Adds a version of the subject, and returns the schema's id."""
        text = schema if kind == "PROTOBUF" else json.dumps(schema)
        request = urllib.request.Request(
            f"{self.url}/subjects/{subject}/versions",
            json.dumps({"schema": text, "schemaType": kind, **more}).encode(),
            {"Content-Type": "application/vnd.schemaregistry.v1+json"},
        )
        with DIRECT.open(request, timeout=TIMEOUT_S) as answer:
            return json.load(answer)["id"]

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
