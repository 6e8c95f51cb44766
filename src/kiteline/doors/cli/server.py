"""The socket that the `kiteline` command talks to."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import click

from kiteline import home, wire
from kiteline.access.tokens import Access
from kiteline.doors.cli import building, commands, text
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.doors.cli.terminal import Terminal, parse_build
from kiteline.egress.secrets import Secrets
from kiteline.kernel.background import Background
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import Client, Kernel
from kiteline.kernel.roles import Role
from kiteline.mcp.profile import Profile
from kiteline.system.lifecycle import Exit, Lifecycle

log = logging.getLogger(__name__)

_BUILD = parse_build(home.build())
_STATUSES = {Code.BAD_PARAMS: ExitStatus.USAGE, Code.INPUT_REQUIRED: ExitStatus.WAITING}


class CommandDoor:
    def __init__(self, kernel: Kernel, access: Access, lifecycle: Lifecycle) -> None:
        self._kernel = kernel
        self._access = access
        self._lifecycle = lifecycle
        self._connections = Background()
        self._listeners: list[asyncio.Server] = []
        self._terminals: set[Terminal] = set()
        self._last_words: list[Callable[[], None]] = []

    async def open(self) -> None:
        def accept(
            from_sandbox: bool, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
        ) -> None:
            self._connections.start(self._serve(reader, writer, from_sandbox))

        self._listeners = [
            await asyncio.start_unix_server(partial(accept, from_sandbox), path, backlog=1024)
            for from_sandbox, path in ((True, home.WORKER_SOCKET), (False, home.COMMAND_SOCKET))
        ]

    def stop_listening(self) -> None:
        for listener in self._listeners:
            listener.close()

    async def close(self, *, for_good: bool) -> None:
        """Unless the hub is stopping for good, commands that can carry on with the next one."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connections.wait(), 1 if for_good else 0.1)
        for terminal in self._terminals if for_good else ():
            terminal.err("kiteline: The hub was stopped.\n")
            terminal.send(wire.EXIT, b"%d" % ExitStatus.FAILED)

    def say_last_words(self) -> None:
        for finish in self._last_words:
            finish()

    async def _serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, from_sandbox: bool
    ) -> None:
        try:
            terminal = await Terminal.greet(reader, writer)
        except (EOFError, ConnectionError, ValueError):
            writer.close()  # a probe
            return
        self._terminals.add(terminal)
        working = asyncio.create_task(self._carry_out(terminal, from_sandbox))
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

    async def _carry_out(self, terminal: Terminal, from_sandbox: bool) -> ExitStatus | None:
        """None if the command has to go to the next hub."""
        if from_sandbox:
            terminal.hello = terminal.hello._replace(env={})
        hello = terminal.hello
        line = commands.CommandLine(hello.arguments, hello.env)
        try:
            caller = await self._access.authenticate(hello.token)
            if from_sandbox and (caller.role is not Role.AGENT or line.profile != Profile()):
                message = "In a sandbox there is only `kiteline mcp`, with the sandbox's token."
                raise KitelineError(Code.FORBIDDEN, message, "See `kiteline mcp tools list`.")
            if hello.build > _BUILD and caller.has(Role.ADMIN):
                self._lifecycle.leave(Exit("restart", hello.python))
            if self._lifecycle.exit.done():
                return None
            if hello.started_hub and caller.has(Role.ADMIN):
                await Client(self._kernel, caller).call(Secrets.remember, env=hello.env)
            parsed = line.parse()
            invocation = Invocation(
                self._kernel,
                caller.as_manager() if parsed.as_manager else caller,
                terminal,
                parsed.as_json,
            )
            return await parsed.act(invocation, parsed.arguments)
        except building.Answered as answer:
            terminal.out(f"{answer}\n")
            return ExitStatus.DONE
        except click.UsageError as error:
            failure = building.explain(error, line.profile.command if line.profile else "kiteline")
        except KitelineError as error:
            failure = error
        except ConnectionError:
            return ExitStatus.INTERRUPTED
        except Exception as error:
            log.exception("A command failed")
            message = f"The hub failed: {str(error).partition(chr(10))[0] or type(error).__name__}."
            failure = KitelineError(Code.INTERNAL, message, f"See {os.path.abspath(home.LOG)}.")
        return _report(terminal, line, failure)


def _report(terminal: Terminal, line: commands.CommandLine, failure: KitelineError) -> ExitStatus:
    profile = line.profile
    program = profile.command.partition(" ")[0] if profile else "kiteline"
    terminal.err(text.prose(f"{program}: {failure.message}\n{failure.remedy}\n"))
    if line.as_json:
        facts = {"code": failure.code, "message": failure.message, "remedy": failure.remedy}
        error = {"error": facts | ({"details": failure.details} if failure.details else {})}
        terminal.out_json(
            {"schema": profile.schema("error"), "ok": False} | error if profile else error
        )
    return _STATUSES.get(failure.code, ExitStatus.FAILED)
