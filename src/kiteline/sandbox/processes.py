"""Finding and signalling all that descends from a process, whatever group or session it is in."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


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


def end_descendants() -> None:
    with suppress(ChildProcessError):
        while True:
            signal_each(descendants(os.getpid()), signal.SIGKILL)
            os.wait()


def adopt_orphans() -> None:
    """So that whatever descends from this process goes on doing so when its parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def signal_when_orphaned(number: signal.Signals) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)


def _prctl(option: int, value: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
