"""Finding and signalling all that descends from a process, whatever group or session it is in."""

import os
from contextlib import suppress


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as listing:
                found += map(int, listing.read().split())
    return found


def descendants(pid: int) -> set[int]:
    found = children(pid)
    for descendant in found:
        found += children(descendant)
    return set(found)


def signal_each(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
