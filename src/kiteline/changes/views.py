"""A private view of a workspace: an overlay where the system allows one, else a copy.

Either has all that the workspace has, ignored files too, and no write to it reaches the workspace.
"""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from msgspec.msgpack import encode

from kiteline.changes import placing
from kiteline.changes.blobs import Blobs
from kiteline.changes.snapshot import NOTHING, Change, Folder, Snapshot
from kiteline.sandbox import bubblewrap, untrusted
from kiteline.sandbox.plan import Mount

_MARKS = attrgetter("st_mode", "st_size", "st_mtime_ns")


class View:
    def __init__(self, workspace: str, folder: Path) -> None:
        self._workspace = workspace
        self._folder = folder.absolute()
        self._copy = self._folder / "copy"
        self._upper = self._folder / "upper"
        self._work = self._folder / "work"
        self._synced = self._folder / "synced"

    @property
    def is_copy(self) -> bool:
        return self._copy.exists()

    @property
    def root(self) -> str:
        """Where what is written to the view really goes."""
        return str(self._copy if self.is_copy else self._upper)

    @property
    def mount(self) -> Mount:
        if self.is_copy:
            return Mount(self.root, self._workspace, writable=True)
        return Mount(self._workspace, self._workspace, overlay=(self.root, str(self._work)))

    def reset(self, *, overlay: bool) -> None:
        """Make it show the workspace as it is. No sandbox may have it mounted."""
        if overlay and not self.is_copy:
            for folder in (self._upper, self._work):
                untrusted.remove(folder)
                folder.mkdir(parents=True)
            trial = subprocess.run(bubblewrap.trial([self.mount]), env={}, capture_output=True)
            if trial.returncode == 0:
                return
        since = self._synced.stat().st_ctime_ns if self._synced.exists() else 0
        _sync(self._workspace, str(self._copy), since)
        self._synced.touch()

    def seed(self, changes: Iterable[Change], gone_folders: Iterable[bytes], blobs: Blobs) -> None:
        """Make these changes in it."""
        written = {change.path: change.after for change in changes if change.kept}
        deleted = {*gone_folders, *(path for path, entry in written.items() if entry is None)}
        for path in sorted(deleted, reverse=True):  # A folder after what was in it.
            with untrusted.reach(self.root, os.fsdecode(path), clear=True) as place:
                untrusted.remove(place)
                if not self.is_copy:
                    os.mknod(place, stat.S_IFCHR)  # An overlay's mark of a deleted file.
        for path, entry in written.items():
            if entry:
                with untrusted.reach(self.root, os.fsdecode(path), clear=True) as place:
                    untrusted.remove(place)
                placing.write(self.root, path, entry, blobs, sync=False)

    def locate(self, path: str) -> Path:
        """Where to read a file as the view has it."""
        written = Path(self.root, path)
        return written if self.is_copy or os.path.lexists(written) else Path(self._workspace, path)

    def merged(self, lower: Snapshot, upper: Snapshot) -> Snapshot:
        """What an overlay shows, from snapshots of its two layers."""
        folders: dict[bytes, Folder] = {}
        root = os.fsencode(self._upper) + b"/"

        def merge(prefix: bytes, hidden: bool) -> None:
            below = NOTHING if hidden else lower.folders.get(prefix, NOTHING)
            folder = below
            if above := upper.folders.get(prefix):
                with suppress(OSError):  # A folder that was deleted, and made again.
                    if os.getxattr(root + prefix, "user.overlay.opaque") == b"y":
                        hidden, below = True, NOTHING
                covered = set(os.listdir(root + prefix))
                files = {name: e for name, e in below.files().items() if name not in covered}
                children = {name for name in below.folders if name not in covered}
                entries = encode(dict(sorted((files | above.files()).items())))
                folder = Folder(entries, tuple(children.union(above.folders)))
            folders[prefix] = folder
            for child in folder.folders:
                merge(prefix + child + b"/", hidden)

        merge(b"", False)
        return Snapshot(folders, lower.ignore_files)


def _sync(source: str, target: str, since: int) -> None:
    """Copy what differs, and whatever has been touched in the target since the last time."""
    os.makedirs(target, exist_ok=True)
    untrusted.unlock(target)
    present = _listing(target)
    for name, new in _listing(source).items():
        old = present.pop(name, None)
        if stat.S_ISDIR(new.st_mode):
            if old and not stat.S_ISDIR(old.st_mode):
                os.unlink(f"{target}/{name}")
            _sync(f"{source}/{name}", f"{target}/{name}", since)
            if not old or old.st_mode != new.st_mode:
                os.chmod(f"{target}/{name}", stat.S_IMODE(new.st_mode))
        elif not (old and old.st_ctime_ns < since > new.st_ctime_ns and _MARKS(old) == _MARKS(new)):
            if old:
                untrusted.remove(f"{target}/{name}")
            if stat.S_ISREG(new.st_mode) or stat.S_ISLNK(new.st_mode):
                with suppress(PermissionError, FileNotFoundError):
                    shutil.copy2(f"{source}/{name}", f"{target}/{name}", follow_symlinks=False)
    for name in present:
        untrusted.remove(f"{target}/{name}")


def _listing(folder: str) -> dict[str, os.stat_result]:
    """What cannot be read, or vanishes meanwhile, is left out."""
    found = {}
    with suppress(PermissionError, FileNotFoundError, NotADirectoryError):
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name in os.listdir(fd):
                try:
                    found[name] = os.lstat(name, dir_fd=fd)
                except FileNotFoundError:
                    continue
        finally:
            os.close(fd)
    return found
