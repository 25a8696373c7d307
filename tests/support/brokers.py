"""Brokers with an unusual way in."""

from contextlib import closing, contextmanager

from support.kafka import Kafka
from support.net import HOST, Proxy, free_port

# A killed broker is noticed, and let back in, after this long instead of nine seconds.
QUICK_FAILOVER = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}


def add_listener(broker, name, protocol="PLAINTEXT", port=None, advertised=None):
    """Gives a broker that has not started another listener. Returns its address."""
    address = f"{HOST}:{port or free_port()}"
    properties = broker.properties
    properties.setdefault("advertised.listeners", f"PLAINTEXT://{broker.address}")
    properties.setdefault(
        "listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
    )
    properties["listeners"] += f",{name}://{address}"
    properties["advertised.listeners"] += f",{name}://{advertised or address}"
    properties["listener.security.protocol.map"] += f",{name}:{protocol}"
    return address


@contextmanager
def proxied_broker():
    """A running broker, and a proxy that a client which starts there never leaves."""
    hidden_port = free_port()
    with closing(Kafka(QUICK_FAILOVER)) as broker, Proxy(hidden_port) as proxy:
        add_listener(broker, "PROXIED", port=hidden_port, advertised=proxy.address)
        yield broker.start(), proxy
