"""Runs the small Java programs that stand beside the POMs in java/<name>/."""

import subprocess
from pathlib import Path

from support.java import classpath
from support.kafka import CHEAP_JVM
from support.wait import TIMEOUT_S


def run_java(name, source, *args):
    """Returns the lines that the program printed."""
    path = Path(__file__).parent / "java" / name / source
    command = ["java", *CHEAP_JVM, "-cp", classpath(name), path, *map(str, args)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=2 * TIMEOUT_S)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout.splitlines()
