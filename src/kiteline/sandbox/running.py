"""A running sandbox, seen from outside."""

import asyncio
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kiteline.sandbox import engines, layout, link
from kiteline.sandbox.link import Channel, Link, command_socket
from kiteline.sandbox.plan import (
    GATEWAY,
    GATEWAY_PORT,
    PROXY_PORT,
    TOKEN,
    WAY_OUT,
    Mount,
    Plan,
    inner_command,
)
from kiteline.sandbox.processes import descendants, signal_each

_PATIENCE = 5  # with the tether, which the agent may have got at
_STDERR_KEPT = 4000

STDERR = "stderr"


def describe_exit(code: int) -> str:
    """`code` is negative for a signal, or as a shell has it."""
    number = -code if code < 0 else code - 128
    if 0 < number < 32:
        return f"was killed by {signal.Signals(number).name}"
    return f"exited with status {code}"


class Tie(NamedTuple):
    """A sandbox's tie to its runner."""

    runner: str
    token: str
    on_connection: Callable[[Channel], object]  # gets each call to the hub


class Sandbox:
    """Starts a plan. `stdio` is joined to the agent, and `folder` keeps its last stderr."""

    def __init__(
        self, plan: Plan, workspace_mounts: Sequence[Mount], folder: Path, tie: Tie
    ) -> None:
        forwarded = [int(host.rpartition(":")[2]) for host in plan.forwarded]
        ports = [GATEWAY_PORT, PROXY_PORT, *forwarded] if plan.isolated else [_free_port()]

        def fill(text: str) -> str:
            text = text.replace(WAY_OUT, command_socket(ports[0]))
            return text.replace(GATEWAY, f"http://127.0.0.1:{ports[0]}").replace(TOKEN, tie.token)

        layout.furnish(plan, {name: fill(text) for name, text in plan.files.items()})
        env = {name: fill(value) for name, value in plan.env.items()}
        self._launch = engines.launch(plan, workspace_mounts, env, folder, tie.runner)
        self._contained = plan.container is not None
        tether = inner_command("kiteline.sandbox.tether", plan)
        command = [*self._launch.command, *tether, ",".join(map(str, ports))]
        command += map(fill, plan.command)
        # Sockets, as they carry twice what pipes do.
        sink, its_in, source, its_out = (
            end.detach() for _ in range(2) for end in socket.socketpair()
        )
        errors, its_errors = os.pipe()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=its_in,
                stdout=its_out,
                stderr=its_errors,
                cwd=folder if plan.container else plan.workspace,  # Podman leaves files there.
                env=self._launch.env,
            )
        finally:
            for fd in (its_in, its_out, its_errors):
                os.close(fd)

        self._loop = asyncio.get_running_loop()
        self._link = Link(self._loop, source, sink, tie.on_connection)
        self._cut_off, self._at_rest = asyncio.Event(), asyncio.Event()
        self._status: int | None = None
        self._link.on_order, self._link.on_close = self._hear, self._cut_off.set
        self.stdio, joined = socket.socketpair()
        self._link.stdio.attach_socket(joined.detach())
        self._stderr = b""
        self._stderr_file = folder / STDERR
        self._silent = asyncio.Event()
        self._loop.add_reader(errors, self._read_stderr, errors)
        self._life = asyncio.create_task(self._live())

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    def note_own_processes(self) -> None:
        """What runs now is the agent itself. Whatever comes later, it started for a task."""
        self._link.order(link.NOTE)

    async def pause_leftovers(self) -> None:
        self._at_rest.clear()
        self._link.order(link.PAUSE)
        if not await _any_set(self._at_rest, self._cut_off, timeout=_PATIENCE):
            self.kill()
            await self.wait()

    def resume_leftovers(self) -> None:
        self._link.order(link.RESUME)

    def end_leftovers(self) -> None:
        self._link.order(link.END)

    def kill(self) -> None:
        if self._process.returncode is None and not self._contained:
            signal_each(descendants(self._process.pid), signal.SIGKILL)
        self._link.close()  # At that, a tether ends all that it has started.

    async def wait(self) -> int:
        """Its exit status, once every process in it is gone."""
        return await asyncio.shield(self._life)

    def _hear(self, word: int) -> None:
        if word >= link.EXITED:
            self._status = word - link.EXITED
        else:
            self._at_rest.set()

    async def _live(self) -> int:
        await self._cut_off.wait()
        if not await _any_set(self._silent, timeout=_PATIENCE):
            await asyncio.to_thread(self._launch.clear)
            self._process.kill()
        await self._silent.wait()
        status = await asyncio.to_thread(self._process.wait)
        if self._status is None or not self._contained:  # Else the engine has removed it.
            await asyncio.to_thread(self._launch.clear)
        # Some engines lose the status of a container that they remove, and say 0.
        return (status or 1) if self._status is None else self._status

    def _read_stderr(self, fd: int) -> None:
        if data := os.read(fd, 1 << 16):
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            with suppress(OSError):  # For the hub to quote, should this process die.
                self._stderr_file.write_bytes(self._stderr)
        else:
            self._loop.remove_reader(fd)
            os.close(fd)
            self._silent.set()


async def _any_set(*events: asyncio.Event, timeout: float | None = None) -> bool:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    return any(event.is_set() for event in events)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        return port
