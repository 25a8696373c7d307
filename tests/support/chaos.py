"""Faults for a relay, its database, its broker and the networks between them."""

import random
import time
from collections import Counter
from contextlib import suppress

from confluent_kafka import KafkaException

from support.postgres import lsn_value
from support.wait import TIMEOUT_S, wait_until

FAR_BEHIND_BYTES = 40 << 20
CATCHING_UP = "catching up on"
# How many of each are in a hundred faults. The rare ones take many seconds to get over.
SHARES = {
    "kill_relay": 22,
    "fall_far_behind": 4,
    "stop_relay": 10,
    "freeze_relay": 8,
    "replace_frozen_relay": 1,
    "restart_postgres": 4,
    "crash_postgres": 4,
    "end_one_connection": 8,
    "cut_postgres": 8,
    "stall_then_cut_postgres": 5,
    "kill_broker": 1,
    "freeze_broker": 5,
    "cut_kafka": 8,
    "lose_acknowledgements": 6,
    "kill_relay_with_records_under_way": 6,
}


def wait_for_records(kafka, topic, count=1, check=lambda: None):
    """Returns the topic's size once it is `count` or more. Its brokers may be on their way up."""

    def reached():
        check()
        with suppress(KafkaException):
            return (size := kafka.count(topic)) >= count and size

    return wait_until(reached, f"{count} records", timeout=2 * TIMEOUT_S)


class Chaos:
    """Keeps a relay running. Each name in SHARES is a method that does the harm and undoes it.

    start_relay() starts the process, and `traffic` is what the faults are timed by.
    """

    def __init__(self, start_relay, traffic, db_proxy, broker, kafka_proxy, seed):
        self.start_relay = start_relay
        self.relays = []
        self.traffic = traffic
        self.db = traffic.db
        self.db_proxy = db_proxy
        self.broker = broker
        self.kafka_proxy = kafka_proxy
        self.random = random.Random(seed)
        self.done = Counter()
        self.start()

    def start(self):
        self.relay = self.start_relay()
        self.relays.append(self.relay)

    def plan(self, count):
        """The names of `count` faults, each kind at least once, in the seed's order."""
        names = [
            *SHARES,
            *self.random.choices([*SHARES], [*SHARES.values()], k=count - len(SHARES)),
        ]
        self.random.shuffle(names)
        return names

    def run(self, faults, burst, kafka, before_each=lambda: None):
        """Injects that many faults, each amid a transaction of `burst` events."""
        topic = self.traffic.topic
        for number, name in enumerate(self.plan(faults)):
            # If faults outran the relay, most events would flow in the calm after them.
            self.wait_for_bursts(burst, number - 2)
            before = wait_for_records(kafka, topic, check=self.check)
            self.traffic.burst(burst, oversized=number % 10 == 5)
            before_each()
            # Most faults hit a relay that is publishing; the rest, one that is recovering.
            if self.random.random() < 0.8:
                more = self.random.randrange(1, burst)
                wait_for_records(kafka, topic, before + more, self.check)
            print(time.strftime("%T"), number, name, flush=True)
            self.inject(name)

    def inject(self, name):
        self.check()
        getattr(self, name)()
        self.done[name] += 1

    def check(self):
        assert self.relay.running, f"the relay gave up:\n{self.relay.log[-4000:]}"

    def wait_for_bursts(self, size, count):
        wait_until(
            lambda: self.check() or self.traffic.settled_bursts(size) >= count,
            f"{count} bursts to be settled",
            timeout=2 * TIMEOUT_S,
            interval=0.1,
        )

    def linger(self, most_s=0.6):
        time.sleep(self.random.random() * most_s)

    def epoch(self):
        return self.db.value("SELECT epoch FROM walpost.relay")

    def kill_relay(self):
        self.relay.kill()
        self.start()

    def fall_far_behind(self):
        """The next fault then meets a relay that reads copies of its slot, not the stream."""
        self.relay.kill()
        end = lsn_value(self.db.current_lsn()) + FAR_BEHIND_BYTES
        while lsn_value(self.db.current_lsn()) < end:
            self.traffic.burst(200)
            self.traffic.pad_wal(self.random.randrange(1 << 20, 8 << 20))
            if self.random.random() < 0.1:
                self.db.sql("SELECT pg_switch_wal()")
        self.start()
        self.relay.wait_for_log(CATCHING_UP)

    def catch_ups(self):
        return sum(process.log.count(CATCHING_UP) for process in self.relays)

    def stop_relay(self):
        # A process that has only just started has no handler for the signal yet.
        self.relay.wait_for_log(".")
        self.relay.stop()
        self.start()

    def freeze_relay(self):
        self.relay.freeze()
        self.linger()
        self.relay.thaw()

    def replace_frozen_relay(self):
        """The old one wakes up beside the new one, with whatever it had under way."""
        old = self.relay
        old.freeze()
        before = self.epoch()
        self.start()
        wait_until(lambda: self.check() or self.epoch() > before, "the standby to take over")
        self.linger()
        old.thaw()
        self.linger(2)
        assert old.running, f"the replaced relay gave up:\n{old.log[-4000:]}"
        old.kill()

    def restart_postgres(self):
        self.db.server.restart()

    def crash_postgres(self):
        self.db.server.crash()
        self.db.server.start()

    def end_one_connection(self):
        self.db.sql(
            "SELECT pg_terminate_backend(pids[1 + %s %% cardinality(pids)]) FROM (SELECT"
            " array_agg(pid) FROM pg_stat_activity WHERE application_name ~ 'walpost') a (pids)",
            [self.random.randrange(60)],
        )

    def cut_postgres(self):
        self._cut(self.db_proxy)

    def stall_then_cut_postgres(self):
        self.db_proxy.blackhole(replies_only=self.random.random() < 0.5)
        self.linger()
        self._cut(self.db_proxy)

    def kill_broker(self):
        self.broker.kill()
        self.broker.start()

    def freeze_broker(self):
        self.broker.freeze()
        self.linger(2)
        self.broker.thaw()

    def cut_kafka(self):
        self._cut(self.kafka_proxy)

    def lose_acknowledgements(self):
        self.kafka_proxy.blackhole(replies_only=True)
        self.linger()
        self._cut(self.kafka_proxy)

    def kill_relay_with_records_under_way(self):
        """They never arrive, or arrive late and race the next relay's."""
        self.kafka_proxy.blackhole()
        self.linger(1.5)
        self.kill_relay()
        if self.random.random() < 0.5:
            self.kafka_proxy.cut()
        self.linger()
        self.kafka_proxy.restore()

    def _cut(self, proxy):
        proxy.cut()
        self.linger(0.3)
        proxy.restore()
