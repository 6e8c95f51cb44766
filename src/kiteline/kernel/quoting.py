"""Showing what others wrote, so that it stays text and none of it is hidden."""

import re

# Control characters, and those that are invisible or reorder their neighbours.
_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff"
    "\U000e0000-\U000e007f]"
)


def inert(text: str) -> str:
    """Shows each active character as an escape."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def fenced(text: str, language: str = "") -> str:
    """In Markdown, with a fence that nothing in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}\n"


def spanned(text: str, width: int = 100) -> str:
    """In Markdown, as one short line of code."""
    line = inert(" ".join(text[: 4 * width].split())).replace("`", "'")
    return f"`{shortened(line, width)}`" if line else ""


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
