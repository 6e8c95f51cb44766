"""What the model gateway needs to know of turns."""

from collections.abc import Awaitable, Callable

from kiteline.egress.meter import Tokens
from kiteline.egress.providers import Routes
from kiteline.egress.secrets import Secrets
from kiteline.kernel.roles import Caller
from kiteline.runner.vocabulary import Notice, Reason, Usage, Used
from kiteline.store.database import Row, Store, Transaction
from kiteline.tasks.dispatch import Dispatcher, runner_of
from kiteline.tasks.records import Recorder
from kiteline.tasks.tables import queue


class ModelUse:
    def __init__(
        self, store: Store, secrets: Secrets, recorder: Recorder, dispatcher: Dispatcher
    ) -> None:
        self._dispatcher = dispatcher
        self._store = store
        self._secrets = secrets
        self._recorder = recorder

    async def routes_of(self, agent: Caller) -> Routes | None:
        turn = await self._store.read(lambda tx: tx.find(queue, runner=runner_of(agent)))
        if turn is None:
            return None
        return (turn.sealed_routes and self._secrets.unseal(turn.sealed_routes, Routes)) or {}

    def charge(self, agent: Caller, tokens: Tokens) -> None:
        usage = Usage(*tokens)
        self._change(
            agent,
            lambda tx, turn: self._recorder.record(tx, turn, Used(turn.number, usage, "gateway")),
        )

    def warn(self, agent: Caller, message: str) -> None:
        self._change(
            agent,
            lambda tx, turn: self._recorder.record(
                tx, turn, Notice(turn.number, "MODEL_FAILED", message)
            ),
        )

    async def fail(self, agent: Caller, cause: str) -> None:
        await self._change(
            agent, lambda tx, turn: self._dispatcher.abort(tx, turn, Reason("error", cause))
        )

    def _change(self, agent: Caller, change: Callable[[Transaction, Row], None]) -> Awaitable[None]:
        def if_running(tx: Transaction) -> None:
            if turn := tx.find(queue, runner=runner_of(agent)):
                change(tx, turn)

        return self._store.write(if_running)
