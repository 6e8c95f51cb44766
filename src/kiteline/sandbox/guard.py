"""Keeping an agent's changes to guarded files out of the workspace until they are approved.

Git's files are mounted read-only. For the others the sandbox gets a private copy, so the user can
go on editing the real ones. A mount cannot cover a file that does not exist yet, so new ones are
taken out of the workspace when the turn ends. Every change is kept, in a held folder.
"""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from kiteline.sandbox import untrusted
from kiteline.sandbox.guarded import (
    GIT_FILES,
    GIT_SIGNS,
    LEFT_OUT,
    Findings,
    Survey,
    is_guarded,
    is_harmless_git_file,
)
from kiteline.sandbox.plan import Mount, is_within

_OF_A_GIT_FOLDER = GIT_FILES.union(*GIT_SIGNS)

Signature = dict[str, tuple[int, int, int]]


class Proposal(NamedTuple):
    """A change to one guarded file."""

    name: str
    content: Path | None  # in the held folder; None for a deletion


class Guard:
    """For one workspace. `folder` holds the copies, and enough to go on after a runner's death."""

    def __init__(self, workspace: str, folder: Path) -> None:
        self._workspace = Path(workspace)
        self._folder = folder
        self._pristine = folder / "pristine"
        self._private = folder / "private"
        self._inodes = folder / "inodes"
        self._survey = Survey(workspace)
        self._pins: dict[str, int] = {}
        self._real_files: Signature = {}
        self._private_files: Signature = {}

    def arm(self) -> list[Mount]:
        """Take stock for a new sandbox, and return the mounts that it needs."""
        while self._pins:
            os.close(self._pins.popitem()[1])
        untrusted.remove(self._folder)
        self._private.mkdir(parents=True)
        found = self._survey.run()
        self._real_files = _signature(self._workspace, found.roots)
        # A mount point cannot be renamed, so git's folders cannot be swapped for others.
        mounts = [self._mount(self._workspace, path, writable=True) for path in found.git_folders]
        for root in found.roots:
            real = self._workspace / root
            # While it is open, no other file can get its inode number and pass for it.
            self._pins[root] = os.open(real, untrusted.PIN)
            _copy(real, self._pristine / root)
            if real.is_symlink() or not (real.is_file() or real.is_dir()):
                continue
            if root in found.git_files:
                mounts.append(self._mount(self._workspace, root, writable=False))
            else:
                _copy(self._pristine / root, self._private / root)
                mounts.append(self._mount(self._private, root, writable=True))
        self._private_files = _signature(self._private, [""])
        self._inodes.write_bytes(
            msgspec.json.encode([os.fstat(p).st_ino for p in self._pins.values()])
        )
        return mounts

    def is_stale(self) -> bool:
        """Whether the mounts no longer match the workspace, so that it takes a new sandbox."""
        return self._private_files != _signature(self._private, [""]) or (
            self._real_files != _signature(self._workspace, self._survey.run().roots)
        )

    def guarded_among(self, names: Collection[str]) -> list[str]:
        """Of files that are about to be written, those that are guarded or make others so."""
        roots = self._survey.run().roots
        coming = {str(path) for name in names for path in (Path(name), *Path(name).parents)}

        def is_there(path: Path) -> bool:
            return str(path) in coming or os.path.lexists(self._workspace / path)

        def belongs_to_git(path: Path) -> bool:
            return path.name in _OF_A_GIT_FOLDER and any(
                all(is_there(path.with_name(name)) for name in signs) for signs in GIT_SIGNS
            )

        return [
            name
            for name in names
            if is_guarded(name)
            or any(str(p) in roots or belongs_to_git(p) for p in (Path(name), *Path(name).parents))
        ]

    def original_text(self, name: str) -> str | None:
        return untrusted.read_text(self._pristine / name)

    def collect(self, held: Path) -> list[Proposal]:
        """Move the agent's changes to `held`. Deletions come first, to make way for the rest."""
        strays = self.take_strays(held)
        current = _signature(self._private, [""])
        deleted = sorted(self._private_files.keys() - current.keys())
        proposals = [Proposal(name, None) for name in deleted] + strays
        for name in sorted(current):
            # A stray may be a link, and nothing is written through one.
            clashes = any(is_within(name, s.name) or is_within(s.name, name) for s in strays)
            touched = current[name] != self._private_files.get(name)
            if touched and not clashes and _differ(self._private / name, self._pristine / name):
                held.mkdir(parents=True, exist_ok=True)
                with (
                    untrusted.reach(str(self._private), name) as source,
                    untrusted.reach(str(held), name) as target,
                ):
                    _copy(source, target)
                proposals.append(Proposal(name, held / name))
        return proposals

    def take_strays(self, held: Path, *, until: float = float("inf")) -> list[Proposal]:
        """Take out the guarded files that no mount covered, if they appeared before `until`."""
        if not self._inodes.exists():
            return []
        covered = msgspec.json.decode(self._inodes.read_bytes(), type=set[int])
        found = self._survey.run()
        strays = set()
        for root in found.roots:
            with suppress(FileNotFoundError):
                status = (self._workspace / root).lstat()
                if status.st_ino not in covered and status.st_ctime <= until:
                    strays.add(root)
        taken: list[Proposal] = []
        for root in sorted(strays):
            # What only a stray leads to is plain again once that stray is out.
            if found.referrers.get(root) not in strays:
                taken += [Proposal(name, held / name) for name in self._take(root, found, held)]
        return taken

    def release(self, proposal: Proposal) -> None:
        """Make an approved change in the workspace."""
        with untrusted.reach(str(self._workspace), proposal.name) as target:
            untrusted.remove(target)
            if proposal.content:
                shutil.move(proposal.content, target)

    def _take(self, root: str, found: Findings, held: Path) -> list[str]:
        pristine, pin = self._pristine / root, self._pins.get(root)
        # The sandbox cannot unlink a mount point, so if this one is unlinked, the user did that.
        replaced = pin is not None and os.fstat(pin).st_nlink == 0
        if replaced and root in found.tool_files and not pristine.is_symlink():
            return []
        if pin is not None and not replaced:
            untrusted.remove(pristine)  # It was moved away, so it is not to be put back.
        if root in found.git_files and is_harmless_git_file(
            str(self._workspace), root, self.original_text(root) or "", found.git_folders
        ):
            return []
        untrusted.unlock_tree(self._workspace / root)
        names = [
            name
            for name, _ in untrusted.files_under(self._workspace, root)
            if _differ(self._workspace / name, self._pristine / name)
        ]
        if names:
            untrusted.unlock((self._workspace / root).parent)
            held.mkdir(parents=True, exist_ok=True)
            with (
                untrusted.reach(str(self._workspace), root) as stray,
                untrusted.reach(str(held), root) as kept,
            ):
                shutil.move(stray, kept)
                if os.path.lexists(pristine):
                    _copy(pristine, stray)
        return names

    def _mount(self, base: Path, relative: str, *, writable: bool) -> Mount:
        return Mount(str(base.absolute() / relative), str(self._workspace / relative), writable)


def _signature(base: Path, roots: Iterable[str]) -> Signature:
    return {
        name: (status.st_ino, status.st_size, status.st_ctime_ns)
        for root in roots
        for name, status in untrusted.files_under(base, root, LEFT_OUT)
    }


def _differ(one: Path, other: Path) -> bool:
    try:
        if one.lstat().st_mode != other.lstat().st_mode:
            return True
        if one.is_symlink():
            return one.readlink() != other.readlink()
        filecmp.clear_cache()  # It would trust the modification time.
        return not filecmp.cmp(one, other, shallow=False)
    except OSError:
        return True


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if untrusted.is_folder(source):
        target.mkdir(exist_ok=True)
        for name, _ in untrusted.files_under(source, "", LEFT_OUT):
            _copy(source / name, target / name)
    elif source.is_symlink() or source.is_file():
        shutil.copy2(source, target, follow_symlinks=False)
