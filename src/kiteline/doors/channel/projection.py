"""The hub's events and reports, in the channel's own words. No I/O."""

import hashlib
import string
from typing import Any

import msgspec

from kiteline.doors.channel.frames import VERSION
from kiteline.kernel.events import Event
from kiteline.runner import vocabulary as v
from kiteline.tasks.interactions import Pending
from kiteline.tasks.reports import Report
from kiteline.tasks.watching import Summary

Data = dict[str, Any]

_DIGITS = string.digits + string.ascii_lowercase


def frame(event: Event, name: str, data: Data) -> Data:
    envelope = {"v": VERSION, "t": "evt", "seq": event.seq, "event": name, "data": data}
    return (
        envelope if name == "interaction_resolved" else envelope | {"conversationKey": event.topic}
    )


def session_id(key: str, session: str) -> str:
    began, digits = int(session.partition(".")[0], 16), ""
    while began:
        began, digit = divmod(began, 36)
        digits = _DIGITS[digit] + digits
    return f"kimi-{hashlib.sha256(key.encode()).hexdigest()[:8]}-{digits}"


def summary(of: Summary) -> Data:
    return _summary(of.conversation_key, of.session or "0", of.cwd, of.turn, of.status)


def opened(key: str, data: v.Opened) -> Data:
    return _summary(key, data.session, data.cwd, data.turn, data.status) | {"fresh": data.fresh}


def translate(key: str, happening: v.AnyHappening) -> tuple[str, Data] | None:
    """None for what the protocol has no word for. `final` is made from the report."""
    match happening:
        case v.Opened():
            return "session", opened(key, happening)
        case v.TurnStart():
            return "turn_start", {"turn": happening.turn}
        case v.Stepped() | v.Status() | v.Failed() | v.TurnEnd():
            data = _entry(happening)
            return data.pop("type"), data
        case v.Used():
            return "status", {"turn": happening.turn, "usage": happening.usage}
        case v.Notice():
            return "error", {
                "turn": happening.turn,
                "code": "AGENT_ERROR",
                "message": happening.message,
            }
        case v.Interaction(kind="approval" | "question"):
            outcome = {"outcome": _outcome(happening.outcome, auto=True)} if happening.auto else {}
            return "interaction", _request(key, happening) | {"auto": happening.auto} | outcome
        case v.Resolved():
            data = {"id": happening.id, "outcome": _outcome(happening.outcome, auto=happening.auto)}
            return "interaction_resolved", data | ({"auto": True} if happening.auto else {})
    return None


def final(report: Report) -> Data:
    """With Kiteline's own findings, which the protocol lets a client pass over."""
    data = {
        "turn": report.turn,
        "reason": report.reason,
        "text": report.text.strip(),
        "trajectory": list(map(_entry, report.trajectory)),
        "eventCount": len(report.trajectory),
        "changedFiles": report.changes.files,
    }
    if report.usage != v.Usage():
        data["usage"] = report.usage
    if report.reason.kind in ("aborted", "interrupted"):
        data["interrupted"] = True
    return data


def pending(entry: Pending) -> Data:
    return _request(entry.conversation_key, entry.asked) | {"createdAt": entry.created_at}


def _summary(key: str, session: str, cwd: str, turn: int, status: str) -> Data:
    identity = {"conversationKey": key, "sessionId": session_id(key, session)}
    return identity | {"cwd": cwd, "turn": turn, "status": status}


def _entry(value: object) -> Data:
    data: Data = msgspec.to_builtins(value)
    if isinstance(value, v.ToolCall):
        data["raw"] = msgspec.json.encode(value.arguments).decode()
    return data


def _request(key: str, asked: v.Interaction) -> Data:
    data: Data = {
        "id": asked.id,
        "kind": asked.kind,
        "conversationKey": key,
        "reason": asked.reason,
    }
    if asked.call_id:
        data["callId"] = asked.call_id
    if action := asked.action:
        # The client answers by name alone, and `--allow edit` must not cover a guarded file.
        data["toolName"] = f"guarded-{action.tool}" if action.guarded else action.tool
    else:
        data["questions"] = asked.questions
    return data


def _outcome(outcome: v.Outcome | None, *, auto: bool) -> str | None:
    return "allowed-once" if auto and outcome == "allow" else outcome
