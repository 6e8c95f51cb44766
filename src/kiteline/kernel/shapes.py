"""The base of every value that crosses a process boundary or is stored."""

import time

import msgspec

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000  # in the unit of `now`


class Shape(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    pass


def now() -> int:
    """Unix milliseconds, the one form of time in shapes."""
    return time.time_ns() // 1_000_000
