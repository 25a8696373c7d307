"""The threads that take events and keep their leases."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import Any, overload

import psycopg
from psycopg import errors

from walpost.event import Payload, parse_json
from walpost.handler import Claim, Connection, Handler, HandlerFunction, is_lost, log

FIRST_RECONNECT_DELAY_S = 0.1
LAST_RECONNECT_DELAY_S = 5.0
TICK_S = 0.1
# Trying again does not help with an unknown handler, a missing grant or a missing `walpost init`.
SETUP_ERRORS = (errors.ProgrammingError, errors.DataError)


class _Link:
    """One thread's connection, which is opened again after it was lost."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._connection: Connection | None = None
        self._delay_s = FIRST_RECONNECT_DELAY_S

    def get(self) -> Connection:
        if self._connection is None or self._connection.closed:
            # Prepared statements do not work behind every transaction pooler.
            self._connection = psycopg.connect(
                self._conninfo, autocommit=True, prepare_threshold=None
            )
        return self._connection

    def succeeded(self) -> None:
        self._delay_s = FIRST_RECONNECT_DELAY_S

    def failed(self, error: psycopg.Error) -> float:
        """Closes the connection. Returns the seconds to wait before the next one."""
        log.warning("could not reach the inbox, and will try again: %s", error)
        self.close()
        self._delay_s = min(2 * self._delay_s, LAST_RECONNECT_DELAY_S)
        return self._delay_s

    def close(self) -> None:
        if self._connection:
            self._connection.close()


class Worker:
    """Runs handlers on the events of `[handler NAME]` sections with `kind = worker`.

    It opens one connection for each unit of a handler's concurrency, and one more. An event's
    lease is renewed until its handler has run for `timeout`; then another worker may take it.
    Behind a transaction pooler, turn `listen` off.
    """

    def __init__(
        self,
        conninfo: str = "",
        *,
        lease: timedelta = timedelta(seconds=30),
        timeout: timedelta = timedelta(minutes=15),
        poll_interval: timedelta = timedelta(seconds=1),
        stop_timeout: timedelta = timedelta(seconds=30),
        listen: bool = True,
    ) -> None:
        if min(lease, timeout, poll_interval) <= timedelta(0):
            raise ValueError("lease, timeout and poll_interval must be positive")
        self.handlers: dict[str, Handler[Any]] = {}
        self._conninfo = conninfo
        self._lease = lease
        self._timeout_s = timeout.total_seconds()
        self._poll_interval_s = poll_interval.total_seconds()
        self._stop_timeout_s = stop_timeout.total_seconds()
        self._listen = listen
        self._wakeups: dict[str, threading.Event] = {}
        self._renew_until: dict[str, float] = {}  # by receipt
        self._stopping = False
        self._error: BaseException | None = None

    @overload
    def handler(
        self, name: str, *, concurrency: int = 1
    ) -> Callable[[HandlerFunction[Any]], HandlerFunction[Any]]: ...

    @overload
    def handler(
        self, name: str, *, parse: Callable[[str], Payload], concurrency: int = 1
    ) -> Callable[[HandlerFunction[Payload]], HandlerFunction[Payload]]: ...

    def handler(
        self, name: str, *, parse: Callable[[str], Any] = parse_json, concurrency: int = 1
    ) -> Callable[[HandlerFunction[Any]], HandlerFunction[Any]]:
        """Decorates a function that takes a connection and an Event.

        What it writes on that connection commits with the event's ack, or not at all.
        """
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")

        def register(function: HandlerFunction[Any]) -> HandlerFunction[Any]:
            if name in self.handlers:
                raise ValueError(f'handler "{name}" has a function already')
            # Calling either kind runs none of its body, and the event would count as handled.
            if iscoroutinefunction(function) or isgeneratorfunction(function):
                raise TypeError("a handler must be an ordinary function, not async or a generator")
            self.handlers[name] = Handler(name, function, parse, concurrency)
            self._wakeups[name] = threading.Event()
            return function

        return register

    def stop(self) -> None:
        """Makes run() take no more events. Any thread or signal handler may call it."""
        self._stopping = True

    def run(self) -> None:
        """Works until stop(), SIGTERM or SIGINT, then waits `stop_timeout` for running handlers.

        It outlasts a database that is unreachable, and raises an error that needs a person.
        """
        if not self.handlers:
            raise ValueError("the worker has no handlers")
        threads = [
            threading.Thread(target=self._work, args=[handler], name=handler.name, daemon=True)
            for handler in self.handlers.values()
            for _ in range(handler.concurrency)
        ]
        finished = threading.Event()
        threading.Thread(target=self._keep_leases, args=[finished], daemon=True).start()
        with self._stop_on_signals():
            try:
                for thread in threads:
                    thread.start()
                self._poll_until_stopped()
                self._wait_for(threads)
            finally:
                self.stop()
                finished.set()
        if self._error:
            raise self._error

    @contextmanager
    def _stop_on_signals(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if is_main else ()
        before = {number: signal.signal(number, lambda *_: self.stop()) for number in numbers}
        try:
            yield
        finally:
            for number, action in before.items():
                signal.signal(number, action)

    def _wake_all(self) -> None:
        for wakeup in self._wakeups.values():
            wakeup.set()

    def _poll_until_stopped(self) -> None:
        next_poll = time.monotonic()
        while not self._stopping:
            if time.monotonic() >= next_poll:
                next_poll = time.monotonic() + self._poll_interval_s
                self._wake_all()
            time.sleep(min(TICK_S, self._poll_interval_s))

    def _wait_for(self, threads: list[threading.Thread]) -> None:
        log.info("stopping")
        deadline = time.monotonic() + self._stop_timeout_s
        for thread in threads:
            while thread.is_alive() and time.monotonic() < deadline:
                self._wake_all()
                thread.join(TICK_S)
        if self._renew_until:
            log.warning("handlers are still running; their events return when the leases end")

    def _work(self, handler: Handler[Any]) -> None:
        link = _Link(self._conninfo)
        try:
            while not self._stopping:
                try:
                    self._take_one(handler, link)
                    link.succeeded()
                except (errors.SerializationFailure, errors.DeadlockDetected):
                    continue
                except SETUP_ERRORS:
                    raise
                except psycopg.Error as error:
                    time.sleep(link.failed(error))
        except BaseException as error:
            self._error = error
            self.stop()
        finally:
            link.close()

    def _take_one(self, handler: Handler[Any], link: _Link) -> None:
        wakeup = self._wakeups[handler.name]
        claim = handler.claim(link.get(), self._lease)
        if claim:
            # More events may be waiting, so the idle threads look too.
            wakeup.set()
            self._attempt(handler, link, claim)
        else:
            wakeup.wait()
            wakeup.clear()

    def _attempt(self, handler: Handler[Any], link: _Link, claim: Claim) -> None:
        self._renew_until[claim.receipt] = time.monotonic() + self._timeout_s
        try:
            error = handler.attempt(link.get(), claim)
            if error and is_lost(error):
                log.warning("event %s was taken over, so this attempt is undone", claim.event.id)
            elif error:
                handler.fail(link.get(), claim, error)
        finally:
            del self._renew_until[claim.receipt]

    def _keep_leases(self, finished: threading.Event) -> None:
        """Renews leases, and listens for new events in between."""
        link = _Link(self._conninfo)
        interval_s = self._lease.total_seconds() / 3
        while not finished.is_set():
            try:
                connection = link.get()
                if self._listen:
                    connection.execute("LISTEN walpost_worker")
                self._wake_all()
                while not finished.is_set():
                    self._renew(connection)
                    link.succeeded()
                    self._pass_on_notifications(connection, interval_s, finished)
            except psycopg.Error as error:
                finished.wait(min(link.failed(error), interval_s))
        link.close()

    def _pass_on_notifications(
        self, connection: Connection, duration_s: float, finished: threading.Event
    ) -> None:
        deadline = time.monotonic() + duration_s
        while not finished.is_set() and (left_s := deadline - time.monotonic()) > 0:
            for notification in connection.notifies(timeout=min(left_s, 1)):
                if wakeup := self._wakeups.get(notification.payload):
                    wakeup.set()

    def _renew(self, connection: Connection) -> None:
        for receipt, until in self._renew_until.copy().items():
            try:
                if time.monotonic() < until:
                    connection.execute("SELECT walpost.extend(%s, %s)", [receipt, self._lease])
            except psycopg.Error as error:
                if not is_lost(error):
                    raise
