"""One turn, from the prompt to its end. Whatever happens, it ends with one `turn_end`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from kiteline import home
from kiteline.kernel.background import Background
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.jsonrpc import RpcError
from kiteline.runner import acp, mail
from kiteline.runner.actions import Workspace
from kiteline.runner.agent import Agent, AgentGone
from kiteline.runner.asking import Asking
from kiteline.runner.referee import Referee, notices_of
from kiteline.runner.transcript import Transcript
from kiteline.runner.vocabulary import (
    AnyHappening,
    Notice,
    Reason,
    Retry,
    Session,
    Steered,
    SteerMode,
    TurnEnd,
    Usage,
    Used,
)
from kiteline.runner.workplace import Workplace

MAX_OUTPUT = 64 << 20
_START_LIMIT = 120
_CANCEL_GRACE = 10

_REASONS = {
    "max_tokens": Reason("max-tokens", "The model reached its limit of tokens."),
    "max_turn_requests": Reason("max-tokens", "The agent reached its limit of model requests."),
    "refusal": Reason("blocked", "The agent did not go on."),
}


class Turn:
    def __init__(
        self, prompt: mail.Prompt, workplace: Workplace, post: Callable[[AnyHappening], int]
    ) -> None:
        """`post` sends a happening to the hub, and returns its size."""
        self.prompt = prompt
        self._workplace = workplace
        self._name = workplace.setup.agent
        self._post = post
        self._transcript = Transcript(
            prompt.turn, workplace.setup.dialect, self._emit, workplace.setup.servers
        )
        workspace = Workspace(workplace.setup.plan.workspace, workplace.locate)
        self.asking = Asking(prompt.turn, workspace, self._transcript, self._emit)
        self._referee = Referee(prompt, workplace, self._emit)
        self._unsaid = [prompt.text]
        if workplace.setup.dialect.reads_prose:
            self._unsaid += notices_of(prompt.terms, workplace.setup.servers)
        self._exchange: asyncio.Task[acp.PromptResult] | None = None
        self._steering = Background()
        self._cancelling = Background()
        self._cut_short: Reason | None = None
        self._over = False
        self._heard = time.monotonic()
        self._output = 0

    async def run(self) -> None:
        reason = Reason("error", "The runner failed. See hub.log in the hub's state folder.")
        try:
            async with self._referee:
                outcome = await self._work()
                await self._wind_up()
                await self._referee.conclude(
                    self._cut_short or outcome, self._transcript.windows, self.asking.was_approved
                )
            reason = self._cut_short or outcome
        except (OSError, KitelineError) as error:
            reason = Reason("error", f"The workspace could not be looked after: {error}")
        finally:
            self._post(TurnEnd(self.prompt.turn, reason))

    def abort(self, reason: Reason) -> None:
        if self._cut_short:
            return
        self._cut_short = reason
        self.asking.closed = True
        self._referee.stop()
        agent = self._workplace.agent
        if self._exchange:
            self._cancel_exchange()
        elif agent and agent.listener is self and not self._over:
            agent.sandbox.kill()  # It is still starting.
        self.asking.withdraw_all()

    def steer(self, order: mail.Steer) -> None:
        self._steering.start(self._steer(order))

    def check_silence(self) -> None:
        limit = self.prompt.silence_limit
        if self.asking.waiting or self._referee.busy:
            self._heard = time.monotonic()
        elif time.monotonic() - self._heard > limit:
            message = f"{self._name} was silent for {limit:g} s (silence_timeout_seconds)."
            self.abort(self._failure("interrupted", message))

    def on_update(self, update: dict[str, Any]) -> None:
        self._transcript.take(update)

    def on_request(self, method: str, params: Any) -> Awaitable[object]:
        return self.asking.serve(method, params)

    def on_read(self, junk: int) -> None:
        self._heard = time.monotonic()
        self._output += junk
        self._transcript.flush()
        if self._output > MAX_OUTPUT and (agent := self._workplace.agent):
            self.abort(Reason("error", f"{self._name} put out over {MAX_OUTPUT >> 20} MiB."))
            agent.listener = None
            agent.sandbox.kill()

    def _emit(self, happening: AnyHappening) -> None:
        self._output += self._post(happening)

    async def _work(self) -> Reason:
        """Until the terms are kept, or the retries are used up."""
        terms, dialect = self.prompt.terms, self._workplace.setup.dialect
        attempt = 1
        while (outcome := await self._attempt()).kind == "completed" and not self._cut_short:
            await self._rest()
            faults = await self._referee.examine(attempt)
            if faults and attempt <= terms.retries and not self._cut_short:
                attempt += 1
                self._emit(Retry(self.prompt.turn, attempt, faults))
                self._unsaid.insert(
                    0, self.prompt.text if dialect.runs_its_prompt else self._referee.complaint()
                )
            if not self._unsaid:  # A correction may have come while the checks ran.
                break
        return outcome

    async def _rest(self) -> None:
        if agent := self._workplace.agent:
            agent.listener = None
            if agent.alive:
                await agent.sandbox.pause_leftovers()

    async def _attempt(self) -> Reason:
        try:
            agent = await self._workplace.warm_agent() or await self._start_agent()
            agent.listener = self
            self._heard = time.monotonic()
            return await self._converse(agent)
        except AgentGone as gone:
            return self._failure("interrupted", f"{self._name} {gone}.")
        except RpcError as error:
            return self._failure("error", f"{self._name}: {error}")
        except TimeoutError:
            return self._failure(
                "error", f"{self._name} did not start. Does it speak ACP on stdio?"
            )
        except (OSError, KitelineError) as error:
            return Reason("error", f"{self._name} could not be started: {error}")

    async def _start_agent(self) -> Agent:
        workplace = self._workplace
        agent = await workplace.new_agent()
        agent.listener = self
        try:
            async with asyncio.timeout(_START_LIMIT):
                failure = await agent.open(workplace.session_id)
        except BaseException:
            await agent.kill()
            raise
        agent.sandbox.note_own_processes()
        if failure:
            message = f"{self._name} has forgotten this conversation, and starts anew: {failure}"
            self._emit(Notice(self.prompt.turn, "RESUME_FAILED", message))
        fresh = bool(failure) or workplace.session_id is None
        self._emit(Session(self.prompt.turn, agent.session_id, fresh))
        workplace.session_id = agent.session_id
        return agent

    async def _converse(self, agent: Agent) -> Reason:
        stop_reason = ""
        while self._unsaid and not self._cut_short:
            text, self._unsaid = "\n\n".join(self._unsaid), []
            self._exchange = asyncio.create_task(agent.prompt(text))
            try:
                result = await self._exchange
                stop_reason = result.stop_reason
                self._note_usage(result)
                forgets = self._workplace.setup.dialect.forgets_cancelled
                if self._unsaid and forgets and stop_reason == "cancelled":
                    self._unsaid.insert(0, text)
            except RpcError:
                if not self._unsaid:  # Else it is how this agent takes a cancellation.
                    raise
            finally:
                self._exchange = None
                self._cancelling.cancel()
                self.asking.withdraw_all()
                self._transcript.end()
            await self._steering.wait()
        # Codex says `cancelled` after a denial, where the others say `end_turn`.
        return _REASONS.get(stop_reason, Reason("completed"))

    async def _wind_up(self) -> None:
        self._over = True
        await self._steering.wait()
        self._transcript.end()
        await self._rest()
        if (guard := self._workplace.guard) and not self._workplace.in_view:
            await self.asking.settle_guarded(guard, Path(home.HELD, self.prompt.record))

    async def _steer(self, order: mail.Steer) -> None:
        agent = self._workplace.agent
        injected = self._exchange and agent and agent.can_steer and await agent.inject(order.text)
        self._transcript.end_message()
        self._emit(
            Steered(order.turn, order.id, order.text, "native" if injected else self._add(order))
        )

    def _add(self, order: mail.Steer) -> SteerMode:
        """Make a correction part of the next prompt."""
        if self._over or self._cut_short:
            return "too_late"
        self._unsaid.append(order.text)
        if self._exchange is None:
            return "queued"
        self._cancel_exchange()
        self.asking.withdraw_all()
        return "restarted"

    def _cancel_exchange(self) -> None:
        async def insist(agent: Agent) -> None:
            # A cancellation that overtakes its prompt inside the agent is lost, so it is repeated.
            for _ in range(_CANCEL_GRACE):
                await asyncio.sleep(1)
                agent.cancel()
            agent.sandbox.kill()

        if agent := self._workplace.agent:
            agent.cancel()
            self._cancelling.start(insist(agent))

    def _note_usage(self, result: acp.PromptResult) -> None:
        if result.usage:
            counts = {name: count for name, count in result.usage.items() if count is not None}
            with suppress(msgspec.ValidationError):
                self._emit(Used(self.prompt.turn, msgspec.convert(counts, Usage), "agent"))

    def _failure(self, kind: Literal["interrupted", "error"], message: str) -> Reason:
        agent = self._workplace.agent
        return Reason(kind, message, agent.sandbox.stderr or None if agent else None)
