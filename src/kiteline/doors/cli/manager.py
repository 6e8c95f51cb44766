"""`kiteline manager install` and `uninstall`. The relay does the reading and the writing."""

from pathlib import Path
from typing import Any

import msgspec

from kiteline import home
from kiteline.doors.cli import prompts, text
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.files import replace_file
from kiteline.kernel.roles import Role
from kiteline.kit import installation, layout
from kiteline.kit.installation import Trace
from kiteline.runner.diffs import unified


async def install(invocation: Invocation, arguments: dict[str, Any]) -> ExitStatus:
    return await _bring_about(invocation, arguments, installing=True)


async def uninstall(invocation: Invocation, arguments: dict[str, Any]) -> ExitStatus:
    return await _bring_about(invocation, arguments, installing=False)


async def _bring_about(
    invocation: Invocation, arguments: dict[str, Any], *, installing: bool
) -> ExitStatus:
    invocation.caller.require(Role.ADMIN, "Changing a manager's kit")
    terminal, agent, dry_run = invocation.terminal, arguments["agent"], "dry_run" in arguments
    kit, rules = layout.patches(agent, terminal.hello.env)
    traces_file = Path(home.KITS, f"{agent}.json")
    traces: dict[str, Trace] = {}
    if traces_file.exists():
        traces = msgspec.json.decode(traces_file.read_bytes(), type=dict[str, Trace])

    denies = installing and ("deny_writes" in arguments or not traces.keys().isdisjoint(rules))
    if installing and not denies and terminal.interactive and not dry_run:
        denies = await prompts.confirm(terminal, f"Also deny {agent} its own write tools?")
    wanted = {*kit, *(rules if denies else ())} if installing else set()
    patches = {
        path: patch for path, patch in (kit | rules).items() if path in wanted or path in traces
    }
    current = {path: await _read(invocation, path) for path in patches}
    edits, kept = installation.plan(patches, wanted, current, traces)

    if not dry_run:
        elsewhere = {path: trace for path, trace in traces.items() if path not in patches}
        _save(traces_file, traces | kept)  # First, so that an install cut short can be undone.
        for edit in edits:
            await terminal.write_file(
                edit.path, None if edit.after is None else edit.after.encode()
            )
        _save(traces_file, elsewhere | kept)

    verbs = [
        "create" if e.before is None else "remove" if e.after is None else "change" for e in edits
    ]
    if invocation.as_json:
        files = [
            {"path": edit.path, "action": verb} for edit, verb in zip(edits, verbs, strict=True)
        ]
        terminal.out_json(
            {"agent": agent, "dryRun": dry_run, "deniesWrites": denies, "files": files}
        )
        return ExitStatus.DONE
    for edit, verb in zip(edits, verbs, strict=True):
        terminal.out(
            text.inert(
                f"Would {verb} {edit.path}\n" if dry_run else f"{verb.title()}d {edit.path}\n"
            )
        )
        if dry_run and verb == "change":
            terminal.out(text.indent(terminal.paint_out.diff(unified(*edit))))
    if not edits:
        terminal.out("Nothing to change.\n")
    if installing and not denies:
        terminal.out(f"To deny {agent} its own write tools too, add --deny-writes.\n")
    return ExitStatus.DONE


async def _read(invocation: Invocation, path: str) -> str | None:
    data = await invocation.terminal.read_file(path, missing_ok=True)
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        raise KitelineError(Code.BAD_CONFIG, f"{path} is not UTF-8.", "Save it as UTF-8.") from None


def _save(file: Path, traces: dict[str, Trace]) -> None:
    replace_file(file, msgspec.json.encode(traces))
