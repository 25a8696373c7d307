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

OS = platform.freedesktop_os_release()
APT_SOURCES = ("sources.list.d/debian.sources", "sources.list.d/ubuntu.sources", "sources.list")
# As the public slim images are made: no manuals or translations, and no fsync while installing.
SLIM = (
    "--variant=apt",
    '--aptopt=Acquire::Languages "none"',
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale", "man")),
    "--dpkgopt=path-include=/usr/share/man/man[0-9]",
)
# podman's default limits are higher than a nested container may ask for.
RUN_FLAGS = ("--network=host", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024")


@functools.cache
def has_docker():
    """Whether a Docker engine answers. Its client alone is not enough."""
    return bool(shutil.which("docker")) and not (
        subprocess.run(["docker", "info"], capture_output=True).returncode
    )


def engine(*args, check=True):
    """Runs `docker ARGS` or `podman ARGS` and returns the completed process."""
    # crun, podman's default runtime, fails on machines with hybrid cgroups.
    program = ["docker"] if has_docker() else ["podman", "--runtime", "runc"]
    done = subprocess.run([*program, *args], capture_output=True, text=True)
    assert not (check and done.returncode), f"{args}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


def has_image(name):
    return engine("image", "inspect", name, check=False).returncode == 0


def base_image(debian=None):
    """That Debian release, or else this machine's own, on which a package built here installs.

    For podman it is made with mmdebstrap, so that the tests need no image registry.
    """
    release = debian or OS["VERSION_CODENAME"]
    if has_docker():
        return f"debian:{debian}-slim" if debian else f"{OS['ID']}:{release}"
    own_sources = [path for name in APT_SOURCES if (path := Path("/etc/apt", name)).exists()]
    tag = f"localhost/walpost-test-base:{release}"
    with cache_lock(f"base-image-{release}"):
        if not has_image(tag):
            _bootstrap(tag, release, [] if debian else own_sources[:1])
    return tag


def _bootstrap(tag, release, sources):
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "base.tar")
        command = ["mmdebstrap", *SLIM, release, archive, *sources]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        engine("import", archive, tag)


def build_image(tag, dockerfile, context, *flags, debian=None):
    """Builds a Dockerfile that takes its base as the argument BASE."""
    base = ["--build-arg", f"BASE={base_image(debian)}"]
    engine("build", "--network=host", *base, *flags, "-t", tag, "-f", dockerfile, context)
    return tag


def postgres_image():
    """The image of deploy/postgres, built again only when a file there has changed."""
    folder = ROOT / "deploy/postgres"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.iterdir())))
    tag = f"localhost/walpost-test-postgres:{digest.hexdigest()[:12]}"
    with cache_lock("postgres-image"):
        return tag if has_image(tag) else build_image(tag, folder / "Dockerfile", folder)


def run_container(image, *args, flags=()):
    """Runs a container to its end, which must be a success, and returns its output."""
    return engine("run", "--rm", *RUN_FLAGS, *flags, image, *args).stdout


def env_flags(variables):
    return [f"--env={name}={value}" for name, value in variables.items()]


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

    def stop(self):
        """Sends the image's stop signal, and returns the exit code."""
        engine("stop", "-t", "60", self.name)
        return int(engine("inspect", "-f", "{{.State.ExitCode}}", self.name).stdout)

    def close(self):
        engine("kill", self.name, check=False)
        engine("rm", "--force", "--volumes", self.name)


class ContainerPostgres(Server):
    """The server of deploy/postgres, on a loopback port and with a SCRAM password."""

    def __init__(self):
        self.password = uuid.uuid4().hex
        super().__init__(free_port(), superuser=f"postgres:{self.password}")
        options = ["-h", HOST, "-p", str(self.port), "-c", "fsync=off"]
        flags = env_flags({"POSTGRES_PASSWORD": self.password, "POSTGRES_DB": "shop"})
        self.container = Container(postgres_image(), *options, flags=flags)

    def wait_ready(self):
        def ready():
            assert self.container.running, self.container.log
            return self.is_ready()

        wait_until(ready, "PostgreSQL to start in its container", interval=0.3)
        return self

    def restart(self):
        engine("restart", "-t", "60", self.container.name)
        self.wait_ready()

    def close(self):
        self.container.close()
