"""Text for a terminal. What users and agents wrote can never act on it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import click

from kiteline.kernel.quoting import inert as inert
from kiteline.kernel.quoting import shortened

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LINE_END = re.compile(r"\r\n?")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def lines(each: Iterable[str]) -> str:
    return inert("".join(f"{line}\n" for line in each))


def prose(text: str) -> str:
    """For output that is only read, a program's colours go, and a redrawn line is a new line."""
    return inert(_LINE_END.sub("\n", _COLOUR.sub("", text)))


def one_line(text: str, width: int = 120) -> str:
    return shortened(inert(" ".join(text[: 4 * width].split())), width)


def indent(text: str, margin: str = "  ") -> str:
    return "".join(f"{margin}{line}\n" for line in text.removesuffix("\n").split("\n"))


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[one_line(str(cell), 300) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def duration(milliseconds: float) -> str:
    seconds = max(0, milliseconds) / 1000
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def amount(number: float) -> str:
    return f"{number:,.6f}".rstrip("0").rstrip(".")


class Paint:
    """Colours text, or leaves it alone."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled

    def __call__(self, text: str, colour: str | None = None, **style: Any) -> str:
        return click.style(text, fg=colour, **style) if self._enabled else text

    def diff(self, text: str) -> str:
        rows = inert(text).removesuffix("\n").split("\n")
        return "\n".join(self(row, _DIFF_COLOURS.get(row[:1])) for row in rows)
