"""Unified diffs of two texts, in bounded time."""

import difflib
import itertools
import re
from collections.abc import Iterable, Sequence

# difflib is quadratic at worst. Past this, the part that differs is shown as replaced whole.
_DIFFED_LINES = 5000
_CONTEXT = 3
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def unified(path: str, before: str | None, after: str | None) -> str:
    """A unified diff. None stands for no file."""
    if before == after:
        return ""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text or "") for text in (before, after))
    skipped = max(0, _common(old, new) - _CONTEXT)
    old, new = old[skipped:], new[skipped:]
    tail = max(0, _common(old[::-1], new[::-1]) - _CONTEXT)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    hunks: Iterable[Sequence[tuple[str, int, int, int, int]]]
    if len(old) + len(new) <= _DIFFED_LINES:
        hunks = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)
    else:
        hunks = [[("replace", 0, len(old), 0, len(new))]]

    def span(start: int, end: int) -> str:
        return f"{skipped + start + (end > start)},{end - start}"

    lines = [f"--- {'/dev/null' if before is None else path}\n"]
    lines += [f"+++ {'/dev/null' if after is None else path}\n"]
    for hunk in hunks:
        lines += [f"@@ -{span(hunk[0][1], hunk[-1][2])} +{span(hunk[0][3], hunk[-1][4])} @@\n"]
        for tag, old_start, old_end, new_start, new_end in hunk:
            lines += [(" " if tag == "equal" else "-") + line for line in old[old_start:old_end]]
            lines += ["+" + line for line in new[new_start:new_end] if tag != "equal"]
    return "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)


def _common(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, old, new)))
