"""Turns one turn's ACP updates into happenings. No I/O.

However an agent repeats or omits updates, each call yields one `tool_call` and one `tool_result`.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from kiteline.changes.tracing import Window
from kiteline.runner import acp
from kiteline.runner.calls import Call
from kiteline.runner.mail import CHAT_SERVER, Dialect
from kiteline.runner.vocabulary import (
    AnyHappening,
    Planned,
    Text,
    TextDelta,
    Thinking,
    ThinkingDelta,
    ToolCall,
    ToolResult,
)

REFUSED = "Not allowed."

_NEWS_DELAY_NS = 100_000_000  # A call that does not ask is under way before word of it arrives.
_SPEECH = "agent_message_chunk"
_THOUGHT = "agent_thought_chunk"


class Transcript:
    def __init__(
        self,
        turn: int,
        dialect: Dialect,
        emit: Callable[[AnyHappening], None],
        servers: Sequence[str] = (),
    ) -> None:
        self._servers = servers
        self._turn = turn
        self._dialect = dialect
        self._emit = emit
        self._open: dict[str, Call] = {}
        self._announced: set[str] = set()
        self._closed: set[str] = set()
        self._message: tuple[str, str | None] = (_SPEECH, None)
        self._fragments: list[str] = []
        self._said: list[str] = []
        self._step = 1
        self._has_result = False
        self.windows: list[Window] = []  # when each call that could write was running

    def take(self, update: dict[str, Any]) -> None:
        with suppress(msgspec.ValidationError):  # A malformed update is not worth the turn.
            kind = update.get("sessionUpdate")
            if kind in (_SPEECH, _THOUGHT):
                chunk = msgspec.convert(update, acp.Chunk)
                if self._message != (kind, chunk.message_id):
                    self.end_message()
                    self._message = (kind, chunk.message_id)
                self._fragments.append(chunk.content.as_text())
            elif kind in ("tool_call", "tool_call_update"):
                self._advance(msgspec.convert(update, acp.ToolUpdate))
            elif kind == "plan":
                self.end_message()
                self._emit(Planned(self._turn, msgspec.convert(update, acp.PlanUpdate).entries))

    def flush(self) -> None:
        """Pass on the fragments so far. Those that arrived together go as one."""
        if text := "".join(self._fragments):
            self._said.append(text)
            self._emit(
                (TextDelta if self._message[0] == _SPEECH else ThinkingDelta)(
                    self._turn, self._speaking(), text
                )
            )
        self._fragments.clear()

    def end_message(self) -> None:
        self.flush()
        if text := "".join(self._said):
            self._said.clear()
            self._emit(
                (Text if self._message[0] == _SPEECH else Thinking)(
                    self._turn, self._speaking(), text
                )
            )

    def requested(self, update: acp.ToolUpdate) -> Call:
        """The call that a permission request is about, with all that is known of it."""
        self._closed.discard(update.tool_call_id)  # Some models use an id again.
        call = self._merge(update)
        self._announce(call)
        return call

    def goes_through_hub(self, call: Call) -> bool:
        """The hub decides on such a call, so asking here would only double that."""
        return any(map(call.is_to, self._servers))

    def _is_recorded_by_hub(self, call: Call) -> bool:
        if call.id.startswith(f"mcp_startup.{CHAT_SERVER}."):
            return True  # Codex complains, as of a failed call, that it knows this server already.
        return self.goes_through_hub(call) and not call.is_to(CHAT_SERVER)

    def allowed(self, call: Call) -> None:
        call.allowed_at = time.time_ns()

    def refused(self, call: Call) -> None:
        call.started_at = None
        self._close(call, ok=False, text=REFUSED)

    def end(self) -> None:
        self.end_message()
        for call in list(self._open.values()):
            self._close(call, ok=False, text="The call did not finish.")

    def _speaking(self) -> int:
        self._step += self._has_result
        self._has_result = False
        return self._step

    def _advance(self, update: acp.ToolUpdate) -> None:
        if update.tool_call_id in self._closed:
            return
        call = self._merge(update)
        if call.is_over:
            self._close(call, ok=call.status == "completed", text=call.output)
        elif call.status == "in_progress" and (call.arguments or call.paths):
            self._announce(call)

    def _merge(self, update: acp.ToolUpdate) -> Call:
        call_id = update.tool_call_id
        if call_id not in self._open:
            self._open[call_id] = Call(call_id, self._dialect, time.time_ns() - _NEWS_DELAY_NS)
        call = self._open[call_id]
        call.merge(update)
        return call

    def _announce(self, call: Call) -> None:
        self.end_message()
        if call.id not in self._announced and not self._is_recorded_by_hub(call):
            self._announced.add(call.id)
            title = call.paths[0] if call.tool in ("read", "edit") and call.paths else call.title
            self._emit(
                ToolCall(self._turn, self._speaking(), call.id, call.tool, title, call.arguments)
            )

    def _close(self, call: Call, *, ok: bool, text: str) -> None:
        if self._open.pop(call.id, None):
            self._announce(call)
            self._announced.discard(call.id)
            self._closed.add(call.id)
            if call.started_at and call.tool not in ("read", "fetch"):
                paths = tuple(call.paths) if call.tool == "edit" and call.paths else None
                start = call.allowed_at or call.started_at
                self.windows.append(Window(start, time.time_ns(), bool(call.allowed_at), paths))
            self._has_result = True
            if not self._is_recorded_by_hub(call):
                self._emit(ToolResult(self._turn, self._step, call.id, ok, text))
