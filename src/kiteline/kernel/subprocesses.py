"""Running a short-lived program from the event loop."""

import asyncio
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

from kiteline.kernel.shapes import Shape


class Errand(Shape, frozen=True):
    """A program for the command to run, as it needs a terminal."""

    command: list[str]
    env: dict[str, str]
    folder: str = "/"


class Finished(NamedTuple):
    status: int
    output: str


async def run(
    command: list[str], *, env: Mapping[str, str], limit: float | None = None
) -> Finished:
    """The program is killed if the caller is cancelled, or with TimeoutError after `limit`."""
    with subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        try:
            output, _ = await asyncio.wait_for(asyncio.to_thread(process.communicate), limit)
        finally:
            process.kill()
    return Finished(process.returncode, output)
