"""Passing on what people write, first from history and then as it comes.

A server or a direct chat is caught up before any of its live messages is passed on. Otherwise the
cursor would move past what was written while nobody listened.
"""

from collections import defaultdict
from contextlib import suppress

import aiohttp
import discord

from kiteline.adapters.discord import incoming
from kiteline.adapters.discord.cursor import Cursor, id_at
from kiteline.adapters.discord.gateway import Change, Client
from kiteline.channels.interface import Hub, Incoming

_BATCH = 100


class Listener:
    def __init__(self, client: Client, hub: Hub, cursor: Cursor) -> None:
        assert client.user is not None
        self._client, self._hub, self._cursor, self._bot = client, hub, cursor, client.user.id
        self._caught_up: set[int] = set()  # servers and direct chats
        self._unstored: list[Incoming] = []
        self._stored_cursor = ""

    async def run(self) -> None:
        while (event := await self._client.events.get()) is not Change.ENDED:
            if isinstance(event, discord.Message):
                await self._hear(event)
            elif isinstance(event, discord.Interaction):
                await self._hear_press(event)
            else:
                if event is Change.GAP:
                    self._caught_up.clear()
                await self._catch_up()
            if self._client.events.empty() or len(self._unstored) >= _BATCH:
                await self._store()
        await self._store()

    async def _store(self) -> None:
        cursor = self._cursor.encode()
        if self._unstored or cursor != self._stored_cursor:
            messages, self._unstored = self._unstored, []
            await self._hub.receive(messages, cursor)
            self._stored_cursor = cursor

    async def _hear(self, message: discord.Message) -> None:
        channel = message.channel
        if isinstance(channel, discord.DMChannel):
            await self._catch_up_in_direct_chat(channel.id)
            self._cursor.advance_in_direct_chat(channel.id, message.id)
        elif (server := message.guild) and not server.unavailable:
            await self._catch_up_in_server(server)
            self._cursor.advance_in_server(server.id, message.id)
        else:
            self._caught_up.clear()  # It is read from history once its server is back.
            return
        if not incoming.is_from_a_person(message):
            return
        if isinstance(channel, discord.PartialMessageable):  # a thread that was not announced
            try:
                fetched = await self._client.fetch_channel(channel.id)
            except (discord.Forbidden, discord.NotFound):
                return
            if isinstance(fetched, discord.Thread):
                message.channel = fetched
        self._unstored.append(incoming.from_message(message, self._bot))

    async def _hear_press(self, press: discord.Interaction) -> None:
        self._unstored.append(incoming.from_press(press))
        await self._store()
        # After three seconds it is too late to say so, but the press still counts.
        with suppress(discord.HTTPException, aiohttp.ClientError):
            await press.response.defer()

    async def _catch_up(self) -> None:
        for chat in list(self._cursor.direct_chats):
            await self._catch_up_in_direct_chat(chat)
        for server in list(self._client.guilds):
            if not server.unavailable:
                await self._catch_up_in_server(server)

    async def _catch_up_in_direct_chat(self, chat: int) -> None:
        if chat in self._caught_up:
            return
        channel = self._client.get_partial_messageable(chat, type=discord.ChannelType.private)
        start = self._cursor.start_in_direct_chat(chat)
        missed = await _history(channel, start)
        await self._pass_on(missed)
        if missed:
            self._cursor.advance_in_direct_chat(chat, missed[-1].id)
        self._caught_up.add(chat)

    async def _catch_up_in_server(self, server: discord.Guild) -> None:
        if server.id in self._caught_up:
            return
        start = self._cursor.start_in_server(server.id)
        if joined := server.me.joined_at:
            start = max(start, id_at(int(1000 * joined.timestamp())))
        # Taken before reading, since a channel that has been read can get more meanwhile.
        newest = 0
        chats: dict[int, list[discord.abc.Messageable]] = defaultdict(list)
        threads = [thread for thread in server.threads if thread.parent]
        for channel in [*server.channels, *threads]:
            if isinstance(channel, discord.CategoryChannel | discord.ForumChannel):
                continue
            last = channel.last_message_id or 0
            if last > start and channel.permissions_for(server.me).read_message_history:
                chats[incoming.chat_of(channel)].append(channel)
                newest = max(newest, last)
        for channels in chats.values():
            missed = [message for one in channels for message in await _history(one, start)]
            # Later ones are on their way live, in their order.
            await self._pass_on([message for message in missed if message.id <= newest])
        self._cursor.advance_in_server(server.id, newest)
        self._caught_up.add(server.id)

    async def _pass_on(self, missed: list[discord.Message]) -> None:
        for message in sorted(filter(incoming.is_from_a_person, missed), key=lambda m: m.id):
            self._unstored.append(incoming.from_message(message, self._bot))
            if len(self._unstored) >= _BATCH:
                await self._store()


async def _history(channel: discord.abc.Messageable, after: int) -> list[discord.Message]:
    """Oldest first. A channel that has closed must not keep the others from being heard."""
    try:
        return [m async for m in channel.history(limit=None, after=discord.Object(after))]
    except (discord.Forbidden, discord.NotFound):
        return []
