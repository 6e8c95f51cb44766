"""JSON-RPC on a command's standard streams, for `mcp serve` and `acp`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from kiteline.doors.acp import AcpAgent
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.doors.cli.terminal import Terminal
from kiteline.doors.mcp import McpServer, Toolbox
from kiteline.kernel import jsonrpc
from kiteline.kernel.jsonrpc import Peer

_LAST_REPLIES = 5


class Stdio:
    """The bookmark lists the open requests, so that after a crash the next hub can fail them."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self.peer = Peer(
            self._send, lambda *call: self._notified(*call), lambda *call: self._answer(*call)
        )

    async def serve(
        self, answer: Callable[[str, Any], Awaitable[object]], notified: Callable[[str, Any], None]
    ) -> ExitStatus:
        self._answer, self._notified = answer, notified
        lost = jsonrpc.Fault(
            jsonrpc.INTERNAL_ERROR, "The hub restarted. A turn that was running goes on."
        )
        for request_id in msgspec.json.decode(self._terminal.bookmark or "[]"):
            self.peer.refuse(request_id, lost)
        self._mark()
        try:
            async for lines in self._terminal.stream_stdin():
                for line in filter(bytes.strip, lines.split(b"\n")):
                    if message := jsonrpc.parse(line):
                        self.peer.receive(message)
                    else:
                        self.peer.refuse(None, jsonrpc.UNREADABLE)
                self._mark()
                await self._terminal.flush()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.peer.idle(), _LAST_REPLIES)
        finally:
            self.peer.close(ConnectionResetError())
        return ExitStatus.DONE

    def _send(self, message: bytes) -> None:
        self._terminal.out_bytes(message + b"\n")
        self._mark()
        self._terminal.send()

    def _mark(self) -> None:
        self._terminal.bookmark = msgspec.json.encode(self.peer.open_requests).decode()


async def serve_mcp(terminal: Terminal, toolbox: Toolbox) -> ExitStatus:
    stdio = Stdio(terminal)

    def notified(method: str, params: Any) -> None:
        match method, params:
            case "notifications/cancelled", {"requestId": int() | str() as request_id}:
                stdio.peer.cancel(request_id)

    return await stdio.serve(McpServer(toolbox).answer, notified)


async def serve_acp(invocation: Invocation, arguments: dict[str, Any]) -> ExitStatus:
    terminal, stdio = invocation.terminal, Stdio(invocation.terminal)
    agent = AcpAgent(
        invocation, stdio.peer, terminal.flush, arguments | {"env": terminal.hello.env}
    )
    return await stdio.serve(agent.answer, agent.notified)
