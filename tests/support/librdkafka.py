"""The system's librdkafka, and the newest that conda-forge has."""

import ctypes
import shlex
import subprocess

from support.conda import conda_prefix


def system_version():
    """Such as (2, 0, 2)."""
    return tuple(ctypes.CDLL("librdkafka.so.1").rd_kafka_version().to_bytes(4, "big")[:3])


def with_newest_librdkafka(binary, folder):
    """Returns a script in `folder` that runs `binary` on the newest."""
    libraries = conda_prefix("librdkafka") / "lib"
    launch = ["env", f"LD_LIBRARY_PATH={libraries}"]
    loaded = subprocess.check_output([*launch, "ldd", binary], text=True)
    assert f"{libraries}/librdkafka.so" in loaded
    script = folder / "walpost-newest"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*launch, str(binary)])} "$@"\n')
    script.chmod(0o755)
    return script
