"""A webhook receiver that takes its time, and notes how many calls it holds."""

import asyncio
import re
import threading
import time
from contextlib import suppress

from support.net import HOST, free_port

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Receiver:
    """Listens on loopback until close(). `held` has (time, calls under way) for every change."""

    def __init__(self, delay_s):
        self.delay_s = delay_s
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}/"
        self.bodies = []
        self.answered = 0
        self.held = []
        self._ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True)
        self._thread.start()
        self._ready.wait()

    def close(self):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        self._closing = asyncio.Event()
        server = await asyncio.start_server(self._answer, HOST, self.port, backlog=1024)
        self._ready.set()
        await self._closing.wait()
        server.close()

    async def _answer(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                self.bodies.append(await reader.readexactly(int(LENGTH.search(head)[1])))
                self._note()
                await asyncio.sleep(self.delay_s)
                self.answered += 1
                self._note()
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    def _note(self):
        self.held.append((time.monotonic(), len(self.bodies) - self.answered))
