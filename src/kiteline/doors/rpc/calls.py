"""The requests that one connection has in flight, each of which is answered exactly once."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from kiteline.doors.rpc import frames
from kiteline.doors.rpc.frames import Frame
from kiteline.kernel import jsonrpc
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.handshake import MAX_MESSAGE
from kiteline.kernel.jsonrpc import Fault
from kiteline.kernel.roles import Caller
from kiteline.kernel.routes import Json, Route, out_of_time

log = logging.getLogger(__name__)

MAX_IN_FLIGHT = 256
NOTIFICATION_MS = 60_000  # Nobody can cancel one, so it must end by itself.

Send = Callable[[bytes], None]

_CANCELLED = Fault(jsonrpc.REQUEST_CANCELLED, "Cancelled")


class Batch:
    """Collects responses, and sends them as one array when the last is in."""

    def __init__(self, send: Send, owed: int) -> None:
        self._send = send
        self._owed = owed
        self._responses: list[bytes] = []
        self._size = 0

    def add(self, response: bytes) -> None:
        self._size += len(response)
        if self._size > MAX_MESSAGE:
            fault = Fault(jsonrpc.OVER_LIMIT, "It was done, but its batch's results are too large.")
            response = refusal(msgspec.json.decode(response, type=Frame).id, fault)
        self._responses.append(response)
        if len(self._responses) == self._owed:
            self._send(b"[%b]" % b",".join(self._responses))


class Call:
    __slots__ = ("abandon", "deadline", "frame", "send", "timeout_ms")

    abandon: Callable[[], object]
    deadline: float

    def __init__(self, frame: Frame, send: Send, timeout_ms: float) -> None:
        self.frame = frame
        self.send = send
        self.timeout_ms = timeout_ms


class Calls:
    def __init__(self) -> None:
        self._open: set[Call] = set()
        self._room = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        # One timer, for the earliest deadline. One for each call would be a good part of its cost.
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    @property
    def is_full(self) -> bool:
        return len(self._open) >= MAX_IN_FLIGHT

    async def await_room(self) -> None:
        while self.is_full:
            self._room.clear()
            await self._room.wait()

    def forward(self, frame: Frame, route: Route, caller: Caller, send: Send) -> None:
        callee, params = route.callee, frame.params or b"{}"
        timeout_ms = frame.timeout_ms or callee.timeout_ms
        if not frame.id:
            callee.forward(route.name, params, caller, timeout_ms, None)
            return
        call = Call(frame, send, timeout_ms)
        ticket = callee.forward(route.name, params, caller, timeout_ms, partial(self._finish, call))
        call.abandon = partial(callee.cancel, ticket)
        self._track(call)

    def start(self, frame: Frame, work: Awaitable[object], send: Send) -> asyncio.Future[Any]:
        def done(task: asyncio.Future[Any]) -> None:
            if not task.cancelled():
                self._finish(call, *_outcome(task, frame.method))

        longest = math.inf if frame.id else NOTIFICATION_MS
        call = Call(frame, send, min(frame.timeout_ms or longest, longest))
        task = asyncio.ensure_future(work)
        task.add_done_callback(done)
        call.abandon = task.cancel
        self._track(call)
        return task

    def cancel(self, id: object) -> None:
        for call in [call for call in self._open if call.frame.id]:
            if jsonrpc.decode_value(bytes(call.frame.id)) == id:
                self._abort(call, _CANCELLED)

    def close(self) -> None:
        """Nobody is left to hear a result. A notification wanted none, so it goes on."""
        for call in [call for call in self._open if call.frame.id]:
            self._abort(call, _CANCELLED)
        self._set_timer()

    def _track(self, call: Call) -> None:
        self._open.add(call)
        call.deadline = self._loop.time() + call.timeout_ms / 1000
        if call.deadline < self._due:
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._due = due = min((call.deadline for call in self._open), default=math.inf)
        self._timer = self._loop.call_at(due, self._time_out) if due < math.inf else None

    def _time_out(self) -> None:
        now = max(self._due, self._loop.time())
        for call in [call for call in self._open if call.deadline <= now]:
            error = out_of_time(call.frame.method or "", int(call.timeout_ms))
            self._abort(call, jsonrpc.as_fault(error))
        self._set_timer()

    def _abort(self, call: Call, fault: Fault) -> None:
        call.abandon()
        self._finish(call, False, msgspec.json.encode(fault))

    def _finish(self, call: Call, ok: bool, body: Json) -> None:
        if call in self._open:
            if len(self._open) == MAX_IN_FLIGHT:
                self._room.set()
            self._open.remove(call)
            if call.frame.id:
                call.send(frames.response(call.frame.id, ok, body))


def refusal(id: Json, fault: Fault) -> bytes:
    return frames.response(id, False, msgspec.json.encode(fault))


def _outcome(task: asyncio.Future[Any], method: str | None) -> tuple[bool, bytes]:
    try:
        return True, msgspec.json.encode(task.result())
    except KitelineError as error:
        failure = error
    except Exception:
        log.exception("An operation failed", extra={"facts": {"method": method}})
        failure = KitelineError(
            Code.INTERNAL, "The hub failed.", "See hub.log in its state folder."
        )
    return False, msgspec.json.encode(jsonrpc.as_fault(failure))
