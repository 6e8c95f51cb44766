"""One command line being carried out, by one caller."""

from dataclasses import dataclass
from enum import IntEnum

from kiteline.doors.cli.terminal import Terminal
from kiteline.kernel.operations import Client


class ExitStatus(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    WAITING = 3
    OUT_OF_TIME = 124
    INTERRUPTED = 130


@dataclass(frozen=True)
class Invocation(Client):
    terminal: Terminal
    as_json: bool
