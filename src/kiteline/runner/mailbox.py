"""The mailbox: two SQLite files with one writer each, and a doorbell.

The hub writes `inbound.db`, with even numbers, and the runner `outbound.db`, with odd ones. The
doorbell carries no data, so nothing is lost with it. Its closing says that the other side is gone.
"""

import asyncio
import socket
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_READ_AT_ONCE = 128 << 10


class Tray:
    """One of the two files."""

    def __init__(self, path: Path, *, writer: bool) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        # Unsynced writes survive the death of any process. Only a power cut needs more.
        self._db.executescript("PRAGMA synchronous=OFF; PRAGMA cache_size=-256")
        self._db.execute(f"PRAGMA query_only={not writer}")

    @staticmethod
    def create(path: Path) -> None:
        db = sqlite3.connect(path)
        db.executescript(
            "PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL;"
            "CREATE TABLE letters (seq INTEGER PRIMARY KEY, body BLOB NOT NULL)"
        )
        db.close()

    def put(self, seq: int, body: bytes, *, sync: bool = False) -> None:
        """Putting a letter twice is harmless."""
        if sync:
            self._db.execute("PRAGMA synchronous=FULL")
        self._db.execute("INSERT OR IGNORE INTO letters VALUES (?, ?)", (seq, body))
        if sync:
            self._db.execute("PRAGMA synchronous=NORMAL")

    def after(self, seq: int) -> list[tuple[int, bytes]]:
        """The next letters, though not so many that memory would show it."""
        letters, size = [], 0
        rows = self._db.execute("SELECT seq, body FROM letters WHERE seq > ? ORDER BY seq", (seq,))
        for letter in rows:
            letters.append(letter)
            size += len(letter[1])
            if size > _READ_AT_ONCE:
                break
        rows.close()
        return letters

    def discard(self, through: int) -> None:
        self._db.execute("DELETE FROM letters WHERE seq <= ?", (through,))

    def close(self) -> None:
        self._db.close()


class Doorbell:
    def __init__(self, line: socket.socket, on_ring: Callable[[], object]) -> None:
        """`on_ring` is called once more when the other side goes, with `connected` false."""
        self._line = line
        self._on_ring = on_ring
        self._loop = asyncio.get_running_loop()
        self.connected = True
        line.setblocking(False)
        self._loop.add_reader(line.fileno(), self._hear)

    def ring(self) -> None:
        with suppress(OSError):  # Either it is ringing already, or nobody is there.
            self._line.send(b".")

    def close(self) -> None:
        if self.connected:
            self.connected = False
            self._loop.remove_reader(self._line.fileno())
            self._line.close()

    def _hear(self) -> None:
        try:
            if not self._line.recv(4096):
                self.close()
        except ConnectionError:
            self.close()
        self._on_ring()
