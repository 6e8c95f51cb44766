"""The socket that the `kiteline` command talks to."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress

import click

from kiteline import home, wire
from kiteline.access.tokens import Access
from kiteline.doors.cli import commands, text
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.doors.cli.terminal import Terminal, parse_build
from kiteline.egress.secrets import Secrets
from kiteline.kernel.background import Background
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import Client, Kernel
from kiteline.kernel.roles import Role
from kiteline.system.lifecycle import Exit, Lifecycle

log = logging.getLogger(__name__)

_BUILD = parse_build(home.build())


class CommandDoor:
    def __init__(self, kernel: Kernel, access: Access, lifecycle: Lifecycle) -> None:
        self._kernel = kernel
        self._access = access
        self._lifecycle = lifecycle
        self._connections = Background()
        self._terminals: set[Terminal] = set()
        self._last_words: list[Callable[[], None]] = []

    async def open(self) -> asyncio.Server:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.start(self._serve(reader, writer))

        return await asyncio.start_unix_server(accept, home.COMMAND_SOCKET, backlog=1024)

    async def close(self, *, for_good: bool) -> None:
        """Unless the hub is stopping for good, commands that can carry on with the next one."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connections.wait(), 1 if for_good else 0.1)
        for terminal in self._terminals if for_good else ():
            terminal.err("kiteline: The hub was stopped.\n")
            terminal.send(wire.EXIT, b"%d" % ExitStatus.FAILED)

    def say_last_words(self) -> None:
        for say in self._last_words:
            say()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            terminal = await Terminal.greet(reader, writer)
        except (EOFError, ConnectionError, ValueError):
            writer.close()  # a probe
            return
        self._terminals.add(terminal)
        working = asyncio.create_task(self._carry_out(terminal))
        listening = asyncio.create_task(terminal.listen())
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
        working.cancel()
        listening.cancel()
        status, _ = await asyncio.gather(working, listening, return_exceptions=True)
        self._terminals.discard(terminal)

        def finish() -> None:
            if status is None:
                terminal.send(wire.RECONNECT)
            else:
                code = status if isinstance(status, int) else ExitStatus.INTERRUPTED
                terminal.send(wire.EXIT, b"%d" % code)
            writer.close()

        # So that when `stop` returns the hub has stopped, and a command sent again finds a new one.
        if self._lifecycle.exit.done():
            self._last_words.append(finish)
        else:
            finish()

    async def _carry_out(self, terminal: Terminal) -> ExitStatus | None:
        """None if the command has to go to the next hub."""
        hello = terminal.hello
        as_json = "--json" in hello.arguments  # until they are parsed
        try:
            caller = await self._access.authenticate(hello.token)
            if hello.build > _BUILD and caller.has(Role.ADMIN):
                self._lifecycle.leave(Exit("restart", hello.python))
            if self._lifecycle.exit.done():
                return None
            if hello.started_hub and caller.has(Role.ADMIN):
                await Client(self._kernel, caller).call(Secrets.remember, env=hello.env)
            parsed = commands.parse(hello.arguments)
            as_json = parsed.as_json
            invocation = Invocation(
                self._kernel,
                caller.as_manager() if parsed.as_manager else caller,
                terminal,
                as_json,
            )
            return await parsed.act(invocation, parsed.arguments)
        except commands.Answered as answer:
            terminal.out(f"{answer}\n")
            return ExitStatus.DONE
        except click.UsageError as error:
            path = error.ctx.command_path if error.ctx else "kiteline"
            failure = KitelineError(
                Code.BAD_PARAMS, error.format_message(), f"See `{path} --help`."
            )
        except KitelineError as error:
            failure = error
        except ConnectionError:
            return ExitStatus.INTERRUPTED
        except Exception as error:
            log.exception("A command failed")
            message = f"The hub failed: {str(error).partition(chr(10))[0] or type(error).__name__}."
            failure = KitelineError(Code.INTERNAL, message, f"See {os.path.abspath(home.LOG)}.")
        terminal.err(text.prose(f"kiteline: {failure.message}\n{failure.remedy}\n"))
        if as_json:
            facts = {"code": failure.code, "message": failure.message, "remedy": failure.remedy}
            terminal.out_json({"error": facts})
        return ExitStatus.USAGE if failure.code is Code.BAD_PARAMS else ExitStatus.FAILED
