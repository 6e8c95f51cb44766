"""File contents by their digest, in one SQLite file."""

import sqlite3

# hashlib would load OpenSSL, which is a sixth of a runner's memory.
from _blake2 import blake2b
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def digest_of(data: bytes) -> bytes:
    return blake2b(data, digest_size=20).digest()


class Blobs:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None

    def put(self, data: bytes, key: bytes | None = None) -> bytes:
        """With a key, it replaces what that key held."""
        verb, key = ("REPLACE", key) if key else ("IGNORE", digest_of(data))
        self._open().execute(f"INSERT OR {verb} INTO blobs VALUES (?, ?)", (key, data))
        return key

    def get(self, key: bytes) -> bytes:
        row = self._open().execute("SELECT data FROM blobs WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise FileNotFoundError(f"{self._path} lacks a file's content")
        return bytes(row[0])

    def keep_only(self, keys: set[bytes]) -> None:
        db = self._open()
        unwanted = [row for row in db.execute("SELECT key FROM blobs") if row[0] not in keys]
        db.executemany("DELETE FROM blobs WHERE key = ?", unwanted)

    @contextmanager
    def session(self) -> Iterator["Blobs"]:
        """All that is put meanwhile is committed at the end, or none of it."""
        try:
            yield self
            self.commit()
        except sqlite3.Error as error:
            raise OSError(f"{self._path}: {error}") from error
        finally:
            if self._db:
                self._db.close()
                self._db = None

    def commit(self) -> None:
        if self._db:
            self._db.commit()

    def _open(self) -> sqlite3.Connection:
        """Not before it is needed: most snapshots find nothing new."""
        if self._db is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Another runner may be taking the first snapshot of a large workspace.
            self._db = sqlite3.connect(self._path, timeout=600, check_same_thread=False)
            self._db.execute("CREATE TABLE IF NOT EXISTS blobs (key BLOB PRIMARY KEY, data BLOB)")
        return self._db
