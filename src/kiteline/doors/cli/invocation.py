"""One command line being carried out, by one caller."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from kiteline.doors.cli.terminal import Terminal
from kiteline.kernel.operations import Kernel
from kiteline.kernel.roles import Caller

R = TypeVar("R")


class ExitStatus(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    WAITING = 3
    OUT_OF_TIME = 124
    INTERRUPTED = 130


@dataclass(frozen=True)
class Invocation:
    kernel: Kernel
    caller: Caller
    terminal: Terminal
    as_json: bool

    async def call(self, method: Callable[..., Awaitable[R]], **params: Any) -> R:
        return await self.kernel.invoke(self.caller, method, **params)
