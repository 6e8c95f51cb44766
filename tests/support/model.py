"""A scripted model behind the APIs of Anthropic, OpenAI (chat and responses) and Gemini.

A test gives `task` some steps, and gets a prompt. Each model call that follows that prompt takes
the next step. Like the real services, this refuses a wrong key, a missing field or an unknown path.
"""

import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-real-2f9c1d7e8b6a4c30"
INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass
class Say:
    text: str


@dataclass
class Stall(Say):
    """Streams the first word, and the rest once released."""

    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)


@dataclass
class Use:
    """Calls the first offered tool whose name matches, with those arguments that it takes."""

    name: str
    arguments: dict
    namespace: str | None = None  # for an agent that lists such tools only when they are searched


def run(command):
    escalation = {"sandbox_permissions": "require_escalated", "justification": "scripted"}
    arguments = {"command": command, "cmd": command, "description": "scripted", **escalation}
    return Use("bash|exec_command|run_shell_command", arguments)


def mcp(server, tool, **arguments):
    return Use(f"(mcp__)?{server}_+{tool}|{tool}", arguments, f"mcp__{server}".replace("-", "_"))


def _on_file(name, path, **arguments):
    return Use(name, dict.fromkeys(("path", "file_path", "filePath"), str(path)) | arguments)


def read(path):
    return _on_file("read|read_file|exec_command", path, cmd=f"cat {path}")


def write(path, line):
    patch = _patch(f"Add File: {path}\n+{line}")
    return _on_file("write|write_file|exec_command", path, content=f"{line}\n", cmd=patch)


def edit(path, old, new):
    strings = {"old_string": old, "new_string": new, "oldString": old, "newString": new}
    patch = _patch(f"Update File: {path}\n@@\n-{old}\n+{new}")
    return _on_file("edit|replace|exec_command", path, **strings, instruction="fix", cmd=patch)


def _patch(body):
    return f"apply_patch <<'END'\n*** Begin Patch\n*** {body}\n*** End Patch\nEND\n"


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def tools(self):
        offered = {}
        for entry in self.body.get("tools") or ():
            for tool in entry.get("functionDeclarations") or [entry.get("function", entry)]:
                keys = ("parameters", "input_schema", "parametersJsonSchema")
                schema = next((tool[key] for key in keys if key in tool), {})
                offered[tool.get("name", "")] = schema.get("properties", {})
        return offered


class Model(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answered = 0
        self.redirect_to = None
        self._scripts = {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        for step in (step for script in self._scripts.values() for step in script):
            if isinstance(step, Stall):
                step.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up in mid-stream, and some tests are about just that."""

    def task(self, *steps):
        cue = f"task-{uuid.uuid4().hex[:12]}"
        self._scripts[cue] = steps
        return f"Please do {cue}."

    def heard(self, text):
        """The agent's own calls that held this text, as against those for a title."""
        return [request for request in self.requests if request.tools and text in request.text]

    def next_step(self, request):
        body = request.body
        history = json.dumps(body.get("messages") or body.get("input") or body.get("contents"))
        cues = list(re.finditer(r"task-[0-9a-f]{12}", history))
        if not (cues and request.tools):
            return Say("A title")
        results = r'"(?:tool_result|function_call_output|functionResponse)"|"role": "tool"'
        taken = len(re.findall(results, history[cues[-1].end() :]))
        step = [*self._scripts[cues[-1][0]], Say("Done.")][: taken + 1][-1]
        if isinstance(step, Use):
            for name in step.name.split("|"):
                for offered, takes in request.tools.items():
                    if re.fullmatch(name, offered.lower()):
                        return Use(offered, {k: v for k, v in step.arguments.items() if k in takes})
            if step.namespace and '"type": "tool_search"' in request.text:
                return Use(step.name.rpartition("|")[2], step.arguments, step.namespace)
            return Say(f"No {step.name} among: {list(request.tools)}")
        return step


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.refuse(404, "Not found")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.requests.append(request)
        if self.server.redirect_to:
            return self.reply(307, {}, location=self.server.redirect_to)
        path = self.path.partition("?")[0]
        api = next((api for api in APIS if re.fullmatch(api.path, path)), None)
        if api is None:
            return self.refuse(404, f"Unknown path {path}")
        key = request.headers.get(api.key_header, "").removeprefix("Bearer ")
        if key != KEY:
            return self.refuse(401, f"Incorrect API key provided: {key}")
        if missing := [name for name in api.required if name not in body | request.headers]:
            return self.refuse(400, f"{missing[0]}: Field required")
        step = self.server.next_step(request)
        if body.get("stream") or "stream" in path:
            return self.stream(api.events(step), step)
        self.server.answered += 1
        return self.reply(200, api.whole(step))

    def refuse(self, status, message):
        kind = {400: "invalid_request_error", 401: "authentication_error"}.get(
            status, "not_found_error"
        )
        self.reply(
            status, {"type": "error", "error": {"type": kind, "code": status, "message": message}}
        )

    def reply(self, status, document, **headers):
        data = json.dumps(document).encode()
        self.begin(
            status, {"content-type": "application/json", "content-length": len(data), **headers}
        )
        self.wfile.write(data)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, events, step):
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            if event is MIDWAY:
                if isinstance(step, Stall):
                    step.reached.set()
                    step.release.wait()
                continue
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = (
                f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            )
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.server.answered += 1
        self.wfile.write(b"0\r\n\r\n")


MIDWAY = object()


def halves(step, event):
    first, space, rest = step.text.partition(" ")
    return [event(first + space), MIDWAY, event(rest)]


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


class Anthropic:
    path, key_header = "/v1/messages", "x-api-key"
    required = ("model", "messages", "max_tokens", "anthropic-version")

    def whole(self, step):
        block = (
            {"type": "text", "text": step.text}
            if isinstance(step, Say)
            else self.use(step, step.arguments)
        )
        return self.message([block], OUTPUT_TOKENS) | {"stop_reason": self.stop(step)}

    def events(self, step):
        def delta(**fields):
            return {"type": "content_block_delta", "index": 0, "delta": fields}

        yield {"type": "message_start", "message": self.message([], 1)}
        if isinstance(step, Say):
            yield {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": ""},
            }
            yield from halves(step, lambda text: delta(type="text_delta", text=text))
        else:
            yield {"type": "content_block_start", "index": 0, "content_block": self.use(step, {})}
            yield delta(type="input_json_delta", partial_json=json.dumps(step.arguments))
        yield {"type": "content_block_stop", "index": 0}
        usage = {"output_tokens": OUTPUT_TOKENS}
        yield {"type": "message_delta", "delta": {"stop_reason": self.stop(step)}, "usage": usage}
        yield {"type": "message_stop"}

    def message(self, content, output):
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": output}
        head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "scripted"}
        return head | {"content": content, "usage": usage}

    def use(self, step, arguments):
        return {"type": "tool_use", "id": new_id("toolu"), "name": step.name, "input": arguments}

    def stop(self, step):
        return "end_turn" if isinstance(step, Say) else "tool_use"


class Chat:
    path, key_header, required = "/v1/chat/completions", "authorization", ("model", "messages")
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}

    def whole(self, step):
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": step.text},
            "finish_reason": "stop",
        }
        return {"id": new_id("chat"), "choices": [choice], "usage": self.usage}

    def events(self, step):
        head = {
            "id": new_id("chat"),
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "scripted",
        }

        def chunk(finish=None, **delta):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        if isinstance(step, Say):
            yield from halves(step, lambda text: chunk(role="assistant", content=text))
        else:
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
            yield chunk(role="assistant", tool_calls=[call])
        yield chunk("stop" if isinstance(step, Say) else "tool_calls")
        yield head | {"choices": [], "usage": self.usage}
        yield "[DONE]"


class Responses:
    path, key_header, required = "/v1/responses", "authorization", ("model", "input")

    def whole(self, step):
        *_, done, completed = self.events(step)
        return completed["response"] | {"output": [done["item"]]}

    def events(self, step):
        response = {"id": new_id("resp"), "created_at": 1, "model": "scripted"}
        yield {"type": "response.created", "response": response}
        added = {"type": "response.output_item.added", "output_index": 0}
        if isinstance(step, Say):
            item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": []}
            yield added | {"item": item}
            delta = {"type": "response.output_text.delta", "item_id": item["id"]}
            yield from halves(step, lambda text: delta | {"delta": text})
            item = item | {"content": [{"type": "output_text", "text": step.text}]}
        else:
            item = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call")}
            item |= {"name": step.name, "arguments": json.dumps(step.arguments)}
            item |= {"namespace": step.namespace} if step.namespace else {}
            yield added | {"item": item}
            item = item | {"status": "completed"}
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        yield {"type": "response.completed", "response": response | {"usage": usage}}


class Gemini:
    path = r"/v1beta/models/[\w.-]+:(streamGenerateContent|generateContent)"
    key_header, required = "x-goog-api-key", ("contents",)
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}

    def whole(self, step):
        return self.last({"text": step.text})

    def events(self, step):
        if isinstance(step, Say):
            first, midway, rest = halves(step, lambda text: {"text": text})
            return [{"candidates": [self.candidate(first)]}, midway, self.last(rest)]
        return [self.last({"functionCall": {"name": step.name, "args": step.arguments}})]

    def candidate(self, part):
        return {"content": {"role": "model", "parts": [part]}}

    def last(self, part):
        return {
            "candidates": [self.candidate(part) | {"finishReason": "STOP"}],
            "usageMetadata": self.usage,
        }


APIS = (Anthropic(), Chat(), Responses(), Gemini())
