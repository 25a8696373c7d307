import pytest

from support.debezium_import import CONNECTOR, WORKER, properties


@pytest.fixture
def run_import(make_walpost, tmp_path):
    """Takes changes to CONNECTOR and WORKER, where None removes a setting, or a file's text."""
    walpost = make_walpost()

    def run(connector=None, worker=None, expect=0, env=None):
        files = [tmp_path / "connector", tmp_path / "worker"]
        for file, base, given in zip(files, (CONNECTOR, WORKER), (connector, worker), strict=True):
            if not isinstance(given, str):
                given = properties(
                    {k: v for k, v in (base | (given or {})).items() if v is not None}
                )
            file.write_bytes(given.encode())
        return walpost.run("import-debezium", *files, config=None, expect=expect, env=env)

    return run
