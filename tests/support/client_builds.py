"""Builds the client packages and the example workers, once for each state of their sources."""

import hashlib
import os
import shutil
import sys
import zipfile

from support.paths import CACHE, ROOT, cache_lock
from support.shell import output_of

CHEAP_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
BUILD_OUTPUT = shutil.ignore_patterns(
    "target", "node_modules", ".venv", "__pycache__", ".*_cache", "*.log"
)


def copy_sources(destination, *folders):
    """Copies folders of the checkout, to the same places under `destination`."""
    for folder in folders:
        shutil.copytree(ROOT / folder, destination / folder, ignore=BUILD_OUTPUT)


def _digest(folders):
    digest = hashlib.sha256()
    for folder in folders:
        for parent, subfolders, files in os.walk(ROOT / folder):
            ignored = BUILD_OUTPUT(parent, subfolders + files)
            subfolders[:] = sorted(set(subfolders) - ignored)
            for name in sorted(set(files) - ignored):
                digest.update(name.encode() + (ROOT / parent / name).read_bytes())
    return digest.hexdigest()[:12]


def built(name, folders, *commands):
    """Runs the commands in a copy of the last folder, and returns that copy."""
    copy = CACHE / "clients" / f"{name}-{_digest(folders)}"
    finished = copy / ".finished"
    with cache_lock(name):
        if not finished.exists():
            shutil.rmtree(copy, ignore_errors=True)
            copy_sources(copy, *folders)
            for command in commands:
                output_of(*command, cwd=copy / folders[-1], env={"MAVEN_OPTS": CHEAP_JVM})
            finished.touch()
    return copy / folders[-1]


def python_package():
    """The folder in which a wheel of the Python package is installed, for PYTHONPATH."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    wheel = [*pip, "wheel", "--no-deps", "--wheel-dir=dist", "."]
    install = [*pip, "install", "--no-deps", "--no-index", "-f", "dist", "-t", "site", "walpost"]
    return built("python", ["clients/python"], wheel, install) / "site"


def spring_billing_service():
    """The example's jar, built on the installed starter. The starter's unit tests run too."""
    starter = ["mvn", "-q", "-B", "-f", "../../clients/spring", "install"]
    service = ["mvn", "-q", "-B", "package", "--projects", "billing-service"]
    # The name is that of the lock which guards Maven's local repository.
    example = built("maven", ["clients/spring", "examples/orders"], starter, service)
    return example / "billing-service/target/billing-service.jar"


def spring_class_path(folder):
    """The starter and what it needs, unpacked into `folder`."""
    with zipfile.ZipFile(spring_billing_service()) as jar:
        jar.extractall(folder, [name for name in jar.namelist() if name.startswith("BOOT-INF/lib")])
    return f"{folder}/BOOT-INF/lib/*"


def go_worker():
    return built("go", ["clients/examples/go"], ["go", "build", "-buildvcs=false"]) / "billing"


def node_worker():
    install = ["npm", "ci", "--omit=dev", "--no-audit", "--no-fund"]
    return built("node", ["clients/examples/node"], install) / "worker.js"
