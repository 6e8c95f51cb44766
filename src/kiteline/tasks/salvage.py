"""Doing for a runner that died in mid-turn what it would have done at the end of the turn."""

import logging
from contextlib import suppress
from pathlib import Path

from kiteline import home
from kiteline.changes import record
from kiteline.changes.summary import Verdict
from kiteline.changes.tracker import Tracker
from kiteline.kernel.errors import KitelineError
from kiteline.runner import mail
from kiteline.runner.asking import held_notice
from kiteline.runner.vocabulary import AnyHappening, Judged
from kiteline.sandbox import untrusted
from kiteline.sandbox.guard import Guard
from kiteline.store.database import Row
from kiteline.tasks.line import Line
from kiteline.tasks.records import record_id

log = logging.getLogger(__name__)

# A guarded file that appeared this long after the last heartbeat is the user's own.
_HEARTBEAT_SLACK = 90


def salvage(line: Line, turn: Row) -> list[AnyHappening]:
    """It blocks. It can be done twice, and never raises, as the turn has to end all the same."""
    happenings: list[AnyHappening] = []
    for step in (_hold_strays, _find_changes):
        try:
            happenings += step(line, turn)
        except Exception:
            log.exception("%s could not be looked after", turn.setup.plan.workspace)
    return happenings


def _hold_strays(line: Line, turn: Row) -> list[AnyHappening]:
    if turn.terms.scope:
        return []
    held = Path(home.HELD, record_id(turn))
    guard = Guard(turn.setup.plan.workspace, line.folder / mail.GUARD)
    guard.take_strays(held, until=line.heartbeat() + _HEARTBEAT_SLACK)
    names = sorted(name for name, _ in untrusted.files_under(held, ""))
    return [held_notice(turn.number, names, held)] if names else []


def _find_changes(line: Line, turn: Row) -> list[AnyHappening]:
    name, workspace = record_id(turn), turn.setup.plan.workspace
    if not record.path_of(name).exists():
        tracker = Tracker(workspace, line.folder)
        with tracker.mirror.in_use():
            baseline = tracker.last_baseline(name)
            if baseline is None or not (found := tracker.find(baseline)).changes:
                return []
            held = Verdict(False, "held", ["The turn did not complete."])
            tracker.keep(baseline, found, [], held if baseline.scope else Verdict(state="applied"))
    with record.opened(name, workspace) as kept:
        with suppress(KitelineError):
            kept.finish()
        return [Judged(turn.number, kept.manifest.verdict, kept.manifest.summary)]
