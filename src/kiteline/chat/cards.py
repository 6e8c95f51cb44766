"""What the hub itself says in a chat, as Markdown. No I/O."""

import msgspec

from kiteline.channels.interface import Button
from kiteline.kernel.quoting import fenced, inert, spanned
from kiteline.runner.vocabulary import Interaction, Question, Resolved, ToolResult
from kiteline.tasks import grants, outcomes
from kiteline.tasks.reports import Report, Said

CODE_LENGTH = 5
MAX_BUTTONS = 10

HELP = """Write to me, and an agent answers. There are also:

- `/status` what it is doing
- `/stop` abort its turn
- `/steer TEXT` correct its turn
- `/new` start afresh
- `/diff` what its last turn changed

Where the platform keeps `/` for itself, write `!status` and so on."""

_ENDINGS = {"allow": "Allowed", "answer": "Answered", "timeout": "Nobody answered in time"}
_ENDINGS |= {"deny": "Denied", "cancel": "Denied", "cancelled": "Withdrawn"}


def code_of(interaction_id: str) -> str:
    return interaction_id[-CODE_LENGTH:]


def answer_in(report: Report) -> str:
    """What the agent said after its last tool call. Before that, it only narrates."""
    calls = [n for n, entry in enumerate(report.trajectory) if isinstance(entry, ToolResult)]
    last = report.trajectory[calls[-1] :] if calls else []
    return "\n".join(e.text for e in last if isinstance(e, Said) and e.text).strip() or report.text


def reply(report: Report, *, in_full: bool) -> str:
    """A stranger is told nothing of this machine."""
    parts = [answer_in(report)]
    if in_full and (
        found := [
            line for line in outcomes.findings(report) if not line.startswith("Hosts reached")
        ]
    ):
        parts.append(fenced(inert("\n".join(found))))
    if report.reason.kind == "aborted":
        parts.append("Stopped.")
    elif report.reason.kind != "completed":
        parts.append(failure(report.reason.message or report.reason.kind, in_full=in_full))
    return "\n\n".join(filter(None, parts))


def failure(cause: str, *, in_full: bool) -> str:
    return f"That did not work:\n{fenced(inert(cause))}" if in_full else "That did not work."


def request(asked: Interaction, who: str, *, has_buttons: bool) -> tuple[str, list[Button]]:
    """All of it, and exactly: this is what a person says yes to."""
    code = code_of(asked.id)
    if asked.questions:
        return _questions(asked, who, has_buttons)
    if action := asked.action:
        wish = outcomes.VERBS.get(action.tool) or f"use {spanned(action.tool)}"
        text = f"**{who}** wants to {wish}:\n{fenced(inert(action.command or action.title))}"
        text += fenced(inert(action.diff), "diff") if action.diff else ""
        if details := outcomes.details_of(action):
            text += fenced(inert(msgspec.json.encode(details).decode()), "json")
        text += "Your own tools would run this file.\n" * action.guarded
    else:
        text = fenced(inert(asked.reason))
    choices = {"Allow": "yes", "Always": "always", "Deny": "no"}
    if not (action and grants.for_always(action)):
        del choices["Always"]
    if has_buttons:
        return text, [Button(label, f"/{word} {asked.id}") for label, word in choices.items()]
    replies = " or ".join(f"`{word} {code}`" for word in choices.values())
    return f"{text}\nReply {replies}.", []


def resolution(resolved: Resolved) -> str:
    by = f" by {spanned(resolved.by)}" if resolved.by else ""
    return f"{_ENDINGS[resolved.outcome]}{by}."


def _questions(asked: Interaction, who: str, has_buttons: bool) -> tuple[str, list[Button]]:
    [first, *others] = asked.questions
    lines = list(dict.fromkeys([asked.reason, *(_question(q) for q in asked.questions)]))
    lines = lines[1:] if lines[1:] and lines[1].startswith(lines[0]) else lines
    text = f"**{who}** asks:\n{fenced(inert(chr(10).join(lines)))}"
    if has_buttons and not (others or first.multi_select) and 0 < len(first.options) <= MAX_BUTTONS:
        numbered = enumerate(first.options, 1)
        return text, [Button(o.label[:40] or "?", f"/answer {asked.id} {n}") for n, o in numbered]
    form = "; ".join("…" for _ in asked.questions)
    return f"{text}\nReply `answer {code_of(asked.id)} {form}`, or just with the answer.", []


def _question(question: Question) -> str:
    options = (f"\n  {number}. {o.label}" for number, o in enumerate(question.options, 1))
    return question.question + "".join(options)
