"""Sending a message once, however often it is tried."""

from collections import deque
from pathlib import Path
from typing import Any

import discord
from msgspec.structs import replace

from kiteline.adapters.discord import failures
from kiteline.adapters.discord.buttons import view_of
from kiteline.adapters.discord.cursor import id_at
from kiteline.adapters.discord.markup import render
from kiteline.channels.interface import MAX_FILE, Never, Outgoing, Upload
from kiteline.kernel.shapes import now

_LONGEST_THREAD_NAME = 100
_NONCE_LASTS_MS = 60_000  # Discord promises only some minutes.
_CLOCK_ERROR_MS = 2_000


class Sender:
    def __init__(self) -> None:
        self._sent = deque[tuple[int, str]](maxlen=1000)  # ids, each with its key

    async def send(self, client: discord.Client, message: Outgoing) -> int:
        channel = client.get_partial_messageable(number(message.thread or message.chat))
        try:
            sent = await self._find(client, channel, message) or await _post(channel, message)
        except discord.NotFound as error:
            if not message.thread or error.code != failures.UNKNOWN_CHANNEL:
                raise
            await _open_thread(client, number(message.chat), channel.id)
            sent = await _post(channel, message)
        self._sent.append((sent.id, message.key))
        return sent.id

    async def _find(
        self, client: discord.Client, channel: discord.PartialMessageable, message: Outgoing
    ) -> discord.Message | None:
        """An attempt whose nonce may be forgotten. History has no nonces, so content must do."""
        since = message.maybe_sent_since
        if since is None or now() - since < _NONCE_LASTS_MS:
            return None
        sizes = [_size(message.file)] if message.file else []  # Discord alters a file's name.
        assert client.user is not None
        wanted = (client.user.id, render(message.text), sizes)
        others = {sent for sent, key in self._sent if key != message.key}
        after = discord.Object(id_at(since - _CLOCK_ERROR_MS))
        async for earlier in channel.history(limit=None, after=after):
            seen = (earlier.author.id, earlier.content, [file.size for file in earlier.attachments])
            if seen == wanted and earlier.id not in others:
                return earlier
        return None


async def _open_thread(client: discord.Client, chat: int, thread: int) -> None:
    """A thread has the id of the message that it begins from."""
    first = await client.get_partial_messageable(chat).fetch_message(thread)
    words = [word for word in first.content.split() if not word.startswith("<@")]
    name = " ".join(words)[:_LONGEST_THREAD_NAME] or "Reply"
    try:
        # `Message.create_thread` needs the server, which only the gateway's client knows.
        await client.http.start_thread_with_message(
            chat, thread, name=name, auto_archive_duration=1440
        )
    except discord.HTTPException as error:
        if error.code != failures.THREAD_EXISTS:
            raise


async def _post(channel: discord.PartialMessageable, message: Outgoing) -> discord.Message:
    extras: dict[str, Any] = {}
    if message.buttons:
        extras["view"] = view_of(message.buttons)
    if message.file:
        if _size(message.file) > MAX_FILE:
            raise Never(f"{message.file.name} is larger than {MAX_FILE >> 20} MiB.")
        extras["file"] = discord.File(message.file.path, message.file.name)
    if message.answers and message.answers != message.thread:
        extras["reference"] = discord.MessageReference(
            message_id=number(message.answers), channel_id=channel.id, fail_if_not_exists=False
        )
    try:
        # With a nonce, the library also sets `enforce_nonce`.
        return await channel.send(
            render(message.text) or None, nonce=message.key, suppress_embeds=True, **extras
        )
    except discord.HTTPException as error:
        if error.code != failures.NO_REPLY_WITHOUT_HISTORY or not message.answers:
            raise
    return await _post(channel, replace(message, answers=None))


def _size(file: Upload) -> int:
    try:
        return Path(file.path).stat().st_size
    except FileNotFoundError:
        raise Never(f"{file.name} is gone.") from None


def number(discord_id: str) -> int:
    if not discord_id.isdecimal():
        raise Never(f"{discord_id!r} is not one of Discord's ids, which are numbers.")
    return int(discord_id)
