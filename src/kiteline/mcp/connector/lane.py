"""One server's calls: they share one connection, take turns if they must, and keep it warm.

A server with a session gets one call at a time by default. Some cannot take more, and the question
that any of them asks does not say which call it is about.
"""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from kiteline.kernel.background import Background
from kiteline.mcp.connector.connection import Connection, SessionLost
from kiteline.mcp.connector.job import Job
from kiteline.mcp.protocol import Failure, Line

_STATELESS_AT_ONCE = 64
_STRAY_SECONDS = 600  # for which a server may still be at work on a call that was given up

_running: ContextVar[Job] = ContextVar("running")


class Lane:
    def __init__(self, hub: Line, on_idle: Callable[[], object]) -> None:
        self._hub = hub
        self._on_idle = on_idle
        self._connection: Connection | None = None
        self._gate = asyncio.Lock()  # first come, first served
        self._room = asyncio.Event()
        self._jobs: set[Job] = set()
        self._active: set[Job] = set()  # those that the server is working on
        self._parked: set[Job] = set()  # those that wait for an answer
        self._stray_until = 0.0
        self._is_muddled = False
        self._background = Background()

    async def carry_out(self, job: Job) -> Any:
        self._jobs.add(job)
        self._background.cancel()
        _running.set(job)
        try:
            with job.timed():
                try:
                    return await self._send(job)
                except SessionLost as lost:  # The server has restarted, and never ran the call.
                    self._leave(job)
                    try:
                        return await self._send(job)
                    except SessionLost:
                        raise lost.failed from None
        finally:
            if self._connection and (job.signing_in or self._is_muddled):
                self._connection.end()  # Else it would wait on for the browser, or stay in doubt.
            self._leave(job)
            self._jobs.remove(job)
            if not self._jobs:
                self._background.start(self._reap_after(job.order.idle_seconds))

    async def close(self) -> bool:
        """Also ends its calls, the queued ones too. Returns whether there was a connection."""
        for job in self._jobs:
            job.abort(Failure("disconnected"))
        was_open = bool(self._connection and self._connection.is_open)
        await self._hang_up()
        return was_open

    def current(self) -> Job | None:
        """The job whose request is being made, if that can be known."""
        if (job := _running.get(None)) is None and len(self._active) == 1:
            [job] = self._active
        return job

    async def ask(self, request: dict[str, Any]) -> Any:
        """None if the question may be about another's call, or one that was given up."""
        job = self.current()
        if job and _running.get(None) is None:
            self._is_muddled = time.monotonic() < self._stray_until
            if self._is_muddled or any(p.order.owner != job.order.owner for p in self._parked):
                return None
        return job and await self._park(job, request)

    async def _park(self, job: Job, request: dict[str, Any]) -> Any:
        """Others go ahead meanwhile, since a script may never come back with the answer."""
        async with job.one_question:
            with job.paused():
                self._leave(job)
                self._parked.add(job)
                try:
                    answer = await job.ask(request)
                    if not job.is_over:
                        async with self._gate:
                            await self._await_room(job)
                    return answer
                finally:
                    self._parked.discard(job)
                    if not job.is_over:  # The server may have taken its question back, and gone on.
                        self._active.add(job)

    async def _send(self, job: Job) -> Any:
        connection = await self._admit(job)
        try:
            return await connection.send(job)
        except asyncio.CancelledError:
            if job in self._active and job.order.method == "tools/call":
                self._stray_until = time.monotonic() + _STRAY_SECONDS
            raise

    async def _admit(self, job: Job) -> Connection:
        with job.paused():
            await self._gate.acquire()
        try:
            with job.paused():
                await self._await_room(job)
            if not (self._connection and self._connection.serves(job)):
                for parked in self._parked:
                    parked.abort(Failure("displaced"))
                await self._hang_up()  # First, as a server may allow only one session.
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

    async def _hang_up(self) -> None:
        self._stray_until, self._is_muddled = 0, False
        if self._connection:
            await self._connection.close()

    async def _reap_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self._hang_up()
        self._on_idle()
