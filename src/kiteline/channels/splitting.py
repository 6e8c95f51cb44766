"""Splitting Markdown into parts that fit, however a platform counts. No I/O.

It breaks between paragraphs if it can, then between lines, then words. A block of code stays whole
if it fits; if not, each of its parts is a block of its own.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TypeVar

Fits = Callable[[str], bool]
Piece = tuple[str, str]  # text that fits, and what parts it from the next
S = TypeVar("S", str, list[Piece])

_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")
_BREAKS = ("\n\n", "\n", " ")
_JOINER = "\u200d"


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def split(markdown: str, fits: Fits) -> list[str]:
    blocks = _blocks(markdown.replace("\r\n", "\n"))
    pieces = [piece for block in blocks for piece in _pieces(*block, fits)]
    parts, start = [], 0
    while start < len(pieces):
        end = _longest(pieces, start, lambda run: fits(_joined(run)), step=2)
        parts.append(_joined(pieces[start:end]))
        start = end
    return [part for part in parts if part.strip()]


def _joined(pieces: list[Piece]) -> str:
    return ("".join(map("".join, pieces[:-1])) + pieces[-1][0]).strip("\n")


def _blocks(markdown: str) -> Iterator[tuple[str, str, str]]:
    """Prose and code by turns, the code with its fences."""
    lines: list[str] = []
    opening = fence = ""
    for line in markdown.split("\n"):
        if not opening and (found := _FENCE.match(line)):
            if lines:
                yield "", "\n".join(lines), ""
            lines, opening, fence = [], line, found[0]
        elif (
            opening
            and line.strip().startswith(mark := fence.strip())
            and not line.strip().strip(mark)
        ):
            yield f"{opening}\n", "\n".join(lines), f"\n{line}"
            lines, opening = [], ""
        else:
            lines.append(line)
    if lines or opening:
        yield (
            (f"{opening}\n", "\n".join(lines), f"\n{fence}")
            if opening
            else ("", "\n".join(lines), "")
        )


def _pieces(opening: str, body: str, closing: str, fits: Fits) -> list[Piece]:
    if opening and not fits(f"{opening}{body[:8]}{closing}"):  # The fences alone are too long.
        return _pieces("", f"{opening}{body}{closing}", "", fits)
    pieces, start = [], 0
    while True:
        end = _longest(body, start, lambda text: fits(f"{opening}{text}{closing}"), step=256)
        cut, resume = (end, end) if end == len(body) else _break(body, start, end, bool(opening))
        if cut < end and not fits(f"{opening}{body[start:cut]}{closing}"):
            cut = resume = end  # Markup that is cut can count for more.
        is_last = resume >= len(body)
        gap = "\n" if opening or is_last else body[cut:resume]
        pieces.append((f"{opening}{body[start:cut]}{closing}", gap))
        if is_last:
            return pieces
        start = resume


def _longest(whole: S, start: int, fits: Callable[[S], bool], step: int) -> int:
    """Where a long run from `start` that fits ends. It looks at little more than that run."""
    good = start
    while fits(whole[start : (bad := min(good + step, len(whole)))]):
        if (good := bad) == len(whole):
            return good
        step *= 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(whole[start:middle]) else (good, middle)
    return max(good, min(start + 1, len(whole)))


def _break(text: str, start: int, end: int, is_code: bool) -> tuple[int, int]:
    """Where a piece ends, and where the next begins."""
    for mark in ("\n",) if is_code else _BREAKS:
        earliest = start + 1 + (end - start) // 3 * (mark == "\n\n")
        if (found := text.rfind(mark, earliest, end + len(mark))) >= 0:
            return found, found + len(mark)
    cut = end
    while cut > start and (_JOINER in text[cut - 1 : cut + 1] or _clings(text[cut])):
        cut -= 1
    return (cut, cut) if cut > start else (end, end)


def _clings(character: str) -> bool:
    """To the one before it: an accent, or a part of an emoji."""
    return unicodedata.category(character) in ("Mn", "Mc", "Me", "Sk")
