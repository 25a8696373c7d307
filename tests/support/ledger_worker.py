"""A worker for the handler `ledger`, on the SQL functions alone. Its argument is the database."""

import sys
import time

import psycopg

# Nothing here guards against a repeat: run twice, it would add twice.
BOOK = "SELECT book('ledger', key, payload) FROM unnest(%s::text[], %s::text[]) e (key, payload)"


def work(connection: psycopg.Connection) -> None:
    claimed = connection.execute(
        "SELECT receipt, key, payload FROM walpost.claim('ledger', 32, '2s') ORDER BY key"
    ).fetchall()
    if not claimed:
        time.sleep(0.1)
        return
    receipts, keys, payloads = map(list, zip(*claimed, strict=True))
    # The pause makes it likely that a fault finds the worker between its claim and its ack.
    time.sleep(0.01)
    with connection.transaction():
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = '5s'")
        connection.execute(BOOK, [keys, payloads])
        connection.execute("SELECT walpost.ack_all(%s)", [receipts])


def main(url: str) -> None:
    while True:
        try:
            with psycopg.connect(url, autocommit=True) as connection:
                while True:
                    work(connection)
        except psycopg.Error as error:
            print(error, file=sys.stderr, flush=True)
            time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
