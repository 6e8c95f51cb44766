"""Writing a module in Python. It runs the same under the launcher and from another machine.

module = Module()

@module.method(role="viewer")
async def greet(name: str) -> str:
    return f"Hello, {name}."

module.run()
"""

import asyncio
import inspect
import logging
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Literal, TypeVar

import msgspec

from kiteline import client
from kiteline.client import Code, Connection, Event, KitelineError
from kiteline.kernel import handshake, jsonrpc
from kiteline.kernel.background import Background
from kiteline.kernel.handshake import Startup
from kiteline.kernel.jsonrpc import RpcError
from kiteline.kernel.operations import shape_of
from kiteline.kernel.patterns import matcher

__all__ = ["Code", "Event", "KitelineError", "Module"]

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])
Audience = Literal["viewer", "operator", "admin"]


class Module:
    def __init__(self) -> None:
        self._methods: dict[
            str, tuple[Callable[..., Any], type[msgspec.Struct], dict[str, Any]]
        ] = {}
        self._handlers: list[tuple[tuple[str, ...], Callable[[Event], Awaitable[object]]]] = []
        self._chores: list[Callable[[], Coroutine[Any, Any, object]]] = []
        self._connection: Connection | None = None
        self._seq: int | None = None
        self._delays = client.back_off()
        self._background = Background()

    def method(self, *, role: Audience | Literal["member"] = "operator") -> Callable[[F], F]:
        """Offer a function to that role and those above. Its annotations check its parameters."""

        def offer(function: F) -> F:
            params = shape_of(
                "Params", inspect.signature(function, eval_str=True).parameters.values()
            )
            facts = {"name": function.__name__, "role": role, "params": _schema(params)}
            facts["description"] = inspect.getdoc(function) or ""
            self._methods[function.__name__] = function, params, facts
            return function

        return offer

    def on(self, *patterns: str) -> Callable[[F], F]:
        """Have an async function hear events, one at a time. The manifest has to name them too."""

        def listen(function: F) -> F:
            self._handlers.append((patterns, function))
            return function

        return listen

    def background(self, function: F) -> F:
        """Have an async function run beside the methods, from when the module is first ready."""
        self._chores.append(function)
        return function

    async def call(self, method: str, params: object = None) -> Any:
        """An operation, or another module's method, that the manifest names."""
        if self._connection is None:
            raise KitelineError(Code.UNAVAILABLE, "The module is not running.", "Call run() first.")
        return await self._connection.call(method, params or {})

    async def emit(self, event: str, data: object = None, *, role: Audience = "operator") -> None:
        """Returns once the event is stored."""
        await self.call("module.emit", {"event": event, "data": data, "role": role})

    def run(self) -> None:
        """Reads what the hub gives a module on standard input, and serves until told to stop."""
        try:
            startup = msgspec.json.decode(
                b"" if sys.stdin.isatty() else sys.stdin.read(), type=Startup
            )
            with suppress(asyncio.CancelledError, KeyboardInterrupt):
                asyncio.run(self.serve(startup))
        except msgspec.DecodeError:
            sys.exit("Start this with `kiteline modules start`, or pipe `modules key` into it.")
        except KitelineError as error:
            sys.exit(str(error))

    async def serve(self, startup: Startup) -> None:
        """Connects again whenever the connection breaks, until it is refused or replaced."""
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        while True:
            try:
                await self._serve_once(startup)
            except KitelineError as error:
                if error.code is not Code.UNAVAILABLE:
                    raise
                log.warning("%s", error.message)
            await asyncio.sleep(next(self._delays))

    async def _serve_once(self, startup: Startup) -> None:
        nonces: asyncio.Queue[str] = asyncio.Queue()

        def notified(method: str, params: Any) -> None:
            if method == "challenge":
                nonces.put_nowait(params["nonce"])
            else:
                self._background.start(self._answer(method, params))

        url = client.address(startup.url, "/rpc/modules")
        async with client.dial(url, None, notified, self._answer) as connection:
            self._connection = connection
            challenged = asyncio.ensure_future(nonces.get())
            await asyncio.wait([challenged, connection.closed], return_when=asyncio.FIRST_COMPLETED)
            if challenged.cancel():
                raise connection.closed.result()
            proof = handshake.proof(startup.key, nonce := challenged.result(), startup.name)
            await self.call(
                "auth.connect", {"nonce": nonce, "auth": {"module": startup.name, "proof": proof}}
            )
            if self._handlers and self._seq is None:  # From before anyone can see it ready.
                self._seq = (await self.call("events.read", {"events": []}))["cursor"]
            await self.call("module.register", {"methods": [f for *_, f in self._methods.values()]})
            self._delays = client.back_off()
            while self._chores:
                self._background.start(self._chores.pop()())
            if self._handlers:
                await self._listen()
            raise await connection.closed

    async def _listen(self) -> None:
        patterns = [pattern for own, _ in self._handlers for pattern in own]
        while True:
            digest = await self.call(
                "events.read", {"events": patterns, "since": self._seq, "wait": True}
            )
            for event in client.events_of(digest):
                for own, handler in self._handlers:
                    try:
                        if matcher(own)(event.event):
                            await handler(event)
                    except Exception:
                        log.exception("The handler of %s failed", event.event)
            self._seq = digest["cursor"]

    async def _answer(self, method: str, params: Any) -> object:
        if method == "meta.ping":
            return {}
        function, shape, _ = self._methods[method.partition(".")[2]]
        if isinstance(params, list) and len(params) <= len(shape.__struct_fields__):
            params = dict(zip(shape.__struct_fields__, params, strict=False))
        try:
            given = msgspec.structs.asdict(msgspec.convert(params, shape))
        except msgspec.ValidationError as error:
            raise RpcError(jsonrpc.INVALID_PARAMS, f"{error}.") from None
        try:
            if inspect.iscoroutinefunction(function):
                result = await function(**given)
            else:  # In a thread, so that the module goes on answering pings.
                result = await asyncio.to_thread(function, **given)
            encoded = msgspec.json.encode(result)
            if len(encoded) > handshake.MAX_MESSAGE - 100:  # It would cost the connection.
                raise KitelineError(Code.LIMIT, "The result is larger than 8 MiB.", "Ask for less.")
            return msgspec.Raw(encoded)
        except KitelineError as error:
            fault = jsonrpc.as_fault(error)
            raise RpcError(fault.code, fault.message, fault.data) from None
        except Exception:
            log.exception("%s failed", method)
            raise RpcError(
                jsonrpc.INTERNAL_ERROR, f"{method} failed. See the module's log."
            ) from None


def _schema(params: type[msgspec.Struct]) -> Any:
    """A parameter of a type of its own is only called an object, as its definition is not sent."""
    _, components = msgspec.json.schema_components([params])
    own = components["Params"]
    is_plain = {
        name: b'"$ref"' not in msgspec.json.encode(s) for name, s in own["properties"].items()
    }
    return own | {"properties": {n: s if is_plain[n] else {} for n, s in own["properties"].items()}}
