"""Telegram by long polling. Asking for later updates confirms the earlier ones, for good."""

import asyncio
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from telegram import (
    Bot,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
    ReactionTypeEmoji,
    ReplyParameters,
    Update,
)
from telegram.constants import ChatAction, FileSizeLimit, PollingLimit, ReactionEmoji
from telegram.error import BadRequest, InvalidToken, TelegramError

from kiteline.adapters.telegram import failures, parsing, rendering
from kiteline.adapters.telegram.transport import Transport
from kiteline.channels import splitting
from kiteline.channels.interface import (
    MAX_FILE,
    Adapter,
    Attachment,
    Hub,
    Later,
    Never,
    Outgoing,
    SignedOut,
    Upload,
)

_POLL_SECONDS = 30
_PHOTOS = (".jpg", ".jpeg", ".png")
_REACTIONS = {emoji.value.replace("\ufe0f", ""): emoji.value for emoji in ReactionEmoji}


class Telegram(Adapter):
    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__(settings)
        failures.keep_tokens_out_of_logs()
        os.environ.setdefault("PTB_TIMEDELTA", "1")  # Or the library warns at every 429.
        self._http = Transport(settings["TELEGRAM_API_URL"])

    @cached_property
    def _bot(self) -> Bot:
        token = self.settings["TELEGRAM_BOT_TOKEN"].strip()
        if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
            raise SignedOut("TELEGRAM_BOT_TOKEN is not a bot's token. Ask @BotFather for one.")
        url = self.settings["TELEGRAM_API_URL"].rstrip("/")
        return Bot(token, f"{url}/bot", f"{url}/file/bot", self._http, self._http)

    async def check(self) -> str:
        with failures.translated():
            return (await self._bot.get_me()).name

    async def listen(self, hub: Hub, cursor: str | None) -> None:
        if cursor is None:
            newest = await self._updates(-1, 0)  # Telegram forgets all before it.
            cursor = str(newest[-1].update_id + 1 if newest else 0)
            await hub.receive([], cursor)
        # A stored offset is never sent. After a quiet week, or with another bot, ids begin anew
        # at random, and it could confirm updates that nobody has seen.
        stored = range(int(cursor or 0) - PollingLimit.MAX_LIMIT, int(cursor or 0))
        offset, wait = None, 0
        while True:
            updates = await self._updates(offset, wait)
            offset = updates[-1].update_id + 1 if updates else None
            if updates or not wait:
                await self._pass_on(hub, [u for u in updates if u.update_id not in stored], offset)
            stored, wait = range(0), _POLL_SECONDS

    async def _updates(self, offset: int | None, wait: int) -> tuple[Update, ...]:
        with failures.translated():
            return await self._bot.get_updates(
                offset, timeout=wait, allowed_updates=parsing.UPDATES
            )

    async def _pass_on(self, hub: Hub, updates: list[Update], offset: int | None) -> None:
        messages = [said for update in updates if (said := parsing.incoming(update, self._bot.bot))]
        await hub.receive(messages, str(offset) if offset else None)
        for update in updates:
            if update.callback_query:
                with suppress(TelegramError):  # It only stops a spinner, and soon expires.
                    await update.callback_query.answer(read_timeout=2)

    def split(self, markdown: str) -> list[str]:
        return splitting.split(markdown, rendering.fits)

    async def send(self, message: Outgoing) -> str:
        with failures.translated():
            if message.file:
                sent = await self._upload(message.file, _place(message))
            else:
                sent = await self._bot.send_message(**_place(message), **_content(message))
        return str(sent.message_id)

    async def _upload(self, file: Upload, place: dict[str, Any]) -> Message:
        path = Path(file.path)
        if not path.is_file() or path.stat().st_size > MAX_FILE:
            raise Never(f"{file.name} is gone, or is larger than {MAX_FILE >> 20} MiB.")
        data = await asyncio.to_thread(path.read_bytes)
        if file.name.lower().endswith(_PHOTOS) and len(data) <= FileSizeLimit.PHOTOSIZE_UPLOAD:
            with suppress(BadRequest):  # Such as a long screenshot, which can still be a document.
                return await self._bot.send_photo(photo=data, filename=file.name, **place)
        return await self._bot.send_document(document=data, filename=file.name, **place)

    async def download(self, file: Attachment, path: Path) -> None:
        with failures.translated():
            found = await self._bot.get_file(file.reference)
            if (found.file_size or 0) > MAX_FILE:  # A server of one's own has no limit.
                raise Never(f"{file.name} is larger than {MAX_FILE >> 20} MiB.")
            try:
                data = await found.download_as_bytearray()
            except InvalidToken:  # The library's word for any 404.
                raise Later(f"Telegram did not serve {file.name}.") from None
        if len(data) > MAX_FILE:
            raise Never(f"{file.name} is larger than {MAX_FILE >> 20} MiB.")
        await asyncio.to_thread(path.write_bytes, data)

    async def direct_chat(self, handle: str) -> str:
        if not handle.isdecimal():
            raise Never(f"{handle} is not a person's number on Telegram.")
        return handle

    async def edit(self, message_id: str, message: Outgoing) -> None:
        with failures.translated():
            try:
                await self._bot.edit_message_text(
                    chat_id=message.chat, message_id=_number(message_id), **_content(message)
                )
            except BadRequest as refusal:
                if "not modified" not in refusal.message:
                    raise

    async def react(self, chat: str, thread: str | None, message_id: str, emoji: str) -> None:
        if not (allowed := _REACTIONS.get(emoji.replace("\ufe0f", ""))):
            raise Never(f"Telegram has no {emoji} reaction. It has {''.join(_REACTIONS.values())}")
        with failures.translated():
            await self._bot.set_message_reaction(
                chat, _number(message_id), ReactionTypeEmoji(allowed)
            )

    async def typing(self, chat: str, thread: str | None) -> None:
        with failures.translated():
            await self._bot.send_chat_action(
                chat, ChatAction.TYPING, _number(thread) if thread else None
            )

    async def close(self) -> None:
        await self._http.shutdown()


def _place(message: Outgoing) -> dict[str, Any]:
    place: dict[str, Any] = {"chat_id": message.chat}
    if message.thread:
        place["message_thread_id"] = _number(message.thread)
    # Only a group needs telling what is answered, and a press of a button cannot be quoted.
    if message.chat.startswith("-") and message.answers and message.answers.isdecimal():
        place["reply_parameters"] = ReplyParameters(
            int(message.answers), allow_sending_without_reply=True
        )
    return place


def _content(message: Outgoing) -> dict[str, Any]:
    text, entities = rendering.render(message.text)
    rows = [[InlineKeyboardButton(b.label, callback_data=b.value)] for b in message.buttons]
    return {
        "text": text,
        "entities": entities,
        "reply_markup": InlineKeyboardMarkup(rows) if rows else None,
        # A preview would fetch any address that an agent writes, with whatever it put in it.
        "link_preview_options": LinkPreviewOptions(is_disabled=True),
    }


def _number(identifier: str) -> int:
    if not identifier.isdecimal():
        raise Never(f"{identifier} is not a message or a topic on Telegram.")
    return int(identifier)
