"""The image of deploy/Dockerfile, run as the Compose file and the Kubernetes manifests run it.

No cluster or Compose network is made: the containers share loopback with the tests' servers.
"""

import re
from contextlib import suppress
from urllib.request import urlopen

import kubernetes_validate
import pytest
import yaml

from support.container import (
    build_image,
    engine,
    env_flags,
    has_docker,
    postgres_image,
    run_container,
)
from support.events import insert_event
from support.net import HOST, free_port
from support.paths import ROOT
from support.postgres import Database
from support.shell import output_of
from support.shop import SHOP_SQL, ship
from support.wait import wait_until

DOCKERFILE = ROOT / "deploy/Dockerfile"
KUBERNETES = ROOT / "deploy/kubernetes"
CONFINED = ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]

# Whichever test comes first builds the image.
pytestmark = pytest.mark.timeout(1200)


def page(port, path):
    """The body of a successful answer, or nothing."""
    with suppress(OSError), urlopen(f"http://{HOST}:{port}{path}", timeout=10) as answer:
        return answer.read().decode()
    return ""


def manifests():
    listing = (KUBERNETES / "kustomization.yaml").read_text()
    names = yaml.safe_load(listing.replace("# - run.yaml", "- run.yaml"))["resources"]
    return [each for name in names for each in yaml.safe_load_all((KUBERNETES / name).read_text())]


def test_image_is_not_root_and_has_no_compiler(image):
    script = "id -u; command -v cc || echo none"

    assert run_container(image, "-c", script, flags=["--entrypoint=sh"]).split() == [
        "10001",
        "none",
    ]


def test_compose_services_ship_an_order(image, start_container, container_postgres, kafka, topic):
    compose = ["docker", "compose"] if has_docker() else ["docker-compose"]
    password = {"POSTGRES_PASSWORD": container_postgres.password}
    text = output_of(*compose, "-f", ROOT / "deploy/compose.yml", "config", env=password)
    text = text.replace("@postgres:5432", f"@{HOST}:{container_postgres.port}")
    services = yaml.safe_load(text.replace("kafka:19092", kafka.address))["services"]
    db = Database(container_postgres, services["postgres"]["environment"]["POSTGRES_DB"])

    def flags(name):
        own = {"WALPOST_HTTP_LISTEN": f"{HOST}:{free_port()}"}
        own |= {"WALPOST_INBOX_TOPICS": topic, "WALPOST_INBOX_GROUP": topic}
        return [*CONFINED, *env_flags(services[name]["environment"] | own)]

    run_container(image, *services["init"]["command"], flags=flags("init"))
    program, *args = services["shop"]["entrypoint"]
    script = [f"--entrypoint={program}", f"--volume={SHOP_SQL}:/demo.sql:ro"]
    run_container(postgres_image(), *args, flags=[*script, *flags("shop")])
    servers = [
        start_container(image, *services[name]["command"], flags=flags(name))
        for name in ("relay", "inbox")
    ]

    ship(db, topic, 1)
    assert [server.stop() for server in servers] == [0, 0]


def test_manifests_fit_the_kubernetes_schemas():
    for manifest in manifests():
        kubernetes_validate.validate(manifest, "1.33", strict=True)

    assert [manifest["kind"] for manifest in manifests()].count("Deployment") == 3


def test_pods_pass_their_probes_and_ship_across_a_takeover(
    image, start_container, container_postgres, kafka, topic, tmp_path
):
    db = Database(container_postgres, "shop")
    config = (KUBERNETES / "walpost.ini").read_text()
    config = config.replace("walpost@postgres:5432", f"postgres@{HOST}:{container_postgres.port}")
    config = re.sub("= (orders|shipping)$", f"= {topic}", config, flags=re.M)
    volumes = {
        "config": ("walpost.ini", config.replace("kafka:9092", kafka.address)),
        "secrets": ("postgres-password", container_postgres.password),
    }
    for volume, (name, content) in volumes.items():
        (tmp_path / volume).mkdir()
        (tmp_path / volume / name).write_text(content)
    specs = {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]["containers"][0]
        for each in manifests()
        if "template" in each["spec"]
    }

    def flags(spec):
        env = {each["name"]: each["value"] for each in spec["env"]}
        mounts = [f"-v={tmp_path / m['name']}:{m['mountPath']}:ro" for m in spec["volumeMounts"]]
        return [*CONFINED, *env_flags(env), *mounts]

    def start_pod(name, readiness):
        spec, port = specs[name], free_port()
        assert f"listen = 0.0.0.0:{spec['ports'][0]['containerPort']}" in config
        listen = f"--set=http.listen={HOST}:{port}"
        pod = start_container(image, *spec["args"], listen, flags=flags(spec))
        ready = spec["readinessProbe"]["httpGet"]["path"]
        wait_until(lambda: page(port, ready).startswith(readiness), f"{name} to be {readiness}")
        assert page(port, spec["livenessProbe"]["httpGet"]["path"])
        return pod

    run_container(image, *specs["walpost-init"]["args"], flags=flags(specs["walpost-init"]))
    db.psql(SHOP_SQL.read_text())
    first = start_pod("walpost-relay", "ready")
    second = start_pod("walpost-relay", "standby")
    inbox = start_pod("walpost-inbox", "ready")

    ship(db, topic, 1)
    assert first.stop() == 0
    ship(db, topic, 2)
    start_pod("walpost", "standby")
    assert second.stop() == inbox.stop() == 0
    ship(db, topic, 3)
    assert kafka.count(topic) == 3


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_image_compiled_on_its_own_base_relays_events(cleanup, db, kafka, topic):
    release = re.search(r"^ARG BASE=debian:(\w+)-slim$", DOCKERFILE.read_text(), re.M)[1]
    image = build_image("localhost/walpost-test-whole", DOCKERFILE, ROOT, debian=release)
    cleanup.callback(engine, "rmi", image)
    servers = {"WALPOST_POSTGRES_URL": db.url, "WALPOST_KAFKA_BOOTSTRAP_SERVERS": kafka.address}

    run_container(image, "init", flags=env_flags(servers))
    id = insert_event(db, topic)
    run_container(image, "relay", "--until", "now", flags=env_flags(servers))

    assert [record.id for record in kafka.read(topic)] == [id]
