"""Which interactions settle themselves, and how. A pure decision."""

from collections.abc import Sequence
from contextlib import suppress

from kiteline.kernel.errors import KitelineError
from kiteline.kernel.shapes import Shape
from kiteline.runner import questions
from kiteline.runner.vocabulary import Answers, Interaction, Outcome, Resolved
from kiteline.tasks import grants
from kiteline.tasks.grants import Grant

READING = "reading"


class Permissions(Shape, frozen=True):
    """What was decided for a turn in advance."""

    allow: list[Grant] = []
    deny_all: bool = False
    answers: Answers = {}
    unattended: bool = False  # Nobody will answer, so what is not granted is denied at once.
    sealed_servers: str | None = None  # the MCP servers that it is lent, credentials and all
    for_stranger: bool = False  # What was allowed for always does not count.
    payer: str | None = None  # the person whose account pays for its model
    budget: float | None = None


def judge(
    asked: Interaction, permissions: Permissions, always: Sequence[Grant], workspace: str
) -> Resolved | None:
    """None if it takes a person."""

    def verdict(outcome: Outcome, why: str, answers: Answers | None = None) -> Resolved:
        return Resolved(asked.turn, asked.id, outcome, why=why, answers=answers)

    if asked.kind == "confirmation":
        return None
    action = asked.action
    if action is None:
        given = {
            q.id: permissions.answers[q.id] for q in asked.questions if q.id in permissions.answers
        }
        if given:
            with suppress(KitelineError):
                questions.to_content(asked.questions, given)
                return verdict("answer", "answered in advance", given)
        return verdict("deny", "nobody to ask") if permissions.unattended else None
    if action.tool == "read":
        return verdict("allow", READING)
    if permissions.deny_all:
        return verdict("deny", "--deny-all")
    held = [*permissions.allow, *always]
    if not action.guarded and all(grants.covers(held, need, workspace) for need in action.needs):
        return verdict("allow", "granted")
    if permissions.unattended:
        return verdict("deny", "needs an approval of its own" if action.guarded else "not granted")
    return None
