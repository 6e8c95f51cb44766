"""Reading back what was said: to catch up, and to learn whether a part was sent already."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from decimal import Decimal
from typing import Any

import msgspec
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from kiteline.adapters.slack import failures
from kiteline.adapters.slack.parsing import Identity, Message
from kiteline.channels.interface import Later, Outgoing

log = logging.getLogger(__name__)

Method = Callable[..., Awaitable[AsyncSlackResponse]]

_PAGE = 999
_OLDER = 500  # Replies are found only by their thread's first message, so look this far back.
_CLOCKS_DIFFER = 300  # seconds, at worst


def mark(key: str) -> dict[str, Any]:
    """The metadata by which `already_sent` knows a part."""
    return {"event_type": "kiteline_part", "event_payload": {"key": key}}


async def already_sent(web: AsyncWebClient, bot: Identity, part: Outgoing) -> str | None:
    if part.maybe_sent_since is None:
        return None
    method: Method = web.conversations_replies if part.thread else web.conversations_history
    oldest = max(0, part.maybe_sent_since // 1000 - _CLOCKS_DIFFER)
    where = {"channel": part.chat, "ts": part.thread, "oldest": str(oldest)}
    async for page in _pages(method, "messages", include_all_metadata=True, **where):
        for message in msgspec.convert(page, list[Message]):
            if not message.is_from(bot):
                continue
            if (message.metadata or {}).get("event_payload", {}).get("key") == part.key:
                return message.ts
            if message.files and any(b.get("block_id") == part.key for b in message.blocks or []):
                return message.files[0].id
    return None


async def chats(web: AsyncWebClient) -> dict[str, str]:
    """The name of each chat that the bot is in, by its id."""
    types = "public_channel,private_channel,mpim,im"
    pages = _pages(_patient(web.users_conversations), "channels", types=types)
    return {chat["id"]: chat.get("name", "") async for page in pages for chat in page}


async def since(web: AsyncWebClient, chat: str, start: Decimal) -> list[Message]:
    """In the chat and in its threads, oldest first."""
    found: dict[str, Message] = {}
    threads, older = [], 0
    async for page in _readable(web.conversations_history, channel=chat):  # newest first
        found |= {message.ts: message for message in page}
        threads += [message.ts for message in page if Decimal(message.latest_reply or 0) > start]
        if (older := older + sum(message.time <= start for message in page)) >= _OLDER:
            break
    for ts in threads:
        async for page in _readable(
            web.conversations_replies, channel=chat, ts=ts, oldest=f"{start:.6f}"
        ):
            found |= {message.ts: message for message in page}
    return sorted((m for m in found.values() if m.time > start), key=lambda m: m.time)


async def _readable(method: Method, **arguments: Any) -> AsyncIterator[list[Message]]:
    """One chat or thread that is closed to the bot must not hold up the rest."""
    try:
        async for page in _pages(_patient(method), "messages", **arguments):
            yield msgspec.convert(page, list[Message])
    except failures.Refused as refusal:
        log.warning("Cannot catch up with %s: %s", arguments["channel"], refusal)


async def _pages(method: Method, field: str, **arguments: Any) -> AsyncIterator[list[Any]]:
    cursor = None
    while True:
        with failures.translated():
            response = await method(limit=_PAGE, cursor=cursor, **arguments)
        yield response[field]
        if not (cursor := (response["response_metadata"] or {}).get("next_cursor")):
            return


def _patient(method: Method) -> Method:
    """The one place where the adapter waits by itself.

    Slack allows some 50 of these calls a minute. If a pause ended `listen`, the next would start
    over, and with more chats than that none would ever finish.
    """

    async def call(**arguments: Any) -> AsyncSlackResponse:
        while True:
            try:
                with failures.translated():
                    return await method(**arguments)
            except Later as pause:
                if pause.seconds is None:
                    raise
                await asyncio.sleep(pause.seconds)

    return call
