"""One Socket Mode connection, whose envelopes are taken in order and whose end is seen at once.

By itself, the library handles each envelope in a task of its own and reconnects in silence. That
would reorder messages, and hide the gaps that have to be filled from the history.
"""

import asyncio
import json

from aiohttp import WSMsgType
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient

from kiteline.adapters.slack import failures

_PING_SECONDS = 10
_BATCH = 100


class Connection(SocketModeClient):
    def __init__(self, app_token: str, web: AsyncWebClient) -> None:
        super().__init__(
            app_token, web_client=web, auto_reconnect_enabled=False, ping_interval=_PING_SECONDS
        )
        self._greeted = asyncio.Event()
        self._envelopes: asyncio.Queue[SocketModeRequest | None] = asyncio.Queue()

    async def open(self, url: str) -> None:
        self.wss_uri = url
        with failures.translated():
            async with asyncio.timeout(_PING_SECONDS):  # The library would try again for ever.
                await self.connect()  # type: ignore[no-untyped-call]
                await self._greeted.wait()

    async def take(self) -> list[SocketModeRequest]:
        """Those that have come, or none once the connection has ended."""
        batch = []
        while envelope := await self._envelopes.get():
            batch.append(envelope)
            if self._envelopes.empty() or len(batch) == _BATCH:
                return batch
        self._envelopes.put_nowait(None)
        return batch

    async def acknowledge(self, envelopes: list[SocketModeRequest]) -> None:
        with failures.translated():
            for envelope in envelopes:
                await self.send_socket_mode_response(SocketModeResponse(envelope.envelope_id))

    async def receive_messages(self) -> None:
        assert self.current_session is not None
        try:
            async for frame in self.current_session:
                if frame.type == WSMsgType.PING:
                    await self.current_session.pong(frame.data)
                elif frame.type == WSMsgType.TEXT and frame.data.startswith("{"):
                    message = json.loads(frame.data)
                    if message.get("type") == "hello":
                        self._greeted.set()
                    elif message.get("type") == "disconnect":
                        return
                    elif envelope := SocketModeRequest.from_dict(message):
                        self._envelopes.put_nowait(envelope)
        except ConnectionError:
            return
        finally:
            self._envelopes.put_nowait(None)
