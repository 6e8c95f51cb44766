"""`kiteline diff`, `undo` and `brief`."""

from typing import Any

from kiteline.doors.cli import actions, prompts, text, views
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.tasks import briefs, outcomes
from kiteline.tasks.review import Review
from kiteline.tasks.submission import Submission


async def diff(invocation: Invocation, arguments: dict[str, Any]) -> ExitStatus:
    terminal, only_files = invocation.terminal, arguments.pop("stat", False)
    result = await invocation.call(
        Review.diff, **await actions.complete(invocation, Review.diff, arguments)
    )
    if invocation.as_json:
        terminal.out_json(result)
    elif not result.files:
        terminal.err(f"Turn {result.turn} changed nothing.\n")
    elif only_files:
        terminal.out(text.lines(map(outcomes.file_line, result.files)))
    else:
        if terminal.shows_results:
            terminal.out(terminal.paint_out.diff(result.patch) + "\n")
        else:
            terminal.out_bytes(result.exact_patch or result.patch.encode())  # for `git apply`
        doubtful = [
            f for f in result.files if f.origin != "granted" or f.out_of_scope or f.too_large
        ]
        terminal.err(text.lines(outcomes.file_lines(doubtful)))
    return ExitStatus.DONE


async def undo(invocation: Invocation, arguments: dict[str, Any]) -> ExitStatus:
    terminal = invocation.terminal
    params = await actions.complete(invocation, Review.undo, arguments)
    if terminal.interactive and "untraced" not in params:
        found = await invocation.call(Review.diff, **params)
        params["turn"] = found.turn
        if untraced := [file for file in found.files if file.origin == "untraced"]:
            terminal.err(text.lines(outcomes.file_lines(untraced)))
            params["untraced"] = await prompts.confirm(
                terminal, "These may be your own. Undo them too?"
            )
    actions.show(invocation, views.moved, await invocation.call(Review.undo, **params))
    return ExitStatus.DONE


async def brief(invocation: Invocation, arguments: dict[str, Any]) -> ExitStatus:
    if "file" in arguments:
        source = await invocation.terminal.read_text(arguments["file"])
        actions.show(
            invocation, views.brief, await invocation.call(Submission.read_brief, brief=source)
        )
    else:
        actions.show(invocation, lambda result: result["template"], {"template": briefs.template()})
    return ExitStatus.DONE
