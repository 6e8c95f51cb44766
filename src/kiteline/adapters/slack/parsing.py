"""Slack's messages and presses as the hub's messages. No I/O."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from msgspec import Struct

from kiteline.channels.interface import Attachment, Incoming

_SPEECH = (None, "bot_message", "file_share", "me_message", "thread_broadcast")
_SLACKBOT = "USLACKBOT"
_BRACKETED = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_EMOJI = re.compile(r":([\w+'-]+):(?::skin-tone-(\d):)?")


class Identity(Struct, frozen=True):
    user_id: str
    bot_id: str


class File(Struct, frozen=True):
    id: str
    name: str | None = None
    size: int | None = None


class Message(Struct, frozen=True):
    """As both an event and the history have it."""

    ts: str
    subtype: str | None = None
    user: str | None = None
    bot_id: str | None = None
    text: str | None = None
    thread_ts: str | None = None
    parent_user_id: str | None = None
    latest_reply: str | None = None
    files: list[File] = []
    blocks: list[dict[str, Any]] | None = None
    metadata: dict[str, Any] | None = None

    @property
    def time(self) -> Decimal:
        return Decimal(self.ts)

    def is_from(self, bot: Identity) -> bool:
        return self.user == bot.user_id or self.bot_id == bot.bot_id


def said(chat: str, message: Message, bot: Identity) -> Incoming | None:
    """None for the bot's own, and for edits and notices."""
    sender, text = message.user or message.bot_id, message.text or ""
    if not (sender and (text or message.files)):
        return None
    if message.subtype not in _SPEECH or message.is_from(bot):
        return None
    mention = rf"<@{bot.user_id}(?:\|[^<>]*)?>"
    thread = _thread(message.ts, message.thread_ts)
    return Incoming(
        id=message.ts,
        chat=chat,
        sender=sender,
        # A command needs a space before it, or Slack takes it for one of its own.
        text=_as_typed(re.sub(rf"^\s*{mention}[,:]?\s*|^\s+(?=/)", "", text), message),
        is_group=_is_group(chat),
        mentioned=bool(re.search(mention, text)) or message.parent_user_id == bot.user_id,
        thread=thread,
        opens=None if thread else message.ts,
        files=[Attachment(file.name or file.id, file.id, file.size) for file in message.files],
        verified=not message.bot_id and sender != _SLACKBOT,
    )


def pressed(payload: dict[str, Any]) -> Incoming | None:
    if payload.get("type") != "block_actions" or not (message := payload.get("message")):
        return None
    action, chat, person = payload["actions"][0], payload["channel"]["id"], payload["user"]["id"]
    if not action.get("value"):
        return None
    thread = _thread(message["ts"], message.get("thread_ts"))
    return Incoming(
        id=f"press-{person}-{action['action_ts']}",
        chat=chat,
        sender=person,
        text=action["value"],
        is_group=_is_group(chat),
        mentioned=True,
        thread=thread,
        opens=None if thread else message["ts"],
    )


def _is_group(chat: str) -> bool:
    """By its id, since only one kind of event has the chat's type."""
    return not chat.startswith("D")


def _thread(ts: str, thread_ts: str | None) -> str | None:
    """Once a message has replies, it names itself as its thread."""
    return None if thread_ts == ts else thread_ts


def _as_typed(text: str, message: Message) -> str:
    emoji = dict(_emoji(message.blocks or []))
    text = _EMOJI.sub(lambda found: emoji.get((found[1], found[2] or ""), found[0]), text)
    text = _BRACKETED.sub(lambda found: _unbracketed(found[1], found[2]), text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _unbracketed(target: str, label: str | None) -> str:
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target[0] == "!":
        return label or f"@{target[1:]}"
    if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label  # Slack made the link, as it does of a name like setup.py.
    return f"{label} ({target})" if label else target


def _emoji(elements: list[dict[str, Any]]) -> Iterator[tuple[tuple[str, str], str]]:
    """The text has only their names. The blocks have their code points too."""
    for element in elements:
        points = element.get("unicode") or ""
        if element.get("type") == "emoji" and re.fullmatch(r"(?:1?[0-9a-f]{4}\b-?)+", points):
            character = "".join(chr(int(point, 16)) for point in points.split("-") if point)
            yield (element["name"], str(element.get("skin_tone", ""))), character
        yield from _emoji(element.get("elements", []))
