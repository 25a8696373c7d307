"""Java class paths, fetched by Maven from the POMs in java/<name>/."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from support.paths import CACHE, cache_lock


def classpath(name):
    """Returns the value for `java -cp`, downloading the jars on first use."""
    pom = Path(__file__).parent / "java" / name / "pom.xml"
    jars = CACHE / "java" / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    # One lock for all names: Maven's local repository is not safe for concurrent writers.
    if not jars.exists():
        with cache_lock("maven"):
            if not jars.exists():
                _download(pom, jars)
    return f"{jars}/*"


def _download(pom, jars):
    partial = jars.with_name(f"{jars.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
    command = ["mvn", "-q", "-B", "-f", pom, *goal, f"-DoutputDirectory={partial}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    partial.rename(jars)
