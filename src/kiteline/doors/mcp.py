"""Kiteline as an MCP server: a manager's operations, as tools.

Tools alone take so little of the protocol that the official SDK, at 60 MB, would not earn its place
in the hub. The tests hold this against the official client, in both eras of the protocol.
"""

import functools
import os
from collections.abc import Mapping
from typing import Any

import msgspec
from aiohttp import web

from kiteline import __version__
from kiteline.access.tokens import Access
from kiteline.agents.catalog import Catalog
from kiteline.doors import admission
from kiteline.kernel import jsonrpc
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, RpcError
from kiteline.kernel.operations import Client, Handler, Kernel, declaration
from kiteline.kernel.roles import Role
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

_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_STATELESS = "2026-07-28"
_META = "io.modelcontextprotocol/"
_HEADER_MISMATCH, _UNSUPPORTED_VERSION = -32020, -32022
_SUPPLIED_HERE = ("env", "defaultCwd", "unattended", "sandbox")
_IDENTITY = {"name": "kiteline", "version": __version__}
_ABOUT = {
    "capabilities": {"tools": {}},
    "instructions": (
        "Hand a task to a sandboxed coding agent with `delegate`, giving a scope and checks. Call "
        "`watch` until the turn has ended, and `respond` to what it waits for. Trust the verdict, "
        "files and checks, which the hub found itself, over the worker's text."
    ),
}


class McpServer:
    def __init__(
        self, client: Client, folder: str | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        """On stdio it has the folder and the variables of the shell that started it."""
        self._client = Client(client.kernel, client.caller.as_manager())
        self._folder = folder
        self._env = env

    async def answer(self, method: str, params: Any) -> dict[str, Any]:
        params = params if isinstance(params, dict) else {}
        version = _version_in(params)
        if version not in (None, _STATELESS, *_WITH_HANDSHAKE):
            versions = {"supported": [_STATELESS, *_WITH_HANDSHAKE], "requested": version}
            raise RpcError(_UNSUPPORTED_VERSION, "Unsupported protocol version", versions)
        cacheable = {"ttlMs": 0, "cacheScope": "private"} if version == _STATELESS else {}
        result: dict[str, Any]
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                agreed = asked if asked in _WITH_HANDSHAKE else _WITH_HANDSHAKE[0]
                return {"protocolVersion": agreed, "serverInfo": _IDENTITY, **_ABOUT}
            case "ping":
                return {}
            case "server/discover":
                result = {
                    "supportedVersions": [_STATELESS, *_WITH_HANDSHAKE],
                    **_ABOUT,
                    **cacheable,
                }
            case "tools/list":
                offered = [
                    n for n, m in TOOLS.items() if self._client.caller.has(declaration(m).role)
                ]
                result = {"tools": list(map(_describe, offered)), **cacheable}
            case "tools/call":
                result = await self._call(params.get("name"), params.get("arguments") or {})
            case _:
                raise RpcError(METHOD_NOT_FOUND, "Method not found")
        stateless = {"resultType": "complete", "_meta": {f"{_META}serverInfo": _IDENTITY}}
        return result | stateless if version == _STATELESS else result

    async def _call(self, name: Any, arguments: Any) -> dict[str, Any]:
        if not (isinstance(name, str) and name in TOOLS and isinstance(arguments, dict)):
            raise RpcError(
                INVALID_PARAMS, f"There is no tool {name}, or its arguments are no object"
            )
        declared = declaration(TOOLS[name])
        try:
            params = self._complete(declared.params.__struct_encode_fields__, arguments)
            result = await self._client.kernel.call(self._client.caller, declared.name, params)
        except KitelineError as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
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


def _version_in(params: dict[str, Any]) -> Any:
    meta = params.get("_meta")
    return meta.get(f"{_META}protocolVersion") if isinstance(meta, dict) else None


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


class McpDoor:
    """Streamable HTTP, with no sessions: each request is one POST, and gets one JSON reply."""

    def __init__(self, kernel: Kernel, access: Access) -> None:
        self._kernel = kernel
        self._access = access

    async def serve(self, request: web.Request) -> web.Response:
        caller = await admission.authenticate(self._access, admission.token_of(request))
        message = jsonrpc.parse(await request.read())
        if message is None:
            return _reply(400, None, error=jsonrpc.UNREADABLE)
        if message.id is None or message.method is None:
            return web.Response(status=202)
        params = message.params if isinstance(message.params, dict) else {}
        stateless = _version_in(params) is not None
        try:
            if stateless:
                _check_headers(request.headers, message.method, params)
            result = await McpServer(Client(self._kernel, caller)).answer(message.method, params)
        except RpcError as error:
            status = 200 if not stateless else 404 if error.fault.code == METHOD_NOT_FOUND else 400
            return _reply(status, message.id, error=error.fault)
        return _reply(200, message.id, result=result)


def _check_headers(headers: Mapping[str, str], method: str, params: dict[str, Any]) -> None:
    expected = {"MCP-Protocol-Version": _version_in(params), "Mcp-Method": method}
    if method == "tools/call":
        expected["Mcp-Name"] = params.get("name")
    for name, value in expected.items():
        if headers.get(name) != value:
            raise RpcError(_HEADER_MISMATCH, f"The header {name} does not match the body")


def _reply(status: int, request_id: jsonrpc.Id | None, **members: object) -> web.Response:
    body = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **members})
    return web.Response(status=status, body=body, content_type="application/json")
