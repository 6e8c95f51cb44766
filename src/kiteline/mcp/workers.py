"""What this feature needs to know of turns, for the calls that come from a sandbox."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.roles import Caller, Role
from kiteline.mcp.choosing import Chosen, Outlook, Which
from kiteline.mcp.link import Listener
from kiteline.mcp.protocol import Target

Send = Callable[[Listener], Awaitable[dict[str, Any]]]


class Turns(Protocol):
    async def servers_of(self, agent: Caller) -> dict[str, Target]:
        """Those that are granted to its running turn, by name."""

    async def oversee(
        self, agent: Caller, tool: str, arguments: dict[str, Any], send: Send
    ) -> dict[str, Any]:
        """Send the call if it is approved, and put it on the turn's record."""


async def choose(turns: Turns, caller: Caller, which: Which) -> tuple[Chosen, Target | None]:
    """For a worker, no server exists but those granted to it, and each comes with its target."""
    outlook = Outlook.of(caller, which)
    if caller.role is not Role.AGENT:
        return outlook.choose(), None
    granted = await turns.servers_of(caller)
    name = outlook.wanted or next(iter(granted) if len(granted) == 1 else iter(()), None)
    if name in granted:
        return outlook.named(name), granted[name]
    raise KitelineError(
        Code.FORBIDDEN if name or not granted else Code.BAD_PARAMS,
        f"The MCP servers granted to this turn are: {', '.join(granted) or 'none'}.",
        "Pick one with --server NAME. Whoever gives the task grants another with --mcp NAME.",
    )


async def every(turns: Turns, caller: Caller, which: Which) -> list[Chosen]:
    outlook = Outlook.of(caller, which)
    names = await turns.servers_of(caller) if caller.role is Role.AGENT else outlook.names()
    return [outlook.named(name) for name in names]
