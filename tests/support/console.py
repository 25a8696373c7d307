"""Starts `walpost console`, and asks its API."""

import http.client
import json
import re
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlencode

from jsonschema import Draft202012Validator

from support.net import HOST, free_port
from support.paths import ROOT
from support.wait import TIMEOUT_S, wait_until

OPENAPI = json.loads((ROOT / "src/console/openapi.json").read_text())


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str


def operation_of(method, path):
    for template, operations in OPENAPI.get("paths", {}).items():
        if re.fullmatch(re.sub(r"\{\w+}", "[^/]+", template), path):
            return operations.get(method.lower())
    return None


def check_reply(method, path, status, body):
    """Fails where the OpenAPI file does not allow that reply."""
    operation = operation_of(method, path)
    if status != 200:
        schema = {"$ref": "#/components/schemas/Error"}
    elif operation:
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    else:
        return
    Draft202012Validator(schema | {"components": OPENAPI["components"]}).validate(body)


class Console:
    """`options` are those of Walpost.start(), such as config=folder."""

    def __init__(self, walpost, token=None, **options):
        self.port = free_port()
        self.process = walpost.start("console", "--listen", f"{HOST}:{self.port}", **options)
        wait_until(lambda: "\n" in self.process.stdout or not self.process.running, "the link")
        assert self.process.running, self.process.log
        self.link = self.process.stdout.strip()
        self.token = (
            token or self.link.partition("#token=")[2] or walpost.config["console"]["token"]
        )
        # In a single file, this is the file's name.
        self.pipeline = self.get("/api/session")["pipelines"][0]["name"]
        self.base = f"/api/pipelines/{self.pipeline}"

    def send(self, method, target, body=None, headers=None):
        """One request with the token. A header whose value is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)) as connection:
            connection.request(method, target, body, {k: v for k, v in headers.items() if v})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())

    def get(self, path, expect=200, headers=None, **query):
        """The checked JSON reply. A path without a first slash is under the first pipeline."""
        return self._ask("GET", path, urlencode(query, doseq=True), None, expect, headers)

    def post(self, path, expect=200, headers=None, **body):
        return self._ask("POST", path, "", json.dumps(body), expect, headers)

    def overview(self, condition=lambda pipeline: pipeline["sampled_at"], name=None):
        """Waits until the pipeline's overview meets the condition, and returns it."""

        def met():
            pipeline = self.get(f"/api/pipelines/{name or self.pipeline}")["pipeline"]
            return condition(pipeline) and pipeline

        return wait_until(met, "the overview")

    def _ask(self, method, path, query, body, expect, headers):
        path = path if path.startswith("/") else f"{self.base}/{path}"
        reply = self.send(method, f"{path}?{query}" if query else path, body, headers)
        assert reply.status == expect, f"{method} {path}: {reply.status} {reply.text}"
        answer = json.loads(reply.text)
        check_reply(method, path, reply.status, answer)
        return answer
