"""Kiteline as an ACP agent: an editor gets any agent, with the sandbox and the record.

A session is a conversation, and its id is the conversation's key.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from kiteline import __version__
from kiteline.doors import acp_updates
from kiteline.kernel.background import Background
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, Peer, RpcError
from kiteline.kernel.operations import Client
from kiteline.kernel.shapes import Shape
from kiteline.runner import acp
from kiteline.runner.vocabulary import Interaction, Resolved
from kiteline.tasks.control import Control
from kiteline.tasks.interactions import Interactions
from kiteline.tasks.opening import Opening
from kiteline.tasks.records import happening_of
from kiteline.tasks.reports import Report
from kiteline.tasks.submission import Receipt, Submission
from kiteline.tasks.watching import Watching

_GREETING = {
    "protocolVersion": acp.VERSION,
    "agentInfo": {"name": "kiteline", "title": "Kiteline", "version": __version__},
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"embeddedContext": True},
        "sessionCapabilities": {"resume": {}, "close": {}},
    },
    "authMethods": [],
}
_STOP_REASONS = {
    "completed": "end_turn",
    "aborted": "cancelled",
    "blocked": "refusal",
    "max-tokens": "max_tokens",
}


class Params(Shape, frozen=True):
    session_id: str = ""
    cwd: str | None = None
    prompt: list[dict[str, Any]] = []
    client_capabilities: Any = None


class AcpAgent:
    def __init__(
        self,
        client: Client,
        peer: Peer,
        drain: Callable[[], Awaitable[None]],
        terms: dict[str, Any],
    ) -> None:
        """`terms` are parameters for every submit."""
        self._client = client
        self._peer = peer
        self._drain = drain
        self._terms = terms
        self._takes_forms = False
        self._cancelled: dict[str, asyncio.Event] = {}

    def notified(self, method: str, params: Any) -> None:
        match method, params:
            case "session/cancel", {"sessionId": str(key)} if key in self._cancelled:
                self._cancelled[key].set()

    async def answer(self, method: str, params: Any) -> object:
        try:
            return await self._answer(method, msgspec.convert(params or {}, Params))
        except msgspec.ValidationError as error:
            raise RpcError(INVALID_PARAMS, str(error)) from None
        except KitelineError as error:
            code = {Code.BAD_PARAMS: INVALID_PARAMS, Code.NOT_FOUND: -32002}.get(
                error.code, INTERNAL_ERROR
            )
            raise RpcError(code, str(error)) from None

    async def _answer(self, method: str, params: Params) -> object:
        key = params.session_id
        match method:
            case "initialize":
                match params.client_capabilities:
                    case {"elicitation": {"form": dict()}}:
                        self._takes_forms = True
                return _GREETING
            case "session/new":
                key = f"acp-{os.urandom(6).hex()}"
                chosen = {name: self._terms.get(name) for name in ("agent", "env")}
                await self._client.call(
                    Opening.open, conversation_key=key, cwd=params.cwd, **chosen
                )
                return {"sessionId": key}
            case "session/load" | "session/resume":
                known = await self._client.call(Watching.show, conversation_key=key)
                for turn in range(1, known.turn + 1) if method == "session/load" else ():
                    with suppress(KitelineError):  # It has not ended.
                        self._update(key, *acp_updates.history(await self._report(key, turn)))
                return {}
            case "session/close":
                await self._client.call(Control.close, conversation_key=key)
                return {}
            case "session/prompt":
                return await self._prompt(key, acp_updates.text_of(params.prompt))
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    async def _prompt(self, key: str, text: str) -> object:
        cancelled = self._cancelled[key] = asyncio.Event()
        await self._client.call(Watching.show, conversation_key=key)
        receipt = await self._client.call(
            Submission.submit, conversation_key=key, text=text, **self._terms
        )

        async def abort_when_cancelled() -> None:
            await cancelled.wait()
            await self._client.call(Control.abort, conversation_key=key, turn=receipt.turn)

        background = Background()
        background.start(abort_when_cancelled())
        background.start(self._client.call(Interactions.attend, conversation_key=key))
        try:
            await self._follow(receipt, background)
        finally:
            background.cancel()
        report = await self._report(key, receipt.turn)
        self._update(key, *acp_updates.findings(report))
        if cancelled.is_set():
            return {"stopReason": "cancelled"}
        if report.reason.kind in _STOP_REASONS:
            return {"stopReason": _STOP_REASONS[report.reason.kind]}
        raise RpcError(INTERNAL_ERROR, report.reason.message or report.reason.kind)

    async def _follow(self, receipt: Receipt, background: Background) -> None:
        key, since, ended = receipt.conversation_key, receipt.last_seq, False
        asking: dict[str, asyncio.Task[None]] = {}
        while not ended:
            progress = await self._client.call(
                Watching.watch, conversation_key=key, turn=receipt.turn, since=since, wait=True
            )
            since, ended = progress.cursor, progress.ended
            for happening in map(happening_of, progress.events):
                self._update(key, *acp_updates.of_happening(happening))
                if isinstance(happening, Resolved) and happening.id in asking:
                    asking[happening.id].cancel()
            for asked in progress.waiting:
                if asked.id not in asking:
                    asking[asked.id] = background.start(self._ask(key, asked))
            await self._drain()

    async def _ask(self, key: str, asked: Interaction) -> None:
        response: dict[str, Any] = {"decision": "deny"}
        with suppress(RpcError):
            if asked.kind != "question":
                request = {"sessionId": key, **acp_updates.permission_request(asked)}
                response = acp_updates.decision_in(
                    await self._peer.request("session/request_permission", request)
                )
            elif self._takes_forms:
                request = {"sessionId": key, **acp_updates.form(asked)}
                response = acp_updates.answers_in(
                    await self._peer.request("elicitation/create", request)
                )
        for attempt in (response, {"decision": "deny"}):  # An answer that does not fit is none.
            with suppress(KitelineError):
                await self._client.call(Interactions.respond, interaction_id=asked.id, **attempt)
                return

    async def _report(self, key: str, turn: int) -> Report:
        return await self._client.call(Watching.report, conversation_key=key, turn=turn)

    def _update(self, key: str, *updates: dict[str, Any]) -> None:
        for update in updates:
            self._peer.notify("session/update", {"sessionId": key, "update": update})
