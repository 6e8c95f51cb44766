"""The launcher, the registry, and modules that dial in."""

import json
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from tests.rpc.conftest import WORKER
from tests.support.bench import ROOT, TOOLS, eventually

NODE = TOOLS / "node/bin/node"
IDLE = "from kiteline.module import Module\nModule().run()"


def status(kiteline, name="worker"):
    return next(m for m in kiteline.json("modules", "list")["modules"] if m["name"] == name)


def history(kiteline):
    events = kiteline.call("events.read", events=["module.*"], since=0)["events"]
    return [(event["event"].removeprefix("module."), event["data"]["module"]) for event in events]


def program(kiteline, name="worker"):
    return psutil.Process(status(kiteline, name)["pid"]).children(recursive=True)[-1]


@pytest.mark.parametrize("template", ["python", "node"])
def test_a_new_module_runs_as_it_is_made(kiteline, template):
    kiteline.env["PATH"] = f"{TOOLS}/node/bin:/usr/bin:/bin"
    kiteline("modules", "new", "hello", "--template", template)
    assert "hello.greet" in kiteline("modules", "start", "hello").stdout
    assert kiteline.call("hello.greet", name="世界") == "Hello, 世界."
    kiteline("modules", "stop", "hello")
    assert "not running" in kiteline("call", "hello.greet", status=1).stderr
    for name in ("hello", "hub", "auth"):
        kiteline("modules", "new", name, status=1)


def test_modules_start_in_order_and_stop_in_reverse(kiteline, install):
    install("a", 'depends_on = ["b"]', source=IDLE, start=False)
    install("b", 'depends_on = ["c"]', source=IDLE, start=False)
    install("c", "autostart = false", source=f"import time; time.sleep(1)\n{IDLE}", start=False)
    install("idle", "autostart = false", start=False)
    install("loop", 'depends_on = ["loop"]', start=False)
    install("needy", 'depends_on = ["absent"]', start=False)
    install("typo", "comand = 1", start=False)
    eventually(lambda: status(kiteline, "a")["state"] == "ready")
    assert status(kiteline, "idle")["state"] == "stopped"
    for name, cause in [
        ("loop", "loop → loop"),
        ("needy", "no module 'absent'"),
        ("typo", "`comand`"),
    ]:
        assert cause in status(kiteline, name)["detail"]
        assert cause in kiteline("modules", "start", name, status=1).stderr
    kiteline("restart")
    assert history(kiteline)[:6] == [("ready", name) for name in "cba"] + [
        ("stopped", name) for name in "abc"
    ]


def test_a_crash_loop_is_given_up_with_its_last_words(kiteline, install):
    folder = install(source="import sys; sys.exit('no licence')", start=False)
    kiteline("status")
    assert "no licence" in kiteline("modules", "start", "worker", status=1).stderr
    eventually(lambda: status(kiteline)["state"] == "failed")
    crashes = kiteline.call("events.read", events=["module.crashed"], since=0)["events"]
    assert [event["data"]["willRestart"] for event in crashes] == [True] * 4 + [False]
    assert crashes[0]["data"]["cause"] == "exited with status 1"
    assert crashes[4]["time"] - crashes[3]["time"] >= 2000
    (folder / "main.py").write_text(IDLE)
    kiteline("modules", "start", "worker")


def test_a_hang_is_noticed_before_and_after_it_is_ready(kiteline, rpc, install):
    install("mute", "ready_seconds = 0.5", source="import time; time.sleep(3600)", start=False)
    assert "did not register" in kiteline("modules", "start", "mute", status=1).stderr
    kiteline("modules", "stop", "mute")
    install(settings="ping_seconds = 1")
    assert rpc().error("worker.freeze") == -32003
    eventually(lambda: status(kiteline)["restarts"] and status(kiteline)["state"] == "ready")
    assert "did not answer a ping" in kiteline("modules", "logs", "worker").stdout


def test_a_module_killed_under_load_fails_each_call_once_and_comes_back(kiteline, rpc, install):
    install()
    client, victim = rpc(max_queue=None), program(kiteline)
    client.send("worker.wait", {"mark": "mark"}, id="waiting")
    outcomes, number = {}, 0
    while number < 2000 or "result" not in outcomes[number - 1]:
        for id in range(number, number + 100):
            client.send("worker.echo", [id], id=id)
        if (number := number + 100) == 1000:
            victim.kill()
        while not all(id in outcomes for id in range(number - 100, number)):
            response = client.next()
            assert outcomes.setdefault(response["id"], response) is response
    assert outcomes.pop("waiting")["error"]["code"] == -32003
    assert {
        r["error"]["code"] if "error" in r else r["result"] == id for id, r in outcomes.items()
    } == {True, -32003}
    assert history(kiteline) == [("ready", "worker"), ("crashed", "worker"), ("ready", "worker")]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
@pytest.mark.parametrize("ending", ["stop", "crash", "hub"])
def test_a_module_goes_with_all_that_it_started(kiteline, install, sandbox, ending):
    kiteline.configure(f'sandbox = "{sandbox}"')
    folder = install(source=f"{WORKER}\nPath('farewell').touch()")
    victim = program(kiteline)
    kiteline.call("worker.shell", command="(trap '' TERM; exec setsid sleep 989) >/dev/null 2>&1 &")
    eventually(lambda: kiteline.processes("sleep 989"))
    if ending == "stop":
        kiteline("modules", "stop", "worker")
        assert ((folder / "farewell").exists(), kiteline.processes("sleep 989")) == (True, [])
    else:
        (victim if ending == "crash" else kiteline.hub()).kill()
    eventually(lambda: not kiteline.processes("sleep 989"))


def test_logs_are_bounded_and_hold_no_key(kiteline, install):
    source = "import sys\nprint(('y' * 99 + '\\n') * 80_000)\nprint(sys.stdin.read(), '\\x1b[2J')\n"
    install(source=source, start=False)
    kiteline("modules", "start", "worker", status=1)
    kiteline("modules", "stop", "worker")
    assert (
        1 << 20
        <= sum(file.stat().st_size for file in (kiteline.state / "logs").iterdir())
        < 2200_000
    )
    said = kiteline("modules", "logs", "worker", "--lines", 100_000).stdout
    assert ('"key":"[secret]"' in said, "\x1b" in said) == (True, False)


def test_a_module_has_only_the_rights_of_its_manifest(kiteline, rpc, install):
    install("other")
    install(settings='calls = ["hub.*", "other.echo"]\nsubscribes = ["other.yes", "auth.*"]')
    client = rpc()

    def relay(method, **params):
        outcome = client.outcome("worker.relay", {"method": method, "params": params})
        return outcome["error"]["code"] if "error" in outcome else "ok"

    assert [relay(name) for name in ("hub.status", "other.echo")] == ["ok", "ok"]
    assert {
        relay(name) for name in ("hub.stop", "other.recall", "conversation.list", "events.resume")
    } == {-32004}
    assert {
        relay("module.emit", event=name) for name in ("other.yes", "module.ready", "workers.x")
    } == {-32004}
    assert (
        client.error("module.emit", event="x"),
        client.error("module.register", methods=[]),
    ) == (-32004, -32004)
    for name in ("no", "yes"):
        client.call("other.emit", event=name)
    assert eventually(lambda: client.call("worker.recall")) == ["other.yes"]

    state, token = kiteline.state, f"/proc/{kiteline.hub().pid}/cwd/owner.token"
    trying = f"ls {state} {state}/modules; cat {token}; echo >> module.toml"
    seen = client.call("worker.shell", command=trying)
    assert ("kt_" in seen, "other" in seen, "Read-only" in seen) == (False, False, True)
    relay("module.register", methods=[{"name": "other.echo"}])
    assert status(kiteline)["methods"] == ["worker.other.echo"]
    assert client.call("other.echo", value=1) == 1


def test_a_remote_module_proves_its_key_against_its_own_nonce(kiteline, rpc, install):
    install("local")
    kiteline("modules", "new", "far", "--template", "remote")
    key = kiteline.json("modules", "key", "far")["key"]

    def module():
        return rpc(None, "/rpc/modules")

    first, second = module(), module()
    nonce = first.next()["params"]["nonce"]
    for refused in (
        second.prove("far", key, nonce),
        module().prove("far", "wrong"),
        module().prove("local", key),
        rpc(None).prove("far", key, "x"),
    ):
        assert refused["error"]["code"] == -32001
    assert first.prove("far", key, nonce)["result"]["name"] == "module:far"
    first.call("module.register", methods=[{"name": "ask", "role": "viewer"}])

    caller = rpc("viewer")
    caller.socket.send(
        '{"jsonrpc": "2.0", "id": "é", "method": "far.ask", "params": [1.10, 1e999]}'
    )
    forwarded = first.socket.recv()
    assert '"params":[1.10, 1e999]' in forwarded
    assert json.loads(forwarded)["caller"] == {"name": "viewer", "role": "viewer"}
    first.socket.send(
        json.dumps({"jsonrpc": "2.0", "id": json.loads(forwarded)["id"], "error": "odd"})
    )
    assert caller.next() == {
        "jsonrpc": "2.0",
        "id": "é",
        "error": {"code": -32603, "message": "The module failed.", "data": "odd"},
    }

    kiteline("modules", "key", "far")
    assert first.closing()[1].code == 1001
    assert module().prove("far", key)["error"]["code"] == -32001
    assert key.encode() not in kiteline.stored()


@pytest.mark.parametrize(("template", "program"), [("python", sys.executable), ("node", NODE)])
def test_a_remote_module_dials_in_over_tls_and_comes_back_by_itself(
    kiteline, afar, template, program
):
    kiteline("modules", "new", "far", "--template", "remote")
    startup = kiteline("modules", "key", "far").stdout
    [source] = (ROOT / "src/kiteline/launcher/templates" / template).glob("main.*")
    assert status(kiteline, "far")["state"] == "offline"

    def start_copy():
        trust = {"SSL_CERT_FILE": afar, "NODE_EXTRA_CA_CERTS": afar}
        copy = subprocess.Popen([program, source], stdin=subprocess.PIPE, env=trust, text=True)
        copies.enter_context(copy)
        copies.callback(copy.kill)
        with copy.stdin as stdin:
            stdin.write(startup)
        return copy

    def stop_for_a_while():
        kiteline("modules", "stop", "far")
        eventually(lambda: "UNAVAILABLE" in kiteline("audit").stdout)
        kiteline("modules", "start", "far")

    def replace():
        start_copy()
        first.wait(60)

    def restart():
        kiteline("restart")

    with ExitStack() as copies:
        first = start_copy()
        for upset in (stop_for_a_while, restart, lambda: kiteline.hub().kill(), replace):
            eventually(lambda: status(kiteline, "far")["state"] == "ready")
            assert kiteline.call("far.greet") == "Hello, world."
            upset()
        kiteline("modules", "key", "far")
        assert start_copy().wait(60) == 1


def test_a_result_that_is_nested_too_deep_fails_its_call_at_once(rpc, install):
    install(source=WORKER.replace("return heard", 'return eval("[" * 120 + "]" * 120)'))
    assert rpc().error("worker.recall") == -32009
