"""A turn's progress, on standard error."""

import asyncio
import itertools
import shlex
import time

from kiteline.doors.cli import text, views
from kiteline.doors.cli.terminal import Terminal
from kiteline.runner import vocabulary as v
from kiteline.runner.transcript import REFUSED
from kiteline.tasks import commands

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ERASE_LINE = "\r\x1b[K"
_PLAN_MARKS = {"completed": "✓", "in_progress": "›"}  # noqa: RUF001


class ProgressView:
    def __init__(self, terminal: Terminal, *, quiet: bool, stream: bool) -> None:
        self._terminal = terminal
        self._paint = terminal.paint
        self._quiet = quiet
        self.streams_text = stream or (terminal.shows_progress and not quiet)
        self.workspace = ""
        self.paused = False
        self._activity = "queued"
        self._asked: dict[str, v.Interaction] = {}
        self._mid_line = False
        self._spinning = False

    def show(self, happening: v.AnyHappening) -> None:
        paint, width = self._paint, self._terminal.hello.columns - 4
        match happening:
            case v.TurnStart(agent=agent):
                self._activity = f"{agent} is working"
            case v.TextDelta(text=fragment) if self.streams_text:
                self._erase_spinner()
                self._terminal.err(text.prose(fragment))
                self._mid_line = not fragment.endswith("\n")
            case v.Thinking(text=thought) if self._terminal.shows_progress:
                self._progress(paint(text.one_line(thought, width), dim=True, italic=True))
            case v.Planned(entries=entries):
                for entry in entries:
                    mark = _PLAN_MARKS.get(entry.status, "·")
                    self._progress(paint(f"{mark} {text.one_line(entry.content, width)}", dim=True))
            case v.ToolCall():
                self._progress(
                    f"{paint('●', 'cyan')} {views.call_line(happening, self.workspace, width)}"
                )
            case v.ToolResult(ok=False, text=output) if output not in ("", REFUSED):
                self._progress(paint(f"  ✗ {text.one_line(output, width)}", "red"))
            case v.Interaction():
                self._asked[happening.id] = happening
            case v.Resolved() if happening.id in self._asked:
                self._show_resolution(self._asked.pop(happening.id), happening)
            case v.Steered(mode=mode, text=correction):
                self._progress(
                    paint(f"↪ {text.one_line(f'steer ({mode}): {correction}', width)}", "magenta")
                )
            case v.CheckStart(command=command):
                self._progress(f"{paint('●', 'blue')} check {text.one_line(command, width)}")
            case v.Retry(attempt=attempt, faults=faults):
                self._progress(
                    paint(
                        text.one_line(f"↻ attempt {attempt}: {' '.join(faults)}", width), "yellow"
                    )
                )
            case v.Notice(message=message):
                self.say(paint(text.prose(message), "yellow"))

    def resume(self) -> None:
        """Another hub drew what is on the screen, and may have stopped in mid-line."""
        self._activity = "working"
        if self._terminal.shows_progress:
            self._terminal.err(self._paint("\n(the hub restarted)\n", dim=True))

    def say(self, line: str) -> None:
        """Said even when quiet."""
        self.clear()
        self._terminal.err(f"{line}\n")

    def clear(self) -> None:
        """Leave the cursor on an empty line."""
        self._erase_spinner()
        if self._mid_line:
            self._terminal.err("\n")
            self._mid_line = False

    async def animate(self) -> None:
        if self._quiet or not self._terminal.animated:
            return
        started = time.monotonic()
        for frame in itertools.cycle(_SPINNER):
            await asyncio.sleep(0.1)
            if not (self._mid_line or self.paused):
                line = f"{frame} {self._activity} ({time.monotonic() - started:.0f} s)"
                line = text.one_line(line, self._terminal.hello.columns - 1)
                self._terminal.err(_ERASE_LINE + self._paint(line, dim=True))
                self._spinning = True
                await self._terminal.flush()

    def _erase_spinner(self) -> None:
        if self._spinning:
            self._terminal.err(_ERASE_LINE)
            self._spinning = False

    def _progress(self, line: str) -> None:
        if not self._quiet:
            self.say(line)

    def _show_resolution(self, asked: v.Interaction, resolved: v.Resolved) -> None:
        if resolved.outcome in ("allow", "answer"):
            return
        if resolved.why:
            parts = dict.fromkeys((asked.tool_name or "question", asked.reason))
            what = text.one_line(" ".join(parts))
            hint = _hint(asked) if resolved.why in ("not granted", "nobody to ask") else ""
            self.say(self._paint(f"  Denied ({resolved.why}): {what}{text.inert(hint)}", "yellow"))


def _hint(asked: v.Interaction) -> str:
    if asked.action is None:
        return "\n  To answer questions, use `kiteline submit` and `kiteline watch`, or --answer."
    grants = []
    for need in asked.action.needs:
        plain = need.tool == "bash" and len(commands.split(need.target or "") or ()) == 1
        if need.tool in ("write", "edit") and (need.target or "").startswith("/"):
            return "\n  That is outside the workspace."
        narrow = asked.host or (plain and len(need.target or "") < 80)
        grants.append(f"{need.tool}({need.target})" if narrow else need.tool)
    return f"\n  To grant it: --allow {shlex.quote(','.join(dict.fromkeys(grants)))}"
