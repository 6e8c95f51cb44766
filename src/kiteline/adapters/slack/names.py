"""What people and chats are called, since events have only their ids."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace
from slack_sdk.web.async_client import AsyncWebClient

from kiteline.adapters.slack import failures
from kiteline.channels.interface import Incoming, Later, Never

_PATIENCE = 1  # An envelope has to be acknowledged within three seconds, with names or without.


class Names:
    def __init__(self, web: AsyncWebClient) -> None:
        self._web = web
        self.known: dict[str, str] = {}

    async def added_to(self, messages: list[Incoming]) -> list[Incoming]:
        wanted = {m.sender: self._person for m in messages}
        wanted |= {m.chat: self._chat for m in messages if m.is_group}
        await asyncio.gather(
            *(self._learn(key, ask) for key, ask in wanted.items() if key not in self.known)
        )
        name = self.known.get
        return [
            replace(m, chat_name=name(m.chat, ""), sender_name=name(m.sender, "")) for m in messages
        ]

    async def _learn(self, key: str, ask: Callable[[str], Awaitable[str]]) -> None:
        try:
            with failures.translated():
                async with asyncio.timeout(_PATIENCE):
                    self.known[key] = await ask(key)
        except Never:
            self.known[key] = ""
        except Later:
            return  # Its next message asks again.

    async def _person(self, handle: str, /) -> str:
        person = (await self._web.users_info(user=handle))["user"]
        return str(person.get("real_name") or person.get("name", ""))

    async def _chat(self, chat: str, /) -> str:
        return str((await self._web.conversations_info(channel=chat))["channel"].get("name", ""))
