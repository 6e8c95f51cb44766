"""What a turn is held to, from its flags and its brief together."""

from dataclasses import dataclass

from msgspec.structs import replace

from kiteline.changes import scope
from kiteline.kernel.errors import Code, KitelineError
from kiteline.runner.vocabulary import Interaction, Terms, new_interaction_id
from kiteline.store.database import Row
from kiteline.tasks import briefs, grants
from kiteline.tasks.grants import Grant
from kiteline.tasks.parameters import Level


@dataclass(frozen=True)
class Agreed:
    terms: Terms
    allow: list[Grant]


def agree(
    flags: Terms, allow: list[str], brief: str | None, level: Level, workspace: str
) -> Agreed:
    """Flags add to what the brief says."""
    understood = briefs.read(brief or "")
    if level != "L0" and understood.missing:
        lack = f"this one lacks: {', '.join(understood.missing)}" if brief else "none is given"
        message = f"{level} takes a brief with all eight items, and {lack}."
        raise KitelineError(Code.BAD_PARAMS, message, "`kiteline brief` prints a template.")
    terms = replace(
        flags,
        scope=scope.parse(understood.scope + flags.scope, workspace),
        checks=list(dict.fromkeys(understood.checks + flags.checks)),
    )
    return Agreed(terms, grants.parse(understood.allow + allow))


def final(
    terms: Terms, reworked: Row | None, workspace: str, *, isolated: bool, read_only: bool
) -> Terms:
    """A turn has a private view if, and only if, it has a scope."""
    if reworked:
        if reworked.report.cwd != workspace:
            message = f"The held changes are for {reworked.report.cwd}."
            raise KitelineError(Code.CONFLICT, message, "Rework them there.")
        terms = Terms(
            scope=terms.scope or reworked.terms.scope,
            checks=terms.checks or reworked.terms.checks,
            retries=terms.retries,
            hold=terms.hold or reworked.terms.hold,
            rework=reworked.record,
        )
    if terms.hold and not terms.scope:
        terms = replace(terms, scope=["**"])
    if terms.scope and not isolated:
        message = "A scope, --hold and --rework take a private view, and so a sandbox."
        raise KitelineError(Code.BAD_PARAMS, message, "Leave out --sandbox none.")
    return Terms(checks=terms.checks, retries=terms.retries) if read_only else terms


def spelt_out(terms: Terms, allow: list[Grant]) -> list[str]:
    return [
        f"Scope: {', '.join(terms.scope) or 'none, so any file may change'}",
        f"Checks: {'; '.join(terms.checks) or 'none'}",
        f"Grants: {', '.join(map(str, allow)) or 'none'}",
    ]


def confirmation(
    turn: int, text: str, terms: Terms, allow: list[Grant], notices: list[str]
) -> Interaction:
    """What is enforced is spelt out, since flags can add to what the brief says."""
    reason = "\n".join([text, "", "Enforced:", *spelt_out(terms, allow), *notices])
    return Interaction(turn, new_interaction_id(), "confirmation", reason)
