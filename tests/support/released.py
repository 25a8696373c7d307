"""The released walpost, built from the repository's history on first use."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from support.paths import CACHE, ROOT, cache_lock

# It has migrations V1 to V5.
RELEASED_COMMIT = "6782715"


def released_binary() -> Path:
    binary = CACHE / f"walpost-{RELEASED_COMMIT}"
    with cache_lock("released"), tempfile.TemporaryDirectory() as source:
        if not binary.exists():
            for command in (
                ["git", "-C", ROOT, "archive", "--output", f"{source}/source.tar", RELEASED_COMMIT],
                ["tar", "-xf", "source.tar"],
                ["cmake", "--preset", "release"],
                ["cmake", "--build", "build/release", "--target", "walpost"],
            ):
                done = subprocess.run(command, cwd=source, capture_output=True, text=True)
                assert done.returncode == 0, done.stdout + done.stderr
            shutil.copy(f"{source}/build/release/walpost", binary.with_suffix(".partial"))
            binary.with_suffix(".partial").replace(binary)
    return binary
