"""The SDK's three transports, set up for one server, and watched for their end."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCError

from kiteline import ignition
from kiteline.mcp.connector import oauth
from kiteline.mcp.connector.job import Job
from kiteline.mcp.protocol import MAX_RESULT, Line, Target, Way
from kiteline.sandbox.plan import inner_command

_STDERR_KEPT = 4000
_CONNECT_SECONDS = 30


class Transports:
    def __init__(
        self,
        target: Target,
        hub: Line,
        current: Callable[[], Job | None],
        on_end: Callable[[], None],
    ) -> None:
        self._target = target
        self._hub = hub
        self._current = current
        self._on_end = on_end
        self._stderr = b""
        self.has_session = False

    @property
    def stderr(self) -> str | None:
        return self._stderr.decode(errors="replace").strip() or None

    @asynccontextmanager
    async def open(self, way: Way) -> AsyncIterator[tuple[Any, Any]]:
        url = self._target.url
        transport = (
            self._sse(url) if url and way == "sse" else self._http(url) if url else self._stdio()
        )
        onward, incoming = anyio.create_memory_object_stream[SessionMessage]()
        async with transport as (source, outgoing), incoming, anyio.create_task_group() as tasks:
            tasks.start_soon(self._pass_on, source, onward, way == "stateless")
            yield incoming, outgoing
            tasks.cancel_scope.cancel()

    async def _pass_on(
        self, source: Any, onward: ObjectSendStream[SessionMessage], probing: bool
    ) -> None:
        async with onward:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for item in source:
                    if isinstance(item, SessionMessage):  # Else it is a banner, or the like.
                        reply = item.message
                        if probing and isinstance(reply, JSONRPCError) and reply.id is None:
                            break  # The SDK would wait out its probe.
                        probing = False
                        await onward.send(item)
            self._on_end()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[tuple[Any, Any]]:
        warden, *arguments = inner_command("kiteline.sandbox.warden")
        env = {k: v for k, v in ignition.inherited_environment().items() if "KITELINE" not in k}
        server = StdioServerParameters(
            command=warden,
            args=arguments + self._target.command,
            env=env | self._target.env,
            cwd=self._target.cwd,
        )
        with self._capturing_stderr() as errors:
            async with stdio_client(server, errors) as streams:
                yield streams

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[tuple[Any, Any]]:
        async with (
            self._http_client(url) as client,
            streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=MAX_RESULT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _sse(self, url: str) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        async def end_if_refused(response: httpx2.Response) -> None:
            # The SDK stops sending then, and says nothing. 401 and 403 may lead to a sign-in.
            if response.is_error and not (client.auth and response.status_code in (401, 403)):
                self._on_end()

        client = self._http_client(url)
        client.event_hooks["response"].append(end_if_refused)
        return sse_client(
            url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_RESULT
        )

    def _http_client(self, url: str) -> httpx2.AsyncClient:
        headers = httpx2.Headers(self._target.headers, encoding="utf-8")
        own_token = "Authorization" in headers
        return httpx2.AsyncClient(
            headers=headers,
            auth=None if own_token else oauth.auth(self._target, self._hub, self._current),
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            trust_env=oauth.may_use_proxy(url),
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        request = response.request
        in_session = "mcp-session-id" in request.headers
        self.has_session |= in_session
        if (job := self._current()) and (request.method == "POST" or not in_session):
            if response.is_error:
                await response.aread()
                job.answered(response.status_code, response.text[:_STDERR_KEPT])
            else:
                job.answered(None)
            job.secrets.update(request.headers.get("Authorization", "").split()[1:])

    @contextmanager
    def _capturing_stderr(self) -> Iterator[TextIO]:
        """It may quote arguments and results, so its end is kept in memory and nowhere else."""

        def read() -> None:
            with suppress(BlockingIOError):
                self._stderr = (self._stderr + os.read(source, 1 << 20))[-_STDERR_KEPT:]

        self._stderr = b""
        source, sink = os.pipe()
        os.set_blocking(source, False)
        loop = asyncio.get_running_loop()
        loop.add_reader(source, read)
        try:
            with open(sink, "w") as errors:
                yield errors
        finally:
            read()
            loop.remove_reader(source)
            os.close(source)
