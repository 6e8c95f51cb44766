"""What Kiteline offers as MCP tools: a manager's operations, or the tools of another server."""

import functools
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from kiteline.agents.catalog import Catalog
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.jsonrpc import INVALID_PARAMS, RpcError
from kiteline.kernel.operations import Client, Handler, declaration
from kiteline.kernel.roles import Role
from kiteline.mcp.browsing import Browsing, Definitions
from kiteline.mcp.calling import Calling
from kiteline.mcp.choosing import Selection
from kiteline.mcp.exchanges import Exchanges
from kiteline.tasks.control import Control
from kiteline.tasks.interactions import Interactions
from kiteline.tasks.review import Review
from kiteline.tasks.submission import Submission, default_key
from kiteline.tasks.watching import Watching

TOOLS: dict[str, Handler] = {
    "delegate": Submission.submit,
    "watch": Watching.outcome,
    "respond": Interactions.respond,
    "steer": Control.steer,
    "abort": Control.abort,
    "report": Watching.report,
    "diff": Review.diff,
    "accept": Review.accept,
    "discard": Review.discard,
    "undo": Review.undo,
    "list": Watching.list_conversations,
    "agents": Catalog.list_agents,
}

_SUPPLIED_HERE = ("env", "defaultCwd", "unattended", "sandbox")
_INSTRUCTIONS = (
    "Hand a task to a sandboxed coding agent with `delegate`, giving a scope and checks. Call "
    "`watch` until the turn has ended, and `respond` to what it waits for. Trust the verdict, "
    "files and checks, which the hub found itself, over the worker's text."
)


class ManagerTools:
    def __init__(
        self, client: Client, folder: str | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        """On stdio it has the folder and the variables of the shell that started it."""
        self._client = Client(client.kernel, client.caller.as_manager())
        self._folder = folder
        self._env = env

    async def instructions(self) -> str:
        return _INSTRUCTIONS

    async def tools(self) -> list[Any]:
        caller = self._client.caller
        return [
            _describe(name)
            for name, method in TOOLS.items()
            if caller.has(declaration(method).role)
        ]

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if name not in TOOLS:
            raise RpcError(INVALID_PARAMS, f"There is no tool {name}")
        declared = declaration(TOOLS[name])
        params = self._complete(declared.params.__struct_encode_fields__, arguments)
        result = await self._client.kernel.call(self._client.caller, declared.name, params)
        return {"content": [{"type": "text", "text": msgspec.json.encode(result).decode()}]}

    def _complete(self, takes: tuple[str, ...], arguments: dict[str, Any]) -> dict[str, Any]:
        if refused := arguments.keys() & _SUPPLIED_HERE:
            raise KitelineError(
                Code.BAD_PARAMS, f"A tool takes no {min(refused)}.", "Leave it out."
            )
        params = {name: value for name, value in arguments.items() if value is not None}
        folder = self._folder
        if isinstance(cwd := params.get("cwd"), str) and "\0" not in cwd:
            folder = params["cwd"] = os.path.join(folder or "", cwd)
        supplied = {
            "env": self._env,
            "defaultCwd": self._folder,
            "conversationKey": folder and default_key(folder),
        }
        return {name: value for name, value in supplied.items() if name in takes and value} | params


@functools.cache
def _describe(name: str) -> dict[str, Any]:
    declared = declaration(TOOLS[name])
    _, components = msgspec.json.schema_components([declared.params])
    [schema] = components.values()
    properties = {
        # Null is the same as absent, and saying so would only cost the manager tokens.
        parameter: {
            k: v for k, v in form.get("anyOf", [form])[0].items() if k not in ("pattern", "default")
        }
        for parameter, form in schema["properties"].items()
        if parameter not in _SUPPLIED_HERE
    }
    required = [parameter for parameter in schema["required"] if parameter != "conversationKey"]
    return {
        "name": name,
        "description": " ".join(declared.description.split()),
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": declared.role is Role.VIEWER},
    }


class ServerTools:
    """A server that the hub knows, for a client that is not to have its credentials."""

    def __init__(self, client: Client, server: Selection, definitions: Definitions) -> None:
        self._client = client
        self._server = server
        self._definitions = definitions

    async def instructions(self) -> str | None:
        return self._definitions.instructions

    async def tools(self) -> list[Any]:
        with suppress(KitelineError):  # Between its turns, a worker is told nothing new.
            self._definitions = await self._client.call(Browsing.definitions, server=self._server)
        return self._definitions.tools

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        call = self._client.call
        step = await call(
            Calling.call, server=self._server, tool=name, arguments=arguments, discreet=True
        )
        while step.result is None:
            decision = "cancel" if step.inquiry else None  # A worker's go to whoever supervises it.
            step = await call(Exchanges.proceed, id=step.id, decision=decision)
        return step.result
