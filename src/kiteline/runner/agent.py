"""One agent process, spoken to in ACP."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import msgspec

from kiteline import __version__
from kiteline.kernel import jsonrpc
from kiteline.kernel.jsonrpc import RpcError
from kiteline.runner import acp
from kiteline.runner.mail import Setup, plain_name, server_arguments
from kiteline.sandbox.plan import COMMAND
from kiteline.sandbox.running import Sandbox, describe_exit

T = TypeVar("T")

MAX_MESSAGE = 64 << 20
_EXIT_GRACE = 2.5
_STEER_LIMIT = 15


class AgentGone(Exception):
    pass


class Listener(Protocol):
    def on_update(self, update: dict[str, Any]) -> None: ...
    def on_request(self, method: str, params: Any) -> Awaitable[object]: ...
    def on_read(self, junk: int) -> None:
        """After each read, with the count of bytes in it that were not ACP."""


class Agent:
    def __init__(self, setup: Setup, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.listener: Listener | None = None
        self.session_id = ""
        self.can_steer = False
        self._setup = setup
        self._replaying = False
        self._unsent: list[bytes] = []
        self._writer: asyncio.StreamWriter | None = None
        self._peer = jsonrpc.Peer(self._send, self._notified, self._requested)
        self._life = asyncio.create_task(self._live())

    @property
    def alive(self) -> bool:
        return not self._life.done()

    async def open(self, resume: str | None) -> str | None:
        """Start a session, or resume one. Returns why it could not be resumed, if so."""
        greeting = await self._call(
            "initialize",
            acp.Greeting,
            protocolVersion=acp.VERSION,
            clientCapabilities={"elicitation": {"form": {}}},
            clientInfo={"name": "kiteline", "version": __version__},
        )
        if greeting.protocol_version != acp.VERSION:
            raise RpcError(0, f"it speaks ACP {greeting.protocol_version}, not {acp.VERSION}")
        match greeting.meta:
            case {"steering": {"supported": True}}:
                self.can_steer = True
        command = f"{self._setup.plan.env['HOME']}/{COMMAND}"
        servers = [
            {
                "name": plain_name(name),
                "command": command,
                "args": server_arguments(name),
                "env": [],
            }
            for name in self._setup.servers
        ]
        where: dict[str, Any] = {"cwd": self._setup.plan.workspace, "mcpServers": servers}
        if meta := self._setup.dialect.session_meta:
            where["_meta"] = meta
        session = failure = None
        if resume:
            try:
                session = await self._resume(greeting.agent_capabilities, resume, where)
            except RpcError as error:
                failure = str(error)
        if session is None:
            session, resume = await self._call("session/new", acp.OpenedSession, **where), None
        self.session_id = resume or session.session_id or ""
        await self._configure(session)
        return failure

    async def prompt(self, text: str) -> acp.PromptResult:
        return await self._call("session/prompt", acp.PromptResult, **self._saying(text))

    async def inject(self, text: str) -> bool:
        """Steer natively. False if the agent did not take the text into its running turn."""
        meta = {"steering": {"idleBehavior": "promptRequired"}}
        with suppress(RpcError, AgentGone, TimeoutError):
            steering = self._call("_session/steering", dict, _meta=meta, **self._saying(text))
            result = await asyncio.wait_for(steering, _STEER_LIMIT)
            return bool(result.get("outcome") == "injected")
        return False

    def cancel(self) -> None:
        self._peer.notify("session/cancel", {"sessionId": self.session_id})

    async def stop(self) -> None:
        """Give it a moment to save its session, then end it."""
        if self.alive and self._writer:
            self.sandbox.end_leftovers()
            with suppress(OSError):
                self._writer.write_eof()
            await asyncio.wait([self._life], timeout=_EXIT_GRACE)
        await self.kill()

    async def kill(self) -> None:
        self.sandbox.kill()
        await asyncio.shield(self._life)

    async def _resume(
        self, able: acp.Capabilities, session_id: str, where: dict[str, Any]
    ) -> acp.OpenedSession:
        resumes = (able.session_capabilities or {}).get("resume") is not None
        if not (resumes or able.load_session):
            raise RpcError(0, "it cannot resume sessions")
        self._replaying = True
        try:
            method = "session/resume" if resumes else "session/load"
            return await self._call(method, acp.OpenedSession, sessionId=session_id, **where)
        finally:
            self._replaying = False

    async def _configure(self, session: acp.OpenedSession) -> None:
        dialect = self._setup.dialect
        if dialect.mode:
            await self._call(
                "session/set_mode", dict, sessionId=self.session_id, modeId=dialect.mode
            )
        if dialect.model:
            option = next((o for o in session.config_options or () if o.category == "model"), None)
            if option is None:
                raise RpcError(0, "it offers no choice of model, so leave out --model")
            choice = {"configId": option.id, "value": dialect.model}
            await self._call("session/set_config_option", dict, sessionId=self.session_id, **choice)

    def _saying(self, text: str) -> dict[str, object]:
        return {"sessionId": self.session_id, "prompt": [{"type": "text", "text": text}]}

    async def _call(self, method: str, shape: type[T], /, **params: object) -> T:
        try:
            return msgspec.convert(await self._peer.request(method, params) or {}, shape)
        except msgspec.ValidationError as error:
            raise RpcError(0, f"its answer to {method} is not ACP: {error}") from None

    def _send(self, message: bytes) -> None:
        if self._writer is None:
            self._unsent.append(message + b"\n")
        elif not self._writer.is_closing():
            with suppress(RuntimeError):  # It has been told to stop.
                self._writer.write(message + b"\n")

    def _notified(self, method: str, params: Any) -> None:
        if method == "session/update" and self.listener and not self._replaying:
            match params:
                case {"update": dict(update)}:
                    self.listener.on_update(update)

    def _requested(self, method: str, params: Any) -> Awaitable[object]:
        if self.listener is None:
            raise RpcError(jsonrpc.REQUEST_CANCELLED, "No turn is running")
        return self.listener.on_request(method, params)

    async def _live(self) -> None:
        reader, self._writer = await asyncio.open_connection(sock=self.sandbox.stdio)
        self._writer.write(b"".join(self._unsent))
        cause = None
        try:
            with suppress(ConnectionError):
                cause = await self._read(reader)
            if cause is None:  # Its output has closed, so it is about to exit, or useless.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.sandbox.wait(), _EXIT_GRACE)
        finally:
            self._writer.close()
            self.sandbox.kill()
            ending = describe_exit(await self.sandbox.wait())
            self._peer.close(AgentGone(cause or ending))

    async def _read(self, reader: asyncio.StreamReader) -> str | None:
        partial = bytearray()
        while data := await reader.read(1 << 18):
            junk = 0
            partial += data
            if b"\n" in data:
                *lines, rest = bytes(partial).split(b"\n")
                partial[:] = rest
                for line in lines:
                    if message := jsonrpc.parse(line):
                        self._peer.receive(message)
                    else:
                        junk += len(line) + 1
            if len(partial) > MAX_MESSAGE:
                return f"sent a message of over {MAX_MESSAGE >> 20} MiB"
            if self.listener:
                self.listener.on_read(junk)
        return None
