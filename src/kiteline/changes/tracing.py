"""Who made a change. A pure decision.

The kernel does not say who wrote a file, but it does say when, in a way that cannot be set. A
change is the worker's if it was made while one of its calls that could have made it was running.
"""

from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import NamedTuple

from kiteline.changes.summary import Origin

# File times come from a clock that lags by up to a tick.
_LAG_NS = 12_000_000


class Window(NamedTuple):
    start: int
    end: int
    granted: bool
    paths: Collection[str] | None = None  # A command could write any.


def origin(path: str, changed_at: int, windows: Iterable[Window], *, private: bool) -> Origin:
    """In a `private` view, nobody but the worker can have made it."""
    names = {path, *map(str, PurePath(path).parents)}
    causes = [
        window.granted
        for window in windows
        if window.start - _LAG_NS <= changed_at <= window.end
        and (window.paths is None or any(name in window.paths for name in names))
    ]
    return "granted" if any(causes) else "unasked" if causes or private else "untraced"
