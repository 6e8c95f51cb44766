"""A turn's report: a pure projection of its events."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import astuple

from kiteline.kernel.shapes import Shape
from kiteline.runner import vocabulary as v


class Said(Shape, frozen=True, tag_field="type", tag="assistant"):
    turn: int
    text: str | None = None
    thinking: str | None = None


class Settled(Shape, frozen=True):
    """An approval or a question, with what came of it."""

    id: str
    reason: str
    outcome: v.Outcome
    tool_name: str | None = None
    action: v.Action | None = None
    questions: list[v.Question] = []
    answers: v.Answers | None = None
    by: str | None = None
    why: str | None = None


class Report(Shape, frozen=True):
    conversation_key: str
    turn: int
    agent: str
    session_id: str | None
    cwd: str
    sandboxed: bool
    task: str
    submitted_at: int
    started_at: int | None
    ended_at: int
    reason: v.Reason
    text: str
    trajectory: list[Said | v.ToolCall | v.ToolResult]
    approvals: list[Settled]
    questions: list[Settled]
    steers: list[v.Steered]
    notices: list[v.Notice]
    usage: v.Usage


def compose(turn: int, happenings: Iterable[v.AnyHappening], **facts: Any) -> Report:
    """`facts` are the report's fields up to `reason`."""
    trajectory: list[Said | v.ToolCall | v.ToolResult] = []
    unfinished: list[str] = []  # fragments whose whole message never came, as the runner died
    asked: dict[str, v.Interaction] = {}
    settled: list[Settled] = []
    steers: list[v.Steered] = []
    notices: list[v.Notice] = []
    usage: dict[str, v.Usage] = {}
    for happening in happenings:
        if happening.turn != turn:
            continue
        match happening:
            case v.TextDelta(text=text):
                unfinished.append(text)
            case v.Text(text=text):
                unfinished.clear()
                trajectory.append(Said(turn, text))
            case v.Thinking(text=text):
                trajectory.append(Said(turn, thinking=text))
            case v.ToolCall() | v.ToolResult():
                trajectory.append(happening)
            case v.Interaction():
                asked[happening.id] = happening
            case v.Resolved() if happening.id in asked:
                settled.append(settle(asked.pop(happening.id), happening))
            case v.Steered():
                steers.append(happening)
            case v.Notice():
                notices.append(happening)
            case v.Used(usage=more, source=source):
                counts = zip(astuple(usage.get(source, v.Usage())), astuple(more), strict=True)
                usage[source] = v.Usage(*map(sum, counts))
    if unfinished:
        trajectory.append(Said(turn, "".join(unfinished)))
    texts = [entry.text for entry in trajectory if isinstance(entry, Said) and entry.text]
    return Report(
        turn=turn,
        text="\n".join(text.removesuffix("\n") for text in texts).lstrip("\n").rstrip(),
        trajectory=trajectory,
        approvals=[entry for entry in settled if entry.action],
        questions=[entry for entry in settled if not entry.action],
        steers=steers,
        notices=notices,
        # What the gateway counted is complete. Some agents tell only of their last request.
        usage=usage.get("gateway") or usage.get("agent") or v.Usage(),
        **facts,
    )


def settle(asked: v.Interaction, resolved: v.Resolved) -> Settled:
    return Settled(
        asked.id,
        asked.reason,
        resolved.outcome,
        asked.tool_name,
        asked.action,
        asked.questions,
        resolved.answers,
        resolved.by,
        resolved.why,
    )
