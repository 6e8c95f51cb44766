"""The base of every value that crosses a process boundary or is stored."""

import time

import msgspec


class Shape(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    pass


def now() -> int:
    """Unix milliseconds, the one form of time in shapes."""
    return time.time_ns() // 1_000_000
