"""/healthz and /readyz, and the server's manners."""

import os
import socket
import threading

import pytest

from support.events import insert_event, insert_numbered
from support.monitor import Monitored
from support.net import HOST, Proxy, free_port


def test_standby_is_ready_says_so_and_takes_over(walpost):
    walpost.run("init")
    first = Monitored(walpost, "relay")
    first.wait_for("/readyz", 200, "ready\n")
    second = Monitored(walpost, "relay")
    assert second.wait_for("/readyz", 200).startswith("standby\n")
    assert "relay: standby" in second.wait_for("/healthz", 200)
    assert second.metrics()["walpost_standby"] == 1
    first.process.stop()
    second.wait_for("/readyz", 200, "ready\n")
    assert second.metrics()["walpost_standby"] == 0
    second.process.stop()


@pytest.mark.parametrize("command", ["relay", "inbox"])
def test_database_outage_is_unready_but_healthy(db, walpost, topic, command):
    walpost.configure(relay={"format": "plain"}, inbox={"topics": topic, "group": topic})
    walpost.run("init")
    with Proxy(db.server.port) as proxy:
        walpost.configure(postgres={"url": db.url_for(port=proxy.port)})
        server = Monitored(walpost, command, *(["--only", "consume"] if command == "inbox" else []))
        server.wait_for("/readyz", 200)
        proxy.cut()
        assert "PostgreSQL" in server.wait_for("/readyz", 503, ": down")
        server.wait_for("/healthz", 200)
        assert server.metrics()["walpost_ready"] == 0
        proxy.restore()
        server.wait_for("/readyz", 200)
        server.process.stop()


@pytest.mark.parametrize("command", ["relay", "inbox"])
def test_unreachable_broker_is_unready_but_healthy(db, make_walpost, command):
    walpost = make_walpost(db, relay={"format": "plain"}, inbox={"topics": "t", "group": "g"})
    walpost.run("init")
    server = Monitored(walpost, command, *(["--only", "consume"] if command == "inbox" else []))
    server.wait_for("/readyz", 503, ": down")
    server.wait_for("/healthz", 200)
    server.process.stop()


def test_relay_that_hangs_is_unhealthy_until_it_moves_again(db, walpost):
    """Nobody reads its log, so it blocks on a full pipe."""
    walpost.configure(http={"stuck_after": "3s"}).run("init")
    reader, writer = os.pipe()
    relay = Monitored(walpost, "relay", stderr=writer)
    relay.wait_for("/readyz", 200)
    filler = threading.Thread(target=os.write, args=(writer, bytes(1 << 20)), daemon=True)
    filler.start()
    db.sql(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = %s",
        [db.slot],
    )
    assert relay.wait_for("/healthz", 503).startswith("stuck\n")
    with open(reader, "rb") as log:
        threading.Thread(target=log.read, daemon=True).start()
        relay.wait_for("/healthz", 200)
        relay.process.stop()
        filler.join()
        os.close(writer)


def test_slow_and_rude_clients_delay_nothing(db, walpost, kafka, topic, cleanup):
    walpost.run("init")
    relay = Monitored(walpost, "relay")
    requests = [
        b"",
        b"GET /metr",
        b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 1000,  # and never reads
        b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 30000,
        b"POST /metrics HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n",
        b"\x16\x03\x01\x00\xff\x00\r\n\r\n",
    ]
    for request in requests * 5:
        cleanup.enter_context(socket.create_connection((HOST, relay.port))).sendall(request)
    insert_numbered(db, topic, 100)
    kafka.wait_for_count(topic, 100)
    relay.wait_for("/readyz?verbose", 200)
    assert "/metrics" in relay.wait_for("/", 404)
    relay.process.stop()


def test_client_that_asks_without_reading_is_not_buffered(walpost):
    walpost.run("init")
    relay = Monitored(walpost, "relay")
    megabyte = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 32_000
    with socket.create_connection((HOST, relay.port), 2) as client, pytest.raises(TimeoutError):
        for _ in range(100):
            client.sendall(megabyte)
    relay.wait_for("/healthz", 200)


def test_taken_port_is_refused_but_other_commands_run_beside_the_relay(db, walpost, topic):
    address = f"{HOST}:{free_port()}"
    walpost.configure(http={"listen": address}).run("init")
    insert_event(db, topic)
    walpost.start("relay").wait_for_log("serving /metrics")
    assert f"could not listen on {address}" in walpost.run("relay", expect=2).log
    walpost.run("replay", "--since", "1h")
    walpost.run("status")


@pytest.mark.parametrize("address", ["9187", "localhost", "host:0", "host:70000", "http://h:1"])
def test_malformed_address_is_refused(make_walpost, address):
    log = make_walpost(http={"listen": address}).run("status", expect=2).log
    assert "is not host:port" in log
