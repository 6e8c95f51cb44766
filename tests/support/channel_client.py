"""A client for the manager channel that behaves as the stock one is documented to, traps and all.

It sends nothing before `ready`, never looks at an event's key, answers every request that it is
pushed, ends at the first `final`, discards what a resume returns, and fails at any failure.
"""

import json
import uuid

from websockets.sync.client import connect


class Failure(Exception):
    pass


def address(state):
    """As the client finds it, given the state folder for its home."""
    settings = json.loads((state / "kimi-channel.json").read_text())
    with open(settings["tokenFile"]) as file:
        return f"ws://{settings['host']}:{settings['port']}/?token={file.read().strip()}"


class Client:
    def __init__(self, socket, allow=None, answers=None):
        """With no `allow`, it answers nothing."""
        self.socket = socket
        self.allow = allow
        self.answers = answers or {}
        self.events = [json.loads(socket.recv(30))]
        self._responses = {}

    def send(self, method, request_id=None, **params):
        request_id = request_id or f"{method}-{uuid.uuid4()}"
        self.socket.send(
            json.dumps({"v": 1, "t": "req", "id": request_id, "method": method, "params": params})
        )
        return request_id

    def request(self, method, request_id=None, **params):
        request_id = self.send(method, request_id, **params)
        while request_id not in self._responses:
            self._receive()
        return self._responses.pop(request_id)

    def named(self, name):
        return [event["data"] for event in self.events if event["event"] == name]

    def first(self, name):
        while not self.named(name):
            self._receive()
        return self.named(name)[0]

    def submit(self, key, cwd, text, **options):
        self.request("session.ensure", conversationKey=key, cwd=str(cwd), **options)
        return self.request("prompt.submit", conversationKey=key, text=text)

    def run(self, key, cwd, text, **options):
        self.submit(key, cwd, text, **options)
        return self.first("final")

    def watch(self, key, since=None):
        if since is not None:
            self.request("events.resume", since=since, conversationKey=key)
        self.request("state.snapshot", conversationKey=key)
        return self.first("final")

    def _receive(self):
        frame = json.loads(self.socket.recv(90))
        if frame["t"] == "res":
            if not frame["ok"]:
                raise Failure(frame["error"])
            self._responses[frame["id"]] = frame["result"]
            return
        self.events.append(frame)
        asked = frame["data"]
        if frame["event"] == "interaction" and not asked["auto"] and self.allow is not None:
            response = {"decision": "allow" if asked.get("toolName") in self.allow else "deny"}
            if asked["kind"] == "question" and self.answers:
                items = [{"id": name, "selected": chosen} for name, chosen in self.answers.items()]
                response = {"decision": "answer", "answer": {"answers": items}}
            self.send("interaction.respond", interactionId=asked["id"], **response)


def dial(state, **options):
    return connect(address(state), proxy=None, max_size=None, max_queue=None, **options)
