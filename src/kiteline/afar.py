"""`kiteline login` and `logout`, and the command's way to the hub that they name.

That hub may be someone else's. So it gets none of the shell's variables, and may touch only the
files that the command line names.
"""

import asyncio
import os
import socket
import ssl
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import click
import msgspec

from kiteline import client, home, tunnel, wire
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.files import replace_file
from kiteline.kernel.shapes import Shape

_PATIENCE = 30


class Login(Shape, frozen=True):
    url: str
    token: str
    ca: str | None = None  # the certificate itself, so that its file may move

    @property
    def tls(self) -> ssl.SSLContext | None:
        return ssl.create_default_context(cadata=self.ca) if self.ca else None


class RemoteHub:
    def __init__(self, arguments: list[str], folder: str) -> None:
        try:
            self._login = msgspec.json.decode(Path(home.LOGIN).read_bytes(), type=Login)
        except msgspec.DecodeError:
            sys.exit(
                f"kiteline: {os.path.abspath(home.LOGIN)} is damaged. Log in again, or log out."
            )
        self.token = (os.environ.get("KITELINE_TOKEN") or self._login.token).encode()
        self.env = {
            name: value
            for name, value in os.environb.items()
            if os.fsdecode(name).startswith(wire.SENT_AFAR)
        }
        self._folder = folder
        self._words = [part for word in arguments for part in _split(word)]

    def dial(self, *, patiently: bool) -> socket.socket:
        """A command that is under way waits for a hub that restarts."""
        deadline, delays = time.monotonic() + _PATIENCE * patiently, client.back_off()
        while True:
            ours, theirs = socket.socketpair()
            opened: Future[KitelineError | None] = Future()
            carrying = self._carry(theirs, opened)
            threading.Thread(target=asyncio.run, args=(carrying,), daemon=True).start()
            if (error := opened.result()) is None:
                return ours
            if error.code is not Code.UNAVAILABLE or time.monotonic() >= deadline:
                remedy = (
                    "`kiteline login` signs in again. `kiteline logout` returns to your own hub."
                )
                sys.exit(f"kiteline: {error.message}\n{remedy}")
            time.sleep(next(delays))

    def may(self, kind: int, path: str) -> bool:
        """Read a file that is an argument; write one that follows --report, or into --save's."""

        def full(word: str) -> str:
            return os.path.normpath(os.path.join(self._folder, os.path.expanduser(word)))

        if kind == wire.READ_FILE:
            return full(path) in (full(word.removeprefix("@")) for word in self._words)
        places = {"--report": full(path), "--save": os.path.dirname(full(path))}
        pairs = zip(self._words, self._words[1:], strict=False)
        return any(places.get(option) == full(word) for option, word in pairs)

    async def _carry(self, end: socket.socket, opened: Future[KitelineError | None]) -> None:
        login = self._login
        try:
            url = client.address(login.url, "/command")
            async with client.open_socket(url, login.tls, self.token.decode()) as web_socket:
                opened.set_result(None)
                await tunnel.bridge(web_socket, end)
        except KitelineError as error:
            opened.set_result(error)


def _split(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def main(arguments: list[str], folder: str) -> None:
    try:
        _commands.main(arguments, "kiteline", obj=folder)
    except KitelineError as error:
        sys.exit(f"kiteline: {error.message}\n{error.remedy}")


@click.group(context_settings={"help_option_names": ["--help", "-h"]})
def _commands() -> None:
    pass


_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_output = click.option("--output", type=click.Choice(["text", "json"]), help="The same choice.")


@_commands.command()
@click.argument("url")
@click.option("--code", help="A code from `kiteline pair` on that hub. By default, you are asked.")
@click.option("--token-stdin", is_flag=True, help="Read a token from standard input instead.")
@click.option("--ca", metavar="FILE", help="Trust this certificate for that hub.")
@_json
@_output
@click.pass_obj
def login(
    folder: str,
    url: str,
    code: str | None,
    token_stdin: bool,
    ca: str | None,
    as_json: bool,
    output: str | None,
) -> None:
    """Send every command to the hub at URL from now on."""
    place = Login(str(client.address(url, "")).rstrip("/"), "")
    try:
        place = Login(place.url, "", ca and Path(folder, ca).read_text("utf-8-sig"))
        tls = place.tls
    except (OSError, ValueError) as error:
        raise KitelineError(
            Code.BAD_PARAMS, f"{ca} cannot be used: {error}.", "Give a PEM file."
        ) from None
    given = (
        sys.stdin.read().strip() if token_stdin else code or click.prompt("Pairing code", err=True)
    )

    async def sign_in() -> tuple[str, client.Client]:
        token = given if token_stdin else await client.pair(place.url, given, tls=tls)
        async with client.connect(place.url, token, tls=tls) as hub:
            return token, hub

    token, hub = asyncio.run(sign_in())
    os.umask(0o077)
    replace_file(Path(home.LOGIN), msgspec.json.encode(Login(place.url, token, place.ca)))
    facts = {"url": place.url, "name": hub.name, "role": hub.role}
    words = f"Commands now go to {place.url}, as {hub.name!r} with the role {hub.role!r}."
    _show(facts, words, as_json or output == "json")


@_commands.command()
@_json
@_output
def logout(as_json: bool, output: str | None) -> None:
    """Forget the remote hub and its token, and use your own hub again."""
    was = os.path.exists(home.LOGIN)
    Path(home.LOGIN).unlink(missing_ok=True)
    _show({"loggedOut": was}, "Commands go to your own hub.", as_json or output == "json")


def _show(facts: object, words: str, as_json: bool) -> None:
    print(msgspec.json.encode(facts).decode() if as_json else words)
