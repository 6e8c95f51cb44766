"""Following a turn to its end, for `run` and `watch`."""

import asyncio
import shlex
from dataclasses import dataclass

import msgspec

from kiteline.doors.cli import prompts, text, views
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.doors.cli.progress import ProgressView
from kiteline.kernel.background import Background
from kiteline.kernel.roles import Role
from kiteline.runner.vocabulary import Interaction, TextDelta, ThinkingDelta
from kiteline.tasks import outcomes
from kiteline.tasks.interactions import Interactions
from kiteline.tasks.records import happening_of
from kiteline.tasks.watching import Progress, Watching


@dataclass(frozen=True)
class Manner:
    timeout: float | None = None
    report: str | None = None
    quiet: bool = False
    stream_deltas: bool = False


class Follower:
    def __init__(self, invocation: Invocation, key: str, manner: Manner, *, alone: bool) -> None:
        """With `alone`, turns ahead of the followed one are none of its business."""
        self._invocation = invocation
        self._terminal = invocation.terminal
        self._key = key
        self._manner = manner
        self._alone = alone
        quiet = manner.quiet or invocation.as_json
        self._view = ProgressView(self._terminal, quiet=quiet, stream=manner.stream_deltas)
        self._can_ask = self._terminal.interactive and invocation.caller.has(Role.MEMBER)
        self._turn: int | None = None
        self._cursor: int | None = None
        self._streamed = False

    async def follow(self, turn: int | None, since: int | None) -> ExitStatus:
        if ":" in self._terminal.bookmark:
            turn, since, streamed = map(int, self._terminal.bookmark.split(":"))
            self._streamed = bool(streamed)
            self._view.resume()
        self._turn, self._cursor = turn, since
        background = Background()
        try:
            progress = await self._next(wait=False)
            self._view.workspace = progress.cwd
            background.start(self._view.animate())
            if self._can_ask:
                background.start(
                    self._invocation.call(Interactions.attend, conversation_key=self._key)
                )
            async with asyncio.timeout(self._manner.timeout):
                waiting = await self._until_end(progress)
        except TimeoutError:
            return self._out_of_time()
        finally:
            background.cancel()
            self._view.clear()
        return self._hand_over(waiting) if waiting else await self._conclude()

    async def _next(self, *, wait: bool) -> Progress:
        return await self._invocation.call(
            Watching.watch,
            conversation_key=self._key,
            turn=self._turn,
            since=self._cursor,
            wait=wait,
        )

    async def _until_end(self, progress: Progress) -> list[Interaction]:
        """Or until the turn waits for answers that cannot be given here."""
        while True:
            self._show(progress)
            waiting = [asked for asked in progress.waiting if self._concerns(asked.turn)]
            if progress.ended or (waiting and not self._can_ask):
                return waiting
            await self._terminal.flush()
            if waiting:
                await self._ask(waiting[0])
            progress = await self._next(wait=not waiting)

    def _concerns(self, turn: int) -> bool:
        assert self._turn
        return turn == self._turn if self._alone else turn <= self._turn

    def _show(self, progress: Progress) -> None:
        self._turn, self._cursor = progress.turn, progress.cursor
        as_json = self._invocation.as_json
        if progress.gap:
            self._view.say(
                "Some of these events are gone: they were older than event_retention_days."
            )
            if as_json:
                self._terminal.out_json({"type": "gap", "conversationKey": self._key})
        for event in progress.events:
            happening = happening_of(event)
            if event.name == "final" or (self._alone and happening.turn != self._turn):
                continue  # The report takes the place of `final`.
            is_fragment = isinstance(happening, TextDelta | ThinkingDelta)
            if as_json and (self._manner.stream_deltas or not is_fragment):
                self._terminal.out_json(event)
            if not (as_json and is_fragment):
                self._view.show(happening)
            self._streamed |= event.name == "turn_start" and happening.turn == self._turn
        self._terminal.bookmark = f"{progress.turn}:{progress.cursor}:{self._streamed:d}"

    async def _ask(self, asked: Interaction) -> None:
        self._view.clear()
        self._view.paused = True
        try:
            await prompts.put(self._invocation, asked, unless=self._settled(asked))
        finally:
            self._view.paused = False

    async def _settled(self, asked: Interaction) -> None:
        since, still_open = self._cursor, True
        while still_open:
            progress = await self._invocation.call(
                Watching.watch, conversation_key=self._key, turn=self._turn, since=since, wait=True
            )
            since = progress.cursor
            still_open = any(other.id == asked.id for other in progress.waiting)

    def _again(self) -> str:
        return text.inert(
            f"kiteline watch --conversation {shlex.quote(self._key)} --since {self._cursor}"
        )

    def _out_of_time(self) -> ExitStatus:
        if self._invocation.as_json:
            self._print_state("timeout")
        self._view.say(f"Out of time. The turn goes on: {self._again()}")
        return ExitStatus.OUT_OF_TIME

    def _hand_over(self, waiting: list[Interaction]) -> ExitStatus:
        if self._invocation.as_json:
            self._print_state("waiting", interactions=waiting)
            return ExitStatus.WAITING
        for asked in waiting:
            self._terminal.out(views.request(asked, self._terminal.paint_out))
            self._terminal.out(views.how_to_respond(asked))
        self._terminal.out(f"Then: {self._again()}\n")
        return ExitStatus.WAITING

    def _print_state(self, kind: str, **more: object) -> None:
        place = {"conversationKey": self._key, "turn": self._turn, "lastSeq": self._cursor}
        self._terminal.out_json({"type": kind, **place, **more})

    async def _conclude(self) -> ExitStatus:
        terminal = self._terminal
        report = await self._invocation.call(
            Watching.report, conversation_key=self._key, turn=self._turn
        )
        completed = report.reason.kind == "completed"
        if self._invocation.as_json:
            terminal.out_json({"type": "final", **msgspec.to_builtins(report)})
        elif report.text and not terminal.shows_results:
            terminal.out(f"{report.text}\n")
        elif report.text and not (self._streamed and self._view.streams_text):
            terminal.out(f"{text.prose(report.text)}\n")
        terminal.bookmark = ""  # The result is out, and must not be printed by another hub.
        terminal.send()
        if not self._streamed:
            for notice in report.notices:
                self._view.show(notice)
        if not self._invocation.as_json:
            for line in outcomes.findings(report):
                self._view.say(text.prose(line))
        if not completed:
            self._view.say(terminal.paint(f"✗ {views.ending(report.reason)}", "red"))
        elif report.ok and terminal.shows_progress and not self._manner.quiet:
            self._view.say(
                f"{terminal.paint('✓', 'green')} {terminal.paint(views.cost(report), dim=True)}"
            )
        if self._manner.report:
            document = msgspec.json.format(msgspec.json.encode(report)) + b"\n"
            await terminal.write_file(self._manner.report, document)
        return ExitStatus.DONE if report.ok else ExitStatus.FAILED
