"""One run of a module's command, with all that it starts.

The hub's state is hidden from it, or it could read the owner's token and have every right. It is
not otherwise confined: a module is a program that the owner chose to run.
"""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress

import msgspec

from kiteline import home, ignition
from kiteline.kernel.handshake import Startup
from kiteline.launcher import manifest
from kiteline.launcher.logbook import Logbook
from kiteline.launcher.manifest import Manifest
from kiteline.sandbox import bubblewrap
from kiteline.sandbox.plan import inner_command
from kiteline.sandbox.processes import descendants, exit_handle, signal_each

_GRACE = 5


class Process:
    def __init__(
        self, startup: Startup, stated: Manifest, logbook: Logbook, *, hidden: bool
    ) -> None:
        folder = os.path.realpath(manifest.folder(startup.name))
        program, *arguments = stated.command
        command = [sys.executable if program == "python" else program, *arguments]
        env = {k: v for k, v in ignition.inherited_environment().items() if "KITELINE" not in k}
        self._wrappers = 1 if hidden else 0
        self._key, self._logbook = startup.key.encode(), logbook
        self._popen = subprocess.Popen(
            [
                *inner_command("kiteline.sandbox.warden"),
                *(_hiding_the_state(folder) if hidden else ()),
                *command,
            ],
            cwd=folder,
            env=env | {"PYTHONUNBUFFERED": "1"} | stated.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.pid = self._popen.pid
        assert self._popen.stdin
        assert self._popen.stdout
        with suppress(BrokenPipeError), self._popen.stdin as stdin:
            stdin.write(msgspec.json.encode(startup) + b"\n")
        self._output = self._popen.stdout
        os.set_blocking(self._output.fileno(), False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._output, self._log)
        self.exit: asyncio.Future[int] = self._loop.create_future()
        self._handle = exit_handle(self.pid)
        self._loop.add_reader(self._handle, self._reap)

    async def stop(self, *, gently: bool) -> None:
        """Returns when the whole tree has gone."""
        if gently and not self.exit.done():
            tree = descendants(self.pid)
            signal_each(tree[: len(tree) - self._wrappers], signal.SIGTERM)
            await asyncio.wait([self.exit], timeout=_GRACE)
        if not self.exit.done():
            os.kill(self.pid, signal.SIGALRM)  # The warden's cue to end them all.
            await asyncio.wait([self.exit])

    def _log(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._output.fileno(), 1 << 16):
                self._logbook.write(data.replace(self._key, b"[secret]"))
            else:
                self._loop.remove_reader(self._output)

    def _reap(self) -> None:
        self._log()
        self._loop.remove_reader(self._output)
        self._output.close()
        self._loop.remove_reader(self._handle)
        os.close(self._handle)
        self.exit.set_result(self._popen.wait())


def _hiding_the_state(folder: str) -> list[str]:
    own = f"{folder}/{manifest.FILE}"
    remedy = "Or let modules see the hub's state: modules_see_state = true in config.toml."
    return [
        *(
            bubblewrap.executable(remedy),
            "--unshare-user",
            "--cap-drop",
            "ALL",
            "--dev-bind",
            "/",
            "/",
        ),
        *("--tmpfs", home.locate(), "--bind", folder, folder, "--ro-bind", own, own),
        *("--chdir", folder, "--"),
    ]
