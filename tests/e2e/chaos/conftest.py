import os
from dataclasses import dataclass

import pytest

from support.brokers import proxied_broker
from support.chaos import Chaos
from support.kafka import Kafka, KafkaClient
from support.net import Proxy
from support.oracle import HARMLESS
from support.postgres import Postgres


@dataclass
class Servers:
    """A PostgreSQL and a broker that the test may harm, each behind a proxy."""

    seed: str
    postgres: Postgres
    db_proxy: Proxy
    broker: Kafka
    kafka_proxy: Proxy
    kafka: KafkaClient

    def addresses(self, db):
        """The configuration that leads walpost through the proxies."""
        return {
            "postgres": {"url": db.url_for(port=self.db_proxy.port)},
            "kafka": {"bootstrap.servers": self.kafka_proxy.address},
        }

    def chaos(self, start_relay, traffic):
        return Chaos(start_relay, traffic, self.db_proxy, self.broker, self.kafka_proxy, self.seed)

    def audit(self, traffic):
        """Fails unless every committed event is in the topic or parked. Returns the counts."""
        verdict = traffic.verdict(self.kafka)
        print(f"seed {self.seed}: {verdict}")
        assert verdict.harm == HARMLESS
        assert traffic.pending_ids() == traffic.parked_row_ids()
        assert traffic.db.value("SELECT count(*) FROM walpost.parked") == verdict.parked
        return verdict


@pytest.fixture
def servers(plugin, make_postgres, cleanup):
    broker, kafka_proxy = cleanup.enter_context(proxied_broker())
    kafka = KafkaClient(broker.address, {"reconnect.backoff.max.ms": 500})
    postgres = make_postgres()
    db_proxy = cleanup.enter_context(Proxy(postgres.port))
    seed = f"{os.environ.get('TEST_SEED') or 1} {plugin}"
    return Servers(seed, postgres, db_proxy, broker, kafka_proxy, kafka)
