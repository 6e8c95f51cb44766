"""The channel's eight methods, for one connection."""

import os
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import get_args

from kiteline.config import ConfigFile
from kiteline.doors.channel import frames, projection
from kiteline.doors.channel.feed import Feed, frame_of
from kiteline.doors.channel.frames import VERSION, Refusal
from kiteline.doors.channel.projection import Data
from kiteline.kernel.background import Background
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import Client
from kiteline.runner.vocabulary import Decision
from kiteline.system.lifecycle import Lifecycle
from kiteline.tasks.control import Control
from kiteline.tasks.interactions import Interactions
from kiteline.tasks.opening import Opening
from kiteline.tasks.submission import Receipt, Submission
from kiteline.tasks.watching import Summary, Watching

_LISTED = 1000
_MAX_RESUMED = 2000


@dataclass
class Shared:
    """What the connections have in common."""

    config: ConfigFile
    port: int
    clients: int = 0
    streaming: set[str] = field(default_factory=set)  # the keys that have asked for deltas


class Methods:
    def __init__(
        self, client: Client, shared: Shared, send: Callable[[Data], Awaitable[None]]
    ) -> None:
        self._client = client
        self._shared = shared
        self._send = send
        self._feeds: dict[str, Feed] = {}
        self._submitted: set[str] = set()
        self._answered: set[str] = set()
        self.background = Background()

    async def greeting(self) -> Data:
        status = await self._client.call(Lifecycle.status)
        data = {
            "protocol": VERSION,
            "pid": status.pid,
            "startedAt": status.started_at,
            "lastSeq": status.last_seq,
            "conversations": list(map(projection.summary, await self._conversations())),
            "autoAllowTools": ["read"],
            "interactionTimeoutMs": int(
                1000 * self._shared.config.last_good().interaction_timeout_seconds
            ),
        }
        return {"v": VERSION, "t": "evt", "seq": status.last_seq, "event": "ready", "data": data}

    async def answer(self, request: frames.Request) -> Data:
        match params := request.params:
            case frames.Ensure():
                return await self._ensure(params)
            case frames.Steer():
                return await self._steer(params)
            case frames.Submit():
                return await self._submit(params, request.id)
            case frames.Abort():
                await self._live(params.conversation_key)
                reason = params.reason and params.reason[:1000]
                await self._client.call(
                    Control.abort, conversation_key=params.conversation_key, reason=reason
                )
                return {"aborted": True, "conversationKey": params.conversation_key}
            case frames.Respond():
                return await self._respond(params)
            case frames.Snapshot():
                return await self._snapshot(params.conversation_key or None)
            case frames.Resume():
                return await self._resume(params)
        status = await self._client.call(Lifecycle.status)
        return {
            "ok": True,
            "protocol": VERSION,
            "pid": status.pid,
            "startedAt": status.started_at,
            "conversations": len(await self._conversations()),
            "clients": self._shared.clients,
            "port": self._shared.port,
        }

    async def _ensure(self, params: frames.Ensure) -> Data:
        key = params.conversation_key
        cwd = params.cwd and os.path.join(os.path.expanduser("~"), os.path.expanduser(params.cwd))
        is_new = key not in self._feeds
        feed = await self._feed(key)
        if is_new and (known := await self._find(key)):
            # It is about to submit, so earlier turns are not its own.
            feed.first_turn = known.turn + 1
        try:
            opened = await self._client.call(Opening.open, conversation_key=key, cwd=cwd)
        except KitelineError as error:
            if error.code is not Code.CWD_NOT_ALLOWED:
                raise
            roots = self._shared.config.last_good().workspace_roots
            raise Refusal(error.code, str(error), {"allowCwdRoots": roots}) from None
        if params.stream_deltas:
            self._shared.streaming.add(key)
        else:
            self._shared.streaming.discard(key)
        await feed.catch_up()
        return projection.opened(key, opened)

    async def _submit(self, params: frames.Submit, request_id: str) -> Data:
        key = params.conversation_key
        conversation = await self._live(key)
        feed = await self._feed(key)
        is_first = key not in self._submitted
        self._submitted.add(key)
        receipt = await self._client.call(
            Submission.submit, conversation_key=key, text=params.text, request_id=request_id
        )
        if is_first:
            feed.first_turn = receipt.turn
        session = projection.summary(conversation)["sessionId"]
        return {
            "accepted": True,
            "messageId": _message_id(receipt),
            "sessionId": session,
            "conversationKey": key,
        }

    async def _steer(self, params: frames.Steer) -> Data:
        key = params.conversation_key
        await self._live(key)
        try:
            await self._client.call(Control.steer, conversation_key=key, text=params.text)
        except KitelineError as error:
            if error.code is not Code.NOT_RUNNING:
                raise
            # The protocol promises that the text is queued, so it becomes a turn of its own.
            await self._client.call(Submission.submit, conversation_key=key, text=params.text)
        return {"queued": True, "messageId": f"msg-{uuid.uuid4()}", "conversationKey": key}

    async def _respond(self, params: frames.Respond) -> Data:
        asked_id, decision = params.interaction_id, params.decision
        result = {"interactionId": asked_id, "decision": decision}
        pending = await self._client.call(Interactions.list_open)
        asked = next((entry.asked for entry in pending if entry.asked.id == asked_id), None)
        # The client crashes at a failure, and losing a race with another watcher is none.
        is_late = asked_id not in self._answered and any(
            asked_id in f.asked for f in self._feeds.values()
        )
        if asked is None and not is_late:
            raise Refusal("NOT_FOUND", f"{asked_id} is not pending.")
        if decision not in get_args(Decision) or (decision == "answer" and params.answer is None):
            raise Refusal(
                "BAD_PARAMS", "`decision` is allow, deny, cancel, or answer with `answer`."
            )
        answers = frames.answers_in(params.answer)
        if not (asked and asked.kind == "question"):
            answers = {}
        elif decision == "allow" or (decision == "answer" and not answers):
            decision = "deny"
        try:
            await self._client.call(
                Interactions.respond, interaction_id=asked_id, decision=decision, answers=answers
            )
        except KitelineError as error:
            if error.code is not Code.NOT_FOUND or not is_late:
                raise
        self._answered.add(asked_id)
        return result

    async def _snapshot(self, key: str | None) -> Data:
        conversation = await self._find(key) if key else None
        last_final = None
        if key:
            feed = await self._feed(key, watching=True)
            if conversation and conversation.turn:
                await feed.replay(
                    await self._client.call(Watching.start_of, conversation_key=key),
                    only_outstanding=True,
                )
                last_final = await self._last_final(key)
        pending = await self._client.call(Interactions.list_open, conversation_key=key)
        return {
            "protocol": VERSION,
            "lastSeq": (await self._client.call(Lifecycle.status)).last_seq,
            "clients": self._shared.clients,
            "conversation": conversation and projection.summary(conversation),
            "lastFinal": last_final,
            "pendingInteractions": [
                projection.pending(p) for p in pending if p.asked.kind != "confirmation"
            ],
        }

    async def _resume(self, params: frames.Resume) -> Data:
        key, since = params.conversation_key or None, params.since or 0
        limit = min(500 if params.limit is None else params.limit, _MAX_RESUMED)
        if key:
            feed = await self._feed(key, watching=True)
            if await self._find(key):
                await feed.replay(since, only_outstanding=False)
        shown: list[Data] = []
        cursor, more, gap = min(since, 1 << 61), True, False
        while more:
            page = await self._client.call(Watching.resume, conversation_key=key, since=cursor)
            for event in page.events:
                deltas = event.topic in self._shared.streaming
                if len(shown) < limit and (
                    frame := await frame_of(self._client, event, deltas=deltas)
                ):
                    shown.append(frame)
                cursor = event.seq
            more, gap = page.more and len(shown) < limit, gap or page.gap
        return {"events": shown, "lastSeq": page.last_seq, "since": since} | (
            {"gap": True} if gap else {}
        )

    async def _feed(self, key: str, *, watching: bool = False) -> Feed:
        """A connection gets the events of the keys that it has named, and of no others."""
        since = (
            await self._client.call(Watching.resume, conversation_key=key, since=1 << 61)
        ).last_seq
        if key not in self._feeds:
            self._feeds[key] = Feed(
                self._client, key, since, self._send, lambda: key in self._shared.streaming
            )
            self.background.start(self._feeds[key].run())
        if watching and key not in self._submitted:
            self._feeds[key].first_turn = 0
        return self._feeds[key]

    async def _find(self, key: str) -> Summary | None:
        try:
            conversation = await self._client.call(Watching.show, conversation_key=key)
        except KitelineError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            return None
        return conversation if conversation.session else None

    async def _live(self, key: str) -> Summary:
        if conversation := await self._find(key):
            return conversation
        raise Refusal("NOT_FOUND", f"No live session for {key!r}. Call session.ensure first.")

    async def _last_final(self, key: str) -> Data | None:
        try:
            return projection.final(await self._client.call(Watching.report, conversation_key=key))
        except KitelineError:
            return None

    async def _conversations(self) -> list[Summary]:
        return (await self._client.call(Watching.list_conversations, limit=_LISTED)).conversations


def _message_id(receipt: Receipt) -> str:
    """The same for every repeat of a submit."""
    return f"msg-{uuid.uuid5(uuid.NAMESPACE_URL, f'{receipt.conversation_key}/{receipt.last_seq}')}"
