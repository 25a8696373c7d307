"""With --slow, every test in this folder also runs on the newest librdkafka."""

from functools import partial

import pytest

from support.librdkafka import with_newest_librdkafka
from support.walpost import BINARY


@pytest.fixture(params=["system", pytest.param("newest", marks=pytest.mark.slow)])
def librdkafka(request):
    return request.param


@pytest.fixture
def make_walpost(make_walpost, librdkafka, tmp_path):
    if librdkafka == "system":
        return make_walpost
    return partial(make_walpost, binary=with_newest_librdkafka(BINARY, tmp_path))
