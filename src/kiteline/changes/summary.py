"""Changes as a report tells of them."""

from typing import Literal

from kiteline.kernel.shapes import Shape

# By a call that was granted or approved; by the worker, without asking; or by who knows whom.
FileStatus = Literal["added", "modified", "deleted", "renamed"]
Origin = Literal["granted", "unasked", "untraced"]
State = Literal["unchanged", "applied", "held", "discarded", "undone"]


class FileChange(Shape, frozen=True):
    path: str
    status: FileStatus
    origin: Origin
    additions: int
    deletions: int
    binary: bool = False
    old_path: str | None = None
    old_mode: str | None = None  # Both are told if the mode changed.
    new_mode: str | None = None
    out_of_scope: bool = False
    too_large: bool = False  # to be shown, applied or undone


class Changes(Shape, frozen=True, omit_defaults=False):
    files: list[FileChange] = []
    additions: int = 0
    deletions: int = 0
    patch: str = ""
    patch_truncated: bool = False


class Verdict(Shape, frozen=True, omit_defaults=False):
    """Whether the turn kept its terms, and where its changes are."""

    ok: bool = True
    state: State = "unchanged"
    reasons: list[str] = []
