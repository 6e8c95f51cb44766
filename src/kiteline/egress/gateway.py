"""The sandboxes' model gateway: takes a sandbox's token, and puts the real key in its place.

It forwards only calls to a model, only during a turn, and only to the URL that the key came with.
"""

import asyncio
import re
from functools import partial
from typing import Protocol

from aiohttp import web

from kiteline.access.tokens import Access
from kiteline.config import ProviderName
from kiteline.egress import calls, forwarding
from kiteline.egress.forwarding import Forwarder, Tab
from kiteline.egress.meter import Tokens
from kiteline.egress.providers import PROVIDERS, Credential, Routes
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.roles import Caller, Role

_MODEL = r"models/\w[\w.-]*"
_CALLS = {
    "POST": re.compile(
        r"(v1\w*/)?(messages(/count_tokens)?|(chat/)?completions|responses(/compact)?|embeddings"
        rf"|{_MODEL}:(generateContent|streamGenerateContent|countTokens|embedContent))"
    ),
    "GET": re.compile(rf"(v1\w*/)?(models|{_MODEL})"),
}
_HOP_HEADERS = {
    *("host", "connection", "keep-alive", "upgrade", "te", "trailer", "expect"),
    *("transfer-encoding", "content-length", "proxy-authorization"),
}
_NOT_SENT = {*_HOP_HEADERS, *forwarding.KEY_HEADERS, "accept-encoding", "cookie"}
_NOT_RETURNED = {*_HOP_HEADERS, "content-encoding", "set-cookie", "location"}


class Turns(Protocol):
    async def routes_of(self, agent: Caller) -> Routes:
        """Raises between turns."""

    async def open_tab(self, agent: Caller, provider: ProviderName, path: str, body: bytes) -> Tab:
        """Raises if the call cannot be paid for."""

    def charge(self, agent: Caller, tokens: Tokens) -> None: ...

    def warn(self, agent: Caller, message: str) -> None: ...

    async def fail(self, agent: Caller, cause: str) -> None: ...


class Gateway:
    def __init__(self, access: Access, forwarder: Forwarder, turns: Turns) -> None:
        self._access = access
        self._forwarder = forwarder
        self._turns = turns

    def application(self) -> web.Application:
        # A compressed request goes on as it came.
        app = web.Application(
            client_max_size=forwarding.MAX_REQUEST, handler_args={"auto_decompress": False}
        )
        app.router.add_route("*", "/{provider}/{call:.*}", self._serve)
        return app

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        try:
            agent = await self._authenticate(request)
            routes, call = await self._turns.routes_of(agent), request.match_info["call"]
            name = next((name for name in routes if name == request.match_info["provider"]), None)
            allowed = _CALLS.get(request.method)
            if name is None or allowed is None or not allowed.fullmatch(call):
                message = f"{request.method} {request.path} is no call to this agent's model."
                raise KitelineError(Code.NOT_FOUND, message, "Do without it.")
            tab = Tab(await request.read())
            if not calls.is_free(request.method, call):
                tab = await self._turns.open_tab(agent, name, call, tab.body)
        except KitelineError as error:
            return forwarding.refusal(error)
        forwarded = self._forward(request, agent, name, routes[name], tab)
        return await (asyncio.shield(forwarded) if tab.is_held else forwarded)

    async def _authenticate(self, request: web.Request) -> Caller:
        token = forwarding.key_of(request) or request.query.get("key", "")
        if (caller := await self._access.authenticate(token)).role is not Role.AGENT:
            raise KitelineError(Code.UNAUTHORIZED, "That is no sandbox's token.", "Use its own.")
        return caller

    async def _forward(
        self,
        request: web.Request,
        agent: Caller,
        provider: ProviderName,
        credential: Credential,
        tab: Tab,
    ) -> web.StreamResponse:
        query = [(name, value) for name, value in request.query.items() if name != "key"]
        headers = [(k, v) for k, v in request.headers.items() if k.lower() not in _NOT_SENT]
        try:
            async with await self._forwarder.send(
                request.method, credential, request.match_info["call"], query, headers, tab
            ) as upstream:
                if upstream.status >= 429:  # Agents retry these for minutes, in silence.
                    said = f"{credential.origin} answered {upstream.status}."
                    self._turns.warn(agent, f"{said} The agent may try again.")
                if upstream.status == 401 and request.method == "POST":
                    # No retry can mend this, and some agents would go on trying for minutes.
                    variable = PROVIDERS[provider].variables[0].key
                    said = f"{credential.origin} refused the key (401)."
                    await self._turns.fail(agent, f"{said} Check {variable} in your shell.")
                kept = [
                    (k, v) for k, v in upstream.headers.items() if k.lower() not in _NOT_RETURNED
                ]
                count = partial(self._turns.charge, agent)
                return await forwarding.relay(request, upstream, credential, kept, tab, count)
        except KitelineError as error:
            self._turns.warn(agent, f"{error.message} The agent may try again.")
            return forwarding.refusal(error)
        finally:
            tab.settle()
