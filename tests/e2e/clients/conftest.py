from contextlib import ExitStack

import pytest


@pytest.fixture
def before_drop(db):
    """Like `cleanup`, but it unwinds before `db` is dropped, which a worker that is still running
    holds up by reconnecting."""
    with ExitStack() as stack:
        yield stack
