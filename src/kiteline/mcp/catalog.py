"""A server's tools as they were last fetched. Only `refresh` changes it."""

import difflib
import functools
import hashlib
import re
from pathlib import Path
from typing import Any, Literal

import msgspec

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.shapes import DAY, Shape, now
from kiteline.kernel.wording import say
from kiteline.mcp import naming, servers
from kiteline.mcp.protocol import Greeting, Listed

STALE_DAYS = 7


class Tool(Shape, frozen=True):
    command: str
    name: str
    description: str
    schema_hash: str  # of all that the server says of it
    definition: msgspec.Raw

    def decoded(self) -> dict[str, Any]:
        return msgspec.json.decode(self.definition, type=dict[str, Any])


class Catalog(Shape, frozen=True):
    format: Literal[1]
    address: str  # a digest, as an address may hold a key
    refreshed_at: int
    timeout_ms: int
    schema_hash: str
    greeting: Greeting
    tools: list[Tool]

    @property
    def is_stale(self) -> bool:
        return now() - self.refreshed_at > STALE_DAYS * DAY

    def find(self, wanted: str, command: str) -> Tool:
        """By its own name or its command, or else by any spelling that leaves no doubt."""
        for tool in self.tools:
            if wanted in (tool.name, tool.command):
                return tool
        loose = naming.loosely(wanted)
        alike = [tool for tool in self.tools if naming.loosely(tool.name) == loose]
        if len(alike) == 1:
            return alike[0]
        close = [tool.command for tool in alike] or difflib.get_close_matches(
            wanted[:200], [tool.command for tool in self.tools]
        )
        remedy = say(
            "See `{command} tools list`, or run `{command} refresh` if it is new.", command=command
        )
        raise KitelineError(
            Code.NOT_FOUND,
            say("There is no tool {name!r} in the catalog.", name=wanted[:200]),
            say("Did you mean {names}?", names=", ".join(close)) + f" {remedy}"
            if close
            else remedy,
        )


class Changes(Shape, frozen=True):
    """By command."""

    added: list[str]
    removed: list[str]
    changed: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


def build(listed: Listed, address: str, timeout_ms: int) -> Catalog:
    definitions = {item["name"]: item for item in listed.items}
    commands = naming.assign(definitions, "tool")
    tools = [
        Tool(
            commands[name],
            name,
            str(definition.get("description") or definition.get("title") or ""),
            digest(definition),
            msgspec.Raw(msgspec.json.encode(definition)),
        )
        for name, definition in definitions.items()
    ]
    whole = digest(sorted(tool.schema_hash for tool in tools))
    return Catalog(1, address, now(), timeout_ms, whole, listed.greeting, tools)


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def compare(before: Catalog | None, after: Catalog) -> Changes:
    old = {tool.command: tool.schema_hash for tool in before.tools} if before else {}
    new = {tool.command: tool.schema_hash for tool in after.tools}
    return Changes(
        added=[command for command in new if command not in old],
        removed=[command for command in old if command not in new],
        changed=[command for command in new if old.get(command, new[command]) != new[command]],
    )


def relevance(tool: Tool, query: str) -> int:
    """0 unless every word is there. One in the name counts for most."""
    name, description = tool.command.casefold(), tool.description.casefold()
    words = re.findall(r"[^\W_]+", naming.kebab(query))
    scores = [3 * (word in name) + (word in description) for word in words]
    return sum(scores) if all(scores) else 0


def load(file: Path) -> Catalog | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return _load(file, (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=8)
def _load(file: Path, version: object) -> Catalog | None:
    return servers.read(file, Catalog, say("`refresh` makes it anew."))


def save(file: Path, catalog: Catalog) -> None:
    servers.write(file, msgspec.json.encode(catalog))
    _load.cache_clear()
