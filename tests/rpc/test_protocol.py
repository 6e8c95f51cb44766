"""JSON-RPC at `/rpc`, spoken by a third-party client."""

import asyncio
import json
import resource
import subprocess
import sys
from unittest.mock import ANY

import psutil
import pytest
import websockets.asyncio.client
from prometheus_client.parser import text_string_to_metric_families

from kiteline import client as library
from kiteline.system.lifecycle import Status
from tests.support.bench import ROOT, eventually, fetch, free_port


def request(id, method, params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def test_the_documented_messages(kiteline, rpc, dataclaw):
    code = kiteline.json("pair", "--role", "admin")["code"]
    first, client = rpc(None), rpc(None)
    assert first.error("launcher.list_modules") == -32013
    by_sms = {"method": "evol_account", "phone": "+8613800000000", "code": "654321"}
    assert first.exchange(request("1", "auth.verify", by_sms))["error"]["code"] == -32001
    paired = first.exchange(request("1", "auth.verify", {"method": "pairing_code", "code": code}))
    assert (paired["id"], paired["result"]["success"], paired["result"]["role"]) == (
        "1",
        True,
        "admin",
    )
    token = paired["result"]["token"]
    assert token.startswith("kt_")

    events = ["module.ready", "module.crashed", "auth.success"]
    for message in (  # With no wait in between.
        request("1", "auth.verify", {"method": "kite_token", "token": token}),
        request("2", "dataclaw.query", {"sql": "SELECT * FROM users LIMIT 10"}),
        request("3", "launcher.list_modules", {}),
        request("4", "events.subscribe", {"events": events}),
    ):
        client.socket.send(message)
    results = {}
    while len(results) < 4:
        if "id" in (message := client.next()):
            results[message["id"]] = message["result"]
    assert results["2"] == [{"id": 1, "name": "first"}, {"id": 2, "name": "second"}]
    assert results["3"]["modules"][0]["methods"] == ["dataclaw.query"]

    psutil.Process(results["3"]["modules"][0]["pid"]).children(recursive=True)[-1].kill()
    heard = []
    while "module.ready" not in heard:
        heard.append(client.event()["event"])
    assert heard[-3:] == ["module.crashed", "auth.success", "module.ready"]


def test_the_examples_of_the_specification(rpc, install):
    install()
    client = rpc()

    def error(code, id=None):
        return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": ANY}}

    def brief(response):
        if isinstance(response, list):
            return sorted(map(brief, response), key=lambda each: str(each["id"]))
        response.get("error", {}).pop("data", None)
        return response

    note = '{"jsonrpc": "2.0", "method": "worker.echo", "params": [1]}'
    mixed = [request("a", "worker.echo", [7]), note, '{"foo": "boo"}', request("b", "no.such", {})]
    for sent, expected in [
        (request(None, "worker.echo", {"value": 1}), {"jsonrpc": "2.0", "id": None, "result": 1}),
        (request(1.5, "foobar", []), error(-32601, 1.5)),
        (request(2, "hub.status", [1]), error(-32602, 2)),
        (request(3, "worker.echo", {"other": 1}), error(-32602, 3)),
        ('{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]', error(-32700)),
        ('{"jsonrpc": "2.0", "method": 1, "params": "bar"}', error(-32600)),
        ('{"jsonrpc": "1.0", "method": "hub.status", "id": 4}', error(-32600, 4)),
        ('{"jsonrpc": "2.0", "id": 5, "result": 1}', error(-32600, 5)),
        (f'[{note}, {{"jsonrpc": "2.0", "method"]', error(-32700)),
        (b"{}", error(-32700)),
        ("[]", error(-32600)),
        ("[1, 2]", [error(-32600)] * 2),
        (
            f"[{', '.join(mixed)}]",
            [error(-32600), {"jsonrpc": "2.0", "id": "a", "result": 7}, error(-32601, "b")],
        ),
    ]:
        assert brief(client.exchange(sent)) == expected, sent
    for silent in (note, f"[{note}, {note}]", '{"jsonrpc": "2.0", "method": "no.such"}'):
        client.socket.send(silent)
    assert client.exchange(request(6, "worker.echo", [8]))["result"] == 8
    failed = client.outcome("worker.fail")["error"]
    assert (failed["code"], "private" in str(failed)) == (-32603, False)


def test_version_and_capabilities_are_agreed_before_a_code_is_spent(kiteline, rpc):
    pairing = {"method": "pairing_code", "code": kiteline.json("pair", "--role", "viewer")["code"]}
    client = rpc(None)
    assert client.error("auth.verify", **pairing, protocol={"min": 2, "max": 3}) == -32000
    welcome = client.call(
        "auth.verify", **pairing, protocol={"min": 1, "max": 9}, capabilities=["batch", "magic"]
    )
    assert (welcome["protocol"], welcome["capabilities"]) == (1, ["batch"])
    by_header = rpc(None, additional_headers={"Authorization": f"Bearer {welcome['token']}"})
    assert by_header.call("hub.status")["pid"]


@pytest.mark.parametrize("how", ["cancel", "timeout", "default timeout", "leave", "command"])
def test_giving_up_reaches_the_callee(kiteline, rpc, install, how):
    mark = install(settings="timeout_seconds = 1" * (how == "default timeout")) / "mark"
    client = rpc()
    if how == "command":
        command = kiteline.start("call", "worker.wait", '{"mark": "mark"}')
    else:
        client.send(
            "worker.wait", {"mark": "mark"}, id=1, **{"timeoutMs": 500} if how == "timeout" else {}
        )
    eventually(mark.exists)
    if how == "cancel":
        client.send("$/cancel_request", {"requestId": 1})
    if how in ("leave", "command"):
        command.kill() if how == "command" else client.socket.close()
    else:
        assert client.next()["error"]["code"] == (-32800 if how == "cancel" else -32008)
    eventually(lambda: mark.read_text() == "cancelled")


def test_each_call_of_a_connection_has_its_own_time_out(rpc):
    client, never = rpc(), {"events": ["never"], "wait": True}
    for timeout in (86_400_000, 900, 1, 300):
        client.send("events.read", never, id=timeout, timeoutMs=timeout)
    assert {client.next()["id"] for _ in range(3)} == {1, 300, 900}
    client.send("$/cancel_request", {"requestId": 86_400_000})
    assert client.next()["error"]["code"] == -32800


def test_limits_are_refusals(kiteline, rpc):
    client = rpc()
    assert (
        client.exchange(request(1, "hub.status", {"a": json.loads("[" * 200 + "]" * 200)}))[
            "error"
        ]["code"]
        == -32009
    )
    assert client.exchange(f"[{','.join(['1'] * 257)}]")["error"]["code"] == -32009
    for number in range(257):
        client.send("events.read", {"events": ["never"], "wait": True}, id=number)
    assert (refused := client.next())["id"] == 256
    assert refused["error"]["code"] == -32009
    client.send("$/cancel_request", {"requestId": 0})
    assert client.next()["id"] == 0
    assert client.call("meta.ping")
    with pytest.raises(websockets.ConnectionClosed):  # noqa: PT012
        client.socket.send(" " * ((8 << 20) + 1))
        client.next()


def test_a_stranger_cannot_make_the_hub_buffer(kiteline, rpc):
    stranger = rpc(None)
    stranger.socket.socket.settimeout(2)
    with pytest.raises(TimeoutError):  # A frame of 8 MiB, less one byte, over and over.
        stranger.socket.socket.sendall(
            (b"\x81\xff" + (8 << 20).to_bytes(8) + bytes(4 + (8 << 20))) * 4
        )


def test_a_thousand_connections_are_held_and_strangers_make_room(kiteline):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    token, url = (
        kiteline.token("admin"),
        kiteline.json("status")["url"].replace("http", "ws") + "/rpc",
    )

    def dial():
        return websockets.asyncio.client.connect(
            url, proxy=None, open_timeout=60, ping_interval=None
        )

    async def subscriber():
        socket = await dial()
        await socket.send(request(1, "auth.verify", {"method": "kite_token", "token": token}))
        await socket.send(request(2, "events.subscribe", {"events": ["*.turn_end"]}))
        assert ["result" in json.loads(await socket.recv()) for _ in range(2)] == [True, True]
        return socket

    async def scenario():
        held = await asyncio.gather(*(subscriber() for _ in range(1000)))
        strangers = [await dial() for _ in range(1025)]
        await strangers[0].wait_closed()
        assert "not signed in" in strangers[0].close_reason
        await asyncio.to_thread(kiteline, "run", "hello")
        heard = {json.loads(await socket.recv())["method"] for socket in held}
        await asyncio.gather(*(socket.close() for socket in held + strangers))
        return heard

    assert asyncio.run(scenario()) == {"event/conversation.turn_end"}


def test_the_reference_page_is_current_and_a_module_is_discovered(kiteline, install):
    document = kiteline("call", "rpc.discover").stdout
    page = subprocess.check_output(
        [sys.executable, ROOT / "scripts/reference"], input=document, encoding="utf-8"
    )
    assert page == (ROOT / "docs/reference.md").read_text(), "Run scripts/reference."
    install()
    [wait] = [m for m in kiteline.call("rpc.discover")["methods"] if m["name"] == "worker.wait"]
    assert wait["params"] == [{"name": "mark", "required": True, "schema": {"type": "string"}}]


def test_the_python_client(kiteline, install):
    kiteline.env["KITELINE_PORT"] = str(free_port())  # so that it is the same after a restart
    mark = install() / "mark"
    url, code = kiteline.json("status")["url"], kiteline.json("pair", "--role", "operator")["code"]

    async def scenario():
        async with library.connect(url, await library.pair(url, code)) as hub:
            status = await hub.call("hub.status", into=Status)
            with pytest.raises(library.KitelineError) as refusal:
                await hub.call("token.list")
            assert refusal.value.code is library.Code.FORBIDDEN
            with pytest.raises(TimeoutError):
                await hub.call("worker.wait", {"mark": "mark"}, timeout=0.5)
            await asyncio.to_thread(eventually, lambda: mark.read_text() == "cancelled")

            events = hub.events("module.*", since=status.last_seq)
            first = asyncio.ensure_future(anext(events))
            await asyncio.to_thread(kiteline, "restart")
            heard = [(await first).event, (await anext(events)).event]
            await events.aclose()
            return heard

    assert asyncio.run(scenario()) == ["module.stopped", "module.ready"]


def test_metrics_and_logs(kiteline, rpc, install):
    install()
    token, url = kiteline.token("viewer"), kiteline.json("status")["url"]
    client = rpc(token=token)
    client.call("worker.echo")
    client.error("token.list")
    assert fetch(f"{url}/metrics")[0] == 401
    families = text_string_to_metric_families(fetch(f"{url}/metrics", token)[1])
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert (
        samples["kiteline_calls_total", "worker.echo"]
        == samples["kiteline_errors_total", "FORBIDDEN"]
        == 1
    )
    assert (
        samples["kiteline_module_ready", "worker"],
        samples["kiteline_rpc_connections", "signed_in"],
    ) == (1, 2)
    assert samples["process_resident_memory_bytes",] > 0

    assert fetch(f"{url}/metrics", f"{token}\x01")[0] == 400
    kiteline.processes("main.py")[-1].kill()
    [line] = eventually(lambda: (kiteline.state / "hub.log").read_text().splitlines())
    assert json.loads(line).items() >= {"level": "warning", "module": "worker"}.items()
