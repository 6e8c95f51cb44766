"""Servers as they are stored: a folder for each, with its settings and its catalog.

They are files because a caller may name a data folder of their own. No header's or variable's value
is among them: those are in the hub's encrypted store.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.files import replace_file
from kiteline.kernel.shapes import Shape
from kiteline.kernel.wording import say

T = TypeVar("T")

FIRST_NAME = "default"

# A double underscore parts the server from the tool, in a grant.
_NAME = re.compile(r"(?!.*__)[^\W_]([\w.-]{0,48}[^\W_])?")
_SETTINGS = "server.json"


class Header(Shape, frozen=True):
    name: str
    origin: str  # It is sent nowhere else.
    variable: str | None = None  # Without one, its value is stored.


class Server(Shape, frozen=True):
    format: Literal[1]
    url: str | None = None
    headers: list[Header] = []
    command: list[str] = []
    cwd: str | None = None
    path: str | None = None  # the PATH of the shell that added it
    env: list[str] = []
    timeout_ms: int | None = None
    concurrency: int | None = None
    auto_approve: list[str] = []


@dataclass(frozen=True)
class Place:
    """Where one server's files are, or would be."""

    folder: Path
    name: str

    @property
    def id(self) -> str:
        return hashlib.sha256(os.fsencode(self.folder / self.name)).hexdigest()[:24]

    def load(self) -> Server | None:
        remedy = say("Correct the file, or remove it and add the server again.")
        return read(self.folder / self.name / _SETTINGS, Server, remedy)

    def save(self, server: Server) -> None:
        write(self.folder / self.name / _SETTINGS, msgspec.json.format(msgspec.json.encode(server)))

    def catalog_file(self, other_url: str | None = None) -> Path:
        """What one process finds at an address of its own is kept apart."""
        tag = f"-{hashlib.sha256(other_url.encode()).hexdigest()[:16]}" if other_url else ""
        return self.folder / self.name / f"catalog{tag}.json"

    def clear(self) -> None:
        """Only what is ours, as the data folder may be one of the user's."""
        own = self.folder / self.name
        for file in (*own.glob("catalog*.json"), *own.glob(_SETTINGS)):
            file.unlink()
        if own.is_dir() and not any(own.iterdir()):
            own.rmdir()


def names_in(folder: Path) -> list[str]:
    return sorted(file.parent.name for file in folder.glob(f"*/{_SETTINGS}"))


def check_name(name: str) -> str:
    if _NAME.fullmatch(name):
        return name
    raise KitelineError(
        Code.BAD_PARAMS,
        say("That is no name for a server."),
        say("Use up to 50 letters and digits, with single - _ or . between them."),
    )


def as_name(text: str) -> str:
    """The nearest that is allowed."""
    return re.sub(r"[^\w.-]+|__+", "-", text)[:50].strip("-_.") or FIRST_NAME


def read(file: Path, shape: type[T], remedy: str) -> T | None:
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig"), type=shape)
    except FileNotFoundError:
        return None
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        message = say("{path} cannot be read: {error}.", path=file.absolute(), error=error)
        raise KitelineError(Code.BAD_CONFIG, message, remedy) from None


def write(file: Path, data: bytes) -> None:
    try:
        replace_file(file, data + b"\n")
    except OSError as error:
        raise KitelineError(
            Code.UNAVAILABLE,
            say("{path} cannot be written: {error}.", path=file.absolute(), error=error.strerror),
            say("Check the data folder, and the disk."),
        ) from None
