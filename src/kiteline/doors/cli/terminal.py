"""The far end of a command: its output, its keyboard and its files, through the relay."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import msgspec

from kiteline import wire
from kiteline.doors.cli.text import Paint
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.subprocesses import Errand
from kiteline.kernel.wording import say

MAX_FRAME = 16 << 20


class Hello(NamedTuple):
    build: tuple[int, ...]
    python: str
    token: str
    invocation: str
    bookmark: str
    folder: str
    is_terminal: tuple[bool, ...]  # stdin, stdout, stderr
    started_hub: bool
    columns: int
    arguments: list[str]
    env: dict[str, str]
    is_utf8: bool  # Else some of the arguments have been garbled.
    is_remote: bool = False  # Its folder is on another machine.


def parse_build(build: str) -> tuple[int, ...]:
    return tuple(map(int, build.split(".")))


class Terminal:
    def __init__(
        self, hello: Hello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.hello = hello
        self.bookmark = hello.bookmark
        self.on_interrupt: Callable[[], object] | None = None
        has_keyboard, self.shows_results, self.shows_progress = hello.is_terminal
        self.interactive = has_keyboard and self.shows_progress
        self.animated = self.shows_progress and hello.env.get("TERM") != "dumb"
        colours = not hello.env.get("NO_COLOR") and hello.env.get("TERM") != "dumb"
        self.paint_out = Paint(colours and self.shows_results)
        self.paint = Paint(colours and self.shows_progress)
        self._reader = reader
        self._writer = writer
        self._out: list[bytes] = []
        self._err: list[bytes] = []
        self._input: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._reply: asyncio.Future[list[bytes]] | None = None

    @classmethod
    async def greet(cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> "Terminal":
        _, fields = await _read_frame(reader)
        build, token, invocation, bookmark, folder, flags, columns, arguments, env = (
            field.decode(errors="replace") for field in fields
        )
        build, _, python = build.partition(" ")
        hello = Hello(
            parse_build(build),
            python,
            token,
            invocation,
            bookmark,
            folder,
            tuple(flag != "\0" for flag in flags[:3]),
            flags[3:] == "\1",
            int(columns) or 100,
            arguments.split("\0")[:-1],
            dict(variable.partition("=")[::2] for variable in env.split("\0")[:-1]),
            arguments.encode() == fields[7],
        )
        return cls(hello, reader, writer)

    def out(self, text: str) -> None:
        self._out.append(text.encode(errors="replace"))

    def out_bytes(self, data: bytes) -> None:
        self._out.append(data)

    def out_json(self, value: object) -> None:
        self._out.append(msgspec.json.encode(value) + b"\n")

    def err(self, text: str) -> None:
        self._err.append(text.encode(errors="replace"))

    async def flush(self) -> None:
        self.send()
        await self._writer.drain()

    def send(self, kind: int | None = None, *fields: bytes) -> None:
        """What has been printed, and then one more frame, in one write."""
        shown = (b"".join(self._out), b"".join(self._err), self.bookmark.encode())
        self._out, self._err = [], []
        if not self._writer.is_closing():
            last = wire.frame(kind, *fields) if kind else b""
            self._writer.writelines((wire.frame(wire.SHOW, *shown), last))

    async def read_file(self, path: str, *, missing_ok: bool = False) -> bytes | None:
        try:
            data = await self._request(path, wire.READ_FILE, os.fsencode(path))
        except KitelineError as error:
            if missing_ok and os.strerror(errno.ENOENT) in error.message:
                return None
            raise KitelineError(Code.BAD_PARAMS, error.message, error.remedy) from None
        if len(data) > wire.MAX_FILE:
            message = say("{path} is larger than {size} MiB.", path=path, size=wire.MAX_FILE >> 20)
            raise KitelineError(Code.BAD_PARAMS, message, say("Check that it is the right file."))
        return data

    async def read_text(self, path: str, *, missing_ok: bool = False) -> str:
        """`-` is standard input."""
        try:
            data = await self.read_file(path, missing_ok=missing_ok) or b""
            return data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            message = say(
                "{path} is not UTF-8.", path=say("Standard input") if path == "-" else path
            )
            raise KitelineError(Code.BAD_PARAMS, message, say("Save it as UTF-8.")) from None

    async def stream_stdin(self) -> AsyncIterator[bytes]:
        self.send(wire.STREAM_STDIN)
        while lines := await self._input.get():
            yield lines

    async def read_key(self) -> str:
        """Empty if the terminal has gone."""
        return (await self._request("The terminal", wire.READ_KEY)).decode(errors="replace")

    async def read_line(self, *, hidden: bool = False) -> str:
        line = await self._request("The terminal", wire.READ_LINE, *[b"hidden"] * hidden)
        return line.decode(errors="replace")

    async def write_file(self, path: str, data: bytes | None, *, executable: bool = False) -> None:
        """None removes it."""
        fields = [] if data is None else [data, b"x" * executable]
        await self._request(path, wire.WRITE_FILE, os.fsencode(path), *fields)

    async def run(self, errand: Errand) -> int:
        variables = [f"{name}={value}" for name, value in errand.env.items()]
        fields = (errand.folder, "\0".join(errand.command), "\0".join(variables))
        return int(await self._request(errand.command[0], wire.RUN, *map(os.fsencode, fields)))

    def browse(self, url: str) -> None:
        self.send(wire.BROWSE, url.encode())

    async def listen(self) -> None:
        """Returns when the command has gone, or has been interrupted with nobody to handle that."""
        while True:
            kind, fields = await _read_frame(self._reader)
            if kind == wire.REPLY and self._reply and not self._reply.done():
                self._reply.set_result(fields)
            elif kind == wire.INPUT:
                await self._input.put(fields[0])
            elif kind == wire.INTERRUPT:
                if self.on_interrupt is None:
                    return
                self.on_interrupt()

    async def _request(self, subject: str, kind: int, *fields: bytes) -> bytes:
        self._reply = asyncio.get_running_loop().create_future()
        self.send(kind, *fields)
        try:
            failure, data = await self._reply
        except asyncio.CancelledError:
            self.send(wire.STOP_READING)
            raise
        if failure:
            message = f"{subject}: {failure.decode()}."
            raise KitelineError(Code.UNAVAILABLE, message, say("Check it, and try again."))
        return data


async def _read_frame(reader: asyncio.StreamReader) -> tuple[int, list[bytes]]:
    kind, size = wire.parse_header(await reader.readexactly(wire.HEADER_SIZE))
    if size > MAX_FRAME:
        raise ConnectionAbortedError
    return kind, wire.parse_fields(await reader.readexactly(size))
