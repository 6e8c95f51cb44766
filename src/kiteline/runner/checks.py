"""Running a check, out of the worker's reach.

It gets a sandbox, a home and a view of its own: the workspace, with only those changes that would
be applied. So under a scope, what the worker did to its own test tools cannot make a check pass.
"""

import asyncio
import socket
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from kiteline.runner.vocabulary import Checked
from kiteline.sandbox import untrusted
from kiteline.sandbox.link import COMMANDS, MODELS, Channel
from kiteline.sandbox.plan import GATEWAY, GIT_SETTINGS, TOKEN, Mount, Plan
from kiteline.sandbox.running import Sandbox, Tie

OUT_OF_TIME = 124
_HEAD, _TAIL = 8 << 10, 24 << 10
_WORD, _OF_WORDS = 2 << 10, bytes(range(33, 127))


class Check:
    def __init__(
        self, command: str, plan: Plan, mounts: Sequence[Mount], folder: Path, tie: Tie
    ) -> None:
        home = folder.absolute() / "home"
        untrusted.remove(home)
        env = {k: v for k, v in plan.env.items() if GATEWAY not in v and TOKEN not in v}
        plan = replace(
            plan,
            command=["bash", "-c", 'exec bash -c "$0" </dev/null 2>&1', command],
            env=env if plan.isolated else env | {"HOME": str(home)},
            home=str(home),
            files={name: text for name, text in plan.files.items() if name == GIT_SETTINGS},
            links={},
            lent=(),
        )
        self._command = command
        self._started = time.monotonic()
        self.sandbox = Sandbox(plan, mounts, folder, Tie(tie.runner, "", partial(_connect, tie)))

    async def result(self, turn: int, attempt: int, limit: float) -> Checked:
        reader, writer = await asyncio.open_connection(sock=self.sandbox.stdio)
        output, dropped, status = bytearray(), 0, None
        try:
            async with asyncio.timeout(limit):
                while data := await reader.read(1 << 16):
                    output += data
                    dropped += (excess := max(0, len(output) - _HEAD - _TAIL))
                    del output[_HEAD : _HEAD + excess]
                status = await self.sandbox.wait()
        except TimeoutError:
            output += f"\n(Stopped after {limit:g} s: silence_timeout_seconds.)".encode()
        finally:
            writer.close()
            self.sandbox.kill()
            await self.sandbox.wait()
        if dropped:
            # Whole words go, since a part of a secret would not be known for one.
            head = output[_HEAD - _WORD : _HEAD].rstrip(_OF_WORDS)
            tail = output[_HEAD : _HEAD + _WORD].lstrip(_OF_WORDS) + output[_HEAD + _WORD :]
            dropped += _WORD - len(head) + len(output) - _HEAD - len(tail)
            output[_HEAD - _WORD :] = head + f"\n(… {dropped:,} bytes left out …)\n".encode() + tail
        text = output.decode(errors="replace") + self.sandbox.stderr
        elapsed = round(1000 * (time.monotonic() - self._started))
        status = OUT_OF_TIME if status is None else status
        return Checked(turn, attempt, self._command, status, text.rstrip(), elapsed)


def _connect(tie: Tie, channel: Channel) -> None:
    """A check has the turn's hosts, but no model."""
    if channel.service not in (MODELS, COMMANDS):
        tie.on_connection(channel)
        return
    dead, other = socket.socketpair()
    other.close()
    channel.attach_socket(dead.detach())
