"""One server's calls: they share one connection, take turns if they must, and keep it warm.

A server with a session gets one call at a time by default. Some cannot take more, and the question
that any of them asks does not say which call it is about.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from kiteline.kernel.background import Background
from kiteline.kernel.jsonrpc import Peer
from kiteline.mcp.connector.connection import Connection, SessionLost
from kiteline.mcp.connector.job import Job

_STATELESS_AT_ONCE = 64

_running: ContextVar[Job] = ContextVar("running")


class Lane:
    def __init__(self, hub: Peer, on_idle: Callable[[], object]) -> None:
        self._hub = hub
        self._on_idle = on_idle
        self._connection: Connection | None = None
        self._gate = asyncio.Lock()  # first come, first served
        self._room = asyncio.Event()
        self._active: set[Job] = set()  # those that the server is working on
        self._jobs = 0
        self._background = Background()

    async def carry_out(self, job: Job) -> Any:
        self._jobs += 1
        self._background.cancel()
        _running.set(job)
        try:
            with job.timed():
                try:
                    return await (await self._admit(job)).send(job)
                except SessionLost as lost:  # The server has restarted, and never ran the call.
                    self._leave(job)
                    try:
                        return await (await self._admit(job)).send(job)
                    except SessionLost:
                        raise lost.failed from None
        finally:
            if job.signing_in and self._connection:
                self._connection.end()  # Else it would wait on for the browser.
            self._leave(job)
            self._jobs -= 1
            if not self._jobs:
                self._background.start(self._reap_after(job.order.idle_seconds))

    async def close(self) -> bool:
        """Whether there was a connection."""
        connection = self._connection
        was_open = bool(connection and connection.is_open)
        if connection:
            await connection.close()
        return was_open

    def current(self) -> Job | None:
        """The job that the server's message is about, if that can be known."""
        if (job := _running.get(None)) is None and len(self._active) == 1:
            [job] = self._active
        return job

    async def ask(self, job: Job, request: dict[str, Any]) -> Any:
        """Others go ahead meanwhile, since a script may never come back with the answer."""
        async with job.one_question:
            with job.paused():
                self._leave(job)
                answer = await job.ask(request)
                if not job.is_over:
                    async with self._gate:
                        await self._await_room(job)
                return answer

    async def _admit(self, job: Job) -> Connection:
        with job.paused():
            await self._gate.acquire()
        try:
            with job.paused():
                await self._await_room(job)
            if not (self._connection and self._connection.serves(job)):
                await self.close()  # First, as a server may allow only one session.
                self._connection = Connection(job.order.target, self, self._hub)
                await self._connection.open(job)
            return self._connection
        finally:
            self._gate.release()

    async def _await_room(self, job: Job) -> None:
        while len(self._active) >= self._capacity(job):
            self._room.clear()
            await self._room.wait()
        if not job.is_over:
            self._active.add(job)

    def _capacity(self, job: Job) -> int:
        if not (self._connection and self._connection.serves(job)):
            return 1
        stateless = self._connection.greeting.way == "stateless"
        return job.order.concurrency or (_STATELESS_AT_ONCE if stateless else 1)

    def _leave(self, job: Job) -> None:
        self._active.discard(job)
        self._room.set()

    async def _reap_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self.close()
        self._on_idle()
