"""The hub's database.

Work is a plain function of a transaction. Writes gather while the event loop keeps bringing more,
and then share one commit, so the disk syncs once for all of them and nobody waits for a timer. A
write changes nothing in memory except through `after_commit`, as it may be rolled back.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from kiteline.store.prepared import Prepared, prepare

T = TypeVar("T")
Row = sa.Row[*tuple[Any, ...]]

log = logging.getLogger(__name__)
metadata = sa.MetaData()

_QUIET_PASSES, _MAX_PASSES = 4, 32  # of the event loop

# SQLite numbers rows by itself only if the key's type is spelled INTEGER.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.execute = connection.execute
        self.effects: list[Callable[[], object]] = []

    def after_commit(self, effect: Callable[[], object]) -> None:
        self.effects.append(effect)

    def find(self, table: sa.Table, /, **where: object) -> Row | None:
        statement, cursor = self._run(sa.select, table, where, {})
        found = cursor.fetchone()
        cursor.close()
        return statement.row(found) if found else None

    def find_all(self, table: sa.Table, /, **where: object) -> Sequence[Row]:
        statement, cursor = self._run(sa.select, table, where, {})
        return list(map(statement.row, cursor))

    def get(self, table: sa.Table, /, **where: object) -> Row:
        """A row that must exist."""
        [row] = self.find_all(table, **where)
        return row

    def insert(self, table: sa.Table, /, **values: object) -> None:
        self._run(sa.insert, table, {}, values)

    def add(self, table: sa.Table, /, **values: object) -> int:
        """Inserts a row, and returns its number."""
        return int(self._run(sa.insert, table, {}, values)[1].lastrowid)

    def update(self, table: sa.Table, where: Mapping[str, object], /, **values: object) -> None:
        self._run(sa.update, table, where, values)

    def delete(self, table: sa.Table, /, **where: object) -> int:
        return int(self._run(sa.delete, table, where, {})[1].rowcount)

    def _run(
        self,
        verb: Callable[[sa.Table], Any],
        table: sa.Table,
        where: Mapping[str, object],
        values: dict[str, object],
    ) -> tuple[Prepared, Any]:
        statement = prepare(self.connection.dialect, verb, table, tuple(where), tuple(values))
        bound = {f"is_{name}": value for name, value in where.items()} | values
        cursor = self.connection.connection.cursor()
        cursor.execute(statement.sql, statement.bind(bound))
        return statement, cursor


Job = tuple[Callable[[Transaction], Any], asyncio.Future[Any]]


class Store:
    def __init__(self, path: str) -> None:
        # Transactions are begun and ended here, in SQL: the driver's own guesses break savepoints.
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=path),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._connection = self._engine.connect()
        self._sql = self._connection.connection.cursor().execute
        self._jobs: list[Job] = []
        for setting in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "journal_size_limit=16777216",
        ):
            self._connection.exec_driver_sql(f"PRAGMA {setting}")

    async def read(self, query: Callable[[Transaction], T]) -> T:
        return query(Transaction(self._connection))

    def write(self, change: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Queue a change. Changes apply in the order of these calls, awaited or not."""
        loop = asyncio.get_running_loop()
        if not self._jobs:
            loop.call_soon(self._gather, 1, _MAX_PASSES, _QUIET_PASSES)
        result: asyncio.Future[T] = loop.create_future()
        self._jobs.append((change, result))
        return result

    def close(self) -> None:
        while self._jobs:
            self._commit()
        self._connection.close()
        self._engine.dispose()

    def _gather(self, known: int, passes: int, quiet: int) -> None:
        quiet = quiet - 1 if len(self._jobs) == known else _QUIET_PASSES
        if passes and quiet:
            asyncio.get_running_loop().call_soon(self._gather, len(self._jobs), passes - 1, quiet)
        else:
            self._commit()

    def _commit(self) -> None:
        jobs, self._jobs = self._jobs, []
        if not jobs:
            return
        try:
            self._sql("BEGIN IMMEDIATE")
            outcomes = [self._attempt(change) for change, _ in jobs]
            self._sql("COMMIT")
        except Exception as error:
            self._connection.connection.rollback()
            outcomes = [(error, [])] * len(jobs)
        for (_, result), (outcome, effects) in zip(jobs, outcomes, strict=True):
            for effect in effects:
                try:
                    effect()
                except Exception:
                    log.exception("An effect of a committed change failed")
            if result.cancelled():
                continue
            if isinstance(outcome, Exception):
                result.set_exception(outcome)
            else:
                result.set_result(outcome)

    def _attempt(
        self, change: Callable[[Transaction], object]
    ) -> tuple[object, list[Callable[[], object]]]:
        transaction = Transaction(self._connection)
        self._sql("SAVEPOINT change")
        try:
            outcome = change(transaction), transaction.effects
        except Exception as error:
            self._sql("ROLLBACK TO change")
            outcome = error, []
        self._sql("RELEASE change")
        return outcome
