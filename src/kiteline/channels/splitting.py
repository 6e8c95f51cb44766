"""Splitting Markdown into parts that fit, however a platform counts. No I/O.

It breaks between paragraphs if it can, then between lines, then words. A block of code stays whole
if it fits; if not, each of its parts is a block of its own.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator

Fits = Callable[[str], bool]

_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")
_BREAKS = ("\n\n", "\n", " ")
_JOINER = "\u200d"


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def split(markdown: str, fits: Fits) -> list[str]:
    parts: list[str] = []
    for opening, body, closing in _blocks(markdown.replace("\r\n", "\n")):
        first, *rest = _pieces(opening, body, closing, fits)
        if parts and fits(joined := f"{parts[-1]}\n{first}"):
            parts[-1] = joined
        else:
            parts.append(first)
        parts += rest
    return [part.strip("\n") for part in parts if part.strip()]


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


def _pieces(opening: str, body: str, closing: str, fits: Fits) -> list[str]:
    if opening and not fits(f"{opening}{body[:8]}{closing}"):  # The fences alone are too long.
        return _pieces("", f"{opening}{body}{closing}", "", fits)
    pieces, start = [], 0
    while True:
        end = _longest(body, start, lambda text: fits(f"{opening}{text}{closing}"))
        cut, resume = (end, end) if end == len(body) else _break(body, start, end, bool(opening))
        if not fits(f"{opening}{body[start:cut]}{closing}"):  # Markup, cut, can count for more.
            cut = resume = end
        pieces.append(f"{opening}{body[start:cut]}{closing}")
        if (start := resume) >= len(body):
            return pieces


def _longest(text: str, start: int, fits: Fits) -> int:
    """Where a long run from `start` that fits ends. It looks at little more than that run."""
    good, step = start, 256
    while fits(text[start : (bad := min(good + step, len(text)))]):
        if (good := bad) == len(text):
            return good
        step *= 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(text[start:middle]) else (good, middle)
    return max(good, min(start + 1, len(text)))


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
