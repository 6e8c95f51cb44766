"""Passing a call on to a model's provider with the real key, and its answer back past the meter."""

import asyncio
import io
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from kiteline.egress.meter import Meter, Tokens
from kiteline.egress.providers import BEARER, Credential
from kiteline.kernel.errors import Code, KitelineError

MAX_REQUEST = 64 << 20
KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")

Pairs = Iterable[tuple[str, str]]

_LARGE = 1 << 20
_SILENCE_SECONDS = 3600  # A model may think for many minutes.
_DEAFNESS_SECONDS = 60  # A client that stops reading must not keep its hold.
_ONLY_USAGE = re.compile(rb'^data:(?=.*"choices": ?\[\]).*"usage": ?\{.*\n', re.MULTILINE)
_STATUS = {
    Code.UNAUTHORIZED: 401,
    Code.OUT_OF_CREDIT: 402,
    Code.NOT_FOUND: 404,
    Code.LIMIT: 429,
    Code.UNAVAILABLE: 502,
}


class Tab:
    """What one call is charged to. This kind is charged to nobody."""

    is_held = False  # Then its answer is read to the end, whoever is still listening.
    hides_usage = False  # The counts were asked for by the hub alone.

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.meter: Meter | None = None

    def settle(self) -> Awaitable[object] | None:
        """By the meter as it stands. Only the first time counts."""
        return None


class Forwarder:
    def __init__(self) -> None:
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=30, sock_read=_SILENCE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            # It looks in a thread at every call, which is dear where there is nothing to find.
            trust_env=any(name.lower() in ("http_proxy", "https_proxy") for name in os.environ),
        )

    async def send(
        self, method: str, credential: Credential, path: str, query: Pairs, headers: Pairs, tab: Tab
    ) -> aiohttp.ClientResponse:
        base, headers, body = URL(credential.url), [*headers], tab.body
        if key := credential.key:
            headers.append(
                (credential.header, f"Bearer {key}" if credential.header == BEARER else key)
            )
        try:
            return await self._client.request(
                method,
                (base / path).with_query([*base.query.items(), *query]),
                headers=headers,
                data=io.BytesIO(body) if len(body) > _LARGE else body or None,
                allow_redirects=False,  # A redirect would take the key elsewhere.
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unreachable(credential, error) from None


async def relay(
    request: web.Request,
    upstream: aiohttp.ClientResponse,
    credential: Credential,
    headers: Pairs,
    tab: Tab,
    count: Callable[[Tokens], None] = lambda _: None,
) -> web.StreamResponse:
    """The charge is stored before the answer's end leaves, as a turn may end the moment it has."""
    if upstream.status < 300 and upstream.content_type == "text/event-stream":
        response = web.StreamResponse(status=upstream.status, headers=headers)
        await _stream(request, upstream, response, tab, count)
        return response
    try:
        body = await upstream.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise _unreachable(credential, error) from None
    if upstream.status < 300:
        tab.meter = meter = Meter(streamed=False)
        if tokens := meter.feed(body) or meter.feed(b""):
            count(tokens)
    elif credential.key:  # Some servers quote a key they reject.
        body = body.replace(credential.key.encode(), b"[key]")
    await _settled(tab)
    return web.Response(status=upstream.status, headers=headers, body=body)


def key_of(request: web.Request) -> str:
    offered = (request.headers.get(name, "").split() for name in KEY_HEADERS)
    return next((words[-1] for words in offered if words), "")


def refusal(error: KitelineError) -> web.Response:
    """In a form that Anthropic's, OpenAI's and Google's clients all read."""
    status = _STATUS.get(error.code, 400)
    said = {"type": error.code.lower(), "code": status, "message": f"Kiteline: {error}"}
    return web.json_response({"type": "error", "error": said}, status=status)


async def _stream(
    request: web.Request,
    upstream: aiohttp.ClientResponse,
    response: web.StreamResponse,
    tab: Tab,
    count: Callable[[Tokens], None],
) -> None:
    tab.meter = meter = Meter(streamed=True)
    unfinished = b""
    with suppress(ConnectionError):
        await response.prepare(request)
    while True:
        try:
            data = await upstream.content.readany()
        except (aiohttp.ClientError, TimeoutError):
            meter.has_failed = True
            await _settled(tab)
            if request.transport:  # Ended cleanly, half an answer would pass for a whole one.
                request.transport.close()
            return
        if tokens := meter.feed(data):
            count(tokens)
        if meter.is_over:
            await _settled(tab)
        shown = data
        if tab.hides_usage:
            lines, end, unfinished = (unfinished + data).rpartition(b"\n")
            shown = _ONLY_USAGE.sub(b"", lines + end) if data else unfinished
        try:
            async with asyncio.timeout(_DEAFNESS_SECONDS if tab.is_held else None):
                await response.write(shown)
        except (ConnectionError, TimeoutError):
            if not tab.is_held:
                return
            if request.transport:
                request.transport.abort()
        if not data:
            return


async def _settled(tab: Tab) -> None:
    if stored := tab.settle():
        await asyncio.shield(stored)


def _unreachable(credential: Credential, error: Exception) -> KitelineError:
    cause = str(error) or "it timed out"
    if isinstance(error, aiohttp.ClientConnectorError) and isinstance(
        error.os_error, ConnectionError
    ):
        cause = os.strerror(error.errno or 0)
    message = f"{credential.origin} could not be reached: {cause}."
    return KitelineError(Code.UNAVAILABLE, message, "Try again.")
