"""Following /sync, with no gaps. All that must outlive the process is in the cursor."""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec
from msgspec import Struct, field
from nio import Api  # type: ignore[import-untyped]

from kiteline.adapters.matrix import rendering
from kiteline.adapters.matrix.events import Event, Room, incoming, replied_to, since_welcome
from kiteline.adapters.matrix.homeserver import NO_TOKEN, Homeserver
from kiteline.channels.interface import Hub, Incoming, Later, Never

log = logging.getLogger(__name__)

ENCRYPTED = "I cannot read encrypted rooms. Please invite me to a room without encryption."

_PAGE = 100
_POLL_SECONDS = 30
_JOIN_AGAIN_SECONDS = 60
_NOTHING = {"not_types": ["*"]}
_FILTER = {
    "presence": _NOTHING,
    "account_data": _NOTHING,
    "room": {"timeline": {"limit": 50}, "ephemeral": _NOTHING, "account_data": _NOTHING},
}


class _Cursor(Struct, omit_defaults=True):
    bot: str
    since: str = ""
    invitations: set[str] = set()  # /sync tells of each only once.
    warned: set[str] = set()  # the encrypted rooms that have been told


class _Timeline(Struct):
    events: list[Event] = []
    limited: bool = False
    prev_batch: str | None = None


class _Joined(Struct):
    timeline: _Timeline = field(default_factory=_Timeline)


class _Rooms(Struct):
    join: dict[str, _Joined] = {}
    invite: dict[str, object] = {}
    leave: dict[str, object] = {}


class _Sync(Struct):
    next_batch: str
    rooms: _Rooms = field(default_factory=_Rooms)


class _Page(Struct):
    chunk: list[Event] = []
    end: str | None = None


async def fetch_room(server: Homeserver, room_id: str) -> Room:
    return Room.of(room_id, await server.ask(Api.room_get_state(NO_TOKEN, room_id), list[Event]))


class Listener:
    def __init__(
        self, server: Homeserver, bot: str, cursor: str | None, last_direct: dict[str, str]
    ) -> None:
        self._server, self._bot, self._last_direct = server, bot, last_direct
        stored = msgspec.json.decode(cursor, type=_Cursor) if cursor else None
        self._cursor = stored if stored and stored.bot == bot else _Cursor(bot)
        self._rooms: dict[str, Room] = {}
        self._joining: dict[str, asyncio.Task[float]] = {}

    async def run(self, hub: Hub) -> None:
        try:
            while True:
                self._accept_invitations()
                messages = await self._sync()
                await hub.receive(messages, msgspec.json.encode(self._cursor).decode())
        finally:
            for task in self._joining.values():
                task.cancel()
            await asyncio.gather(*self._joining.values(), return_exceptions=True)

    async def _sync(self) -> list[Incoming]:
        cursor, messages = self._cursor, []
        wait = 1000 * _POLL_SECONDS if cursor.since else 0
        request = Api.sync(NO_TOKEN, cursor.since, wait, _FILTER)
        sync = await self._server.ask(request, _Sync, seconds=_POLL_SECONDS + 60)
        for room_id, joined in sync.rooms.join.items() if cursor.since else ():
            try:
                messages += await self._read(room_id, joined.timeline)
            except Never as refusal:  # It has been put out since. The other rooms go on.
                log.warning("Cannot read %s: %s", room_id, refusal)
        for room_id in sync.rooms.leave:
            self._rooms.pop(room_id, None)
        cursor.invitations -= sync.rooms.join.keys() | sync.rooms.leave.keys()
        cursor.invitations |= sync.rooms.invite.keys()
        cursor.since = sync.next_batch
        return messages

    def _accept_invitations(self) -> None:
        """Apart from the rest, or an invitation from a dead server would hold up every room."""
        for room_id, task in list(self._joining.items()):
            if task.done() and task.result() <= time.monotonic():
                del self._joining[room_id]
        for room_id in self._cursor.invitations - self._joining.keys():
            self._joining[room_id] = asyncio.create_task(self._join(room_id))

    async def _join(self, room_id: str) -> float:
        """Returns the time before which it should not be tried again."""
        try:
            await self._server.ask((*Api.join(NO_TOKEN, room_id), "{}"), object)
        except Later as pause:
            return time.monotonic() + (pause.seconds or _JOIN_AGAIN_SECONDS)
        except Never as refusal:
            log.warning("Cannot join %s: %s", room_id, refusal)
        self._cursor.invitations.discard(room_id)
        return 0

    async def _read(self, room_id: str, timeline: _Timeline) -> list[Incoming]:
        if timeline.limited or any(event.state_key is not None for event in timeline.events):
            self._rooms.pop(room_id, None)
        if not (events := await self._whole(room_id, timeline)):
            return []
        if not (room := self._rooms.get(room_id)):
            room = self._rooms[room_id] = await fetch_room(self._server, room_id)
        if room.is_encrypted and room_id not in self._cursor.warned:
            await self._warn(room_id)
        messages = []
        for event in events:
            if message := incoming(event, room, self._bot):
                if not message.mentioned and await self._answers_bot(room_id, event):
                    message = msgspec.structs.replace(message, mentioned=True)
                if not message.is_group:
                    self._last_direct[message.sender] = room_id
                messages.append(message)
        return messages

    async def _whole(self, room_id: str, timeline: _Timeline) -> list[Event]:
        """What is new: since the last sync, or in a room just joined, since the invitation."""
        events, start = timeline.events, timeline.prev_batch
        while start and timeline.limited:
            page = await self._page(room_id, start, self._cursor.since)
            events = page.chunk[::-1] + events
            if page.end in (None, start):
                break
            start = page.end
        new, invited_earlier = since_welcome(events, self._bot)
        while start and invited_earlier:
            page, known = await self._page(room_id, start, None), {e.event_id for e in events}
            events = [event for event in page.chunk[::-1] if event.event_id not in known] + events
            new, invited_earlier = since_welcome(events, self._bot)
            start = None if page.end == start else page.end
        return new

    async def _page(self, room_id: str, start: str, stop: str | None) -> _Page:
        """Newest first. Even an empty page is the last only if it has no `end`."""
        request = Api.room_messages(NO_TOKEN, room_id, start, stop, limit=_PAGE)
        return await self._server.ask(request, _Page)

    async def _answers_bot(self, room_id: str, event: Event) -> bool:
        if parent := replied_to(event):
            with suppress(Never):
                request = Api.room_get_event(NO_TOKEN, room_id, parent)
                return (await self._server.ask(request, Event)).sender == self._bot
        return False

    async def _warn(self, room_id: str) -> None:
        content = rendering.notice(ENCRYPTED)
        request = Api.room_send(NO_TOKEN, room_id, "m.room.message", content, "encrypted")
        with suppress(Later):  # The room's next event brings another try.
            with suppress(Never):
                await self._server.ask(request, object)
            self._cursor.warned.add(room_id)
