"""Passing on what is said during one connection, and what was missed before it.

The cursor is a time before which everything has been stored, so it stands still until every chat
has caught up. A chat's live messages wait for that chat's missed ones, and for no other's.
"""

import asyncio
from collections import defaultdict
from decimal import Decimal

import msgspec
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from kiteline.adapters.slack import history, parsing
from kiteline.adapters.slack.connection import Connection
from kiteline.adapters.slack.names import Names
from kiteline.channels.interface import Hub, Incoming

_LATE = 60  # Seconds by which the cursor lags, since Slack's events can overtake each other.


class Listener:
    def __init__(
        self, web: AsyncWebClient, bot: parsing.Identity, hub: Hub, cursor: Decimal
    ) -> None:
        self._web, self._bot, self._hub = web, bot, hub
        self._names = Names(web)
        self._cursor = self._newest = cursor
        self._behind: set[str] = set()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self, connection: Connection, began: Decimal) -> None:
        """`began` is a time just before the connection was made."""
        if self._cursor != began:
            self._names.known |= (chats := await history.chats(self._web))
            self._behind = set(chats)
        await self._hub.receive([], f"{self._cursor:.6f}")
        try:
            async with asyncio.TaskGroup() as tasks:
                catching_up = tasks.create_task(self._catch_up_everywhere(began))
                await self._follow(connection)
                catching_up.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _follow(self, connection: Connection) -> None:
        while envelopes := await connection.take():
            messages = [said for envelope in envelopes if (said := self._read(envelope))]
            for chat in self._behind.intersection(message.chat for message in messages):
                await self._catch_up(chat)
            await self._pass_on(messages)
            await connection.acknowledge(envelopes)

    def _read(self, envelope: SocketModeRequest) -> Incoming | None:
        if envelope.type == "interactive":
            return parsing.pressed(envelope.payload)
        event = envelope.payload.get("event", {})
        if event.get("type") not in ("message", "app_mention"):
            return None
        message = msgspec.convert(event, parsing.Message)
        self._newest = max(self._newest, message.time)
        return parsing.said(event["channel"], message, self._bot)

    async def _catch_up_everywhere(self, began: Decimal) -> None:
        for chat in sorted(self._behind):
            await self._catch_up(chat)
        if began - _LATE > self._cursor:
            self._cursor = began - _LATE
            await self._hub.receive([], f"{self._cursor:.6f}")

    async def _catch_up(self, chat: str) -> None:
        async with self._turns[chat]:
            if chat not in self._behind:
                return
            missed = await history.since(self._web, chat, self._cursor)
            if messages := [said for m in missed if (said := parsing.said(chat, m, self._bot))]:
                await self._hub.receive(await self._names.added_to(messages))
            self._behind.remove(chat)

    async def _pass_on(self, messages: list[Incoming]) -> None:
        before = self._cursor
        if not self._behind:
            self._cursor = max(before, self._newest - _LATE)
        # The bot's own messages come back as events, and are not each worth a write.
        if messages or self._cursor - before > _LATE:
            await self._hub.receive(await self._names.added_to(messages), f"{self._cursor:.6f}")
