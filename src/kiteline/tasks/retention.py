"""Old events go. Reports stay, and so does every event of a turn that has not ended."""

import asyncio
from contextlib import suppress

import sqlalchemy as sa

from kiteline.config import ConfigFile
from kiteline.kernel import events
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.shapes import now
from kiteline.store.database import Store, Transaction
from kiteline.tasks.tables import queue, turns

_DAY = 24 * 3600
_OLDEST_NEEDED = sa.select(sa.func.min(turns.c.submit_seq)).join_from(
    queue, turns, sa.and_(turns.c.key == queue.c.key, turns.c.number == queue.c.number)
)


async def prune_daily(store: Store, config: ConfigFile) -> None:
    def prune(tx: Transaction) -> bool:
        # A broken file must not bring in the default, which may be shorter than the user's choice.
        before = now() - int(config.load().event_retention_days * _DAY * 1000)
        return events.prune(tx, before=before, keep_after=tx.execute(_OLDEST_NEEDED).scalar())

    while True:
        with suppress(KitelineError):
            while await store.write(prune):
                pass
        await asyncio.sleep(_DAY)
