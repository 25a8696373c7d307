"""Loopback ports, and a TCP proxy that injects network faults."""

import random
import socket
import threading
from contextlib import suppress

HOST = "127.0.0.1"

_reservations = []


def free_port():
    """Returns a port that no other test process is given while this one lives.

    It lies below the ephemeral range, so no outgoing connection takes it while its server is down.
    """
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0walpost-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Proxy:
    """Forwards its own loopback port to `target_port`. Use it as a context manager."""

    def __init__(self, target_port, port=None):
        self.target_port = target_port
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self._lock = threading.Lock()
        self._sockets = set()
        self._refusing = False
        self._requests = threading.Event()
        self._replies = threading.Event()
        self._flow()
        self._listener = socket.create_server((HOST, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def cut(self):
        """Closes every connection, and each new one until restore()."""
        with self._lock:
            self._refusing = True
            _hang_up(*self._sockets)
        self._flow()

    def blackhole(self, replies_only=False):
        """Keeps connections open but passes nothing on, not even a close, until restore()."""
        self._replies.clear()
        if not replies_only:
            self._requests.clear()

    def restore(self):
        self._refusing = False
        self._flow()

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def _flow(self):
        self._requests.set()
        self._replies.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with (
            client,
            suppress(OSError),
            socket.create_connection((HOST, self.target_port)) as server,
        ):
            with self._lock:
                if self._refusing:
                    return
                self._sockets |= {client, server}
            replies = threading.Thread(
                target=_copy, args=(server, client, self._replies), daemon=True
            )
            replies.start()
            _copy(client, server, self._requests)
            replies.join()
            with self._lock:
                self._sockets -= {client, server}


def _copy(source, sink, flowing):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            flowing.wait()
            sink.sendall(data)
    flowing.wait()
    _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
