"""Discord, through discord.py."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import discord

from kiteline.adapters.discord import failures
from kiteline.adapters.discord.buttons import view_of
from kiteline.adapters.discord.cursor import Cursor, id_at
from kiteline.adapters.discord.gateway import Client
from kiteline.adapters.discord.incoming import attachments_of
from kiteline.adapters.discord.listener import Listener
from kiteline.adapters.discord.markup import render
from kiteline.adapters.discord.sending import Sender, number
from kiteline.channels import splitting
from kiteline.channels.interface import (
    MAX_FILE,
    Adapter,
    Attachment,
    Hub,
    Never,
    Outgoing,
    SignedOut,
)
from kiteline.kernel.shapes import now

_LONGEST_MESSAGE = 2000


class Discord(Adapter):
    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__(settings)
        self._rest: Client | None = None
        self._signing_in = asyncio.Lock()
        self._sender = Sender()

    async def check(self) -> str:
        with failures.translated():
            client = await self._client()
            flags = (await client.application_info()).flags
        if not (flags.gateway_message_content or flags.gateway_message_content_limited):
            raise SignedOut(failures.NO_INTENT)
        assert client.user is not None
        return client.user.name

    async def listen(self, hub: Hub, cursor: str | None) -> None:
        position = Cursor.decode(cursor) if cursor else Cursor(began=id_at(now()))
        with failures.translated():
            # A client of its own, since the library closes one whose connection fails.
            async with await self._sign_in() as client:
                connection = asyncio.create_task(client.stay_connected())
                try:
                    await Listener(client, hub, position).run()
                    await connection
                except RuntimeError:
                    if not client.is_closed():
                        raise
                    await connection  # It failed during a request, and knows why.
                finally:
                    connection.cancel()
                    await asyncio.gather(connection, return_exceptions=True)

    def split(self, markdown: str) -> list[str]:
        return splitting.split(markdown, _fits)

    async def send(self, message: Outgoing) -> str:
        with failures.translated():
            return str(await self._sender.send(await self._client(), message))

    async def download(self, file: Attachment, path: Path) -> None:
        """The message is fetched again, since a file's address expires."""
        chat, message_id, file_id = file.reference.split("/")
        with failures.translated():
            message = await (await self._channel(chat)).fetch_message(number(message_id))
            found = discord.utils.get(attachments_of(message), id=number(file_id))
            if found is None:
                raise Never(f"{file.name} has been removed from its message.")
            if found.size > MAX_FILE:
                raise Never(f"{file.name} is larger than {MAX_FILE >> 20} MiB.")
            try:
                data = await found.read()
            except discord.NotFound:
                raise Never(f"Discord no longer has {file.name}.") from None
        await asyncio.to_thread(path.write_bytes, data)

    async def direct_chat(self, handle: str) -> str:
        with failures.translated():
            client = await self._client()
            return str((await client.create_dm(discord.Object(number(handle)))).id)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        with failures.translated():
            channel = await self._channel(message.thread or message.chat)
            await channel.get_partial_message(number(message_id)).edit(
                content=render(message.text), view=view_of(message.buttons)
            )

    async def react(self, chat: str, thread: str | None, message_id: str, emoji: str) -> None:
        await self._in_thread_or_chat(
            chat, thread, lambda at: at.get_partial_message(number(message_id)).add_reaction(emoji)
        )

    async def typing(self, chat: str, thread: str | None) -> None:
        await self._in_thread_or_chat(chat, thread, lambda at: at.typing())

    async def close(self) -> None:
        if client := self._rest:
            self._rest = None
            await client.close()

    async def _sign_in(self) -> Client:
        client = Client(self.settings["DISCORD_API_URL"])
        try:
            await client.login(self.settings["DISCORD_BOT_TOKEN"])
        except BaseException:
            await client.close()
            raise
        return client

    async def _client(self) -> Client:
        async with self._signing_in:
            self._rest = self._rest or await self._sign_in()
            return self._rest

    async def _channel(self, channel_id: str) -> discord.PartialMessageable:
        return (await self._client()).get_partial_messageable(number(channel_id))

    async def _in_thread_or_chat(
        self,
        chat: str,
        thread: str | None,
        act: Callable[[discord.PartialMessageable], Awaitable[object]],
    ) -> None:
        """A thread may not have begun yet, and the message that begins one is outside it."""
        with failures.translated():
            try:
                await act(await self._channel(thread or chat))
            except discord.NotFound:
                if not thread:
                    raise
                await act(await self._channel(chat))


def _fits(part: str) -> bool:
    """The first test only saves rendering what is most likely too long."""
    return len(part) <= _LONGEST_MESSAGE and (
        splitting.utf16_length(render(part)) <= _LONGEST_MESSAGE
    )
