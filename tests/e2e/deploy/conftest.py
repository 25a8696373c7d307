"""The .deb and the image. Both come from the release build, once for all workers of a run."""

import shutil
from contextlib import closing

import pytest

from support.container import Container, ContainerPostgres, build_image, engine
from support.paths import ROOT, cache_lock
from support.shell import output_of
from support.walpost import RELEASE_BINARY


@pytest.fixture(scope="session")
def package(testrun_uid):
    folder = RELEASE_BINARY.parent / "test-package"
    with cache_lock("package"):
        if not (folder / testrun_uid).exists():
            shutil.rmtree(folder, ignore_errors=True)
            output_of("cmake", "--build", RELEASE_BINARY.parent, "--target", "man_page")
            output_of("cpack", "-B", folder, cwd=RELEASE_BINARY.parent)
            (folder / testrun_uid).touch()
    return next(folder.glob("*.deb"))


@pytest.fixture(scope="session")
def image(package):
    """deploy/Dockerfile's last stage, with `package` in place of a second compilation."""
    tag = "localhost/walpost-test"
    built = package.with_name("image-built")
    with cache_lock("image"):
        if not built.exists():
            engine("rmi", tag, check=False)
            flags = ["--no-cache", "--build-context", f"package={package.parent}"]
            build_image(tag, ROOT / "deploy/Dockerfile", ROOT, *flags)
            built.touch()
    return tag


@pytest.fixture
def start_container(cleanup):
    """Takes the arguments of Container. Its log is shown when the test fails."""

    def start(*args, **options):
        container = cleanup.enter_context(closing(Container(*args, **options)))
        cleanup.callback(lambda: print(container.log))
        return container

    return start


@pytest.fixture
def container_postgres(cleanup):
    return cleanup.enter_context(closing(ContainerPostgres())).wait_ready()
