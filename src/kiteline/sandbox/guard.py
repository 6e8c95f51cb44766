"""Keeping an agent's changes to guarded files out of the workspace until they are approved.

Git's files are mounted read-only. For the others the sandbox gets a private copy, so the user can
go on editing the real ones. A mount cannot cover a file that does not exist yet, so new ones are
taken out of the workspace when the turn ends. Every change is kept, in a held folder.
"""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from kiteline.sandbox import untrusted
from kiteline.sandbox.guarded import Findings, Survey, is_harmless_git_file
from kiteline.sandbox.plan import Mount

# Bulky, and not the agent's business: it sees neither, and cannot change them.
_LEFT_OUT = ("node_modules", "worktrees")

Signature = dict[str, tuple[int, int, int]]


class Guard:
    """For one workspace. `folder` holds the copies, and enough to go on after a runner's death."""

    def __init__(self, workspace: str, folder: Path) -> None:
        self._workspace = Path(workspace)
        self._folder = folder
        self._pristine = folder / "pristine"
        self._private = folder / "private"
        self._inodes = folder / "inodes"
        self._survey = Survey(workspace)
        self._pins: list[int] = []
        self._real_files: Signature = {}
        self._private_files: Signature = {}

    def arm(self) -> list[Mount]:
        """Take stock for a new sandbox, and return the mounts that it needs."""
        while self._pins:
            os.close(self._pins.pop())
        untrusted.remove(self._folder)
        self._private.mkdir(parents=True)
        found = self._survey.run()
        self._real_files = _signature(self._workspace, found.roots)
        # A mount point cannot be renamed, so git's folders cannot be swapped for others.
        mounts = [self._mount(self._workspace, path, writable=True) for path in found.git_folders]
        for root in found.roots:
            real = self._workspace / root
            # While it is open, no other file can get its inode number and pass for it.
            self._pins.append(os.open(real, os.O_PATH | os.O_NOFOLLOW))
            _copy(real, self._pristine / root)
            if real.is_symlink() or not (real.is_file() or real.is_dir()):
                continue
            if root in found.git_files:
                mounts.append(self._mount(self._workspace, root, writable=False))
            else:
                _copy(self._pristine / root, self._private / root)
                mounts.append(self._mount(self._private, root, writable=True))
        self._private_files = _signature(self._private, [""])
        self._inodes.write_bytes(msgspec.json.encode([os.fstat(p).st_ino for p in self._pins]))
        return mounts

    def is_stale(self) -> bool:
        """Whether the mounts no longer match the workspace, so that it takes a new sandbox."""
        return self._private_files != _signature(self._private, [""]) or (
            self._real_files != _signature(self._workspace, self._survey.run().roots)
        )

    def collect(self, held: Path) -> list[str]:
        """Move the agent's changes to `held`, and name the files. A deleted one is absent there."""
        changed = self.take_strays(held)
        current = _signature(self._private, [""])
        for name in current.keys() | self._private_files.keys():
            touched = current.get(name) != self._private_files.get(name)
            if touched and _differ(self._private / name, self._pristine / name):
                changed.append(name)
                if name in current:
                    with untrusted.reach(str(self._private), name) as source:
                        _copy(source, held / name)
        return sorted(set(changed))

    def take_strays(self, held: Path, *, until: float = float("inf")) -> list[str]:
        """Take out the guarded files that no mount covered, if they appeared before `until`."""
        if not self._inodes.exists():
            return []
        covered = msgspec.json.decode(self._inodes.read_bytes(), type=set[int])
        found = self._survey.run()
        taken: list[str] = []
        for root in sorted(found.roots):
            with suppress(FileNotFoundError):
                status = (self._workspace / root).lstat()
                if status.st_ino not in covered and status.st_ctime <= until:
                    taken += self._take(root, found, held)
        return taken

    def release(self, held: Path, name: str) -> None:
        """Make an approved change in the workspace."""
        with untrusted.reach(str(self._workspace), name) as target:
            untrusted.remove(target)
            if os.path.lexists(held / name):
                shutil.move(held / name, target)

    def _take(self, root: str, found: Findings, held: Path) -> list[str]:
        earlier = untrusted.read_text(self._pristine / root) or ""
        if root in found.git_files and is_harmless_git_file(str(self._workspace), root, earlier):
            return []
        untrusted.unlock_tree(self._workspace / root)
        names = [
            name
            for name, _ in _files(self._workspace, root, left_out=())
            if _differ(self._workspace / name, self._pristine / name)
        ]
        if names:
            untrusted.unlock((self._workspace / root).parent)
            (held / root).parent.mkdir(parents=True, exist_ok=True)
            with untrusted.reach(str(self._workspace), root) as stray:
                shutil.move(stray, held / root)
                if os.path.lexists(self._pristine / root):
                    _copy(self._pristine / root, stray)
        return names

    def _mount(self, base: Path, relative: str, *, writable: bool) -> Mount:
        return Mount(str(base.absolute() / relative), str(self._workspace / relative), writable)


def _files(
    base: Path, relative: str, left_out: tuple[str, ...] = _LEFT_OUT
) -> Iterator[tuple[str, os.stat_result]]:
    """The files and links at or under a path."""
    pending = [relative]
    for path in pending:
        with suppress(OSError):
            status = os.lstat(f"{base}/{path}")
            if stat.S_ISDIR(status.st_mode):
                names = os.listdir(f"{base}/{path}")
                pending += [os.path.join(path, name) for name in names if name not in left_out]
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status


def _signature(base: Path, roots: Iterable[str]) -> Signature:
    return {
        name: (status.st_ino, status.st_size, status.st_ctime_ns)
        for root in roots
        for name, status in _files(base, root)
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
        for name, _ in _files(source, ""):
            _copy(source / name, target / name)
    elif source.is_symlink() or source.is_file():
        shutil.copy2(source, target, follow_symlinks=False)
