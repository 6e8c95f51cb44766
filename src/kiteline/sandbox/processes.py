"""Finding and signalling all that descends from a process, whatever group or session it is in."""

import os
from collections.abc import Iterable
from contextlib import suppress


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as listing:
                found += map(int, listing.read().split())
    return found


def descendants(pid: int) -> list[int]:
    """Children before their parents, so that none sees its parent die and complains of it."""
    found = children(pid)
    for descendant in found:
        found += children(descendant)
    return found[::-1]


def signal_each(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
