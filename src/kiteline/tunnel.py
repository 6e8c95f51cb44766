"""A command's socket, carried over a WebSocket. The same code runs at both ends."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType

_CHUNK = 1 << 18


async def bridge(web_socket: Any, end: socket.socket) -> None:
    """Until either side closes. It owns `end`."""
    reader, writer = await asyncio.open_unix_connection(sock=end)

    async def outward() -> None:
        with suppress(ConnectionError):
            while data := await reader.read(_CHUNK):
                await web_socket.send_bytes(data)
        await web_socket.close()

    sending = asyncio.create_task(outward())
    try:
        with suppress(ConnectionError):
            async for message in web_socket:
                if message.type is WSMsgType.BINARY:
                    writer.write(message.data)
                    await writer.drain()
    finally:
        writer.close()
        with suppress(ConnectionError):
            await writer.wait_closed()
        await sending
