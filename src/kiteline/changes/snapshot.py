"""The state of a folder's files at one moment.

A walk costs one `lstat` for each file. Only what has changed since the last is read again.
Paths are bytes, since file names need not be text. No link is ever followed.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter

import msgspec
from msgspec.msgpack import Decoder, encode

from kiteline.changes.blobs import Blobs, digest_of
from kiteline.changes.ignoring import Rules
from kiteline.sandbox.untrusted import CLOCK_TICK_NS

MAX_FILE = 100 << 20
_LARGE_FILE = 1 << 20
_ROOM_FOR_LARGE_FILES = 2 << 30
_MAX_DEPTH = 200

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_MARKS = attrgetter("st_ctime_ns", "st_size", "st_mode")
_ABSENT = (0, 0, 0)

Marks = tuple[int, int, int]


class Entry(msgspec.Struct, frozen=True, array_like=True):
    mode: int
    digest: bytes
    kept: bool = True  # Else it was too large, and its digest is only that of its marks.


class Folder(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Packed, as most are only ever compared."""

    entries: bytes  # name → Entry
    folders: tuple[bytes, ...]
    mode: int = 0o755
    names: bytes = b""
    marks: bytes = b""
    changed: int = 0
    rules: bytes = b""
    large: int = 0  # bytes kept of large files

    def files(self) -> dict[bytes, Entry]:
        return _decode_entries(self.entries)


class Snapshot(msgspec.Struct, frozen=True):
    folders: dict[bytes, Folder] = {}  # by prefix: empty, or ending in a slash
    ignore_files: dict[bytes, bytes] = {}  # by prefix


class Change(msgspec.Struct, frozen=True, array_like=True):
    path: bytes
    before: Entry | None
    after: Entry | None

    @property
    def kept(self) -> bool:
        return all(entry.kept for entry in (self.before, self.after) if entry)


_decode_entries = Decoder(dict[bytes, Entry]).decode
_decode_marks = Decoder(list[Marks]).decode
NOTHING = Folder(encode({}), (), marks=encode([]))


def read(name: bytes, folder: int | None = None) -> bytes:
    """A file's content, or where a link points."""
    if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
        return os.readlink(name, dir_fd=folder)
    with open(os.open(name, _FILE, dir_fd=folder), "rb", buffering=0) as file:
        return file.read() or b""


def differences(before: Snapshot, after: Snapshot) -> Iterator[Change]:
    for prefix in before.folders.keys() | after.folders.keys():
        old, new = before.folders.get(prefix, NOTHING), after.folders.get(prefix, NOTHING)
        if old.entries != new.entries:
            was, is_now = old.files(), new.files()
            for name in was.keys() | is_now.keys():
                if was.get(name) != is_now.get(name):
                    yield Change(prefix + name, was.get(name), is_now.get(name))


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
        self._visit(None, os.fsencode(root), b"", rules)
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
        if listed:
            names, folders = old.names.split(b"/") if old.names else [], old.folders
        else:
            names, folders = _list(fd, prefix, rules)
        try:
            marks = [_MARKS(os.lstat(name, dir_fd=fd)) for name in names]
        except OSError:
            marks = [_marks_of(name, fd) for name in names]
        if listed and encode(marks) == old.marks:
            return old

        known, old_marks = (
            old.files(),
            dict(zip(old.names.split(b"/"), _decode_marks(old.marks), strict=False)),
        )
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


def _list(fd: int, prefix: bytes, rules: Rules) -> tuple[list[bytes], tuple[bytes, ...]]:
    with os.scandir(fd) as listing:
        found = sorted((os.fsencode(e.name), e.is_dir(follow_symlinks=False)) for e in listing)
    admitted = [(name, kind) for name, kind in found if rules.admits(prefix + name, is_folder=kind)]
    return [n for n, is_folder in admitted if not is_folder], tuple(
        n for n, is_folder in admitted if is_folder
    )


def _marks_of(name: bytes, fd: int) -> Marks:
    try:
        marks: Marks = _MARKS(os.lstat(name, dir_fd=fd))
    except OSError:
        return _ABSENT
    return marks
