"""Programs from conda-forge, installed by micromamba on first use."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.paths import CACHE, cache_lock

# Root runs servers as another user, who cannot enter root's home.
PREFIXES = (Path("/var/cache/walpost-tests") if os.geteuid() == 0 else CACHE) / "conda"


def conda_prefix(*packages):
    """The folder that holds bin/ and lib/ of packages such as "postgresql=18"."""
    prefix = PREFIXES / "+".join(packages).replace("=", "-")
    finished = prefix / ".finished"
    with cache_lock("conda"):
        if not finished.exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"{prefix.name} takes micromamba, which is not on PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            channel = ["--override-channels", "-c", "conda-forge"]
            command = ["micromamba", "create", "-q", "-y", "-p", prefix, *channel, *packages]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            finished.touch()
    return prefix
