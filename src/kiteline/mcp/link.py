"""The hub's side of the connector: starting it when it is needed, and letting it go when not."""

import asyncio
import os
from collections.abc import Awaitable
from typing import Any, Protocol

import msgspec

from kiteline import home, ignition
from kiteline.config import ConfigFile
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.jsonrpc import RpcError
from kiteline.kernel.wording import say
from kiteline.mcp.credentials import Credentials
from kiteline.mcp.protocol import FAILED, Failed, Failure, Line, Order, Progress

_CLOSING_SECONDS = 8


class Listener(Protocol):
    """Whoever is waiting for a call."""

    def progress(self, progress: Progress) -> None: ...

    def visit(self, url: str) -> None:
        """A person has to sign in there."""

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """An elicitation and its result, as MCP has them."""


class Connector:
    def __init__(self, config: ConfigFile, credentials: Credentials) -> None:
        self._config = config
        self._credentials = credentials
        self._line: Line | None = None
        self._listeners: dict[str, Listener] = {}
        self._requests = 0
        self._life: asyncio.Task[None] | None = None
        self._idle: asyncio.TimerHandle | None = None

    @property
    def idle_seconds(self) -> float:
        return self._config.last_good().idle_timeout_seconds

    def adopt(self, descriptor: int, pid: int | None = None) -> Line:
        """A connector that has been started. It is reaped if it is this process's child."""
        line = self._line = Line(self._notified, self._requested)
        self._life = asyncio.create_task(self._live(line, descriptor, pid))
        self._rest()
        return line

    async def carry_out(self, order: Order, listener: Listener) -> Any:
        """Raises Failed if it is the server that failed."""
        self._listeners[order.id] = listener
        try:
            return await self.request("order", order, exact=not order.method.endswith("/list"))
        finally:
            del self._listeners[order.id]

    async def disconnect(self, server: str) -> bool:
        return bool(self._line and await self.request("disconnect", server))

    async def request(self, method: str, params: object, *, exact: bool = False) -> Any:
        if self._line is None:
            await self.close()  # The last may still be ending a session that a server has one of.
        line = self._line or self.adopt(*ignition.start_connector())
        self._requests += 1
        try:
            return await line.request(method, params, exact=exact)
        except (RpcError, ConnectionError) as error:
            if isinstance(error, RpcError) and error.fault.code == FAILED:
                raise Failed(msgspec.convert(error.fault.data, Failure)) from None
            raise KitelineError(
                Code.COMMAND_FAILED,
                say("The hub's connection to MCP servers broke off. The call may have run."),
                say("See {path}.", path=os.path.abspath(home.LOG)),
                stderr=str(error),
            ) from None
        finally:
            self._requests -= 1
            self._rest()

    async def close(self) -> None:
        """Returns once the sessions are closed and the servers' processes are gone."""
        if self._line:
            self._line.hang_up()
        if self._life and not self._life.done():
            await asyncio.wait([self._life], timeout=_CLOSING_SECONDS)

    async def _live(self, line: Line, descriptor: int, pid: int | None) -> None:
        try:
            await line.serve(descriptor)
        finally:
            if self._line is line:
                self._line = None
        if pid:
            await asyncio.to_thread(os.waitpid, pid, 0)

    def _rest(self) -> None:
        def let_go() -> None:
            if self._line and not self._requests:
                self._line.hang_up()
                self._line = None

        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(self.idle_seconds, let_go)

    def _notified(self, method: str, params: Any) -> None:
        if listener := self._listeners.get(params[0]):
            if method == "visit":
                listener.visit(params[1])
            else:
                listener.progress(msgspec.convert(params[1], Progress))

    def _requested(self, method: str, params: Any) -> Awaitable[object]:
        if method == "token.get":
            return self._credentials.token(*params)
        if method == "token.swap":
            return self._credentials.swap_token(*params)
        return self._ask(*params)

    async def _ask(self, order: str, request: dict[str, Any]) -> object:
        listener = self._listeners.get(order)
        return await listener.ask(request) if listener else {"action": "cancel"}
