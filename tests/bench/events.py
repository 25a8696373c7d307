"""The benchmark's events, and the audit that finds them again.

A payload begins with a stamp, #NUMBER@MICROSECONDS, which survives any converter's quoting.
Events count up from 0, and an event's key is its number modulo KEYS.
"""

import functools
import random
import re
import subprocess
import time

import numpy

KEYS = 10_000
PARTITIONS = 6
BODIES = 1009
STAMP = re.compile(rb"#(\d{9})@(\d{16})")
NUMBER = re.compile(rb"#(\d{9})")
AVRO_SCHEMA = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "stamp", "type": "string"},
        {
            "name": "items",
            "type": {
                "type": "array",
                "items": {
                    "type": "record",
                    "name": "Item",
                    "fields": [
                        {"name": "sku", "type": "string"},
                        {"name": "quantity", "type": "int"},
                    ],
                },
            },
        },
        {"name": "note", "type": ["null", "string"], "default": None},
    ],
}


def now_micros():
    return time.time_ns() // 1000


def percentiles(delays_ms):
    return {f"p{rank}_ms": float(numpy.percentile(delays_ms, rank)) for rank in (50, 99)}


def stamp(number, micros):
    return f'{{"stamp":"#{number:09}@{micros:016}'


@functools.cache
def bodies(payload_bytes):
    """Texts that complete a stamp to JSON of that size."""
    chance = random.Random(payload_bytes)
    room = payload_bytes - len(stamp(0, 0))

    def body():
        items = ",".join(
            f'{{"sku":"{chance.randbytes(8).hex()}","quantity":{chance.randint(1, 9)}}}'
            for _ in range(room // 40 - 1)
        )
        return f'","items":[{items}],"note":"'.ljust(room - 2, "x") + '"}'

    return [body() for _ in range(BODIES)]


def numbers_in(chunks):
    """The events' numbers in the order of their stamps. No stamp may straddle two chunks."""
    digits = b"".join(b"".join(NUMBER.findall(chunk)) for chunk in chunks)
    return numpy.frombuffer(digits, "S9").astype(numpy.int64)


def numbers_in_topic(kafka, topic, start="beginning"):
    """Of the committed records. A `start` of -N reads each partition's last N offsets."""
    command = ["kcat", "-Cqe", "-b", kafka.address, "-t", topic, "-o", start]
    # A full queue would make the client pause for a second.
    options = ["fetch.wait.max.ms=5", "queued.min.messages=5000000"]
    options.append("queued.max.messages.kbytes=2000000")
    flags = [f"-X{option}" for option in options]
    with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE) as kcat:
        return numbers_in(iter(lambda: kcat.stdout.read(1 << 20) + kcat.stdout.readline(), b""))


def audit(numbers, events):
    """Fails unless each of the events is there once, and each key's are in order."""
    copies = numpy.bincount(numbers, minlength=events)
    assert len(copies) == events, "there are events that nobody wrote"
    assert copies.min() > 0, f"{(copies == 0).sum()} of {events} events are missing"
    assert copies.max() == 1, f"{(copies > 1).sum()} of {events} events were repeated"
    by_key = numbers[numpy.argsort((numbers % KEYS).astype(numpy.int16), kind="stable")]
    same_key = by_key[1:] % KEYS == by_key[:-1] % KEYS
    assert (numpy.diff(by_key)[same_key] > 0).all(), "a key's events are out of order"
