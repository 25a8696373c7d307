"""Writing events as logical messages."""


def emit(db, topic, payload="{}", key="key", type="Created"):
    """Commits one event and returns its id."""
    return db.value("SELECT walpost.emit(%s, %s, %s, NULL, %s)::text", [topic, type, payload, key])


def emit_numbered(db, topic, count, first=0, keys=100):
    """Commits `count` events at once, whose payloads count up from `first`."""
    db.sql(
        """SELECT count(walpost.emit(%(topic)s, 'Counted', n::text, NULL, n %% %(keys)s))
           FROM generate_series(%(first)s::int, %(first)s::int + %(count)s - 1) AS n""",
        {"topic": topic, "count": count, "first": first, "keys": keys},
    )


def write_message(db, prefix, content, transactional=True):
    """`content` is text or bytes."""
    data = content if isinstance(content, bytes) else content.encode()
    db.sql("SELECT pg_logical_emit_message(%s, %s::text, %s)", [transactional, prefix, data])
