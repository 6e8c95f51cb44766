"""The library's client, with the gateway's events in one queue."""

import asyncio
import enum

import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from kiteline.channels.interface import Later

_INTENTS = discord.Intents(guilds=True, messages=True, message_content=True)
_SPARE_SESSIONS = 10


class Change(enum.Enum):
    GAP = enum.auto()  # Events may have been missed, and Discord will not replay them.
    SERVERS = enum.auto()  # There may be more of them to read.
    ENDED = enum.auto()


Event = discord.Message | discord.Interaction | Change


class Client(discord.Client):
    def __init__(self, api_url: str) -> None:
        # The library keeps its addresses in its classes. This process has only one bot.
        Route.BASE = api_url.rstrip("/")
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        super().__init__(
            intents=_INTENTS,
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            max_ratelimit_timeout=30,  # the least that it allows
            guild_ready_timeout=0,  # Each server is read as it comes.
        )
        self.events = asyncio.Queue[Event]()

    async def stay_connected(self) -> None:
        """The library resumes a broken session if it can. If it cannot connect, this ends."""
        try:
            gateway = await self.http.request(Route("GET", "/gateway/bot"))
            allowance = gateway["session_start_limit"]
            if allowance["remaining"] <= _SPARE_SESSIONS:  # At none, Discord revokes the token.
                raise Later(
                    "The bot has connected to Discord too often today.",
                    allowance["reset_after"] / 1000,
                )
            DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(gateway["url"])
            await self.connect(reconnect=False)
        finally:
            self.events.put_nowait(Change.ENDED)

    async def on_connect(self) -> None:
        self.events.put_nowait(Change.GAP)

    async def on_guild_unavailable(self, _: discord.Guild) -> None:
        self.events.put_nowait(Change.GAP)

    async def on_ready(self) -> None:
        self.events.put_nowait(Change.SERVERS)

    async def on_guild_available(self, _: discord.Guild) -> None:
        self.events.put_nowait(Change.SERVERS)

    async def on_guild_join(self, _: discord.Guild) -> None:
        self.events.put_nowait(Change.SERVERS)

    async def on_message(self, message: discord.Message) -> None:
        self.events.put_nowait(message)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is discord.InteractionType.component:
            self.events.put_nowait(interaction)
