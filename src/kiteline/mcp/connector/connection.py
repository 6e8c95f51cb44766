"""A live connection to one server, through the SDK's client."""

import asyncio
import contextvars
import re
from typing import Any, Protocol

import anyio
import mcp_types as types
from mcp.client import Client, ClientRequestContext, MCPMessage, SendNext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from kiteline import __version__
from kiteline.mcp.connector import failures, requests
from kiteline.mcp.connector.job import Job
from kiteline.mcp.connector.transports import Transports
from kiteline.mcp.protocol import Failed, Failure, Greeting, Line, Target, Way

_CLOSING_SECONDS = 6
_WRONG_WAY = (None, 400, 404, 405, 406)  # HTTP statuses after which another way may work
# For a session that it has lost, a server should send 404. The official examples send 400.
_NO_SESSION = re.compile("session|not initiali", re.IGNORECASE)


class SessionLost(Exception):
    def __init__(self, failed: Failed) -> None:
        self.failed = failed


class Callers(Protocol):
    def current(self) -> Job | None: ...
    async def ask(self, request: dict[str, Any]) -> Any: ...


class Connection:
    greeting: Greeting

    def __init__(self, target: Target, callers: Callers, hub: Line) -> None:
        self._target = target
        self._callers = callers
        self._ending = asyncio.Event()
        self._transports = Transports(target, hub, callers.current, lambda: self._ending.set())
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._scope = anyio.CancelScope()
        self.is_open = False

    def serves(self, job: Job) -> bool:
        return self.is_open and not self._ending.is_set() and job.order.target == self._target

    async def open(self, job: Job) -> None:
        # The SDK's task groups have to be left by the task that entered them.
        self._life = asyncio.create_task(self._live(job), context=contextvars.Context())
        try:
            await self._client
        finally:
            if self._client.cancelled():
                self._scope.cancel()

    def end(self) -> None:
        self._ending.set()
        grace = _CLOSING_SECONDS if self.is_open else 0
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + grace)

    async def close(self) -> None:
        self.end()
        await asyncio.wait([self._life])

    async def send(self, job: Job) -> Any:
        client = self._client.result()
        try:
            return await requests.send(client, job, self.greeting)
        except Exception as error:
            failure = failures.explain(error, job)
        if failure.kind in ("closed", "unreachable") and (
            self.greeting.way != "stateless" or self._ending.is_set()
        ):
            await self.close()  # Only then has the server said all that it will.
            failure = replace(failure, stderr=self._transports.stderr)
        elif not job.was_answered and await self._is_forgotten(job, failure):
            self.end()
            raise SessionLost(Failed(failure))
        raise Failed(failure)

    async def _is_forgotten(self, job: Job, failure: Failure) -> bool:
        """Whether it is the session that was refused, and not the call: a ping fares the same."""
        blames_session = failure.status == 400 and _NO_SESSION.search(failure.detail)
        if not (self._transports.has_session and (failure.status == 404 or blames_session)):
            return False
        job.answered(None)
        try:
            await self._client.result().session.send_ping()
        except Exception as error:
            return failures.explain(error, job) == failure
        return False

    async def _live(self, opener: Job) -> None:
        found: list[Failure] = []
        with self._scope:
            for way in _ways(self._target, opener.order.way):
                self._ending = asyncio.Event()
                opener.answered(None)
                try:
                    await self._hold(way)
                except Exception as error:
                    found.append(failures.explain(error, opener))
                if self._client.done() or not _may_be_wrong_way(found[-1]):
                    break
        self.is_open = False
        if not self._client.done():
            telling = [failure for failure in found if not _may_be_wrong_way(failure)]
            failure = (telling or found or [Failure("closed")])[0]
            self._client.set_exception(Failed(replace(failure, stderr=self._transports.stderr)))

    async def _hold(self, way: Way) -> None:
        async with Client(
            self._transports.open(way),
            mode="auto" if way == "stateless" else "legacy",
            client_info=types.Implementation(name="kiteline", version=__version__),
            elicitation_callback=self._elicit,
            validate_tool_results=False,
            middleware=[self._intercept],
        ) as client:
            if way != "sse":
                modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                way = "stateless" if modern else "handshake"
            about = _plain(client.server_info) if client.server_info else None
            self.greeting = Greeting(way, client.protocol_version, about, client.instructions)
            self.is_open = True
            self._client.set_result(client)
            await self._ending.wait()

    async def _intercept(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        job = self._callers.current() if self.is_open else None
        return await (requests.intercept(job, message, call_next) if job else call_next(message))

    async def _elicit(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        if (answer := await self._callers.ask(_plain(params))) is None:
            message = "Kiteline cannot tell which call this question is about. Make the call again."
            return types.ErrorData(code=types.INVALID_REQUEST, message=message)
        return types.ElicitResult.model_validate(answer)


def _ways(target: Target, known: Way | None) -> list[Way]:
    """`stateless` probes, and falls back to a handshake itself, unless the probe was fatal."""
    ways: list[Way] = ["stateless", "sse" if target.url else "handshake"]
    if known and (target.url or known != "sse"):
        ways.insert(0, known)
    return list(dict.fromkeys(ways))


def _may_be_wrong_way(failure: Failure) -> bool:
    return failure.kind in ("closed", "refused") and failure.status in _WRONG_WAY


def _plain(model: types.Implementation | types.ElicitRequestParams) -> dict[str, Any]:
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)
