"""Working out what an install or an uninstall writes. No I/O. None stands for no file."""

from collections.abc import Mapping
from typing import NamedTuple

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.shapes import Shape
from kiteline.kit.patches import Patch


class Trace(Shape, frozen=True):
    """What an install found in a file, and what it left."""

    original: str | None
    installed: str


class Edit(NamedTuple):
    path: str
    before: str | None
    after: str | None


def plan(
    patches: Mapping[str, Patch],
    wanted: set[str],
    current: Mapping[str, str | None],
    traces: Mapping[str, Trace],
) -> tuple[list[Edit], dict[str, Trace]]:
    """The edits after which just the `wanted` patches are in place, and the traces of those."""
    edits, kept = [], {}
    for path, patch in patches.items():
        try:
            users_own = _without(patch, current[path], traces.get(path))
            after = users_own
            if path in wanted:
                after = patch.apply(users_own)
                kept[path] = Trace(users_own, after)
        except ValueError as error:
            message = f"{path} cannot be edited safely, so nothing was changed: {error}."
            remedy = "Correct it, or install without --deny-writes and add that rule by hand."
            raise KitelineError(Code.BAD_CONFIG, message, remedy) from None
        if after != current[path]:
            edits.append(Edit(path, current[path], after))
    return edits, kept


def _without(patch: Patch, text: str | None, trace: Trace | None) -> str | None:
    if text is None or trace is None:
        return text
    if text == trace.installed:
        return trace.original  # to the byte
    return patch.remove(text, trace.original)
