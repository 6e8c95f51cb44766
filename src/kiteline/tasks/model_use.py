"""What the model gateway needs to know of turns, and who pays for them."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from kiteline.accounts import books, registry, till
from kiteline.accounts.tables import accounts
from kiteline.accounts.till import Payer, Till
from kiteline.config import ConfigFile, ProviderName
from kiteline.egress.calls import ModelCall
from kiteline.egress.forwarding import Tab
from kiteline.egress.meter import Tokens
from kiteline.egress.providers import Routes
from kiteline.egress.secrets import Secrets
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.roles import Caller
from kiteline.runner.vocabulary import Charged, Notice, NoticeCode, Reason, Usage, Used
from kiteline.store.database import Row, Store, Transaction
from kiteline.tasks.dispatch import Dispatcher, runner_of
from kiteline.tasks.records import Recorder
from kiteline.tasks.tables import queue


def budget_of(session: str, number: int) -> str:
    return f"{books.TURN}{session}:{number}"


class ModelUse:
    def __init__(
        self,
        store: Store,
        config: ConfigFile,
        secrets: Secrets,
        recorder: Recorder,
        dispatcher: Dispatcher,
        till: Till,
    ) -> None:
        self._dispatcher = dispatcher
        self._store = store
        self._config = config
        self._secrets = secrets
        self._recorder = recorder
        self._till = till
        recorder.on_end.append(_close_budget)

    async def routes_of(self, agent: Caller) -> Routes:
        turn = await self._store.read(partial(_turn_of, agent))
        return (turn.sealed_routes and self._secrets.unseal(turn.sealed_routes, Routes)) or {}

    async def open_tab(self, agent: Caller, provider: ProviderName, path: str, body: bytes) -> Tab:
        config = self._config.last_good()
        try:
            payer = await self._store.read(partial(self._payer, agent))
            if payer.is_limited:
                bill = await self._till.open_tab(
                    payer, ModelCall(path, body), body, provider, config
                )
                if bill.cut_to:
                    said = f"Only {bill.cut_to:,} tokens of an answer can be paid for."
                    self._notice(agent, "OUTPUT_LIMITED", said)
                return bill
        except KitelineError as error:
            if error.code in (Code.OUT_OF_CREDIT, Code.UNAUTHORIZED):
                await self.fail(agent, str(error))
            else:  # It may have been only for a title.
                self.warn(agent, str(error))
            raise
        if config.models:
            with suppress(KitelineError):  # With nothing to keep to, a call needs no price.
                return await self._till.open_tab(
                    payer, ModelCall(path, body), body, provider, config
                )
        return Tab(body)

    def charge(self, agent: Caller, tokens: Tokens) -> None:
        usage = Usage(*tokens)
        self._change(
            agent,
            lambda tx, turn: self._recorder.record(tx, turn, Used(turn.number, usage, "gateway")),
        )

    def warn(self, agent: Caller, message: str) -> None:
        self._notice(agent, "MODEL_FAILED", message)

    async def fail(self, agent: Caller, cause: str) -> None:
        await self._change(
            agent, lambda tx, turn: self._dispatcher.abort(tx, turn, Reason("error", cause))
        )

    def _payer(self, agent: Caller, tx: Transaction) -> Payer:
        turn, purse = _turn_of(agent, tx), None
        if person := turn.permissions.payer:
            if (account := tx.find(accounts, person=person, disabled=False)) is None:
                message = "The account that pays for this turn is disabled."
                raise KitelineError(Code.UNAUTHORIZED, message, "Ask the hub's owner.")
            purse = registry.paying_for(account)

        def record(tx: Transaction, cost: int) -> None:
            if running := tx.find(queue, key=turn.key, number=turn.number):
                self._recorder.record(tx, running, Charged(turn.number, cost))

        budget = budget_of(turn.session, turn.number) if turn.permissions.budget else None
        return Payer(person or turn.owner, purse, budget, turn.key, record)

    def _notice(self, agent: Caller, code: NoticeCode, message: str) -> None:
        self._change(
            agent,
            lambda tx, turn: self._recorder.record(tx, turn, Notice(turn.number, code, message)),
        )

    def _change(self, agent: Caller, change: Callable[[Transaction, Row], None]) -> Awaitable[None]:
        def if_running(tx: Transaction) -> None:
            if turn := tx.find(queue, runner=runner_of(agent)):
                change(tx, turn)

        return self._store.write(if_running)


def _turn_of(agent: Caller, tx: Transaction) -> Row:
    if turn := tx.find(queue, runner=runner_of(agent)):
        return turn
    raise KitelineError(Code.NOT_RUNNING, "No turn is running.", "Wait for one.")


def _close_budget(tx: Transaction, turn: Row, _: object) -> None:
    if turn.permissions.budget:
        till.close_budget(tx, budget_of(turn.session, turn.number))
