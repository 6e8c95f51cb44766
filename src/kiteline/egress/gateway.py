"""The model gateway: takes a sandbox's token, puts the real key in its place, and streams.

It forwards only calls to a model, only during a turn, and only to the URL that the key came with.
"""

import io
import os
import re
from typing import Protocol

import aiohttp
from aiohttp import web
from yarl import URL

from kiteline.access.tokens import Access
from kiteline.egress.meter import Meter, Tokens
from kiteline.egress.providers import BEARER, PROVIDERS, Credential, Routes
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.roles import Caller, Role

MAX_REQUEST = 64 << 20

_MODEL = r"models/\w[\w.-]*"
_CALLS = {
    "POST": re.compile(
        r"(v1\w*/)?(messages(/count_tokens)?|(chat/)?completions|responses(/compact)?|embeddings"
        rf"|{_MODEL}:(generateContent|streamGenerateContent|countTokens|embedContent))"
    ),
    "GET": re.compile(rf"(v1\w*/)?(models|{_MODEL})"),
}
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
_HOP_HEADERS = {
    *("host", "connection", "keep-alive", "upgrade", "te", "trailer", "expect"),
    *("transfer-encoding", "content-length", "proxy-authorization"),
}
_NOT_SENT = {*_HOP_HEADERS, *_KEY_HEADERS, "accept-encoding", "cookie"}
_NOT_RETURNED = {*_HOP_HEADERS, "content-encoding", "set-cookie", "location"}


class Turns(Protocol):
    async def routes_of(self, agent: Caller) -> Routes | None:
        """None between turns."""

    def charge(self, agent: Caller, tokens: Tokens) -> None: ...

    def warn(self, agent: Caller, message: str) -> None: ...

    async def fail(self, agent: Caller, cause: str) -> None: ...


class Gateway:
    def __init__(self, access: Access, turns: Turns) -> None:
        self._access = access
        self._turns = turns
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=30),  # A model may think for many minutes.
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=True,
        )

    def application(self) -> web.Application:
        # A compressed request goes on as it came.
        app = web.Application(client_max_size=MAX_REQUEST, handler_args={"auto_decompress": False})
        app.router.add_route("*", "/{provider}/{call:.*}", self._forward)
        return app

    async def _forward(self, request: web.Request) -> web.StreamResponse:
        offered = [request.headers.get(name, "").split() for name in _KEY_HEADERS]
        token = next((words[-1] for words in offered if words), request.query.get("key", ""))
        try:
            agent = await self._access.authenticate(token)
            agent.require(Role.AGENT, "Calling a model")
        except KitelineError as error:
            return _refusal(401, error.message)
        routes = await self._turns.routes_of(agent)
        if routes is None:
            return _refusal(400, "No turn is running.")
        provider, call = request.match_info["provider"], request.match_info["call"]
        name = next((name for name in routes if name == provider), None)
        allowed = _CALLS.get(request.method)
        if name is None or allowed is None or not allowed.fullmatch(call):
            return _refusal(
                404, f"{request.method} {request.path} is no call to this agent's model."
            )
        credential = routes[name]
        try:
            upstream = await self._call(request, credential, call)
        except (aiohttp.ClientError, TimeoutError) as error:
            message = f"{credential.origin} could not be reached: {_cause(error)}."
            self._turns.warn(agent, f"{message} The agent may try again.")
            return _refusal(502, message)
        if upstream.status >= 429:  # Agents retry these for minutes, in silence.
            self._turns.warn(
                agent, f"{credential.origin} answered {upstream.status}. The agent may try again."
            )
        if upstream.status == 401 and request.method == "POST":
            # No retry can mend this, and some agents would go on trying for minutes.
            variable = PROVIDERS[name].variables[0].key
            cause = f"{credential.origin} refused the key (401). Check {variable} in your shell."
            await self._turns.fail(agent, cause)
        async with upstream:
            return await self._relay(request, upstream, credential, agent)

    async def _call(
        self, request: web.Request, credential: Credential, call: str
    ) -> aiohttp.ClientResponse:
        base = URL(credential.url)
        query = [(name, value) for name, value in request.query.items() if name != "key"]
        headers = [(k, v) for k, v in request.headers.items() if k.lower() not in _NOT_SENT]
        if key := credential.key:
            headers.append(
                (credential.header, f"Bearer {key}" if credential.header == BEARER else key)
            )
        return await self._client.request(
            request.method,
            (base / call).with_query([*base.query.items(), *query]),
            headers=headers,
            data=io.BytesIO(await request.read()) if request.body_exists else None,
            allow_redirects=False,  # A redirect would take the key elsewhere.
        )

    async def _relay(
        self,
        request: web.Request,
        upstream: aiohttp.ClientResponse,
        credential: Credential,
        agent: Caller,
    ) -> web.StreamResponse:
        headers = [(k, v) for k, v in upstream.headers.items() if k.lower() not in _NOT_RETURNED]
        response = web.StreamResponse(status=upstream.status, headers=headers)
        meter = Meter(streamed=upstream.content_type == "text/event-stream")
        try:
            await response.prepare(request)
            if upstream.status >= 300 and credential.key:  # Some servers quote a key they reject.
                body = await upstream.read()
                await response.write(body.replace(credential.key.encode(), b"[key]"))
            while True:
                data = await upstream.content.readany()
                # Charged first: the agent may end its turn the moment it has these bytes.
                if tokens := meter.feed(data):
                    self._turns.charge(agent, tokens)
                if not data:
                    break
                await response.write(data)
        except (aiohttp.ClientError, ConnectionError):
            # Ended cleanly, half an answer would pass for a whole one.
            if request.transport:
                request.transport.close()
        return response


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorError) and isinstance(
        error.os_error, ConnectionError
    ):
        return os.strerror(error.errno or 0)
    return str(error) or "it timed out"


def _refusal(status: int, message: str) -> web.Response:
    """In a form that Anthropic's, OpenAI's and Google's clients all read."""
    error = {"type": "kiteline_gateway", "code": status, "message": f"Kiteline: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)
