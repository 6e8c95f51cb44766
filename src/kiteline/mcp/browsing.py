"""Reading the local catalogs. Nothing here connects to a server."""

from typing import Annotated, Any

from msgspec import Meta

from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.kernel.wording import say
from kiteline.mcp import catalog, workers
from kiteline.mcp.catalog import STALE_DAYS, Catalog, Tool
from kiteline.mcp.choosing import Chosen, Outlook, Which
from kiteline.mcp.flags import Flag, Parameters
from kiteline.mcp.workers import Turns


class Artifact(Shape, frozen=True):
    """The state of a catalog."""

    schema_hash: str
    refreshed_at: int
    stale: bool
    tool_count: int
    protocol_version: str
    timeout_ms: int
    current_timeout_matches: bool
    current_endpoint_matches: bool
    hint: str | None = None

    @classmethod
    def of(cls, chosen: Chosen, known: Catalog) -> "Artifact":
        same_address, hint = known.address == chosen.address, None
        if known.is_stale:
            hint = say("The catalog is more than {days} days old.", days=STALE_DAYS)
        elif not same_address:
            hint = say("The catalog was fetched from another address.")
        return cls(
            known.schema_hash,
            known.refreshed_at,
            known.is_stale,
            len(known.tools),
            known.greeting.protocol_version,
            known.timeout_ms,
            known.timeout_ms == chosen.timeout_ms,
            same_address,
            hint and f"{hint} {say('Run `{command} refresh`.', command=chosen.command)}",
        )


class Entry(Shape, frozen=True):
    command: str
    name: str
    description: str
    schema_hash: str
    auto_approved: bool  # Only a mark: it is never sent, and approves nothing.
    server: str | None = None  # in a search


class Details(Entry, frozen=True, kw_only=True):
    input_schema: Any
    flags: list[Flag]
    title: Any = None
    output_schema: Any = None
    annotations: Any = None


class Listing(Shape, frozen=True):
    server: str
    artifact: Artifact
    tools: list[Entry]


class Shown(Shape, frozen=True):
    server: str
    artifact: Artifact
    tool: Details


class Found(Shape, frozen=True):
    tools: list[Entry]


class Definitions(Shape, frozen=True):
    server: str
    instructions: str | None
    tools: list[Any]


class Browsing:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns

    @operation("mcp.tools", Role.VIEWER, for_agents=True)
    async def list_tools(self, caller: Caller, *, server: Which = None) -> Listing:
        """List a server's tools, from its catalog."""
        chosen, _ = await workers.choose(self._turns, caller, server)
        known = chosen.catalog()
        return Listing(chosen.name, Artifact.of(chosen, known), _entries(chosen, known.tools))

    @operation("mcp.tool", Role.VIEWER, for_agents=True)
    async def show_tool(self, caller: Caller, *, tool: str, server: Which = None) -> Shown:
        """Show one tool of the catalog, with its schema and its flags."""
        chosen, _ = await workers.choose(self._turns, caller, server)
        known = chosen.catalog()
        found = known.find(tool, chosen.command)
        [entry], definition = _entries(chosen, [found]), found.decoded()
        details = Details(
            entry.command,
            entry.name,
            entry.description,
            entry.schema_hash,
            entry.auto_approved,
            input_schema=definition.get("inputSchema"),
            flags=Parameters(definition.get("inputSchema")).describe(),
            title=definition.get("title"),
            output_schema=definition.get("outputSchema"),
            annotations=definition.get("annotations"),
        )
        return Shown(chosen.name, Artifact.of(chosen, known), details)

    @operation("mcp.definitions", Role.VIEWER, for_agents=True)
    async def definitions(self, caller: Caller, *, server: Which = None) -> Definitions:
        """Give a catalog's tools as their server defined them."""
        chosen, _ = await workers.choose(self._turns, caller, server)
        known = chosen.catalog()
        tools = [tool.definition for tool in known.tools]
        return Definitions(chosen.name, known.greeting.instructions, tools)

    @operation("mcp.search", Role.VIEWER, for_agents=True)
    async def search(
        self, caller: Caller, *, query: Annotated[str, Meta(max_length=1000)], server: Which = None
    ) -> Found:
        """Find tools by the words in their names and descriptions, in one catalog or in all."""
        every = await workers.every(self._turns, caller, server)
        if Outlook.of(caller, server).wanted or len(every) < 2:
            every = [(await workers.choose(self._turns, caller, server))[0]]
        ranked: list[tuple[int, Entry]] = []
        for chosen in every:
            if known := chosen.catalog_if_any() if every[1:] else chosen.catalog():
                scores = {
                    t.name: score for t in known.tools if (score := catalog.relevance(t, query))
                }
                hits = _entries(chosen, [t for t in known.tools if t.name in scores], chosen.name)
                ranked += [(scores[entry.name], entry) for entry in hits]
        return Found([entry for _, entry in sorted(ranked, key=lambda pair: -pair[0])])


def _entries(chosen: Chosen, tools: list[Tool], server: str | None = None) -> list[Entry]:
    stated = chosen.outlook.overrides.auto_approve
    marked = set(chosen.server.auto_approve if stated is None else stated)
    return [
        Entry(
            t.command,
            t.name,
            t.description,
            t.schema_hash,
            t.name in marked or t.command in marked,
            server,
        )
        for t in tools
    ]
