"""A plain JSON-RPC client on the `websockets` library, which shares no code with the hub."""

import asyncio
import hmac
import itertools
import json
from collections import deque
from contextlib import ExitStack

import pytest
from websockets.asyncio import client as async_client
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


class Refused(Exception):
    pass


class OverTls:
    """The library's threaded client reads and writes at once, which a TLS socket cannot bear."""

    def __init__(self, address, **options):
        async def opening():
            return await async_client.connect(address, **options)

        with ExitStack() as stack:
            self._run = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop)).run
            self._socket = self._run(opening())
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._stack:
            self._run(self._socket.close())

    def send(self, message):
        self._run(self._socket.send(message))

    def recv(self, timeout=60):
        return self._run(asyncio.wait_for(self._socket.recv(), timeout))


def dial(address, **options):
    kind = OverTls if "ssl" in options else connect
    return kind(address, **{"max_size": None, "proxy": None, "close_timeout": 1} | options)


class RpcClient:
    def __init__(self, socket):
        self.socket = socket
        self._ids = itertools.count(1)
        self._early = deque()  # what came before the response that was waited for

    def send(self, method, params=None, **members):
        self.socket.send(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}} | members)
        )

    def next(self):
        return self._early.popleft() if self._early else json.loads(self.socket.recv(60))

    def exchange(self, text):
        self.socket.send(text)
        return self.next()

    def outcome(self, method, params=None, **members):
        self.send(method, params, id=(id := f"request-{next(self._ids)}"), **members)
        while (message := json.loads(self.socket.recv(60))).get("id") != id:
            self._early.append(message)
        return message

    def call(self, method, /, **params):
        message = self.outcome(method, params)
        if "error" in message:
            raise Refused(message["error"])
        return message["result"]

    def error(self, method, /, **params):
        return self.outcome(method, params)["error"]["code"]

    def event(self):
        message = self.next()
        assert message["method"] == f"event/{message['params']['event']}"
        return message["params"]

    def closing(self):
        """What is left to read, and the frame that the hub closed with."""
        rest = []
        with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
            while True:
                rest.append(self.next())
        return rest, closed.value.rcvd

    def prove(self, module, key, nonce=None):
        nonce = nonce or self.next()["params"]["nonce"]
        proof = hmac.new(key.encode(), f"{nonce}:{module}".encode(), "sha256").hexdigest()
        return self.outcome(
            "auth.connect", {"nonce": nonce, "auth": {"module": module, "proof": proof}}
        )
