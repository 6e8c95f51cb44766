"""One order being carried out: its clock, and its way back to whoever gave it."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from kiteline.kernel.background import Background
from kiteline.mcp.connector.redaction import redact
from kiteline.mcp.protocol import Failed, Failure, Line, Order, Progress


class Job:
    def __init__(self, order: Order, hub: Line) -> None:
        self.order = order
        self.secrets = set(order.target.secrets)
        self.was_answered = False  # The server has replied to it, if only with a question.
        self.refusal: int | None = None  # the status of the last HTTP request, if that failed
        self.refusal_text = ""
        self.signing_in = False
        self.reciting = False  # The next list is to be answered from the catalog.
        self.is_over = False
        self.one_question = asyncio.Lock()
        self._hub = hub
        self._ending = Failure("timeout", f"Timed out after {order.timeout_ms} ms")
        self._clock = anyio.CancelScope()
        self._questions = Background()

    @contextmanager
    def timed(self) -> Iterator[None]:
        try:
            with anyio.move_on_after(self.order.timeout_ms / 1000) as self._clock:
                yield
        finally:
            self.is_over = True
            self._questions.cancel()
        if self._clock.cancelled_caught:
            raise Failed(self._ending)

    def abort(self, failure: Failure) -> None:
        self._ending = failure
        self._clock.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The timeout is the server's. Waiting for a person, or for a turn, does not count."""
        left = self._clock.deadline - anyio.current_time()
        self._clock.deadline = math.inf
        try:
            yield
        finally:
            self._clock.deadline = anyio.current_time() + left

    def answered(self, status: int | None, text: str = "") -> None:
        self.refusal, self.refusal_text = status, " ".join(text.split())

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        if math.isfinite(progress):
            said = redact(Progress(progress, total, message), self.secrets)
            self._hub.notify("progress", [self.order.id, said])

    async def show_page(self, url: str) -> None:
        self._hub.notify("visit", [self.order.id, url])

    async def ask(self, request: dict[str, Any]) -> Any:
        """Taken back if the job ends first."""
        shown = redact(request, self.secrets if self.order.redact else ())
        asking = self._questions.start(self._hub.request("ask", [self.order.id, shown]))
        try:
            await asyncio.wait([asking])
        finally:
            asking.cancel()
        return {"action": "cancel"} if asking.cancelled() else asking.result()
