"""walpost builds with libraries that carry no distribution's patches."""

import os
import shutil
from urllib.parse import unquote

import pytest

from support.conda import conda_prefix
from support.events import insert_event
from support.paths import ROOT
from support.shell import output_of

PACKAGES = (
    "c-compiler pkg-config glib libpq librdkafka libevent libcurl openssl libuuid yaml jemalloc"
    " zlib zstd lz4-c expat"
)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_conda_forges_compiler_and_libraries_make_a_working_relay(
    make_walpost, db, kafka, topic, tmp_path
):
    prefix = conda_prefix(*PACKAGES.split())
    # conda-forge has no jsmn, which is one header that Debian does not change.
    (tmp_path / "include").mkdir()
    shutil.copy("/usr/include/jsmn.h", tmp_path / "include")
    env = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "CC": f"{prefix}/bin/cc",
        "CFLAGS": f"-isystem {tmp_path}/include",
        "LDFLAGS": f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib",
        "PKG_CONFIG_LIBDIR": f"{prefix}/lib/pkgconfig:{prefix}/share/pkgconfig",
    }
    output_of("cmake", "--preset", "release", "-B", tmp_path / "build", cwd=ROOT, env=env)
    output_of("cmake", "--build", tmp_path / "build", "--target", "walpost", env=env)
    binary = tmp_path / "build/walpost"
    libraries = output_of("ldd", binary)
    for name in ("libglib-2.0", "libpq", "librdkafka", "libevent", "libcurl", "libjemalloc"):
        assert f"{prefix}/lib/{name}" in libraries

    source = "a source ; with # comment characters" + " and many words" * 20
    walpost = make_walpost(
        db, kafka, binary=binary, relay={"format": "cloudevents", "source": source}
    )
    walpost.run("init")
    id = insert_event(db, topic)
    walpost.run("relay", "--until", "now")

    [record] = kafka.read(topic)
    assert (record.headers["ce_id"], unquote(record.headers["ce_source"])) == (id, source)
