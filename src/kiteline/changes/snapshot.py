"""The state of a folder's files at one moment. Paths are bytes, as names need not be text."""

import os
import stat
from collections.abc import Iterator

import msgspec
from msgspec.msgpack import Decoder, encode

MAX_FILE = 100 << 20
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Entry(msgspec.Struct, frozen=True, array_like=True):
    mode: int
    digest: bytes
    kept: bool = True  # Else too large or unreadable, and its digest is only that of its marks.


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

    def listed_names(self) -> list[bytes]:
        return self.names.split(b"/") if self.names else []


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
