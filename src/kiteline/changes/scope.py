"""A scope: the paths that a turn may change. A pattern that starts with `!` takes paths out."""

import itertools
import os
from collections.abc import Iterable, Sequence

from kiteline.changes import globs
from kiteline.kernel.errors import Code, KitelineError

_MAX_DEPTH = 40


def parse(patterns: Iterable[str], workspace: str) -> list[str]:
    """As people type them, to patterns that are relative to the workspace."""
    scope = []
    for typed in patterns:
        sign, text = ("!", typed.strip()[1:]) if typed.strip()[:1] == "!" else ("", typed.strip())
        try:
            scope += [sign + _normalise(each, workspace) for each in globs.expand(text)]
        except ValueError as error:
            message = f"{typed!r} is no scope: {error}."
            remedy = "Give a path or a pattern within the workspace, such as 'src/**'."
            raise KitelineError(Code.BAD_PARAMS, message, remedy) from None
    if scope and all(pattern.startswith("!") for pattern in scope):
        scope.insert(0, "**")
    return list(dict.fromkeys(scope))


def _normalise(text: str, workspace: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("it is empty, or has a control character")
    path = os.path.relpath(os.path.join(workspace, text.replace("\\", "/")), workspace)
    if path.split("/")[0] == "..":
        raise ValueError("it leads out of the workspace")
    if path.count("/") > _MAX_DEPTH:
        raise ValueError(f"it is over {_MAX_DEPTH} folders deep")
    return "**" if path == "." else f"{path}/**" if text.endswith("/") else path


def contains(scope: Sequence[str], path: str) -> bool:
    def fits(patterns: Iterable[str]) -> bool:
        return any(globs.fits(_with_contents(pattern), path) for pattern in patterns)

    return fits(_included(scope)) and not fits(p[1:] for p in scope if p.startswith("!"))


def overlap(one: Sequence[str], its_folder: str, other: Sequence[str], other_folder: str) -> bool:
    """Exclusions are left out of account, which errs on the side of waiting."""
    return any(
        globs.may_meet(f"{its_folder}/{_with_contents(a)}", f"{other_folder}/{_with_contents(b)}")
        for a in _included(one)
        for b in _included(other)
    )


def named_paths(scope: Sequence[str]) -> list[str]:
    """The part of each pattern before its first wildcard. It counts even if git ignores it."""
    heads = (
        itertools.takewhile(lambda name: "*" not in name, p.split("/")) for p in _included(scope)
    )
    return [path for names in heads if (path := "/".join(names))]


def _included(scope: Sequence[str]) -> list[str]:
    return [pattern for pattern in scope if not pattern.startswith("!")]


def _with_contents(pattern: str) -> str:
    """A plain name may be a folder's."""
    return pattern if "*" in pattern.rpartition("/")[2] else f"{pattern}/**"
