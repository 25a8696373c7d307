import re

from support.events import insert_event


def test_producer_overrides_the_defaults_that_lose_reorder_or_delay(walpost, db, topic):
    walpost.run("init")
    insert_event(db, topic)
    walpost.configure(kafka={"debug": "conf"}, log={"level": "debug"})

    log = walpost.run("relay", "--until", "now").log

    in_effect = dict(re.findall(r"librdkafka CONF: .*? ([a-z.]+) = (\S+)", log))
    wanted = {
        "enable.idempotence": "true",
        "enable.gapless.guarantee": "true",
        "request.required.acks": "-1",
        "message.timeout.ms": "0",
        "socket.nagle.disable": "true",
    }
    assert {name: in_effect.get(name) for name in wanted} == wanted
