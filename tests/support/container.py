"""Containers: Docker where its engine runs, otherwise podman. All use the host's network."""

import functools
import hashlib
import platform
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from support.net import HOST, free_port
from support.paths import ROOT, cache_lock
from support.postgres import Server
from support.wait import wait_until

BASE_IMAGE = "localhost/walpost-test-base"
PUBLIC_BASE_IMAGE = "debian:bookworm-slim"
APT_SOURCES = ("sources.list.d/debian.sources", "sources.list.d/ubuntu.sources", "sources.list")
# podman's default limits are higher than a nested container may ask for.
RUN_FLAGS = ("--network=host", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024")


@functools.cache
def engine_command():
    if (
        shutil.which("docker")
        and not subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        return ("docker",)
    # crun, the default runtime, fails on machines with hybrid cgroups.
    return ("podman", "--runtime", "runc")


def engine(*args, check=True):
    """Runs `docker ARGS` or `podman ARGS` and returns the completed process."""
    done = subprocess.run([*engine_command(), *args], capture_output=True, text=True)
    assert not (check and done.returncode), f"{args}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


def has_image(name):
    return engine("image", "inspect", name, check=False).returncode == 0


def base_image():
    """A Debian image from a registry or, where none serves it, one of this machine's release."""
    with cache_lock("base-image"):
        if not has_image(BASE_IMAGE):
            if engine("pull", PUBLIC_BASE_IMAGE, check=False).returncode == 0:
                engine("tag", PUBLIC_BASE_IMAGE, BASE_IMAGE)
            else:
                _bootstrap_base_image()
    return BASE_IMAGE


def _bootstrap_base_image():
    sources = next(path for name in APT_SOURCES if (path := Path("/etc/apt", name)).exists())
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "base.tar")
        subprocess.run(["mmdebstrap", "--variant=apt", release, archive, sources], check=True)
        engine("import", archive, BASE_IMAGE)


def build_image(tag, dockerfile, context):
    """Builds a Dockerfile that takes its base as the argument BASE. Unchanged layers are reused."""
    base = f"BASE={base_image()}"
    engine("build", "--network=host", "--build-arg", base, "-t", tag, "-f", dockerfile, context)
    return tag


def postgres_image():
    """The image of deploy/postgres, built again only when a file there has changed."""
    folder = ROOT / "deploy/postgres"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.iterdir())))
    tag = f"localhost/walpost-test-postgres:{digest.hexdigest()[:12]}"
    with cache_lock("postgres-image"):
        return tag if has_image(tag) else build_image(tag, folder / "Dockerfile", folder)


class Container:
    """A container in the background. `flags` go to `run`, and `args` to the image."""

    def __init__(self, image, *args, flags=()):
        self.name = f"walpost-test-{uuid.uuid4().hex[:12]}"
        engine("run", "--detach", "--name", self.name, *RUN_FLAGS, *flags, image, *args)

    @property
    def log(self):
        done = engine("logs", self.name)
        return done.stdout + done.stderr

    @property
    def running(self):
        return engine("inspect", "-f", "{{.State.Running}}", self.name).stdout.strip() == "true"

    def close(self):
        engine("kill", self.name, check=False)
        engine("rm", "--force", "--volumes", self.name)


class ContainerPostgres(Server):
    """The server of deploy/postgres, on a loopback port and with a SCRAM password."""

    def __init__(self):
        password = uuid.uuid4().hex
        super().__init__(free_port(), superuser=f"postgres:{password}")
        options = ["-h", HOST, "-p", str(self.port), "-c", "fsync=off"]
        flags = ["--env", f"POSTGRES_PASSWORD={password}", "--env", "POSTGRES_DB=shop"]
        self.container = Container(postgres_image(), *options, flags=flags)

    def wait_ready(self):
        def ready():
            assert self.container.running, self.container.log
            return self.is_ready()

        wait_until(ready, "PostgreSQL to start in its container", interval=0.3)
        return self

    def restart(self):
        engine("restart", "--time", "60", self.container.name)
        self.wait_ready()

    def close(self):
        self.container.close()
