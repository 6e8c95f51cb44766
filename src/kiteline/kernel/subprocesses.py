"""Running a short-lived program from the event loop."""

import asyncio
import subprocess
from collections.abc import Mapping
from typing import NamedTuple


class Finished(NamedTuple):
    status: int
    output: str


async def run(command: list[str], *, env: Mapping[str, str]) -> Finished:
    """If the caller is cancelled, the program is killed."""
    with subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        try:
            output, _ = await asyncio.to_thread(process.communicate)
        finally:
            process.kill()
    return Finished(process.returncode, output)
