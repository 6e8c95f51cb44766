"""`python -m kiteline.runner FOLDER`, with the doorbell's listening socket at descriptor 3."""

import os
import socket
import sys
from pathlib import Path

# A runner never speaks TLS, and asyncio does without: that saves a fifth of its memory.
sys.modules["ssl"] = None  # type: ignore[assignment]


def main() -> None:
    import asyncio

    from kiteline.runner.service import Runner

    async def serve() -> None:
        listener = socket.socket(fileno=3)
        listener.set_inheritable(False)
        await Runner(Path(sys.argv[1]), listener).serve()
        os._exit(0)  # A thread may be waiting to start a hub that is no longer wanted.

    asyncio.run(serve())


main()
