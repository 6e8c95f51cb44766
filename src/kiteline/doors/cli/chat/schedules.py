"""`kiteline schedules`."""

import click

from kiteline.doors.cli import completion, text
from kiteline.doors.cli.actions import Arguments
from kiteline.doors.cli.building import group, plain
from kiteline.doors.cli.invocation import Invocation
from kiteline.schedules.operations import Listing, Schedule, Schedules
from kiteline.schedules.timing import Timing


def commands() -> click.Group:
    id = click.Argument(["id"], shell_complete=completion.later(_ids))
    return group(
        "schedules",
        "Tasks that start by the clock.",
        plain("add", Schedules.add, _state, click.Argument(["words"], nargs=-1, metavar="TASK")),
        plain("list", Schedules.list_schedules, _listing),
        plain("show", Schedules.show, _history, id),
        plain("update", Schedules.update, _state, id),
        plain("pause", Schedules.pause, _state, id),
        plain("resume", Schedules.resume, _state, id),
        plain("cancel", Schedules.cancel, lambda gone: f"Cancelled {gone.id}.\n", id),
        plain("run", Schedules.run, _history, id),
    )


async def _ids(invocation: Invocation, _: Arguments) -> dict[str, str]:
    return {s.id: s.text for s in (await invocation.call(Schedules.list_schedules)).schedules}


def _when(timing: Timing) -> str:
    if timing.cron:
        return f"{timing.cron} in {timing.zone}"
    return f"every {timing.every_ms / 1000:g} s" if timing.every_ms else "once"


def _state(schedule: Schedule) -> str:
    then = f", and next due {schedule.next}" if schedule.next else ""
    return f"Schedule {schedule.id} ({_when(schedule.timing)}) is {schedule.state}{then}.\n"


def _listing(listed: Listing) -> str:
    rows = [
        (
            s.id,
            _when(s.timing),
            s.next or s.state,
            s.runs[-1].outcome if s.runs else "-",
            text.one_line(s.text, 60),
        )
        for s in listed.schedules
    ]
    if not rows:
        return "No schedules. Make one with `kiteline schedules add --cron '0 9 * * *' TASK`.\n"
    return text.table([("ID", "WHEN", "NEXT", "LAST", "TASK"), *rows])


def _history(schedule: Schedule) -> str:
    facts = {"task": schedule.text, "script": schedule.script, "group": schedule.group}
    facts |= {
        "chat": schedule.chat,
        "conversation": schedule.conversation_key,
        "if missed": schedule.missed,
    }
    runs = [
        (
            schedule.timing.local(run.due),
            run.outcome,
            run.turn or "-",
            text.one_line(run.detail, 200),
        )
        for run in schedule.runs
    ]
    history = text.table([("DUE", "OUTCOME", "TURN", ""), *runs]) if runs else "It has not run.\n"
    return _state(schedule) + text.table([row for row in facts.items() if row[1]]) + f"\n{history}"
