"""Happenings and interactions in ACP's words, and the client's answers in ours. No I/O."""

from collections.abc import Iterator
from typing import Any

from kiteline.kernel.quoting import fenced
from kiteline.runner import questions
from kiteline.runner import vocabulary as v
from kiteline.tasks import grants, outcomes
from kiteline.tasks.reports import Report, Said

Update = dict[str, Any]

_KINDS = {"read": "read", "write": "edit", "edit": "edit", "bash": "execute"}
_KINDS |= {"fetch": "fetch", "net": "fetch"}
_OPTIONS = {
    "allow_once": "Allow",
    "allow_always": "Always in this conversation",
    "reject_once": "Deny",
}


def text_of(prompt: list[dict[str, Any]]) -> str:
    parts = []
    for block in prompt:
        match block:
            case {"type": "text", "text": str(text)}:
                parts.append(text)
            case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}}:
                parts.append(f'\n<file uri="{uri}">\n{text}\n</file>\n')
            case {"uri": str(uri)} | {"resource": {"uri": str(uri)}}:
                parts.append(f" {uri} ")
    return "".join(parts)


def of_happening(happening: v.AnyHappening) -> Iterator[Update]:
    match happening:
        case v.TextDelta():
            yield _chunk("agent_message_chunk", happening.text)
        case v.ThinkingDelta():
            yield _chunk("agent_thought_chunk", happening.text)
        case v.Notice():
            yield _chunk("agent_message_chunk", f"\n\nKiteline: {happening.message}\n\n")
        case v.Planned(entries=entries):
            listed = [
                {"content": e.content, "status": e.status, "priority": "medium"} for e in entries
            ]
            yield {"sessionUpdate": "plan", "entries": listed}
        case v.ToolCall():
            call = {
                "toolCallId": happening.call_id,
                "title": happening.title,
                "rawInput": happening.arguments,
            }
            kind = _KINDS.get(happening.name, "other")
            yield {"sessionUpdate": "tool_call", **call, "kind": kind, "status": "in_progress"}
        case v.ToolResult():
            status = "completed" if happening.ok else "failed"
            result = {
                "toolCallId": happening.call_id,
                "status": status,
                "content": _content(happening.text),
            }
            yield {"sessionUpdate": "tool_call_update", **result}


def findings(report: Report) -> Iterator[Update]:
    """What the hub itself found, if a scope or a check gave it anything to judge."""
    if report.scope or report.checks:
        lines = outcomes.findings(report)
        yield _chunk("agent_message_chunk", "\n\nKiteline:\n" + fenced("\n".join(lines), ""))


def history(report: Report) -> Iterator[Update]:
    yield _chunk("user_message_chunk", report.task)
    for entry in report.trajectory:
        if not isinstance(entry, Said):
            yield from of_happening(entry)
        elif entry.text:
            yield _chunk("agent_message_chunk", entry.text)


def permission_request(asked: v.Interaction) -> dict[str, Any]:
    call: dict[str, Any] = {"toolCallId": asked.call_id or asked.id, "title": asked.reason}
    kinds = ["allow_once", "reject_once"]
    if action := asked.action:
        call |= {"kind": _KINDS.get(action.tool, "other"), "rawInput": action.arguments}
        call["content"] = _content(fenced(action.diff, "diff") if action.diff else "")
        kinds[1:1] = ["allow_always"] if grants.for_always(action) else []
    return {
        "toolCall": call,
        "options": [{"optionId": k, "kind": k, "name": _OPTIONS[k]} for k in kinds],
    }


def decision_in(result: Any) -> dict[str, Any]:
    match result:
        case {
            "outcome": {"outcome": "selected", "optionId": "allow_once" | "allow_always" as chosen}
        }:
            return {"decision": "allow", "always": chosen == "allow_always"}
        case {"outcome": {"outcome": "cancelled"}}:
            return {"decision": "cancel"}
    return {"decision": "deny"}


def form(asked: v.Interaction) -> dict[str, Any]:
    properties = {}
    for question in asked.questions:
        field: dict[str, Any] = {"type": question.type, "description": question.question}
        choices = [{"const": option.value, "title": option.label} for option in question.options]
        if question.multi_select:
            field["items"] = {"anyOf": choices}
        elif choices and question.type == "string":
            field["oneOf"] = choices
        properties[question.id] = field
    required = [question.id for question in asked.questions if question.required]
    schema = {"type": "object", "properties": properties, "required": required}
    return {"mode": "form", "message": asked.reason, "requestedSchema": schema}


def answers_in(result: Any) -> dict[str, Any]:
    match result:
        case {"action": "accept"}:
            content = result.get("content")
            return {
                "decision": "answer",
                "answers": questions.as_answers(content) if isinstance(content, dict) else {},
            }
        case {"action": "cancel"}:
            return {"decision": "cancel"}
    return {"decision": "deny"}


def _chunk(kind: str, text: str) -> Update:
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}


def _content(text: str) -> list[Update]:
    return [{"type": "content", "content": {"type": "text", "text": text}}] if text else []
