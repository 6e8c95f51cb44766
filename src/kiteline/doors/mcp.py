"""Kiteline as an MCP server, of any toolbox.

Tools alone take so little of the protocol that the official SDK, at 60 MB, would not earn its place
in the hub. The tests hold this against the official client, in both eras of the protocol.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import msgspec
from aiohttp import web

from kiteline import __version__
from kiteline.access.tokens import Access
from kiteline.doors import admission
from kiteline.doors.toolboxes import ManagerTools
from kiteline.kernel import jsonrpc
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, RpcError
from kiteline.kernel.operations import Client, Kernel

_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_STATELESS = "2026-07-28"
_META = "io.modelcontextprotocol/"
_HEADER_MISMATCH, _UNSUPPORTED_VERSION = -32020, -32022
_IDENTITY = {"name": "kiteline", "version": __version__}


class Toolbox(Protocol):
    async def instructions(self) -> str | None: ...
    async def tools(self) -> list[Any]: ...
    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]: ...


class McpServer:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox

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
                return {"protocolVersion": agreed, "serverInfo": _IDENTITY, **await self._about()}
            case "ping":
                return {}
            case "server/discover":
                result = {
                    "supportedVersions": [_STATELESS, *_WITH_HANDSHAKE],
                    **await self._about(),
                    **cacheable,
                }
            case "tools/list":
                result = {"tools": await self._toolbox.tools(), **cacheable}
            case "tools/call":
                result = await self._call(params.get("name"), params.get("arguments") or {})
            case _:
                raise RpcError(METHOD_NOT_FOUND, "Method not found")
        stateless = {"resultType": "complete", "_meta": {f"{_META}serverInfo": _IDENTITY}}
        return result | stateless if version == _STATELESS else result

    async def _about(self) -> dict[str, Any]:
        instructions = await self._toolbox.instructions()
        return {"capabilities": {"tools": {}}} | (
            {"instructions": instructions} if instructions else {}
        )

    async def _call(self, name: Any, arguments: Any) -> dict[str, Any]:
        if not (isinstance(name, str) and isinstance(arguments, dict)):
            raise RpcError(INVALID_PARAMS, "A call takes a tool's name, and an object of arguments")
        try:
            return await self._toolbox.call(name, arguments)
        except KitelineError as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}


def _version_in(params: dict[str, Any]) -> Any:
    meta = params.get("_meta")
    return meta.get(f"{_META}protocolVersion") if isinstance(meta, dict) else None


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
            result = await McpServer(ManagerTools(Client(self._kernel, caller))).answer(
                message.method, params
            )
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
