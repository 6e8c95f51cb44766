"""Old events go, and so do the files kept for an undo.

Reports stay, with changes that are still held, and every event of a turn that has not ended.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from kiteline import home
from kiteline.access import audit
from kiteline.changes.mirror import Mirror
from kiteline.config import ConfigFile
from kiteline.kernel import events
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.shapes import now
from kiteline.store.database import Store, Transaction
from kiteline.tasks.tables import queue, turns

_DAY = 24 * 3600
_HELD = sa.select(turns.c.record).where(turns.c.held)
_OLDEST_NEEDED = sa.select(sa.func.min(turns.c.submit_seq)).join_from(
    queue, turns, sa.and_(turns.c.key == queue.c.key, turns.c.number == queue.c.number)
)


async def prune_daily(
    store: Store, config: ConfigFile, *also: Callable[[Transaction, int], None]
) -> None:
    """Each of `also` prunes what else is older than a time."""

    def prune(tx: Transaction) -> bool:
        # A broken file must not bring in the default, which may be shorter than the user's choice.
        before = now() - int(config.load().event_retention_days * _DAY * 1000)
        if events.prune(tx, before=before, keep_after=tx.execute(_OLDEST_NEEDED).scalar()):
            return True
        for other in also:
            other(tx, before)
        return False

    while True:
        with suppress(KitelineError):
            while await store.write(prune):
                pass
            await store.write(audit.prune)
            held = await store.read(lambda tx: set(tx.execute(_HELD).scalars()))
            await asyncio.to_thread(_prune_files, config.load().event_retention_days * _DAY, held)
        await asyncio.sleep(_DAY)


def _prune_files(age: float, held: set[str]) -> None:
    for file in Path(home.CHANGES).glob("*.db"):
        with suppress(OSError):
            # A day at least, so that a record is never taken from a turn that is just ending.
            if file.stem not in held and time.time() - file.stat().st_mtime > max(age, _DAY):
                file.unlink()
    for folder in Path(home.MIRRORS).glob("*"):
        with suppress(OSError):
            Mirror(folder).prune(unused_for=age)
