"""Sending an order through the SDK, and getting the result as the server wrote it.

The SDK's models would drop fields that they do not know, add defaults, and refuse a whole result
for one odd block. So each reply is kept as it comes off the wire, before they see it.
"""

from contextlib import suppress
from typing import Any

from mcp.client import Client, MCPMessage, SendNext
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map
from mcp_types import METHOD_NOT_FOUND
from pydantic import ValidationError

from kiteline.mcp.connector.job import Failed, Job
from kiteline.mcp.protocol import Failure, Greeting, Listed

_MAX_ITEMS = 100_000
_MAX_PAGES = 10_000


async def send(client: Client, job: Job, greeting: Greeting) -> Any:
    order, params = job.order, job.order.params
    if order.method.endswith("/list"):
        return Listed(await _list(client, job, greeting), greeting)
    if greeting.way == "stateless" and order.schema and x_mcp_header_map(order.schema):
        # The SDK mirrors arguments in headers only for tools that it has seen in a list.
        job.reciting = True
        with suppress(ValidationError):
            await client.list_tools()
    try:
        if order.method == "tools/call":
            await client.call_tool(**params, progress_callback=job.report)
        elif order.method == "resources/read":
            await client.read_resource(**params)
        else:
            await client.get_prompt(**params)
    except ValidationError:
        if job.reply is None or job.reply.get("resultType", "complete") != "complete":
            raise
    return job.reply


async def intercept(job: Job, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    if job.reciting:
        job.reciting = False
        tool = {"name": job.order.params["name"], "inputSchema": job.order.schema}
        return {"tools": [tool], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    reply = await call_next(message)
    if message.method == job.order.method:
        job.reply = reply
    return reply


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
        job.reply = None
        try:
            with suppress(ValidationError):
                await fetch(cursor=cursor)
        except MCPError as error:
            if error.code == METHOD_NOT_FOUND and capability is None and not items:
                return []
            raise
        page: dict[str, Any] = job.reply or {}
        if not isinstance(page.get(key), list):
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
