"""A provider whose answers a test dictates. Unless told, it uses all the output that it may."""

import json
import threading
from http.server import ThreadingHTTPServer

from tests.support.model import KEY, Handler

BREAK = object()  # the connection, in mid-stream
GATE = object()  # It waits there until `go` is set.


def chunk(text):
    return {"choices": [{"index": 0, "delta": {"content": text}}]}


def usage(prompt, completion, **more):
    return {
        "choices": [],
        "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more},
    }


class Provider(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answering)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.status, self.script = 200, None
        self.go = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.go.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """The hub is killed in mid-call."""


class Answering(Handler):
    disable_nagle_algorithm = True

    def do_POST(self):  # noqa: N802
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        if KEY not in (self.headers["x-api-key"], (self.headers["authorization"] or "")[7:]):
            return self.refuse(401, "Incorrect API key")
        server.requests.append(body)
        if server.status != 200:
            return self.refuse(server.status, "It failed.")
        most = body.get("max_tokens") or body.get("max_completion_tokens")
        script = server.script or [usage(1, most * body.get("n", 1))]
        if not body.get("stream"):
            if GATE in script:
                server.go.wait()
            return self.reply(200, script[-1])
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        wants_usage = "messages" in self.path or body.get("stream_options", {}).get("include_usage")
        for event in script:
            if event is BREAK:
                self.close_connection = True
                return None
            if event is GATE:
                server.go.wait()
            elif wants_usage or "usage" not in event:
                data = (
                    f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
                )
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        return self.wfile.write(b"0\r\n\r\n")
