"""How a turn stands, in few words: a manager pays for each that it reads."""

import shlex
from typing import Any, Literal

from kiteline.changes.summary import FileChange, Verdict
from kiteline.kernel.shapes import Shape
from kiteline.runner.vocabulary import Action, Dialled, Interaction, Reason
from kiteline.tasks.reports import Report

VERBS = {"bash": "run", "write": "create", "edit": "change", "fetch": "fetch", "net": "reach"}

_MAX_FILES = 40
_MAX_TEXT = 4000
_MAX_OUTPUT = 1500


class CheckOutcome(Shape, frozen=True):
    command: str
    status: int
    output: str | None = None  # only of one that failed


class Outcome(Shape, frozen=True):
    conversation_key: str
    turn: int
    state: Literal["running", "waiting", "ended"]
    interactions: list[Interaction] = []
    ok: bool | None = None
    reason: Reason | None = None
    verdict: Verdict | None = None
    files: list[str] = []
    checks: list[CheckOutcome] = []
    hosts: list[str] = []
    denied: list[str] = []
    notices: list[str] = []
    cost: float | None = None
    text: str = ""  # the worker's own claim


def file_line(file: FileChange) -> str:
    name = f"{file.old_path} -> {file.path}" if file.old_path else file.path
    if file.too_large:
        size = "too large or unreadable"
    else:
        size = "binary" if file.binary else f"+{file.additions} -{file.deletions}"
    notes = [
        *([f"mode {file.old_mode} -> {file.new_mode}"] if file.old_mode else []),
        *(["OUT OF SCOPE"] if file.out_of_scope else []),
        *{"unasked": ["not asked for"], "untraced": ["not traced to the worker"]}.get(
            file.origin, []
        ),
    ]
    return f"{file.status[0].upper()} {name} ({', '.join([size, *notes])})"


def file_lines(files: list[FileChange]) -> list[str]:
    """If they are too many, those that need a second look come first."""
    if len(files) <= _MAX_FILES:
        return list(map(file_line, files))
    shown = sorted(files, key=lambda file: (not file.out_of_scope, file.origin == "granted"))
    return [*map(file_line, shown[:_MAX_FILES]), f"… and {len(files) - _MAX_FILES} more"]


def host_lines(hosts: list[Dialled]) -> list[str]:
    """Hosts that fared alike share a line."""
    alike: dict[str, list[str]] = {}
    for entry in sorted(hosts, key=lambda entry: entry.outcome != "reached"):
        fate = f"Hosts {entry.outcome}" + (f" ({entry.why})" if entry.why else "")
        alike.setdefault(fate, []).append(entry.host)
    lines = [
        f"{fate}: {', '.join(names[:_MAX_FILES])}{' …' * (len(names) > _MAX_FILES)}"
        for fate, names in alike.items()
    ]
    return lines[:_MAX_FILES]


def details_of(action: Action) -> dict[str, Any]:
    """Its arguments, but for those that its command already shows."""
    shown = ("command", "description") if action.command else ()
    return {k: v for k, v in dict(action.arguments or {}).items() if k not in shown}


def tail(text: str, size: int = _MAX_OUTPUT) -> str:
    return text if len(text) <= size else f"…{text[-size:]}"


def findings(report: Report) -> list[str]:
    """What the hub found, line by line."""
    changes, verdict = report.changes, report.verdict
    lines = []
    if changes.files:
        count = f"{len(changes.files)} file{'s' * (len(changes.files) != 1)}"
        lines.append(
            f"Changes ({verdict.state}): {count}, +{changes.additions} -{changes.deletions}"
        )
        lines += [f"  {line}" for line in file_lines(changes.files)]
    for check in report.checks:
        lines.append(
            f"Check {f'FAILED ({check.status})' if check.status else 'passed'}: {check.command}"
        )
        lines += [f"  {line}" for line in tail(check.output).splitlines() if check.status]
    lines += host_lines(report.hosts)
    lines += [reason for reason in verdict.reasons if not reason.startswith("The check ")]
    if verdict.state == "held":
        which = f"--conversation {shlex.quote(report.conversation_key)} --turn {report.turn}"
        lines.append(f"Nothing was applied. See `kiteline diff {which}`, then accept or discard.")
    return lines


def of_report(report: Report) -> Outcome:
    return Outcome(
        report.conversation_key,
        report.turn,
        "ended",
        ok=report.ok,
        reason=report.reason,
        verdict=report.verdict,
        files=file_lines(report.changes.files),
        checks=[
            CheckOutcome(c.command, c.status, tail(c.output) if c.status else None)
            for c in report.checks
        ],
        hosts=host_lines(report.hosts),
        denied=[tail(asked.reason, 200) for asked in report.approvals if asked.outcome != "allow"],
        notices=[notice.message for notice in report.notices],
        cost=report.cost,
        text=tail(report.text, _MAX_TEXT),
    )
