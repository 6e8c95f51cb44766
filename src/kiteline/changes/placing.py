"""Putting one file of a change in place. No link is followed, on the way or at the end."""

import os
import stat
from contextlib import suppress

from kiteline.changes import snapshot
from kiteline.changes.blobs import Blobs, digest_of
from kiteline.changes.snapshot import Entry
from kiteline.sandbox import untrusted

DRAFT = ".kiteline-draft"


def current(root: str, path: bytes) -> Entry | None:
    """The file that is there now. A folder is no file, and nothing lies behind a link."""
    try:
        with untrusted.reach(root, os.fsdecode(path), make=False) as place:
            status = place.lstat()
            if stat.S_ISDIR(status.st_mode):
                return None
            readable = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
            if not readable or status.st_size > snapshot.MAX_FILE:
                return Entry(status.st_mode, b"", kept=False)
            return Entry(status.st_mode, digest_of(snapshot.read(bytes(place))))
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(root: str, path: bytes, entry: Entry, blobs: Blobs, *, sync: bool) -> None:
    data = blobs.get(entry.digest)
    with untrusted.reach(root, os.fsdecode(path)) as place:
        draft = place.with_name(DRAFT)
        draft.unlink(missing_ok=True)
        try:
            if stat.S_ISLNK(entry.mode):
                os.symlink(data, draft)
            else:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
                    if sync:
                        os.fsync(file.fileno())
            if untrusted.is_folder(place):
                for folder, _, _ in os.walk(place, topdown=False):
                    os.rmdir(folder)
            draft.replace(place)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None  # and not the draft's name
        finally:
            draft.unlink(missing_ok=True)


def delete(root: str, path: bytes) -> None:
    with (
        suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError),
        untrusted.reach(root, os.fsdecode(path), make=False) as place,
    ):
        place.unlink()


def delete_if_empty(root: str, folder: bytes) -> None:
    with suppress(OSError), untrusted.reach(root, os.fsdecode(folder), make=False) as place:
        place.rmdir()


def make_folder(root: str, folder: bytes, mode: int) -> None:
    with suppress(FileExistsError), untrusted.reach(root, os.fsdecode(folder)) as place:
        place.mkdir()
        place.chmod(mode | stat.S_IRWXU)
