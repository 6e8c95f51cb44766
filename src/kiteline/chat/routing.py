"""What becomes of a message. A pure decision."""

import hashlib
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from kiteline.access import people
from kiteline.access.people import Rank
from kiteline.channels.interface import Incoming
from kiteline.chat.shapes import Decision, Policy, Wiring

_MATCHED, _MATCHING_SECONDS = 4000, 0.05  # Some patterns take for ever, on anyone's text.
_UNPROVEN = "The platform does not vouch for its sender."


@dataclass(frozen=True)
class Scene:
    """All that bears on one sender's message in one chat."""

    chat: str
    sender: str
    policy: Policy
    wirings: Sequence[Wiring]
    ranks: dict[str, Rank] = field(default_factory=dict)
    engaged: Collection[str] = ()  # the groups that were mentioned in this thread
    turned_away: Collection[str] = ()  # the groups that refused the sender; "" if it was the chat


def route(message: Incoming, scene: Scene) -> list[Decision]:
    """A decision for each wiring, the highest priority first."""
    if not scene.wirings:
        return [_unwired(message, scene)]
    ordered = sorted(scene.wirings, key=lambda wiring: (-wiring.priority, wiring.group))
    return [_decide(message, scene, wiring) for wiring in ordered]


def conversation_key(wiring: Wiring, chat: str, thread: str | None) -> str:
    if wiring.session_mode == "agent-shared":
        return key_of(wiring.group)
    is_apart = wiring.session_mode == "per-thread" and thread
    return key_of(wiring.group, chat, *([thread] if is_apart and thread else []))


def key_of(group: str, *where: str) -> str:
    """Ids are of any length and form, so only a plain one stands for itself.

    That also hides an e-mail thread's, by which its sender can be impersonated.
    """
    plain = re.compile(r"[\w.!:+=-]{1,64}", re.ASCII)
    parts = [
        p if plain.fullmatch(p) else f"#{hashlib.sha256(p.encode()).hexdigest()[:24]}"
        for p in where
    ]
    return "/".join([f"chat:{group}", *parts])


def is_addressed(message: Incoming) -> bool:
    return message.mentioned or not message.is_group


def _unwired(message: Incoming, scene: Scene) -> Decision:
    wire = f"Run: kiteline chat wire {shlex.quote(scene.chat)}"
    if "" in scene.turned_away:
        return Decision("drop", None, "This chat was rejected.", wire)
    if not is_addressed(message) or scene.policy == "strict":
        return Decision("drop", None, "No agent is wired to this chat.", wire)
    if not message.verified:
        return Decision("drop", None, _UNPROVEN, "See the channel's page in the manual.")
    return Decision("hold", None, "This chat is new.", "See `kiteline chat requests`.")


def _decide(message: Incoming, scene: Scene, wiring: Wiring) -> Decision:
    group, chat = wiring.group, shlex.quote(scene.chat)
    is_known = message.verified and people.standing(scene.ranks, group) != "stranger"
    wants_a_thread = wiring.session_mode == "per-thread" or wiring.engage_mode == "mention-sticky"
    thread = message.thread or (message.opens if wants_a_thread and message.is_group else None)

    try:
        engages = _engages(message, scene, wiring)
    except TimeoutError:
        remedy = f"Give a simpler one: kiteline chat wire {chat} {group} --pattern …"
        return Decision("drop", group, "The pattern took too long over it.", remedy)
    if not engages:
        if is_known and wiring.ignored == "accumulate":
            key = conversation_key(wiring, scene.chat, message.thread)
            return Decision("context", group, conversation_key=key)
        lack = "fit the pattern" if wiring.engage_mode == "pattern" else "mention the bot"
        remedy = f"To answer everything: kiteline chat wire {chat} {group} --pattern ''"
        return Decision("drop", group, f"It does not {lack}.", remedy)
    if is_known or (scene.policy == "public" and wiring.sender_scope == "all"):
        key = conversation_key(wiring, scene.chat, thread)
        return Decision("deliver", group, conversation_key=key, thread=thread)

    if not message.verified:
        return Decision("drop", group, _UNPROVEN, "See the channel's page in the manual.")
    admit = f"Run: kiteline chat grant {shlex.quote(scene.sender)} member --group {group}"
    if group in scene.turned_away:
        return Decision("drop", group, "Its sender was turned away.", admit)
    if scene.policy == "strict" or wiring.sender_scope == "known":
        return Decision("drop", group, "Its sender is not a member.", admit)
    return Decision("hold", group, "Its sender is not a member.", "See `kiteline chat requests`.")


def _engages(message: Incoming, scene: Scene, wiring: Wiring) -> bool:
    if wiring.engage_mode == "pattern":
        import regex

        return bool(
            regex.search(wiring.pattern, message.text[:_MATCHED], timeout=_MATCHING_SECONDS)
        )
    sticks = wiring.engage_mode == "mention-sticky" and wiring.group in scene.engaged
    return is_addressed(message) or sticks
