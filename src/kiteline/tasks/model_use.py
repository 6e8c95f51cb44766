"""What the model gateway needs to know of turns."""

from kiteline.egress.meter import Tokens
from kiteline.egress.providers import Routes
from kiteline.egress.secrets import Secrets
from kiteline.kernel.roles import Caller
from kiteline.runner.vocabulary import Usage, Used
from kiteline.store.database import Store, Transaction
from kiteline.tasks.dispatch import runner_of
from kiteline.tasks.records import Recorder
from kiteline.tasks.tables import queue


class ModelUse:
    def __init__(self, store: Store, secrets: Secrets, recorder: Recorder) -> None:
        self._store = store
        self._secrets = secrets
        self._recorder = recorder

    async def routes_of(self, agent: Caller) -> Routes | None:
        turn = await self._store.read(lambda tx: tx.find(queue, runner=runner_of(agent)))
        if turn is None:
            return None
        return (turn.sealed_routes and self._secrets.unseal(turn.sealed_routes, Routes)) or {}

    def charge(self, agent: Caller, tokens: Tokens) -> None:
        def record(tx: Transaction) -> None:
            if turn := tx.find(queue, runner=runner_of(agent)):
                self._recorder.record(tx, turn, Used(turn.number, Usage(*tokens), "gateway"))

        self._store.write(record)
