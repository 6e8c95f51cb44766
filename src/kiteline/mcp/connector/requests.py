"""Sending an order through the SDK, and getting the result as the server wrote it.

The SDK's models would drop fields that they do not know, add defaults, and refuse a whole result
for one odd block. So a result leaves the SDK as it comes off the wire, before they see it.
"""

from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from mcp.client import Client, MCPMessage, SendNext
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map
from mcp_types import METHOD_NOT_FOUND
from pydantic import ValidationError

from kiteline.mcp.connector import verbatim
from kiteline.mcp.connector.job import Job
from kiteline.mcp.protocol import Failed, Failure, Greeting, Listed

_MAX_ITEMS = 100_000
_MAX_PAGES = 10_000


class _Arrived(Exception):
    """Carries a result out past the SDK's models."""


async def send(client: Client, job: Job, greeting: Greeting) -> Any:
    order, params = job.order, job.order.params
    if order.method.endswith("/list"):
        return Listed(await _list(client, job, greeting), greeting)
    if order.method == "resources/read":
        return await _raw(client.read_resource(**params))
    if order.method == "prompts/get":
        return await _raw(client.get_prompt(**params))
    if greeting.way == "stateless" and order.schema and x_mcp_header_map(order.schema):
        # The SDK mirrors arguments in headers only for tools that it has seen in a list.
        job.reciting = True
        with suppress(ValidationError):
            await client.list_tools()
    return await _raw(client.call_tool(**params, progress_callback=job.report))


async def intercept(job: Job, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    if job.reciting:
        job.reciting = False
        tool = {"name": job.order.params["name"], "inputSchema": job.order.schema}
        return {"tools": [tool], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    reply = await call_next(message)
    if message.method == job.order.method:
        job.was_answered = True
        if reply.get("resultType") != "input_required":
            raise _Arrived(reply.get(verbatim.KEY, reply))
    return reply


async def _raw(request: Awaitable[object]) -> Any:
    try:
        await request
    except _Arrived as arrived:
        return arrived.args[0]
    return {}


async def _list(client: Client, job: Job, greeting: Greeting) -> list[dict[str, Any]]:
    offered = client.server_capabilities
    fetch, key, capability = {
        "tools/list": (client.list_tools, "tools", offered.tools),
        "prompts/list": (client.list_prompts, "prompts", offered.prompts),
        "resources/list": (client.list_resources, "resources", offered.resources),
        "resources/templates/list": (client.list_resource_templates, "resourceTemplates", None),
    }[job.order.method]
    items: list[dict[str, Any]] = []
    cursor: str | None = None
    for _ in range(_MAX_PAGES):
        try:
            page = await _raw(fetch(cursor=cursor))
        except MCPError as error:
            if error.code == METHOD_NOT_FOUND and capability is None and not items:
                return []
            raise
        if not (isinstance(page, dict) and isinstance(page.get(key), list)):
            raise Failed(Failure("refused", f"Its answer to {job.order.method} has no {key}"))
        items += [item for item in page[key] if _is_usable(item, greeting)]
        if not isinstance(cursor := page.get("nextCursor"), str):
            return items
        if len(items) > _MAX_ITEMS:
            break
    raise Failed(Failure("refused", f"Its {key} run past {_MAX_ITEMS:,}, or {_MAX_PAGES:,} pages"))


def _is_usable(item: Any, greeting: Greeting) -> bool:
    if not (isinstance(item, dict) and isinstance(item.get("name"), str)):
        return False
    return greeting.way != "stateless" or not find_invalid_x_mcp_header(item.get("inputSchema"))
