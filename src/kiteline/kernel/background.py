"""Tasks that nobody awaits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)


class Background:
    """Keeps tasks alive, reports their failures, and cancels them together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def wait(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            task.get_loop().call_exception_handler(
                {"message": "A background task failed", "exception": error, "task": task}
            )


class Lanes:
    """At most one task for each key. One that is woken while it runs is run again."""

    def __init__(self, serve: Callable[[str], Awaitable[None]]) -> None:
        self._serve = serve
        self._woken: dict[str, bool] = {}
        self._tasks = Background()

    def wake(self, key: str) -> None:
        if key not in self._woken:
            self._tasks.start(self._run(key))
        self._woken[key] = True

    async def _run(self, key: str) -> None:
        while self._woken[key]:
            self._woken[key] = False
            try:
                await self._serve(key)
            except Exception:  # Its work is stored, so a full disk only delays it.
                log.exception("Stored work failed; trying again")
                await asyncio.sleep(5)
                self._woken[key] = True
        del self._woken[key]


class Signal:
    """Wakes all who wait. Take `next` before looking, and nothing slips by."""

    def __init__(self) -> None:
        self.next = asyncio.Event()

    def fire(self) -> None:
        self.next.set()
        self.next = asyncio.Event()


async def within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
