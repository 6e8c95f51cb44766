"""Making a conversation, or bringing it up to date."""

import os

from kiteline.agents import catalog
from kiteline.agents.catalog import Environment
from kiteline.agents.planning import Planner
from kiteline.config import ConfigFile
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import now
from kiteline.runner.vocabulary import Opened
from kiteline.store.database import Row, Store, Transaction
from kiteline.tasks.parameters import Key
from kiteline.tasks.records import Recorder
from kiteline.tasks.tables import conversations, sessions
from kiteline.tasks.watching import summary_of


def find(tx: Transaction, caller: Caller, key: str) -> Row | None:
    known = tx.find(conversations, key=key)
    if known and caller.confined_to not in (None, known.owner):
        raise KitelineError(Code.CONFLICT, f"The key {key!r} is taken.", "Choose another.")
    return known


def folder_for(known: Row | None, given: str | None, default: str | None) -> str:
    folder = given or (known.workspace if known and known.session else default)
    if not folder or not os.path.isabs(folder) or "\0" in folder:
        raise KitelineError(Code.BAD_PARAMS, "No workspace is given.", "Give cwd, in full.")
    return str(folder)


def ensure(
    tx: Transaction,
    caller: Caller,
    key: str,
    agent: str,
    model: str | None,
    workspace: str,
    *,
    afresh: bool = False,
) -> Row:
    known = find(tx, caller, key)
    session = known.session if known and known.agent == agent and not afresh else None
    if known and session and known.workspace != workspace:
        raise KitelineError(
            Code.CONFLICT,
            f"The conversation {key!r} works in {known.workspace}.",
            "Pass --new to start it afresh in another folder, or use another key.",
        )
    values = {"agent": agent, "model": model, "workspace": workspace, "updated_at": now()}
    values["session"] = session or f"{now():x}.{os.urandom(4).hex()}"  # when it began, and chance
    if known:
        tx.update(conversations, {"key": key}, **values)
    else:
        tx.insert(conversations, key=key, owner=caller.name, last_turn=0, **values)
    if session is None:
        tx.insert(sessions, id=values["session"], key=key, always=[])
    return tx.get(conversations, key=key)


class Opening:
    def __init__(
        self, store: Store, config: ConfigFile, planner: Planner, recorder: Recorder
    ) -> None:
        self._store = store
        self._config = config
        self._planner = planner
        self._recorder = recorder

    @operation("conversation.open", Role.MEMBER)
    async def open(
        self,
        caller: Caller,
        *,
        conversation_key: Key,
        cwd: str | None = None,
        agent: str | None = None,
        env: Environment | None = None,
    ) -> Opened:
        """See that a conversation is open. One that is already keeps its folder and its agent."""
        config, key = self._config.load(), conversation_key

        def change(tx: Transaction) -> Opened:
            row = find(tx, caller, key)
            workspace = self._planner.workspace(
                config, folder_for(row, cwd, os.path.expanduser("~"))
            )
            fresh = row is None or row.session is None
            if row is None or fresh:
                entry = catalog.choose(config, agent, catalog.shell_of(caller, env))
                row = ensure(tx, caller, key, entry.name, None, workspace)
            status = summary_of(tx, row).status
            opened = Opened(row.last_turn, row.session, row.workspace, status, fresh)
            self._recorder.record(tx, row, opened)
            return opened

        return await self._store.write(change)
