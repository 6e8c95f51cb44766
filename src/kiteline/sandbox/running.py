"""A running sandbox, seen from outside."""

import asyncio
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from kiteline.sandbox import bubblewrap, untrusted
from kiteline.sandbox.link import Channel, Link, command_socket
from kiteline.sandbox.plan import COMMAND, GATEWAY, TOKEN, WAY_OUT, Mount, Plan, inner_command
from kiteline.sandbox.processes import descendants, signal_each

_PORT = 28137  # Any would do: the network namespace is new.
_STDERR_KEPT = 4000


def describe_exit(code: int) -> str:
    """`code` is negative for a signal, or as a shell has it."""
    number = -code if code < 0 else code - 128
    if 0 < number < signal.SIGRTMIN and number in signal.valid_signals():
        return f"was killed by {signal.Signals(number).name}"
    return f"exited with status {code}"


class Sandbox:
    """Starts a plan. `stdio` is joined to the agent; `on_connection` gets each call to the hub."""

    def __init__(
        self,
        plan: Plan,
        token: str,
        workspace_mounts: Sequence[Mount],
        stderr_file: Path,
        on_connection: Callable[[Channel], object],
    ) -> None:
        port = _PORT if plan.isolated else _free_port()

        def fill(text: str) -> str:
            text = text.replace(WAY_OUT, command_socket(port))
            return text.replace(GATEWAY, f"http://127.0.0.1:{port}").replace(TOKEN, token)

        os.makedirs(plan.home, exist_ok=True)
        for name, text in plan.files.items():
            with untrusted.reach(plan.home, name, clear=True) as path:
                untrusted.remove(path)
                path.write_text(fill(text), "utf-8")
                if name == COMMAND:
                    path.chmod(0o700)
        command = [
            *(bubblewrap.command(plan, workspace_mounts) if plan.isolated else ()),
            *inner_command("kiteline.sandbox.tether", isolated=plan.isolated),
            str(port),
            *map(fill, plan.command),
        ]
        (its_in, sink), (source, its_out), (errors, its_errors) = os.pipe(), os.pipe(), os.pipe()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=its_in,
                stdout=its_out,
                stderr=its_errors,
                cwd=plan.workspace,
                env={name: fill(value) for name, value in plan.env.items()},
                umask=0o022,
            )
        finally:
            for fd in (its_in, its_out, its_errors):
                os.close(fd)

        self._loop = asyncio.get_running_loop()
        self._link = Link(self._loop, source, sink, on_connection)
        self.stdio, joined = socket.socketpair()
        self._link.stdio.attach_socket(joined.detach())
        self._stderr = b""
        self._stderr_file = stderr_file
        self._silent = asyncio.Event()
        self._loop.add_reader(errors, self._read_stderr, errors)
        self._own: set[int] = set()
        self._paused: set[int] = set()

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    def note_own_processes(self) -> None:
        """What runs now is the agent itself. Whatever comes later, it started for a task."""
        self._own = set(descendants(self._process.pid))

    def pause_leftovers(self) -> None:
        """Between turns nobody is watching, so what a turn left running has to wait."""
        while running := set(descendants(self._process.pid)) - self._own - self._paused:
            signal_each(running, signal.SIGSTOP)
            self._paused |= running

    def signal_leftovers(self, number: signal.Signals) -> None:
        """Let them go on, or end them."""
        if self._paused:
            signal_each(self._paused.intersection(descendants(self._process.pid)), number)
            self._paused = set()

    def kill(self) -> None:
        if self._process.returncode is None:
            signal_each(descendants(self._process.pid), signal.SIGKILL)
        self._link.close()  # With no namespace to end, the tether catches what forked meanwhile.

    async def wait(self) -> int:
        """Its exit status, once every process in it is gone."""
        await self._silent.wait()
        return await asyncio.to_thread(self._process.wait)

    def _read_stderr(self, fd: int) -> None:
        if data := os.read(fd, 1 << 16):
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            with suppress(OSError):  # For the hub to quote, should this process die.
                self._stderr_file.write_bytes(self._stderr)
        else:
            self._loop.remove_reader(fd)
            os.close(fd)
            self._silent.set()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        return port
