"""`bulk_server.py PORT COUNT`: an MCP server on HTTP with that many tools, that takes no time."""

import functools
import json
import sys

from aiohttp import web

PARAMETERS = {
    f"field_{number}": {"type": "string", "description": f"The field {number} of the record."}
    for number in range(8)
}
TOOLS = [
    {
        "name": f"tool_{number}",
        "description": f"Looks up records of the kind {number}. " * 5,
        "inputSchema": {"type": "object", "properties": PARAMETERS | {"size": {"type": "integer"}}},
    }
    for number in range(int(sys.argv[2]))
]


@functools.cache
def result(method, size):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bulk", "version": "1"}}
        return json.dumps({"protocolVersion": "2025-11-25", **about})
    text = ("A line of a long report, " * 4)[:99] + "\n"
    content = [{"type": "text", "text": text * (size // 100) or "done"}]
    return json.dumps({"tools": TOOLS} if method == "tools/list" else {"content": content})


async def answer(request):
    message = await request.json()
    if "id" not in message:
        return web.Response(status=202)
    if message["method"] not in ("initialize", "tools/list", "tools/call"):
        error = {"code": -32601, "message": "Method not found"}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "error": error})
    size = message.get("params", {}).get("arguments", {}).get("size", 0)
    head = json.dumps({"jsonrpc": "2.0", "id": message["id"]})[:-1]
    event = f'event: message\ndata: {head}, "result": {result(message["method"], size)}}}\n\n'
    return web.Response(text=event, content_type="text/event-stream")


application = web.Application()
application.router.add_post("/mcp", answer)
web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]), print=None)
