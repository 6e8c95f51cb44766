"""Taking a snapshot.

A walk costs one `lstat` for each file. Only what has changed since the last is read again. No link
is ever followed.
"""

import itertools
import os
import stat
import time
from contextlib import suppress
from operator import attrgetter

from msgspec.msgpack import Decoder, encode

from kiteline.changes.blobs import Blobs, digest_of
from kiteline.changes.ignoring import Rules
from kiteline.changes.sideline import Sideline
from kiteline.changes.snapshot import MAX_FILE, NOTHING, Entry, Folder, Snapshot, read
from kiteline.sandbox.untrusted import CLOCK_TICK_NS

_LARGE_FILE = 1 << 20
_ROOM_FOR_LARGE_FILES = 2 << 30
_MAX_DEPTH = 200
_MARKS_WORTH_A_FORK = 64 << 10  # those of about 4,000 files

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MARKS = attrgetter("st_ctime_ns", "st_size", "st_mode")
_ABSENT = (0, 0, 0)

Marks = tuple[int, int, int]
_decode_marks = Decoder(list[Marks]).decode


class Walk:
    def __init__(self, blobs: Blobs, earlier: Snapshot, *, ignoring_as: Snapshot | None) -> None:
        """With `ignoring_as`, the ignore files count as they were then, so a turn cannot hide
        its changes by editing them."""
        self._blobs = blobs
        self._earlier = earlier
        self._rereads_rules = ignoring_as is None
        self._taken = Snapshot({}, ignoring_as.ignore_files if ignoring_as else {})
        self.met_a_lock = False
        self._settled = time.time_ns() - CLOCK_TICK_NS
        self._room = _ROOM_FOR_LARGE_FILES - sum(f.large for f in earlier.folders.values())

    def run(self, root: str, rules: Rules) -> Snapshot:
        self._taken.folders.clear()
        self._lookout = _Lookout(os.fsencode(root), self._earlier)
        try:
            self._visit(None, os.fsencode(root), b"", rules)
        finally:
            self._lookout.wait()
        return self._taken

    def _visit(self, parent: int | None, name: bytes, prefix: bytes, rules: Rules) -> None:
        try:
            fd = os.open(name, _FOLDER, dir_fd=parent)
        except (FileNotFoundError, NotADirectoryError):
            return
        except PermissionError:
            self._assume_unchanged(prefix)
            return
        try:
            status = os.fstat(fd)
            locked = not status.st_mode & stat.S_IXUSR and os.geteuid() != 0
            if locked or prefix.count(b"/") > _MAX_DEPTH:
                self._assume_unchanged(prefix)
                return
            old, changed = self._earlier.folders.get(prefix, NOTHING), status.st_ctime_ns
            may_have_rules = changed != old.changed or prefix in self._earlier.ignore_files
            if self._rereads_rules and may_have_rules:
                with suppress(OSError):
                    self._taken.ignore_files[prefix] = read(b".gitignore", fd)
            rules = rules.adding(prefix, self._taken.ignore_files.get(prefix, b""))
            folder = self._taken.folders[prefix] = self._scan(fd, prefix, old, status, rules)
            for child in folder.folders:
                self._visit(fd, child, prefix + child + b"/", rules.inside(prefix + child))
        finally:
            os.close(fd)

    def _assume_unchanged(self, prefix: bytes) -> None:
        """What cannot be looked into has not been deleted."""
        self.met_a_lock = True
        if folder := self._earlier.folders.get(prefix):
            self._taken.folders[prefix] = folder
            for child in folder.folders:
                self._assume_unchanged(prefix + child + b"/")

    def _scan(
        self, fd: int, prefix: bytes, old: Folder, status: os.stat_result, rules: Rules
    ) -> Folder:
        changed = status.st_ctime_ns
        listed = changed == old.changed and rules.key == old.rules
        if listed and self._lookout.found_unchanged(prefix):
            return old
        names, folders = (old.listed_names(), old.folders) if listed else _list(fd, prefix, rules)
        marks = _marks_in(fd, names)
        if listed and encode(marks) == old.marks:
            return old

        known = old.files()
        old_marks = dict(zip(old.listed_names(), _decode_marks(old.marks), strict=False))
        entries, large = {}, 0
        for name, mark in zip(names, marks, strict=True):
            entry = known.get(name) if old_marks.get(name) == mark else self._take(name, fd, mark)
            if entry:
                entries[name] = entry
                large += mark[1] if entry.kept and mark[1] > _LARGE_FILE else 0
        # What changed only just now may change again within the clock's tick, so it is not trusted.
        trusted = [mark if mark[0] < self._settled else _ABSENT for mark in marks]
        changed = changed if changed < self._settled else 0
        return Folder(
            encode(entries),
            folders,
            stat.S_IMODE(status.st_mode),
            b"/".join(names),
            encode(trusted),
            changed,
            rules.key,
            large,
        )

    def _take(self, name: bytes, fd: int, marks: Marks) -> Entry | None:
        _, size, mode = marks
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return None
        if size <= _LARGE_FILE or size <= min(MAX_FILE, self._room):
            self._room -= size if size > _LARGE_FILE else 0
            try:
                data = read(name, fd)
            except FileNotFoundError:
                return None
            except OSError:
                pass
            else:
                return Entry(mode, self._blobs.put(data))
        return Entry(mode, digest_of(encode(marks)), kept=False)


class _Lookout:
    """In a large workspace, looks over the later folders while the walk is at the earlier ones."""

    def __init__(self, root: bytes, earlier: Snapshot) -> None:
        folders = list(earlier.folders.items())
        is_large = sum(len(folder.marks) for _, folder in folders) > _MARKS_WORTH_A_FORK
        self._share = dict(folders[len(folders) * 9 // 20 :]) if is_large else {}
        self._sideline = Sideline(lambda: self._look(root)) if self._share else None
        self._unchanged: set[bytes] = set()

    def found_unchanged(self, prefix: bytes) -> bool:
        if prefix in self._share:
            self.wait()
        return prefix in self._unchanged

    def wait(self) -> None:
        if sideline := self._sideline:
            self._sideline = None
            self._unchanged = set(itertools.compress(self._share, sideline.result()))

    def _look(self, root: bytes) -> bytes:
        answers = bytearray(len(self._share))
        for index, (prefix, folder) in enumerate(self._share.items()):
            with suppress(OSError):
                fd = os.open(root + b"/" + prefix, _FOLDER)
                answers[index] = encode(_marks_in(fd, folder.listed_names())) == folder.marks
                os.close(fd)
        return bytes(answers)


def _marks_in(fd: int, names: list[bytes]) -> list[Marks]:
    try:
        return [_MARKS(os.lstat(name, dir_fd=fd)) for name in names]
    except OSError:
        return [_marks_of(name, fd) for name in names]


def _list(fd: int, prefix: bytes, rules: Rules) -> tuple[list[bytes], tuple[bytes, ...]]:
    with os.scandir(fd) as listing:
        found = sorted((os.fsencode(e.name), e.is_dir(follow_symlinks=False)) for e in listing)
    admitted = [(name, kind) for name, kind in found if rules.admits(prefix + name, is_folder=kind)]
    files = [name for name, is_folder in admitted if not is_folder]
    return files, tuple(name for name, is_folder in admitted if is_folder)


def _marks_of(name: bytes, fd: int) -> Marks:
    try:
        marks: Marks = _MARKS(os.lstat(name, dir_fd=fd))
    except OSError:
        return _ABSENT
    return marks
