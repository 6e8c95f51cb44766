"""The hub's copy of a workspace's files, shared by every conversation in it.

It is what lets a change be shown and undone, with or without git, and apart from the user's own
uncommitted work. It is only a cache: a turn's changes are copied out into a record of their own.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from kiteline import home
from kiteline.changes.blobs import Blobs, digest_of
from kiteline.changes.snapshot import Snapshot
from kiteline.kernel.files import replace_file


def _folder_of(workspace: str) -> Path:
    return Path(home.MIRRORS, digest_of(os.fsencode(workspace)).hex())


@contextmanager
def _locked(path: Path, how: int) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        fcntl.flock(file, how)
        yield


@contextmanager
def writing_to(workspace: str) -> Iterator[None]:
    """Kiteline writes to a workspace one set of changes at a time."""
    with _locked(_folder_of(workspace) / "writing", fcntl.LOCK_EX):
        yield


class Mirror:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._latest = folder / "latest"
        self._moves = folder / "moves"

    @classmethod
    def of(cls, workspace: str) -> "Mirror":
        return cls(_folder_of(workspace))

    def blobs(self) -> Blobs:
        return Blobs(self._folder / "blobs.db")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is pruned meanwhile."""
        with _locked(self._folder / "in-use", fcntl.LOCK_SH):
            yield

    def note_move(self, paths: set[bytes]) -> None:
        """So that a turn running meanwhile is not blamed for what Kiteline itself wrote."""
        self._moves.mkdir(exist_ok=True)
        (self._moves / str(time.time_ns())).write_bytes(b"\0".join(paths))

    def moves_since(self, moment: int) -> Iterator[tuple[int, list[bytes]]]:
        for file in self._moves.glob("*"):
            if (end := int(file.name)) > moment:
                yield end, file.read_bytes().split(b"\0")

    def pruned_at(self) -> float:
        stamp = self._folder / "pruned"
        return stamp.stat().st_mtime if stamp.exists() else 0

    def latest(self, since: float = 0) -> Snapshot:
        try:
            if self._latest.stat().st_mtime <= since:
                return Snapshot()
            return msgspec.msgpack.decode(self._latest.read_bytes(), type=Snapshot)
        except (FileNotFoundError, msgspec.DecodeError):
            return Snapshot()

    def remember(self, snapshot: Snapshot) -> None:
        replace_file(self._latest, msgspec.msgpack.encode(snapshot), sync=False)

    def prune(self, unused_for: float) -> None:
        """Drop the contents that are no longer current, or all if it has long been unused."""
        lock = self._folder / "in-use"
        last_used = lock.stat().st_mtime if lock.exists() else 0
        with suppress(BlockingIOError), _locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
            (self._folder / "pruned").touch()
            shutil.rmtree(self._moves, ignore_errors=True)
            os.utime(lock, (last_used, last_used))
            if time.time() - last_used > unused_for:
                self._latest.unlink(missing_ok=True)
                (self._folder / "blobs.db").unlink(missing_ok=True)
                return
            folders = self.latest().folders.values()
            with self.blobs().session() as blobs:
                blobs.keep_only({e.digest for folder in folders for e in folder.files().values()})
