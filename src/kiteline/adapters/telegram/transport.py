"""The library's requests over aiohttp, which takes a fraction of its own client's time for each."""

import io
import re
from functools import cached_property
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from telegram.error import NetworkError
from telegram.request import BaseRequest, RequestData

_READ_SECONDS = 30  # Giving up early on a message that did arrive would double it.


class Transport(BaseRequest):
    def __init__(self, api_url: str) -> None:
        api = urlsplit(api_url)
        self._proxy = None if proxy_bypass(api.netloc) else getproxies().get(api.scheme)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(proxy=self._proxy)

    @property
    def read_timeout(self) -> float:
        return _READ_SECONDS

    async def initialize(self) -> None:
        """The first request opens the session."""

    async def shutdown(self) -> None:
        await self._session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        seconds = read_timeout if isinstance(read_timeout, int | float) else _READ_SECONDS
        timeout = aiohttp.ClientTimeout(total=600, connect=10, sock_read=seconds)
        form = _form(request_data) if request_data else None
        try:
            async with self._session.request(method, url, data=form, timeout=timeout) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as failure:
            raise NetworkError(str(failure) or "no answer in time") from None


def _form(request: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(request.json_parameters, quote_fields=False)
    for field, (name, content, kind) in request.multipart_data.items():
        stream = io.BytesIO(content) if isinstance(content, bytes) else content
        form.add_field(field, stream, filename=re.sub(r"[\x00-\x1f]", " ", name), content_type=kind)
    return form
