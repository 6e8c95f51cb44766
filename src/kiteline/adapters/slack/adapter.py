"""Slack by Socket Mode and the Web API."""

import asyncio
import time
from contextlib import suppress
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from kiteline.adapters.slack import failures, files, history, rendering
from kiteline.adapters.slack.connection import Connection
from kiteline.adapters.slack.emoji import name_of
from kiteline.adapters.slack.listening import Listener
from kiteline.adapters.slack.parsing import Identity
from kiteline.channels import splitting
from kiteline.channels.interface import Adapter, Attachment, Hub, Never, Outgoing, SignedOut

SCOPES = {
    *(
        f"{c}:{right}"
        for c in ("channels", "groups", "im", "mpim")
        for right in ("history", "read")
    ),
    "chat:write",
    "files:read",
    "files:write",
    "im:write",
    "reactions:write",
    "users:read",
}


class Slack(Adapter):
    _bot: Identity  # from `check`

    @cached_property
    def _http(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30))

    @cached_property
    def _web(self) -> AsyncWebClient:
        return AsyncWebClient(
            self.settings["SLACK_BOT_TOKEN"],
            base_url=self.settings["SLACK_API_URL"],
            session=self._http,
            retry_handlers=[],  # The default posts again after a broken connection.
        )

    @property
    def _app_token(self) -> str:
        return self.settings["SLACK_APP_TOKEN"].strip()

    async def check(self) -> str:
        with failures.translated():
            answer = await self._web.auth_test()
        if not answer["bot_id"]:
            raise SignedOut("SLACK_BOT_TOKEN is a person's. Use the one that begins with xoxb-.")
        granted = answer.headers.get("X-OAuth-Scopes", "").replace(",", " ").split()
        if granted and (missing := SCOPES.difference(granted)):
            raise SignedOut(
                f"SLACK_BOT_TOKEN lacks {', '.join(sorted(missing))}. "
                "Add the scopes to the app, and install it again."
            )
        self._bot = Identity(answer["user_id"], answer["bot_id"])
        await self._ticket()
        return f"@{answer['user']}"

    async def _ticket(self) -> AsyncSlackResponse:
        with failures.translated("SLACK_APP_TOKEN"):
            return await self._web.apps_connections_open(app_token=self._app_token)

    async def listen(self, hub: Hub, cursor: str | None) -> None:
        ticket = await self._ticket()
        now = Decimal(_slacks_time(ticket))
        listener = Listener(self._web, self._bot, hub, Decimal(cursor or now))
        connection = Connection(self._app_token, self._web)
        try:
            await connection.open(ticket["url"])  # First, so that no gap follows the history.
            await listener.run(connection, now)
        finally:
            await connection.close()  # type: ignore[no-untyped-call]

    def split(self, markdown: str) -> list[str]:
        return splitting.split(markdown, rendering.fits)

    async def send(self, message: Outgoing) -> str:
        with suppress(Never):  # Where the history is closed, twice is better than never.
            if earlier := await history.already_sent(self._web, self._bot, message):
                return earlier
        with failures.translated():
            if message.file:
                return await files.upload(self._web, self._http, message.file, message)
            sent = await self._web.chat_postMessage(
                thread_ts=message.thread,
                metadata=history.mark(message.key),
                mrkdwn=False,
                # A preview would fetch any address that an agent writes, with whatever is in it.
                unfurl_links=False,
                unfurl_media=False,
                **_content(message),
            )
        return str(sent["ts"])

    async def download(self, file: Attachment, path: Path) -> None:
        with failures.translated():
            data = await files.download(self._web, self._http, file)
        await asyncio.to_thread(path.write_bytes, data)

    async def direct_chat(self, handle: str) -> str:
        with failures.translated():
            return str((await self._web.conversations_open(users=handle))["channel"]["id"])

    async def edit(self, message_id: str, message: Outgoing) -> None:
        with failures.translated():
            await self._web.chat_update(ts=message_id, **_content(message))

    async def react(self, chat: str, thread: str | None, message_id: str, emoji: str) -> None:
        try:
            with failures.translated():
                await self._web.reactions_add(
                    channel=chat, timestamp=message_id, name=name_of(emoji)
                )
        except failures.Refused as refusal:
            if refusal.code != "already_reacted":
                raise

    async def close(self) -> None:
        await self._http.close()


def _content(message: Outgoing) -> dict[str, Any]:
    if not message.text.strip():
        raise Never("Slack takes no empty message.")
    content = rendering.content(message.text, message.buttons)
    return content | {"channel": message.chat, "parse": "none"}


def _slacks_time(response: AsyncSlackResponse) -> float:
    """This machine's, brought within the second that Slack's answer is dated."""
    if not (date := response.headers.get("Date")):
        return time.time()
    second = parsedate_to_datetime(date).timestamp()
    return min(max(time.time(), second), second + 1)
