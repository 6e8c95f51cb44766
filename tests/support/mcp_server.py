"""An MCP server of revision 2025-11-25, with whatever tools a test gives it. Standard library only.

On HTTP it is as strict as a server may be: one session, one call at a time, and the headers that
the specification requires. `python mcp_server.py FILE` serves the tools in FILE on stdio.
"""

import json
import os
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VERSION = "2025-11-25"
PAGE = 50


def tool(name, /, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": f"The tool {name}.", "inputSchema": schema}


def text(value):
    words = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {"content": [{"type": "text", "text": words}]}


STANDARD = [
    tool("echo", message={"type": "string"}),
    tool("reply", result={"type": "object"}),
    tool("big", size={"type": "integer"}),
    tool("wait", seconds={"type": "number"}),
    *map(tool, ("pid", "environment", "detach", "die", "refuse", "ask", "stall")),
    tool("literal", json={"type": "string"}),
]


class Refusal(Exception):
    """A JSON-RPC error: its code and its message."""


class Logic:
    """A tool with no behaviour of its own returns its name and the arguments that it got."""

    def __init__(self, tools):
        self.tools = tools
        self.calls = []

    def answer(self, message):
        match message.get("params"):
            case {"name": "literal", "arguments": {"json": result}}:
                return (
                    f'{{"jsonrpc": "2.0", "id": {json.dumps(message["id"])}, "result": {result}}}'
                )
            case {
                "name": "stall",
                "_meta": {"progressToken": token},
            }:  # On stdio: it never answers.
                progress = {"progressToken": token, "progress": float("nan")}
                return json.dumps(
                    {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
                )
        try:
            outcome = {"result": self._result(message["method"], message.get("params", {}))}
        except Refusal as refusal:
            outcome = {"error": dict(zip(("code", "message"), refusal.args, strict=True))}
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})

    def _result(self, method, params):
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "fake", "version": "1"}}
            return {"protocolVersion": VERSION, **about}
        if method == "ping":
            return {}
        if method == "tools/list":
            # The first cursor is empty, which is not the same as none.
            start = int(params["cursor"] or PAGE) if "cursor" in params else 0
            end = start + PAGE
            more = {"nextCursor": str(end) if start else ""} if self.tools[end:] else {}
            return {"tools": self.tools[start:end], **more}
        if method != "tools/call":
            raise Refusal(-32601, "Method not found")
        if params["name"] not in [known["name"] for known in self.tools]:
            raise Refusal(-32602, f"Unknown tool: {params['name']}")
        self.calls.append((params["name"], params["arguments"]))
        return self.call(params["name"], params["arguments"])

    def call(self, name, arguments):
        match name:
            case "reply":
                return arguments["result"]
            case "big":
                return text("x" * arguments["size"])
            case "wait":
                time.sleep(arguments["seconds"])
            case "pid":
                return text(os.getpid())
            case "environment":
                return text(dict(os.environ, argv=sys.argv))
            case "detach":
                subprocess.run("setsid sleep 987 >/dev/null 2>&1 &", shell=True, check=True)
            case "die":
                print("out of patience", file=sys.stderr, flush=True)
                os._exit(1)
            case "refuse":
                raise Refusal(-32000, "Not today")
            case "ask":  # On stdio. It quotes its key, as a careless server might.
                schema = {
                    "type": "object",
                    "properties": {"count": {"type": "integer", "maximum": 8}},
                }
                form = {
                    "message": f"How many for {os.environ.get('TOKEN')}?",
                    "requestedSchema": schema,
                }
                _say({"id": "q", "method": "elicitation/create", "params": form})
                return text(next(m for m in map(json.loads, sys.stdin) if m.get("id") == "q"))
        return text({"tool": name, "arguments": arguments})


class Server(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, logic, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.logic = logic
        self.required_headers = {}
        self.unknown_session_status = 404
        self.session = None
        self.requests = []  # of each, its JSON-RPC method and its headers
        self.clashes = 0
        self.busy = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that has timed out hangs up."""

    def count(self, method):
        return sum(seen == method for seen, _ in self.requests)

    def route(self, handler, body):
        """The status, the headers and the body of the response."""
        if handler.path.partition("?")[0] != "/mcp":
            return 404, {}, "Not found"
        headers = handler.headers
        message = json.loads(body) if handler.command == "POST" else {}
        self.requests.append((message.get("method", handler.command), headers))
        return self.challenge(headers) or self._serve(handler.command, headers, message)

    def challenge(self, headers):
        for name, value in self.required_headers.items():
            if headers.get(name) != value:  # It quotes what it got, as some servers do.
                return 401, {}, _error(f"Bad key: {headers.get(name)}")
        return None

    def _serve(self, verb, headers, message):
        if verb == "GET":
            return 405, {}, ""
        if verb == "POST" and "text/event-stream" not in headers.get("Accept", ""):
            return 406, {}, _error("Accept JSON and event streams")
        if message.get("method") == "initialize":
            if self.session:
                self.clashes += 1
                return 409, {}, _error("Another client has the session")
            self.session = uuid.uuid4().hex
            return 200, {"Mcp-Session-Id": self.session}, self.logic.answer(message)
        if "Mcp-Session-Id" not in headers or headers["MCP-Protocol-Version"] != VERSION:
            return 400, {}, _error("No session, or another version")
        if headers["Mcp-Session-Id"] != self.session:
            return self.unknown_session_status, {}, _error("Unknown session")
        if verb == "DELETE":
            self.session = None
            return 200, {}, ""
        if "id" not in message:
            return 202, {}, ""
        if not self.busy.acquire(blocking=False):
            self.clashes += 1
            return 409, {}, _error("Another call is running")
        try:
            return 200, {}, self.logic.answer(message)
        finally:
            self.busy.release()


def _say(members):
    print(json.dumps({"jsonrpc": "2.0", **members}), flush=True)


def _error(message):
    return json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, reply = self.server.route(self, body)
        data = reply.encode()
        self.send_response(status)
        standard = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (standard | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_DELETE = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


def main():
    """A second argument says how it takes a probe: it `exits`, is `silent`, or answers `null`."""
    logic = Logic(json.loads(Path(sys.argv[1]).read_text()))
    print("A banner that is no JSON", flush=True)
    for message in map(json.loads, sys.stdin):
        manner = sys.argv[2:3] if message.get("method") == "server/discover" else []
        if manner == ["exits"]:
            sys.exit(1)
        if "id" in message and manner != ["silent"]:
            print(_error("What?") if manner == ["null"] else logic.answer(message), flush=True)


if __name__ == "__main__":
    main()
