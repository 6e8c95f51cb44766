"""What a room's events mean. No I/O.

A server does not check an event's content, so any field of it may be missing or of any type.
"""

import builtins
import re
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from kiteline.channels.interface import Attachment, Incoming

T = TypeVar("T")

MEDIA = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", re.ASCII)

_FILES = ("m.file", "m.image", "m.audio", "m.video")
_WORDS = ("m.text", "m.emote", "m.location")
_QUOTED_REPLY = re.compile(r"\A> (\* )?<@.*\n(>.*\n)*\n?")


class Event(msgspec.Struct, frozen=True):
    type: str = ""
    event_id: str = ""
    sender: str = ""
    state_key: str | None = None
    content: Any = None
    unsigned: Any = None

    def get(self, kind: builtins.type[T], *path: str) -> T:
        return _dig(self.content, kind, *path)


def _dig(value: Any, kind: type[T], *path: str) -> T:
    """What is at the path, or else the empty value of that kind."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


@dataclass(frozen=True)
class Room:
    id: str
    name: str
    members: dict[str, str]  # the display name of each who has joined or is invited
    is_encrypted: bool
    is_closed: bool  # Nobody else can walk in, or read along.

    @classmethod
    def of(cls, room_id: str, state: list[Event]) -> "Room":
        settings = {event.type: event for event in state if event.state_key == ""}

        def setting(name: str, key: str) -> str:
            return settings.get(f"m.room.{name}", Event()).get(str, key)

        members = {
            event.state_key: event.get(str, "displayname")
            for event in state
            if event.type == "m.room.member"
            and event.state_key
            and event.get(str, "membership") in ("join", "invite")
        }
        return cls(
            room_id,
            setting("name", "name") or setting("canonical_alias", "alias"),
            members,
            is_encrypted="m.room.encryption" in settings,
            is_closed=setting("join_rules", "join_rule") in ("invite", "knock")
            and setting("history_visibility", "history_visibility") != "world_readable",
        )

    def holds_only(self, *people: str) -> bool:
        return self.members.keys() == set(people)


def membership(event: Event, user: str) -> tuple[str, str]:
    """The user's membership before and after the event, if it is about that."""
    if (event.type, event.state_key) != ("m.room.member", user):
        return "", ""
    return _dig(event.unsigned, str, "prev_content", "membership"), event.get(str, "membership")


def since_welcome(events: list[Event], bot: str) -> tuple[list[Event], bool]:
    """The events since the bot was last let in, and whether its invitation lies further back."""
    joined = None
    for index in reversed(range(len(events))):
        before, after = membership(events[index], bot)
        if after == "invite" and before != "invite":
            return events[index:], False
        if after == "join" and before != "join" and joined is None:
            if before != "invite":
                return events[index:], False
            joined = index
    return events[joined:], joined is not None


def replied_to(event: Event) -> str:
    if event.get(bool, "m.relates_to", "is_falling_back"):
        return ""
    return event.get(str, "m.relates_to", "m.in_reply_to", "event_id")


def incoming(event: Event, room: Room, bot: str) -> Incoming | None:
    kind, relation = event.get(str, "msgtype"), event.get(str, "m.relates_to", "rel_type")
    if event.type != "m.room.message" or event.state_key is not None or event.sender == bot:
        return None
    if kind not in _WORDS + _FILES or relation == "m.replace":
        return None
    text, files = event.get(str, "body"), []
    if replied_to(event):
        text = _QUOTED_REPLY.sub("", text)
    if kind in _FILES:
        name = event.get(str, "filename") or text
        text = "" if text == name else text  # Any other body is a caption.
        if MEDIA.fullmatch(url := event.get(str, "url")):
            size = event.get(int, "info", "size")
            files.append(Attachment(name or "file", url, int(size) if size > 0 else None))
    if not (text or files):
        return None
    mentioned = _mentions(event, text, bot)
    thread = event.get(str, "m.relates_to", "event_id") if relation == "m.thread" else ""
    return Incoming(
        id=event.event_id,
        chat=room.id,
        sender=event.sender,
        text=_without_name(text, bot, room.members.get(bot, "")) if mentioned else text,
        is_group=not room.holds_only(bot, event.sender),
        mentioned=mentioned,
        chat_name=room.name,
        sender_name=room.members.get(event.sender, ""),
        thread=thread or None,
        opens=None if relation else event.event_id,  # Threads do not nest.
        files=files,
    )


def _mentions(event: Event, text: str, bot: str) -> bool:
    if bot in event.get(list, "m.mentions", "user_ids"):
        return True
    # An id that is typed out, or the link of a client that is older than m.mentions.
    if "m.mentions" not in event.content:
        text += " " + event.get(str, "formatted_body").rpartition("</mx-reply>")[2]
    return bool(re.search(rf"{re.escape(bot)}(?![.:-]?\w)", text))


def _without_name(text: str, bot: str, display_name: str) -> str:
    names = "|".join(re.escape(name) for name in (bot, display_name) if name)
    link = r"\[[^\]\n]*\]\(https://matrix\.to/#/" + re.escape(bot) + r"\)"
    return re.sub(rf"\A\s*({link}|@?({names}))[:,]?(\s+|\Z)", "", text)
