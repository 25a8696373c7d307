"""The builds and versions that a test marked `core` runs on."""

import os
from dataclasses import dataclass
from pathlib import Path

from support.conda import conda_prefix
from support.librdkafka import with_newest_librdkafka
from support.paths import ROOT
from support.walpost import BINARY

PLATFORMS = ("system", "tsan", "newest")
TSAN_BINARY = Path(os.environ.get("TEST_TSAN_BINARY") or ROOT / "build/tsan/walpost")


@dataclass(frozen=True)
class Platform:
    binary: Path
    postgres_bin: Path | None = None  # None is the system's

    @classmethod
    def named(cls, name: str, folder: Path) -> "Platform":
        if name == "tsan":
            return cls(with_thread_sanitizer(folder))
        if name == "newest":
            return cls(
                with_newest_librdkafka(BINARY, folder), conda_prefix("postgresql=18") / "bin"
            )
        return cls(BINARY)


def lacks_plugin(platform: str | None, plugin: str | None) -> bool:
    """conda-forge has no wal2json."""
    return platform == "newest" and plugin == "wal2json"


def with_thread_sanitizer(folder: Path) -> Path:
    """GLib's slice allocator passes memory between threads where the sanitizer cannot see it."""
    assert TSAN_BINARY.exists(), "run `cmake --preset tsan && cmake --build build/tsan`"
    script = folder / "walpost-tsan"
    script.write_text(f'#!/bin/sh\nG_SLICE=always-malloc exec "{TSAN_BINARY}" "$@"\n')
    script.chmod(0o755)
    return script
