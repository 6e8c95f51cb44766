"""One request to the homeserver, and what its failure means.

nio builds and sends each request, but its handling of responses is left out: that reads a download
of any size, and takes a proxy's error page for the file.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

import aiohttp
import msgspec
from nio import AsyncClient  # type: ignore[import-untyped]

from kiteline.channels.interface import Later, Never, SignedOut

T = TypeVar("T")

Request = tuple[Any, ...]  # as `nio.Api` gives it: a method, a path, and perhaps a body

# `nio.Api` would put the token in the path, from where it could reach an error or a log.
NO_TOKEN = ""

_CURABLE = ("M_RESOURCE_LIMIT_EXCEEDED", "M_CONSENT_NOT_GIVEN", "M_USER_SUSPENDED")


class Refused(Never):
    def __init__(self, reason: str, code: str) -> None:
        super().__init__(reason)
        self.code = code


class _Failure(msgspec.Struct):
    errcode: str = ""
    error: str = ""
    retry_after_ms: float | None = None


class Homeserver:
    def __init__(self, url: str, token: str) -> None:
        self._client = AsyncClient((url if "://" in url else f"https://{url}").rstrip("/"))
        self._token = token.strip()

    async def ask(self, request: Request, shape: type[T], **options: Any) -> T:
        async with self.open(request, **options) as response:
            return msgspec.json.decode(await response.read(), type=shape)

    @asynccontextmanager
    async def open(
        self, request: Request, *, content_type: str = "application/json", seconds: float = 60
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if not (self._token.isascii() and self._token.isprintable() and self._token):
            raise SignedOut("MATRIX_ACCESS_TOKEN is not an access token.")
        method, target, *body = request
        path, _, query = target.partition("?")
        query = urlencode(parse_qsl(query))  # This drops what is blank: the token.
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        try:
            response = await self._client.send(
                method, f"{path}?{query}", body[0] if body else None, headers, timeout=seconds
            )
            async with response:
                if response.status != 200:
                    raise await self._meaning(response)
                yield response
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise SignedOut("MATRIX_HOMESERVER is not an http or https address.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # Not its text or the error itself, which may hold the request's headers.
            raise Later(f"The homeserver cannot be reached: {type(error).__name__}.") from None

    async def close(self) -> None:
        await self._client.close()

    async def _meaning(self, response: aiohttp.ClientResponse) -> Exception:
        try:
            failure = msgspec.json.decode(await response.read(), type=_Failure)
        except msgspec.DecodeError:
            failure = _Failure()
        status, code = response.status, failure.errcode
        said = f"{status} {code} {failure.error}".replace(self._token, "…").strip()[:300]
        reason = f"The homeserver answered: {said}"
        if status == 401:
            return SignedOut(f"MATRIX_ACCESS_TOKEN was refused ({said}). Log in for a new one.")
        if (pause := response.headers.get("Retry-After", "")).isdecimal():
            return Later(reason, float(pause))
        if status == 429:
            return Later(reason, failure.retry_after_ms and failure.retry_after_ms / 1000)
        # With no code it is a proxy that speaks, and it knows nothing of rooms.
        if status == 413 or (400 <= status < 500 and code and code not in _CURABLE):
            return Refused(reason, code)
        return Later(reason)
