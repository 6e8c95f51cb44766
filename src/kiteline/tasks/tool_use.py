"""A worker's use of MCP servers: which it has, and the approval and the record of each call.

The hub itself makes these calls, so it is the hub that asks, whether or not the agent would.
"""

import asyncio
import difflib
import os
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from kiteline.egress.secrets import Secrets
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.events import events
from kiteline.kernel.roles import Caller, Role
from kiteline.mcp import results
from kiteline.mcp.choosing import Chosen, Outlook, Selection
from kiteline.mcp.credentials import Credentials
from kiteline.mcp.elicitation import Inquiry
from kiteline.mcp.protocol import Progress, Target
from kiteline.mcp.workers import Send
from kiteline.runner import vocabulary as v
from kiteline.runner.transcript import REFUSED
from kiteline.store.database import Row, Store, Transaction
from kiteline.tasks.dispatch import runner_of
from kiteline.tasks.grants import Grant
from kiteline.tasks.interactions import Interactions
from kiteline.tasks.records import Recorder
from kiteline.tasks.tables import queue

_UNFINISHED = "The call did not finish."
_RECORDED = 64 << 10  # characters of a result
_LAST_STEPPED = (
    sa.select(events.c.data)
    .where(events.c.topic == sa.bindparam("topic"), events.c.seq > sa.bindparam("since"))
    .where(events.c.name.in_(["text", "text_delta", "tool_call", "tool_result"]))
    .order_by(events.c.seq.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Loan:
    """The servers that a turn is lent."""

    names: list[str]
    sealed: str | None
    allow: list[Grant]  # all of the turn's, with each tool under its own name

    @property
    def notices(self) -> list[str]:
        note = "its calls, with their arguments and results, go on this turn's record."
        return [f"MCP server {name} is granted: {note}" for name in self.names]


class ToolUse:
    def __init__(
        self,
        store: Store,
        secrets: Secrets,
        credentials: Credentials,
        recorder: Recorder,
        interactions: Interactions,
    ) -> None:
        self._store = store
        self._secrets = secrets
        self._credentials = credentials
        self._recorder = recorder
        self._interactions = interactions
        self._open: set[OverseenCall] = set()
        interactions.on_cancel_all.append(self._abandon)

    async def lend(
        self, caller: Caller, named: list[str], allow: list[Grant], env: dict[str, str] | None
    ) -> Loan:
        """A grant for one of a server's tools lends the server too. A bare `*` lends none."""
        if not named and not any(grant.server for grant in allow):
            return Loan([], None, allow)
        # The overrides are for a process's own calls, and these are another's.
        shell = {k: value for k, value in (env or {}).items() if not k.startswith("KITELINE_MCP_")}
        known = Outlook.of(caller, None).names()
        # Any other name is of a server that the agent has by itself, unless it is a slip.
        meant = [g.server for g in allow if difflib.get_close_matches(g.server, known, 1, 0.65)]
        wanted = [*named, *meant]
        lent = {name: Outlook.of(caller, Selection(name, env=shell)).choose() for name in wanted}
        targets = {}
        for chosen in lent.values():
            caller.require(Role.OPERATOR, "Granting an MCP server")
            chosen.catalog()
            targets[chosen.name] = await self._credentials.target(chosen)
        spelt = [_in_full(grant, lent.get(grant.server)) for grant in allow]
        return Loan(sorted(targets), self._secrets.seal(targets) if targets else None, spelt)

    async def servers_of(self, agent: Caller) -> dict[str, Target]:
        sealed = (await self._turn_of(agent)).permissions.sealed_servers
        return (sealed and self._secrets.unseal(sealed, dict[str, Target])) or {}

    async def oversee(
        self, agent: Caller, tool: str, arguments: dict[str, Any], send: Send
    ) -> dict[str, Any]:
        turn = await self._turn_of(agent)
        call = OverseenCall(self._store, self._recorder, self._interactions, turn)
        self._open.add(call)
        try:
            return await call.carry_out(tool, arguments, send)
        finally:
            self._open.discard(call)

    def _abandon(self, tx: Transaction, turn: Row) -> None:
        for call in self._open:
            call.abandon_with(tx, turn)

    async def _turn_of(self, agent: Caller) -> Row:
        if turn := await self._store.read(lambda tx: tx.find(queue, runner=runner_of(agent))):
            return turn
        raise KitelineError(Code.NOT_RUNNING, "No turn is running.", "Call it during a turn.")


class OverseenCall:
    """Also the call's listener: the server's questions go to whoever supervises the turn."""

    def __init__(
        self, store: Store, recorder: Recorder, interactions: Interactions, turn: Row
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._interactions = interactions
        self._turn = turn
        self._id = f"mcp-{os.urandom(6).hex()}"
        self._step = 1
        self._task = asyncio.current_task()
        self._is_on_record = self._is_abandoned = False

    async def carry_out(self, tool: str, arguments: dict[str, Any], send: Send) -> dict[str, Any]:
        number, ok, outcome = self._turn.number, False, _UNFINISHED
        self._step = await self._store.read(self._current_step)
        try:
            await self._record(v.ToolCall(number, self._step, self._id, tool, tool, arguments))
            action = v.Action(tool, tool, [v.Need(tool)], arguments=arguments or None)
            answer = await self._ask(kind="approval", reason=tool, tool_name=tool, action=action)
            if answer.outcome != "allow":
                outcome = REFUSED
                raise KitelineError(
                    Code.FORBIDDEN, f"{tool} was not allowed ({answer.refusal}).", "Do without it."
                )
            try:
                result = await send(self)
            except KitelineError as error:
                outcome = error.message
                raise
            ok, outcome = not results.reports_failure(result), results.gist(result, _RECORDED)
            return result
        finally:
            await self._record(v.ToolResult(number, self._step, self._id, ok, outcome))

    def abandon_with(self, tx: Transaction, turn: Row) -> None:
        """Nobody watches after a turn, so a call that is queued must not be sent then."""
        if turn.id == self._turn.id and self._task and not self._is_abandoned:
            if self._is_on_record:
                result = v.ToolResult(turn.number, self._step, self._id, False, _UNFINISHED)
                self._recorder.record(tx, turn, result)
            self._is_abandoned = True
            tx.after_commit(self._task.cancel)

    def progress(self, progress: Progress) -> None:
        """It is not worth a place on the record."""

    def visit(self, url: str) -> None:
        """A worker's call never signs in."""

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        if (inquiry := Inquiry.of(request)) is None:
            return {"action": "cancel"}
        reason = "\n".join(filter(None, (inquiry.message, inquiry.url)))
        answer = await self._ask(kind="question", reason=reason, questions=inquiry.questions)
        return inquiry.reply(answer.outcome, answer.answers or {})

    async def _ask(self, **fields: Any) -> v.Resolved:
        number, id = self._turn.number, v.new_interaction_id()
        asked = v.Interaction(number, id, call_id=self._id, from_hub=True, **fields)
        return await self._interactions.ask(self._turn, asked)

    async def _record(self, happening: v.AnyHappening) -> None:
        def if_running(tx: Transaction) -> None:
            if (
                tx.find(queue, key=self._turn.key, number=self._turn.number)
                and not self._is_abandoned
            ):
                self._is_on_record = isinstance(happening, v.ToolCall)
                self._recorder.record(tx, self._turn, happening)

        await self._store.write(if_running)

    def _current_step(self, tx: Transaction) -> int:
        since = {"topic": self._turn.key, "since": self._turn.report_seq}
        last = tx.execute(_LAST_STEPPED, since).scalar()
        return int(last["step"]) + (last["type"] == "tool_result") if last else 1


def spelt_in_full(caller: Caller, allow: list[Grant], servers: list[str]) -> list[Grant]:
    """For grants that are added to a turn, which has these servers."""
    outlook = Outlook.of(caller, None)
    return [_in_full(g, outlook.named(g.server) if g.server in servers else None) for g in allow]


def _in_full(grant: Grant, chosen: Chosen | None) -> Grant:
    """A tool may be named by its command, and a mistyped one is refused now."""
    if chosen is None:
        return grant
    prefix = f"mcp__{chosen.name}"
    tool = grant.tool.removeprefix(prefix).removeprefix("__") or "*"
    return Grant(
        f"{prefix}__{tool if '*' in tool else chosen.catalog().find(tool, chosen.command).name}"
    )
