"""Requests under way. Each reports a step at a time, and the caller asks for the next.

So progress and questions reach any door through plain calls, and a script can come back with an
answer from another process. All of it is in memory alone: a direct call stores nothing.
"""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from kiteline.config import ConfigFile
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.kernel.wording import say
from kiteline.mcp.elicitation import Inquiry
from kiteline.mcp.link import Listener
from kiteline.mcp.protocol import Progress
from kiteline.runner.vocabulary import Answers, Decision

T = TypeVar("T")

_MAX_UNREAD = 100


class Step(Shape, Generic[T], frozen=True):
    """One of the four. After any but `result`, call `mcp.continue`."""

    id: str
    result: T | None = None
    progress: Progress | None = None
    inquiry: Inquiry | None = None
    visit: str | None = None


class Exchange:
    def __init__(self, owner: str, work: Callable[[Listener], Coroutine[Any, Any, Any]]) -> None:
        self.id = f"call-{os.urandom(6).hex()}"
        self.owner = owner
        self.expiry: asyncio.TimerHandle | None = None
        self._steps: asyncio.Queue[Step[Any] | None] = asyncio.Queue()
        self._replies: dict[int, asyncio.Future[dict[str, Any]]] = {}  # by the id of their step
        self._last: Step[Any] | None = None  # that the caller has seen
        self._taken_back = say("The server has taken its question back.")
        self.work = asyncio.create_task(work(self))
        self.work.add_done_callback(self._ended)

    def progress(self, progress: Progress) -> None:
        if self._steps.qsize() < _MAX_UNREAD:
            self._steps.put_nowait(Step(self.id, progress=progress))

    def visit(self, url: str) -> None:
        self._steps.put_nowait(Step(self.id, visit=url))

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        if (inquiry := Inquiry.of(request)) is None:
            return {"action": "cancel"}
        step: Step[Any] = Step(self.id, inquiry=inquiry)
        self._replies[id(step)] = asyncio.get_running_loop().create_future()
        self._steps.put_nowait(step)
        try:
            return await self._replies[id(step)]
        except asyncio.CancelledError:
            self.progress(Progress(0, message=self._taken_back))
            raise
        finally:
            del self._replies[id(step)]

    @property
    def unanswered(self) -> Step[Any] | None:
        reply = self._replies.get(id(self._last))
        return self._last if reply and not reply.done() else None

    def answer(self, decision: Decision, answers: Answers) -> None:
        """Only ever the question that the caller has seen."""
        if (step := self.unanswered) and step.inquiry:
            self._replies[id(step)].set_result(step.inquiry.reply(decision, answers))

    async def next(self) -> Step[Any]:
        step = self._last = self.unanswered or await self._steps.get()
        if step is None and self.work.cancelled():
            raise _not_waiting(self.id)
        return step or Step(self.id, self.work.result())

    def _ended(self, work: asyncio.Task[Any]) -> None:
        if not work.cancelled():
            work.exception()  # Else asyncio would log one that nobody came for.
        self._steps.put_nowait(None)


class Exchanges:
    def __init__(self, config: ConfigFile) -> None:
        self._config = config
        self._waiting: dict[str, Exchange] = {}

    async def start(
        self, caller: Caller, work: Callable[[Listener], Coroutine[Any, Any, T]]
    ) -> Step[T]:
        return await self._advance(Exchange(caller.name, work))

    @operation("mcp.continue", Role.OPERATOR, for_agents=True, audited=False)
    async def proceed(
        self,
        caller: Caller,
        *,
        id: str,
        decision: Decision | None = None,
        answers: Answers | None = None,
    ) -> Step[Any]:
        """Get a request's next step, after answering its question if it has asked one."""
        exchange = self._find(caller, id)
        if decision:
            exchange.answer(decision, answers or {})
        self._withdraw(exchange)
        return await self._advance(exchange)

    @operation("mcp.cancel", Role.OPERATOR, for_agents=True, audited=False)
    async def cancel(self, caller: Caller, *, id: str) -> None:
        """Give up a request that is waiting to be continued."""
        self._drop(self._find(caller, id))

    async def _advance(self, exchange: Exchange) -> Step[Any]:
        try:
            step = await exchange.next()
        except asyncio.CancelledError:
            exchange.work.cancel()
            raise
        if step.result is None:
            seconds = self._config.last_good().interaction_timeout_seconds
            exchange.expiry = asyncio.get_running_loop().call_later(seconds, self._drop, exchange)
            self._waiting[exchange.id] = exchange
        return step

    def _find(self, caller: Caller, id: str) -> Exchange:
        exchange = self._waiting.get(id)
        if exchange is None or exchange.owner != caller.name:
            raise _not_waiting(id)
        return exchange

    def _withdraw(self, exchange: Exchange) -> None:
        del self._waiting[exchange.id]
        if exchange.expiry:
            exchange.expiry.cancel()

    def _drop(self, exchange: Exchange) -> None:
        self._withdraw(exchange)
        exchange.work.cancel()


def _not_waiting(id: str) -> KitelineError:
    return KitelineError(
        Code.NOT_FOUND,
        say("{id} is not waiting: it has ended, or timed out, or the hub has restarted.", id=id),
        say("Make the call again."),
    )
