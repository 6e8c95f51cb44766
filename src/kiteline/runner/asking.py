"""One turn's approvals and questions, from the runner's side. The hub decides; this waits."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec

from kiteline.changes.tracing import Window
from kiteline.kernel.jsonrpc import METHOD_NOT_FOUND, RpcError
from kiteline.runner import acp, actions, questions
from kiteline.runner.calls import Call
from kiteline.runner.mail import Answer
from kiteline.runner.transcript import Transcript
from kiteline.runner.vocabulary import (
    Action,
    AnyHappening,
    Interaction,
    Notice,
    Resolved,
    new_interaction_id,
)
from kiteline.sandbox import untrusted
from kiteline.sandbox.guard import Guard, Proposal

# Never an "always": the agent would stop asking, and grants are the hub's to keep.
_OPTION_KINDS = {
    "allow": "allow_once",
    **dict.fromkeys(("deny", "timeout", "answer"), "reject_once"),
}


def held_notice(turn: int, names: list[str], held: Path) -> Notice:
    listed = untrusted.printable(", ".join(names[:10]) + (", …" if names[10:] else ""))
    message = f"Changes to {listed} were not approved, and are kept in {held.absolute()}"
    return Notice(turn, "HELD", message)


class Asking:
    def __init__(
        self,
        turn: int,
        workspace: actions.Workspace,
        transcript: Transcript,
        emit: Callable[[AnyHappening], None],
    ) -> None:
        self._turn = turn
        self._workspace = workspace
        self._transcript = transcript
        self._emit = emit
        self._open: dict[str, asyncio.Future[Answer]] = {}
        self._approved: dict[str, list[tuple[str | None, str]]] = {}
        self.closed = False

    @property
    def waiting(self) -> bool:
        return bool(self._open)

    def serve(self, method: str, params: Any) -> Awaitable[object]:
        if method == "session/request_permission":
            request = msgspec.convert(params, acp.PermissionRequest)
            call = self._transcript.requested(request.tool_call)
            if self._transcript.goes_through_hub(call):
                return self._wave_through(request, call)
            action = actions.describe(call, self._workspace)
            shown = actions.rewrites(call, self._workspace) if action.guarded else {}
            return self._permit(request, call, shown, self._approval(action, call.id))
        if method == "elicitation/create":
            return self._elicit(msgspec.convert(params, acp.Elicitation))
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    def answer(self, answer: Answer) -> None:
        if (waiter := self._open.pop(answer.id, None)) and not waiter.done():
            waiter.set_result(answer)

    def withdraw_all(self) -> None:
        for interaction_id in list(self._open):
            self._emit(Resolved(self._turn, interaction_id, "cancelled"))
            self.answer(Answer(interaction_id, "cancelled"))

    async def settle_guarded(self, guard: Guard, held: Path) -> None:
        """Let changes to guarded files into the workspace, if they are approved."""
        proposals = await asyncio.to_thread(guard.collect, held)
        unapproved = [
            Proposal(name, content)
            for name, content in proposals
            if not self.was_approved(
                name, guard.original_text(name), untrusted.read_text(content) if content else None
            )
        ]
        if unapproved:
            action = actions.describe_held(unapproved, self._workspace.path)
            if (await self._wait(self._approval(action))).outcome == "allow":
                unapproved = []
        for proposal in proposals:
            if proposal not in unapproved:
                start = time.time_ns()
                guard.release(proposal)
                self._transcript.windows.append(
                    Window(start, time.time_ns(), True, (proposal.name,))
                )
        if unapproved:
            self._emit(held_notice(self._turn, [proposal.name for proposal in unapproved], held))
            return
        untrusted.remove(held)

    def was_approved(self, name: str, original: str | None, content: str | None) -> bool:
        """Whether the diffs that were approved lead from the file as it was to just this."""
        text = original
        for before, after in self._approved.get(name, ()):
            text = after if before == text else text
        return text != original and text == content

    def _approval(self, action: Action, call_id: str | None = None) -> str:
        details = {"tool_name": action.tool, "call_id": call_id, "action": action}
        return self._raise(kind="approval", reason=action.title, **details)

    def _raise(self, **fields: Any) -> str:
        interaction = Interaction(self._turn, new_interaction_id(), **fields)
        if not self.closed:
            self._open[interaction.id] = asyncio.get_running_loop().create_future()
            self._transcript.end_message()
            self._emit(interaction)
        return interaction.id

    async def _wait(self, interaction_id: str) -> Answer:
        if interaction_id not in self._open:
            return Answer(interaction_id, "cancelled")
        try:
            return await self._open[interaction_id]
        finally:
            if self._open.pop(interaction_id, None):  # The agent took its request back, or died.
                self._emit(Resolved(self._turn, interaction_id, "cancelled"))

    async def _permit(
        self,
        request: acp.PermissionRequest,
        call: Call,
        shown: actions.Rewrites,
        interaction_id: str,
    ) -> object:
        outcome = (await self._wait(interaction_id)).outcome
        if outcome != "allow":
            self._transcript.refused(call)
        else:
            self._transcript.allowed(call)
            for path, texts in shown.items():
                self._approved.setdefault(path, []).append(texts)
        return request.outcome(_OPTION_KINDS.get(outcome))

    async def _wave_through(self, request: acp.PermissionRequest, call: Call) -> object:
        self._transcript.allowed(call)
        return request.outcome(_OPTION_KINDS["allow"])

    async def _elicit(self, request: acp.Elicitation) -> object:
        asked = questions.from_form(request)
        answer = await self._wait(
            self._raise(
                kind="question",
                reason=request.message,
                call_id=request.tool_call_id,
                questions=asked,
            )
        )
        if answer.outcome == "answer":
            return {
                "action": "accept",
                "content": questions.to_content(asked, answer.answers or {}),
            }
        return {"action": "decline" if answer.outcome == "deny" else "cancel"}
