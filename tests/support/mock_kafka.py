"""librdkafka's mock cluster, for answers that a real broker cannot be made to give on cue.

It checks no sequence numbers and no sizes, and keeps 5 MiB a partition.
"""

import ctypes
from ctypes import c_char_p, c_int, c_int16, c_size_t, c_void_p

PRODUCE_REQUEST = 0


def _call(name, *args, returns=c_int):
    function = getattr(ctypes.CDLL("librdkafka.so.1"), f"rd_kafka_{name}")
    function.restype = returns
    return function(*args)


class MockKafka:
    """One broker on loopback, with one topic of one partition."""

    topic = "events"

    def __init__(self, round_trip_ms=0):
        conf = c_void_p(_call("conf_new", returns=c_void_p))
        _call("conf_set", conf, b"log_level", b"0", None, c_size_t(0))
        self._client = c_void_p(_call("new", 0, conf, None, c_size_t(0), returns=c_void_p))
        self._cluster = c_void_p(_call("mock_cluster_new", self._client, 1, returns=c_void_p))
        self.address = _call("mock_cluster_bootstraps", self._cluster, returns=c_char_p).decode()
        _call("mock_topic_create", self._cluster, self.topic.encode(), 1, 1)
        _call("mock_broker_set_rtt", self._cluster, 1, round_trip_ms)

    def answer_writes_with(self, *codes):
        """The next produce requests get these error codes, one each. 0 accepts the request."""
        errors = (c_int * len(codes))(*codes)
        request = c_int16(PRODUCE_REQUEST)
        _call(
            "mock_push_request_errors_array", self._cluster, request, c_size_t(len(codes)), errors
        )

    def close(self):
        _call("mock_cluster_destroy", self._cluster)
        _call("destroy", self._client)
