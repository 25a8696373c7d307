"""Seeded random Avro schemas, each with values as Python has them and as people write them."""

import base64
import datetime
import itertools
import json
import random
import struct
import uuid
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any

# A schema, and a function that makes (Python value, JSON text).
Sample = tuple[Any, Callable[[], tuple[Any, str]]]

TEXTS = ["", "plain", 'a "quoted" \\ \n text', "🙂 ğ 中文", "12"]
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
EXACT = Context(prec=100)


def written(value: Any) -> tuple[Any, str]:
    return value, json.dumps(value)


class Samples:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.names = (f"N{number}" for number in itertools.count())

    def scalars(self) -> list[Sample]:
        chance = self.random

        def integer(bits: int) -> tuple[Any, str]:
            most = 2 ** chance.choice([bits - 1, chance.randrange(bits)])
            return written(chance.choice([-most, most - 1, chance.randrange(-most, most)]))

        def raw(size: int) -> tuple[Any, str]:
            value = chance.randbytes(size)
            return value, json.dumps(base64.b64encode(value).decode())

        def single() -> tuple[Any, str]:
            return written(struct.unpack("f", struct.pack("f", chance.uniform(-1e9, 1e9)))[0])

        def iso(value: Any) -> tuple[Any, str]:
            return value, json.dumps(value.isoformat())

        def moment(step_us: int) -> datetime.datetime:
            micros = chance.randrange(-(10**15), 4 * 10**15) // step_us * step_us
            zone = datetime.timezone(datetime.timedelta(minutes=chance.randrange(-600, 600, 30)))
            return (EPOCH + datetime.timedelta(microseconds=micros)).astimezone(zone)

        def local() -> tuple[Any, str]:
            return iso(moment(1).replace(tzinfo=None))

        def token() -> tuple[Any, str]:
            value = uuid.UUID(int=chance.getrandbits(128))
            return value, f'"{value}"'

        def logical(base: str, name: str) -> dict:
            return {"type": base, "logicalType": name}

        precision = chance.randint(1, 38)
        scale = chance.randint(0, precision)
        digits = {"logicalType": "decimal", "precision": precision, "scale": scale}

        def decimal() -> tuple[Any, str]:
            most = 10 ** chance.randint(0, precision)
            value = Decimal(chance.randrange(1 - most, most)).scaleb(-scale, EXACT)
            return value, str(value)

        symbols = ["A", "B", "C"]
        return [
            ("boolean", lambda: written(chance.random() < 0.5)),
            ("int", lambda: integer(32)),
            ("long", lambda: integer(64)),
            ("float", single),
            ("double", lambda: written(chance.uniform(-1, 1) * 10 ** chance.randint(-300, 300))),
            ("string", lambda: written(chance.choice(TEXTS))),
            ("bytes", lambda: raw(chance.randrange(6))),
            (self.named("fixed", size=3), lambda: raw(3)),
            (self.named("enum", symbols=symbols), lambda: written(chance.choice(symbols))),
            ({"type": "bytes", **digits}, decimal),
            (self.named("fixed", size=17, **digits), decimal),
            (logical("string", "uuid"), token),
            (logical("int", "date"), lambda: iso(moment(1).date())),
            (logical("int", "time-millis"), lambda: iso(moment(1000).time())),
            (logical("long", "time-micros"), lambda: iso(moment(1).time())),
            (logical("long", "timestamp-millis"), lambda: iso(moment(1000))),
            (logical("long", "timestamp-micros"), lambda: iso(moment(1))),
            (
                logical("long", "local-timestamp-micros"),
                local,
            ),
        ]

    def named(self, type: str, **more: Any) -> dict:
        return {"type": type, "name": next(self.names), **more}

    def any(self, depth: int, in_union: bool = False) -> Sample:
        if depth == 0 or self.random.random() < 0.5:
            return self.random.choice(self.scalars())
        kinds = [self.record, self.array, self.map, *([] if in_union else [self.optional])]
        return self.random.choice(kinds)(depth - 1)

    def optional(self, depth: int) -> Sample:
        schema, make = self.any(depth, in_union=True)
        branches = self.random.sample(["null", schema], 2)
        return branches, lambda: make() if self.random.random() < 0.7 else written(None)

    def array(self, depth: int) -> Sample:
        schema, make = self.any(depth)

        def make_array() -> tuple[Any, str]:
            items = [make() for _ in range(self.random.randrange(4))]
            return [value for value, _ in items], f"[{', '.join(text for _, text in items)}]"

        return {"type": "array", "items": schema}, make_array

    def map(self, depth: int) -> Sample:
        schema, make = self.any(depth)

        def make_map() -> tuple[Any, str]:
            keys = self.random.sample(TEXTS, self.random.randrange(3))
            return self.object({key: make() for key in keys})

        return {"type": "map", "values": schema}, make_map

    def record(self, depth: int) -> Sample:
        fields = {f"f{number}": self.any(depth) for number in range(self.random.randint(1, 8))}
        listed = [{"name": name, "type": schema} for name, (schema, _) in fields.items()]

        def make_record() -> tuple[Any, str]:
            names = self.random.sample(list(fields), len(fields))
            return self.object({name: fields[name][1]() for name in names})

        return self.named("record", fields=listed), make_record

    def object(self, members: dict) -> tuple[Any, str]:
        texts = (f"{json.dumps(name)}: {text}" for name, (_, text) in members.items())
        return {name: value for name, (value, _) in members.items()}, f"{{{', '.join(texts)}}}"
